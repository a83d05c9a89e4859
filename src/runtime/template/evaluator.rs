//! Runs a plan's templates.
//!
//! The evaluator writes no text. It emits pieces by their numbers, and values as they are, so that its caller knows
//! the author of every byte and can stop at a size limit.

use std::borrow::Cow;

use minijinja::{Error, Value};
use smallvec::SmallVec;

use super::filters::{self, FunctionValue, Outcome, failure, list_fits};
use super::steps::{Steps, cost};
use super::value::Record;
use super::{ValueExt, arithmetic, map_of};
use crate::plan::{Constant, Expression, ForLoop, LocalId, LoopField, Operator, Statement, Template};
use crate::runtime::limits::TEMPLATE_PIECES;

/// A piece of a template that was reached, by its number, and the value to print there.
pub(crate) type EmittedPiece = (usize, Value);

/// Runs a template on the values of its `reads`, in their order, and returns the steps that it took.
///
/// The pieces replace the contents of `output`, whose allocation a caller can thus reuse.
pub(crate) fn run(
    template: &Template,
    reads: &[Value],
    output: &mut Vec<EmittedPiece>,
) -> Result<u64, String> {
    output.clear();
    let mut evaluator = Evaluator::new(template, reads);
    evaluator.execute(&template.body, output).map_err(explain)?;
    Ok(evaluator.steps.taken())
}

/// The value of a template that is one expression, and the steps that it took.
pub(crate) fn evaluate(template: &Template, reads: &[Value]) -> Result<(Value, u64), String> {
    let expression = template.expression().ok_or("the plan is damaged: text stands for an expression")?;
    let evaluator = Evaluator::new(template, reads);
    let value = evaluator.value(expression).map_err(explain)?.into_owned();
    Ok((value, evaluator.steps.taken() + 1))
}

fn explain(error: Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), str::to_owned)
}

/// For what the compiler rules out, so that only an edited plan can cause it.
#[cold]
fn damaged(cause: &str) -> Error {
    failure(format!("the plan is damaged: {cause}"))
}

struct Evaluator<'a> {
    read_names: &'a [String],
    reads: &'a [Value],
    locals: SmallVec<[Value; 4]>,
    /// The loops that are running, outermost first.
    loops: SmallVec<[Iteration; 2]>,
    steps: Steps,
}

#[derive(Clone, Copy)]
struct Iteration {
    index: usize,
    length: usize,
}

/// How a list of statements ended.
#[derive(PartialEq)]
enum Exit {
    Normal,
    Break,
    Continue,
}

impl<'a> Evaluator<'a> {
    fn new(template: &'a Template, reads: &'a [Value]) -> Self {
        Evaluator {
            read_names: &template.reads,
            reads,
            locals: SmallVec::from_elem(Value::UNDEFINED, template.locals.len()),
            loops: SmallVec::new(),
            steps: Steps::default(),
        }
    }

    fn execute(&mut self, statements: &[Statement], output: &mut Vec<EmittedPiece>) -> Result<Exit, Error> {
        for statement in statements {
            self.steps.charge(if matches!(statement, Statement::Text(_)) { 1 } else { 2 })?;
            let mut exit = Exit::Normal;
            match statement {
                Statement::Text(piece) => emit(output, (*piece, Value::UNDEFINED))?,
                Statement::Print(piece, expression) => {
                    let value = self.value(expression)?.into_owned();
                    self.steps.charge_for(&value)?;
                    emit(output, (*piece, value))?;
                }
                Statement::If { branches, otherwise } => {
                    let mut taken = otherwise;
                    for branch in branches {
                        if self.value(&branch.condition)?.is_true() {
                            taken = &branch.body;
                            break;
                        }
                        self.steps.charge(1)?;
                    }
                    exit = self.execute(taken, output)?;
                }
                Statement::For(for_loop) => exit = self.run_loop(for_loop, output)?,
                Statement::Set(targets, expression) => {
                    self.assign(targets, self.value(expression)?.into_owned())?
                }
                Statement::Break => exit = Exit::Break,
                Statement::Continue => exit = Exit::Continue,
            }
            if exit != Exit::Normal {
                return Ok(exit);
            }
        }
        Ok(Exit::Normal)
    }

    fn run_loop(&mut self, for_loop: &ForLoop, output: &mut Vec<EmittedPiece>) -> Result<Exit, Error> {
        let mut items = self.value(&for_loop.items)?.into_owned();
        if let Some(filter) = &for_loop.filter {
            items = self.filtered(&items, &for_loop.targets, filter)?;
        }
        let length = items.len().ok_or_else(|| damaged("a loop has no list"))?;
        match items.list() {
            _ if length == 0 => return self.execute(&for_loop.otherwise, output),
            Some(list) => self.iterate(for_loop, list.iter().cloned(), length, output)?,
            None => self.iterate(for_loop, items.try_iter()?, length, output)?,
        }
        Ok(Exit::Normal)
    }

    /// A loop's `if` is applied first, so that `loop` counts only the items that pass.
    fn filtered(&mut self, items: &Value, targets: &[LocalId], filter: &Expression) -> Outcome {
        let mut kept = Vec::new();
        for item in items.try_iter()? {
            self.steps.charge(2)?;
            self.assign(targets, item.clone())?;
            if self.value(filter)?.is_true() {
                kept.push(item);
            }
        }
        Ok(kept.into())
    }

