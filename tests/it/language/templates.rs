use serde_json::json;

use crate::support::Project;

const VALUES: &str = r##"
    enum Status todo doing done
    type Item { name string; size int; status Status; note string?; at timestamp; tags list<string> }
    input items list<Item> trust=operator
    input empty list<string> trust=operator default="[]"
    input words list<string> trust=operator default=#"["b", "B", "a", "b"]"#
    input some string? trust=operator default="yes"
    input missing string? trust=operator
    input scores map<int> trust=operator default=#"{"z": 1, "a": 0}"#
    input j json trust=operator default=#"{"s": "x", "n": 1.5, "list": [1, {"k": null}]}"#
    input wait duration default="90m"
"##;

fn render(template: &str) -> Result<String, String> {
    let project =
        Project::new(&format!("{VALUES}\nprompt p {{ user template=\"t.j2\" }}")).with("t.j2", template);
    let data = json!({"items": [
        {"name": "pear", "size": 3, "status": "done", "at": "2026-07-25T13:59:15Z", "tags": ["x"]},
        {"name": "fig", "size": 1, "status": "todo", "note": "ripe", "at": "2026-07-22 16:00:00+02:00", "tags": []},
        {"name": "plum", "size": 3, "status": "done", "at": "2026-07-25T14:00:05Z", "tags": ["y", "z"]},
    ]});
    project.assemble(data).map(|assembly| crate::support::text(&assembly)).map_err(|error| error.to_string())
}

/// Renders all the templates at once, as compiling each apart would be slow.
fn assert_renders(cases: &[(&str, &str)]) {
    let all: Vec<_> =
        cases.iter().map(|(template, _)| format!("{{% with %}}{template}{{% endwith %}}¶")).collect();
    let text = render(&all.concat()).unwrap_or_else(|error| panic!("{error}"));
    let found: Vec<_> =
        cases.iter().zip(text.split('¶')).map(|((template, _), text)| (*template, text)).collect();
    let wrong: Vec<_> = found.iter().zip(cases).filter(|(found, wanted)| found != wanted).collect();
    assert!(wrong.is_empty() && found.len() == cases.len(), "{wrong:#?}");
}

#[test]
fn text_filters() {
    assert_renders(&[
        (
            "{{ 'aB c' | upper }} {{ 'aB c' | lower }} {{ 'aB c' | title }} {{ 'aB C' | capitalize }}",
            "AB C ab c Ab C Ab c",
        ),
        ("{{ '  a ' | trim }}{{ '-b-' | trim('-') }}{{ 'aXa' | replace('a', 'bb') }}", "abbbXbb"),
        (
            "{{ 'abcdef' | clip(4) }} {{ 'abcd' | clip(4) }} {{ 'ab' | clip(1) }}{{ 'ab' | clip(0) }}",
            "abc… abcd …",
        ),
        ("{{ 'a👩‍💻bc' | clip(4) }} {{ 'a👩‍💻bc' | clip(5) }}", "a… a👩‍💻…"),
        ("{{ 'a\\n\\nb' | indent(2) }}|{{ 'a' | indent(width=1, first=true) }}", "a\n\n  b| a"),
        ("{{ 'a b  c' | split | join('-') }} {{ 'a,b,c' | split(',', 1) | last }}", "a-b-c b,c"),
        ("{{ 'a b  c'.split(none, 1) | last }} {{ ' a ' | trim(none) }}", "b  c a"),
        ("{{ 'a\\r\\nb' | lines | length }} {{ 'é你' | length }} {{ 'one two' | wordcount }}", "2 2 2"),
        ("{{ '%s: %.2f%% %03d' | format(true, 1.5, 7) }}", "true: 1.50% 007"),
        (
            "{{ 'héllo'[1] }}{{ 'héllo'[1:3] }}{{ 'héllo'[-1] }}{{ 'ab' | reverse }}{{ 'ab' | first }}",
            "éélobaa",
        ),
        ("{{ 'aébc'[-9:9:2] }} {{ 'aébc'[9:-9:-3] }} {{ 'aébc'[-2:0:-1] }} {{ 'aébc'[3:1] }}.", "ab ca bé ."),
        (
            "{{ 'foo bar baz qux' | truncate(9) }} {{ 'foo bar baz qux' | truncate(9, true) }}",
            "foo... foo ba...",
        ),
        ("{{ 'foo bar baz qux' | truncate(11) }}", "foo bar baz qux"),
        ("{{ 1 ~ true ~ wait ~ 'x' + 'y' }}", "1true1h30mxy"),
    ]);
}

