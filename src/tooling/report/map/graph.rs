//! The routes by which text reaches each prompt, as a Mermaid flowchart.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use crate::plan::{Driver, Level, Node, Plan, SectionKind};
use crate::tooling::report::outline::{PromptOutline, PromptPart, SlotScope};

/// Mermaid's default `maxEdges` and `maxTextSize`, past which it draws only an error.
const MAX_EDGES: usize = 500;
const MAX_BYTES: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Vertex<'a> {
    Value(&'a str),
    Section(&'a str),
    Prompt(&'a str),
}

/// Draws routes through blocks and groups if Mermaid's limits allow, and else straight from values to prompts.
pub(super) fn mermaid(plan: &Plan, outlines: &[PromptOutline<'_>]) -> Option<String> {
    [true, false].into_iter().find_map(|shows_sections| {
        let mut graph = FlowGraph { plan, shows_sections, vertices: IndexMap::new(), edges: IndexSet::new() };
        for outline in outlines {
            graph.vertices.insert(Vertex::Prompt(outline.name), Level::AUTHOR);
            for part in &outline.parts {
                graph.add_part(part, Vertex::Prompt(outline.name));
            }
        }
        graph.add_upstream();
        Some(graph.write()).filter(|text| graph.edges.len() <= MAX_EDGES && text.len() <= MAX_BYTES)
    })
}

struct FlowGraph<'a> {
    plan: &'a Plan,
    shows_sections: bool,
    /// Each vertex, with the lowest trust level of the text that leaves it.
    vertices: IndexMap<Vertex<'a>, Level>,
    edges: IndexSet<(Vertex<'a>, Vertex<'a>)>,
}

impl<'a> FlowGraph<'a> {
    fn add_edge(&mut self, from: Vertex<'a>, level: Level, to: Vertex<'a>) {
        let lowest = self.vertices.entry(from).or_default();
        *lowest = level.max(*lowest);
        self.edges.insert((from, to));
    }

    /// Adds a part's edges, and returns whether it prints any value's text. A part that prints none is left out.
    fn add_part(&mut self, part: &PromptPart<'a>, parent: Vertex<'a>) -> bool {
        let own = match part.node {
            Node::Section(section)
                if self.shows_sections && !matches!(section.kind, SectionKind::Message { .. }) =>
            {
                Vertex::Section(&section.name)
            }
            _ => parent,
        };
        let mut has_data = false;
        for flow in part.flows() {
            let origins = flow.origins();
            if flow.context.is_stored && own != parent {
                // A stored block is where its params' text enters.
                self.add_edge(own, flow.level(), parent);
            } else {
                for name in &origins {
                    // Joined text has the lowest level of its origins, so each origin is shown with its own.
                    let declared = self.plan.trust_of(name).filter(|_| origins.len() > 1);
                    self.add_edge(Vertex::Value(name), declared.unwrap_or(flow.level()), own);
                }
            }
            has_data = true;
        }
        for inner in &part.parts {
            has_data |= self.add_part(inner, own);
        }
        if has_data && own != parent {
            self.add_edge(own, Level::AUTHOR, parent);
        }
        has_data
    }

    /// Adds the prompt that a source asks, and the foreign text that goes into a fetch.
    fn add_upstream(&mut self) {
        let plan = self.plan;
        let mut next = 0;
        while let Some((&vertex, _)) = self.vertices.get_index(next) {
            next += 1;
            let Vertex::Value(name) = vertex else { continue };
            let Some(source) = plan.sources.get(name) else { continue };
            if let Driver::Ask(prompt) = &source.driver {
                self.add_edge(Vertex::Prompt(prompt), Level::AUTHOR, vertex);
            }
            let scope = SlotScope::of_source(plan, source);
            let items = source.each.iter().map(|fan_out| fan_out.each.items);
            let reads: BTreeSet<_> =
                source.args.iter().map(|arg| arg.value).chain(items).flat_map(|id| scope.reads(id)).collect();
            for read in reads {
                if let Some(level) = plan.trust_of(read).filter(|level| level.is_guarded()) {
                    self.add_edge(Vertex::Value(read), level, vertex);
                }
            }
        }
    }

    fn write(&self) -> String {
        let mut lines = vec!["flowchart LR".to_owned()];
        for (index, (vertex, level)) in self.vertices.iter().enumerate() {
            let class = match self.plan.level_name(*level) {
                "untrusted" => ":::untrusted",
                _ if level.is_guarded() => ":::guarded",
                _ => "",
            };
            lines.push(match vertex {
                Vertex::Value(name) => format!("  n{index}([\"{}\"]){class}", label(name)),
                Vertex::Section(name) => format!("  n{index}[\"{}\"]{class}", label(name)),
                Vertex::Prompt(name) => format!("  n{index}{{{{\"{}\"}}}}", label(name)),
            });
        }
        debug_assert!(self.edges.iter().all(|(_, to)| self.vertices.contains_key(to)));
        let index = |vertex| self.vertices.get_index_of(vertex).unwrap_or_default();
        lines.extend(self.edges.iter().map(|(from, to)| format!("  n{} --> n{}", index(from), index(to))));
        lines.push("  classDef untrusted fill:#fbd5d5,stroke:#b42318,color:#000".to_owned());
        lines.push("  classDef guarded fill:#fdecc8,stroke:#b54708,color:#000".to_owned());
        lines.join("\n")
    }
}

/// Escapes a name with Mermaid's entities, since a label is parsed as Markdown and as HTML.
fn label(name: &str) -> String {
    let inner = name.trim_matches('_');
    let is_plain = |c: char| c.is_alphanumeric() || (matches!(c, '_' | '-') && inner.len() == name.len());
    let escape = |c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
    let escaped: String = name.chars().map(escape).collect();
    if escaped.is_empty() { "#32;".to_owned() } else { escaped }
}
