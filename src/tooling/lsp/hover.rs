//! Hover text for the name, node, setting or filter under the cursor.

use std::collections::BTreeSet;
use std::ops::Range;

use gen_lsp_types::{Contents, Hover};

use super::capabilities::Markup;
use super::checked::{CheckedProject, DeclaredNode, is_template};
use super::lexer::{self, NameUsage, TagWord, TemplateTag, WordKind};
use super::outline::{KdlOutline, NodeRole};
use super::text_file::TextFile;
use super::workspace::Workspace;
use crate::compiler::check::ValueInfo;
use crate::compiler::check::signatures::{FILTERS, Signature, TESTS};
use crate::compiler::diagnostic::Span;
use crate::compiler::syntax::settings::{
    ABOUT, DESCRIPTION, EFFECT, PRIVATE, Setting, Shape, TRUST, VOLATILE,
};
use crate::compiler::syntax::tokens::to_kdl_string;
use crate::compiler::syntax::{Element, ElementKind};
use crate::disk;
use crate::plan::{AUTHOR_LEVEL, Lifetime, OnError, Plan};
use crate::runtime::time::format_millis;
use crate::runtime::wording::{list, one_line};

/// The built-in names and functions of templates, as `(name, signature, description)`.
pub(super) const BUILT_IN: [(&str, &str, &str); 8] = [
    ("now", "now: timestamp", "The run's clock."),
    ("today", "today: string", "The run's date in UTC, as `YYYY-MM-DD`."),
    ("tools", "tools: list<string>", "The names of the tools on offer in this request."),
    ("model", "model", "The name of the declared model that this request is for."),
    ("loop", "loop", "The round of the `for` around it, as in `loop.index`."),
    ("duration", "duration('24h')", "A duration."),
    ("range", "range(start, stop, step)", "A list of ints."),
    ("tool", "tool('name')", "A tool's name, which the prompt must offer."),
];

/// A line of code, and paragraphs about it.
pub(super) struct HoverCard {
    pub heading: String,
    /// Our own paragraphs. Their only markup is backticks, so they also read as plain text.
    notes: Vec<String>,
    /// The author's `about` or `description`, as written.
    about: Option<String>,
}

impl HoverCard {
    pub fn new(heading: impl Into<String>, note: &str) -> HoverCard {
        HoverCard { heading: heading.into(), notes: vec![note.to_owned()], about: None }
    }

    pub fn paragraphs(&self, markup: Markup) -> Vec<String> {
        let about = self.about.as_deref().map(match markup {
            Markup::PlainText => one_line,
            Markup::Markdown => escape_markdown,
        });
        self.notes.iter().cloned().chain(about).collect()
    }

    fn text(&self, markup: Markup) -> String {
        let mut heading = one_line(&self.heading);
        if let Markup::Markdown = markup {
            let fence = "`".repeat(heading.matches('`').count() + 3);
            heading = format!("{fence}\n{heading}\n{fence}");
        }
        [vec![heading], self.paragraphs(markup)].concat().join("\n\n")
    }
}

pub(super) fn hover(workspace: &mut Workspace, source: &TextFile, offset: usize) -> Option<Hover> {
    let projects = workspace.index_projects_of(&source.path);
    let (range, cards) = of_name(&projects, source, offset).or_else(|| {
        let (range, card) = if disk::is_kdl(&source.path) {
            of_kdl(&source.text, offset)?
        } else {
            is_template(&projects, &source.path).then(|| of_tags(&lexer::tags(&source.text), offset))??
        };
        Some((range, vec![card]))
    })?;
    let markup = workspace.client.hover_markup;
    let mut shown: Vec<_> = cards.iter().map(|card| card.text(markup)).collect();
    shown.dedup();
    let content = markup.content(shown.join("\n\n---\n\n"));
    Some(Hover { contents: Contents::MarkupContent(content), range: Some(source.range(range)) })
}

fn of_name(
    projects: &[CheckedProject],
    source: &TextFile,
    offset: usize,
) -> Option<(Range<usize>, Vec<HoverCard>)> {
    let mut range = None;
    let mut cards = Vec::new();
    for checked in projects {
        let declarations = checked.declarations();
        for (at, declared) in checked.mentions_at(&source.path, offset) {
            let inferred = checked.index.values.get(&at).or(checked.index.values.get(&declared));
            let inferred: Vec<_> = inferred.into_iter().flatten().collect();
            let declaration = declarations.get(&declared).copied();
            cards.push(describe(checked, checked.text_at(at), declaration, &inferred));
            range = Some(at.start..at.end);
        }
    }
    // A field of a built-in record or of a literal has a type, but no declaration.
    let undeclared = || {
        projects.iter().find_map(|checked| {
            let is_here = |(at, _): &(&Span, _)| checked.touches(**at, &source.path, offset);
            let (at, inferred) = checked.index.values.iter().find(is_here)?;
            let name = checked.text_at(*at);
            let inferred: Vec<_> = inferred.iter().collect();
            let is_field = source.slice(0..at.start).ends_with('.');
            let card = built_in(name)
                .filter(|_| !is_field)
                .unwrap_or_else(|| describe(checked, name, None, &inferred));
            Some((at.start..at.end, vec![card]))
        })
    };
    range.map(|range| (range, cards)).or_else(undeclared)
}

