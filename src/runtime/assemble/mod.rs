//! Assembles a prompt: a plan, values and a time give messages. No I/O, no clock and no threads.
//!
//! [`AssemblyJob::assemble`] runs these stages in order:
//!
//! 1. `delimiters.rs` checks a conversation's state against delimiters that a reload has added.
//! 2. `expand.rs` evaluates conditions and loops into the tree of `tree.rs`, with `tools.rs`, `tools_from.rs`
//!    and `history/`.
//! 3. `render.rs` renders each section as expansion reaches it: `context.rs` runs its templates, `print.rs` escapes
//!    the values, `fit_body.rs` frames, guards and clips the text, and `render_cache.rs` caches the result.
//! 4. `layout.rs` joins the tree into a flat list, and `budget.rs` repeats that with more cuts until the prompt fits.
//! 5. `build.rs` turns the list into messages through `writer.rs`, and records each byte's origin (`origins.rs`).
//! 6. In a conversation, `freeze.rs` records frozen blocks, and `extend/` makes the request extend the previous
//!    request, or stops to have a summary made (`summarize.rs`).
//! 7. `thinking.rs` applies the model's `stale-thinking` setting.
//!
//! Before any cut, `exposure.rs` takes from the tree what a review of the model's calls will need.

mod block_reports;
mod budget;
mod build;
mod context;
mod delimiters;
mod expand;
mod exposure;
mod extend;
mod fit_body;
mod framework_tools;
mod freeze;
mod history;
mod layout;
mod loose_text;
mod measure;
pub(crate) mod origins;
mod print;
mod program;
mod render;
mod render_cache;
mod schema_guard;
mod spare_marks;
mod summarize;
mod thinking;
mod tools;
mod tools_from;
mod tree;
mod usage_scale;
mod version;
mod warnings;
mod writer;

pub(crate) use measure::tool_size;
pub(crate) use print::DriverSegment;
pub(crate) use program::{LiveSource, Program, ReachableValues};
pub(crate) use summarize::{SummaryRequest, SummarySlot};

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::plan::{Api, Model, Prompt};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{ConversationState, Transcript};
use crate::runtime::error::Error;
use crate::runtime::framework::FrameworkTarget;
use crate::runtime::message::Tool;
use crate::runtime::providers::{ModelProfile, PromptCacheRules};
use crate::runtime::signing::SigningKeys;
use crate::runtime::template::Value;
use budget::{FittedPrompt, HistoryFit};
use build::Draft;
use delimiters::check_state;
use expand::{ExpandMode, Expander};
use history::{SentHistory, Trim};
use origins::OriginMap;

/// The resolved value of an input or a source.
#[derive(Clone, Debug)]
pub(crate) enum KnownValue {
    Value(Value),
    /// The source failed with `on-error=omit`, so everything that reads it is omitted too.
    Omitted,
}

/// The inputs of one assembly.
#[derive(Clone, Copy)]
pub(crate) struct AssemblyJob<'a> {
    pub program: &'a Program,
    pub name: &'a str,
    pub prompt: &'a Prompt,
    /// The name of the model that the request is for.
    pub model: Option<&'a str>,
    /// The step of an agent framework that the request is for, whose model stands in for the declared one.
    pub framework: Option<&'a FrameworkTarget<'a>>,
    pub signing_keys: &'a SigningKeys,
    /// The JSON Schema of the answer.
    pub output: Option<&'a Json>,
    /// Looks up an input or a source, giving `None` until it is resolved. A value must not change once given.
    pub values: &'a (dyn Fn(&str) -> Option<KnownValue> + Sync),
    /// Whether a resolved value is degraded: stale, or a stand-in for a failure.
    pub is_degraded: &'a (dyn Fn(&str) -> bool + Sync),
    pub now: &'a Value,
    pub host_tools: &'a [Tool],
    pub count_tokens: &'a (dyn Fn(&str) -> Result<usize, Error> + Sync),
    pub conversation: Option<&'a Transcript>,
    /// The provider's count of the conversation's last request, if its usage has been recorded.
    pub recorded_tokens: Option<u64>,
    pub summary: SummarySlot<'a>,
    /// Whether the origin map gets a note on each piece of each template.
    pub is_detailed: bool,
}

/// The reason why an assembly was not made.
pub(crate) enum AssemblyStop {
    /// A value is missing. [`AssemblyJob::needs`] names them all.
    Missing,
    /// The job must be given this summary, or be told that there is none.
    NeedsSummary(Box<SummaryRequest>),
    Failed(Error),
}

impl From<Error> for AssemblyStop {
    fn from(error: Error) -> AssemblyStop {
        AssemblyStop::Failed(error)
    }
}

/// The values that a prompt still needs.
#[derive(Debug, Default)]
pub(crate) struct MissingValues {
    /// The names, sorted so that the error is deterministic when two sources fail at once.
    pub names: BTreeSet<String>,
    /// Whether a missing value decides what else is on, so that more may be missing once it arrives.
    pub may_grow: bool,
}

