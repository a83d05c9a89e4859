//! The evaluator against minijinja, on random well-typed templates.

use fastrand::Rng;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde_json::json;

use crate::support::{Project, text};

/// For each type, its ways to be written. `$I` stands for an int, and so on. The first row of each has no `$`.
#[rustfmt::skip]
const GRAMMAR: &[(char, &[&str], &[&str])] = &[
    ('I', &["0", "1", "2", "7", "(-3)", "n", "9223372036854775807", "(-9223372036854775808)", "(2 ** 126)"], &[
        "($I + $I)", "($I - $I)", "($I * $I)", "($I // $I)", "($I % $I)", "($I ** 2)", "(-$I)", "($I if $B else $I)",
        "($I or $I)", "(($I + 0) and $I)", "($I | abs)", "($I | round)", "($L | sum)", "($L | length)", "($S | length)",
        "($L | first | default($I))", "($L | last | default($I))", "($L | min | default(0))",
        "($L | max | default(0))", "(ratio | int)", "($S | wordcount)", "(rows | sum(attribute='size'))",
        "{'a': $I}.a", "[$I, $I][1]", "($S | bucket('trial', 7))",
    ]),
    ('F', &["0.0", "0.5", "(-2.5)", "1e10", "1e-7", "ratio", "(-0.0)"], &[
        "($F + $I)", "($I - $F)", "($F * $F)", "($F / $F)", "($I / $I)", "($F // $F)", "($F % $F)", "($I % $F)",
        "($F // $I)", "($F ** 3)", "(n ** -2)", "(-$F)", "($F | abs)", "($F | round(1))", "($F | round(0, 'ceil'))",
        "(n | float)",
    ]),
    ('B', &["true", "false"], &[
        "($I < $I)", "($I <= $F)", "($F > $F)", "($F >= $I)", "($I == $I)", "($I != $F)", "($S == $S)", "($S < $S)",
        "($I < $I <= $I)", "(not $S)", "(not $L)", "($B and $B)", "($B or $B)", "($I in $L)", "($S not in $S)",
        "($L == $L)", "($S in ages)", "(n is odd)", "(n is divisibleby(3))", "($S is startingwith($S))",
    ]),
    ('S', &["''", "'a'", "' b c '", "'Éa b'", "word"], &[
        "($S ~ $I)", "($S + $S)", "($F | string)", "($S | upper)", "($S | lower)", "($S | title)",
        "($S | capitalize)", "($S | trim)", "($S | replace('a', $S))", "($S | reverse)", "$S[1:]", "$S[::-1]",
        "($S | indent(2))", "($W | join($S))", "($L | join(','))", "('%s %5d %.2f' | format($S, n, ratio))",
        "($S | default('x', true))", "($S | clip(3))", "($S | truncate(4, true, '..', 0))", "($W | tojson)",
        "(at | date)", "(at | age)", "(86400 | from_epoch | date)", "('02.01.2026' | parse_time('%d.%m.%Y') | date)",
    ]),
    ('L', &["numbers", "[3, 1, 3]", "range(4)", "range(0)"], &[
        "[$I, $I]", "($L + $L)", "$L[1:]", "($L | sort)", "($L | reverse | list)", "($L | unique | list)",
        "($L | select | list)", "($L | reject('gt', 2) | list)", "($L | map('abs') | list)",
        "($L | batch(2) | flatten)", "(ages | values)", "(rows | map(attribute='size') | list)",
        "(rows | selectattr('size', 'lt', $I) | map(attribute='size') | list)",
    ]),
    ('W', &["['b', 'a', 'b']"], &[
        "($S | split)", "($S | split('a'))", "($S | lines)", "($S | list)", "($W | map('upper') | list)",
        "(ages | keys)", "(ages | items | map('length') | map('string') | list)",
        "(rows | rejectattr('size') | map(attribute='kind') | list)", "(rows | group_by('kind') | keys)",
    ]),
    ('T', &["text"], &[
        "{{ $I }}", "{{ $F }}", "{{ $B }}", "{{ $S }}", "$T $T", "{% if $B %}$T{% elif $I %}$T{% else %}$T{% endif %}",
        "{% for x in $L %}{{ x }}:{{ loop.index }}/{{ loop.length }}:{{ loop.revindex0 }} $T{% else %}none{% endfor %}",
        "{% for x in $L if x > $I %}{{ loop.first }}{{ loop.last }}{{ x }}{% endfor %}",
        "{% for x in $L %}{% if x == $I %}{% continue %}{% elif $B %}{% break %}{% endif %}{{ x }}{% endfor %}",
        "{% for key, years in ages | dictsort %}{{ key }}={{ years + $I }}{% endfor %}",
        "{% with v = $I %}{% if $B %}{% set v = $I %}{% endif %}{{ v }}{% endwith %}",
    ]),
];

const INPUTS: &str = "type Row { kind string; size int }
    input n int; input ratio float; input word string trust=operator; input numbers list<int>; input at timestamp
    input ages map<int> trust=operator; input rows list<Row> trust=operator\n";

