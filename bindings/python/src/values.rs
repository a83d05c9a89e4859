//! Python objects to JSON text. The built-in types are read here, and `promptplan._values` simplifies the others.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::Serialize;
use serde_json::Number;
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
    let _visit = Visit::begin()?;
    let mut writer = JsonWriter { json: Vec::new(), weight: 0 };
    writer.value(object, 0).map_err(|fault| fault.into_error(object.py(), name))?;
    let json = serde_json::from_slice(&writer.json)
        .map_err(|error| errors::new(object.py(), "Data", &error.to_string()))?;
    Ok(Data { json, weight: writer.weight })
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

type Read<T> = Result<T, Box<Fault>>;

fn fault(cause: Cause) -> Box<Fault> {
    Box::new(Fault { cause, path: Vec::new() })
}

fn raised(error: PyErr) -> Box<Fault> {
    fault(Cause::Raised(error))
}

struct JsonWriter {
    json: Vec<u8>,
    weight: usize,
}

impl JsonWriter {
    fn value(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> Read<()> {
        self.weigh(NODE_WEIGHT)?;
        if let Ok(text) = object.cast_exact::<PyString>() {
            self.string(text)
        } else if depth > DEPTH {
            Err(fault(Cause::TooDeep))
        } else if let Ok(entries) = object.cast_exact::<PyDict>() {
            self.object(entries, depth)
        } else if let Ok(items) = object.cast_exact::<PyList>() {
            self.array(items.iter(), depth)
        } else if object.is_none() {
            self.scalar(&())
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            self.scalar(&flag.is_true())
        } else if let Ok(int) = object.cast_exact::<PyInt>() {
            match int.extract::<i64>() {
                Ok(number) => self.scalar(&number),
                Err(_) => self.scalar(&long_integer(int)?),
            }
        } else if let Ok(float) = object.cast_exact::<PyFloat>() {
            let number = Number::from_f64(float.value());
            self.scalar(
                &number.ok_or_else(|| fault(Cause::Unfit("is NaN or infinite, which JSON cannot hold")))?,
            )
        } else if let Ok(items) = object.cast_exact::<PyTuple>() {
            self.array(items.iter(), depth)
        } else {
            static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let simplify = SIMPLIFY.import(object.py(), "promptplan._values", "simplify").map_err(raised)?;
            self.value(&simplify.call1((object,)).map_err(raised)?, depth + 1)
        }
    }

    fn weigh(&mut self, weight: usize) -> Read<()> {
        self.weight += weight;
        if self.weight > WEIGHT { Err(fault(Cause::TooLarge)) } else { Ok(()) }
    }

    fn scalar(&mut self, value: &(impl Serialize + ?Sized)) -> Read<()> {
        serde_json::to_writer(&mut self.json, value)
            .map_err(|_| fault(Cause::Unfit("cannot be written as JSON")))
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> Read<()> {
        let text = text.to_str().map(Cow::Borrowed).or_else(|_| without_surrogates(text).map(Cow::Owned));
        let text = text.map_err(raised)?;
        self.weigh(text.len())?;
        self.scalar(&text)
    }

    fn array<'py>(&mut self, items: impl Iterator<Item = Bound<'py, PyAny>>, depth: usize) -> Read<()> {
        self.json.push(b'[');
        for (index, item) in items.enumerate() {
            self.json.extend((index > 0).then_some(b','));
            self.value(&item, depth + 1).map_err(|fault| fault.under(Step::Index(index), &item))?;
        }
        self.json.push(b']');
        Ok(())
    }

    fn object(&mut self, entries: &Bound<'_, PyDict>, depth: usize) -> Read<()> {
        let size = entries.len();
        let mut keys = Vec::with_capacity(size);
        self.json.push(b'{');
        for (key, item) in entries.iter().take(size) {
            self.json.extend((!keys.is_empty()).then_some(b','));
            let key = self.key(&key, depth)?;
            self.json.push(b':');
            if let Err(fault) = self.value(&item, depth + 1) {
                let name = self.json.get(key).and_then(|key| serde_json::from_slice(key).ok());
                return Err(fault.under(Step::Key(name.unwrap_or_default()), &item));
            }
            keys.push(key);
            // Simplifying a value runs Python code, in which any thread may change the dict.
            if entries.len() != size {
                return Err(fault(Cause::Unfit("changed while it was being read")));
            }
        }
        self.json.push(b'}');
        let text = |key: &Range<usize>| self.json.get(key.clone());
        keys.sort_unstable_by_key(text);
        if keys.array_windows().any(|[one, next]| text(one) == text(next)) {
            return Err(fault(Cause::Unfit("has two keys that are the same as text")));
        }
        Ok(())
    }

    /// Writes a key as a JSON string, and returns where that is.
    fn key(&mut self, key: &Bound<'_, PyAny>, depth: usize) -> Read<Range<usize>> {
        let start = self.json.len();
        self.value(key, depth + 1)?;
        match self.json.get(start..).unwrap_or_default() {
            [b'"', ..] => {}
            digits
                if digits.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') && !digits.is_empty() =>
            {
                self.json.insert(start, b'"');
                self.json.push(b'"');
            }
            _ => return Err(fault(Cause::Unfit("has a key that is neither text nor an integer"))),
        }
        Ok(start..self.json.len())
    }
}

fn long_integer(int: &Bound<'_, PyInt>) -> Read<Box<RawValue>> {
    let digits = int.str().ok().map(|digits| digits.to_string());
    let digits = digits.filter(|digits| digits.trim_start_matches('-').len() <= 1_000);
    let number = digits.and_then(|digits| RawValue::from_string(digits).ok());
    number.ok_or_else(|| fault(Cause::Unfit("is an integer of more than 1,000 digits")))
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
