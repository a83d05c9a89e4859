//! Each request that a provider would reject is repaired with a warning, or refused by name.

use serde_json::{Value, json};

use crate::plan::Api::{self, Anthropic, Bedrock, Gemini, OpenaiChat, OpenaiResponses};
use crate::runtime::message::{Message, Part, Role};
use crate::runtime::providers::testing::{Case, native_history};

fn says(role: &str, content: impl Into<Value>) -> Value {
    json!({"role": role, "content": content.into()})
}

fn user() -> Value {
    says("user", "q")
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn marked(text: &str, cache: &str) -> Value {
    json!({"type": "text", "text": text, "cache": cache})
}

fn call(id: &str) -> Value {
    says("assistant", [json!({"type": "call", "id": id, "name": "f", "arguments": {}})])
}

fn result(id: &str, content: impl Into<Value>) -> Value {
    json!({"type": "result", "id": id, "content": content.into()})
}

fn answer(id: &str) -> Value {
    says("tool", [result(id, "r")])
}

fn file(media_type: &str, name: &str) -> Value {
    json!({"type": "media", "data": "AAAA", "media_type": media_type, "name": name})
}

#[track_caller]
fn assert_repaired(case: Case, pointer: &str, expected: Value, warning: &str) {
    let (sent, warnings) = case.sent();
    assert_eq!(sent.pointer(pointer), Some(&expected), "{sent}");
    assert!(warnings.iter().any(|given| given.contains(warning)), "{warnings:?}");
}

#[track_caller]
fn assert_refused(case: Case, error: &str) {
    let actual = case.build().unwrap_err();
    assert!(actual.contains(error), "{actual}");
}

#[test]
fn blank_text_is_left_out_and_its_mark_moves_back() {
    let history = json!([user(), says("assistant", " "), says("user", [text("a"), marked("\n", "1h")])]);
    let (sent, warnings) = Case::new(Bedrock, history.clone()).sent();
    let blocks = json!([{"text": "q"}, {"text": "a"}, {"cachePoint": {"type": "default", "ttl": "1h"}}]);
    assert_eq!(sent, json!([says("user", blocks)]));
    assert_eq!(warnings, ["messages[1]: `bedrock` rejects blank text, so it is left out"]);
    assert_repaired(
        Case::new(Anthropic, history),
        "/1/content/0/cache_control/ttl",
        json!("1h"),
        "blank text",
    );
}

#[test]
fn a_final_assistant_message() {
    let history = json!([user(), says("assistant", "a ")]);
    assert_refused(
        Case::new(Anthropic, history.clone()),
        "messages[1]: `anthropic` takes no final assistant message",
    );
    assert_refused(Case::new(Bedrock, history.clone()), "takes no final assistant message");
    assert_repaired(
        Case::new(Anthropic, history).id("claude-haiku-4-5"),
        "/1/content",
        json!("a"),
        "trimmed",
    );
}

#[test]
fn every_target_needs_messages_and_whole_pairs() {
    for api in Api::ALL {
        assert_refused(Case::new(api, json!([])), "needs at least one user message");
        let hollow = json!([{"role": "tool", "content": [], "name": "f"}]);
        assert_refused(Case::new(api, hollow), "needs at least one user message");
        assert_refused(Case::new(api, json!([user(), call("a")])), "messages[1]: the call `a` has no result");
        assert_refused(Case::new(api, json!([user(), answer("a")])), "the result for `a` has no call");
        assert_refused(Case::new(api, json!([user(), call("a"), user(), answer("a")])), "no result before");
    }
}

#[test]
fn results_come_first() {
    let history = json!([user(), call("a"), says("user", [text("t"), result("a", "r")])]);
    assert_repaired(Case::new(Anthropic, history.clone()), "/2/content/1", text("t"), "moved");
    assert_repaired(Case::new(OpenaiChat, history), "/3", says("user", [text("t")]), "moved");
}

#[test]
fn ids_and_names_are_rewritten_on_both_sides() {
    let history = json!([user(), call("a.b"), answer("a.b"), call("c"), answer("c"), call("c"), answer("c")]);
    let (sent, warnings) = Case::new(Anthropic, history).sent();
    let ids = (1..7).map(|n| sent[n]["content"][0][if n % 2 == 1 { "id" } else { "tool_use_id" }].clone());
    assert_eq!(ids.collect::<Value>(), json!(["a_b_0", "a_b_0", "c", "c", "c_2", "c_2"]));
    assert_eq!(warnings.len(), 1);

    let mut dotted = call("a");
    dotted["content"][0]["name"] = json!("fs.read");
    let case = Case::new(OpenaiResponses, json!([user(), dotted, answer("a")]));
    assert_repaired(case, "/1/name", json!("fs_read"), "rejects the name `fs.read`");
}

#[test]
fn arguments_must_be_an_object_outside_openai() {
    let mut broken = call("a");
    broken["content"][0]["arguments"] = json!("{\"a\":");
    assert_refused(
        Case::new(Gemini, json!([user(), broken, answer("a")])),
        "arguments of `f` to be a JSON object",
    );
}

#[test]
fn marks_are_limited_in_number_and_order() {
    let marks =
        |lifetimes: &[&str]| json!([says("user", Vec::from_iter(lifetimes.iter().map(|l| marked("t", l))))]);
    for api in [Anthropic, Bedrock] {
        assert_refused(
            Case::new(api, marks(&["5m"; 5])),
            "takes 4 cache marks, but there are 5: messages[0]",
        );
        assert_refused(Case::new(api, marks(&["5m", "30m"])), "takes no `1h` cache mark after the `5m` one");
    }
    let automatic = json!({"cache_control": {"type": "ephemeral"}});
    assert_refused(Case::new(Anthropic, marks(&["5m"; 4])).parameters(automatic), "but there are 5");
    let breakpoint = "/0/content/0/prompt_cache_breakpoint";
    assert_repaired(
        Case::new(OpenaiChat, marks(&["12h"; 4])),
        breakpoint,
        json!({"mode": "explicit"}),
        "last 3 of 4",
    );
    assert_repaired(
        Case::new(OpenaiChat, marks(&["1h"])).id("gpt-4o"),
        "/0/content/0",
        text("t"),
        "no cache marks",
    );
}

#[test]
fn marks_on_tools() {
    let build = |api| {
        let mut case = Case::new(api, json!([user()]));
        case.tools[0].cache = Some("1h".into());
        case.build().unwrap()
    };
    assert_eq!(build(Anthropic).body["tools"][0]["cache_control"], json!({"type": "ephemeral", "ttl": "1h"}));
    assert_eq!(
        build(Bedrock).body["toolConfig"]["tools"][1],
        json!({"cachePoint": {"type": "default", "ttl": "1h"}})
    );
    assert!(build(OpenaiChat).warnings[0].starts_with("tools: `openai-chat` cannot mark"));
}

#[test]
fn a_mark_forces_a_list_and_a_cleared_mark_stays_cleared() {
    let mut case = Case::new(Anthropic, native_history(Anthropic));
    case.messages[0].content[0].cache = Some("1h".into());
    case.messages[4].content[2].cache = None;
    let (sent, _) = case.sent();
    assert_eq!(sent[0]["content"][0]["cache_control"], json!({"type": "ephemeral", "ttl": "1h"}));
    assert_eq!(sent[4]["content"][2], text("EVIL"));
}

#[test]
fn our_own_text_goes_to_openai_as_a_string() {
    let mut case = Case::new(OpenaiChat, json!([]));
    case.messages.push(Message::new(Role::User, vec![Part::text("a".into()), Part::text("\n\nb".into())]));
    assert_eq!(case.sent().0, json!([says("user", "a\n\nb")]));
}

#[test]
fn a_later_system_message() {
    let history = json!([user(), says("system", "s")]);
    for api in [Anthropic, OpenaiChat, OpenaiResponses] {
        assert_eq!(Case::new(api, history.clone()).sent().0, history);
    }
    assert_eq!(Case::new(Bedrock, history.clone()).sent().0[1], says("system", [json!({"text": "s"})]));
}

#[test]
fn a_later_system_message_is_the_users_unless_the_model_is_known_to_obey_it() {
    let history = json!([user(), says("system", "s")]);
    for (api, id) in [
        (Anthropic, "claude-sonnet-4-5"),
        (Anthropic, "claude-sonnet-5-5"),
        (Anthropic, "my-deployment-6"),
        (Bedrock, "us.anthropic.claude-sonnet-5-5"),
        (OpenaiChat, "Qwen/Qwen3.5-27B"),
        (OpenaiResponses, "gpt-6.1-sol"),
        (Gemini, "gemini-3.5-flash"),
    ] {
        let (sent, warnings) = Case::new(api, history.clone()).id(id).sent();
        assert!(sent.as_array().unwrap().iter().all(|message| message["role"] == "user"), "{id}");
        assert!(sent.to_string().contains(r#""s""#) && warnings[0].contains("user"), "{id}: {warnings:?}");
    }
}

#[test]
fn converse_refusals() {
    let link = json!({"type": "media", "url": "https://x.test/a.png"});
    assert_refused(Case::new(Bedrock, json!([says("user", [link])])), "takes media");
}

#[test]
fn converse_takes_valid_histories_that_break_its_own_rules() {
    let pdf = || file("application/pdf", "a");
    let roles = |case: Case| {
        let (sent, warnings) = case.sent();
        assert!(!warnings.is_empty());
        sent.as_array().unwrap().iter().map(|message| message["role"].clone()).collect::<Vec<_>>()
    };
    let greeted = Case::new(Bedrock, json!([says("assistant", "a"), user()])).id("amazon.nova-pro-v1:0");
    assert_eq!(roles(greeted), ["user", "assistant", "user"]);
    let attached = json!([user(), call("a"), answer("a"), says("user", [text("t"), pdf()])]);
    assert_eq!(roles(Case::new(Bedrock, attached)), ["user", "assistant", "user", "assistant", "user"]);

    let (sent, _) = Case::new(Bedrock, json!([says("user", [pdf()])])).sent();
    assert!(sent[0]["content"].as_array().unwrap().iter().any(|block| block["text"].is_string()));
    let without_tools = Case { tools: vec![], ..Case::new(Bedrock, json!([user(), call("a"), answer("a")])) };
    assert!(without_tools.build().unwrap().body["toolConfig"]["tools"][0].is_object());
}

#[test]
fn converse_repairs() {
    let case = Case::new(Bedrock, json!([user(), call("a"), says("tool", [result("a", "")])]));
    assert_repaired(
        case,
        "/2/content/0/toolResult/content",
        json!([{"text": "(empty)"}]),
        "empty tool result",
    );

    let mut last = file("text/csv", "[A  B].csv");
    last["cache"] = json!("5m");
    let history = json!([says("user", [text("t"), file("text/csv", "A B csv"), last])]);
    let document = |name| json!({"document": {"format": "csv", "name": name, "source": {"bytes": "AAAA"}}});
    let expected = json!([{"text": "t"},
        {"cachePoint": {"type": "default"}}, document("A B csv"), document("A B csv 2")]);
    assert_repaired(Case::new(Bedrock, history), "/0/content", expected, "document names");

    let mut case = Case::new(Bedrock, json!([user()]));
    case.tools[0].description = Some(String::new());
    assert_eq!(case.build().unwrap().body.pointer("/toolConfig/tools/0/toolSpec/description"), None);
    case.tools.clear();
    assert_eq!(case.build().unwrap().body.get("toolConfig"), None);
}

#[test]
fn reasoning_and_the_items_after_it_stand_or_fall_together() {
    let history = native_history(OpenaiResponses);
    let dangling = Case::new(OpenaiResponses, json!([user(), history[1], user()]));
    assert_repaired(dangling, "", json!([user(), user()]), "rejects reasoning without");

    let mut case = Case::new(OpenaiResponses, history);
    case.messages[1].drop_thinking();
    let (sent, _) = case.sent();
    assert_eq!(sent[1], json!({"role": "assistant", "content": "<mine>", "phase": "commentary"}));
    assert_eq!(sent[2], json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{ }"}));
}

#[test]
fn results_come_first_in_a_turn_that_was_joined() {
    let own = json!({"type": "provider", "value": {"type": "note"}, "native": {"api": "anthropic"}});
    let (sent, _) = Case::new(Anthropic, json!([user(), call("a"), says("tool", [own]), answer("a")])).sent();
    assert_eq!([&sent[2]["content"][0]["type"], &sent[2]["content"][1]["type"]], ["tool_result", "note"]);
}

#[test]
fn a_call_for_gemini_is_joined_to_all_that_the_model_said_before_it() {
    let said = json!({"role": "assistant", "content": "So."});
    let (contents, _) = Case::new(Gemini, json!([user(), said, said, said, call("a"), answer("a")])).sent();
    let lengths = contents.as_array().unwrap().iter().map(|turn| turn["parts"].as_array().unwrap().len());
    assert_eq!(lengths.collect::<Vec<_>>(), [1, 4, 1]);
    assert_refused(Case::new(Gemini, json!([said, said, call("a"), answer("a")])), "only after a user turn");
}

#[test]
fn gemini_rules() {
    assert_refused(Case::new(Gemini, json!([call("a"), answer("a")])), "only after a user turn");
    let data = result("a", [json!({"type": "json", "value": {"x": {"$ref": 1}}})]);
    let case = Case::new(Gemini, json!([user(), call("a"), says("tool", [data])]));
    assert_repaired(
        case,
        "/2/parts/0/functionResponse/response",
        json!({"output": r#"{"x":{"$ref":1}}"#}),
        "`$ref`",
    );
    assert_refused(
        Case::new(Gemini, json!([user()])).parameters(json!({"cachedContent": "c"})),
        "`cachedContent`",
    );
}

#[test]
fn nothing_is_lost_silently_between_providers() {
    let (_, warnings) = Case::new(OpenaiChat, native_history(Anthropic)).sent();
    let expected = [
        "messages[1]: `openai-chat` cannot take another provider's thinking, so it is left out",
        "messages[2]: `openai-chat` cannot flag a tool result as an error, so only its content is sent",
        "messages[4]: `openai-chat` has no field `context`, so it is left out",
        "messages[4]: `openai-chat` has no field `citations.enabled`, so it is left out",
        "messages[4]: `openai-chat` takes no text document, so its content is sent as text, without its name",
    ];
    assert_eq!(warnings, expected);
    let upload = says("user", [json!({"type": "container_upload", "file_id": "f"})]);
    assert_refused(Case::new(Gemini, json!([upload])), "another provider's `container_upload` part");
    assert_refused(
        Case::new(Anthropic, json!([says("user", [file("image/bmp", "b")])])),
        "takes no `image/bmp`",
    );
}

#[test]
fn an_image_in_a_result_moves_to_a_user_message_where_the_api_needs_that() {
    let screenshot = says("tool", [result("a", [file("image/png", "s")])]);
    let (sent, warnings) = Case::new(OpenaiChat, json!([user(), call("a"), screenshot])).sent();
    assert_eq!([&sent[2]["role"], &sent[3]["role"]], ["tool", "user"]);
    assert!(!sent[2].to_string().contains("AAAA") && sent[3].to_string().contains("image/png;base64,AAAA"));
    assert!(warnings[0].contains("tool result"), "{warnings:?}");
}

#[test]
fn tools_and_output_that_do_not_fit() {
    let changed = |api, change: fn(&mut Case)| {
        let mut case = Case::new(api, json!([user()]));
        change(&mut case);
        case
    };
    assert_refused(changed(Gemini, |case| case.tools.push(case.tools[0].clone())), "offered twice");
    assert_refused(
        changed(Gemini, |case| case.tools[0].schema = Some(json!({"type": "string"}))),
        "must be an object's",
    );
    let any = |case: &mut Case| case.output = Some(json!({}));
    assert_eq!(changed(Anthropic, any).build().unwrap().body.get("output_config"), None);
    let request = changed(OpenaiResponses, any).build().unwrap();
    assert_eq!((&request.body["text"]["format"]["strict"], request.warnings.len()), (&json!(false), 1));
}

#[test]
fn settings_and_parameters() {
    let case = |api| Case::new(api, json!([user()]));
    let request = case(Gemini).parameters(json!({"generationConfig": {"topK": 3}})).build().unwrap();
    assert_eq!(request.body["generationConfig"], json!({"maxOutputTokens": 100, "topK": 3}));
    assert_refused(case(Anthropic).parameters(json!({"system": "s"})), "cannot set `system`");
    assert_refused(case(Bedrock).parameters(json!({"toolConfig": 1})), "cannot set `toolConfig.tools`");
    assert_refused(case(Anthropic).parameters(json!({"top_p": 1})), "rejects the parameter `top_p`");
    assert_refused(case(OpenaiChat).id(""), "add `id=`");

    let mut other = case(Anthropic).parameters(json!({"seed": 1}));
    other.model.api = Some(OpenaiChat);
    let request = other.build().unwrap();
    assert_eq!((request.body.get("seed"), request.warnings.len()), (None, 1));
    other.model.max_output_tokens = None;
    assert_refused(other, "add `max-output-tokens=`");
}

#[test]
fn beta_features_bring_their_headers() {
    let history = json!([user(), {"role": "system", "content": "s", "clear_at": "next_user_message"}]);
    let mut case = Case::new(Anthropic, history);
    case.model.headers.insert("Anthropic-Beta".into(), "x".into());
    let beta = ("anthropic-beta".into(), "x,mid-conversation-system-clear-at-2026-08-21".into());
    assert_eq!(case.build().unwrap().headers[0], beta);
}

#[test]
fn a_long_run_of_one_role_is_one_converse_turn() {
    let mut case = Case::new(Bedrock, json!([user()]));
    case.messages = vec![case.messages[0].clone(); 30_000];
    let body = case.build().unwrap().body;
    assert_eq!(body["messages"][0]["content"].as_array().unwrap().len(), 30_000);
}

#[test]
fn converse_takes_only_an_object_as_json_and_not_every_model_an_error_flag() {
    let mut failed =
        result("a", [json!({"type": "json", "value": [1]}), json!({"type": "json", "value": {}})]);
    failed["is_error"] = json!(true);
    assert_repaired(
        Case::new(Bedrock, json!([user(), call("a"), says("tool", [failed])]))
            .id("us.writer.palmyra-x5-v1:0"),
        "/2/content/0/toolResult",
        json!({"toolUseId": "a", "content": [{"text": "[1]"}, {"json": {}}]}),
        "cannot flag a tool result",
    );
}

#[test]
fn a_model_that_enforces_no_schema_is_asked_in_words() {
    for (api, id) in [(Anthropic, "claude-sonnet-4-20250514"), (Bedrock, "amazon.nova-pro-v1:0")] {
        let case =
            Case { output: Some(json!({"type": "boolean"})), ..Case::new(api, json!([user()])).id(id) };
        let request = case.build().unwrap();
        assert_eq!(request.body.get("output_config").or(request.body.get("outputConfig")), None);
        assert!(request.body["system"][0]["text"].as_str().unwrap().contains("boolean"));
        assert!(request.warnings[0].contains("schema"));
    }
}

#[test]
fn anthropic_gets_a_media_type_in_its_one_spelling() {
    let (sent, _) = Case::new(Anthropic, json!([says("user", [file("Application/PDF; v=1", "a")])])).sent();
    assert_eq!(sent[0]["content"][0]["source"]["media_type"], "application/pdf");
}
