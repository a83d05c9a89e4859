//! Runs, and what they give.

use std::sync::Arc;

use napi::bindgen_prelude::{Either, External};
use napi_derive::napi;
use parking_lot::Mutex;
use promptplan::{Api, Assembly, CallOptions, ConversationState, Data, ErrorKind, Run};
use serde_json::Value;

use crate::engine::{Loaded, given, parse_time};
use crate::failure::Failure;
use crate::host::{self, Port};
use crate::json;
use crate::task::{self, Done, Output, Task};

/// A guess at what a run's values weigh, so that the collector comes for runs that were never closed.
const RUN_BYTES: usize = 64 * 1024;

pub struct Started {
    loaded: Loaded,
    number: u64,
    id: String,
}

impl Started {
    fn run(&self) -> Result<Run, Failure> {
        let run = self.loaded.with(|open| open.runs.get(&self.number).cloned())?;
        run.ok_or_else(|| Failure::setup("this run is closed"))
    }

    fn end(&self) {
        drop(self.loaded.with(|open| open.runs.remove(&self.number)));
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.end();
    }
}

#[napi]
pub fn start_run(
    loaded: &External<Loaded>,
    now: Option<String>,
    id: Option<String>,
    trace_id: Option<String>,
) -> napi::Result<External<Started>> {
    let (engine, now) = (loaded.engine()?, now.map(|now| parse_time("`now`", &now)).transpose()?);
    let run = now.map_or_else(|| engine.run(), |now| engine.run_at(now));
    let run = given(given(run, id.as_deref(), Run::with_id), trace_id.as_deref(), Run::with_trace_id);
    let id = run.id().to_owned();
    let number = loaded.with(|open| {
        open.started += 1;
        open.runs.insert(open.started, run);
        open.started
    })?;
    Ok(External::new_with_size_hint(Started { loaded: Loaded::clone(loaded), number, id }, RUN_BYTES))
}

#[napi]
pub fn run_id(started: &External<Started>) -> String {
    started.id.clone()
}

#[napi]
pub fn end_run(started: &External<Started>) {
    started.end();
}

/// The options of an assembly. The state and the framework's step are JSON.
#[napi(object, object_to_js = false)]
pub struct Options {
    pub state: Option<String>,
    pub model: Option<String>,
    pub step: Option<String>,
    /// The id of the current trace, for a run that was given none.
    pub trace_id: Option<String>,
    /// Whether a quick assembly may run on the event loop.
    pub may_hold_loop: bool,
}

/// An assembly that was made on the event loop.
#[napi(object, object_from_js = false)]
pub struct Assembled {
    pub json: String,
    pub handle: Option<External<Arc<Assembly>>>,
}

#[napi]
pub fn assemble(
    started: &External<Started>,
    prompt: String,
    data: String,
    options: Options,
    port: Option<Port>,
    done: Done,
) -> napi::Result<Either<Assembled, External<Task>>> {
    let Options { state, model, step, trace_id, may_hold_loop } = options;
    let run = host::through(started.run()?, port);
    let trace_id = trace_id.filter(|_| run.trace_id().is_none());
    let run = given(run, trace_id.as_deref(), Run::with_trace_id);
    let paces = started.loaded.paces.clone();
    let given_bytes = data.len() + state.iter().chain(&step).map(String::len).sum::<usize>();
    let starts_here = may_hold_loop && paces.is_likely_quick(&prompt, given_bytes);
    let work = async move {
        let assembling = async {
            let mut options = CallOptions::default();
            options.state = state.as_deref().map(ConversationState::from_json).transpose()?;
            options.model = model;
            options.framework = step.as_deref().map(json::read).transpose()?;
            let inputs = Data::from_json(&data)?;
            drop(data);
            let assembly = run.assemble_data(&prompt, inputs, &options).await?;
            let json = json::write(&assembly)?;
            // An assembly keeps its whole history for `recall`, however little of that is sent.
            let bytes = json.len() + given_bytes;
            Ok::<_, Failure>(Output { json, handle: Some((Arc::new(assembly), bytes)) })
        };
        paces.learn(&prompt, given_bytes, assembling).await
    };
    if !starts_here {
        return task::spawn(done, work).map(Either::B);
    }
    Ok(match task::start_here(done, work)? {
        Either::A(Output { json, handle }) => {
            let handle = handle.map(|(assembly, bytes)| External::new_with_size_hint(assembly, bytes));
            Either::A(Assembled { json, handle })
        }
        Either::B(task) => Either::B(task),
    })
}

