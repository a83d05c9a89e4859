//! Keeps private text from the models and the `http` sources that refuse it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::Checker;
use super::held_text::HeldText;
use super::names::Namespace;
use super::sources::FetchDraft;
use super::taint::{PrivatePath, Taint};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{PRIVATE, REFUSE_PRIVATE};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Driver, Level, PrivateValue, Refuser};

/// The facts that can be judged only once every prompt is checked.
#[derive(Default)]
pub(super) struct PrivateRoutes {
    /// The span of each `refuse-private`.
    refusers: BTreeMap<Refuser, Span>,
    arguments: Vec<PrivateArgument>,
}

/// Private text that an `ask` gives to an input which is not declared private.
struct PrivateArgument {
    prompt: String,
    input: String,
    at: Span,
    path: Rc<PrivatePath>,
}

pub(super) fn refusal_of(element: &Element) -> Option<Span> {
    element.key(&REFUSE_PRIVATE).filter(|_| element.flag(&REFUSE_PRIVATE) == Some(true))
}

impl Checker<'_> {
    pub(super) fn check_private_fetch(&mut self, source: &Element, fetch: &FetchDraft) {
        let Some(at) = fetch.refuses_private else { return };
        let refuser = Refuser::Source(source.name().as_str().to_owned());
        self.private_routes.refusers.insert(refuser.clone(), at);
        for path in fetch.texts.iter().flat_map(|(_, taint)| taint.private_paths()) {
            self.refuse_private(path, source.name().span(), &refuser);
        }
    }

    pub(super) fn note_private_argument(
        &mut self,
        (prompt, input): (&Text, &str),
        at: Span,
        [given, declared]: [&Ty; 2],
    ) {
        let parts = given.taints().into_iter().zip(declared.taints());
        let paths =
            parts.filter(|(_, declared)| !declared.is_private()).flat_map(|(given, _)| given.private_paths());
        let what = format!("`{input}` of prompt `{}`", prompt.as_str());
        self.private_routes.arguments.extend(paths.map(|path| PrivateArgument {
            prompt: prompt.as_str().to_owned(),
            input: input.to_owned(),
            at,
            path: PrivatePath::new(&what, at, Some(path)),
        }));
    }

    /// Records each `private` and each `refuse-private` in the plan.
    pub(super) fn record_private_declarations(&mut self) {
        for model in self.names.all(Namespace::Model) {
            let refuser = |at| (Refuser::Model(model.name().as_str().to_owned()), at);
            self.private_routes.refusers.extend(refusal_of(model).map(refuser));
        }
        self.plan.flow.refusers = self.private_routes.refusers.keys().cloned().collect();
        let is_private = |element: &&Element| element.flag(&PRIVATE) == Some(true);
        for value in self.names.all(Namespace::Value).into_iter().filter(is_private) {
            let name = value.name().as_str();
            let kind =
                if value.kind == ElementKind::Input { PrivateValue::Input } else { PrivateValue::Source };
            let ty = self.values.get(name).map(|global| global.ty.clone());
            self.in_declaration(value, |this| this.record_private(value, kind(name.to_owned()), ty));
        }
        for record in self.names.all(Namespace::Type) {
            for field in record.children.iter().filter(is_private) {
                let [record, name] = [record.name(), &field.keyword].map(Text::as_str);
                let any = Taint::entering(record, String::new(), field.keyword.span(), Level::OPERATOR, None);
                let ty = self.field_type(&Ty::Record(record.into(), any, Rc::default()), name);
                self.record_private(field, PrivateValue::Field(record.to_owned(), name.to_owned()), ty);
            }
        }
    }

    fn record_private(&mut self, element: &Element, value: PrivateValue, ty: Option<Ty>) {
        let is_idle = ty.is_some_and(|ty| !ty.fits_anywhere() && !self.taint_of(&ty).is_private());
        if let Some(at) = element.key(&PRIVATE).filter(|_| is_idle) {
            let message = format!("`private` does nothing, as {value} holds no text from data");
            let help = "numbers, bools, times, enums and your own text are not tracked; make it a `string` input or source";
            self.error_with_help(Code::NoEffect, at, message, help);
        }
        self.plan.flow.private.insert(value);
    }

    pub(super) fn check_private_prompt(&mut self, prompt: &str, held: &HeldText) {
        let Some(refuser) = self.refusing_model(prompt) else { return };
        for private in held.private.values() {
            let path = PrivatePath::new(&format!("prompt `{prompt}`"), private.at, Some(&private.path));
            self.refuse_private(&path, private.at, &refuser);
        }
    }

    /// Checks the arguments of `ask`s, and the sources that read a history with private `results`.
    pub(super) fn check_private_routes(&mut self, results: &BTreeMap<String, HeldText>) {
        for PrivateArgument { prompt, input, at, path } in std::mem::take(&mut self.private_routes.arguments)
        {
            if let Some(refuser) = self.refuser_behind(&prompt, &input) {
                self.refuse_private(&path, at, &refuser);
            }
        }
        for (refuser, at) in self.private_routes.refusers.clone() {
            let Refuser::Source(source) = &refuser else { continue };
            let reached = self.plan.reach([source], |_| false);
            let held: Vec<_> = reached.iter().filter_map(|value| results.get(*value)).collect();
            for private in held.into_iter().flat_map(|held| held.private.values()) {
                self.refuse_private(&private.path, at, &refuser);
            }
        }
    }

    /// The prompt's model or its summarizer's, if either refuses private text.
    fn refusing_model(&self, prompt: &str) -> Option<Refuser> {
        let prompt = self.plan.prompts.get(prompt)?;
        let summarizer = self.plan.summarizer_of(prompt).and_then(|name| self.plan.prompts.get(name));
        let models = [prompt].into_iter().chain(summarizer).filter_map(|prompt| prompt.model.clone());
        models.map(Refuser::Model).find(|model| self.plan.flow.refusers.contains(model))
    }

    /// A refuser that a prompt's `input` may reach. Inside a further `ask`, any refuser counts.
    fn refuser_behind(&self, prompt: &str, input: &str) -> Option<Refuser> {
        let mut pending = vec![(prompt, Some(input))];
        let mut seen = BTreeSet::new();
        while let Some((prompt, input)) = pending.pop() {
            if let Some(model) = self.refusing_model(prompt) {
                return Some(model);
            }
            let reads = self.plan.prompts.get(prompt).into_iter().flat_map(|prompt| &prompt.reads);
            let reached = self.plan.reach(reads, |_| false).into_iter();
            for (name, source) in reached.filter_map(|name| self.plan.sources.get_key_value(name)) {
                let refuser = Refuser::Source(name.clone());
                match &source.driver {
                    _ if input
                        .is_some_and(|input| !self.plan.reach(&source.reads, |_| false).contains(input)) => {}
                    _ if self.plan.flow.refusers.contains(&refuser) => return Some(refuser),
                    Driver::Ask(asked) if seen.insert(asked) => pending.push((asked, None)),
                    _ => {}
                }
            }
        }
        None
    }

    fn refuse_private(&mut self, path: &PrivatePath, at: Span, refuser: &Refuser) {
        // A long path is cut in the middle, since its ends say the most.
        const ENDS: usize = 4;
        let mut hops = path.hops();
        if hops.len() > 2 * ENDS {
            hops.drain(ENDS..hops.len() - ENDS);
        }
        let message =
            format!("private text from {} would reach {refuser}, which refuses it", path.start().what);
        let mut error = RawDiagnostic::new(Code::PrivateFlow, at, message);
        for hop in hops.iter().filter(|hop| hop.span != at) {
            let verb = if hop.before.is_none() { "the text is private from" } else { "it passes through" };
            error = error.note(hop.span, format!("{verb} {}", hop.what));
        }
        let refusal = self.private_routes.refusers.get(refuser).filter(|refusal| **refusal != at);
        error.notes.extend(refusal.map(|refusal| (*refusal, "it is refused here".to_owned())));
        let path: Vec<_> = hops.iter().map(|hop| hop.what.as_str()).collect();
        let fixes = "leave it out, send only what is counted from it, or send it somewhere else";
        self.report(error.help(format!("the text goes {} → {refuser}; {fixes}", path.join(" → "))));
    }
}
