//! Arithmetic and comparisons.

use std::ops::Range;

use super::Typed;
use crate::compiler::check::lowering::Lowering;
use crate::compiler::check::scope::Is;
use crate::compiler::check::signatures::TESTS;
use crate::compiler::check::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::template::ast::Expr;
use crate::plan::{Builtin, Constant, Expression, Operator, TOOLS, from_serde_name};

impl Lowering<'_, '_> {
    pub(super) fn negate(&mut self, inner: &Expr) -> Typed {
        let inner = self.expression(inner);
        match self.required(&inner) {
            Some(ty @ (Ty::Int | Ty::Float)) => Typed::new(Expression::Negate(inner.expr.into()), ty),
            Some(Ty::Duration) => {
                let args = [Constant::Int(-1), Constant::Bool(false)].map(Expression::from);
                Typed::new(inner.expr.call(Builtin::TimeScale, args), Ty::Duration)
            }
            Some(Ty::Never) => inner.unreached(),
            None => Typed::unknown(),
            Some(_) => self.mismatch(&inner, "a number"),
        }
    }

    pub(super) fn binary(&mut self, left: &Typed, symbol: &str, right: &Typed, at: &Range<usize>) -> Typed {
        match symbol {
            "==" | "!=" => self.equality(left, symbol, right, at),
            "in" => self.membership(left, right, at),
            "~" => {
                let (a, b) = (self.printable(left), self.printable(right));
                let label = a.into_iter().chain(b).fold(Default::default(), |all, ty| ty.text().join(&all));
                Typed::new(left.expr.call(Builtin::Concat, [right.expr.clone()]), Ty::String(label))
            }
            _ => match (self.required(left), self.required(right)) {
                (Some(Ty::Never), Some(_)) => left.unreached(),
                (Some(_), Some(Ty::Never)) => right.unreached(),
                (Some(a), Some(b)) => self
                    .arithmetic(left, symbol, right)
                    .unwrap_or_else(|| self.incompatible(&a, symbol, &b, at)),
                _ => Typed::unknown(),
            },
        }
    }

    fn incompatible(&mut self, a: &Ty, symbol: &str, b: &Ty, at: &Range<usize>) -> Typed {
        let help = match (a, b) {
            (Ty::Timestamp, other) if other.is_string() && !matches!(symbol, "+" | "-" | "in") => {
                Some("declare a fixed time as `const NAME timestamp \"…\"`")
            }
            (Ty::Duration | Ty::Timestamp, other) | (other, Ty::Duration)
                if other.is_string() && symbol != "in" =>
            {
                Some("write a duration as `duration('24h')`")
            }
            (Ty::Json(_), _) | (_, Ty::Json(_)) => {
                Some("test the JSON's kind first, as in `value is number`")
            }
            _ if symbol == "+" && a.is_scalar() && b.is_scalar() => Some("to join text, use `~`"),
            _ => None,
        };
        let message = format!("`{symbol}` cannot stand between `{a}` and `{b}`");
        self.mistake(Code::TypeMismatch, at, message, help.map(str::to_owned))
    }

