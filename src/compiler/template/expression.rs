//! minijinja's spans for compound expressions are ragged, so starts are taken from the leftmost child.

use minijinja::machinery::ast::{self as jinja, BinOpKind, CompareOpKind};
use minijinja::value::ValueKind;

use super::recovery::PLACEHOLDER;
use super::{Reader, range};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;
use crate::compiler::template::ast::{Call, Expr, ExprKind, Name};
use crate::plan::Constant;

impl Reader<'_> {
    /// An expression in a statement, whose nesting is counted apart from the statement's.
    pub(super) fn whole_expression(&mut self, tree: &jinja::Expr<'_>) -> Expr {
        let outer = std::mem::take(&mut self.depth);
        let expression = self.expression(tree);
        self.depth = outer;
        expression
    }

    pub(super) fn expression(&mut self, tree: &jinja::Expr<'_>) -> Expr {
        let own = range(tree.span());
        if self.depth > NESTING {
            self.too_deep(own.clone());
            return Expr { kind: ExprKind::Invalid, at: own };
        }
        self.depth += 1;
        let kind = self.kind(tree);
        self.depth -= 1;
        let start = match &kind {
            ExprKind::Field(first, _)
            | ExprKind::Index(first, _)
            | ExprKind::Slice(first, _)
            | ExprKind::Filter(first, _)
            | ExprKind::Test(first, _)
            | ExprKind::And(first, _)
            | ExprKind::Or(first, _)
            | ExprKind::Binary(first, ..)
            | ExprKind::Choice { then: first, .. } => self.with_parentheses(first, own.end),
            // `a not in b` and `a is not b` have no `not` in front.
            ExprKind::Not(inner)
                if !self.text.get(own.clone()).is_some_and(|text| text.starts_with("not")) =>
            {
                inner.at.start
            }
            _ => own.start,
        };
        Expr { kind, at: start..own.end.max(start) }
    }

    /// Where `first` starts, counting the parentheses that close between it and `end`.
    fn with_parentheses(&self, first: &Expr, end: usize) -> usize {
        let after = self.text.get(first.at.end..end).unwrap_or_default();
        let closed = after.chars().filter(|c| !c.is_whitespace()).take_while(|c| *c == ')').count();
        let before = self.text.get(..first.at.start).unwrap_or_default();
        (0..closed).fold(before, |before, _| before.trim_end().strip_suffix('(').unwrap_or(before)).len()
    }

    /// Finds a word that the parser borrowed from the text.
    pub(super) fn borrowed(&self, word: &str) -> Name {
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
            E::Var(name) if name.id == PLACEHOLDER && !self.mistakes.is_empty() => ExprKind::Invalid,
            E::Var(name) => ExprKind::Name(name.id.to_owned()),
            E::Const(constant) => self.constant(constant),
            E::List(list) => ExprKind::List(self.all(&list.items)),
            E::Tuple(tuple) => ExprKind::Tuple(self.all(&tuple.items)),
            E::Map(map) => {
                ExprKind::Map(self.all(&map.keys).into_iter().zip(self.all(&map.values)).collect())
            }
            E::GetAttr(field) => ExprKind::Field(self.boxed(&field.expr), self.borrowed(field.name)),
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
            E::IfExpr(choice) => ExprKind::Choice {
                condition: self.boxed(&choice.test_expr),
                then: self.boxed(&choice.true_expr),
                otherwise: choice.false_expr.as_ref().map(|otherwise| self.boxed(otherwise)),
            },
            E::Filter(filter) => match &filter.expr {
                Some(subject) => ExprKind::Filter(self.boxed(subject), self.call(filter.name, &filter.args)),
                None => ExprKind::Invalid,
            },
            E::Test(test) => ExprKind::Test(self.boxed(&test.expr), self.call(test.name, &test.args)),
            E::Call(call) => self.function(call),
        }
    }

    fn constant(&mut self, constant: &jinja::Spanned<jinja::Const>) -> ExprKind {
        let value = &constant.value;
        let known = match value.kind() {
            ValueKind::Bool => Some(Constant::Bool(value.is_true())),
            ValueKind::String => Some(Constant::String(value.to_string().into())),
            ValueKind::Number if value.is_integer() => i128::try_from(value.clone()).ok().map(Constant::Int),
            ValueKind::Number => {
                f64::try_from(value.clone()).ok().filter(|f| f.is_finite()).map(Constant::Float)
            }
            _ => Some(Constant::None),
        };
        known.map_or_else(
            || {
                self.report(Code::InvalidValue, range(constant.span()), "this number is too large", None);
                ExprKind::Invalid
            },
            ExprKind::Constant,
        )
    }

    /// Writes `a < b < c` as `a < b and b < c`.
    fn comparisons(&mut self, chain: &jinja::Spanned<jinja::Compare<'_>>) -> ExprKind {
        // Each middle operand is written twice, so chains inside chains would grow exponentially.
        let outer = self.depth;
        self.depth += chain.ops.len().max(NESTING / 8);
        let (mut left, mut all) = (self.boxed(&chain.expr), None::<Expr>);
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
        let too_deep = std::mem::replace(&mut self.depth, outer) > NESTING;
        all.filter(|_| !too_deep).map_or(ExprKind::Invalid, |all| all.kind)
    }

    fn function(&mut self, call: &jinja::Spanned<jinja::Call<'_>>) -> ExprKind {
        match &call.expr {
            jinja::Expr::Var(name) => return ExprKind::Function(self.call(name.id, &call.args)),
            jinja::Expr::GetAttr(method) => {
                let name = self.borrowed(method.name);
                let help = format!("use a filter or a test, as in `value | {}`", method.name);
                let message = format!("`{}` is called as a method, and values have none", name.text);
                self.report(Code::Unsupported, name.at, message, Some(&help));
            }
            _ => self.report(Code::Unsupported, range(call.span()), "only a function can be called", None),
        }
        ExprKind::Invalid
    }

    fn call(&mut self, name: &str, args: &[jinja::CallArg<'_>]) -> Call {
        let args = args.iter().map(|arg| match arg {
            jinja::CallArg::Pos(value) => (None, self.expression(value)),
            jinja::CallArg::Kwarg(name, value) => (Some(self.borrowed(name)), self.expression(value)),
            jinja::CallArg::PosSplat(value) | jinja::CallArg::KwargSplat(value) => {
                let at = range(value.span());
                self.report(Code::Unsupported, at.clone(), "arguments cannot be spread with `*`", None);
                (None, Expr { kind: ExprKind::Invalid, at })
            }
        });
        let args = args.collect();
        Call { name: self.borrowed(name), args }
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
