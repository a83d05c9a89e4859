//! Frames, and the keys that the guard must protect.

use super::Checker;
use super::lowering::{Lowering, TemplateDraft};
use super::scope::Scope;
use super::trust::TrustContext;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{CLOSE, FENCE, HEADER, OPEN, TAG};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{Frame, Key, Step};
use crate::runtime::guard;
use crate::runtime::suggest::quoted;

const IN_ATTRIBUTE: &[Step] = &[Step::Line, Step::Xml];
const IN_HEADER: &[Step] = &[Step::Line, Step::Brackets];

/// Where an element asks for a frame, however well.
pub(super) fn frame_keys(element: &Element) -> Vec<Span> {
    let custom = element.child(Kind::Frame).map(|frame| frame.keyword.span());
    [&TAG, &HEADER, &FENCE].into_iter().filter_map(|setting| element.key(setting)).chain(custom).collect()
}

impl Checker<'_> {
    pub(super) fn declare_protected(&mut self) {
        for element in &self.declarations.elements {
            for text in element.words().filter(|_| matches!(element.kind, Kind::Protect | Kind::Unprotect)) {
                let (key, delimiters) = (text.as_str().trim().to_owned(), &mut self.plan.delimiters);
                match element.kind {
                    _ if key.is_empty() => {
                        self.error(Code::InvalidValue, text.span(), "a key cannot be blank")
                    }
                    Kind::Protect => drop(delimiters.keys.insert(Key::Literal(key))),
                    _ => drop(delimiters.unprotected.insert(key)),
                }
            }
        }
    }

    /// Protects the tags and labels in one text of the author's, given as the stretches between its values.
    pub(super) fn protect_keys_in<S: AsRef<str>>(&mut self, fixed: &[S]) {
        let fixed: Vec<_> = fixed.iter().map(AsRef::as_ref).collect();
        self.plan.delimiters.keys.extend(guard::keys_in(&fixed));
    }

    pub(super) fn frame(&mut self, element: &Element, scope: &Scope, around: &TrustContext) -> Option<Frame> {
        let help = "to nest frames, wrap it in a `group`";
        self.refuse_rivals(&mut frame_keys(element), "there can be only one frame", Some(help));
        let (open, close) = if let Some(name) = element.text(&TAG) {
            self.tag(element, name, scope)
        } else if let Some(header) = element.text(&HEADER) {
            (self.header(header, scope), TemplateDraft::default())
        } else if let Some(language) = element.text(&FENCE) {
            if language.as_str().contains(|c: char| c == '`' || c.is_control() || c == '{') {
                self.error(
                    Code::InvalidFrame,
                    language.span(),
                    "a fence's language is a plain word, such as `json`",
                );
            }
            return Some(Frame::Fence(language.as_str().to_owned()));
        } else {
            self.custom_frame(element.child(Kind::Frame)?, scope)
        };
        let [open, close] = [open, close].map(|draft| {
            self.finish(draft, element.keyword.span(), |this, printed| this.treat(printed, around))
        });
        Some(Frame::Around { open, close })
    }

    fn tag(&mut self, element: &Element, name: &Text, scope: &Scope) -> (TemplateDraft, TemplateDraft) {
        self.check_xml_name(name, "a tag");
        self.plan.delimiters.keys.insert(Key::Tag(name.as_str().to_owned()));
        let mut open = Lowering::new(self, scope, name);
        open.push_text(&format!("<{}", name.as_str()));
        for (attribute, value) in element.uses(&TAG).flat_map(|given| &given.pairs) {
            open.checker.check_xml_name(attribute, "an attribute");
            open.push_text(&format!(" {}=\"", attribute.as_str()));
            value.text().into_iter().for_each(|value| open.push_template(value, IN_ATTRIBUTE));
            open.push_text("\"");
        }
        open.push_text(">\n");
        let open = open.draft;
        let mut close = Lowering::new(self, scope, name);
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
            self.error_with_help(
                Code::InvalidFrame,
                name.span(),
                format!("{} cannot name {what}", quoted(word)),
                help,
            );
        }
    }

    fn header(&mut self, header: &Text, scope: &Scope) -> TemplateDraft {
        let mut lowering = Lowering::new(self, scope, header);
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
        if self.starts_fixed(header, &draft, label, "a header") {
            self.plan.delimiters.keys.insert(Key::Label(key.to_owned()));
        }
        self.plan.delimiters.any_label = true;
        draft
    }

    fn custom_frame(&mut self, frame: &Element, scope: &Scope) -> (TemplateDraft, TemplateDraft) {
        if !frame.has(&OPEN) && !frame.damaged {
            let help = "write `frame open=\"…\" close=\"…\"`";
            self.error_with_help(Code::Missing, frame.keyword.span(), "this frame lacks its `open`", help);
        }
        // A frame may end with the text, as a header does.
        let close = frame.text(&CLOSE);
        let is_blank = close.is_some_and(|close| close.as_str().trim().is_empty());
        (self.custom_edge(frame.text(&OPEN), scope, true), self.custom_edge(close, scope, !is_blank))
    }

    fn custom_edge(&mut self, edge: Option<&Text>, scope: &Scope, is_key: bool) -> TemplateDraft {
        let Some(edge) = edge else { return TemplateDraft::default() };
        let mut lowering = Lowering::new(self, scope, edge);
        lowering.push_template(edge, &[Step::Line]);
        let draft = lowering.draft;
        let opening = draft.opening();
        if is_key && self.starts_fixed(edge, &draft, &opening, "a frame") {
            self.plan.delimiters.keys.insert(Key::Literal(opening.trim().to_owned()));
        }
        draft
    }

    /// Whether the `opening` of a frame is enough to know it by.
    fn starts_fixed(&mut self, written: &Text, draft: &TemplateDraft, opening: &str, what: &str) -> bool {
        let is_blank = opening.trim().is_empty();
        if is_blank && !draft.has_gaps {
            let help = "the guard knows a frame by the text before its first value";
            let message = format!("{what} must start with fixed text");
            self.error_with_help(Code::InvalidFrame, written.span(), message, help);
        }
        !is_blank
    }
}
