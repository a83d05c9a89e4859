//! Fields, indexes and slices.

use std::ops::Range;

use super::Typed;
use crate::compiler::check::Checker;
use crate::compiler::check::lowering::Lowering;
use crate::compiler::check::scope::{Fact, Is};
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Expr, ExprKind, Name};
use crate::plan::{Builtin, Constant, Expression, from_serde_name};
use crate::runtime::suggest::{self, quoted};

const LOOP_FIELDS: [(&str, Ty); 7] = [
    ("index", Ty::Int),
    ("index0", Ty::Int),
    ("revindex", Ty::Int),
    ("revindex0", Ty::Int),
    ("length", Ty::Int),
    ("first", Ty::Bool),
    ("last", Ty::Bool),
];

fn lookup(subject: &Typed, key: Expression) -> Expression {
    subject.expr.call(Builtin::Lookup, [key])
}

impl Checker<'_> {
    /// What is known of `map[key]` when `key` is one of its own keys.
    pub(in crate::compiler::check) fn own_key(&self, map: &Typed, key: Expression) -> Option<Fact> {
        let (_, values) = self.entries(&map.ty)?;
        let is_there = !matches!(values, Ty::Optional(_) | Ty::None);
        is_there.then(|| Fact { expr: lookup(map, key), is: Is::Present })
    }
}

impl Lowering<'_, '_> {
    pub(super) fn field(&mut self, subject: &Expr, name: &Name) -> Typed {
        if matches!(&subject.kind, ExprKind::Name(word) if word == "loop") && self.loops > 0 {
            let fields = Ty::Fields(LOOP_FIELDS.map(|(name, ty)| (name.to_owned(), ty)).into());
            let typed = self.field_of(&Typed::new(Expression::NONE, fields), &name.text, &name.at);
            let field = from_serde_name(&name.text).map(|field| Expression::Loop(self.loops - 1, field));
            return Typed::new(field.unwrap_or(Expression::NONE), typed.ty);
        }
        let subject = self.expression(subject);
        self.field_of(&subject, &name.text, &name.at)
    }

    pub(super) fn field_of(&mut self, subject: &Typed, name: &str, at: &Range<usize>) -> Typed {
        self.index_field(&subject.ty, name, at);
        let ty = match subject.ty.present() {
            json @ Ty::Json(_) => return Typed::new(lookup(subject, Expression::string(name)), json),
            ty => ty,
        };
        match self.required(subject) {
            None => return Typed::unknown(),
            Some(Ty::Never) => return subject.unreached(),
            Some(_) => {}
        }
        if let Ty::Map(_, values) = &ty {
            return Typed::new(lookup(subject, Expression::string(name)), (**values).clone().optional());
        }
        if let Some(field) = self.checker.field(&ty, name) {
            return Typed {
                is_validated: subject.is_validated,
                ..Typed::new(subject.expr.field(name), field)
            };
        }
        let known = self.checker.field_names(&ty);
        let help = match (known.is_empty(), self.checker.item(&ty)) {
            (false, _) => Some(suggest::help(name, "fields", known.iter().map(String::as_str))),
            (_, Some(item)) if self.checker.field(&item, name).is_some() => {
                Some(format!("its items have one: loop over it, or use `| map(attribute='{name}')`"))
            }
            _ => ["length", "size", "count"].contains(&name).then(|| "write `| length`".to_owned()),
        };
        self.mistake(Code::UnknownField, at, format!("`{ty}` has no field {}", quoted(name)), help)
    }

    pub(super) fn index(&mut self, subject: &Expr, written: &Expr, at: &Range<usize>) -> Typed {
        let (subject, index) = (self.expression(subject), self.expression(written));
        if let Some(name) = written.as_str() {
            return self.field_of(&subject, name, &index.at);
        }
        let ty =
            if let json @ Ty::Json(_) = subject.ty.present() { Some(json) } else { self.required(&subject) };
        let ty = match ty {
            None => return Typed::unknown(),
            Some(Ty::Never) => return subject.unreached(),
            Some(ty) => ty,
        };

        // A key only chooses, as a branch does, so its own trust does not pass to the result.
        let looked_up = match &ty {
            Ty::Json(_) => Some(ty.clone()),
            _ => self.checker.entries(&ty).map(|(_, values)| values.optional()),
        };
        if let Some(result) = looked_up {
            if self.required(&index).is_some_and(|key| !key.is_key()) {
                self.mismatch(&index, "a key");
            }
            return Typed::new(lookup(&subject, index.expr), result);
        }
        let item = match (&ty, &written.kind) {
            (Ty::Tuple(items), ExprKind::Constant(Constant::Int(position))) => {
                usize::try_from(*position).ok().and_then(|position| items.get(position)).cloned()
            }
            _ => None,
        };
        let char = || ty.is_string().then(|| Ty::String(ty.text()));
        let Some(item) = item.or_else(|| self.checker.item(&ty)).or_else(char) else {
            return self.mismatch(&subject, "a list, a map or a string");
        };
        self.expect_int(&index);
        let source = Expression::string(&self.source(at));
        let strict = subject.expr.call(Builtin::Index, [index.expr.clone(), source]);
        let or_none = (!ty.is_string()).then(|| lookup(&subject, index.expr));
        match (or_none, &item) {
            (Some(lenient), Ty::Json(_) | Ty::Optional(_) | Ty::None | Ty::Mixed) => {
                Typed::new(lenient, item)
            }
            (or_none, _) => Typed { or_none, ..Typed::new(strict, item) },
        }
    }

    pub(super) fn slice(&mut self, subject: &Expr, bounds: &[Option<Expr>; 3]) -> Typed {
        let subject = self.expression(subject);
        let bounds = bounds.each_ref().map(|bound| match bound {
            Some(bound) => {
                let bound = self.expression(bound);
                self.expect_int(&bound);
                bound.expr
            }
            None => Expression::NONE,
        });
        let slice = subject.expr.call(Builtin::Slice, bounds);
        let Some(ty) = self.required(&subject) else { return Typed::unknown() };
        match self.checker.item(&ty) {
            Some(item) => Typed::new(slice, Ty::list(item)),
            None if ty.is_string() => Typed::new(slice, Ty::String(ty.text())),
            None => self.mismatch(&subject, "a list or a string"),
        }
    }

    pub(super) fn expect_int(&mut self, value: &Typed) {
        if self.required(value).is_some_and(|ty| !matches!(ty, Ty::Int | Ty::Never)) {
            self.mismatch(value, "an int");
        }
    }
}
