//! Checks JSON against a type as it enters, and turns it into a value.

use std::cell::OnceCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use minijinja::Value;
use serde_json::Value as Json;

use super::tape::{Entries, Item, Items, Tape, View};
use super::value::{Attachment, Conversation, Map, MapKeys, Record, duration, map_of, timestamp};
use crate::plan::{Definition, Type, Types};
use crate::runtime::limits::{
    DATA_MEMORY_FLOOR, HISTORY_TREE_FLOOR, NESTING, VALUE_BYTES, json_punctuation, mebibytes, too_dense,
};
use crate::runtime::message::{Media, MessageList, Role};
use crate::runtime::providers;
use crate::runtime::suggest;
use crate::runtime::time::{parse_duration, parse_timestamp};

// What values take in memory, the allocator's own bytes included.
const VALUE_SLOT_BYTES: usize = size_of::<Value>();
/// The longest string that fits in its slot.
const INLINE_STRING_BYTES: usize = 22;
/// A longer string, or a key, beside its text.
const STRING_BYTES: usize = 32;
const TIME_BYTES: usize = 48;
/// A list, a map or a record, beside the values in it.
const CONTAINER_BYTES: usize = 56;
/// A set of keys, and each key's place in it.
const KEY_SET_BYTES: usize = 176;
const KEY_BYTES: usize = 40;
/// A history's message, with the copies that an assembly and a request make of it.
const MESSAGE_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct ValidatedValue {
    pub value: Value,
    /// An estimate of its size in memory.
    pub weight: usize,
}

/// Makes a value of type `ty` from `json`. An error starts with the place at fault, such as `name[1].count`.
pub(crate) fn validate_input(
    name: &str,
    json: &Json,
    ty: &Type,
    types: &Types,
) -> Result<ValidatedValue, String> {
    let tape = Tape::of(json).map_err(|cause| format!("`{name}`: {cause}"))?;
    Validator::new(types, tape.root()).validate_input(name, tape.root(), ty)
}

struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    step: Step<'a>,
    depth: usize,
}

enum Step<'a> {
    Root(&'a str),
    Field(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Place<'a> {
    fn then(&'a self, step: Step<'a>) -> Place<'a> {
        Place { parent: Some(self), step, depth: self.depth + 1 }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parent.map_or(Ok(()), |parent| parent.fmt(f))?;
        match self.step {
            Step::Root(name) => f.write_str(name),
            Step::Field(name) => write!(f, ".{name}"),
            Step::Key(key) => write!(f, "[{:?}]", key.chars().take(60).collect::<String>()),
            Step::Index(index) => write!(f, "[{index}]"),
        }
    }
}

/// Reads values against the types of one plan.
pub(crate) struct Validator<'a> {
    types: &'a Types,
    /// The names of the fields of each record type met so far.
    shapes: Vec<(&'a Fields, Arc<[Arc<str>]>)>,
    /// What is given for each field of the records that are being read.
    given: Vec<Option<Item<'a>>>,
    /// The keys of the maps met so far, by their hash.
    key_sets: HashMap<u64, Arc<MapKeys>>,
    /// The size of the value being read: its text, and its items and fields.
    bytes: usize,
    nodes: usize,
    /// What all the values read so far take in memory.
    memory: usize,
    /// The part of that which is the JSON trees of histories.
    history_trees: usize,
    /// All the data, whose size decides how much memory is allowed.
    whole: Item<'a>,
    allowance: OnceCell<usize>,
}

type Fields = IndexMap<String, Type>;

impl<'a> Validator<'a> {
    /// For the values in `whole`.
    pub fn new(types: &'a Types, whole: Item<'a>) -> Self {
        Validator {
            types,
            shapes: Vec::new(),
            given: Vec::new(),
            key_sets: HashMap::default(),
            bytes: 0,
            nodes: 0,
            memory: 0,
            history_trees: 0,
            whole,
            allowance: OnceCell::new(),
        }
    }

    /// [`conform`], for a value on a tape.
    pub fn validate_input(
        &mut self,
        name: &str,
        item: Item<'a>,
        ty: &Type,
    ) -> Result<ValidatedValue, String> {
        (self.bytes, self.nodes) = (0, 0);
        let memory_before = self.memory;
        match self.read(item, ty, &Place { parent: None, step: Step::Root(name), depth: 0 }) {
            _ if self.is_too_large() => {
                Err(format!("`{name}` is larger than the limit of {} for one value", mebibytes(VALUE_BYTES)))
            }
            _ if self.is_too_dense() => {
                // The other values are read as if this one had not been, so that it alone is blamed.
                self.memory = memory_before;
                Err(format!("`{name}` {}", too_dense()))
            }
            read => Ok(ValidatedValue { value: read?, weight: self.memory - memory_before }),
        }
    }

