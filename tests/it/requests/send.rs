//! Our client, against a stand-in provider.

use promptplan::Answer;

use super::provider::{Provider, Reply};
use super::*;
use crate::support::Ran;

const KEY: &str = "sk-not/a-real-key";

fn project(provider: &Provider, model: &str, rest: &str) -> Project {
    let url = &provider.url;
    Project::new(&format!("model m id=x base-url=\"{url}\" max-output-tokens=9 {model}\n{rest}"))
}

fn says(text: &str) -> Reply {
    let usage = json!({"input_tokens": 3, "output_tokens": 2});
    (200, "", json!({"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}))
}

/// Also gives how many requests it took.
fn send(settings: &str, replies: Vec<Reply>) -> (Result<Answer, Error>, usize) {
    let provider = Provider::replying(replies);
    let project =
        project(&provider, "api=anthropic", &format!("prompt p model=m {settings} {{ user text=q }}"));
    let answer = project.builder().load().unwrap().run().send_blocking("p", ());
    (answer, provider.received().len())
}

fn send_with_key(provider: &Provider, api: Api, key: &str) -> Ran {
    let model = format!("api={} key=k {{ header x-team blue; params seed=1 }}", api.name());
    let project = project(provider, &model, "secret k env=TEST_KEY; prompt p model=m { user text=q }");
    Ran::of(project.command(&["send", ".", "p"]).env("TEST_KEY", key))
}

#[test]
fn each_api_gets_its_path_key_and_parameters_and_its_answer_is_printed() {
    let chat = json!({"choices": [{"message": assistant("hi"), "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 2}});
    let responses = json!({"status": "completed", "usage": {"input_tokens": 3, "output_tokens": 2},
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "hi"}]}]});
    let gemini = json!({"candidates": [{"content": {"parts": [{"text": "hi"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 2}});
    for (api, path, header, reply) in [
        (Api::Anthropic, "/v1/messages", "x-api-key", says("hi").2),
        (Api::OpenaiChat, "/chat/completions", "authorization", chat),
        (Api::OpenaiResponses, "/responses", "authorization", responses),
        (Api::Gemini, "/v1beta/models/x:streamGenerateContent?alt=sse", "x-goog-api-key", gemini),
    ] {
        let provider = Provider::replying(vec![(200, "", reply)]);
        let ran = send_with_key(&provider, api, KEY);
        assert_eq!((ran.status, ran.stdout.as_str()), (0, "hi\n"), "{ran:?}");
        assert!(ran.stderr.contains("usage: 3 input tokens") && ran.stderr.contains("2 output tokens"));
        let request = provider.received().remove(0);
        assert_eq!((request.path.as_str(), &request.body["seed"]), (path, &json!(1)));
        assert!(request.headers[header].ends_with(KEY) && request.headers["x-team"] == "blue");
    }
}

#[test]
fn a_cloud_platform_gets_its_own_path_and_credential() {
    let converse = json!({"output": {"message": {"content": [{"text": "hi"}]}}, "stopReason": "end_turn"});
    let chat = json!({"choices": [{"message": assistant("hi"), "finish_reason": "stop"}]});
    let vertex = "/v1/projects/a/locations/b/publishers/anthropic";
    for (base, model, path, header, reply) in [
        (
            "",
            "api=bedrock id=\"us.a.b-v1:0\" key=k",
            "/model/us.a.b-v1%3A0/converse-stream",
            "authorization",
            converse,
        ),
        (
            vertex,
            "api=anthropic id=\"claude-haiku-4-5@20251001\" key=k",
            &format!("{vertex}/models/claude-haiku-4-5@20251001:streamRawPredict"),
            "authorization",
            says("hi").2,
        ),
        (
            "/openai/deployments/d?api-version=1",
            "api=openai-chat id=d { header api-key \"{{ k }}\" }",
            "/openai/deployments/d/chat/completions?api-version=1",
            "api-key",
            chat,
        ),
    ] {
        let provider = Provider::replying(vec![(200, "", reply)]);
        let project = Project::new(&format!(
            "secret k env=TEST_KEY; prompt p model=m {{ user text=q }}
             model m base-url=\"{}{base}\" max-output-tokens=9 {model}",
            provider.url
        ));
        let run = |command: &[&str]| Ran::of(project.command(command).env("TEST_KEY", KEY));
        assert_eq!(run(&["send", ".", "p"]).stdout, "hi\n");
        let request = provider.received().remove(0);
        assert_eq!(request.path, path);
        assert!(request.headers[header].ends_with(KEY));
        let rendered = run(&["render", ".", "p", "--format", "json"]);
        assert!(rendered.status == 0 && !format!("{rendered:?}").contains(KEY), "{rendered:?}");
    }
}

#[test]
fn a_call_of_a_renamed_tool_comes_back_under_its_own_name() {
    let kdl = r#"type Listed { name string; description string?; schema json? }
                 input listed list<Listed> trust=operator default="[{\"name\": \"repo.read\"}]"
                 prompt p model=m { tools from=listed; user text=q }"#;
    let request =
        Project::new(&format!("{MODEL}{kdl}")).assemble(json!({})).unwrap().request(Api::Anthropic).unwrap();
    let call = json!({"type": "tool_use", "id": "a", "name": request.body["tools"][0]["name"], "input": {}});
    let provider = Provider::replying(vec![(200, "", json!({"content": [call], "stop_reason": "tool_use"}))]);
    let answer =
        project(&provider, "api=anthropic", kdl).builder().load().unwrap().run().send_blocking("p", ());
    assert_ne!(call["name"], "repo.read");
    assert_eq!(answer.unwrap().messages[0]["content"][0]["name"], "repo.read");
}

#[test]
fn a_providers_error_has_its_status_and_text_but_never_the_key() {
    for status in [401, 200] {
        let provider =
            Provider::replying(vec![(status, "", json!({"error": {"message": format!("bad key {KEY}")}}))]);
        let ran = send_with_key(&provider, Api::OpenaiChat, KEY);
        assert!(ran.status == 1 && ran.stderr.contains("bad key [key]") && !format!("{ran:?}").contains(KEY));
        assert_eq!(ran.stderr.contains("401 Unauthorized"), status == 401);
    }
}

#[test]
fn nothing_is_sent_without_the_key() {
    let provider = Provider::replying(vec![says("hi")]);
    assert!(send_with_key(&provider, Api::Anthropic, "").stderr.contains("`TEST_KEY`, which is not set"));
    assert!(provider.received().is_empty());
}

#[test]
fn the_providers_usual_key_never_goes_to_a_base_url() {
    let provider = Provider::replying(vec![says("hi")]);
    let project = project(&provider, "api=anthropic", "prompt p model=m { user text=q }");
    assert_eq!(Ran::of(project.command(&["send", ".", "p"]).env("ANTHROPIC_API_KEY", KEY)).status, 0);
    assert!(provider.received()[0].headers.values().all(|value| !value.contains(KEY)));
}

#[test]
fn retries_are_bounded_and_honour_retry_after() {
    let busy = |status, header| (status, header, json!("busy"));
    let now = "retry-after: 0\r\n";
    let (answer, requests) = send("", vec![busy(429, now), busy(529, now), says("hi")]);
    assert_eq!((answer.unwrap().text.as_str(), requests), ("hi", 3));
    for (reply, words, expected) in [
        (busy(503, now), "503 Service Unavailable: \"busy\"", 4),
        (busy(429, "retry-after: 3600\r\n"), "429", 1),
        (busy(400, now), "400", 1),
        (busy(409, "retry-after-ms: 1\r\n"), "409", 4),
        (busy(500, "x-should-retry: false\r\n"), "500", 1),
        (busy(400, "x-should-retry: true\r\nretry-after: 0\r\n"), "400", 4),
    ] {
        let (answer, requests) = send("", vec![reply; 5]);
        assert_fails(answer, ErrorKind::Model, words);
        assert_eq!(requests, expected);
    }
}

#[test]
fn a_typed_answer_is_unwrapped_and_checked() {
    let typed = |ty: &str, reply| send(&format!("output=\"{ty}\""), vec![reply]).0;
    assert_eq!(typed("list<int>", says(r#"{"value": [1]}"#)).unwrap().value, Some(json!([1])));
    assert_eq!(
        typed("map<int>", says("```json\n{\"value\": 1}\n```")).unwrap().value,
        Some(json!({"value": 1}))
    );
    assert_fails(
        typed("list<int>", says(r#"{"value": ["a"]}"#)),
        ErrorKind::Model,
        "`answer[0]`: expected `int`",
    );
    let searched = json!([{"type": "text", "text": "Let me look."}, {"type": "web_search_tool_result"},
        {"type": "text", "text": "{\"value\": 7}"}]);
    let reply = (200, "", json!({"content": searched, "stop_reason": "end_turn"}));
    assert_eq!(typed("int", reply).unwrap().value, Some(json!(7)));
    for (stop, words) in [("max_tokens", "cut off"), ("refusal", "it refused")] {
        assert_fails(
            typed("int", (200, "", json!({"content": [], "stop_reason": stop}))),
            ErrorKind::Model,
            words,
        );
    }
}

fn ask(ty: &str, reply: Reply) -> (Ran, Value) {
    let provider = Provider::replying(vec![reply]);
    let kdl = format!(
        r#"secret k env=TEST_KEY; prompt inner model=m {{ user text=q }}
           source said "{ty}" trust=model {{ ask inner }}; prompt p {{ user text="{{{{ said }}}}" }}"#
    );
    let project = project(&provider, "api=anthropic key=k like=claude-sonnet-5-5", &kdl);
    let ran = Ran::of(project.command(&["render", ".", "p"]).env("TEST_KEY", KEY));
    let request = provider.received().remove(0);
    assert_eq!(request.headers["x-api-key"], KEY);
    (ran, request.body)
}

#[test]
fn an_ask_goes_through_our_client() {
    assert_eq!(ask("string", says("hi")).0.stdout, "=== user ===\nhi\n");
    let (ran, body) = ask("int", says(r#"{"value": 7}"#));
    assert_eq!(ran.stdout, "=== user ===\n7\n");
    assert_eq!(body["output_config"]["format"]["schema"]["properties"]["value"]["type"], "integer");
}

#[test]
fn half_an_answer_or_a_tool_call_fails_an_ask() {
    let [call, _] = exchange("c", "");
    for (stop, content, words) in
        [("max_tokens", json!([]), "cut off"), ("tool_use", call["content"].clone(), "called a tool")]
    {
        let (ran, _) = ask("string", (200, "", json!({"content": content, "stop_reason": stop})));
        assert!(ran.status == 1 && ran.stderr.contains(words), "{ran:?}");
    }
}
