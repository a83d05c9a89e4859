use minijinja::machinery::{Span, ast as jinja};

use super::ast::{Expr, ExprKind, Loop, Name, Stmt};
use super::{TemplateParser, range};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;

const REUSE_HELP: &str = "to reuse text, put it in a file and `{% include %}` it";
const CAPTURE_HELP: &str =
    "captured text would lose track of who wrote it; use `{% set name = expression %}`";

impl TemplateParser<'_> {
    pub(super) fn statements(&mut self, tree: &[jinja::Stmt<'_>]) -> Vec<Stmt> {
        let mut out = Vec::new();
        for statement in tree {
            self.statement(statement, &mut out);
        }
        out
    }

    fn nested(&mut self, at: Span, tree: &[jinja::Stmt<'_>]) -> Vec<Stmt> {
        if self.depth >= NESTING {
            self.report_too_deep(self.keyword(at));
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
            Jinja::EmitRaw(raw) => return out.push(Stmt::Text(self.name_at(raw.raw))),
            Jinja::EmitExpr(print) => return out.push(Stmt::Print(self.top_level_expression(&print.expr))),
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
            // An unsupported statement still declares its names, so that their uses are not reported too.
            Jinja::SetBlock(capture) => {
                let invalid = Expr { kind: ExprKind::Invalid, at: range(capture.target.span()) };
                out.push(Stmt::Set(self.targets(&capture.target), invalid));
                (capture.span(), CAPTURE_HELP)
            }
            Jinja::FilterBlock(capture) => (capture.span(), CAPTURE_HELP),
            Jinja::AutoEscape(block) => (block.span(), "escaping is declared in KDL, with `escape=`"),
            Jinja::Macro(declared) => {
                let name = self.name_at(declared.name);
                out.push(Stmt::Set(vec![name.clone()], Expr { kind: ExprKind::Invalid, at: name.at }));
                (declared.span(), REUSE_HELP)
            }
            Jinja::CallBlock(block) => (block.span(), REUSE_HELP),
            Jinja::Block(block) => (block.span(), REUSE_HELP),
            Jinja::Extends(extends) => (extends.span(), REUSE_HELP),
            Jinja::Import(import) => (import.span(), REUSE_HELP),
            Jinja::FromImport(import) => (import.span(), REUSE_HELP),
            Jinja::Do(call) => (call.span(), "values cannot be changed"),
        };
        let at = self.keyword(span);
        let message =
            format!("this `{}` statement is not supported", self.text.get(at.clone()).unwrap_or(""));
        self.report(Code::Unsupported, at, message, Some(help));
    }

    /// The word that a statement starts with.
    fn keyword(&self, span: Span) -> std::ops::Range<usize> {
        let start = range(span).start;
        let rest = self.text.get(start..).unwrap_or_default();
        start..start + rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len())
    }

    fn jump(&self, span: Span, word: &str) -> Stmt {
        Stmt::Jump(Name { text: word.to_owned(), at: self.keyword(span) })
    }

    /// Flattens `elif`, which minijinja nests.
    fn conditional(&mut self, first: &jinja::Spanned<jinja::IfCond<'_>>) -> Stmt {
        let mut branch = first;
        let mut branches = Vec::new();
        loop {
            let condition = self.top_level_expression(&branch.expr);
            branches.push((condition, self.nested(branch.span(), &branch.true_body)));
            match branch.false_body.as_slice() {
                [jinja::Stmt::IfCond(next)] => branch = next,
                rest => return Stmt::If { branches, otherwise: self.nested(branch.span(), rest) },
            }
        }
    }

    fn for_loop(&mut self, each: &jinja::Spanned<jinja::ForLoop<'_>>) -> Stmt {
        Stmt::For(Box::new(Loop {
            names: self.targets(&each.target),
            items: self.top_level_expression(&each.iter),
            filter: each.filter_expr.as_ref().map(|filter| self.top_level_expression(filter)),
            body: self.nested(each.span(), &each.body),
            otherwise: self.nested(each.span(), &each.else_body),
        }))
    }

    fn set(&mut self, target: &jinja::Expr<'_>, value: &jinja::Expr<'_>) -> Stmt {
        Stmt::Set(self.targets(target), self.top_level_expression(value))
    }

    fn targets(&mut self, target: &jinja::Expr<'_>) -> Vec<Name> {
        let targets = match target {
            jinja::Expr::List(list) => list.items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut names = Vec::new();
        for target in targets {
            match target {
                jinja::Expr::Var(name) => names.push(self.name_at(name.id)),
                other => {
                    self.report(Code::Unsupported, range(other.span()), "only plain names can be set", None);
                }
            }
        }
        names
    }

    fn include(&mut self, path: &jinja::Expr<'_>) -> Option<Stmt> {
        let path = self.top_level_expression(path);
        let Some(text) = path.as_str() else {
            let help = "includes are compiled into the plan; choose between them with `{% if %}`";
            self.report(Code::Unsupported, path.at, "an included path must be a string literal", Some(help));
            return None;
        };
        Some(Stmt::Include(Name { text: text.to_owned(), at: path.at }))
    }
}
