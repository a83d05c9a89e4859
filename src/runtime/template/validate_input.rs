//! Checks incoming JSON against a type, and turns it into a value.

use std::cell::OnceCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use minijinja::Value;
use serde_json::Value as Json;
use smallvec::SmallVec;

use super::read_history::{DecodeCache, plain_message, read_history};
use super::tape::{JsonView, Tape, TapeEntries, TapeItems, TapeValue};
use super::value::{Attachment, HistoryValue, MapKeys, MapValue, RecordValue, duration, timestamp};
use crate::plan::{Definition, Type, Types};
use crate::runtime::limits::{
    DATA_MEMORY_FLOOR, HISTORY_BYTES, HISTORY_TREE_FLOOR, NESTING, VALUE_BYTES, json_punctuation, mebibytes,
    too_dense,
};
use crate::runtime::message::Media;
use crate::runtime::suggest;
use crate::runtime::time::{lacks_offset, parse_duration, parse_timestamp};
use crate::runtime::wording;

// The sizes of values in memory, the allocator's own bytes included.
const VALUE_SLOT_BYTES: usize = size_of::<Value>();
/// The longest string that fits in its slot.
const INLINE_STRING_BYTES: usize = 22;
/// The overhead of a longer string, or of a key.
const STRING_BYTES: usize = 32;
const TIME_BYTES: usize = 48;
/// The overhead of a list, a map or a record.
const CONTAINER_BYTES: usize = 56;
/// The overhead of a set of keys, and of each key in the set.
const KEY_SET_BYTES: usize = 176;
const KEY_BYTES: usize = 40;
/// A history's message, with the copies that an assembly and a request make of it.
const MESSAGE_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct ValidatedValue {
    pub value: Value,
    /// An estimate of the value's size in memory.
    pub weight: usize,
}

/// Makes a value of type `ty` from `json`. An error starts with the path at fault, such as `name[1].count`.
pub(crate) fn validate_input(
    name: &str,
    json: &Json,
    ty: &Type,
    types: &Types,
) -> Result<ValidatedValue, String> {
    let tape = Tape::of(json).map_err(|cause| format!("`{name}`: {cause}"))?;
    Validator::new(types, tape.root()).validate_input(name, tape.root(), ty)
}

/// The path to a part of an input, as a linked list on the stack.
struct InputPath<'a> {
    parent: Option<&'a InputPath<'a>>,
    step: PathStep<'a>,
    depth: usize,
}

enum PathStep<'a> {
    Root(&'a str),
    Field(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> InputPath<'a> {
    fn child(&'a self, step: PathStep<'a>) -> InputPath<'a> {
        InputPath { parent: Some(self), step, depth: self.depth + 1 }
    }
}

impl fmt::Display for InputPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parent.map_or(Ok(()), |parent| parent.fmt(f))?;
        match self.step {
            PathStep::Root(name) => f.write_str(name),
            PathStep::Field(name) => write!(f, ".{name}"),
            PathStep::Key(key) => write!(f, "[{:?}]", key.chars().take(60).collect::<String>()),
            PathStep::Index(index) => write!(f, "[{index}]"),
        }
    }
}

/// Reads values against the types of one plan.
pub(crate) struct Validator<'a> {
    types: &'a Types,
    decoded: Option<&'a DecodeCache>,
    /// The names of the fields of each record type met so far.
    record_names: Vec<(&'a Fields, Arc<[Arc<str>]>)>,
    /// The keys of the maps met so far, by their hash.
    key_sets: HashMap<u64, Arc<MapKeys>>,
    /// The size of the value being read: its text, and its items and fields.
    bytes: usize,
    nodes: usize,
    /// The text of the value's histories, which is not among `bytes`, as it has a limit of its own.
    history_bytes: usize,
    /// The memory taken by all the values read so far.
    memory: usize,
    /// The share of `memory` taken by the JSON trees of histories.
    history_trees: usize,
    /// All the data, whose size decides how much memory is allowed.
    root: TapeValue<'a>,
    allowance: OnceCell<usize>,
}

type Fields = IndexMap<String, Type>;

impl<'a> Validator<'a> {
    pub fn new(types: &'a Types, root: TapeValue<'a>) -> Self {
        Validator {
            types,
            decoded: None,
            record_names: Vec::new(),
            key_sets: HashMap::default(),
            bytes: 0,
            nodes: 0,
            history_bytes: 0,
            memory: 0,
            history_trees: 0,
            root,
            allowance: OnceCell::new(),
        }
    }

