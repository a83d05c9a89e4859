//! Types an expression, and lowers it to the plan's tree.

mod access;
mod calls;
mod higher_order;
mod jinja2;
mod methods;
mod names;
mod operators;

use std::ops::Range;

pub(super) use self::jinja2::Jinja2Names;
use super::lowering::TemplateLowering;
use super::scope::{FactKind, NarrowingFact, Scope};
use super::signatures::ArgKind;
use super::taint::Taint;
use super::ty::Ty;
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::{NESTING, TYPE_PARTS};
use crate::compiler::template::ast::{Expr, ExprKind};
use crate::plan::{Builtin, Constant, Expression, PrintForm};
use crate::runtime::suggest::Help;
use crate::runtime::wording::quoted;

/// A lowered expression, with its type and the narrowing facts that follow from its truth value.
#[derive(Clone)]
pub(super) struct TypedExpr {
    pub expr: Expression,
    pub ty: Ty,
    pub at: Range<usize>,
    /// For `first` and similar filters, a variant of `expr` that gives none instead of failing.
    pub or_none: Option<Expression>,
    /// For a final `join` or `tojson`, the print form and the list of that filter's operands.
    pub last_filter: Option<(PrintForm, Expression)>,
    /// The string literals that make up the expression, to check against an enum's variants.
    pub literals: Vec<(String, Range<usize>)>,
    /// Whether the value was validated against a declared type. Otherwise a `float` in it may be held as an int.
    pub is_validated: bool,
    pub if_true: Vec<NarrowingFact>,
    pub if_false: Vec<NarrowingFact>,
}

