//! `promptplan map`: one page on everything that a project tells a model.
//!
//! The map's sentences put names in backticks, as diagnostics do.

mod flows;
mod graph;
mod markdown;
mod markup;
mod parts;
mod prompts;
mod trust;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::ReportSubject;
use super::outline::{self, Notation, OutsideAccess, PromptOutline, describe_limit};
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::{DESCRIPTION, WHEN};
use crate::plan::{Counter, Driver, Level, Node, Tool};
use parts::MappedPart;

#[derive(Serialize)]
pub(crate) struct ProjectMap<'a> {
    prompts: Vec<MappedPrompt<'a>>,
    /// The blocks and groups that no prompt uses.
    unused: Vec<&'a str>,
    /// Text from below `operator`, the most exposed first.
    foreign_text: Vec<trust::ForeignText<'a>>,
    waivers: Vec<trust::MappedWaiver<'a>>,
    allowed_warnings: Vec<&'a crate::plan::Allowance>,
    levels: Vec<trust::MappedLevel<'a>>,
    protected: trust::ProtectedKeys<'a>,
    tools: Vec<MappedTool<'a>>,
    retired_tools: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_flow: Option<flows::MappedFlows<'a>>,
    inputs: Vec<values::MappedInput<'a>>,
    sources: Vec<values::MappedSource<'a>>,
    /// The sources that each event invalidates.
    events: BTreeMap<&'a str, Vec<&'a str>>,
    models: Vec<values::MappedModel<'a>>,
    access: Vec<MappedAccess>,
    /// A Mermaid flowchart, unless it would be too large to draw.
    graph: Option<String>,
}

#[derive(Serialize)]
struct MappedPrompt<'a> {
    name: &'a str,
    about: Option<&'a str>,
    model: Option<&'a str>,
    /// The lowest trust level of the text that the prompt can contain.
    trust: &'a str,
    /// The sources whose value is the prompt's answer.
    asked_by: Vec<&'a str>,
    notes: Vec<String>,
    parts: Vec<MappedPart<'a>>,
}

#[derive(Serialize)]
struct MappedTool<'a> {
    name: &'a str,
    about: Option<&'a str>,
    /// None if the host supplies the tool.
    description: Option<String>,
    params: Vec<String>,
    when: Option<String>,
    prompts: Vec<&'a str>,
}

#[derive(Serialize)]
struct MappedAccess {
    #[serde(flatten)]
    access: OutsideAccess,
    by: BTreeSet<String>,
}

impl<'a> ProjectMap<'a> {
    pub fn of(subject: &'a ReportSubject) -> Self {
        let plan = &subject.plan;
        let outlines = outline::outlines(subject);
        let flows: Vec<_> = outlines.iter().flat_map(PromptOutline::flows).collect();
        let accesses = outline::accesses(plan).into_iter();
        let mut prompts: Vec<_> = outlines.iter().map(|outline| prompt(subject, outline)).collect();
        for outline in &outlines {
            let summarizer = plan.summarizer_of(outline.prompt);
            if let Some(mapped) = prompts.iter_mut().find(|mapped| Some(mapped.name) == summarizer) {
                // It is given the messages of the prompt that it summarizes.
                let levels = outline.flows().map(|flow| flow.level());
                mapped.trust = plan.level_name(levels.fold(plan.level_named(mapped.trust), Ord::max));
                mapped.asked_by.push(outline.name);
            }
        }
        prompts.sort_by_key(|prompt| !prompt.asked_by.is_empty());
        let retired =
            subject.declarations.elements.iter().filter(|element| element.kind == ElementKind::Retired);
        ProjectMap {
            prompts,
            unused: unused(subject, &outlines),
            foreign_text: trust::foreign_text(subject, &flows),
            waivers: trust::waivers(subject, &flows),
            allowed_warnings: trust::allowances(plan),
            levels: trust::levels(subject),
            protected: trust::ProtectedKeys::of(&plan.delimiters),
            tools: tools(subject, &outlines),
            retired_tools: retired.flat_map(|element| element.words()).map(|name| name.as_str()).collect(),
            tool_flow: flows::MappedFlows::of(plan),
            inputs: values::inputs(subject),
            sources: values::sources(subject),
            events: values::events(plan),
            models: values::models(subject),
            access: accesses.map(|(access, by)| MappedAccess { access, by }).collect(),
            graph: graph::mermaid(plan, &outlines),
        }
    }
}

