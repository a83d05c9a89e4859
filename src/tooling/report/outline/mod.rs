//! Each prompt as a tree of parts, with the context that each part inherits. `map` and `diff` read this tree.

mod access;
mod flows;
mod print_expression;
mod print_template;
mod scope;

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::Serialize;

use super::{ReportSubject, walk};
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{
    Driver, Frame, HistoryRules, Level, Limit, Node, NodeId, Plan, Prompt, Section, SectionKind, Speaker,
    TemplateId,
};

pub(super) use access::{OutsideAccess, accesses};
pub(super) use flows::TaintFlow;
pub(super) use print_template::{Notation, rule_name, with_escaping};
pub(super) use scope::SlotScope;

pub(super) struct PromptOutline<'a> {
    pub name: &'a str,
    pub prompt: &'a Prompt,
    pub parts: Vec<PromptPart<'a>>,
}

pub(super) struct PromptPart<'a> {
    pub node: &'a Node,
    /// The part's declaration. A built plan has none.
    pub element: Option<&'a Element>,
    pub context: PartContext<'a>,
    pub parts: Vec<PromptPart<'a>>,
}

/// The settings in force for a part's own text, whether inherited or set on the part.
#[derive(Clone)]
pub(super) struct PartContext<'a> {
    pub prompt: &'a str,
    /// The part's name in messages, such as "block `recent`".
    pub name: String,
    pub channel: Channel,
    pub scope: Rc<SlotScope<'a>>,
    /// The innermost frame.
    pub frame: Option<String>,
    pub min_trust: Option<MinTrust>,
    /// Whether the part is rendered from a block that a history stores.
    pub is_stored: bool,
}

/// The strictest `min-trust` around a part.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MinTrust {
    pub level: Level,
    /// The name of the prompt or section that has the setting.
    pub set_by: String,
    pub is_prompt_wide: bool,
}

/// The kind of content that carries text to a model, ordered from the most authoritative.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Channel {
    #[strum(to_string = "a system message")]
    System,
    #[strum(to_string = "a tool's contract")]
    Tools,
    #[strum(to_string = "an assistant message")]
    Assistant,
    #[strum(to_string = "a user message")]
    User,
    #[strum(to_string = "a tool result")]
    ToolResults,
}

pub(super) fn outlines(subject: &ReportSubject) -> Vec<PromptOutline<'_>> {
    subject.plan.prompts.iter().map(|(name, prompt)| PromptOutline::of(subject, name, prompt)).collect()
}

impl<'a> PromptOutline<'a> {
    fn of(subject: &'a ReportSubject, name: &'a str, prompt: &'a Prompt) -> Self {
        let title = format!("prompt `{name}`");
        let min_trust =
            prompt.floor.map(|level| MinTrust { level, set_by: title.clone(), is_prompt_wide: true });
        let context = PartContext {
            prompt: name,
            min_trust,
            name: title,
            channel: Channel::User,
            scope: Rc::new(SlotScope::new(&subject.plan)),
            frame: None,
            is_stored: false,
        };
        let element = subject.declaration(ElementKind::Prompt, name);
        PromptOutline { name, prompt, parts: PromptPart::list(subject, &prompt.items, element, &context) }
    }

    /// Every part, in pre-order.
    pub fn walk(&self) -> impl Iterator<Item = &PromptPart<'a>> {
        walk::depth_first(self.parts.iter().collect(), |&part| part.parts.iter().collect())
    }

    pub fn flows(&self) -> impl Iterator<Item = TaintFlow<'_, 'a>> {
        self.walk().flat_map(PromptPart::flows)
    }
}

impl<'a> PromptPart<'a> {
    fn list(
        subject: &'a ReportSubject,
        ids: &[NodeId],
        parent: Option<&'a Element>,
        context: &PartContext<'a>,
    ) -> Vec<Self> {
        let named = |kind: ElementKind, name: &str| {
            (format!("{} `{name}`", kind.spec().name), subject.declaration(kind, name))
        };
        let mut parts = Vec::new();
        let mut roles = Vec::new();
        for (id, node) in ids.iter().filter_map(|id| Some((*id, subject.plan.nodes.get(id.0)?))) {
            let (name, element) = match node {
                Node::Section(section) => match section.kind {
                    SectionKind::Block => named(ElementKind::Block, &section.name),
                    SectionKind::Group => named(ElementKind::Group, &section.name),
                    SectionKind::Message { role, .. } => {
                        roles.push(role);
                        let number = roles.iter().filter(|other| **other == role).count();
                        let message = match number {
                            1 => format!("the {} message", section.name),
                            _ => format!("{} message {number}", section.name),
                        };
                        (format!("{message} of {}", context.name), subject.child_for(id, parent))
                    }
                },
                Node::History(_) => {
                    (format!("the history of {}", context.name), subject.child_for(id, parent))
                }
                Node::Tool(tool) => named(ElementKind::Tool, &tool.name),
                Node::ToolsFrom(_) => (format!("the tools of {}", context.name), None),
                Node::Otherwise(_) | Node::Mark(_) | Node::Attach(_) => (context.name.clone(), None),
            };
            parts.push(PromptPart::new(subject, node, element, PartContext { name, ..context.clone() }));
        }
        parts
    }

