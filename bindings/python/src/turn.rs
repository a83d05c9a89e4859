//! An assembly stays in Rust, and each part becomes Python objects only when it is asked for.

use promptplan::Api;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};
use pythonize::pythonize;
use serde::Serialize;

use crate::{errors, objects};

#[pyclass(frozen, module = "promptplan._native")]
pub struct Assembly(pub promptplan::Assembly);

#[pymethods]
impl Assembly {
    /// What the JSON has under `key`, or none.
    fn field<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyAny>> {
        let assembly = &self.0;
        Ok(match key {
            "messages" => pythonize(py, &assembly.messages),
            "tools" => pythonize(py, &assembly.tools),
            "tool_choice" => pythonize(py, &assembly.tool_choice),
            "tool_changes" => pythonize(py, &assembly.tool_changes),
            "durable" => pythonize(py, &assembly.durable),
            "trust" => pythonize(py, &assembly.trust),
            "receipts" => pythonize(py, &assembly.receipts),
            "warnings" => pythonize(py, &assembly.warnings),
            "blocks" => pythonize(py, &assembly.blocks),
            "edits" => pythonize(py, &assembly.edits),
            "sources" => pythonize(py, &assembly.sources),
            "budget" => pythonize(py, &assembly.budget),
            "output" => pythonize(py, &assembly.output),
            "context_management" => pythonize(py, &assembly.context_management),
            "declares_effects" => pythonize(py, &assembly.declares_effects()),
            "plan" => pythonize(py, &assembly.plan),
            "version" => pythonize(py, &assembly.version),
            "model" => pythonize(py, &assembly.model_name),
            "state" => pythonize(py, &assembly.state),
            "prefix" => pythonize(py, &assembly.prefix),
            _ => return Err(PyAttributeError::new_err(key.to_owned())),
        }?)
    }

    /// A model writes the id, so a lone surrogate in it is no error.
    fn recall<'py>(&self, id: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(id.py(), &self.0.recall(&id.to_string_lossy()))?)
    }

    /// A model writes both, so a lone surrogate in either is no error.
    fn review<'py>(
        &self,
        name: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyString>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(
            name.py(),
            &self.0.review(&name.to_string_lossy(), &arguments.to_string_lossy().into()),
        )?)
    }

    fn span_attributes<'py>(&self, py: Python<'py>, with_text: bool) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.span_attributes(with_text))?)
    }

    fn call_attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.call_attributes())?)
    }

    fn framework_request<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        through_json(py, &self.0.framework_request().map_err(|error| errors::from_core(py, &error))?)
    }

    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn to_json(&self, py: Python<'_>) -> PyResult<String> {
        serde_json::to_string_pretty(&self.0).map_err(|error| errors::new(py, "Data", &error.to_string()))
    }

    fn request<'py>(&self, py: Python<'py>, api: &str) -> PyResult<Bound<'py, PyAny>> {
        let request = self.0.request(parse_api(py, api)?).map_err(|error| errors::from_core(py, &error))?;
        if request.has_long_integers() {
            return through_json(py, &request);
        }
        let fields = PyDict::new(py);
        fields.set_item("body", objects::from_json(py, &request.body)?)?;
        fields.set_item("headers", request.headers)?;
        fields.set_item("warnings", request.warnings)?;
        fields.set_item("tool_names", request.tool_names)?;
        Ok(fields.into_any())
    }
}

/// For a value that may hold an integer past 64 bits, which only JSON text keeps.
pub fn through_json<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let text = serde_json::to_string(value).map_err(|error| errors::new(py, "Data", &error.to_string()))?;
    LOADS.import(py, "json", "loads")?.call1((text,))
}

fn parse_api(py: Python<'_>, name: &str) -> PyResult<Api> {
    serde_json::from_value(name.into())
        .map_err(|error| errors::new(py, "NotFound", &error.to_string().replacen("variant", "API", 1)))
}
