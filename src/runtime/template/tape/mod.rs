//! The tape: a host's data as JSON, held in two flat buffers rather than a tree (as in simdjson).
//!
//! Data comes as anything that serialises, and is read once, against its types. Making a tree of it first, with an
//! allocation for each key and each value, would cost more than all the rest of an assembly.

mod deserialize;
mod serialize;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};

use serde_json::{Number, Value as Json};

use crate::runtime::limits::{DATA_MEMORY_FLOOR, DATA_MEMORY_RATIO, too_dense};
use crate::runtime::long_integers;

/// Values in the order in which JSON would write them, each key before its value.
#[derive(Clone, Default)]
pub(crate) struct Tape {
    nodes: Vec<TapeNode>,
    text: String,
}

/// A node is only twelve bytes, as JSON can spell a value in two. Numbers are byte arrays, to avoid padding.
#[derive(Clone, Copy, PartialEq)]
enum TapeNode {
    Null,
    Bool(bool),
    Unsigned([u8; 8]),
    Signed([u8; 8]),
    Float([u8; 8]),
    Text {
        start: u32,
        end: u32,
    },
    /// The digits of an integer past 64 bits.
    LongInteger {
        start: u32,
        end: u32,
    },
    List(ContainerSize),
    Object(ContainerSize),
}

#[derive(Clone, Copy, Default, PartialEq)]
struct ContainerSize {
    /// The number of a list's items, or of an object's entries.
    count: u32,
    /// The number of the container's descendants, whose nodes follow its own.
    nodes: u32,
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct TapeValue<'t> {
    /// The value's own node, and then its descendants.
    nodes: &'t [TapeNode],
    text: &'t str,
}

pub(crate) enum JsonView<'t> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'t str),
    List(TapeItems<'t>),
    Object(TapeEntries<'t>),
}

#[derive(Clone)]
pub(crate) struct TapeItems<'t> {
    rest: TapeValue<'t>,
    count: usize,
}

/// An object's entries. A key may come twice, and then the last counts, as it does in serde_json.
#[derive(Clone)]
pub(crate) struct TapeEntries<'t>(TapeItems<'t>);

impl Tape {
    pub fn empty_object() -> Tape {
        Tape { nodes: vec![TapeNode::Object(ContainerSize::default())], text: String::new() }
    }

