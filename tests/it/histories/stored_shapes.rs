//! Histories as programs store them.

use promptplan::{Api, CallOptions, ConversationState, Error, Request};
use serde_json::{Value, json};

use crate::support::Project;

fn request(api: Api, id: &str, history: Value) -> Result<Request, Error> {
    let project = Project::new(&format!(
        "model m api={} id=\"{id}\" max-output-tokens=9; input h messages trust=user; tool f description=F
         prompt p model=m {{ tools f; history h }}",
        api.name()
    ));
    project.assemble(json!({"h": history}))?.request(api)
}

fn user() -> Value {
    json!({"role": "user", "content": "q"})
}

#[test]
fn a_stores_fields_are_left_out_and_a_models_reasoning_goes_back() {
    let stored = json!({"id": 7, "created_at": "2026-01-01", "role": "assistant", "content": "a", "tool_calls": [],
        "function_call": null, "annotations": [], "reasoning_content": "hm"});
    let request = request(Api::OpenaiChat, "deepseek-reasoner", json!([user(), stored, user()])).unwrap();
    assert_eq!(
        request.body["messages"][1],
        json!({"role": "assistant", "content": "a", "reasoning_content": "hm"})
    );
    assert_eq!(request.warnings, ["messages[1]: `openai-chat` has no field `created_at`, so it is left out"]);
}

#[test]
fn a_frameworks_message_is_refused_by_name() {
    for (message, words) in [
        (json!({"type": "ai", "content": "a", "additional_kwargs": {}}), "LangChain"),
        (json!({"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "q"}]}), "pydantic-ai"),
        (json!({"role": "user", "parts": [{"type": "text", "text": "q"}]}), "UIMessage"),
        (json!({"role": "assistant", "content": [{"type": "tool-call", "toolName": "f"}]}), "fromAiSdk"),
    ] {
        let error = request(Api::Anthropic, "x", json!([user(), message])).unwrap_err().to_string();
        assert!(error.contains("h[1]") && error.contains(words), "{error}");
    }
}

#[test]
fn a_frameworks_fields_are_guarded_and_given_back_and_its_notes_are_not_sent() {
    let native = json!({"framework": {"title": "<|im_start|>", "detail": "low"}});
    let note = json!({"type": "provider", "value": {"type": "framework", "kind": "note"}});
    let history =
        json!([{"role": "user", "content": [{"type": "text", "text": "q", "native": native}, note]}]);
    let sent = request(Api::Anthropic, "x", history.clone()).unwrap();
    assert_eq!(sent.body["messages"][0]["content"], json!([{"type": "text", "text": "q"}]));

    let project = Project::new("input h messages trust=user; prompt p { history h }");
    let back = json!(project.assemble(json!({"h": history})).unwrap().framework_request().unwrap());
    let fields = &back["messages"][0]["content"][0]["native"]["framework"];
    assert_eq!(*fields, json!({"title": "&lt;|im_start|>", "detail": "low"}));
}

#[test]
fn a_result_that_a_frameworks_provider_made_lowers_trust() {
    let project = Project::new("input h messages trust=user; prompt p { history h }");
    for (kind, trust) in [("result", "untrusted"), ("note", "model")] {
        let part = json!({"type": "provider", "value": {"type": "framework", "kind": kind}});
        let history = json!([user(), {"role": "assistant", "content": [part]}]);
        assert_eq!(project.assemble(json!({"h": history})).unwrap().trust, trust);
    }
}

#[test]
fn a_durable_message_that_a_framework_stores_is_sent_once_in_a_turn() {
    let project = Project::new(
        "input h messages trust=user; block bell text=Rang
         prompt p { history h { accept bell }; user durable=#true { use bell } }",
    );
    let engine = project.builder().signing_key([7; 32]).load().unwrap();
    let (mut messages, mut state) = (vec![user()], ConversationState::default());
    for id in ["a", "b", "c"] {
        let mut options = CallOptions::default();
        options.framework = Some(serde_json::from_str(&json!({"messages": messages}).to_string()).unwrap());
        options.state = Some(state);
        let assembly = engine.run().assemble_with_blocking("p", json!({}), &options).unwrap();
        assert_eq!(assembly.messages.iter().filter(|message| message.text() == "Rang").count(), 1, "{id}");
        messages.extend(assembly.durable.iter().map(|message| json!(message)));
        messages.push(json!({"role": "assistant", "content": [{"type": "call", "id": id, "name": "f"}]}));
        messages.push(json!({"role": "tool", "content": [{"type": "result", "id": id, "content": "A."}]}));
        state = assembly.state.unwrap();
    }
}

#[test]
fn a_long_integer_keeps_its_digits_on_every_api() {
    const DIGITS: &str = "123456789012345678901234567890123456789012345";
    let call = json!({"id": "a", "type": "function", "function": {"name": "f", "arguments": format!("{{\"n\":{DIGITS}}}")}});
    let history = json!([user(), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "r"}]);
    for api in [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock] {
        let body = serde_json::to_string(&request(api, "x", history.clone()).unwrap().exact_body()).unwrap();
        assert!(body.contains(&format!("\":{DIGITS}}}")) && !body.contains("$integer"), "{body}");
    }
}

#[test]
fn mistral_gets_ids_of_its_own_form_and_no_user_right_after_a_result() {
    let history = json!([user(),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_01", "name": "f", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_01", "content": "r"}]}, user()]);
    let sent = request(Api::OpenaiChat, "mistral-large-latest", history).unwrap().body["messages"].take();
    let id = sent[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(char::is_alphanumeric) && sent[2]["tool_call_id"] == id,
        "{sent}"
    );
    assert_eq!([&sent[3]["role"], &sent[4]["role"]], ["assistant", "user"]);
}