/// Describes a name by its KDL declaration, if any, and by its inferred types and trust levels.
pub(super) fn describe(
    checked: &CheckedProject,
    name: &str,
    declared: Option<DeclaredNode<'_>>,
    inferred: &[&ValueInfo],
) -> HoverCard {
    let types = Vec::from_iter(BTreeSet::from_iter(inferred.iter().map(|value| value.ty.as_str())));
    let levels =
        Vec::from_iter(BTreeSet::from_iter(inferred.iter().filter_map(|value| value.trust.as_deref())));
    let written = declared.and_then(|declared| declared_type(declared.element));
    let ty = written.map_or(types.join(" | "), str::to_owned);
    let mut card = HoverCard { heading: heading(name, declared, &ty), notes: Vec::new(), about: None };
    if written.is_some_and(|written| !types.is_empty() && types != [written]) {
        card.notes.push(format!("Type here: {}", list(&types)));
    }
    let stated = declared.and_then(|DeclaredNode { element, .. }| match element.kind {
        ElementKind::Const => Some(AUTHOR_LEVEL),
        _ => element.str(&TRUST).filter(|_| inferred.is_empty()),
    });
    let levels = stated.map_or(levels, |level| vec![level]);
    if !levels.is_empty() {
        card.notes.push(format!("Trust: {}", list(&levels)));
    }
    if inferred.iter().any(|value| value.is_private)
        || declared.is_some_and(|declared| is_private(declared.element))
    {
        card.notes.push("Secrecy: `private`".to_owned());
    }
    if let Some(DeclaredNode { element, .. }) = declared {
        card.notes.extend(tool_flow(element));
        card.notes
            .extend(refresh_rule(&checked.analysis.plan, element).map(|rule| format!("Refresh: {rule}")));
        card.notes.extend(members(element));
        card.about = element.str(&ABOUT).or(element.str(&DESCRIPTION)).map(str::to_owned);
    }
    card
}

fn declared_type(element: &Element) -> Option<&str> {
    let position = element.kind.spec().args.iter().position(|(_, shape)| *shape == Shape::Type)?;
    element.word(position).map(|ty| ty.as_str())
}

fn heading(name: &str, declared: Option<DeclaredNode<'_>>, ty: &str) -> String {
    let named = match declared {
        Some(DeclaredNode { element, parent: Some(record) }) if element.kind == ElementKind::Field => {
            format!("{}.{name}", record.name().as_str())
        }
        Some(DeclaredNode { element, .. }) => format!("{} {}", element.kind.spec().name, to_kdl_string(name)),
        None => name.to_owned(),
    };
    if ty.is_empty() { named } else { format!("{named}: {ty}") }
}

fn members(element: &Element) -> Option<String> {
    let typed = |name: &str, member| format!("{name}: {}", declared_type(member).unwrap_or_default());
    let params = element.all(ElementKind::Param).chain(element.all(ElementKind::ToolParam));
    let (noun, members): (_, Vec<_>) = match element.kind {
        ElementKind::Enum => {
            ("Variants", element.words().skip(1).map(|word| word.as_str().to_owned()).collect())
        }
        ElementKind::Type => {
            ("Fields", element.children.iter().map(|field| typed(field.keyword.as_str(), field)).collect())
        }
        _ => ("Params", params.map(|param| typed(param.name().as_str(), param)).collect()),
    };
    (!members.is_empty()).then(|| format!("{noun}: {}", list(&members)))
}

fn is_private(element: &Element) -> bool {
    element.flag(&PRIVATE) == Some(true)
}

/// A tool's effect, and the trust and secrecy of its results.
fn tool_flow(tool: &Element) -> impl Iterator<Item = String> {
    let result = tool.child(ElementKind::ToolResult).map(|result| {
        let private = if is_private(result) { ", `private`" } else { "" };
        format!("Result: `{}`{private}", result.str(&TRUST).unwrap_or("untrusted"))
    });
    tool.str(&EFFECT).map(|effect| format!("Effect: `{effect}`")).into_iter().chain(result)
}