fn prompt<'a>(subject: &'a ReportSubject, outline: &PromptOutline<'a>) -> MappedPrompt<'a> {
    let plan = &subject.plan;
    let prompt = outline.prompt;
    let lowest = outline.flows().map(|flow| flow.level()).max();
    let asks = |driver: &Driver| matches!(driver, Driver::Ask(asked) if asked == outline.name);
    let askers = plan.sources.iter().filter(|(_, source)| asks(&source.driver));
    let notes = [
        prompt.budget.map(|budget| format!("a budget of {}", describe_limit(budget))),
        (prompt.counter != Counter::Estimate)
            .then(|| format!("tokens counted by `{}`", prompt.counter.name())),
        prompt.floor.map(|floor| format!("no text below `{}`", plan.level_name(floor))),
        prompt.output.as_ref().map(|output| format!("a typed answer, `{output}`")),
    ];
    MappedPrompt {
        name: outline.name,
        about: prompt.about.as_deref(),
        model: prompt.model.as_deref(),
        trust: plan.level_name(lowest.unwrap_or(Level::AUTHOR)),
        asked_by: askers.map(|(name, _)| name.as_str()).collect(),
        notes: notes.into_iter().flatten().collect(),
        parts: parts::mapped(subject, &outline.parts),
    }
}

fn unused<'a>(subject: &'a ReportSubject, outlines: &[PromptOutline<'a>]) -> Vec<&'a str> {
    let parts = outlines.iter().flat_map(PromptOutline::walk);
    let used: BTreeSet<_> = parts.filter_map(|part| Some(part.element?.keyword.span())).collect();
    let elements = subject.declarations.elements.iter();
    let sections = elements.filter(|element| matches!(element.kind, ElementKind::Block | ElementKind::Group));
    let unused = sections.filter(|element| !used.contains(&element.keyword.span()));
    unused.map(|element| element.name().as_str()).collect()
}

fn tools<'a>(subject: &'a ReportSubject, outlines: &[PromptOutline<'a>]) -> Vec<MappedTool<'a>> {
    let mut tools = BTreeMap::new();
    for part in outlines.iter().flat_map(PromptOutline::walk) {
        let Node::Tool(tool) = part.node else { continue };
        let written = part.element.and_then(|element| element.str(&DESCRIPTION));
        let mapped = tools.entry(&tool.name).or_insert_with(|| MappedTool {
            name: &tool.name,
            about: subject.about(ElementKind::Tool, &tool.name),
            description: tool.description.map(|id| match written {
                Some(written) if !outline::has_include(written) => written.to_owned(),
                _ => part.context.scope.text(id, Notation::AsWritten),
            }),
            params: params(tool, part),
            when: tool.when.map(|id| parts::setting_text(&part.context.scope, id, part.element, &WHEN)),
            prompts: Vec::new(),
        });
        mapped.prompts.push(part.context.prompt);
    }
    tools.into_values().collect()
}

fn params(tool: &Tool, part: &outline::PromptPart<'_>) -> Vec<String> {
    let expression = |id| part.context.scope.expression(id, Notation::AsWritten);
    let declared = tool.params.iter().map(|param| {
        let choices = param.one_of.map(|id| format!(", one of `{}`", expression(id)));
        let when = param.when.map(|id| format!(", when `{}`", expression(id)));
        format!("`{} {}`{}{}", param.name, param.ty, choices.unwrap_or_default(), when.unwrap_or_default())
    });
    declared.chain(tool.schema.map(|id| format!("from `{}`", expression(id)))).collect()
}
