//! The report as tables, for a terminal.

use std::fmt::Write;

use indexmap::IndexMap;
use jiff::SignedDuration;

use super::blocks::OwnerSize;
use super::sizes::TextSize;
use super::{ExplainReport, FirstDifference, OwnerKind, RequestPlace, TextOwner};
use crate::plan::serde_name;
use crate::runtime::conversation::PrefixReport;
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::time::{format_age, format_millis};
use crate::tooling::report::bill::counted_by;
use crate::tooling::report::{escape_hidden, table};

/// The most distinct escapes that the table lists. The JSON has them all.
const LISTED_ESCAPES: usize = 20;
/// The most places that a row of edits lists. The JSON has them all.
const LISTED_PLACES: usize = 2;
/// The most characters shown of an escape's original text and of its replacement.
const ESCAPE_CHARS: usize = 24;

fn excerpt(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(ESCAPE_CHARS).collect();
    format!("{start:?}{}", if chars.next().is_some() { "…" } else { "" })
}

fn size_row(name: String, status: &str, size: &OwnerSize, why: Option<&str>) -> [String; 7] {
    let number = |number: usize| if number == 0 { "-".to_owned() } else { number.to_string() };
    let [bytes, tokens, escapes] = [size.amount.bytes, size.amount.tokens, size.escapes].map(number);
    let trust = size.trust.as_deref().unwrap_or("-");
    [name, status.into(), bytes, tokens, trust.into(), escapes, why.unwrap_or_default().into()]
}

impl ExplainReport {
    pub fn human(&self) -> String {
        self.summary()
            + &table(["block", "status", ">bytes", ">tokens", "trust", ">escapes", "why"], self.block_rows())
            + &table(["escaped in", "was", "now", ">times"], self.escape_rows())
            + &table(["edit", "of", ">count", ">bytes", "why"], self.edit_rows())
            + &table(["source", "status", ">age", ">time", "note"], self.source_rows())
            + &table(["mark", "after", "at", ">bytes", ">tokens"], self.mark_rows())
    }

    fn summary(&self) -> String {
        let counted = counted_by(&self.counter);
        let TextSize { bytes, tokens } = self.size;
        let mut out = format!(
            "prompt `{}`: {bytes} bytes, {tokens} tokens ({counted}), lowest trust `{}`",
            self.prompt, self.trust
        );
        out = escape_hidden(&out) + "\n";
        if let Some(budget) = &self.budget {
            let _ = write!(out, "budget: {} of {} {}", budget.used, budget.limit, budget.unit);
            if budget.dropped_messages > 0 {
                let _ = write!(out, "; {} of the history's messages are not sent", budget.dropped_messages);
            }
            out.push('\n');
        }
        out + &self.prefix.as_ref().map(conversation).unwrap_or_default()
    }

    fn block_rows(&self) -> Vec<[String; 7]> {
        let blocks = self.blocks.iter().map(|block| {
            let name = "  ".repeat(block.depth) + &block.size.owner.name;
            size_row(name, block.status.name(), &block.size, block.why.as_deref())
        });
        let others = self.others.iter().map(|size| {
            let name = if size.owner.kind == OwnerKind::Message {
                format!("`{}` messages", size.owner.name)
            } else {
                size.owner.to_string()
            };
            size_row(format!("({})", name.replace('`', "")), "shown", size, None)
        });
        blocks.chain(others).collect()
    }

    fn escape_rows(&self) -> Vec<[String; 4]> {
        let mut counts = IndexMap::<_, usize>::new();
        for escape in &self.escapes {
            *counts.entry((escape.owner.as_ref(), &escape.was, &escape.now)).or_default() += 1;
        }
        let listed = counts.iter().take(LISTED_ESCAPES).map(|((owner, was, now), times)| {
            [TextOwner::describe(*owner), excerpt(was), excerpt(now), times.to_string()]
        });
        let rest: usize = counts.values().skip(LISTED_ESCAPES).sum();
        let others = ["(others)".to_owned(), String::new(), String::new(), rest.to_string()];
        listed.chain((rest > 0).then_some(others)).collect()
    }

