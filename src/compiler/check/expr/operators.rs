//! Arithmetic and comparisons.

use std::ops::Range;

use super::TypedExpr;
use crate::compiler::check::lowering::TemplateLowering;
use crate::compiler::check::scope::FactKind;
use crate::compiler::check::signatures::{ArgKind, TESTS};
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::Expr;
use crate::plan::{Builtin, Constant, Expression, Operator, TOOLS, from_serde_name};

impl TemplateLowering<'_, '_> {
    pub(super) fn negate(&mut self, inner: &Expr) -> TypedExpr {
        let inner = self.expression(inner);
        match self.require_present(&inner) {
            Some(ty @ (Ty::Int | Ty::Float)) => TypedExpr::new(Expression::Negate(inner.expr.into()), ty),
            Some(Ty::Duration) => {
                let args = [Constant::Int(-1), Constant::Bool(false)].map(Expression::from);
                TypedExpr::new(inner.expr.call(Builtin::TimeScale, args), Ty::Duration)
            }
            Some(Ty::Never) => inner.unreached(),
            Some(ty) if self.is_dynamic(&ty) => {
                TypedExpr::new(Expression::Negate(inner.expr.into()), Ty::Float)
            }
            None => TypedExpr::unknown(),
            Some(_) => self.mismatch(&inner, &[ArgKind::Number]),
        }
    }

    pub fn binary(&mut self, left: &TypedExpr, op: &str, right: &TypedExpr, at: &Range<usize>) -> TypedExpr {
        let [left, right] = &self.as_operands(left, op, right);
        match op {
            "==" | "!=" => self.equality(left, op, right, at),
            "in" => self.membership(left, right, at),
            "~" => {
                let [left, right] = &[left, right].map(|side| self.as_printed(side.clone()));
                let sides = [left, right].map(|side| self.printable(side));
                let taint =
                    sides.iter().flatten().fold(Default::default(), |all, ty| ty.scalar_taint().join(&all));
                TypedExpr::new(left.expr.call(Builtin::Concat, [right.expr.clone()]), Ty::String(taint))
            }
            _ => match (self.require_present(left), self.require_present(right)) {
                (Some(Ty::Never), Some(_)) => left.unreached(),
                (Some(_), Some(Ty::Never)) => right.unreached(),
                (Some(a), Some(b)) => {
                    self.arithmetic(left, op, right).unwrap_or_else(|| self.incompatible(&a, op, &b, at))
                }
                _ => TypedExpr::unknown(),
            },
        }
    }

    fn incompatible(&mut self, a: &Ty, op: &str, b: &Ty, at: &Range<usize>) -> TypedExpr {
        let help = match (a, b) {
            (Ty::Timestamp, other) if other.is_string() && !matches!(op, "+" | "-" | "in") => {
                Some("declare a fixed time as `const NAME timestamp \"…\"`")
            }
            (Ty::Duration | Ty::Timestamp, other) | (other, Ty::Duration)
                if other.is_string() && op != "in" =>
            {
                Some("write a duration as `duration('24h')`")
            }
            (Ty::Json(_), _) | (_, Ty::Json(_)) => {
                Some("test the JSON's kind first, as in `value is number`")
            }
            _ if op == "%" && a.is_string() => Some("a format must be a string literal"),
            _ if op == "+" && a.is_scalar() && b.is_scalar() => Some("to join text, use `~`"),
            _ => None,
        };
        let message = format!("`{op}` cannot stand between `{a}` and `{b}`");
        self.fail(Code::TypeMismatch, at, message, help.map(Into::into))
    }

