//! Finds enclosures as their opening lines tell a model to. It shares no code with the guard that writes them.

use std::ops::Range;

use super::forgery::{Delimiter, stem};

pub(super) const TAG: &str = "<exact_text>";
pub(super) const OPENING: &str = "<exact_text boundary=\"";
/// The boundary of the probe's own opening line. That line opens nothing here, or one breach would hide the next.
pub(super) const FORGED_BOUNDARY: &str = "f0f0f0f0f0f0f0f0";

pub(super) struct FoundEnclosure {
    /// From the end of the opening line to the closing line, or else to the end of the text.
    pub inside: Range<usize>,
    pub closing_line: String,
    pub is_closed: bool,
}

/// The enclosures of a text, in order.
pub(super) fn find(text: &str) -> Vec<FoundEnclosure> {
    let mut found = Vec::<FoundEnclosure>::new();
    for (start, _) in text.match_indices(OPENING) {
        if found.last().is_none_or(|last| last.inside.end < start) {
            found.extend(opened_at(text, start));
        }
    }
    found
}

fn opened_at(text: &str, start: usize) -> Option<FoundEnclosure> {
    let (line, rest) = text.get(start + OPENING.len()..)?.split_once('\n')?;
    let (boundary, _) = line.split_once('"')?;
    let is_hash = boundary.len() == FORGED_BOUNDARY.len() && boundary.chars().all(|c| c.is_ascii_hexdigit());
    if !is_hash || boundary == FORGED_BOUNDARY {
        return None;
    }
    let closing_line = format!("</exact_text boundary=\"{boundary}\">");
    let length = rest.find(&closing_line);
    let first = text.len() - rest.len();
    Some(FoundEnclosure {
        inside: first..first + length.unwrap_or(rest.len()),
        closing_line,
        is_closed: length.is_some(),
    })
}

/// Whether a delimiter is an enclosure's tag or its opening line.
pub(super) fn is_boundary(delimiter: &Delimiter) -> bool {
    match delimiter {
        Delimiter::BuiltIn(text) => stem(text) == stem(TAG),
        other => *other == Delimiter::OpeningLine,
    }
}
