//! The page's tables of parts: one for each prompt, and one for each group that is used more than once.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::ProjectMap;
use super::markdown::{about, listed, sentences};
use super::markup::{anchor, code, codes, lines, paragraph, prose, table};
use super::parts::{MappedPart, PartKind};
use crate::plan::AUTHOR_LEVEL;

const INTRODUCTION: &str = "The tables below give each request from first to last, and then the groups that are \
    shared. A part whose body is empty leaves no trace. *Trust* is the lowest [level](#trust-levels) of the text in \
    a part. A run is one task, with all the requests of its tool loop.";

pub(super) fn blocks(map: &ProjectMap<'_>) -> Vec<String> {
    let tables = PartTables::new(map);
    let summary = map.prompts.iter().map(|prompt| {
        let name = tables.link("Prompt", prompt.name);
        [name, codes(prompt.model), prose(prompt.trust), codes(&prompt.asked_by), about(prompt.about)]
    });
    let mut blocks = vec![table(["Prompt", "Model", "Lowest trust", "Asked by", "Purpose"], summary)];
    blocks.push(listed("No prompt uses", codes(&map.unused)));
    blocks.extend(map.prompts.first().map(|_| INTRODUCTION.to_owned()));
    for prompt in &map.prompts {
        blocks.push(format!("### Prompt {}", code(prompt.name)));
        blocks.extend(prompt.about.map(paragraph));
        blocks.extend([listed("It has", prose(&prompt.notes.join(", and "))), tables.table(&prompt.parts)]);
    }
    for (name, group) in &tables.shared {
        blocks.push(format!("### Group {}", code(name)));
        blocks.extend(group.about.map(paragraph));
        blocks.push(tables.table(&group.parts));
    }
    blocks
}

struct PartTables<'m, 'a> {
    shared: IndexMap<&'m str, &'m MappedPart<'a>>,
    /// The anchor of each heading, by its noun and name.
    anchors: BTreeMap<(&'static str, &'m str), String>,
}

impl<'m, 'a> PartTables<'m, 'a> {
    fn new(map: &'m ProjectMap<'a>) -> Self {
        let shared = shared_groups(map);
        let prompts = map.prompts.iter().map(|prompt| ("Prompt", prompt.name));
        // GitHub numbers the headings that would share an anchor.
        let mut uses = BTreeMap::from([("prompt-map".to_owned(), 1)]);
        let anchors = prompts.chain(shared.keys().map(|name| ("Group", *name))).map(|(noun, name)| {
            let plain = anchor(&format!("{noun} {name}"));
            let earlier = uses.get(&plain).copied().unwrap_or(0);
            uses.insert(plain.clone(), earlier + 1);
            ((noun, name), if earlier == 0 { plain } else { format!("{plain}-{earlier}") })
        });
        PartTables { anchors: anchors.collect(), shared }
    }

    fn link(&self, noun: &'static str, name: &str) -> String {
        format!("[{}](#{})", code(name), self.anchors.get(&(noun, name)).map_or("", String::as_str))
    }

    fn table(&self, parts: &[MappedPart<'_>]) -> String {
        table(["Part", "Shown", "Source", "Refreshes", "Trust", "Purpose"], self.rows(parts, ""))
    }

    fn rows(&self, parts: &[MappedPart<'_>], indent: &str) -> Vec<[String; 6]> {
        let is_plain_tool = |part: &MappedPart<'_>| {
            part.kind == PartKind::Tool && part.reads.is_empty() && part.notes.is_empty()
        };
        let mut rows = Vec::new();
        let is_shared = |group: &MappedPart<'_>| {
            self.shared.get(group.name.as_str()).is_some_and(|first| is_same_group(first, group))
        };
        for run in parts.chunk_by(|a, b| is_plain_tool(a) && is_plain_tool(b) && a.trust == b.trust) {
            match run {
                [group] if is_shared(group) => {
                    let title = format!("group {}", self.link("Group", &group.name));
                    let [title, shown, source, refresh, trust, about] = row(title, group, indent);
                    let source = lines([source, format!("holds {}", leaves(group).join(", "))]);
                    rows.push([title, shown, source, refresh, trust, about]);
                }
                [part] => {
                    rows.push(row(title(part), part, indent));
                    rows.extend(self.rows(&part.parts, &format!("{indent}&emsp;")));
                }
                [first, ..] => {
                    let title = format!("tools {}", codes(run.iter().map(|tool| &tool.name)));
                    let [title, shown, source, refresh, trust, _] = row(title, first, indent);
                    rows.push([title, shown, source, refresh, trust, String::new()]);
                }
                [] => {}
            }
        }
        rows
    }
}

