use super::*;

fn replaying(trust: &str, body: &str) -> Project {
    Project::new(&format!(
        "{MODEL}input h messages trust={trust}; protect \"END\"; tool f description=\"F.\"
         prompt p model=m {{ tools f; {body} }}"
    ))
}

/// One conversation in each provider's shape, with the key that holds it in a body.
fn shapes() -> [(&'static str, Value); 5] {
    let ([call, result], arguments) = (exchange("c", "r"), "{ }");
    let function = json!({"name": "f", "arguments": arguments});
    [
        ("messages", json!([user("q"), call, result])),
        (
            "messages",
            json!([user("q"),
            {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": "c", "content": "r"}]),
        ),
        (
            "input",
            json!([user("q"),
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments},
            {"type": "function_call_output", "call_id": "c", "output": "r"}]),
        ),
        (
            "contents",
            json!([{"role": "user", "parts": [{"text": "q"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "c2ln"}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": "r"}}}]}]),
        ),
        (
            "messages",
            json!([{"role": "user", "content": [{"text": "q"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "r"}]}}]}]),
        ),
    ]
}

#[test]
fn each_shape_comes_out_as_it_went_in_even_after_being_stored_in_ours() {
    let project = replaying("user", "history h");
    for (api, (key, history)) in APIS.into_iter().zip(shapes()) {
        let assembly = project.assemble(json!({"h": history})).unwrap();
        assert_eq!(assembly.request(api).unwrap().body[key], history, "{api:?}");
        let again = project.assemble(json!({"h": assembly.messages})).unwrap();
        assert_eq!(again.request(api).unwrap().body[key], history, "{api:?}");
        for (other, (key, _)) in APIS.into_iter().zip(shapes()) {
            let converted = assembly.request(other).unwrap().body[key].take();
            assert_eq!(project.assemble(json!({"h": converted})).unwrap().messages.len(), 3, "{other:?}");
        }
    }
}

#[test]
fn a_template_reads_roles_and_text_in_every_shape() {
    let body =
        r#"user text="{{ h.last_role | default('none') }}{% for m in h %} {{ m.role }}{% endfor %}" tag=t"#;
    let project = replaying("user", body);
    for (_, history) in shapes() {
        assert_eq!(project.text(json!({"h": history})), "<t>\ntool user assistant tool\n</t>");
    }
    assert_eq!(project.text(json!({"h": []})), "<t>\nnone\n</t>");
}

#[test]
fn user_text_has_the_inputs_trust_results_are_untrusted_and_the_assistant_is_untouched() {
    let [call, result] = exchange("c", "END");
    let data = json!({"h": [user("END"), call, result, assistant("END")]});
    let waived = r#"history h { tool-results escape=none reason="ours" }"#;
    for (trust, body, expected) in [
        ("user", "history h", ["«END»", "«END»", "END"]),
        ("operator", "history h", ["END", "«END»", "END"]),
        ("user", waived, ["«END»", "END", "END"]),
        ("user escape=keys", "history h { tool-results escape=keys }", ["&#69;ND", "&#69;ND", "END"]),
    ] {
        let assembly = replaying(trust, body).assemble(data.clone()).unwrap();
        let sent = &assembly.request(Api::Anthropic).unwrap().body["messages"];
        let texts = [&sent[0]["content"], &sent[2]["content"][0]["content"], &sent[3]["content"]];
        assert_eq!(texts.map(|text| crate::support::unenclosed(text.as_str().unwrap())), expected);
        assert_eq!(assembly.trust, "untrusted");
    }
}

#[test]
fn blank_text_is_left_out_with_a_warning() {
    let parts = json!([{"type": "text", "text": " "}, {"type": "text", "text": "a"}]);
    let data = json!({"h": [user("q"), {"role": "assistant", "content": parts}, user("again")]});
    let request = replaying("user", "history h").assemble(data).unwrap().request(Api::Anthropic).unwrap();
    assert_eq!(request.body["messages"][1]["content"], json!([parts[1]]));
    assert!(request.warnings[0].starts_with("messages[1]: `anthropic`"), "{:?}", request.warnings);
}

#[test]
fn a_malformed_history_names_the_message_and_the_cause() {
    let ([_, result], project) = (exchange("c", "r"), replaying("user", "history h"));
    for (second, cause) in [
        (json!({"role": "system", "content": "s"}), "`h[1]` is a system message"),
        (json!({"role": "robot", "content": "s"}), "h[1]: unknown role `robot`"),
        (
            json!({"role": "user", "content": [{"type": "text"}]}),
            "h[1].content[0]: a `text` part needs a `text`",
        ),
        (result, "h[1]: the result for `c` has no call before it"),
    ] {
        assert_fails(project.assemble(json!({"h": [user("q"), second, user("q")]})), ErrorKind::Data, cause);
    }
}

#[test]
fn an_added_message_never_lands_between_a_call_and_its_result() {
    let ([call, result], project) = (exchange("c", "r"), replaying("user", "history h; user text=\"note\""));
    for history in [json!([user("q"), call]), json!([user("q"), call, result])] {
        let assembly = project.assemble(json!({"h": history})).unwrap();
        assert!(matches!(assembly.messages[2].content[0].kind, promptplan::PartKind::ToolResult(_)));
        assert_eq!((texts(&assembly)[3].as_str(), assembly.durable.len()), ("note", 0));
    }
}
