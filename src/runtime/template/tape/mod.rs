//! A host's data as JSON sees it, in two flat buffers.
//!
//! Data comes as anything that serialises, and is read once, against its types. Making a tree of it first, with an
//! allocation for each key and each value, would cost more than all the rest of an assembly.

mod read;
#[cfg(test)]
mod tests;
mod write;

use serde_json::{Number, Value as Json};

use crate::runtime::limits::{DATA_MEMORY_FLOOR, DATA_MEMORY_RATIO, too_dense};

/// Values in the order in which JSON would write them, each key before its value.
#[derive(Clone, Default)]
pub(crate) struct Tape {
    nodes: Vec<Node>,
    text: String,
}

/// Twelve bytes, as JSON can spell a value in two. Numbers are byte arrays, whose alignment adds no padding.
#[derive(Clone, Copy)]
enum Node {
    Null,
    Bool(bool),
    Unsigned([u8; 8]),
    Signed([u8; 8]),
    Float([u8; 8]),
    Text { start: u32, end: u32 },
    List(Contents),
    Object(Contents),
}

#[derive(Clone, Copy, Default)]
struct Contents {
    /// Items, or entries.
    count: u32,
    /// The nodes that follow and belong to it, at any depth.
    nodes: u32,
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Item<'t> {
    /// Its own node first.
    nodes: &'t [Node],
    text: &'t str,
}

pub(crate) enum View<'t> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'t str),
    List(Items<'t>),
    Object(Entries<'t>),
}

#[derive(Clone)]
pub(crate) struct Items<'t> {
    rest: Item<'t>,
    count: usize,
}

/// A key may come twice. The last counts, as it does in serde_json.
#[derive(Clone)]
pub(crate) struct Entries<'t>(Items<'t>);

impl Tape {
    pub fn empty_object() -> Tape {
        Tape { nodes: vec![Node::Object(Contents::default())], text: String::new() }
    }

    pub fn root(&self) -> Item<'_> {
        Item { nodes: &self.nodes, text: &self.text }
    }

    /// All its strings and keys, run together.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<'t> Item<'t> {
    pub const NULL: Item<'static> = Item { nodes: &[], text: "" };

    #[inline]
    pub fn view(self) -> View<'t> {
        let Some((node, nodes)) = self.nodes.split_first() else { return View::Null };
        let rest = Item { nodes, text: self.text };
        match node {
            Node::Null => View::Null,
            Node::Bool(flag) => View::Bool(*flag),
            Node::Unsigned(bytes) => View::Number(u64::from_ne_bytes(*bytes).into()),
            Node::Signed(bytes) => View::Number(i64::from_ne_bytes(*bytes).into()),
            Node::Float(bytes) => {
                Number::from_f64(f64::from_ne_bytes(*bytes)).map_or(View::Null, View::Number)
            }
            Node::Text { start, end } => {
                View::Text(self.text.get(*start as usize..*end as usize).unwrap_or_default())
            }
            Node::List(list) => View::List(Items { rest, count: list.count as usize }),
            Node::Object(object) => View::Object(Entries(Items { rest, count: 2 * object.count as usize })),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self.view(), View::Null)
    }

    #[inline]
    pub fn as_str(self) -> Option<&'t str> {
        if let View::Text(text) = self.view() { Some(text) } else { None }
    }

    /// The value at a JSON pointer (RFC 6901).
    #[cfg(feature = "http")]
    pub fn pointer(self, pointer: &str) -> Option<Item<'t>> {
        pointer.split('/').skip(1).try_fold(self, |item, token| {
            let token = token.replace("~1", "/").replace("~0", "~");
            match item.view() {
                View::Object(entries) => {
                    entries.filter(|(key, _)| *key == token).last().map(|(_, item)| item)
                }
                View::List(mut items) => {
                    items.nth(token.parse().ok().filter(|at: &usize| at.to_string() == token)?)
                }
                _ => None,
            }
        })
    }

    /// A copy of this value alone.
    #[cfg(feature = "http")]
    pub fn to_tape(self) -> Tape {
        let mut tape = Tape { nodes: self.nodes.to_vec(), text: String::new() };
        for node in &mut tape.nodes {
            if let Node::Text { start, end } = node {
                let text = self.text.get(*start as usize..*end as usize).unwrap_or_default();
                *start = tape.text.len() as u32;
                tape.text.push_str(text);
                *end = tape.text.len() as u32;
            }
        }
        tape
    }

    /// The memory that may be made of this value, beside the tape itself: a multiple of its size as compact JSON.
    pub fn memory_allowance(self) -> usize {
        let digits = |number: u64| number.checked_ilog10().unwrap_or(0) as usize + 1;
        let spelt = |node: &Node| match *node {
            Node::Null | Node::Bool(_) | Node::Float(_) => 4,
            Node::Unsigned(bytes) => digits(u64::from_ne_bytes(bytes)),
            Node::Signed(bytes) => digits(i64::from_ne_bytes(bytes).unsigned_abs()) + 1,
            Node::Text { start, end } => (end - start) as usize + 2,
            Node::List(_) | Node::Object(_) => 1,
        };
        let json_bytes: usize = self.nodes.iter().map(|node| spelt(node) + 1).sum();
        (json_bytes * DATA_MEMORY_RATIO).saturating_sub(size_of_val(self.nodes)).max(DATA_MEMORY_FLOOR)
    }

    /// What [`Item::to_json`] would take in memory, beside the text.
    pub fn tree_bytes(self) -> usize {
        let bytes = |node: &Node| if matches!(node, Node::Object(_)) { 256 } else { 96 };
        self.nodes.iter().map(bytes).sum()
    }

    /// [`Item::to_json`], within the limit on memory. The error completes a sentence about the value.
    pub fn to_bounded_json(self) -> Result<Json, String> {
        if self.tree_bytes() > self.memory_allowance() { Err(too_dense()) } else { Ok(self.to_json()) }
    }

    pub fn to_json(self) -> Json {
        match self.view() {
            View::Null => Json::Null,
            View::Bool(flag) => flag.into(),
            View::Number(number) => number.into(),
            View::Text(text) => text.into(),
            View::List(items) => items.map(Item::to_json).collect(),
            View::Object(entries) => entries.map(|(key, item)| (key, item.to_json())).collect(),
        }
    }
}

impl<'t> Iterator for Items<'t> {
    type Item = Item<'t>;

    #[inline]
    fn next(&mut self) -> Option<Item<'t>> {
        self.count = self.count.checked_sub(1)?;
        let inside = match self.rest.nodes.first()? {
            Node::List(contents) | Node::Object(contents) => contents.nodes as usize,
            _ => 0,
        };
        Some(Item { nodes: self.rest.nodes.split_off(..=inside)?, text: self.rest.text })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl<'t> Iterator for Entries<'t> {
    type Item = (&'t str, Item<'t>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()?.as_str().zip(self.0.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.count / 2, Some(self.0.count / 2))
    }
}

impl ExactSizeIterator for Items<'_> {}
impl ExactSizeIterator for Entries<'_> {}
