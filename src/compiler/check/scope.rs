//! The scope of an expression: local names, and the narrowing facts that conditions have established.

use std::rc::Rc;

use super::expr::TypedExpr;
use super::tools::OfferedTools;
use super::ty::Ty;
use crate::compiler::diagnostic::Span;
use crate::plan::Expression;

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The innermost binding comes last.
    pub locals: Vec<Rc<LocalBinding>>,
    pub facts: Vec<NarrowingFact>,
    /// The number of slots that the enclosing sections have taken.
    pub slots: usize,
    /// The prompt's tools. None outside a prompt, and where `tools` would depend on itself.
    pub offers: Option<Rc<OfferedTools>>,
    /// Whether the template is part of a prompt, and so can read `model`.
    pub is_in_prompt: bool,
    pub may_read_secrets: bool,
}

/// A param, an item or a name that a template sets.
pub(super) struct LocalBinding {
    pub name: String,
    /// The span of the declaration.
    pub at: Span,
    pub value: TypedExpr,
    /// The values and slots that a template must read to evaluate this binding.
    pub reads: Vec<String>,
}

impl LocalBinding {
    /// The slot that the runtime fills for a param or an item.
    pub fn slot(&self) -> Option<&str> {
        match &self.value.expr {
            Expression::Read(name) if name.starts_with('_') => Some(name),
            _ => None,
        }
    }
}

/// A fact that a condition has established about an expression.
#[derive(Clone, PartialEq)]
pub(super) struct NarrowingFact {
    pub expr: Expression,
    pub kind: FactKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FactKind {
    Present,
    String,
    Int,
    Number,
    Bool,
    List,
    Map,
    /// The expression is a tool's name, and the tool is on offer.
    Offered,
    /// The condition had an error, and may have been meant to narrow anything.
    Erroneous,
}

impl Scope {
    pub fn get(&self, name: &str) -> Option<&Rc<LocalBinding>> {
        self.locals.iter().rev().find(|local| local.name == name)
    }

    pub fn bind(&mut self, name: &str, at: Span, value: TypedExpr, reads: Vec<String>) {
        self.locals.push(Rc::new(LocalBinding { name: name.to_owned(), at, value, reads }));
    }

    /// Binds `name` to a new slot, which the runtime fills, and returns the slot's name.
    pub fn bind_slot(&mut self, name: &str, at: Span, ty: Ty) -> String {
        self.bind_slot_as(name, at, ty, true)
    }

    /// [`Scope::bind_slot`], for a value that may not be [validated](TypedExpr::is_validated).
    pub fn bind_slot_as(&mut self, name: &str, at: Span, ty: Ty, is_validated: bool) -> String {
        let slot = format!("_{}", self.slots);
        self.slots += 1;
        let value = TypedExpr { is_validated, ..TypedExpr::new(Expression::read(&slot), ty) };
        self.bind(name, at, value, vec![slot.clone()]);
        slot
    }

    pub fn knows(&self, expr: &Expression, kind: FactKind) -> bool {
        self.facts.iter().any(|fact| fact.kind == kind && fact.expr == *expr)
    }

    /// Narrows `ty`, the type of `expr`, by the facts in scope.
    pub fn narrow(&self, expr: &Expression, ty: Ty) -> Ty {
        if !matches!(ty, Ty::Optional(_) | Ty::Json(_) | Ty::None) {
            return ty;
        }
        let applies = |fact: &&NarrowingFact| {
            (fact.expr == *expr && fact.kind != FactKind::Offered) || fact.kind == FactKind::Erroneous
        };
        self.facts.iter().filter(applies).fold(ty, |ty, fact| match (ty.present(), fact.kind) {
            (Ty::Json(taint), FactKind::String) => Ty::String(taint),
            (Ty::Json(_), FactKind::Int) => Ty::Int,
            (Ty::Json(_), FactKind::Number) => Ty::Float,
            (Ty::Json(_), FactKind::Bool) => Ty::Bool,
            (Ty::Json(taint), FactKind::List) => Ty::list(Ty::Json(taint)),
            (Ty::Json(taint), FactKind::Map) => Ty::Map(taint.clone(), Rc::new(Ty::Json(taint))),
            (present, _) => present,
        })
    }
}
