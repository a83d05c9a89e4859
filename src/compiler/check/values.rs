//! Consts, inputs and secrets, and the way into sources.

use std::rc::Rc;

use serde_json::Value as Json;

use super::Checker;
use super::data::Written;
use super::names::Namespace;
use super::taint::{Taint, TaintStage};
use super::ty::Ty;
use super::walk::CheckPass;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::settings::{ENV, VOLATILE};
use crate::compiler::syntax::{Element, Kind, Scalar, Text};
use crate::plan::{Const, Input, Level};
use crate::runtime::suggest::quoted;

/// What is known of a declared value.
pub(super) struct Global {
    pub ty: Ty,
    /// The level of whoever gives it. Its type has that only where it holds text.
    pub provider_level: Level,
    /// Why it changes with each request, if it does.
    pub volatile: Option<String>,
    /// The longest chain of sources that it starts.
    pub height: usize,
    /// A const can hold no `allow`, so its warnings are given where it is read.
    pub warnings: Vec<Problem>,
}

impl Global {
    pub fn steady(ty: Ty) -> Global {
        Global { ty, provider_level: Level::AUTHOR, volatile: None, height: 0, warnings: Vec::new() }
    }
}

impl<'a> Checker<'a> {
    /// Checks a value when it is first named, at `from`.
    pub(super) fn value(&mut self, element: &'a Element, from: Span) -> Rc<Global> {
        let name = element.name().as_str();
        if let Some(known) = self.values.get(name) {
            return known.clone();
        }
        let check = |this: &mut Self| {
            this.inside(element, |this| match element.kind {
                Kind::Source => this.source(element),
                Kind::Input => this.input(element),
                Kind::Const => this.declare_const(element),
                _ => this.secret(element),
            })
        };
        let Some((global, _)) = self.resolve(element, from, |this| this.walking(CheckPass::default(), check))
        else {
            return Rc::new(Global::steady(Ty::Unknown));
        };
        let global = Rc::new(global.unwrap_or(Global::steady(Ty::Unknown)));
        self.values.insert(name, global.clone());
        global
    }

    /// The lowest level among the givers of these values and slots.
    pub(super) fn provider_level<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
        slots: &[(String, Level)],
    ) -> Level {
        let provider_level = |name: &String| match slots.iter().rfind(|(slot, _)| slot == name) {
            Some((_, provider_level)) => Some(*provider_level),
            None => self.values.get(name.as_str()).map(|value| value.provider_level),
        };
        names.into_iter().filter_map(provider_level).max().unwrap_or_default()
    }

    fn input(&mut self, element: &Element) -> Option<Global> {
        let (name, protection) = (element.name(), self.protection(element));
        let ty = self.declared_type(element)?;
        let level = protection.level.unwrap_or(self.untrusted());
        let what = format!("input `{}`", name.as_str());
        let volatile =
            (element.flag(&VOLATILE) == Some(true)).then(|| format!("the volatile {what} changes"));
        let label = Taint::entering(name.as_str(), what, name.span(), level, None)
            .escaped(TaintStage::Input, &protection);
        let global = Global { provider_level: level, volatile, ..Global::steady(self.labelled(&ty, &label)) };
        let default = self.default(element, &ty).filter(|default| !default.is_null() || !ty.is_optional());
        self.plan.inputs.insert(name.as_str().to_owned(), Input { ty, level, default });
        Some(global)
    }

    fn declare_const(&mut self, element: &Element) -> Option<Global> {
        let ty = self.declared_type(element)?;
        let args = element.args.get(2..).unwrap_or_default();
        let written = Written { name: element.name(), args, pairs: &[], children: &element.data };
        let mut global = Global::steady(self.labelled(&ty, &Taint::default()));
        if let Some(value) = (!element.damaged).then(|| self.constant(written, &ty)).flatten() {
            self.protect_strings(&value);
            self.plan.consts.insert(element.name().as_str().to_owned(), Const { ty, value });
        }
        let (mut scalars, mut nodes) = (Vec::from_iter(args), Vec::from_iter(&element.data));
        while let Some(node) = nodes.pop() {
            scalars.extend(node.args.iter().chain(node.props.iter().map(|(_, value)| value)));
            nodes.extend(&node.children);
        }
        let texts = scalars.into_iter().filter_map(Scalar::text);
        global.warnings = texts.flat_map(|text| self.retired_names(text, 0..text.as_str().len())).collect();
        Some(global)
    }

    pub(super) fn warn_of_value(&mut self, element: &Element, global: &Global) {
        if !global.warnings.is_empty() && !self.walk.quiet {
            self.used.insert(element.name().span());
            global.warnings.iter().for_each(|warning| self.report(warning.clone()));
        }
    }

    pub(super) fn warn_of_unread_values(&mut self) {
        for element in self.names.all(Namespace::Value) {
            if !self.used.contains(&element.name().span()) {
                let global = self.value(element, element.name().span());
                self.warn_of_value(element, &global);
            }
        }
    }

    /// A const's strings are the author's text, so the frames in them are protected like any other.
    fn protect_strings(&mut self, value: &Json) {
        match value {
            Json::String(text) => self.protect_keys_in(&[text]),
            Json::Array(items) => items.iter().for_each(|item| self.protect_strings(item)),
            Json::Object(entries) => entries.values().for_each(|item| self.protect_strings(item)),
            _ => {}
        }
    }

    fn secret(&mut self, element: &Element) -> Option<Global> {
        let name = element.name();
        match element.text(&ENV) {
            Some(variable) => {
                let variable = self.variable(variable);
                self.plan.secrets.insert(name.as_str().to_owned(), variable);
            }
            None if element.damaged => {}
            None => {
                let message = format!("secret `{}` does not say where it is kept", name.as_str());
                self.error_with_help(Code::Missing, name.span(), message, "add `env=VARIABLE`");
            }
        }
        Some(Global::steady(Ty::String(Taint::default())))
    }

    /// The name of an environment variable.
    pub(super) fn variable(&mut self, name: &Text) -> String {
        let word = name.as_str();
        if word.is_empty() || word.starts_with('$') || word.contains(['=', '\0', '{']) {
            let message = format!("{} is not the name of an environment variable", quoted(word));
            self.error_with_help(
                Code::InvalidValue,
                name.span(),
                message,
                "write the bare name, as in `env HOME`",
            );
        }
        word.to_owned()
    }
}
