//! Checks a loaded plan for cycles and excessive depth, so that the runtime's recursion terminates.
//!
//! Dangling names and indices are not checked here: each lookup reports its own error.

use std::collections::{BTreeMap, BTreeSet};

use super::limits::NESTING;
use super::{Plan, Source, Template};

impl Plan {
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.templates.iter().any(Template::is_too_deep) {
            return Err("a template nests too deeply".to_owned());
        }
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

    /// The names that a source may wait for. The runtime follows the templates, even if the source's `reads` differ.
    fn dependencies<'a>(&'a self, source: &'a Source) -> BTreeSet<&'a String> {
        let mut templates: Vec<_> = source.expressions().collect();
        let asked_prompt = source.asked_prompt(self);
        templates.extend(asked_prompt.into_iter().flat_map(|prompt| self.templates_of(prompt)));
        let read =
            templates.iter().filter_map(|id| self.templates.get(id.0)).flat_map(|template| &template.reads);
        read.chain(&source.reads).chain(asked_prompt.into_iter().flat_map(|prompt| &prompt.reads)).collect()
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
            for read in self.dependencies(source) {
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
