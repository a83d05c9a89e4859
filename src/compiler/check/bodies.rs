//! The text of a block or a message: a template, a template file or a plain file.

use super::Checker;
use super::lowering::{TemplateDraft, TemplateLowering};
use super::scope::Scope;
use super::sections::UseSite;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::TemplateId;
use crate::runtime::suggest::quoted;

pub(super) static BODIES: [&Setting; 3] = [&s::TEXT, &s::TEMPLATE, &s::FILE];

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
            self.add_prompt_text(text, &site.scope, &site.trust)
        } else if let Some(path) = element.text(&s::TEMPLATE) {
            let text = self.load_file(path.as_str(), path.span(), true)?;
            self.add_prompt_text(&text, &site.scope, &site.trust)
        } else {
            let path = element.text(&s::FILE)?;
            let text = self.load_file(path.as_str(), path.span(), false)?;
            let draft = self.lower_verbatim(&text, &site.scope);
            self.finish_prompt_text(draft, text.span(), &site.trust)
        };
        self.pass.marks.content += 1;
        Some(id)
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
        self.finish_template(draft, at, |this, printed| this.check_print(printed, trust))
    }
}
