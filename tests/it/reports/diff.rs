//! The changes that `diff` shows, and those that it does not.

use serde_json::{Value, json};

use super::{assert_has, printed};
use crate::support::Project;

pub fn versions(old: &str, new: &str) -> Project {
    Project::new("").with("old/main.kdl", old).with("new/main.kdl", new)
}

pub fn json(project: &Project, old: &str, new: &str) -> Value {
    serde_json::from_str(&printed(project, &["diff", old, new, "--format", "json"])).unwrap()
}

pub fn build(project: &Project) {
    for version in ["old", "new"] {
        let plan = promptplan::build(project.join(version)).unwrap();
        project.write(&format!("{version}.json"), plan);
    }
}

const BASE: &str = r#"
    type Post { author string escape=line; text string }
    const tone string "Be brief."
    input task string trust=user
    source posts list<Post> ttl="5m" { http "https://feed.example/recent" }
    block persona text="You help.\n{{ tone }}"
    block recent tag=posts {
        text """
            The latest:
            {% for p in posts %}
            - {{ p.author }}: {{ p.text | clip(140) }}
            {% endfor %}
            """
    }
    prompt turn { system { use persona; cache "1h"; use recent }; user text="{{ task }}" }
"#;

fn changed(old: &str, new: &str) -> Vec<String> {
    let diff = json(&versions(old, new), "old", "new");
    let title =
        |change: &Value| ["status", "kind", "name"].map(|key| change[key].as_str().unwrap()).join(" ");
    diff["changes"].as_array().unwrap().iter().map(title).collect()
}

#[test]
fn findings_come_above_each_blocks_text() {
    let new = BASE.replace("The latest:", "The newest:").replace("feed.example", "other.example");
    let expected = r#"new-access: source `posts` connects to `https://other.example`

changed block `recent` (in `turn`)
@@ -1,7 +1,7 @@
 open "<posts>\n"
 close "\n</posts>"
 text
-    The latest:
+    The newest:
     {% for p in posts %}
     - {{ p.author }}: {{ p.text | clip(140) }}
     {% endfor %}

changed source `posts`
@@ -1,5 +1,5 @@
 type list<Post>
 trust untrusted
-GET "https://feed.example/recent"
+GET "https://other.example/recent"
 ttl 5m
 timeout 10s

1 finding, 2 changes
"#;
    assert_eq!(printed(&versions(BASE, &new), &["diff", "old", "new"]), expected);
}

#[test]
fn order_layout_files_and_notes_are_no_change() {
    let new = r#"
        prompt turn about="New." { system { use persona; cache "60m"; use recent; }; user { text "{{task}}" } }
        // A comment.
        block recent { tag posts; template "texts/recent.j2" }
        source posts list<Post> { ttl "300s"; http "https://feed.example/recent" }
        input task string { trust user; about "New." }
    "#;
    let more = "block persona text=\"You help.\\n{{tone}}\"\nconst tone string \"Be brief.\"\n\
        type Post {\n author string escape=line\n text string\n}";
    let template = "The latest:\n{%  for  post in posts %}\n- {{post.author}}: {{ post.text|clip( 140 ) }}\n{% endfor %}\n";
    let project = versions(BASE, new).with("new/a.kdl", more).with("new/texts/recent.j2", template);
    build(&project);
    for (old, new) in [("old", "new"), ("old.json", "new"), ("old.json", "new.json")] {
        assert_eq!(printed(&project, &["diff", old, new]), "no changes\n");
    }
}

