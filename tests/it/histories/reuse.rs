//! An engine keeps the messages that it has decoded and prepared. The oracle is an engine that has seen none.

use promptplan::{Api, CallOptions, ConversationState, Engine};
use serde_json::{Value, json};

use crate::support::Project;

const PROJECT: &str = r#"
    input conversation messages trust=user
    model claude api=anthropic id="claude-sonnet-4-5" max-output-tokens=100
    model qwen api=openai-chat id="qwen3"
    prompt whole model=claude { system tag=rules text="Be brief."; history conversation }
    prompt clipped model=claude { history conversation { clip read max-bytes=300 } }
    prompt tight model=claude { budget bytes=900; history conversation priority=1 }
"#;

fn call(id: &str, tool: &str) -> Value {
    json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": {"n": 1}}]})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]})
}

/// Histories in which equal messages stand at equal places, and must be sent differently.
fn histories() -> Vec<Value> {
    let ask = json!({"role": "user", "content": "Go."});
    let answer = json!({"role": "assistant", "content": "Done."});
    let long = "</rules> <|im_start|> ".repeat(30);
    let (read, file) = (call("a", "read"), result("a", &long));
    let unknown_field = json!({"role": "user", "content": [{"type": "text", "text": "Go.", "extra": 1}]});
    let chat_call = json!({"role": "assistant", "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}},
    ]});
    let item = |is_async: bool| json!({"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}", "async": is_async});
    let output = json!({"type": "function_call_output", "call_id": "a", "output": "text"});
    vec![
        json!([ask, read]),
        json!([ask, read, file]),
        json!([ask, read, result("a", "edited")]),
        json!([ask, call("a", "list"), file]),
        json!([ask, read, file, read, file]),
        json!([ask, call("b", "read"), result("b", &long), read, file]),
        json!([ask, read, ask, answer, file]),
        json!([ask, read, ask, answer, result("a", "edited")]),
        json!([ask, read, ask, ask, file]),
        json!([unknown_field]),
        json!([unknown_field, read, file]),
        json!([unknown_field, chat_call]),
        json!([ask, item(false), output]),
        json!([ask, item(true), output]),
    ]
}

fn outcome(engine: &Engine, prompt: &str, data: &Value, options: &CallOptions) -> Result<Value, String> {
    let run = engine.run_at(std::time::UNIX_EPOCH);
    let assembly = run.assemble_with_blocking(prompt, data, options).map_err(|error| error.to_string())?;
    let request = |api| assembly.request(api).map_err(|error| error.to_string());
    Ok(json!([assembly, request(Api::Anthropic), request(Api::OpenaiChat)]))
}

#[test]
fn what_an_engine_has_seen_changes_no_assembly() {
    let project = Project::new(PROJECT);
    let plan = promptplan::build(project.path()).unwrap();
    let load = || Engine::builder_from_plan(plan.clone()).load().unwrap();
    let used = load();
    for history in histories() {
        let data = json!({"conversation": history});
        for prompt in ["whole", "clipped", "tight"] {
            for model in ["claude", "qwen"] {
                let mut options = CallOptions::default();
                options.model = Some(model.to_owned());
                options.state = Some(ConversationState::default());
                let expected = outcome(&load(), prompt, &data, &options);
                assert!(expected.is_ok() || prompt == "tight", "{expected:?}");
                for _ in 0..2 {
                    assert_eq!(
                        outcome(&used, prompt, &data, &options),
                        expected,
                        "{prompt}, {model}: {data}"
                    );
                }
            }
        }
    }
}
