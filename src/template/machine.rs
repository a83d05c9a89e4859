//! Runs a plan's templates on minijinja.
//!
//! They write no text there. Each piece is handed over by its number, and a value as it is, so the caller knows
//! the author of every byte, and can stop at a size limit, which minijinja's own output has no means for.

use std::fmt::Write;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value};

use super::code::{Tag, tags};
use super::filters;
use super::plain::Plain;
use crate::limits::{TEMPLATE_PIECES, TEMPLATE_STEPS};
use crate::plan::{Piece, Template, TemplateId};

/// A piece of a template that was reached, by its number, and the value to print there.
pub(crate) type Put = (usize, Value);

/// In what minijinja writes, these end the number of a piece that is text, and of one that has a value.
const TEXT: u8 = b';';
const VALUE: u8 = b':';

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
        plain: Option<Plain>,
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
        environment.set_formatter(keep);
        filters::register(&mut environment);

        let mut programs = Vec::with_capacity(templates.len());
        for (index, template) in templates.iter().enumerate() {
            let tags = tags(&template.code).ok_or("a template's code is not as the compiler writes it")?;
            programs.push(match (tags.as_slice(), template.reads.as_slice()) {
                ([], _) => Program::Fixed { pieces: template.pieces.len() },
                ([Tag::Put { expression, piece: 0 }], [name]) if expression == name => Program::Name,
                (tags, reads) => {
                    let name = index.to_string();
                    environment
                        .add_template_owned(name.clone(), source(tags, &template.pieces))
                        .map_err(explain)?;
                    Program::Code { name, reads: reads.into(), plain: Plain::new(tags, reads) }
                }
            });
        }
        Ok(Machine { environment, programs })
    }

    pub fn is_bare_name(&self, id: TemplateId) -> bool {
        matches!(self.programs.get(id.0), Some(Program::Name))
    }

    /// Runs a template on the values of its `reads`, in their order, and returns the steps that it took.
    /// `puts` is replaced, and only lends its room.
    pub fn run(&self, id: TemplateId, values: &[Value], puts: &mut Vec<Put>) -> Result<u64, String> {
        puts.clear();
        match self.programs.get(id.0).ok_or("the plan names a template that it does not have")? {
            Program::Fixed { pieces } => puts.extend((0..*pieces).map(|piece| (piece, Value::UNDEFINED))),
            Program::Name => puts.extend(values.iter().map(|value| (0, value.clone()))),
            Program::Code { name, reads, plain } => {
                if let Some(Ok(steps)) =
                    plain.as_ref().map(|plain| plain.run(&self.environment, values, puts))
                {
                    return Ok(steps);
                }
                puts.clear();
                let context = Context { names: reads.clone(), values: values.into() };
                return self.run_in_full(name, context, puts).map_err(explain);
            }
        }
        Ok(1)
    }

    fn run_in_full(&self, name: &str, context: Context, puts: &mut Vec<Put>) -> Result<u64, Error> {
        let (template, mut numbers) = (self.environment.get_template(name)?, Vec::with_capacity(256));
        let mut done = template.render_captured_to(Value::from_object(context), &mut numbers)?;
        let (values, steps) = done.with_state_mut(|state| {
            let values = state.get_extension_mut::<Vec<Value>>().map(std::mem::take).unwrap_or_default();
            (values, state.fuel_levels().map_or(0, |(used, _)| used))
        });
        check_pieces(numbers.iter().filter(|byte| matches!(**byte, TEXT | VALUE)).count())?;
        let (mut values, mut piece) = (values.into_iter(), 0usize);
        for byte in numbers {
            match byte {
                TEXT => puts.push((std::mem::take(&mut piece), Value::UNDEFINED)),
                VALUE => puts.push((std::mem::take(&mut piece), values.next().unwrap_or_default())),
                digit => piece = piece.wrapping_mul(10).wrapping_add(usize::from(digit.wrapping_sub(b'0'))),
            }
        }
        Ok(steps)
    }
}

