//! The `ask` driver: what a source hands to another prompt, and how far the answer is trusted.

use super::Checker;
use super::lowering::Checked;
use super::names::Namespace;
use super::sources::Fetch;
use super::taint::Taint;
use super::ty::Ty;
use super::values::Global;
use super::walk::Read;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::Element;
use crate::compiler::syntax::settings::MODEL;
use crate::plan::{Driver, EscapePolicy};
use crate::runtime::suggest::{self, quoted};

impl<'a> Checker<'a> {
    pub(super) fn ask_driver(&mut self, ask: &'a Element, fetch: &mut Fetch) -> Driver {
        let name = ask.name();
        fetch.ceiling = self.model_level();
        let Some(element) = self.find(Namespace::Prompt, name) else { return Driver::Host };
        let Some(asked) = self.prompt(element, name.span()) else { return Driver::Host };
        let what = format!("prompt `{}`", name.as_str());
        if !element.has(&MODEL) && !element.damaged {
            let message = format!("{what} names no model to ask");
            self.error_with_help(Code::Missing, name.span(), message, "add `model=NAME` to it");
        }
        self.walk.digest.update(asked.digest.as_bytes());

        let reached = self.values_reached(name.as_str(), fetch);
        for (key, _) in &ask.pairs {
            self.mention_of(Namespace::Value, key.as_str(), key.inner());
            if !reached.iter().any(|name| name == key.as_str()) {
                let help =
                    suggest::help(key.as_str(), "values that it reads", reached.iter().map(String::as_str));
                let message = format!("{what} reads no input {}", quoted(key.as_str()));
                self.error_with_help(Code::UnknownName, key.span(), message, help);
            }
        }
        for read in &reached {
            self.pass_to_prompt(read, name.span(), fetch);
        }
        let text = Taint::entering(name.as_str(), what.clone(), name.span(), asked.lowest, None);
        fetch.texts.push((format!("the text of {what}"), text));
        Driver::Ask(name.as_str().to_owned())
    }

    /// The inputs and sources that a prompt reads, but not those behind one that the source binds.
    fn values_reached(&self, prompt: &str, fetch: &Fetch) -> Vec<String> {
        let Some(prompt) = self.plan.prompts.get(prompt) else { return Vec::new() };
        let is_bound = |name: &str| {
            fetch.args.iter().any(|(arg, _)| arg.name == name) || fetch.scope.get(name).is_some()
        };
        self.plan.reach(&prompt.reads, is_bound).into_iter().map(str::to_owned).collect()
    }

    /// Checks a value that the asked prompt reads.
    fn pass_to_prompt(&mut self, name: &str, at: Span, fetch: &mut Fetch) {
        let Some(declared) = self.values.get(name).cloned() else { return };
        let local = fetch.scope.get(name).cloned();
        if let Some((local, value)) = local.as_ref().zip(self.names.get(Namespace::Value, name)) {
            self.tie(local.at, value.name().inner());
        }
        match (fetch.args.iter_mut().find(|(arg, _)| arg.name == name), local) {
            (Some((argument, given)), _) => {
                self.check_given(name, given, &declared.ty);
                if self.widen(&mut given.value, &declared.ty.written()) {
                    argument.value = self.add_expression(given, EscapePolicy::default());
                    argument.ty = declared.ty.written();
                }
            }
            (None, Some(item)) => {
                let given = Checked {
                    value: item.value.clone(),
                    span: at,
                    source: name.to_owned(),
                    reads: Vec::new(),
                };
                self.check_given(name, &given, &declared.ty);
            }
            (None, None) => self.pass_by_name(name, &declared, at, fetch),
        }
    }

    /// An input becomes an argument. A source is left for the prompt to fetch.
    fn pass_by_name(&mut self, name: &str, declared: &Global, at: Span, fetch: &mut Fetch) {
        match self.plan.sources.get(name) {
            Some(source) => {
                self.walk.digest.update(source.fingerprint.as_bytes());
                fetch.height = fetch.height.max(declared.height);
            }
            None => self.walk.reads.push(Read {
                name: name.to_owned(),
                span: at,
                volatile: declared.volatile.clone(),
            }),
        }
    }

    /// The prompt was compiled for the declared level of each part, so lower text would get in unguarded.
    fn check_given(&mut self, name: &str, given: &Checked, declared: &Ty) {
        let converted = self.assign(given, &declared.written(), &format!("`{name}`"));
        let parts = converted.labels().into_iter().zip(declared.labels());
        let lower = parts.filter_map(|(given, declared)| Some((given.lowest()?, declared.level())));
        if let Some((origin, level)) =
            lower.filter(|(origin, level)| origin.level > *level).max_by_key(|(origin, _)| origin.level)
        {
            let (own, wanted) = (self.plan.level_name(origin.level), self.plan.level_name(level));
            let message = format!(
                "{} is `{own}` text, but `{name}` is declared to be `{wanted}`",
                quoted(&given.source)
            );
            let problem = Problem::new(Code::MinTrust, given.span, message);
            let fixes = format!("declare `{name}` with `trust={own}`");
            self.report(self.explain(problem, origin, &given.printed(Taint::default()), &fixes));
        }
    }
}
