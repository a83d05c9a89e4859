//! Prints a plan's expression trees in template syntax.

use super::Notation;
use super::print_template::TemplatePrinter;
use crate::compiler::check::signatures::{ArgKind, FILTERS, Signature, TESTS};
use crate::plan::{Builtin, Constant, Expression, PrintForm, serde_name};

/// How tightly a printed expression binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Operator,
    Filter,
    Atom,
}

type Printed = (String, Precedence);

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl TemplatePrinter<'_, '_> {
    pub fn expression(&self, expression: &Expression) -> String {
        self.print(expression).0
    }

    /// Prints a print's value, restoring the last filter that the compiler moved into `form`.
    pub fn in_form(&self, expression: &Expression, form: PrintForm) -> String {
        match (form, expression) {
            (PrintForm::JoinWithData, _) if self.notation == Notation::Exact => {
                format!("escaped_join{}", self.expression(expression))
            }
            (PrintForm::Join | PrintForm::JoinWithData, Expression::List(args)) => {
                self.call(Builtin::Join, args).0
            }
            (PrintForm::Json, Expression::List(args)) => self.call(Builtin::Tojson, args).0,
            _ => self.expression(expression),
        }
    }

    /// Prints an expression, in parentheses if it has an operator.
    pub fn operand(&self, expression: &Expression) -> String {
        self.at_least(Precedence::Filter, expression)
    }

    fn at_least(&self, needed: Precedence, expression: &Expression) -> String {
        let (text, precedence) = self.print(expression);
        if precedence < needed { format!("({text})") } else { text }
    }

    fn list(&self, items: &[Expression]) -> String {
        items.iter().map(|item| self.expression(item)).collect::<Vec<_>>().join(", ")
    }

    fn infix(&self, symbol: &str, [left, right]: [&Expression; 2]) -> Printed {
        (format!("{} {symbol} {}", self.operand(left), self.operand(right)), Precedence::Operator)
    }

    fn print(&self, expression: &Expression) -> Printed {
        let atom = match expression {
            Expression::Constant(constant) => constant_text(constant),
            Expression::Read(name) => self.read_name(name),
            Expression::Local(local) => self.local_name(*local),
            Expression::Loop(_, field) => format!("loop.{}", serde_name(field)),
            Expression::Field(subject, path) => {
                path.iter().fold(self.at_least(Precedence::Atom, subject), |text, name| {
                    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
                    if is_word { format!("{text}.{name}") } else { format!("{text}[{}]", json_string(name)) }
                })
            }
            Expression::List(items) => format!("[{}]", self.list(items)),
            Expression::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| format!("{}: {}", json_string(key), self.operand(value)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
            Expression::Function(builtin) => json_string(signature(*builtin).map_or("", Signature::name)),
            Expression::Not(operand) => {
                return (format!("not {}", self.operand(operand)), Precedence::Operator);
            }
            Expression::Negate(operand) => {
                return (format!("-{}", self.at_least(Precedence::Atom, operand)), Precedence::Operator);
            }
            Expression::And(pair) => return self.infix("and", pair.each_ref()),
            Expression::Or(pair) => return self.infix("or", pair.each_ref()),
            Expression::Binary(operator, pair) => return self.infix(&serde_name(operator), pair.each_ref()),
            Expression::Conditional(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| self.operand(part));
                return (format!("{then} if {condition} else {otherwise}"), Precedence::Operator);
            }
            Expression::Call(builtin, args) => return self.call(*builtin, args),
        };
        (atom, Precedence::Atom)
    }

    fn call(&self, builtin: Builtin, args: &[Expression]) -> Printed {
        let atom = |text| (text, Precedence::Atom);
        let by_name = |args| atom(format!("{}({})", serde_name(&builtin), self.list(args)));
        let is_true = |flag: &Expression| *flag == Constant::Bool(true).into();
        // Exact notation prints each built-in by name with every argument, so different trees never look alike.
        let is_exact = self.notation == Notation::Exact;
        match (builtin, args) {
            // The last argument is only for the error message.
            (Builtin::Index | Builtin::Present, [args @ .., _]) if is_exact => by_name(args),
            _ if is_exact => by_name(args),
            (Builtin::Present | Builtin::Floats, [subject, _]) => self.print(subject),
            (Builtin::Lookup | Builtin::Index, [subject, key, ..]) => {
                atom(format!("{}[{}]", self.at_least(Precedence::Atom, subject), self.expression(key)))
            }
            (Builtin::Slice, [subject, start, stop, step]) => {
                let [start, stop, step] = [start, stop, step].map(|bound| {
                    if *bound == Expression::NONE { String::new() } else { self.expression(bound) }
                });
                let colon = if step.is_empty() { "" } else { ":" };
                atom(format!("{}[{start}:{stop}{colon}{step}]", self.at_least(Precedence::Atom, subject)))
            }
            (Builtin::TimeAdd, [a, b, inverse]) => {
                self.infix(if is_true(inverse) { "-" } else { "+" }, [a, b])
            }
            (Builtin::TimeScale, [a, b, inverse]) => {
                self.infix(if is_true(inverse) { "/" } else { "*" }, [a, b])
            }
            (_, [a, b]) if let Some(symbol) = operator_symbol(builtin) => self.infix(symbol, [a, b]),
            (_, [subject, args @ ..]) if let Some(signature) = signature(builtin) => {
                let is_test = TESTS.iter().any(|test| test.builtin == builtin);
                let (link, precedence) =
                    if is_test { ("is", Precedence::Operator) } else { ("|", Precedence::Filter) };
                let args = self.written_args(signature, args).join(", ");
                let args = if args.is_empty() { args } else { format!("({args})") };
                (format!("{} {link} {}{args}", self.operand(subject), signature.name()), precedence)
            }
            _ => by_name(args),
        }
    }

    /// The arguments as an author would write them, without those that the compiler fills in.
    fn written_args(&self, signature: &Signature, args: &[Expression]) -> Vec<String> {
        let has_field = args.first().is_some_and(|field| *field != Expression::NONE);
        match signature.builtin {
            Builtin::Map if has_field => {
                let given = ["attribute", "default"]
                    .into_iter()
                    .zip(args)
                    .filter(|(_, arg)| **arg != Expression::NONE);
                given.map(|(name, arg)| format!("{name}={}", self.expression(arg))).collect()
            }
            Builtin::Format => args.iter().map(|arg| self.expression(arg)).collect(),
            Builtin::Map | Builtin::Select | Builtin::Reject | Builtin::Selectattr | Builtin::Rejectattr => {
                args.iter().skip(usize::from(!has_field)).map(|arg| self.expression(arg)).collect()
            }
            _ => self.without_defaults(signature, args),
        }
    }

    /// Omits arguments that equal their defaults. Flags are named, as is any argument after a named or omitted one.
    fn without_defaults(&self, signature: &Signature, args: &[Expression]) -> Vec<String> {
        let mut written = Vec::new();
        let mut unnamed = 0;
        let params = signature.params.iter().zip(args).filter(|(param, _)| param.kind != ArgKind::Clock);
        for (position, (param, arg)) in params.enumerate() {
            if param.default_value().is_some_and(|default| *arg == default.into()) {
                continue;
            }
            if position == unnamed && param.kind != ArgKind::Bool {
                unnamed += 1;
                written.push(self.expression(arg));
            } else {
                written.push(format!("{}={}", param.name, self.expression(arg)));
            }
        }
        written
    }
}

fn signature(builtin: Builtin) -> Option<&'static Signature> {
    FILTERS.iter().chain(TESTS).find(|signature| signature.builtin == builtin)
}

fn operator_symbol(builtin: Builtin) -> Option<&'static str> {
    match builtin {
        Builtin::Concat => Some("~"),
        Builtin::Extend => Some("+"),
        Builtin::TimeRatio => Some("/"),
        _ => signature(builtin)?.operator(),
    }
}

fn constant_text(constant: &Constant) -> String {
    match constant {
        Constant::None => "none".to_owned(),
        Constant::Bool(flag) => flag.to_string(),
        Constant::Int(number) => number.to_string(),
        Constant::Float(number) => format!("{number:?}"),
        Constant::String(text) => json_string(text),
    }
}
