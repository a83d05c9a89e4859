//! Global values: consts, inputs and secrets. Sources start here too, and go on in `sources`.

use std::rc::Rc;

use serde_json::Value as Json;

use super::Checker;
use super::kdl_values::KdlValue;
use super::names::Namespace;
use super::pass::PassMode;
use super::taint::{Taint, TaintStage};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{ENV, VOLATILE};
use crate::compiler::syntax::{Element, ElementKind, Scalar, Text};
use crate::plan::{Const, Input, Level};
use crate::runtime::wording::quoted;

/// A checked const, input, secret or source.
pub(super) struct GlobalValue {
    pub ty: Ty,
    /// The trust level of whoever supplies the value. Unlike taint, this also covers values without text.
    pub provider_level: Level,
    /// The reason that the value changes with each request, if it does.
    pub volatile: Option<String>,
    /// The length of the longest chain of sources that starts here.
    pub chain_length: usize,
    /// A const can hold no `allow`, so its warnings are reported where it is read.
    pub warnings: Vec<RawDiagnostic>,
}

impl GlobalValue {
    pub fn new(ty: Ty) -> Self {
        Self { ty, provider_level: Level::AUTHOR, volatile: None, chain_length: 0, warnings: Vec::new() }
    }
}

impl<'a> Checker<'a> {
    /// Checks a value on its first reference, which is at `from`, and caches the result.
    pub(super) fn check_value(&mut self, element: &'a Element, from: Span) -> Rc<GlobalValue> {
        let name = element.name().as_str();
        if let Some(known) = self.values.get(name) {
            return known.clone();
        }
        let check = |this: &mut Self| {
            this.in_declaration(element, |this| match element.kind {
                ElementKind::Source => this.check_source(element),
                ElementKind::Input => this.declare_input(element),
                ElementKind::Const => this.declare_const(element),
                _ => this.declare_secret(element),
            })
        };
        let in_own_pass = |this: &mut Self| this.run_pass(PassMode::EmitAndDigest, check);
        let Some((global, _)) = self.with_cycle_check(element, from, in_own_pass) else {
            return Rc::new(GlobalValue::new(Ty::Unknown));
        };
        let global = Rc::new(global.unwrap_or(GlobalValue::new(Ty::Unknown)));
        self.values.insert(name, global.clone());
        global
    }

    /// The least trusted provider level among these values and slots.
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

    fn declare_input(&mut self, element: &Element) -> Option<GlobalValue> {
        let name = element.name();
        let settings = self.trust_settings(element);
        let ty = self.declared_type(element)?;
        let level = settings.level.unwrap_or(self.untrusted());
        let what = format!("input `{}`", name.as_str());
        let volatile =
            (element.flag(&VOLATILE) == Some(true)).then(|| format!("the volatile {what} changes"));
        let private = settings.private_path(&what, name.span());
        let taint = Taint::entering(name.as_str(), what, name.span(), level, None)
            .made_private(private)
            .escaped(TaintStage::Input, &settings);
        let global =
            GlobalValue { provider_level: level, volatile, ..GlobalValue::new(self.with_taint(&ty, &taint)) };
        let default =
            self.default_value(element, &ty).filter(|default| !default.is_null() || !ty.is_optional());
        self.plan.inputs.insert(name.as_str().to_owned(), Input { ty, level, default });
        Some(global)
    }

    fn declare_const(&mut self, element: &Element) -> Option<GlobalValue> {
        let ty = self.declared_type(element)?;
        let args = element.args.get(2..).unwrap_or_default();
        let written = KdlValue { name: element.name(), args, pairs: &[], children: &element.data };
        let mut global = GlobalValue::new(self.untainted(&ty));
        if let Some(value) = (!element.has_errors).then(|| self.decode_const(written, &ty)).flatten() {
            self.protect_strings(&value);
            self.plan.consts.insert(element.name().as_str().to_owned(), Const { ty, value });
        }
        let mut scalars = Vec::from_iter(args);
        let mut nodes = Vec::from_iter(&element.data);
        while let Some(node) = nodes.pop() {
            scalars.extend(node.args.iter().chain(node.props.iter().map(|(_, value)| value)));
            nodes.extend(&node.children);
        }
        let texts = scalars.into_iter().filter_map(Scalar::text);
        global.warnings = texts.flat_map(|text| self.retired_names(text, 0..text.as_str().len())).collect();
        Some(global)
    }

    pub(super) fn warn_of_value(&mut self, element: &Element, global: &GlobalValue) {
        if !global.warnings.is_empty() && self.pass.mode.reports() {
            self.used.insert(element.name().span());
            global.warnings.iter().for_each(|warning| self.report(warning.clone()));
        }
    }

    pub(super) fn warn_of_unread_values(&mut self) {
        for element in self.names.all(Namespace::Value) {
            if !self.used.contains(&element.name().span()) {
                let global = self.check_value(element, element.name().span());
                self.warn_of_value(element, &global);
            }
        }
    }

    /// Protects the delimiters in a const's strings, which are the author's text like any other.
    fn protect_strings(&mut self, value: &Json) {
        match value {
            Json::String(text) => self.protect_keys_in(&[text]),
            Json::Array(items) => items.iter().for_each(|item| self.protect_strings(item)),
            Json::Object(entries) => entries.values().for_each(|item| self.protect_strings(item)),
            _ => {}
        }
    }

    fn declare_secret(&mut self, element: &Element) -> Option<GlobalValue> {
        let name = element.name();
        match element.text(&ENV) {
            Some(variable) => {
                let variable = self.env_variable(variable);
                self.plan.secrets.insert(name.as_str().to_owned(), variable);
            }
            None if element.has_errors => {}
            None => {
                let message = format!("secret `{}` does not say where it is kept", name.as_str());
                self.error_with_help(Code::Missing, name.span(), message, "add `env=VARIABLE`");
            }
        }
        Some(GlobalValue::new(Ty::String(Taint::default())))
    }

    /// Checks the name of an environment variable.
    pub(super) fn env_variable(&mut self, name: &Text) -> String {
        let word = name.as_str();
        if word.is_empty() || word.starts_with('$') || word.contains(['=', '\0', '{']) {
            let message = format!("{} is not the name of an environment variable", quoted(word));
            let help = "write the bare name, as in `env HOME`";
            self.error_with_help(Code::InvalidValue, name.span(), message, help);
        }
        word.to_owned()
    }
}
