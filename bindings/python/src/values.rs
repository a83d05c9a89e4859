//! Copies Python objects as JSON. The built-in types are read here, and `promptplan._values` simplifies the others.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::{Display, Write};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::value::RawValue;

use crate::errors::{self, Raised};
use crate::process::Visit;

/// Guards the stack. It lets the core's 64 levels through even if each must be simplified, which counts as one.
const DEPTH: usize = 136;
/// Guards memory: a few lists that each hold the last one twice are small only until they are copied.
const WEIGHT: usize = 256 * 1024 * 1024;
/// What a value weighs beside its text.
const NODE_WEIGHT: usize = 64;
/// Steps of a path that an error shows.
const SHOWN_STEPS: usize = 12;

pub struct Data {
    pub json: Box<RawValue>,
    /// Roughly its bytes in memory.
    pub weight: usize,
}

/// An error names the place at fault, starting from `name`, which is empty for an object of inputs.
pub fn read(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Data> {
    let (json, weight) = copy(name, object, |source| serde_json::value::to_raw_value(&source))?;
    Ok(Data { json, weight })
}

/// Copies an assembly's data straight to the core's own form, and gives its weight too.
pub fn read_inputs(object: &Bound<'_, PyAny>) -> PyResult<(promptplan::Data, usize)> {
    copy("", object, |source| promptplan::Data::new(source))
}

fn copy<T, E: Display>(
    name: &str,
    object: &Bound<'_, PyAny>,
    write: impl FnOnce(Source<'_, '_>) -> Result<T, E>,
) -> PyResult<(T, usize)> {
    let _visit = Visit::begin()?;
    let walk = Walk::default();
    match (write(Source { walk: &walk, object, depth: 0 }), walk.fault.take()) {
        (Ok(copy), _) => Ok((copy, walk.weight.get())),
        (Err(_), Some(fault)) => Err(fault.into_error(object.py(), name)),
        (Err(error), None) => Err(errors::new(object.py(), "Data", &error.to_string())),
    }
}

enum Step {
    Key(String),
    Index(usize),
}

enum Cause {
    Unfit(&'static str),
    TooDeep,
    TooLarge,
    Raised(PyErr),
}

struct Fault {
    cause: Cause,
    /// From the fault outwards, each with the address of the object that it steps into.
    path: Vec<(Step, usize)>,
}

/// The state of one copy.
#[derive(Default)]
struct Walk {
    weight: Cell<usize>,
    /// Why the copy failed. A serializer's own error can carry only text.
    fault: Cell<Option<Box<Fault>>>,
}

impl Walk {
    #[cold]
    fn fail<E: Error>(&self, cause: Cause) -> E {
        self.fault.set(Some(Box::new(Fault { cause, path: Vec::new() })));
        E::custom("it cannot be read")
    }

    /// Adds a step to the path of the fault.
    #[cold]
    fn failed_under(&self, step: Step, object: &Bound<'_, PyAny>) {
        self.fault.set(self.fault.take().map(|fault| fault.under(step, object)));
    }

    fn weigh<E: Error>(&self, weight: usize) -> Result<(), E> {
        self.weight.update(|total| total + weight);
        if self.weight.get() > WEIGHT { Err(self.fail(Cause::TooLarge)) } else { Ok(()) }
    }
}

/// A Python object, as a value to serialise.
struct Source<'a, 'py> {
    walk: &'a Walk,
    object: &'a Bound<'py, PyAny>,
    depth: usize,
}

impl Serialize for Source<'_, '_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Source { walk, object, depth } = *self;
        let raised = |error| walk.fail::<S::Error>(Cause::Raised(error));
        let unfit = |problem| walk.fail::<S::Error>(Cause::Unfit(problem));
        walk.weigh(NODE_WEIGHT)?;
        if let Ok(text) = object.cast_exact::<PyString>() {
            let text = text.to_str().map(Cow::Borrowed).or_else(|_| without_surrogates(text).map(Cow::Owned));
            let text = text.map_err(raised)?;
            walk.weigh(text.len())?;
            out.serialize_str(&text)
        } else if depth > DEPTH {
            Err(walk.fail(Cause::TooDeep))
        } else if let Ok(entries) = object.cast_exact::<PyDict>() {
            self.object(entries, out)
        } else if let Ok(items) = object.cast_exact::<PyList>() {
            self.array(items.iter(), out)
        } else if object.is_none() {
            out.serialize_unit()
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            out.serialize_bool(flag.is_true())
        } else if let Ok(int) = object.cast_exact::<PyInt>() {
            match int.extract::<i64>() {
                Ok(number) => out.serialize_i64(number),
                Err(_) => long_integer(int)
                    .ok_or_else(|| unfit("is an integer of more than 1,000 digits"))?
                    .serialize(out),
            }
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            match float.value() {
                number if number.is_finite() => out.serialize_f64(number),
                _ => Err(unfit("is NaN or infinite, which JSON cannot hold")),
            }
        } else if let Ok(items) = object.cast_exact::<PyTuple>() {
            self.array(items.iter(), out)
        } else {
            static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let simplify = SIMPLIFY.import(object.py(), "promptplan._values", "simplify").map_err(raised)?;
            self.inner(&simplify.call1((object,)).map_err(raised)?).serialize(out)
        }
    }
}

