//! Depth-first walks over a plan's nodes, its types and JSON values.

use std::collections::HashSet;

use serde_json::Value as Json;

use crate::plan::{Definition, Node, NodeId, Plan, Prompt, Type};

/// A pre-order walk that does not recurse.
pub(crate) fn depth_first<T>(
    mut pending: Vec<T>,
    mut children: impl FnMut(&T) -> Vec<T>,
) -> impl Iterator<Item = T> {
    pending.reverse();
    std::iter::from_fn(move || {
        let item = pending.pop()?;
        pending.extend(children(&item).into_iter().rev());
        Some(item)
    })
}

pub(crate) struct VisitedNode<'a> {
    pub id: NodeId,
    pub parent: Option<NodeId>,
    pub node: &'a Node,
}

/// Each node of a prompt, once, in the order of the request.
pub(crate) fn nodes<'a>(plan: &'a Plan, prompt: &Prompt) -> impl Iterator<Item = VisitedNode<'a>> {
    let mut seen = HashSet::new();
    let mut visit = move |ids: &[NodeId], parent| -> Vec<_> {
        let unseen = ids.iter().filter(|id| seen.insert(**id));
        unseen.filter_map(|&id| Some(VisitedNode { id, parent, node: plan.nodes.get(id.0)? })).collect()
    };
    depth_first(visit(&prompt.items, None), move |outer| visit(&outer.node.children(), Some(outer.id)))
}

/// `roots` and every type that their values may contain.
pub(super) fn types<'a>(plan: &'a Plan, roots: Vec<&'a Type>) -> impl Iterator<Item = &'a Type> {
    let mut seen = HashSet::new();
    depth_first(roots, move |&ty| match ty {
        Type::List(inner) | Type::Map(inner) | Type::Optional(inner) => vec![&**inner],
        Type::Named(name) if seen.insert(name) => match plan.types.get(name) {
            Some(Definition::Record(fields)) => fields.values().collect(),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    })
}

/// `root` and every value inside, each with its key if it is in an object.
pub(crate) fn json_values(root: &Json) -> impl Iterator<Item = (Option<&str>, &Json)> {
    depth_first(vec![(None, root)], |&(_, json)| match json {
        Json::Array(items) => items.iter().map(|item| (None, item)).collect(),
        Json::Object(entries) => entries.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
        _ => Vec::new(),
    })
}

/// Every string in a value in the order written, object keys included.
pub(crate) fn json_strings(root: &Json) -> impl Iterator<Item = &str> {
    json_values(root).flat_map(|(key, json)| key.into_iter().chain(json.as_str()))
}
