//! Assembles a prompt: a plan, values and a time give messages. No I/O, no clock and no threads.
//!
//! [`AssemblyJob::assemble`] runs these stages in order:
//!
//! 1. `delimiters.rs` checks a conversation's state against delimiters that a reload has added.
//! 2. `expand.rs` evaluates conditions and loops into the tree of `tree.rs`, with `tools.rs` and `history.rs`.
//! 3. `render.rs` renders each section as expansion reaches it: `context.rs` runs its templates, `print.rs` escapes
//!    the values, `fit_body.rs` frames, guards and clips the text, and `render_cache.rs` caches the result.
//! 4. `layout.rs` joins the tree into a flat list, and `budget.rs` repeats that with more cuts until the prompt fits.
//! 5. `build.rs` turns the list into messages through `writer.rs`, and records each byte's origin (`origins.rs`).
//! 6. In a conversation, `freeze.rs` records frozen blocks, and `extend/` makes the request extend the previous request.
//! 7. `thinking.rs` applies the model's `stale-thinking` setting.

mod block_reports;
mod budget;
mod build;
mod context;
mod delimiters;
mod expand;
mod extend;
mod fit_body;
mod freeze;
mod history;
mod layout;
mod measure;
pub(crate) mod origins;
mod print;
mod program;
mod render;
mod render_cache;
mod thinking;
mod tools;
mod tree;
mod writer;

pub(crate) use measure::tool_size;
pub(crate) use print::DriverSegment;
pub(crate) use program::{LiveSource, Program, ReachableValues};

use std::collections::BTreeSet;

use crate::plan::{Model, Prompt, json_schema};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::Transcript;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Tool;
use crate::runtime::template::Value;
use delimiters::check_state;
use expand::{ExpandMode, Expander};
use origins::OriginMap;
use render_cache::RenderCache;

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
    /// Looks up an input or a source, giving `None` until it is resolved. A value must not change once given.
    pub values: &'a (dyn Fn(&str) -> Option<KnownValue> + Sync),
    /// Whether a resolved value is degraded: stale, or a stand-in for a failure.
    pub is_degraded: &'a (dyn Fn(&str) -> bool + Sync),
    pub now: &'a Value,
    pub host_tools: &'a [Tool],
    pub count_tokens: &'a (dyn Fn(&str) -> Result<usize, Error> + Sync),
    pub conversation: Option<&'a Transcript>,
    /// Whether the origin map gets a note on each piece of each template.
    pub is_detailed: bool,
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
        self.program.plan.models.get(self.prompt.model.as_ref()?)
    }

    /// Finds the values that are still missing. A block that is off needs none.
    pub fn needs(self) -> Result<MissingValues, Error> {
        let last = self.conversation.map(|last| check_state(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        let mut expander = Expander::new(job, ExpandMode::FindMissing);
        expander.prompt()?;
        Ok(expander.context.needs)
    }

    /// Assembles the prompt. Returns `None` at the first missing value; [`Self::needs`] then names them all.
    pub fn assemble(self) -> Result<Option<(Assembly, OriginMap)>, Error> {
        let last = self.conversation.map(|last| check_state(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        let mut expander = Expander::new(job, ExpandMode::Render);
        let render_cache = self.program.render_caches.get(self.name);
        expander.renders = render_cache.map(RenderCache::take).unwrap_or_default();
        expander.block_reports.reserve(expander.renders.len());
        let items = expander.prompt();
        let is_complete = expander.context.needs.names.is_empty();
        if let Some(render_cache) = render_cache {
            render_cache.put_back(expander.renders, is_complete);
        }
        if !is_complete {
            return Ok(None);
        }
        let items = items?;
        let fitted = budget::fit(job, &items, expander.instances)?;
        let (mut assembly, mut origins) = build::build(job, &fitted, expander.block_reports)?;
        if let Some(last) = &last {
            let frozen = job.freeze(&last.transcript, expander.freezes.rerendered, &fitted);
            extend::advance(job, &fitted, (last, frozen), (&mut assembly, &mut origins))?;
        }

        let plan = &self.program.plan;
        let output = self.prompt.output.as_ref().map(|ty| json_schema(ty, &plan.types)).transpose();
        assembly.output = output.map_err(|cause| Error::new(ErrorKind::Plan, cause))?;
        assembly.model = self.prompt.model.clone().zip(self.model().cloned());
        assembly.plan.clone_from(&self.program.hash);
        thinking::check(&mut assembly)?;
        Ok(Some((assembly, origins)))
    }
}
