//! Runs, and what they give.

use std::sync::Arc;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use promptplan::{Api, Assembly, ConversationState, ErrorKind, Run};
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

#[napi]
pub fn assemble(
    started: &External<Started>,
    prompt: String,
    data: String,
    state: Option<String>,
    port: Option<Port>,
    done: Done,
) -> napi::Result<External<Task>> {
    let run = host::through(started.run()?, port);
    let work = async move {
        let data_bytes = data.len();
        let data = json::raw(data)?;
        let assembly = match state {
            Some(state) => run.assemble_next(&prompt, data, &ConversationState::from_json(&state)?).await?,
            None => run.assemble(&prompt, data).await?,
        };
        let json = json::write(&assembly)?;
        // An assembly keeps its whole history for `recall`, however little of that is sent.
        let bytes = json.len() + data_bytes;
        Ok(Output { json, handle: Some((Arc::new(assembly), bytes)) })
    };
    task::spawn(done, work)
}

#[napi]
pub fn send(
    started: &External<Started>,
    prompt: String,
    data: String,
    port: Option<Port>,
    done: Done,
) -> napi::Result<External<Task>> {
    let run = host::through(started.run()?, port);
    let work = async move { Output::plain(&run.send(&prompt, json::raw(data)?).await?) };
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
pub fn request(
    assembly: &External<Arc<Assembly>>,
    api: String,
    with_current_tools: bool,
) -> napi::Result<String> {
    let api: Api = serde_json::from_value(api.into()).map_err(|error| {
        Failure::Own(ErrorKind::NotFound, error.to_string().replacen("variant", "API", 1))
    })?;
    let request =
        if with_current_tools { assembly.request_with_current_tools(api) } else { assembly.request(api) };
    Ok(json::write(&request.map_err(Failure::from)?)?)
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
