//! Breaking a match by changing one character of it.

use std::borrow::Cow;
use std::ops::Range;

use super::marked::{Encoding, TaintedText};
use super::scan::Match;

const MASK: char = char::REPLACEMENT_CHARACTER;

/// What a character is replaced by.
#[derive(Clone, Copy)]
pub(super) enum Style {
    /// An entity, or an escape in JSON. Nothing is lost.
    Escape,
    /// U+FFFD, for keys that an entity or escape would itself spell.
    Mask,
}

/// It holds no text of its own, since a text may need an edit every few bytes.
pub(super) struct Edit {
    start: usize,
    length: u8,
    with: Replacement,
    replaced: char,
}

#[derive(Clone, Copy)]
enum Replacement {
    Entity,
    JsonEscape,
    Mask,
    SpaceBefore,
    SpaceAfter,
}

impl Edit {
    fn end(&self) -> usize {
        self.start + usize::from(self.length)
    }

    fn text(&self) -> Cow<'static, str> {
        match (self.with, self.replaced) {
            (Replacement::Entity, '<') => "&lt;".into(),
            (Replacement::Entity, c) => decimal_entity(c).into(),
            (Replacement::JsonEscape, c) => json_escape(c).into(),
            (Replacement::Mask, _) => MASK.to_string().into(),
            (Replacement::SpaceBefore, c) => format!(" {c}").into(),
            (Replacement::SpaceAfter, c) => format!("{c} ").into(),
        }
    }
}

/// Where a byte came from, which decides how it may be changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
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
    Rigid,
}

/// One edit for each match, in order and disjoint. Matches that overlap may share one.
pub(super) fn choose(marked: &TaintedText, matches: impl Iterator<Item = Match>, style: Style) -> Vec<Edit> {
    let mut matches = matches.peekable();
    if matches.peek().is_none() {
        return Vec::new();
    }
    let editor = Editor { text: marked.as_str(), sites: sites(marked), style };
    let live = matches.filter(|found| !editor.is_harmless(found));
    let mut edits: Vec<_> = live.filter_map(|found| editor.edit(&found.range)).collect();
    // A stable sort takes memory, and the edits nearly always come in order.
    if !edits.is_sorted_by_key(|edit| edit.start) {
        edits.sort_by_key(|edit| edit.start);
    }
    edits.dedup_by(|later, earlier| later.start < earlier.end());
    edits
}

/// Makes edits that were chosen for the concatenation of `parts`.
pub(super) fn make(mut edits: &[Edit], parts: &mut [TaintedText]) {
    let mut start = 0;
    for part in parts {
        let end = start + part.len();
        let (own, later) = edits.split_at(edits.partition_point(|edit| edit.start < end));
        part.replace(own.iter().map(|edit| (edit.start - start..edit.end() - start, edit.text())));
        (edits, start) = (later, end);
    }
}

pub(crate) fn decimal_entity(c: char) -> String {
    format!("&#{};", u32::from(c))
}

pub(crate) fn json_escape(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

struct Editor<'a> {
    text: &'a str,
    sites: Vec<Site>,
    style: Style,
}

