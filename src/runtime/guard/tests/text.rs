use std::borrow::Cow;

use super::*;
use crate::plan::EscapeStep;
use crate::runtime::guard::{TooLarge, apply_rules, strip_tag_characters};
use crate::runtime::limits::PROMPT_BYTES;

fn replace(from: &str, to: &str) -> EscapeStep {
    EscapeStep::Replace { from: from.into(), to: to.into() }
}

#[test]
fn steps() {
    let cases = [
        (vec![EscapeStep::Line], "a\r\n\u{B}\u{C}\u{85}b\u{2028}\u{2029}\tc", "a b \tc"),
        (vec![EscapeStep::Quote], "a\r\nb\r\u{2028}c\n", "> a\r\n> b\r> \u{2028}> c\n> "),
        (vec![EscapeStep::Quote], "", ""),
        (vec![EscapeStep::Xml], "&<>\"'é", "&amp;&lt;&gt;&quot;&apos;é"),
        (vec![EscapeStep::Lt], "<a>", "\\u003ca>"),
        (vec![EscapeStep::Datamark], " a \n\u{A0}b", "^a^b"),
        (vec![EscapeStep::Brackets], "[a］【b】", "&#91;a&#65341;【b】"),
        (vec![replace("a", "aa"), replace("", "x"), EscapeStep::Quote], "aba", "> aabaa"),
    ];
    for (steps, input, output) in cases {
        assert_eq!(apply_rules(&steps, input).unwrap(), output);
    }
}

#[test]
fn unchanged_text_is_borrowed() {
    assert!(matches!(
        apply_rules(&[EscapeStep::Line, EscapeStep::Xml, replace("x", "y")], "a b"),
        Ok(Cow::Borrowed(_))
    ));
}

#[test]
fn growth_is_bounded() {
    let steps = [replace("a", &"b".repeat(PROMPT_BYTES / 64))];
    assert_eq!(apply_rules(&steps, &"a".repeat(65)), Err(TooLarge));
}

#[test]
fn tag_characters() {
    let wales = "\u{1F3F4}\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}";
    assert_eq!(
        strip_tag_characters(&format!("a\u{E0041}{wales}\u{E0042}\u{E0100}")),
        format!("a{wales}\u{E0100}")
    );
    assert_eq!(tainted("«\u{1F3F4}\u{E0068}\u{E0069}\u{E007F}»").as_str(), "\u{1F3F4}");
    assert_eq!(tainted("⟦\"\u{E0041}\"⟧").into_string(), r#""\udb40\udc41""#);
}

#[test]
fn trim_and_append_keep_the_values_in_place() {
    for (input, output) in [(" \n«\r\n  a» b «c \n» ", "«  a» b «c»"), (" «a»", " «a»"), ("\n« »\n", "«»")]
    {
        let mut text = tainted(input);
        text.trim(None);
        assert_eq!(text.is_empty(), output == "«»");
        let mut whole = tainted("«x»-");
        whole.append(&text);
        assert_eq!(notation(&whole), format!("«x»-{output}"));
    }
}
