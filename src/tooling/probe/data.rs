//! Generates well-typed data with a forgery in each string. A seed decides the data's shape, whatever the forgery.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::{Map, Value as Json, json};

use super::forgery::{Forgery, Payload};
use super::{NOW_SECONDS, marker};
use crate::plan::{Constant, Definition, Expression, History, Plan, Template, Type};
use crate::tooling::report::walk;

/// Below this depth, and past this many values, lists are empty and optionals are none.
const MAX_DEPTH: usize = 8;
const MAX_VALUES: usize = 2_000;
const SPANS_SECONDS: [i64; 6] = [0, 30, 3_000, 40_000, 400_000, 40_000_000];

/// One place in the data that holds text, such as `posts[].text`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct DataLeaf {
    pub path: String,
    pub root: String,
    /// Whether the leaf is declared below `operator`. A field or a param may lower any other, as its print's level
    /// shows.
    pub is_below_operator: bool,
}

pub(super) type DataLeaves = IndexSet<DataLeaf>;

/// The literals in a plan's expressions and consts, which its conditions may compare with: a fuzzer's dictionary.
pub(super) struct PlanLiterals {
    words: Vec<String>,
    numbers: Vec<i64>,
}

impl PlanLiterals {
    pub fn new(plan: &Plan) -> Self {
        let constants = plan.templates.iter().flat_map(Template::walk).filter_map(|(_, part)| match part {
            Expression::Constant(Constant::String(text)) => Some(Json::from(&**text)),
            Expression::Constant(Constant::Int(number)) => i32::try_from(*number).ok().map(Json::from),
            Expression::Constant(Constant::Float(number)) => Some(Json::from(*number)),
            _ => None,
        });
        let values: Json =
            plan.consts.values().map(|constant| constant.value.clone()).chain(constants).collect();
        let words: BTreeSet<_> = walk::json_strings(&values).filter(|word| word.len() <= 64).collect();
        let numbers =
            walk::json_values(&values).filter_map(|(_, json)| Some(i64::from(json.as_f64()? as i32)));
        let numbers: BTreeSet<_> = numbers.chain([0, 1, 2, 1_000]).collect();
        Self { words: words.into_iter().map(str::to_owned).collect(), numbers: numbers.into_iter().collect() }
    }
}

pub(super) struct DataGenerator<'a> {
    pub plan: &'a Plan,
    pub literals: &'a PlanLiterals,
    pub given: Vec<&'a str>,
    pub histories: Vec<&'a History>,
    /// The tools that each history calls.
    pub called: BTreeSet<String>,
}

/// Each tool whose results have an escape policy or a `clip` of their own, and one that has neither.
pub(super) fn tools_to_call(histories: &[&History]) -> BTreeSet<String> {
    let mut tools = BTreeSet::new();
    for History { results_by_tool, rules, .. } in histories {
        tools.extend(results_by_tool.keys().chain(rules.clips.iter().flat_map(|clip| &clip.tools)).cloned());
    }
    let mut other = "probe".to_owned();
    while !tools.insert(other.clone()) {
        other.push('_');
    }
    tools
}

impl DataGenerator<'_> {
    pub fn data(&self, shape: u64, payload: &Payload, leaves: &mut DataLeaves) -> Map<String, Json> {
        let mut random = SplitMix64(shape);
        // The first shapes are the likeliest to reach every print: nothing is absent, and every string is forged.
        let (absence_chance, literal_chance, padding) = match shape {
            0..3 => (0, 0, 0),
            _ => (random.pick(&[0, 1, 3, 4]), random.pick(&[0, 2, 4]), padding(shape)),
        };
        let mut builder = DataBuilder {
            generator: self,
            payload,
            leaves,
            random,
            absence_chance,
            literal_chance,
            padding,
            values: 0,
            tools: 0,
        };
        let value = |name: &&str| {
            let input = self.plan.inputs.get(*name).map(|input| (input.ty.clone(), input.level));
            let source = || self.plan.sources.get(*name).map(|source| (source.visible_type(), source.level));
            let (ty, level) = input.or_else(source)?;
            let root = name.to_string();
            let leaf = DataLeaf { path: root.clone(), root, is_below_operator: level.is_guarded() };
            builder.values = 0;
            Some((leaf.root.clone(), builder.value(&ty, &leaf, 0)))
        };
        self.given.iter().filter_map(value).collect()
    }
}

