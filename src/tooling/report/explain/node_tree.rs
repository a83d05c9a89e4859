//! The assembled prompt's nodes as a tree, with their source locations.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{OwnerKind, TextOwner};
use crate::compiler::check::DebugInfo;
use crate::engine::trace::AssemblyTrace;
use crate::plan::{Level, Node, NodeId, Piece, Prompt, Section, SectionKind, Template, TemplateId};
use crate::runtime::assemble::origins::StatusReason;
use crate::runtime::error::Error;
use crate::tooling::report::walk::{self, VisitedNode};

pub(super) struct NodeTree<'a> {
    pub trace: &'a AssemblyTrace,
    pub prompt: &'a Prompt,
    pub debug_info: Option<&'a DebugInfo>,
    /// Each node of the prompt, in order, with its parent.
    parents: IndexMap<NodeId, Option<NodeId>>,
    /// The first node to use each template, for text that does not say which node wrote it.
    users: HashMap<TemplateId, NodeId>,
    pub reasons: HashMap<NodeId, StatusReason>,
}

impl<'a> NodeTree<'a> {
    pub fn new(trace: &'a AssemblyTrace, debug_info: Option<&'a DebugInfo>) -> Result<Self, Error> {
        let prompt = trace.assembled_prompt()?;
        let mut parents = IndexMap::new();
        let mut users = HashMap::new();
        for VisitedNode { id, parent, node } in walk::nodes(&trace.program.plan, prompt) {
            parents.insert(id, parent);
            for template in printed(node) {
                users.entry(template).or_insert(id);
            }
        }
        let reasons = trace.origins.reasons.iter().copied().collect();
        Ok(NodeTree { trace, prompt, debug_info, parents, users, reasons })
    }

    pub fn node(&self, id: NodeId) -> Option<&'a Node> {
        self.trace.program.node(id).ok()
    }

    /// The ancestors of a node, the nearest first.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let parent = |id: &NodeId| self.parents.get(id).copied().flatten();
        std::iter::successors(parent(&id), parent)
    }

    /// Each use of a block or a group, except those that a history accepts.
    pub fn uses(&self) -> impl Iterator<Item = (NodeId, &'a Section)> {
        let is_stored =
            |id| self.ancestors(id).any(|outer| matches!(self.node(outer), Some(Node::History(_))));
        let sections = self.parents.keys().filter_map(|id| Some((*id, self.trace.section(*id)?)));
        sections.filter(move |(id, section)| {
            !matches!(section.kind, SectionKind::Message { .. }) && !is_stored(*id)
        })
    }

    pub fn user(&self, template: TemplateId) -> Option<NodeId> {
        self.users.get(&template).copied()
    }

    pub fn owner(&self, id: NodeId) -> Option<TextOwner> {
        let (kind, name) = match self.node(id)? {
            Node::Section(section) => match section.kind {
                SectionKind::Block => (OwnerKind::Block, section.name.as_str()),
                SectionKind::Group => (OwnerKind::Group, section.name.as_str()),
                SectionKind::Message { .. } => (OwnerKind::Message, section.name.as_str()),
            },
            Node::History(history) => (OwnerKind::History, self.expression(history.messages)),
            _ => return None,
        };
        Some(TextOwner::new(kind, name))
    }

    pub fn piece(&self, template: TemplateId, index: usize) -> Option<&'a Piece> {
        self.trace.program.template(template).ok()?.pieces.get(index)
    }

    /// An expression as the author wrote it.
    pub fn expression(&self, template: TemplateId) -> &'a str {
        self.trace.program.template(template).ok().and_then(Template::source).unwrap_or_default()
    }

    pub fn level_name(&self, level: Level) -> String {
        self.trace.program.plan.level_name(level).to_owned()
    }
}

/// The templates whose text a node puts in a request.
fn printed(node: &Node) -> Vec<TemplateId> {
    match node {
        Node::Section(section) => section.templates().collect(),
        Node::Tool(tool) => {
            let of_params = tool.params.iter().flat_map(|param| [param.description, param.one_of]);
            [tool.description, tool.schema].into_iter().chain(of_params).flatten().collect()
        }
        Node::ToolsFrom(from) => vec![from.list],
        _ => Vec::new(),
    }
}
