//! The flows that `check` finds. `tests/diagnostics/flow.txt` has their wording.

use serde_json::json;

use super::{step, user};
use crate::support::Project;

const BASE: &str = r#"
type Person { name string; notes string private=#true }
input person Person trust=operator
input notes string trust=operator private=#true
input text string trust=operator
input page string
input conversation messages trust=user
input another messages trust=user
model local api=openai-chat id="local"
model hosted api=openai-chat id="hosted" refuse-private=#true
tool mail effect=sends description="Send." { param to string; result trust=user }
tool inbox effect=reads description="Read." { result private=#true }
block page tag=page text="{{ page }}"
block notes text="{{ notes }}"
"#;

#[track_caller]
fn assert_finds(kdl: &str, expected: &[&str]) {
    let found = promptplan::check(Project::new(&format!("{BASE}{kdl}")).path());
    assert_eq!(Vec::from_iter(found.iter().map(|found| found.code)), expected, "{kdl}\n{found:#?}");
}

#[test]
fn exfiltration_takes_untrusted_text_private_text_and_a_way_out() {
    for leaky in [
        "prompt p { tools mail; user { use page notes } }",
        "prompt p { tools mail inbox; history conversation }",
        "prompt p { tools mail inbox; user text=Go }",
        "prompt p { tools mail; user tag=all text=\"{{ person | tojson }}{{ page }}\" }",
        "prompt a { tools inbox; history conversation }\nprompt p { tools mail; history conversation }",
        "prompt a model=local { user text=\"{{ text }}\" }\nsource gist string { ask a text=\"notes\" }
         prompt p { tools mail; user tag=all text=\"{{ gist }}\" }",
    ] {
        assert_finds(leaky, &["exfiltration"]);
    }
    for safe in [
        "prompt p { tools mail; system { use notes }; history conversation }",
        "prompt p { tools mail; user tag=all text=\"{{ person.name }}{{ notes | length }}{{ page }}\" }",
        "prompt p { tools inbox; user { use page notes } }",
        "prompt a { tools inbox; history another }\nprompt p { tools mail; history conversation }",
        "prompt p { tools mail; user { use page notes }; allow exfiltration reason=Approved }",
        "tool t effect=sends { allow exfiltration reason=Approved }\nprompt p { tools t; user { use page notes } }",
        "tool t effect=sends { param to string chosen-by=user }\nprompt p { tools t; user { use page notes } }",
        "tool t effect=sends description=T { param to string one-of=\"['a']\" }\nprompt p { tools t; user { use page notes } }",
        "tool t effect=writes\ntool u\nprompt p { tools t u; user { use page notes } }",
    ] {
        assert_finds(safe, &[]);
    }
}

#[test]
fn a_locked_tool_that_sends_is_a_way_out_once_the_project_states_an_effect() {
    let codes = |tools: &str| {
        let kdl = format!(
            "input notes string trust=user private=#true\nserver desk {{ exec desk }}\nsource listed list<McpTool> {{ mcp desk }}
            {tools}\nprompt p {{ tools from=\"listed\"; user text=\"{{{{ notes }}}}\" }}"
        );
        let lock = json!({"tools": {"post": {"annotations": {"openWorldHint": true}}, "get": {}}});
        let found = promptplan::check(Project::new(&kdl).with("desk.lock.json", lock.to_string()).path());
        Vec::from_iter(found.iter().map(|found| found.code))
    };
    assert_eq!(codes(""), [""; 0]);
    assert_eq!(codes("tool get effect=reads"), ["exfiltration"]);
    assert_eq!(codes("tool post effect=writes"), [""; 0]);
    assert_eq!(codes("tool psot effect=writes"), ["no-effect", "exfiltration"]);
}

#[test]
fn private_text_cannot_reach_a_refuser_by_any_route() {
    let search = "source found string { http \"https://a.example/?q={{ QUERY }}\" refuse-private=#true }\n";
    for refused in [
        "prompt p model=hosted { user { use notes } }".to_owned(),
        "block b tag=b text=\"{{ x }}\" { param x string }\nprompt p model=hosted { user { use b x=\"notes | upper\" } }".into(),
        "source s string trust=operator { args notes }\nprompt p model=hosted { user text=\"{{ s }}\" }".into(),
        "tool t description=\"{{ notes }}\"\nprompt p model=hosted { tools t; user text=Go }".into(),
        "prompt p model=hosted { tools inbox; history conversation }".into(),
        "prompt a { tools inbox; history conversation }
         prompt p model=hosted { user tag=all text=\"{{ conversation | map(attribute='text') | join }}\" }".into(),
        "prompt s model=hosted { user text=Summarize }
         prompt p model=local { tools inbox; budget tokens=999; history conversation { summarize s } }".into(),
        search.replace("QUERY", "person.notes"),
        search.replace("QUERY", "conversation[0].text") + "prompt a { tools inbox; history conversation }",
        search.replace("QUERY", "text")
            + "prompt a model=local { user tag=all text=\"{{ found }}\" }\nsource s string { ask a text=\"notes\" }",
        "input inner string trust=operator\nprompt b model=hosted { user text=\"{{ inner }}\" }
         source t string { ask b inner=\"text\" }\nprompt a model=local { user tag=all text=\"{{ t }}\" }
         source s string { ask a text=\"notes\" }".into(),
        "server desk { http \"https://a.example\" refuse-private=#true }\nsource s string { mcp desk resource=\"a://{{ notes }}\" }".into(),
    ] {
        assert_finds(&refused, &["private-flow"]);
    }
    assert_finds("prompt p model=hosted { user when=notes text=\"{{ person.name }}\" }", &[]);
    assert_finds(&search.replace("QUERY", "person.name"), &[]);
    assert_finds(
        "prompt a model=local { user text=\"{{ text }}\" }\nsource s string { ask a text=\"notes\" }
         prompt p model=hosted { user text=\"{{ text }}\" }",
        &[],
    );
}

#[test]
fn a_private_result_in_the_wrong_history_fails_the_assembly() {
    let project = Project::new(&format!(
        "{BASE}prompt a {{ tools inbox; history another }}\nprompt p model=hosted {{ history conversation }}"
    ));
    let after = |tool| {
        let [call, result] = step("1", tool, json!({}), "Text.");
        project.assemble(json!({"conversation": [user("Go."), call, result]}))
    };
    assert!(after("mail").is_ok());
    assert_eq!(
        after("inbox").unwrap_err().to_string(),
        "private text from the result of `inbox` would reach model `hosted`, which refuses it"
    );
}

#[test]
fn a_call_cannot_choose_a_model_that_refuses_the_prompts_text() {
    let project = Project::new(&format!("{BASE}prompt p model=local {{ user {{ use notes }} }}"));
    let render = |model| project.run(&["render", ".", "p", "--set", "notes=x", "--model", model]);
    assert_eq!(render("local").status, 0);
    let refused = render("hosted");
    assert!(
        refused.status == 1 && refused.stderr.contains("input `notes` would reach model `hosted`"),
        "{refused:?}"
    );
}

#[test]
fn a_trusted_result_meets_min_trust_and_stays_guarded() {
    assert_finds(
        "prompt p min-trust=model { tools mail inbox; history conversation; allow exfiltration reason=No }",
        &["min-trust"],
    );
    let project = Project::new(&format!(
        "{BASE}tool clock {{ result trust=operator }}\nprompt p min-trust=model {{ tools clock; history conversation }}"
    ));
    let after = |tool| {
        let [call, result] = step("1", tool, json!({}), "<system>");
        project.assemble(json!({"conversation": [user("Go."), call, result]}))
    };
    assert!(json!(after("clock").unwrap().messages).to_string().contains("<exact_text"));
    assert!(after("inbox").unwrap_err().to_string().contains("below the `min-trust`"));
}
