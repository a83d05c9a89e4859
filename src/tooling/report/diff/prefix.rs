//! Finds the cache marks (cache breakpoints) whose prefix is no longer the same for the same data.

use std::collections::BTreeSet;

use super::render::{RenderStyle, content_lines};
use super::{FindingKind, FindingSet, PlanVersion};
use crate::plan::{Node, Plan, SectionKind, Ttl, json_schema};
use crate::runtime::time::format_lifetime;
use crate::tooling::report::outline::{Channel, Notation, PromptOutline, PromptPart};

/// A request in the order that a provider's cache reads it: the model, the tools, and then the messages.
struct PrefixLayout {
    /// Each part's fingerprint and name.
    content: Vec<(String, String)>,
    /// For each cache mark, the number of parts before it and its lifetime in seconds.
    marks: Vec<(usize, u64)>,
}

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    for [before, after] in old.shared_with(new) {
        // A block that only one version accepts is in no history that both can replay.
        let stored = &stored_blocks(before) & &stored_blocks(after);
        let old_layout = PrefixLayout::of(old.plan, before, &stored);
        for message in differences(&old_layout, &PrefixLayout::of(new.plan, after, &stored)) {
            findings.add(FindingKind::PrefixMoved, Some(after.name), message);
        }
    }
}

fn stored_blocks<'o>(outline: &'o PromptOutline<'_>) -> BTreeSet<&'o str> {
    outline.walk().filter(|part| part.context.is_stored).map(|part| part.context.name.as_str()).collect()
}

fn differences(old: &PrefixLayout, new: &PrefixLayout) -> Vec<String> {
    let same = old.content.iter().zip(&new.content).take_while(|((old, _), (new, _))| old == new).count();
    let (kept, missed): (Vec<_>, Vec<_>) = old.marks.iter().partition(|(after, _)| *after <= same);
    let moved = kept.into_iter().filter(|mark| !new.marks.contains(mark)).map(|(after, seconds)| {
        let part = old.content.get(after.saturating_sub(1)).map_or("", |(_, name)| name);
        let fate = match new.marks.iter().find(|(other, _)| *other == after) {
            Some((_, seconds)) => format!("now lasts {}", format_lifetime(*seconds)),
            None => "has moved or is gone".to_owned(),
        };
        format!("the {} cache mark after {part} {fate}", format_lifetime(seconds))
    });
    let changed = old.content.get(same).filter(|_| !missed.is_empty()).map(|(_, name)| {
        let is_removed = !new.content.iter().any(|(_, other)| other == name);
        let part = new.content.get(same).filter(|_| !is_removed).map_or(name, |(_, name)| name);
        let marks = match (missed.len(), old.marks.len()) {
            (_, 1) => "its cache mark".to_owned(),
            (missed, all) if missed == all => format!("all {all} cache marks"),
            (missed, all) => format!("{missed} of {all} cache marks"),
        };
        format!("the prefix changes at {part}, so {marks} will miss")
    });
    moved.chain(changed).collect()
}

impl PrefixLayout {
    fn of(plan: &Plan, outline: &PromptOutline<'_>, stored: &BTreeSet<&str>) -> PrefixLayout {
        let model = outline.prompt.model.as_ref().and_then(|name| plan.models.get(name));
        let model = format!("{:?}", model.map(|model| (model.api, &model.id, &model.base_url)));
        let mut request = PrefixLayout { content: vec![(model, "the model".into())], marks: Vec::new() };
        for tool in outline.walk().filter(|part| part.context.channel == Channel::Tools) {
            request.content.push((fingerprint(tool), tool.context.name.clone()));
        }
        request.add(&outline.parts, outline.prompt.separator.as_deref(), stored);
        request
    }

    fn add(&mut self, parts: &[PromptPart<'_>], separator: Option<&str>, stored: &BTreeSet<&str>) {
        let is_shared =
            |part: &&PromptPart<'_>| !part.context.is_stored || stored.contains(part.context.name.as_str());
        for part in parts.iter().filter(is_shared) {
            match part.node {
                Node::Mark(seconds) => self.marks.push((self.content.len(), *seconds)),
                Node::Tool(_) | Node::ToolsFrom(_) => {}
                // A group with no settings adds no bytes of its own.
                Node::Section(_) if content_lines(part, RenderStyle::Plan(Notation::Exact)).is_empty() => {
                    self.add(&part.parts, separator, stored)
                }
                node => {
                    let joiner = matches!(node, Node::Section(_)).then_some(separator);
                    let name = part.context.name.clone();
                    self.content.push((format!("{joiner:?}{}", fingerprint(part)), name.clone()));
                    self.add(&part.parts, separator, stored);
                    // Where a frame, a condition or a repetition ends matters as much as where it starts.
                    let is_group =
                        matches!(node, Node::Section(section) if section.kind == SectionKind::Group);
                    if is_group || matches!(node, Node::Otherwise(_)) {
                        self.content.push(("end".to_owned(), name));
                    }
                }
            }
        }
    }
}

/// Everything that decides a part's bytes.
fn fingerprint(part: &PromptPart<'_>) -> String {
    let plan = part.plan();
    let reads = part.reads();
    let definitions = part.context.scope.definitions(reads.clone(), Notation::Exact);
    let sources = reads.iter().filter_map(|name| plan.sources.get_key_value(*name)).map(|(name, _)| name);
    let mut volatile = plan.reach(sources, |_| false);
    volatile.retain(|name| plan.sources.get(*name).is_some_and(|source| source.policy.ttl == Ttl::Request));
    let params = if let Node::Tool(tool) = part.node { tool.params.as_slice() } else { &[] };
    let schemas: Vec<_> = params.iter().map(|param| json_schema(&param.ty, &plan.types)).collect();
    format!("{:?}", (content_lines(part, RenderStyle::Plan(Notation::Exact)), definitions, volatile, schemas))
}
