//! The slots that are bound at one point of a plan.
//!
//! Templates read params and items through numbered slots, and the numbers depend on the surrounding nodes. A scope
//! names each slot after its content, so that equal templates print alike in any two plans.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::Notation;
use crate::plan::{
    Argument, Constant, Driver, Each, Expression, Piece, Plan, Section, Source, StoredParam, TemplateId,
};

/// The longest expression that is shown in place of a slot. Nested params could double its length at each level.
const LONGEST_DISPLAY: usize = 200;

#[derive(Clone)]
pub(in crate::tooling::report) struct SlotScope<'a> {
    pub plan: &'a Plan,
    slots: BTreeMap<&'a str, SlotBinding<'a>>,
}

#[derive(Clone)]
struct SlotBinding<'a> {
    stable_name: String,
    /// The slot's content, as people see it.
    display: String,
    reads: BTreeSet<&'a str>,
}

impl<'a> SlotBinding<'a> {
    fn named(name: &str, reads: BTreeSet<&'a str>) -> Self {
        SlotBinding { stable_name: name.to_owned(), display: name.to_owned(), reads }
    }
}

impl<'a> SlotScope<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        SlotScope { plan, slots: BTreeMap::new() }
    }

    pub fn of_source(plan: &'a Plan, source: &'a Source) -> Self {
        let mut scope = SlotScope::new(plan);
        if let Some(fan_out) = &source.each {
            let item = SlotBinding::named(&fan_out.name, scope.reads(fan_out.each.items));
            scope.slots.insert(&fan_out.each.slot, item);
        }
        for arg in slot_args(source) {
            scope.slots.insert(&arg.slot, SlotBinding::named(&arg.name, scope.reads(arg.value)));
        }
        scope
    }

    pub(super) fn within(&self, section: &'a Section) -> Self {
        let mut scope = self.clone();
        for (slot, value) in &section.params {
            scope.slots.insert(slot, self.bind("param", "", *value));
        }
        if let Some(Each { slot, items, .. }) = &section.each {
            let mut item = scope.bind("item", "an item of ", *items);
            // A section around this one may repeat over the same list.
            while scope.slots.values().any(|outer| outer.stable_name == item.stable_name) {
                item.stable_name.push('_');
            }
            scope.slots.insert(slot, item);
        }
        scope
    }

    fn bind(&self, noun: &str, prefix: &str, value: TemplateId) -> SlotBinding<'a> {
        let hash = blake3::hash(self.expression(value, Notation::Exact).as_bytes()).to_hex();
        let stable_name = format!("{noun}_{:.8}", hash.as_str());
        let display = match format!("{prefix}{}", self.expression(value, Notation::Normalized)) {
            long if long.len() > LONGEST_DISPLAY => stable_name.clone(),
            phrase if phrase.contains(' ') && !is_string_literal(&phrase) => format!("({phrase})"),
            word => word,
        };
        SlotBinding { stable_name, display, reads: self.reads(value) }
    }

    pub(super) fn with_stored(&self, params: &'a [StoredParam]) -> Self {
        let mut scope = self.clone();
        let slot =
            |param: &'a StoredParam| (param.slot.as_str(), SlotBinding::named(&param.name, BTreeSet::new()));
        scope.slots.extend(params.iter().map(slot));
        scope
    }

    /// The content of a slot, or of the const that the compiler made of a param's default.
    pub(super) fn display_name(&self, name: &str) -> Option<String> {
        match self.slots.get(name) {
            Some(slot) => Some(slot.display.clone()),
            None => Some(self.plan.consts.get(name).filter(|_| name.starts_with('_'))?.value.to_string()),
        }
    }

    /// A name for a slot that does not depend on its number. Any other name stays as it is.
    pub(super) fn stable_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.slots.get(name).map_or(name, |slot| &slot.stable_name)
    }

    /// The names that a template reads, with each slot replaced by the names that its value reads.
    pub fn reads(&self, id: TemplateId) -> BTreeSet<&'a str> {
        let mut reads = BTreeSet::new();
        for name in self.plan.templates.get(id.0).into_iter().flat_map(|template| &template.reads) {
            match self.slots.get(name.as_str()) {
                Some(slot) => reads.extend(&slot.reads),
                None => reads.extend([name.as_str()]),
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

    pub(super) fn const_or_default(&self, name: &str) -> Option<&'a Json> {
        let default = self.plan.inputs.get(name).and_then(|input| input.default.as_ref());
        default.or(self.plan.consts.get(name).map(|constant| &constant.value))
    }

    /// The consts, defaults and `value` sources among `names` and behind them, each with its definition.
    pub fn definitions(&self, names: BTreeSet<&'a str>, notation: Notation) -> BTreeMap<&'a str, String> {
        let mut pending = Vec::from_iter(names);
        let mut found = BTreeMap::new();
        while let Some(name) = pending.pop() {
            if let Some(value) = self.const_or_default(name) {
                found.insert(name, value.to_string());
            } else if let Some(source) = self.plan.sources.get(name).filter(|_| !found.contains_key(name))
                && let Driver::Value(value) = source.driver
            {
                let scope = SlotScope::of_source(self.plan, source);
                let mut definition = scope.expression(value, notation);
                pending.extend(scope.reads(value));
                for (prefix, id) in clauses(source) {
                    definition += &format!(" {prefix}{}", scope.expression(id, notation));
                    pending.extend(scope.reads(id));
                }
                found.insert(name, definition);
            }
        }
        found
    }
}

fn is_string_literal(text: &str) -> bool {
    serde_json::from_str::<String>(text).is_ok()
}

/// The arguments that a driver reads through a slot, rather than by their own names.
pub(super) fn slot_args(source: &Source) -> impl Iterator<Item = &Argument> {
    source.args.iter().filter(|arg| arg.slot != arg.name)
}

/// A source's arguments, `each` and conditions, each with the words that introduce it.
fn clauses(source: &Source) -> impl Iterator<Item = (String, TemplateId)> {
    let args = slot_args(source).map(|arg| (format!("with {}=", arg.name), arg.value));
    let items = source.each.iter().map(|fan_out| (format!("for {} in ", fan_out.name), fan_out.each.items));
    let conditions =
        source.when.into_iter().chain(source.each.as_ref().and_then(|fan_out| fan_out.each.when));
    args.chain(items).chain(conditions.map(|id| ("when ".to_owned(), id)))
}
