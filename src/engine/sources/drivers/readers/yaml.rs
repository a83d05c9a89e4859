//! Reads YAML by the declared type, so that `version: 1.10` is the text `1.10` for a `string`.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use super::Reader;
use crate::engine::limits::{NESTING, VALUE_BYTES, YAML_EXPANSION, YAML_NODES};
use crate::engine::stack::with_stack;
use crate::plan::{Definition, Type};

pub(super) fn parse(text: &str, reader: Reader<'_>) -> Result<Json, String> {
    // In proportion to the text, so that a folder of small alias bombs is refused as quickly as it is read.
    let expanded = (text.len() + 1).saturating_mul(YAML_EXPANSION);
    let options = serde_saphyr::options! {
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_depth: NESTING,
            max_nodes: expanded.min(YAML_NODES),
            max_events: 2 * YAML_NODES,
            max_total_scalar_bytes: expanded.min(VALUE_BYTES),
            enforce_alias_anchor_ratio: false,
        },
    };
    let read = with_stack(|| {
        serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| reader.deserialize(yaml))
    });
    read.map_err(|error| match error.original_error() {
        serde_saphyr::Error::Budget { breach, .. } => describe_breach(breach),
        _ => error.without_snippet().to_string(),
    })
}

fn describe_breach(breach: &serde_saphyr::budget::BudgetBreach) -> String {
    match breach {
        serde_saphyr::budget::BudgetBreach::Depth { .. } => {
            format!("it nests deeper than the limit of {NESTING}")
        }
        _ => format!(
            "with its aliases written out, it is past the limit of {YAML_EXPANSION} times its size, or of {YAML_NODES} values and keys"
        ),
    }
}

impl Reader<'_> {
    /// The reader of the `T` in a `list<T>`, a `map<T>` or a `T?`.
    fn inner(self) -> Self {
        match self.ty {
            Type::List(ty) | Type::Map(ty) | Type::Optional(ty) => Reader { ty, ..self },
            _ => self,
        }
    }

    /// The reader of the value under `key`. None for a key that a record does not declare.
    fn entry(self, key: &str) -> Option<Self> {
        match self.ty {
            Type::Named(name) if let Some(Definition::Record(fields)) = self.types.get(name) => {
                Some(Reader { ty: fields.get(key)?, ..self })
            }
            _ => Some(self.inner()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Json, D::Error> {
        match self.ty {
            Type::Optional(_) => yaml.deserialize_option(self),
            ty if ty.is_written_as_text(self.types) => Option::<String>::deserialize(yaml).map(Json::from),
            Type::List(_) => yaml.deserialize_seq(self),
            Type::Map(_) | Type::Named(_) => yaml.deserialize_map(self),
            _ => Json::deserialize(yaml),
        }
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.ty)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, yaml: D) -> Result<Json, D::Error> {
        self.inner().deserialize(yaml)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.inner()).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(reader) = self.entry(&key) {
                object.insert(key, entries.next_value_seed(reader)?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(object.into())
    }
}
