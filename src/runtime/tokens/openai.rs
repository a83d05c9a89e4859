//! Exact counts in OpenAI's encodings.
//!
//! Most of prose is plain words that are one token each. Those are found without the encoding's regular
//! expression, and a piece that is a token needs no merging. The rest takes the general path.

use std::sync::LazyLock;

use bpe_openai::Tokenizer;

pub(super) static O200K: LazyLock<OpenAiEncoding> =
    LazyLock::new(|| OpenAiEncoding::new(bpe_openai::o200k_base()));
pub(super) static CL100K: LazyLock<OpenAiEncoding> =
    LazyLock::new(|| OpenAiEncoding::new(bpe_openai::cl100k_base()));

pub(super) struct OpenAiEncoding {
    tokenizer: &'static Tokenizer,
    /// The short ASCII tokens, by [`key`].
    words: foldhash::HashSet<u128>,
}

impl OpenAiEncoding {
    fn new(tokenizer: &'static Tokenizer) -> OpenAiEncoding {
        let tokens = (0..).take(tokenizer.bpe.num_tokens()).map(|id| tokenizer.bpe.token_bytes(id));
        let words = tokens.filter(|token| token.is_ascii()).filter_map(key).collect();
        OpenAiEncoding { tokenizer, words }
    }

    pub fn count(&self, text: &str) -> usize {
        let mut rest = text;
        let mut total = 0;
        // Where a piece ends depends only on the text from its start.
        while let Some(length) =
            plain_piece(rest.as_bytes()).or_else(|| self.tokenizer.split(rest).next().map(str::len))
            && let Some((piece, after)) = rest.split_at_checked(length)
        {
            let is_token = length == 1 || key(piece.as_bytes()).is_some_and(|key| self.words.contains(&key));
            total += if is_token { 1 } else { self.tokenizer.bpe.count(piece.as_bytes()) };
            rest = after;
        }
        total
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

/// A short piece's bytes after a leading 1, so that no two pieces share a key.
fn key(piece: &[u8]) -> Option<u128> {
    (piece.len() < size_of::<u128>()).then(|| piece.iter().fold(1, |key, byte| key << 8 | u128::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_change_no_count() {
        const BITS: [&str; 29] = [
            "\n\n",
            "\n\n",
            "[",
            " ",
            " ",
            " ",
            "  ",
            "\n",
            "\t",
            "\r\n",
            ".",
            ",",
            "'",
            "'s",
            "'LL",
            "/",
            "\0",
            "7",
            "the",
            "The",
            "A",
            "a",
            "HTTP",
            "internationalisation",
            "é",
            "\u{301}",
            "語",
            "\u{a0}",
            "zqx",
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for encoding in [&O200K, &CL100K] {
            for _ in 0..4_000 {
                let text: String = (0..random.usize(..9)).map(|_| BITS[random.usize(..BITS.len())]).collect();
                let counted: usize = super::super::paragraphs(&text).map(|part| encoding.count(part)).sum();
                assert_eq!(counted, encoding.tokenizer.count(text.as_str()), "{text:?}");
            }
        }
    }
}
