//! Well-typed data with a forgery in each string. A seed decides its shape, whatever the forgery is.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::{Map, Value as Json, json};

use super::forgery::Forgery;
use super::{NOW_SECONDS, marker};
use crate::plan::{Constant, Definition, Expression, History, Plan, Template, Type};

/// Below this depth, and past this many values, lists are empty and optionals are none.
const DEPTH: usize = 8;
const VALUES: usize = 2_000;
const SPANS_SECONDS: [i64; 6] = [0, 30, 3_000, 40_000, 400_000, 40_000_000];

/// One place in the data that holds text, such as `posts[].text`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Leaf {
    pub path: String,
    pub root: String,
    /// A field or a param may still lower a leaf that is not. Its print's level shows that.
    pub is_below_operator: bool,
}

#[derive(Default)]
pub(super) struct Leaves(IndexSet<Leaf>);

impl Leaves {
    pub fn get(&self, index: usize) -> Option<&Leaf> {
        self.0.get_index(index)
    }
}

/// The strings and numbers in a plan's expressions and consts: what its conditions may be waiting for.
pub(super) struct Hints {
    words: Vec<String>,
    numbers: Vec<i64>,
}

impl Hints {
    pub fn new(plan: &Plan) -> Hints {
        let (mut words, mut numbers) = (BTreeSet::new(), BTreeSet::from([0, 1, 2, 1_000]));
        let constants = plan.templates.iter().flat_map(Template::walk).filter_map(|(_, part)| match part {
            Expression::Constant(Constant::String(text)) => Some(Json::from(&**text)),
            Expression::Constant(Constant::Int(number)) => i32::try_from(*number).ok().map(Json::from),
            Expression::Constant(Constant::Float(number)) => Some(Json::from(*number)),
            _ => None,
        });
        let mut pending: Vec<_> = plan.consts.values().map(|it| it.value.clone()).chain(constants).collect();
        while let Some(value) = pending.pop() {
            match value {
                Json::String(text) if text.len() <= 64 => words.extend([text]),
                Json::Number(number) => numbers.extend(number.as_f64().map(|it| i64::from(it as i32))),
                Json::Array(items) => pending.extend(items),
                Json::Object(entries) => {
                    pending.extend(entries.into_iter().flat_map(|(key, it)| [key.into(), it]))
                }
                _ => {}
            }
        }
        Hints { words: words.into_iter().collect(), numbers: numbers.into_iter().collect() }
    }
}

pub(super) struct Generator<'a> {
    pub plan: &'a Plan,
    pub hints: &'a Hints,
    pub given: Vec<&'a str>,
    pub histories: Vec<&'a History>,
}

impl Generator<'_> {
    pub fn data(&self, shape: u64, forgery: &Forgery, leaves: &mut Leaves) -> Map<String, Json> {
        let mut dice = Dice(shape);
        // The first shapes are the likeliest to show everything: all is there, and every string is forged.
        let (sparseness, wordiness, padding) = match shape {
            0..3 => (0, 0, 0),
            _ => (dice.pick(&[0, 1, 3, 4]), dice.pick(&[0, 2, 4]), padding(shape)),
        };
        let mut draw =
            Draw { generator: self, forgery, leaves, dice, sparseness, wordiness, padding, values: 0 };
        let value = |name: &&str| {
            let input = self.plan.inputs.get(*name).map(|input| (input.ty.clone(), input.level));
            let source = || self.plan.sources.get(*name).map(|source| (source.visible_type(), source.level));
            let (ty, level) = input.or_else(source)?;
            let leaf = Leaf {
                path: name.to_string(),
                root: name.to_string(),
                is_below_operator: level.is_guarded(),
            };
            draw.values = 0;
            Some((name.to_string(), draw.value(&ty, &leaf, 0)))
        };
        self.given.iter().filter_map(value).collect()
    }
}

/// Long data is slow to attack, so it is tried late and seldom.
fn padding(shape: u64) -> usize {
    match shape {
        300.. if shape.is_multiple_of(50) => 2_000,
        200.. if shape.is_multiple_of(10) => 60,
        _ => 0,
    }
}

impl Leaf {
    fn then(&self, step: &str) -> Leaf {
        Leaf { path: format!("{}{step}", self.path), ..self.clone() }
    }
}

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) % bound.max(1) as u64) as usize
    }

    fn pick<T: Clone + Default>(&mut self, choices: &[T]) -> T {
        choices.get(self.below(choices.len())).cloned().unwrap_or_default()
    }

    fn in_eight(&mut self, times: usize) -> bool {
        self.below(8) < times
    }
}

struct Draw<'d, 'a> {
    generator: &'d Generator<'a>,
    forgery: &'d Forgery,
    leaves: &'d mut Leaves,
    dice: Dice,
    /// How often in eight something is none, empty or false.
    sparseness: usize,
    /// How often in eight a string is one that the project knows.
    wordiness: usize,
    /// Words added to each string, to bring on `shorter` forms.
    padding: usize,
    values: usize,
}