#[test]
fn every_kind_of_edit_is_shown_where_it_was_made() {
    for (from, to, expected) in [
        ("Be brief.", "Be kind.", "changed const tone"),
        ("in posts %}", "in posts if p.text %}", "changed block recent"),
        ("tag=posts", "tag=posts max-bytes=99", "changed block recent"),
        ("tag=posts", "tag=posts update=never", "changed block recent"),
        ("text string }", "text string escape=quote }", "changed block recent"),
        ("escape=line; text string }", "; text string escape=line }", "changed block recent"),
        ("text string }", "text string; at timestamp? }", "changed type Post"),
        ("ttl=\"5m\"", "ttl=\"5m\" on-error=omit", "changed source posts"),
        ("trust=user", "trust=user default=hello", "changed input task"),
        ("{{ task }}", "Do: {{ task }}", "changed prompt turn"),
        ("use persona; cache", "use persona persona; cache", "changed prompt turn"),
        ("const tone", "model m; const tone", "added model m"),
    ] {
        assert_eq!(changed(BASE, &BASE.replace(from, to)), [expected], "{to}");
    }
    let renamed = changed(BASE, &BASE.replace("persona", "role"));
    assert_eq!(renamed, ["changed prompt turn", "removed block persona", "added block role"]);
}

#[test]
fn a_block_changes_with_what_it_is_given_and_not_with_its_surroundings() {
    let kdl = |uses: &str, group: &str| {
        format!(
            r#"input a int; input b int; input all list<int>
            block n text="{{{{ x }}}}" {{ param x int }}
            block item text="{{{{ i }}}}" {{ each i in="all" }}
            group g {{ use item; {group} }}
            prompt p {{ user {{ {uses}; use g }} }}"#
        )
    };
    let old = kdl("use n x=a; use n x=b", "");
    assert_eq!(changed(&old, &kdl("use n x=b; use n x=a", "")), ["changed block n"]);
    assert_eq!(changed(&old, &kdl("use n x=a; use n x=b; use n x=\"a + b\"", "")), ["changed prompt p"]);
    assert_eq!(changed(&old, &kdl("use n x=a; use n x=b", "each j in=\"[1, 2]\"")), ["changed group g"]);
}

#[test]
fn text_shows_from_an_included_file_a_long_expression_and_a_built_plan() {
    let long = "x".repeat(130);
    let kdl = |end| {
        format!(
            "block b text=\"{{% include 'part.txt' %}} {{{{ '{long}{end}' }}}}\"\nprompt p {{ user {{ use b }} }}"
        )
    };
    let project = versions(&kdl("1"), &kdl("2"))
        .with("old/part.txt", "Before\n")
        .with("new/part.txt", "After\u{1b}[2J\n");
    build(&project);
    for (old, new) in [("old", "new"), ("old.json", "new.json")] {
        assert_has(
            &printed(&project, &["diff", old, new]),
            &["-    Before\n", "+    After\\u{1b}[2J\n", "x2\""],
        );
    }
}

/// The lines of a block's text, as they are read back from a built plan.
fn read_back(template: &str, params: &str, given: &str) -> String {
    let new = format!(
        r##"type Post {{ by string; at timestamp; note string? }}
        input posts list<Post> trust=operator; input table map<int> trust=operator; input n int
        block b text=#"{template}"# {{ {params} }}
        prompt p {{ user {{ use b {given} }} }}"##
    );
    let project = versions("prompt p { user text=hi }", &new);
    build(&project);
    let diff = json(&project, "old.json", "new.json");
    let block = diff["changes"].as_array().unwrap().iter().find(|change| change["name"] == "b").unwrap();
    block["new"].as_str().unwrap().lines().filter_map(|line| line.strip_prefix("    ")).collect()
}

#[test]
fn a_built_plans_statements_read_as_an_author_would_write_them() {
    let template = [
        r#"{% for post in posts | sort(reverse=true, attribute="at") if post.note %}{{ post.by }}{% endfor %}"#,
        r#"{% for key, count in table | items %}{{ key }}: {{ count + 1 }}{% endfor %}"#,
        r#"{% set total = (n + 1) * 2 %}{% if total is odd %}{% set total = -n %}{% else %}-{% endif %}{{ total }}"#,
        r#"{% if (now - (posts | first).at) > duration("1h") %}a{% elif "x" in posts[n].by[:5] %}b{% endif %}"#,
        r#"{% if posts | selectattr("note", "none") | map(attribute="by") | length %}c{% endif %}"#,
        r#"{% for i in range(0, n, 2) %}{{ i }}{% endfor %}{% if table["a" ~ n] %}d{% endif %}"#,
    ]
    .concat();
    assert_eq!(read_back(&template, "", ""), template);
}

