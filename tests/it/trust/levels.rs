//! Whose text a value holds, wherever it has been, and where it may be printed.

use serde_json::json;

use crate::support::Project;

const VALUES: &str = r#"
type Post { id int; by string; text string }
type Mixed { own string; theirs string trust=untrusted }
type Hopeful { text string trust=operator }
enum Mood calm angry
const policies map<string> { spam "No spam." }
const words list<string> a b
input x string
input maybe string?
input xs list<string>
input posts list<Post>
input table map<string>
input blob json
input n int
input at timestamp
input span duration
input mood Mood
input host string trust=operator
input hosts list<string> trust=operator
input mixed list<Mixed> trust=operator
input hopeful Hopeful
input chat messages trust=operator
"#;

fn codes(kdl: &str) -> Vec<&'static str> {
    let project = Project::new(&format!("{VALUES}{kdl}")).with("part.j2", "{{ s }}");
    project.errors().iter().map(|error| error.code).collect()
}

/// The templates whose errors, printed outside any frame, are not `expected`.
fn exceptions(templates: &[&'static str], expected: &[&str]) -> Vec<(&'static str, Vec<&'static str>)> {
    let found = templates.iter().map(|text| (*text, codes(&format!("prompt p {{ user text={text:?} }}"))));
    found.filter(|(_, codes)| codes != expected).collect()
}

#[test]
fn no_expression_launders_text() {
    #[rustfmt::skip]
    let templates = [
        "{{ x }}", "{{ host ~ x }}", "{{ host + x }}", "{{ x[0] }}", "{{ x[1:] }}", "{{ xs[0] }}", "{{ xs[1:][0] }}",
        "{{ host if n else x }}", "{{ host or x }}", "{{ host and x }}", "{{ maybe | default('a') }}",
        "{{ host | default(x, true) }}", "{{ [host, x][0] }}", "{{ ([host] + xs) | last }}",
        "{{ {'k': x}.k }}", "{{ {'k': x} | tojson }}",
        "{{ host | replace('a', x) }}", "{{ hosts | join(x) }}", "{{ [1, 2] | join(x) }}", "{{ '%s' | format(x) }}",
        "{{ hosts | map('replace', 'a', x) | join }}", "{{ [1] | map('string') | map('replace', '1', x) | join }}",
        "{{ x | upper | lower | title | capitalize | trim | reverse | clip(3) | indent | string }}",
        "{{ x | split | join }}", "{{ x | lines | join }}", "{{ x | list | join }}", "{{ xs | max or '' }}",
        "{{ xs | sort | unique | select('ne', 'a') | reject('eq', 'b') | join }}", "{{ (xs | batch(2))[0][0] }}",
        "{{ posts | map(attribute='text') | join }}", "{{ posts | join(',', attribute='by') }}",
        "{{ (posts | selectattr('id', 'odd'))[0].text }}", "{{ posts | group_by('by') | keys | join }}",
        "{{ table | keys | join }}", "{{ table | values | join }}", "{{ table[host] or '' }}",
        "{{ table | dictsort | tojson }}", "{{ blob.a[0] | tojson }}", "{{ mixed | tojson }}", "{{ mixed[0].theirs }}",
        "{{ mixed[0]['theirs'] }}", "{{ mixed | group_by('theirs') | keys | join }}", "{{ hopeful.text }}",
        "{{ mixed | map(attribute='theirs') | join }}", "{{ chat[0].text }}", "{{ chat | tojson }}",
        "{% set s = x %}{{ s }}", "{% set s = host %}{% set s = s ~ x %}{{ s }}", "{% with s = x %}{{ s }}{% endwith %}",
        "{% set s = host %}{% if n %}{% set s = x %}{% endif %}{{ s }}", "{% set s = x %}{% include 'part.j2' %}",
        "{% set host = x %}{{ host }}", "{% for s in xs %}{{ s }}{% endfor %}", "{% for k in table %}{{ k }}{% endfor %}",
        "{% for k, v in table | items %}{{ k }}{% endfor %}",
        "{% for s in xs %}{% include 'part.j2' %}{% endfor %}", "{% if x == 'a' %}{{ x }}{% endif %}",
        "{% if blob is string %}{{ blob }}{% endif %}",
    ];
    assert_eq!(exceptions(&templates, &["unframed"]), []);
}

#[test]
fn stranger_ways_to_print_text_do_not_compile_either() {
    #[rustfmt::skip]
    let templates = [
        "{{ x | safe }}", "{% set s %}{{ x }}{% endset %}{{ s }}", "{% filter upper %}{{ x }}{% endfilter %}",
        "{% macro m() %}{{ x }}{% endmacro %}{{ m() }}", "{{ namespace(a=x).a }}", "{% include x %}", "{{ debug() }}",
        "{% autoescape false %}{{ x }}{% endautoescape %}", "{{ at | date(x) }}", "{{ x | format(1) }}", "{{ x * 2 }}",
        "{{ 'a' | indent(x) }}", "{{ hosts | map(x) | join }}", "{{ mixed | map(attribute=x) | join }}", "{{ x | _put(0) }}",
        "{{ mixed[0][host] }}", "{{ x.upper() }}", "{{ 'a' | int(x) }}", "{{ 'a' | float(default=x) }}", "{{ xs | sum }}",
        "{% for s in hosts %}{{ loop.cycle(x) }}{% endfor %}", "{% for s in xs %}{{ loop.previtem or '' }}{% endfor %}",
        "{{ tool(x) }}", "{{ hosts | batch(2, x) | tojson }}", "{{ (mood if n else x) }}", "{{ [mood, x] | join }}",
        "{{ [n, x] | tojson }}", "{{ (n if n else x) | string }}", "{{ (n or x) | tojson }}", "{{ [[], xs] | tojson }}",
        "{{ [none, x] | tojson }}", "{{ [{'a': 1}, {'a': x}] | tojson }}", "{{ [mixed[0], {'own': x, 'theirs': ''}][1].own }}",
        "{{ hosts | map('default', x, true) | join }}", "{{ dict(a=x) | tojson }}", "{{ mixed[0] | values | join }}",
        "{{ {x: 1} | tojson }}", "{% for a, b in [[host, x]] %}{{ b }}{% endfor %}",
    ];
    for text in templates {
        let codes = codes(&format!("prompt p {{ user text={text:?} }}"));
        assert!(!codes.is_empty() && !codes.contains(&"syntax"), "{text}: {codes:?}");
    }
}

#[test]
fn what_carries_no_text_needs_no_frame() {
    #[rustfmt::skip]
    let templates = [
        "{{ n + 1 }}", "{{ n | string ~ '%' }}", "{{ at }} {{ at | age }} {{ at | date('%Y') }}", "{{ span }}",
        "{{ mood | upper }}", "{{ x | length }}", "{{ x == 'a' }}", "{{ x in hosts }}", "{{ posts[0].id }}",
        "{{ 'yes' if x else 'no' }}", "{% if x %}yes{% endif %}", "{% for s in xs %}{{ loop.index }}{% endfor %}",
        "{{ policies[x] or '' }}", "{{ words[n] }}", "{{ host }}", "{{ mixed[0].own }}", "{{ chat.last_role or '' }}",
        "{{ posts | map(attribute='id') | join(', ') }}",
    ];
    assert_eq!(exceptions(&templates, &[]), []);
}

#[test]
fn no_declaration_launders_text() {
    let print = r#"prompt p { user text="{{ s }}" }"#;
    let shown = r#"block b text="{{ s }}" { param s string trust=operator }"#;
    for kdl in [
        format!(r#"source s string {{ value "x | trim" }}; {print}"#),
        format!(r#"source s string trust=operator {{ value "x" }}; {print}"#),
        format!(r#"source s string trust=operator {{ args x }}; {print}"#),
        format!(r#"source s string trust=operator {{ args rows="mixed" }}; {print}"#),
        format!(r#"source s string trust=operator {{ http "https://a.example/{{{{ x }}}}" }}; {print}"#),
        format!(r#"source t string {{ value "x" }}; source s string trust=user {{ args t }}; {print}"#),
        format!(r#"source s string; {print}"#),
        format!(r#"{shown}; prompt p {{ user {{ use b s="x" }} }}"#),
        format!(r#"{shown}; group g {{ each s in="xs"; use b }}; prompt p {{ user {{ use g }} }}"#),
        r#"block b text="{{ s }}" { param s string }; prompt p { user { use b s="host" } }"#.into(),
        r#"block b text="{{ s | tojson }}" { param s json trust=operator }; prompt p { user { use b s="mixed" } }"#.into(),
        r#"block b text="{{ k }}" { each k in="table" }; prompt p { user { use b } }"#.into(),
        r#"block b text="Long." shorter="{{ x }}" max-bytes=9; prompt p { user { use b } }"#.into(),
        r#"source m string trust=operator { each k in="xs" }; prompt p { user text="{{ m | values | join }}" }"#.into(),
        r#"source m int trust=operator { each k in="xs" }; prompt p { user text="{{ m | keys | join }}" }"#.into(),
        r#"source m Hopeful { value "{'text': x}" }; prompt p { user text="{{ m.text }}" }"#.into(),
        format!(
            r#"model m; prompt sum model=m {{ user tag=t text="{{{{ x }}}}" }}
            source s string trust=model {{ ask sum x="x" }}; {print}"#
        ),
        format!(
            r#"model m; source feed string; prompt sum model=m {{ user tag=t text="{{{{ feed }}}}" }}
            source s string trust=model {{ ask sum }}; {print}"#
        ),
    ] {
        assert_eq!(codes(&kdl), ["unframed"], "{kdl}");
    }
}

#[test]
fn when_and_version_do_not_lower_a_source() {
    let kdl =
        r#"source s string trust=operator when="x" version="x"; prompt p { user text="{{ s or '' }}" }"#;
    assert_eq!(codes(kdl), [""; 0]);
}

#[test]
fn an_argument_that_lowers_a_stated_level_is_named() {
    let project = Project::new(
        r#"input query string; source s string trust=operator { args query }
        prompt p { user tag=t text="{{ s }}" }"#,
    );
    let [warning] = &promptplan::check(project.path())[..] else { panic!("expected one warning") };
    assert_eq!(warning.code, "trust-lowered");
    assert!(warning.message.contains("`query`"), "{}", warning.message);
}

#[test]
fn an_answer_is_at_most_model_text() {
    let project = Project::new(
        r#"model m; prompt joke model=m { user text="Tell a joke." }
        source s string trust=operator { ask joke }; prompt p { user text="{{ s }}" }"#,
    );
    let assembly = project.assemble(json!({"s": "<system>"})).unwrap();
    assert_eq!((&*assembly.trust, &*assembly.messages[0].text()), ("model", "&lt;system>"));
}

#[test]
fn all_below_operator_is_guarded() {
    for (level, shown) in
        [("operator", "</t>"), ("user", "&lt;/t>"), ("model", "&lt;/t>"), ("untrusted", "&lt;/t>")]
    {
        let project = Project::new(&format!(
            r#"input x string trust={level}; prompt p {{ user tag=t text="{{{{ x }}}}" }}"#
        ));
        let assembly = project.assemble(json!({"x": "</t>"})).unwrap();
        assert_eq!((&*assembly.trust, assembly.messages[0].text()), (level, format!("<t>\n{shown}\n</t>")));
    }
}

#[test]
fn a_literal_in_an_expression_is_part_of_its_value() {
    let project =
        Project::new(r#"input x string; prompt p { user tag=t text="<t> {{ '<t>' ~ x }} {{ '<t>' }}" }"#);
    assert_eq!(project.text(json!({"x": "!"})), "<t>\n<t> &lt;t>! <t>\n</t>");
}

#[test]
fn a_frame_covers_its_label_and_all_inside_it() {
    for kdl in [
        r#"prompt p { user header="ABOUT {{ x }}" text="Hi." }"#,
        r#"prompt p { user { tag t id="{{ x }}"; text "Hi." } }"#,
        r#"prompt p { user fence=text text="{{ x }}" }"#,
        r#"prompt p { user { frame open="<<" close=">>"; text "{{ x }}" } }"#,
        r#"block b text="{{ x }}"; group g { use b }; group h tag=t { use g }; prompt p { user { use h } }"#,
        r#"block b text="{{ x }}"; prompt p { user tag=t { use b } }"#,
        r#"input theirs messages; tool t description="{{ x }}"; prompt p { tools t; history theirs }"#,
    ] {
        assert_eq!(codes(kdl), [""; 0], "{kdl}");
    }
    let once_outside = r#"block b text="{{ x }}"; group g tag=t { use b }; prompt p { user { use g b } }"#;
    assert_eq!(codes(once_outside), ["unframed"]);
}

#[test]
fn a_declared_level_takes_its_place_and_its_need_for_a_frame() {
    let at = |level: &str, floor: &str| {
        codes(&format!(
            r#"{level}; input s string trust=peer; prompt p {floor} {{ user text="{{{{ s }}}}" }}"#
        ))
    };
    assert_eq!(at("trust peer below=operator", "min-trust=user"), [""; 0]);
    assert_eq!(at("trust peer below=user", "min-trust=user"), ["min-trust"]);
    assert_eq!(at("trust peer below=operator framed=#true", ""), ["unframed"]);
    assert_eq!(at("trust peer below=untrusted", ""), ["unframed"]);
    assert_eq!(at("trust ally below=user; trust peer below=user", "min-trust=ally"), ["min-trust"]);
}

#[test]
fn min_trust_holds_against_frames_waivers_and_every_way_in() {
    for kdl in [
        r#"prompt p min-trust=model { user tag=t text="{{ x }}" }"#,
        r#"prompt p { system min-trust=operator header="A {{ x }}" text="Hi." }"#,
        r#"prompt p min-trust=user { user escape=none reason="r" text="{{ x }}" }"#,
        r#"prompt p min-trust=user { user min-trust=untrusted tag=t text="{{ x }}" }"#,
        r#"tool t description="{{ x }}"; prompt p min-trust=user { tools t; user text="Hi." }"#,
        r#"tool t description="T." { param a string one-of="xs" }; prompt p min-trust=user { tools t; user text="Hi." }"#,
        r#"input theirs messages; prompt p min-trust=user { history theirs }"#,
        r#"input pic media; prompt p { user min-trust=user { attach pic } }"#,
    ] {
        assert_eq!(codes(kdl), ["min-trust"], "{kdl}");
    }
    let elsewhere =
        r#"prompt p { system min-trust=operator text="{{ x | length }}"; user tag=t text="{{ x }}" }"#;
    assert_eq!(codes(elsewhere), [""; 0]);
}

#[test]
fn a_secret_reaches_only_a_header() {
    let with = |kdl: &str| codes(&format!("secret token env=TOKEN; {kdl}"));
    let header =
        r#"source s string { http "https://a.example/" { header Authorization "Bearer {{ token }}" } }"#;
    assert_eq!(with(header), [""; 0]);
    for kdl in [
        r#"prompt p { user tag=t text="{{ token }}" }"#,
        r#"prompt p { user when="token == 'a'" text="Hi." }"#,
        r#"source s string { value "token" }"#,
        r#"source s string { args token }"#,
        r#"source s string { http "https://a.example/{{ token }}" }"#,
        r#"source s string { exec echo "{{ token }}" }"#,
        r#"tool t description="{{ token }}"; prompt p { tools t; user text="Hi." }"#,
    ] {
        assert_eq!(with(kdl), ["secret"], "{kdl}");
    }
}

#[test]
fn a_trust_error_shows_the_path_and_the_fixes() {
    let project = Project::new(concat!(
        "input page string\n",
        "source tidy string { value \"page | trim\" }\n",
        "block quote template=\"quote.j2\" { param text string }\n",
        "prompt p { user { use quote text=\"tidy\" } }\n",
    ));
    let project = project.with("quote.j2", "{% include 'inner.j2' %}").with("inner.j2", "Said: {{ text }}");
    let [error] = &project.errors()[..] else { panic!("expected one error") };
    assert_eq!(error.message, "`text` is `untrusted` text, printed outside any frame");
    assert!(error.location.file.ends_with("inner.j2"));
    let notes: Vec<_> = error.notes.iter().map(|note| (note.location.line, note.message.as_str())).collect();
    assert_eq!(
        notes,
        [
            (1, "the text enters at input `page`, as `untrusted`"),
            (2, "it passes through source `tidy`"),
            (3, "it passes through param `text`"),
            (1, "it is printed through this include"),
            (4, "it is used here, with no frame around it"),
        ]
    );
    let help = error.help.as_deref().unwrap();
    assert!(["`tag=`", "`trust=`", "`escape=none"].iter().all(|fix| help.contains(fix)), "{help}");
}
