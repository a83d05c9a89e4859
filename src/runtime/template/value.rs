//! The types of our language that minijinja lacks, as minijinja objects.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jiff::{SignedDuration, Timestamp};
use minijinja::Value;
use minijinja::value::{DynObject, Enumerator, Object, ObjectExt, ObjectRepr, ValueKind};

use crate::runtime::error::Error;
use crate::runtime::message::{Media, Message, MessageList, Role};
use crate::runtime::time::format_duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimeValue {
    Timestamp(Timestamp),
    Duration(SignedDuration),
}

impl Object for TimeValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        **self != TimeValue::Duration(SignedDuration::ZERO)
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        other.downcast_ref::<TimeValue>().map(|other| (**self).cmp(other))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match **self {
            TimeValue::Timestamp(at) => write!(f, "{at}"),
            TimeValue::Duration(span) => f.write_str(&format_duration(span)),
        }
    }
}

/// A record's fields, in the order of their declaration. Records of one type share their names.
#[derive(Debug)]
pub(super) struct RecordValue {
    pub names: Arc<[Arc<str>]>,
    pub values: Box<[Value]>,
}

impl RecordValue {
    #[inline]
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.values.get(self.names.iter().position(|name| **name == *field)?)
    }
}

impl Object for RecordValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.names.iter().cloned().map(Value::from).collect())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }
}

/// A map's entries, in order. The objects in a JSON list mostly have the same keys, and then share them.
#[derive(Debug)]
pub(super) struct MapValue {
    pub keys: Arc<MapKeys>,
    pub values: Box<[Value]>,
}

pub(super) type MapKeys = IndexSet<Arc<str>>;

impl Object for MapValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.values.get(self.keys.get_index_of(key)?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_key_value_enumerator(|map| {
            Box::new(map.keys.iter().cloned().map(Value::from).zip(map.values.iter().cloned()))
        })
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.values.len())
    }
}

/// A value of the type `media`.
#[derive(Debug)]
pub(super) struct Attachment(pub Media);

impl Object for Attachment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// A history, which templates see as a list of `{role, text}` with a `last_role`.
#[derive(Debug)]
pub(super) struct HistoryValue(pub MessageList);

fn role_of(message: &Message) -> Value {
    Value::from(if message.has_tool_result() { Role::Tool } else { message.role }.name())
}

impl Object for HistoryValue {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if key.as_str() == Some("last_role") {
            return Some(self.0.skeletons().next_back().map_or(Value::from(()), role_of));
        }
        let message = self.0.get(key.as_usize()?)?;
        let names = Arc::new(["role".into(), "text".into()]);
        let values = Box::new([role_of(&message), Value::from(message.readable_text())]);
        Some(Value::from_object(RecordValue { names, values }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.len())
    }
}

pub(super) fn timestamp(at: Timestamp) -> Value {
    Value::from_object(TimeValue::Timestamp(at))
}

/// The run's time, as the value that templates read as `now`.
pub(crate) fn timestamp_of(now: std::time::SystemTime) -> Result<Value, Error> {
    let unusable = |error| Error::data(format!("the run's time is unusable: {error}"));
    Timestamp::try_from(now).map(timestamp).map_err(unusable)
}

pub(super) fn duration(span: SignedDuration) -> Value {
    Value::from_object(TimeValue::Duration(span))
}

/// A map that keeps the order of `entries`.
pub(crate) fn map_of(entries: impl IntoIterator<Item = (Arc<str>, Value)>) -> Value {
    let (keys, values): (MapKeys, Vec<_>) =
        entries.into_iter().collect::<IndexMap<_, _>>().into_iter().unzip();
    Value::from_object(MapValue { keys: Arc::new(keys), values: values.into() })
}

/// A copy of `value` whose field at `path` is none. In a list, the path applies to each item.
pub(crate) fn without_field(value: &Value, path: &[String]) -> Value {
    let Some((field, rest)) = path.split_first() else { return Value::from(()) };
    let strip = |(name, value): (&Arc<str>, &Value)| {
        if **name == **field { without_field(value, rest) } else { value.clone() }
    };
    if let Some(RecordValue { names, values }) = value.downcast_object_ref() {
        let values = names.iter().zip(values).map(strip).collect();
        Value::from_object(RecordValue { names: names.clone(), values })
    } else if let Some(MapValue { keys, values }) = value.downcast_object_ref() {
        let values = keys.iter().zip(values).map(strip).collect();
        Value::from_object(MapValue { keys: keys.clone(), values })
    } else if let Some(items) = value.list() {
        items.iter().map(|item| without_field(item, path)).collect::<Vec<_>>().into()
    } else {
        value.clone()
    }
}

/// Reads values as the types of our language.
pub(crate) trait ValueExt {
    /// The printed text of a scalar. None, containers and numbers that are not finite have no text.
    fn text(&self) -> Option<Cow<'_, str>>;
    /// The items of a list that is stored as a `Vec`. A history is not such a list.
    fn list(&self) -> Option<&[Value]>;
    /// True of a record or a map.
    fn has_fields(&self) -> bool;
    /// A list's items or a map's keys.
    fn items(&self) -> Cow<'_, [Value]>;
    /// The keys and values of a map or a record.
    fn pairs(&self) -> Vec<(Value, Value)>;
    /// A field or a key; none if it is absent.
    fn field(&self, name: &str) -> Value;
    fn media(&self) -> Option<&Media>;
    fn messages(&self) -> Option<&MessageList>;
}

impl ValueExt for Value {
    fn text(&self) -> Option<Cow<'_, str>> {
        match self.kind() {
            ValueKind::String => self.as_str().map(Cow::Borrowed),
            ValueKind::Bool => Some(Cow::Borrowed(if self.is_true() { "true" } else { "false" })),
            ValueKind::Number if self.is_integer() => Some(self.to_string().into()),
            ValueKind::Number => {
                f64::try_from(self.clone()).is_ok_and(f64::is_finite).then(|| self.to_string().into())
            }
            _ => self.downcast_object_ref::<TimeValue>().map(|_| self.to_string().into()),
        }
    }

    fn list(&self) -> Option<&[Value]> {
        self.downcast_object_ref::<Vec<Value>>().map(Vec::as_slice)
    }

    fn has_fields(&self) -> bool {
        self.kind() == ValueKind::Map
    }

    fn items(&self) -> Cow<'_, [Value]> {
        match self.list() {
            Some(items) => Cow::Borrowed(items),
            None => self.as_object().and_then(DynObject::try_iter).into_iter().flatten().collect(),
        }
    }

    fn pairs(&self) -> Vec<(Value, Value)> {
        self.as_object().and_then(DynObject::try_iter_pairs).into_iter().flatten().collect()
    }

    fn field(&self, name: &str) -> Value {
        self.as_object().and_then(|object| object.get_value_by_str(name)).unwrap_or(Value::from(()))
    }

    fn media(&self) -> Option<&Media> {
        self.downcast_object_ref::<Attachment>().map(|attachment| &attachment.0)
    }

    fn messages(&self) -> Option<&MessageList> {
        self.downcast_object_ref::<HistoryValue>().map(|conversation| &conversation.0)
    }
}
