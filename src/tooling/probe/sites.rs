//! The places where a prompt puts out a value's text.

use std::collections::{BTreeMap, BTreeSet};

use super::marker;
use crate::plan::{
    EscapePolicy, Frame, History, Node, NodeId, Piece, Plan, Prompt, SectionKind, TemplateId, Tool,
};

pub(super) struct Site {
    pub tag: usize,
    /// Such as "block `recent`".
    pub place: String,
    pub expression: String,
    pub escape_policy: EscapePolicy,
    /// Whether some of its strings take no rules, and so come out unsigned, as a tool's schema does.
    pub skips_rules: bool,
}

impl Site {
    pub fn is_below_operator(&self) -> bool {
        self.escape_policy.level.is_guarded()
    }
}

/// Where a treatment is in the plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Address {
    Print { template: usize, piece: usize },
    UserText { node: usize },
    ToolResults { node: usize },
}

pub(super) type Tags = BTreeMap<Address, usize>;

/// Makes each print sign its markers. Trust, waivers and delimiters stay as they are.
pub(super) fn mark(mut plan: Plan) -> (Plan, Tags) {
    let mut tags = Tags::new();
    let mut sign = |address, escape_policy: &mut EscapePolicy| {
        if !escape_policy.origins.is_empty() {
            escape_policy.rules.push(marker::signing(tags.len()));
            tags.insert(address, tags.len());
        }
    };
    for (template, pieces) in plan.templates.iter_mut().map(|template| &mut template.pieces).enumerate() {
        for (piece, content) in pieces.iter_mut().enumerate() {
            if let Piece::Print(print) = content {
                sign(Address::Print { template, piece }, &mut print.escape_policy);
            }
        }
    }
    for (node, content) in plan.nodes.iter_mut().enumerate() {
        if let Node::History(history) = content {
            sign(Address::UserText { node }, &mut history.user_text);
            sign(Address::ToolResults { node }, &mut history.tool_results);
        }
    }
    (plan, tags)
}

pub(super) fn of<'a>(plan: &'a Plan, prompt: &Prompt, tags: &Tags) -> (Vec<Site>, Vec<&'a History>) {
    let mut walk = Walk { plan, tags, sites: Vec::new(), histories: Vec::new(), seen: BTreeSet::new() };
    let mut pending: Vec<_> = prompt.items.iter().rev().copied().collect();
    while let Some(id) = pending.pop() {
        if walk.seen.insert(id.0) {
            pending.extend(walk.node(id).into_iter().rev());
        }
    }
    (walk.sites, walk.histories)
}

struct Walk<'a, 't> {
    plan: &'a Plan,
    tags: &'t Tags,
    sites: Vec<Site>,
    histories: Vec<&'a History>,
    seen: BTreeSet<usize>,
}

impl<'a> Walk<'a, '_> {
    /// Returns the nodes inside it.
    fn node(&mut self, id: NodeId) -> Vec<NodeId> {
        match self.plan.nodes.get(id.0) {
            Some(Node::Section(section)) => {
                let place = match section.kind {
                    SectionKind::Block => format!("block `{}`", section.name),
                    SectionKind::Group => format!("group `{}`", section.name),
                    SectionKind::Message { .. } => format!("the `{}` message", section.name),
                };
                if let Some(Frame::Around { open, close }) = section.frame {
                    self.templates([open, close], &place, false);
                }
                self.templates(section.body.iter().chain(&section.shorter).copied(), &place, false);
                return section.items.clone();
            }
            Some(Node::Otherwise(items)) => return items.clone(),
            Some(Node::History(history)) => return self.history(id.0, history),
            Some(Node::Attach(media)) => self.templates([*media], "an attachment", false),
            Some(Node::Tool(tool)) => self.tool(tool),
            Some(Node::ToolsFrom(list)) => self.templates([*list], "a list of tools", true),
            Some(Node::Mark(_)) | None => {}
        }
        Vec::new()
    }

    fn history(&mut self, node: usize, history: &'a History) -> Vec<NodeId> {
        let expression =
            self.plan.templates.get(history.messages.0).and_then(|found| found.source()).unwrap_or("history");
        self.add(
            Address::UserText { node },
            "the history's user text",
            expression,
            &history.user_text,
            false,
        );
        if history.floor.is_none_or(|floor| history.tool_results.level <= floor) {
            let place = "the history's tool results";
            self.add(Address::ToolResults { node }, place, expression, &history.tool_results, false);
        }
        self.histories.push(history);
        history.accepts.values().filter_map(|accepted| accepted.node).collect()
    }

    fn tool(&mut self, tool: &Tool) {
        let place = format!("tool `{}`", tool.name);
        let descriptions = tool.params.iter().filter_map(|param| param.description);
        self.templates(tool.description.into_iter().chain(descriptions), &place, false);
        let choices = tool.params.iter().filter_map(|param| param.one_of);
        self.templates(tool.schema.into_iter().chain(choices), &place, true);
    }

    fn templates(&mut self, ids: impl IntoIterator<Item = TemplateId>, place: &str, skips_rules: bool) {
        for TemplateId(template) in ids {
            let pieces = self.plan.templates.get(template).into_iter().flat_map(|found| &found.pieces);
            for (piece, content) in pieces.enumerate() {
                if let Piece::Print(print) = content {
                    let address = Address::Print { template, piece };
                    self.add(address, place, &print.source, &print.escape_policy, skips_rules);
                }
            }
        }
    }

    fn add(
        &mut self,
        address: Address,
        place: &str,
        expression: &str,
        escape_policy: &EscapePolicy,
        skips_rules: bool,
    ) {
        let Some(&tag) = self.tags.get(&address) else { return };
        // Blocks with the same text share a template.
        match self.sites.iter_mut().find(|site| site.tag == tag) {
            Some(site) if site.place.contains(place) => {}
            Some(site) => site.place += &format!(" or {place}"),
            None => {
                let (place, expression, escape_policy) =
                    (place.into(), expression.into(), escape_policy.clone());
                self.sites.push(Site { tag, place, expression, escape_policy, skips_rules });
            }
        }
    }
}