fn refresh_rule(plan: &Plan, element: &Element) -> Option<String> {
    match element.kind {
        ElementKind::Input if element.flag(&VOLATILE) == Some(true) => {
            return Some("given with each request, and volatile".to_owned());
        }
        ElementKind::Input => return Some("given with each request".to_owned()),
        ElementKind::Source => {}
        _ => return None,
    }
    let source = plan.sources.get(element.name().as_str())?;
    let span = |lifetime| match lifetime {
        Lifetime::Millis(millis) => format!("for {}", format_millis(millis)),
        Lifetime::Forever => "forever".to_owned(),
    };
    let policy = &source.policy;
    let mut rules = vec![crate::tooling::refresh::rule(source, None)];
    let when = if policy.refresh_in_background { "while it is fetched again" } else { "after a failure" };
    rules.extend(policy.stale_for.map(|lifetime| format!("served stale {} {when}", span(lifetime))));
    rules.extend(match policy.on_error {
        OnError::Fail => None,
        OnError::None => Some("none if it fails".to_owned()),
        OnError::Omit => Some("left out if it fails".to_owned()),
    });
    Some(rules.join("; "))
}

/// Escapes an author's note, so that as Markdown it cannot contain HTML, a link or an image.
fn escape_markdown(text: &str) -> String {
    let escaped = |c: char| matches!(c, '\\' | '<' | '[' | '*').then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(escaped).collect()
}

pub(super) fn of_kind(kind: ElementKind) -> HoverCard {
    HoverCard::new(kind.spec().usage(), kind.spec().about)
}

pub(super) fn of_setting(setting: &Setting) -> HoverCard {
    let value = match setting.shape {
        Shape::Word(words) => words.join("|"),
        Shape::Duration(words) => [&["DURATION"], words].concat().join("|"),
        Shape::Bool => "#true|#false".to_owned(),
        Shape::Any => "VALUE".to_owned(),
        other => format!("{other:?}").to_uppercase(),
    };
    HoverCard::new(format!("{}={value}", setting.name), setting.about)
}

pub(super) fn of_filter(filter: &Signature) -> HoverCard {
    HoverCard {
        heading: filter.usage(),
        notes: vec![filter.signatures(), filter.about.to_owned()],
        about: None,
    }
}

pub(super) fn built_in(name: &str) -> Option<HoverCard> {
    let (_, heading, about) = BUILT_IN.iter().find(|(known, ..)| *known == name)?;
    Some(HoverCard::new(*heading, about))
}

fn of_kdl(text: &str, offset: usize) -> Option<(Range<usize>, HoverCard)> {
    let outline = KdlOutline::of(text);
    let node = outline.nodes.iter().rfind(|node| node.name.start <= offset)?;
    if offset <= node.name.end() {
        return match node.role {
            NodeRole::Node(kind) => Some((node.name.range(), of_kind(kind))),
            NodeRole::Setting(setting) => Some((node.name.range(), of_setting(setting))),
            NodeRole::Other => None,
        };
    }
    node.slots().find_map(|(entry, slot)| {
        if let Some(key) = entry.key.filter(|key| (key.start..=key.end()).contains(&offset)) {
            return Some((key.range(), of_setting(slot?.setting?)));
        }
        let text = entry.value.filter(|value| value.range().contains(&offset))?.text();
        let tags = match slot?.shape {
            Shape::Template => lexer::tags(text.as_str()),
            Shape::Expression => vec![lexer::expression(text.as_str())],
            _ => return None,
        };
        let (range, card) = of_tags(&tags, text.offset_of(offset))?;
        let span = text.span_of(range);
        Some((span.start..span.end, card))
    })
}

fn of_tags(tags: &[TemplateTag<'_>], offset: usize) -> Option<(Range<usize>, HoverCard)> {
    let tag = tags.iter().find(|tag| offset <= tag.end)?;
    let is_here =
        |word: &TagWord<'_>| word.kind == WordKind::Name && (word.start..=word.range().end).contains(&offset);
    let (index, word) = tag.words.iter().enumerate().find(|(_, word)| is_here(word))?;
    let find_in =
        |table: &[Signature]| table.iter().find(|filter| filter.names.contains(&word.text)).map(of_filter);
    let card = match tag.usage(index) {
        NameUsage::Filter => find_in(FILTERS),
        NameUsage::Test => find_in(TESTS),
        NameUsage::Function | NameUsage::Value => built_in(word.text),
        _ => None,
    };
    Some((word.range(), card?))
}
