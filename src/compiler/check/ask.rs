//! The `ask` driver: the values that a source passes to another prompt, and the taint of the answer.

use super::Checker;
use super::lowering::SettingExpr;
use super::names::Namespace;
use super::pass::ValueRead;
use super::sources::FetchDraft;
use super::taint::{PrivatePath, Taint};
use super::ty::Ty;
use super::values::GlobalValue;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::MODEL;
use crate::compiler::syntax::{Element, Text};
use crate::plan::{Driver, EscapePolicy};
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

impl<'a> Checker<'a> {
    pub(super) fn ask_driver(&mut self, ask: &'a Element, fetch: &mut FetchDraft) -> Driver {
        let name = ask.name();
        fetch.ceiling = self.model_level();
        let Some(element) = self.resolve_name(Namespace::Prompt, name) else { return Driver::Host };
        let Some(asked) = self.check_prompt(element, name.span()) else { return Driver::Host };
        let what = format!("prompt `{}`", name.as_str());
        if !element.has(&MODEL) && !element.has_errors {
            let message = format!("{what} names no model to ask");
            self.error_with_help(Code::Missing, name.span(), message, "add `model=NAME` to it");
        }
        self.pass.digest.update(asked.digest.as_bytes());

        let reached = self.transitive_reads(name.as_str(), fetch);
        let known: Vec<_> = reached.iter().map(String::as_str).collect();
        for (key, _) in &ask.pairs {
            self.mention_of(Namespace::Value, key.as_str(), key.inner());
            if !known.contains(&key.as_str()) {
                let message = format!("{what} reads no input {}", quoted(key.as_str()));
                let help = suggest::help(key.as_str(), "values that it reads", known.clone());
                self.error_with_help(Code::UnknownName, key.span(), message, help);
            }
        }
        for read in &reached {
            self.pass_to_prompt(read, name, fetch);
        }
        let text = Taint::entering(name.as_str(), what.clone(), name.span(), asked.lowest, None);
        let held = self.held.get(name.as_str()).and_then(|held| held.private.values().next());
        let text = text.made_private(held.map(|held| PrivatePath::new(&what, name.span(), Some(&held.path))));
        fetch.texts.push((format!("the text of {what}"), text));
        Driver::Ask(name.as_str().to_owned())
    }

    /// The inputs and sources that a prompt reads, directly or not, stopping at names that the source binds.
    fn transitive_reads(&self, prompt: &str, fetch: &FetchDraft) -> Vec<String> {
        let Some(prompt) = self.plan.prompts.get(prompt) else { return Vec::new() };
        let is_bound = |name: &str| {
            fetch.args.iter().any(|(arg, _)| arg.name == name) || fetch.scope.get(name).is_some()
        };
        self.plan.reach(&prompt.reads, is_bound).into_iter().map(str::to_owned).collect()
    }

    /// Checks a value that the asked prompt reads.
    fn pass_to_prompt(&mut self, name: &str, prompt: &Text, fetch: &mut FetchDraft) {
        let at = prompt.span();
        let Some(declared) = self.values.get(name).cloned() else { return };
        let local = fetch.scope.get(name).cloned();
        if let Some((local, value)) = local.as_ref().zip(self.names.get(Namespace::Value, name)) {
            self.link_names(local.at, value.name().inner());
        }
        match (fetch.args.iter_mut().find(|(arg, _)| arg.name == name), local) {
            (Some((argument, given)), _) => {
                self.check_ask_argument((prompt, name), given, &declared.ty);
                if self.widen_ints(&mut given.value, &declared.ty.to_plan_type()) {
                    argument.value = self.add_expression(given, EscapePolicy::default());
                    argument.ty = declared.ty.to_plan_type();
                }
            }
            (None, Some(item)) => {
                let given = SettingExpr::named(name, item.value.clone(), at, Vec::new());
                self.check_ask_argument((prompt, name), &given, &declared.ty);
            }
            (None, None) => self.pass_by_name(name, &declared, at, fetch),
        }
    }

    /// An input becomes an argument. A source is left for the prompt to fetch.
    fn pass_by_name(&mut self, name: &str, declared: &GlobalValue, at: Span, fetch: &mut FetchDraft) {
        match self.plan.sources.get(name) {
            Some(source) => {
                self.pass.digest.update(source.fingerprint.as_bytes());
                fetch.chain_length = fetch.chain_length.max(declared.chain_length);
            }
            None => {
                let volatile = declared.volatile.clone();
                self.pass.reads.push(ValueRead { name: name.to_owned(), span: at, volatile });
            }
        }
    }

    /// Refuses text that is less trusted than declared: the prompt was compiled for the declared levels.
    fn check_ask_argument(&mut self, (prompt, name): (&Text, &str), given: &SettingExpr, declared: &Ty) {
        let converted = self.coerce(given, &declared.to_plan_type(), &format!("`{name}`"));
        self.note_private_argument((prompt, name), given.span, [&converted, declared]);
        let parts = converted.taints().into_iter().zip(declared.taints());
        let lower = parts.filter_map(|(given, declared)| Some((given.lowest()?, declared.level())));
        if let Some((origin, level)) =
            lower.filter(|(origin, level)| origin.level > *level).max_by_key(|(origin, _)| origin.level)
        {
            let own = self.plan.level_name(origin.level);
            let wanted = self.plan.level_name(level);
            let source = quoted(&given.source);
            let message = format!("{source} is `{own}` text, but `{name}` is declared to be `{wanted}`");
            let printed = given.printed(Taint::default());
            let fixes = format!("declare `{name}` with `trust={own}`");
            self.report(self.trust_error(Code::MinTrust, message, origin, &printed, &fixes));
        }
    }
}
