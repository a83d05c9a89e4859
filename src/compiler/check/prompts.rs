//! Prompts, and the declarations that none of them uses.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::Checker;
use super::names::Namespace;
use super::scope::Scope;
use super::sections::{Place, Within};
use super::tools::Offers;
use super::trust::TrustContext;
use super::walk::CheckPass;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{ABOUT, BYTES, MODEL, OUTPUT, SEPARATOR, TOKENIZER, TOKENS};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{Level, Limit, Prompt, Type, Unit};

/// What a source that asks a prompt must know of it.
pub(super) struct Asked {
    /// The lowest level of the text in it.
    pub lowest: Level,
    pub digest: blake3::Hash,
}

impl<'a> Checker<'a> {
    /// Checks a prompt when it is first named, at `from`.
    pub(super) fn prompt(&mut self, element: &'a Element, from: Span) -> Option<Rc<Asked>> {
        let name = element.name().as_str();
        if let Some(known) = self.prompts.get(name) {
            return Some(known.clone());
        }
        let (prompt, walk) = self.resolve(element, from, |this| {
            let offers = Rc::new(this.offers_of(element));
            this.walking(
                CheckPass { skips_digest: !this.names.asked.contains(name), ..CheckPass::default() },
                |this| this.inside(element, |this| this.walk_prompt(element, offers)),
            )
        })?;
        let asked = Rc::new(Asked { lowest: walk.lowest, digest: walk.digest.finalize() });
        self.plan.prompts.insert(name.to_owned(), prompt);
        self.prompts.insert(name, asked.clone());
        Some(asked)
    }

    /// Text anywhere in a prompt may name its tools, so a first walk finds them.
    fn offers_of(&mut self, element: &'a Element) -> Offers {
        if element.child(Kind::Tools).is_none() && !self.names.has_group_of_tools {
            return Offers::default();
        }
        let (trial, expansions) = (CheckPass { only_tools: true, ..CheckPass::trial() }, self.expansions);
        let scope = Scope { offers: Some(Rc::default()), ..Scope::default() };
        let (_, walk) =
            self.walking(trial, |this| this.contents(element, &Place { scope, ..Place::default() }));
        if self.may_expand(element.name().span(), 0, 1) {
            self.expansions = expansions;
        }
        walk.offers
    }

    fn walk_prompt(&mut self, element: &'a Element, offers: Rc<Offers>) -> Prompt {
        let mut place =
            Place { scope: Scope { offers: Some(offers), ..Scope::default() }, ..Place::default() };
        self.raise_floor(element, &mut place.around);
        let items = self.contents(element, &place);
        self.check_marks();
        self.check_prompt_effects(element);
        self.protect_keys_in(element.str(&SEPARATOR).as_slice());
        let name = element.name();
        if self.walk.messages == 0 && !element.damaged {
            let help = "add a `system`, a `user` or a `history`";
            self.error_with_help(
                Code::Missing,
                name.span(),
                format!("prompt `{}` has no messages", name.as_str()),
                help,
            );
        }
        let model = element.text(&MODEL).and_then(|name| self.find(Namespace::Model, name));
        let budget = element.child(Kind::Budget);
        let tokenizer = budget.and_then(|budget| budget.text(&TOKENIZER));
        let output = element.text(&OUTPUT).and_then(|ty| self.answer_type(ty));
        output.iter().for_each(|ty| self.digest_type(ty));
        Prompt {
            about: element.str(&ABOUT).map(str::to_owned),
            items,
            reads: self.values_read(0),
            separator: element.str(&SEPARATOR).map(str::to_owned),
            model: model.map(|model| model.name().as_str().to_owned()),
            budget: budget.and_then(|budget| self.budget(budget)),
            counter: self.counter(tokenizer, model),
            output,
            floor: place.around.floor.map(|(floor, _)| floor),
        }
    }

    /// The inputs and sources among the walk's reads, from the one at `start`.
    pub(super) fn values_read(&self, start: usize) -> BTreeSet<String> {
        let is_live = |name: &&String| {
            self.names
                .get(Namespace::Value, name)
                .is_some_and(|value| matches!(value.kind, Kind::Input | Kind::Source))
        };
        self.walk.reads.iter().skip(start).map(|read| &read.name).filter(is_live).cloned().collect()
    }

    /// A type that a model must write as JSON.
    pub(super) fn answer_type(&mut self, written: &Text) -> Option<Type> {
        let ty = self.written_type(written)?;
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
            (None, None) if !budget.damaged => {
                let help = "write `budget tokens=N` or `budget bytes=N`";
                self.error_with_help(Code::Missing, budget.keyword.span(), "this budget has no size", help);
            }
            _ => {}
        }
        let limit = |setting, unit| Some(Limit { unit, most: budget.number(setting)? });
        limit(&TOKENS, Unit::Tokens).or(limit(&BYTES, Unit::Bytes))
    }

    /// Checks what no prompt uses, as if it stood in the kindest of places. Groups go first, to narrow their blocks.
    pub(super) fn check_unused(&mut self) {
        let mut unused = self.names.all(Namespace::Section);
        let usages = unused.iter().flat_map(|group| group.all(Kind::Use).chain(group.all(Kind::Otherwise)));
        let held: BTreeSet<_> = usages.flat_map(Element::words).map(|name| name.as_str()).collect();
        unused.sort_by_key(|element| (element.kind == Kind::Block, held.contains(element.name().as_str())));
        // After a mistake, a block may only seem unused, and the `when` around its use may be what narrows it.
        let allowed = if self.has_failed() { vec![Code::Optional] } else { Vec::new() };
        for element in unused.into_iter().chain(self.names.all(Namespace::Tool)) {
            if self.used.contains(&element.name().span()) {
                continue;
            }
            let mut place = Place {
                within: Within::Unknown,
                scope: Scope { offers: Some(Rc::new(Offers::of_any_prompt())), ..Scope::default() },
                around: TrustContext { framed: true, ..TrustContext::default() },
                ..Place::default()
            };
            self.walking(
                CheckPass {
                    scratch: true,
                    skips_digest: true,
                    allowed: allowed.clone(),
                    ..CheckPass::default()
                },
                |this| {
                    if element.kind == Kind::Tool {
                        return this.tool(element, &place);
                    }
                    this.inside(element, |this| {
                        this.open_params(element, &mut place.scope);
                        this.declared_section(element, place, Vec::new())
                    })
                },
            );
        }
    }
}
