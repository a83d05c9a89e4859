//! The symbol index for the language server. The checker fills an index only if it is given one.
//!
//! A name is identified by its span without quotes, and a declaration by the span of its name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::Checker;
use super::expr::TypedExpr;
use super::lowering::TemplateLowering;
use super::names::Namespace;
use super::ty::Ty;
use crate::compiler::diagnostic::{FileId, Span};
use crate::compiler::syntax::{ElementKind, Text};

/// A placeholder that no value can be called. Written as a name or a field, it requests completions there.
pub(crate) const CURSOR: &str = "_cursor";

#[derive(Default)]
pub(crate) struct SymbolIndex {
    /// Each reference with its declaration, which also refers to itself. A name in an include may have several.
    pub mentions: BTreeSet<(Span, Span)>,
    /// Declarations that must be renamed together, such as a param and the `each` item that binds it.
    pub linked_names: BTreeSet<(Span, Span)>,
    /// The type and trust of each name, which can differ between the uses of its block or include.
    pub values: BTreeMap<Span, BTreeSet<ValueInfo>>,
    /// Each path with the file that it leads to.
    pub paths: BTreeSet<(Span, FileId)>,
    /// The files that are read as templates.
    pub templates: BTreeSet<FileId>,
    /// The escaping rules, built in and declared.
    pub rules: BTreeSet<String>,
    /// The names or fields that could stand at the [`CURSOR`], with their declarations.
    pub completions: BTreeMap<String, (Option<Span>, Option<ValueInfo>)>,
    /// The variants of the enum before the [`CURSOR`].
    pub variants: BTreeSet<String>,
}

/// The type, the trust level and the secrecy of a value, as an editor shows them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ValueInfo {
    pub ty: String,
    /// The least trusted level of the value's text. None if all its text is the author's.
    pub trust: Option<String>,
    pub is_private: bool,
}

impl Checker<'_> {
    pub(super) fn mention(&mut self, at: Span, declared: Span) {
        if let Some(index) = self.index.as_mut().filter(|_| at.start < at.end) {
            index.mentions.insert((at, declared));
        }
    }

    /// Records a reference to the top-level declaration `name`, if that exists.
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

    /// Records a fixture file, whose keys refer to inputs and sources.
    pub(super) fn mention_fixture(&mut self, at: Span, file: FileId, json: &str) {
        self.mention_file(at, file, false);
        // The address of a borrowed key gives its offset in the text.
        let keys =
            self.index.as_ref().and_then(|_| serde_json::from_str::<BTreeMap<&str, IgnoredAny>>(json).ok());
        for key in keys.into_iter().flat_map(BTreeMap::into_keys) {
            let start = key.as_ptr().addr() - json.as_ptr().addr();
            self.mention_of(Namespace::Value, key, Span::new(file, start..start + key.len()));
        }
    }

    pub(super) fn link_names(&mut self, one: Span, other: Span) {
        if let Some(index) = &mut self.index {
            index.linked_names.insert((one, other));
        }
    }

    pub(super) fn index_declaration(&mut self, at: Span, ty: &Ty) {
        self.mention(at, at);
        self.index_value(at, ty);
    }

    fn index_value(&mut self, at: Span, ty: &Ty) {
        let info = self.index.as_ref().filter(|_| at.start < at.end).and_then(|_| self.value_info(ty));
        if let Some((index, info)) = self.index.as_mut().zip(info) {
            index.values.entry(at).or_default().insert(info);
        }
    }

    fn value_info(&self, ty: &Ty) -> Option<ValueInfo> {
        let taint = self.taint_of(ty);
        let trust = taint.lowest().map(|origin| self.plan.level_name(origin.level).to_owned());
        (!ty.fits_anywhere()).then(|| ValueInfo { ty: ty.to_string(), trust, is_private: taint.is_private() })
    }

    fn declared_field(&self, record: &str, name: &str) -> Option<Span> {
        // A built-in record has no declaration to point to.
        self.names.get(Namespace::Type, record)?;
        self.record_field(record, name).map(|field| field.name.inner())
    }

    fn add_completion(&mut self, name: &str, declared: Option<Span>, ty: &Ty) {
        let info = self.value_info(ty);
        if let Some(index) = &mut self.index {
            let completion = index.completions.entry(name.to_owned()).or_default();
            if info.is_some() || completion.1.is_none() {
                *completion = (declared, info);
            }
        }
    }

    /// Adds the rules and the global values, which are complete only once checking ends.
    pub(super) fn finish_index(&mut self) {
        let Some(index) = &mut self.index else { return };
        index.rules.extend(self.rules.keys().cloned());
        for element in self.names.all(Namespace::Value) {
            if let Some(global) = self.values.get(element.name().as_str()).cloned() {
                self.index_declaration(element.name().inner(), &global.ty);
            }
        }
    }
}

impl TemplateLowering<'_, '_> {
    /// The span of `word` within `at`, which may also cover quotes.
    pub fn span_of_word(&self, word: &str, at: &Range<usize>) -> Span {
        let start = self.text.as_str().get(at.clone()).and_then(|written| written.find(word));
        self.span(&start.map_or(at.clone(), |start| at.start + start..at.start + start + word.len()))
    }

    /// The declaration that `name` resolves to in the current scope.
    pub fn declaration_of(&self, name: &str) -> Option<Span> {
        let global = || self.checker.names.get(Namespace::Value, name).map(|value| value.name());
        self.scope.get(name).map(|local| local.at).or_else(|| global().map(Text::inner))
    }

    pub fn index_name(&mut self, name: &str, at: &Range<usize>, value: &TypedExpr) {
        if self.checker.index.is_none() {
            return;
        }
        let span = self.span(at);
        if let Some(declared) = self.declaration_of(name) {
            self.checker.mention(span, declared);
        }
        self.checker.index_value(span, &self.scope.narrow(&value.expr, value.ty.clone()));
        if name == CURSOR {
            self.complete_names();
        }
    }

    fn complete_names(&mut self) {
        for value in self.checker.names.all(Namespace::Value) {
            if value.kind != ElementKind::Secret || self.scope.may_read_secrets {
                self.checker.add_completion(value.name().as_str(), Some(value.name().inner()), &Ty::Unknown);
            }
        }
        for local in &self.scope.locals {
            self.checker.add_completion(&local.name, Some(local.at), &local.value.ty);
        }
        let tools = self.scope.offers.is_some().then_some(crate::plan::TOOLS);
        let model = (self.scope.is_in_prompt && self.checker.names.value_kind(crate::plan::MODEL).is_none())
            .then_some(crate::plan::MODEL);
        for name in tools.into_iter().chain(model).chain((!self.loop_items.is_empty()).then_some("loop")) {
            self.checker.add_completion(name, None, &Ty::Unknown);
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
        if let Some(ty) = self.checker.field_type(&subject, name) {
            self.checker.index_value(span, &ty);
        }
        for field in self.checker.field_names(&subject).iter().filter(|_| name == CURSOR) {
            let ty = self.checker.field_type(&subject, field).unwrap_or(Ty::Unknown);
            self.checker.add_completion(field, self.checker.declared_field(record, field), &ty);
        }
    }
}
