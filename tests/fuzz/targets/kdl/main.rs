//! Exactly the valid KDL is accepted, and read as the `kdl` crate reads it, with true spans, and `fmt` keeps its meaning.

#![no_main]

mod grammar;

use kdl::{KdlDocument, KdlValue};
use promptplan::fuzzing::{self, Finding, Place, Word};
use promptplan_fuzz::Funnel;

static FUNNEL: Funnel<4> = Funnel::new(["texts", "valid", "compared with the crate", "compiled"]);

libfuzzer_sys::fuzz_target!(|written: &str| {
    FUNNEL.reach("texts");
    let text = written.replace("\r\n", "\n");
    let (words, mistakes) = fuzzing::parse_kdl(&text);
    assert_in_bounds(&text, &mistakes);
    words.iter().for_each(|word| assert_spans(&text, word));
    // Under these codes we also refuse valid KDL, such as type annotations.
    let is_ours = |mistake: &Finding| matches!(mistake.code, "invalid-value" | "curly-quote" | "limit");
    if !mistakes.iter().any(is_ours) {
        assert_eq!(mistakes.is_empty(), grammar::accepts(&text), "the grammar disagrees: {mistakes:?}");
    }
    if mistakes.is_empty() {
        FUNNEL.reach("valid");
        compare_with_the_crate(&text, &words);
        check_format(written, &words);
    }
    // The checker runs on whatever could be read, so it must take any tree.
    match fuzzing::build(std::slice::from_ref(&text)) {
        Ok(_) => FUNNEL.reach("compiled"),
        Err(errors) => assert_in_bounds(&text, &errors),
    }
});

fn assert_in_bounds(text: &str, findings: &[Finding]) {
    for finding in findings {
        assert!(finding.spans.iter().all(|(_, span)| text.get(span.clone()).is_some()), "{finding:?}");
        assert!(!finding.message.contains(['\n', '\r']), "a message has two lines: {finding:?}");
    }
}

/// Each span holds its word, and each character of a string lies where it or its escape was written.
fn assert_spans(text: &str, word: &Word) {
    let literal = &text[word.span.clone()];
    let KdlValue::String(string) = &word.value else {
        let is_one_word =
            !literal.is_empty() && !literal.contains(|c: char| c.is_whitespace() || "=;{}".contains(c));
        return assert!(is_one_word, "{word:?} is written {literal:?}");
    };
    let is_quoted = literal.trim_matches('#').starts_with('"') && literal.trim_matches('#').ends_with('"');
    assert!(is_quoted || literal == string, "{word:?} is written {literal:?}");
    let mut end = word.span.start;
    for (c, span) in string.chars().zip(&word.characters) {
        assert!(end <= span.start && span.end <= word.span.end, "{word:?} is out of order");
        assert!(spells(&text[span.clone()], c), "{c:?} of {word:?} is written {:?}", &text[span.clone()]);
        end = span.end;
    }
}

fn spells(written: &str, c: char) -> bool {
    const ESCAPES: [(&str, char); 8] = [
        ("\\n", '\n'),
        ("\\r", '\r'),
        ("\\t", '\t'),
        ("\\\\", '\\'),
        ("\\\"", '"'),
        ("\\b", '\u{8}'),
        ("\\f", '\u{C}'),
        ("\\s", ' '),
    ];
    const LINE_BREAKS: [&str; 7] = ["\r\n", "\r", "\u{B}", "\u{C}", "\u{85}", "\u{2028}", "\u{2029}"];
    let code = || u32::from_str_radix(written.strip_prefix("\\u{")?.strip_suffix('}')?, 16).ok();
    written.chars().eq([c])
        || ESCAPES.contains(&(written, c))
        || code() == Some(c.into())
        || (c == '\n' && LINE_BREAKS.contains(&written))
}

/// The crate reads the text as it was written, where it is given only an outline by our parser.
fn compare_with_the_crate(text: &str, words: &[Word]) {
    // Its time doubles with each nested slashdash.
    if text.matches("/-").count() <= 4
        && let Ok(document) = KdlDocument::parse_v2(text)
    {
        FUNNEL.reach("compared with the crate");
        let mut theirs = Vec::new();
        flatten(&document, 0, &mut theirs);
        assert_eq!(meaning(words.iter().map(|word| (word.place, &word.value))), meaning(theirs));
    }
}

fn flatten(document: &KdlDocument, depth: usize, words: &mut Vec<(Place, KdlValue)>) {
    for node in document.nodes() {
        words.push((Place::Name { depth }, node.name().value().into()));
        let args = node.entries().iter().filter(|entry| entry.name().is_none());
        words.extend(args.map(|entry| (Place::Argument, entry.value().clone())));
        for (key, value) in node.entries().iter().filter_map(|entry| Some((entry.name()?, entry.value()))) {
            words.extend([(Place::Key, key.value().into()), (Place::Value, value.clone())]);
        }
        node.children().into_iter().for_each(|children| flatten(children, depth + 1, words));
    }
}

/// As text, in which a NaN equals itself.
fn meaning(words: impl IntoIterator<Item = (Place, impl std::fmt::Debug)>) -> Vec<String> {
    words.into_iter().map(|word| format!("{word:?}")).collect()
}

fn check_format(written: &str, words: &[Word]) {
    let formatted = fuzzing::format_kdl(written).expect("valid KDL is formatted");
    assert_eq!(fuzzing::format_kdl(&formatted).unwrap(), formatted, "a second `fmt` changes the text");
    let (after, mistakes) = fuzzing::parse_kdl(&formatted.replace("\r\n", "\n"));
    assert!(mistakes.is_empty(), "{mistakes:?}");
    let [before, after] =
        [words, &after].map(|words| meaning(words.iter().map(|word| (word.place, &word.value))));
    assert_eq!(before, after);
    let ink = |text: &str| text.replace(|c: char| c.is_whitespace() || c == ';', "");
    assert_eq!(ink(written), ink(&formatted), "`fmt` changes more than space and semicolons");
}