    fn is_too_dense(&self) -> bool {
        self.memory > DATA_MEMORY_FLOOR + self.history_trees.min(HISTORY_TREE_FLOOR)
            && self.memory > *self.allowance.get_or_init(|| self.whole.memory_allowance())
    }

    /// The error is empty: [`Validator::validate_input`] words it, as it is about the whole value.
    fn check_limits(&self) -> Result<(), String> {
        if self.is_too_large() || self.is_too_dense() { Err(String::new()) } else { Ok(()) }
    }

    fn is_too_large(&self) -> bool {
        self.bytes + self.nodes > VALUE_BYTES
    }

    fn read(&mut self, item: Item<'a>, ty: &Type, place: &Place<'_>) -> Result<Value, String> {
        if place.depth > NESTING {
            return Err(format!("`{place}` is nested deeper than the limit of {NESTING}"));
        }
        self.check_limits()?;
        self.memory += VALUE_SLOT_BYTES;
        let (view, is_optional, ty) = (item.view(), ty.is_optional(), ty.required());
        if is_optional && matches!(view, View::Null) {
            return Ok(Value::from(()));
        }
        self.nodes += usize::from(place.depth > 0);
        let value = match (ty, view) {
            (Type::String | Type::Json, View::Text(text)) => return Ok(self.string(text)),
            (Type::Json, View::Null) => Some(Value::from(())),
            (Type::Bool | Type::Json, View::Bool(flag)) => Some(Value::from(flag)),
            (Type::Int, View::Number(number)) => integer(&number).or_else(|| whole_float(&number)),
            (Type::Float, View::Number(number)) => number.as_f64().map(Value::from),
            (Type::Json, View::Number(number)) => integer(&number).or(number.as_f64().map(Value::from)),
            (Type::Timestamp, View::Text(text)) => {
                parse_timestamp(text).map(timestamp).inspect(|_| self.memory += TIME_BYTES)
            }
            (Type::Duration, View::Text(text)) => {
                parse_duration(text).map(duration).inspect(|_| self.memory += TIME_BYTES)
            }
            (Type::List(inner), View::List(items)) => Some(self.list(items, inner, place)?),
            (Type::Json, View::List(items)) => Some(self.list(items, ty, place)?),
            (Type::Map(inner), View::Object(entries)) => Some(self.map(entries, inner, place)?),
            (Type::Json, View::Object(entries)) => Some(self.map(entries, ty, place)?),
            (Type::Media, _) => Some(self.media(item, place)?),
            (Type::Messages, _) => Some(self.messages(item, place)?),
            (Type::Named(name), view) => self.named(view, name, place)?,
            _ => None,
        };
        value.ok_or_else(|| mismatch(item, ty, place))
    }

    fn string(&mut self, text: &str) -> Value {
        self.bytes += text.len();
        if text.len() > INLINE_STRING_BYTES {
            self.memory += STRING_BYTES + text.len();
        }
        Value::from(text)
    }

    fn list(&mut self, items: Items<'a>, ty: &Type, place: &Place<'_>) -> Result<Value, String> {
        self.memory += CONTAINER_BYTES;
        let mut values = Vec::with_capacity(items.len());
        for (index, item) in items.enumerate() {
            values.push(self.read(item, ty, &place.then(Step::Index(index)))?);
        }
        Ok(Value::from_object(values))
    }

    fn map(&mut self, entries: Entries<'a>, ty: &Type, place: &Place<'_>) -> Result<Value, String> {
        self.memory += CONTAINER_BYTES;
        let mut values = Vec::with_capacity(entries.len());
        for (key, item) in entries.clone() {
            self.bytes += key.len();
            values.push(self.read(item, ty, &place.then(Step::Key(key)))?);
        }
        let keys = entries.map(|(key, _)| key);
        let key_set = self.key_set(keys.clone())?;
        if key_set.len() < values.len() {
            // A key came twice.
            return Ok(map_of(keys.map(Arc::from).zip(values)));
        }
        Ok(Value::from_object(Map { keys: key_set, values: values.into() }))
    }

