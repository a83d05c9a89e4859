//! A cache of token counts, since most of a request's text was also in the previous request.

use crate::runtime::generational_cache::GenerationalCache;

/// Shorter texts are faster to count than to look up.
const LEAST_BYTES: usize = 32;
const MAX_BYTES: usize = 16 * 1024 * 1024;

#[derive(Default)]
pub(super) struct CountCache(GenerationalCache<Box<str>, usize, MAX_BYTES>);

impl CountCache {
    pub fn get_or<E>(&self, text: &str, count: impl FnOnce() -> Result<usize, E>) -> Result<usize, E> {
        if text.len() < LEAST_BYTES || !self.0.admits(text.len()) {
            return count();
        }
        if let Some(known) = self.0.get(text) {
            return Ok(known);
        }
        let counted = count()?;
        self.0.put(text.into(), counted, text.len());
        Ok(counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_use_is_counted_once_and_others_are_forgotten() {
        let counts = CountCache::default();
        let mut counted = Vec::new();
        let text = |number: usize| format!("{number:>10000}");
        for number in (1..4_000).flat_map(|other| [0, other]).chain([1]) {
            let count = || {
                counted.push(number);
                Ok::<_, ()>(number)
            };
            assert_eq!(counts.get_or(&text(number), count), Ok(number));
        }
        assert_eq!([0, 1].map(|number| counted.iter().filter(|seen| **seen == number).count()), [1, 2]);
    }
}
