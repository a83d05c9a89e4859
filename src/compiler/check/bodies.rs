//! The text of a block or a message: a template, a template file or a plain file.

use std::collections::HashSet;

use super::Checker;
use super::lowering::{TemplateDraft, TemplateLowering};
use super::scope::Scope;
use super::sections::UseSite;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::compiler::template::Syntax;
use crate::plan::{Dialect, TemplateId, from_serde_name};
use crate::runtime::wording::quoted;

pub(super) static BODIES: [&Setting; 3] = [&s::TEXT, &s::TEMPLATE, &s::FILE];

pub(super) fn dialect_of(element: &Element) -> Dialect {
    element.str(&s::DIALECT).and_then(from_serde_name).unwrap_or_default()
}

fn syntax_of(element: &Element) -> Syntax {
    let has = |option: &str| element.texts(&s::WHITESPACE).any(|given| given.as_str() == option);
    match dialect_of(element) {
        Dialect::Promptplan => Syntax::PROMPTPLAN,
        Dialect::Jinja2 => Syntax {
            dialect: Dialect::Jinja2,
            trim_blocks: has("trim-blocks"),
            lstrip_blocks: has("lstrip-blocks"),
            keep_trailing_newline: has("keep-trailing-newline"),
        },
    }
}

impl<'a> Checker<'a> {
    pub(super) fn check_body(&mut self, element: &Element, site: &UseSite<'a>) -> Option<TemplateId> {
        let uses = element
            .children
            .iter()
            .find(|child| matches!(child.kind, ElementKind::Use | ElementKind::Otherwise));
        let bodies = BODIES.into_iter().filter_map(|setting| element.key(setting));
        let mut given: Vec<_> = bodies.chain(uses.map(|usage| usage.keyword.span())).collect();
        let help = "choose one of `text`, `template`, `file` and, in a message, `use`";
        self.refuse_multiple(&mut given, "there can be only one body", Some(help));
        let needs_body = element.kind != ElementKind::Group && element.child(ElementKind::Attach).is_none();
        if given.is_empty() && needs_body && !element.has_errors {
            let message = format!("{} has no body", quoted(element.name().as_str()));
            let help = "give it `text=\"…\"`, `template=\"FILE\"` or `file=\"FILE\"`";
            self.error_with_help(Code::Missing, element.name().span(), message, help);
        }
        let id = if let Some(text) = element.text(&s::TEXT) {
            self.add_body(element, text, site)
        } else if let Some(path) = element.text(&s::TEMPLATE) {
            let text = self.load_file(path.as_str(), path.span(), true)?;
            self.add_body(element, &text, site)
        } else {
            let path = element.text(&s::FILE)?;
            let text = self.load_file(path.as_str(), path.span(), false)?;
            let draft = self.lower_verbatim(&text, &site.scope);
            self.finish_prompt_text(draft, text.span(), &site.trust)
        };
        self.pass.marks.content += 1;
        Some(id)
    }

    fn add_body(&mut self, element: &Element, text: &Text, site: &UseSite<'a>) -> TemplateId {
        let syntax = syntax_of(element);
        let (root, at) =
            element.text(&s::INCLUDE_ROOT).map_or((".", text.span()), |root| (root.as_str(), root.span()));
        let root = (syntax.dialect == Dialect::Jinja2).then(|| self.files.resolve(root, at));
        let include_root = root.and_then(|root| root.map_err(|diagnostic| self.report(diagnostic)).ok());
        let mut lowering =
            TemplateLowering { syntax, include_root, ..TemplateLowering::new(self, &site.scope, text) };
        lowering.draft.template.dialect = syntax.dialect;
        lowering.push_template(text, &[]);
        let draft = lowering.draft;
        self.finish_prompt_text(draft, text.span(), &site.trust)
    }

    pub(super) fn load_file(&mut self, path: &str, at: Span, is_template: bool) -> Option<Text> {
        let (file, text) = self.files.load(path, at).map_err(|diagnostic| self.report(diagnostic)).ok()?;
        self.mention_file(at, file, is_template);
        Some(Text::whole_file(file, text))
    }

    fn lower_verbatim(&mut self, text: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = TemplateLowering::new(self, scope, text);
        if lowering.checker.try_expand(text.span(), 0, text.as_str().len() + 1) {
            lowering.checker.check_retired(text, 0..text.as_str().len());
            lowering.push_text(text.as_str());
        }
        lowering.draft
    }

    /// Adds a template whose text the model will read.
    pub(super) fn add_prompt_text(&mut self, text: &Text, scope: &Scope, trust: &TrustContext) -> TemplateId {
        let draft = self.lower_template(text, scope);
        self.finish_prompt_text(draft, text.span(), trust)
    }

    fn finish_prompt_text(&mut self, draft: TemplateDraft, at: Span, trust: &TrustContext) -> TemplateId {
        self.protect_keys_in(&draft.fixed);
        let framed =
            if draft.prints.is_empty() { HashSet::new() } else { self.framed_pieces(&draft.template) };
        let in_frame = TrustContext { framed: true, ..trust.clone() };
        self.finish_template(draft, at, |this, printed| {
            this.check_print(printed, if framed.contains(&printed.piece) { &in_frame } else { trust })
        })
    }
}
