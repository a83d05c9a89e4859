//! Runs a plan's templates on minijinja.
//!
//! They write no output there. Each piece is handed over as a value, so the caller knows the author of
//! every byte, and can stop at a size limit, which minijinja's own output has no means for.

use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::filters;
use crate::limits::TEMPLATE_STEPS;
use crate::plan::{Template, TemplateId};

/// A piece of a template that was reached, by its number, and the value to print there.
pub(crate) type Put = (usize, Value);

/// A plan's templates, compiled.
pub(crate) struct Machine {
    environment: Environment<'static>,
    programs: Vec<Program>,
}

enum Program {
    /// Fixed text needs no machine.
    Fixed {
        pieces: usize,
    },
    /// Nor does a bare name.
    Name,
    Code {
        name: String,
        reads: Arc<[String]>,
    },
}

#[derive(Debug)]
struct Context {
    names: Arc<[String]>,
    values: Vec<Value>,
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.values.get(self.names.iter().position(|name| name == key)?).cloned()
    }
}

impl Machine {
    pub fn new(templates: &[Template]) -> Result<Machine, String> {
        let mut environment = Environment::empty();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(TEMPLATE_STEPS));
        // Debug mode copies the values of variables into errors.
        #[cfg(feature = "compiler")]
        environment.set_debug(false);
        environment.add_filter("_put", put);
        filters::register(&mut environment);

        let mut programs = Vec::with_capacity(templates.len());
        for (index, template) in templates.iter().enumerate() {
            programs.push(match template.reads.as_slice() {
                _ if template.code.is_empty() => Program::Fixed { pieces: template.pieces.len() },
                [name] if template.code == Machine::put_code(name, 0) => Program::Name,
                reads => {
                    let name = index.to_string();
                    environment.add_template_owned(name.clone(), template.code.clone()).map_err(explain)?;
                    Program::Code { name, reads: reads.into() }
                }
            });
        }
        Ok(Machine { environment, programs })
    }

    /// The code that puts out `piece` with the value of `expression`.
    pub fn put_code(expression: &str, piece: usize) -> String {
        format!("{{{{ {expression}|_put({piece}) }}}}")
    }

    pub fn is_bare_name(&self, id: TemplateId) -> bool {
        matches!(self.programs.get(id.0), Some(Program::Name))
    }

    /// Runs a template on the values of its `reads`, in their order. Also returns the steps that it took.
    pub fn run(&self, id: TemplateId, values: Vec<Value>) -> Result<(Vec<Put>, u64), String> {
        match self.programs.get(id.0).ok_or("the plan names a template that it does not have")? {
            Program::Fixed { pieces } => {
                Ok(((0..*pieces).map(|piece| (piece, Value::UNDEFINED)).collect(), 1))
            }
            Program::Name => Ok((values.into_iter().map(|value| (0, value)).collect(), 1)),
            Program::Code { name, reads } => {
                let context = Value::from_object(Context { names: reads.clone(), values });
                let template = self.environment.get_template(name).map_err(explain)?;
                let mut done = template.render_captured_to(context, std::io::sink()).map_err(explain)?;
                Ok(done.with_state_mut(|state| {
                    let puts = state.get_extension_mut::<Vec<Put>>().map(std::mem::take).unwrap_or_default();
                    (puts, state.fuel_levels().map_or(0, |(used, _)| used))
                }))
            }
        }
    }
}

fn put(state: &mut State<'_, '_>, value: Value, piece: usize) -> Result<Value, Error> {
    filters::charge(state, &value)?;
    state.get_or_insert_extension_with(|| Vec::<Put>::with_capacity(64)).push((piece, value));
    Ok(Value::from(""))
}

/// The cause alone: a place in the generated code would mean nothing to the author.
fn explain(error: Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            format!("the template takes more than the limit of {TEMPLATE_STEPS} steps")
        }
        (_, Some(detail)) => detail.to_owned(),
        (kind, None) => kind.to_string(),
    }
}
