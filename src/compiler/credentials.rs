//! Finds the user and the password in URLs.

use std::ops::Range;

/// The range of the `user:password` of each HTTP URL in `text`.
pub(crate) fn in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let scheme = text.get(..at)?.rsplit(|c: char| !c.is_ascii_alphabetic()).next()?.to_ascii_lowercase();
        if !scheme.ends_with("http") && !scheme.ends_with("https") {
            return None;
        }
        let start = at + separator.len();
        let authority =
            text.get(start..)?.split(|c: char| c.is_whitespace() || "/?#\"`".contains(c)).next()?;
        Some(start..start + authority.rfind('@')?)
    })
}

/// `text` with a `*` for each byte of credentials, so that offsets into it stay valid.
pub(crate) fn masked(text: &str) -> String {
    let mut masked = text.to_owned();
    for range in in_urls(text) {
        masked.replace_range(range.clone(), &"*".repeat(range.len()));
    }
    masked
}
