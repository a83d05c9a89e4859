//! A host's data as JSON sees it, in two flat buffers.
//!
//! Data comes as anything that serialises, and is read once, against its types. Making a tree of it first, with an
//! allocation for each key and each value, would cost more than all the rest of an assembly.

#[cfg(test)]
mod tests;
mod write;

use std::ops::Range;

use serde_json::{Number, Value as Json};

/// Values in the order in which JSON would write them, each key before its value.
#[derive(Default)]
pub(crate) struct Tape {
    nodes: Vec<Node>,
    text: String,
}

enum Node {
    Null,
    Bool(bool),
    Number(Number),
    Text(Range<usize>),
    List(Contents),
    Object(Contents),
}

#[derive(Clone, Copy, Default)]
struct Contents {
    /// Items, or entries.
    count: usize,
    /// The nodes that follow and belong to it, at any depth.
    nodes: usize,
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
    Number(&'t Number),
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
    pub fn root(&self) -> Item<'_> {
        Item { nodes: &self.nodes, text: &self.text }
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
            Node::Number(number) => View::Number(number),
            Node::Text(range) => View::Text(self.text.get(range.clone()).unwrap_or_default()),
            Node::List(list) => View::List(Items { rest, count: list.count }),
            Node::Object(object) => View::Object(Entries(Items { rest, count: 2 * object.count })),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self.view(), View::Null)
    }

    #[inline]
    pub fn as_str(self) -> Option<&'t str> {
        if let View::Text(text) = self.view() { Some(text) } else { None }
    }

    pub fn to_json(self) -> Json {
        match self.view() {
            View::Null => Json::Null,
            View::Bool(flag) => flag.into(),
            View::Number(number) => number.clone().into(),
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
            Node::List(contents) | Node::Object(contents) => contents.nodes,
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
