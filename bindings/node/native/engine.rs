//! Loading, and all that concerns a whole engine.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use napi::bindgen_prelude::External;
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi_derive::napi;
use promptplan::{Assembly, Builder, Engine, Run, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::pace::Paces;
use crate::task::{self, Done, Output, Task};
use crate::{host, json};

/// An engine until it is closed. It owns its runs, so that none can keep its watcher or its files open.
#[derive(Clone)]
pub struct Loaded {
    open: Arc<Mutex<Option<Open>>>,
    /// The host's clock as it was last read. Other threads cannot wait for the event loop to read it.
    time: Arc<Mutex<SystemTime>>,
    pub(crate) paces: Arc<Paces>,
}

pub(crate) struct Open {
    pub engine: Engine,
    pub runs: HashMap<u64, Run>,
    pub started: u64,
}

impl Loaded {
    pub(crate) fn with<T>(&self, read: impl FnOnce(&mut Open) -> T) -> Result<T, Failure> {
        self.open.lock().as_mut().map(read).ok_or_else(|| Failure::setup("these prompts are closed"))
    }

    pub(crate) fn engine(&self) -> Result<Engine, Failure> {
        self.with(|open| open.engine.clone())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    origin: Origin,
    sources: Vec<String>,
    models: Vec<String>,
    counts_tokens: bool,
    has_clock: bool,
    env: HashMap<String, String>,
    root: Option<String>,
    watch: Option<bool>,
    poll_ms: Option<u64>,
    allow_breaking_reloads: Option<bool>,
    allow_exec: Option<bool>,
    cache_bytes: Option<u64>,
    shared_cache: Option<String>,
    cache_namespace: Option<String>,
    ledger: Option<String>,
    ledger_max_requests: Option<u64>,
    ledger_max_age_ms: Option<u64>,
    ledger_text: Option<bool>,
    trace_url: Option<String>,
    signing_keys: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Origin {
    Path(String),
    Plan(String),
}

impl Settings {
    fn builder(self, time: Arc<Mutex<SystemTime>>) -> Builder {
        let mut builder = match self.origin {
            Origin::Path(path) => Engine::builder(path),
            Origin::Plan(text) => Engine::builder_from_plan(text),
        };
        for name in self.sources {
            builder = builder
                .source_with_run(&name.clone(), move |run, args| host::source(run, name.clone(), args));
        }
        for name in self.models {
            builder = builder
                .model_with_run(&name.clone(), move |run, assembly| host::model(run, name.clone(), assembly));
        }
        for (variable, value) in self.env {
            builder = builder.env(variable, value);
        }
        if self.counts_tokens {
            builder = builder.try_token_counter(host::count_tokens);
        }
        if self.has_clock {
            builder = builder.clock(move || *time.lock());
        }
        if let Some(url) = self.shared_cache {
            builder = builder.shared_cache(&url, self.cache_namespace.as_deref().unwrap_or_default());
        }
        builder = self.signing_keys.into_iter().fold(builder, Builder::signing_key);
        builder = given(builder, self.root, Builder::root);
        builder = given(builder, self.watch, Builder::watch);
        builder = given(builder, self.poll_ms.map(Duration::from_millis), Builder::poll);
        builder = given(builder, self.allow_breaking_reloads, Builder::allow_breaking_reloads);
        builder = given(builder, self.allow_exec, Builder::allow_exec);
        builder = given(builder, self.ledger, Builder::ledger);
        builder = given(builder, self.ledger_max_requests, Builder::ledger_max_requests);
        builder = given(builder, self.ledger_max_age_ms.map(Duration::from_millis), Builder::ledger_max_age);
        builder = given(builder, self.ledger_text, Builder::ledger_text);
        builder = given(builder, self.trace_url, Builder::trace_url);
        given(builder, self.cache_bytes, Builder::cache_bytes)
    }
}

/// Applies a setting, if it has a value.
pub(crate) fn given<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

fn status_json(status: &Status) -> String {
    let error = status.error.clone().map(|error| Failure::from(error).to_json());
    json!({"plan": status.plan, "generation": status.generation, "error": error}).to_string()
}

#[napi]
pub fn load(settings: String, on_reload: host::Weak<String>, done: Done) -> napi::Result<External<Task>> {
    task::spawn_blocking(done, move || {
        let time = Arc::new(Mutex::new(SystemTime::now()));
        let builder = json::read::<Settings>(&settings)?.builder(time.clone());
        let builder = builder.on_reload(move |status| _ = on_reload.call(status_json(status), NonBlocking));
        let open = Open { engine: builder.load()?, runs: HashMap::new(), started: 0 };
        let loaded = Loaded { open: Arc::new(Mutex::new(Some(open))), time, paces: Arc::default() };
        Ok(Output { json: "null".to_owned(), handle: Some((loaded, 0)) })
    })
}

#[napi]
pub fn check(path: String, done: Done) -> napi::Result<External<Task>> {
    task::spawn_blocking(done, move || Output::plain(&promptplan::check(path)))
}

#[napi]
pub fn build(path: String, done: Done) -> napi::Result<External<Task>> {
    task::spawn_blocking(done, move || Output::plain(&promptplan::build(path)?))
}

pub(crate) fn parse_time(what: &str, text: &str) -> Result<SystemTime, Failure> {
    let time = text.parse::<jiff::Timestamp>().ok().and_then(|time| SystemTime::try_from(time).ok());
    time.ok_or_else(|| Failure::data(format!("{what} must be a `Date`, or like `2026-07-25T14:00:00Z`")))
}

#[napi]
pub fn set_clock(loaded: &External<Loaded>, time: String) -> napi::Result<()> {
    *loaded.time.lock() = parse_time("its result", &time)?;
    Ok(())
}

#[napi]
pub fn status(loaded: &External<Loaded>) -> napi::Result<String> {
    Ok(status_json(&loaded.engine()?.status()))
}

#[napi]
pub fn names(loaded: &External<Loaded>) -> napi::Result<Vec<String>> {
    Ok(loaded.engine()?.prompts())
}

#[napi]
pub fn reload(loaded: &External<Loaded>, done: Done) -> napi::Result<External<Task>> {
    let engine = loaded.engine()?;
    task::spawn_blocking(done, move || Output::plain(&engine.reload()?))
}

#[napi]
pub fn invalidate(
    loaded: &External<Loaded>,
    event: String,
    args: String,
    done: Done,
) -> napi::Result<External<Task>> {
    let engine = loaded.engine()?;
    task::spawn(
        done,
        async move { Output::plain(&engine.invalidate(&event, json::read::<Value>(&args)?).await?) },
    )
}

#[napi]
pub fn record(
    loaded: &External<Loaded>,
    assembly: &External<Arc<Assembly>>,
    usage: String,
    done: Done,
) -> napi::Result<External<Task>> {
    let (engine, assembly) = (loaded.engine()?, Arc::clone(assembly));
    task::spawn_blocking(done, move || {
        let entry = engine.record(&assembly, json::read::<Value>(&usage)?)?;
        Output::plain(&(&entry, entry.span_attributes()))
    })
}

#[napi(catch_unwind)]
pub fn sign(loaded: &External<Loaded>, stored: String) -> napi::Result<String> {
    Ok(json::write(&loaded.engine()?.sign(json::raw(stored)?).map_err(Failure::from)?)?)
}

#[napi]
pub fn cache_report(loaded: &External<Loaded>, done: Done) -> napi::Result<External<Task>> {
    let engine = loaded.engine()?;
    task::spawn_blocking(done, move || Output::plain(&engine.cache_report()?))
}

#[napi]
pub fn close(loaded: &External<Loaded>, done: Done) -> napi::Result<External<Task>> {
    let open = loaded.open.lock().take();
    task::spawn_blocking(done, move || {
        drop(open);
        Output::plain(&())
    })
}
