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
