//! A plan, values and a time in; messages out. No I/O, no clock and no threads.
//!
//! `expand` evaluates conditions, and has `render` write each block alone. `layout` joins the blocks and can be
//! run again with more of them cut, which is how `budget` fits a prompt. `build` makes the messages. In a
//! conversation, `extend` then turns them into an extension of the last request.

mod block_reports;
mod budget;
mod build;
mod context;
mod expand;
mod extend;
mod fit;
mod history;
mod hold;
mod layout;
mod measure;
pub(crate) mod outline;
mod print;
mod program;
mod reguard;
mod render;
mod reuse;
mod thinking;
mod tools;
mod tree;
mod writer;

pub(crate) use measure::CountTokens;
pub(crate) use measure::tool_size;
pub(crate) use print::Segment;
pub(crate) use program::{LiveSource, Program, ReachableValues};

use std::collections::BTreeSet;

use crate::plan::{Model, Prompt, json_schema};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::Transcript;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Tool;
use crate::runtime::template::Value;
use expand::{Expander, Mode};
use outline::Outline;
use reguard::{Reguarded, reguard};
use reuse::RenderCache;

/// What is known of an input or a source.
#[derive(Clone, Debug)]
pub(crate) enum KnownValue {
    Value(Value),
    /// It failed with `on-error=omit`, and so does all that reads it.
    Omitted,
}

/// All that one assembly depends on.
#[derive(Clone, Copy)]
pub(crate) struct AssemblyJob<'a> {
    pub program: &'a Program,
    pub name: &'a str,
    pub prompt: &'a Prompt,
    /// The value of an input or a source, if it is at hand. Once given, it must stay the same.
    pub values: &'a (dyn Fn(&str) -> Option<KnownValue> + Sync),
    /// Whether a value that is at hand is stale, or stands in for a failure.
    pub is_degraded: &'a (dyn Fn(&str) -> bool + Sync),
    pub now: &'a Value,
    pub host_tools: &'a [Tool],
    pub count_tokens: CountTokens<'a>,
    pub conversation: Option<&'a Transcript>,
    /// Whether the outline is to have a note on each piece of each template.
    pub is_detailed: bool,
}

/// The values that a prompt still needs.
#[derive(Debug, Default)]
pub(crate) struct Needs {
    /// Sorted, so that of two sources that fail at once, the error always names the same.
    pub names: BTreeSet<String>,
    /// Whether one of them decides what else is on, so that more may be needed once it is there.
    pub may_grow: bool,
}

impl<'a> AssemblyJob<'a> {
    fn model(self) -> Option<&'a Model> {
        self.program.plan.models.get(self.prompt.model.as_ref()?)
    }

    /// Only blocks that are on need anything.
    pub fn needs(self) -> Result<Needs, Error> {
        let last = self.conversation.map(|last| reguard(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        let mut expander = Expander::new(job, Mode::Survey);
        expander.prompt()?;
        Ok(expander.context.needs)
    }

    /// Assembles the prompt. Gives nothing as soon as a value is missing; [`AssemblyJob::needs`] then names them all.
    pub fn assemble(self) -> Result<Option<(Assembly, Outline)>, Error> {
        let last = self.conversation.map(|last| reguard(self.program, last));
        let job = AssemblyJob { conversation: last.as_ref().map(|last| &*last.transcript), ..self };
        job.assemble_after(last.as_ref())
    }

    fn assemble_after(self, last: Option<&Reguarded<'_>>) -> Result<Option<(Assembly, Outline)>, Error> {
        let (mut expander, render_cache) =
            (Expander::new(self, Mode::Render), self.program.render_caches.get(self.name));
        expander.renders = render_cache.map(RenderCache::take).unwrap_or_default();
        expander.block_reports.reserve(expander.renders.len());
        let items = expander.prompt();
        let is_complete = expander.context.needs.names.is_empty();
        render_cache.into_iter().for_each(|render_cache| {
            render_cache.put_back(std::mem::take(&mut expander.renders), is_complete)
        });
        if !is_complete {
            return Ok(None);
        }
        let items = items?;
        let fitted = budget::fit(self, &items, expander.instances)?;
        let (mut assembly, mut outline) = build::build(self, &fitted, expander.block_reports)?;
        if let Some(last) = last {
            let held = self.hold(&last.transcript, expander.holds.renewed, &fitted);
            extend::advance(self, &fitted, (last, held), (&mut assembly, &mut outline))?;
        }

        let plan = &self.program.plan;
        let output = self.prompt.output.as_ref().map(|ty| json_schema(ty, &plan.types)).transpose();
        assembly.output = output.map_err(|cause| Error::new(ErrorKind::Plan, cause))?;
        assembly.model = self.prompt.model.clone().zip(self.model().cloned());
        assembly.plan.clone_from(&self.program.hash);
        thinking::check(&mut assembly)?;
        Ok(Some((assembly, outline)))
    }
}
