//! An account of one assembly, for `explain` and the inspector.
//!
//! `passages` flattens the request into a list of texts. `attribution` cuts each passage into stretches, which are
//! ranges of bytes with one origin. The rest of the report is derived from the stretches.

mod attribution;
mod blame;
mod blocks;
mod difference;
mod escapes;
mod history;
mod human;
mod node_tree;
mod passages;
mod reasons;
mod sizes;
mod stretches;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value as Json, json};

use self::attribution::MAX_ESCAPES;
use self::blocks::{OwnerSize, ReportedBlock};
pub(crate) use self::difference::{EarlierRequest, FirstDifference};
use self::node_tree::NodeTree;
pub(crate) use self::passages::{Passage, RequestPlace};
use self::sizes::{RequestSizes, TextSize};
pub(crate) use self::stretches::{AttributedText, OwnerKind, Stretch, TextOrigin, TextOwner};
use crate::compiler::check::DebugInfo;
use crate::engine::sources::SourceTimes;
use crate::engine::token_counters::TokenCounters;
use crate::runtime::assembly::{Assembly, BudgetReport, SourceReport};
use crate::runtime::conversation::PrefixReport;
use crate::runtime::edits::Edit;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::refresh;

pub(crate) struct Explanation {
    pub report: ExplainReport,
    pub text: AttributedText,
    /// The byte offset in the request of each tool and message part.
    starts: BTreeMap<RequestPlace, usize>,
}

/// The output of `explain --format json`, apart from the request itself.
#[derive(Serialize)]
pub(crate) struct ExplainReport {
    prompt: String,
    plan: String,
    trust: String,
    #[serde(flatten)]
    size: TextSize,
    counter: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    budget: Option<BudgetReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<PrefixReport>,
    blocks: Vec<ReportedBlock>,
    /// The text outside all blocks: tools, histories, attachments and the messages' own text.
    others: Vec<OwnerSize>,
    escapes: Vec<ReportedEscape>,
    edits: Vec<Edit>,
    sources: Vec<ReportedSource>,
    marks: Vec<ReportedMark>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ReportedEscape {
    #[serde(flatten)]
    owner: Option<TextOwner>,
    #[serde(flatten)]
    place: RequestPlace,
    expression: Option<String>,
    was: String,
    now: String,
}

#[derive(Serialize)]
struct ReportedSource {
    #[serde(flatten)]
    report: SourceReport,
    #[serde(flatten)]
    times: SourceTimes,
    refresh: String,
}

#[derive(Serialize)]
struct ReportedMark {
    lifetime: String,
    after: Option<TextOwner>,
    #[serde(flatten)]
    place: RequestPlace,
    /// The size of the prefix that the mark caches.
    #[serde(flatten)]
    size: TextSize,
}

/// The part of an assembly's JSON that is sent to a model.
pub(crate) fn request(assembly: &Assembly) -> Json {
    json!({"tools": assembly.tools, "messages": assembly.messages})
}

impl Explanation {
    /// `assembly` must be detailed, and `debug_info` must belong to its plan.
    pub fn new(
        assembly: &Assembly,
        counters: &TokenCounters,
        debug_info: Option<&DebugInfo>,
    ) -> Result<Self, Error> {
        let trace = assembly.trace();
        let trace = trace.ok_or_else(|| Error::new(ErrorKind::Setup, "the assembly has no trace"))?;
        let tree = NodeTree::new(trace, debug_info)?;
        let text = AttributedText::new(&tree, passages::of_request(&request(assembly)));
        let sizes = RequestSizes::new(&tree, assembly, counters)?;
        let (blocks, others) = blocks::summarize(&tree, assembly, &text, &sizes)?;
        let escapes = escapes(&text);
        let mut warnings = assembly.warnings.clone();
        if escapes.len() >= MAX_ESCAPES {
            warnings.push(format!("only the first {MAX_ESCAPES} escapes are listed and counted"));
        }
        let rule = |source| refresh::rule(source, None);
        let sources = assembly.sources.iter().map(|report| ReportedSource {
            report: report.clone(),
            times: trace.times.get(&report.name).copied().unwrap_or_default(),
            refresh: trace.program.plan.sources.get(&report.name).map(rule).unwrap_or_default(),
        });
        let report = ExplainReport {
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
            edits: assembly.edits.clone(),
            sources: sources.collect(),
            marks: marks(&text, &sizes),
            warnings,
        };
        Ok(Explanation { report, text, starts: sizes.starts() })
    }
}

fn escapes(text: &AttributedText) -> Vec<ReportedEscape> {
    let escape = |(passage, stretch, origin): (&Passage, &Stretch, &TextOrigin)| {
        Some(ReportedEscape {
            was: stretch.was.clone()?,
            now: stretch.of(passage).to_owned(),
            owner: origin.owner.clone(),
            place: passage.place,
            expression: origin.expression.clone(),
        })
    };
    text.stretches().filter_map(escape).collect()
}

fn marks(text: &AttributedText, sizes: &RequestSizes<'_>) -> Vec<ReportedMark> {
    let mut marks = Vec::new();
    let mut after = None;
    for (passage, stretches) in &text.passages {
        let owner = |stretch: &Stretch| text.origins.get_index(stretch.origin)?.owner.as_ref();
        after = stretches.iter().rev().find_map(owner).or(after);
        marks.extend(passage.cache.clone().map(|lifetime| ReportedMark {
            lifetime,
            after: after.cloned(),
            place: passage.place,
            size: sizes.through(passage.place),
        }));
    }
    marks
}