impl<'py> Source<'_, 'py> {
    fn inner<'a>(&'a self, object: &'a Bound<'py, PyAny>) -> Source<'a, 'py> {
        Source { walk: self.walk, object, depth: self.depth + 1 }
    }

    fn array<S: Serializer>(
        &self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        let mut list = out.serialize_seq(None)?;
        for (index, item) in items.enumerate() {
            list.serialize_element(&self.inner(&item))
                .inspect_err(|_| self.walk.failed_under(Step::Index(index), &item))?;
        }
        list.end()
    }

    fn object<S: Serializer>(&self, entries: &Bound<'py, PyDict>, out: S) -> Result<S::Ok, S::Error> {
        let (walk, size) = (self.walk, entries.len());
        let mut map = out.serialize_map(None)?;
        let mut converted_keys = Vec::new();
        for (key, item) in entries.iter().take(size) {
            let key = match plain_key(&key) {
                Some(text) => walk.weigh(NODE_WEIGHT + text.len()).map(|()| text)?,
                None => converted_keys.push_mut(self.converted_key(&key)?).as_str(),
            };
            map.serialize_entry(key, &self.inner(&item))
                .inspect_err(|_| walk.failed_under(Step::Key(key.to_owned()), &item))?;
            // Simplifying a value runs Python code, in which any thread may change the dict.
            if entries.len() != size {
                return Err(walk.fail(Cause::Unfit("changed while it was being read")));
            }
        }
        if !converted_keys.is_empty() && has_repeated_key(entries, converted_keys) {
            return Err(walk.fail(Cause::Unfit("has two keys that are the same as text")));
        }
        map.end()
    }

    /// The text of a key that is not plain text already.
    fn converted_key<E: Error>(&self, key: &Bound<'py, PyAny>) -> Result<String, E> {
        let json = serde_json::to_string(&self.inner(key)).map_err(E::custom)?;
        if json.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            return Ok(json);
        }
        serde_json::from_str(&json)
            .map_err(|_| self.walk.fail(Cause::Unfit("has a key that is neither text nor an integer")))
    }
}

fn plain_key<'k>(key: &'k Bound<'_, PyAny>) -> Option<&'k str> {
    key.cast_exact::<PyString>().ok()?.to_str().ok()
}

/// A dict's plain keys differ from each other, so only a converted one can repeat another.
fn has_repeated_key(entries: &Bound<'_, PyDict>, mut converted: Vec<String>) -> bool {
    converted.sort_unstable();
    let is_converted = |text: &str| converted.binary_search_by(|other| other.as_str().cmp(text)).is_ok();
    converted.array_windows().any(|[one, next]| one == next)
        || entries.keys().iter().any(|key| plain_key(&key).is_some_and(is_converted))
}

fn long_integer(int: &Bound<'_, PyInt>) -> Option<Box<RawValue>> {
    let digits = int.str().ok().map(|digits| digits.to_string());
    RawValue::from_string(digits.filter(|digits| digits.trim_start_matches('-').len() <= 1_000)?).ok()
}

/// Reads the text as JavaScript would: a pair of surrogates is one character, and a lone one is U+FFFD.
fn without_surrogates(text: &Bound<'_, PyString>) -> PyResult<String> {
    let bytes = text.call_method1("encode", ("utf-16-le", "surrogatepass"))?.cast_into::<PyBytes>()?;
    let units = bytes.as_bytes().as_chunks().0.iter().map(|unit| u16::from_le_bytes(*unit));
    Ok(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}

impl Fault {
    fn under(mut self: Box<Self>, step: Step, object: &Bound<'_, PyAny>) -> Box<Fault> {
        self.path.push((step, object.as_ptr().addr()));
        self
    }

    fn into_error(mut self, py: Python<'_>, name: &str) -> PyErr {
        self.path.reverse();
        let (steps, problem, cause) = match (self.first_in_cycle(), self.cause) {
            (Some(index), Cause::TooDeep | Cause::TooLarge) => {
                (index + 1, "contains itself".to_owned(), None)
            }
            (_, Cause::TooDeep) => (1, "nests deeper than the limit of 64".to_owned(), None),
            (_, Cause::TooLarge) => (0, format!("is larger than the limit of {} MiB", WEIGHT >> 20), None),
            (_, Cause::Unfit(problem)) => (usize::MAX, problem.to_owned(), None),
            (_, Cause::Raised(error)) if !error.is_instance_of::<PyException>(py) => return error,
            (_, Cause::Raised(error)) => {
                let raised = Raised::new(py, error);
                (usize::MAX, format!("cannot be read: {raised}"), Some(raised.error))
            }
        };
        self.path.truncate(steps);
        let error = errors::new(py, "Data", &format!("{} {problem}", place(name, &self.path)));
        error.set_cause(py, cause);
        error
    }

    fn first_in_cycle(&self) -> Option<usize> {
        let addresses = || self.path.iter().map(|(_, address)| address);
        addresses().enumerate().position(|(index, one)| addresses().skip(index + 1).any(|other| other == one))
    }
}

fn place(name: &str, path: &[(Step, usize)]) -> String {
    let is_name =
        |key: &str| (1..=60).contains(&key.len()) && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut place = name.to_owned();
    for (step, _) in path.iter().take(SHOWN_STEPS) {
        let _ = match step {
            Step::Key(key) if is_name(key) => {
                write!(place, "{}{key}", if place.is_empty() { "" } else { "." })
            }
            Step::Key(key) => write!(place, "[{:?}]", key.chars().take(60).collect::<String>()),
            Step::Index(index) => write!(place, "[{index}]"),
        };
    }
    match path.len() {
        _ if place.is_empty() => "the data".to_owned(),
        ..=SHOWN_STEPS => format!("`{place}`"),
        _ => format!("`{place}…`"),
    }
}
