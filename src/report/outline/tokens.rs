//! The tokens of an expression, as its author or the checker wrote it.

const KEYWORDS: [&str; 9] = ["and", "or", "in", "is", "if", "else", "none", "true", "false"];

/// Words, strings and single characters.
pub(super) fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    std::iter::from_fn(move || {
        let end = match rest.chars().next()? {
            quote @ ('"' | '\'') => string_end(rest, quote),
            first if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            first => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at_checked(end)?;
        Some(token)
    })
}

fn string_end(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == quote {
            return at + 1;
        } else if c == '\\' {
            chars.next();
        }
    }
    text.len()
}

/// The names of values, in order: no field, filter, test, function or keyword.
pub(super) fn variables(expression: &str) -> Vec<&str> {
    let words = tokens(expression).filter(|token| !matches!(*token, " " | "not"));
    let padded: Vec<_> = [""].into_iter().chain(words).chain([""; 2]).collect();
    let variable = |&[before, word, next, after]: &[_; 4]| {
        let is_name = str::starts_with(word, |c: char| c.is_alphabetic() || c == '_')
            && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word));
        let names_an_argument = next == "=" && after != "=";
        (is_name && !matches!(before, "." | "|" | "is") && next != "(" && !names_an_argument).then_some(word)
    };
    padded.array_windows().filter_map(variable).collect()
}
