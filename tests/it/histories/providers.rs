//! A provider's own clearing and summaries.

use super::*;

const BINDING: &str = r#"api=anthropic id="claude-opus-5-5""#;

fn think_and_call(agent: &mut Agent, tool: &str) {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    let place = agent.history.len();
    agent.call(tool, 2_000).history[place]["content"].as_array_mut().unwrap().insert(0, thinking);
}

#[test]
fn where_thinking_is_bound_the_provider_clears_and_we_pick_when() {
    let rules = "clear keep=3; clear bash keep=3 arguments=#true; pin skill";
    let mut agent =
        Agent::new(BINDING, &format!(r#"budget tokens=6000; history h {{ {rules} }}; cache "5m""#));
    agent.request();
    think_and_call(&mut agent, "skill");
    let mut kept = Vec::new();
    for number in 0..24 {
        think_and_call(&mut agent, if number % 2 == 0 { "read" } else { "bash" });
        let assembly = agent.request();
        assert!(prefix(&assembly) == "extended" && !outline(&assembly).contains('-'));
        let request = assembly.request(Api::Anthropic).unwrap();
        assert!(request.headers.contains(&("anthropic-beta".into(), "context-management-2025-06-27".into())));
        assert_eq!(request.body.get("thinking"), None, "no thinking is stale");
        kept.push(request.body["context_management"]["edits"][0]["keep"]["value"].as_u64().unwrap());
    }
    assert!(
        kept.array_windows().filter(|[a, b]| b < a).count() >= 2 && kept.iter().all(|keep| *keep >= 3),
        "{kept:?}"
    );

    let assembly = agent.request();
    let edit = &assembly.context_management.as_ref().unwrap()["edits"][0];
    assert_eq!([&edit["exclude_tools"], &edit["clear_tool_inputs"]], [&json!(["skill"]), &json!(["bash"])]);
    let fields = assembly.request(Api::Bedrock).unwrap().body["additionalModelRequestFields"].take();
    assert_eq!(
        fields,
        json!({"anthropic_beta": ["context-management-2025-06-27"], "context_management": {"edits": [edit]}})
    );
    assert!(assembly.request(Api::Gemini).unwrap().warnings.concat().contains("has no context editing"));
}

#[test]
fn the_models_own_edits_stay_beside_ours() {
    let own = json!({"context_management": {"edits": [{"type": "compact_20260112"}]}});
    let model = format!("{BINDING} max-output-tokens=9 {{ params #\"{own}\"# }} //");
    let mut agent = Agent::new(&model, "history h { clear keep=1 }");
    think_and_call(&mut agent, "read");
    let body = agent.stateless().request(Api::Anthropic).unwrap().body;
    let types = body["context_management"]["edits"]
        .as_array()
        .unwrap()
        .iter()
        .map(|edit| edit["type"].as_str().unwrap());
    assert_eq!(types.collect::<Vec<_>>(), ["compact_20260112", "clear_tool_uses_20250919"]);
}

#[test]
fn with_no_thinking_or_an_older_model_we_clear() {
    for (model, thinks) in [(BINDING, false), (CLAUDE, true)] {
        let mut agent = Agent::new(model, "history h { clear keep=1 }");
        (0..3).for_each(|_| {
            if thinks { think_and_call(&mut agent, "read") } else { _ = agent.call("read", 2_000) }
        });
        let assembly = agent.request();
        assert_eq!((count(&assembly, EditKind::Cleared), assembly.context_management), (2, None));
    }
}

fn compaction(content: Value) -> Value {
    json!({"role": "assistant", "content": [{"type": "compaction", "content": content}, {"type": "text", "text": "Fine."}]})
}

fn updates(assembly: &Assembly) -> Vec<String> {
    let updates = assembly.prefix.as_ref().unwrap().updates.iter();
    updates.map(|update| format!("{} {:?}", update.name, update.change)).collect()
}

#[test]
fn the_updates_that_a_providers_summary_hides_are_sent_again() {
    let mut agent = Agent::new(CLAUDE, "history h");
    agent.edit("history h }", "history h; user { use note } }\nblock note text=\"NOTE\"");
    agent.request();
    agent.goal = "Test it.";
    assert_eq!(updates(&agent.say([assistant("Yes."), user("So?")]).request()), ["goal Replaced"]);
    assert_eq!(updates(&agent.say([compaction(Value::Null), user("It failed.")]).request()), [""; 0]);

    let after = agent.say([compaction("All so far.".into()), user("And?")]).request();
    assert_eq!(
        (updates(&after), prefix(&after)),
        (vec!["goal Replaced".into(), "note Added".into()], "extended".into())
    );
    assert_eq!(updates(&agent.say([assistant("Yes."), user("So?")]).request()), [""; 0]);
}

#[test]
fn after_a_summary_in_responses_the_system_blocks_are_sent_again_too() {
    let mut agent = Agent::new(r#"api=openai-responses id="gpt-5.6""#, "history h");
    agent.request();
    let after =
        agent.say([json!({"type": "compaction", "encrypted_content": "c2ln"}), user("And?")]).request();
    assert_eq!(updates(&after), ["persona Replaced", "goal Replaced"]);
}

#[test]
fn a_budget_keeps_a_providers_summary() {
    let mut agent = Agent::new(CLAUDE, "budget bytes=900; history h priority=1");
    agent.say([
        compaction("All so far.".into()),
        user(&filler("Long", 900)),
        assistant("Yes."),
        user("Last"),
    ]);
    assert_eq!(outline(&agent.stateless()), "[Left compaction Fine Last");
}

#[test]
fn a_tool_that_must_keep_an_old_call_is_spared_and_does_not_hold_up_the_others() {
    let mut agent = Agent::new(BINDING, "history h { clear keep=2; clear skill keep=8 }");
    ["skill"; 2].into_iter().chain(["read"; 12]).for_each(|tool| think_and_call(&mut agent, tool));
    let edit = agent.stateless().context_management.unwrap()["edits"][0].take();
    assert_eq!([&edit["keep"]["value"], &edit["exclude_tools"]], [&json!(2), &json!(["skill"])]);
}

#[test]
fn a_providers_summary_goes_once_ours_covers_it_as_it_would_hide_ours() {
    let mut agent = Agent::new(CLAUDE, "budget bytes=6000; history h { summarize handover }");
    agent.say([compaction("All so far.".into()), user("And?")]).request();
    while prefix(&agent.call("read", 800).request()) != "summary" {}
    assert!(outline(agent.asked.lock().unwrap().last().unwrap()).contains("compaction"));
    assert!(!outline(&agent.request()).contains("compaction"));
}
