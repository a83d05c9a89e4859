//! What a loaded plan must satisfy for the runtime's walks over it to end.
//!
//! Dangling names and numbers are not looked for here: each lookup reports its own.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Node, NodeId, Plan, Source, TemplateId};
use crate::limits::NESTING;

impl Node {
    /// The nodes directly inside this one.
    pub fn children(&self) -> Vec<NodeId> {
        match self {
            Node::Section(section) => section.items.clone(),
            Node::Otherwise(items) => items.clone(),
            Node::History(history) => history.accepts.values().filter_map(|block| block.node).collect(),
            Node::Mark(_) | Node::Attach(_) | Node::Tool(_) | Node::ToolsFrom(_) => Vec::new(),
        }
    }

    /// Every template that it runs, apart from those of its children.
    fn templates(&self) -> Vec<TemplateId> {
        match self {
            Node::Section(section) => {
                let each = section.each.iter().flat_map(|each| each.when.into_iter().chain([each.items]));
                let params = section.params.iter().map(|(_, value)| *value);
                section.templates().chain(each).chain(params).chain(section.when).collect()
            }
            Node::History(history) => history.when.into_iter().chain([history.messages]).collect(),
            Node::Tool(tool) => {
                let params =
                    tool.params.iter().flat_map(|param| [param.when, param.description, param.one_of]);
                [tool.when, tool.description, tool.schema].into_iter().chain(params).flatten().collect()
            }
            Node::Attach(id) | Node::ToolsFrom(id) => vec![*id],
            Node::Otherwise(_) | Node::Mark(_) => Vec::new(),
        }
    }
}

impl Plan {
    pub(super) fn validate(&self) -> Result<(), String> {
        let mut heights: Vec<usize> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let below: Option<Vec<_>> = node.children().iter().map(|id| heights.get(id.0).copied()).collect();
            let height = below.ok_or("a node refers to a later one")?.into_iter().max().unwrap_or(0) + 1;
            // Each group may add an `otherwise` of its own.
            if height > 2 * (NESTING + 2) {
                return Err("its nodes nest too deeply".to_owned());
            }
            heights.push(height);
        }
        let mut known = BTreeMap::new();
        self.sources.keys().try_for_each(|name| self.source_height(name, 0, &mut known).map(drop))
    }

    /// The names that a source may wait for. The runtime goes by the templates, whatever its `reads` say.
    fn awaited_by<'a>(&'a self, source: &'a Source) -> BTreeSet<&'a String> {
        let each =
            source.each.iter().flat_map(|fan_out| fan_out.each.when.into_iter().chain([fan_out.each.items]));
        let args = source.args.iter().map(|arg| arg.value);
        let mut templates: Vec<_> = args.chain(each).chain(source.when).chain(source.version).collect();
        let asked = source.asked(self);
        let (mut pending, mut seen) =
            (asked.map_or(Vec::new(), |prompt| prompt.items.clone()), HashSet::new());
        while let Some(id) = pending.pop() {
            if let Some(node) = self.nodes.get(id.0).filter(|_| seen.insert(id)) {
                templates.extend(node.templates());
                pending.extend(node.children());
            }
        }
        let read =
            templates.iter().filter_map(|id| self.templates.get(id.0)).flat_map(|template| &template.reads);
        read.chain(&source.reads).chain(asked.into_iter().flat_map(|prompt| &prompt.reads)).collect()
    }

    fn source_height<'a>(
        &'a self,
        name: &'a str,
        depth: usize,
        known: &mut BTreeMap<&'a str, usize>,
    ) -> Result<usize, String> {
        let Some(source) = self.sources.get(name) else { return Ok(0) };
        let mut height = known.get(name).copied().unwrap_or(0);
        if height == 0 && depth <= NESTING {
            for read in self.awaited_by(source) {
                height = height.max(self.source_height(read, depth + 1, known)?);
            }
            height += 1;
            known.insert(name, height);
        }
        if depth > NESTING || height > NESTING {
            return Err(format!("source `{name}` depends on itself, or on too long a chain"));
        }
        Ok(height)
    }
}
