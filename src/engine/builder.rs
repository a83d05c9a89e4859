use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::reload::{Origin, Reloader, Reloading};
use super::send::HostModel;
use super::{Engine, Run, Shared, Status};
use crate::engine::ledger::{self, Ledger};
use crate::engine::limits::CACHE_BYTES;
use crate::engine::sources::{BlockingCalls, Cache, Clock, Environment, Sources};
use crate::engine::token_counters::{HostCounter, TokenCounters};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{BoxError, Error};
use crate::runtime::template::tape::Tape;

pub(super) type HostFunction =
    Arc<dyn Fn(Run, Json) -> BoxFuture<'static, Result<Tape, BoxError>> + Send + Sync>;

/// Sets up an [`Engine`].
#[must_use]
pub struct Builder {
    origin: Origin,
    root: Option<PathBuf>,
    functions: HashMap<String, HostFunction>,
    models: HashMap<String, HostModel>,
    counter: Option<HostCounter>,
    clock: Clock,
    environment: Environment,
    allow_exec: bool,
    cache_bytes: u64,
    #[cfg(feature = "redis")]
    shared_cache: Option<(String, String)>,
    pub(crate) reloading: Reloading,
    pub(super) ledger: ledger::Settings,
}

fn arguments<A: DeserializeOwned>(args: Json) -> Result<A, String> {
    serde_json::from_value(args).map_err(|error| format!("its function cannot take its arguments: {error}"))
}

impl Builder {
    pub(super) fn new(origin: Origin) -> Builder {
        Builder {
            origin,
            root: None,
            functions: HashMap::new(),
            models: HashMap::new(),
            counter: None,
            clock: Arc::new(|| Ok(SystemTime::now())),
            environment: Environment::default(),
            allow_exec: false,
            cache_bytes: CACHE_BYTES,
            #[cfg(feature = "redis")]
            shared_cache: None,
            reloading: Reloading::default(),
            ledger: ledger::Settings::default(),
        }
    }

    /// Supplies a source that has no driver. `function` gets its arguments, as a struct or as a JSON object.
    ///
    /// It runs as a task of its own. If it fails, panics or passes its `timeout`, only its source fails.
    pub fn source<A, T, E, F>(self, name: &str, function: impl Fn(A) -> F + Send + Sync + 'static) -> Builder
    where
        A: DeserializeOwned,
        T: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.source_with_run(name, move |_, args| function(args))
    }

