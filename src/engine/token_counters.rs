//! Extends the runtime's token counters with those that need the engine: the host's function and tokenizer files.

use std::path::PathBuf;
use std::sync::Arc;

use super::Run;
use crate::disk;
use crate::plan::Counter;
use crate::runtime::error::{BoxError, Error};
use crate::runtime::tokens::{CachedCounters, counter_error, host_count};

pub(super) type HostCounter = Arc<dyn Fn(&Run, &str) -> Result<usize, BoxError> + Send + Sync>;

#[derive(Default)]
pub(crate) struct TokenCounters {
    counters: CachedCounters,
    host: Option<HostCounter>,
    root: PathBuf,
    #[cfg(feature = "tokenizer-json")]
    files: parking_lot::Mutex<std::collections::HashMap<String, Arc<tokenizers::Tokenizer>>>,
}

impl TokenCounters {
    pub(super) fn new(root: PathBuf, host: Option<HostCounter>) -> TokenCounters {
        TokenCounters { host, root, ..TokenCounters::default() }
    }

    pub fn has(&self, counter: &Counter) -> bool {
        if *counter == Counter::Host { self.host.is_some() } else { self.count(counter, "", None).is_ok() }
    }

    /// The host's counter can be called only in a `run`.
    pub fn count(&self, counter: &Counter, text: &str, run: Option<&Run>) -> Result<usize, Error> {
        self.counters.count(counter, text, || match counter {
            Counter::File(path) => {
                self.count_with_file(path, text).map_err(|cause| counter_error(counter, cause))
            }
            _ => host_count(counter, self.host.as_ref().zip(run).map(|(count, run)| count(run, text))),
        })
    }

    #[cfg(not(feature = "tokenizer-json"))]
    fn count_with_file(&self, path: &str, _: &str) -> Result<usize, String> {
        let file = disk::display_path(&self.root.join(path));
        Err(format!("this build lacks the `tokenizer-json` feature, which reads `{file}`"))
    }

    #[cfg(feature = "tokenizer-json")]
    fn count_with_file(&self, path: &str, text: &str) -> Result<usize, String> {
        let mut files = self.files.lock();
        let tokenizer = match files.get(path) {
            Some(loaded) => loaded.clone(),
            None => files.entry(path.to_owned()).or_insert(Arc::new(self.load(path)?)).clone(),
        };
        drop(files);
        tokenizer.encode_fast(text, false).map(|encoding| encoding.len()).map_err(|error| error.to_string())
    }

    #[cfg(feature = "tokenizer-json")]
    fn load(&self, path: &str) -> Result<tokenizers::Tokenizer, String> {
        let text = disk::text(disk::read(&self.root.join(path), crate::engine::limits::PLAN_BYTES))?;
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(text).map_err(|error| error.to_string())?;
        // A file may ask for every input to be cut or padded to one length, which would falsify the count.
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| error.to_string())?;
        Ok(tokenizer)
    }
}
