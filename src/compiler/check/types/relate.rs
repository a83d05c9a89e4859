//! Unification and conversion of types. No operation here may lose taint.

use std::ops::Range;
use std::rc::Rc;

use super::RecordField;
use crate::compiler::check::Checker;
use crate::compiler::check::expr::TypedExpr;
use crate::compiler::check::taint::Taint;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::{Code, Span};
use crate::plan::{Builtin, Constant, Expression, Type};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

impl Checker<'_> {
    /// The type of a value that is either `a` or `b`.
    pub fn unify(&self, a: &Ty, b: &Ty) -> Ty {
        match (a, b) {
            (Ty::Unknown, _) | (_, Ty::Unknown) => Ty::Unknown,
            (Ty::Never, other) | (other, Ty::Never) => other.clone(),
            (Ty::None, other) | (other, Ty::None) => other.clone().optional(),
            (Ty::Optional(inner), other) | (other, Ty::Optional(inner)) => {
                self.unify(inner, &other.present()).optional()
            }
            (Ty::Bool, Ty::Bool) | (Ty::Int, Ty::Int) => a.clone(),
            (Ty::Timestamp, Ty::Timestamp) | (Ty::Duration, Ty::Duration) => a.clone(),
            (Ty::Enum(x, _), Ty::Enum(y, _)) if x == y => a.clone(),
            _ if a.is_number() && b.is_number() => Ty::Float,
            _ if a.is_string() && b.is_string() => Ty::String(a.scalar_taint().join(&b.scalar_taint())),
            _ if a.is_scalar() && b.is_scalar() => Ty::Scalar(a.scalar_taint().join(&b.scalar_taint())),
            (Ty::Json(taint), other) | (other, Ty::Json(taint)) if other.is_data() => {
                Ty::Json(taint.join(&self.taint_of(other)))
            }
            (Ty::Media(x), Ty::Media(y)) => Ty::Media(x.join(y)),
            (Ty::Messages(x), Ty::Messages(y)) => Ty::Messages(x.join(y)),
            (Ty::Record(x, first, _), Ty::Record(y, second, _)) if x == y => {
                Ty::Record(x.clone(), first.join(second), Rc::default())
            }
            (Ty::Tuple(x), Ty::Tuple(y)) if x.len() == y.len() => {
                Ty::Tuple(x.iter().zip(y.iter()).map(|(x, y)| self.unify(x, y)).collect())
            }
            (Ty::Fields(x), Ty::Fields(y))
                if x.len() == y.len() && x.iter().zip(y.iter()).all(|(x, y)| x.0 == y.0) =>
            {
                let fields = x.iter().zip(y.iter()).map(|(x, y)| (x.0.clone(), self.unify(&x.1, &y.1)));
                Ty::Fields(fields.collect())
            }
            _ if let Some((x, y)) = self.item_type(a).zip(self.item_type(b)) => Ty::list(self.unify(&x, &y)),
            _ if let Some(((keys, x), (more, y))) = self.entry_types(a).zip(self.entry_types(b)) => {
                Ty::Map(keys.join(&more), Rc::new(self.unify(&x, &y)))
            }
            _ => Ty::Mixed,
        }
    }

    /// The taint of the keys and the type of the values, if `ty` is map-like.
    pub fn entry_types(&self, ty: &Ty) -> Option<(Taint, Ty)> {
        match ty {
            Ty::Unknown | Ty::Never => Some((Taint::default(), ty.clone())),
            Ty::Map(keys, values) => Some((keys.clone(), (**values).clone())),
            Ty::Fields(fields) => {
                Some((Taint::default(), fields.iter().fold(Ty::Never, |all, (_, ty)| self.unify(&all, ty))))
            }
            _ => None,
        }
    }

    /// Converts `actual` to the declared type `wanted`, keeping its taint. None unless every value fits.
    pub fn convert(&self, actual: &Ty, wanted: &Type) -> Option<Ty> {
        Some(match (actual, wanted) {
            (Ty::Unknown, _) => Ty::Unknown,
            (Ty::Never, _) | (Ty::None, Type::Optional(_)) => self.untainted(wanted),
            (_, Type::Optional(inner)) => self.convert(&actual.present(), inner)?.optional(),
            (_, Type::Json) if actual.is_data() => Ty::Json(self.taint_of(actual)),
            (_, Type::String) if actual.is_string() => Ty::String(actual.scalar_taint()),
            (Ty::Int, Type::Float) => Ty::Float,
            (_, Type::List(item)) => Ty::list(self.convert(&self.item_type(actual)?, item)?),
            (_, Type::Map(values)) => {
                let (keys, actual) = self.entry_types(actual)?;
                Ty::Map(keys, Rc::new(self.convert(&actual, values)?))
            }
            (Ty::Fields(given), Type::Named(name)) => {
                let fields = self.records.get(name).filter(|fields| fields.len() == given.len())?;
                for field in fields.iter() {
                    self.convert(&self.field_type(actual, field.name.as_str())?, field.ty.as_ref()?)?;
                }
                Ty::Record(name.as_str().into(), self.taint_of(actual), Rc::default())
            }
            _ if actual.to_plan_type() == *wanted && *wanted != Type::Json => actual.clone(),
            _ => return None,
        })
    }

    /// Checks that each literal in `value` is a variant, if `ty` is an enum.
    pub fn check_variants(&mut self, ty: &Ty, value: &TypedExpr, span_of: impl Fn(Range<usize>) -> Span) {
        let Ty::Enum(name, variants) = ty.present() else { return };
        for (literal, at) in value.literals.iter().filter(|(literal, _)| !variants.contains(literal)) {
            let help = suggest::help(literal, "variants", variants.iter().map(String::as_str));
            let message = format!("{} is not a `{name}`", quoted(literal));
            self.error_with_help(Code::UnknownVariant, span_of(at.clone()), message, help);
        }
    }

    /// Converts the ints in `given` to floats wherever `wanted` has a `float`, so that they print as floats.
    /// Returns whether `given` changed.
    pub fn widen_ints(&self, given: &mut TypedExpr, wanted: &Type) -> bool {
        let Some(places) = self.int_positions(&given.ty, wanted, !given.is_validated) else { return false };
        given.expr = given.expr.call(Builtin::Floats, [places]);
        true
    }

    /// The argument of [`Builtin::Floats`]. A computed float, as in `x | default(0)`, may hold an int.
    fn int_positions(&self, actual: &Ty, wanted: &Type, is_computed: bool) -> Option<Expression> {
        let each = |inner: &Ty, wanted| {
            Some(Expression::List([self.int_positions(inner, wanted, is_computed)?].into()))
        };
        let here = Expression::from(Constant::Bool(true));
        match (&actual.present(), wanted.required()) {
            (Ty::Int, Type::Float) => Some(here),
            (Ty::Float, Type::Float) => is_computed.then_some(here),
            (list, Type::List(item)) => each(&self.item_type(list)?, item),
            (map, Type::Map(values)) => each(&self.entry_types(map)?.1, values),
            (given @ Ty::Fields(_), Type::Named(record)) => {
                let of_field = |field: &RecordField| {
                    let name = field.name.as_str();
                    let places =
                        self.int_positions(&self.field_type(given, name)?, field.ty.as_ref()?, is_computed)?;
                    Some((name.into(), places))
                };
                let fields: Vec<_> = self.fields(record).iter().filter_map(of_field).collect();
                (!fields.is_empty()).then(|| Expression::Map(fields.into()))
            }
            _ => None,
        }
    }
}
