//! Breaking a match by changing one character of it.

use std::borrow::Cow;
use std::ops::Range;

use super::scan::KeyMatch;
use super::tainted_text::{TaintedText, ValueEncoding};

const MASK: char = char::REPLACEMENT_CHARACTER;

/// The kind of replacement for a character.
#[derive(Clone, Copy)]
pub(super) enum EditStyle {
    /// An entity, or an escape in JSON. Nothing is lost.
    Escape,
    /// The same, but an entity is a number with this many leading zeros, to differ from those that the text has.
    Padded(u8),
    /// U+FFFD, for keys that an entity or escape would itself spell.
    Mask,
}

/// The replacement of one character. An edit holds no string, since a text may need an edit every few bytes.
pub(super) struct CharEdit {
    start: usize,
    length: u8,
    replacement: Replacement,
    pub replaced: char,
}

#[derive(Clone, Copy)]
enum Replacement {
    Entity,
    PaddedEntity(u8),
    JsonEscape,
    Mask,
    SpaceBefore,
    SpaceAfter,
}

impl CharEdit {
    fn end(&self) -> usize {
        self.start + usize::from(self.length)
    }

    pub fn text(&self) -> Cow<'static, str> {
        match (self.replacement, self.replaced) {
            (Replacement::Entity, '<') => "&lt;".into(),
            (Replacement::Entity, c) => decimal_entity(c).into(),
            (Replacement::PaddedEntity(zeros), c) => {
                format!("&#{}{};", "0".repeat(zeros.into()), u32::from(c)).into()
            }
            (Replacement::JsonEscape, c) => json_escape(c).into(),
            (Replacement::Mask, _) => MASK.to_string().into(),
            (Replacement::SpaceBefore, c) => format!(" {c}").into(),
            (Replacement::SpaceAfter, c) => format!("{c} ").into(),
        }
    }
}

/// A byte's origin and role, which decide how the byte may be changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ByteKind {
    Trusted,
    /// Trusted, but next to the byte before it only because a value between them is empty.
    Seam,
    Text,
    /// A character that stands for itself in a JSON string.
    InString,
    /// The backslash of a two-character escape, such as `\n`.
    Backslash,
    /// The second character of such an escape.
    Escaped,
    /// A bracket, brace, comma or colon of the JSON itself.
    Punctuation,
    /// JSON that has no other spelling: a number, a keyword, a quotation mark or a `\uXXXX` escape.
    Unescapable,
}

/// One edit for each match, in order and disjoint. Matches that overlap may share an edit.
pub(super) fn choose(
    tainted: &TaintedText,
    matches: impl Iterator<Item = KeyMatch>,
    style: EditStyle,
) -> Vec<CharEdit> {
    let mut matches = matches.peekable();
    if matches.peek().is_none() {
        return Vec::new();
    }
    let editor = EditChooser { text: tainted.as_str(), byte_kinds: byte_kinds(tainted), style };
    let live = matches.filter(|found| !editor.is_harmless(found));
    let mut edits: Vec<_> = live.filter_map(|found| editor.edit(&found.range)).collect();
    // A stable sort takes memory, and the edits nearly always come in order.
    if !edits.is_sorted_by_key(|edit| edit.start) {
        edits.sort_by_key(|edit| edit.start);
    }
    edits.dedup_by(|later, earlier| later.start < earlier.end());
    edits
}

/// Applies edits that were chosen for the concatenation of `parts`.
pub(super) fn apply_edits(mut edits: &[CharEdit], parts: &mut [TaintedText]) {
    let mut start = 0;
    for part in parts {
        let end = start + part.len();
        let (own, later) = edits.split_at(edits.partition_point(|edit| edit.start < end));
        part.replace(own.iter().map(|edit| (edit.start - start..edit.end() - start, edit.text())));
        part.counts.escapes += own.len();
        edits = later;
        start = end;
    }
}

pub(crate) fn decimal_entity(c: char) -> String {
    format!("&#{};", u32::from(c))
}

pub(crate) fn json_escape(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

struct EditChooser<'a> {
    text: &'a str,
    byte_kinds: Vec<ByteKind>,
    style: EditStyle,
}

