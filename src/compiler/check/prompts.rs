//! Prompts, and the declarations that no prompt uses.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Checker;
use super::held_text::HeldText;
use super::names::Namespace;
use super::pass::PassMode;
use super::sections::{ParentKind, UseSite};
use super::tools::OfferedTools;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{
    ABOUT, BYTES, MODEL, OUTPUT, SEPARATOR, TOKENIZER, TOKENS, TOOL_CHOICE,
};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{self, Level, Limit, Prompt, ToolOptions, Type, Unit};

/// The facts about a prompt that an `ask` source needs.
#[derive(Clone, Copy)]
pub(super) struct PromptSummary {
    /// The least trusted level of the prompt's text.
    pub lowest: Level,
    pub digest: blake3::Hash,
}

impl<'a> Checker<'a> {
    /// Checks a prompt on its first reference, which is at `from`, and caches the result.
    pub(super) fn check_prompt(&mut self, element: &'a Element, from: Span) -> Option<PromptSummary> {
        let name = element.name().as_str();
        if let Some(known) = self.prompts.get(name) {
            return Some(*known);
        }
        let (prompt, pass) = self.with_cycle_check(element, from, |this| {
            let offers = Rc::new(this.find_tools(element));
            let mode = if this.names.asked.contains(name) { PassMode::EmitAndDigest } else { PassMode::Emit };
            let lower = |this: &mut Self| this.lower_prompt(element, offers);
            this.run_pass(mode, |this| this.in_declaration(element, lower))
        })?;
        let asked = PromptSummary { lowest: pass.lowest, digest: pass.digest.finalize() };
        self.plan.prompts.insert(name.to_owned(), prompt);
        self.prompts.insert(name, asked);
        self.held.insert(name, HeldText { tools: pass.offers.uses, ..pass.held });
        Some(asked)
    }

    /// Collects a prompt's tools in a pass of their own, since text anywhere in the prompt may name them.
    fn find_tools(&mut self, element: &'a Element) -> OfferedTools {
        if element.child(ElementKind::Tools).is_none() && !self.names.has_group_of_tools {
            return OfferedTools::default();
        }
        let expansions = self.expansions;
        let site = UseSite::offering(Rc::default());
        let (_, pass) = self.run_pass(PassMode::FindTools, |this| this.check_children(element, &site));
        if self.try_expand(element.name().span(), 0, 1) {
            self.expansions = expansions;
        }
        pass.offers
    }

    fn lower_prompt(&mut self, element: &'a Element, offers: Rc<OfferedTools>) -> Prompt {
        let mut site = UseSite::offering(offers);
        self.raise_floor(element, &mut site.trust);
        let items = self.check_children(element, &site);
        self.check_cache_marks();
        self.check_prompt_effects(element);
        self.check_summary_is_possible(element);
        self.protect_keys_in(element.str(&SEPARATOR).as_slice());
        let name = element.name();
        if self.pass.messages == 0 && !element.has_errors {
            let help = "add a `system`, a `user` or a `history`";
            let message = format!("prompt `{}` has no messages", name.as_str());
            self.error_with_help(Code::Missing, name.span(), message, help);
        }
        let model = element.text(&MODEL).and_then(|name| self.resolve_name(Namespace::Model, name));
        if !element.has(&MODEL) && !element.has_errors {
            self.refuse_model_reads(name);
        }
        let budget = element.child(ElementKind::Budget);
        let tokenizer = budget.and_then(|budget| budget.text(&TOKENIZER));
        let output = element.text(&OUTPUT).and_then(|ty| self.answer_type(ty));
        if let Some(ty) = &output {
            self.digest_type(ty);
        }
        Prompt {
            about: element.str(&ABOUT).map(str::to_owned),
            items,
            reads: self.values_read(0),
            separator: element.str(&SEPARATOR).map(str::to_owned),
            model: model.map(|model| model.name().as_str().to_owned()),
            budget: budget.and_then(|budget| self.budget(budget)),
            counter: self.token_counter(tokenizer, model),
            output,
            floor: site.trust.floor.map(|(floor, _)| floor),
            tool_choice: element.text(&TOOL_CHOICE).map(|written| self.tool_choice(written)),
        }
    }

    /// Reports the first read of `model` in a prompt that names none.
    fn refuse_model_reads(&mut self, prompt: &Text) {
        let read = self.pass.reads.iter().find(|read| read.name == plan::MODEL);
        if let Some(read) = read.filter(|_| self.names.value_kind(plan::MODEL).is_none()) {
            let message = format!("prompt `{}` names no model, so it cannot read `model`", prompt.as_str());
            self.error_with_help(Code::Missing, read.span, message, "add `model=NAME` to the prompt");
        }
    }

    /// The inputs and sources among the reads of this pass, from index `start` on.
    pub(super) fn values_read(&self, start: usize) -> BTreeSet<String> {
        let is_live = |name: &&String| {
            matches!(self.names.value_kind(name), Some(ElementKind::Input | ElementKind::Source))
        };
        self.pass.reads.iter().skip(start).map(|read| &read.name).filter(is_live).cloned().collect()
    }

    /// Parses a type that a model must write as JSON.
    pub(super) fn answer_type(&mut self, written: &Text) -> Option<Type> {
        let ty = self.parse_type(written)?;
        if let Err(cause) = crate::plan::json_schema(&ty, &self.plan.types) {
            self.error(Code::TypeMismatch, written.span(), cause);
        }
        Some(ty)
    }

    fn budget(&mut self, budget: &Element) -> Option<Limit> {
        match (budget.key(&TOKENS), budget.key(&BYTES)) {
            (Some(_), Some(at)) => {
                self.error(Code::Conflict, at, "a budget is in `tokens` or in `bytes`, not both")
            }
            (None, None) if !budget.has_errors => {
                let help = "write `budget tokens=N` or `budget bytes=N`";
                self.error_with_help(Code::Missing, budget.keyword.span(), "this budget has no size", help);
            }
            _ => {}
        }
        let limit = |setting, unit| Some(Limit { unit, most: budget.number(setting)? });
        limit(&TOKENS, Unit::Tokens).or(limit(&BYTES, Unit::Bytes))
    }

    /// Checks unused declarations, in the most permissive context. Groups go first, to narrow their blocks.
    pub(super) fn check_unused(&mut self) {
        let mut unused = self.names.all(Namespace::Section);
        let usages = unused
            .iter()
            .flat_map(|group| group.all(ElementKind::Use).chain(group.all(ElementKind::Otherwise)));
        let nested: BTreeSet<_> = usages.flat_map(Element::words).map(|name| name.as_str()).collect();
        unused.sort_by_key(|element| {
            (element.kind == ElementKind::Block, nested.contains(element.name().as_str()))
        });
        // After an error, a block may only seem unused, and a `when` around its lost use may narrow it.
        let allowed = self.has_failed().then_some(Code::Optional);
        for element in unused.into_iter().chain(self.names.all(Namespace::Tool)) {
            if self.used.contains(&element.name().span()) {
                continue;
            }
            let mut site = UseSite::offering(Rc::new(OfferedTools::of_any_prompt()));
            site.parent = ParentKind::Unknown;
            site.trust.framed = true;
            self.run_pass(PassMode::ReportOnly, |this| {
                this.pass.allowed.extend(allowed);
                if element.kind == ElementKind::Tool {
                    return this.check_tool(element, ToolOptions::default(), &site);
                }
                this.in_declaration(element, |this| {
                    this.bind_own_params(element, &mut site.scope);
                    this.declared_section(element, site, Vec::new())
                })
            });
        }
    }
}
