//! The readers that a file's extension picks.

use serde_json::{Value, json};

use super::host::kdl;
use crate::support::Project;

const TYPES: &str = "type Skill { name string; description string?; body string }
    type Row { version string; tags list<string>?; n int?; at timestamp? }";

fn read(ty: &str, file: &str, content: &str) -> Result<Value, String> {
    let declarations = format!("{TYPES}\nsource s {ty} trust=user file={file:?}");
    let project = Project::new(&kdl(&declarations, "{{ s | tojson }}")).with(file, content);
    project.builder().load().unwrap().run().value_blocking("s", ()).map_err(|error| error.to_string())
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    for (fields, description) in [
        ("description: Use when: it's late\n", "Use when: it's late"),
        ("description: Steps:\n  one, and\n  Then: two\n", "Steps: one, and Then: two"),
        ("description: `git` help\nargument-hint: [file] [line]\n", "`git` help"),
        ("description: >-\n  Folds: two\n  lines\nmetadata:\n  a: b\nnote: x: y\n", "Folds: two lines"),
        ("description: 1.10 # a comment\n", "1.10"),
    ] {
        let text = format!("---\nname: a\n{fields}--- \nOne\n---\nTwo");
        let expected = |body| Ok(json!({"name": "a", "description": description, "body": body}));
        assert_eq!(read("Skill", "a.md", &text), expected("One\n---\nTwo"), "{fields}");
        let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n"));
        assert_eq!(read("Skill", "a.MD", &windows), expected("One\r\n---\r\nTwo"), "{fields}");
    }
    assert_eq!(read("json", "a.md", "# Title\n"), Ok(json!({"body": "# Title\n"})));
    assert_eq!(read("json", "a.md", "---\ra: b\r---\rText"), Ok(json!({"a": "b", "body": "Text"})));
    assert_eq!(read("json", "a.md", "---\n---\nText"), Ok(json!({"body": "Text"})));
    assert_eq!(read("string", "a.md", "---\na: b\n---\n"), Ok(json!("---\na: b\n---\n")));
}

#[test]
fn each_format_gives_the_same_value() {
    let row = json!({"version": "1.10", "tags": ["no", "007"], "n": 3, "at": "2026-07-25T14:00:00Z"});
    let yaml = "base: &b {n: 3}\n<<: *b\nversion: 1.10\ntags: [no, 007]\nat: 2026-07-25T14:00:00Z\n";
    let toml = "version = '1.10'\ntags = ['no', '007']\nn = 3\nat = 2026-07-25 16:00:00+02:00\n";
    assert_eq!(read("Row", "a.yml", yaml), Ok(row.clone()));
    assert_eq!(read("Row", "a.toml", toml), Ok(row.clone()));
    assert_eq!(read("list<Row>", "a.jsonl", &format!("{row}\r\n\r\n{row}")), Ok(json!([row, row])));
    assert_eq!(read("list<string>", "a.jsonl", r#""cut \ud83c""#), Ok(json!(["cut \u{fffd}"])));
    assert_eq!(
        read("json", "a.yaml", "on: no\n1: [true, 2.5, ~]"),
        Ok(json!({"on": "no", "1": [true, 2.5, null]}))
    );
}

#[test]
fn a_refusal_names_its_cause() {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let long_aliases = format!("- &a {}\n{}", "x".repeat(10_000), "- *a\n".repeat(10_000));
    for (ty, file, content, cause) in [
        ("Skill", "a.md", "---\nname: a\nText", "its front matter has no closing `---`"),
        ("Skill", "a.md", "---\nname: a\n  description: b\n---\n", "line 3"),
        ("Skill", "a.md", "---\nname: [a\n---\n", "cannot read `a.md` as Markdown"),
        ("json", "a.yaml", "a: 1\na: 2", "duplicate"),
        ("json", "a.yaml", "a: 1\n---\na: 2", "multiple"),
        ("json", "a.yaml", "a: .nan", ".nan"),
        ("json", "a.yaml", &bomb, "the limit of 100 times its size"),
        ("Row", "a.yaml", &bomb, "the limit of 100 times its size"),
        ("json", "a.yaml", &long_aliases, "the limit of 100 times its size"),
        ("json", "a.yaml", &"- ".repeat(100_000), "nests deeper than the limit of 64"),
        ("json", "a.toml", &format!("a = {}", "[".repeat(100_000)), "cannot read `a.toml` as TOML"),
        ("json", "a.toml", "a = 1\nb = ", "at line 2"),
        ("json", "a.toml", "a = nan", "`NaN` is not a finite number"),
        ("Row", "a.toml", "version = ''\nat = 2026-07-25 14:00:00", "a time with no offset"),
        ("json", "a.jsonl", "1\n[NaN]", "line 2 column 2; JSON has no `NaN`"),
        ("json", "a.json", "{}\n{}\n", "it looks like JSON Lines"),
    ] {
        let error = read(ty, file, content).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[cfg(unix)]
#[test]
fn a_stray_byte_in_a_programs_output_is_replaced() {
    let project =
        Project::new(&kdl(r##"source s string trust=user { exec printf #"caf\351!"# }"##, "{{ s }}"));
    let engine = project.builder().allow_exec(true).load().unwrap();
    assert_eq!(engine.assemble_blocking("p", ()).unwrap().messages[0].text(), "caf\u{fffd}!");
}
