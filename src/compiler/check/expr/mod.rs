//! Types an expression, and lowers it to the plan's tree.

mod access;
mod calls;
mod higher_order;
mod names;
mod operators;

use std::ops::Range;
use std::rc::Rc;

use super::lowering::Lowering;
use super::scope::{Fact, Is, Scope};
use super::taint::Taint;
use super::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::{NESTING, TYPE_PARTS};
use crate::compiler::template::ast::{Expr, ExprKind};
use crate::plan::{Builtin, Constant, Expression, Form};
use crate::runtime::suggest::quoted;

/// A checked expression, with its type and what its outcome would show.
#[derive(Clone)]
pub(super) struct Typed {
    pub expr: Expression,
    pub ty: Ty,
    pub at: Range<usize>,
    /// For `first` and its kin: an expression that gives none where `expr` would fail.
    pub or_none: Option<Expression>,
    /// If it ends in `join` or `tojson`: the form to print it in, and the list of that filter's operands.
    pub last_filter: Option<(Form, Expression)>,
    /// If it is a string literal or a list of them: each one, to check against an enum.
    pub literals: Vec<(String, Range<usize>)>,
    /// Whether the value was validated against a declared type. Otherwise a `float` in it may be held as an int.
    pub is_validated: bool,
    pub if_true: Vec<Fact>,
    pub if_false: Vec<Fact>,
}

impl Typed {
    pub fn new(expr: Expression, ty: Ty) -> Typed {
        Typed {
            expr,
            ty,
            at: 0..0,
            or_none: None,
            last_filter: None,
            literals: Vec::new(),
            is_validated: false,
            if_true: Vec::new(),
            if_false: Vec::new(),
        }
    }

    /// A declared value, or a slot that is filled from one.
    pub fn validated(name: &str, ty: Ty) -> Typed {
        Typed { is_validated: true, ..Typed::new(Expression::read(name), ty) }
    }

    /// Only for a mistake that has been reported: it has no label, nor has anything that it is mixed with.
    pub fn unknown() -> Typed {
        Typed::new(Expression::NONE, Ty::Unknown)
    }

    /// The result of an operation on a value that cannot exist. It fails if it is ever evaluated.
    fn unreached(&self) -> Typed {
        Typed::new(self.expr.clone(), Ty::Never)
    }

    pub fn constant(constant: Constant, at: Range<usize>) -> Typed {
        let (ty, literals) = match &constant {
            Constant::None => (Ty::None, Vec::new()),
            Constant::Bool(_) => (Ty::Bool, Vec::new()),
            Constant::Int(_) => (Ty::Int, Vec::new()),
            Constant::Float(_) => (Ty::Float, Vec::new()),
            Constant::String(text) => (Ty::String(Taint::default()), vec![(text.to_string(), at.clone())]),
        };
        Typed { at, literals, ..Typed::new(constant.into(), ty) }
    }

    /// A value that fails the render if `expr` gives none, unless it is being tested or given a default.
    pub fn unless_absent(expr: Expression, ty: Ty, source: &str) -> Typed {
        if matches!(ty, Ty::Optional(_) | Ty::Json(_) | Ty::None | Ty::Mixed) {
            return Typed::new(expr, ty);
        }
        let strict = expr.call(Builtin::Present, [Expression::string(source)]);
        Typed { or_none: Some(expr), ..Typed::new(strict, ty) }
    }

    /// The expression to test: it gives none for a missing item, and does not fail.
    pub fn lenient(&self) -> Expression {
        self.or_none.as_ref().unwrap_or(&self.expr).clone()
    }

    /// The same value, with its type narrowed by what `scope` knows.
    pub fn narrowed(self, scope: &Scope) -> Typed {
        let is_validated = self.is_validated && !matches!(self.ty.present(), Ty::Json(_));
        Typed { ty: scope.narrow(&self.expr, self.ty), is_validated, ..self }
    }

    /// Whether it is only a word and fields, so that a param can stand for it with no slot.
    ///
    /// Conversation states name a frozen block by the params that have slots, so this must not change.
    pub fn is_path(&self) -> bool {
        let is_word = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        self.expr.walk().all(|(_, part)| match part {
            Expression::Field(_, path) => path.iter().all(|name| is_word(name)),
            Expression::Read(_) | Expression::Constant(Constant::None | Constant::Bool(_)) => true,
            _ => false,
        })
    }

    /// The text of a string literal.
    pub fn literal(&self) -> Option<&str> {
        self.literals.first().filter(|_| self.ty.is_string()).map(|(text, _)| text.as_str())
    }

    /// What is known once it has proved true, or false.
    pub fn facts_if(&self, outcome: bool) -> Vec<Fact> {
        let mut facts = if outcome { self.if_true.clone() } else { self.if_false.clone() };
        if outcome && matches!(self.ty, Ty::Optional(_) | Ty::None) {
            facts.push(self.fact(Is::Present));
        }
        if outcome && matches!(self.ty, Ty::Unknown) {
            facts.push(self.fact(Is::Mistaken));
        }
        facts
    }

