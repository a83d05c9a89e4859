//! A host whose functions a test can watch, fail and hold up.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use promptplan::{Assembly, Builder, Engine, Error};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::support::{Clock, Project, text};

/// Supplies the sources `a`, `b` and `c`. Each answers with the number of its call, counted from 1.
#[derive(Clone, Default)]
pub struct Host(watch::Sender<State>);

#[derive(Default)]
struct State {
    calls: Vec<(&'static str, Value)>,
    /// Sources and arguments' values whose calls fail.
    failing: HashSet<String>,
    holding: HashSet<&'static str>,
    held: Vec<oneshot::Sender<()>>,
}

impl Host {
    pub fn serve(&self, builder: Builder) -> Builder {
        ["a", "b", "c"].into_iter().fold(builder, |builder, name| {
            let host = self.clone();
            builder.source(name, move |args: Value| host.clone().call(name, args))
        })
    }

    async fn call(self, name: &'static str, args: Value) -> Result<usize, &'static str> {
        let ((release, released), mut outcome) = (oneshot::channel(), Err("down"));
        self.0.send_modify(|state| {
            let mut words = args.as_object().unwrap().values().filter_map(Value::as_str).chain([name]);
            let fails = words.any(|word| state.failing.contains(word));
            state.calls.push((name, args.clone()));
            if !fails {
                outcome = Ok(state.calls.iter().filter(|(called, _)| *called == name).count());
            }
            if state.holding.contains(name) {
                state.held.push(release);
            }
        });
        let _ = released.await;
        outcome
    }

    pub fn args(&self, name: &str) -> Vec<Value> {
        let state = self.0.borrow();
        state.calls.iter().filter(|(called, _)| *called == name).map(|(_, args)| args.clone()).collect()
    }

    pub fn calls(&self, name: &str) -> usize {
        self.args(name).len()
    }

    pub fn fail(&self, source_or_argument: &str) {
        self.0.send_modify(|state| state.failing.extend([source_or_argument.to_owned()]));
    }

    pub fn mend(&self) {
        self.0.send_modify(|state| state.failing.clear());
    }

    /// Calls of `name` from now on wait to be released.
    pub fn hold(&self, name: &'static str) {
        self.0.send_modify(|state| state.holding.extend([name]));
    }

    /// Lets new calls through, while those that are held go on waiting.
    pub fn hold_no_more(&self) {
        self.0.send_modify(|state| state.holding.clear());
    }

    pub fn release(&self) {
        self.0.send_modify(|state| state.held.clear());
    }

    /// How many calls are waiting, and have not been cancelled.
    pub fn waiting(&self) -> usize {
        self.0.borrow().held.iter().filter(|held| !held.is_closed()).count()
    }

    pub async fn until_held(&self, calls: usize) {
        let mut changes = self.0.subscribe();
        let held = tokio::time::timeout(DEADLINE, changes.wait_for(|state| state.held.len() >= calls));
        held.await.unwrap().unwrap();
    }
}

pub const DEADLINE: Duration = Duration::from_secs(30);

/// A project with the prompt `p`, its engine, its host and its clock.
pub struct Rig {
    pub project: Project,
    pub engine: Engine,
    pub host: Host,
    pub clock: Clock,
}

/// `declarations`, and a prompt `p` whose one message is `template`.
pub fn kdl(declarations: &str, template: &str) -> String {
    format!("{declarations}\nprompt p {{ user text=#\"{template}\"# }}")
}

impl Rig {
    pub fn new(declarations: &str, template: &str) -> Rig {
        Rig::of(&kdl(declarations, template), |builder| builder)
    }

    pub fn of(kdl: &str, adjust: impl FnOnce(Builder) -> Builder) -> Rig {
        let (project, host, clock) = (Project::new(kdl), Host::default(), Clock::default());
        let engine = adjust(host.serve(project.builder().clock(clock.reader()))).load().unwrap();
        Rig { project, engine, host, clock }
    }

    pub async fn assemble(&self, data: Value) -> Result<Assembly, Error> {
        self.engine.assemble("p", data).await
    }

    /// The [`summary`] of an assembly in a new run.
    pub async fn with(&self, data: Value) -> String {
        summary(self.assemble(data).await)
    }

    pub async fn get(&self) -> String {
        self.with(json!({})).await
    }

    /// [`Rig::get`], once `seconds` have passed.
    pub async fn after(&self, seconds: u64) -> String {
        self.clock.advance(Duration::from_secs(seconds));
        self.get().await
    }

    pub fn start(&self, data: Value) -> JoinHandle<String> {
        let engine = self.engine.clone();
        tokio::spawn(async move { summary(engine.assemble("p", data).await) })
    }

    pub async fn invalidate(&self, args: Value) {
        self.engine.invalidate("changed", args).await.unwrap();
    }
}

/// The text and each source's status, as in `1 2 [cached fetched]`, or else the error.
pub fn summary(outcome: Result<Assembly, Error>) -> String {
    match outcome {
        Ok(assembly) => {
            let statuses: Vec<_> = assembly.sources.iter().map(|source| source.status.name()).collect();
            format!("{} [{}]", text(&assembly), statuses.join(" "))
        }
        Err(error) => format!("{error:?}"),
    }
}

/// Under paused time, returns once every other task is waiting.
pub async fn quiet() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}