/// A run that outlasts its closing, until `send` takes it.
pub struct Held(Mutex<Option<Run>>);

#[napi]
pub fn hold_run(started: &External<Started>) -> napi::Result<External<Held>> {
    Ok(External::new_with_size_hint(Held(Mutex::new(Some(started.run()?))), RUN_BYTES))
}

#[napi]
pub fn send(
    held: &External<Held>,
    assembly: &External<Arc<Assembly>>,
    port: Option<Port>,
    done: Done,
) -> napi::Result<External<Task>> {
    let run = held.0.lock().take().ok_or_else(|| Failure::setup("this run is closed"))?;
    let (run, assembly) = (host::through(run, port), Arc::clone(assembly));
    let work = async move {
        let answer = run.send_assembled(Assembly::clone(&assembly)).await?;
        Output::plain(&(&answer, answer.usage.map(|usage| usage.span_attributes()).unwrap_or_default()))
    };
    task::spawn(done, work)
}

#[napi]
pub fn value(
    started: &External<Started>,
    source: String,
    data: String,
    port: Option<Port>,
    done: Done,
) -> napi::Result<External<Task>> {
    let run = host::through(started.run()?, port);
    let work = async move { Output::plain(&run.value::<Value>(&source, json::raw(data)?).await?) };
    task::spawn(done, work)
}

#[napi(catch_unwind)]
pub fn request(assembly: &External<Arc<Assembly>>, api: String) -> napi::Result<String> {
    let api: Api = serde_json::from_value(api.into()).map_err(|error| {
        Failure::Own(ErrorKind::NotFound, error.to_string().replacen("variant", "API", 1))
    })?;
    Ok(json::write(&assembly.request(api).map_err(Failure::from)?)?)
}

#[napi(catch_unwind)]
pub fn recall(assembly: &External<Arc<Assembly>>, id: String) -> napi::Result<String> {
    Ok(json::write(&assembly.recall(&id))?)
}

#[napi(catch_unwind)]
pub fn review(assembly: &External<Arc<Assembly>>, name: String, arguments: String) -> napi::Result<String> {
    Ok(json::write(&assembly.review(&name, &arguments.into()))?)
}

#[napi]
pub fn declares_effects(assembly: &External<Arc<Assembly>>) -> bool {
    assembly.declares_effects()
}

#[napi(catch_unwind)]
pub fn span_attributes(assembly: &External<Arc<Assembly>>, with_text: bool) -> napi::Result<String> {
    Ok(json::write(&assembly.span_attributes(with_text))?)
}

#[napi(catch_unwind)]
pub fn call_attributes(assembly: &External<Arc<Assembly>>) -> napi::Result<String> {
    Ok(json::write(&assembly.call_attributes())?)
}

#[napi(catch_unwind)]
pub fn framework_request(assembly: &External<Arc<Assembly>>) -> napi::Result<String> {
    Ok(json::write(&assembly.framework_request().map_err(Failure::from)?)?)
}

#[napi(catch_unwind)]
pub fn declares_tool(assembly: &External<Arc<Assembly>>, name: String) -> bool {
    assembly.declares_tool(&name)
}

#[napi(catch_unwind)]
pub fn framework_fit(
    started: &External<Started>,
    prompt: String,
    framework: String,
    cannot: Vec<String>,
) -> napi::Result<String> {
    let cannot: Vec<_> = cannot.iter().map(String::as_str).collect();
    Ok(json::write(&started.run()?.framework_fit(&prompt, &framework, &cannot).map_err(Failure::from)?)?)
}
