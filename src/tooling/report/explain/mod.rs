//! An account of one assembly, for `explain` and the inspector.
//!
//! `passages` lays the request out as texts, and `stretches` says who wrote each byte of them. All else is read
//! off those two.

mod blame;
mod blocks;
mod cutter;
mod difference;
mod escapes;
mod history;
mod human;
mod outline;
mod passages;
mod reasons;
mod sizes;
mod sources;
mod stretches;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value as Json, json};

use self::blocks::{Block, Size};
pub(crate) use self::difference::{Difference, Earlier};
use self::outline::Outline;
pub(crate) use self::passages::{Passage, Place};
use self::sizes::{Amount, Sizes};
use self::sources::Source;
pub(crate) use self::stretches::{Kind, Origin, Owner, Stretch, Text};
use crate::compiler::check::DebugInfo;
use crate::engine::token_counters::TokenCounters;
use crate::runtime::assembly::{Assembly, BudgetReport};
use crate::runtime::conversation::PrefixReport;
use crate::runtime::error::{Error, ErrorKind};

/// An assembly, explained.
pub(crate) struct Explanation {
    pub report: Report,
    pub text: Text,
    /// For each tool and part, the bytes before it.
    starts: BTreeMap<Place, usize>,
}

/// What `explain --format json` prints, before the request itself.
#[derive(Serialize)]
pub(crate) struct Report {
    prompt: String,
    plan: String,
    trust: String,
    #[serde(flatten)]
    size: Amount,
    counter: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<BudgetReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<PrefixReport>,
    blocks: Vec<Block>,
    /// What is in no block: tools, histories, attachments and the messages' own text.
    others: Vec<Size>,
    escapes: Vec<Escape>,
    sources: Vec<Source>,
    marks: Vec<Mark>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Escape {
    #[serde(flatten)]
    owner: Option<Owner>,
    #[serde(flatten)]
    place: Place,
    expression: Option<String>,
    was: String,
    now: String,
}

#[derive(Serialize)]
struct Mark {
    lifetime: String,
    after: Option<Owner>,
    #[serde(flatten)]
    place: Place,
    /// Of all that comes before it.
    #[serde(flatten)]
    size: Amount,
}

/// The part of an assembly's JSON that is sent to a model.
pub(crate) fn request(assembly: &Assembly) -> Json {
    json!({"tools": assembly.tools, "messages": assembly.messages})
}

impl Explanation {
    /// `assembly` must be a detailed one, and `positions` those of its plan.
    pub fn new(
        assembly: &Assembly,
        counters: &TokenCounters,
        debug_info: Option<&DebugInfo>,
    ) -> Result<Self, Error> {
        let trace = assembly.trace();
        let trace = trace.ok_or_else(|| Error::new(ErrorKind::Setup, "the assembly has no trace"))?;
        let outline = Outline::new(trace, debug_info)?;
        let text = Text::new(&outline, passages::of_request(&request(assembly)));
        let sizes = Sizes::new(&outline, assembly, counters)?;
        let (blocks, others) = blocks::account(&outline, assembly, &text, &sizes)?;
        let escapes = escapes(&text);
        let mut warnings = assembly.warnings.clone();
        if escapes.len() >= cutter::MARKED_ESCAPES {
            warnings
                .push(format!("only the first {} escapes are listed and counted", cutter::MARKED_ESCAPES));
        }
        let report = Report {
            prompt: trace.prompt.clone(),
            plan: assembly.plan.clone(),
            trust: assembly.trust.clone(),
            size: sizes.total(),
            counter: sizes.counter.name().to_owned(),
            budget: assembly.budget.clone(),
            prefix: assembly.prefix.clone(),
            blocks,
            others,
            escapes,
            sources: sources::account(trace, assembly),
            marks: marks(&text, &sizes),
            warnings,
        };
        Ok(Explanation { report, text, starts: sizes.starts() })
    }
}

fn escapes(text: &Text) -> Vec<Escape> {
    let escape = |(passage, stretch, origin): (&Passage, &Stretch, &Origin)| {
        Some(Escape {
            was: stretch.was.clone()?,
            now: stretch.of(passage).to_owned(),
            owner: origin.owner.clone(),
            place: passage.place,
            expression: origin.expression.clone(),
        })
    };
    text.stretches().filter_map(escape).collect()
}

fn marks(text: &Text, sizes: &Sizes<'_>) -> Vec<Mark> {
    let (mut marks, mut after) = (Vec::new(), None);
    for (passage, stretches) in &text.passages {
        after = stretches.iter().rev().find_map(|stretch| text.owner(stretch)).or(after);
        marks.extend(passage.cache.clone().map(|lifetime| Mark {
            lifetime,
            after: after.cloned(),
            place: passage.place,
            size: sizes.through(passage.place),
        }));
    }
    marks
}
