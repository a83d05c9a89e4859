use minijinja::machinery::{Span, ast as jinja};

use super::ast::{Expr, ExprKind, Loop, Name, Stmt};
use super::{TemplateParser, range};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;
use crate::plan::Dialect;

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
            Jinja::EmitRaw(raw) => return out.push(Stmt::Text(self.text_at(raw.raw))),
            Jinja::EmitExpr(print) => {
                return out.push(match self.top_level_expression(&print.expr) {
                    Expr { kind: ExprKind::Function(call), .. }
                        if call.name.text == "super" && call.args.is_empty() =>
                    {
                        Stmt::Super(call.name)
                    }
                    printed => Stmt::Print(printed),
                });
            }
            Jinja::IfCond(first) => return out.push(self.conditional(first)),
            Jinja::ForLoop(each) if each.recursive => (each.span(), "loops cannot be `recursive`"),
            Jinja::ForLoop(each) => return out.push(self.for_loop(each)),
            Jinja::Set(set) => return out.push(self.set(&set.target, &set.expr)),
            Jinja::WithBlock(with) => {
                let mut body = self.with_assignments(&with.assignments);
                body.extend(self.nested(with.span(), &with.body));
                return out.push(Stmt::With(body));
            }
            Jinja::Include(include) if include.ignore_missing => {
                (include.span(), "an included file must exist: leave out `ignore missing`")
            }
            Jinja::Include(include) if self.text_after(include.name.span()).starts_with("without") => {
                (include.span(), "an included file sees the names around it: leave out `without context`")
            }
            Jinja::Include(include) => return out.extend(self.path(&include.name).map(Stmt::Include)),
            Jinja::Extends(extends) if self.depth > 0 => {
                (extends.span(), "`extends` cannot be inside another statement")
            }
            Jinja::Extends(extends) => return out.extend(self.path(&extends.name).map(Stmt::Extends)),
            Jinja::Block(block) if block.required => (block.span(), "leave out `required`"),
            Jinja::Block(block) => {
                return out.push(Stmt::Block(
                    self.name_at(block.name),
                    self.nested(block.span(), &block.body).into(),
                ));
            }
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
            Jinja::Import(import) => (import.span(), REUSE_HELP),
            Jinja::FromImport(import) => (import.span(), REUSE_HELP),
            Jinja::Do(call) => (call.span(), "values cannot be changed"),
        };
        let at = self.keyword(span);
        let message =
            format!("this `{}` statement is not supported", self.text.get(at.clone()).unwrap_or(""));
        self.report(Code::Unsupported, at, message, Some(help));
    }

    /// minijinja's `trim_blocks` takes the line break after `{% raw %}`, and Jinja2's does not.
    fn text_at(&self, text: &str) -> Name {
        let Name { text, at } = self.name_at(text);
        let tag = self
            .text
            .get(..at.start)
            .and_then(|before| before.strip_suffix("%}\n")?.trim_end().strip_suffix("raw"));
        let opens_raw = tag.is_some_and(|tag| tag.trim_end().trim_end_matches(['-', '+']).ends_with("{%"));
        match self.syntax.dialect {
            Dialect::Jinja2 if opens_raw => Name { text: format!("\n{text}"), at: at.start - 1..at.end },
            _ => Name { text, at },
        }
    }

    fn text_after(&self, span: Span) -> &str {
        self.text.get(range(span).end..).unwrap_or_default().trim_start()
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

    /// In Jinja2, every value of a `with` is evaluated before any name is set.
    fn with_assignments(&mut self, assignments: &[(jinja::Expr<'_>, jinja::Expr<'_>)]) -> Vec<Stmt> {
        let mut sets: Vec<_> = assignments.iter().map(|(to, value)| self.set(to, value)).collect();
        if self.syntax.dialect == Dialect::Jinja2 && sets.len() > 1 {
            for index in 0..sets.len() {
                let Some(Stmt::Set(names, value)) = sets.get_mut(index) else { continue };
                let held = Name { text: format!("({index})"), at: value.at.clone() };
                let read = Expr { kind: ExprKind::Name(held.text.clone()), at: value.at.clone() };
                let names = std::mem::replace(names, vec![held]);
                sets.push(Stmt::Set(names, read));
            }
        }
        sets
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

    fn path(&mut self, path: &jinja::Expr<'_>) -> Option<Name> {
        let path = self.top_level_expression(path);
        let Some(text) = path.as_str() else {
            let help = "includes are compiled into the plan; choose between them with `{% if %}`";
            self.report(Code::Unsupported, path.at, "an included path must be a string literal", Some(help));
            return None;
        };
        Some(Name { text: text.to_owned(), at: path.at })
    }
}
