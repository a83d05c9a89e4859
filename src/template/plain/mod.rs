//! Runs plain templates directly: those that only print, test and loop over names, fields and filters of those.
//!
//! Most blocks are such, and minijinja's machine costs more than all their work. What they put out is the same.

mod parse;

use std::borrow::Cow;

use minijinja::{Environment, State, Value};
use smallvec::SmallVec;

use super::filters::{Implementation, cost};
use super::machine::Put;
use super::value::{Record, ValueExt};
use crate::limits::{TEMPLATE_PIECES, TEMPLATE_STEPS};

pub(super) struct Plain(Vec<Step>);

enum Step {
    Text(usize),
    Print(usize, Expr),
    If(Expr, Vec<Step>, Vec<Step>),
    For(Expr, Vec<Step>),
}

struct Expr {
    start: Start,
    fields: Vec<String>,
}

enum Start {
    /// By its place among the template's reads.
    Read(usize),
    /// The item of a loop, by how many loops lie between.
    Item(usize),
    Literal(Value),
    /// With its subject first.
    Filter(Implementation, Vec<Expr>),
}

/// Why a run was given up. minijinja then runs the template, and has the last word.
pub(super) struct Unsure;

/// The items of the loops around a step, from the innermost.
struct Loop<'v> {
    item: &'v Value,
    outer: Option<&'v Loop<'v>>,
}

impl Plain {
    /// Returns the steps that it took.
    pub fn run(
        &self,
        environment: &Environment<'_>,
        reads: &[Value],
        puts: &mut Vec<Put>,
    ) -> Result<u64, Unsure> {
        let mut run = Run { environment, state: None, reads, puts, steps: 0 };
        run.all(&self.0, None)?;
        let of_filters = run.state.and_then(|state| state.fuel_levels()).map_or(0, |(used, _)| used);
        Some(run.steps + of_filters).filter(|steps| *steps <= TEMPLATE_STEPS).ok_or(Unsure)
    }
}

struct Run<'r> {
    environment: &'r Environment<'r>,
    /// Counts the steps of filters, from the first that is called.
    state: Option<State<'r, 'r>>,
    reads: &'r [Value],
    puts: &'r mut Vec<Put>,
    steps: u64,
}

impl<'r> Run<'r> {
    fn all(&mut self, steps: &'r [Step], around: Option<&Loop<'_>>) -> Result<(), Unsure> {
        self.steps += 2 * steps.len() as u64 + 1;
        if self.steps > TEMPLATE_STEPS || self.puts.len() > TEMPLATE_PIECES {
            return Err(Unsure);
        }
        for step in steps {
            match step {
                Step::Text(piece) => self.puts.push((*piece, Value::UNDEFINED)),
                Step::Print(piece, expr) => {
                    let value = self.value(expr, around)?.into_owned();
                    self.steps += cost(&value);
                    self.puts.push((*piece, value));
                }
                Step::If(condition, then, otherwise) => {
                    let holds = self.value(condition, around)?.is_true();
                    self.all(if holds { then } else { otherwise }, around)?;
                }
                Step::For(items, body) => {
                    for item in self.value(items, around)?.list().ok_or(Unsure)? {
                        self.all(body, Some(&Loop { item, outer: around }))?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn value<'v>(&mut self, expr: &'r Expr, around: Option<&'v Loop<'v>>) -> Result<Cow<'v, Value>, Unsure>
    where
        'r: 'v,
    {
        let start = match &expr.start {
            Start::Read(place) => self.reads.get(*place),
            Start::Item(between) => {
                std::iter::successors(around, |it| it.outer).nth(*between).map(|it| it.item)
            }
            Start::Literal(value) => Some(value),
            Start::Filter(filter, args) => {
                let result = self.filter(*filter, args, around)?;
                return field(&result, &expr.fields).cloned().map(Cow::Owned);
            }
        };
        field(start.ok_or(Unsure)?, &expr.fields).map(Cow::Borrowed)
    }

    fn filter(
        &mut self,
        filter: Implementation,
        args: &'r [Expr],
        around: Option<&Loop<'_>>,
    ) -> Result<Value, Unsure> {
        let mut values = SmallVec::<[Value; 4]>::new();
        for arg in args {
            values.push(self.value(arg, around)?.into_owned());
        }
        self.steps += values.len() as u64 + 1;
        let state = self.state.get_or_insert_with(|| self.environment.empty_state());
        filter.call(state, &values).ok().filter(|result| !result.is_undefined()).ok_or(Unsure)
    }
}

fn field<'v>(start: &'v Value, path: &[String]) -> Result<&'v Value, Unsure> {
    path.iter().try_fold(start, |value, name| value.downcast_object_ref::<Record>()?.get(name)).ok_or(Unsure)
}