    /// The edits, less the plain escapes, which have a table of their own. A run of like edits takes one row.
    fn edit_rows(&self) -> Vec<[String; 5]> {
        let mut rows = IndexMap::<_, Vec<&Edit>>::new();
        for edit in self.edits.iter().filter(|edit| edit.kind != EditKind::Escaped || edit.why.is_some()) {
            let owner = edit.history.as_ref().or(edit.block.as_ref()).or(edit.tool.as_ref());
            rows.entry((owner, edit.kind, edit.why)).or_default().push(edit);
        }
        let row = |((_, kind, why), edits): ((_, EditKind, Option<&str>), Vec<&Edit>)| {
            let mut places: Vec<_> =
                edits.iter().take(LISTED_PLACES).map(|edit| edit.place().replace('`', "")).collect();
            places.extend((edits.len() > LISTED_PLACES).then(|| "…".to_owned()));
            let count = edits.iter().map(|edit| edit.count).sum::<usize>().to_string();
            let bytes = edits.iter().map(|edit| edit.bytes).sum::<Option<usize>>();
            let bytes = bytes.map_or("-".to_owned(), |bytes| bytes.to_string());
            [kind.name().to_owned(), places.join("; "), count, bytes, why.unwrap_or("").to_owned()]
        };
        rows.into_iter().map(row).collect()
    }

    fn source_rows(&self) -> Vec<[String; 5]> {
        let age =
            |millis: u64| format_age(SignedDuration::from_millis(i64::try_from(millis).unwrap_or(i64::MAX)));
        let time = |millis: u64| if millis == 0 { "<1ms".to_owned() } else { format_millis(millis) };
        let rows = self.sources.iter().map(|source| {
            [
                source.report.name.clone(),
                source.report.status.name().to_owned(),
                source.times.age_ms.map_or("-".to_owned(), age),
                source.times.fetch_ms.map_or("-".to_owned(), time),
                source.report.error.as_ref().unwrap_or(&source.refresh).clone(),
            ]
        });
        rows.collect()
    }

    fn mark_rows(&self) -> Vec<[String; 5]> {
        let rows = self.marks.iter().map(|mark| {
            let [bytes, tokens] = [mark.size.bytes, mark.size.tokens].map(|count| count.to_string());
            [mark.lifetime.clone(), TextOwner::describe(mark.after.as_ref()), path(mark.place), bytes, tokens]
        });
        rows.collect()
    }
}

fn conversation(prefix: &PrefixReport) -> String {
    let updates =
        prefix.updates.iter().map(|update| format!("`{}` is {}", update.name, serde_name(&update.change)));
    let facts: Vec<_> =
        [serde_name(&prefix.status)].into_iter().chain(prefix.reason.clone()).chain(updates).collect();
    format!("prefix: {}\n", escape_hidden(&facts.join("; ")))
}

/// The path of a tool or a message part in the request's JSON.
fn path(place: RequestPlace) -> String {
    match place {
        RequestPlace::Tool { tool } => format!("tools[{tool}]"),
        RequestPlace::Part { message, part } => format!("messages[{message}].content[{part}]"),
    }
}

impl FirstDifference {
    pub fn human(&self) -> String {
        let mut out = escape_hidden(&self.to_string()) + "\n";
        if let Some((place, offset)) = self.place.zip(self.offset) {
            let _ = writeln!(out, "  at       {}, byte {offset}", path(place));
        }
        if self.old != self.new {
            if !self.context.is_empty() {
                let _ = writeln!(out, "  context  {:?}", self.context);
            }
            let _ = writeln!(out, "  old      {:?}\n  new      {:?}", self.old, self.new);
        }
        out
    }
}
