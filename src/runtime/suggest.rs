//! "Did you mean", and lists of names in messages.

/// Names longer than this are not typos of anything, and comparing them is quadratic.
const LONGEST_NAME: usize = 100;
const LISTED_NAMES: usize = 12;

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    if word.len() > LONGEST_NAME {
        return None;
    }
    let (wanted, tolerance) = (plain(word), word.chars().count().div_ceil(4).min(3));
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= tolerance * 4)
        .map(|candidate| (strsim::osa_distance(&wanted, &plain(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance && *distance < word.chars().count())
        .min()
        .map(|(_, candidate)| candidate)
}

/// Help for an unknown `word`: the nearest of the `plural`, or else what there is to choose from.
pub(crate) fn help<'a>(word: &str, plural: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(word, candidates.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if candidates.is_empty() => format!("there are no {plural}"),
        None => format!("the {plural} are {}", list(&candidates)),
    }
}

/// The word that a help of ours suggests, if it does.
pub(crate) fn meant(help: &str) -> Option<&str> {
    help.strip_prefix("did you mean `")?.strip_suffix("`?")
}

/// Names in backticks, as in "`a`, `b` and `c`".
pub(crate) fn list<S: AsRef<str>>(names: &[S]) -> String {
    let mut shown: Vec<_> = names.iter().take(LISTED_NAMES).map(|name| quoted(name.as_ref())).collect();
    if names.len() > LISTED_NAMES {
        shown.push(format!("{} more", names.len() - LISTED_NAMES));
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Text in backticks, cut short and on one line, so that it cannot garble a message.
pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::from("`");
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == LONGEST_NAME => {
                out.push('…');
                break;
            }
            c if c.is_control() => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out + "`"
}

/// Another program's words, as one line that cannot act on a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(help("titel", "fields", ["id", "title"]), "did you mean `title`?");
        assert_eq!(help("on_error", "settings", ["on-error"]), "did you mean `on-error`?");
        assert_eq!(help("x", "fields", ["y", "id"]), "the fields are `y` and `id`");
        assert_eq!(help("body", "fields", []), "there are no fields");
    }
}
