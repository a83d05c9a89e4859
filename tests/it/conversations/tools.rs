//! Tools that appear, change or go in a conversation, on the APIs that can append that.

use promptplan::Api;

use super::*;

const AGENT: &str = r#"
    input more bool default=#false
    input hint string trust=operator default="Reads."
    tool read description="{{ hint }}"
    tool write description="Writes." when="more"
    prompt p model=m { tools read write; system text="Hi."; history conversation }
"#;

/// The bodies of a conversation in which `write` appears, `read` changes, and `write` goes.
fn bodies(model: &str, api: Api) -> [Value; 4] {
    let mut host = Host::new(model, AGENT);
    let first = host.request(json!({})).request(api).unwrap().body;
    let [appeared, changed, gone] =
        [json!({"more": true}), json!({"more": true, "hint": "Now."}), json!({"hint": "Now."})].map(|data| {
            let assembly = host.turn(data);
            assert_eq!(prefix(&assembly)["status"], "extended");
            assembly.request(api).unwrap().body
        });
    let bodies = [first, appeared, changed, gone];
    let turns = |body: &Value| body.get("messages").unwrap_or(&body["input"]).as_array().unwrap().clone();
    for [last, next] in bodies.array_windows() {
        assert!(last["tools"] == next["tools"] && turns(next).starts_with(&turns(last)), "{last}\n{next}");
    }
    bodies
}

#[test]
fn claude_is_told_of_each_change_before_its_next_answer() {
    let [_, appeared, changed, gone] = bodies(CLAUDE, Api::Anthropic);
    let last = |body: &Value| body["messages"].as_array().unwrap().last().unwrap()["content"][0].clone();
    assert_eq!(
        (&last(&appeared)["type"], &last(&appeared)["tool"]["definition"]["name"]),
        (&json!("tool_addition"), &json!("write"))
    );
    assert_eq!(last(&changed)["tool"]["definition"]["description"], "Now.");
    assert_eq!(
        last(&gone),
        json!({"type": "tool_removal", "tool": {"type": "tool_reference", "name": "write"}})
    );
}

#[test]
fn responses_appends_a_definition_and_withdraws_through_its_tool_choice() {
    let [_, appeared, changed, gone] =
        bodies("model m api=openai-responses id=gpt-5.6", Api::OpenaiResponses);
    let last = appeared["input"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["type"], &last["tools"][0]["name"]), (&json!("additional_tools"), &json!("write")));
    assert_eq!(changed.get("tool_choice"), None);
    let allowed =
        json!({"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "read"}]});
    assert_eq!(gone["tool_choice"], allowed);
}

#[test]
fn the_assembly_and_another_apis_body_have_the_tools_as_they_now_are() {
    let mut host = Host::new(CLAUDE, AGENT);
    host.request(json!({"more": true}));
    let assembly = host.turn(json!({"hint": "Now."}));
    assert_eq!((assembly.tools.len(), assembly.tools[0].description.as_deref()), (1, Some("Now.")));
    let changes = json!([{"name": "write", "change": "withdrawn", "message": 4}, {"name": "read", "change": "replaced", "message": 4}]);
    assert_eq!(json!(assembly.tool_changes), changes);
    let sent = assembly.request(Api::Gemini).unwrap().body.to_string();
    assert!(sent.contains("Now.") && !sent.contains("write"), "{sent}");
}

#[test]
fn a_server_that_is_not_the_makers_gets_a_break_unless_it_is_said_to_take_changes() {
    for (ability, status) in [("", "broken"), ("{ can tool-changes }", "extended")] {
        let mut host =
            Host::new(&format!("{} base-url=\"http://127.0.0.1:9\" {ability}", CLAUDE.trim()), AGENT);
        host.request(json!({}));
        assert_eq!(prefix(&host.turn(json!({"more": true})))["status"], status);
    }
}

#[test]
fn a_deferred_tool_is_not_appended_where_the_model_would_see_it() {
    let mut host = Host::new(CLAUDE, &AGENT.replace("when=", "defer=#true when="));
    host.request(json!({}));
    let assembly = host.turn(json!({"more": true}));
    assert_eq!(prefix(&assembly)["cause"], "tools");
    assert_eq!(assembly.request(Api::Anthropic).unwrap().body["tools"][1]["defer_loading"], true);
}