/// A filter's call costs several times what minijinja's own output does, so `_put` is not run as one.
fn source(tags: &[Tag<'_>], pieces: &[Piece]) -> String {
    let mut source = String::new();
    for tag in tags {
        let _ = match *tag {
            Tag::Put { piece, .. } if matches!(pieces.get(piece), Some(Piece::Text(_))) => {
                write!(source, "{piece}{}", char::from(TEXT))
            }
            Tag::Put { expression, piece } => {
                write!(source, "{piece}{}{{{{ {expression} }}}}", char::from(VALUE))
            }
            Tag::Statement(statement) => write!(source, "{{% {statement} %}}"),
        };
    }
    source
}

fn keep(_: &mut Output<'_>, state: &mut State<'_, '_>, value: &Value) -> Result<(), Error> {
    filters::charge(state, value)?;
    let values = state.get_or_insert_extension_with(|| Vec::<Value>::with_capacity(32));
    values.push(value.clone());
    check_pieces(values.len())
}

fn check_pieces(count: usize) -> Result<(), Error> {
    if count > TEMPLATE_PIECES {
        let cause =
            format!("the template puts out more than the limit of {TEMPLATE_PIECES} texts and values");
        return Err(Error::new(ErrorKind::InvalidOperation, cause));
    }
    Ok(())
}

/// The cause alone: a place in the generated code would mean nothing to the author.
fn explain(error: Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            format!("the template takes more than the limit of {TEMPLATE_STEPS} steps")
        }
        // minijinja goes on to name a Rust type.
        (_, Some(detail)) if detail.starts_with("cannot convert number to") => {
            "a number is too large".to_owned()
        }
        (_, Some(detail)) => detail.to_owned(),
        (kind, None) => kind.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::code::put_code;
    use super::super::{conform, to_json};
    use super::*;
    use crate::plan::{Print, Type, Types};

    const FILTERED: [&str; 4] = [
        r#"(($.label|default("a\"), \n\u00e9", true))|clip((4)))"#,
        "($.label|_is_none())",
        r#"(($.kids|map("count", none))|join(", ", none))"#,
        "(($.kids|first())|default(t, false)).count",
    ];

    /// Random code over a tree `t`, in which the item of the innermost loop is `name`.
    fn code(rng: &mut fastrand::Rng, name: &str, depth: usize) -> String {
        let step = |_| match rng.u8(..if depth < 3 { 9 } else { 4 }) {
            0 => put_code("0", 0),
            1 => put_code(&format!("{name}.label"), 1),
            2 => put_code(["t.label", "t.count", "t.kids"][rng.usize(..3)], 1),
            3 => put_code(&FILTERED[rng.usize(..FILTERED.len())].replace('$', name), 1),
            5 => format!(
                "{{% for _t2 in ({name}.kids|reverse()) %}}{}{{% endfor %}}",
                code(rng, "_t2", depth + 1)
            ),
            6 => format!("{{% if {name}.count %}}{}{{% endif %}}", code(rng, name, depth + 1)),
            4 => {
                let [then, otherwise] = [(); 2].map(|()| code(rng, name, depth + 1));
                format!("{{% if {name}.label %}}{then}{{% else %}}{otherwise}{{% endif %}}")
            }
            _ => {
                let item = format!("_t{}", rng.u8(..2));
                format!("{{% for {item} in {name}.kids %}}{}{{% endfor %}}", code(rng, &item, depth + 1))
            }
        };
        (0..3).map(step).collect()
    }

    fn tree(rng: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
        let kids: Vec<_> = (0..rng.usize(..4 - depth)).map(|_| tree(rng, depth + 1)).collect();
        json!({"label": rng.choice([json!(null), json!(""), json!("a")]), "count": rng.u8(..3), "kids": kids})
    }

    #[test]
    fn a_plain_template_puts_out_what_minijinja_would() {
        let (named, rng) = (Type::Named("T".to_owned()), &mut fastrand::Rng::with_seed(1));
        let fields = [
            ("label", Type::String.optional()),
            ("count", Type::Int),
            ("kids", Type::List(named.clone().into())),
        ];
        let record = crate::plan::Definition::Record(fields.map(|(name, ty)| (name.to_owned(), ty)).into());
        let types = Types::from([("T".to_owned(), record)]);
        for _ in 0..300 {
            let pieces = vec![Piece::Text("text".to_owned()), Piece::Print(Print::default())];
            let template = Template { code: code(rng, "t", 0), pieces, reads: vec!["t".to_owned()] };
            let values = vec![conform("t", &tree(rng, 0), &named, &types).unwrap().value];
            let machine = Machine::new(std::slice::from_ref(&template)).unwrap();
            let [Program::Code { name, reads, plain: Some(plain) }] = machine.programs.as_slice() else {
                panic!("{} is not plain", template.code)
            };
            let (mut direct, mut full) = (Vec::new(), Vec::new());
            plain.run(&machine.environment, &values, &mut direct).ok().unwrap();
            machine.run_in_full(name, Context { names: reads.clone(), values }, &mut full).unwrap();
            let [direct, full] = [direct, full].map(|puts| {
                puts.iter().map(|(piece, value)| (*piece, to_json(value).unwrap())).collect::<Vec<_>>()
            });
            assert_eq!(direct, full, "{}", template.code);
        }
    }
}
