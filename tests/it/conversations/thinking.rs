use promptplan::{Api, ErrorKind};

use super::*;

const AGENT: &str = r#"
    input more bool default=#false
    tool write description="Writes." when="more"
    prompt p model=m { tools write; system text="It is {{ now }}."; history conversation }
"#;

fn thought() -> Value {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    json!({"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes."}]})
}

fn drops() -> Value {
    json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}})
}

/// A host whose second request has replayed thinking.
fn after_a_thought(model: &str) -> (Host, Assembly) {
    let mut host = Host::new(model, AGENT);
    host.request(json!({}));
    host.history.extend([thought(), user("u2")]);
    let second = host.request(json!({}));
    (host, second)
}

fn without_state(model: &str, answer: Value) -> Result<Assembly, Error> {
    Host::new(model, AGENT).project.assemble(json!({"conversation": [user("u1"), answer, user("u2")]}))
}

#[test]
fn the_provider_is_asked_to_drop_thinking_from_a_break_onwards() {
    let (mut host, intact) = after_a_thought(FIXED_TOOLS);
    let request = intact.request(Api::Anthropic).unwrap();
    assert_eq!((&request.body["thinking"], &request.body["messages"][1]), (&Value::Null, &thought()));

    let broken = host.turn(json!({"more": true}));
    assert!(broken.warnings[1].contains("signed thinking is dropped"), "{:?}", broken.warnings);
    for assembly in [broken, host.turn(json!({"more": true}))] {
        let request = assembly.request(Api::Anthropic).unwrap();
        assert_eq!(request.body["thinking"], drops());
        assert!(
            request
                .headers
                .contains(&("anthropic-beta".into(), "thinking-binding-controls-2026-08-01".into()))
        );
    }
}

#[test]
fn without_a_state_it_is_always_asked() {
    let request = without_state(CLAUDE, thought()).unwrap().request(Api::Anthropic).unwrap();
    assert_eq!((&request.body["thinking"], &request.body["messages"][1]), (&drops(), &thought()));
    assert!(request.warnings[0].contains("a conversation state keeps it"), "{:?}", request.warnings);

    for (model, answer) in [(OLDER_CLAUDE, thought()), (CLAUDE, assistant("Yes."))] {
        let request = without_state(model, answer).unwrap().request(Api::Anthropic).unwrap();
        assert_eq!((&request.body["thinking"], request.warnings.len()), (&Value::Null, 0));
    }
}

#[test]
fn bedrock_takes_the_setting_among_the_models_own_fields() {
    let reasoning = json!({"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}});
    let answer = json!({"role": "assistant", "content": [reasoning, {"text": "Yes."}]});
    let assembly =
        without_state("model m api=bedrock id=\"us.anthropic.claude-fable-5-1-v1:0\"", answer).unwrap();
    let fields = json!({"thinking": drops(), "anthropic_beta": ["thinking-binding-controls-2026-08-01"]});
    assert_eq!(assembly.request(Api::Bedrock).unwrap().body["additionalModelRequestFields"], fields);
}

#[test]
fn the_models_own_thinking_parameters_are_kept() {
    let body = |thinking: &str| {
        let model = format!("{} {{ params {{ thinking {thinking} }} }}", CLAUDE.trim());
        without_state(&model, thought()).unwrap().request(Api::Anthropic).unwrap().body
    };
    let shown = body("type=adaptive display=summarized");
    assert_eq!(shown["thinking"]["display"], "summarized");
    assert_eq!(shown["thinking"]["block_binding"], drops()["block_binding"]);

    let off = body("type=disabled");
    assert_eq!(off["thinking"], json!({"type": "disabled"}));
    assert_eq!(off["messages"][1]["content"], json!([{"type": "text", "text": "Yes."}]));
}

#[test]
fn a_model_may_fail_instead() {
    let model = FIXED_TOOLS.replace(" {", " stale-thinking=fail {");
    let (mut host, _) = after_a_thought(&model);
    let error = host.try_request(json!({"more": true})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Target);
    assert!(error.to_string().ends_with("the prefix broke: tool `write` is newly offered"), "{error}");
    assert_eq!(prefix(&host.turn(json!({})))["status"], "extended");
    assert!(
        without_state(&model, thought()).unwrap_err().to_string().contains("without a conversation state")
    );
}
