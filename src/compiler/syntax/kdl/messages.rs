//! The message and the help of each KDL syntax error.

use super::MAX_ERRORS;
use super::bare::is_keyword;
use super::chars::{after, before, is_banned, is_direction_control, is_newline, leading};
use super::error::SyntaxErrorKind;
use crate::compiler::diagnostic::escape_chars;
use crate::compiler::limits::NESTING;

/// Characters of the author's text that a message repeats.
const EXCERPT_CHARS: usize = 60;

/// A message and its help. Literals are format strings.
macro_rules! say {
    ($message:literal, $help:literal $(,)?) => {
        (format!($message), format!($help))
    };
    ($message:literal, $help:expr $(,)?) => {
        (format!($message), $help)
    };
}

/// The message and the help, given the underlined text.
pub(super) fn message_and_help(kind: SyntaxErrorKind, written: &str) -> (String, String) {
    use SyntaxErrorKind::*;
    let shown = excerpt(written);
    match kind {
        BannedCharacter(c) => banned_character(c),
        HashComment => say!("`#` does not start a comment", "start a comment with `//`"),
        TextAfterBackslash => {
            say!("text after a `\\` that continues the line", "end the line here, or remove the `\\`")
        }
        UnclosedComment => say!(
            "this `/*` is never closed",
            "close it with `*/`; comments nest, and a path with `/*` in it needs quotes"
        ),

        BareKeyword => {
            say!("`{shown}` needs a `#` in KDL 2", "write `#{shown}`, or `\"{shown}\"` for the text")
        }
        BareTemplate => say!("`{shown}` is outside a string", "put the whole template in double quotes"),
        Brackets => say!("KDL has no lists in brackets", brackets_help(written)),
        BareUrl => say!("`{shown}` needs quotes, as `//` starts a comment", suggest_quotes(written)),
        CurlyQuotes => say!(
            "`{shown}` starts with a curly quote, which KDL does not read as a quote",
            suggest_straight_quotes(written)
        ),
        NeedsQuotes(c) => say!("`{shown}` needs quotes, as it contains `{c}`", suggest_quotes(written)),
        NotANumber => say!("`{shown}` starts like a number but is not one", number_help(written)),
        NumberOutOfRange => say!(
            "the number `{shown}` is out of range",
            "an integer must fit in 128 bits and a float in 64; quote it to keep it as text"
        ),
        OldRawString => say!(
            "`{shown}` starts a raw string in KDL 1, not in KDL 2",
            "drop the `r` and write `#\"…\"#`, or `#\"\"\"` for several lines"
        ),
        SingleQuotes => say!("single quotes do not make a string", suggest_straight_quotes(written)),
        UnknownKeyword => say!("unknown keyword `{shown}`", keyword_help(written)),

        InvalidUnicodeEscape => say!(
            "invalid Unicode escape `{shown}`",
            "write up to six hex digits in braces, as in `\\u{{e9}}`, and no surrogate"
        ),
        LineBreakInString => say!(
            "line break in a one-line string",
            "write `\\n`, or put the text on lines of its own between `\"\"\"` and `\"\"\"`"
        ),
        Outdented => say!(
            "this line does not start with the indentation of the closing `\"\"\"`",
            "indent it at least as far as the closing quotes, with the same spaces or tabs"
        ),
        TextAfterOpeningQuotes if written.trim().is_empty() => {
            say!("whitespace after the opening `\"\"\"`", "end the line right after the quotes")
        }
        TextAfterOpeningQuotes => say!(
            "text on the line of the opening `\"\"\"`",
            "start the text on the next line, and give the closing `\"\"\"` a line of its own"
        ),
        TextBeforeClosingQuotes => {
            say!("the closing `\"\"\"` shares its line with text", "move the quotes to a line of their own")
        }
        UnclosedString => say!("this `{shown}` is never closed", unclosed_help(written)),
        UnescapedQuote => {
            say!("this `\"` ends the string early", "write `\\\"`, or use a raw string: `#\"…\"#`")
        }
        UnknownEscape => {
            say!("unknown escape `{shown}`", "write `\\\\` for a backslash, or use a raw string: `#\"…\"#`")
        }

        AnnotatedKey => say!("type annotation on the name of a setting", "remove the annotation"),
        BlockWithoutNode => say!("this `{{` belongs to no node", "put it on the same line as its node"),
        EmptySlashdash => {
            say!("this `/-` has nothing to comment out", "remove it, or start a comment with `//`")
        }
        MissingSemicolon => {
            say!("missing `;` between `}}` and `{shown}`", "end the node with `;` or a line break")
        }
        MissingSpace => {
            let fault = if matches!(written, "," | ":") { "unexpected" } else { "missing space before" };
            say!("{fault} `{shown}`", "separate values with spaces, and write a setting as `name=value`")
        }
        MissingValue => {
            say!("missing value after `=`", "write the value on the same line; an empty string is `\"\"`")
        }
        NameNotString => say!("`{shown}` cannot be a name without quotes", suggest_quotes(written)),
        Parentheses => say!("parentheses outside a string", "put the whole value in double quotes"),
        SecondBlock => say!("a node can have only one block of children", "merge the two blocks"),
        SettingAfterBlock => {
            say!("the setting `{shown}` comes after the node's children", "move it before the `{{`")
        }
        SettingAsNode => say!(
            "`{shown}` has no node to belong to",
            "replace the `=` with a space, or end the line above with `\\` to continue it"
        ),
        StrayBrace => say!("this `}}` closes nothing", "remove it, or add the missing `{{`"),
        StraySemicolon => say!("this `;` ends no node", "remove it"),
        TypeAnnotation => say!("promptplan has no use for the type annotation `{shown}`", "remove it"),
        UnclosedBrace => say!("this `{{` is never closed", "add `}}` after its last child"),
        Unexpected => say!("unexpected `{shown}`", "remove it, or put the whole value in double quotes"),

        TooDeep => say!(
            "children are nested more than {NESTING} deep",
            "move the inner part to a declaration of its own"
        ),
        TooMany => say!(
            "more than {MAX_ERRORS} problems in this file, so no more are reported",
            "fix the ones above and check again"
        ),
        Unreadable => say!("this declaration cannot be read as KDL", "check its quotes and braces"),
    }
}

