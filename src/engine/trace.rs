//! What the engine keeps with an assembly, for the ledger and for `explain`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sources::{RequestValues, SourceTimes};
use crate::plan::{Node, NodeId, Section};
use crate::runtime::assemble::Program;
use crate::runtime::assemble::outline::Outline;
use crate::runtime::assembly::Assembly;
use crate::runtime::template::Value;

/// What an assembly was made from.
pub(crate) struct Trace {
    pub program: Arc<Program>,
    pub prompt: String,
    /// The inputs, and the sources that were needed.
    pub values: RequestValues,
    pub now: Value,
    pub outline: Outline,
    /// In a detailed assembly, by source.
    pub times: BTreeMap<String, SourceTimes>,
    pub stamp: RunStamp,
}

/// When an assembly was made, and in which run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunStamp {
    pub at: u64,
    pub run: Arc<str>,
    pub trace_id: Option<Arc<str>>,
}

impl Trace {
    pub fn section(&self, id: NodeId) -> Option<&Section> {
        match self.program.node(id) {
            Ok(Node::Section(section)) => Some(section),
            _ => None,
        }
    }
}

impl Assembly {
    /// None if no engine made it.
    pub(crate) fn trace(&self) -> Option<&Trace> {
        self.provenance.as_ref()?.downcast_ref()
    }
}
