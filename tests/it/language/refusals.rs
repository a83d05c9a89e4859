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
