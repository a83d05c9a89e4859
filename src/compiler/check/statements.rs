//! Checks a template's statements, and lowers them to the plan's tree.
//!
//! Each `set` gets a new local, and includes are inlined, so the tree needs no scoping
//! rules of its own, and a name means exactly what the checker took it to mean.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::expr::TypedExpr;
use super::lowering::{PrintSite, TemplateLowering};
use super::scope::{LocalBinding, NarrowingFact};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::limits::LOCAL_NAMES;
use crate::compiler::syntax::Text;
use crate::compiler::template::ast::{Expr, Loop, Name, Stmt};
use crate::compiler::template::{self, TemplateError};
use crate::plan::{Branch, EscapeStep, Expression, ForLoop, LocalId, Piece, Print, PrintForm, Statement};

/// One tag costs as much checking time, and as much room in the plan, as this many bytes of text.
pub(super) const TAG_BYTES: usize = 256;

pub(super) type ParsedTemplate = (Vec<Stmt>, Vec<TemplateError>);

/// A checked branch of an `if`.
struct IfArm {
    /// None for the `else`.
    condition: Option<Expression>,
    body: Vec<Statement>,
    /// Whether the arm always ends in `break` or `continue`, and so cannot affect the code after the `if`.
    jumps: bool,
    /// The names that the arm sets.
    locals: Vec<Rc<LocalBinding>>,
    facts: Vec<NarrowingFact>,
}

/// A read of the local `id`. If it `may_be_absent`, as after `first`, a failed render names `source`.
fn local_value(id: LocalId, ty: Ty, may_be_absent: bool, source: &str) -> TypedExpr {
    let local = Expression::Local(id);
    if may_be_absent { TypedExpr::unless_absent(local, ty, source) } else { TypedExpr::new(local, ty) }
}

impl TemplateLowering<'_, '_> {
    /// Adds a template whose values are escaped for `placement`.
    pub fn push_template(&mut self, text: &Text, placement: &'static [EscapeStep]) {
        self.placement = placement;
        let outer = std::mem::take(&mut self.inheritance);
        self.scoped(|this| this.push_file(text));
        self.warn_of_unused_blocks();
        self.inheritance = outer;
    }

