//! Evaluates templates: resolves the names that they read, and records the values that are missing.

use smallvec::SmallVec;

use super::expand::{ExpandMode, Expander};
use super::print::{RenderedText, TextWriter};
use super::program::damaged;
use super::{AssemblyJob, KnownValue, MissingValues};
use crate::plan::{EscapePolicy, NodeId, TemplateId};
use crate::runtime::error::Error;
use crate::runtime::limits::ASSEMBLY_STEPS;
use crate::runtime::template::Value;

pub(super) enum EvalStop {
    /// A value is missing, and has been added to [`EvalContext::needs`].
    Missing,
    Omitted,
    Failed(Error),
}

impl From<Error> for EvalStop {
    fn from(error: Error) -> EvalStop {
        EvalStop::Failed(error)
    }
}

/// The values of the names that templates read. There are seldom many.
pub(super) type ReadValues = SmallVec<[Value; 2]>;

/// The binding of a param, or of the item of an `each`.
pub(super) enum Binding {
    /// An expression evaluated at its first read, so that a block which is off fetches nothing for its params.
    Lazy(TemplateId),
    Bound {
        value: Value,
        /// Whether the value was computed from a degraded value.
        is_degraded: bool,
    },
}

pub(super) struct EvalContext<'a> {
    pub job: AssemblyJob<'a>,
    pub bindings: Vec<(&'a str, Binding)>,
    pub needs: MissingValues,
    /// The names of the tools on offer, and whether a degraded value decided them.
    tools: Option<(Value, bool)>,
    /// The number of reads of degraded values so far. Counted only in a conversation.
    pub degraded_reads: usize,
    /// The number of `when`s that have been true so far.
    pub true_conditions: usize,
    may_read_tools: bool,
    pub steps: u64,
    pub writer: TextWriter<'a>,
}

impl<'a> EvalContext<'a> {
    pub fn new(job: AssemblyJob<'a>, mode: ExpandMode) -> Self {
        EvalContext {
            job,
            bindings: Vec::new(),
            needs: MissingValues::default(),
            tools: None,
            degraded_reads: 0,
            true_conditions: 0,
            may_read_tools: mode != ExpandMode::ToolNames,
            steps: 0,
            writer: TextWriter::new(job),
        }
    }

    /// Resolves every name that a section's own templates read, so that missing values are fetched concurrently.
    pub fn require(&mut self, section: NodeId) -> Result<ReadValues, EvalStop> {
        self.readable_values(self.job.program.reads(section))
    }

    /// Like [`Self::require`], for any templates.
    pub fn require_all(&mut self, templates: impl IntoIterator<Item = TemplateId>) -> Result<(), EvalStop> {
        let mut reads = Vec::new();
        for id in templates {
            reads.extend(&self.job.program.template(id)?.reads);
        }
        self.readable_values(reads).map(drop)
    }

