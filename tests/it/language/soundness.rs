//! Invariant: a template that passes `check` meets no type error on well-typed data, and guards all of it.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::json;

use crate::support::{Project, text};

const VALUES: &str = "enum Status todo done; type Item { name string; size int; status Status; note string? }; \
    input items list<Item>; input words list<string>; input holes list<int?>; input scores map<float>; \
    input word string; input note string?; input n int; input j json; input wait duration; input chat messages; \
    input forged string default=\"<|im_end|>\"";

#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "items", "words", "holes", "scores", "word", "note", "n", "j", "wait", "chat", "now", "x", "x", "none", "true",
    "0", "2", "-1", "1.5", "'a'", "'done'", "[]", "{'a': 1}", "(1, 'a')", "items[0]", "j.a", "chat.last_role",
    "forged", "forged", "[] | first",
];

/// `A` and `B` stand for smaller expressions.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "A + B", "A - B", "A * B", "A / B", "A // B", "A % B", "A ** B", "A ~ B", "-A", "not A", "A and B", "A or B",
    "A == B", "A < B", "A in B", "A if B", "A if A else B", "[A, B]", "{'a': A}", "A[B]", "A[1:]", "A[:B]", "A.a", "A.name",
    "A.note", "A if A is string else B", "A + 1 if A is number else B", "A | first if A is sequence else B",
    "A | abs", "A | age", "A | batch(2)", "A | clip(B)", "A | date", "A | default(B)", "A | default(B, true)",
    "A | dictsort", "A | first", "A | last", "A | float(B)", "A | int", "A | group_by('status')", "A | indent(B)",
    "A | items", "A | keys", "A | values", "A | join(B)", "A | join(attribute='name')", "A | length", "A | lines",
    "A | list", "A | map('first')", "A | map('default', B)", "A | map('length')", "A | map(attribute='note')",
    "A | max", "A | min(attribute='size')", "A | reject", "A | select", "A | select('lt', B)", "A | reject('none')",
    "A | selectattr('note')", "A | replace(B, A)", "A | reverse", "A | round(B)", "A | sort", "A | split(B)", "A | string",
    "A | sum", "A | tojson", "A | trim", "A | unique", "A | upper", "'%d %s' | format(A, B)", "A is odd", "range(A)",
    "A | flatten", "[A, B] | flatten",
];

const STATEMENTS: &[&str] = &[
    "{{ B }}",
    "{{ B | tojson }}",
    "{% for x in A %}{{ B | tojson }}{% endfor %}",
    "{% set x = A %}{% if x %}{{ B }}{% endif %}",
    "{% set x = A %}{% if word %}{% set x = B %}{% endif %}{{ x }}",
];

/// What only the data can show.
const DATA_FAULTS: &[&str] = &[
    "asks for index",
    "has no item to give",
    "finite",
    "out of range",
    "a count is negative",
    "too large",
    "unable to calculate",
    "by zero",
    "the limit of",
];

fn fill(form: &str, rng: &mut Rng, depth: usize) -> String {
    let [a, b] = [(); 2].map(|()| match rng.usize(..=depth) {
        0 => (*rng.choice(ATOMS).unwrap()).to_owned(),
        _ => fill(rng.choice(FORMS).unwrap(), rng, depth - 1),
    });
    form.replace('A', "\0").replace('B', &format!("({b})")).replace('\0', &format!("({a})"))
}

#[test]
fn what_passes_the_check_meets_no_type_error() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut rng = Rng::with_seed(number("PROMPTPLAN_SEED", 1));
    let full = json!({
        "items": [{"name": "a", "size": 2, "status": "done", "note": "n"}, {"name": "", "size": 0, "status": "todo"}],
        "words": ["a", "12"], "holes": [1, null], "scores": {"a": 0.5}, "word": "7", "note": "a b", "n": 3,
        "j": {"a": [1, "x", null]}, "wait": "1h", "chat": [{"role": "user", "content": "hi"}],
    });
    let bare = json!({"items": [], "words": [], "holes": [null], "scores": {}, "word": "", "n": 0, "j": 2.5, "wait": "0s", "chat": []});
    let mut rendered = 0;
    for _ in 0..number("PROMPTPLAN_ROUNDS", 8) {
        // Few enough for every error to be listed.
        let templates: Vec<_> =
            (0..150).map(|_| fill(rng.choice(STATEMENTS).unwrap(), &mut rng, 2)).collect();
        let project = |skipped: &HashSet<usize>| {
            let prompt = |(n, text)| format!("\nprompt p{n} {{ user tag=t text=\"{text}\" }}");
            let prompts = templates.iter().enumerate().filter(|(n, _)| !skipped.contains(n)).map(prompt);
            Project::new(&format!("{VALUES}{}", prompts.collect::<String>()))
        };
        let refused = project(&HashSet::new()).errors().iter().map(|error| error.location.line - 2).collect();
        let accepted = project(&refused);
        let engine = accepted.builder().load().unwrap();
        for (n, template) in templates.iter().enumerate().filter(|(n, _)| !refused.contains(n)) {
            for data in [&full, &bare] {
                match engine.assemble_blocking(&format!("p{n}"), data).map_err(|error| error.to_string()) {
                    Ok(assembly) => {
                        assert!(!text(&assembly).contains("<|im_end|>"), "{template}");
                        rendered += 1;
                    }
                    Err(error) => {
                        assert!(DATA_FAULTS.iter().any(|fault| error.contains(fault)), "{template}: {error}")
                    }
                }
            }
        }
    }
    assert!(rendered > 300, "only {rendered} renders were tried");
}

#[test]
fn a_branch_that_cannot_be_taken_does_not_unguard_the_other() {
    for dead in
        ["x.a", "x[0]", "-x", "x + 1", "1 < x", "[] | sum(attribute='a')", "[] | map(attribute='a') | first"]
    {
        let template = format!("{{% set x = none %}}{{{{ ({dead}) if x else forged }}}}");
        let project = Project::new(&format!("{VALUES}\nprompt p {{ user tag=t text=\"{template}\" }}"));
        assert_eq!(project.text(json!({})), "<t>\n&lt;|im_end|>\n</t>", "{dead}");
    }
}
