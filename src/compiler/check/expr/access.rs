//! Fields, indexes and slices.

use std::ops::Range;

use super::TypedExpr;
use crate::compiler::check::Checker;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::scope::{FactKind, NarrowingFact};
use crate::compiler::check::signatures::ArgKind;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::{Expr, ExprKind, Name};
use crate::plan::{Builtin, Constant, Expression, from_serde_name};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

const LOOP_FIELDS: [(&str, Ty); 7] = [
    ("index", Ty::Int),
    ("index0", Ty::Int),
    ("revindex", Ty::Int),
    ("revindex0", Ty::Int),
    ("length", Ty::Int),
    ("first", Ty::Bool),
    ("last", Ty::Bool),
];

fn lookup(subject: &TypedExpr, key: Expression) -> Expression {
    subject.expr.call(Builtin::Lookup, [key])
}

impl Checker<'_> {
    /// The fact that `map[key]` is present, for a `key` that is known to be in the map.
    pub fn own_key_fact(&self, map: &TypedExpr, key: Expression) -> Option<NarrowingFact> {
        let (_, values) = self.entry_types(&map.ty)?;
        let is_present = !matches!(values, Ty::Optional(_) | Ty::None);
        is_present.then(|| NarrowingFact { expr: lookup(map, key), kind: FactKind::Present })
    }
}

impl TemplateLowering<'_, '_> {
    pub(super) fn field(&mut self, subject: &Expr, name: &Name) -> TypedExpr {
        if matches!(&subject.kind, ExprKind::Name(word) if word == "loop")
            && let Some(item) = self.loop_items.last()
        {
            let neighbours = ["previtem", "nextitem"].map(|name| (name, item.clone().optional()));
            let fields = LOOP_FIELDS.into_iter().chain(neighbours).map(|(name, ty)| (name.to_owned(), ty));
            let fields = Ty::Fields(fields.collect());
            let typed = self.field_of(&TypedExpr::new(Expression::NONE, fields), &name.text, &name.at);
            let field =
                from_serde_name(&name.text).map(|field| Expression::Loop(self.loop_items.len() - 1, field));
            return TypedExpr::new(field.unwrap_or(Expression::NONE), typed.ty);
        }
        let subject = self.expression(subject);
        self.refuse_method_as_field(name);
        self.field_of(&subject, &name.text, &name.at)
    }

    /// The type of a value whose field or item is read. Only JSON may be none here, as its lookups give none.
    fn subject_type(&mut self, subject: &TypedExpr) -> Option<Ty> {
        match subject.ty.present() {
            json @ Ty::Json(_) => Some(json),
            _ => self.require_present(subject),
        }
    }

    /// The type of a map's value for a key that it may lack. In Jinja2, JSON can itself be undefined.
    fn looked_up(&self, values: Ty) -> Ty {
        if self.is_dynamic(&values) { values } else { values.optional() }
    }

    pub(super) fn field_of(&mut self, subject: &TypedExpr, name: &str, at: &Range<usize>) -> TypedExpr {
        self.index_field(&subject.ty, name, at);
        let by_key = |ty| TypedExpr::new(lookup(subject, Expression::string(name)), ty);
        let ty = match self.subject_type(subject) {
            None => return TypedExpr::unknown(),
            Some(Ty::Never) => return subject.unreached(),
            Some(json @ Ty::Json(_)) => return by_key(json),
            Some(Ty::Map(_, values)) => return by_key(self.looked_up((*values).clone())),
            Some(ty) => ty,
        };
        if let Some(field) = self.checker.field_type(&ty, name) {
            let is_validated = subject.is_validated;
            return TypedExpr { is_validated, ..TypedExpr::new(subject.expr.field(name), field) };
        }
        let known = self.checker.field_names(&ty);
        let help = match (known.is_empty(), self.checker.item_type(&ty)) {
            (false, _) => Some(suggest::help(name, "fields", known.iter().map(String::as_str))),
            (_, Some(item)) if self.checker.field_type(&item, name).is_some() => {
                Some(format!("its items have one: loop over it, or use `| map(attribute='{name}')`").into())
            }
            _ => ["length", "size", "count"].contains(&name).then(|| "write `| length`".into()),
        };
        self.fail(Code::UnknownField, at, format!("`{ty}` has no field {}", quoted(name)), help)
    }

    pub(super) fn index(&mut self, subject: &Expr, written: &Expr, at: &Range<usize>) -> TypedExpr {
        let subject = self.expression(subject);
        let index = self.expression(written);
        if let Some(name) = written.as_str() {
            return self.field_of(&subject, name, &index.at);
        }
        let ty = match self.subject_type(&subject) {
            None => return TypedExpr::unknown(),
            Some(Ty::Never) => return subject.unreached(),
            Some(ty) => ty,
        };

        // A key only selects a value, as a branch does, so the key's taint does not pass to the result.
        let looked_up = match &ty {
            Ty::Json(_) => Some(ty.clone()),
            _ => self.checker.entry_types(&ty).map(|(_, values)| self.looked_up(values)),
        };
        if let Some(result) = looked_up {
            if self.require_present(&index).is_some_and(|key| !key.is_key() && !self.is_dynamic(&key)) {
                self.mismatch_described(&index, Some(ArgKind::Key), "a key");
            }
            return TypedExpr::new(lookup(&subject, index.expr), result);
        }
        let item = match (&ty, &written.kind) {
            (Ty::Tuple(items), ExprKind::Constant(Constant::Int(position))) => {
                usize::try_from(*position).ok().and_then(|position| items.get(position)).cloned()
            }
            _ => None,
        };
        let char = || ty.is_string().then(|| Ty::String(ty.scalar_taint()));
        let Some(item) = item.or_else(|| self.checker.item_type(&ty)).or_else(char) else {
            return self.mismatch_described(&subject, Some(ArgKind::LIST), "a list, a map or a string");
        };
        self.expect_int(&index);
        let source = Expression::string(&self.snippet(at));
        let strict = subject.expr.call(Builtin::Index, [index.expr.clone(), source]);
        let or_none = (!ty.is_string()).then(|| lookup(&subject, index.expr));
        match (or_none, &item) {
            (Some(lenient), Ty::Json(_) | Ty::Optional(_) | Ty::None | Ty::Mixed) => {
                TypedExpr::new(lenient, item)
            }
            (or_none, _) => TypedExpr { or_none, ..TypedExpr::new(strict, item) },
        }
    }

    pub(super) fn slice(&mut self, subject: &Expr, bounds: &[Option<Expr>; 3]) -> TypedExpr {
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
        let Some(ty) = self.require_present(&subject) else { return TypedExpr::unknown() };
        match self.checker.item_type(&ty) {
            Some(item) => TypedExpr::new(slice, Ty::list(item)),
            None if self.is_dynamic(&ty) => TypedExpr::new(slice, ty),
            None if ty.is_string() => TypedExpr::new(slice, Ty::String(ty.scalar_taint())),
            None => self.mismatch(&subject, &[ArgKind::LIST, ArgKind::String]),
        }
    }

    pub(super) fn expect_int(&mut self, value: &TypedExpr) {
        if self
            .require_present(value)
            .is_some_and(|ty| !matches!(ty, Ty::Int | Ty::Never) && !self.is_dynamic(&ty))
        {
            self.mismatch(value, &[ArgKind::Int]);
        }
    }
}