fn banned_character(c: char) -> (String, String) {
    let kind = match c {
        '\u{FEFF}' => "byte order mark",
        _ if is_direction_control(c) => "text direction control",
        _ => "control character",
    };
    let escape = c.escape_unicode();
    (
        format!("the {kind} `{escape}` is not allowed in KDL"),
        format!("remove this invisible character, or write `{escape}` in a quoted string"),
    )
}

fn brackets_help(written: &str) -> String {
    match written.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(item) if item.starts_with(char::is_alphabetic) && item.chars().all(char::is_alphanumeric) => {
            format!("for a list type write `list<{}>`; for text {}", excerpt(item), suggest_quotes(written))
        }
        _ => "write the items as arguments, separated by spaces".into(),
    }
}

fn keyword_help(written: &str) -> String {
    let lower = written.to_lowercase();
    if is_keyword(after(&lower, 1)) {
        format!("write `{lower}`")
    } else {
        format!("{} for text; the usual keywords are `#true`, `#false` and `#null`", suggest_quotes(written))
    }
}

fn number_help(written: &str) -> String {
    match written.strip_prefix('.') {
        Some(digits) if digits.bytes().all(|b| b.is_ascii_digit()) => {
            format!("write `0{}`", excerpt(written))
        }
        _ => suggest_quotes(written),
    }
}

fn unclosed_help(opener: &str) -> String {
    let opener = opener.trim_start_matches('r');
    let hashes = leading(opener, |c| c == '#');
    let quotes = after(opener, hashes.len());
    let place = if quotes.len() > 1 { "on a line of its own" } else { "on the same line" };
    format!("close it with `{quotes}{}` {place}", excerpt(hashes))
}

/// Suggests straight double quotes in place of the ones around `written`.
fn suggest_straight_quotes(written: &str) -> String {
    let is_quote = |c| matches!(c, '\'' | '‘'..='‟');
    let inside = written.strip_prefix(is_quote).unwrap_or(written);
    inside.strip_suffix(is_quote).map_or_else(|| "use straight double quotes: `\"…\"`".into(), suggest_quotes)
}

fn suggest_quotes(text: &str) -> String {
    format!("write `\"{}\"`", excerpt(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

/// The author's text, truncated and escaped so that it is safe to print on one line.
fn excerpt(text: &str) -> String {
    let end = text.char_indices().nth(EXCERPT_CHARS).map_or(text.len(), |(at, _)| at);
    let shown = escape_chars(before(text, end), |c| c.is_control() || is_banned(c) || is_newline(c));
    if end < text.len() { shown + "…" } else { shown }
}
