use serde_json::{Value, json};

use super::decode_history;
use crate::plan::Api;
use crate::runtime::message::{Message, TextOrigin, TokenCountable, UntrustedText};
use crate::runtime::providers::testing::{Case, native_history};
use crate::runtime::providers::tool_pairs::pair_calls;

fn for_each_untrusted(message: &mut Message, mut visit: impl FnMut(UntrustedText)) {
    for result in message.content.iter_mut().filter(|part| part.is_tool_result()) {
        result.result_text_mut().into_iter().for_each(&mut visit);
    }
    message.untrusted_text_mut().into_iter().for_each(visit);
}

fn guard(messages: &mut [Message]) {
    for message in messages {
        for_each_untrusted(message, |UntrustedText { text, .. }| {
            assert!(text.contains("EVIL") || text.is_empty(), "`{text}` is not untrusted text");
            *text = text.replace("EVIL", "safe");
        });
    }
}

#[test]
fn a_history_comes_out_of_its_own_target_as_it_went_in() {
    for api in Api::ALL {
        assert_eq!(Case::new(api, native_history(api)).sent(), (native_history(api), vec![]), "{api:?}");
    }
}

#[test]
fn our_own_json_loses_nothing() {
    for api in Api::ALL {
        let messages = decode_history("h", &native_history(api)).unwrap();
        assert_eq!(decode_history("h", &json!(messages)).unwrap(), messages, "{api:?}");
    }
    let own = json!([{"role": "system", "content": [
        {"type": "text", "text": "a", "cache": "1h"},
        {"type": "rendered", "name": "b", "text": "c"},
        {"type": "block", "name": "d", "args": {"e": 1}},
        {"type": "media", "url": "https://x.test/a", "media_type": "image/*"}]}]);
    assert_eq!(json!(decode_history("h", &own).unwrap()), own);
}

#[test]
fn storing_a_providers_part_keeps_the_fields_that_are_named_as_ours_are() {
    let part = json!({"executableCode": {}, "native": 1, "cache": 2});
    let history = json!([{"role": "user", "parts": [part]}]);
    let mut messages = decode_history("h", &history).unwrap();
    messages[0].content[0].cache = Some("5m".into());
    assert_eq!(decode_history("h", &json!(messages)).unwrap(), messages);
}

