//! Frames, and the delimiter keys that the guard must protect.

use super::Checker;
use super::lowering::{TemplateDraft, TemplateLowering};
use super::scope::Scope;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{CLOSE, FENCE, HEADER, OPEN, TAG};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{EscapeStep, Frame, ProtectedKey};
use crate::runtime::guard;
use crate::runtime::wording::quoted;

const IN_ATTRIBUTE: &[EscapeStep] = &[EscapeStep::Line, EscapeStep::Xml];
const IN_HEADER: &[EscapeStep] = &[EscapeStep::Line, EscapeStep::Brackets];

/// The spans of an element's frame settings, valid or not.
pub(super) fn frame_settings(element: &Element) -> Vec<Span> {
    let custom = element.child(ElementKind::Frame).map(|frame| frame.keyword.span());
    [&TAG, &HEADER, &FENCE].into_iter().filter_map(|setting| element.key(setting)).chain(custom).collect()
}

impl Checker<'_> {
    pub(super) fn declare_protected(&mut self) {
        let lists_keys = |kind| matches!(kind, ElementKind::Protect | ElementKind::Unprotect);
        for element in self.declarations.elements.iter().filter(|element| lists_keys(element.kind)) {
            for text in element.words() {
                let key = text.as_str().trim().to_owned();
                if key.is_empty() {
                    self.error(Code::InvalidValue, text.span(), "a key cannot be blank");
                } else if element.kind == ElementKind::Protect {
                    self.plan.delimiters.keys.insert(ProtectedKey::Literal(key));
                } else {
                    self.plan.delimiters.unprotected.insert(key);
                }
            }
        }
    }

    /// Warns of each `unprotect` that switches nothing off. After an error, its key may only seem to be missing.
    pub(super) fn warn_of_idle_unprotects(&mut self) {
        let has_failed = self.has_failed();
        let elements = self
            .declarations
            .elements
            .iter()
            .filter(|element| element.kind == ElementKind::Unprotect && !has_failed);
        for text in elements.flat_map(|element| element.words()) {
            if !guard::names_a_key(&self.plan.delimiters, text.as_str().trim()) {
                let message = format!("{} matches no key, so this does nothing", quoted(text.as_str()));
                let help = "write a whole key, such as `<item`, `[INFO]` or `<|im_end|>`; `promptplan map` lists the project's own";
                self.error_with_help(Code::NoEffect, text.span(), message, help);
            }
        }
    }

    /// Protects the tags and labels in a text by the author. `fixed` holds the stretches between its prints.
    pub(super) fn protect_keys_in<S: AsRef<str>>(&mut self, fixed: &[S]) {
        let fixed: Vec<_> = fixed.iter().map(AsRef::as_ref).collect();
        self.plan.delimiters.keys.extend(guard::discover_keys(&fixed));
    }

    pub(super) fn check_frame(
        &mut self,
        element: &Element,
        scope: &Scope,
        trust: &TrustContext,
    ) -> Option<Frame> {
        let help = "to nest frames, wrap it in a `group`";
        self.refuse_multiple(&mut frame_settings(element), "there can be only one frame", Some(help));
        let (open, close) = if let Some(name) = element.text(&TAG) {
            self.tag_frame(element, name, scope)
        } else if let Some(header) = element.text(&HEADER) {
            (self.header_frame(header, scope), TemplateDraft::default())
        } else if let Some(language) = element.text(&FENCE) {
            if language.as_str().contains(|c: char| c == '`' || c.is_control() || c == '{') {
                let message = "a fence's language is a plain word, such as `json`";
                self.error(Code::InvalidFrame, language.span(), message);
            }
            return Some(Frame::Fence(language.as_str().to_owned()));
        } else {
            self.custom_frame(element.child(ElementKind::Frame)?, scope)
        };
        let [open, close] = [open, close].map(|draft| {
            self.finish_template(draft, element.keyword.span(), |this, printed| {
                this.check_print(printed, trust)
            })
        });
        Some(Frame::Around { open, close })
    }

    fn tag_frame(&mut self, element: &Element, name: &Text, scope: &Scope) -> (TemplateDraft, TemplateDraft) {
        self.check_xml_name(name, "a tag");
        self.plan.delimiters.keys.insert(ProtectedKey::Tag(name.as_str().to_owned()));
        let mut open = TemplateLowering::new(self, scope, name);
        open.push_text(&format!("<{}", name.as_str()));
        for (attribute, value) in element.uses(&TAG).flat_map(|given| &given.pairs) {
            open.checker.check_xml_name(attribute, "an attribute");
            open.push_text(&format!(" {}=\"", attribute.as_str()));
            if let Some(value) = value.text() {
                open.push_template(value, IN_ATTRIBUTE);
            }
            open.push_text("\"");
        }
        open.push_text(">\n");
        let open = open.draft;
        let mut close = TemplateLowering::new(self, scope, name);
        close.push_text(&format!("\n</{}>", name.as_str()));
        (open, close.draft)
    }

    fn check_xml_name(&mut self, name: &Text, what: &str) {
        let word = name.as_str();
        if !word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            || !word.chars().all(|c| c.is_alphanumeric() || "_-.:".contains(c))
        {
            let help =
                "use letters, digits, `_`, `-`, `.` and `:`; attributes go in `{ tag NAME key=\"…\" }`";
            let message = format!("{} cannot name {what}", quoted(word));
            self.error_with_help(Code::InvalidFrame, name.span(), message, help);
        }
    }

    fn header_frame(&mut self, header: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = TemplateLowering::new(self, scope, header);
        lowering.push_text("[");
        lowering.push_template(header, IN_HEADER);
        lowering.push_text("]\n");
        let draft = lowering.draft;
        if draft.fixed.concat().trim_end().contains(guard::is_line_break) {
            self.error(Code::InvalidFrame, header.span(), "a header must be one line");
        }
        let opening = draft.opening();
        let key = if draft.is_fixed() { opening.trim_end() } else { &opening };
        let label = key.strip_prefix('[').unwrap_or(key);
        let label = label.strip_suffix(']').filter(|_| draft.is_fixed()).unwrap_or(label);
        if self.check_opening(header, &draft, label, "a header") {
            self.plan.delimiters.keys.insert(ProtectedKey::Label(key.to_owned()));
        }
        self.plan.delimiters.any_label = true;
        draft
    }

    fn custom_frame(&mut self, frame: &Element, scope: &Scope) -> (TemplateDraft, TemplateDraft) {
        if !frame.has(&OPEN) && !frame.has_errors {
            let help = "write `frame open=\"…\" close=\"…\"`";
            self.error_with_help(Code::Missing, frame.keyword.span(), "this frame lacks its `open`", help);
        }
        // A frame needs no closing delimiter; a header has none either.
        let close = frame.text(&CLOSE);
        let is_blank = close.is_some_and(|close| close.as_str().trim().is_empty());
        (self.custom_edge(frame.text(&OPEN), scope, true), self.custom_edge(close, scope, !is_blank))
    }

    fn custom_edge(&mut self, edge: Option<&Text>, scope: &Scope, is_key: bool) -> TemplateDraft {
        let Some(edge) = edge else { return TemplateDraft::default() };
        let mut lowering = TemplateLowering::new(self, scope, edge);
        lowering.push_template(edge, &[EscapeStep::Line]);
        let draft = lowering.draft;
        let opening = draft.opening();
        if is_key && self.check_opening(edge, &draft, &opening, "a frame") {
            self.plan.delimiters.keys.insert(ProtectedKey::Literal(opening.trim().to_owned()));
        }
        draft
    }

    /// Whether a frame's `opening` has fixed text for the guard to recognise. Reports an error if not.
    fn check_opening(&mut self, written: &Text, draft: &TemplateDraft, opening: &str, what: &str) -> bool {
        let is_blank = opening.trim().is_empty();
        if is_blank && !draft.has_gaps {
            let help = "the guard knows a frame by the text before its first value";
            let message = format!("{what} must start with fixed text");
            self.error_with_help(Code::InvalidFrame, written.span(), message, help);
        }
        !is_blank
    }
}
