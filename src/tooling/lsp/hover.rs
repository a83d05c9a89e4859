//! What is known of the thing under the cursor.

use std::collections::BTreeSet;
use std::ops::Range;

use gen_lsp_types::{Contents, Hover, MarkupContent, MarkupKind};

use super::checked::{Checked, Declared};
use super::markup::{self, Sort, Tag, Usage};
use super::outline::{Outline, Role};
use super::source::Source;
use super::workspace::Workspace;
use crate::compiler::check::Holding;
use crate::compiler::check::signatures::{FILTERS, Signature, TESTS};
use crate::compiler::diagnostic::Span;
use crate::compiler::syntax::settings::{ABOUT, DESCRIPTION, Setting, Shape, TRUST, VOLATILE};
use crate::compiler::syntax::tokens::spell;
use crate::compiler::syntax::{Element, Kind};
use crate::disk;
use crate::plan::{Lifetime, OnError, Plan};
use crate::runtime::suggest::{list, one_line};
use crate::runtime::time::format_millis;

/// The names and functions that templates have of their own: how each is written, and what it is.
pub(super) const BUILT_IN: [(&str, &str, &str); 7] = [
    ("now", "now: timestamp", "The run's clock."),
    ("today", "today: string", "The run's date in UTC, as `YYYY-MM-DD`."),
    ("tools", "tools: list<string>", "The names of the tools on offer in this request."),
    ("loop", "loop", "The round of the `for` around it, as in `loop.index`."),
    ("duration", "duration('24h')", "A duration."),
    ("range", "range(start, stop, step)", "A list of ints."),
    ("tool", "tool('name')", "A tool's name, which the prompt must offer."),
];

/// A line of code, and paragraphs of Markdown about it.
pub(super) struct Card {
    pub heading: String,
    pub notes: Vec<String>,
}

impl Card {
    pub fn new(heading: impl Into<String>, note: &str) -> Card {
        Card { heading: heading.into(), notes: vec![note.to_owned()] }
    }

