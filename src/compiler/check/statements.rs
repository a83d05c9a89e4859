//! Checks a template's statements, and lowers them to the plan's tree.
//!
//! Each `set` gets a new local, and includes are written out, so the tree needs no scoping
//! rules of its own, and a name means exactly what the checker took it to mean.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::expr::Typed;
use super::lowering::{Include, Lowering, Printed};
use super::scope::{Fact, Local};
use super::ty::Ty;
use super::walk::cycle;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::limits::LOCAL_NAMES;
use crate::compiler::syntax::Text;
use crate::compiler::template::ast::{Expr, Loop, Name, Stmt};
use crate::compiler::template::{self, TemplateError};
use crate::plan::{Branch, Expression, ForLoop, Form, LocalId, Piece, Print, Statement, Step};

pub(super) type Parsed = (Vec<Stmt>, Vec<TemplateError>);

/// One way through an `if`, checked.
struct Arm {
    /// None for the `else`.
    condition: Option<Expression>,
    body: Vec<Statement>,
    /// Whether it always ends in `break` or `continue`, and so has no bearing on what follows the `if`.
    jumps: bool,
    /// The names that it has set.
    locals: Vec<Rc<Local>>,
    facts: Vec<Fact>,
}

impl Lowering<'_, '_> {
    /// Adds a template whose values are escaped for `placement`.
    pub fn push_template(&mut self, text: &Text, placement: &'static [Step]) {
        self.placement = placement;
        // A tag takes as long to check, and as much room in the plan, as so many bytes of text.
        const TAG_BYTES: usize = 256;
        let is_tag = |pair: &&[u8]| matches!(pair, [b'{', b'{' | b'%']);
        let tags = text.as_str().as_bytes().windows(2).filter(is_tag).count();
        if !self.checker.may_expand(text.span(), 0, text.as_str().len() + tags * TAG_BYTES + 1) {
            self.draft.has_gaps = true;
            return;
        }
        let parse = || Rc::new(template::template(text.as_str()));
        let parsed = self.checker.parsed.entry(text.span()).or_insert_with(parse).clone();
        let outer = std::mem::replace(&mut self.text, text.clone());
        self.report_mistakes(&parsed.1);
        self.scoped(|this| this.statements(&parsed.0));
        self.text = outer;
    }

    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let (locals, facts) = (self.scope.locals.len(), self.scope.facts.len());
        let result = check(self);
        self.scope.locals.truncate(locals);
        self.scope.facts.truncate(facts);
        result
    }

    /// Returns whether they always end in `break` or `continue`.
    fn statements(&mut self, statements: &[Stmt]) -> bool {
        // What follows a jump is never run, but is checked all the same.
        statements.iter().filter(|statement| self.statement(statement)).count() > 0
    }

    fn statement(&mut self, statement: &Stmt) -> bool {
        if self.scope.locals.len().max(self.scope.facts.len()) > LOCAL_NAMES {
            let message = format!("this template sets or narrows more than the limit of {LOCAL_NAMES} names");
            self.error(Code::Limit, &(0..0), message, None);
            return false;
        }
        match statement {
            Stmt::Text(text) => {
                self.checker.check_retired(&self.text, text.at.clone());
                self.push_text_at(&text.text, self.span(&text.at));
            }
            Stmt::Print(expr) => self.print(expr),
            Stmt::If { branches, otherwise } => return self.conditional(branches, otherwise),
            Stmt::For(each) => self.for_loop(each),
            Stmt::Set(names, value) => self.set(names, value),
            Stmt::With(body) => return self.scoped(|this| this.statements(body)),
            Stmt::Include(path) => self.include(path),
            Stmt::Jump(word) if self.loops > 0 => {
                self.push_statement(if word.text == "break" {
                    Statement::Break
                } else {
                    Statement::Continue
                });
                return true;
            }
            Stmt::Jump(word) => {
                self.error(
                    Code::Template,
                    &word.at,
                    format!("`{}` is outside a loop's body", word.text),
                    None,
                );
            }
        }
        false
    }

    fn print(&mut self, expr: &Expr) {
        let value = self.expression(expr);
        let label = self.printable(&value).map(|ty| ty.text()).unwrap_or_default();
        let (form, lowered) = value.last_filter.clone().unwrap_or((Form::Plain, value.expr.clone()));
        let (source, piece) = (self.source(&expr.at), self.draft.template.pieces.len());
        let includes = self.includes.iter().map(|open| open.span).collect();
        self.draft.prints.push(Printed {
            piece,
            label,
            number: value.ty.present().is_number().then(|| lowered.clone()),
            source: source.clone(),
            span: self.span(&expr.at),
            includes,
        });
        let print = Print { source, form, placement: self.placement.to_vec(), ..Print::default() };
        self.push_piece(|piece| Statement::Print(piece, lowered), Piece::Print(print), self.span(&expr.at));
        self.draft.fixed.push(String::new());
    }

    fn new_local(&mut self, name: &str) -> LocalId {
        let locals = &mut self.draft.template.locals;
        locals.push(name.to_owned());
        LocalId(locals.len() - 1)
    }

    fn bind(&mut self, name: &str, at: Span, value: Typed) {
        self.checker.declare(at, &value.ty);
        self.scope.locals.push(Rc::new(Local { name: name.to_owned(), at, value, reads: Vec::new() }));
    }

    /// Binds `names` to a value of type `ty` or to its parts.
    fn bind_all(&mut self, names: &[Name], ty: &Ty) -> Vec<LocalId> {
        let parts = match (names, ty) {
            ([_], _) => vec![ty.clone()],
            (_, Ty::Tuple(items)) if items.len() == names.len() => items.to_vec(),
            _ if ty.fits_anywhere() => vec![ty.clone(); names.len()],
            _ => {
                if let Some((first, last)) = names.first().zip(names.last()) {
                    let message =
                        format!("a value of type `{ty}` cannot be unpacked into {} names", names.len());
                    let help = "for a map's keys and values, write `map | items`".to_owned();
                    self.error(Code::TypeMismatch, &(first.at.start..last.at.end), message, Some(help));
                }
                vec![Ty::Unknown; names.len()]
            }
        };
        let mut targets = Vec::new();
        for (name, ty) in names.iter().zip(parts) {
            let (target, ty) = (self.new_local(&name.text), self.passed_through(name, &ty));
            self.bind(&name.text, self.span(&name.at), Typed::new(Expression::Local(target), ty));
            targets.push(target);
        }
        targets
    }

    fn passed_through(&self, name: &Name, ty: &Ty) -> Ty {
        let (what, span) = (format!("`{}`", name.text), self.span(&name.at));
        ty.relabel(&|label| label.through(&what, span, None))
    }

    fn set(&mut self, names: &[Name], expr: &Expr) {
        let value = self.expression(expr);
        let [name] = names else {
            let targets = self.bind_all(names, &value.ty);
            return self.push_statement(Statement::Set(targets, value.expr));
        };
        let target = self.new_local(&name.text);
        self.push_statement(Statement::Set(vec![target], value.lenient()));
        let local = Expression::Local(target);
        let ty = self.passed_through(name, &value.ty);
        let mut bound = match value.or_none {
            Some(_) => Typed::unless_absent(local, ty, &self.source(&expr.at)),
            None => Typed::new(local, ty),
        };
        (bound.if_true, bound.if_false) = (value.facts_if(true), value.facts_if(false));
        self.bind(&name.text, self.span(&name.at), bound);
    }

    /// Lets the text that follows count as starting a line, if the statement around it did.
    fn restart_line(&mut self, started_line: bool) {
        if let Some(fixed) = self.draft.fixed.last_mut().filter(|_| started_line) {
            fixed.push('\n');
        }
    }

    fn at_line_start(&self) -> bool {
        matches!(self.draft.fixed.as_slice(), [only] if only.is_empty())
            || self.draft.fixed.last().is_some_and(|fixed| fixed.ends_with('\n'))
    }

    fn conditional(&mut self, branches: &[(Expr, Vec<Stmt>)], otherwise: &[Stmt]) -> bool {
        let known = self.scope.facts.len();
        let started_line = self.at_line_start();
        let mut arms = Vec::new();
        for (condition, body) in branches {
            let condition = self.expression(condition);
            arms.push(self.arm(Some(&condition), body, known));
            self.scope.facts.extend(condition.facts_if(false));
            self.restart_line(started_line);
        }
        arms.push(self.arm(None, otherwise, known));
        self.scope.facts.truncate(known);
        self.restart_line(started_line);

        let mut open: Vec<_> = arms.iter_mut().filter(|arm| !arm.jumps).collect();
        self.merge_locals(&mut open);
        let shared = |fact: &&Fact| open.iter().all(|arm| arm.facts.contains(fact));
        self.scope.facts.extend(open.iter().take(1).flat_map(|first| &first.facts).filter(shared).cloned());
        let always_jumps = open.is_empty();

        let otherwise = arms.pop().map(|arm| arm.body).unwrap_or_default();
        let branches =
            arms.into_iter().filter_map(|arm| Some(Branch { condition: arm.condition?, body: arm.body }));
        self.push_statement(Statement::If { branches: branches.collect(), otherwise });
        always_jumps
    }

    /// `known` is the number of facts that held before the `if`.
    fn arm(&mut self, condition: Option<&Typed>, body: &[Stmt], known: usize) -> Arm {
        self.scoped(|this| {
            let outer = this.scope.locals.len();
            this.scope.facts.extend(condition.into_iter().flat_map(|condition| condition.facts_if(true)));
            let (jumps, body) = this.block(|this| this.statements(body));
            Arm {
                condition: condition.map(Typed::lenient),
                body,
                jumps,
                locals: this.scope.locals.split_off(outer),
                facts: this.scope.facts.iter().skip(known).cloned().collect(),
            }
        })
    }

    /// A name that some arm sets is set by all: to its earlier value, or to none if it had none.
    fn merge_locals(&mut self, arms: &mut [&mut Arm]) {
        let locals = arms.iter().flat_map(|arm| &arm.locals);
        let names: BTreeMap<_, _> = locals.map(|local| (local.name.clone(), local.at)).collect();
        for (name, at) in names {
            let target = self.new_local(&name);
            let mut ty = Ty::Never;
            let mut may_be_absent = false;
            for arm in arms.iter_mut() {
                let set = arm.locals.iter().rev().find(|local| local.name == name);
                if let Some(declared) = set.map(|local| local.at).or_else(|| self.declaration_of(&name)) {
                    self.checker.tie(at, declared);
                }
                let value = match set {
                    Some(local) => local.value.clone(),
                    None => self.name_if_known(&name).unwrap_or(Typed::new(Expression::NONE, Ty::None)),
                };
                let own = self.assuming(&arm.facts, |this| this.scope.narrow(&value.expr, value.ty.clone()));
                ty = self.checker.unify(&ty, &own);
                arm.body.push(Statement::Set(vec![target], value.lenient()));
                may_be_absent |= value.or_none.is_some();
            }
            let local = Expression::Local(target);
            let merged =
                if may_be_absent { Typed::unless_absent(local, ty, &name) } else { Typed::new(local, ty) };
            self.bind(&name, at, merged);
        }
    }

    fn for_loop(&mut self, each: &Loop) {
        let items = self.expression(&each.items);
        let item = self.iterated(&items);
        let started_line = self.at_line_start();
        let (mut lowered, set_inside) = self.scoped(|this| {
            let targets = this.bind_all(&each.names, &item);
            let own = this.scope.locals.len();
            if let [key] = *targets {
                this.scope.facts.extend(this.checker.own_key(&items, Expression::Local(key)));
            }
            let filter = each.filter.as_ref().map(|filter| this.expression(filter));
            this.scope.facts.extend(filter.iter().flat_map(|filter| filter.facts_if(true)));
            this.loops += 1;
            let (_, body) = this.block(|this| this.statements(&each.body));
            this.loops -= 1;
            let filter = filter.as_ref().map(Typed::lenient);
            let lowered = ForLoop { targets, items: items.expr, filter, body, otherwise: Vec::new() };
            (lowered, this.scope.locals.split_off(own))
        });
        self.restart_line(started_line);
        let hidden = set_inside.iter().filter_map(|inner| self.scope.get(&inner.name).cloned());
        self.set_in_loops.extend(hidden.collect::<Vec<_>>());
        (_, lowered.otherwise) = self.block(|this| this.scoped(|this| this.statements(&each.otherwise)));
        self.push_statement(Statement::For(lowered.into()));
    }

    fn include(&mut self, path: &Name) {
        let span = self.span(&path.at);
        let (file, content) = match self.checker.files.named(&path.text, span) {
            Ok(found) => found,
            Err(problem) => {
                self.draft.has_gaps = true;
                return self.checker.report(problem);
            }
        };
        self.checker.mention_file(span, file, true);
        if let Some(first) = self.includes.iter().position(|open| open.file == file) {
            let chain = self.includes.iter().skip(first).map(|open| open.path.as_str());
            return self.checker.report(cycle(chain, span));
        }
        if self.checker.may_expand(span, self.includes.len(), 0) {
            self.includes.push(Include { file, path: path.text.clone(), span });
            self.push_template(&Text::whole_file(file, content), self.placement);
            self.includes.pop();
        }
    }
}
