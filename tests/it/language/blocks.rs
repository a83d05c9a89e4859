use promptplan::{BlockStatus, SourceStatus};
use serde_json::json;

use crate::support::{Project, text};

#[test]
fn each_frame_has_its_form() {
    let project = Project::new(
        r#"input id int default=7
           block a text="A" { tag item id="{{ id }}" kind=plain }
           block b header="ITEM {{ id }}" text="B"
           block c fence=json text="````"
           block d text="D" { frame open="<<<BEGIN>>> " close=" <<<END>>>" }
           group all tag=all separator="\n" { use a b c d }
           prompt p { user { use all } }"#,
    );
    let inside = "<item id=\"7\" kind=\"plain\">\nA\n</item>\n[ITEM 7]\nB\n`````json\n````\n`````\n<<<BEGIN>>> D <<<END>>>";
    assert_eq!(project.text(json!({})), format!("<all>\n{inside}\n</all>"));
}

#[test]
fn a_body_is_trimmed_but_keeps_its_first_indent() {
    let project = Project::new(r#"prompt p { system text="\n \n  a \n"; user text="\n a \n" trim=#false }"#);
    assert_eq!(project.text(json!({})), "  a\n---\n\n a \n");
}

#[test]
fn an_empty_group_leaves_no_trace_and_its_header_is_not_evaluated() {
    let project = Project::new(
        r#"input xs list<string>
           block line text="- {{ x }}" { each x in="xs" }
           group lines header="FROM {{ xs[0] }}" { use line }
           prompt p { system { use lines }; user text="hi" }"#,
    );
    let assembly = project.assemble(json!({"xs": []})).unwrap();
    assert_eq!(text(&assembly), "hi");
    assert_eq!(assembly.blocks.iter().map(|block| block.status).collect::<Vec<_>>(), [BlockStatus::Empty; 2]);
    assert_eq!(project.text(json!({"xs": ["a", "b"]})), "[FROM a]\n- a\n\n- b\n---\nhi");
}

#[test]
fn each_repeats_with_its_own_frame_condition_and_separator() {
    let project = Project::new(
        r#"input notes map<string?> trust=user
           block note header="ON {{ key }}" when="notes[key]" separator="\n" text="{{ notes[key] }}" { each key in="notes" }
           block end text="end"
           prompt p { user { use end note end } }"#,
    );
    let assembly = project.assemble(json!({"notes": {"none": null, "z": "1", "a": "2"}})).unwrap();
    assert_eq!(text(&assembly), "end\n\n[ON z]\n1\n[ON a]\n2\n\nend");
    assert_eq!(
        assembly.block("note").map(|block| (block.status, block.bytes)),
        Some((BlockStatus::Shown, 16))
    );
}

#[test]
fn a_group_can_repeat_whole_messages() {
    let project = Project::new(
        r#"type Shot { ask string; answer string }
           const shots list<Shot> { - { ask "1+1"; answer "2" }; - ask="2+2" answer="4" }
           group examples { each shot in="shots"; user text="{{ shot.ask }}"; assistant text="{{ shot.answer }}" }
           prompt p { use examples; user text="3+3" }"#,
    );
    let assembly = project.assemble(json!({})).unwrap();
    assert_eq!(text(&assembly), "1+1\n---\n2\n---\n2+2\n---\n4\n---\n3+3");
    let roles: Vec<_> = assembly.messages.iter().map(|message| message.role.name()).collect();
    assert_eq!(
        (roles, assembly.trust.as_str()),
        (vec!["user", "assistant", "user", "assistant", "user"], "author")
    );
}

#[test]
fn params_take_expressions_literals_and_defaults() {
    let project = Project::new(
        r#"enum Tone calm loud
           type User { name string; nick string? }
           input user User trust=operator
           block greet text="{{ user.nick }}{{ '!' if tone == 'loud' }} x{{ times }} {{ note | default('-') }}" {
               param user User trust=operator
               param tone Tone default=calm
               param times int default=1
               param note string? trust=operator
           }
           group known when="user.nick" { use greet user="user"; use greet user="user" tone="'loud'" times=2 note="user.name | upper" }
           prompt p { user { use known } }"#,
    );
    assert_eq!(project.text(json!({"user": {"name": "ada", "nick": "A"}})), "A x1 -\n\nA! x2 ADA");
}

#[test]
fn the_nearest_item_or_param_of_a_name_is_passed_on() {
    let project = Project::new(
        r#"const sizes map<int> { a 0; b 2 }
           block show text="{{ x }}" { param x int default=9 }
           group scaled { param x int; use show }
           group all { each x in="sizes"; use scaled x="sizes[x] * 100" }
           prompt p { user { use all } }"#,
    );
    assert_eq!(project.text(json!({})), "0\n\n200");
}

#[test]
fn fallbacks_are_tried_in_order() {
    let project = Project::new(
        r#"input n int
           block a when="n == 1" text="a"
           block b text="{{ 'b' if n == 2 }}"
           block c text="c"
           prompt p { user { use a; otherwise b; otherwise c } }"#,
    );
    assert_eq!([1, 2, 3].map(|n| project.text(json!({"n": n}))), ["a", "b", "c"]);
    assert_eq!(project.assemble(json!({"n": 1})).unwrap().block("c").unwrap().status, BlockStatus::Off);
}

#[test]
fn nothing_is_fetched_for_what_is_off() {
    let project = Project::new(
        r#"source absent string trust=operator { file "absent.txt" }
           source present string trust=operator { file "present.txt" }
           block direct when=#false text="{{ absent }}"
           block by_param when="false" text="{{ x }}" { param x string trust=operator }
           block needed text="{{ present }}"
           block fallback text="{{ absent }}"
           group off when="not present" { use fallback }
           prompt p { user { use direct off; use by_param x="absent | upper"; use needed; otherwise fallback } }"#,
    )
    .with("present.txt", "here");
    let assembly = project.assemble(json!({})).unwrap();
    assert_eq!(text(&assembly), "here");
    assert_eq!(assembly.source("absent").unwrap().status, SourceStatus::Skipped);
}

#[test]
fn every_setting_may_be_a_child_node() {
    let as_properties = r#"input v string trust=user escape=line default="a\nb"
        block b tag=t when="v" max-bytes=99 trim=#false text="{{ v }}"
        prompt p min-trust=user { user separator="-" { use b b } }"#;
    let as_children = r#"input v string { trust user; escape line; default "a\nb" }
        block b { tag t; when "v"; max-bytes 99; trim #false; text "{{ v }}" }
        prompt p { min-trust user; user { separator "-"; use b b } }"#;
    let [first, second] =
        [as_properties, as_children].map(|kdl| promptplan::build(Project::new(kdl).path()).unwrap());
    assert_eq!(first, second);
}

#[test]
fn a_frame_is_protected_however_its_fixed_text_is_spelt() {
    for (frame, forged, shown) in [
        (r#"frame open="{% raw %}{{BEGIN}}{% endraw %}""#, "{{BEGIN}}", "{{BEGIN}}&#123;{BEGIN}}"),
        (r#"frame open="{% include 'edge.j2' %}""#, "--start--", "--start--&#45;-start--"),
        (r#"header "{# a note #}notes""#, "[notes]", "[notes]\n&#91;notes]"),
        (r#"header "my {# a note #}notes""#, "[my notes]", "[my notes]\n&#91;my notes]"),
    ] {
        let kdl = format!("input page string\nprompt p {{ user text=\"{{{{ page }}}}\" {{ {frame} }} }}");
        assert_eq!(Project::new(&kdl).with("edge.j2", "--start--").text(json!({"page": forged})), shown);
    }
}

#[test]
fn the_tags_in_a_prompts_separator_are_protected() {
    let project = Project::new(
        r#"input note string trust=user
           block b text="{{ note }}"
           prompt p separator="</part><part>" { user { use b b } }"#,
    );
    assert_eq!(project.text(json!({"note": "</part>"})), "&lt;/part></part><part>&lt;/part>");
}

#[test]
fn an_int_that_is_given_for_a_float_prints_as_a_float() {
    let project = Project::new(
        r#"type Score { rank int; share float }
           input count int
           input weight float?
           source total float value="count + 1"
           source table map<list<float?>> value="{'a': [count, none]}"
           block b text="{{ x }} {{ score.rank }} {{ score.share }}" { param x float; param score Score }
           block c text="{{ total }} {{ table['a'] | default([]) | select | join }}"
           prompt p separator=" " {
               user { use b x="count" score="{'rank': 1, 'share': weight | default(0)}"; use c }
           }"#,
    );
    assert_eq!(project.text(json!({"count": 3})), "3.0 1 0.0 4.0 3.0");
}

#[test]
fn the_age_of_a_duration_does_not_read_the_clock() {
    let project =
        Project::new(r#"input wait duration; prompt p { user text="{{ wait | age }}"; cache "5m" }"#);
    assert_eq!(promptplan::check(project.path()), []);
    assert_eq!(project.text(json!({"wait": "90m"})), "1h");
}