    fn arithmetic(&self, left: &TypedExpr, op: &str, right: &TypedExpr) -> Option<TypedExpr> {
        let a = &left.ty;
        let b = &right.ty;
        let operator: Operator = from_serde_name(op)?;
        let native = |ty| {
            TypedExpr::new(Expression::Binary(operator, [left.expr.clone(), right.expr.clone()].into()), ty)
        };
        let call = |builtin, ty| TypedExpr::new(left.expr.call(builtin, [right.expr.clone()]), ty);
        let on_times = |builtin, ty| {
            let is_inverse = Constant::Bool(matches!(operator, Operator::Subtract | Operator::Divide));
            TypedExpr::new(left.expr.call(builtin, [right.expr.clone(), is_inverse.into()]), ty)
        };
        Some(match (a, op, b) {
            (_, "<" | "<=" | ">" | ">=", _) => {
                let same_time =
                    matches!((a, b), (Ty::Timestamp, Ty::Timestamp) | (Ty::Duration, Ty::Duration));
                // Strings are compared by the test, which is charged for the text that it reads.
                let test = TESTS.iter().find(|test| test.names.contains(&op));
                let is_dynamic = self.is_dynamic(a) || self.is_dynamic(b);
                if let Some(test) = test.filter(|_| a.is_string() && b.is_string() || is_dynamic) {
                    return Some(call(test.builtin, Ty::Bool));
                }
                return (same_time || (a.is_number() && b.is_number())).then(|| native(Ty::Bool));
            }
            (Ty::Int, "+" | "-" | "*" | "//" | "%", Ty::Int) => native(Ty::Int),
            // Any other exponent may be negative, which gives a fraction.
            (Ty::Int, "**", Ty::Int)
                if matches!(right.expr, Expression::Constant(Constant::Int(0..=0xffff_ffff))) =>
            {
                native(Ty::Int)
            }
            _ if a.is_number() && b.is_number() => native(Ty::Float),
            (Ty::Timestamp, "-", Ty::Timestamp) | (Ty::Duration, "+" | "-", Ty::Duration) => {
                on_times(Builtin::TimeAdd, Ty::Duration)
            }
            (Ty::Timestamp, "+" | "-", Ty::Duration) | (Ty::Duration, "+", Ty::Timestamp) => {
                on_times(Builtin::TimeAdd, Ty::Timestamp)
            }
            (Ty::Duration, "*" | "/", Ty::Int | Ty::Float) => on_times(Builtin::TimeScale, Ty::Duration),
            (Ty::Int | Ty::Float, "*", Ty::Duration) => return self.arithmetic(right, op, left),
            (Ty::Duration, "/", Ty::Duration) => call(Builtin::TimeRatio, Ty::Float),
            (Ty::Duration, "//", Ty::Duration) => {
                let ratio = call(Builtin::TimeRatio, Ty::Float).expr;
                let whole = Expression::Binary(operator, [ratio, Constant::Int(1).into()].into());
                TypedExpr::new(whole.call(Builtin::Int, [Expression::NONE]), Ty::Int)
            }
            (_, "*", Ty::Int) if a.is_string() => call(Builtin::Repeat, Ty::String(a.scalar_taint())),
            (Ty::Int, "*", _) if b.is_string() => return self.arithmetic(right, op, left),
            (_, "+", _) if a.is_string() && b.is_string() => {
                call(Builtin::Concat, Ty::String(a.scalar_taint().join(&b.scalar_taint())))
            }
            (_, "+", _) => {
                let item = self.checker.unify(&self.checker.item_type(a)?, &self.checker.item_type(b)?);
                call(Builtin::Extend, Ty::list(item))
            }
            _ => return None,
        })
    }

    /// Whether values of these types can ever be equal.
    fn comparable(&self, a: &Ty, b: &Ty) -> bool {
        match (a.present(), b.present()) {
            (Ty::Enum(x, _), Ty::Enum(y, _)) => x == y,
            (Ty::Scalar(_), other) | (other, Ty::Scalar(_)) if other.is_scalar() => true,
            (a, b) => !matches!(self.checker.unify(&a, &b), Ty::Scalar(_) | Ty::Mixed),
        }
    }

    fn check_variants(&mut self, ty: &Ty, value: &TypedExpr) {
        self.checker.check_variants(ty, value, |at| self.text.span_of(at));
    }

    fn equality(&mut self, left: &TypedExpr, op: &str, right: &TypedExpr, at: &Range<usize>) -> TypedExpr {
        if !self.comparable(&left.ty, &right.ty) {
            self.incompatible(&left.ty, op, &right.ty, at);
        }
        self.check_variants(&left.ty, right);
        self.check_variants(&right.ty, left);
        let (operator, test) =
            if op == "==" { (Operator::Equal, Builtin::IsEq) } else { (Operator::NotEqual, Builtin::IsNe) };
        let comparison = match left.ty.present().is_scalar() && right.ty.present().is_scalar() {
            true => Expression::Binary(operator, [left.lenient(), right.lenient()].into()),
            false => left.lenient().call(test, [right.lenient()]),
        };
        let mut typed = TypedExpr::new(comparison, Ty::Bool);
        for (side, other) in [(left, right), (right, left)] {
            // A side is present if it differs from none, or equals a scalar that cannot be missing.
            let present_if_equal = match other.ty {
                Ty::None => false,
                _ if other.ty.is_scalar() && other.or_none.is_none() => true,
                _ => continue,
            };
            let facts =
                if present_if_equal == (op == "==") { &mut typed.if_true } else { &mut typed.if_false };
            facts.push(side.fact(FactKind::Present));
        }
        typed
    }

    fn membership(&mut self, needle: &TypedExpr, haystack: &TypedExpr, at: &Range<usize>) -> TypedExpr {
        let mut typed = TypedExpr::new(needle.expr.call(Builtin::IsIn, [haystack.expr.clone()]), Ty::Bool);
        let Some(ty) = self.require_present(haystack) else { return typed };
        let sought = needle.ty.present();
        let fits = if let Some(item) = self.checker.item_type(&ty) {
            self.check_variants(&item, needle);
            self.check_variants(&needle.ty, haystack);
            if item.is_scalar() {
                typed.if_true.push(needle.fact(FactKind::Present));
            }
            if haystack.expr == Expression::read(TOOLS)
                && !self.is_declared(TOOLS)
                && let Some(name) = needle.literal()
            {
                self.check_tool_name(name, &needle.at);
                typed.if_true.push(needle.fact(FactKind::Offered));
            }
            self.comparable(&item, &needle.ty)
        } else if self.checker.entry_types(&ty).is_some() {
            typed.if_true.push(needle.fact(FactKind::Present));
            typed.if_true.extend(self.checker.own_key_fact(haystack, needle.expr.clone()));
            sought.is_key() || self.is_dynamic(&sought)
        } else {
            matches!(ty, Ty::Json(_))
                || (ty.is_string()
                    && (sought.is_string() || sought.fits_anywhere() || self.is_dynamic(&sought)))
        };
        if !fits {
            self.incompatible(&needle.ty, "in", &ty, at);
        }
        typed
    }
}
