//! Converts expressions. minijinja's spans of compound expressions start unreliably, so we use the leftmost child's.

use std::ops::Range;

use minijinja::machinery::ast::{self as jinja, BinOpKind, CompareOpKind};
use minijinja::value::ValueKind;

use super::ast::{Call, Expr, ExprKind, Name};
use super::recovery::PLACEHOLDER;
use super::{TemplateParser, range};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;
use crate::plan::{Constant, Dialect};

impl TemplateParser<'_> {
    /// Converts a statement's expression, whose nesting is counted separately from the statement's.
    pub(super) fn top_level_expression(&mut self, tree: &jinja::Expr<'_>) -> Expr {
        let outer = std::mem::take(&mut self.depth);
        let expression = self.expression(tree);
        self.depth = outer;
        expression
    }

    pub(super) fn expression(&mut self, tree: &jinja::Expr<'_>) -> Expr {
        let at = range(tree.span());
        if self.depth > NESTING {
            self.report_too_deep(at.clone());
            return Expr { kind: ExprKind::Invalid, at };
        }
        self.depth += 1;
        let kind = self.kind(tree);
        self.depth -= 1;
        let starts_with_not = || self.text.get(at.clone()).is_some_and(|text| text.starts_with("not"));
        let start = match &kind {
            ExprKind::Field(first, _)
            | ExprKind::Index(first, _)
            | ExprKind::Slice(first, _)
            | ExprKind::Filter(first, _)
            | ExprKind::Test(first, _)
            | ExprKind::Method(first, _)
            | ExprKind::And(first, _)
            | ExprKind::Or(first, _)
            | ExprKind::Binary(first, ..)
            | ExprKind::Conditional { then: first, .. } => self.start_with_parentheses(first, at.end),
            // `a not in b` and `a is not b` have no `not` in front.
            ExprKind::Not(inner) if !starts_with_not() => inner.at.start,
            _ => at.start,
        };
        Expr { kind, at: start..at.end.max(start) }
    }

    /// The start of `first`, extended over the parentheses that close between `first` and `end`.
    fn start_with_parentheses(&self, first: &Expr, end: usize) -> usize {
        let after = self.text.get(first.at.end..end).unwrap_or_default();
        let closed = after.chars().filter(|c| !c.is_whitespace()).take_while(|c| *c == ')').count();
        let before = self.text.get(..first.at.start).unwrap_or_default();
        (0..closed).fold(before, |before, _| before.trim_end().strip_suffix('(').unwrap_or(before)).len()
    }

    /// The name and range of `word`, which must be a slice of the template's text.
    pub(super) fn name_at(&self, word: &str) -> Name {
        let start = word.as_ptr().addr().saturating_sub(self.text.as_ptr().addr()).min(self.text.len());
        Name { text: word.to_owned(), at: start..start + word.len() }
    }

    fn boxed(&mut self, tree: &jinja::Expr<'_>) -> Box<Expr> {
        Box::new(self.expression(tree))
    }

    fn all(&mut self, trees: &[jinja::Expr<'_>]) -> Vec<Expr> {
        trees.iter().map(|tree| self.expression(tree)).collect()
    }

    fn kind(&mut self, tree: &jinja::Expr<'_>) -> ExprKind {
        use jinja::Expr as E;
        match tree {
            E::Var(name) if name.id == PLACEHOLDER && !self.errors.is_empty() => ExprKind::Invalid,
            E::Var(name) => ExprKind::Name(name.id.to_owned()),
            E::Const(constant) => self.constant(constant),
            E::List(list) => ExprKind::List(self.all(&list.items)),
            E::Tuple(tuple) => ExprKind::Tuple(self.all(&tuple.items)),
            E::Map(map) => {
                ExprKind::Map(self.all(&map.keys).into_iter().zip(self.all(&map.values)).collect())
            }
            E::GetAttr(field) => ExprKind::Field(self.boxed(&field.expr), self.name_at(field.name)),
            E::GetItem(item) => ExprKind::Index(self.boxed(&item.expr), self.boxed(&item.subscript_expr)),
            E::Slice(slice) => {
                let bounds = [&slice.start, &slice.stop, &slice.step];
                let bounds = bounds.map(|bound| bound.as_ref().map(|bound| self.expression(bound)));
                ExprKind::Slice(self.boxed(&slice.expr), Box::new(bounds))
            }
            E::UnaryOp(unary) => match unary.op {
                jinja::UnaryOpKind::Not => ExprKind::Not(self.boxed(&unary.expr)),
                jinja::UnaryOpKind::Neg => ExprKind::Negate(self.boxed(&unary.expr)),
            },
            E::BinOp(binary) => binary_kind(self.boxed(&binary.left), binary.op, self.boxed(&binary.right)),
            E::Compare(chain) => self.comparisons(chain),
            E::IfExpr(conditional) => ExprKind::Conditional {
                condition: self.boxed(&conditional.test_expr),
                then: self.boxed(&conditional.true_expr),
                otherwise: conditional.false_expr.as_ref().map(|otherwise| self.boxed(otherwise)),
            },
            E::Filter(filter) => match &filter.expr {
                Some(subject) => ExprKind::Filter(self.boxed(subject), self.call(filter.name, &filter.args)),
                None => ExprKind::Invalid,
            },
            E::Test(test) => self.test(test),
            E::Call(call) => self.function(call),
        }
    }

    /// Desugars `sameas`, and Jinja2's `undefined`, to the tests that they stand for.
    fn test(&mut self, test: &jinja::Spanned<jinja::Test<'_>>) -> ExprKind {
        let (subject, call) = (self.boxed(&test.expr), self.call(test.name, &test.args));
        let at = subject.at.start..range(test.span()).end;
        let named = |text: &str| {
            let name = Name { text: text.to_owned(), at: call.name.at.clone() };
            ExprKind::Test(subject.clone(), Call { name, args: Vec::new() })
        };
        match (test.name, call.args.as_slice()) {
            ("sameas", [(None, Expr { kind: ExprKind::Constant(Constant::None), .. })]) => named("none"),
            ("sameas", [(None, Expr { kind: ExprKind::Constant(Constant::Bool(flag)), .. })]) => {
                named(&flag.to_string())
            }
            ("sameas", _) => {
                let message = "`sameas` takes only `true`, `false` or `none`";
                self.report(
                    Code::Unsupported,
                    call.name.at,
                    message,
                    Some("values have no identity; compare with `==`"),
                );
                ExprKind::Invalid
            }
            ("undefined", []) if self.syntax.dialect == Dialect::Jinja2 => {
                ExprKind::Not(Box::new(Expr { kind: named("defined"), at }))
            }
            _ => ExprKind::Test(subject, call),
        }
    }

    /// Refuses the escapes in a string literal that Python reads in another way than minijinja.
    fn check_escapes(&mut self, at: Range<usize>) {
        let mut chars = self.text.get(at.clone()).unwrap_or_default().chars();
        while chars.any(|c| c == '\\') {
            if chars.next().is_some_and(|c| "/avUN\n".contains(c) || !c.is_ascii()) {
                let message = "this string has an escape that is not supported";
                return self.report(
                    Code::Unsupported,
                    at,
                    message,
                    Some("write the character itself, or `\\uXXXX`"),
                );
            }
        }
    }

    fn constant(&mut self, constant: &jinja::Spanned<jinja::Const>) -> ExprKind {
        let value = &constant.value;
        if self.syntax.dialect == Dialect::Jinja2 {
            self.check_escapes(range(constant.span()));
        }
        let known = match value.kind() {
            ValueKind::Bool => Some(Constant::Bool(value.is_true())),
            ValueKind::String => Some(Constant::String(value.to_string().into())),
            ValueKind::Number if value.is_integer() => i128::try_from(value.clone()).ok().map(Constant::Int),
            ValueKind::Number => {
                f64::try_from(value.clone()).ok().filter(|f| f.is_finite()).map(Constant::Float)
            }
            _ => Some(Constant::None),
        };
        if known.is_none() {
            self.report(Code::InvalidValue, range(constant.span()), "this number is too large", None);
        }
        known.map_or(ExprKind::Invalid, ExprKind::Constant)
    }

    /// Desugars `a < b < c` to `a < b and b < c`.
    fn comparisons(&mut self, chain: &jinja::Spanned<jinja::Compare<'_>>) -> ExprKind {
        // Each middle operand is written twice, so chains inside chains would grow exponentially.
        let outer = self.depth;
        self.depth += chain.ops.len().max(NESTING / 8);
        let mut left = self.boxed(&chain.expr);
        let mut all: Option<Expr> = None;
        for step in &chain.ops {
            let right = self.boxed(&step.expr);
            let at = left.at.start..right.at.end;
            let (symbol, negated) = comparison_symbol(step.op);
            let mut pair = Expr { kind: ExprKind::Binary(left, symbol, right.clone()), at: at.clone() };
            if negated {
                pair = Expr { kind: ExprKind::Not(Box::new(pair)), at: at.clone() };
            }
            all = Some(match all {
                Some(all) => Expr { at: all.at.start..at.end, kind: ExprKind::And(all.into(), pair.into()) },
                None => pair,
            });
            left = right;
        }
        let is_too_deep = std::mem::replace(&mut self.depth, outer) > NESTING;
        all.filter(|_| !is_too_deep).map_or(ExprKind::Invalid, |all| all.kind)
    }

    fn function(&mut self, call: &jinja::Spanned<jinja::Call<'_>>) -> ExprKind {
        match &call.expr {
            jinja::Expr::Var(name) => return ExprKind::Function(self.call(name.id, &call.args)),
            jinja::Expr::GetAttr(method) => {
                return ExprKind::Method(self.boxed(&method.expr), self.call(method.name, &call.args));
            }
            _ => self.report(Code::Unsupported, range(call.span()), "only a function can be called", None),
        }
        ExprKind::Invalid
    }

    fn call(&mut self, name: &str, args: &[jinja::CallArg<'_>]) -> Call {
        let args = args.iter().map(|arg| match arg {
            jinja::CallArg::Pos(value) => (None, self.expression(value)),
            jinja::CallArg::Kwarg(name, value) => (Some(self.name_at(name)), self.expression(value)),
            jinja::CallArg::PosSplat(value) | jinja::CallArg::KwargSplat(value) => {
                let at = range(value.span());
                self.report(Code::Unsupported, at.clone(), "arguments cannot be spread with `*`", None);
                (None, Expr { kind: ExprKind::Invalid, at })
            }
        });
        let args = args.collect();
        Call { name: self.name_at(name), args }
    }
}

fn binary_kind(left: Box<Expr>, operator: BinOpKind, right: Box<Expr>) -> ExprKind {
    let symbol = match operator {
        BinOpKind::ScAnd => return ExprKind::And(left, right),
        BinOpKind::ScOr => return ExprKind::Or(left, right),
        BinOpKind::Eq => "==",
        BinOpKind::Ne => "!=",
        BinOpKind::Lt => "<",
        BinOpKind::Lte => "<=",
        BinOpKind::Gt => ">",
        BinOpKind::Gte => ">=",
        BinOpKind::Add => "+",
        BinOpKind::Sub => "-",
        BinOpKind::Mul => "*",
        BinOpKind::Div => "/",
        BinOpKind::FloorDiv => "//",
        BinOpKind::Rem => "%",
        BinOpKind::Pow => "**",
        BinOpKind::Concat => "~",
        BinOpKind::In => "in",
    };
    ExprKind::Binary(left, symbol, right)
}

/// The operator, and whether its result is negated.
fn comparison_symbol(operator: CompareOpKind) -> (&'static str, bool) {
    match operator {
        CompareOpKind::Eq => ("==", false),
        CompareOpKind::Ne => ("!=", false),
        CompareOpKind::Lt => ("<", false),
        CompareOpKind::Lte => ("<=", false),
        CompareOpKind::Gt => (">", false),
        CompareOpKind::Gte => (">=", false),
        CompareOpKind::In => ("in", false),
        CompareOpKind::NotIn => ("in", true),
    }
}
