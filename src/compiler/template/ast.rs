//! Our own syntax tree for templates, so that only the parser depends on minijinja's unstable tree.
//!
//! Every range is in bytes of the template's text.

use std::ops::Range;
use std::rc::Rc;

use crate::plan::Constant;

#[derive(Clone)]
pub(crate) struct Name {
    pub text: String,
    pub at: Range<usize>,
}

pub(crate) enum Stmt {
    Text(Name),
    Print(Expr),
    If {
        branches: Vec<(Expr, Vec<Stmt>)>,
        otherwise: Vec<Stmt>,
    },
    For(Box<Loop>),
    Set(Vec<Name>, Expr),
    With(Vec<Stmt>),
    Include(Name),
    Extends(Name),
    Block(Name, Rc<[Stmt]>),
    /// `{{ super() }}`.
    Super(Name),
    /// `break` or `continue`.
    Jump(Name),
}

pub(crate) struct Loop {
    pub names: Vec<Name>,
    pub items: Expr,
    pub filter: Option<Expr>,
    pub body: Vec<Stmt>,
    pub otherwise: Vec<Stmt>,
}

#[derive(Clone)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub at: Range<usize>,
}

#[derive(Clone)]
pub(crate) enum ExprKind {
    Constant(Constant),
    Name(String),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Field(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    /// Start, stop and step.
    Slice(Box<Expr>, Box<[Option<Expr>; 3]>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    /// An arithmetic or comparison operator, by its symbol.
    Binary(Box<Expr>, &'static str, Box<Expr>),
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    Filter(Box<Expr>, Call),
    Test(Box<Expr>, Call),
    Function(Call),
    Method(Box<Expr>, Call),
    /// An expression whose error is already reported.
    Invalid,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub name: Name,
    pub args: Vec<(Option<Name>, Expr)>,
}

impl Stmt {
    /// The lists of statements directly inside this one.
    pub fn bodies(&self) -> Vec<&[Stmt]> {
        match self {
            Stmt::If { branches, otherwise } => {
                branches.iter().map(|(_, body)| body).chain([otherwise]).map(Vec::as_slice).collect()
            }
            Stmt::For(each) => vec![&each.body, &each.otherwise],
            Stmt::With(body) => vec![body],
            Stmt::Block(_, body) => vec![body],
            _ => Vec::new(),
        }
    }
}

impl Expr {
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Constant(Constant::String(text)) => Some(text),
            _ => None,
        }
    }
}