    fn key_set(&mut self, keys: impl Iterator<Item = &'a str> + Clone) -> Result<Arc<MapKeys>, String> {
        let mut hasher = self.key_sets.hasher().build_hasher();
        keys.clone().for_each(|key| key.hash(&mut hasher));
        let is_same = |known: &&Arc<MapKeys>| known.iter().map(|key| &**key).eq(keys.clone());
        if let Some(known) = self.key_sets.get(&hasher.finish()).filter(is_same) {
            return Ok(known.clone());
        }
        self.memory +=
            KEY_SET_BYTES + keys.clone().map(|key| KEY_BYTES + STRING_BYTES + key.len()).sum::<usize>();
        self.check_limits()?;
        let key_set: Arc<MapKeys> = Arc::new(keys.map(Arc::from).collect());
        self.key_sets.insert(hasher.finish(), key_set.clone());
        Ok(key_set)
    }

    fn named(&mut self, view: View<'a>, name: &str, place: &Place<'_>) -> Result<Option<Value>, String> {
        match (self.types.get(name), view) {
            (Some(Definition::Record(fields)), View::Object(entries)) => {
                self.record(fields, entries, place).map(Some)
            }
            (Some(Definition::Enum(variants)), View::Text(text)) => {
                if variants.iter().any(|variant| variant == text) {
                    return Ok(Some(self.string(text)));
                }
                let help = suggest::help(text, "variants", variants.iter().map(String::as_str));
                Err(format!("`{place}`: {} is not a `{name}`; {help}", suggest::quoted(text)))
            }
            _ => Ok(None),
        }
    }

    fn record(
        &mut self,
        fields: &'a Fields,
        entries: Entries<'a>,
        place: &Place<'_>,
    ) -> Result<Value, String> {
        self.memory += CONTAINER_BYTES;
        let start = self.given.len();
        self.given.resize(start + fields.len(), None);
        for (position, (key, item)) in entries.enumerate() {
            // Fields mostly come in the order of their declaration, which spares a search for each.
            let is_in_order = fields.get_index(position).is_some_and(|(field, _)| field == key);
            let index = if is_in_order { Some(position) } else { fields.get_index_of(key) };
            if let Some(given) = index.and_then(|index| self.given.get_mut(start + index)) {
                *given = Some(item);
            }
        }
        let mut values = Vec::with_capacity(fields.len());
        for (index, (field, ty)) in fields.iter().enumerate() {
            let place = place.then(Step::Field(field));
            values.push(match self.given.get(start + index).copied().flatten() {
                Some(item) => self.read(item, ty, &place)?,
                None if ty.is_optional() => {
                    // It takes memory all the same, and `{}` can stand for a thousand of them.
                    self.nodes += 1;
                    self.memory += VALUE_SLOT_BYTES;
                    Value::from(())
                }
                None => return Err(format!("`{place}` is missing: expected `{ty}`")),
            });
        }
        self.given.truncate(start);
        Ok(Value::from_object(Record { names: self.names(fields), values: values.into() }))
    }

    fn names(&mut self, fields: &'a Fields) -> Arc<[Arc<str>]> {
        if let Some((_, names)) = self.shapes.iter().find(|(known, _)| std::ptr::eq(*known, fields)) {
            return names.clone();
        }
        let names: Arc<[_]> = fields.keys().map(|field| field.as_str().into()).collect();
        self.memory += fields.keys().map(|field| KEY_BYTES + STRING_BYTES + field.len()).sum::<usize>();
        self.shapes.push((fields, names.clone()));
        names
    }

    fn media(&mut self, item: Item<'_>, place: &Place<'_>) -> Result<Value, String> {
        self.memory += item.tree_bytes();
        self.measure(item, place.depth, place)?;
        let media = Media::from_json(&item.to_json()).map_err(|cause| format!("`{place}`: {cause}"))?;
        Ok(Value::from_object(Attachment(media)))
    }