#[test]
fn parts_that_we_do_not_model_are_kept_and_guarded() {
    for (api, history) in [
        (
            Api::Anthropic,
            json!([{"role": "user", "content": [
            {"type": "search_result", "source": "EVIL", "title": "EVIL",
                "content": [{"type": "text", "text": "EVIL"}]},
            {"type": "image", "source": {"type": "file", "file_id": "f1"},
                "cache_control": {"type": "ephemeral"}}]}]),
        ),
        (
            Api::OpenaiChat,
            json!([
            {"role": "developer", "content": "EVIL"},
            {"role": "user",
                "content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]},
            {"role": "assistant",
                "tool_calls": [{"id": "a", "type": "custom", "custom": {"name": "f", "input": "ls"}}]},
            {"role": "tool", "tool_call_id": "a", "content": ""}]),
        ),
        (
            Api::OpenaiResponses,
            json!([
            {"type": "custom_tool_call", "call_id": "a", "name": "f", "input": "ls"},
            {"type": "custom_tool_call_output", "call_id": "a", "output": "EVIL"}]),
        ),
        (
            Api::Gemini,
            json!([{"role": "user",
                "parts": [{"toolResponse": {"id": "a", "response": {"data": "<EVIL>"}}}]}]),
        ),
        (Api::Bedrock, json!([{"role": "user", "content": [{"guardContent": {"text": {"text": "EVIL"}}}]}])),
    ] {
        let mut case = Case::new(api, json!(decode_history("h", &history).unwrap()));
        guard(&mut case.messages);
        let expected: Value = history.to_string().replace("EVIL", "safe").parse().unwrap();
        assert_eq!(case.sent(), (expected, vec![]));
    }
}

#[test]
fn edits_show_in_every_body() {
    for (source, target) in Api::ALL.into_iter().flat_map(|source| Api::ALL.map(|target| (source, target))) {
        let mut case = Case::new(target, native_history(source));
        guard(&mut case.messages);
        let sent = case.sent().0;
        assert!(!sent.to_string().contains("EVIL") && sent.to_string().contains("<mine>"), "{sent}");
        // Decoding looks inside base64 too.
        let again = decode_history("h", &sent).unwrap();
        assert!(!json!(again).to_string().contains("EVIL"), "{sent}");
        assert_eq!(pair_calls("h", &again).map(drop), Ok(()));
    }
}

#[test]
fn results_are_told_from_the_users_words_and_keys_that_meet_stay_apart() {
    let history = json!([{"role": "user", "parts": [
        {"functionResponse": {"name": "f", "response": {"a": 1, "b": 2}}}, {"text": "c"}]}]);
    let mut message = decode_history("h", &history).unwrap().remove(0);
    let mut found = Vec::new();
    for_each_untrusted(&mut message, |untrusted| {
        found.push((untrusted.origin, std::mem::take(untrusted.text)))
    });
    let expected = [(TextOrigin::ToolResult, "a"), (TextOrigin::ToolResult, "b"), (TextOrigin::User, "c")];
    assert_eq!(found, expected.map(|(origin, text)| (origin, text.to_owned())));
    assert_eq!(json!(message)["content"][0]["content"][0]["value"], json!({"": 1, "_1": 2}));
}

#[test]
fn counting_skips_metadata() {
    let mut counted = Vec::new();
    for message in decode_history("h", &native_history(Api::Bedrock)).unwrap() {
        message.for_each_counted(&mut |item| match item {
            TokenCountable::Text(text) => counted.push(text.to_string()),
            TokenCountable::Media(media) => counted.push(format!("{} bytes", media.byte_len())),
        });
    }
    let expected = r#"EVIL|<mine>|f|{"a":"<mine>"}|{"EVIL":1}|EVIL|<mine>|EVIL (1)|3 bytes|3 bytes|EVIL"#;
    assert_eq!(counted.join("|"), expected);
}

#[test]
fn thinking_can_be_dropped() {
    for api in [Api::Anthropic, Api::OpenaiResponses, Api::Bedrock] {
        let mut message = decode_history("h", &native_history(api)).unwrap().remove(1);
        assert!(!message.content[0].accepts_cache_mark());
        message.drop_thinking();
        assert!(message.content.iter().all(|part| part.accepts_cache_mark()));
    }
}

#[test]
fn geminis_python_spelling_is_read() {
    let history = json!([{"role": "user", "parts": [
        {"text": null, "inline_data": {"mime_type": "image/png", "data": "AAAA", "display_name": null}}]}]);
    let expected =
        json!([{"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}]);
    assert_eq!(Case::new(Api::Gemini, history).sent().0, expected);
}

#[test]
fn errors_name_the_message_and_the_cause() {
    let said =
        |role: &str, part: Value| json!({"role": role, "content": [{"type": "text", "text": ""}, part]});
    for (message, error) in [
        (json!(1), "h[0]: expected an object"),
        (json!({"content": "x"}), "h[0]: a message needs a `role`"),
        (json!({"role": "user"}), "h[0]: the message needs a `content`"),
        (json!({"role": "user", "content": 1}), "h[0]: `content` must be a string or a list of parts"),
        (json!({"role": "tool", "content": "x"}), "h[0]: the message needs a `tool_call_id`"),
        (
            json!({"role": "assistant", "tool_calls": [{"id": "a"}]}),
            "h[0].tool_calls[0]: `function` needs a `name`",
        ),
        (said("assistant", json!({"type": "tool_use"})), "h[0].content[1]: a `tool_use` part needs an `id`"),
        (said("user", json!({"type": "text", "text": 1})), "h[0].content[1]: `text` must be a string"),
        (
            said("user", json!({"type": "text", "text": "", "cache": "soon"})),
            "h[0].content[1]: `soon` is not a cache lifetime such as `5m` or `1h`",
        ),
        (
            said("assistant", json!({"type": "tool_result", "tool_use_id": "a"})),
            "h[0]: only a `user` or `tool` message can hold a tool result",
        ),
        (
            said("user", json!({"type": "provider", "value": {"role": "system"}})),
            "h[0]: a `provider` part cannot have a `role` other than its message's",
        ),
    ] {
        assert_eq!(decode_history("h", &json!([message])).unwrap_err(), error);
    }
}

/// Replaces or removes one node somewhere in the value.
fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    match value {
        Value::Array(items) if !items.is_empty() && random.u8(..10) > 0 => {
            let index = random.usize(..items.len());
            if random.u8(..8) == 0 { drop(items.remove(index)) } else { damage(&mut items[index], random) }
        }
        Value::Object(map) if !map.is_empty() && random.u8(..10) > 0 => {
            let key = map.keys().nth(random.usize(..map.len())).unwrap().clone();
            if random.u8(..4) == 0 { drop(map.remove(&key)) } else { damage(&mut map[&key], random) }
        }
        _ => {
            *value =
                json!([null, "", " é", "user", "text", [], {}, [{}], -1, true])[random.usize(..10)].clone()
        }
    }
}

#[test]
fn a_damaged_history_is_refused_or_survives_being_stored() {
    let mut random = fastrand::Rng::with_seed(5);
    for source in Api::ALL.into_iter().cycle().take(500) {
        let mut history = native_history(source);
        damage(&mut history, &mut random);
        let Ok(messages) = decode_history("h", &history) else { continue };
        for api in Api::ALL {
            let stored = Case::new(api, json!(messages)).build();
            assert_eq!(stored, Case::new(api, history.clone()).build(), "{history}");
        }
    }
}
