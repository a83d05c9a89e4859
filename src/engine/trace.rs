//! The provenance that the engine attaches to an assembly, for the ledger and for `explain`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sources::{RequestValues, SourceTimes};
use crate::plan::{Node, NodeId, Prompt, Section};
use crate::runtime::assemble::origins::OriginMap;
use crate::runtime::assemble::{AssemblyJob, Program, SummarySlot};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::signing::SigningKeys;
use crate::runtime::template::Value;

/// The plan, values and time that an assembly was made from.
pub(crate) struct AssemblyTrace {
    pub program: Arc<Program>,
    pub prompt: String,
    /// The prompt with the model that the call chose, if that is not its own.
    pub rerouted: Option<Prompt>,
    /// The inputs, and the sources that were needed.
    pub values: RequestValues,
    pub now: Value,
    pub origins: OriginMap,
    /// The age and fetch time of each source. Empty unless the assembly is detailed.
    pub times: BTreeMap<String, SourceTimes>,
    pub stamp: RunStamp,
}

/// The time of an assembly, and the ids of its run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunStamp {
    pub at: u64,
    pub run: Arc<str>,
    pub trace_id: Option<Arc<str>>,
}

impl AssemblyTrace {
    /// The prompt as it was assembled.
    pub fn assembled_prompt(&self) -> Result<&Prompt, Error> {
        self.rerouted.as_ref().map_or_else(|| self.program.prompt(&self.prompt), Ok)
    }

    pub fn section(&self, id: NodeId) -> Option<&Section> {
        match self.program.node(id) {
            Ok(Node::Section(section)) => Some(section),
            _ => None,
        }
    }

    /// A job that can only measure messages, as the budget of `prompt` does.
    pub fn measuring_job<'a>(
        &'a self,
        prompt: &'a Prompt,
        count_tokens: &'a (dyn Fn(&str) -> Result<usize, Error> + Sync),
    ) -> AssemblyJob<'a> {
        AssemblyJob {
            is_degraded: &|_| false,
            program: &self.program,
            name: &self.prompt,
            prompt,
            model: None,
            framework: None,
            signing_keys: SigningKeys::NONE,
            output: None,
            recorded_tokens: None,
            summary: SummarySlot::Open,
            values: &|_| None,
            now: &self.now,
            host_tools: &[],
            count_tokens,
            conversation: None,
            is_detailed: false,
        }
    }
}

impl Assembly {
    /// The assembly's trace, if an engine made the assembly.
    pub(crate) fn trace(&self) -> Option<&AssemblyTrace> {
        self.provenance.as_ref()?.downcast_ref()
    }

    /// Whether the project declares a tool of this name, on offer or not.
    pub fn declares_tool(&self, name: &str) -> bool {
        self.trace().is_some_and(|trace| trace.program.plan.declares_tool(name))
    }
}