impl TypedExpr {
    pub fn new(expr: Expression, ty: Ty) -> TypedExpr {
        TypedExpr {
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
    pub fn validated(name: &str, ty: Ty) -> TypedExpr {
        TypedExpr { is_validated: true, ..TypedExpr::new(Expression::read(name), ty) }
    }

    /// The placeholder for an expression whose error is reported. It has no taint, so is for errors only.
    pub fn unknown() -> TypedExpr {
        TypedExpr::new(Expression::NONE, Ty::Unknown)
    }

    /// The result of an operation on a value that cannot exist. Evaluating the result fails.
    fn unreached(&self) -> TypedExpr {
        TypedExpr::new(self.expr.clone(), Ty::Never)
    }

    pub fn constant(constant: Constant, at: Range<usize>) -> TypedExpr {
        let (ty, literals) = match &constant {
            Constant::None => (Ty::None, Vec::new()),
            Constant::Bool(_) => (Ty::Bool, Vec::new()),
            Constant::Int(_) => (Ty::Int, Vec::new()),
            Constant::Float(_) => (Ty::Float, Vec::new()),
            Constant::String(text) => (Ty::String(Taint::default()), vec![(text.to_string(), at.clone())]),
        };
        TypedExpr { at, literals, ..TypedExpr::new(constant.into(), ty) }
    }

    /// A value that fails the render if `expr` gives none, unless it is being tested or given a default.
    pub fn unless_absent(expr: Expression, ty: Ty, source: &str) -> TypedExpr {
        if matches!(ty, Ty::Optional(_) | Ty::Json(_) | Ty::None | Ty::Mixed) {
            return TypedExpr::new(expr, ty);
        }
        let strict = expr.call(Builtin::Present, [Expression::string(source)]);
        TypedExpr { or_none: Some(expr), ..TypedExpr::new(strict, ty) }
    }

    /// The expression to use in a condition, which gives none for a missing item instead of failing.
    pub fn lenient(&self) -> Expression {
        self.or_none.as_ref().unwrap_or(&self.expr).clone()
    }

    pub fn narrowed(self, scope: &Scope) -> TypedExpr {
        let is_validated = self.is_validated && !matches!(self.ty.present(), Ty::Json(_));
        TypedExpr { ty: scope.narrow(&self.expr, self.ty), is_validated, ..self }
    }

    /// Whether the expression is only a name and fields, so that it can replace a param without a slot.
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

    /// The facts that hold when the expression's truth value is `outcome`.
    pub fn facts_if(&self, outcome: bool) -> Vec<NarrowingFact> {
        let mut facts = if outcome { self.if_true.clone() } else { self.if_false.clone() };
        if outcome && matches!(self.ty, Ty::Optional(_) | Ty::None) {
            facts.push(self.fact(FactKind::Present));
        }
        if outcome && matches!(self.ty, Ty::Unknown) {
            facts.push(self.fact(FactKind::Erroneous));
        }
        facts
    }

    fn fact(&self, kind: FactKind) -> NarrowingFact {
        NarrowingFact { expr: self.expr.clone(), kind }
    }
}

impl TemplateLowering<'_, '_> {
    pub fn expression(&mut self, expr: &Expr) -> TypedExpr {
        let value = self.iterable(expr);
        self.refuse_generator(&value);
        value
    }

    /// An expression whose items are about to be read once, so that in Jinja2 it may be a generator.
    fn iterable(&mut self, expr: &Expr) -> TypedExpr {
        let at = &expr.at;
        let typed = match &expr.kind {
            ExprKind::Constant(constant) => TypedExpr::constant(constant.clone(), at.clone()),
            ExprKind::Name(name) => {
                let value = self.name(name, at);
                self.index_name(name, at, &value);
                value
            }
            ExprKind::List(items) => self.list_literal(items, false),
            ExprKind::Tuple(items) => self.list_literal(items, true),
            ExprKind::Map(entries) => self.map_literal(entries),
            ExprKind::Field(subject, name) => self.field(subject, name),
            ExprKind::Index(subject, index) => self.index(subject, index, at),
            ExprKind::Slice(subject, bounds) => self.slice(subject, bounds),
            ExprKind::Not(inner) => self.not(inner),
            ExprKind::Negate(inner) => self.negate(inner),
            ExprKind::And(left, right) => self.and_or(left, true, right),
            ExprKind::Or(left, right) => self.and_or(left, false, right),
            ExprKind::Binary(format, "%", args) if format.as_str().is_some() => {
                self.percent_format(format, args)
            }
            ExprKind::Binary(left, symbol, right) => {
                let left = self.expression(left);
                let right = self.expression(right);
                self.binary(&left, symbol, &right, at)
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.ternary(condition, then, otherwise.as_deref())
            }
            ExprKind::Filter(subject, call) => self.filter_or_test(false, subject, call, at),
            ExprKind::Test(subject, call) => self.filter_or_test(true, subject, call, at),
            ExprKind::Function(call) => self.function(call),
            ExprKind::Method(subject, call) => self.method(subject, call, at),
            ExprKind::Invalid => TypedExpr::unknown(),
        };
        if matches!(typed.ty, Ty::Unknown) {
            self.checker.mark_unchecked(self.span(at));
        }
        // A chain of `set`s can double a type's size at each step.
        let (parts, depth) = typed.ty.size();
        if parts > TYPE_PARTS || depth > NESTING + 2 {
            let message =
                format!("this value's type is past the limit of {TYPE_PARTS} parts or {NESTING} levels");
            return TypedExpr { at: at.clone(), ..self.fail(Code::Limit, at, message, None) };
        }
        TypedExpr { at: at.clone(), ..typed.narrowed(&self.scope) }
    }

    /// Reports an error, and returns the placeholder for the failed expression.
    fn fail(
        &mut self,
        code: Code,
        at: &Range<usize>,
        message: impl Into<String>,
        help: Option<Help>,
    ) -> TypedExpr {
        self.error(code, at, message, help);
        TypedExpr::unknown()
    }

    fn list_literal(&mut self, items: &[Expr], is_tuple: bool) -> TypedExpr {
        let items: Vec<_> = items.iter().map(|item| self.expression(item)).collect();
        let list = Expression::List(items.iter().map(|item| item.expr.clone()).collect());
        let tuple = Ty::Tuple(items.iter().map(|item| item.ty.clone()).collect());
        let ty = if is_tuple { tuple } else { Ty::list(self.checker.item_type(&tuple).unwrap_or(Ty::Never)) };
        let literals = items.into_iter().flat_map(|item| item.literals).collect();
        TypedExpr { literals, ..TypedExpr::new(list, ty) }
    }

    fn map_literal(&mut self, entries: &[(Expr, Expr)]) -> TypedExpr {
        let mut fields = Vec::<(String, Ty)>::new();
        let mut lowered = Vec::new();
        for (key, value) in entries {
            let value = self.expression(value);
            match key.as_str() {
                Some(name) if fields.iter().any(|(earlier, _)| earlier == name) => {
                    let message = format!("{} is given twice", quoted(name));
                    self.error(Code::DuplicateName, &key.at, message, None);
                }
                Some(name) => {
                    lowered.push((name.into(), value.expr));
                    fields.push((name.to_owned(), value.ty));
                }
                None => return self.fail(Code::Unsupported, &key.at, "a key must be a string literal", None),
            }
        }
        TypedExpr::new(Expression::Map(lowered.into()), Ty::Fields(fields.into()))
    }

    fn not(&mut self, inner: &Expr) -> TypedExpr {
        let inner = self.expression(inner);
        let typed = TypedExpr::new(Expression::Not(inner.lenient().into()), Ty::Bool);
        TypedExpr { if_true: inner.facts_if(false), if_false: inner.facts_if(true), ..typed }
    }

    /// Checks `and` or `or`. The right side is narrowed by the outcome of the left that lets it run.
    fn and_or(&mut self, left: &Expr, is_and: bool, right: &Expr) -> TypedExpr {
        let left = self.expression(left);
        let left_facts = left.facts_if(is_and);
        let right = self.assuming(&left_facts, |this| this.expression(right));
        let kept = match (is_and, &left.or_none) {
            (true, Some(_)) => left.ty.clone().optional(),
            (true, None) => left.ty.clone(),
            (false, _) => left.ty.present(),
        };
        let operator = if is_and { Expression::And } else { Expression::Or };
        let combined = |right| operator([left.lenient(), right].into());
        let both = [left_facts, right.facts_if(is_and)].concat();
        let other = right.facts_if(!is_and);
        let either = left.facts_if(!is_and).into_iter().filter(|fact| other.contains(fact)).collect();
        let (if_true, if_false) = if is_and { (both, either) } else { (either, both) };
        let typed = TypedExpr::new(combined(right.expr), self.checker.unify(&kept, &right.ty));
        TypedExpr { or_none: right.or_none.map(combined), if_true, if_false, ..typed }
    }

    fn ternary(&mut self, condition: &Expr, then: &Expr, otherwise: Option<&Expr>) -> TypedExpr {
        let condition = self.expression(condition);
        let then = self.assuming(&condition.facts_if(true), |this| this.expression(then));
        let otherwise = match otherwise {
            Some(otherwise) => self.assuming(&condition.facts_if(false), |this| this.expression(otherwise)),
            None if self.is_jinja2() && then.ty.is_data() => jinja2::undefined(),
            // Jinja prints nothing for a missing `else`.
            None if then.ty.is_scalar() => TypedExpr::constant(Constant::String("".into()), 0..0),
            None => TypedExpr::constant(Constant::None, 0..0),
        };
        let conditional = Expression::Conditional([condition.lenient(), then.expr, otherwise.expr].into());
        TypedExpr::new(conditional, self.checker.unify(&then.ty, &otherwise.ty))
    }

    /// The type of a value that must not be none. Returns `None` after an error.
    fn require_present(&mut self, value: &TypedExpr) -> Option<Ty> {
        match &value.ty {
            Ty::Unknown => None,
            Ty::Optional(_) | Ty::None => {
                let source = self.snippet(&value.at);
                // Zero and `false` are values too, which a bare `if` would drop.
                let can_be_falsy = matches!(value.ty.present(), Ty::Int | Ty::Float | Ty::Bool);
                let test = if can_be_falsy { " is not none" } else { "" };
                let help = format!(
                    "check it first, with `when` or `{{% if {source}{test} %}}`, or write `{source} | default(…)`"
                );
                let message = format!("{} may be none", quoted(&source));
                self.error(Code::Optional, &value.at, message, Some(help.into()));
                None
            }
            present => Some(present.clone()),
        }
    }

    /// Reports that `value` is of none of the `wanted` kinds.
    fn mismatch(&mut self, value: &TypedExpr, wanted: &[ArgKind]) -> TypedExpr {
        let words: Vec<_> = wanted.iter().map(|kind| kind.describe()).collect();
        self.mismatch_described(value, wanted.first().copied(), &words.join(" or "))
    }

    /// Reports that `value` is not `wanted`, such as "a key". For JSON, the help suggests a test for `kind`.
    fn mismatch_described(&mut self, value: &TypedExpr, kind: Option<ArgKind>, wanted: &str) -> TypedExpr {
        let source = self.snippet(&value.at);
        let test = match kind {
            Some(ArgKind::List(_)) => "sequence",
            Some(ArgKind::Map) => "mapping",
            Some(ArgKind::Number) => "number",
            Some(ArgKind::Int) => "integer",
            _ => "string",
        };
        let help = matches!(value.ty, Ty::Json(_))
            .then(|| format!("test its kind first, as in `{{% if {source} is {test} %}}`"));
        let message = format!("{} has type `{}`, where {wanted} is needed", quoted(&source), value.ty);
        self.fail(Code::TypeMismatch, &value.at, message, help.map(Help::from))
    }

    pub fn printable(&mut self, value: &TypedExpr) -> Option<Ty> {
        let ty = if value.ty.present().is_scalar() || matches!(value.ty, Ty::None) {
            self.require_present(value)?
        } else {
            value.ty.present()
        };
        let source = self.snippet(&value.at);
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
        self.error(Code::Unprintable, &value.at, message, Some(help.into()));
        None
    }

    /// The type of the loop variable for a loop over `value`: a list's item or a map's key.
    pub fn loop_item_type(&mut self, value: &TypedExpr) -> Ty {
        let Some(ty) = self.require_present(value) else { return Ty::Unknown };
        let keys = || self.checker.entry_types(&ty).map(|(keys, _)| Ty::String(keys));
        let item = self.checker.item_type(&ty).or_else(keys);
        item.unwrap_or_else(|| self.mismatch(value, &[ArgKind::LIST, ArgKind::Map]).ty)
    }
}