    fn arithmetic(&self, left: &Typed, symbol: &str, right: &Typed) -> Option<Typed> {
        let (a, b) = (&left.ty, &right.ty);
        let operator: Operator = from_serde_name(symbol)?;
        let native =
            |ty| Typed::new(Expression::Binary(operator, [left.expr.clone(), right.expr.clone()].into()), ty);
        let call = |builtin, ty| Typed::new(left.expr.call(builtin, [right.expr.clone()]), ty);
        let on_times = |builtin, ty| {
            let is_inverse = Constant::Bool(matches!(operator, Operator::Subtract | Operator::Divide));
            Typed::new(left.expr.call(builtin, [right.expr.clone(), is_inverse.into()]), ty)
        };
        Some(match (a, symbol, b) {
            (_, "<" | "<=" | ">" | ">=", _) => {
                let same_time =
                    matches!((a, b), (Ty::Timestamp, Ty::Timestamp) | (Ty::Duration, Ty::Duration));
                // The test is charged for the text that it reads.
                let test = TESTS.iter().find(|test| test.names.contains(&symbol));
                if let Some(test) = test.filter(|_| a.is_string() && b.is_string()) {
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
            (Ty::Int | Ty::Float, "*", Ty::Duration) => return self.arithmetic(right, symbol, left),
            (Ty::Duration, "/", Ty::Duration) => call(Builtin::TimeRatio, Ty::Float),
            (Ty::Duration, "//", Ty::Duration) => {
                let ratio = call(Builtin::TimeRatio, Ty::Float).expr;
                let whole = Expression::Binary(operator, [ratio, Constant::Int(1).into()].into());
                Typed::new(whole.call(Builtin::Int, [Expression::NONE]), Ty::Int)
            }
            (_, "+", _) if a.is_string() && b.is_string() => {
                call(Builtin::Concat, Ty::String(a.text().join(&b.text())))
            }
            (_, "+", _) => {
                let item = self.checker.unify(&self.checker.item(a)?, &self.checker.item(b)?);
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

    fn check_variants(&mut self, ty: &Ty, value: &Typed) {
        self.checker.check_variants(ty, value, |at| self.text.span_of(at));
    }

    fn equality(&mut self, left: &Typed, symbol: &str, right: &Typed, at: &Range<usize>) -> Typed {
        if !self.comparable(&left.ty, &right.ty) {
            self.incompatible(&left.ty, symbol, &right.ty, at);
        }
        self.check_variants(&left.ty, right);
        self.check_variants(&right.ty, left);
        let (operator, test) = if symbol == "==" {
            (Operator::Equal, Builtin::IsEq)
        } else {
            (Operator::NotEqual, Builtin::IsNe)
        };
        let comparison = match left.ty.present().is_scalar() && right.ty.present().is_scalar() {
            true => Expression::Binary(operator, [left.lenient(), right.lenient()].into()),
            false => left.lenient().call(test, [right.lenient()]),
        };
        let (mut if_equal, mut if_unequal) = (Vec::new(), Vec::new());
        for (one, other) in [(left, right), (right, left)] {
            match other.ty {
                Ty::None => if_unequal.push(one.fact(Is::Present)),
                _ if other.ty.is_scalar() && other.or_none.is_none() => if_equal.push(one.fact(Is::Present)),
                _ => {}
            }
        }
        let (if_true, if_false) =
            if symbol == "==" { (if_equal, if_unequal) } else { (if_unequal, if_equal) };
        Typed { if_true, if_false, ..Typed::new(comparison, Ty::Bool) }
    }

    fn membership(&mut self, needle: &Typed, haystack: &Typed, at: &Range<usize>) -> Typed {
        let mut typed = Typed::new(needle.expr.call(Builtin::IsIn, [haystack.expr.clone()]), Ty::Bool);
        let Some(ty) = self.required(haystack) else { return typed };
        let sought = needle.ty.present();
        let fits = if let Some(item) = self.checker.item(&ty) {
            self.check_variants(&item, needle);
            self.check_variants(&needle.ty, haystack);
            if item.is_scalar() {
                typed.if_true.push(needle.fact(Is::Present));
            }
            if haystack.expr == Expression::read(TOOLS) && needle.literal().is_some() {
                self.known_tool(needle);
                typed.if_true.push(needle.fact(Is::Offered));
            }
            self.comparable(&item, &needle.ty)
        } else if self.checker.entries(&ty).is_some() {
            typed.if_true.push(needle.fact(Is::Present));
            typed.if_true.extend(self.checker.own_key(haystack, needle.expr.clone()));
            sought.is_key()
        } else {
            matches!(ty, Ty::Json(_)) || (ty.is_string() && (sought.is_string() || sought.fits_anywhere()))
        };
        if !fits {
            self.incompatible(&needle.ty, "in", &ty, at);
        }
        typed
    }
}
