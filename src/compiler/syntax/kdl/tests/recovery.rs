use super::{one_line, parse, underlined};

#[test]
fn independent_errors_are_all_reported() {
    let text = "a ttl=5m trim=false {\n  file ./x.md\n  text \"\\d\"\n}\n# note\nb x=“y z” k=\nc";
    let document = parse(text);
    let marks: Vec<_> =
        document.diagnostics.iter().map(|diagnostic| underlined(text, diagnostic.span)).collect();
    assert_eq!(marks, ["5m", "false", "./x.md", "\\d", "#", "“y z”", "="]);
    assert_eq!(one_line(&document.nodes), "c");
}

#[test]
fn only_the_broken_declaration_is_left_out() {
    for (text, nodes, unparsed) in [
        ("a\nb {\n  c 5m\n}\nd", "a; d", "b {\n  c 5m\n}\n"),
        ("a; b true; c", "a; c", "b true;"),
        ("a\nb \"x\n  y\"\nc", "a; c", "b \"x\n  y\"\n"),
        ("a\n}\nb", "a; b", "}\n"),
        ("a\nb\n{\n  c\n}\nd", "a; d", "b\n{\n  c\n}\n"),
        ("a\nb\n  c\n  d\n}\ne", "a; e", "b\n  c\n  d\n}\n"),
        ("a\nb\n  k=1\nc", "a; c", "b\n  k=1\n"),
        ("a\nb \"x\nc \"y\"\nd", "a", "b \"x\nc \"y\"\nd"),
        ("a\nb {\nc\nd", "a", "b {\nc\nd"),
        ("a\n/* b\nc", "a", "/* b\nc"),
    ] {
        let document = parse(text);
        let left_out: Vec<_> = document.unparsed.iter().map(|range| &text[range.clone()]).collect();
        assert_eq!(document.diagnostics.len(), 1, "{text}");
        assert_eq!((one_line(&document.nodes).as_str(), left_out), (nodes, vec![unparsed]));
    }
}

#[test]
fn a_broken_head_does_not_take_its_neighbour_with_it() {
    assert_eq!(one_line(&parse("a\nb 5m\n{ c }\nd").nodes), "a; d");
    assert_eq!(one_line(&parse("a\nb 5m\n  k=1\nd").nodes), "a; d");
}