    fn fact(&self, is: Is) -> Fact {
        Fact { expr: self.expr.clone(), is }
    }
}

impl Lowering<'_, '_> {
    pub(in crate::compiler::check) fn expression(&mut self, expr: &Expr) -> Typed {
        let at = &expr.at;
        let typed = match &expr.kind {
            ExprKind::Constant(constant) => Typed::constant(constant.clone(), at.clone()),
            ExprKind::Name(name) => {
                let value = self.name(name, at);
                self.index_name(name, at, &value.expr, &value.ty);
                value
            }
            ExprKind::List(items) => self.sequence(items, false),
            ExprKind::Tuple(items) => self.sequence(items, true),
            ExprKind::Map(entries) => self.map(entries),
            ExprKind::Field(subject, name) => self.field(subject, name),
            ExprKind::Index(subject, index) => self.index(subject, index, at),
            ExprKind::Slice(subject, bounds) => self.slice(subject, bounds),
            ExprKind::Not(inner) => self.not(inner),
            ExprKind::Negate(inner) => self.negate(inner),
            ExprKind::And(left, right) => self.logic(left, true, right),
            ExprKind::Or(left, right) => self.logic(left, false, right),
            ExprKind::Binary(left, symbol, right) => {
                let (left, right) = (self.expression(left), self.expression(right));
                self.binary(&left, symbol, &right, at)
            }
            ExprKind::Choice { condition, then, otherwise } => {
                self.choice(condition, then, otherwise.as_deref())
            }
            ExprKind::Filter(subject, call) => self.filter(subject, call, at),
            ExprKind::Test(subject, call) => self.test(subject, call, at),
            ExprKind::Function(call) => self.function(call),
            ExprKind::Invalid => Typed::unknown(),
        };
        if matches!(typed.ty, Ty::Unknown) {
            self.checker.expect_error(self.span(at));
        }
        // Through `set`, a literal can double a type again and again.
        let (parts, depth) = typed.ty.size();
        if parts > TYPE_PARTS || depth > NESTING + 2 {
            let message =
                format!("this value's type is past the limit of {TYPE_PARTS} parts or {NESTING} levels");
            return Typed { at: at.clone(), ..self.mistake(Code::Limit, at, message, None) };
        }
        Typed { at: at.clone(), ..typed.narrowed(&self.scope) }
    }

    fn mistake(
        &mut self,
        code: Code,
        at: &Range<usize>,
        message: impl Into<String>,
        help: Option<String>,
    ) -> Typed {
        self.error(code, at, message, help);
        Typed::unknown()
    }

    fn sequence(&mut self, items: &[Expr], is_tuple: bool) -> Typed {
        let items: Vec<_> = items.iter().map(|item| self.expression(item)).collect();
        let list = Expression::List(items.iter().map(|item| item.expr.clone()).collect());
        let tuple = Ty::Tuple(items.iter().map(|item| item.ty.clone()).collect());
        let ty = if is_tuple { tuple } else { Ty::list(self.checker.item(&tuple).unwrap_or(Ty::Never)) };
        Typed { literals: items.into_iter().flat_map(|item| item.literals).collect(), ..Typed::new(list, ty) }
    }

    fn map(&mut self, entries: &[(Expr, Expr)]) -> Typed {
        let mut fields = Vec::<(String, Ty)>::new();
        let mut lowered = Vec::new();
        for (key, value) in entries {
            let value = self.expression(value);
            match key.as_str() {
                Some(name) if fields.iter().any(|(earlier, _)| earlier == name) => {
                    self.error(
                        Code::DuplicateName,
                        &key.at,
                        format!("{} is given twice", quoted(name)),
                        None,
                    );
                }
                Some(name) => {
                    lowered.push((name.into(), value.expr));
                    fields.push((name.to_owned(), value.ty));
                }
                None => {
                    return self.mistake(Code::Unsupported, &key.at, "a key must be a string literal", None);
                }
            }
        }
        Typed::new(Expression::Map(lowered.into()), Ty::Fields(Rc::from(fields)))
    }

    fn not(&mut self, inner: &Expr) -> Typed {
        let inner = self.expression(inner);
        let typed = Typed::new(Expression::Not(inner.lenient().into()), Ty::Bool);
        Typed { if_true: inner.facts_if(false), if_false: inner.facts_if(true), ..typed }
    }

