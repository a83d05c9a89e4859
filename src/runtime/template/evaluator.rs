//! Runs a plan's templates.
//!
//! The evaluator writes no text. It hands a template's pieces to a [`PieceSink`], and values as they are, so that the
//! caller knows the author of every byte and can stop at a size limit.

use std::borrow::Cow;
use std::sync::Arc;

use minijinja::{Error, Value};
use smallvec::SmallVec;

use super::filters::{self, FunctionValue, ValueResult, check_list_size, failure};
use super::steps::{StepCounter, cost};
use super::value::RecordValue;
use super::{ValueExt, arithmetic, map_of};
use crate::plan::{
    Constant, Dialect, Expression, ForLoop, LocalId, LoopField, Operator, Piece, Print, Statement, Template,
};
use crate::runtime::limits::TEMPLATE_PIECES;

/// Receives the pieces that execution reaches, each with its index in the template. An error ends the template.
pub(crate) trait PieceSink {
    fn text(&mut self, index: usize, text: &str) -> Result<(), String>;
    fn print(&mut self, index: usize, print: &Print, value: &Value) -> Result<(), String>;
}

/// Runs a template on the values of its `reads`, in their order, and returns the steps that it took.
pub(crate) fn run(template: &Template, reads: &[Value], sink: &mut impl PieceSink) -> Result<u64, String> {
    let mut evaluator = Evaluator::new(template, reads);
    evaluator.execute(&template.body, sink).map_err(error_message)?;
    Ok(evaluator.steps.taken())
}

/// The value of a template that is one expression, and the steps that it took.
pub(crate) fn evaluate(template: &Template, reads: &[Value]) -> Result<(Value, u64), String> {
    let expression = template.expression().ok_or("the plan is damaged: text stands for an expression")?;
    let evaluator = Evaluator::new(template, reads);
    let value = evaluator.eval(expression).map_err(error_message)?.into_owned();
    Ok((value, evaluator.steps.taken() + 1))
}

fn error_message(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

/// The error for a state that the compiler rules out, and so only an edited plan can cause.
#[cold]
fn damaged(cause: &str) -> Error {
    failure(format!("the plan is damaged: {cause}"))
}

struct Evaluator<'a> {
    template: &'a Template,
    reads: &'a [Value],
    locals: SmallVec<[Value; 4]>,
    /// The loops that are running, outermost first.
    loops: SmallVec<[LoopState; 2]>,
    steps: StepCounter,
    emitted_pieces: usize,
}

struct LoopState {
    index: usize,
    length: usize,
    items: Value,
}

/// The way in which a list of statements ended.
#[derive(PartialEq)]
enum BodyExit {
    Normal,
    Break,
    Continue,
}

impl<'a> Evaluator<'a> {
    fn new(template: &'a Template, reads: &'a [Value]) -> Self {
        Evaluator {
            template,
            reads,
            locals: template.locals.iter().map(|_| Value::UNDEFINED).collect(),
            loops: SmallVec::new(),
            steps: StepCounter::default(),
            emitted_pieces: 0,
        }
    }

    fn execute(&mut self, statements: &[Statement], sink: &mut impl PieceSink) -> Result<BodyExit, Error> {
        for statement in statements {
            self.steps.charge(if matches!(statement, Statement::Text(_)) { 1 } else { 2 })?;
            let mut exit = BodyExit::Normal;
            match statement {
                Statement::Text(index) => {
                    let Piece::Text(text) = self.next_piece(*index)? else { return Err(missing_piece()) };
                    sink.text(*index, text).map_err(failure)?;
                }
                Statement::Print(index, expression) => {
                    let Piece::Print(print) = self.next_piece(*index)? else { return Err(missing_piece()) };
                    let value = self.eval(expression)?;
                    self.steps.charge_for(&value)?;
                    sink.print(*index, print, &value).map_err(failure)?;
                }
                Statement::If { branches, otherwise } => {
                    let mut taken = otherwise;
                    for branch in branches {
                        if self.holds(&branch.condition)? {
                            taken = &branch.body;
                            break;
                        }
                        self.steps.charge(1)?;
                    }
                    exit = self.execute(taken, sink)?;
                }
                Statement::For(for_loop) => exit = self.run_loop(for_loop, sink)?,
                Statement::Set(targets, expression) => {
                    self.assign(targets, self.eval(expression)?.into_owned())?
                }
                Statement::Break => exit = BodyExit::Break,
                Statement::Continue => exit = BodyExit::Continue,
            }
            if exit != BodyExit::Normal {
                return Ok(exit);
            }
        }
        Ok(BodyExit::Normal)
    }

