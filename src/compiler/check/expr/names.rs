//! Names and functions in an expression.

use std::ops::Range;
use std::rc::Rc;

use super::Typed;
use crate::compiler::check::lowering::Lowering;
use crate::compiler::check::names::Namespace;
use crate::compiler::check::scope::Is;
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::check::walk::Read;
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::Kind;
use crate::compiler::template::ast::Call;
use crate::plan::{Builtin, Constant, Expression, NOW, TOOLS};
use crate::runtime::suggest::{self, quoted};
use crate::runtime::time::parse_duration;

const FUNCTIONS: [&str; 3] = ["duration", "range", "tool"];

impl Lowering<'_, '_> {
    pub(super) fn name(&mut self, name: &str, at: &Range<usize>) -> Typed {
        if let Some(local) = self.scope.get(name).cloned() {
            local.reads.iter().for_each(|read| self.read(read));
            if let Some(slot) = local.slot() {
                self.draft.template.slot_names.insert(slot.to_owned(), name.to_owned());
            }
            if let Some(lost) = self.set_in_loops.iter().position(|set| Rc::ptr_eq(set, &local)) {
                self.set_in_loops.swap_remove(lost);
                let message = format!(
                    "`{name}` is as it was before the loop: a `set` inside a loop ends with its round"
                );
                let help = "compute it with filters, such as `selectattr`, `length` or `sum`".to_owned();
                self.error(Code::NoEffect, at, message, Some(help));
            }
            return local.value.clone();
        }
        match name {
            NOW => Typed::new(self.clock(at), Ty::Timestamp),
            "today" => {
                let date = self.clock(at).call(Builtin::Date, ["%Y-%m-%d", "UTC"].map(Expression::string));
                Typed::new(date, Ty::String(Taint::default()))
            }
            TOOLS => self.tools(at),
            "loop" if self.loops > 0 => self.mistake(
                Code::Unsupported,
                at,
                "`loop` is only for its fields, such as `loop.index`",
                None,
            ),
            _ => self.global(name, at),
        }
    }

    /// The value of a name that a branch may leave as it was.
    pub(in crate::compiler::check) fn name_if_known(&mut self, name: &str) -> Option<Typed> {
        let declared = self.checker.names.get(Namespace::Value, name).is_some();
        (declared || self.scope.get(name).is_some()).then(|| self.name(name, &(0..0)))
    }

    pub(super) fn clock(&mut self, at: &Range<usize>) -> Expression {
        self.note_read(NOW, at, Some("the clock changes".to_owned()));
        Expression::read(NOW)
    }

    fn note_read(&mut self, name: &str, at: &Range<usize>, volatile: Option<String>) {
        self.read(name);
        let volatile = volatile.filter(|_| !self.checker.walk.allowed.contains(&Code::VolatilePrefix));
        let read = Read { name: name.to_owned(), span: self.span(at), volatile };
        self.checker.walk.reads.push(read);
    }

    fn global(&mut self, name: &str, at: &Range<usize>) -> Typed {
        let span = self.span(at);
        let Some(element) = self.checker.names.get(Namespace::Value, name) else {
            if matches!(name, "null" | "nil") {
                let help = "did you mean `none`?".to_owned();
                return self.mistake(Code::UnknownName, at, format!("unknown name `{name}`"), Some(help));
            }
            let mut visible: Vec<_> = self.scope.locals.iter().map(|local| local.name.as_str()).collect();
            visible.extend([NOW, "today"]);
            self.checker.unknown(Namespace::Value, name, span, &visible);
            return Typed::unknown();
        };
        if element.kind == Kind::Secret && !self.scope.may_read_secrets {
            let help = "a secret goes only into an `http` header or a model's `key=`".to_owned();
            return self.mistake(
                Code::Secret,
                at,
                format!("the secret `{name}` cannot be read here"),
                Some(help),
            );
        }
        let global = self.checker.value(element, span);
        let checker = &mut *self.checker;
        checker.warn_of_value(element, &global);
        let definition = (checker.plan.consts.get(name), checker.plan.secrets.get(name));
        checker.walk.hash(&definition);
        self.note_read(name, at, global.volatile.clone());
        Typed::validated(name, global.ty.clone())
    }

