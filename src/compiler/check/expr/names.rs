//! Names and functions in an expression.

use std::ops::Range;
use std::rc::Rc;

use super::TypedExpr;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::names::Namespace;
use crate::compiler::check::pass::ValueRead;
use crate::compiler::check::scope::FactKind;
use crate::compiler::check::signatures::ArgKind;
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::ElementKind;
use crate::compiler::template::ast::Call;
use crate::plan::{Builtin, Constant, Expression, HIDDEN_NOW, MODEL, NOW, TOOLS};
use crate::runtime::suggest::{self, Help};
use crate::runtime::time::parse_duration;
use crate::runtime::wording::quoted;

const FUNCTIONS: [&str; 3] = ["duration", "range", "tool"];

impl TemplateLowering<'_, '_> {
    pub(super) fn name(&mut self, name: &str, at: &Range<usize>) -> TypedExpr {
        if let Some(local) = self.scope.get(name).cloned() {
            local.reads.iter().for_each(|read| self.add_read(read));
            if let Some(slot) = local.slot() {
                self.draft.template.slot_names.insert(slot.to_owned(), name.to_owned());
            }
            if let Some(lost) = self.set_in_loops.iter().position(|set| Rc::ptr_eq(set, &local)) {
                self.set_in_loops.swap_remove(lost);
                let message = format!(
                    "`{name}` is as it was before the loop: a `set` inside a loop ends with its round"
                );
                let help = "compute it with filters, such as `selectattr`, `length` or `sum`";
                self.error(Code::NoEffect, at, message, Some(help.into()));
            }
            return local.value.clone();
        }
        match name {
            _ if self.is_declared(name) => self.global(name, at),
            NOW => TypedExpr::new(self.clock(at), Ty::Timestamp),
            "today" => {
                let date = self.clock(at).call(Builtin::Date, ["%Y-%m-%d", "UTC"].map(Expression::string));
                TypedExpr::new(date, Ty::String(Taint::default()))
            }
            TOOLS => self.tools(at),
            MODEL if !self.checker.names.all(Namespace::Model).is_empty() => self.model(at),
            "loop" if !self.loop_items.is_empty() => {
                let message = "`loop` is only for its fields, such as `loop.index`";
                self.fail(Code::Unsupported, at, message, None)
            }
            _ => self.global(name, at),
        }
    }

    /// The value of `name` if it is defined, for a branch that does not set it.
    pub fn name_if_known(&mut self, name: &str) -> Option<TypedExpr> {
        let declared = self.checker.names.get(Namespace::Value, name);
        let is_readable =
            declared.is_some_and(|it| it.kind != ElementKind::Secret || self.scope.may_read_secrets);
        (is_readable || self.scope.get(name).is_some()).then(|| self.name(name, &(0..0)))
    }

