//! What interruptions and stores leave in a history.

use super::*;

fn agent() -> Agent {
    Agent::new(CLAUDE, r#"history h; cache "5m""#)
}

#[test]
fn an_interrupted_call_gets_a_failed_result_and_one_warning() {
    let mut agent = agent();
    let first = agent.say([calls(&[("a", "read")])]).request();
    assert_eq!(outline(&first), "TASK +a !");
    assert_eq!(first.warnings, ["`h[1]`, call `a`: the call has no result, so it gets a failed one"]);

    let next = agent.say([calls(&[("b", "read")]), results(&[("b", "B")]), user("Stop.")]).request();
    assert_eq!((outline(&next), prefix(&next)), ("TASK +a ! +b B Stop".into(), "extended".into()));
    assert_eq!((next.warnings.len(), count(&next, EditKind::Repaired)), (0, 1));
    assert_eq!(agent.stateless().warnings, first.warnings);
}

#[test]
fn only_the_unanswered_calls_of_a_batch_fail() {
    let mut agent = agent();
    let mut answered = results(&[("b", "B")]);
    answered["content"].as_array_mut().unwrap().push(json!({"type": "text", "text": "Stop."}));
    agent.say([calls(&[("a", "read"), ("b", "read"), ("c", "read")]), answered]);
    let assembly = agent.stateless();
    assert_eq!(outline(&assembly), "TASK +a +b +c B ! ! Stop");
    assert_eq!(
        assembly.warnings,
        ["`h[2]`, call `a` and 1 more: the call has no result, so it gets a failed one"]
    );
}

#[test]
fn a_late_result_is_moved_to_its_call() {
    let mut agent = agent();
    agent.say([calls(&[("a", "read")]), user("Hurry."), results(&[("a", "A")])]);
    assert_eq!(outline(&agent.stateless()), "TASK +a A Hurry");
    agent.say([results(&[("a", "A")])]);
    let error = agent.engine.assemble_blocking("p", agent.data()).unwrap_err();
    assert_eq!(error.to_string(), "h[4]: the call `a` is answered twice");
}

#[test]
fn cut_off_arguments_become_an_object_that_keeps_them() {
    let chat = json!({"role": "assistant", "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{\"path\": \"sr"}}]});
    let mut anthropic = calls(&[("a", "read")]);
    anthropic["content"][0]["input"] = "{\"path\": \"sr".into();
    for call in [chat, anthropic] {
        let assembly = agent().say([call, user("Again.")]).stateless();
        assert_eq!(
            body(&assembly)["messages"][1]["content"][0]["input"],
            json!({"incomplete_arguments": "{\"path\": \"sr"})
        );
        assert_eq!(assembly.warnings.len(), 2);
    }
}

#[test]
fn a_repeated_id_is_renamed_on_both_sides_and_can_be_recalled() {
    let mut agent = agent();
    agent.say([calls(&[("a", "read"), ("a", "read")]), results(&[("a", "One"), ("a", "Two")])]);
    let assembly = agent.say([calls(&[("a", "read")]), results(&[("a", "Three")])]).request();
    assert_eq!(outline(&assembly), "TASK +a +a_1 One Two +a_2 Three");
    assert_eq!(["a", "a_1", "a_2"].map(|id| assembly.recall(id).unwrap().text), ["One", "Two", "Three"]);
    assert!(assembly.request(Api::Anthropic).unwrap().warnings.is_empty());
}

#[test]
fn an_empty_message_is_left_out_unless_it_is_the_users() {
    let mut agent = agent();
    let empty = json!({"role": "assistant", "content": []});
    agent.say([empty.clone(), user("Hello?"), calls(&[("a", "read")]), empty, results(&[("a", "A")])]);
    let assembly = agent.say([assistant(" \n"), assistant("Done."), user("")]).request();
    assert_eq!(outline(&assembly), "TASK Hello? +a A Done (empty");
    assert_eq!((assembly.warnings.len(), count(&assembly, EditKind::Repaired)), (2, 4));
}

