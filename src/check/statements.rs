//! Checks a template's statements and writes their code.
//!
//! Each `set` gets a new name in the code, and includes are written out, so the code needs no scoping
//! rules of its own, and a name means exactly what the checker took it to mean.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::expr::Typed;
use super::lowering::{Include, Lowering, Printed};
use super::scope::{Fact, Local};
use super::ty::Ty;
use super::walk::cycle;
use crate::diagnostic::{Code, Span};
use crate::limits::LOCAL_NAMES;
use crate::plan::{Form, Piece, Print, Step};
use crate::syntax::Text;
use crate::template::ast::{Expr, Loop, Name, Statement};
use crate::template::parse::{self, Mistake};

pub(super) type Parsed = (Vec<Statement>, Vec<Mistake>);

/// One way through an `if`.
struct Branch {
    /// Where its code ends.
    end: usize,
    /// What it has set.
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
        let parse = || Rc::new(parse::template(text.as_str()));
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
    fn statements(&mut self, statements: &[Statement]) -> bool {
        // What follows a jump is never run, but is checked all the same.
        statements.iter().filter(|statement| self.statement(statement)).count() > 0
    }

    fn statement(&mut self, statement: &Statement) -> bool {
        if self.scope.locals.len().max(self.scope.facts.len()) > LOCAL_NAMES {
            let message = format!("this template sets or narrows more than the limit of {LOCAL_NAMES} names");
            self.error(Code::Limit, &(0..0), message, None);
            return false;
        }
        match statement {
            Statement::Text(text) => {
                self.checker.check_retired(&self.text, text.at.clone());
                self.push_text_at(&text.text, self.span(&text.at));
            }
            Statement::Print(expr) => self.print(expr),
            Statement::If { branches, otherwise } => return self.conditional(branches, otherwise),
            Statement::For(each) => self.repetition(each),
            Statement::Set(names, value) => self.set(names, value),
            Statement::With(body) => return self.scoped(|this| this.statements(body)),
            Statement::Include(path) => self.include(path),
            Statement::Jump(word) if self.loops > 0 => {
                self.push_statement(&word.text);
                return true;
            }
            Statement::Jump(word) => {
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
        let (form, code) = value.last_filter.clone().unwrap_or((Form::Plain, value.code.clone()));
        let (source, piece) = (self.source(&expr.at), self.draft.template.pieces.len());
        let includes = self.includes.iter().map(|open| open.span).collect();
        self.draft.prints.push(Printed {
            piece,
            label,
            number: value.ty.present().is_number().then(|| code.clone()),
            source: source.clone(),
            span: self.span(&expr.at),
            includes,
        });
        let print = Print { source, form, placement: self.placement.to_vec(), ..Print::default() };
        self.push_piece(&code, Piece::Print(print), self.span(&expr.at));
        self.draft.fixed.push(String::new());
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("_t{}", self.temporaries)
    }

    fn bind(&mut self, name: &str, at: Span, value: Typed) {
        self.checker.declare(at, &value.ty);
        self.scope.locals.push(Rc::new(Local { name: name.to_owned(), at, value, reads: Vec::new() }));
    }

    /// Binds `names` to a value of type `ty` or to its parts, and returns the code for the targets.
    fn bind_all(&mut self, names: &[Name], ty: &Ty) -> String {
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
            let (target, ty) = (self.temporary(), self.passed_through(name, &ty));
            self.bind(&name.text, self.span(&name.at), Typed::new(target.clone(), ty));
            targets.push(target);
        }
        if targets.is_empty() { self.temporary() } else { targets.join(", ") }
    }

    fn passed_through(&self, name: &Name, ty: &Ty) -> Ty {
        let (what, span) = (format!("`{}`", name.text), self.span(&name.at));
        ty.relabel(&|label| label.through(&what, span, None))
    }

    fn set(&mut self, names: &[Name], expr: &Expr) {
        let value = self.expression(expr);
        let [name] = names else {
            let targets = self.bind_all(names, &value.ty);
            return self.push_statement(&format!("set {targets} = {}", value.code));
        };
        let target = self.temporary();
        self.push_statement(&format!("set {target} = {}", value.code_or_none()));
        let ty = self.passed_through(name, &value.ty);
        let mut bound = match value.or_none {
            Some(_) => Typed::unless_absent(target, ty, &self.source(&expr.at)),
            None => Typed::new(target, ty),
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

    fn conditional(&mut self, branches: &[(Expr, Vec<Statement>)], otherwise: &[Statement]) -> bool {
        let (known, started_line, mut open) = (self.scope.facts.len(), self.at_line_start(), Vec::new());
        for (index, (condition, body)) in branches.iter().enumerate() {
            let condition = self.expression(condition);
            self.push_statement(&format!(
                "{} {}",
                if index == 0 { "if" } else { "elif" },
                condition.code_or_none()
            ));
            open.extend(self.branch(&condition.facts_if(true), body, known));
            self.scope.facts.extend(condition.facts_if(false));
            self.restart_line(started_line);
        }
        let before_else = self.draft.template.code.len();
        self.push_statement("else");
        let after_else = self.draft.template.code.len();
        open.extend(self.branch(&[], otherwise, known));
        self.scope.facts.truncate(known);
        self.restart_line(started_line);
        if open.iter().any(|branch| !branch.locals.is_empty()) {
            self.merge_locals(&open);
        } else if self.draft.template.code.len() == after_else {
            self.draft.template.code.truncate(before_else);
        }
        self.push_statement("endif");

        let shared = |fact: &&Fact| open.iter().all(|branch| branch.facts.contains(fact));
        self.scope
            .facts
            .extend(open.first().into_iter().flat_map(|first| &first.facts).filter(shared).cloned());
        open.is_empty()
    }

    /// Gives nothing if the branch jumps away, since then it has no bearing on what follows.
    fn branch(&mut self, facts: &[Fact], body: &[Statement], known: usize) -> Option<Branch> {
        self.scoped(|this| {
            let outer = this.scope.locals.len();
            this.scope.facts.extend_from_slice(facts);
            let jumps = this.statements(body);
            (!jumps).then(|| Branch {
                end: this.draft.template.code.len(),
                locals: this.scope.locals.split_off(outer),
                facts: this.scope.facts.get(known..).unwrap_or_default().to_vec(),
            })
        })
    }

    /// A name that some branch sets is set by all: to its earlier value, or to none if it had none.
    fn merge_locals(&mut self, branches: &[Branch]) {
        let locals = branches.iter().flat_map(|branch| &branch.locals);
        let names: BTreeMap<_, _> = locals.map(|local| (&local.name, local.at)).collect();
        let mut endings = vec![String::new(); branches.len()];
        for (name, at) in names {
            let (target, mut ty, mut may_be_absent) = (self.temporary(), Ty::Never, false);
            for (branch, ending) in branches.iter().zip(&mut endings) {
                let set = branch.locals.iter().rev().find(|local| local.name == *name);
                let declared = set.map(|local| local.at).or_else(|| self.declaration_of(name));
                declared.into_iter().for_each(|declared| self.checker.tie(at, declared));
                let value = match set {
                    Some(local) => local.value.clone(),
                    None => self.name_if_known(name).unwrap_or(Typed::new("none".to_owned(), Ty::None)),
                };
                let own =
                    self.assuming(&branch.facts, |this| this.scope.narrow(&value.code, value.ty.clone()));
                ty = self.checker.unify(&ty, &own);
                ending.push_str(&format!("{{% set {target} = {} %}}", value.code_or_none()));
                may_be_absent |= value.or_none.is_some();
            }
            let merged =
                if may_be_absent { Typed::unless_absent(target, ty, name) } else { Typed::new(target, ty) };
            self.bind(name, at, merged);
        }
        for (branch, ending) in branches.iter().zip(endings).rev() {
            self.draft.template.code.insert_str(branch.end, &ending);
        }
    }

    fn repetition(&mut self, each: &Loop) {
        let items = self.expression(&each.items);
        let (item, started_line) = (self.iterated(&items), self.at_line_start());
        let (opening, set_inside) = self.scoped(|this| {
            let targets = this.bind_all(&each.names, &item);
            let (own, key) = (this.scope.locals.len(), this.checker.own_key(&items, &targets));
            this.scope.facts.extend(key);
            let filter = each.filter.as_ref().map(|filter| this.expression(filter));
            let clause =
                filter.as_ref().map(|filter| format!(" if {}", filter.code_or_none())).unwrap_or_default();
            let opening = format!("for {targets} in {}{clause}", items.code);
            this.push_statement(&opening);
            this.scope.facts.extend(filter.into_iter().flat_map(|filter| filter.facts_if(true)));
            this.loops += 1;
            this.statements(&each.body);
            (opening, this.scope.locals.split_off(own))
        });
        self.loops -= 1;
        self.push_statement("endfor");
        self.restart_line(started_line);
        let hidden = set_inside.iter().filter_map(|inner| self.scope.get(&inner.name).cloned());
        self.set_in_loops.extend(hidden.collect::<Vec<_>>());
        if !each.otherwise.is_empty() {
            // minijinja takes a `break` in the first round for an empty loop, so `else` gets a loop with no body.
            self.push_statement(&opening);
            self.push_statement("else");
            self.scoped(|this| this.statements(&each.otherwise));
            self.push_statement("endfor");
        }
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
