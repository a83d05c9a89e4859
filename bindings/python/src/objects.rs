//! A request's body as Python objects, with no JSON text in between.

use foldhash::HashMap;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use serde_json::Value as Json;

/// What `json.loads` would give for the value's text.
pub fn from_json<'py>(py: Python<'py>, json: &Json) -> PyResult<Bound<'py, PyAny>> {
    ObjectBuilder { py, words: HashMap::default() }.build(json)
}

struct ObjectBuilder<'j, 'py> {
    py: Python<'py>,
    /// A body says the same few keys and tags thousands of times, so each is made, and hashed by Python, only once.
    words: HashMap<&'j str, Bound<'py, PyString>>,
}

impl<'j, 'py> ObjectBuilder<'j, 'py> {
    fn word(&mut self, text: &'j str) -> &Bound<'py, PyString> {
        self.words.entry(text).or_insert_with(|| PyString::new(self.py, text))
    }

    fn build(&mut self, json: &'j Json) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        match json {
            Json::Null => Ok(py.None().into_bound(py)),
            Json::Bool(flag) => flag.into_bound_py_any(py),
            Json::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(signed), _) => signed.into_bound_py_any(py),
                (_, Some(unsigned)) => unsigned.into_bound_py_any(py),
                _ => number.as_f64().into_bound_py_any(py),
            },
            Json::String(text) => Ok(PyString::new(py, text).into_any()),
            Json::Array(items) => {
                let items = items.iter().map(|item| self.build(item)).collect::<PyResult<Vec<_>>>()?;
                Ok(PyList::new(py, items)?.into_any())
            }
            Json::Object(entries) => {
                let dict = PyDict::new(py);
                for (key, item) in entries {
                    let item = match (key.as_str(), item) {
                        ("type" | "role", Json::String(tag)) => self.word(tag).clone().into_any(),
                        _ => self.build(item)?,
                    };
                    dict.set_item(self.word(key), item)?;
                }
                Ok(dict.into_any())
            }
        }
    }
}