    /// Adds a template's statements in the current scope.
    pub(super) fn push_file(&mut self, text: &Text) {
        let is_tag = |pair: &&[u8]| matches!(pair, [b'{', b'{' | b'%']);
        let tags = text.as_str().as_bytes().windows(2).filter(is_tag).count();
        if !self.checker.try_expand(text.span(), 0, text.as_str().len() + tags * TAG_BYTES + 1) {
            self.draft.has_gaps = true;
            return;
        }
        let syntax = self.syntax;
        let parse = || Rc::new(template::template(text.as_str(), syntax));
        let parsed = self.checker.parsed.entry((text.span(), syntax)).or_insert_with(parse).clone();
        let outer = std::mem::replace(&mut self.text, text.clone());
        self.report_syntax_errors(&parsed.1);
        self.top_level(&parsed.0);
        self.text = outer;
    }

    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let locals = self.scope.locals.len();
        let facts = self.scope.facts.len();
        let result = check(self);
        self.scope.locals.truncate(locals);
        self.scope.facts.truncate(facts);
        result
    }

    /// Lowers `statements`, and returns whether they always end in `break` or `continue`.
    pub(super) fn statements(&mut self, statements: &[Stmt]) -> bool {
        // Code after a jump is unreachable, but is still checked.
        statements.iter().filter(|statement| self.statement(statement)).count() > 0
    }

    pub(super) fn statement(&mut self, statement: &Stmt) -> bool {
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
            Stmt::If { branches, otherwise } => return self.if_statement(branches, otherwise),
            Stmt::For(each) => self.apart_from_blocks(|this| this.for_loop(each)),
            Stmt::Set(names, value) => self.set(names, value),
            Stmt::With(body) => {
                return self.scoped(|this| this.apart_from_blocks(|this| this.statements(body)));
            }
            Stmt::Include(path) => self.include(path),
            Stmt::Extends(path) => {
                self.error(Code::Template, &path.at, "a template can extend only one other", None)
            }
            Stmt::Block(name, _) => self.block(name),
            Stmt::Super(call) => self.parent_block(call),
            Stmt::Jump(word) if !self.loop_items.is_empty() => {
                let jump = if word.text == "break" { Statement::Break } else { Statement::Continue };
                self.push_statement(jump);
                return true;
            }
            Stmt::Jump(word) => {
                let message = format!("`{}` is outside a loop's body", word.text);
                self.error(Code::Template, &word.at, message, None);
            }
        }
        false
    }

    fn print(&mut self, expr: &Expr) {
        let value = self.expression(expr);
        let number = value.ty.present().is_number().then(|| value.expr.clone());
        let value = self.as_printed(value);
        let taint = self.printable(&value).map(|ty| ty.scalar_taint()).unwrap_or_default();
        let (form, lowered) = value.last_filter.clone().unwrap_or((PrintForm::Plain, value.expr.clone()));
        let source = self.snippet(&expr.at);
        let span = self.span(&expr.at);
        let piece = self.draft.template.pieces.len();
        let includes = self.includes.iter().map(|open| open.span).collect();
        self.draft.prints.push(PrintSite { piece, taint, number, source: source.clone(), span, includes });
        let print = Print { source, form, placement: self.placement.to_vec(), ..Print::default() };
        self.push_piece(|piece| Statement::Print(piece, lowered), Piece::Print(print), span);
        self.draft.fixed.push(String::new());
    }

    fn new_local(&mut self, name: &str) -> LocalId {
        let locals = &mut self.draft.template.locals;
        locals.push(name.to_owned());
        LocalId(locals.len() - 1)
    }

    fn bind(&mut self, name: &str, at: Span, value: TypedExpr) {
        self.checker.index_declaration(at, &value.ty);
        self.scope.bind(name, at, value, Vec::new());
    }

    /// Binds one name to a value of type `ty`, or several names to the items of a tuple.
    fn bind_all(&mut self, names: &[Name], ty: &Ty) -> Vec<LocalId> {
        let parts = match (names, ty) {
            ([_], _) => vec![ty.clone()],
            (_, Ty::Tuple(items)) if items.len() == names.len() => items.to_vec(),
            _ if ty.fits_anywhere() || self.is_dynamic(ty) => vec![ty.clone(); names.len()],
            _ => {
                if let Some((first, last)) = names.first().zip(names.last()) {
                    let message =
                        format!("a value of type `{ty}` cannot be unpacked into {} names", names.len());
                    let help = "for a map's keys and values, write `map | items`";
                    let at = first.at.start..last.at.end;
                    self.error(Code::TypeMismatch, &at, message, Some(help.into()));
                }
                vec![Ty::Unknown; names.len()]
            }
        };
        let mut targets = Vec::new();
        for (name, ty) in names.iter().zip(parts) {
            let target = self.new_local(&name.text);
            let ty = self.taint_through(name, &ty);
            self.bind(&name.text, self.span(&name.at), TypedExpr::new(Expression::Local(target), ty));
            targets.push(target);
        }
        targets
    }

    fn taint_through(&self, name: &Name, ty: &Ty) -> Ty {
        let what = format!("`{}`", name.text);
        ty.map_taint(&|taint| taint.through(&what, self.span(&name.at), None))
    }

    fn set(&mut self, names: &[Name], expr: &Expr) {
        let value = self.expression(expr);
        self.note_binding(names, &value);
        let [name] = names else {
            let targets = self.bind_all(names, &value.ty);
            return self.push_statement(Statement::Set(targets, value.expr));
        };
        let target = self.new_local(&name.text);
        self.push_statement(Statement::Set(vec![target], value.lenient()));
        let ty = self.taint_through(name, &value.ty);
        let mut bound = local_value(target, ty, value.or_none.is_some(), &self.snippet(&expr.at));
        bound.if_true = value.facts_if(true);
        bound.if_false = value.facts_if(false);
        self.bind(&name.text, self.span(&name.at), bound);
    }

    /// Treats the following text as the start of a line, if the enclosing statement started one.
    fn restart_line(&mut self, started_line: bool) {
        if let Some(fixed) = self.draft.fixed.last_mut().filter(|_| started_line) {
            fixed.push('\n');
        }
    }

    fn at_line_start(&self) -> bool {
        matches!(self.draft.fixed.as_slice(), [only] if only.is_empty())
            || self.draft.fixed.last().is_some_and(|fixed| fixed.ends_with('\n'))
    }

    fn if_statement(&mut self, branches: &[(Expr, Vec<Stmt>)], otherwise: &[Stmt]) -> bool {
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
        let shared = |fact: &&NarrowingFact| open.iter().all(|arm| arm.facts.contains(fact));
        self.scope.facts.extend(open.iter().take(1).flat_map(|first| &first.facts).filter(shared).cloned());
        let always_jumps = open.is_empty();

        let otherwise = arms.pop().map(|arm| arm.body).unwrap_or_default();
        let branches =
            arms.into_iter().filter_map(|arm| Some(Branch { condition: arm.condition?, body: arm.body }));
        self.push_statement(Statement::If { branches: branches.collect(), otherwise });
        always_jumps
    }

    /// `known` is the number of facts that held before the `if`.
    fn arm(&mut self, condition: Option<&TypedExpr>, body: &[Stmt], known: usize) -> IfArm {
        self.scoped(|this| {
            let outer = this.scope.locals.len();
            this.scope.facts.extend(condition.into_iter().flat_map(|condition| condition.facts_if(true)));
            let (jumps, body) = this.lower_block(|this| this.statements(body));
            IfArm {
                condition: condition.map(TypedExpr::lenient),
                body,
                jumps,
                locals: this.scope.locals.split_off(outer),
                facts: this.scope.facts.iter().skip(known).cloned().collect(),
            }
        })
    }

    /// Merges the names that some arm sets, like a phi node. Other arms give the earlier value, or none.
    fn merge_locals(&mut self, arms: &mut [&mut IfArm]) {
        let locals = arms.iter().flat_map(|arm| &arm.locals);
        let names: BTreeMap<_, _> = locals.map(|local| (local.name.clone(), local.at)).collect();
        for (name, at) in names {
            let target = self.new_local(&name);
            let mut ty = Ty::Never;
            let mut may_be_absent = false;
            for arm in arms.iter_mut() {
                let set = arm.locals.iter().rev().find(|local| local.name == name);
                if let Some(declared) = set.map(|local| local.at).or_else(|| self.declaration_of(&name)) {
                    self.checker.link_names(at, declared);
                }
                let value = match set {
                    Some(local) => local.value.clone(),
                    None => self.name_if_known(&name).unwrap_or(self.unset()),
                };
                let own = self.assuming(&arm.facts, |this| this.scope.narrow(&value.expr, value.ty.clone()));
                ty = self.checker.unify(&ty, &own);
                arm.body.push(Statement::Set(vec![target], value.lenient()));
                may_be_absent |= value.or_none.is_some();
            }
            self.bind(&name, at, local_value(target, ty, may_be_absent, &name));
        }
    }

    fn for_loop(&mut self, each: &Loop) {
        let items = self.loop_items_of(&each.items);
        self.note_binding(&each.names, &items);
        let item = self.loop_item_type(&items);
        let started_line = self.at_line_start();
        let (mut lowered, set_inside) = self.scoped(|this| {
            let targets = this.bind_all(&each.names, &item);
            let own = this.scope.locals.len();
            if let [key] = *targets {
                this.scope.facts.extend(this.checker.own_key_fact(&items, Expression::Local(key)));
            }
            let filter = each.filter.as_ref().map(|filter| this.expression(filter));
            this.scope.facts.extend(filter.iter().flat_map(|filter| filter.facts_if(true)));
            this.loop_items.push(item.clone());
            let (_, body) = this.lower_block(|this| this.statements(&each.body));
            this.loop_items.pop();
            let filter = filter.as_ref().map(TypedExpr::lenient);
            let lowered = ForLoop { targets, items: items.expr, filter, body, otherwise: Vec::new() };
            (lowered, this.scope.locals.split_off(own))
        });
        self.restart_line(started_line);
        let hidden = set_inside.iter().filter_map(|inner| self.scope.get(&inner.name).cloned());
        self.set_in_loops.extend(hidden.collect::<Vec<_>>());
        (_, lowered.otherwise) =
            self.lower_block(|this| this.scoped(|this| this.statements(&each.otherwise)));
        self.push_statement(Statement::For(lowered.into()));
    }
}