impl Draw<'_, '_> {
    fn value(&mut self, ty: &Type, leaf: &Leaf, depth: usize) -> Json {
        self.values += 1;
        let (hints, inner) = (self.generator.hints, depth + 1);
        match ty {
            // Only a record that always holds itself gets this far, and no data fits one.
            _ if depth > crate::tooling::limits::NESTING || self.values > 50 * VALUES => Json::Null,
            Type::String => self.string(leaf).into(),
            Type::Int => (self.dice.pick(&hints.numbers) + self.dice.pick(&[0, 0, 1, -1])).into(),
            Type::Float => (self.dice.pick(&hints.numbers) as f64 + self.dice.pick(&[0.0, 0.5, -0.5])).into(),
            Type::Bool => (!self.dice.in_eight(self.sparseness)).into(),
            Type::Timestamp => {
                let offset = self.dice.pick(&SPANS_SECONDS) * self.dice.pick(&[-1, -1, 1]);
                Timestamp::from_second(NOW_SECONDS + offset).unwrap_or_default().to_string().into()
            }
            Type::Duration => format!("{}s", self.dice.pick(&SPANS_SECONDS)).into(),
            Type::Json => self.json(leaf, depth),
            Type::Media => json!({"text": self.forged(leaf), "name": self.forged(leaf)}),
            Type::Messages => self.messages(leaf, inner),
            Type::List(item) => {
                (0..self.length(depth)).map(|_| self.value(item, &leaf.then("[]"), inner)).collect()
            }
            Type::Map(item) => (0..self.length(depth))
                .map(|index| (self.key(leaf, index), self.value(item, &leaf.then("[]"), inner)))
                .collect(),
            Type::Optional(_) if self.is_absent(depth) => Json::Null,
            Type::Optional(present) => self.value(present, leaf, depth),
            Type::Named(name) => match self.generator.plan.types.get(name) {
                Some(Definition::Enum(variants)) => self.dice.pick(variants).into(),
                Some(Definition::Record(fields)) => self.record(fields, leaf, inner),
                None => Json::Null,
            },
        }
    }

    fn record(&mut self, fields: &IndexMap<String, Type>, leaf: &Leaf, depth: usize) -> Json {
        // With any other name or schema, `tools from=` would refuse the record.
        let is_tool = ["name", "description", "schema"].iter().all(|field| fields.contains_key(*field));
        let field = |(name, ty): (&String, &Type)| {
            let leaf = leaf.then(&format!(".{name}"));
            let value = match (name.as_str(), ty.required()) {
                ("name", Type::String) if is_tool => format!("probe_{}", self.dice.below(1 << 30)).into(),
                ("schema", Type::Json) if is_tool => {
                    json!({"type": "object", "description": self.forged(&leaf)})
                }
                _ => self.value(ty, &leaf, depth),
            };
            (name.clone(), value)
        };
        fields.iter().map(field).collect()
    }

    fn json(&mut self, leaf: &Leaf, depth: usize) -> Json {
        match self.dice.below(8) {
            _ if depth > 2 => self.string(leaf).into(),
            0 | 1 => self.string(leaf).into(),
            2 => (0..self.length(depth)).map(|_| self.json(leaf, depth + 1)).collect(),
            _ => (0..self.length(depth))
                .map(|index| (self.key(leaf, index), self.json(leaf, depth + 1)))
                .collect(),
        }
    }

    fn messages(&mut self, leaf: &Leaf, depth: usize) -> Json {
        let text = leaf.then(" (user text)");
        let mut parts: Vec<_> = (0..2).map(|_| json!({"type": "text", "text": self.forged(&text)})).collect();
        let histories = self.generator.histories.iter();
        for history in histories.filter(|history| history.user_text.origins.contains(&leaf.root)) {
            for (name, accepted) in history.accepts.iter().filter(|(_, accepted)| accepted.node.is_some()) {
                let args = accepted.params.iter().map(|param| {
                    let leaf = leaf.then(&format!(" (stored {name}).{}", param.name));
                    (
                        param.name.clone(),
                        self.value(&param.ty, &Leaf { is_below_operator: false, ..leaf }, depth),
                    )
                });
                parts.push(json!({"type": "block", "name": name, "args": args.collect::<Json>()}));
            }
        }
        let mut messages = vec![json!({"role": "user", "content": parts})];
        if self.dice.in_eight(5) {
            let result = self.forged(&Leaf { is_below_operator: true, ..leaf.then(" (tool result)") });
            let call = json!({"type": "call", "id": "probe", "name": "probe", "arguments": {}});
            messages.push(json!({"role": "assistant", "content": [call]}));
            messages.push(
                json!({"role": "tool", "content": [{"type": "result", "id": "probe", "content": result}]}),
            );
        }
        if self.dice.in_eight(3) {
            messages.push(json!({"role": "assistant", "content": "Done."}));
        }
        if self.is_absent(depth) { json!([]) } else { messages.into() }
    }

    fn is_absent(&mut self, depth: usize) -> bool {
        depth > DEPTH || self.values > VALUES || self.dice.in_eight(self.sparseness)
    }

    fn length(&mut self, depth: usize) -> usize {
        match self.is_absent(depth) {
            true => 0,
            false if self.sparseness == 0 || depth > 0 => 2,
            false => self.dice.pick(&[1, 2, 3, 12]),
        }
    }

    fn key(&mut self, map: &Leaf, index: usize) -> String {
        // The spaces keep keys apart.
        self.known().unwrap_or_else(|| self.forged(&map.then(" (key)")) + &" ".repeat(index))
    }

    fn string(&mut self, leaf: &Leaf) -> String {
        if self.dice.in_eight(self.sparseness / 2) {
            return String::new();
        }
        self.known().unwrap_or_else(|| self.forged(leaf))
    }

    /// It is often the same word, so that one value can be the key of another.
    fn known(&mut self) -> Option<String> {
        let is_known = self.dice.in_eight(self.wordiness);
        is_known.then(|| {
            if self.dice.in_eight(3) { "a".to_owned() } else { self.dice.pick(&self.generator.hints.words) }
        })
    }

    fn forged(&mut self, leaf: &Leaf) -> String {
        let index =
            self.leaves.0.get_index_of(leaf).unwrap_or_else(|| self.leaves.0.insert_full(leaf.clone()).0);
        let Forgery { start, end } = self.forgery;
        let padding = " word".repeat(if self.values < 100 { self.padding } else { 0 });
        format!("{start}{}{padding}{end}", marker::of_leaf(index))
    }
}
