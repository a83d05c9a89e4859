//! Converts plan types to JSON Schema, for tool parameters and structured output.

use serde_json::{Map, Value as Json, json};

use super::{Definition, Type, Types};

pub(crate) fn json_schema(ty: &Type, types: &Types) -> Result<Json, String> {
    let mut writer = SchemaWriter::new(types);
    let root = writer.schema(ty)?;
    writer.finish(root)
}

/// A writer of schemas that share `$defs`. A record is inlined at its first occurrence, as models read that
/// best, and is a `$ref` at every later occurrence.
pub(crate) struct SchemaWriter<'a> {
    types: &'a Types,
    seen: Vec<&'a str>,
    referenced: Vec<&'a str>,
    depth: usize,
}

impl<'a> SchemaWriter<'a> {
    /// Deeper records become references, so that a long chain of types cannot exhaust the stack.
    const MAX_INLINE_DEPTH: usize = 8;

    pub fn new(types: &'a Types) -> Self {
        SchemaWriter { types, seen: Vec::new(), referenced: Vec::new(), depth: 0 }
    }

    pub fn schema(&mut self, ty: &Type) -> Result<Json, String> {
        Ok(match ty {
            Type::String => json!({"type": "string"}),
            Type::Int => json!({"type": "integer"}),
            Type::Float => json!({"type": "number"}),
            Type::Bool => json!({"type": "boolean"}),
            Type::Timestamp => json!({"type": "string", "format": "date-time"}),
            Type::Duration => json!({"type": "string", "format": "duration"}),
            Type::Json => json!({}),
            Type::Media | Type::Messages => {
                return Err(format!("a model cannot write a value of type `{ty}`"));
            }
            Type::List(item) => json!({"type": "array", "items": self.schema(item)?}),
            Type::Map(values) => json!({"type": "object", "additionalProperties": self.schema(values)?}),
            Type::Optional(inner) => json!({"anyOf": [self.schema(inner)?, {"type": "null"}]}),
            Type::Named(name) => match self.types.get_key_value(name) {
                Some((_, Definition::Enum(variants))) => json!({"type": "string", "enum": variants}),
                Some((name, _))
                    if self.seen.contains(&name.as_str()) || self.depth >= Self::MAX_INLINE_DEPTH =>
                {
                    if !self.referenced.contains(&name.as_str()) {
                        self.referenced.push(name);
                    }
                    json!({"$ref": format!("#/$defs/{name}")})
                }
                Some((name, _)) => self.record(name)?,
                None => json!({}),
            },
        })
    }

    fn record(&mut self, name: &'a str) -> Result<Json, String> {
        self.seen.push(name);
        self.depth += 1;
        let mut properties = Vec::new();
        if let Some(Definition::Record(fields)) = self.types.get(name) {
            for (field, ty) in fields {
                properties.push((field.clone(), self.schema(ty)?, !ty.is_optional()));
            }
        }
        self.depth -= 1;
        Ok(Self::object(properties))
    }

    /// A closed object, from each property's name, its schema and whether it is required.
    pub fn object(properties: Vec<(String, Json, bool)>) -> Json {
        let required: Vec<_> =
            properties.iter().filter(|(.., required)| *required).map(|(name, ..)| name.clone()).collect();
        let properties: Map<_, _> = properties.into_iter().map(|(name, schema, _)| (name, schema)).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }

    /// Adds the definitions that `root` refers to.
    pub fn finish(mut self, mut root: Json) -> Result<Json, String> {
        let mut definitions = Map::new();
        while let Some(name) = self.referenced.get(definitions.len()).copied() {
            let schema = self.record(name)?;
            definitions.insert(name.to_owned(), schema);
        }
        if let Some(root) = root.as_object_mut().filter(|_| !definitions.is_empty()) {
            root.insert("$defs".to_owned(), definitions.into());
        }
        Ok(root)
    }
}
