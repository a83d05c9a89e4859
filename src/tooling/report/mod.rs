//! What we tell people, and their tools, about a project.

pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod map;
mod outline;
mod subject;
mod table;
pub(crate) mod types;

pub(crate) use subject::Subject;
pub(crate) use table::table;

/// Whether a character would break a line, act on a terminal or turn the text around it.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells such characters out.
pub(crate) fn visible(text: &str) -> String {
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
