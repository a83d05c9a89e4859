//! An editor is sent only what it has said that it can show.

use serde_json::{Value, json};

use super::editor::Editor;
use crate::support::Project;

const MAIN: &str = r#"type Post { title string }
input post Post about="A <b> [draft]"
const limit int 3
prompt p { user text="{{ post.title }} {{ limti }}" }"#;

fn editor_with(text_document: Value) -> Editor {
    let params = json!({"capabilities": {"textDocument": text_document}});
    let mut editor = Editor::start_with(Project::new(MAIN), params);
    editor.open("main.kdl");
    editor
}

fn bare_editor() -> Editor {
    editor_with(json!({}))
}

#[test]
fn hover_is_in_the_format_that_the_editor_prefers() {
    let notes = "Refresh: given with each request";
    let plain = json!({"kind": "plaintext", "value": format!("input post: Post\n\nTrust: `untrusted`\n\n{notes}\n\nA <b> [draft]")});
    let markdown = json!({"kind": "markdown", "value": format!("```\ninput post: Post\n```\n\nTrust: `untrusted`\n\n{notes}\n\nA \\<b> \\[draft]")});
    for (formats, expected) in [
        (Value::Null, &plain),
        (json!(["plaintext", "markdown"]), &plain),
        (json!(["html", "markdown", "plaintext"]), &markdown),
    ] {
        let mut editor = editor_with(json!({"hover": {"contentFormat": formats}}));
        let hover = editor.ask_at("hover", "main.kdl", "input po‸st", json!({})).unwrap();
        assert_eq!(&hover["contents"], expected, "{formats}");
    }
}

#[test]
fn completion_has_markdown_and_newer_kinds_only_if_they_are_declared() {
    let item = |editor: &mut Editor, near, label: &str| {
        let all = editor.ask_at("completion", "main.kdl", near, json!({})).unwrap();
        let found = all.as_array().unwrap().iter().find(|item| item["label"] == label).unwrap();
        assert_eq!(found.get("insertTextFormat"), None);
        found.clone()
    };
    let (mut bare, mut full) = (bare_editor(), Editor::on(MAIN));
    let post = item(&mut bare, "{{ ‸limti", "post");
    assert!(post["documentation"].as_str().unwrap().ends_with("A <b> [draft]"), "{post}");
    let post = item(&mut full, "{{ ‸limti", "post");
    assert!(post["documentation"]["value"].as_str().unwrap().ends_with("A \\<b> \\[draft]"), "{post}");

    let (class, structure) = (7, 22);
    assert_eq!(item(&mut bare, "input post Po‸st", "Post")["kind"], class);
    assert_eq!(item(&mut full, "input post Po‸st", "Post")["kind"], structure);
}

#[test]
fn symbols_are_flat_and_of_the_first_kinds_unless_more_is_declared() {
    let mut editor = bare_editor();
    let symbols = editor.ask("documentSymbol", "main.kdl", json!({})).unwrap();
    let shown = |symbol: &Value| json!([symbol["name"], symbol["kind"], symbol["containerName"]]);
    let expected = json!([
        ["Post", 5, null],
        ["title", 8, "Post"],
        ["post", 13, null],
        ["limit", 14, null],
        ["p", 5, null],
        ["user", 15, "p"]
    ]);
    assert_eq!(symbols.as_array().unwrap().iter().map(shown).collect::<Value>(), expected);
    assert_eq!(symbols[3]["location"]["uri"], editor.uri("main.kdl"));
    assert_eq!(
        editor.describe("main.kdl", &symbols[3]["location"]["range"]),
        "main.kdl:3 `const limit int 3`"
    );

    let nested = Editor::on(MAIN).ask("documentSymbol", "main.kdl", json!({})).unwrap();
    assert_eq!(json!([nested[0]["kind"], nested[0]["children"][0]["name"]]), json!([23, "title"]));
}

#[test]
fn notes_go_into_the_message_without_related_information() {
    let unframed = bare_editor().diagnostics("main.kdl").remove(0);
    assert!(unframed.get("relatedInformation").is_none());
    let message = unframed["message"].as_str().unwrap();
    assert!(message.contains("\nmain.kdl:2: the text enters at input `post`, as `untrusted`"), "{message}");
}

fn actions(editor: &mut Editor, only: Value) -> Value {
    let range = editor.diagnostics("main.kdl")[1]["range"].take();
    let params = json!({"range": range, "context": {"diagnostics": [], "only": only}});
    editor.ask("codeAction", "main.kdl", params).unwrap()
}

#[test]
fn a_quick_fix_answers_only_a_request_for_its_kind() {
    let mut editor = Editor::on(MAIN);
    for only in [Value::Null, json!(["refactor", "quickfix"]), json!([""])] {
        assert_eq!(actions(&mut editor, only)[0]["title"], "Change to `limit`");
    }
    for only in [json!(["source.organizeImports"]), json!(["quickfix.other"]), json!(["quick"])] {
        assert_eq!(actions(&mut editor, only), json!([]));
    }
}

#[test]
fn a_quick_fix_needs_literals_and_is_preferred_only_if_that_is_understood() {
    let mut bare = bare_editor();
    assert_eq!(bare.capabilities["codeActionProvider"], false);
    assert_eq!(actions(&mut bare, Value::Null), json!([]));

    let mut literal = editor_with(json!({"codeAction": {"codeActionLiteralSupport": {}}}));
    let fix = actions(&mut literal, Value::Null)[0].take();
    assert_eq!((&fix["kind"], fix.get("isPreferred")), (&json!("quickfix"), None));
    assert_eq!(actions(&mut Editor::on(MAIN), Value::Null)[0]["isPreferred"], true);
}

#[test]
fn a_bare_editor_gets_no_rename_options_links_document_changes_or_registrations() {
    assert_eq!(Editor::on(MAIN).capabilities["renameProvider"], json!({"prepareProvider": true}));
    let mut editor = bare_editor();
    assert_eq!(editor.capabilities["renameProvider"], true);
    editor.set("main.kdl", "block a text=A; prompt p { user { use a } }");
    let keys = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    let found = editor.ask_at("definition", "main.kdl", "use ‸a", json!({})).unwrap();
    assert_eq!(found[0]["uri"], editor.uri("main.kdl"));
    let edit = editor.ask_at("rename", "main.kdl", "use ‸a", json!({"newName": "b"})).unwrap();
    assert_eq!(keys(&edit), ["changes"]);
    assert!(editor.messages.is_empty(), "{:?}", editor.messages);
}
