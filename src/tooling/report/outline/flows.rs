//! Each place where a value's text enters a prompt.

use std::collections::HashSet;

use super::{Channel, Part, Place, Spelling};
use crate::plan::{Definition, EscapePolicy, Level, Node, Plan, Step, Type};

pub(in crate::tooling::report) struct Flow<'p, 'a> {
    pub place: &'p Place<'a>,
    pub channel: Channel,
    /// The printed expression, spelt exactly.
    pub code: String,
    pub escape_policy: &'a EscapePolicy,
    /// Whether it is a message, a tool or an attachment of its own, which needs no frame.
    pub stands_alone: bool,
}

impl<'a> Part<'a> {
    /// The flows into its own text.
    pub fn flows(&self) -> Vec<Flow<'_, 'a>> {
        let (place, stands_alone) = (&self.place, !matches!(self.node, Node::Section(_)));
        let flow = |channel, code, escape_policy| Flow { place, channel, code, escape_policy, stands_alone };
        let mut flows = Vec::new();
        if let Node::History(history) = self.node {
            let code = place.scope.expression(history.messages, Spelling::Exact);
            flows.push(flow(Channel::User, code.clone(), &history.user_text));
            // Below the floor, a tool result fails the request.
            if history.floor.is_none_or(|floor| history.tool_results.level <= floor) {
                flows.push(flow(Channel::ToolResults, code + " results", &history.tool_results));
            }
        }
        for template in self.templates().into_iter().filter_map(|id| self.plan().templates.get(id.0)) {
            for (print, value) in template.prints() {
                flows.push(flow(place.channel, place.scope.exact(template, value), &print.escape_policy));
            }
        }
        flows.retain(|flow| !flow.escape_policy.origins.is_empty());
        flows
    }
}

impl Plan {
    /// The level of an input or a source, unless it can hold no text.
    pub(in crate::tooling::report) fn trust_of(&self, name: &str) -> Option<Level> {
        let Some(input) = self.inputs.get(name) else {
            return self.sources.get(name).map(|source| source.level).filter(|level| *level != Level::AUTHOR);
        };
        let (mut pending, mut seen) = (vec![&input.ty], HashSet::new());
        while let Some(ty) = pending.pop() {
            match ty {
                Type::String | Type::Json | Type::Media | Type::Messages | Type::Map(_) => {
                    return Some(input.level);
                }
                Type::List(inner) | Type::Optional(inner) => pending.push(inner),
                Type::Named(name) if seen.insert(name) => {
                    if let Some(Definition::Record(fields)) = self.types.get(name) {
                        pending.extend(fields.values());
                    }
                }
                _ => {}
            }
        }
        None
    }
}

impl<'a> Flow<'_, 'a> {
    pub fn plan(&self) -> &'a Plan {
        self.place.scope.plan
    }

    pub fn trust(&self) -> &'a str {
        self.plan().level_name(self.escape_policy.level)
    }

    pub fn is_framed(&self) -> bool {
        self.stands_alone || self.place.frame.is_some()
    }

    /// Where its text comes from. Text that is joined with foreign text does not become foreign itself.
    pub fn origins(&self) -> Vec<&'a str> {
        let (plan, all) = (self.plan(), self.escape_policy.origins.iter().map(String::as_str));
        let is_foreign = |name: &&str| plan.trust_of(name).is_none_or(Level::is_guarded);
        let foreign: Vec<_> = all.clone().filter(is_foreign).collect();
        if foreign.is_empty() { all.collect() } else { foreign }
    }

    /// Such as "`posts`", or "the tool results in `conversation`".
    pub fn describe(&self) -> String {
        let (plan, origins) = (self.plan(), self.origins());
        let is_declared = |name: &&str| plan.inputs.contains_key(*name) || plan.sources.contains_key(*name);
        let kind = match self.channel {
            Channel::ToolResults => "the tool results in ",
            _ if self.place.is_stored => "the stored param ",
            _ if !origins.iter().any(is_declared) => "the param ",
            _ => "",
        };
        format!("{kind}{}", crate::runtime::suggest::list(&origins))
    }
}

pub(in crate::tooling::report) fn rule_name(step: &Step) -> String {
    match step {
        Step::Line => "line".to_owned(),
        Step::Quote => "quote".to_owned(),
        Step::Xml => "xml".to_owned(),
        Step::Lt => "lt".to_owned(),
        Step::Datamark => "datamark".to_owned(),
        Step::Brackets => "brackets".to_owned(),
        Step::Replace { from, to } => format!("replace {from:?} {to:?}"),
    }
}
