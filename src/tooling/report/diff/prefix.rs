//! Whether the text before each cache mark is still the same for the same data.

use std::collections::BTreeSet;

use super::render::{Style, shape};
use super::{FindingKind, Findings, Side};
use crate::plan::{Node, Plan, SectionKind, Ttl, json_schema};
use crate::runtime::time::format_lifetime;
use crate::tooling::report::outline::{Channel, Outline, Part, Spelling};

/// A request as the provider reads it: the model, the tools, and then the rest in order.
#[derive(Default)]
struct Request {
    /// All that decides each part's bytes, and the part's name.
    content: Vec<(String, String)>,
    /// How much of the content comes before each mark, and its lifetime.
    marks: Vec<(usize, u64)>,
}

pub(super) fn compare<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    for [before, after] in old.shared_with(new) {
        // A block that only one version accepts is in no history that both can replay.
        let stored = &stored_blocks(before) & &stored_blocks(after);
        let (was, is) = (Request::of(old.plan, before, &stored), Request::of(new.plan, after, &stored));
        for message in differences(&was, &is) {
            findings.add(FindingKind::PrefixMoved, Some(after.name), message);
        }
    }
}

fn stored_blocks<'o>(outline: &'o Outline<'_>) -> BTreeSet<&'o str> {
    outline.walk().filter(|part| part.place.is_stored).map(|part| part.place.name.as_str()).collect()
}

fn differences(was: &Request, is: &Request) -> Vec<String> {
    let same = was.content.iter().zip(&is.content).take_while(|((was, _), (is, _))| was == is).count();
    let (kept, missed): (Vec<_>, Vec<_>) = was.marks.iter().partition(|(after, _)| *after <= same);
    let moved = kept.into_iter().filter(|mark| !is.marks.contains(mark)).map(|(after, seconds)| {
        let part = was.content.get(after.saturating_sub(1)).map_or("", |(_, name)| name);
        let fate = match is.marks.iter().find(|(other, _)| *other == after) {
            Some((_, seconds)) => format!("now lasts {}", format_lifetime(*seconds)),
            None => "has moved or is gone".to_owned(),
        };
        format!("the {} cache mark after {part} {fate}", format_lifetime(seconds))
    });
    let changed = was.content.get(same).filter(|_| !missed.is_empty()).map(|(_, name)| {
        let is_removed = !is.content.iter().any(|(_, other)| other == name);
        let part = is.content.get(same).filter(|_| !is_removed).map_or(name, |(_, name)| name);
        let marks = match (missed.len(), was.marks.len()) {
            (_, 1) => "its cache mark".to_owned(),
            (missed, all) if missed == all => format!("all {all} cache marks"),
            (missed, all) => format!("{missed} of {all} cache marks"),
        };
        format!("the prefix changes at {part}, so {marks} will miss")
    });
    moved.chain(changed).collect()
}

impl Request {
    fn of(plan: &Plan, outline: &Outline<'_>, stored: &BTreeSet<&str>) -> Request {
        let model = outline.prompt.model.as_ref().and_then(|name| plan.models.get(name));
        let mut request = Request::default();
        request
            .content
            .push((format!("{:?}", model.map(|it| (it.api, &it.id, &it.base_url))), "the model".into()));
        for tool in outline.walk().filter(|part| part.place.channel == Channel::Tools) {
            request.content.push((fingerprint(tool), tool.place.name.clone()));
        }
        request.add(&outline.parts, outline.prompt.separator.as_deref(), stored);
        request
    }

    fn add(&mut self, parts: &[Part<'_>], separator: Option<&str>, stored: &BTreeSet<&str>) {
        for part in
            parts.iter().filter(|part| !part.place.is_stored || stored.contains(part.place.name.as_str()))
        {
            match part.node {
                Node::Mark(seconds) => self.marks.push((self.content.len(), *seconds)),
                Node::Tool(_) | Node::ToolsFrom(_) => {}
                // A group with no settings adds nothing to what it holds.
                Node::Section(_) if shape(part, Style::Plan(Spelling::Exact)).is_empty() => {
                    self.add(&part.parts, separator, stored)
                }
                node => {
                    let joint = matches!(node, Node::Section(_)).then_some(separator);
                    self.content.push((format!("{joint:?}{}", fingerprint(part)), part.place.name.clone()));
                    self.add(&part.parts, separator, stored);
                    // Where a frame, a condition or a repetition ends matters as much as where it starts.
                    let is_group = matches!(node, Node::Section(it) if it.kind == SectionKind::Group);
                    if is_group || matches!(node, Node::Otherwise(_)) {
                        self.content.push(("end".to_owned(), part.place.name.clone()));
                    }
                }
            }
        }
    }
}

fn fingerprint(part: &Part<'_>) -> String {
    let (plan, reads) = (part.plan(), part.reads());
    let fixed = part.place.scope.fixed(reads.iter().copied(), Spelling::Exact);
    let sources = reads.iter().filter_map(|name| plan.sources.get_key_value(*name)).map(|(name, _)| name);
    let mut volatile = plan.reach(sources, |_| false);
    volatile.retain(|name| plan.sources.get(*name).is_some_and(|source| source.policy.ttl == Ttl::Request));
    let params = if let Node::Tool(tool) = part.node { tool.params.as_slice() } else { &[] };
    let schemas: Vec<_> = params.iter().map(|param| json_schema(&param.ty, &plan.types)).collect();
    format!("{:?}", (shape(part, Style::Plan(Spelling::Exact)), fixed, volatile, schemas))
}
