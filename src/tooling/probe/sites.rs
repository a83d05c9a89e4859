//! The print sites of a prompt: each place where it outputs a value's text.

use std::collections::HashMap;

use super::marker;
use crate::plan::{
    EscapePolicy, EscapeStep, History, Limit, Node, Overflow, Piece, Plan, Prompt, SectionKind, TemplateId,
};
use crate::tooling::report::walk::{self, VisitedNode};

pub(super) struct PrintSite<'a> {
    pub tag: Option<usize>,
    /// The parts that share the print, such as "block `recent`". Blocks with the same text share a template.
    pub places: Vec<String>,
    pub expression: &'a str,
    pub escape_policy: &'a EscapePolicy,
    /// Whether some strings bypass the rules, and so come out untagged, as in a tool's schema.
    pub skips_rules: bool,
    /// The largest size at which the text is clipped, in any unit, or 0.
    pub clipped_at: usize,
}

impl PrintSite<'_> {
    pub fn is_below_operator(&self) -> bool {
        self.escape_policy.level.is_guarded()
    }
}

/// Finds the position of a marker's site among those of a prompt.
#[derive(Default)]
pub(super) struct SiteIndex<'a> {
    by_tag: HashMap<usize, usize>,
    /// For each value, the first site that may print it untagged.
    by_origin: HashMap<&'a str, usize>,
}

impl<'a> SiteIndex<'a> {
    pub fn new(sites: &[PrintSite<'a>]) -> Self {
        let mut index = Self::default();
        for (position, site) in sites.iter().enumerate().rev() {
            index.by_tag.extend(site.tag.map(|tag| (tag, position)));
            if site.skips_rules {
                index
                    .by_origin
                    .extend(site.escape_policy.origins.iter().map(|root| (root.as_str(), position)));
            }
        }
        index
    }

    pub fn find(&self, tag: Option<usize>, root: &str) -> Option<usize> {
        tag.map_or_else(|| self.by_origin.get(root), |tag| self.by_tag.get(&tag)).copied()
    }
}

/// Makes each print tag its markers. Trust, waivers and delimiters stay as they are.
pub(super) fn mark(plan: &mut Plan) {
    let mut policies = Vec::new();
    for piece in plan.templates.iter_mut().flat_map(|template| &mut template.pieces) {
        if let Piece::Print(print) = piece {
            policies.push(&mut print.escape_policy);
        }
    }
    for node in &mut plan.nodes {
        if let Node::History(history) = node {
            let History { user_text, tool_results, results_by_tool, .. } = &mut **history;
            for policy in [user_text, tool_results].into_iter().chain(results_by_tool.values_mut()) {
                // The tagging rule alone would have the text escaped.
                policy.rules.extend(policy.is_verbatim_in_history().then_some(EscapeStep::Verbatim));
                policies.push(policy);
            }
        }
    }
    for (tag, policy) in policies.into_iter().filter(|policy| !policy.origins.is_empty()).enumerate() {
        policy.rules.push(marker::tagging_rule(tag));
    }
}

/// The sites and the histories of a prompt. `plan` must have been through [`mark`].
pub(super) fn of<'a>(plan: &'a Plan, prompt: &Prompt) -> (Vec<PrintSite<'a>>, Vec<&'a History>) {
    let mut collector = SiteCollector { plan, sites: Vec::new(), positions: HashMap::new(), clipped_at: 0 };
    let mut histories = Vec::new();
    for VisitedNode { node, .. } in walk::nodes(plan, prompt) {
        collector.clipped_at = 0;
        match node {
            Node::Section(section) => {
                if section.overflow == Overflow::Clip {
                    collector.clipped_at = largest(&section.limits);
                }
                let place = match section.kind {
                    SectionKind::Block => format!("block `{}`", section.name),
                    SectionKind::Group => format!("group `{}`", section.name),
                    SectionKind::Message { .. } => format!("the `{}` message", section.name),
                };
                let printed = section.templates().filter(|id| Some(*id) != section.receipt);
                collector.templates(printed, &place, false);
            }
            Node::History(history) => {
                collector.history(history);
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
            Node::ToolsFrom(from) => collector.templates([from.list], "a list of tools", true),
            Node::Otherwise(_) | Node::Mark(_) => {}
        }
    }
    (collector.sites, histories)
}

fn largest<'l>(limits: impl IntoIterator<Item = &'l Limit>) -> usize {
    limits.into_iter().map(|limit| limit.most).max().unwrap_or(0)
}

struct SiteCollector<'a> {
    plan: &'a Plan,
    sites: Vec<PrintSite<'a>>,
    /// The position in `sites` of each print, by the address of its policy.
    positions: HashMap<*const EscapePolicy, usize>,
    /// The size at which the present node is clipped.
    clipped_at: usize,
}

impl<'a> SiteCollector<'a> {
    fn history(&mut self, history: &'a History) {
        let expression =
            self.plan.templates.get(history.messages.0).and_then(|found| found.source()).unwrap_or("history");
        self.add("the history's user text", expression, &history.user_text, false);
        if history.floor.is_some_and(|floor| history.tool_results.level > floor) {
            return;
        }
        self.clipped_at = largest(history.rules.clips.iter().flat_map(|clip| &clip.limits));
        self.add("the history's tool results", expression, &history.tool_results, false);
        for (tool, escape_policy) in &history.results_by_tool {
            self.add(&format!("the history's results of `{tool}`"), expression, escape_policy, false);
        }
    }

    fn templates(&mut self, ids: impl IntoIterator<Item = TemplateId>, place: &str, skips_rules: bool) {
        let templates = ids.into_iter().filter_map(|id| self.plan.templates.get(id.0));
        for piece in templates.flat_map(|template| &template.pieces) {
            if let Piece::Print(print) = piece {
                self.add(place, &print.source, &print.escape_policy, skips_rules);
            }
        }
    }

    fn add(&mut self, place: &str, expression: &'a str, escape_policy: &'a EscapePolicy, skips_rules: bool) {
        if escape_policy.origins.is_empty() {
            return;
        }
        let position = *self.positions.entry(std::ptr::from_ref(escape_policy)).or_insert(self.sites.len());
        match self.sites.get_mut(position) {
            Some(site) => {
                site.clipped_at = site.clipped_at.max(self.clipped_at);
                if !site.places.iter().any(|known| known == place) {
                    site.places.push(place.into());
                }
            }
            None => {
                let tag = escape_policy.rules.last().and_then(marker::tag_of);
                self.sites.push(PrintSite {
                    tag,
                    places: vec![place.into()],
                    expression,
                    escape_policy,
                    skips_rules,
                    clipped_at: self.clipped_at,
                });
            }
        }
    }
}