    #[inline]
    fn next_piece(&mut self, index: usize) -> Result<&'a Piece, Error> {
        self.emitted_pieces += 1;
        if self.emitted_pieces > TEMPLATE_PIECES {
            return Err(too_many_pieces());
        }
        self.template.pieces.get(index).ok_or_else(missing_piece)
    }

    fn run_loop(&mut self, for_loop: &ForLoop, sink: &mut impl PieceSink) -> Result<BodyExit, Error> {
        let mut items = self.eval(&for_loop.items)?.into_owned();
        if let Some(filter) = &for_loop.filter {
            items = self.filter_items(&items, &for_loop.targets, filter)?;
        }
        let length = items.len().ok_or_else(|| damaged("a loop has no list"))?;
        if length == 0 {
            return self.execute(&for_loop.otherwise, sink);
        }
        self.loops.push(LoopState { index: 0, length, items: items.clone() });
        match items.list() {
            Some(list) => self.iterate(for_loop, list.iter().cloned(), sink)?,
            None => self.iterate(for_loop, items.try_iter()?, sink)?,
        }
        self.loops.pop();
        Ok(BodyExit::Normal)
    }

    /// A loop's `if` is applied first, so that `loop` counts only the items that pass.
    fn filter_items(&mut self, items: &Value, targets: &[LocalId], filter: &Expression) -> ValueResult {
        let mut kept = Vec::new();
        for item in items.try_iter()? {
            self.steps.charge(2)?;
            self.assign(targets, item.clone())?;
            if self.holds(filter)? {
                kept.push(item);
            }
        }
        Ok(kept.into())
    }

    fn iterate(
        &mut self,
        for_loop: &ForLoop,
        items: impl Iterator<Item = Value>,
        sink: &mut impl PieceSink,
    ) -> Result<(), Error> {
        for (index, item) in items.enumerate() {
            self.steps.charge(1)?;
            self.assign(&for_loop.targets, item)?;
            if let Some(state) = self.loops.last_mut() {
                state.index = index;
            }
            if self.execute(&for_loop.body, sink)? == BodyExit::Break {
                break;
            }
        }
        Ok(())
    }

    /// Binds one name to `value`, or several to its items.
    fn assign(&mut self, targets: &[LocalId], value: Value) -> Result<(), Error> {
        if let [LocalId(index)] = targets {
            *self.locals.get_mut(*index).ok_or_else(|| damaged("a local is missing"))? = value;
            return Ok(());
        }
        self.steps.charge(targets.len())?;
        let items = value.list().filter(|items| items.len() == targets.len());
        let items = items
            .ok_or_else(|| failure(format!("only a list of {} items can be unpacked here", targets.len())))?;
        for (target, item) in targets.iter().zip(items) {
            self.assign(&[*target], item.clone())?;
        }
        Ok(())
    }

    /// Evaluates an expression. Borrows where possible, as a clone of a value that threads share is a contended write.
    #[inline(always)]
    fn eval(&self, expression: &Expression) -> Result<Cow<'_, Value>, Error> {
        match expression {
            Expression::Field(subject, path) if let Some(found) = self.record_field(subject, path) => {
                Ok(Cow::Borrowed(found))
            }
            _ => self
                .variable(expression)
                .map_or_else(|| self.compute(expression), |found| Ok(Cow::Borrowed(found))),
        }
    }

    #[inline]
    fn variable(&self, expression: &Expression) -> Option<&Value> {
        match expression {
            Expression::Local(LocalId(index)) => self.locals.get(*index),
            Expression::Read(name) => {
                self.reads.get(self.template.reads.iter().position(|read| **read == **name)?)
            }
            _ => None,
        }
    }

    /// A variable's field, if the path goes through records alone.
    #[inline]
    fn record_field(&self, subject: &Expression, path: &[Arc<str>]) -> Option<&Value> {
        let subject = self.variable(subject)?;
        path.iter().try_fold(subject, |value, name| value.downcast_object_ref::<RecordValue>()?.get(name))
    }

    fn compute(&self, expression: &Expression) -> Result<Cow<'_, Value>, Error> {
        if !matches!(expression, Expression::Constant(_) | Expression::Field(..)) {
            self.steps.charge(1)?;
        }
        Ok(Cow::Owned(match expression {
            Expression::And(operands) | Expression::Or(operands) => {
                let [left, right] = &**operands;
                let left = self.eval(left)?;
                let needs_right = left.is_true() == matches!(expression, Expression::And(_));
                return if needs_right { self.eval(right) } else { Ok(left) };
            }
            Expression::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                return self.eval(if self.eval(condition)?.is_true() { then } else { otherwise });
            }
            Expression::Not(operand) => Value::from(!self.eval(operand)?.is_true()),
            Expression::Negate(operand) => arithmetic::negate(self.eval(operand)?.as_ref())?,
            Expression::Binary(operator, operands) => self.eval_binary(*operator, operands)?,
            Expression::Call(builtin, args) => {
                filters::call(*builtin, &self.eval_all(args.iter())?, &self.steps, self.template.dialect)?
            }
            Expression::List(items) => {
                check_list_size(items.len())?;
                self.eval_all(items.iter())?.into_vec().into()
            }
            Expression::Map(entries) => {
                let values = self.eval_all(entries.iter().map(|(_, value)| value))?;
                map_of(entries.iter().map(|(key, _)| key.clone()).zip(values))
            }
            Expression::Loop(depth, field) => self.loop_field(*depth, *field)?,
            Expression::Function(builtin) => Value::from_object(FunctionValue(*builtin)),
            Expression::Constant(constant) => constant_value(constant),
            Expression::Field(subject, path) => {
                path.iter().try_fold(self.eval(subject)?.into_owned(), |value, name| {
                    let found = value.as_object().and_then(|object| object.get_value_by_str(name));
                    found.ok_or_else(|| damaged("a field is missing"))
                })?
            }
            Expression::Read(_) | Expression::Local(_) => return Err(damaged("a name is not bound")),
        }))
    }

    /// Whether a condition is true, at the same steps as [`Self::eval`], but with no value made for each operator.
    fn holds(&self, condition: &Expression) -> Result<bool, Error> {
        match condition {
            Expression::And(operands) | Expression::Or(operands) => {
                self.steps.charge(1)?;
                let [left, right] = &**operands;
                let left = self.holds(left)?;
                if left == matches!(condition, Expression::And(_)) { self.holds(right) } else { Ok(left) }
            }
            Expression::Binary(operator, operands) => {
                self.steps.charge(1)?;
                let [left, right] = &**operands;
                let (left, right) = (self.eval(left)?, self.eval(right)?);
                self.charge_operands(&left, &right)?;
                match arithmetic::compare(*operator, &left, &right) {
                    Some(holds) => Ok(holds),
                    None => Ok(arithmetic::apply(*operator, &left, &right)?.is_true()),
                }
            }
            _ => Ok(self.eval(condition)?.is_true()),
        }
    }

    fn eval_all<'e>(
        &self,
        expressions: impl ExactSizeIterator<Item = &'e Expression>,
    ) -> Result<SmallVec<[Value; 4]>, Error> {
        self.steps.charge(expressions.len())?;
        let mut values = SmallVec::new();
        for expression in expressions {
            values.push(self.eval(expression)?.into_owned());
        }
        Ok(values)
    }

    fn eval_binary(&self, operator: Operator, [left, right]: &[Expression; 2]) -> ValueResult {
        let left = self.eval(left)?;
        let right = self.eval(right)?;
        self.charge_operands(&left, &right)?;
        arithmetic::apply(operator, &left, &right)
    }

    fn charge_operands(&self, left: &Value, right: &Value) -> Result<(), Error> {
        // Strings of different lengths are unequal without being read.
        if left.as_str().map(str::len) == right.as_str().map(str::len) {
            self.steps.charge(cost(left))?;
        }
        Ok(())
    }

    fn loop_field(&self, depth: usize, field: LoopField) -> ValueResult {
        let state = self.loops.get(depth).ok_or_else(|| damaged("`loop` is outside a loop"))?;
        let LoopState { index, length, ref items } = *state;
        let item_at = |index: Option<usize>| -> ValueResult {
            let found = match (index, items.list()) {
                (None, _) => None,
                (Some(index), Some(list)) => list.get(index).cloned(),
                (Some(index), None) => self.steps.charge(index).and(items.try_iter())?.nth(index),
            };
            Ok(found.unwrap_or(if self.template.dialect == Dialect::Jinja2 {
                Value::UNDEFINED
            } else {
                Value::from(())
            }))
        };
        Ok(match field {
            LoopField::Index => (index + 1).into(),
            LoopField::Index0 => index.into(),
            LoopField::Revindex => (length - index).into(),
            LoopField::Revindex0 => (length - index - 1).into(),
            LoopField::Length => length.into(),
            LoopField::First => (index == 0).into(),
            LoopField::Last => (index + 1 == length).into(),
            LoopField::Previtem => item_at(index.checked_sub(1))?,
            LoopField::Nextitem => item_at(Some(index + 1))?,
        })
    }
}

fn missing_piece() -> Error {
    damaged("a template lacks a piece")
}

#[cold]
fn too_many_pieces() -> Error {
    failure(format!("the template puts out more than the limit of {TEMPLATE_PIECES} texts and values"))
}

fn constant_value(constant: &Constant) -> Value {
    match constant {
        Constant::None => Value::from(()),
        Constant::Bool(flag) => Value::from(*flag),
        Constant::Int(number) => arithmetic::int_value(*number),
        Constant::Float(number) => Value::from(*number),
        Constant::String(text) => Value::from(text.clone()),
    }
}