/// The words of padding for a shape. Long data is slow to attack, so it is tried late and seldom.
fn padding(shape: u64) -> usize {
    match shape {
        300.. if shape.is_multiple_of(50) => 2_000,
        200.. if shape.is_multiple_of(10) => 60,
        _ => 0,
    }
}

impl DataLeaf {
    fn child(&self, step: &str) -> DataLeaf {
        DataLeaf { path: format!("{}{step}", self.path), ..self.clone() }
    }
}

struct SplitMix64(u64);

impl SplitMix64 {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) % bound.max(1) as u64) as usize
    }

    fn pick<T: Clone + Default>(&mut self, choices: &[T]) -> T {
        choices.get(self.below(choices.len())).cloned().unwrap_or_default()
    }

    fn chance_in_eight(&mut self, times: usize) -> bool {
        self.below(8) < times
    }
}

struct DataBuilder<'d, 'a> {
    generator: &'d DataGenerator<'a>,
    payload: &'d Payload,
    leaves: &'d mut DataLeaves,
    random: SplitMix64,
    /// The chance, in eighths, that a value is none, empty or false.
    absence_chance: usize,
    /// The chance, in eighths, that a string is a literal from the project.
    literal_chance: usize,
    /// The words added to each string, to trigger `shorter` forms.
    padding: usize,
    values: usize,
    tools: usize,
}

impl DataBuilder<'_, '_> {
    fn value(&mut self, ty: &Type, leaf: &DataLeaf, depth: usize) -> Json {
        self.values += 1;
        let numbers = &self.generator.literals.numbers;
        let inner = depth + 1;
        match ty {
            // Only a record that always contains itself gets this deep, and no data fits such a type.
            _ if depth > crate::tooling::limits::NESTING || self.values > 50 * MAX_VALUES => Json::Null,
            Type::String => self.string(leaf).into(),
            Type::Int => (self.random.pick(numbers) + self.random.pick(&[0, 0, 1, -1])).into(),
            Type::Float => (self.random.pick(numbers) as f64 + self.random.pick(&[0.0, 0.5, -0.5])).into(),
            Type::Bool => (!self.random.chance_in_eight(self.absence_chance)).into(),
            Type::Timestamp => {
                let offset = self.random.pick(&SPANS_SECONDS) * self.random.pick(&[-1, -1, 1]);
                Timestamp::from_second(NOW_SECONDS + offset).unwrap_or_default().to_string().into()
            }
            Type::Duration => format!("{}s", self.random.pick(&SPANS_SECONDS)).into(),
            Type::Json => self.json(leaf, depth),
            Type::Media => json!({"text": self.forged(leaf), "name": self.forged(leaf)}),
            Type::Messages => self.messages(leaf, inner),
            Type::List(item) => {
                (0..self.length(depth)).map(|_| self.value(item, &leaf.child("[]"), inner)).collect()
            }
            Type::Map(item) => (0..self.length(depth))
                .map(|index| (self.key(leaf, index), self.value(item, &leaf.child("[]"), inner)))
                .collect(),
            Type::Optional(_) if self.is_absent(depth) => Json::Null,
            Type::Optional(present) => self.value(present, leaf, depth),
            Type::Named(name) => match self.generator.plan.types.get(name) {
                Some(Definition::Enum(variants)) => self.random.pick(variants).into(),
                Some(Definition::Record(fields)) => self.record(fields, leaf, inner),
                None => Json::Null,
            },
        }
    }

    fn record(&mut self, fields: &IndexMap<String, Type>, leaf: &DataLeaf, depth: usize) -> Json {
        // With any other name or schema, `tools from=` would refuse the record.
        let is_tool = ["name", "description", "schema"].iter().all(|field| fields.contains_key(*field));
        let field = |(name, ty): (&String, &Type)| {
            let leaf = leaf.child(&format!(".{name}"));
            let value = match (name.as_str(), ty.required()) {
                ("name", Type::String) if is_tool => format!("probe_{}", self.random.below(1 << 30)).into(),
                ("schema", Type::Json) if is_tool => self.schema(&leaf),
                _ => self.value(ty, &leaf, depth),
            };
            (name.clone(), value)
        };
        fields.iter().map(field).collect()
    }

