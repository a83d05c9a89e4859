//! After the guard, a reader finds no delimiter that a value supplies part of, and nothing else has changed.
//!
//! An input is `KEYS¶TEXT`, or a text alone for the usual keys. As in the guard's own tests, `«…»` is a value,
//! `⟦…⟧` is a JSON value and the rest is the author's. `¦` starts another text that is read with the one before.

#![no_main]

mod reader;

use std::sync::LazyLock;

use promptplan::fuzzing::{Guard, Pieces, Writer};
use promptplan_fuzz::Funnel;
use reader::Key;
use serde_json::{Value, json};

const USUAL_KEYS: &str = "<doc,<a-b,[NOW],[ABOUT ,END:";

static USUAL: LazyLock<Guard> = LazyLock::new(|| guard(&keys(USUAL_KEYS)));
static FUNNEL: Funnel<2> = Funnel::new(["texts", "changed"]);

libfuzzer_sys::fuzz_target!(|input: &str| {
    FUNNEL.reach("texts");
    let (own_keys, notation) = input.split_once('¶').map_or((None, input), |(keys, rest)| (Some(keys), rest));
    let keys = keys(own_keys.unwrap_or(USUAL_KEYS));
    let own = own_keys.map(|_| guard(&keys));
    let guard = own.as_ref().unwrap_or(&USUAL);
    let before: Vec<_> = notation.split('¦').map(pieces).collect();
    for is_open in [false, true] {
        let mut after = before.clone();
        let Some(count) = guard.neutralise(&mut after, is_open) else {
            // Only a key that holds the guard's own mask leaves it no way to write a value.
            assert!(
                own_keys.is_some_and(|keys| keys.contains(char::REPLACEMENT_CHARACTER)),
                "{before:?} is refused"
            );
            continue;
        };
        if count > 0 && !is_open {
            FUNNEL.reach("changed");
        }
        assert_eq!(reader::forgery(&after.concat(), &keys, own.is_none()), None, "in {after:?}");
        // Keys such as `&` or `#` are in every escape, and so cost text.
        if own.is_none() {
            assert_eq!(
                guard.neutralise(&mut after.clone(), is_open),
                Some(0),
                "a second pass changes {after:?}"
            );
            assert_nothing_is_lost(&before.concat(), &after.concat(), count);
        }
    }
    before.concat().iter().filter(|piece| piece.0 == Writer::JsonValue).for_each(assert_json_survives);
});

/// `<name` is a tag, `[…` is a label and anything else is a literal.
fn keys(list: &str) -> Vec<Key<'_>> {
    let key = |text| match str::strip_prefix(text, '<') {
        Some(name) if !name.starts_with('<') => Key::Tag(name),
        _ if text.starts_with('[') => Key::Label(text),
        _ => Key::Literal(text),
    };
    list.split(',').map(key).collect()
}

fn guard(keys: &[Key<'_>]) -> Guard {
    let written = keys.iter().map(|key| match key {
        Key::Tag(name) => json!({"tag": name}),
        Key::Label(label) => json!({"label": label}),
        Key::Literal(text) => json!({"literal": text}),
    });
    let any_label = keys.iter().any(|key| matches!(key, Key::Label(_)));
    Guard::new(json!({"keys": written.collect::<Value>(), "any_label": any_label, "unprotected": []}))
        .unwrap()
}

fn pieces(notation: &str) -> Pieces {
    let piece = |piece: &str| match (piece.strip_suffix('»'), piece.strip_suffix('⟧')) {
        (Some(value), _) => (Writer::Value, value.to_owned()),
        (_, Some(json)) => {
            (Writer::JsonValue, serde_json::from_str::<Value>(json).unwrap_or(json.into()).to_string())
        }
        _ => (Writer::Author, piece.trim_end_matches(['«', '⟦']).to_owned()),
    };
    notation.split_inclusive(['«', '»', '⟦', '⟧']).map(piece).collect()
}

fn assert_nothing_is_lost(before: &Pieces, after: &Pieces, count: usize) {
    let is_tag = |c| ('\u{E0000}'..='\u{E007F}').contains(&c);
    let visible = |text: &str| unescaped(text.replace(is_tag, "")).replace(is_tag, "");
    // The author's own character is escaped only where an empty value joins two halves of a key.
    let has_seam = after.iter().any(|(writer, text)| *writer == Writer::Value && text.is_empty());
    for ((writer, old), (_, new)) in before.iter().zip(after) {
        match writer {
            Writer::Author if !has_seam => assert_eq!(old, new),
            _ if count == 0 && !old.contains(is_tag) => assert_eq!(old, new),
            Writer::JsonValue => {}
            _ => assert_eq!(visible(old), visible(new)),
        }
    }
}

/// Decodes entities until none is left, as the text may have held some to start with.
fn unescaped(mut text: String) -> String {
    let first_entity = |text: &str| {
        text.match_indices('&').find_map(|(at, _)| {
            let (name, _) = text[at + 1..].split_once(';')?;
            let c = if name == "lt" { '<' } else { char::from_u32(name.strip_prefix('#')?.parse().ok()?)? };
            Some((at..at + name.len() + 2, c))
        })
    };
    while let Some((range, c)) = first_entity(&text) {
        text.replace_range(range, &c.to_string());
    }
    text
}

fn assert_json_survives(piece: &(Writer, String)) {
    let mut alone = [vec![piece.clone()]];
    USUAL.neutralise(&mut alone, false);
    let [old, new] = [piece, &alone[0][0]].map(|(_, json)| serde_json::from_str::<Value>(json).ok());
    assert_eq!(old, new, "{alone:?}");
}
