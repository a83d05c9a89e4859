//! The print sites of a prompt: each place where it outputs a value's text.

use std::collections::BTreeMap;

use super::marker;
use crate::plan::{EscapePolicy, History, Node, NodeId, Piece, Plan, Prompt, SectionKind, TemplateId};
use crate::tooling::report::walk::{self, VisitedNode};

pub(super) struct PrintSite {
    pub tag: usize,
    /// The parts that share the print, such as "block `recent`". Blocks with the same text share a template.
    pub places: Vec<String>,
    pub expression: String,
    pub escape_policy: EscapePolicy,
    /// Whether some strings bypass the rules, and so come out untagged, as in a tool's schema.
    pub skips_rules: bool,
}

impl PrintSite {
    pub fn is_below_operator(&self) -> bool {
        self.escape_policy.level.is_guarded()
    }
}

/// The location of an escape policy in the plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PolicyAddress {
    Print { template: usize, piece: usize },
    UserText { node: usize },
    ToolResults { node: usize },
}

pub(super) type Tags = BTreeMap<PolicyAddress, usize>;

/// Makes each print tag its markers. Trust, waivers and delimiters stay as they are.
pub(super) fn mark(mut plan: Plan) -> (Plan, Tags) {
    let mut tags = Tags::new();
    let mut tag = |address, escape_policy: &mut EscapePolicy| {
        if !escape_policy.origins.is_empty() {
            escape_policy.rules.push(marker::tagging_rule(tags.len()));
            tags.insert(address, tags.len());
        }
    };
    for (template, pieces) in plan.templates.iter_mut().map(|template| &mut template.pieces).enumerate() {
        for (piece, content) in pieces.iter_mut().enumerate() {
            if let Piece::Print(print) = content {
                tag(PolicyAddress::Print { template, piece }, &mut print.escape_policy);
            }
        }
    }
    for (node, content) in plan.nodes.iter_mut().enumerate() {
        if let Node::History(history) = content {
            tag(PolicyAddress::UserText { node }, &mut history.user_text);
            tag(PolicyAddress::ToolResults { node }, &mut history.tool_results);
        }
    }
    (plan, tags)
}

pub(super) fn of<'a>(plan: &'a Plan, prompt: &Prompt, tags: &Tags) -> (Vec<PrintSite>, Vec<&'a History>) {
    let mut collector = SiteCollector { plan, tags, sites: Vec::new() };
    let mut histories = Vec::new();
    for VisitedNode { id, node, .. } in walk::nodes(plan, prompt) {
        match node {
            Node::Section(section) => {
                let place = match section.kind {
                    SectionKind::Block => format!("block `{}`", section.name),
                    SectionKind::Group => format!("group `{}`", section.name),
                    SectionKind::Message { .. } => format!("the `{}` message", section.name),
                };
                let printed = section.templates().filter(|id| Some(*id) != section.receipt);
                collector.templates(printed, &place, false);
            }
            Node::History(history) => {
                collector.history(id, history);
                histories.push(&**history);
            }
            Node::Tool(tool) => {
                let place = format!("tool `{}`", tool.name);
                let descriptions = tool.params.iter().filter_map(|param| param.description);
                collector.templates(tool.description.into_iter().chain(descriptions), &place, false);
                let choices = tool.params.iter().filter_map(|param| param.one_of);
                collector.templates(tool.schema.into_iter().chain(choices), &place, true);
            }
            Node::Attach(media) => collector.templates([*media], "an attachment", false),
            Node::ToolsFrom(list) => collector.templates([*list], "a list of tools", true),
            Node::Otherwise(_) | Node::Mark(_) => {}
        }
    }
    (collector.sites, histories)
}

struct SiteCollector<'a> {
    plan: &'a Plan,
    tags: &'a Tags,
    sites: Vec<PrintSite>,
}

impl SiteCollector<'_> {
    fn history(&mut self, NodeId(node): NodeId, history: &History) {
        let expression =
            self.plan.templates.get(history.messages.0).and_then(|found| found.source()).unwrap_or("history");
        let place = "the history's user text";
        self.add(PolicyAddress::UserText { node }, place, expression, &history.user_text, false);
        if history.floor.is_none_or(|floor| history.tool_results.level <= floor) {
            let place = "the history's tool results";
            self.add(PolicyAddress::ToolResults { node }, place, expression, &history.tool_results, false);
        }
    }

    fn templates(&mut self, ids: impl IntoIterator<Item = TemplateId>, place: &str, skips_rules: bool) {
        for TemplateId(template) in ids {
            let pieces = self.plan.templates.get(template).into_iter().flat_map(|found| &found.pieces);
            for (piece, content) in pieces.enumerate() {
                if let Piece::Print(print) = content {
                    let address = PolicyAddress::Print { template, piece };
                    self.add(address, place, &print.source, &print.escape_policy, skips_rules);
                }
            }
        }
    }

    fn add(
        &mut self,
        address: PolicyAddress,
        place: &str,
        expression: &str,
        escape_policy: &EscapePolicy,
        skips_rules: bool,
    ) {
        let Some(&tag) = self.tags.get(&address) else { return };
        match self.sites.iter_mut().find(|site| site.tag == tag) {
            Some(site) if site.places.iter().any(|known| known == place) => {}
            Some(site) => site.places.push(place.into()),
            None => self.sites.push(PrintSite {
                tag,
                places: vec![place.into()],
                expression: expression.into(),
                escape_policy: escape_policy.clone(),
                skips_rules,
            }),
        }
    }
}
