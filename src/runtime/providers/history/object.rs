//! Field access for a history's JSON objects, which preserves the unread fields.

use serde_json::{Map, Value};

use crate::plan::Api;
use crate::runtime::long_integers;
use crate::runtime::message::{Json, NativeDetails, Part, PartKind, ProviderPart, ToolCall};
use crate::runtime::providers::{caching, items};
use crate::runtime::wording::quoted;

/// An error inside one message. The path is built as the error propagates, so a valid history allocates none.
pub(super) struct DecodeError {
    pub path: String,
    pub cause: String,
}

pub(super) type Decoded<T> = Result<T, DecodeError>;

impl<T: Into<String>> From<T> for DecodeError {
    fn from(cause: T) -> DecodeError {
        DecodeError { path: String::new(), cause: cause.into() }
    }
}

/// An undecoded message or part. Fields are named by dotted paths, such as `function.name`.
#[derive(Clone, Copy)]
pub(super) struct RawObject<'a>(pub &'a Map<String, Value>);

impl<'a> RawObject<'a> {
    pub fn new(value: &'a Value) -> Decoded<RawObject<'a>> {
        value.as_object().map(RawObject).ok_or_else(|| "expected an object".into())
    }

    /// Null counts as absent, since SDKs write it for every field that is not set.
    pub fn get(self, path: &str) -> Option<&'a Value> {
        // These objects have a handful of keys, so a scan is faster than a hash.
        self.0.iter().find_map(|(key, value)| match path.strip_prefix(key.as_str())? {
            "" => Some(value).filter(|value| !value.is_null()),
            rest => RawObject(value.as_object()?).get(rest.strip_prefix('.')?),
        })
    }

    pub fn has(self, path: &str) -> bool {
        self.get(path).is_some()
    }

    pub fn text(self, path: &str) -> Option<&'a str> {
        self.get(path)?.as_str()
    }

    pub fn is_true(self, path: &str) -> bool {
        self.get(path) == Some(&Value::Bool(true))
    }

    pub fn optional(self, path: &str) -> Decoded<Option<&'a str>> {
        self.get(path).map(|_| self.required(path)).transpose()
    }

    pub fn required(self, path: &str) -> Decoded<&'a str> {
        match self.get(path) {
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err(format!("`{path}` must be a string").into()),
            None => Err(self.missing(path)),
        }
    }

    pub fn missing(self, path: &str) -> DecodeError {
        let (owner, key) = match (path.rsplit_once('.'), self.text("type")) {
            (Some((parent, key)), _) => (format!("`{parent}`"), key),
            (None, _) if self.has("role") => ("the message".into(), path),
            (None, Some(kind)) => (format!("{} {} part", article(kind), quoted(kind)), path),
            (None, None) => ("it".into(), path),
        };
        format!("{owner} needs {} `{key}`", article(key)).into()
    }

    /// A call's arguments: an object, or the JSON text that a store kept of a stream that was cut off.
    pub fn arguments(self, path: &str) -> Decoded<Value> {
        match self.get(path) {
            None => Ok(Value::Null),
            // Only as text can arguments keep a long integer wherever they go.
            Some(given @ Value::Object(_)) if long_integers::has_marker(given) => {
                Ok(long_integers::to_exact_text(given).into())
            }
            Some(given @ (Value::Object(_) | Value::String(_))) => Ok(given.clone()),
            Some(_) => Err(format!("`{path}` must be an object").into()),
        }
    }

    /// A call whose id is required.
    pub fn tool_call(self, [id, name, arguments]: [&str; 3]) -> Decoded<PartKind> {
        let id = Some(self.required(id)?.into());
        let name = self.required(name)?.into();
        Ok(PartKind::ToolCall(ToolCall { id, name, arguments: self.arguments(arguments)? }))
    }

    /// Visits each object of a list, which may be absent.
    pub fn for_each(self, path: &str, mut visit: impl FnMut(RawObject<'a>) -> Decoded<()>) -> Decoded<()> {
        let Some(list) = self.get(path) else { return Ok(()) };
        let list = list.as_array().ok_or_else(|| format!("`{path}` must be a list"))?;
        list.iter().enumerate().try_for_each(|(index, item)| {
            let result = RawObject::new(item).and_then(&mut visit);
            result.map_err(|error| DecodeError { path: format!(".{path}[{index}]{}", error.path), ..error })
        })
    }

    pub fn parts(self, path: &str, decode: impl Fn(RawObject<'a>) -> Decoded<Part>) -> Decoded<Vec<Part>> {
        let mut parts = Vec::with_capacity(items(self.get(path)).len());
        self.for_each(path, |item| decode(item).map(|part| parts.push(part)))?;
        Ok(parts)
    }

    /// The fields that are not in `read`, plus nulls and empty lists, which would otherwise be lost in a round trip.
    pub fn unread(self, read: &[&str]) -> Map<String, Value> {
        let mut unread = Map::new();
        for (key, value) in self.0 {
            let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if read.contains(&key.as_str()) && !is_empty {
                continue;
            }
            let inside: Vec<&str> =
                read.iter().filter_map(|path| path.strip_prefix(key.as_str())?.strip_prefix('.')).collect();
            let kept = match value {
                Value::Object(inner) if !inside.is_empty() => {
                    Some(RawObject(inner).unread(&inside)).filter(|rest| !rest.is_empty()).map(Value::Object)
                }
                _ => Some(value.clone()),
            };
            unread.extend(kept.map(|value| (key.clone(), value)));
        }
        unread
    }

    pub fn native(self, api: impl Into<Option<Api>>, read: &[&str]) -> NativeDetails {
        NativeDetails { api: api.into(), fields: self.unread(read), ..NativeDetails::default() }
    }

    /// This object as a part, given the fields that `kind` was read from.
    pub fn part(self, api: impl Into<Option<Api>>, kind: PartKind, read: &[&str]) -> Part {
        Part { kind, cache: None, native: self.native(api, read) }
    }

    /// This object as a part that only its own provider accepts.
    pub fn opaque(self, api: impl Into<Option<Api>>, thinking: bool) -> Part {
        let kind = PartKind::Provider(ProviderPart { thinking, value: Value::Object(self.0.clone()) });
        Part { kind, cache: None, native: NativeDetails { api: api.into(), ..NativeDetails::default() } }
    }
}

/// The JSON that a tool returned: as text if it holds a long integer, which a `Value` cannot.
pub(super) fn json_part(value: &Value) -> Part {
    match long_integers::has_marker(value) {
        true => Part::text(long_integers::to_exact_text(value)),
        false => Part::new(PartKind::Json { value: Json::new(value) }),
    }
}

/// Records a provider's cache marker as the part's cache mark.
pub(super) fn set_cache_mark(part: &mut Part, api: Api, marker: &Value) -> Decoded<()> {
    let lifetime = caching::marker_lifetime(api, marker);
    caching::lifetime_seconds(lifetime)?;
    part.cache = Some(lifetime.into());
    part.native.marker = Some(marker.clone());
    Ok(())
}

fn article(word: &str) -> &'static str {
    if word.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" }
}