    /// The same, with a cache for the messages of histories.
    pub fn with_cache(self, decoded: &'a DecodeCache) -> Self {
        Validator { decoded: Some(decoded), ..self }
    }

    /// Like the function [`validate_input`], for a value on a tape.
    pub fn validate_input(
        &mut self,
        name: &str,
        item: TapeValue<'a>,
        ty: &Type,
    ) -> Result<ValidatedValue, String> {
        self.bytes = 0;
        self.nodes = 0;
        self.history_bytes = 0;
        let memory_before = self.memory;
        let mut root = Vec::with_capacity(1);
        let path = InputPath { parent: None, step: PathStep::Root(name), depth: 0 };
        match self.read_into(&mut root, item, ty, &path) {
            _ if self.history_bytes > HISTORY_BYTES => Err(format!(
                "`{name}` is larger than the limit of {} for a history",
                mebibytes(HISTORY_BYTES)
            )),
            _ if self.is_too_large() => {
                Err(format!("`{name}` is larger than the limit of {} for one value", mebibytes(VALUE_BYTES)))
            }
            _ if self.is_too_dense() => {
                // The other values are read as if this one had not been, so that it alone is blamed.
                self.memory = memory_before;
                Err(format!("`{name}` {}", too_dense()))
            }
            read => read
                .map(|()| ValidatedValue { value: root.swap_remove(0), weight: self.memory - memory_before }),
        }
    }

    fn is_too_dense(&self) -> bool {
        self.memory > DATA_MEMORY_FLOOR + self.history_trees.min(HISTORY_TREE_FLOOR)
            && self.memory > *self.allowance.get_or_init(|| self.root.memory_allowance())
    }

    /// Fails with an empty message. [`Validator::validate_input`] writes the real one, which names the whole value.
    #[inline]
    fn check_limits(&self) -> Result<(), String> {
        if self.is_too_large() || self.is_too_dense() { Err(String::new()) } else { Ok(()) }
    }

    fn is_too_large(&self) -> bool {
        self.bytes + self.nodes > VALUE_BYTES || self.history_bytes > HISTORY_BYTES
    }

    /// Appends the value of `item` to `values`. Strings and records are most of any data, so they are read inline.
    #[inline(always)]
    fn read_into(
        &mut self,
        values: &mut Vec<Value>,
        item: TapeValue<'a>,
        ty: &Type,
        path: &InputPath<'_>,
    ) -> Result<(), String> {
        if path.depth > NESTING {
            return Err(format!("`{path}` is nested deeper than the limit of {NESTING}"));
        }
        self.check_limits()?;
        self.memory += VALUE_SLOT_BYTES;
        if ty.is_optional() && item.is_null() {
            values.push(Value::from(()));
            return Ok(());
        }
        self.nodes += usize::from(path.depth > 0);
        match (ty.required(), item.view()) {
            (Type::String | Type::Json, JsonView::Text(text)) => values.push(self.string(text)),
            (Type::Named(name), JsonView::Object(entries))
                if let Some(Definition::Record(fields)) = self.types.get(name) =>
            {
                let record = self.record(fields, entries, path)?;
                values.push(Value::from_object(record));
            }
            (ty, _) => values.push(self.read_other(item, ty, path)?),
        }
        Ok(())
    }

    fn read_other(&mut self, item: TapeValue<'a>, ty: &Type, path: &InputPath<'_>) -> Result<Value, String> {
        let value = match (ty, item.view()) {
            (Type::Json, JsonView::Null) => Some(Value::from(())),
            (Type::Bool | Type::Json, JsonView::Bool(flag)) => Some(Value::from(flag)),
            (Type::Int, JsonView::Number(number)) => integer(&number).or_else(|| whole_float(&number)),
            (Type::Float, JsonView::Number(number)) => number.as_f64().map(Value::from),
            (Type::Json, JsonView::Number(_)) if let Some(digits) = item.as_long_integer() => {
                // A template's integers have 128 bits. A longer one keeps its digits as a string.
                Some(digits.parse::<i128>().map_or_else(|_| self.string(digits), Value::from))
            }
            (Type::Json, JsonView::Number(number)) => integer(&number).or(number.as_f64().map(Value::from)),
            (Type::Timestamp, JsonView::Text(text)) => {
                parse_timestamp(text).map(timestamp).inspect(|_| self.memory += TIME_BYTES)
            }
            (Type::Duration, JsonView::Text(text)) => {
                parse_duration(text).map(duration).inspect(|_| self.memory += TIME_BYTES)
            }
            (Type::List(inner), JsonView::List(items)) => Some(self.list(items, inner, path)?),
            (Type::Json, JsonView::List(items)) => Some(self.list(items, ty, path)?),
            (Type::Map(inner), JsonView::Object(entries)) => Some(self.map(entries, inner, path)?),
            (Type::Json, JsonView::Object(entries)) => Some(self.map(entries, ty, path)?),
            (Type::Media, _) => Some(self.media(item, path)?),
            (Type::Messages, _) => Some(self.messages(item, path)?),
            (Type::Named(name), JsonView::Text(text)) => self.variant(text, name, path)?,
            _ => None,
        };
        value.ok_or_else(|| mismatch(item, ty, path))
    }

