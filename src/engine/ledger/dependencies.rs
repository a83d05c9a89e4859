//! The values on which each block and tool of a prompt depends, worked out from the plan alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::shape::{Digest, digest};
use crate::plan::{Node, NodeId, Piece, Plan, Prompt, Section, SectionKind, TOOLS, TemplateId, Tool};

type Names = BTreeSet<String>;

/// The dependencies of one block or tool, over all its uses.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct BlockDependencies {
    /// The values that the text is made from.
    pub reads: Names,
    /// The values that decide whether the block is present.
    pub gates: Names,
    /// The digest of the templates, as their author wrote them.
    pub wording: Digest,
}

/// The key of a tool's dependencies. No block's name has a space, so none can collide.
pub(super) fn tool_key(name: &str) -> String {
    format!("tool {name}")
}

/// The key of the dependencies of all the tools that come from data.
pub(super) const TOOLS_FROM_DATA: &str = "tools from";

pub(super) struct DependencyCollector<'a> {
    plan: &'a Plan,
    pub dependencies: BTreeMap<String, BlockDependencies>,
    /// Each section's name. The second `user` message is `user#2`.
    pub names: HashMap<NodeId, String>,
    /// The values behind each param and `each` item.
    slots: HashMap<&'a str, Names>,
    message_counts: HashMap<&'a str, usize>,
}

impl<'a> DependencyCollector<'a> {
    pub fn new(plan: &'a Plan, prompt: &Prompt) -> DependencyCollector<'a> {
        let (dependencies, names, slots, message_counts) = Default::default();
        let mut collector = DependencyCollector { plan, dependencies, names, slots, message_counts };
        collector.items(&prompt.items, &Names::new());
        collector
    }

    fn items(&mut self, items: &[NodeId], gates: &Names) {
        for id in items {
            match self.plan.nodes.get(id.0) {
                Some(Node::Section(section)) => self.section(*id, section, gates),
                Some(Node::Otherwise(items)) => self.items(items, gates),
                Some(Node::Tool(tool)) => self.tool(tool, gates),
                Some(Node::ToolsFrom(from)) => {
                    self.add(TOOLS_FROM_DATA.to_owned(), &[from.list], gates.clone())
                }
                _ => {}
            }
        }
    }

    fn section(&mut self, id: NodeId, section: &'a Section, outer_gates: &Names) {
        let each = section.each.iter().map(|each| (&each.slot, each.items));
        for (slot, template) in section.params.iter().map(|(slot, value)| (slot, *value)).chain(each) {
            let behind = self.reads([template]);
            self.slots.entry(slot).or_default().extend(behind);
        }
        let repeats = section.each.iter().flat_map(|each| [Some(each.items), each.when]).flatten();
        let gates = outer_gates | &self.reads(repeats.chain(section.when));
        let name = self.name(section);
        self.add(name.clone(), &section.templates().collect::<Vec<_>>(), gates.clone());
        self.names.insert(id, name);
        self.items(&section.items, &gates);
    }

    fn name(&mut self, section: &'a Section) -> String {
        if !matches!(section.kind, SectionKind::Message { .. }) {
            return section.name.clone();
        }
        match *self.message_counts.entry(&section.name).and_modify(|count| *count += 1).or_insert(1) {
            1 => section.name.clone(),
            count => format!("{}#{count}", section.name),
        }
    }

    fn tool(&mut self, tool: &Tool, outer_gates: &Names) {
        let params = tool.params.iter().flat_map(|param| [param.when, param.description, param.one_of]);
        let templates: Vec<_> = params.chain([tool.description, tool.schema]).flatten().collect();
        self.add(tool_key(&tool.name), &templates, outer_gates | &self.reads(tool.when));
        if tool.description.is_none() {
            self.dependencies.entry(tool_key(&tool.name)).or_default().reads.insert(TOOLS.to_owned());
        }
    }

    fn add(&mut self, key: String, templates: &[TemplateId], gates: Names) {
        let reads = self.reads(templates.iter().copied());
        let entry = self.dependencies.entry(key).or_default();
        let pieces = templates.iter().filter_map(|id| self.plan.templates.get(id.0)).flat_map(|t| &t.pieces);
        // The statements are left out, since their generated names change when other blocks are edited.
        let words = pieces.map(|piece| match piece {
            Piece::Text(text) => text.as_bytes(),
            Piece::Print(print) => print.source.as_bytes(),
        });
        entry.wording = digest(words);
        entry.reads.extend(reads);
        entry.gates.extend(gates);
    }

    fn reads(&self, templates: impl IntoIterator<Item = TemplateId>) -> Names {
        let mut names = Names::new();
        let templates = templates.into_iter().filter_map(|id| self.plan.templates.get(id.0));
        for name in templates.flat_map(|template| &template.reads) {
            match self.slots.get(name.as_str()) {
                Some(behind) => names.extend(behind.iter().cloned()),
                None => names.extend([name.clone()]),
            }
        }
        names
    }
}
