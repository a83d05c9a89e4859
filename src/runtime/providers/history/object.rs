//! Reads the objects of a history, and keeps what was not read.

use serde_json::{Map, Value};

use crate::plan::Api;
use crate::runtime::message::{Native, Part, PartKind, ProviderPart};
use crate::runtime::providers::lifetime;
use crate::runtime::suggest::quoted;

/// What is wrong, and where. The path is built on the way out, so a good history never pays for it.
#[derive(Debug)]
pub(super) struct Flaw {
    pub path: String,
    pub cause: String,
}

pub(super) type Decoded<T> = Result<T, Flaw>;

impl<T: Into<String>> From<T> for Flaw {
    fn from(cause: T) -> Flaw {
        Flaw { path: String::new(), cause: cause.into() }
    }
}

/// A message or a part. Its fields are named by dotted paths, such as `function.name`.
#[derive(Clone, Copy)]
pub(super) struct Object<'a>(pub &'a Map<String, Value>);

impl<'a> Object<'a> {
    pub fn new(value: &'a Value) -> Decoded<Object<'a>> {
        value.as_object().map(Object).ok_or_else(|| "expected an object".into())
    }

    /// Null counts as absent, since SDKs write it for every field that is not set.
    pub fn get(self, path: &str) -> Option<&'a Value> {
        // These objects have a handful of keys, so a scan is faster than a hash.
        self.0.iter().find_map(|(key, value)| match path.strip_prefix(key.as_str())? {
            "" => Some(value).filter(|value| !value.is_null()),
            rest => Object(value.as_object()?).get(rest.strip_prefix('.')?),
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
            None => Err(self.lacks(path)),
        }
    }

    pub fn lacks(self, path: &str) -> Flaw {
        let (owner, key) = match (path.rsplit_once('.'), self.text("type")) {
            (Some((parent, key)), _) => (format!("`{parent}`"), key),
            (None, _) if self.has("role") => ("the message".into(), path),
            (None, Some(kind)) => (format!("{} {} part", article(kind), quoted(kind)), path),
            (None, None) => ("it".into(), path),
        };
        format!("{owner} needs {} `{key}`", article(key)).into()
    }

    /// A call's arguments, for providers that send them as an object.
    pub fn arguments(self, path: &str) -> Decoded<Value> {
        match self.get(path) {
            None => Ok(Value::Null),
            Some(object @ Value::Object(_)) => Ok(object.clone()),
            Some(_) => Err(format!("`{path}` must be an object").into()),
        }
    }

    /// Visits each object of a list, which may be absent.
    pub fn for_each(self, path: &str, mut visit: impl FnMut(Object<'a>) -> Decoded<()>) -> Decoded<()> {
        let Some(list) = self.get(path) else { return Ok(()) };
        let list = list.as_array().ok_or_else(|| format!("`{path}` must be a list"))?;
        list.iter().enumerate().try_for_each(|(index, item)| {
            let within = |flaw: Flaw| Flaw { path: format!(".{path}[{index}]{}", flaw.path), ..flaw };
            Object::new(item).and_then(&mut visit).map_err(within)
        })
    }

    pub fn parts(self, path: &str, decode: impl Fn(Object<'a>) -> Decoded<Part>) -> Decoded<Vec<Part>> {
        let mut parts = Vec::with_capacity(crate::runtime::providers::items(self.get(path)).len());
        self.for_each(path, |item| decode(item).map(|part| parts.push(part)))?;
        Ok(parts)
    }

    /// The fields outside `read`. Nulls and empty lists stay too, as reading them leaves no other trace.
    pub fn unread(self, read: &[&str]) -> Map<String, Value> {
        let mut unread = Map::new();
        for (key, value) in self.0 {
            let is_vacant = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if read.contains(&key.as_str()) && !is_vacant {
                continue;
            }
            let inside: Vec<&str> =
                read.iter().filter_map(|path| path.strip_prefix(key.as_str())?.strip_prefix('.')).collect();
            let kept = match value {
                Value::Object(inner) if !inside.is_empty() => {
                    Some(Object(inner).unread(&inside)).filter(|rest| !rest.is_empty()).map(Value::Object)
                }
                _ => Some(value.clone()),
            };
            unread.extend(kept.map(|value| (key.clone(), value)));
        }
        unread
    }

    pub fn native(self, api: impl Into<Option<Api>>, read: &[&str]) -> Native {
        Native { api: api.into(), fields: self.unread(read), ..Native::default() }
    }

    /// This object as a part, given the fields that `kind` was read from.
    pub fn part(self, api: impl Into<Option<Api>>, kind: PartKind, read: &[&str]) -> Part {
        Part { kind, cache: None, native: self.native(api, read) }
    }

    /// This object as a part that only its own provider can take.
    pub fn opaque(self, api: impl Into<Option<Api>>, thinking: bool) -> Part {
        let kind = PartKind::Provider(ProviderPart { thinking, value: Value::Object(self.0.clone()) });
        Part { kind, cache: None, native: Native { api: api.into(), ..Native::default() } }
    }
}

/// Records a provider's cache marker as the part's mark.
pub(super) fn mark(part: &mut Part, api: Api, marker: &Value) -> Decoded<()> {
    let lifetime = lifetime::of_marker(api, marker);
    lifetime::seconds(lifetime)?;
    part.cache = Some(lifetime.into());
    part.native.marker = Some(marker.clone());
    Ok(())
}

fn article(word: &str) -> &'static str {
    if word.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" }
}