impl EditChooser<'_> {
    /// Whether a match only has the shape of a label. That is true of a JSON array, and of a label that is
    /// already broken after the author's own bracket, such as `[&#90;ED]`.
    fn is_harmless(&self, found: &KeyMatch) -> bool {
        let is_replaced = |(at, c): (usize, char)| c == MASK || self.text[at..].starts_with("&#");
        let supplied = || self.supplied(&found.range);
        // An edit passes over JSON that has no other spelling, so the break may be further in.
        let respelt = || supplied().find(|&(at, c)| self.respell(at, c).is_some());
        found.by_shape
            && (self.kind_at(found.range.start) == ByteKind::Punctuation
                || supplied().next().is_some_and(is_replaced)
                || respelt().is_some_and(is_replaced))
    }

    fn edit(&self, key: &Range<usize>) -> Option<CharEdit> {
        self.supplied(key)
            .find_map(|(at, c)| self.respell(at, c))
            .or_else(|| self.supplied(key).find_map(|(at, c)| self.space_out(at, c, key)))
            // This breaks the JSON, which matters less than the guard's invariant.
            .or_else(|| self.supplied(key).next().map(|(at, c)| self.entity(at, c)))
    }

    /// The characters of `key` that may be changed. Invariant: never empty if `has_value_in(key)` holds.
    fn supplied(&self, key: &Range<usize>) -> impl Iterator<Item = (usize, char)> {
        let chars = self.text[key.clone()].char_indices().map(|(offset, c)| (key.start + offset, c));
        chars.filter(|&(at, _)| match self.kind_at(at) {
            ByteKind::Trusted => false,
            ByteKind::Seam => at > key.start,
            _ => true,
        })
    }

    /// Writes the same character in another way.
    fn respell(&self, at: usize, c: char) -> Option<CharEdit> {
        let (range, c) = match self.kind_at(at) {
            ByteKind::Text | ByteKind::Seam => return Some(self.entity(at, c)),
            ByteKind::InString => (at..at + c.len_utf8(), c),
            ByteKind::Backslash => (at..at + 2, unescape(*self.text.as_bytes().get(at + 1)?)?),
            ByteKind::Escaped => (at - 1..at + 1, unescape(*self.text.as_bytes().get(at)?)?),
            ByteKind::Trusted | ByteKind::Punctuation | ByteKind::Unescapable => return None,
        };
        Some(self.styled(range, c, Replacement::JsonEscape))
    }

    /// Splits the key with a space, which JSON allows on either side of its punctuation.
    fn space_out(&self, at: usize, c: char, key: &Range<usize>) -> Option<CharEdit> {
        let fits = self.kind_at(at) == ByteKind::Punctuation
            && key.len() > 1
            && !matches!(self.style, EditStyle::Mask);
        let replacement = if at == key.start { Replacement::SpaceAfter } else { Replacement::SpaceBefore };
        fits.then_some(CharEdit { start: at, length: 1, replacement, replaced: c })
    }

    fn entity(&self, at: usize, c: char) -> CharEdit {
        self.styled(at..at + c.len_utf8(), c, Replacement::Entity)
    }

    /// `range` is one character, or a two-character escape.
    fn styled(&self, range: Range<usize>, replaced: char, escape: Replacement) -> CharEdit {
        let replacement = match (self.style, escape) {
            (EditStyle::Padded(zeros), Replacement::Entity) => Replacement::PaddedEntity(zeros),
            (EditStyle::Escape | EditStyle::Padded(_), _) => escape,
            (EditStyle::Mask, _) => Replacement::Mask,
        };
        CharEdit { start: range.start, length: range.len() as u8, replacement, replaced }
    }

    fn kind_at(&self, at: usize) -> ByteKind {
        self.byte_kinds.get(at).copied().unwrap_or(ByteKind::Trusted)
    }
}

fn byte_kinds(tainted: &TaintedText) -> Vec<ByteKind> {
    let mut byte_kinds = Vec::with_capacity(tainted.len());
    let mut values = tainted.values().iter().peekable();
    while let Some(value) = values.next() {
        byte_kinds.resize(value.range.start, ByteKind::Trusted);
        match value.encoding {
            ValueEncoding::Text => byte_kinds.resize(value.range.end, ByteKind::Text),
            ValueEncoding::Json => {
                push_json_kinds(&mut byte_kinds, tainted.as_str()[value.range.clone()].as_bytes())
            }
        }
        if value.range.is_empty() && values.peek().is_none_or(|next| next.range.start > value.range.end) {
            byte_kinds.push(ByteKind::Seam);
        }
    }
    byte_kinds
}

fn push_json_kinds(byte_kinds: &mut Vec<ByteKind>, mut json: &[u8]) {
    let mut in_string = false;
    loop {
        let token: &[ByteKind] = match json {
            [] => return,
            [b'"', ..] => {
                in_string = !in_string;
                &[ByteKind::Unescapable]
            }
            [b'[' | b']' | b'{' | b'}' | b',' | b':', ..] if !in_string => &[ByteKind::Punctuation],
            _ if !in_string => &[ByteKind::Unescapable],
            [b'\\', b'u', _, _, _, _, ..] => &[ByteKind::Unescapable; 6],
            [b'\\', letter, ..] if unescape(*letter).is_some() => &[ByteKind::Backslash, ByteKind::Escaped],
            _ => &[ByteKind::InString],
        };
        byte_kinds.extend(token);
        json = json.split_at(token.len()).1;
    }
}

/// The character that a backslash and `letter` stand for in JSON.
fn unescape(letter: u8) -> Option<char> {
    match letter {
        b'"' | b'\\' | b'/' => Some(char::from(letter)),
        b'b' => Some('\u{8}'),
        b'f' => Some('\u{C}'),
        b'n' => Some('\n'),
        b'r' => Some('\r'),
        b't' => Some('\t'),
        _ => None,
    }
}