impl<'a> AssemblyJob<'a> {
    fn model(self) -> Option<&'a Model> {
        self.framework.map(|framework| &framework.model).or_else(|| self.program.plan.models.get(self.model?))
    }

    fn profile(self) -> &'a ModelProfile {
        self.framework.map_or_else(|| self.program.profile(self.model), |framework| &framework.profile)
    }

    /// The provider and its name for the model.
    fn model_identity(self) -> String {
        let parts = self.model().map(|model| [model.api.map(Api::name), model.id.as_deref()]);
        parts.into_iter().flatten().flatten().collect::<Vec<_>>().join(" ")
    }

    fn cache_rules(self) -> PromptCacheRules {
        let undeclared = Model::default();
        let model = self.model().unwrap_or(&undeclared);
        PromptCacheRules::of(model.api, model, true)
    }

    /// Finds the values that are still missing. A block that is off needs none.
    pub fn needs(self) -> Result<MissingValues, Error> {
        let last = self.conversation.map(|last| check_state(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        let mut expander = Expander::new(job, ExpandMode::FindMissing);
        expander.prompt()?;
        Ok(expander.context.needs)
    }

    pub fn assemble(self) -> Result<(Assembly, OriginMap), AssemblyStop> {
        let last = self.conversation.map(|last| check_state(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        let mut expander = Expander::new(job, ExpandMode::Render);
        let render_cache = self.program.render_caches.get(self.name);
        expander.renders = render_cache.map(|cache| cache.take(self.model, self.model())).unwrap_or_default();
        expander.block_reports.reserve(expander.renders.len());
        let items = expander.prompt();
        let is_complete = expander.context.needs.names.is_empty();
        if let Some(render_cache) = render_cache {
            render_cache.put_back(expander.renders, is_complete);
        }
        if !is_complete {
            return Err(AssemblyStop::Missing);
        }
        let items = items?;
        let review_context = exposure::survey(job, &items, expander.choices)?;
        let fitted = budget::fit(job, &items, (expander.instances, expander.histories))?;
        let mut draft = Draft::new(&fitted, expander.block_reports);
        let mut transcript = None;
        if let Some(last) = &last {
            let frozen = job.freeze(&last.transcript, expander.freezes.rerendered, &fitted);
            transcript = Some(Transcript { frozen, ..extend::advance(job, &fitted, last, &mut draft)? });
        } else {
            let summary =
                SummarySlot::Unavailable("a summary is kept in a conversation state, and none was given");
            if let HistoryFit::Trims(trims, warning) = fitted.trims(AssemblyJob { summary, ..job }, false)? {
                draft.cut_warnings.extend(warning);
                let writer = draft.write(&fitted.pieces, &trims)?;
                job.finish_fresh(&fitted, &trims, writer, &mut draft)?;
            }
        }

        let Draft { mut assembly, origins, cut_warnings, .. } = draft;
        assembly.edit_warnings = warnings::of_cuts(job, cut_warnings, &assembly.edits, transcript.as_mut());
        assembly.warnings.extend_from_slice(&assembly.edit_warnings);
        if let Some(transcript) = &mut transcript {
            transcript.exposure = review_context.exposure.clone();
        }
        assembly.review_context = review_context;
        assembly.warnings.extend(self.framework.and_then(|framework| framework.warning.clone()));
        let key = self.signing_keys.current();
        assembly.state = transcript.map(|transcript| ConversationState::new(transcript, key));
        if let Some(key) = key {
            assembly.durable.iter_mut().for_each(|message| key.sign_message(message));
        }
        assembly.output = self.output.cloned();
        assembly.tool_choice.clone_from(&self.prompt.tool_choice);
        assembly.model_name = self.model.map(str::to_owned);
        assembly.model = self
            .model()
            .map(|model| (self.model.or(model.id.as_deref()).unwrap_or_default().to_owned(), model.clone()));
        assembly.version =
            self.program.versions.of(&self.program.plan, self.name, self.model, &expander.rollouts);
        assembly.plan.clone_from(&self.program.hash);
        thinking::check(&mut assembly, self.profile())?;
        Ok((assembly, origins))
    }

    /// Completes a request that extends no other. Returns its size before any correction, if there is a budget.
    fn finish_fresh(
        self,
        fitted: &FittedPrompt<'_, 'a>,
        trims: &[Trim],
        writer: writer::MessageWriter,
        draft: &mut Draft,
    ) -> Result<Option<usize>, Error> {
        let sent: Vec<_> =
            fitted.histories.iter().zip(trims).map(|(replay, trim)| SentHistory::of(replay, trim)).collect();
        let size =
            fitted.budget.map(|budget| fitted.size(trims, budget.room.unit, usize::MAX)).transpose()?;
        draft.assembly.budget =
            fitted.budget.zip(size).map(|(budget, size)| budget.report(self, size, &sent));
        draft.finish(self, writer, &sent)?;
        Ok(size)
    }
}
