//! Calls the host's functions, on the event loop and on behalf of the call that needs them.

use parking_lot::Mutex;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use napi::Status;
use napi::bindgen_prelude::{External, FnArgs, Unknown};
use napi::threadsafe_function::ThreadsafeFunction;
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi_derive::napi;
use promptplan::{Assembly, BoxError, Run};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::json;

/// A JavaScript function that any thread may call, and that does not keep the process alive.
pub type Weak<T> = ThreadsafeFunction<T, Unknown<'static>, T, Status, false, true>;

/// Takes a question's number, and the question; or the number alone, once nobody waits for the answer.
pub type Port = Weak<FnArgs<(u32, Option<Question>)>>;

#[napi(object, object_from_js = false)]
pub struct Question {
    pub kind: &'static str,
    pub name: String,
    pub json: String,
    pub assembly: Option<External<Arc<Assembly>>>,
    pub reply: External<Reply>,
}

type Answer = Result<String, Thrown>;

pub struct Reply(Mutex<Option<oneshot::Sender<Answer>>>);

impl Reply {
    fn send(&self, answer: Answer) {
        if let Some(sender) = self.0.lock().take() {
            drop(sender.send(answer));
        }
    }
}

#[napi]
pub fn answer(reply: &External<Reply>, json: String) {
    reply.send(Ok(json));
}

#[napi]
pub fn fail(reply: &External<Reply>, message: String, id: f64, forget: Weak<f64>) {
    reply.send(Err(Thrown { id, message, forget }));
}

/// What a function threw. JavaScript keeps the value under `id` for as long as an error can name it as its cause.
pub struct Thrown {
    pub id: f64,
    message: String,
    forget: Weak<f64>,
}

impl Drop for Thrown {
    fn drop(&mut self) {
        self.forget.call(self.id, NonBlocking);
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Thrown {}

/// The JavaScript end of one call. A refresh in the background keeps it after the call has returned.
struct Caller {
    port: Option<Port>,
    asked: AtomicU32,
}

/// The same run, whose functions are called through `port`.
pub(crate) fn through(run: Run, port: Option<Port>) -> Run {
    run.with_context(Caller { port, asked: AtomicU32::new(0) })
}

/// Withdraws its question when it is dropped, which aborts the function's signal.
struct Waiting<'a>(Option<&'a Port>, u32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(port) = self.0 {
            port.call((self.1, None).into(), NonBlocking);
        }
    }
}

async fn ask<T: DeserializeOwned>(
    run: &Run,
    kind: &'static str,
    name: String,
    json: Result<String, Failure>,
    assembly: Option<Assembly>,
) -> Result<T, BoxError> {
    const GONE: &str = "the thread that has its function has ended";
    let caller = run.context::<Caller>().ok_or(GONE)?;
    let (port, number) = (caller.port.as_ref().ok_or(GONE)?, caller.asked.fetch_add(1, Ordering::Relaxed));
    let json = json.map_err(|_| "its arguments cannot be written as JSON")?;
    let (sender, mut receiver) = oneshot::channel();
    let (assembly, reply) =
        (assembly.map(Arc::new).map(External::new), External::new(Reply(Mutex::new(Some(sender)))));
    port.call((number, Some(Question { kind, name, json, assembly, reply })).into(), NonBlocking);
    let mut waiting = Waiting(Some(port), number);
    let answer = loop {
        // A question that is still queued when its worker ends is never dropped.
        match tokio::time::timeout(Duration::from_secs(1), &mut receiver).await {
            Ok(answer) => break answer,
            Err(_) if port.aborted() => return Err(GONE.into()),
            Err(_) => {}
        }
    };
    waiting.0 = None;
    Ok(serde_json::from_str(&answer.map_err(|_| GONE)??)?)
}

pub(crate) async fn source(run: Run, name: String, args: Value) -> Result<Box<RawValue>, BoxError> {
    ask(&run, "source", name, json::write(&args), None).await
}

pub(crate) async fn model(run: Run, name: String, assembly: Assembly) -> Result<String, BoxError> {
    ask(&run, "model", name, json::write(&assembly), Some(assembly)).await
}

pub(crate) fn count_tokens(run: &Run, text: &str) -> Result<usize, BoxError> {
    let asking = ask(run, "counter", String::new(), json::write(&text), None);
    let count = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(asking));
    count.map_err(|error| format!("`tokenCounter` failed: {error}").into())
}
