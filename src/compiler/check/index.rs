//! What each name in a project means, for an editor. The checker keeps an index only if it is given one.
//!
//! A name is known by its span without quotes, and a declaration by the span of its name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::Checker;
use super::lowering::Lowering;
use super::names::Namespace;
use super::ty::Ty;
use crate::compiler::diagnostic::{FileId, Span};
use crate::compiler::syntax::{Kind, Text};

/// A name that no value can have. Written as a name or a field, it asks what else could stand there.
pub(crate) const CURSOR: &str = "_cursor";

#[derive(Default)]
pub(crate) struct Index {
    /// Each name with its declaration, which is among them. In an included file, a name may have several.
    pub mentions: BTreeSet<(Span, Span)>,
    /// Declarations that must be spelt alike, as a param and the `each` item that it takes are.
    pub ties: BTreeSet<(Span, Span)>,
    /// What a name holds, at each use of the text that it is in.
    pub values: BTreeMap<Span, BTreeSet<Holding>>,
    /// Each path with the file that it leads to.
    pub paths: BTreeSet<(Span, FileId)>,
    /// The files that are read as templates.
    pub templates: BTreeSet<FileId>,
    /// The escaping rules, built in and declared.
    pub rules: BTreeSet<String>,
    /// The names or fields that could stand at the [`CURSOR`], with their declarations.
    pub offers: BTreeMap<String, (Option<Span>, Option<Holding>)>,
    /// The variants of the enum before the [`CURSOR`].
    pub variants: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holding {
    pub ty: String,
    /// The lowest level of its text, unless it holds none but the author's.
    pub trust: Option<String>,
}

impl Checker<'_> {
    pub(super) fn mention(&mut self, at: Span, declared: Span) {
        if let Some(index) = self.index.as_mut().filter(|_| at.start < at.end) {
            index.mentions.insert((at, declared));
        }
    }

    /// Notes that `name` means a top-level declaration, if there is such a one.
    pub(super) fn mention_of(&mut self, namespace: Namespace, name: &str, at: Span) {
        if let Some(element) = self.index.as_ref().and_then(|_| self.names.get(namespace, name)) {
            self.mention(at, element.name().inner());
        }
    }

    pub(super) fn mention_field(&mut self, record: &str, name: &str, at: Span) {
        if let Some(declared) = self.index.as_ref().and_then(|_| self.declared_field(record, name)) {
            self.mention(at, declared);
        }
    }

    pub(super) fn mention_file(&mut self, at: Span, file: FileId, is_template: bool) {
        self.debug_info.named_files.insert(at, file);
        if let Some(index) = &mut self.index {
            index.paths.insert((at, file));
            index.templates.extend(is_template.then_some(file));
        }
    }

    /// The keys of a fixture name inputs and sources.
    pub(super) fn mention_fixture(&mut self, at: Span, file: FileId, json: &str) {
        self.mention_file(at, file, false);
        // A borrowed key says where in the text it is.
        let keys =
            self.index.as_ref().and_then(|_| serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(json).ok());
        for key in keys.into_iter().flat_map(BTreeMap::into_keys) {
            let start = key.as_ptr().addr() - json.as_ptr().addr();
            self.mention_of(Namespace::Value, key, Span::new(file, start..start + key.len()));
        }
    }

    pub(super) fn tie(&mut self, one: Span, other: Span) {
        if let Some(index) = &mut self.index {
            index.ties.insert((one, other));
        }
    }

    /// Notes a declaration of something that holds a `ty`.
    pub(super) fn declare(&mut self, at: Span, ty: &Ty) {
        self.mention(at, at);
        self.note_value(at, ty);
    }

    fn note_value(&mut self, at: Span, ty: &Ty) {
        let holding = self.index.as_ref().filter(|_| at.start < at.end).and_then(|_| self.holding(ty));
        if let Some((index, holding)) = self.index.as_mut().zip(holding) {
            index.values.entry(at).or_default().insert(holding);
        }
    }

