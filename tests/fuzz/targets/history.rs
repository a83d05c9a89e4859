//! A history in any shape is refused or kept: it survives being stored, and a body's messages replay to themselves.

#![no_main]

use std::sync::LazyLock;

use promptplan::{Api, Assembly, Engine, ErrorKind, Part, PartKind, Role};
use promptplan_fuzz::{APIS, Funnel};
use serde_json::{Value, json};

static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| promptplan_fuzz::engine(include_str!("../projects/history.kdl")));
static FUNNEL: Funnel<3> = Funnel::new(["inputs", "decoded", "bodies"]);

promptplan_fuzz::mutate_as_json!();

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    FUNNEL.reach("inputs");
    let Ok(history) = serde_json::from_slice::<Value>(bytes) else { return };
    if assemble("anthropic", &history).is_err() {
        return;
    }
    FUNNEL.reach("decoded");
    for api in APIS {
        // A repair depends on the prompt's API.
        let stored = json!(assemble(api.name(), &history).expect("every prompt reads it").messages);
        let [direct, restored] = [&history, &stored].map(|history| {
            let assembly = assemble(api.name(), history).expect("a stored history is read again");
            assembly.request(api).map_err(|error| error.to_string())
        });
        assert_eq!(direct, restored, "storing {stored} changes the request for {api:?}");
        if let Ok(request) = direct {
            FUNNEL.reach("bodies");
            assert_replays(api, conversation(&request.body));
        }
    }
    if let Ok(guarded) = assemble("guarded", &history) {
        let foreign = guarded.messages.iter().filter(|message| message.role != Role::Assistant);
        foreign.for_each(|message| assert_guarded(&message.content));
        APIS.into_iter().for_each(|api| drop(guarded.request(api)));
    }
    if let Ok(trimmed) = assemble("trimmed", &history) {
        assert!(trimmed.budget.is_some_and(|budget| budget.used <= budget.limit));
        assemble("anthropic", &json!(trimmed.messages)).expect("trimming parts no call from its result");
    }
});

fn assemble(prompt: &str, history: &Value) -> Result<Assembly, String> {
    let input = if prompt == "guarded" { "foreign" } else { "h" };
    ENGINE.run_at(promptplan_fuzz::time(0)).assemble_blocking(prompt, json!({input: history})).map_err(
        |error| {
            assert!(matches!(error.kind(), ErrorKind::Data | ErrorKind::Budget), "{error:?}");
            error.to_string()
        },
    )
}

fn conversation(body: &Value) -> &Value {
    ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).expect("a body has messages")
}

/// What we wrote for a provider is that provider's own shape, so it must come out as it goes in.
fn assert_replays(api: Api, sent: &Value) {
    let assembly = assemble(api.name(), sent).unwrap_or_else(|error| panic!("{api:?}: {error} in {sent}"));
    let request = assembly.request(api).unwrap_or_else(|error| panic!("{api:?}: {error} in {sent}"));
    let again = conversation(&request.body);
    // A message may have lost all that only its own provider takes, and is then left out when it comes back.
    // Responses lets an unknown kind of result stand between a call and its own, which is then moved up.
    let is_repaired = |cause| assembly.warnings.iter().any(|warning| warning.contains(cause));
    let may_differ =
        is_repaired("the message is empty") || api == Api::OpenaiResponses && is_repaired("it is moved");
    assert!(again == sent || may_differ, "{api:?}: {sent} replays as {again}");
}

fn assert_guarded(parts: &[Part]) {
    for part in parts {
        match &part.kind {
            PartKind::Text { text } => assert_text_guarded(text),
            PartKind::Json { .. } => assert_json_guarded(&json!(part)["value"]),
            PartKind::ToolResult(result) => assert_guarded(&result.content),
            _ => {}
        }
    }
}

fn assert_json_guarded(json: &Value) {
    match json {
        Value::String(text) => assert_text_guarded(text),
        Value::Array(items) => items.iter().for_each(assert_json_guarded),
        Value::Object(entries) => entries.iter().for_each(|(key, item)| {
            assert_text_guarded(key);
            assert_json_guarded(item);
        }),
        _ => {}
    }
}

/// A role's tag may only be inside an enclosure, an update's tag may be nowhere, and each enclosure is closed.
fn assert_text_guarded(text: &str) {
    assert!(!text.contains("<context_update>"), "{text:?} holds an update");
    let (outside, opened) = text.split_once("<exact_text boundary=\"").unzip();
    assert!(!outside.unwrap_or(text).contains("</system>"), "{text:?} is not guarded");
    if let Some((boundary, rest)) = opened.map(|opened| opened.split_once('"').unwrap_or((opened, ""))) {
        let closing = format!("\n</exact_text boundary=\"{boundary}\">");
        assert_text_guarded(rest.split_once(&closing).expect("an enclosure is closed").1);
    }
}
