use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// A JSON value that a tool returned.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Json(#[schemars(with = "Value")] Node);

/// Unlike `Value`, this lends its keys for editing: they reach the model too, so they must be guarded.
#[derive(Clone, Debug, PartialEq)]
enum Node {
    Scalar(Value),
    String(String),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Json {
    pub(crate) fn new(value: &Value) -> Json {
        Json(Node::new(value))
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

impl Node {
    fn new(value: &Value) -> Node {
        match value {
            Value::String(text) => Node::String(text.clone()),
            Value::Array(items) => Node::Array(items.iter().map(Node::new).collect()),
            Value::Object(map) => Node::Object(map.iter().map(|(k, v)| (k.clone(), Node::new(v))).collect()),
            scalar => Node::Scalar(scalar.clone()),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Node::Scalar(value) => value.clone(),
            Node::String(text) => Value::String(text.clone()),
            Node::Array(items) => items.iter().map(Node::to_value).collect(),
            Node::Object(entries) => {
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
            Node::Scalar(_) => {}
            Node::String(text) => visit(text),
            Node::Array(items) => items.iter_mut().for_each(|item| item.for_each_string_mut(visit)),
            Node::Object(entries) => {
                for (key, node) in entries {
                    visit(key);
                    node.for_each_string_mut(visit);
                }
            }
        }
    }
}
