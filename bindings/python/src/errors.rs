//! Errors, on their way into Python and out of it.

use std::error::Error as _;
use std::fmt;

use promptplan::{Diagnostic, Error, ErrorKind, Severity};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::process::Visit;

/// An exception that the host's code raised.
#[derive(Debug)]
pub struct Raised {
    summary: String,
    pub error: PyErr,
}

impl Raised {
    pub fn new(py: Python<'_>, error: PyErr) -> Raised {
        let summary = helpers(py).and_then(|it| it.call_method1("summarise", (error.value(py),))?.extract());
        Raised { summary: summary.unwrap_or_else(|_| "an exception".to_owned()), error }
    }

    pub fn in_hook(self, name: &str) -> Raised {
        Raised { summary: format!("`{name}` failed: {self}"), ..self }
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

impl std::error::Error for Raised {}

fn helpers(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("promptplan._errors")
}

fn build(py: Python<'_>, kind: &str, message: &str, diagnostics: &[Diagnostic]) -> PyResult<PyErr> {
    let _visit = Visit::begin()?;
    Ok(PyErr::from_value(helpers(py)?.call_method1("create", (kind, message, pythonize(py, diagnostics)?))?))
}

/// The exception for an `ErrorKind` of this name.
pub fn new(py: Python<'_>, kind: &str, message: &str) -> PyErr {
    build(py, kind, message, &[]).unwrap_or_else(|failure| failure)
}

pub fn from_core(py: Python<'_>, error: &Error) -> PyErr {
    let mistakes = error.diagnostics().iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    let underlined: Vec<_> = mistakes.map(ToString::to_string).collect();
    let message = if underlined.is_empty() { error.to_string() } else { underlined.join("\n") };
    let raised = build(py, &format!("{:?}", error.kind()), message.trim_end(), error.diagnostics());
    let raised = raised.unwrap_or_else(|failure| failure);
    if let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<Raised>()) {
        // Ctrl-C may land in a hook, which runs on the caller's thread.
        if error.kind() == ErrorKind::Setup && !cause.error.is_instance_of::<PyException>(py) {
            return cause.error.clone_ref(py);
        }
        raised.set_cause(py, Some(cause.error.clone_ref(py)));
    }
    raised
}