#[test]
fn list_and_map_filters() {
    assert_renders(&[
        (
            "{{ words | unique | join }} {{ words | sort | join }} {{ words | sort(reverse=true) | join }}",
            "bBa Babb bbaB",
        ),
        (
            "{{ items | sort(attribute='size', reverse=true) | map(attribute='name') | join(',') }}",
            "pear,plum,fig",
        ),
        (
            "{{ words | unique(case_sensitive=false) | join }} {{ words | sort(false, false) | join }}",
            "ba abBb",
        ),
        ("{{ items | unique(attribute='size') | join('+', attribute='name') }}", "pear+fig"),
        (
            "{{ items | selectattr('status', 'eq', 'done') | length }}{{ items | rejectattr('tags') | length }}",
            "21",
        ),
        (
            "{{ items | selectattr('size', '>', 1) | map(attribute='name') | map('upper') | join }}",
            "PEARPLUM",
        ),
        (
            "{{ items | map(attribute='note', default='-') | join }}{{ items | map(attribute='note') | select | join }}",
            "-ripe-ripe",
        ),
        ("{% for item in items | selectattr('note') %}{{ item.note }}{% endfor %}", "ripe"),
        (
            "{% for key, all in items | group_by('status') | items %}{{ key }}={{ all | length }} {% endfor %}",
            "done=2 todo=1 ",
        ),
        (
            "{{ items | sum(attribute='size') }} {{ (items | max(attribute='size')).name }} {{ [2, 1.5] | min }}",
            "7 pear 1.5",
        ),
        (
            "{{ words | first }}{{ words | last }}{{ words[1:3] | join }}{{ words[::-1][0] }}{{ words[-2] }}",
            "bbBaba",
        ),
        (
            "{{ empty | first | default('none') }} {{ empty | last or 'nor' }}{% if empty | max %}!{% endif %}",
            "none nor",
        ),
        ("{% set top = empty | first %}{% if top %}{{ top }}{% else %}no top{% endif %}", "no top"),
        (
            "{% for row in words | batch(3) %}{{ row | join }};{% endfor %}{{ (words + ['c']) | length }}",
            "bBa;b;5",
        ),
        (
            "{{ items | map(attribute='tags') | flatten | join }} {{ [[[1], [2]], []] | flatten | tojson }}",
            "xyz [[1],[2]]",
        ),
        (
            "{{ scores | keys | join }}{{ scores | values | sum }}{% for k, v in scores | dictsort %}{{ k }}{% endfor %}",
            "za1az",
        ),
        (
            "{{ range(3) | join }} {{ range(5, 0, -2) | join }} {{ words | reject('in', ['b']) | join }}",
            "012 531 Ba",
        ),
        ("{{ {'a': 'x', 'b': 'y'}[words[0]] | default('?') }}", "y"),
    ]);
}

