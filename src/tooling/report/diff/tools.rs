//! Tools that are gone, and prose that still tells the model of them.

use std::collections::BTreeSet;

use super::{FindingKind, Findings, Side};
use crate::plan::Node;
use crate::tooling::report::outline::Part;

pub(super) fn compare<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    let gone_everywhere = &offered(old.parts()) - &offered(new.parts());
    for after in &new.outlines {
        let before =
            old.outlines.iter().filter(|before| before.name == after.name).flat_map(|before| before.walk());
        let gone = &(&offered(before) - &offered(after.walk())) | &gone_everywhere;
        for part in after.walk().filter(|_| !gone.is_empty()) {
            let prose = part.prose();
            for tool in gone.iter().filter(|tool| prose.iter().any(|text| names_word(text, tool))) {
                let message =
                    format!("tool `{tool}` is no longer offered, but {} still names it", part.place.name);
                findings.add(FindingKind::RemovedTool, Some(after.name), message);
            }
        }
    }
}

fn offered<'p, 'a: 'p>(parts: impl Iterator<Item = &'p Part<'a>>) -> BTreeSet<&'a str> {
    parts
        .filter_map(|part| if let Node::Tool(tool) = part.node { Some(tool.name.as_str()) } else { None })
        .collect()
}

/// Whether `name` stands as a whole word in `text`. A hyphen joins words, as it may in a tool's name.
pub(super) fn names_word(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'));
    words.any(|word| word == name || word.trim_matches('-') == name)
}
