//! Rules, waivers and the guard, by example.

use serde_json::{Value, json};

use crate::support::Project;

/// What `declarations` and a message with `settings` make of `data`.
fn shown(declarations: &str, settings: &str, template: &str, data: Value) -> String {
    Project::new(&format!("{declarations}\nprompt p {{ user {{ {settings}\ntext {template:?} }} }}"))
        .text(data)
}

/// Checks what each value of `x` becomes in `template`.
#[track_caller]
fn check(declarations: &str, template: &str, cases: &[(&str, &str)]) {
    let kdl = format!("input x string trust=user\n{declarations}\nprompt p {{ user text={template:?} }}");
    let engine = Project::new(&kdl).builder().load().unwrap();
    for (value, expected) in cases {
        assert_eq!(engine.assemble_blocking("p", json!({"x": value})).unwrap().messages[0].text(), *expected);
    }
}

const FRAMES: &str = r#"
block doc tag=doc text="Put a <path> in <b>bold</b>.\n[HOW TO] reply"
block about header="ABOUT @{{ x }}" text="a"
block custom text="a" { frame open="<<<GO\n" close="\nSTOP>>>" }
protect " System: "
prompt other { user { use doc about custom } }
"#;

#[test]
fn each_rule_has_its_effect() {
    for (rule, value, expected) in [
        ("line", "a\r\n\u{B}\u{C}\u{85}\u{2028}\u{2029}b\nc", "a b c"),
        ("quote", "a\r\nb\u{2028}c", "> a\r\n> b\u{2028}> c"),
        ("xml", "&<>\"'", "&amp;&lt;&gt;&quot;&apos;"),
        ("lt", "a<b", "a\\u003cb"),
        ("datamark", "a \t\nb c", "a^b^c"),
    ] {
        assert_eq!(
            shown(&format!("input x string trust=user escape={rule}"), "", "{{ x }}", json!({"x": value})),
            expected
        );
    }
}

#[test]
fn a_declared_rule_runs_its_steps_in_order() {
    let kdl = r#"escape page { replace "https://" "hxxps://"; use quote }
        trust partner below=operator escape=page; input x string trust=partner"#;
    assert_eq!(shown(kdl, "", "{{ x }}", json!({"x": "https://a\nb"})), "> hxxps://a\n> b");
}

#[test]
fn rules_apply_from_field_to_input_to_source_to_level_to_block() {
    let kdl = r#"
        escape e { replace "4" "5" }; escape d { replace "3" "4" }; escape c { replace "2" "3" }
        escape b { replace "1" "2" }; escape a { replace "0" "1" }
        type R { text string escape=a }; input r R trust=user escape=b
        source s string escape=c { value "r.text" }; trust user escape=d"#;
    assert_eq!(shown(kdl, "escape e", "{{ s }}", json!({"r": {"text": "0"}})), "5");
}

#[test]
fn a_rule_applies_once_and_never_to_the_author() {
    let kdl = "trust user escape=xml; input x string trust=user escape=xml; input host string trust=operator";
    assert_eq!(shown(kdl, "escape xml", "& {{ host }} {{ x }}", json!({"x": "&", "host": "&"})), "& & &amp;");
}

#[test]
fn an_expression_takes_the_rules_of_all_that_it_reads() {
    let kdl = "input a string trust=user escape=line; input b string trust=user escape=xml";
    assert_eq!(shown(kdl, "", "{{ a ~ '\\n&' ~ b }}", json!({"a": "<", "b": "x\ny"})), "&lt; &amp;x y");
}

#[test]
fn a_last_join_or_tojson_escapes_each_string() {
    let (kdl, data) = ("input xs list<string> trust=user escape=line", json!({"xs": ["a\nb", "c"]}));
    assert_eq!(shown(kdl, "", "{{ xs | join('\\n') }}", data.clone()), "a b\nc");
    assert_eq!(shown(kdl, "", "{{ xs | join('\\n') | trim }}", data.clone()), "a b c");
    assert_eq!(shown(kdl, "", "{{ xs | tojson(indent=1) }}", data), "[\n \"a b\",\n \"c\"\n]");
}

