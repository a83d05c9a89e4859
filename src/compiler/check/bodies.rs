//! The text of a block or a message: a template, a template file or a plain file.

use super::Checker;
use super::lowering::{Lowering, TemplateDraft};
use super::scope::Scope;
use super::sections::Place;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings as s;
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::TemplateId;
use crate::runtime::suggest::quoted;

impl<'a> Checker<'a> {
    pub(super) fn body(&mut self, element: &Element, place: &Place<'a>) -> Option<TemplateId> {
        let uses = element.children.iter().find(|child| matches!(child.kind, Kind::Use | Kind::Otherwise));
        let bodies =
            [&s::TEXT, &s::TEMPLATE, &s::FILE].into_iter().filter_map(|setting| element.key(setting));
        let mut given: Vec<_> = bodies.chain(uses.map(|usage| usage.keyword.span())).collect();
        let help = "choose one of `text`, `template`, `file` and, in a message, `use`";
        self.refuse_rivals(&mut given, "there can be only one body", Some(help));
        let needs_one = element.kind != Kind::Group && element.child(Kind::Attach).is_none();
        if given.is_empty() && needs_one && !element.damaged {
            let message = format!("{} has no body", quoted(element.name().as_str()));
            let help = "give it `text=\"…\"`, `template=\"FILE\"` or `file=\"FILE\"`";
            self.error_with_help(Code::Missing, element.name().span(), message, help);
        }
        let id = if let Some(text) = element.text(&s::TEXT) {
            self.prose(text, &place.scope, &place.around)
        } else if let Some(path) = element.text(&s::TEMPLATE) {
            let text = self.load(path, true)?;
            self.prose(&text, &place.scope, &place.around)
        } else {
            let text = self.load(element.text(&s::FILE)?, false)?;
            let draft = self.verbatim(&text, &place.scope);
            self.finish_prose(draft, text.span(), &place.around)
        };
        self.walk.marks.content += 1;
        Some(id)
    }

    fn load(&mut self, path: &Text, is_template: bool) -> Option<Text> {
        let loaded = self.files.named(path.as_str(), path.span());
        let (file, text) = loaded.map_err(|problem| self.report(problem)).ok()?;
        self.mention_file(path.span(), file, is_template);
        Some(Text::whole_file(file, text))
    }

    fn verbatim(&mut self, text: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = Lowering::new(self, scope, text);
        if lowering.checker.may_expand(text.span(), 0, text.as_str().len() + 1) {
            lowering.checker.check_retired(text, 0..text.as_str().len());
            lowering.push_text(text.as_str());
        }
        lowering.draft
    }

    /// A template whose text the model will read.
    pub(super) fn prose(&mut self, text: &Text, scope: &Scope, around: &TrustContext) -> TemplateId {
        let draft = self.draft(text, scope);
        self.finish_prose(draft, text.span(), around)
    }

    fn finish_prose(&mut self, draft: TemplateDraft, at: Span, around: &TrustContext) -> TemplateId {
        self.protect_keys_in(&draft.fixed);
        self.finish(draft, at, |this, printed| this.treat(printed, around))
    }
}