#[test]
fn numbers_and_times() {
    assert_renders(&[
        (
            "{{ 7 // 2 }} {{ 7 / 2 }} {{ 7 % 4 }} {{ 2 ** 10 }} {{ -(1 + 2) * 2 }} {{ 2.567 | round(1) }}",
            "3 3.5 3 1024 -6 2.6",
        ),
        (
            "{{ '12' | int + 1 }} {{ 'x' | int(5) }} {{ 2.9 | int }} {{ '1.5' | float }} {{ -3 | abs }}",
            "13 5 2 1.5 3",
        ),
        (
            "{{ 1 < 2 < 3 }} {{ 3 is odd }} {{ 9 is divisibleby(3) }} {{ 'a' not in words }}",
            "true true true false",
        ),
        ("{{ items | map(attribute='at') | map('age') | join(' ') }} {{ wait | age }}", "45s 3d 0s 1h"),
        (
            "{{ items[1].at }} {{ now - items[1].at }} {{ now + wait }}",
            "2026-07-22T14:00:00Z 3d 2026-07-25T15:30:00Z",
        ),
        (
            "{{ wait * 2 }} {{ wait / duration('1h') }} {{ wait > duration('1h') }} {{ -wait }}",
            "3h 1.5 true -1h30m",
        ),
        (
            "{{ now | date('%a %H:%M %z', tz='Asia/Kolkata') }} {{ now | date }} {{ today }}",
            "Sat 19:30 +0530 2026-07-25 2026-07-25",
        ),
        ("{{ (items | sort(attribute='at') | first).name }}", "fig"),
    ]);
}

