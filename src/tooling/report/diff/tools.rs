//! Finds prose that still names a removed tool.

use std::collections::BTreeSet;

use super::{FindingKind, FindingSet, PlanVersion};
use crate::plan::Node;
use crate::tooling::report::outline::PromptPart;

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let gone_everywhere = &offered(old.parts()) - &offered(new.parts());
    for after in &new.outlines {
        let before =
            old.outlines.iter().filter(|before| before.name == after.name).flat_map(|before| before.walk());
        let gone = &(&offered(before) - &offered(after.walk())) | &gone_everywhere;
        for part in after.walk().filter(|_| !gone.is_empty()) {
            let prose = part.prose();
            for tool in gone.iter().filter(|tool| prose.iter().any(|text| contains_word(text, tool))) {
                let message =
                    format!("tool `{tool}` is no longer offered, but {} still names it", part.context.name);
                findings.add(FindingKind::RemovedTool, Some(after.name), message);
            }
        }
    }
}

fn offered<'p, 'a: 'p>(parts: impl Iterator<Item = &'p PromptPart<'a>>) -> BTreeSet<&'a str> {
    parts
        .filter_map(|part| if let Node::Tool(tool) = part.node { Some(tool.name.as_str()) } else { None })
        .collect()
}

/// Whether `name` stands as a whole word in `text`. A hyphen joins words, as it may in a tool's name.
pub(super) fn contains_word(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'));
    words.any(|word| word == name || word.trim_matches('-') == name)
}
