//! What a loaded plan must satisfy for the runtime's walks over it to end.
//!
//! Dangling names and numbers are not looked for here: each lookup reports its own.

use std::collections::BTreeMap;

use super::{Node, NodeId, Plan};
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

    fn source_height<'a>(
        &'a self,
        name: &'a str,
        depth: usize,
        known: &mut BTreeMap<&'a str, usize>,
    ) -> Result<usize, String> {
        let Some(source) = self.sources.get(name) else { return Ok(0) };
        let mut height = known.get(name).copied().unwrap_or(0);
        if height == 0 && depth <= NESTING {
            for read in
                source.reads.iter().chain(source.asked(self).into_iter().flat_map(|prompt| &prompt.reads))
            {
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