    #[inline]
    fn string(&mut self, text: &str) -> Value {
        self.bytes += text.len();
        if text.len() > INLINE_STRING_BYTES {
            self.memory += STRING_BYTES + text.len();
        }
        Value::from(text)
    }

    fn list(&mut self, items: TapeItems<'a>, ty: &Type, path: &InputPath<'_>) -> Result<Value, String> {
        self.memory += CONTAINER_BYTES;
        let mut values = Vec::with_capacity(items.len());
        for (index, item) in items.enumerate() {
            self.read_into(&mut values, item, ty, &path.child(PathStep::Index(index)))?;
        }
        Ok(Value::from_object(values))
    }

    fn map(&mut self, entries: TapeEntries<'a>, ty: &Type, path: &InputPath<'_>) -> Result<Value, String> {
        self.memory += CONTAINER_BYTES;
        let keys = self.key_set(entries.clone().map(|(key, _)| key))?;
        // Of a repeated key, only the last value is read.
        let last: Option<IndexMap<_, _>> = (keys.len() < entries.len()).then(|| entries.clone().collect());
        let unrepeated = last.is_none().then_some(entries);
        let mut values = Vec::with_capacity(keys.len());
        for (key, item) in unrepeated.into_iter().flatten().chain(last.into_iter().flatten()) {
            self.bytes += key.len();
            self.read_into(&mut values, item, ty, &path.child(PathStep::Key(key)))?;
        }
        Ok(Value::from_object(MapValue { keys, values: values.into() }))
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

    fn variant(&mut self, text: &str, name: &str, path: &InputPath<'_>) -> Result<Option<Value>, String> {
        let Some(Definition::Enum(variants)) = self.types.get(name) else { return Ok(None) };
        if variants.iter().any(|variant| variant == text) {
            return Ok(Some(self.string(text)));
        }
        let help = suggest::help(text, "variants", variants.iter().map(String::as_str));
        Err(format!("`{path}`: {} is not a `{name}`; {help}", wording::quoted(text)))
    }

    fn record(
        &mut self,
        fields: &'a Fields,
        entries: TapeEntries<'a>,
        path: &InputPath<'_>,
    ) -> Result<RecordValue, String> {
        self.memory += CONTAINER_BYTES;
        let mut items = SmallVec::<[_; 8]>::from_elem(None, fields.len());
        for (position, (key, item)) in entries.enumerate() {
            // Fields mostly come in the order of their declaration, which spares a search for each.
            let is_in_order = fields.get_index(position).is_some_and(|(field, _)| field == key);
            let index = if is_in_order { Some(position) } else { fields.get_index_of(key) };
            if let Some(slot) = index.and_then(|index| items.get_mut(index)) {
                *slot = Some(item);
            }
        }
        let mut values = Vec::with_capacity(fields.len());
        for ((field, ty), item) in fields.iter().zip(&items) {
            let path = path.child(PathStep::Field(field));
            match item {
                Some(item) => self.read_into(&mut values, *item, ty, &path)?,
                None if ty.is_optional() => {
                    // An absent field takes memory too, and `{}` can stand for a thousand of them.
                    self.nodes += 1;
                    self.memory += VALUE_SLOT_BYTES;
                    values.push(Value::from(()));
                }
                None => return Err(format!("`{path}` is missing: expected `{ty}`")),
            }
        }
        Ok(RecordValue { names: self.field_names(fields), values: values.into() })
    }

    fn field_names(&mut self, fields: &'a Fields) -> Arc<[Arc<str>]> {
        if let Some((_, names)) = self.record_names.iter().find(|(known, _)| std::ptr::eq(*known, fields)) {
            return names.clone();
        }
        let names: Arc<[_]> = fields.keys().map(|field| field.as_str().into()).collect();
        self.memory += fields.keys().map(|field| KEY_BYTES + STRING_BYTES + field.len()).sum::<usize>();
        self.record_names.push((fields, names.clone()));
        names
    }

    fn media(&mut self, item: TapeValue<'_>, path: &InputPath<'_>) -> Result<Value, String> {
        self.memory += item.tree_bytes();
        self.bytes += self.measure(item, path.depth, path)?;
        self.check_limits()?;
        let media = Media::from_json(&item.to_json()).map_err(|cause| format!("`{path}`: {cause}"))?;
        Ok(Value::from_object(Attachment(media)))
    }

    fn messages(&mut self, item: TapeValue<'_>, path: &InputPath<'_>) -> Result<Value, String> {
        self.history_bytes += self.measure(item, path.depth, path)?;
        let JsonView::List(elements) = item.view() else {
            return Err(format!("{path}: expected a list of messages"));
        };
        let rich = elements.clone().filter(|element| plain_message(*element).is_none());
        self.count_tree(rich.map(TapeValue::tree_bytes).sum());
        self.memory += MESSAGE_BYTES * elements.len();
        self.check_limits()?;
        let list = read_history(&path.to_string(), elements, self.decoded)?;
        Ok(Value::from_object(HistoryValue(list)))
    }

    fn count_tree(&mut self, bytes: usize) {
        self.memory += bytes;
        self.history_trees += bytes;
    }

    /// Applies the limits on items and depth to JSON that another module will decode. Returns the bytes of its text.
    fn measure(&mut self, item: TapeValue<'_>, depth: usize, path: &InputPath<'_>) -> Result<usize, String> {
        self.nodes += 1;
        let mut bytes = 0;
        match item.view() {
            _ if depth > NESTING => {
                return Err(format!("`{path}` nests deeper than the limit of {NESTING}"));
            }
            JsonView::Text(text) => {
                bytes = text.len();
                self.memory += bytes;
            }
            JsonView::List(items) => {
                for item in items {
                    bytes += self.measure(item, depth + 1, path)?;
                }
            }
            JsonView::Object(entries) => {
                for (key, item) in entries {
                    // OpenAI writes a call's arguments as a string of JSON, which is parsed for other providers.
                    if let ("arguments" | "input" | "args", JsonView::Text(json)) = (key, item.view()) {
                        self.count_tree(parsed_bytes(json));
                    }
                    bytes += key.len() + self.measure(item, depth + 1, path)?;
                }
            }
            _ => {}
        }
        self.check_limits().and(Ok(bytes))
    }
}

/// An estimate of the memory that `json` takes as a tree.
fn parsed_bytes(json: &str) -> usize {
    let bytes = |punctuation| if matches!(punctuation, b'[' | b'{') { 256 } else { 96 };
    json_punctuation(json.as_bytes()).map(bytes).sum()
}

fn integer(number: &serde_json::Number) -> Option<Value> {
    number.as_i64().map(Value::from).or(number.as_u64().map(Value::from))
}

/// Some writers of JSON spell 3 as `3.0`. From 2^53 on, a float no longer names one integer.
fn whole_float(number: &serde_json::Number) -> Option<Value> {
    let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2f64.powi(53))?;
    Some(Value::from(float as i64))
}

fn mismatch(item: TapeValue<'_>, ty: &Type, path: &InputPath<'_>) -> String {
    let found = match (item.view(), ty) {
        (JsonView::Text(text), Type::Timestamp) if lacks_offset(text) => {
            "a time with no offset, which names no one instant; end it with `Z` or the like of `+02:00`"
        }
        (JsonView::Text(_), Type::Timestamp) => {
            "a string that is not like `2026-07-25T14:00:00Z`, or is past 9999-12-30"
        }
        (JsonView::Text(_), Type::Duration) => "a string that is not like `90s`, `1h30m` or `3d`",
        (JsonView::Number(_), Type::Int) => "a number that is not whole or is too large",
        (JsonView::Null, _) => "null",
        (JsonView::Bool(_), _) => "a bool",
        (JsonView::Number(_), _) => "a number",
        (JsonView::Text(_), _) => "a string",
        (JsonView::List(_), _) => "a list",
        (JsonView::Object(_), _) => "an object",
    };
    format!("`{path}`: expected `{ty}`, found {found}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::providers;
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
