//! Python's common methods of strings and dicts.

use std::ops::Range;

use super::TypedExpr;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::signatures::{ArgKind, METHODS};
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Call, Expr, Name};
use crate::plan::{Builtin, Constant};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

impl TemplateLowering<'_, '_> {
    pub(super) fn method(&mut self, subject: &Expr, call: &Call, at: &Range<usize>) -> TypedExpr {
        let name = call.name.text.as_str();
        match (name, call.args.as_slice()) {
            ("join", [(None, items)]) => {
                let filter = Call { name: call.name.clone(), args: vec![(None, subject.clone())] };
                return self.filter_or_test(false, items, &filter, at);
            }
            ("get", [(None, key)]) => return self.get(subject, key, None),
            ("get", [(None, key), (None, fallback)]) => return self.get(subject, key, Some(fallback)),
            _ => {}
        }
        let subject = self.expression(subject);
        let args = self.arguments(call);
        let Some(method) = METHODS.iter().find(|method| method.name() == name) else {
            return self.unknown_method(&call.name);
        };
        self.refuse_markup(&subject);
        self.apply(method, &subject, &call.name, args, at)
            .map_or_else(TypedExpr::unknown, |(_, result)| result)
    }

    fn unknown_method(&mut self, name: &Name) -> TypedExpr {
        let help = match name.text.as_str() {
            "join" | "get" => {
                let help = "write `separator.join(list)` or `map.get(key, default)`";
                let message = format!("`{}` cannot take these arguments", name.text);
                return self.fail(Code::Arguments, &name.at, message, Some(help.into()));
            }
            "append" | "extend" | "insert" | "update" | "pop" | "setdefault" => {
                "values cannot be changed; build the list with `select`, `map` or `+`".into()
            }
            "format" => "write `'%s' % value`, or join with `~`".into(),
            "strftime" | "isoformat" => "use the filter `date`".into(),
            other => suggest::help(
                other,
                "methods",
                METHODS.iter().map(|method| method.name()).chain(["get", "join"]),
            ),
        };
        self.fail(Code::UnknownFilter, &name.at, format!("unknown method {}", quoted(&name.text)), Some(help))
    }

    /// Checks `map.get(key, fallback)`. On a record, the key must be one of its fields.
    fn get(&mut self, subject: &Expr, written: &Expr, fallback: Option<&Expr>) -> TypedExpr {
        let (subject, key) = (self.expression(subject), self.expression(written));
        let fallback = fallback.map(|fallback| self.expression(fallback));
        let Some(ty) = self.require_present(&subject) else { return TypedExpr::unknown() };
        if let (Ty::Record(..), Some(name)) = (&ty, written.as_str()) {
            let field = self.field_of(&subject, name, &key.at).narrowed(&self.scope);
            let Some(fallback) = fallback.filter(|_| matches!(field.ty, Ty::Optional(_))) else {
                return field;
            };
            let ty = self.checker.unify(&field.ty.present(), &fallback.ty);
            return TypedExpr::new(
                field.expr.call(Builtin::Default, [fallback.expr, Constant::Bool(false).into()]),
                ty,
            );
        }
        let values = self.checker.entry_types(&ty).map(|(_, values)| values);
        let Some(values) = values.or(matches!(ty, Ty::Json(_)).then_some(ty)) else {
            return self.mismatch(&subject, &[ArgKind::Map]);
        };
        if self.require_present(&key).is_some_and(|ty| !ty.is_key() && !self.is_dynamic(&ty)) {
            self.mismatch_described(&key, Some(ArgKind::Key), "a key");
        }
        let is_none_if_absent = fallback.is_none();
        let fallback = fallback.unwrap_or(TypedExpr::constant(Constant::None, 0..0));
        let ty = match values {
            json @ Ty::Json(_) if is_none_if_absent => json,
            values => self.checker.unify(&values, &fallback.ty),
        };
        let mut found =
            TypedExpr::new(subject.expr.call(Builtin::Get, [key.expr.clone(), fallback.expr]), ty);
        found.if_true.extend(self.checker.own_key_fact(&subject, key.expr).filter(|_| is_none_if_absent));
        found
    }
}