    fn holding(&self, ty: &Ty) -> Option<Holding> {
        let trust = self.label(ty).lowest().map(|origin| self.plan.level_name(origin.level).to_owned());
        (!ty.fits_anywhere()).then(|| Holding { ty: ty.to_string(), trust })
    }

    fn declared_field(&self, record: &str, name: &str) -> Option<Span> {
        self.fields(record).iter().find(|field| field.name.as_str() == name).map(|field| field.name.inner())
    }

    fn offer(&mut self, name: &str, declared: Option<Span>, ty: &Ty) {
        let holding = self.holding(ty);
        if let Some(index) = &mut self.index {
            let offer = index.offers.entry(name.to_owned()).or_default();
            if holding.is_some() || offer.1.is_none() {
                *offer = (declared, holding);
            }
        }
    }

    /// Adds what is known only once all has been checked.
    pub(super) fn finish_index(&mut self) {
        let Some(index) = &mut self.index else { return };
        index.rules.extend(self.rules.keys().cloned());
        for element in self.names.all(Namespace::Value) {
            if let Some(global) = self.values.get(element.name().as_str()).cloned() {
                self.declare(element.name().inner(), &global.ty);
            }
        }
    }
}

impl Lowering<'_, '_> {
    /// The span of `word` at `at`, where it may stand in quotes.
    pub fn span_of_word(&self, word: &str, at: &Range<usize>) -> Span {
        let start = self.text.as_str().get(at.clone()).and_then(|written| written.find(word));
        self.span(&start.map_or(at.clone(), |start| at.start + start..at.start + start + word.len()))
    }

    /// The declaration that `name` means here.
    pub fn declaration_of(&self, name: &str) -> Option<Span> {
        let global = || self.checker.names.get(Namespace::Value, name).map(|value| value.name());
        self.scope.get(name).map(|local| local.at).or_else(|| global().map(Text::inner))
    }

    pub fn index_name(&mut self, name: &str, at: &Range<usize>, expr: &crate::plan::Expression, ty: &Ty) {
        if self.checker.index.is_none() {
            return;
        }
        let span = self.span(at);
        self.declaration_of(name).into_iter().for_each(|declared| self.checker.mention(span, declared));
        self.checker.note_value(span, &self.scope.narrow(expr, ty.clone()));
        if name == CURSOR {
            self.offer_names();
        }
    }

    fn offer_names(&mut self) {
        for value in self.checker.names.all(Namespace::Value) {
            if value.kind != Kind::Secret || self.scope.may_read_secrets {
                self.checker.offer(value.name().as_str(), Some(value.name().inner()), &Ty::Unknown);
            }
        }
        for local in &self.scope.locals {
            self.checker.offer(&local.name, Some(local.at), &local.value.ty);
        }
        let tools = self.scope.offers.is_some().then_some(crate::plan::TOOLS);
        for name in tools.into_iter().chain((self.loops > 0).then_some("loop")) {
            self.checker.offer(name, None, &Ty::Unknown);
        }
    }

    pub fn index_field(&mut self, subject: &Ty, name: &str, at: &Range<usize>) {
        let Some(index) = &mut self.checker.index else { return };
        let subject = subject.present();
        if let (Ty::Enum(_, variants), CURSOR) = (&subject, name) {
            index.variants.extend(variants.iter().cloned());
        }
        let record = if let Ty::Record(record, ..) = &subject { record } else { "" };
        let span = self.span_of_word(name, at);
        self.checker.mention_field(record, name, span);
        self.checker.field(&subject, name).into_iter().for_each(|ty| self.checker.note_value(span, &ty));
        for field in self.checker.field_names(&subject).iter().filter(|_| name == CURSOR) {
            let ty = self.checker.field(&subject, field).unwrap_or(Ty::Unknown);
            self.checker.offer(field, self.checker.declared_field(record, field), &ty);
        }
    }
}
