//! Hover, definitions and references.

use serde_json::json;

use super::editor::Editor;
use crate::support::Project;

const MAIN: &str = r#"type Post { title string trust=untrusted about="As <typed>."; likes int }
input handle string? trust=user about="Whose feed it is."
source posts list<Post> trust=operator ttl="5m" stale-for="1h" on-error=omit invalidate-on=posted
escape tidy { use line }
block post tag=post escape=tidy template="post.j2" { param post Post }
group feed { each post in="posts"; use post }
prompt p {
    user when=handle text="😀 {{ handle | upper }} {{ posts | map(attribute='title') | length }} {{ now }}"
    user { use feed }
}"#;

fn editor() -> Editor {
    let template =
        "{% for n in range(post.likes) %}{{ n }}{% endfor %}\n{{ post.title }}{% include 'end.j2' %}";
    let mut editor = Editor::start(Project::new(MAIN).with("post.j2", template).with("end.j2", "."));
    editor.open("main.kdl");
    editor
}

#[test]
fn hover_shows_secrecy_beside_trust() {
    let kdl = r#"type Person { name string; notes string private=#true }
input who Person trust=user
tool inbox effect=reads { result private=#true }
prompt p { tools inbox; user text="{{ who.name }} {{ who.notes }}" }"#;
    let mut editor = Editor::start(Project::new(kdl));
    editor.open("main.kdl");
    for (near, expected) in [
        ("who.na‸me", "```\nPerson.name: string\n```\n\nTrust: `user`"),
        ("who.no‸tes", "```\nPerson.notes: string\n```\n\nTrust: `user`\n\nSecrecy: `private`"),
        ("tools in‸box", "```\ntool inbox\n```\n\nEffect: `reads`\n\nResult: `untrusted`, `private`"),
    ] {
        assert_eq!(
            editor.ask_at("hover", "main.kdl", near, json!({})).unwrap()["contents"]["value"],
            expected
        );
    }
}

#[test]
fn hover_tells_the_type_the_trust_the_refresh_rule_and_the_note() {
    let mut editor = editor();
    let posts = "```\nsource posts: list<Post>\n```\n\nTrust: `untrusted`\n\nRefresh: kept for 5m, or until `posted`; \
                 served stale for 1h after a failure; left out if it fails";
    let handle = "```\ninput handle: string?\n```\n\nType here: `string`\n\nTrust: `user`\n\n\
                  Refresh: given with each request\n\nWhose feed it is.";
    for (file, near, expected) in [
        ("main.kdl", "{{ po‸sts", posts),
        ("main.kdl", "source ‸posts", posts),
        ("main.kdl", "{{ ‸handle", handle),
        ("post.j2", "post.ti‸tle", "```\nPost.title: string\n```\n\nTrust: `untrusted`\n\nAs \\<typed>."),
        ("post.j2", "{{ ‸n }}", "```\nn: int\n```"),
        ("main.kdl", "use ‸post }", "```\nblock post\n```\n\nParams: `post: Post`"),
        ("main.kdl", "| up‸per", "```\nupper\n```\n\n`string → string`\n\nIn upper case."),
        ("main.kdl", "{{ n‸ow", "```\nnow: timestamp\n```\n\nThe run's clock."),
        ("main.kdl", "‸block post", "```\nblock NAME\n```\n\nA piece of text."),
        ("main.kdl", "‸when=", "```\nwhen=EXPRESSION\n```\n\nIt is off unless this is true."),
    ] {
        assert_eq!(
            editor.ask_at("hover", file, near, json!({})).unwrap()["contents"]["value"],
            expected,
            "{near}"
        );
    }
    assert!(editor.ask_at("hover", "main.kdl", "Whose ‸feed", json!({})).unwrap().is_null());
}

fn places(editor: &mut Editor, method: &str, file: &str, near: &str, with_declaration: bool) -> String {
    let found = editor
        .ask_at(method, file, near, json!({"context": {"includeDeclaration": with_declaration}}))
        .unwrap();
    let places = found
        .as_array()
        .unwrap()
        .iter()
        .map(|at| editor.describe(&editor.file(at["uri"].as_str().unwrap()), &at["range"]));
    places.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_name_leads_to_its_declaration_and_a_path_to_its_file() {
    let mut editor = editor();
    for (file, near, expected) in [
        ("main.kdl", "{{ handle‸", "main.kdl:2 `handle`"),
        ("main.kdl", "list<‸Post>", "main.kdl:1 `Post`"),
        ("main.kdl", "'ti‸tle'", "main.kdl:1 `title`"),
        ("main.kdl", "escape=‸tidy", "main.kdl:4 `tidy`"),
        ("main.kdl", "use ‸feed", "main.kdl:6 `feed`"),
        ("main.kdl", "\"po‸st.j2", "post.j2:1 ``"),
        ("post.j2", "{{ ‸post.", "main.kdl:5 `post`"),
        ("post.j2", "{{ ‸n }}", "post.j2:1 `n`"),
        ("post.j2", "'‸end.j2", "end.j2:1 ``"),
        ("main.kdl", "tag=‸post", ""),
    ] {
        assert_eq!(places(&mut editor, "definition", file, near, true), expected, "{near}");
    }
}

#[test]
fn references_are_those_of_one_thing_and_not_of_all_that_share_its_name() {
    let mut editor = editor();
    let mut references = |near, with| places(&mut editor, "references", "main.kdl", near, with);
    assert_eq!(references("block ‸post", true), "main.kdl:5 `post`, main.kdl:6 `post`");
    assert_eq!(references("param ‸post", false), "post.j2:1 `post`, post.j2:2 `post`");
    assert_eq!(references("{ ‸title", false), "main.kdl:8 `title`, post.j2:2 `title`");
}
