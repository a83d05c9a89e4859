use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// A JSON value that a tool returned.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Json(#[schemars(with = "Value")] EditableJson);

/// A JSON tree whose keys are mutable, unlike those of `Value`. Keys reach the model too, so they must be guarded.
#[derive(Clone, Debug, PartialEq)]
enum EditableJson {
    Scalar(Value),
    String(String),
    Array(Vec<EditableJson>),
    Object(Vec<(String, EditableJson)>),
}

impl Json {
    pub(crate) fn new(value: &Value) -> Json {
        Json(EditableJson::new(value))
    }

    /// A copy of the value.
    pub fn to_value(&self) -> Value {
        self.0.to_value()
    }

    pub(super) fn for_each_string_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut String)) {
        self.0.for_each_string_mut(visit);
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl EditableJson {
    fn new(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => Self::Array(items.iter().map(Self::new).collect()),
            Value::Object(map) => Self::Object(map.iter().map(|(k, v)| (k.clone(), Self::new(v))).collect()),
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::String(text) => Value::String(text.clone()),
            Self::Array(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(entries) => {
                let mut map = Map::with_capacity(entries.len());
                for (position, (key, node)) in entries.iter().enumerate() {
                    // Escaping can make two keys equal, and neither value may be lost.
                    let mut key = key.clone();
                    while map.contains_key(&key) {
                        key = format!("{key}_{position}");
                    }
                    map.insert(key, node.to_value());
                }
                Value::Object(map)
            }
        }
    }

    fn for_each_string_mut<'a>(&'a mut self, visit: &mut dyn FnMut(&'a mut String)) {
        match self {
            Self::Scalar(_) => {}
            Self::String(text) => visit(text),
            Self::Array(items) => items.iter_mut().for_each(|item| item.for_each_string_mut(visit)),
            Self::Object(entries) => {
                for (key, node) in entries {
                    visit(key);
                    node.for_each_string_mut(visit);
                }
            }
        }
    }
}