    fn tools(&mut self, at: &Range<usize>) -> Typed {
        let Some(offers) = self.scope.offers.clone() else {
            let help = "it is known inside a prompt, except where it would decide which tools are offered";
            return self.mistake(Code::UnknownName, at, "`tools` cannot be read here", Some(help.to_owned()));
        };
        self.note_read(TOOLS, at, None);
        Typed::validated(TOOLS, Ty::list(Ty::String(offers.names_from_data.clone())))
    }

    pub(super) fn function(&mut self, call: &Call) -> Typed {
        let args: Vec<_> = call.args.iter().map(|(_, arg)| self.expression(arg)).collect();
        let (name, by_position) = (&call.name, call.args.iter().all(|(name, _)| name.is_none()));
        let usage = match (name.text.as_str(), args.as_slice()) {
            ("duration", [text]) if by_position => return self.duration(text),
            ("tool", [tool]) if by_position && tool.literal().is_some() => return self.tool(tool),
            ("range", bounds) if by_position && (1..=3).contains(&bounds.len()) => return self.range(bounds),
            ("duration", _) => "duration('24h')",
            ("tool", _) => "tool('name')",
            ("range", _) => "range(start, stop, step)",
            // A refused macro has been reported.
            (other, _)
                if self.scope.get(other).is_some_and(|local| matches!(local.value.ty, Ty::Unknown)) =>
            {
                return Typed::unknown();
            }
            (other, _) => {
                let help = match other {
                    NOW | "today" => format!("write `{other}`, without parentheses"),
                    "len" => "write `value | length`".to_owned(),
                    _ => suggest::help(other, "functions", FUNCTIONS),
                };
                return self.mistake(
                    Code::UnknownFilter,
                    &name.at,
                    format!("unknown function `{other}`"),
                    Some(help),
                );
            }
        };
        let message = format!("`{}` cannot take these arguments", name.text);
        self.mistake(Code::Arguments, &name.at, message, Some(format!("write `{usage}`")))
    }

    fn duration(&mut self, text: &Typed) -> Typed {
        match (self.required(text), text.literal()) {
            (Some(ty), _) if !ty.is_string() => drop(self.mismatch(text, "a string")),
            (_, Some(literal)) if parse_duration(literal).is_none() => {
                let help = "write a number with a unit, such as `30s`, `1h30m` or `3d`".to_owned();
                self.error(
                    Code::InvalidValue,
                    &text.at,
                    format!("{} is not a duration", quoted(literal)),
                    Some(help),
                );
            }
            _ => {}
        }
        Typed::new(text.expr.call(Builtin::Duration, []), Ty::Duration)
    }

    fn range(&mut self, bounds: &[Typed]) -> Typed {
        bounds.iter().for_each(|bound| self.expect_int(bound));
        let mut args: Vec<_> = bounds.iter().map(|bound| bound.expr.clone()).collect();
        if args.len() == 1 {
            args.insert(0, Constant::Int(0).into());
        }
        args.resize(3, Constant::Int(1).into());
        Typed::new(Expression::Call(Builtin::Range, args.into()), Ty::list(Ty::Int))
    }

    fn tool(&mut self, tool: &Typed) -> Typed {
        let name = tool.literal().unwrap_or_default();
        let offered = self.scope.offers.as_ref().is_some_and(|offers| offers.always_has(name));
        if self.known_tool(tool) && !offered && !self.scope.knows(&tool.expr, Is::Offered) {
            let help =
                format!("offer it with `tools {name}`, or put this inside `{{% if '{name}' in tools %}}`");
            let message = format!("the prompt does not always offer the tool {}", quoted(name));
            self.error(Code::ToolNotOffered, &tool.at, message, Some(help));
        }
        Typed::new(Expression::string(name), Ty::String(Taint::default()))
    }

    /// Whether a literal could be a tool's name. Tools from data may have any.
    pub(super) fn known_tool(&mut self, tool: &Typed) -> bool {
        let name = tool.literal().unwrap_or_default();
        self.checker.mention_of(Namespace::Tool, name, self.span_of_word(name, &tool.at));
        let known = self.checker.names.get(Namespace::Tool, name).is_some()
            || self.scope.offers.as_ref().is_some_and(|offers| offers.has_some_from_data);
        if !known {
            self.checker.unknown(Namespace::Tool, name, self.text.span_of(tool.at.clone()), &[]);
        }
        known
    }
}
