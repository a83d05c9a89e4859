use minijinja::machinery::ast as jinja;

use super::{Reader, range};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;
use crate::compiler::template::ast::{Expr, ExprKind, Loop, Name, Stmt};

const REUSE: &str = "to reuse text, put it in a file and `{% include %}` it";
const CAPTURE: &str = "captured text would lose track of who wrote it; use `{% set name = expression %}`";

impl Reader<'_> {
    pub(super) fn statements(&mut self, tree: &[jinja::Stmt<'_>]) -> Vec<Stmt> {
        let mut out = Vec::new();
        for statement in tree {
            self.statement(statement, &mut out);
        }
        out
    }

    fn nested(&mut self, at: minijinja::machinery::Span, tree: &[jinja::Stmt<'_>]) -> Vec<Stmt> {
        if self.depth >= NESTING {
            self.too_deep(self.keyword(at));
            return Vec::new();
        }
        self.depth += 1;
        let statements = self.statements(tree);
        self.depth -= 1;
        statements
    }

    fn statement(&mut self, tree: &jinja::Stmt<'_>, out: &mut Vec<Stmt>) {
        use jinja::Stmt as Jinja;
        let (span, help) = match tree {
            Jinja::Template(all) => return out.extend(self.statements(&all.children)),
            Jinja::EmitRaw(raw) => return out.push(Stmt::Text(self.borrowed(raw.raw))),
            Jinja::EmitExpr(print) => return out.push(Stmt::Print(self.whole_expression(&print.expr))),
            Jinja::IfCond(first) => return out.push(self.conditional(first)),
            Jinja::ForLoop(each) if each.recursive => (each.span(), "loops cannot be `recursive`"),
            Jinja::ForLoop(each) => return out.push(self.for_loop(each)),
            Jinja::Set(set) => return out.push(self.set(&set.target, &set.expr)),
            Jinja::WithBlock(with) => {
                let mut body: Vec<_> =
                    with.assignments.iter().map(|(to, value)| self.set(to, value)).collect();
                body.extend(self.nested(with.span(), &with.body));
                return out.push(Stmt::With(body));
            }
            Jinja::Include(include) if include.ignore_missing => {
                (include.span(), "an included file must exist: leave out `ignore missing`")
            }
            Jinja::Include(include) => return out.extend(self.include(&include.name)),
            Jinja::Break(jump) => return out.push(self.jump(jump.span(), "break")),
            Jinja::Continue(jump) => return out.push(self.jump(jump.span(), "continue")),
            Jinja::SetBlock(capture) => {
                out.push(self.unusable(&capture.target));
                (capture.span(), CAPTURE)
            }
            Jinja::FilterBlock(capture) => (capture.span(), CAPTURE),
            Jinja::AutoEscape(block) => (block.span(), "escaping is declared in KDL, with `escape=`"),
            Jinja::Macro(declared) => {
                let name = self.borrowed(declared.name);
                out.push(Stmt::Set(vec![name.clone()], Expr { kind: ExprKind::Invalid, at: name.at }));
                (declared.span(), REUSE)
            }
            Jinja::CallBlock(block) => (block.span(), REUSE),
            Jinja::Block(block) => (block.span(), REUSE),
            Jinja::Extends(extends) => (extends.span(), REUSE),
            Jinja::Import(import) => (import.span(), REUSE),
            Jinja::FromImport(import) => (import.span(), REUSE),
            Jinja::Do(call) => (call.span(), "values cannot be changed"),
        };
        let at = self.keyword(span);
        let message =
            format!("this `{}` statement is not supported", self.text.get(at.clone()).unwrap_or(""));
        self.report(Code::Unsupported, at, message, Some(help));
    }

    /// The word that a statement starts with.
    fn keyword(&self, span: minijinja::machinery::Span) -> std::ops::Range<usize> {
        let start = range(span).start;
        let rest = self.text.get(start..).unwrap_or_default();
        start..start + rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len())
    }

    fn jump(&self, span: minijinja::machinery::Span, word: &str) -> Stmt {
        Stmt::Jump(Name { text: word.to_owned(), at: self.keyword(span) })
    }

    /// Flattens `elif`, which minijinja nests.
    fn conditional(&mut self, first: &jinja::Spanned<jinja::IfCond<'_>>) -> Stmt {
        let (mut branch, mut branches) = (first, Vec::new());
        loop {
            branches
                .push((self.whole_expression(&branch.expr), self.nested(branch.span(), &branch.true_body)));
            match branch.false_body.as_slice() {
                [jinja::Stmt::IfCond(next)] => branch = next,
                rest => return Stmt::If { branches, otherwise: self.nested(branch.span(), rest) },
            }
        }
    }

    fn for_loop(&mut self, each: &jinja::Spanned<jinja::ForLoop<'_>>) -> Stmt {
        Stmt::For(Box::new(Loop {
            names: self.targets(&each.target),
            items: self.whole_expression(&each.iter),
            filter: each.filter_expr.as_ref().map(|filter| self.whole_expression(filter)),
            body: self.nested(each.span(), &each.body),
            otherwise: self.nested(each.span(), &each.else_body),
        }))
    }

    fn set(&mut self, target: &jinja::Expr<'_>, value: &jinja::Expr<'_>) -> Stmt {
        Stmt::Set(self.targets(target), self.whole_expression(value))
    }

    /// Declares the names of a refused statement, so that their uses are not reported too.
    fn unusable(&mut self, target: &jinja::Expr<'_>) -> Stmt {
        Stmt::Set(self.targets(target), Expr { kind: ExprKind::Invalid, at: range(target.span()) })
    }

    fn targets(&mut self, target: &jinja::Expr<'_>) -> Vec<Name> {
        let targets = match target {
            jinja::Expr::List(list) => list.items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut names = Vec::new();
        for target in targets {
            match target {
                jinja::Expr::Var(name) => names.push(self.borrowed(name.id)),
                other => {
                    self.report(Code::Unsupported, range(other.span()), "only plain names can be set", None);
                }
            }
        }
        names
    }

    fn include(&mut self, path: &jinja::Expr<'_>) -> Option<Stmt> {
        let path = self.whole_expression(path);
        let Some(text) = path.as_str() else {
            let help = "includes are compiled into the plan; choose between them with `{% if %}`";
            self.report(Code::Unsupported, path.at, "an included path must be a string literal", Some(help));
            return None;
        };
        Some(Stmt::Include(Name { text: text.to_owned(), at: path.at }))
    }
}
