//! What a body depends on its model for.

use super::*;

fn body(model: &str, settings: &str, items: &str) -> Result<Value, Error> {
    let kdl = format!(
        "model m max-output-tokens=9 {model}\nprompt p model=m {settings} {{ {items}; user text=q }}"
    );
    let assembly = Project::new(&kdl).assemble(json!({}))?;
    let api = APIS.into_iter().find(|api| model.starts_with(&format!("api={}", api.name()))).unwrap();
    Ok(assembly.request(api)?.body)
}

#[test]
fn only_openais_own_models_get_the_newer_field_for_the_limit() {
    for (model, field) in [
        ("id=gpt-5.5", "max_completion_tokens"),
        ("id=prod-7 like=gpt-5.5", "max_completion_tokens"),
        ("id=prod-7 { can max-completion-tokens }", "max_completion_tokens"),
        ("id=prod-7", "max_tokens"),
        ("id=\"openai/gpt-5.5\"", "max_tokens"),
        ("id=deepseek-chat", "max_tokens"),
    ] {
        assert_eq!(
            body(&format!("api=openai-chat {model}"), "", "system text=s").unwrap()[field],
            9,
            "{model}"
        );
    }
}

#[test]
fn an_open_model_is_told_the_schema_that_its_server_enforces() {
    for (id, format, is_told) in [
        ("gpt-5.5", "json_schema", false),
        ("qwen3-8b", "json_schema", true),
        ("deepseek-chat", "json_object", true),
    ] {
        let body = body(&format!("api=openai-chat id={id}"), "output=int", "system text=s").unwrap();
        assert_eq!(body["response_format"]["type"], format);
        assert_eq!(body["messages"][0].to_string().contains("JSON Schema"), is_told, "{id}");
    }
}

#[test]
fn claude_behind_a_router_gets_its_own_cache_marks() {
    let marked =
        |id| body(&format!("api=openai-chat id=\"{id}\""), "", "system text=s; cache \"1h\"").unwrap();
    let mark = &marked("anthropic/claude-sonnet-4.6")["messages"][0]["content"][0]["cache_control"];
    assert_eq!(mark, &json!({"type": "ephemeral", "ttl": "1h"}));
    assert_eq!(marked("mistral-large-latest")["messages"][0]["content"], "s");
}

#[test]
fn like_and_an_override_decide_what_is_refused() {
    let sampled = |like, more| {
        body(
            &format!("api=anthropic id=team-4-7 {like} {{ params temperature=0; {more} }}"),
            "",
            "system text=s",
        )
    };
    assert_eq!(sampled("", "").unwrap()["temperature"], 0);
    assert_fails(sampled("like=claude-opus-4-7", ""), ErrorKind::Target, "`temperature`");
    assert!(sampled("like=claude-opus-4-7", "can sampling").is_ok());
}

#[test]
fn a_mistake_in_a_models_abilities_is_a_compile_error() {
    for (model, words) in [
        ("like=cluade-opus-4-7", "cluade-opus-4-7"),
        ("{ can later-sytem }", "later-system"),
        ("{ can prefill; cannot prefill }", "prefill"),
    ] {
        let errors =
            Project::new(&format!("model m id=x {model}\nprompt p model=m {{ user text=q }}")).errors();
        assert!(format!("{:?}", errors[0]).contains(words), "{errors:?}");
    }
}
