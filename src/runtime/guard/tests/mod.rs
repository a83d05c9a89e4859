//! In these tests `«…»` marks a value and `⟦…⟧` a JSON value. All else is trusted.

#[cfg(feature = "compiler")]
mod discover;
mod enclosure;
mod matching;
mod properties;
mod text;

use super::{Guard, TaintedText, TextEnd, ValueEncoding};
use crate::plan::{Delimiters, ProtectedKey};

/// `<name` is a tag, `[…` is a label and anything else is a literal.
fn delimiters(keys: &[&str]) -> Delimiters {
    let key = |&text: &&str| match text.strip_prefix('<') {
        Some(name) if !name.starts_with('<') => ProtectedKey::Tag(name.into()),
        _ if text.starts_with('[') => ProtectedKey::Label(text.into()),
        _ => ProtectedKey::Literal(text.into()),
    };
    Delimiters { keys: keys.iter().map(key).collect(), ..Delimiters::default() }
}

fn guard(keys: &[&str]) -> Guard {
    Guard::new(&delimiters(keys))
}

fn tainted(notation: &str) -> TaintedText {
    let mut tainted = TaintedText::default();
    for piece in notation.split_inclusive(['«', '»', '⟦', '⟧']) {
        if let Some(value) = piece.strip_suffix('»') {
            tainted.push_value(value, ValueEncoding::Text);
        } else if let Some(json) = piece.strip_suffix('⟧') {
            tainted.push_value(json, ValueEncoding::Json);
        } else {
            tainted.push_trusted(piece.trim_end_matches(['«', '⟦']));
        }
    }
    tainted
}

fn notation(tainted: &TaintedText) -> String {
    let mut text = tainted.as_str().to_owned();
    for value in tainted.values().iter().rev() {
        let (open, close) = if value.encoding == ValueEncoding::Text { ('«', '»') } else { ('⟦', '⟧') };
        text.insert(value.range.end, close);
        text.insert(value.range.start, open);
    }
    text
}

/// Checks each input against its output, and that a second pass changes nothing.
#[track_caller]
fn check_at(end: TextEnd, guard: &Guard, cases: &[(&str, &str)]) {
    for (input, output) in cases {
        let mut text = tainted(input);
        let count = guard.neutralise(&mut text, end).unwrap();
        assert_eq!(notation(&text), *output);
        assert_eq!(count == 0, input == output, "count for {input:?}");
        assert_eq!(guard.neutralise(&mut text, end).unwrap(), 0, "second pass over {input:?}");
    }
}

#[track_caller]
fn check(guard: &Guard, cases: &[(&str, &str)]) {
    check_at(TextEnd::Line, guard, cases);
}

#[track_caller]
fn unchanged(guard: &Guard, inputs: &[&str]) {
    inputs.iter().for_each(|input| check(guard, &[(input, input)]));
}
