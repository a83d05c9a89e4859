//! Taint flows: the places where a value's text enters a prompt.

use super::print_template::TemplatePrinter;
use super::{Channel, Notation, PartContext, PromptPart};
use crate::plan::{EscapePolicy, Level, Node, Plan, Type};
use crate::tooling::report::walk;

pub(in crate::tooling::report) struct TaintFlow<'p, 'a> {
    pub context: &'p PartContext<'a>,
    pub channel: Channel,
    /// The printed expression, in exact notation.
    pub code: String,
    pub escape_policy: &'a EscapePolicy,
    /// Whether the text is a whole message, tool or attachment, and so needs no frame.
    pub stands_alone: bool,
}

impl<'a> PromptPart<'a> {
    /// The flows into the part's own text.
    pub fn flows(&self) -> Vec<TaintFlow<'_, 'a>> {
        let context = &self.context;
        let stands_alone = !matches!(self.node, Node::Section(_));
        let flow =
            |channel, code, escape_policy| TaintFlow { context, channel, code, escape_policy, stands_alone };
        let mut flows = Vec::new();
        if let Node::History(history) = self.node {
            let code = context.scope.expression(history.messages, Notation::Exact);
            flows.push(flow(Channel::User, code.clone(), &history.user_text));
            // A tool result below `min-trust` fails the request, so it never reaches the prompt.
            let of_tools = history
                .results_by_tool
                .iter()
                .map(|(tool, policy)| (format!("{code} results of {tool}"), policy));
            let all = [(format!("{code} results"), &history.tool_results)].into_iter().chain(of_tools);
            let admitted = all.filter(|(_, policy)| history.floor.is_none_or(|floor| policy.level <= floor));
            flows.extend(admitted.map(|(code, policy)| flow(Channel::ToolResults, code, policy)));
        }
        for template in self.templates().into_iter().filter_map(|id| self.plan().templates.get(id.0)) {
            let printer = TemplatePrinter { scope: &context.scope, template, notation: Notation::Exact };
            for (print, value) in template.prints() {
                flows.push(flow(context.channel, printer.expression(value), &print.escape_policy));
            }
        }
        flows.retain(|flow| !flow.escape_policy.origins.is_empty());
        flows
    }
}

impl Plan {
    /// The trust level of an input or a source, unless it can hold no text.
    pub(in crate::tooling::report) fn trust_of(&self, name: &str) -> Option<Level> {
        let Some(input) = self.inputs.get(name) else {
            return self.sources.get(name).map(|source| source.level).filter(|level| *level != Level::AUTHOR);
        };
        let is_text =
            |ty: &Type| matches!(ty, Type::String | Type::Json | Type::Media | Type::Messages | Type::Map(_));
        walk::types(self, vec![&input.ty]).any(is_text).then_some(input.level)
    }
}

impl<'a> TaintFlow<'_, 'a> {
    pub fn plan(&self) -> &'a Plan {
        self.context.scope.plan
    }

    pub fn level(&self) -> Level {
        self.escape_policy.level
    }

    pub fn trust(&self) -> &'a str {
        self.plan().level_name(self.level())
    }

    pub fn is_framed(&self) -> bool {
        self.stands_alone || self.context.frame.is_some()
    }

    /// The values that the text comes from. If some are foreign (below `operator`), the trusted ones are omitted.
    pub fn origins(&self) -> Vec<&'a str> {
        let all = self.escape_policy.origins.iter().map(String::as_str);
        let is_foreign = |name: &&str| self.plan().trust_of(name).is_none_or(Level::is_guarded);
        let foreign: Vec<_> = all.clone().filter(is_foreign).collect();
        if foreign.is_empty() { all.collect() } else { foreign }
    }

    /// The text's name in messages, such as "`posts`" or "the tool results in `conversation`".
    pub fn describe(&self) -> String {
        let plan = self.plan();
        let origins = self.origins();
        let is_declared = |name: &&str| plan.inputs.contains_key(*name) || plan.sources.contains_key(*name);
        let kind = match self.channel {
            Channel::ToolResults => "the tool results in ",
            _ if self.context.is_stored => "the stored param ",
            _ if !origins.iter().any(is_declared) => "the param ",
            _ => "",
        };
        format!("{kind}{}", crate::runtime::wording::list(&origins))
    }
}