    pub fn root(&self) -> TapeValue<'_> {
        TapeValue { nodes: &self.nodes, text: &self.text }
    }

    /// All the strings and keys, concatenated.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<'t> TapeValue<'t> {
    pub const NULL: TapeValue<'static> = TapeValue { nodes: &[], text: "" };

    #[inline]
    pub fn view(self) -> JsonView<'t> {
        let Some((node, nodes)) = self.nodes.split_first() else { return JsonView::Null };
        let rest = TapeValue { nodes, text: self.text };
        match node {
            TapeNode::Null => JsonView::Null,
            TapeNode::Bool(flag) => JsonView::Bool(*flag),
            TapeNode::Unsigned(bytes) => JsonView::Number(u64::from_ne_bytes(*bytes).into()),
            TapeNode::Signed(bytes) => JsonView::Number(i64::from_ne_bytes(*bytes).into()),
            TapeNode::Float(bytes) => {
                Number::from_f64(f64::from_ne_bytes(*bytes)).map_or(JsonView::Null, JsonView::Number)
            }
            TapeNode::LongInteger { start, end } => {
                // An integer beyond even a float's range is the largest float.
                let rounded =
                    self.text_between(*start, *end).parse().unwrap_or(f64::MAX).clamp(f64::MIN, f64::MAX);
                Number::from_f64(rounded).map_or(JsonView::Null, JsonView::Number)
            }
            TapeNode::Text { start, end } => JsonView::Text(self.text_between(*start, *end)),
            TapeNode::List(list) => JsonView::List(TapeItems { rest, count: list.count as usize }),
            TapeNode::Object(object) => {
                JsonView::Object(TapeEntries(TapeItems { rest, count: 2 * object.count as usize }))
            }
        }
    }

    #[inline]
    fn text_between(self, start: u32, end: u32) -> &'t str {
        let text = self.text.get(start as usize..end as usize);
        debug_assert!(text.is_some(), "a node's range is within its tape's text");
        text.unwrap_or_default()
    }

    pub fn is_null(self) -> bool {
        matches!(self.view(), JsonView::Null)
    }

    #[inline]
    pub fn as_str(self) -> Option<&'t str> {
        let TapeNode::Text { start, end } = self.nodes.first()? else { return None };
        Some(self.text_between(*start, *end))
    }

    /// The digits of an integer past 64 bits, which [`TapeValue::view`] rounds.
    pub fn as_long_integer(self) -> Option<&'t str> {
        let TapeNode::LongInteger { start, end } = self.nodes.first()? else { return None };
        Some(self.text_between(*start, *end))
    }

    /// The value at a JSON pointer (RFC 6901).
    #[cfg(feature = "http")]
    pub fn pointer(self, pointer: &str) -> Option<TapeValue<'t>> {
        pointer.split('/').skip(1).try_fold(self, |item, token| {
            let token = token.replace("~1", "/").replace("~0", "~");
            match item.view() {
                JsonView::Object(entries) => {
                    entries.filter(|(key, _)| *key == token).last().map(|(_, item)| item)
                }
                JsonView::List(mut items) => {
                    items.nth(token.parse().ok().filter(|at: &usize| at.to_string() == token)?)
                }
                _ => None,
            }
        })
    }

    /// The strings and keys in this value, and the digits of its long integers.
    fn texts(self) -> impl Iterator<Item = &'t str> {
        self.nodes.iter().filter_map(move |node| match *node {
            TapeNode::Text { start, end } | TapeNode::LongInteger { start, end } => {
                Some(self.text_between(start, end))
            }
            _ => None,
        })
    }

    /// The memory that [`TapeValue::to_tape`] would take.
    pub fn tape_bytes(self) -> usize {
        size_of_val(self.nodes) + self.texts().map(str::len).sum::<usize>()
    }

    /// A copy of this value alone.
    pub fn to_tape(self) -> Tape {
        let text = String::with_capacity(self.texts().map(str::len).sum());
        let mut tape = Tape { nodes: self.nodes.to_vec(), text };
        for node in &mut tape.nodes {
            if let TapeNode::Text { start, end } | TapeNode::LongInteger { start, end } = node {
                let text = self.text_between(*start, *end);
                *start = tape.text.len() as u32;
                tape.text.push_str(text);
                *end = tape.text.len() as u32;
            }
        }
        tape
    }

    /// The memory that decoding this value may take, beside the tape: a multiple of its size as compact JSON.
    pub fn memory_allowance(self) -> usize {
        let digits = |number: u64| number.checked_ilog10().unwrap_or(0) as usize + 1;
        let json_length = |node: &TapeNode| match *node {
            TapeNode::Null | TapeNode::Bool(_) | TapeNode::Float(_) => 4,
            TapeNode::Unsigned(bytes) => digits(u64::from_ne_bytes(bytes)),
            TapeNode::Signed(bytes) => digits(i64::from_ne_bytes(bytes).unsigned_abs()) + 1,
            TapeNode::Text { start, end } | TapeNode::LongInteger { start, end } => {
                (end - start) as usize + 2
            }
            TapeNode::List(_) | TapeNode::Object(_) => 1,
        };
        let json_bytes: usize = self.nodes.iter().map(|node| json_length(node) + 1).sum();
        (json_bytes * DATA_MEMORY_RATIO).saturating_sub(size_of_val(self.nodes)).max(DATA_MEMORY_FLOOR)
    }

    /// The memory that [`TapeValue::to_json`] would take, beside the text.
    pub fn tree_bytes(self) -> usize {
        let bytes = |node: &TapeNode| if matches!(node, TapeNode::Object(_)) { 256 } else { 96 };
        self.nodes.iter().map(bytes).sum()
    }

    /// [`TapeValue::to_json`], within the limit on memory. The error completes a sentence about the value.
    pub fn to_bounded_json(self) -> Result<Json, String> {
        if self.tree_bytes() > self.memory_allowance() { Err(too_dense()) } else { Ok(self.to_json()) }
    }

    /// A long integer becomes a marker, which a tape reads back as that integer.
    pub fn to_json(self) -> Json {
        match self.view() {
            JsonView::Number(_) if let Some(digits) = self.as_long_integer() => long_integers::marker(digits),
            JsonView::Null => Json::Null,
            JsonView::Bool(flag) => flag.into(),
            JsonView::Number(number) => number.into(),
            JsonView::Text(text) => text.into(),
            JsonView::List(items) => items.map(TapeValue::to_json).collect(),
            JsonView::Object(entries) => entries.map(|(key, item)| (key, item.to_json())).collect(),
        }
    }
}

/// Values are equal if they have the same JSON, with its keys in the same order, wherever on a tape they are.
impl PartialEq for TapeValue<'_> {
    fn eq(&self, other: &Self) -> bool {
        use TapeNode::{LongInteger, Text};
        let is_same = |nodes: (&TapeNode, &TapeNode)| match nodes {
            (&Text { start, end }, &Text { start: from, end: to })
            | (&LongInteger { start, end }, &LongInteger { start: from, end: to }) => {
                self.text_between(start, end) == other.text_between(from, to)
            }
            (own, other) => own == other,
        };
        self.nodes.len() == other.nodes.len() && self.nodes.iter().zip(other.nodes).all(is_same)
    }
}

impl Hash for TapeValue<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        for node in self.nodes {
            match *node {
                TapeNode::Text { start, end } | TapeNode::LongInteger { start, end } => {
                    hasher.write(self.text_between(start, end).as_bytes())
                }
                TapeNode::Unsigned(bytes) | TapeNode::Signed(bytes) | TapeNode::Float(bytes) => {
                    hasher.write(&bytes)
                }
                TapeNode::List(size) | TapeNode::Object(size) => hasher.write_u32(size.nodes),
                TapeNode::Bool(flag) => hasher.write_u8(flag.into()),
                TapeNode::Null => {}
            }
        }
    }
}

impl<'t> Iterator for TapeItems<'t> {
    type Item = TapeValue<'t>;

    #[inline]
    fn next(&mut self) -> Option<TapeValue<'t>> {
        self.count = self.count.checked_sub(1)?;
        let inside = match self.rest.nodes.first()? {
            TapeNode::List(contents) | TapeNode::Object(contents) => contents.nodes as usize,
            _ => 0,
        };
        Some(TapeValue { nodes: self.rest.nodes.split_off(..=inside)?, text: self.rest.text })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl<'t> Iterator for TapeEntries<'t> {
    type Item = (&'t str, TapeValue<'t>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()?.as_str().zip(self.0.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.count / 2, Some(self.0.count / 2))
    }
}

impl ExactSizeIterator for TapeItems<'_> {}
impl ExactSizeIterator for TapeEntries<'_> {}