fn marked(text: &str, ttl: &str) -> Value {
    let part = json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": ttl}});
    json!({"role": "user", "content": [part]})
}

fn marks(assembly: &Assembly) -> Vec<String> {
    let marks = assembly.messages.iter().filter_map(|message| {
        Some(format!("{} {}", message.text(), message.content.last()?.cache.as_ref()?))
    });
    marks.skip(1).collect()
}

#[test]
fn a_stores_marks_stay_as_far_as_there_is_room_for_them() {
    let mut agent = agent();
    let few = agent.say([assistant("a"), marked("one", "5m"), assistant("a"), user("two")]).request();
    assert_eq!((marks(&few), few.warnings.len()), (vec!["one 5m".to_owned(), "two 5m".to_owned()], 0));

    agent.say([
        marked("three", "5m"),
        marked("four", "5m"),
        marked("five", "1h"),
        marked("six", "5m"),
        user("end"),
    ]);
    let many = agent.request();
    body(&many);
    assert_eq!(marks(&many), ["five 1h", "six 5m", "end 5m"]);
    assert!(many.warnings[0].starts_with("`h`: old cache marks are left out"), "{:?}", many.warnings);
    assert!(agent.say([marked("seven", "5m"), user("end")]).request().warnings.is_empty());
}

#[test]
fn an_empty_stored_part_keeps_its_mark_and_its_edge() {
    let project = project(CLAUDE, "history h { accept user }");
    let part = |text: &str| json!({"type": "rendered", "name": "user", "text": text});
    let mut empty = part("");
    empty["cache"] = "5m".into();
    empty["native"] = json!({"form": "apart"});
    let assembly =
        project.assemble(json!({"h": [{"role": "user", "content": [part("a"), empty, part("b")]}]})).unwrap();
    let parts = json!([{"type": "text", "text": "a", "cache": "5m"}, {"type": "text", "text": "b"}]);
    assert_eq!(json!(assembly.messages[1].content), parts);
}

#[test]
fn a_late_result_at_the_end_leaves_the_model_something_to_answer() {
    let mut agent = Agent::new(CLAUDE, "history h");
    agent.say([calls(&[("a", "read")]), user("Stop."), assistant("Stopped."), results(&[("a", "Late.")])]);
    assert_eq!(outline(&agent.stateless()), "TASK +a Late Stop Stopped (A");
}

#[test]
fn a_late_result_with_no_id_goes_by_its_name() {
    let mut agent = Agent::new(r#"api=gemini id="gemini-3.5-flash""#, "history h");
    let call = json!({"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}}]});
    let result = json!({"functionResponse": {"name": "read", "response": {"output": "Late."}}});
    agent.say([call, user("Stop."), json!({"role": "user", "parts": [result]})]);
    let body = agent.stateless().request(Api::Gemini).unwrap().body;
    assert_eq!(body["contents"][2]["parts"][0], result);
}

#[test]
fn a_late_result_leaves_nothing_between_another_call_and_its_result() {
    let mut agent = Agent::new(CLAUDE, "history h");
    agent.say([calls(&[("a", "read")]), user("Stop."), calls(&[("b", "read")])]);
    let late = json!({"role": "tool", "tool_call_id": "a", "content": "Late."});
    agent.say([late, json!({"role": "tool", "tool_call_id": "b", "content": "Due."})]);
    assert_eq!(outline(&agent.stateless()), "TASK +a Late Stop +b Due");
}

#[test]
fn chat_refuses_other_content_between_a_call_and_its_result() {
    let mut agent = Agent::new(CLAUDE, "history h");
    let between = json!({"role": "tool", "content": [{"type": "provider", "value": {"type": "note"}}]});
    agent.say([calls(&[("a", "read")]), between, results(&[("a", "Done.")])]);
    let error = agent.stateless().request(Api::OpenaiChat).unwrap_err().to_string();
    assert!(error.contains("nothing but results between a call and its result"), "{error}");
}