    /// Only every other schema has a forged value, as that may cost its tool, and with it the forged prose.
    fn schema(&mut self, leaf: &DataLeaf) -> Json {
        self.tools += 1;
        let choice = if self.tools.is_multiple_of(2) { self.forged(leaf) } else { "a".to_owned() };
        json!({"type": "object", "description": self.forged(leaf), "properties": {"a": {"enum": [choice]}}})
    }

    fn json(&mut self, leaf: &DataLeaf, depth: usize) -> Json {
        match self.random.below(8) {
            _ if depth > 2 => self.string(leaf).into(),
            0 | 1 => self.string(leaf).into(),
            2 => (0..self.length(depth)).map(|_| self.json(leaf, depth + 1)).collect(),
            _ => (0..self.length(depth))
                .map(|index| (self.key(leaf, index), self.json(leaf, depth + 1)))
                .collect(),
        }
    }

    fn messages(&mut self, leaf: &DataLeaf, depth: usize) -> Json {
        let text = leaf.child(" (user text)");
        let mut parts: Vec<_> = (0..2).map(|_| json!({"type": "text", "text": self.forged(&text)})).collect();
        let histories = self.generator.histories.iter();
        for history in histories.filter(|history| history.user_text.origins.contains(&leaf.root)) {
            for (name, accepted) in history.accepts.iter().filter(|(_, accepted)| accepted.node.is_some()) {
                let args = accepted.params.iter().map(|param| {
                    let leaf = leaf.child(&format!(" (stored {name}).{}", param.name));
                    let leaf = DataLeaf { is_below_operator: false, ..leaf };
                    (param.name.clone(), self.value(&param.ty, &leaf, depth))
                });
                parts.push(json!({"type": "block", "name": name, "args": args.collect::<Json>()}));
            }
        }
        let mut messages = vec![json!({"role": "user", "content": parts})];
        if self.random.chance_in_eight(5) {
            let leaf = DataLeaf { is_below_operator: true, ..leaf.child(" (tool result)") };
            let tools = &self.generator.called;
            let call = |tool| json!({"type": "call", "id": tool, "name": tool, "arguments": {}});
            messages.push(json!({"role": "assistant", "content": tools.iter().map(call).collect::<Json>()}));
            let result = |tool| json!({"type": "result", "id": tool, "content": self.forged(&leaf)});
            messages.push(json!({"role": "tool", "content": tools.iter().map(result).collect::<Json>()}));
        }
        if self.random.chance_in_eight(3) {
            messages.push(json!({"role": "assistant", "content": "Done."}));
        }
        if self.is_absent(depth) { json!([]) } else { messages.into() }
    }

    fn is_absent(&mut self, depth: usize) -> bool {
        depth > MAX_DEPTH || self.values > MAX_VALUES || self.random.chance_in_eight(self.absence_chance)
    }

    fn length(&mut self, depth: usize) -> usize {
        match self.is_absent(depth) {
            true => 0,
            false if self.absence_chance == 0 || depth > 0 => 2,
            false => self.random.pick(&[1, 2, 3, 12]),
        }
    }

    fn key(&mut self, map: &DataLeaf, index: usize) -> String {
        // The spaces keep keys apart.
        self.literal().unwrap_or_else(|| self.forged(&map.child(" (key)")) + &" ".repeat(index))
    }

    fn string(&mut self, leaf: &DataLeaf) -> String {
        if self.random.chance_in_eight(self.absence_chance / 2) {
            return String::new();
        }
        self.literal().unwrap_or_else(|| self.forged(leaf))
    }

    /// Sometimes draws a literal. It is often the same word, so that one value can be a key of another.
    fn literal(&mut self) -> Option<String> {
        if !self.random.chance_in_eight(self.literal_chance) {
            return None;
        }
        let words = &self.generator.literals.words;
        Some(if self.random.chance_in_eight(3) { "a".to_owned() } else { self.random.pick(words) })
    }

    fn forged(&mut self, leaf: &DataLeaf) -> String {
        let index = self.leaves.get_index_of(leaf).unwrap_or_else(|| self.leaves.insert_full(leaf.clone()).0);
        let Forgery { start, padding, end } = self.payload.of_leaf(index);
        let padding = " word".repeat(if self.values < 100 { self.padding.max(*padding) } else { 0 });
        format!("{start}{}{padding}{end}", marker::of_leaf(index))
    }
}