    fn new(
        subject: &'a ReportSubject,
        node: &'a Node,
        element: Option<&'a Element>,
        mut context: PartContext<'a>,
    ) -> Self {
        let parts = match node {
            Node::Section(section) => {
                context.enter(section);
                PromptPart::list(subject, &section.items, element, &context)
            }
            Node::Otherwise(items) => PromptPart::list(subject, items, None, &context),
            Node::History(history) => {
                let stored = history.accepts.values().flat_map(|accepted| {
                    let scope = Rc::new(context.scope.with_stored(&accepted.params));
                    let context = PartContext { scope, is_stored: true, ..context.clone() };
                    PromptPart::list(subject, accepted.node.as_slice(), None, &context)
                });
                stored.collect()
            }
            Node::Tool(_) | Node::ToolsFrom(_) => {
                context.channel = Channel::Tools;
                Vec::new()
            }
            Node::Mark(_) | Node::Attach(_) => Vec::new(),
        };
        PromptPart { node, element, context, parts }
    }

    pub fn plan(&self) -> &'a Plan {
        self.context.scope.plan
    }

    /// The templates that decide the part's own text, which excludes a receipt.
    pub fn templates(&self) -> Vec<TemplateId> {
        match self.node {
            Node::Section(section) => {
                let text = section.templates().filter(|id| Some(*id) != section.receipt);
                text.chain(section.conditions()).collect()
            }
            other => other.templates(),
        }
    }

    /// The names behind the part's own text: consts, inputs, sources, `now` and `tools`.
    pub fn reads(&self) -> BTreeSet<&'a str> {
        self.templates().into_iter().flat_map(|id| self.context.scope.reads(id)).collect()
    }

    /// The author's words in the part's own text, and in the consts and defaults that it reads.
    pub fn prose(&self) -> Vec<String> {
        let plan = self.plan();
        let scope = &self.context.scope;
        let params = if let Node::Section(section) = self.node { section.params.as_slice() } else { &[] };
        let templates = self.templates().into_iter().chain(params.iter().map(|(_, value)| *value));
        let mut prose: Vec<_> = templates.flat_map(|id| scope.prose(id)).collect();
        for name in scope.definitions(self.reads(), Notation::Exact).into_keys() {
            if let Some(value) = scope.const_or_default(name) {
                prose.extend(walk::json_strings(value).map(str::to_owned));
            } else if let Some(source) = plan.sources.get(name)
                && let Driver::Value(value) = source.driver
            {
                prose.extend(SlotScope::of_source(plan, source).prose(value));
            }
        }
        prose
    }

    /// The part's own frame, not an inherited one.
    pub fn frame(&self) -> Option<String> {
        let Node::Section(section) = self.node else { return None };
        section.frame.as_ref().and(self.context.frame.clone())
    }
}

impl<'a> PartContext<'a> {
    fn enter(&mut self, section: &'a Section) {
        if !section.params.is_empty() || section.each.is_some() {
            self.scope = Rc::new(self.scope.within(section));
        }
        if let SectionKind::Message { role, .. } = section.kind {
            self.channel = match role {
                Speaker::System => Channel::System,
                Speaker::User => Channel::User,
                Speaker::Assistant => Channel::Assistant,
            };
        }
        if let Some(level) = section.floor
            && self.min_trust.as_ref().is_none_or(|outer| level < outer.level)
        {
            self.min_trust = Some(MinTrust { level, set_by: self.name.clone(), is_prompt_wide: false });
        }
        match &section.frame {
            Some(Frame::Fence(language)) => self.frame = Some(format!("```{language}")),
            Some(Frame::Around { open, close }) => {
                let edges = [open, close].map(|edge| self.scope.text(*edge, Notation::AsWritten));
                let [open, close] = edges.each_ref().map(|edge| edge.trim());
                // An opening tag implies its closing tag.
                let is_implied = close.is_empty() || (open.starts_with('<') && close.starts_with("</"));
                self.frame = Some(if is_implied { open.to_owned() } else { format!("{open} … {close}") });
            }
            None => {}
        }
    }
}

/// Whether a template's source text may have an `{% include %}`.
pub(super) fn has_include(template: &str) -> bool {
    let mut tags = template.split("{%").skip(1);
    tags.any(|tag| tag.trim_start_matches(['-', '+']).trim_start().starts_with("include"))
}

pub(super) fn describe_limit(limit: Limit) -> String {
    format!("{} {}", limit.most, limit.unit.name())
}

/// A line for each of a history's rules.
pub(super) fn describe_rules(HistoryRules { clips, clears, pins, summarize }: &HistoryRules) -> Vec<String> {
    let of = |tools: &BTreeSet<String>| match tools.is_empty() {
        true => String::new(),
        false => format!(" of {}", crate::runtime::wording::list(&Vec::from_iter(tools))),
    };
    let clips = clips.iter().map(|rule| {
        let limits: Vec<_> = rule.limits.iter().copied().map(describe_limit).collect();
        format!("clips each result{} to {}", of(&rule.tools), limits.join(" and "))
    });
    let clears = clears.iter().map(|rule| {
        let what = if rule.arguments { "results and long arguments" } else { "results" };
        format!("may clear the {what}{} of all but the newest {} calls", of(&rule.tools), rule.keep)
    });
    let pins = (!pins.is_empty()).then(|| format!("never cuts the calls{}", of(pins)));
    let summarize = summarize.as_ref().map(|prompt| format!("may be summarized by prompt `{prompt}`"));
    clips.chain(clears).chain(pins).chain(summarize).collect()
}
