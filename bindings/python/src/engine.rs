//! The engine and its runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use promptplan::{Builder, CallOptions, ConversationState, Error, Status};
use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::{Value as Json, json};

use crate::call::{Call, Output, Pace, Paces};
use crate::host::{self, Caller, call_hook, catching, notify};
use crate::process::{Local, Visit, visit};
use crate::turn::Assembly;
use crate::{errors, values};

/// A `promptplan._settings.Settings`.
#[derive(FromPyObject)]
struct Settings {
    origin: Origin,
    root: Option<PathBuf>,
    sources: Vec<String>,
    models: Vec<String>,
    watch: bool,
    poll: Option<Duration>,
    allow_breaking_reloads: bool,
    allow_exec: bool,
    shared_cache: Option<String>,
    cache_namespace: Option<String>,
    cache_bytes: Option<u64>,
    ledger: Option<PathBuf>,
    ledger_max_requests: Option<u64>,
    ledger_max_age: Option<Duration>,
    ledger_text: bool,
    trace_url: Option<String>,
    signing_keys: Vec<Vec<u8>>,
    // These three refer weakly to the host's functions, since the garbage collector cannot see into the core.
    on_reload: Py<PyAny>,
    clock: Option<Py<PyAny>>,
    token_counter: Option<Py<PyAny>>,
}

#[derive(FromPyObject)]
enum Origin {
    PlanText(String),
    Path(PathBuf),
}

impl Settings {
    fn builder(self) -> Builder {
        let listener = self.on_reload;
        let builder = match self.origin {
            Origin::PlanText(text) => promptplan::Engine::builder_from_plan(text),
            Origin::Path(path) => promptplan::Engine::builder(path),
        };
        let mut builder = builder
            .watch(self.watch)
            .allow_breaking_reloads(self.allow_breaking_reloads)
            .allow_exec(self.allow_exec)
            .ledger_text(self.ledger_text)
            .on_reload(move |status| {
                visit(|py| notify(py, listener.call1(py, describe(py, status))));
            });
        for name in self.sources {
            builder = builder
                .source_with_run(&name.clone(), move |run, args| host::source(run, name.clone(), args));
        }
        for name in self.models {
            builder = builder
                .model_with_run(&name.clone(), move |run, assembly| host::model(run, name.clone(), assembly));
        }
        builder = self.root.into_iter().fold(builder, Builder::root);
        builder = self.poll.into_iter().fold(builder, Builder::poll);
        builder = self.cache_bytes.into_iter().fold(builder, Builder::cache_bytes);
        builder = self.ledger.into_iter().fold(builder, Builder::ledger);
        builder = self.ledger_max_requests.into_iter().fold(builder, Builder::ledger_max_requests);
        builder = self.ledger_max_age.into_iter().fold(builder, Builder::ledger_max_age);
        builder = self.trace_url.into_iter().fold(builder, Builder::trace_url);
        builder = self.signing_keys.into_iter().fold(builder, Builder::signing_key);
        if let Some(url) = self.shared_cache {
            builder = builder.shared_cache(&url, self.cache_namespace.as_deref().unwrap_or_default());
        }
        if let Some(clock) = self.clock {
            builder =
                builder.try_clock(move || call_hook("clock", |py| time("clock()", &clock.bind(py).call0()?)));
        }
        if let Some(count) = self.token_counter {
            let count = move |py: Python<'_>, text: &str| count.bind(py).call1((text,))?.extract::<u32>();
            builder = builder.try_token_counter(move |_, text| {
                Ok(call_hook("token_counter", |py| count(py, text))? as usize)
            });
        }
        builder
    }
}

fn describe(py: Python<'_>, status: &Status) -> (String, u64, Option<PyErr>) {
    (status.plan.clone(), status.generation, status.error.as_ref().map(|error| errors::from_core(py, error)))
}

fn time(name: &str, object: &Bound<'_, PyAny>) -> PyResult<SystemTime> {
    let json = values::read(name, object)?.json;
    let time = serde_json::from_str::<String>(json.get())
        .ok()
        .and_then(|text| text.parse::<jiff::Timestamp>().ok()?.try_into().ok());
    time.ok_or_else(|| {
        let message = format!("`{name}` must be a datetime, or text such as `2026-07-25T14:00:00Z`");
        errors::new(object.py(), "Data", &message)
    })
}

/// Lets other threads run during `work`, which may call the host's clock.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    let outcome = py.detach(|| catching(work)).map_err(|panicked| panicked.into_error(py))?;
    outcome.map_err(|error| errors::from_core(py, &error))
}

