//! The report as tables, for a terminal.

use std::fmt::Write;

use indexmap::IndexMap;
use jiff::SignedDuration;
use serde_json::json;

use super::blocks::Size;
use super::{Difference, Kind, Owner, Place, Report};
use crate::runtime::conversation::PrefixReport;
use crate::runtime::time::{format_age, format_millis};
use crate::tooling::report::{table, visible};

/// Kinds of escape listed for one report. The JSON has them all.
const LISTED_ESCAPES: usize = 20;
/// Characters shown of what an escape replaced, and of what replaced it.
const ESCAPE_CHARS: usize = 24;

fn excerpt(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(ESCAPE_CHARS).collect();
    format!("{start:?}{}", if chars.next().is_some() { "…" } else { "" })
}

fn describe(owner: Option<&Owner>) -> String {
    owner.map_or("a separator".to_owned(), Owner::to_string)
}

fn size_row(name: String, status: &str, size: &Size, why: Option<&str>) -> [String; 7] {
    let number = |number: usize| if number == 0 { "-".to_owned() } else { number.to_string() };
    let (bytes, tokens, trust) =
        (size.amount.bytes, size.amount.tokens, size.trust.as_deref().unwrap_or("-"));
    [
        name,
        status.into(),
        number(bytes),
        number(tokens),
        trust.into(),
        number(size.escapes),
        why.unwrap_or_default().into(),
    ]
}

impl Report {
    pub fn human(&self) -> String {
        self.summary()
            + &table(["block", "status", ">bytes", ">tokens", "trust", ">escapes", "why"], self.block_rows())
            + &table(["escaped in", "was", "now", ">times"], self.escape_rows())
            + &table(["source", "status", ">age", ">time", "note"], self.source_rows())
            + &table(["mark", "after", "at", ">bytes", ">tokens"], self.mark_rows())
    }

    fn summary(&self) -> String {
        let counted = if self.counter == "estimate" {
            "estimated".to_owned()
        } else {
            format!("by `{}`", self.counter)
        };
        let (bytes, tokens) = (self.size.bytes, self.size.tokens);
        let mut out = format!(
            "prompt `{}`: {bytes} bytes, {tokens} tokens ({counted}), lowest trust `{}`",
            self.prompt, self.trust
        );
        out = visible(&out) + "\n";
        if let Some(budget) = &self.budget {
            let _ = write!(out, "budget: {} of {} {}", budget.used, budget.limit, budget.unit);
            if budget.dropped_messages > 0 {
                let _ = write!(out, "; the history lost {} of its oldest messages", budget.dropped_messages);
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
            let name = if size.owner.kind == Kind::Message {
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
        let listed = counts.iter().take(LISTED_ESCAPES);
        let mut rows: Vec<_> = listed
            .map(|((owner, was, now), times)| {
                [describe(*owner), excerpt(was), excerpt(now), times.to_string()]
            })
            .collect();
        let rest: usize = counts.values().skip(LISTED_ESCAPES).sum();
        rows.extend(
            (rest > 0).then(|| ["(others)".to_owned(), String::new(), String::new(), rest.to_string()]),
        );
        rows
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
            let (bytes, tokens) = (mark.size.bytes.to_string(), mark.size.tokens.to_string());
            [mark.lifetime.clone(), describe(mark.after.as_ref()), path(mark.place), bytes, tokens]
        });
        rows.collect()
    }
}

fn conversation(prefix: &PrefixReport) -> String {
    let word = |json: serde_json::Value| json.as_str().unwrap_or_default().to_owned();
    let updates =
        prefix.updates.iter().map(|update| format!("`{}` is {}", update.name, word(json!(update.change))));
    let facts: Vec<_> =
        [word(json!(prefix.status))].into_iter().chain(prefix.reason.clone()).chain(updates).collect();
    format!("prefix: {}\n", visible(&facts.join("; ")))
}

/// As in the JSON.
fn path(place: Place) -> String {
    match place {
        Place::Tool { tool } => format!("tools[{tool}]"),
        Place::Part { message, part } => format!("messages[{message}].content[{part}]"),
    }
}

impl Difference {
    pub fn human(&self) -> String {
        let mut out = visible(&self.to_string()) + "\n";
        if let Some((place, offset)) = self.place.zip(self.offset) {
            let _ = writeln!(out, "  at       {}, byte {offset}", path(place));
        }
        for (title, text) in [("context", &self.context), ("old", &self.old), ("new", &self.new)] {
            if self.old != self.new && (title != "context" || !text.is_empty()) {
                let _ = writeln!(out, "  {title:<7}  {text:?}");
            }
        }
        out
    }
}