    pub(super) fn clock(&mut self, at: &Range<usize>) -> Expression {
        let name = if self.is_declared(NOW) { HIDDEN_NOW } else { NOW };
        self.record_read(name, at, Some("the clock changes".to_owned()));
        Expression::read(name)
    }

    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.checker.names.get(Namespace::Value, name).is_some()
    }

    fn record_read(&mut self, name: &str, at: &Range<usize>, volatile: Option<String>) {
        self.add_read(name);
        let volatile = volatile.filter(|_| !self.checker.pass.allowed.contains(&Code::VolatilePrefix));
        let read = ValueRead { name: name.to_owned(), span: self.span(at), volatile };
        self.checker.pass.reads.push(read);
    }

    fn global(&mut self, name: &str, at: &Range<usize>) -> TypedExpr {
        let span = self.span(at);
        let Some(element) = self.checker.names.get(Namespace::Value, name) else {
            if matches!(name, "null" | "nil") {
                let help = Help::did_you_mean("none");
                return self.fail(Code::UnknownName, at, format!("unknown name `{name}`"), Some(help));
            }
            let mut visible: Vec<_> = self.scope.locals.iter().map(|local| local.name.as_str()).collect();
            visible.extend([NOW, "today"]);
            self.checker.report_unknown(Namespace::Value, name, span, &visible);
            return TypedExpr::unknown();
        };
        if element.kind == ElementKind::Secret && !self.scope.may_read_secrets {
            let help = "a secret goes only into an `http` header or a model's `key=`";
            let message = format!("the secret `{name}` cannot be read here");
            return self.fail(Code::Secret, at, message, Some(help.into()));
        }
        self.note_read(name);
        let global = self.checker.check_value(element, span);
        self.checker.warn_of_value(element, &global);
        let definition = (self.checker.plan.consts.get(name), self.checker.plan.secrets.get(name));
        self.checker.pass.hash(&definition);
        self.record_read(name, at, global.volatile.clone());
        TypedExpr::validated(name, global.ty.clone())
    }

    fn tools(&mut self, at: &Range<usize>) -> TypedExpr {
        let Some(offers) = self.scope.offers.clone() else {
            let help = "it is known inside a prompt, except where it would decide which tools are offered";
            return self.fail(Code::UnknownName, at, "`tools` cannot be read here", Some(help.into()));
        };
        self.record_read(TOOLS, at, None);
        TypedExpr::validated(TOOLS, Ty::list(Ty::String(offers.names_from_data.clone())))
    }

    /// The name of the request's model. It is an enum, so a comparison with a misspelt name is an error.
    fn model(&mut self, at: &Range<usize>) -> TypedExpr {
        if !self.scope.is_in_prompt {
            let help = "it is known inside a prompt; a source's value is the same for every model";
            return self.fail(Code::UnknownName, at, "`model` cannot be read here", Some(help.into()));
        }
        self.record_read(MODEL, at, None);
        let models = self.checker.names.all(Namespace::Model);
        let names = models.iter().map(|model| model.name().as_str().to_owned());
        TypedExpr::validated(MODEL, Ty::Enum(MODEL.into(), names.collect()))
    }

    pub(super) fn function(&mut self, call: &Call) -> TypedExpr {
        let args: Vec<_> = call.args.iter().map(|(_, arg)| self.expression(arg)).collect();
        let name = &call.name;
        let by_position = call.args.iter().all(|(name, _)| name.is_none());
        let usage = match (name.text.as_str(), args.as_slice()) {
            ("duration", [text]) if by_position => return self.duration(text),
            ("tool", [tool]) if by_position && let Some(name) = tool.literal() => {
                return self.tool(name, tool);
            }
            ("range", bounds) if by_position && (1..=3).contains(&bounds.len()) => return self.range(bounds),
            ("duration", _) => "duration('24h')",
            ("tool", _) => "tool('name')",
            ("range", _) => "range(start, stop, step)",
            // A macro has been refused already, where it is defined.
            (other, _)
                if self.scope.get(other).is_some_and(|local| matches!(local.value.ty, Ty::Unknown)) =>
            {
                return TypedExpr::unknown();
            }
            (other, _) => {
                let help = match other {
                    NOW | "today" => format!("write `{other}`, without parentheses").into(),
                    "super" => "write `{{ super() }}` alone, inside a block".into(),
                    "namespace" => {
                        "values cannot be changed; compute it with `selectattr`, `map` or `sum`".into()
                    }
                    "len" => "write `value | length`".into(),
                    _ => suggest::help(other, "functions", FUNCTIONS),
                };
                let message = format!("unknown function `{other}`");
                return self.fail(Code::UnknownFilter, &name.at, message, Some(help));
            }
        };
        let message = format!("`{}` cannot take these arguments", name.text);
        self.fail(Code::Arguments, &name.at, message, Some(format!("write `{usage}`").into()))
    }

    fn duration(&mut self, text: &TypedExpr) -> TypedExpr {
        match (self.require_present(text), text.literal()) {
            (Some(ty), _) if !ty.is_string() => {
                self.mismatch(text, &[ArgKind::String]);
            }
            (_, Some(literal)) if parse_duration(literal).is_none() => {
                let help = "write a number with a unit, such as `30s`, `1h30m` or `3d`";
                let message = format!("{} is not a duration", quoted(literal));
                self.error(Code::InvalidValue, &text.at, message, Some(help.into()));
            }
            _ => {}
        }
        TypedExpr::new(text.expr.call(Builtin::Duration, []), Ty::Duration)
    }

    fn range(&mut self, bounds: &[TypedExpr]) -> TypedExpr {
        bounds.iter().for_each(|bound| self.expect_int(bound));
        let mut args: Vec<_> = bounds.iter().map(|bound| bound.expr.clone()).collect();
        if args.len() == 1 {
            args.insert(0, Constant::Int(0).into());
        }
        args.resize(3, Constant::Int(1).into());
        TypedExpr::new(Expression::Call(Builtin::Range, args.into()), Ty::list(Ty::Int))
    }

    fn tool(&mut self, name: &str, tool: &TypedExpr) -> TypedExpr {
        let offered = self.scope.offers.as_ref().is_some_and(|offers| offers.always_has(name))
            || self.scope.knows(&tool.expr, FactKind::Offered);
        if self.check_tool_name(name, &tool.at) && !offered {
            let help =
                format!("offer it with `tools {name}`, or put this inside `{{% if '{name}' in tools %}}`");
            let message = format!("the prompt does not always offer the tool {}", quoted(name));
            self.error(Code::ToolNotOffered, &tool.at, message, Some(help.into()));
        }
        TypedExpr::new(Expression::string(name), Ty::String(Taint::default()))
    }

    /// Whether `name` could be a tool's name, with an error if not. Tools from data may have any name.
    pub(super) fn check_tool_name(&mut self, name: &str, at: &Range<usize>) -> bool {
        self.checker.mention_of(Namespace::Tool, name, self.span_of_word(name, at));
        let known = self.checker.names.get(Namespace::Tool, name).is_some()
            || self.scope.offers.as_ref().is_some_and(|offers| offers.has_some_from_data);
        if !known {
            self.checker.report_unknown(Namespace::Tool, name, self.span(at), &[]);
        }
        known
    }
}
