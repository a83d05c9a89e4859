//! What a loaded plan must satisfy for the runtime's walks over it to end.
//!
//! Dangling names and numbers are not looked for here: each lookup reports its own.

use std::collections::{BTreeMap, BTreeSet};

use super::{Plan, Source};
use crate::limits::NESTING;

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
        let each = source.each.iter().flat_map(|fan_out| fan_out.each.templates());
        let args = source.args.iter().map(|arg| arg.value);
        let mut templates: Vec<_> = args.chain(each).chain(source.when).chain(source.version).collect();
        let asked = source.asked(self);
        templates.extend(asked.into_iter().flat_map(|prompt| self.templates_of(prompt)));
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
