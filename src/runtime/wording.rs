//! Names and other people's text, made safe to put in a message.

const QUOTED_CHARS: usize = 100;
const LISTED_NAMES: usize = 12;

/// Whether a character would break a line, control a terminal or change the direction of text.
pub(crate) fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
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

/// Puts text in backticks, truncated and on one line, so that it cannot garble a message.
pub(crate) fn quoted(text: &str) -> String {
    let mut out = String::from("`");
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == QUOTED_CHARS => {
                out.push('…');
                break;
            }
            c if is_hidden(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out + "`"
}

/// Flattens another program's message to one line with no hidden characters, so it cannot act on a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_hidden(c)).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_turn_or_break_a_message() {
        let hostile = "a\u{202e}b\u{2028}c\n";
        assert_eq!(quoted(hostile), r"`a\u{202e}b\u{2028}c\n`");
        assert_eq!(one_line(hostile), "a b c");
    }
}