impl Editor<'_> {
    /// Two things have the shape of a label and are not one: a JSON array, and a label that is already
    /// broken after the author's own bracket, such as `[&#90;ED]`.
    fn is_harmless(&self, found: &Match) -> bool {
        let is_replaced = |(at, c): (usize, char)| c == MASK || self.text[at..].starts_with("&#");
        let supplied = || self.supplied(&found.range);
        // An edit passes over JSON that has no other spelling, so the break may be further in.
        let respelt = || supplied().find(|&(at, c)| self.respell(at, c).is_some());
        found.by_shape
            && (self.site(found.range.start) == Site::Punctuation
                || supplied().next().is_some_and(is_replaced)
                || respelt().is_some_and(is_replaced))
    }

    fn edit(&self, key: &Range<usize>) -> Option<Edit> {
        self.supplied(key)
            .find_map(|(at, c)| self.respell(at, c))
            .or_else(|| self.supplied(key).find_map(|(at, c)| self.space_out(at, c, key)))
            // This breaks the JSON, which matters less than the promise.
            .or_else(|| self.supplied(key).next().map(|(at, c)| self.entity(at, c)))
    }

    /// The characters of `key` that may be changed. Invariant: there is one if `TaintedText::has_value_in` it.
    fn supplied(&self, key: &Range<usize>) -> impl Iterator<Item = (usize, char)> {
        let chars = self.text[key.clone()].char_indices().map(|(offset, c)| (key.start + offset, c));
        chars.filter(|&(at, _)| match self.site(at) {
            Site::Trusted => false,
            Site::Seam => at > key.start,
            _ => true,
        })
    }

    /// Writes the same character in another way.
    fn respell(&self, at: usize, c: char) -> Option<Edit> {
        let (range, c) = match self.site(at) {
            Site::Text | Site::Seam => return Some(self.entity(at, c)),
            Site::InString => (at..at + c.len_utf8(), c),
            Site::Backslash => (at..at + 2, unescape(*self.text.as_bytes().get(at + 1)?)?),
            Site::Escaped => (at - 1..at + 1, unescape(*self.text.as_bytes().get(at)?)?),
            Site::Trusted | Site::Punctuation | Site::Rigid => return None,
        };
        Some(self.styled(range, c, Replacement::JsonEscape))
    }

    /// Splits the key with a space, which JSON allows on either side of its punctuation.
    fn space_out(&self, at: usize, c: char, key: &Range<usize>) -> Option<Edit> {
        let fits = self.site(at) == Site::Punctuation && key.len() > 1 && matches!(self.style, Style::Escape);
        let with = if at == key.start { Replacement::SpaceAfter } else { Replacement::SpaceBefore };
        fits.then_some(Edit { start: at, length: 1, with, replaced: c })
    }

    fn entity(&self, at: usize, c: char) -> Edit {
        self.styled(at..at + c.len_utf8(), c, Replacement::Entity)
    }

    /// `range` is one character, or a two-character escape.
    fn styled(&self, range: Range<usize>, replaced: char, escape: Replacement) -> Edit {
        let with = match self.style {
            Style::Escape => escape,
            Style::Mask => Replacement::Mask,
        };
        Edit { start: range.start, length: range.len() as u8, with, replaced }
    }

    fn site(&self, at: usize) -> Site {
        self.sites.get(at).copied().unwrap_or(Site::Trusted)
    }
}

/// The site of each byte.
fn sites(marked: &TaintedText) -> Vec<Site> {
    let mut sites = Vec::with_capacity(marked.len());
    let mut values = marked.values().iter().peekable();
    while let Some(value) = values.next() {
        sites.resize(value.range.start, Site::Trusted);
        match value.encoding {
            Encoding::Text => sites.resize(value.range.end, Site::Text),
            Encoding::Json => push_json_sites(&mut sites, marked.as_str()[value.range.clone()].as_bytes()),
        }
        if value.range.is_empty() && values.peek().is_none_or(|next| next.range.start > value.range.end) {
            sites.push(Site::Seam);
        }
    }
    sites
}

fn push_json_sites(sites: &mut Vec<Site>, mut json: &[u8]) {
    let mut in_string = false;
    loop {
        let token: &[Site] = match json {
            [] => return,
            [b'"', ..] => {
                in_string = !in_string;
                &[Site::Rigid]
            }
            [b'[' | b']' | b'{' | b'}' | b',' | b':', ..] if !in_string => &[Site::Punctuation],
            _ if !in_string => &[Site::Rigid],
            [b'\\', b'u', _, _, _, _, ..] => &[Site::Rigid; 6],
            [b'\\', letter, ..] if unescape(*letter).is_some() => &[Site::Backslash, Site::Escaped],
            _ => &[Site::InString],
        };
        sites.extend(token);
        json = json.get(token.len()..).unwrap_or_default();
    }
}

/// What a backslash and `letter` stand for in JSON.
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
