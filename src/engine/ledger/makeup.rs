//! What each block and tool of a prompt is made from, by the plan alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::shape::{Digest, digest};
use crate::plan::{Node, NodeId, Piece, Plan, Prompt, Section, SectionKind, TOOLS, TemplateId, Tool};

type Names = BTreeSet<String>;

/// All the uses of one block, or one tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct BlockDependencies {
    /// The values that its text is made from.
    pub reads: Names,
    /// The values that decide whether it is there.
    pub gates: Names,
    /// Of what its author wrote.
    pub wording: Digest,
}

/// The key of a tool's makeup. No block's name has a space.
pub(super) fn tool_key(name: &str) -> String {
    format!("tool {name}")
}

/// The key of the makeup of all the tools that come from data.
pub(super) const TOOLS_FROM_DATA: &str = "tools from";

pub(super) struct Survey<'a> {
    plan: &'a Plan,
    pub makeups: BTreeMap<String, BlockDependencies>,
    /// What each section is called. The second `user` message is `user#2`.
    pub names: HashMap<NodeId, String>,
    /// The values behind each param and `each` item.
    slots: HashMap<&'a str, Names>,
    messages: HashMap<&'a str, usize>,
}

impl<'a> Survey<'a> {
    pub fn of(plan: &'a Plan, prompt: &Prompt) -> Survey<'a> {
        let (makeups, names, slots, messages) = Default::default();
        let mut survey = Survey { plan, makeups, names, slots, messages };
        survey.items(&prompt.items, &Names::new());
        survey
    }

    fn items(&mut self, items: &[NodeId], gates: &Names) {
        for id in items {
            match self.plan.nodes.get(id.0) {
                Some(Node::Section(section)) => self.section(*id, section, gates),
                Some(Node::Otherwise(items)) => self.items(items, gates),
                Some(Node::Tool(tool)) => self.tool(tool, gates),
                Some(Node::ToolsFrom(list)) => self.add(TOOLS_FROM_DATA.to_owned(), &[*list], gates.clone()),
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
        match *self.messages.entry(&section.name).and_modify(|count| *count += 1).or_insert(1) {
            1 => section.name.clone(),
            count => format!("{}#{count}", section.name),
        }
    }

    fn tool(&mut self, tool: &Tool, outer_gates: &Names) {
        let params = tool.params.iter().flat_map(|param| [param.when, param.description, param.one_of]);
        let templates: Vec<_> = params.chain([tool.description, tool.schema]).flatten().collect();
        self.add(tool_key(&tool.name), &templates, outer_gates | &self.reads(tool.when));
        if tool.description.is_none() {
            self.makeups.entry(tool_key(&tool.name)).or_default().reads.insert(TOOLS.to_owned());
        }
    }

    fn add(&mut self, key: String, templates: &[TemplateId], gates: Names) {
        let reads = self.reads(templates.iter().copied());
        let makeup = self.makeups.entry(key).or_default();
        let pieces = templates.iter().filter_map(|id| self.plan.templates.get(id.0)).flat_map(|t| &t.pieces);
        // Not its code, whose generated names move when other blocks are edited.
        let words = pieces.map(|piece| match piece {
            Piece::Text(text) => text.as_bytes(),
            Piece::Print(print) => print.source.as_bytes(),
        });
        makeup.wording = digest(words);
        makeup.reads.extend(reads);
        makeup.gates.extend(gates);
    }

    fn reads(&self, templates: impl IntoIterator<Item = TemplateId>) -> Names {
        let mut names = Names::new();
        for name in
            templates.into_iter().filter_map(|id| self.plan.templates.get(id.0)).flat_map(|t| &t.reads)
        {
            match self.slots.get(name.as_str()) {
                Some(behind) => names.extend(behind.iter().cloned()),
                None => drop(names.insert(name.clone())),
            }
        }
        names
    }
}
