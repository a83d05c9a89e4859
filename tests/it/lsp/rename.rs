use serde_json::json;

use super::editor::Editor;
use crate::support::Project;

const MAIN: &str = r#"type Item { label string }
type Tree { kids list<Tree> }
input items list<Item> trust=user
input topic string trust=partner
input chat messages trust=user
const mark string "*"
trust partner below=user
trust vendor below=user
escape tidy { use line }
secret token env=TOKEN
model small api=anthropic id=m key=token
tool search
source loud string value="topic | upper" { args topic }
prompt judge model=small output=Tree { user text="{{ topic }}" }
source verdict Tree { ask judge topic="'x'" }
block row escape=tidy template="row.j2" { param item Item trust=user; param end string trust=operator }
group rows { each item in="items"; use row end="mark" }
block "sum up" tag=topic {
    text """
        topic: {{ topic }} {{ loud }}
        {% set size = 'few' %}{% if items %}{% set size = 'some' %}{% endif %}{{ size }}
        {% for each in items %}{{ each.label }}{{ mark }}{% endfor %} {{ today | length }}
        """
}
block event text="{{ what }}" { param what int }
prompt p { tools search; history chat { accept event }; user { use rows "sum up" } }
"#;

fn editor() -> Editor {
    let mut editor = Editor::start(Project::new(MAIN).with("row.j2", "é😀 {{ item.label }}{{ end }}\r\n"));
    editor.open("main.kdl");
    editor
}

#[test]
fn a_rename_changes_every_use_and_nothing_that_is_rendered() {
    let mut editor = editor();
    let data = |topic: &str| json!({"items": [{"label": "a\nb"}], topic: "cats", "chat": []});
    let before = editor.project.text(data("topic"));
    for (near, new, uses) in [
        ("type ‸Item", "Entry", 3),
        ("each ‸item", "entry", 3),
        ("use row ‸end", "last", 3),
        ("{{ ‸mark", "bullet", 3),
        ("set ‸size = 'some'", "amount", 3),
        ("for ‸each", "one", 2),
        ("trust=‸partner", "friend", 2),
        ("escape=‸tidy", "one-line", 2),
        ("key=‸token", "api_key", 2),
        ("use rows \"‸sum up", "summary", 2),
        ("ask ‸judge", "rate", 2),
        ("{{ ‸loud", "größer", 2),
        ("input ‸topic", "subject", 6),
    ] {
        let edit = editor.ask_at("rename", "main.kdl", near, json!({"newName": new})).unwrap();
        let edits = edit["changes"].as_object().unwrap().values().flat_map(|edits| edits.as_array().unwrap());
        assert_eq!(edits.count(), uses, "{near}");
        editor.apply(&edit);
        assert_eq!(editor.project.text(data(if new == "subject" { new } else { "topic" })), before, "{near}");
    }
    let notice = &editor.messages.last().unwrap()["params"]["message"];
    assert_eq!(notice, "a host or stored data that says `topic` must now say `subject`");
}

#[test]
fn a_rename_that_would_change_a_meaning_is_refused() {
    let mut editor = editor();
    for (near, new, why) in [
        ("input ‸topic", "items", "`items` is declared twice"),
        ("input ‸topic", "my-topic", "`my-topic` cannot name a value"),
        ("input ‸topic", "now", "it is built in"),
        ("input ‸topic", "a b", "is not a name"),
        ("input ‸topic", "", "is not a name"),
        ("group ‸rows", "true", "avoid KDL's keywords"),
        ("type ‸Item", "string", "cannot rename to `string`"),
        ("set ‸size", "mark", "one would be taken for the other"),
        ("const ‸mark", "size", "one would be taken for the other"),
        ("set ‸size", "today", "one would be taken for the other"),
        ("trust ‸partner", "zealot", "would reorder them"),
        ("type ‸Tree", "Bush", "in a schema"),
        ("tool ‸search", "find", "the model is told"),
        ("each.‸label", "name", "a key in the data"),
        ("block ‸event", "happening", "stored histories"),
        ("param ‸what", "which", "stored histories"),
        ("tag=‸topic", "subject", "no declared name"),
    ] {
        let refusal = editor.ask_at("rename", "main.kdl", near, json!({"newName": new})).unwrap_err();
        assert!(refusal["message"].as_str().unwrap().contains(why), "{near} to {new}: {refusal}");
    }
    assert_eq!(
        editor.ask_at("prepareRename", "main.kdl", "use ro‸ws", json!({})).unwrap()["placeholder"],
        "rows"
    );
    editor.set("more.kdl", "block half text=\"{{ topic");
    let refusal = editor.ask_at("prepareRename", "main.kdl", "input ‸topic", json!({})).unwrap_err();
    assert!(refusal["message"].as_str().unwrap().contains("an error may hide some of its uses"));
}

#[test]
fn a_rename_keeps_the_projects_tests_passing() {
    let project = Project::new("");
    assert_eq!(project.run(&["init", "bot"]).status, 0);
    let mut editor = Editor::start(project);
    for (near, new) in [
        ("input ‸question", "asked"),
        ("source ‸articles", "pages"),
        ("prompt ‸reply", "answer"),
        ("block ‸article", "quoted"),
    ] {
        let edit = editor.ask_at("rename", "bot/main.kdl", near, json!({"newName": new})).unwrap();
        editor.apply(&edit);
    }
    assert!(editor.text("bot/fixtures/late.json").contains("\"asked\": \"My order"));
    let ran = editor.project.run(&["test", "bot"]);
    assert_eq!((ran.status, ran.stderr.contains("warning")), (0, false), "{ran:?}");
}

#[test]
fn a_rename_reaches_every_project_that_shares_the_name() {
    let main = "import \"../common\"\nconst who string Ada\nprompt p { user { use hello } }";
    let project = Project::new("").with("one/p.kdl", main).with("two/p.kdl", main);
    let mut editor = Editor::start(project.with("common/a.kdl", "block hello text=\"{{ who }}\""));
    editor.open("one/p.kdl");
    for (near, new) in [("use ‸hello", "greeting"), ("const ‸who", "person")] {
        let edit = editor.ask_at("rename", "one/p.kdl", near, json!({"newName": new})).unwrap();
        editor.apply(&edit);
    }
    assert_eq!(editor.text("two/p.kdl"), main.replace("hello", "greeting").replace("who", "person"));
    assert_eq!(editor.text("common/a.kdl"), "block greeting text=\"{{ person }}\"");
}
