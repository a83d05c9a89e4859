use super::*;

const AGENT: &str = r#"prompt p model=m { system text="Persona."; history conversation }"#;

fn started() -> (Host, Value) {
    let mut host = Host::new(CLAUDE, AGENT);
    host.history = vec![user(&"a private letter ".repeat(1000))];
    host.request(json!({}));
    let state = host.state.parse().unwrap();
    (host, state)
}

#[test]
fn it_does_not_hold_the_history() {
    let (host, _) = started();
    assert!(!host.state.contains("private") && host.state.len() < 1000, "{}", host.state);
}

#[test]
fn a_store_may_indent_it_and_reorder_its_keys() {
    fn reversed(json: &Value) -> Value {
        match json {
            Value::Object(fields) => {
                fields.iter().rev().map(|(key, value)| (key.clone(), reversed(value))).collect()
            }
            Value::Array(items) => items.iter().map(reversed).collect(),
            other => other.clone(),
        }
    }
    let (host, state) = started();
    let stored = format!("\u{feff}{:#}\r\n", reversed(&state));
    assert_eq!(ConversationState::from_json(&stored).unwrap().to_json(), host.state);
    assert_eq!(json!(serde_json::from_value::<ConversationState>(state.clone()).unwrap()), state);
}

#[test]
fn a_damaged_or_newer_one_is_refused() {
    let (host, _) = started();
    for (text, words) in [
        (host.state.replace("Persona", "Villain"), "is damaged: its content does not match its hash"),
        (host.state[..100].to_owned(), "is damaged: EOF while parsing"),
        (String::new(), "is damaged: it is empty"),
        (host.state.replace("\"format\":2", "\"format\":3"), "has format 3, newer than the format 2"),
        ("[]".to_owned(), "it is not a conversation state"),
        (promptplan::build(host.project.path()).unwrap(), "it is not a conversation state"),
    ] {
        let error = ConversationState::from_json(&text).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
