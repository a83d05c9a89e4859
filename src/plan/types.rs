use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::plan::limits::NESTING;

/// A type as it is written: `list<Post>?`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) enum Type {
    String,
    Int,
    Float,
    Bool,
    Timestamp,
    Duration,
    Json,
    Media,
    Messages,
    List(Box<Type>),
    Map(Box<Type>),
    Optional(Box<Type>),
    Named(String),
}

/// The project's records and enums, by name.
pub(crate) type Types = BTreeMap<String, Definition>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Definition {
    Record(IndexMap<String, Type>),
    Enum(Vec<String>),
}

impl Type {
    pub const BUILT_IN: [(&str, Type); 9] = [
        ("string", Type::String),
        ("int", Type::Int),
        ("float", Type::Float),
        ("bool", Type::Bool),
        ("timestamp", Type::Timestamp),
        ("duration", Type::Duration),
        ("json", Type::Json),
        ("media", Type::Media),
        ("messages", Type::Messages),
    ];

    pub fn is_optional(&self) -> bool {
        matches!(self, Type::Optional(_))
    }

    pub fn optional(self) -> Type {
        if self.is_optional() { self } else { Type::Optional(Box::new(self)) }
    }

    /// Whether the type's JSON form is a string, so that a value can also be given as bare text.
    pub fn is_written_as_text(&self, types: &Types) -> bool {
        match self.required() {
            Type::Named(name) => matches!(types.get(name), Some(Definition::Enum(_))),
            other => matches!(other, Type::String | Type::Timestamp | Type::Duration),
        }
    }

    /// The type without its `?`.
    pub fn required(&self) -> &Type {
        match self {
            Type::Optional(inner) => inner,
            other => other,
        }
    }

    fn parse(text: &str, depth: usize) -> Result<Type, String> {
        let text = text.trim();
        if depth > NESTING {
            return Err(format!("a type may nest {NESTING} deep at most"));
        }
        if let Some(inner) = text.strip_suffix('?') {
            return Ok(Type::parse(inner, depth + 1)?.optional());
        }
        if let Some((outer, inner)) = text.strip_suffix('>').and_then(|rest| rest.split_once('<')) {
            let inner = Box::new(Type::parse(inner, depth + 1)?);
            return match outer.trim() {
                "list" => Ok(Type::List(inner)),
                "map" => Ok(Type::Map(inner)),
                _ => Err("only `list<T>` and `map<T>` take another type".to_owned()),
            };
        }
        if text.is_empty() || !text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
            return Err("a type is a name, `list<T>`, `map<T>` (its keys are strings) or `T?`".to_owned());
        }
        let built_in = Type::BUILT_IN.into_iter().find(|(name, _)| *name == text);
        Ok(built_in.map_or_else(|| Type::Named(text.to_owned()), |(_, ty)| ty))
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Type, String> {
        Type::parse(text, 0)
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Type, String> {
        text.parse()
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> String {
        ty.to_string()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::List(item) => write!(f, "list<{item}>"),
            Type::Map(value) => write!(f, "map<{value}>"),
            Type::Optional(inner) => write!(f, "{inner}?"),
            Type::Named(name) => f.write_str(name),
            simple => {
                let found = Type::BUILT_IN.into_iter().find(|(_, ty)| ty == simple);
                f.write_str(found.map_or("", |(name, _)| name))
            }
        }
    }
}

impl JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "description": "A type as it is written in KDL, such as `list<Post>?`."})
    }
}
