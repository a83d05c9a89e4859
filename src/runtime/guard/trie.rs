//! A set of keys, searched by every reading of a text at once.

use super::confusables::{self, Case};

const ROOT: usize = 0;

#[derive(Debug)]
pub(super) struct Trie {
    case: Case,
    nodes: Vec<TrieNode>,
}

#[derive(Debug, Default)]
struct TrieNode {
    /// Sorted by character.
    edges: Vec<(char, usize)>,
    ends_key: bool,
}

/// The end of a key that was found in a text.
#[derive(Clone, Copy)]
pub(super) struct KeyEnd {
    /// The offset after the character that completes the key.
    pub end: usize,
    /// The next symbol of that character's reading, if the key ends inside the reading: the `/` of `℅` after `do℅`.
    pub leftover: Option<char>,
}

impl Trie {
    pub(super) fn new(case: Case) -> Self {
        Self { case, nodes: vec![TrieNode::default()] }
    }

    /// Adds `key`. A key with no visible character matches nothing.
    pub(super) fn insert(&mut self, key: &str) {
        self.insert_spelling(confusables::spelling(key, self.case));
        // Outside ASCII, the two cases of a letter can look like different things.
        if matches!(self.case, Case::Insensitive) && !key.is_ascii() {
            self.insert_spelling(confusables::spelling(&key.to_uppercase(), self.case));
        }
    }

    fn insert_spelling(&mut self, spelling: Vec<char>) {
        let mut at = ROOT;
        for symbol in spelling {
            let fresh = self.nodes.len();
            at = self.child(at, symbol).unwrap_or_else(|| {
                if let Some(TrieNode { edges, .. }) = self.nodes.get_mut(at) {
                    edges.insert(edges.partition_point(|edge| edge.0 < symbol), (symbol, fresh));
                }
                self.nodes.push(TrieNode::default());
                fresh
            });
        }
        if let Some(node) = self.nodes.get_mut(at) {
            node.ends_key = true;
        }
    }

    /// Whether a key can start in `c`.
    pub(super) fn starts_in(&self, c: char) -> bool {
        let mut starts = false;
        confusables::for_each_reading(c, self.case, |reading| {
            starts |= reading.iter().any(|&symbol| self.child(ROOT, symbol).is_some());
        });
        starts
    }

    /// Reports each key that starts in the character at `start`. Returns whether the text ended in the
    /// middle of some key.
    pub(super) fn walk(&self, text: &str, start: usize, mut hit: impl FnMut(KeyEnd)) -> bool {
        let mut unfinished = false;
        let mut next = Some((ROOT, start));
        // Only a character with several live readings adds to this, so ASCII does not allocate.
        let mut forks = Vec::new();
        while let Some((node, at)) = next.take().or_else(|| forks.pop()) {
            let Some(c) = text[at..].chars().next() else {
                unfinished |= self.nodes.get(node).is_some_and(|node| !node.edges.is_empty());
                continue;
            };
            let end = at + c.len_utf8();
            if confusables::is_invisible(c) {
                next = Some((node, end));
                continue;
            }
            confusables::for_each_reading(c, self.case, |reading| {
                // A key can start anywhere in a character that normalises to several.
                let entries = if node == ROOT { reading.len() } else { 1 };
                for symbols in (0..entries).filter_map(|skipped| reading.get(skipped..)) {
                    if let Some(reached) = self.follow(node, symbols, end, &mut hit) {
                        forks.extend(next.replace((reached, end)));
                    }
                }
            });
        }
        unfinished
    }

    fn follow(
        &self,
        mut at: usize,
        symbols: &[char],
        end: usize,
        hit: &mut impl FnMut(KeyEnd),
    ) -> Option<usize> {
        for (index, &symbol) in symbols.iter().enumerate() {
            at = self.child(at, symbol)?;
            if self.nodes.get(at)?.ends_key {
                hit(KeyEnd { end, leftover: symbols.get(index + 1).copied() });
            }
        }
        Some(at)
    }

    fn child(&self, node: usize, symbol: char) -> Option<usize> {
        let edges = &self.nodes.get(node)?.edges;
        let index = edges.binary_search_by_key(&symbol, |edge| edge.0).ok()?;
        edges.get(index).map(|edge| edge.1)
    }
}
