use super::{codes, one_line, parse, underlined};
use crate::compiler::diagnostic::Code;

#[test]
fn valid_text_gives_its_tree() {
    for (text, expected) in [
        ("", ""),
        ("a b k=1 k=2 { c; d #true #null }\ne", r#"a "b" k=1 k=2 { c; d #true #null }; e"#),
        ("a{b}", "a { b }"),
        ("a list<string> string? 'x y'", r#"a "list<string>" "string?" "'x" "y'""#),
        ("a /* x /* y */ */ 1 \\ // z\n  k = 2 // w", "a 1 k=2"),
        ("/-a { b }\nc /-1 2 /-k=3 /-{ d } { /-e; f } /-{ g }", "c 2 { f }"),
        ("a \"x\"/-1/-{ b }", r#"a "x""#),
        ("/-a (t)1e999", ""),
        ("a #\"\"\"\n  \"\n  \"\"\"# 1", r#"a "\"" 1"#),
        ("a 0xff -0o17 +0b11 1_000 1.5e3 #-inf", "a 255 -15 3 1000 1500.0 -inf"),
        ("a -170141183460469231731687303715884105728", "a -170141183460469231731687303715884105728"),
        ("a 0.5000000000000000000000000000000000000000000", "a 0.5"),
    ] {
        let document = parse(text);
        assert_eq!(document.diagnostics, [], "{text}");
        assert_eq!(document.unparsed, [] as [std::ops::Range<usize>; 0], "{text}");
        assert_eq!(one_line(&document.nodes), expected);
    }
}

#[test]
fn a_value_we_cannot_use_keeps_its_declaration() {
    for (text, expected) in [("(t)a", "a"), ("a k=(t)x", r#"a k="x""#), ("a 1e999 2", "a 1.0 2")] {
        let document = parse(text);
        assert_eq!(codes(&document), [Code::InvalidValue], "{text}");
        assert_eq!(one_line(&document.nodes), expected);
    }
}

#[test]
fn a_span_covers_the_value_alone() {
    let text = "é\n  \"a\" /* é */ k = \"v\" n=1_0 b=#true r=#\"x\"# t=(u8)0xf;";
    let node = &parse(text).nodes[1];
    let values: Vec<_> = node.props.iter().map(|(_, value)| underlined(text, value.span)).collect();
    assert_eq!(values, ["\"v\"", "1_0", "#true", "#\"x\"#", "0xf"]);
    assert_eq!(underlined(text, node.name.span()), "\"a\"");
    assert_eq!(underlined(text, node.props[0].0.span()), "k");
}
