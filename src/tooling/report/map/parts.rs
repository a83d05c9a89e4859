//! The parts of one prompt, in order.

use serde::Serialize;

use super::values::{self, MappedRead, RefreshGroup};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{History, Level, Lifetime, Node, Overflow, Section, SectionKind, TemplateId};
use crate::runtime::time::{format_lifetime, format_millis};
use crate::runtime::wording::{self, one_line};
use crate::tooling::report::ReportSubject;
use crate::tooling::report::outline::{Notation, PromptPart, SlotScope, describe_limit, describe_rules};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum PartKind {
    Message,
    Group,
    Block,
    History,
    Cache,
    Attachment,
    Tool,
    ToolsFrom,
}

#[derive(PartialEq, Serialize)]
pub(super) struct MappedPart<'a> {
    pub kind: PartKind,
    /// The part's name, or else its role, expression or lifetime.
    pub name: String,
    pub about: Option<&'a str>,
    pub frame: Option<String>,
    /// The file that holds the part's body.
    pub file: Option<&'a str>,
    /// Phrases on when the part is shown, how often, and what may cut it.
    pub notes: Vec<String>,
    pub reads: Vec<MappedRead<'a>>,
    pub refresh: Vec<RefreshGroup<'a>>,
    /// The lowest trust level of the part's own text, if it has any.
    pub trust: Option<&'a str>,
    pub is_waived: bool,
    pub parts: Vec<MappedPart<'a>>,
}

pub(super) fn mapped<'a>(subject: &'a ReportSubject, parts: &[PromptPart<'a>]) -> Vec<MappedPart<'a>> {
    let mut all = Vec::new();
    for part in parts {
        let mut inside = mapped(subject, &part.parts);
        let Some((kind, name)) = identify(part) else {
            inside.iter_mut().for_each(|part| part.notes.insert(0, "if nothing before it is shown".into()));
            all.extend(inside);
            continue;
        };
        if kind == PartKind::History {
            inside.iter_mut().for_each(|part| part.notes.insert(0, "wherever the history stores it".into()));
        }
        let flows = part.flows();
        let reads = part.reads();
        let has_text = match part.node {
            Node::Section(section) => section.body.is_some() || section.frame.is_some(),
            Node::Tool(tool) => tool.description.is_some(),
            _ => kind != PartKind::Cache,
        };
        let lowest = flows.iter().map(|flow| flow.level()).max().unwrap_or(Level::AUTHOR);
        all.push(MappedPart {
            kind,
            name,
            about: about(part),
            frame: part.frame(),
            file: part.element.and_then(|element| element.str(&s::FILE).or(element.str(&s::TEMPLATE))),
            notes: notes(part),
            reads: values::reads(&subject.plan, &reads),
            refresh: values::refresh(subject, &reads),
            trust: has_text.then(|| subject.plan.level_name(lowest)),
            is_waived: flows.iter().any(|flow| flow.escape_policy.waiver.is_some()),
            parts: inside,
        });
    }
    all
}

/// A part's kind and name. None for an `otherwise`, whose children are listed in its place.
fn identify(part: &PromptPart<'_>) -> Option<(PartKind, String)> {
    let expression = |id: &TemplateId| part.context.scope.expression(*id, Notation::AsWritten);
    Some(match part.node {
        Node::Section(section) => match section.kind {
            SectionKind::Block => (PartKind::Block, section.name.clone()),
            SectionKind::Group => (PartKind::Group, section.name.clone()),
            SectionKind::Message { .. } => (PartKind::Message, section.name.clone()),
        },
        Node::History(history) => (PartKind::History, expression(&history.messages)),
        Node::Mark(seconds) => (PartKind::Cache, format_lifetime(*seconds)),
        Node::Attach(media) => (PartKind::Attachment, expression(media)),
        Node::Tool(tool) => (PartKind::Tool, tool.name.clone()),
        Node::ToolsFrom(from) => (PartKind::ToolsFrom, expression(&from.list)),
        Node::Otherwise(_) => return None,
    })
}

fn about<'a>(part: &PromptPart<'a>) -> Option<&'a str> {
    match part.node {
        Node::Section(section) => section.about.as_deref(),
        _ => part.element?.str(&s::ABOUT),
    }
}

/// A setting's expression as the author wrote it. A built plan keeps that spelling only for short expressions.
pub(super) fn setting_text(
    scope: &SlotScope<'_>,
    id: TemplateId,
    element: Option<&Element>,
    setting: &'static Setting,
) -> String {
    element
        .and_then(|element| element.str(setting))
        .map_or_else(|| scope.expression(id, Notation::AsWritten), one_line)
}

fn notes(part: &PromptPart<'_>) -> Vec<String> {
    let (when, rest) = match part.node {
        Node::Section(section) => {
            (section.when.or(section.each.as_ref().and_then(|each| each.when)), section_notes(part, section))
        }
        Node::History(history) => (history.when, history_notes(history)),
        Node::Tool(tool) => (tool.when, Vec::new()),
        _ => (None, Vec::new()),
    };
    let when =
        when.map(|id| format!("when `{}`", setting_text(&part.context.scope, id, part.element, &s::WHEN)));
    when.into_iter().chain(rest).collect()
}

fn section_notes(part: &PromptPart<'_>, section: &Section) -> Vec<String> {
    let each = section.each.as_ref().map(|each| {
        let element = part.element.and_then(|element| element.child(ElementKind::Each));
        format!("for each of `{}`", setting_text(&part.context.scope, each.items, element, &s::IN))
    });
    let size = (!section.limits.is_empty()).then(|| {
        let limits: Vec<_> = section.limits.iter().copied().map(describe_limit).collect();
        let outcome = match section.overflow {
            Overflow::Clip => "is clipped",
            Overflow::Drop => "is dropped",
            Overflow::Fail => "fails",
        };
        let first = if section.shorter.is_empty() { "" } else { "takes a shorter form, or else " };
        format!("over {}, {first}{outcome}", limits.join(" or "))
    });
    let is_durable = matches!(section.kind, SectionKind::Message { durable: true, .. });
    let notes = [
        each,
        size,
        section.priority.map(priority),
        section.update.map(|lifetime| match lifetime {
            Lifetime::Forever => "frozen for a conversation".to_owned(),
            Lifetime::Millis(millis) => {
                format!("in a conversation, updated at most every {}", format_millis(millis))
            }
        }),
        section.floor.map(|floor| format!("no text below `{}`", part.plan().level_name(floor))),
        is_durable.then(|| "durable: the host stores it".to_owned()),
        section.receipt.map(|_| "gives a receipt".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

fn history_notes(history: &History) -> Vec<String> {
    let rendered: Vec<_> =
        history.accepts.iter().filter(|(_, block)| block.node.is_none()).map(|(name, _)| name).collect();
    let replays =
        (!rendered.is_empty()).then(|| format!("replays the stored text of {}", wording::list(&rendered)));
    history.priority.map(priority).into_iter().chain(describe_rules(&history.rules)).chain(replays).collect()
}

fn priority(priority: i64) -> String {
    format!("the budget may cut it, at priority {priority}")
}