    fn markdown(&self) -> String {
        let heading = one_line(&self.heading);
        let fence = "`".repeat(heading.matches('`').count() + 3);
        [format!("{fence}\n{heading}\n{fence}")]
            .iter()
            .chain(&self.notes)
            .cloned()
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

pub(super) fn hover(workspace: &mut Workspace, source: &Source, offset: usize) -> Option<Hover> {
    let projects = workspace.index_around(&source.path);
    let (range, cards) = match of_name(&projects, source, offset) {
        Some(found) => found,
        None if disk::is_kdl(&source.path) => {
            of_kdl(&source.text, offset).map(|(at, card)| (at, vec![card]))?
        }
        None if projects.iter().any(|checked| checked.is_template(&source.path)) => {
            of_tags(&markup::tags(&source.text), offset).map(|(at, card)| (at, vec![card]))?
        }
        None => return None,
    };
    let mut shown: Vec<_> = cards.iter().map(Card::markdown).collect();
    shown.dedup();
    let content = MarkupContent { kind: MarkupKind::Markdown, value: shown.join("\n\n---\n\n") };
    Some(Hover { contents: Contents::MarkupContent(content), range: Some(source.range(range)) })
}

fn of_name(projects: &[Checked], source: &Source, offset: usize) -> Option<(Range<usize>, Vec<Card>)> {
    let (mut range, mut cards) = (None, Vec::new());
    for checked in projects {
        let declarations = checked.declarations();
        for (at, declared) in checked.mentions_at(&source.path, offset) {
            let held = checked.index.values.get(&at).or(checked.index.values.get(&declared));
            let held: Vec<_> = held.into_iter().flatten().collect();
            cards.push(describe(checked, checked.written(at), declarations.get(&declared).copied(), &held));
            range = Some(at.start..at.end);
        }
    }
    // A field of a built-in record or of a literal has a type, but no declaration.
    let undeclared = || {
        projects.iter().find_map(|checked| {
            let is_here = |(at, _): &(&Span, _)| checked.touches(**at, &source.path, offset);
            let (at, held) = checked.index.values.iter().find(is_here)?;
            let (name, held) = (checked.written(*at), held.iter().collect::<Vec<_>>());
            let is_field = source.slice(0..at.start).ends_with('.');
            let card =
                built_in(name).filter(|_| !is_field).unwrap_or_else(|| describe(checked, name, None, &held));
            Some((at.start..at.end, vec![card]))
        })
    };
    range.map(|range| (range, cards)).or_else(undeclared)
}

/// A name by its declaration, if it has one in KDL, and by what it holds where it stands.
pub(super) fn describe(
    checked: &Checked,
    name: &str,
    declared: Option<Declared<'_>>,
    held: &[&Holding],
) -> Card {
    let types: Vec<_> =
        held.iter().map(|held| held.ty.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    let levels: Vec<_> =
        held.iter().filter_map(|held| held.trust.as_deref()).collect::<BTreeSet<_>>().into_iter().collect();
    let written = declared.and_then(|declared| written_type(declared.element));
    let ty = written.map_or(types.join(" | "), str::to_owned);
    let mut card = Card { heading: heading(name, declared, &ty), notes: Vec::new() };
    if written.is_some_and(|written| !types.is_empty() && types != [written]) {
        card.notes.push(format!("Type here: {}", list(&types)));
    }
    let stated = declared.and_then(|Declared { element, .. }| match element.kind {
        Kind::Const => Some("author"),
        _ => element.str(&TRUST).filter(|_| held.is_empty()),
    });
    let levels = stated.map_or(levels, |level| vec![level]);
    if !levels.is_empty() {
        card.notes.push(format!("Trust: {}", list(&levels)));
    }
    if let Some(Declared { element, .. }) = declared {
        card.notes.extend(refresh(&checked.analysis.plan, element).map(|rule| format!("Refresh: {rule}")));
        card.notes.extend(members(element));
        card.notes.extend(element.str(&ABOUT).or(element.str(&DESCRIPTION)).map(plain));
    }
    card
}

fn written_type(element: &Element) -> Option<&str> {
    let position = element.kind.spec().args.iter().position(|(_, shape)| *shape == Shape::Type)?;
    element.word(position).map(|ty| ty.as_str())
}

fn heading(name: &str, declared: Option<Declared<'_>>, ty: &str) -> String {
    let named = match declared {
        Some(Declared { element, parent: Some(record) }) if element.kind == Kind::Field => {
            format!("{}.{name}", record.name().as_str())
        }
        Some(Declared { element, .. }) => format!("{} {}", element.kind.spec().name, spell(name)),
        None => name.to_owned(),
    };
    if ty.is_empty() { named } else { format!("{named}: {ty}") }
}

fn members(element: &Element) -> Option<String> {
    let typed = |name: &str, member| format!("{name}: {}", written_type(member).unwrap_or_default());
    let params = element.all(Kind::Param).chain(element.all(Kind::ToolParam));
    let (noun, members): (_, Vec<_>) = match element.kind {
        Kind::Enum => ("Variants", element.words().skip(1).map(|word| word.as_str().to_owned()).collect()),
        Kind::Type => {
            ("Fields", element.children.iter().map(|field| typed(field.keyword.as_str(), field)).collect())
        }
        _ => ("Params", params.map(|param| typed(param.name().as_str(), param)).collect()),
    };
    (!members.is_empty()).then(|| format!("{noun}: {}", list(&members)))
}

fn refresh(plan: &Plan, element: &Element) -> Option<String> {
    match element.kind {
        Kind::Input if element.flag(&VOLATILE) == Some(true) => {
            return Some("given with each request, and volatile".to_owned());
        }
        Kind::Input => return Some("given with each request".to_owned()),
        Kind::Source => {}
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

/// An author's note as Markdown that cannot hold HTML, a link or an image.
fn plain(text: &str) -> String {
    let escaped = |c: char| matches!(c, '\\' | '<' | '[' | '*').then_some('\\').into_iter().chain([c]);
    one_line(text).chars().flat_map(escaped).collect()
}

pub(super) fn of_kind(kind: Kind) -> Card {
    Card::new(kind.spec().usage(), kind.spec().about)
}

pub(super) fn of_setting(setting: &Setting) -> Card {
    let value = match setting.shape {
        Shape::Word(words) => words.join("|"),
        Shape::Duration(words) => [&["DURATION"], words].concat().join("|"),
        Shape::Bool => "#true|#false".to_owned(),
        Shape::Any => "VALUE".to_owned(),
        other => format!("{other:?}").to_uppercase(),
    };
    Card::new(format!("{}={value}", setting.name), setting.about)
}

pub(super) fn of_filter(filter: &Signature) -> Card {
    Card { heading: filter.usage(), notes: vec![filter.signatures(), filter.about.to_owned()] }
}

pub(super) fn built_in(name: &str) -> Option<Card> {
    BUILT_IN.iter().find(|(known, ..)| *known == name).map(|(_, heading, about)| Card::new(*heading, about))
}

fn of_kdl(text: &str, offset: usize) -> Option<(Range<usize>, Card)> {
    let outline = Outline::of(text);
    let node = outline.nodes.iter().rfind(|node| node.name.start <= offset)?;
    if offset <= node.name.end() {
        return match node.role {
            Role::Node(kind) => Some((node.name.range(), of_kind(kind))),
            Role::Setting(setting) => Some((node.name.range(), of_setting(setting))),
            Role::Other => None,
        };
    }
    node.slots().find_map(|(entry, slot)| {
        if let Some(key) = entry.key.filter(|key| (key.start..=key.end()).contains(&offset)) {
            return Some((key.range(), of_setting(slot?.setting?)));
        }
        let text = entry.value.filter(|value| value.range().contains(&offset))?.text();
        let tags = match slot?.shape {
            Shape::Template => markup::tags(text.as_str()),
            Shape::Expression => vec![markup::expression(text.as_str())],
            _ => return None,
        };
        let (range, card) = of_tags(&tags, text.offset_of(offset))?;
        let span = text.span_of(range);
        Some((span.start..span.end, card))
    })
}

fn of_tags(tags: &[Tag<'_>], offset: usize) -> Option<(Range<usize>, Card)> {
    let tag = tags.iter().find(|tag| offset <= tag.end)?;
    let (index, word) = tag
        .words
        .iter()
        .enumerate()
        .find(|(_, word)| word.sort == Sort::Name && (word.start..=word.range().end).contains(&offset))?;
    let among =
        |table: &[Signature]| table.iter().find(|filter| filter.names.contains(&word.text)).map(of_filter);
    let card = match tag.usage(index) {
        Usage::Filter => among(FILTERS),
        Usage::Test => among(TESTS),
        Usage::Function | Usage::Value => built_in(word.text),
        _ => None,
    };
    Some((word.range(), card?))
}
