//! Projects that are nearly right, and the one diagnostic that each must get.

use crate::support::Project;

const PROMPT: &str = r#"prompt plain { user text="Hello." }"#;

/// Each case is some declarations, and how the one diagnostic about them starts.
fn assert_reported(cases: &[(&str, &str)]) {
    for (kdl, expected) in cases {
        let found = promptplan::check(Project::new(&format!("{kdl}\n{PROMPT}")).path());
        let found: Vec<_> = found.iter().map(|found| format!("{}: {}", found.code, found.message)).collect();
        assert!(matches!(found.as_slice(), [only] if only.starts_with(expected)), "{kdl}: {found:#?}");
    }
}

#[test]
fn a_frame_needs_text_that_the_guard_can_know_it_by() {
    assert_reported(&[
        (r#"block b text="x" { frame open="" }"#, "invalid-frame: a frame must start with fixed text"),
        (r#"block b text="x" { frame open=" \n" close="END" }"#, "invalid-frame: a frame must start"),
        (r#"block b text="x" { frame open="{# none #}" }"#, "invalid-frame: a frame must start"),
        (r#"block b text="x" { frame open="A" close="{{ now }}" }"#, "invalid-frame: a frame must start"),
        (r#"block b text="x" header="""#, "invalid-frame: a header must start"),
        (r#"block b text="x" header="{% if true %}A{% endif %}""#, "invalid-frame: a header must start"),
        (r#"block b text="x" header="{% if %}""#, "template: "),
    ]);
}

#[test]
fn a_check_holds_only_for_the_value_that_it_was_made_on() {
    assert_reported(&[
        (
            r#"input holes list<int?>
               block b text="{% for a in holes %}{% if holes[loop.index0] %}{% for b in holes %}{{ holes[loop.index0] }}{% endfor %}{% endif %}{% endfor %}""#,
            "optional: `holes[loop.index0]` may be none",
        ),
        (
            r#"type Item { note string? }; input items list<Item>
               source noted list<Item> value="items | selectattr('note')"
               block b text="{{ noted[0].note }}""#,
            "optional: `noted[0].note` may be none",
        ),
        (r#"block b text="{{ [1] | select(anything='odd') | join }}""#, "arguments: `anything` cannot name"),
    ]);
}

#[test]
fn an_ask_cannot_put_lower_text_in_any_part_of_a_value() {
    assert_reported(&[(
        r#"model m; input pages map<string>; input names list<string>
           source mixed string value="'ours'" { each name in="names" }
           prompt q model=m { user text="{{ mixed | values | join }}" }
           source answer string { ask q mixed="pages" }"#,
        "min-trust: `pages` is `untrusted` text, but `mixed` is declared to be `author`",
    )]);
}

#[test]
fn a_setting_that_does_nothing_is_a_warning() {
    assert_reported(&[
        (r#"block b text="x" overflow=fail"#, "no-effect: `overflow` does nothing"),
        (r#"block b text="x" shorter="y""#, "no-effect: `shorter` does nothing"),
        (r#"block b text="x" separator=", ""#, "no-effect: `separator` does nothing"),
        (r#"block b text="x" { each i in="[1]" concurrency=2 }"#, "no-effect: `concurrency` does nothing"),
        (r#"block b text="x"; group g trim=#false { use b }"#, "no-effect: `trim` does nothing"),
        (r#"prompt p { user text="x" priority=1 }"#, "no-effect: `priority` does nothing"),
        (r#"input h messages; prompt p { history h step=2 }"#, "no-effect: `step` does nothing"),
        (r#"source s int ttl=forever stale-for="1h""#, "no-effect: `stale-for` does nothing"),
        (r#"source s int ttl=request version="1""#, "no-effect: `version` does nothing"),
        (r#"source s int value="1" timeout="1s""#, "no-effect: `timeout` does nothing"),
        (r#"model m base-url="https://models.example""#, "no-effect: `base-url` does nothing"),
    ]);
}

#[test]
fn an_allow_works_wherever_it_may_stand() {
    let allow = r#"{ allow no-effect reason="It is meant." }"#;
    let kdl = format!(
        "model m base-url=\"https://models.example\" {allow}\ntrust user reason=Why {allow}\n{PROMPT}"
    );
    assert_eq!(promptplan::check(Project::new(&kdl).path()), []);
    assert_reported(&[(&format!("retired old {allow}"), "unknown-node: `retired` cannot hold `allow`")]);
}

#[test]
fn what_every_request_would_fail_on_is_refused() {
    assert_reported(&[
        (r#"source s string { http "" }"#, "invalid-value: a URL starts with"),
        (r#"source s string file="""#, "invalid-value: a path cannot be empty"),
        (r#"block b text="{{ 1.5 | round(0, 'up') }}""#, "invalid-value: unknown word `up`"),
        (r#"source s string { exec "" }"#, "invalid-value: a program's name cannot be empty"),
        (
            r#"source s int { http "https://a.example" select="/{{ now }}" }"#,
            "invalid-value: `select` is not",
        ),
        (r#"model m { header x-key "{{ key }}" }"#, "invalid-value: a model's header can print one secret"),
        (r#"model m { header x-team "a\nb" }"#, "invalid-value: a header cannot hold a line break"),
        (r#"model m { header x-team a; header X-Team b }"#, "duplicate-setting: the header `X-Team`"),
        (r#"tool t description=T schema="'{}'""#, "type-mismatch: `'{}'` has type `string`, but a schema"),
        (r#"enum E a b; tool t description=T { param e E one-of="['c']" }"#, "unknown-variant: `c` is not"),
        (
            r#"input page string
               prompt p { tools from="[{'name': 'a', 'description': '', 'schema': [1] and page}]"; user text=x }"#,
            "type-mismatch: ",
        ),
        (
            r#"tool t; input on bool; group g when=on { tools t }; prompt p { tools t; use g; user text=x }"#,
            "duplicate-name: `t` is offered twice",
        ),
        (
            r#"block b text="{{ n }}" { param n int default=ten }; prompt p { user { use b n=1 } }"#,
            "type-mismatch: `n`: expected `int`",
        ),
        (r#"prompt p { user text=x; cache "1500ms" }"#, "invalid-value: a cache mark lasts whole seconds"),
    ]);
}

#[test]
fn a_floor_holds_for_text_that_another_prompt_stored() {
    assert_reported(&[(
        r#"input page string; input chat messages trust=user
           block seen tag=seen text="{{ page }}"
           prompt first { user durable=#true { use seen } }
           prompt later min-trust=user { history chat accept=seen }"#,
        "min-trust: `seen` holds `untrusted` text",
    )]);
}

#[test]
fn a_name_cannot_put_a_control_character_in_a_message() {
    assert_reported(&[(r#"prompt "a\n\u{1b}[2J" {}"#, r"missing: prompt `a\n\u{1b}[2J` has no messages")]);
}

#[test]
fn a_consts_warning_is_allowed_where_the_const_is_read() {
    let declared = r#"retired launch; const note string "Once called launch.""#;
    let read = format!("{declared}\nblock b text=\"{{{{ note }}}}{{{{ note }}}}\"");
    assert_reported(&[(declared, "retired-name: `launch`"), (&read, "retired-name: `launch`")]);
    let allowed = format!("{read} {{ allow retired-name reason=History }}\n{PROMPT}");
    assert_eq!(promptplan::check(Project::new(&allowed).path()), []);
}