    /// `and`, which goes on to its right side when the left is true, or `or`, which does when it is false.
    fn logic(&mut self, left: &Expr, is_and: bool, right: &Expr) -> Typed {
        let left = self.expression(left);
        let going_on = left.facts_if(is_and);
        let right = self.assuming(&going_on, |this| this.expression(right));
        let kept = match (is_and, &left.or_none) {
            (true, Some(_)) => left.ty.clone().optional(),
            (true, None) => left.ty.clone(),
            (false, _) => left.ty.present(),
        };
        let operator = if is_and { Expression::And } else { Expression::Or };
        let combined = |right| operator([left.lenient(), right].into());
        let both = [going_on, right.facts_if(is_and)].concat();
        let other = right.facts_if(!is_and);
        let either = left.facts_if(!is_and).into_iter().filter(|fact| other.contains(fact)).collect();
        let (if_true, if_false) = if is_and { (both, either) } else { (either, both) };
        let typed = Typed::new(combined(right.expr), self.checker.unify(&kept, &right.ty));
        Typed { or_none: right.or_none.map(combined), if_true, if_false, ..typed }
    }

    fn choice(&mut self, condition: &Expr, then: &Expr, otherwise: Option<&Expr>) -> Typed {
        let condition = self.expression(condition);
        let then = self.assuming(&condition.facts_if(true), |this| this.expression(then));
        let otherwise = match otherwise {
            Some(otherwise) => self.assuming(&condition.facts_if(false), |this| this.expression(otherwise)),
            // Jinja prints nothing for a missing `else`.
            None if then.ty.is_scalar() => Typed::constant(Constant::String("".into()), 0..0),
            None => Typed::constant(Constant::None, 0..0),
        };
        let conditional = Expression::Conditional([condition.lenient(), then.expr, otherwise.expr].into());
        Typed::new(conditional, self.checker.unify(&then.ty, &otherwise.ty))
    }

    /// The type of a value that must be there. Gives nothing if a mistake has been reported.
    fn required(&mut self, value: &Typed) -> Option<Ty> {
        match &value.ty {
            Ty::Unknown => None,
            Ty::Optional(_) | Ty::None => {
                let source = self.source(&value.at);
                // Zero and `false` are values too, which a bare `if` would drop.
                let test = if matches!(value.ty.present(), Ty::Int | Ty::Float | Ty::Bool) {
                    " is not none"
                } else {
                    ""
                };
                let help = format!(
                    "check it first, with `when` or `{{% if {source}{test} %}}`, or write `{source} | default(…)`"
                );
                self.error(Code::Optional, &value.at, format!("{} may be none", quoted(&source)), Some(help));
                None
            }
            present => Some(present.clone()),
        }
    }

    /// Reports that `value` is not `wanted`, which reads as "a string".
    fn mismatch(&mut self, value: &Typed, wanted: &str) -> Typed {
        let source = self.source(&value.at);
        let help = match value.ty {
            Ty::Json(_) => {
                let tests = [
                    ("a list", "sequence"),
                    ("a map", "mapping"),
                    ("a number", "number"),
                    ("an int", "integer"),
                ];
                let test = tests
                    .iter()
                    .find(|(kind, _)| wanted.starts_with(kind))
                    .map_or("string", |(_, test)| test);
                Some(format!("test its kind first, as in `{{% if {source} is {test} %}}`"))
            }
            _ => None,
        };
        let message = format!("{} has type `{}`, where {wanted} is needed", quoted(&source), value.ty);
        self.mistake(Code::TypeMismatch, &value.at, message, help)
    }

    pub(in crate::compiler::check) fn printable(&mut self, value: &Typed) -> Option<Ty> {
        let ty = if value.ty.present().is_scalar() || matches!(value.ty, Ty::None) {
            self.required(value)?
        } else {
            value.ty.present()
        };
        let source = self.source(&value.at);
        let help = match &ty {
            _ if ty.is_scalar() || ty.fits_anywhere() => return Some(ty),
            Ty::Json(_) => format!("write `{source} | tojson`, or test `{source} is string` first"),
            Ty::Media(_) => "add it to a user message with `attach`".to_owned(),
            Ty::Messages(_) => "replay it with `history`, or loop over it".to_owned(),
            Ty::List(_) | Ty::Tuple(_) => "loop over it, or add `| join(', ')` or `| tojson`".to_owned(),
            Ty::Mixed => "its sides have nothing in common; use `{% if %}`".to_owned(),
            _ => match self.checker.field_names(&ty).first() {
                Some(field) => format!("print a field, such as `{source}.{field}`, or add `| tojson`"),
                None => "loop over it with `| items`, or add `| tojson`".to_owned(),
            },
        };
        let message = format!("{} has type `{}`, which cannot be printed", quoted(&source), value.ty);
        self.error(Code::Unprintable, &value.at, message, Some(help));
        None
    }

    /// The type of what a loop over `value` gives: a list's items or a map's keys.
    pub(in crate::compiler::check) fn iterated(&mut self, value: &Typed) -> Ty {
        let Some(ty) = self.required(value) else { return Ty::Unknown };
        let keys = || self.checker.entries(&ty).map(|(keys, _)| Ty::String(keys));
        self.checker.item(&ty).or_else(keys).unwrap_or_else(|| self.mismatch(value, "a list or a map").ty)
    }
}
