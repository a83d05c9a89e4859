//! Token counters: exact ones, loaded at their first use, and an estimate.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, ErrorKind};
use crate::plan::Counter;

pub(crate) type HostCounter = Arc<dyn Fn(&str) -> usize + Send + Sync>;

pub(crate) struct Counters {
    host: Option<HostCounter>,
    #[cfg_attr(not(feature = "tokenizer-json"), expect(dead_code, reason = "only files have paths"))]
    root: PathBuf,
    #[cfg(feature = "tokenizer-json")]
    files: std::sync::Mutex<std::collections::HashMap<String, Arc<tokenizers::Tokenizer>>>,
}

fn unusable(counter: &Counter, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot count tokens with `{}`: {cause}", counter.name()))
}

impl Counters {
    pub fn new(root: PathBuf, host: Option<HostCounter>) -> Counters {
        Counters {
            host,
            root,
            #[cfg(feature = "tokenizer-json")]
            files: Default::default(),
        }
    }

    pub fn count(&self, counter: &Counter, text: &str) -> Result<usize, Error> {
        match counter {
            Counter::Estimate => Ok(estimate(text)),
            Counter::Host => self
                .host
                .as_ref()
                .map(|count| count(text))
                .ok_or_else(|| unusable(counter, "the host gave no counter")),
            #[cfg(feature = "openai-tokens")]
            Counter::O200kBase => Ok(bpe_openai::o200k_base().count(text)),
            #[cfg(feature = "openai-tokens")]
            Counter::Cl100kBase => Ok(bpe_openai::cl100k_base().count(text)),
            #[cfg(not(feature = "openai-tokens"))]
            Counter::O200kBase | Counter::Cl100kBase => {
                Err(unusable(counter, "this build lacks the `openai-tokens` feature"))
            }
            #[cfg(feature = "tokenizer-json")]
            Counter::File(path) => self.count_with_file(path, text).map_err(|cause| unusable(counter, cause)),
            #[cfg(not(feature = "tokenizer-json"))]
            Counter::File(_) => Err(unusable(counter, "this build lacks the `tokenizer-json` feature")),
        }
    }

    #[cfg(feature = "tokenizer-json")]
    fn count_with_file(&self, path: &str, text: &str) -> Result<usize, String> {
        let mut files = crate::sources::lock(&self.files);
        let tokenizer = match files.get(path) {
            Some(loaded) => loaded.clone(),
            None => files.entry(path.to_owned()).or_insert(Arc::new(self.load(path)?)).clone(),
        };
        drop(files);
        tokenizer.encode_fast(text, false).map(|encoding| encoding.len()).map_err(|error| error.to_string())
    }

    #[cfg(feature = "tokenizer-json")]
    fn load(&self, path: &str) -> Result<tokenizers::Tokenizer, String> {
        let bytes = crate::disk::read(&self.root.join(path), crate::limits::PLAN_BYTES);
        let text = crate::disk::decode(bytes.map_err(|error| crate::disk::cause(&error))?)?;
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(text).map_err(|error| error.to_string())?;
        // A file may ask for every input to be cut or padded to one length, which would falsify the count.
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| error.to_string())?;
        Ok(tokenizer)
    }
}

/// Errs high for any common tokenizer. Letters are cheap while they read like a word, and dear once they do not.
fn estimate(text: &str) -> usize {
    const WHOLE: usize = 12;
    let is_vowel = |c: char| "aeiouy".contains(c.to_ascii_lowercase());
    let (mut twelfths, mut previous) = (0, '\n');
    for c in text.chars() {
        twelfths += match c {
            'a'..='z' if previous.is_ascii_alphabetic() && is_vowel(c) != is_vowel(previous) => 2,
            'a'..='z' if previous.is_ascii_alphabetic() => 9,
            ' ' if previous == ' ' => 6,
            ' ' => 0,
            // A space joins the word after it, but not always a digit or a sign.
            _ if previous == ' ' && !c.is_ascii_alphabetic() => WHOLE * (c.len_utf8() + 1),
            _ => WHOLE * [1, 1, 2, 4].get(c.len_utf8() - 1).unwrap_or(&4),
        };
        previous = c;
    }
    twelfths.div_ceil(WHOLE)
}