    fn readable_values(
        &mut self,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<ReadValues, EvalStop> {
        let (may_read_tools, program) = (self.may_read_tools, self.job.program);
        self.values(names.into_iter().filter(|name| may_read_tools || !program.plan.is_tool_list(name)))
    }

    fn values(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<ReadValues, EvalStop> {
        let mut values = ReadValues::new();
        let mut is_missing = false;
        for name in names {
            match self.value(name) {
                Ok(value) => values.push(value),
                Err(EvalStop::Missing) => is_missing = true,
                Err(stop) => return Err(stop),
            }
        }
        if is_missing { Err(EvalStop::Missing) } else { Ok(values) }
    }

    fn value(&mut self, name: &str) -> Result<Value, EvalStop> {
        if let Some(index) = self.bindings.iter().rposition(|(slot, _)| *slot == name) {
            return self.read_binding(index);
        }
        let program = self.job.program;
        match program.constant(name) {
            Some(constant) => Ok(constant.clone()),
            None if program.plan.is_clock(name) => Ok(self.job.now.clone()),
            None if program.plan.is_tool_list(name) => self.tools(),
            None if program.plan.is_model_name(name) => Ok(self.job.model.unwrap_or_default().into()),
            None => self.live_value(name),
        }
    }

    fn live_value(&mut self, name: &str) -> Result<Value, EvalStop> {
        let Some(known) = (self.job.values)(name) else {
            self.need(name);
            return Err(EvalStop::Missing);
        };
        self.degraded_reads += usize::from(self.job.conversation.is_some() && (self.job.is_degraded)(name));
        match known {
            KnownValue::Value(value) => Ok(value),
            KnownValue::Omitted => Err(EvalStop::Omitted),
        }
    }

    fn need(&mut self, name: &str) {
        if !self.needs.names.contains(name) {
            self.needs.names.insert(name.to_owned());
        }
    }

    fn read_binding(&mut self, index: usize) -> Result<Value, EvalStop> {
        let id = match self.bindings.get(index) {
            Some((_, Binding::Bound { value, is_degraded })) => {
                self.degraded_reads += usize::from(*is_degraded);
                return Ok(value.clone());
            }
            Some((_, Binding::Lazy(id))) => *id,
            None => return Err(damaged("a binding is missing").into()),
        };
        // A param sees only what was bound before it.
        let mut later = self.bindings.split_off(index);
        let degraded_before = self.degraded_reads;
        let value = self.evaluate(id);
        if let (Ok(value), Some((_, slot))) = (&value, later.first_mut()) {
            *slot =
                Binding::Bound { value: value.clone(), is_degraded: self.degraded_reads > degraded_before };
        }
        self.bindings.append(&mut later);
        value
    }

    fn tools(&mut self) -> Result<Value, EvalStop> {
        if !self.may_read_tools {
            return Err(Error::render("`tools` cannot decide which tools are offered").into());
        }
        if self.tools.is_none() {
            let mut finder = Expander::new(self.job, ExpandMode::ToolNames);
            let items = finder.prompt()?;
            finder.context.needs.names.iter().for_each(|name| self.need(name));
            if finder.context.needs.names.is_empty() {
                self.tools = Some((super::tools::names(&items), finder.context.degraded_reads > 0));
            }
        }
        self.needs.may_grow |= self.tools.is_none();
        let (names, is_degraded) = self.tools.clone().ok_or(EvalStop::Missing)?;
        self.degraded_reads += usize::from(is_degraded);
        Ok(names)
    }

    pub fn charge(&mut self, steps: u64) -> Result<(), Error> {
        self.steps += steps;
        if self.steps > ASSEMBLY_STEPS {
            let message =
                format!("the prompt's templates take more than the limit of {ASSEMBLY_STEPS} steps");
            return Err(Error::render(message));
        }
        Ok(())
    }

    pub fn evaluate(&mut self, id: TemplateId) -> Result<Value, EvalStop> {
        let values = self.values(&self.job.program.template(id)?.reads)?;
        let (value, steps) = self.job.program.evaluate(id, &values)?;
        self.charge(steps)?;
        Ok(value)
    }

    /// An expression's value, and the escape policy for the text in it.
    pub fn evaluate_data(&mut self, id: TemplateId) -> Result<(Value, &'a EscapePolicy), EvalStop> {
        Ok((self.evaluate(id)?, self.job.program.escape_policy(id)?))
    }

    /// Evaluates a condition or an `each` list, whose value decides what else is evaluated.
    pub fn decide(&mut self, id: TemplateId) -> Result<Value, EvalStop> {
        let value = self.evaluate(id);
        self.needs.may_grow |= matches!(value, Err(EvalStop::Missing));
        value
    }

    pub fn is_on(&mut self, when: Option<TemplateId>) -> Result<bool, EvalStop> {
        let Some(when) = when else { return Ok(true) };
        let is_on = self.decide(when)?.is_true();
        self.true_conditions += usize::from(is_on);
        Ok(is_on)
    }

    pub fn render(&mut self, id: TemplateId) -> Result<RenderedText, EvalStop> {
        self.render_body(id, false)
    }

    /// With `trims`, drops blank lines before the text and white space after it.
    pub fn render_body(&mut self, id: TemplateId, trims: bool) -> Result<RenderedText, EvalStop> {
        let values = self.values(&self.job.program.template(id)?.reads)?;
        let (text, steps) = self.writer.render(id, &values, trims)?;
        self.charge(steps)?;
        Ok(text)
    }
}
