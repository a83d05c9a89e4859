//! Exact counts in OpenAI's encodings.
//!
//! An encoding splits text into pieces by a regular expression, and then merges each piece's bytes into tokens. Most of
//! prose is plain words, which are found without the expression.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input};

use super::bpe::{PairMerger, Vocabulary};

static O200K_TOKENS: &[u8] = include_bytes!("vocabularies/o200k_base.bin");
static CL100K_TOKENS: &[u8] = include_bytes!("vocabularies/cl100k_base.bin");

pub(super) static O200K: LazyLock<OpenAiEncoding> = LazyLock::new(|| {
    let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
    let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
    let words = format!("{LEAD}?{upper}*{lower}+{CONTRACTION}?|{LEAD}?{upper}+{lower}*{CONTRACTION}?");
    OpenAiEncoding::new(O200K_TOKENS, &words, r"[\r\n/]")
});
pub(super) static CL100K: LazyLock<OpenAiEncoding> = LazyLock::new(|| {
    OpenAiEncoding::new(CL100K_TOKENS, &format!(r"{CONTRACTION}|{LEAD}?\p{{L}}+"), r"[\r\n]")
});

/// The one character before a word that joins its piece.
const LEAD: &str = r"[^\r\n\p{L}\p{N}]";
const CONTRACTION: &str = "(?i:'(?:s|t|re|ve|m|ll|d))";

pub(super) struct OpenAiEncoding {
    vocabulary: Vocabulary,
    pieces: Regex,
}

impl OpenAiEncoding {
    /// The encodings differ in what a word is, and in what may trail punctuation.
    fn new(tokens: &'static [u8], words: &str, trail: &str) -> OpenAiEncoding {
        let pattern = format!(r"{words}|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+{trail}*|\s*[\r\n]+|\s+");
        #[expect(clippy::expect_used, reason = "both patterns are fixed, and tested")]
        let pieces = Regex::new(&pattern).expect("a valid pattern");
        OpenAiEncoding { vocabulary: Vocabulary::new(tokens), pieces }
    }

    pub fn count(&self, text: &str) -> usize {
        let mut merger = PairMerger::new(&self.vocabulary);
        let mut rest = text;
        let mut total = 0;
        // Where a piece ends depends only on the text from its start.
        while let Some(length) = plain_piece(rest.as_bytes()).or_else(|| self.any_piece(rest))
            && let Some((piece, after)) = rest.split_at_checked(length)
        {
            total += merger.count(piece.as_bytes());
            rest = after;
        }
        total
    }

    /// The length of the first piece. A run of spaces leaves its last to the text after it, for which OpenAI's own
    /// expression has a lookahead.
    fn any_piece(&self, text: &str) -> Option<usize> {
        let end = self.pieces.search_half(&Input::new(text).anchored(Anchored::Yes))?.offset();
        let (last_start, last) = text.get(..end)?.char_indices().next_back()?;
        let is_space = last.is_whitespace() && !matches!(last, '\r' | '\n');
        Some(if is_space && last_start > 0 && end < text.len() { last_start } else { end })
    }
}

/// The length of the first piece, where both encodings plainly agree: a word, or `.` or `,` before a space.
fn plain_piece(text: &[u8]) -> Option<usize> {
    let start = match text {
        [b'.' | b',', b' ', ..] => return Some(1),
        [b' ', first, ..] if first.is_ascii_alphabetic() => 2,
        [first, ..] if first.is_ascii_alphabetic() => 1,
        _ => return None,
    };
    let end = start + text.iter().skip(start).take_while(|byte| byte.is_ascii_lowercase()).count();
    let may_go_on = |next: &u8| !next.is_ascii() || next.is_ascii_uppercase() || *next == b'\'';
    (!text.get(end).is_some_and(may_go_on)).then_some(end)
}

#[cfg(test)]
mod tests {
    use bpe_openai::Tokenizer;

    use super::super::bpe::tokens_in;
    use super::*;

    /// Each encoding, with an independent implementation of it.
    fn with_oracles() -> [(&'static OpenAiEncoding, &'static Tokenizer); 2] {
        [(&O200K, bpe_openai::o200k_base()), (&CL100K, bpe_openai::cl100k_base())]
    }

    #[test]
    fn the_vocabularies_are_openais() {
        for (file, (_, oracle)) in [O200K_TOKENS, CL100K_TOKENS].into_iter().zip(with_oracles()) {
            let tokens = (0..).take(oracle.bpe.num_tokens()).map(|rank| oracle.bpe.token_bytes(rank));
            assert!(tokens_in(file).eq(tokens));
        }
    }

    #[test]
    fn counts_agree_with_another_implementation() {
        const BITS: &str = "\n\n¦\n\n¦[¦ ¦ ¦ ¦  ¦\n¦\t¦\r\n¦.¦,¦'¦'s¦'LL¦'ſ¦/¦\0¦7¦٣¦the¦The¦A¦a¦HTTP¦internationalisation¦é¦ǅ¦\
                            \u{301}¦語¦\u{a0}¦\u{3000}¦\u{85}¦\u{2028}¦🦀¦zqx";
        let bits: Vec<_> = BITS.split('¦').collect();
        let mut random = fastrand::Rng::with_seed(5);
        for (encoding, oracle) in with_oracles() {
            for _ in 0..4_000 {
                let text: String = (0..random.usize(..9)).map(|_| bits[random.usize(..bits.len())]).collect();
                let counted: usize = super::super::paragraphs(&text).map(|part| encoding.count(part)).sum();
                assert_eq!(counted, oracle.count(text.as_str()), "{text:?}");
            }
        }
    }

    #[test]
    fn long_pieces_agree_too() {
        let mut random = fastrand::Rng::with_seed(6);
        let letters: String = (0..5_000).map(|_| random.lowercase()).collect();
        let runs = [" ", "a", "-", "=-", "語", "\n"].map(|unit| unit.repeat(1_001));
        for (encoding, oracle) in with_oracles() {
            for text in runs.iter().chain([&letters]) {
                assert_eq!(encoding.count(text), oracle.count(text.as_str()), "{text:.8}");
            }
        }
    }
}
