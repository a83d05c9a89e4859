//! Writes GitHub's Markdown, escaped so that the author's text can never become markup.

use crate::runtime::wording::one_line;
use crate::tooling::report::escape_hidden;

/// Escapes a sentence onto one line. Backticks make code spans, and no other markup counts.
pub(super) fn prose(text: &str) -> String {
    let line = escape_hidden(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut out = String::new();
    let mut rest = line.as_str();
    while let Some((before, after)) = rest.split_once('`')
        && let Some((inside, after)) = after.split_once('`')
        && !inside.is_empty()
        && !after.starts_with('`')
    {
        out += &(escaped(before) + &code(inside));
        rest = after;
    }
    out + &escaped(rest)
}

/// Like [`prose`], for the start of a line, where more characters are markup.
pub(super) fn paragraph(text: &str) -> String {
    let line = prose(text);
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let markers: &[char] = if digits.is_empty() { &['-', '+', '#', '=', '|', ':'] } else { &['.', ')'] };
    if rest.starts_with(markers) { format!("{digits}\\{rest}") } else { line }
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    let mut chars = text.chars().peekable();
    let mut last = ' ';
    while let Some(c) = chars.next() {
        let is_inside_word =
            last.is_alphanumeric() && chars.peek().is_some_and(|next| next.is_alphanumeric());
        if "\\`*[]<>&~$".contains(c) || (c == '_' && !is_inside_word) {
            out.push('\\');
        }
        out.push(c);
        last = c;
    }
    out
}

pub(super) fn code(text: &str) -> String {
    let text = escape_hidden(text);
    // In a table, parsers disagree on a backslash before a bar. A line that starts with three backticks is a fence.
    if text.contains("\\|") || text.contains('`') || text.trim().is_empty() {
        return format!("<code>{}</code>", escaped(&text));
    }
    let pad = if text.starts_with(' ') && text.ends_with(' ') { " " } else { "" };
    format!("`{pad}{text}{pad}`")
}

pub(super) fn codes<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    names.into_iter().map(|name| code(name.as_ref())).collect::<Vec<_>>().join(", ")
}

/// Joins lines for one table cell.
pub(super) fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("<br>")
}

/// Formats a table without the columns that are empty in every row.
pub(super) fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return String::new();
    }
    let is_filled =
        |column: usize| rows.iter().any(|row| row.get(column).is_some_and(|cell| !cell.is_empty()));
    let kept: Vec<_> = (0..N).filter(|column| is_filled(*column)).collect();
    let line = |cells: &[String]| {
        let cells = kept.iter().filter_map(|column| cells.get(*column));
        cells.fold("|".to_owned(), |line, cell| format!("{line} {} |", cell.replace('|', "\\|")))
    };
    let top = [line(&head.map(str::to_owned)), "|---".repeat(kept.len()) + "|"];
    top.into_iter().chain(rows.iter().map(|row| line(row))).collect::<Vec<_>>().join("\n")
}

/// The anchor that GitHub gives a heading, before it numbers duplicates.
pub(super) fn anchor(heading: &str) -> String {
    let kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
    one_line(heading).to_lowercase().chars().filter(kept).map(|c| if c == ' ' { '-' } else { c }).collect()
}