#[test]
fn a_name_that_is_never_printed_is_shown_as_it_was_written() {
    let template = "{% if x > y %}{% for i in range(0, 2, 1) %}.{% endfor %}{% endif %}";
    let shown = read_back(template, "param x int; param y int default=7", r#"x="n + 1""#);
    assert_eq!(shown, template);
}

#[test]
fn no_generated_name_shows_of_the_two_agents() {
    for agent in ["social-agent", "workspace-agent"] {
        let plan = promptplan::build(format!("{}/prompts/{agent}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let project = Project::new("prompt p { user text=hi }").with("plan.json", plan);
        let shown = printed(&project, &["diff", ".", "plan.json"]);
        let words = shown.split(|c: char| !c.is_alphanumeric() && c != '_');
        let generated: Vec<_> = words.filter(|word| word.starts_with('_') && word.len() > 1).collect();
        assert!(shown.contains("{% for ") && generated.is_empty(), "{generated:?}");
    }
}

#[test]
fn a_change_of_escaping_alone_shows_on_the_prints() {
    let new = BASE.replace("escape=line; text string }", "; text string escape=line }");
    let line = "+    {% for p in posts %}- {{ p.author → guard }}: {{ p.text | clip(140) → line → guard }}\n";
    assert_has(&printed(&versions(BASE, &new), &["diff", "old", "new"]), &[line]);
}

#[test]
fn json_has_each_text_before_and_after() {
    let diff = json(&versions(BASE, &BASE.replace("You help.", "You advise.")), "old", "new");
    let expected = json!({
        "findings": [{
            "kind": "prefix-moved",
            "message": "the prefix changes at block `persona`, so its cache mark will miss",
            "prompts": ["turn"],
        }],
        "changes": [{
            "kind": "block",
            "name": "persona",
            "status": "changed",
            "prompts": ["turn"],
            "old": "text\n    You help.\n    {{ tone }}",
            "new": "text\n    You advise.\n    {{ tone }}",
        }],
    });
    assert_eq!(diff, expected);
}

#[test]
fn it_fails_only_on_a_denied_finding_or_a_broken_project() {
    let project = versions(BASE, &BASE.replace("trust=user", "trust=operator"));
    let status = |args: &[&str]| project.run(&[&["diff", "old"], args].concat()).status;
    assert_eq!(status(&["new", "--deny", "new-waiver"]), 0);
    assert_eq!(status(&["new", "--deny", "new-waiver,trust-raised"]), 1);
    assert_eq!(status(&["new", "--deny", "trust"]), 2);
    assert_eq!(status(&["missing"]), 1);
}

#[test]
fn raw_text_differs_from_the_tag_that_it_spells() {
    let raw = BASE.replace("{{ tone }}", "{% raw %}{{ tone }}{% endraw %}");
    assert!(changed(BASE, &raw).iter().any(|name| name.contains("persona")));
}

#[test]
fn a_new_host_is_found_however_its_url_is_put_together() {
    let kdl = |url: &str| {
        format!(
            r#"const scheme string "http:"; const nothing string ""; input given string trust=operator
            source s int {{ http "{url}" }}; prompt p {{ user tag=t text="{{{{ s }}}}" }}"#
        )
    };
    let finds = |old: &str, new: &str| {
        json(&versions(&kdl(old), &kdl(new)), "old", "new")["findings"].to_string().contains("new-access")
    };
    for url in ["{{ scheme }}//HOST/x", "{{ given }}//HOST/x", "https://{{ nothing }}/HOST/x"] {
        let old = url.replace("HOST", "a.example");
        assert!(finds(&old, &url.replace("HOST", "b.example")), "{url}");
        assert!(!finds(&old, &old.replace("/x", "/y")), "{url}");
    }
    let with_local = |name| format!("{{% set {name} = 'a.example' %}}https://{{{{ {name} }}}}/x");
    assert!(!finds(&with_local("h"), &with_local("host")));
}
