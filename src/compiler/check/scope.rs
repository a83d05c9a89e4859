//! What an expression can see: local names, and what conditions have shown.

use std::rc::Rc;

use super::expr::Typed;
use super::tools::Offers;
use super::ty::Ty;
use crate::compiler::diagnostic::Span;
use crate::plan::Expression;

#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The innermost come last.
    pub locals: Vec<Rc<Local>>,
    pub facts: Vec<Fact>,
    /// How many slots the sections around this place have taken.
    pub slots: usize,
    /// Present inside a prompt, except where `tools` would depend on itself.
    pub offers: Option<Rc<Offers>>,
    pub may_read_secrets: bool,
}

/// A param, an item or a name that a template sets.
pub(super) struct Local {
    pub name: String,
    /// Where it is declared.
    pub at: Span,
    pub value: Typed,
    /// What a template must be handed in order to evaluate it.
    pub reads: Vec<String>,
}

impl Local {
    /// The slot that the runtime fills for a param or an item.
    pub fn slot(&self) -> Option<&str> {
        match &self.value.expr {
            Expression::Read(name) if name.starts_with('_') => Some(name),
            _ => None,
        }
    }
}

/// Something that a condition has shown of an expression.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fact {
    pub expr: Expression,
    pub is: Is,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Is {
    Present,
    String,
    Int,
    Number,
    Bool,
    List,
    Map,
    /// The expression is a tool's name, and the tool is on offer.
    Offered,
    /// A condition that has been reported, and may have been meant to check anything.
    Mistaken,
}

impl Scope {
    pub fn get(&self, name: &str) -> Option<&Rc<Local>> {
        self.locals.iter().rev().find(|local| local.name == name)
    }

    /// Binds `name` to a new slot, which the runtime fills. Returns the slot.
    pub fn bind_slot(&mut self, name: &str, at: Span, ty: Ty) -> String {
        self.bind_slot_as(name, at, ty, true)
    }

    /// [`Scope::bind_slot`], for a value that may not be [validated](Typed::is_validated).
    pub fn bind_slot_as(&mut self, name: &str, at: Span, ty: Ty, is_validated: bool) -> String {
        let slot = format!("_{}", self.slots);
        self.slots += 1;
        let value = Typed { is_validated, ..Typed::new(Expression::read(&slot), ty) };
        self.locals.push(Rc::new(Local { name: name.to_owned(), at, value, reads: vec![slot.clone()] }));
        slot
    }

    pub fn knows(&self, expr: &Expression, is: Is) -> bool {
        self.facts.iter().any(|fact| fact.is == is && fact.expr == *expr)
    }

    /// The type of `expr` given what is known here.
    pub fn narrow(&self, expr: &Expression, ty: Ty) -> Ty {
        if !matches!(ty, Ty::Optional(_) | Ty::Json(_) | Ty::None) {
            return ty;
        }
        let facts = self
            .facts
            .iter()
            .filter(|fact| (fact.expr == *expr && fact.is != Is::Offered) || fact.is == Is::Mistaken);
        facts.fold(ty, |ty, fact| match (ty.present(), fact.is) {
            (Ty::Json(label), Is::String) => Ty::String(label),
            (Ty::Json(_), Is::Int) => Ty::Int,
            (Ty::Json(_), Is::Number) => Ty::Float,
            (Ty::Json(_), Is::Bool) => Ty::Bool,
            (Ty::Json(label), Is::List) => Ty::list(Ty::Json(label)),
            (Ty::Json(label), Is::Map) => Ty::Map(label.clone(), Rc::new(Ty::Json(label))),
            (present, _) => present,
        })
    }
}