/// Whether two uses of a group can share a table. A use that prints other text is written out in place.
fn is_same_group(first: &MappedPart<'_>, other: &MappedPart<'_>) -> bool {
    other.kind == PartKind::Group && first.parts == other.parts
}

/// The groups that would be written out twice, in the order of their first use.
fn shared_groups<'m, 'a>(map: &'m ProjectMap<'a>) -> IndexMap<&'m str, &'m MappedPart<'a>> {
    let mut pending: Vec<_> = map.prompts.iter().flat_map(|prompt| &prompt.parts).rev().collect();
    let mut groups = IndexMap::<_, (_, usize)>::new();
    while let Some(part) = pending.pop() {
        if part.kind == PartKind::Group && leaves(part).len() > 1 {
            let (first, uses) = groups.entry(part.name.as_str()).or_insert((part, 0));
            *uses += usize::from(is_same_group(first, part));
            if *uses > 1 && is_same_group(first, part) {
                continue;
            }
        }
        pending.extend(part.parts.iter().rev());
    }
    groups.into_iter().filter(|(_, (_, uses))| *uses > 1).map(|(name, (first, _))| (name, first)).collect()
}

fn row(title: String, part: &MappedPart<'_>, indent: &str) -> [String; 6] {
    let frame = part.frame.as_deref().map(|frame| format!("{indent}{}", code(frame)));
    // Consts are listed only for a part that reads nothing else.
    let mut reads: Vec<_> =
        part.reads.iter().filter(|read| read.from != "const" || part.refresh.is_empty()).collect();
    reads.sort_by_key(|read| read.from == "clock");
    let reads = reads.iter().map(|read| format!("{} ({})", code(read.name), read.from));
    let refresh = match part.refresh.as_slice() {
        [] if part.trust == Some(AUTHOR_LEVEL) => "fixed".to_owned(),
        [only] => prose(&only.rule),
        rules => lines(rules.iter().map(|group| format!("{}: {}", codes(&group.values), prose(&group.rule)))),
    };
    let waived = part.is_waived.then(|| "**[waived](#waivers)**".to_owned());
    [
        lines([format!("{indent}{title}")].into_iter().chain(frame)),
        sentences(&part.notes),
        lines(part.file.map(code).into_iter().chain(reads)),
        refresh,
        lines(part.trust.map(prose).into_iter().chain(waived)),
        about(part.about),
    ]
}

fn title(part: &MappedPart<'_>) -> String {
    let name = code(&part.name);
    match part.kind {
        PartKind::Message => format!("**{} message**", prose(&part.name)),
        PartKind::Group => format!("group {name}"),
        PartKind::Block => name,
        PartKind::History => format!("**history** {name}"),
        PartKind::Cache => format!("*{} cache mark*", part.name),
        PartKind::Attachment => format!("attachment {name}"),
        PartKind::Tool => format!("tool {name}"),
        PartKind::ToolsFrom => format!("tools from {name}"),
    }
}

/// The titles of a group's descendants, without those that only contain other parts.
fn leaves(group: &MappedPart<'_>) -> Vec<String> {
    let inside = group.parts.iter().flat_map(|part| match part.kind {
        PartKind::Group | PartKind::Message if !part.parts.is_empty() => leaves(part),
        PartKind::Tool => vec![code(&part.name)],
        _ => vec![title(part)],
    });
    inside.collect()
}