    fn iterate(
        &mut self,
        for_loop: &ForLoop,
        items: impl Iterator<Item = Value>,
        length: usize,
        output: &mut Vec<EmittedPiece>,
    ) -> Result<(), Error> {
        for (index, item) in items.enumerate() {
            self.steps.charge(1)?;
            self.assign(&for_loop.targets, item)?;
            self.loops.push(Iteration { index, length });
            let exit = self.execute(&for_loop.body, output)?;
            self.loops.pop();
            if exit == Exit::Break {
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
        let items = value.list().filter(|items| items.len() == targets.len());
        self.steps.charge(targets.len())?;
        for (target, item) in targets.iter().zip(items.ok_or_else(|| damaged("a value cannot be unpacked"))?)
        {
            self.assign(&[*target], item.clone())?;
        }
        Ok(())
    }

    /// Borrows where it can, as a clone of a value that threads share is a contended write.
    fn value(&self, expression: &Expression) -> Result<Cow<'_, Value>, Error> {
        let found = match expression {
            Expression::Read(name) => {
                let index = self.read_names.iter().position(|read| **read == **name);
                index.and_then(|index| self.reads.get(index))
            }
            Expression::Local(LocalId(index)) => self.locals.get(*index),
            Expression::Field(subject, path) => {
                return path.iter().try_fold(self.value(subject)?, |value, name| field(value, name));
            }
            Expression::Constant(constant) => return Ok(Cow::Owned(constant_value(constant))),
            _ => return self.computed(expression),
        };
        found.map(Cow::Borrowed).ok_or_else(|| damaged("a name is not bound"))
    }

    fn computed(&self, expression: &Expression) -> Result<Cow<'_, Value>, Error> {
        self.steps.charge(1)?;
        Ok(Cow::Owned(match expression {
            Expression::And(operands) | Expression::Or(operands) => {
                let left = self.value(&operands[0])?;
                let needs_right = left.is_true() == matches!(expression, Expression::And(_));
                return if needs_right { self.value(&operands[1]) } else { Ok(left) };
            }
            Expression::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                return self.value(if self.value(condition)?.is_true() { then } else { otherwise });
            }
            Expression::Not(operand) => Value::from(!self.value(operand)?.is_true()),
            Expression::Negate(operand) => arithmetic::negate(self.value(operand)?.as_ref())?,
            Expression::Binary(operator, operands) => self.binary(*operator, operands)?,
            Expression::Call(builtin, args) => {
                filters::call(*builtin, &self.values(args.iter())?, &self.steps)?
            }
            Expression::List(items) => {
                list_fits(items.len())?;
                self.values(items.iter())?.into_vec().into()
            }
            Expression::Map(entries) => {
                let values = self.values(entries.iter().map(|(_, value)| value))?;
                map_of(entries.iter().map(|(key, _)| key.clone()).zip(values))
            }
            Expression::Loop(depth, field) => {
                self.loops.get(*depth).ok_or_else(|| damaged("`loop` is outside a loop"))?.field(*field)
            }
            Expression::Function(builtin) => Value::from_object(FunctionValue(*builtin)),
            Expression::Constant(_) | Expression::Read(_) | Expression::Local(_) | Expression::Field(..) => {
                return self.value(expression);
            }
        }))
    }

    fn values<'e>(
        &self,
        expressions: impl ExactSizeIterator<Item = &'e Expression>,
    ) -> Result<SmallVec<[Value; 4]>, Error> {
        self.steps.charge(expressions.len())?;
        let mut values = SmallVec::new();
        for expression in expressions {
            values.push(self.value(expression)?.into_owned());
        }
        Ok(values)
    }

    fn binary(&self, operator: Operator, [left, right]: &[Expression; 2]) -> Outcome {
        let left = self.value(left)?;
        let right = self.value(right)?;
        // Strings of different lengths are unequal without being read.
        if left.as_str().map(str::len) == right.as_str().map(str::len) {
            self.steps.charge(cost(&left))?;
        }
        arithmetic::apply(operator, &left, &right)
    }
}

impl Iteration {
    fn field(self, field: LoopField) -> Value {
        let Iteration { index, length } = self;
        match field {
            LoopField::Index => (index + 1).into(),
            LoopField::Index0 => index.into(),
            LoopField::Revindex => (length - index).into(),
            LoopField::Revindex0 => (length - index - 1).into(),
            LoopField::Length => length.into(),
            LoopField::First => (index == 0).into(),
            LoopField::Last => (index + 1 == length).into(),
        }
    }
}

#[inline]
fn emit(output: &mut Vec<EmittedPiece>, piece: EmittedPiece) -> Result<(), Error> {
    if output.len() >= TEMPLATE_PIECES {
        let cause =
            format!("the template puts out more than the limit of {TEMPLATE_PIECES} texts and values");
        return Err(failure(cause));
    }
    output.push(piece);
    Ok(())
}

#[inline]
fn field<'v>(subject: Cow<'v, Value>, name: &str) -> Result<Cow<'v, Value>, Error> {
    let found = match subject {
        Cow::Borrowed(subject) if let Some(record) = subject.downcast_object_ref::<Record>() => {
            record.get(name).map(Cow::Borrowed)
        }
        _ => subject.as_object().and_then(|object| object.get_value_by_str(name)).map(Cow::Owned),
    };
    found.ok_or_else(|| damaged("a field is missing"))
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
