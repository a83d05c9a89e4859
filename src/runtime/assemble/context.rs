//! Finds the values that templates read, and notes those that are not there yet.

use smallvec::SmallVec;

use super::expand::{Expander, Mode};
use super::print::Rendered;
use super::{AssemblyJob, KnownValue, Needs};
use crate::plan::{EscapePolicy, NOW, NodeId, TOOLS, TemplateId};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::limits::ASSEMBLY_STEPS;
use crate::runtime::template::{EmittedPiece, Value};

/// Why something cannot be evaluated.
pub(super) enum Halt {
    /// A value is not there yet, and has been asked for.
    Waiting,
    Omitted,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

/// The values that some templates read. There are seldom many.
pub(super) type Reads = SmallVec<[Value; 2]>;

/// A param or an item.
pub(super) enum Slot {
    /// Not evaluated until it is read, so that a block which is off fetches nothing for its params.
    Unread(TemplateId),
    Filled {
        value: Value,
        /// Whether it was made from a stale value, or from one that stands in for a failure.
        is_degraded: bool,
    },
}

pub(super) struct Context<'a> {
    pub job: AssemblyJob<'a>,
    pub slots: Vec<(&'a str, Slot)>,
    pub needs: Needs,
    /// The names of the tools on offer, and whether a degraded value decided them.
    tools: Option<(Value, bool)>,
    /// How often a stale value, or one that stands in for a failure, has been read in a conversation.
    pub degraded_reads: usize,
    may_read_tools: bool,
    pub steps: u64,
    /// Room for what a template puts out.
    emitted: Vec<EmittedPiece>,
}

impl<'a> Context<'a> {
    pub fn new(job: AssemblyJob<'a>, mode: Mode) -> Self {
        let may_read_tools = mode != Mode::ToolNames;
        let (slots, needs, emitted) = Default::default();
        Context { job, slots, needs, tools: None, degraded_reads: 0, may_read_tools, steps: 0, emitted }
    }

    /// Asks at once for all that a section's own templates read, so that it is fetched side by side.
    pub fn require(&mut self, section: NodeId) -> Result<Reads, Halt> {
        self.readable(self.job.program.reads(section))
    }

    /// The same, for any templates.
    pub fn require_all(&mut self, templates: impl IntoIterator<Item = TemplateId>) -> Result<(), Halt> {
        let mut reads = Vec::new();
        for id in templates {
            reads.extend(&self.job.program.template(id)?.reads);
        }
        self.readable(reads).map(drop)
    }

    fn readable(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<Reads, Halt> {
        let may_read_tools = self.may_read_tools;
        self.values(names.into_iter().filter(|name| may_read_tools || *name != TOOLS))
    }

    fn values(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<Reads, Halt> {
        let (mut values, mut waiting) = (Reads::new(), false);
        for name in names {
            match self.value(name) {
                Ok(value) => values.push(value),
                Err(Halt::Waiting) => waiting = true,
                Err(halt) => return Err(halt),
            }
        }
        if waiting { Err(Halt::Waiting) } else { Ok(values) }
    }

    fn value(&mut self, name: &str) -> Result<Value, Halt> {
        if let Some(index) = self.slots.iter().rposition(|(slot, _)| *slot == name) {
            return self.slot(index);
        }
        match (name, self.job.program.constant(name)) {
            (NOW, _) => Ok(self.job.now.clone()),
            (TOOLS, _) => self.tools(),
            (_, Some(constant)) => Ok(constant.clone()),
            (_, None) => self.live_value(name),
        }
    }

    fn live_value(&mut self, name: &str) -> Result<Value, Halt> {
        let Some(known) = (self.job.values)(name) else {
            self.need(name);
            return Err(Halt::Waiting);
        };
        self.degraded_reads += usize::from(self.job.conversation.is_some() && (self.job.is_degraded)(name));
        match known {
            KnownValue::Value(value) => Ok(value),
            KnownValue::Omitted => Err(Halt::Omitted),
        }
    }

    fn need(&mut self, name: &str) {
        if !self.needs.names.contains(name) {
            self.needs.names.insert(name.to_owned());
        }
    }

    fn slot(&mut self, index: usize) -> Result<Value, Halt> {
        let id = match self.slots.get(index) {
            Some((_, Slot::Filled { value, is_degraded })) => {
                self.degraded_reads += usize::from(*is_degraded);
                return Ok(value.clone());
            }
            Some((_, Slot::Unread(id))) => *id,
            None => return Ok(Value::from(())),
        };
        // A param sees only what was bound before it.
        let mut later = self.slots.split_off(index);
        let degraded_before = self.degraded_reads;
        let value = self.evaluate(id);
        if let (Ok(value), Some((_, slot))) = (&value, later.first_mut()) {
            *slot = Slot::Filled { value: value.clone(), is_degraded: self.degraded_reads > degraded_before };
        }
        self.slots.append(&mut later);
        value
    }

    fn tools(&mut self) -> Result<Value, Halt> {
        if !self.may_read_tools {
            return Err(Error::new(ErrorKind::Render, "`tools` cannot decide which tools are offered").into());
        }
        if self.tools.is_none() {
            let mut finder = Expander::new(self.job, Mode::ToolNames);
            let items = finder.prompt()?;
            finder.context.needs.names.iter().for_each(|name| self.need(name));
            if finder.context.needs.names.is_empty() {
                self.tools = Some((super::tools::names(&items), finder.context.degraded_reads > 0));
            }
        }
        self.needs.may_grow |= self.tools.is_none();
        let (names, is_degraded) = self.tools.clone().ok_or(Halt::Waiting)?;
        self.degraded_reads += usize::from(is_degraded);
        Ok(names)
    }

    pub fn charge(&mut self, steps: u64) -> Result<(), Error> {
        self.steps += steps;
        if self.steps > ASSEMBLY_STEPS {
            let message =
                format!("the prompt's templates take more than the limit of {ASSEMBLY_STEPS} steps");
            return Err(Error::new(ErrorKind::Render, message));
        }
        Ok(())
    }

    pub fn evaluate(&mut self, id: TemplateId) -> Result<Value, Halt> {
        let values = self.values(&self.job.program.template(id)?.reads)?;
        let (value, steps) = self.job.program.evaluate(id, &values)?;
        self.charge(steps)?;
        Ok(value)
    }

    /// An expression's value, and how the text in it is to be treated.
    pub fn evaluate_data(&mut self, id: TemplateId) -> Result<(Value, &'a EscapePolicy), Halt> {
        Ok((self.evaluate(id)?, self.job.program.escape_policy(id)?))
    }

    /// Evaluates something that decides what else is evaluated.
    pub fn decide(&mut self, id: TemplateId) -> Result<Value, Halt> {
        let value = self.evaluate(id);
        self.needs.may_grow |= matches!(value, Err(Halt::Waiting));
        value
    }

    pub fn is_on(&mut self, when: Option<TemplateId>) -> Result<bool, Halt> {
        when.map_or(Ok(true), |when| Ok(self.decide(when)?.is_true()))
    }

    pub fn render(&mut self, id: TemplateId) -> Result<Rendered, Halt> {
        let values = self.values(&self.job.program.template(id)?.reads)?;
        let steps = self.job.program.run(id, &values, &mut self.emitted)?;
        self.charge(steps)?;
        Ok(self.job.program.print(id, &self.emitted, self.job.is_detailed)?)
    }
}
