//! A plan as `map` and `diff` read it: each part of each prompt, with what its place means for it.

mod access;
mod flows;
mod printer;
mod scope;
mod spelling;

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value as Json;

use super::Subject;
use crate::compiler::syntax::{Element, Kind};
use crate::plan::{
    Driver, Frame, Level, Limit, Node, NodeId, Plan, Prompt, Section, SectionKind, Speaker, TemplateId,
};

pub(super) use access::{Access, accesses};
pub(super) use flows::{Flow, rule_name};
pub(super) use scope::Scope;
pub(super) use spelling::Spelling;

pub(super) struct Outline<'a> {
    pub name: &'a str,
    pub prompt: &'a Prompt,
    pub parts: Vec<Part<'a>>,
}

pub(super) struct Part<'a> {
    pub node: &'a Node,
    /// Its declaration, unless the plan was a built one.
    pub element: Option<&'a Element>,
    pub place: Place<'a>,
    pub parts: Vec<Part<'a>>,
}

/// What holds for a part's own text, its own settings included.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub prompt: &'a str,
    /// Such as "block `recent`".
    pub name: String,
    pub channel: Channel,
    pub scope: Rc<Scope<'a>>,
    /// The innermost frame.
    pub frame: Option<String>,
    /// The strictest `min-trust`, and the name of the place that sets it.
    pub floor: Option<(Level, String)>,
    /// Whether it is rendered from the stored parts of a history.
    pub is_stored: bool,
}

/// Where text stands in a request, from what a model heeds most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Channel {
    System,
    Tools,
    Assistant,
    User,
    ToolResults,
}

impl Channel {
    pub fn describe(self) -> &'static str {
        match self {
            Channel::System => "a system message",
            Channel::Tools => "a tool's contract",
            Channel::Assistant => "an assistant message",
            Channel::User => "a user message",
            Channel::ToolResults => "a tool result",
        }
    }
}

pub(super) fn outlines(subject: &Subject) -> Vec<Outline<'_>> {
    subject.plan.prompts.iter().map(|(name, prompt)| Outline::of(subject, name, prompt)).collect()
}

impl<'a> Outline<'a> {
    fn of(subject: &'a Subject, name: &'a str, prompt: &'a Prompt) -> Self {
        let own = format!("prompt `{name}`");
        let place = Place {
            prompt: name,
            floor: prompt.floor.map(|floor| (floor, own.clone())),
            name: own,
            channel: Channel::User,
            scope: Rc::new(Scope::new(&subject.plan)),
            frame: None,
            is_stored: false,
        };
        let parts = Part::all(subject, &prompt.items, subject.declaration(Kind::Prompt, name), &place);
        Outline { name, prompt, parts }
    }

    /// Every part, in order, each before those that it holds.
    pub fn walk(&self) -> impl Iterator<Item = &Part<'a>> {
        self.parts.iter().flat_map(Part::walk)
    }
}

impl<'a> Part<'a> {
    fn all(
        subject: &'a Subject,
        ids: &[NodeId],
        holder: Option<&'a Element>,
        place: &Place<'a>,
    ) -> Vec<Self> {
        let (mut parts, mut roles) = (Vec::new(), Vec::new());
        for (id, node) in ids.iter().filter_map(|id| Some((*id, subject.plan.nodes.get(id.0)?))) {
            let (name, element) = match node {
                Node::Section(section) => match section.kind {
                    SectionKind::Block => named(subject, Kind::Block, &section.name),
                    SectionKind::Group => named(subject, Kind::Group, &section.name),
                    SectionKind::Message { role, .. } => {
                        roles.push(role);
                        let number = roles.iter().filter(|other| **other == role).count();
                        let message = match number {
                            1 => format!("the {} message", section.name),
                            _ => format!("{} message {number}", section.name),
                        };
                        (format!("{message} of {}", place.name), subject.child_for(id, holder))
                    }
                },
                Node::History(_) => (format!("the history of {}", place.name), subject.child_for(id, holder)),
                Node::Tool(tool) => named(subject, Kind::Tool, &tool.name),
                Node::ToolsFrom(_) => (format!("the tools of {}", place.name), None),
                Node::Otherwise(_) | Node::Mark(_) | Node::Attach(_) => (place.name.clone(), None),
            };
            parts.push(Part::new(subject, node, element, Place { name, ..place.clone() }));
        }
        parts
    }