#[pyclass(frozen, module = "promptplan._native")]
pub struct Engine {
    engine: Local<promptplan::Engine>,
    paces: Arc<Paces>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, settings: &Bound<'_, PyAny>) -> PyResult<Engine> {
        let settings: Settings = Visit::begin().and_then(|_visit| settings.extract())?;
        let engine = detached(py, || settings.builder().load())?;
        Ok(Engine { engine: Local::new(engine), paces: Arc::default() })
    }

    /// Whether it was loaded by a process that this one was forked from.
    #[getter]
    fn is_inherited(&self) -> bool {
        self.engine.is_inherited()
    }

    fn run(
        &self,
        py: Python<'_>,
        now: Option<&Bound<'_, PyAny>>,
        id: Option<&str>,
        trace_id: Option<&str>,
    ) -> PyResult<Run> {
        let (engine, now) = (self.engine.get(py)?, now.map(|now| time("now", now)).transpose()?);
        let mut run = now.map_or_else(|| engine.run(), |now| engine.run_at(now));
        run.now().map_err(|error| errors::from_core(py, &error))?;
        run = id.into_iter().fold(run, promptplan::Run::with_id);
        run = trace_id.into_iter().fold(run, promptplan::Run::with_trace_id);
        Ok(Run { run: Local::new(run), paces: self.paces.clone() })
    }

    /// Gives the entry, and its attributes for a span.
    fn record<'py>(&self, assembly: &Assembly, usage: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, usage) = (usage.py(), values::read("usage", usage)?.json);
        let engine = self.engine.get(py)?;
        let entry = detached(py, || engine.record(&assembly.0, usage))?;
        Ok(pythonize(py, &(&entry, entry.span_attributes()))?)
    }

    fn sign<'py>(&self, stored: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, stored) = (stored.py(), values::read("stored", stored)?.json);
        let engine = self.engine.get(py)?;
        Ok(pythonize(py, &detached(py, || engine.sign(stored))?)?)
    }

    fn cache_report<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let engine = self.engine.get(py)?;
        Ok(pythonize(py, &detached(py, || engine.cache_report())?)?)
    }

    fn invalidate(&self, py: Python<'_>, event: String, args: &Bound<'_, PyAny>) -> PyResult<Call> {
        let (engine, args) = (self.engine.get(py)?.clone(), values::read("", args)?.json);
        let work = async move { engine.invalidate(&event, args).await.map(|()| Output::Json(Json::Null)) };
        Ok(Call::new(None, work))
    }

    fn reload(&self, py: Python<'_>) -> PyResult<()> {
        let engine = self.engine.get(py)?;
        detached(py, || engine.reload())
    }

    fn status(&self, py: Python<'_>) -> PyResult<(String, u64, Option<PyErr>)> {
        Ok(describe(py, &self.engine.get(py)?.status()))
    }

    fn prompts(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self.engine.get(py)?.prompts())
    }
}

#[pyclass(frozen, module = "promptplan._native")]
pub struct Run {
    run: Local<promptplan::Run>,
    paces: Arc<Paces>,
}

impl Run {
    fn call<F: Future<Output = Result<Output, Error>> + Send + 'static>(
        &self,
        py: Python<'_>,
        name: &str,
        host: Py<PyAny>,
        weight: usize,
        work: impl FnOnce(promptplan::Run, String) -> F,
    ) -> PyResult<Call> {
        let run = self.run.get(py)?.clone().with_context(Caller(host));
        let pace = Pace { paces: self.paces.clone(), name: name.to_owned(), weight };
        Ok(Call::new(Some(pace), work(run, name.to_owned())))
    }
}

#[pymethods]
impl Run {
    #[getter]
    fn id(&self, py: Python<'_>) -> PyResult<&str> {
        Ok(self.run.get(py)?.id())
    }

    fn assemble(
        &self,
        prompt: &str,
        data: &Bound<'_, PyAny>,
        options: Options<'_>,
        caller: Py<PyAny>,
    ) -> PyResult<Call> {
        let Options(state, model, step, trace_id) = options;
        let state = state.map(|state| values::read("state", &state)).transpose()?;
        let step = step.map(|step| values::read("agent", &step)).transpose()?;
        let weight: usize = state.iter().chain(&step).map(|read| read.weight).sum();
        let mut options = CallOptions::default();
        options.model = model;
        options.framework =
            step.map(|step| serde_json::from_str(step.json.get())).transpose().map_err(|error| {
                errors::new(data.py(), "Data", &format!("the agent's request cannot be read: {error}"))
            })?;
        let (inputs, inputs_weight) = values::read_inputs(data)?;
        self.call(data.py(), prompt, caller, weight + inputs_weight, |mut run, prompt| async move {
            if let Some(id) = trace_id.filter(|_| run.trace_id().is_none()) {
                run = run.with_trace_id(&id);
            }
            options.state = state.map(|state| ConversationState::from_json(state.json.get())).transpose()?;
            Ok(Output::Assembly(Box::new(run.assemble_data(&prompt, inputs, &options).await?)))
        })
    }

    fn value(&self, source: &str, data: &Bound<'_, PyAny>, caller: Py<PyAny>) -> PyResult<Call> {
        let values::Data { json, weight } = values::read("", data)?;
        self.call(data.py(), source, caller, weight, |run, source| async move {
            let value: Json = run.value(&source, json).await?;
            Ok(Output::Json(json!([value, run.times_in_value(&source, &value)])))
        })
    }

    fn declares_tool(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        Ok(self.run.get(py)?.declares_tool(name))
    }

    fn framework_fit<'py>(
        &self,
        py: Python<'py>,
        prompt: &str,
        framework: &str,
        cannot: Vec<String>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let cannot: Vec<_> = cannot.iter().map(String::as_str).collect();
        let fit = self.run.get(py)?.framework_fit(prompt, framework, &cannot);
        Ok(pythonize(py, &fit.map_err(|error| errors::from_core(py, &error))?)?)
    }

    fn send(&self, py: Python<'_>, assembly: &Assembly, caller: Py<PyAny>) -> PyResult<Call> {
        let (run, assembly) = (self.run.get(py)?.clone().with_context(Caller(caller)), assembly.0.clone());
        Ok(Call::new(None, async move { Ok(Output::Answer(Box::new(run.send_assembled(assembly).await?))) }))
    }
}

/// The options of an assembly: a state, a model's name, a framework's step and the current trace's id.
#[derive(FromPyObject)]
struct Options<'py>(Option<Bound<'py, PyAny>>, Option<String>, Option<Bound<'py, PyAny>>, Option<String>);