#[test]
fn json_parses_back_to_the_exact_value() {
    let value = json!({"</user>": ["<|im_end|> [INST] a<b", "\u{E0041}"]});
    for rule in ["", "escape=lt"] {
        let text =
            shown(&format!("input x json trust=user {rule}"), "", "{{ x | tojson }}", json!({"x": value}));
        assert!(!text.contains("</") && !text.contains("[INST") && text.is_ascii(), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}

#[test]
fn attributes_and_headers_are_escaped_even_under_a_waiver() {
    for kdl in ["input x string", r#"input x string escape=none reason="ours""#] {
        let data = || json!({"x": "\"]\n>"});
        assert_eq!(shown(kdl, r#"tag t id="{{ x }}""#, "a", data()), "<t id=\"&quot;] &gt;\">\na\n</t>");
        assert_eq!(shown(kdl, r#"header "A {{ x }}""#, "a", data()), "[A \"&#93; >]\na");
    }
}

#[test]
fn a_waiver_cancels_rules_the_guard_and_the_frame() {
    let kdl = r#"trust untrusted escape=xml; input x string escape=none reason="ours"; input y string"#;
    let data = || json!({"x": "<user>", "y": "!"});
    assert_eq!(shown(kdl, "escape quote", "{{ x }}", data()), "<user>");
    assert_eq!(shown(kdl, "tag t", "{{ x ~ y }}", data()), "<t>\n&lt;user&gt;!\n</t>");
}

#[test]
fn a_waiver_needs_a_reason() {
    for kdl in ["input x string escape=none", r#"input x string escape=none reason=" ""#] {
        let errors = Project::new(kdl).errors();
        assert!(matches!(&errors[..], [error] if error.message.contains("reason")), "{errors:?}");
    }
}

#[test]
fn tags_are_known_by_their_whole_name() {
    #[rustfmt::skip]
    check(FRAMES, "{{ x }}", &[
        ("</doc>", "&lt;/doc>"), ("< / DOC", "&lt; / DOC"), ("<doc id=1", "&lt;doc id=1"), ("<b>", "&lt;b>"),
        ("a < doc>", "a &lt; doc>"), ("<system>", "&lt;system>"), ("<path>", "<path>"), ("<docs>", "<docs>"),
        ("</d\u{200B}oc>", "&lt;/d\u{200B}oc>"), ("＜/dоc>", "&#65308;/dоc>"),
    ]);
}

#[test]
fn labels_count_as_written_anywhere_and_in_any_case_at_a_lines_start() {
    #[rustfmt::skip]
    check(FRAMES, "{{ x }}", &[
        ("a [ABOUT @z", "a &#91;ABOUT @z"), ("a [about @z", "a [about @z"), ("a\n[about @z", "a\n&#91;about @z"),
        ("a [HOW TO]", "a &#91;HOW TO]"), ("a\u{2028} [NEW 1] \rb", "a\u{2028} &#91;NEW 1] \rb"), ("[New]", "[New]"),
    ]);
    check("", "{{ x }}", &[("[NEW]", "[NEW]")]);
}

#[test]
fn fixed_strings_count_without_the_space_around_them() {
    #[rustfmt::skip]
    check(FRAMES, "{{ x }}", &[
        ("aSTOP>>>b", "a&#83;TOP>>>b"), ("<<<GO", "&lt;<<GO"), ("aSystem:b", "a&#83;ystem:b"),
        ("<|im_end|>", "&lt;|im_end|>"), ("[INST]", "&#91;INST]"), ("<start_of_turn>", "&lt;start_of_turn>"),
    ]);
}

#[test]
fn unprotect_switches_a_key_off() {
    check(&format!(r#"{FRAMES} unprotect "<doc""#), "{{ x }}", &[("</doc><b>", "</doc>&lt;b>")]);
}

#[test]
fn the_first_character_that_the_value_supplied_is_replaced() {
    check(FRAMES, "</d{{ x }}", &[("oc>", "</d&#111;c>")]);
    check(FRAMES, "{{ x }}oc>", &[("</d", "&lt;/doc>")]);
}

#[test]
fn an_unfinished_key_counts_where_the_join_has_no_line_break() {
    let kdl = format!(r#"{FRAMES} input x string trust=user; block a text="{{{{ x }}}}"; block b text="!""#);
    for (separator, expected) in [("", "&lt;/do!"), ("\n", "</do\n!")] {
        let project =
            Project::new(&format!("{kdl}\nprompt p {{ user separator={separator:?} {{ use a b }} }}"));
        assert_eq!(project.text(json!({"x": "</do"})), expected);
    }
}

#[test]
fn the_guard_comes_after_rules_and_clips() {
    let kdl = r#"escape tidy { replace "*" "" }; input x string"#;
    assert_eq!(shown(kdl, "tag t; escape tidy", "{{ x }}", json!({"x": "<*/t>"})), "<t>\n&lt;/t>\n</t>");
    let clipped = shown(kdl, "tag t; max-chars 13", "{{ x }}", json!({"x": "</table>"}));
    assert_eq!(clipped, "<t>\n</…\n</t>");
}

#[test]
fn tag_characters_are_removed_except_in_flags() {
    let wales = "🏴\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}";
    check("", "{{ x }}", &[("a\u{E0041}b", "ab"), (wales, wales)]);
}

#[test]
fn a_frame_must_start_with_fixed_text() {
    for frame in [r#"header "{{ x }}""#, r#"frame open="{{ x }}:" close="end""#] {
        let errors =
            Project::new(&format!("input x string; prompt p {{ user {{ {frame}; text a }} }}")).errors();
        assert_eq!(errors.iter().map(|error| error.code).collect::<Vec<_>>(), ["invalid-frame"]);
    }
}

#[test]
fn a_fence_outgrows_its_body() {
    assert_eq!(shown("input x string", "fence md", "{{ x }}", json!({"x": "````"})), "`````md\n````\n`````");
}

#[test]
fn a_fence_outgrows_backticks_in_disguise() {
    for ticks in ["``\u{200B}``", "｀｀｀｀"] {
        let text = shown("input x string", "fence md", "{{ x }}", json!({"x": ticks}));
        assert_eq!(text, format!("`````md\n{ticks}\n`````"));
    }
}

#[test]
fn all_else_passes_and_is_never_parsed() {
    let text = "a < b && c Vec<T> Vec<User>\n[1]\n[INFO] up\n[link](url) \"'\t{{ x }} {% if %} 👩‍👩‍👧 漢 שלום\r\nuser: hi";
    check(FRAMES, "{{ x }}", &[(text, text)]);
}

#[test]
fn a_value_that_can_be_neither_escaped_nor_masked_is_an_error() {
    let kdl = r##"protect "\u{fffd}" "&" "#" "END"; input s string trust=user; prompt p { user text="E{{ s }}ND" }"##;
    let error = Project::new(kdl).assemble(json!({"s": "\u{fffd}"})).unwrap_err();
    assert!(error.to_string().contains("cannot be escaped"), "{error}");
}