    /// As [`Builder::source`], for a function that also gets the run that needs it, with its id and its
    /// [context](Run::with_context). A fetch that several runs share gets the first.
    pub fn source_with_run<A, T, E, F>(
        mut self,
        name: &str,
        function: impl Fn(Run, A) -> F + Send + Sync + 'static,
    ) -> Builder
    where
        A: DeserializeOwned,
        T: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let call = move |run, args| {
            let started = arguments(args).map(|args| function(run, args));
            async move { Ok(Tape::of(&started?.await.map_err(Into::into)?)?) }.boxed()
        };
        self.functions.insert(name.to_owned(), Arc::new(call));
        self
    }

    /// As [`Builder::source`], for a function that blocks. It runs on a thread of its own.
    ///
    /// While a call that was given up on is still running, the next with the same arguments waits for it.
    pub fn blocking_source<A, T, E>(
        self,
        name: &str,
        function: impl Fn(A) -> Result<T, E> + Send + Sync + 'static,
    ) -> Builder
    where
        A: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
        E: Into<BoxError>,
    {
        let function = Arc::new(move |args| function(args).map_err(Into::into));
        let calls = Arc::new(BlockingCalls::default());
        self.source(name, move |args: Json| {
            let (function, calls) = (function.clone(), calls.clone());
            async move {
                let key = blake3::hash(args.to_string().as_bytes());
                let args = arguments(args)?;
                calls.run(key, move || function(args)).await?
            }
        })
    }

    /// Makes the calls to a declared model, in place of our client. `function` returns the answer's text,
    /// which is JSON if the assembly has an `output`.
    pub fn model<E, F>(self, name: &str, function: impl Fn(Assembly) -> F + Send + Sync + 'static) -> Builder
    where
        E: Into<BoxError>,
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        self.model_with_run(name, move |_, assembly| function(assembly))
    }

    /// As [`Builder::model`], for a function that also gets the run that needs it.
    pub fn model_with_run<E, F>(
        mut self,
        name: &str,
        function: impl Fn(Run, Assembly) -> F + Send + Sync + 'static,
    ) -> Builder
    where
        E: Into<BoxError>,
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        let call =
            move |run, assembly| function(run, assembly).map(|answer| answer.map_err(Into::into)).boxed();
        self.models.insert(name.to_owned(), Arc::new(call));
        self
    }

    /// Counts tokens for the prompts that say `tokenizer=host`.
    pub fn token_counter(self, count: impl Fn(&str) -> usize + Send + Sync + 'static) -> Builder {
        self.try_token_counter(move |_, text| Ok(count(text)))
    }

    /// As [`Builder::token_counter`], for a function that gets the run too, and whose failure fails the assembly.
    pub fn try_token_counter(
        mut self,
        count: impl Fn(&Run, &str) -> Result<usize, BoxError> + Send + Sync + 'static,
    ) -> Builder {
        self.counter = Some(Arc::new(count));
        self
    }

    /// Lets `exec` sources run programs. Whoever can edit the project can then run anything.
    pub fn allow_exec(mut self, allow: bool) -> Builder {
        self.allow_exec = allow;
        self
    }

    /// The folder that `file` sources, programs and tokenizers are found from. By default it is the
    /// project's, or the one that holds the built plan.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.root = Some(folder.into());
        self
    }

    /// Replaces the system's clock, for tests. Runs start by it and cached values expire by it.
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Builder {
        self.try_clock(move || Ok(now()))
    }

    /// As [`Builder::clock`], for a function whose failure fails the call that needed the time.
    pub fn try_clock(
        mut self,
        now: impl Fn() -> Result<SystemTime, BoxError> + Send + Sync + 'static,
    ) -> Builder {
        self.clock = Arc::new(now);
        self
    }

    /// Bounds the in-process cache. The default is 64 MiB.
    pub fn cache_bytes(mut self, bytes: u64) -> Builder {
        self.cache_bytes = bytes;
        self
    }

    /// Keeps the cache in Redis or Valkey, shared by all the replicas that use this `namespace` there.
    ///
    /// Give each project, and each environment of it, a namespace of its own: their functions' results differ.
    #[cfg(feature = "redis")]
    pub fn shared_cache(mut self, url: &str, namespace: &str) -> Builder {
        self.shared_cache = Some((url.to_owned(), namespace.to_owned()));
        self
    }

    /// Reloads whenever the project's files change.
    #[cfg(feature = "watch")]
    pub fn watch(mut self, watch: bool) -> Builder {
        self.reloading.watch = watch;
        self
    }

    /// Watches, and also reads the files this often, for network file systems that report no changes.
    #[cfg(feature = "watch")]
    pub fn poll(mut self, interval: std::time::Duration) -> Builder {
        self.reloading.poll = Some(interval);
        self.watch(true)
    }

    /// Sets an environment variable for this engine alone: for `env` sources, secrets, API keys and programs.
    pub fn env(mut self, variable: impl Into<String>, value: impl Into<String>) -> Builder {
        self.environment.0.insert(variable.into(), value.into());
        self
    }

    /// Accepts a reload that could break this host, such as one that removes a prompt or adds a required input.
    pub fn allow_breaking_reloads(mut self, allow: bool) -> Builder {
        self.reloading.allow_breaking = allow;
        self
    }

    /// Calls `listener` after each reload that changes the [`Status`].
    pub fn on_reload(mut self, listener: impl Fn(&Status) + Send + Sync + 'static) -> Builder {
        self.reloading.listener = Some(Box::new(listener));
        self
    }

    /// Compiles the project or reads the plan. No source runs yet.
    pub fn load(self) -> Result<Engine, Error> {
        let origin = self.origin.anchored();
        let root =
            self.root.map_or_else(|| origin.folder(), |root| std::path::absolute(&root).unwrap_or(root));
        let cache = Cache::in_memory(self.cache_bytes);
        #[cfg(feature = "redis")]
        let cache =
            self.shared_cache.map_or(Ok(cache), |(url, namespace)| Cache::in_redis(&url, &namespace))?;
        let sources = Sources {
            cache,
            flights: Default::default(),
            unattended_calls: Default::default(),
            file_reads: Default::default(),
            clock: self.clock,
            environment: self.environment,
            root: root.clone(),
            allow_exec: self.allow_exec,
            #[cfg(feature = "http")]
            http: Default::default(),
            #[cfg(feature = "http")]
            pauses: Default::default(),
        };
        let (reloader, counters) =
            (Reloader::new(origin, self.reloading)?, TokenCounters::new(root, self.counter));
        let (sources, ledger) = (Arc::new(sources), Ledger::open(&self.ledger)?);
        let shared = Arc::new(Shared {
            reloader,
            sources,
            functions: self.functions,
            models: self.models,
            counters,
            ledger,
        });
        #[cfg(feature = "watch")]
        super::watch::start(&shared)?;
        Ok(Engine { shared })
    }
}