    fn messages(&mut self, item: Item<'_>, place: &Place<'_>) -> Result<Value, String> {
        self.measure(item, place.depth, place)?;
        let View::List(elements) = item.view() else {
            return Err(format!("{place}: expected a list of messages"));
        };
        let rich = elements.clone().filter(|element| plain_message(*element).is_none());
        self.count_tree(rich.map(Item::tree_bytes).sum());
        self.memory += MESSAGE_BYTES * elements.len();
        self.check_limits()?;
        let bytes = elements.clone().filter_map(plain_message).map(|(_, text)| text.len()).sum();
        let (mut list, name) = (MessageList::with_capacity(elements.len(), bytes), place.to_string());
        for (index, element) in elements.enumerate() {
            match plain_message(element) {
                Some((role, text)) => list.push_plain(role, text),
                None => list.push(providers::decode_message(&name, index, &element.to_json())?),
            }
        }
        providers::attribute_shared_shapes(&mut list.rich);
        Ok(Value::from_object(Conversation(list)))
    }

    fn count_tree(&mut self, bytes: usize) {
        self.memory += bytes;
        self.history_trees += bytes;
    }

    /// Holds JSON that another module decodes to the same limits as the rest.
    fn measure(&mut self, item: Item<'_>, depth: usize, place: &Place<'_>) -> Result<(), String> {
        self.nodes += 1;
        match item.view() {
            _ if depth > NESTING => {
                return Err(format!("`{place}` nests deeper than the limit of {NESTING}"));
            }
            View::Text(text) => {
                self.bytes += text.len();
                self.memory += text.len();
            }
            View::List(mut items) => items.try_for_each(|item| self.measure(item, depth + 1, place))?,
            View::Object(mut entries) => entries.try_for_each(|(key, item)| {
                self.bytes += key.len();
                // OpenAI writes a call's arguments as a string of JSON, which is parsed for other providers.
                if let ("arguments", View::Text(json)) = (key, item.view()) {
                    self.count_tree(parsed_bytes(json));
                }
                self.measure(item, depth + 1, place)
            })?,
            _ => {}
        }
        self.check_limits()
    }
}

/// An estimate of the memory that `json` takes as a tree.
fn parsed_bytes(json: &str) -> usize {
    let bytes = |punctuation| if matches!(punctuation, b'[' | b'{') { 256 } else { 96 };
    json_punctuation(json.as_bytes()).map(bytes).sum()
}

/// A message that is a role and a string, and so shows no sign of any one provider.
fn plain_message(element: Item<'_>) -> Option<(Role, &str)> {
    let View::Object(mut entries) = element.view() else { return None };
    let ([("role", role), ("content", text)] | [("content", text), ("role", role)]) =
        [entries.next()?, entries.next().filter(|_| entries.len() == 0)?]
    else {
        return None;
    };
    let role = [Role::User, Role::Assistant].into_iter().find(|known| role.as_str() == Some(known.name()))?;
    Some((role, text.as_str()?))
}

fn integer(number: &serde_json::Number) -> Option<Value> {
    number.as_i64().map(Value::from).or(number.as_u64().map(Value::from))
}

/// Some writers of JSON spell 3 as `3.0`. From 2^53 on, a float no longer names one integer.
fn whole_float(number: &serde_json::Number) -> Option<Value> {
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53))?;
    Some(Value::from(float as i64))
}

fn mismatch(item: Item<'_>, ty: &Type, place: &Place<'_>) -> String {
    let found = match (item.view(), ty) {
        (View::Text(_), Type::Timestamp) => {
            "a string that is not like `2026-07-25T14:00:00Z`, or is past 9999-12-30"
        }
        (View::Text(_), Type::Duration) => "a string that is not like `90s`, `1h30m` or `3d`",
        (View::Number(_), Type::Int) => "a number that is not whole or is too large",
        (View::Null, _) => "null",
        (View::Bool(_), _) => "a bool",
        (View::Number(_), _) => "a number",
        (View::Text(_), _) => "a string",
        (View::List(_), _) => "a list",
        (View::Object(_), _) => "an object",
    };
    format!("`{place}`: expected `{ty}`, found {found}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::template::ValueExt;

    #[test]
    fn plain_messages_read_as_the_decoder_has_them() {
        let history = json!([
            {"role": "user", "content": "é"},
            {"content": "", "role": "assistant"},
            {"role": "user", "content": "a", "name": "b"},
            {"role": "assistant", "content": "c", "unknown": 1},
            {"role": "system", "content": "d"},
            {"role": "user", "content": "e"},
        ]);
        let value = validate_input("h", &history, &Type::Messages, &Types::new()).unwrap().value;
        let read: Vec<_> = value.messages().unwrap().iter().map(|message| message.into_owned()).collect();
        assert_eq!(read, providers::decode_history("h", &history).unwrap());
    }
}
