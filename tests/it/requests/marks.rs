use super::*;

const BLOCKS: &str = r#"block a text="A"; block b text="B"; block off text="X" when="false"
    input h messages trust=user default="[]"; tool f description="F."; tool absent
"#;

fn prompt(body: &str) -> String {
    format!("{MODEL}{BLOCKS}prompt p model=m {{ {body} }}")
}

/// Each text part, and its mark after an `@`.
fn parts(body: &str, data: Value) -> Vec<String> {
    let messages = assemble(&prompt(body), data).messages;
    let shown = |part: &promptplan::Part| {
        let mark = part.cache.as_ref().map(|cache| format!("@{cache}")).unwrap_or_default();
        json!(part)["text"].as_str().unwrap_or("?").to_owned() + &mark
    };
    messages.iter().flat_map(|message| &message.content).map(shown).collect()
}

#[test]
fn a_mark_ends_a_part_and_the_separator_starts_the_next() {
    assert_eq!(parts(r#"user { use a; cache "1h"; use b }"#, json!({})), ["A@1h", "\n\nB"]);
}

#[test]
fn a_mark_after_nothing_moves_back_and_the_longer_wins() {
    let moved = r#"system { use a }; user { use off; cache "5m"; use b }"#;
    assert_eq!(parts(moved, json!({})), ["A@5m", "B"]);
    assert_eq!(parts(r#"user { use a; cache "5m"; cache "1h" }"#, json!({})), ["A@1h"]);
    let history = r#"system { use a; cache "1h" }; history h; cache "5m""#;
    assert_eq!(parts(history, json!({})), ["A@1h"]);
    assert_eq!(parts(history, json!({"h": [user("q")]})), ["A@1h", "q@5m"]);
}

#[test]
fn a_mark_on_a_missing_tool_does_not_shorten_the_one_before() {
    let kdl = prompt(r#"tools f; cache "1h"; tools absent; cache "5m"; user { use a }"#);
    let body = assemble(&kdl, json!({})).request(Api::Anthropic).unwrap().body;
    assert_eq!(body["tools"][0]["cache_control"], json!({"type": "ephemeral", "ttl": "1h"}));
}

#[test]
fn a_fifth_mark_or_a_longer_one_later_is_an_error() {
    let errors = |body: &str| codes(&prompt(body)).iter().filter(|code| *code == "cache-marks").count();
    let marked = |times| r#"user { use a; cache "5m" }; "#.repeat(times);
    assert_eq!([errors(&marked(4)), errors(&marked(5))], [0, 1]);
    assert_eq!(errors(r#"user { use a; cache "5m"; use b; cache "1h" }"#), 1);
}

#[test]
fn what_changes_with_each_request_is_warned_of_before_a_mark() {
    for declaration in [
        "input x string trust=operator volatile=#true",
        "source x string trust=operator ttl=request",
        "source x timestamp value=\"now\"",
    ] {
        let codes = |body: &str| codes(&format!("{declaration}\nprompt p {{ {body} }}"));
        assert_eq!(codes(r#"user text="{{ x }}"; cache "5m""#), ["volatile-prefix"], "{declaration}");
        assert!(codes(r#"system text="s"; cache "5m"; user text="{{ x }}""#).is_empty(), "{declaration}");
    }
}

#[test]
fn the_fixture_has_each_providers_marks_or_a_warning() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/requests/fixture");
    let engine = promptplan::Engine::load(fixture).unwrap();
    let data: Value = serde_json::from_str(include_str!("fixture/data.json")).unwrap();
    let markers =
        [("cache_control", 3), ("breakpoint", 2), ("breakpoint", 2), ("cache", 0), ("cachePoint", 3)];
    for (api, (marker, count)) in APIS.into_iter().zip(markers) {
        let assembly = engine.assemble_blocking(api.name().trim_start_matches("openai-"), &data).unwrap();
        let request = assembly.request(api).unwrap();
        assert_eq!(request.body.to_string().matches(marker).count(), count, "{api:?}");
        assert_eq!(
            request.warnings.iter().any(|warning| warning.contains("cache mark")),
            count < 3,
            "{api:?}"
        );
    }
}
