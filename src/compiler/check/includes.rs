//! `include`, and inheritance through `extends`, `block` and `super()`. All are inlined.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;

use super::lowering::TemplateLowering;
use super::pass::cycle_error;
use super::scope::LocalBinding;
use super::statements::TAG_BYTES;
use crate::compiler::diagnostic::{Code, FileId, RawDiagnostic, Span};
use crate::compiler::load::paths;
use crate::compiler::syntax::Text;
use crate::compiler::template::ast::{Name, Stmt};
use crate::runtime::wording::quoted;

pub(super) struct OpenInclude {
    pub file: FileId,
    pub path: String,
    pub span: Span,
}

/// The blocks of a template and of those that it extends.
#[derive(Default)]
pub(super) struct Inheritance {
    /// Each block's definitions, the child's first.
    blocks: IndexMap<String, Vec<BlockDefinition>>,
    used: HashSet<String>,
    /// The blocks being inlined, outermost first, each with the index of its definition.
    open: Vec<(String, usize)>,
    /// The names that were set when the outermost block began. Blocks do not see each other's.
    top_level_names: Vec<Rc<LocalBinding>>,
    /// Whether the current statement is in a loop or a `with`, whose names Jinja hides from a block.
    pub is_in_inner_scope: bool,
}

#[derive(Clone)]
struct BlockDefinition {
    text: Text,
    at: Span,
    body: Rc<[Stmt]>,
}

/// The size of statements, as the limit on a project counts a template's.
fn bytes_of(statements: &[Stmt]) -> usize {
    let own = |statement: &Stmt| match statement {
        Stmt::Text(text) => text.text.len(),
        other => TAG_BYTES + other.bodies().into_iter().map(bytes_of).sum::<usize>(),
    };
    statements.iter().map(own).sum()
}

impl TemplateLowering<'_, '_> {
    pub(super) fn include(&mut self, path: &Name) {
        self.in_file(path, |this, text| this.push_template(text, this.placement));
    }

    fn in_file(&mut self, path: &Name, lower: impl FnOnce(&mut Self, &Text)) {
        let span = self.span(&path.at);
        let from_root =
            self.include_root.as_ref().and_then(|root| paths::join(root, path.text.trim_start_matches('/')));
        let here = paths::parent(self.checker.files.path(span.file));
        let written = from_root.map_or(path.text.clone(), |joined| paths::relative(here, &joined));
        let Some(text) = self.checker.load_file(&written, span, true) else {
            self.draft.has_gaps = true;
            return;
        };
        let file = text.span().file;
        if let Some(first) = self.includes.iter().position(|open| open.file == file) {
            let chain = self.includes.iter().skip(first).map(|open| open.path.as_str());
            return self.checker.report(cycle_error(chain, span));
        }
        if self.checker.try_expand(span, self.includes.len(), 0) {
            self.includes.push(OpenInclude { file, path: path.text.clone(), span });
            lower(self, &text);
            self.includes.pop();
        }
    }

    /// Lowers a whole file. After `extends`, it only sets names and defines blocks, and then its parent is lowered.
    pub(super) fn top_level(&mut self, statements: &[Stmt]) {
        self.define_blocks(statements);
        let extends = statements.iter().position(|statement| matches!(statement, Stmt::Extends(_)));
        let (own, rest) = statements.split_at(extends.unwrap_or(statements.len()));
        self.statements(own);
        let [Stmt::Extends(parent), rest @ ..] = rest else { return };
        for statement in rest {
            match statement {
                Stmt::Set(..) | Stmt::Extends(_) => _ = self.statement(statement),
                Stmt::Text(text) if !text.text.trim().is_empty() => {
                    self.error(
                        Code::NoEffect,
                        &text.at,
                        "this text is in no block, so it is never shown",
                        None,
                    );
                }
                Stmt::Text(_) | Stmt::Block(..) => {}
                _ => {
                    let message = "after `extends`, only `set` and `block` can be outside a block";
                    self.error(Code::Unsupported, &parent.at, message, None);
                }
            }
        }
        self.in_file(parent, Self::push_file);
    }

    fn define_blocks(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if let Stmt::Block(name, body) = statement {
                let definition =
                    BlockDefinition { text: self.text.clone(), at: self.span(&name.at), body: body.clone() };
                self.inheritance.blocks.entry(name.text.clone()).or_default().push(definition);
            }
            statement.bodies().into_iter().for_each(|body| self.define_blocks(body));
        }
    }

    pub(super) fn apart_from_blocks<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.inheritance.is_in_inner_scope, true);
        let result = lower(self);
        self.inheritance.is_in_inner_scope = outer;
        result
    }

    pub(super) fn block(&mut self, name: &Name) {
        self.inheritance.used.insert(name.text.clone());
        if self.inheritance.is_in_inner_scope {
            let help = "put the block around the loop, or use `include`";
            return self.error(
                Code::Unsupported,
                &name.at,
                "a block cannot be inside `for` or `with`",
                Some(help.into()),
            );
        }
        self.inline_block(name.text.clone(), 0, name);
    }

    pub(super) fn parent_block(&mut self, call: &Name) {
        match self.inheritance.open.last() {
            Some((name, index)) => self.inline_block(name.clone(), index + 1, call),
            None => self.error(Code::Template, &call.at, "`super()` is outside a block", None),
        }
    }

    fn inline_block(&mut self, name: String, index: usize, call: &Name) {
        let definition = self.inheritance.blocks.get(&name).and_then(|definitions| definitions.get(index));
        let Some(BlockDefinition { text, body, .. }) = definition.cloned() else {
            let message = format!("no template that this one extends has the block {}", quoted(&name));
            return self.error(Code::UnknownName, &call.at, message, None);
        };
        let span = self.span(&call.at);
        if !self.checker.try_expand(span, self.inheritance.open.len(), 0)
            || !self.checker.try_expand(span, 0, bytes_of(&body) + 1)
        {
            self.draft.has_gaps = true;
            return;
        }
        if self.inheritance.open.is_empty() {
            self.inheritance.top_level_names.clone_from(&self.scope.locals);
        }
        let outer_names = std::mem::replace(&mut self.scope.locals, self.inheritance.top_level_names.clone());
        let outer_text = std::mem::replace(&mut self.text, text);
        self.inheritance.open.push((name, index));
        self.scoped(|this| this.statements(&body));
        self.inheritance.open.pop();
        (self.scope.locals, self.text) = (outer_names, outer_text);
    }

    /// Warns of a child's block that replaces none, as one with a typo in its name does.
    pub(super) fn warn_of_unused_blocks(&mut self) {
        let Inheritance { blocks, used, .. } = std::mem::take(&mut self.inheritance);
        let base = blocks.values().flatten().last().map(|definition| definition.at.file);
        for (name, definitions) in
            blocks.iter().filter(|(name, _)| !used.contains(*name) && !self.draft.has_gaps)
        {
            if let [BlockDefinition { at, .. }] = definitions.as_slice()
                && Some(at.file) != base
            {
                let message = format!("no template that this one extends shows the block {}", quoted(name));
                self.checker.report(RawDiagnostic::new(Code::NoEffect, *at, message));
            }
        }
    }
}