    fn new(subject: &'a Subject, node: &'a Node, element: Option<&'a Element>, mut place: Place<'a>) -> Self {
        let parts = match node {
            Node::Section(section) => {
                place.enter(section);
                Part::all(subject, &section.items, element, &place)
            }
            Node::Otherwise(items) => Part::all(subject, items, None, &place),
            Node::History(history) => {
                let stored = history.accepts.values().flat_map(|accepted| {
                    let scope = Rc::new(place.scope.with_stored(&accepted.params));
                    let place = Place { scope, is_stored: true, ..place.clone() };
                    Part::all(subject, accepted.node.as_slice(), None, &place)
                });
                stored.collect()
            }
            Node::Tool(_) | Node::ToolsFrom(_) => {
                place.channel = Channel::Tools;
                Vec::new()
            }
            Node::Mark(_) | Node::Attach(_) => Vec::new(),
        };
        Part { node, element, place, parts }
    }

    /// Itself and all inside it, in order.
    pub fn walk(&self) -> impl Iterator<Item = &Part<'a>> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let part = pending.pop()?;
            pending.extend(part.parts.iter().rev());
            Some(part)
        })
    }

    pub fn plan(&self) -> &'a Plan {
        self.place.scope.plan
    }

    /// The templates that decide its own text. A receipt is no part of that.
    pub fn templates(&self) -> Vec<TemplateId> {
        match self.node {
            Node::Section(section) => {
                let text = section.templates().filter(|id| Some(*id) != section.receipt);
                text.chain(section.conditions()).collect()
            }
            other => other.templates(),
        }
    }

    /// The consts, inputs and sources behind its own text, and `now` and `tools`.
    pub fn reads(&self) -> BTreeSet<&'a str> {
        self.templates().into_iter().flat_map(|id| self.place.scope.reads(id)).collect()
    }

    /// The author's words in its own text, those of the consts and defaults that it reads included.
    pub fn prose(&self) -> Vec<String> {
        let (plan, scope) = (self.plan(), &self.place.scope);
        let params = if let Node::Section(section) = self.node { section.params.as_slice() } else { &[] };
        let templates = self.templates().into_iter().chain(params.iter().map(|(_, value)| *value));
        let mut prose: Vec<_> = templates.flat_map(|id| scope.prose(id)).collect();
        let fixed = |name: &str| {
            plan.consts.get(name).map(|it| &it.value).or_else(|| plan.inputs.get(name)?.default.as_ref())
        };
        let names: Vec<_> = scope.fixed(self.reads(), Spelling::Exact).into_keys().collect();
        for source in names.iter().filter_map(|name| plan.sources.get(*name)) {
            if let Driver::Value(value) = source.driver {
                prose.extend(Scope::of_source(plan, source).prose(value));
            }
        }
        let mut values: Vec<_> = names.into_iter().filter_map(fixed).collect();
        while let Some(value) = values.pop() {
            match value {
                Json::String(text) => prose.push(text.clone()),
                Json::Array(items) => values.extend(items),
                Json::Object(entries) => {
                    prose.extend(entries.keys().cloned());
                    values.extend(entries.values());
                }
                _ => {}
            }
        }
        prose
    }

    /// Its own frame, as it stands in the prompt.
    pub fn frame(&self) -> Option<String> {
        let Node::Section(section) = self.node else { return None };
        section.frame.as_ref().and(self.place.frame.clone())
    }
}

fn named<'a>(subject: &'a Subject, kind: Kind, name: &str) -> (String, Option<&'a Element>) {
    (format!("{} `{name}`", kind.spec().name), subject.declaration(kind, name))
}

impl<'a> Place<'a> {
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
        if let Some(floor) =
            section.floor.filter(|own| self.floor.as_ref().is_none_or(|(outer, _)| own < outer))
        {
            self.floor = Some((floor, self.name.clone()));
        }
        match &section.frame {
            Some(Frame::Fence(language)) => self.frame = Some(format!("```{language}")),
            Some(Frame::Around { open, close }) => {
                let [open, close] = [open, close].map(|edge| self.scope.text(*edge, Spelling::Plain));
                let (open, close) = (open.trim(), close.trim());
                // A tag's end goes without saying.
                let is_implied = close.is_empty() || (open.starts_with('<') && close.starts_with("</"));
                self.frame = Some(if is_implied { open.to_owned() } else { format!("{open} … {close}") });
            }
            None => {}
        }
    }
}

/// Whether a template, as it is written, may leave some of its text to another file.
pub(super) fn has_include(template: &str) -> bool {
    template
        .split("{%")
        .skip(1)
        .any(|tag| tag.trim_start_matches(['-', '+']).trim_start().starts_with("include"))
}

pub(super) fn describe_limit(limit: Limit) -> String {
    format!("{} {}", limit.most, limit.unit.name())
}