#[test]
fn json_is_written_as_javascript_writes_it() {
    assert_renders(&[
        ("{{ j | tojson }}", r#"{"s":"x","n":1.5,"list":[1,{"k":null}]}"#),
        ("{{ [1.0, 1e21, 1e-7, 0.1 + 0.2, -0.0] | tojson }}", "[1,1e+21,1e-7,0.30000000000000004,0]"),
        (
            "{{ {'a': [], 'b': {'c': [1]} } | tojson(indent=2) }}",
            "{\n  \"a\": [],\n  \"b\": {\n    \"c\": [\n      1\n    ]\n  }\n}",
        ),
        (
            "{{ '\\u0001\\u007f\\u2028é\"' | tojson }}{{ missing | tojson }}",
            "\"\\u0001\u{7f}\u{2028}é\\\"\"null",
        ),
        (
            "{{ items[0] | tojson }}",
            r#"{"name":"pear","size":3,"status":"done","note":null,"at":"2026-07-25T13:59:15Z","tags":["x"]}"#,
        ),
        (
            "{{ j.list[1].k | tojson }} {{ j.no.such[3] | tojson }} {{ j.s == 'x' }} {{ 's' in j }}",
            "null null true true",
        ),
        (
            "{% if j.s is string %}{{ j.s | upper }}{% endif %}{% if j.n is number %}{{ j.n * 2 }}{% endif %}",
            "X3.0",
        ),
        (
            "{% if j.list is sequence %}{% for x in j.list %}{{ x | tojson }}{% endfor %}{% endif %}",
            r#"1{"k":null}"#,
        ),
    ]);
}

#[test]
fn optionals_are_narrowed() {
    assert_renders(&[
        ("{% if some %}{{ some }}{% endif %}{% if missing is not none %}{{ missing }}{% endif %}", "yes"),
        ("{% if not some %}-{% elif missing is none %}{{ some }}{% else %}{{ missing }}{% endif %}", "yes"),
        ("{{ some and some | upper or '' }}{{ missing or 'no' }}{{ missing | default(0) }}", "YESno0"),
        (
            "{{ some if some else '' }}{{ missing if missing }}{% if some != none and some | length %}!{% endif %}",
            "yes!",
        ),
        ("{% for i in items %}{% if not i.note %}{% continue %}{% endif %}{{ i.note }}{% endfor %}", "ripe"),
        ("{% for i in items if i.note %}{{ i.note }}{{ loop.length }}{% endfor %}", "ripe1"),
        (
            "{% if 'a' in scores %}{{ scores['a'] }}{{ scores.a }}{% endif %}{{ scores.q | default(9) }}",
            "009",
        ),
        (
            "{% set has = some is defined %}{% if has %}{{ some }}{% endif %}{% if some == 'yes' %}{{ some }}{% endif %}",
            "yesyes",
        ),
        ("{{ [1, none][5] | default(0) }}{% if [some][1] is none %}!{% endif %}", "0!"),
        (
            "{% set top = empty | first %}{% if missing %}{% set top = 'a' %}{% endif %}{{ top | default('-') }}",
            "-",
        ),
        (
            "{% for w in words[:1] %}{% for n in [1, none] %}{% if [1, none][loop.index0] %}{{ [1, none][loop.index0] }}{% endif %}{% endfor %}{% endfor %}",
            "1",
        ),
        ("{% if items[1].note %}{{ items[1].note }}{% endif %}{{ '' | default('e', true) }}", "ripee"),
    ]);
}

#[test]
fn statements_scope_as_in_jinja() {
    assert_renders(&[
        ("{% set x = 1 %}{% for w in words %}{{ x }}{% set x = 2 %}{% endfor %}{{ x }}", "11111"),
        (
            "{% set x = 'a' %}{% if some %}{% set x = x ~ 'b' %}{% endif %}{% if missing %}{% set x = 'c' %}{% endif %}{{ x }}",
            "ab",
        ),
        ("{% if missing %}{% set y = 1 %}{% endif %}{{ y | default(2) }}", "2"),
        ("{% if not missing %}{% set missing = 'set' %}{% endif %}{{ missing }}", "set"),
        ("{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{% set a, b = 3, 'x' %}{{ a }}{{ b }}", "33x"),
        (
            "{% for w in words %}{% if loop.index > 2 %}{% break %}{% endif %}{{ w }}{{ ',' if loop.first }}{% endfor %}",
            "b,B",
        ),
        (
            "{% for w in empty %}{{ w }}{% else %}none{% endfor %}{% for key in scores %}{{ key }}{% endfor %}",
            "noneza",
        ),
        ("{% for w in words %}{{ w }}{% break %}{% else %}none{% endfor %}", "b"),
        (
            "{% for w in words[:2] %}{% for e in empty %}{% else %}{{ loop.index }}{% continue %}{% endfor %}!{% endfor %}",
            "12",
        ),
        (
            "{% for w in words[:2] %}{% for n in [1, 2] if n == loop.index %}{{ n }}{% endfor %}{% endfor %}",
            "12",
        ),
        (
            "{% for key in scores %}{{ scores[key] }}{% endfor %}{{ empty[0] | default('-') }}{{ wait // duration('1h') }}",
            "10-1",
        ),
        ("{% if j.list is sequence and j.list[5] is none %}absent{% endif %}", "absent"),
        ("{% raw %}{{ x }}{% endraw %}{# gone #} a {{- 'b' -}} c", "{{ x }} abc"),
        ("x\n  {% if some %}\n  y\n  {% endif %}\nz", "x\n  y\nz"),
    ]);
}

#[test]
fn a_render_that_cannot_go_on_names_the_place_and_the_cause() {
    for (template, cause) in [
        ("{{ words[9] }}", "`words[9]` asks for index 9, but the length is 4"),
        ("{{ empty | first }}", "`empty | first` has no item to give"),
        ("{{ words[0] | int }}", "`int` was given something that is not a finite number"),
        ("{{ 1e308 * 10 }}", "`1e308 * 10` is not a finite number, so it cannot be printed"),
        ("{{ 1.5 | round(9999999999) }}", "a number is too large"),
        ("{{ 'ab'[:18446744073709551615] }}", "a number is too large"),
        ("{{ now + wait * 1e12 }}", "a time or a duration is out of range"),
    ] {
        assert_eq!(render(template), Err(format!("a `user` message: {cause}")));
    }
}

#[test]
fn an_include_is_checked_at_each_use_and_sees_its_surroundings() {
    let project = Project::new(
        r#"input names list<string> trust=user
           prompt p { user text="{% for name in names %}{% include 'parts/row.j2' %}{% endfor %}{% with name = 7 %}{% include 'parts/row.j2' %}{% endwith %}" }"#,
    )
    .with("parts/row.j2", "- {% include 'name.j2' %}\n\n")
    .with("parts/name.j2", "{{ name }}");
    assert_eq!(project.text(json!({"names": ["a", "b"]})), "- a\n- b\n- 7");
}
