//! In these tests `«…»` marks a value and `⟦…⟧` a JSON value. All else is trusted.

#[cfg(feature = "compiler")]
mod discover;
mod matching;
mod properties;
mod text;

use super::{Encoding, End, Guard, TaintedText};
use crate::plan::{Delimiters, Key};

/// `<name` is a tag, `[…` is a label and anything else is a literal.
fn delimiters(keys: &[&str]) -> Delimiters {
    let key = |&text: &&str| match text.strip_prefix('<') {
        Some(name) if !name.starts_with('<') => Key::Tag(name.into()),
        _ if text.starts_with('[') => Key::Label(text.into()),
        _ => Key::Literal(text.into()),
    };
    Delimiters { keys: keys.iter().map(key).collect(), ..Delimiters::default() }
}

fn guard(keys: &[&str]) -> Guard {
    Guard::new(&delimiters(keys))
}

fn marked(notation: &str) -> TaintedText {
    let mut marked = TaintedText::default();
    for piece in notation.split_inclusive(['«', '»', '⟦', '⟧']) {
        if let Some(value) = piece.strip_suffix('»') {
            marked.push_value(value, Encoding::Text);
        } else if let Some(json) = piece.strip_suffix('⟧') {
            marked.push_value(json, Encoding::Json);
        } else {
            marked.push_trusted(piece.trim_end_matches(['«', '⟦']));
        }
    }
    marked
}

fn notation(marked: &TaintedText) -> String {
    let mut text = marked.as_str().to_owned();
    for value in marked.values().iter().rev() {
        let (open, close) = if value.encoding == Encoding::Text { ('«', '»') } else { ('⟦', '⟧') };
        text.insert(value.range.end, close);
        text.insert(value.range.start, open);
    }
    text
}

/// Checks each input against its output, and that a second pass changes nothing.
#[track_caller]
fn check_at(end: End, guard: &Guard, cases: &[(&str, &str)]) {
    for (input, output) in cases {
        let mut text = marked(input);
        let count = guard.neutralise(&mut text, end).unwrap();
        assert_eq!(notation(&text), *output);
        assert_eq!(count == 0, input == output, "count for {input:?}");
        assert_eq!(guard.neutralise(&mut text, end).unwrap(), 0, "second pass over {input:?}");
    }
}

#[track_caller]
fn check(guard: &Guard, cases: &[(&str, &str)]) {
    check_at(End::Line, guard, cases);
}

#[track_caller]
fn unchanged(guard: &Guard, inputs: &[&str]) {
    inputs.iter().for_each(|input| check(guard, &[(input, input)]));
}