fn generate(kind: char, depth: usize, rng: &mut Rng) -> String {
    let (_, leaves, forms) = GRAMMAR.iter().find(|(own, ..)| *own == kind).unwrap();
    let is_leaf = depth == 0 || (kind != 'T' && rng.u8(..5) == 0);
    let mut parts = rng.choice(if is_leaf { leaves } else { forms }.iter()).unwrap().split('$');
    let start = parts.next().unwrap().to_owned();
    parts
        .fold(start, |text, part| text + &generate(part.chars().next().unwrap(), depth - 1, rng) + &part[1..])
}

/// minijinja's own filters, and second implementations of those that it lacks.
fn oracle() -> Environment<'static> {
    fn cut(text: &str, length: usize, end: &str) -> String {
        match text.chars().count() > length {
            true => text.chars().take(length - end.chars().count()).chain(end.chars()).collect(),
            false => text.to_owned(),
        }
    }
    let items = |list: &Value| list.try_iter().unwrap().collect::<Vec<_>>();
    let mut oracle = Environment::new();
    oracle.set_undefined_behavior(UndefinedBehavior::Strict);
    oracle.add_filter("clip", |text: &str, length| cut(text, length, "…"));
    oracle.add_filter("truncate", |text: &str, length, _: bool, end: &str, _: usize| cut(text, length, end));
    oracle.add_filter("wordcount", |text: &str| {
        unicode_segmentation::UnicodeSegmentation::unicode_words(text).count()
    });
    oracle.add_filter("tojson", move |list: Value| {
        json!(items(&list).iter().map(Value::as_str).collect::<Vec<_>>()).to_string()
    });
    oracle.add_filter("bucket", |id: &str, rollout: &str, count: u64| {
        let hash = blake3::hash(format!("{rollout}\0{id}").as_bytes());
        u64::from_le_bytes(*hash.as_bytes().first_chunk().unwrap()) % count
    });
    oracle.add_filter("date", |at: &str| at[..10].to_owned());
    oracle.add_filter("from_epoch", |seconds: u32| format!("1970-01-{:02}", 1 + seconds / 86_400));
    oracle.add_filter("parse_time", |day: &str, _: &str| Vec::from_iter(day.rsplit('.')).join("-"));
    oracle.add_filter("age", |_: &str| "2h");
    oracle.add_filter("keys", move |map: Value| items(&map));
    oracle.add_filter("values", move |map: Value| {
        items(&map).iter().map(|key| map.get_item(key).unwrap()).collect::<Vec<_>>()
    });
    oracle
        .add_filter("flatten", move |lists: Value| items(&lists).iter().flat_map(items).collect::<Vec<_>>());
    oracle.add_filter("group_by", move |list: Value, field: &str| {
        let mut kinds: Vec<_> = items(&list).iter().map(|row| row.get_attr(field).unwrap()).collect();
        kinds.dedup();
        kinds
    });
    oracle
}

#[test]
fn the_grammar_has_every_filter() {
    let reference = include_str!("../../../docs/reference.md");
    let filters = reference.split("## Filters").nth(1).unwrap().split("\n## ").next().unwrap();
    let names: Vec<_> =
        filters.lines().filter_map(|row| row.strip_prefix("| `")?.split(['(', '`']).next()).collect();
    let grammar = format!("{GRAMMAR:?}");
    assert!(names.len() > 40, "{names:?}");
    for name in names {
        assert!(
            [" ", "(", ")"].iter().any(|end| grammar.contains(&format!("| {name}{end}"))),
            "`{name}` is missing"
        );
    }
}

#[test]
fn a_template_gives_what_minijinja_gives() {
    let data = json!({
        "n": 6, "ratio": 2.345, "word": "one\ntwo a", "numbers": [5, -2, 0], "at": "2026-07-25T12:00:00Z",
        "ages": {"b": 2, "a": 1}, "rows": [{"kind": "x", "size": 0}, {"kind": "x", "size": 4}, {"kind": "y", "size": 1}],
    });
    let rng = &mut Rng::with_seed(1);
    let templates: Vec<_> =
        (0..1_500).map(|_| format!("({})", generate('T', rng.usize(2..5), rng))).collect();
    let prompts = templates
        .iter()
        .enumerate()
        .map(|(index, template)| format!("prompt p{index} {{ user text={} }}\n", json!(template)));
    let project = Project::new(&(INPUTS.to_owned() + &prompts.collect::<String>()));
    let (engine, oracle) =
        (project.builder().clock(crate::support::Clock::default().reader()).load().unwrap(), oracle());
    let mut rendered = 0;
    for (index, template) in templates.iter().enumerate() {
        let ours = engine.assemble_blocking(&format!("p{index}"), &data).map(|assembly| text(&assembly));
        let theirs = oracle.render_str(template, minijinja::value::Serde(&data));
        match (ours, theirs.map(|text| text.replace("True", "true").replace("False", "false"))) {
            (Ok(ours), Ok(theirs)) => {
                assert_eq!(ours, theirs, "{template}");
                rendered += 1;
            }
            (Err(_), Err(_)) => {}
            // minijinja prints infinity.
            (Err(ours), Ok(_)) if ours.to_string().contains("finite") => {}
            outcomes => panic!("{template}: {outcomes:?}"),
        }
    }
    assert!(rendered > 1_000, "only {rendered} rendered");
}
