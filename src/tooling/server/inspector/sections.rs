//! A request's text as the page draws it: sections of passages, cut into stretches.

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::compiler::check::DebugInfo;
use crate::compiler::diagnostic::Location;
use crate::tooling::report::explain::{AttributedText, Passage, RequestPlace, Stretch, TextOrigin};

type SplitPassage = (Passage, Vec<Stretch>);

#[derive(Serialize)]
struct StretchView<'a> {
    text: &'a str,
    origin: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    was: Option<&'a str>,
    /// The file and the line, where the origin has only a range of lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<String>,
}

/// The page's sections: the tools, and then each message.
pub(super) fn sections(text: &AttributedText, debug_info: Option<&DebugInfo>) -> Vec<Json> {
    let locate = |origin: &TextOrigin| {
        let (node, template, piece) = origin.multiline_literal?;
        debug_info?.piece(node, template, piece).filter(|at| at.end_line > at.line)
    };
    let literals: Vec<_> = text.origins.iter().map(locate).collect();
    let message = |(passage, _): &SplitPassage| match passage.place {
        RequestPlace::Part { message, .. } => Some(message),
        RequestPlace::Tool { .. } => None,
    };
    let section = |passages: &[SplitPassage]| {
        let first = passages.first()?;
        let history = message(first).and_then(|message| text.replayed.get(&message));
        let passages: Vec<_> = passages.iter().map(|passage| passage_view(passage, &literals)).collect();
        Some(json!({"role": first.0.role, "history": history, "passages": passages}))
    };
    text.passages.chunk_by(|a, b| message(a) == message(b)).filter_map(section).collect()
}

/// `literals` has, for each origin that is literal text of several lines, where that is written.
fn passage_view((passage, stretches): &SplitPassage, literals: &[Option<Location>]) -> Json {
    let mut views = Vec::new();
    for stretch in stretches {
        let view =
            |(text, place)| StretchView { text, origin: stretch.origin, was: stretch.was.as_deref(), place };
        let text = stretch.of(passage);
        match literals.get(stretch.origin) {
            Some(Some(at)) if stretch.was.is_none() && !text.is_empty() => {
                views.extend(placed_lines(text, at).map(view))
            }
            _ => views.push(view((text, None))),
        }
    }
    json!({"label": passage.label, "is_schema": passage.is_schema(), "cache": passage.cache, "stretches": views})
}

/// Each line of `text` with its place in the literal `at`. Lines are matched and not counted, because the text may
/// have been trimmed, dedented, clipped or repeated by a loop. A line that is written otherwise gets no place.
fn placed_lines<'t>(text: &'t str, at: &Location) -> impl Iterator<Item = (&'t str, Option<String>)> {
    let written: Vec<_> = at.source().lines().collect();
    let mut next = at.source().split_once(text).map_or(0, |(before, _)| before.matches('\n').count());
    text.split_inclusive('\n').map(move |line| {
        let numbered = written.iter().enumerate();
        let mut from_next = numbered.clone().skip(next).chain(numbered.take(next));
        let found = from_next.find(|(_, written)| written.contains(line.trim())).map(|(index, _)| index);
        next = found.map_or(next, |index| index + 1);
        (line, found.map(|index| format!("{}:{}", at.file, at.line + index)))
    })
}
