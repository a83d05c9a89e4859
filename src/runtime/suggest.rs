//! "Did you mean".

use super::wording::list;

/// Names longer than this are not typos of anything, and comparing them is quadratic.
const LONGEST_NAME: usize = 100;

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalise = |name: &str| name.to_lowercase().replace('-', "_");
    if word.len() > LONGEST_NAME {
        return None;
    }
    let wanted = normalise(word);
    let tolerance = word.chars().count().div_ceil(4).min(3);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= tolerance * 4)
        .map(|candidate| (strsim::osa_distance(&wanted, &normalise(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance && *distance < word.chars().count())
        .min()
        .map(|(_, candidate)| candidate)
}

/// Help for an unknown `word`: the nearest candidate, or else a list of all. `plural` names their kind.
pub(crate) fn help<'a>(word: &str, plural: &str, candidates: impl IntoIterator<Item = &'a str>) -> Help {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(word, candidates.iter().copied()) {
        Some(near) => Help::did_you_mean(near),
        None if candidates.is_empty() => format!("there are no {plural}").into(),
        None => format!("the {plural} are {}", list(&candidates)).into(),
    }
}

/// Advice on an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Help {
    pub text: String,
    /// The word to write in place of a misspelt one, which an editor offers as a quick fix.
    pub suggestion: Option<Box<str>>,
}

impl Help {
    pub fn did_you_mean(word: &str) -> Help {
        Help { text: format!("did you mean `{word}`?"), suggestion: Some(word.into()) }
    }
}

impl<T: Into<String>> From<T> for Help {
    fn from(text: T) -> Help {
        Help { text: text.into(), suggestion: None }
    }
}

impl std::fmt::Display for Help {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(help("titel", "fields", ["id", "title"]).text, "did you mean `title`?");
        assert_eq!(help("on_error", "settings", ["on-error"]).text, "did you mean `on-error`?");
        assert_eq!(help("x", "fields", ["y", "id"]).text, "the fields are `y` and `id`");
        assert_eq!(help("body", "fields", []).text, "there are no fields");
    }
}
