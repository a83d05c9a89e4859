//! Counts the tokens that byte-pair encoding makes of one piece of text.
//!
//! It needs the vocabulary alone. The tables of a linear-time encoder would be twenty times as large.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A token's position in its vocabulary. The pair that makes the lowest rank is merged first.
type Rank = u32;

const POSITION_BITS: u32 = 40;

pub(super) struct Vocabulary(foldhash::HashMap<&'static [u8], Rank>);

impl Vocabulary {
    pub fn new(file: &'static [u8]) -> Vocabulary {
        let tokens: Vec<_> = tokens_in(file).collect();
        Vocabulary(tokens.into_iter().zip(0..).collect())
    }

    fn rank(&self, bytes: &[u8]) -> Option<Rank> {
        self.0.get(bytes).copied()
    }
}

/// The tokens of a file in `vocabularies`, in order of rank.
pub(super) fn tokens_in(mut file: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = file.split_off_first()?;
        file.split_off(..usize::from(*length))
    })
}

/// Counts pieces, and keeps its buffers from one to the next.
pub(super) struct PairMerger<'v> {
    vocabulary: &'v Vocabulary,
    /// For each byte of the piece, the token that starts there.
    tokens: Vec<Token>,
    /// Each pair's rank above its position, as one number compares fastest. A merge leaves stale entries, which
    /// `Token::pair` tells apart.
    pairs: BinaryHeap<Reverse<u64>>,
}

#[derive(Clone, Copy, Default)]
struct Token {
    /// Zero once the token has been merged into the one before.
    length: u8,
    previous_length: u8,
    /// What this token and the next would make.
    pair: Option<Rank>,
}

impl<'v> PairMerger<'v> {
    pub fn new(vocabulary: &'v Vocabulary) -> Self {
        PairMerger { vocabulary, tokens: Vec::new(), pairs: BinaryHeap::new() }
    }

    pub fn count(&mut self, piece: &[u8]) -> usize {
        if piece.len() == 1 || self.vocabulary.rank(piece).is_some() {
            return 1;
        }
        self.tokens.clear();
        self.tokens.resize(piece.len(), Token { length: 1, previous_length: 1, pair: None });
        for start in 0..piece.len() {
            self.queue_pair(piece, start);
        }
        let mut count = piece.len();
        while let Some(Reverse(pair)) = self.pairs.pop() {
            let (rank, start) = (pair >> POSITION_BITS, pair & ((1 << POSITION_BITS) - 1));
            count -= usize::from(self.merge(piece, start as usize, rank as Rank).is_some());
        }
        count
    }

    /// Joins the token at `start` to the next, unless their entry is stale.
    fn merge(&mut self, piece: &[u8], start: usize, rank: Rank) -> Option<()> {
        let left = *self.tokens.get(start).filter(|token| token.pair == Some(rank))?;
        let right = std::mem::take(self.tokens.get_mut(start + usize::from(left.length))?);
        let length = left.length + right.length;
        *self.tokens.get_mut(start)? = Token { length, pair: None, ..left };
        if let Some(next) = self.tokens.get_mut(start + usize::from(length)) {
            next.previous_length = length;
        }
        self.queue_pair(piece, start);
        if let Some(previous) = start.checked_sub(left.previous_length.into()) {
            self.queue_pair(piece, previous);
        }
        Some(())
    }

    /// Looks up what the token at `start` and the next would make.
    fn queue_pair(&mut self, piece: &[u8], start: usize) -> Option<()> {
        let end_of = |start: usize| Some(start + usize::from(self.tokens.get(start)?.length));
        let pair = self.vocabulary.rank(piece.get(start..end_of(end_of(start)?)?)?);
        self.tokens.get_mut(start)?.pair = pair;
        self.pairs.push(Reverse(u64::from(pair?) << POSITION_BITS | start as u64));
        Some(())
    }
}
