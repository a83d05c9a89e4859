//! The meaning of the slots at one place in a plan.
//!
//! Templates name params and items by slots, whose numbers depend on all around them. Here each slot gets a
//! name from what it holds, so that equal templates read the same in any two plans.

use std::collections::{BTreeMap, BTreeSet};

use super::Spelling;
use crate::plan::{
    Constant, Driver, Each, Expression, Piece, Plan, Section, Source, StoredParam, TemplateId,
};

/// A slot that is filled from a longer expression is shown by its name. Params could double it at each level.
const LONGEST_MEANING: usize = 200;

#[derive(Clone)]
pub(in crate::tooling::report) struct Scope<'a> {
    pub plan: &'a Plan,
    slots: BTreeMap<&'a str, Slot<'a>>,
}

#[derive(Clone)]
struct Slot<'a> {
    name: String,
    /// What it holds, for people.
    meaning: String,
    reads: BTreeSet<&'a str>,
}

impl<'a> Slot<'a> {
    fn named(name: &str, reads: BTreeSet<&'a str>) -> Self {
        Slot { name: name.to_owned(), meaning: name.to_owned(), reads }
    }
}

impl<'a> Scope<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Scope { plan, slots: BTreeMap::new() }
    }

    pub fn of_source(plan: &'a Plan, source: &'a Source) -> Self {
        let mut scope = Scope::new(plan);
        if let Some(fan_out) = &source.each {
            scope
                .slots
                .insert(&fan_out.each.slot, Slot::named(&fan_out.name, scope.reads(fan_out.each.items)));
        }
        for arg in source.args.iter().filter(|arg| arg.slot != arg.name) {
            scope.slots.insert(&arg.slot, Slot::named(&arg.name, scope.reads(arg.value)));
        }
        scope
    }

    pub(super) fn within(&self, section: &'a Section) -> Self {
        let mut scope = self.clone();
        scope.slots.extend(
            section.params.iter().map(|(slot, value)| (slot.as_str(), self.slot("param", "", *value))),
        );
        if let Some(Each { slot, items, .. }) = &section.each {
            let mut item = scope.slot("item", "an item of ", *items);
            // A section around this one may repeat over the same list.
            while scope.slots.values().any(|outer| outer.name == item.name) {
                item.name.push('_');
            }
            scope.slots.insert(slot, item);
        }
        scope
    }

    /// A slot that is filled from `value`.
    fn slot(&self, noun: &str, lead: &str, value: TemplateId) -> Slot<'a> {
        let hash = blake3::hash(self.expression(value, Spelling::Exact).as_bytes()).to_hex();
        let name = format!("{noun}_{}", hash.get(..8).unwrap_or_default());
        let meaning = match format!("{lead}{}", self.expression(value, Spelling::Normal)) {
            long if long.len() > LONGEST_MEANING => name.clone(),
            phrase if phrase.contains(' ') && !is_string_literal(&phrase) => format!("({phrase})"),
            word => word,
        };
        Slot { name, meaning, reads: self.reads(value) }
    }

    pub(super) fn with_stored(&self, params: &'a [StoredParam]) -> Self {
        let mut scope = self.clone();
        let slot = |param: &'a StoredParam| (param.slot.as_str(), Slot::named(&param.name, BTreeSet::new()));
        scope.slots.extend(params.iter().map(slot));
        scope
    }

    /// What a slot stands for, or the const that the compiler made of a param's default.
    pub(super) fn meaning(&self, generated: &str) -> Option<String> {
        let default = || self.plan.consts.get(generated).filter(|_| generated.starts_with('_'));
        self.slots
            .get(generated)
            .map(|slot| slot.meaning.clone())
            .or_else(|| Some(default()?.value.to_string()))
    }

    /// A name for a slot that does not depend on its number. Any other name stays as it is.
    pub(super) fn stable_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.slots.get(name).map_or(name, |slot| &slot.name)
    }

    /// The names that a template reads, with each slot replaced by what it was filled from.
    pub fn reads(&self, id: TemplateId) -> BTreeSet<&'a str> {
        let mut reads = BTreeSet::new();
        for name in self.plan.templates.get(id.0).into_iter().flat_map(|template| &template.reads) {
            match self.slots.get(name.as_str()) {
                Some(slot) => reads.extend(&slot.reads),
                None => drop(reads.insert(name.as_str())),
            }
        }
        reads
    }

    /// The author's words in a template: its text, and the strings in its expressions.
    pub fn prose(&self, id: TemplateId) -> Vec<String> {
        let Some(template) = self.plan.templates.get(id.0) else { return Vec::new() };
        let texts = template.pieces.iter().filter_map(|piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Print(_) => None,
        });
        // A string of one word is a name or a variant, as in `'read' in tools`.
        let strings = template.walk().filter_map(|(_, part)| match part {
            Expression::Constant(Constant::String(text)) if text.contains(char::is_whitespace) => {
                Some(text.to_string())
            }
            _ => None,
        });
        texts.chain(strings).collect()
    }

    /// What the project itself fixes of these values: consts, defaults and the expressions of `value` sources.
    pub fn fixed(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        spelling: Spelling,
    ) -> BTreeMap<&'a str, String> {
        let (plan, mut pending, mut fixed) = (self.plan, Vec::from_iter(names), BTreeMap::new());
        while let Some(name) = pending.pop() {
            let default = plan.inputs.get(name).and_then(|input| input.default.as_ref());
            if let Some(value) = default.or(plan.consts.get(name).map(|constant| &constant.value)) {
                fixed.insert(name, value.to_string());
            } else if let Some(source) = plan.sources.get(name).filter(|_| !fixed.contains_key(name))
                && let Driver::Value(value) = source.driver
            {
                let scope = Scope::of_source(plan, source);
                let mut spelt = scope.expression(value, spelling);
                pending.extend(scope.reads(value));
                for (lead, id) in clauses(source) {
                    spelt += &format!(" {lead}{}", scope.expression(id, spelling));
                    pending.extend(scope.reads(id));
                }
                fixed.insert(name, spelt);
            }
        }
        fixed
    }
}

fn is_string_literal(text: &str) -> bool {
    serde_json::from_str::<String>(text).is_ok()
}

/// All else that decides what a `value` source computes, each with the words that lead it.
fn clauses(source: &Source) -> impl Iterator<Item = (String, TemplateId)> {
    let args = source.args.iter().filter(|arg| arg.slot != arg.name);
    let args = args.map(|arg| (format!("with {}=", arg.name), arg.value));
    let items = source.each.iter().map(|fan_out| (format!("for {} in ", fan_out.name), fan_out.each.items));
    let conditions =
        source.when.into_iter().chain(source.each.as_ref().and_then(|fan_out| fan_out.each.when));
    args.chain(items).chain(conditions.map(|id| ("when ".to_owned(), id)))
}
