use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::reload::{PlanOrigin, ReloadOptions, Reloader};
use super::send::HostModel;
use super::{Engine, EngineCore, Run, Status};
use crate::engine::ledger::{self, Ledger};
use crate::engine::limits::CACHE_BYTES;
use crate::engine::sources::{BlockingCalls, Clock, Environment, SourceCache, SourceContext};
use crate::engine::token_counters::{HostCounter, TokenCounters};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{BoxError, Error};
use crate::runtime::signing::SigningKeys;
use crate::runtime::template::tape::Tape;

pub(super) type HostFunction =
    Arc<dyn Fn(Run, Json) -> BoxFuture<'static, Result<Tape, BoxError>> + Send + Sync>;

/// Sets up an [`Engine`].
#[must_use]
pub struct Builder {
    origin: PlanOrigin,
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
    pub(crate) reloading: ReloadOptions,
    pub(super) ledger: ledger::LedgerSettings,
    pub(super) signing_keys: Vec<Vec<u8>>,
}

fn parse_arguments<A: DeserializeOwned>(args: Json) -> Result<A, String> {
    serde_json::from_value(args).map_err(|error| format!("its function cannot take its arguments: {error}"))
}

impl Builder {
    pub(super) fn new(origin: PlanOrigin) -> Builder {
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
            reloading: ReloadOptions::default(),
            ledger: ledger::LedgerSettings::default(),
            signing_keys: Vec::new(),
        }
    }

    /// Supplies a source that has no driver. `function` gets its arguments, as a struct or as a JSON object.
    ///
    /// The function runs as its own task. If it fails, panics or exceeds its `timeout`, only its source fails.
    pub fn source<A, T, E, F>(self, name: &str, function: impl Fn(A) -> F + Send + Sync + 'static) -> Builder
    where
        A: DeserializeOwned,
        T: Serialize,
        E: Into<BoxError>,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.source_with_run(name, move |_, args| function(args))
    }

    /// Like [`Builder::source`], but the function also gets the calling run, with its id and its
    /// [context](Run::with_context). When several runs share a fetch, the function gets the run that started it.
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
            let started = parse_arguments(args).map(|args| function(run, args));
            async move { Ok(Tape::of(&started?.await.map_err(Into::into)?)?) }.boxed()
        };
        self.functions.insert(name.to_owned(), Arc::new(call));
        self
    }

    /// Like [`Builder::source`], for a blocking function, which runs on its own thread.
    ///
    /// While an abandoned call is still running, the next call with the same arguments waits for it.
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
            let function = function.clone();
            let calls = calls.clone();
            async move {
                let key = blake3::hash(args.to_string().as_bytes());
                let args = parse_arguments(args)?;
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

    /// Like [`Builder::model`], but the function also gets the calling run.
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

    /// Like [`Builder::token_counter`], but the function also gets the run, and its error fails the assembly.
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

    /// The base folder for `file` sources, programs and tokenizers. The default is the folder of the project or of
    /// the built plan.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Builder {
        self.root = Some(folder.into());
        self
    }

    /// Replaces the system clock, for tests. The clock sets the start time of runs and expires cached values.
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Builder {
        self.try_clock(move || Ok(now()))
    }

    /// Like [`Builder::clock`], but the function's error fails the call that needed the time.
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
        let signing_keys = SigningKeys::new(self.signing_keys)?;
        let origin = self.origin.into_absolute();
        let root =
            self.root.map_or_else(|| origin.folder(), |root| std::path::absolute(&root).unwrap_or(root));
        let cache = SourceCache::in_memory(self.cache_bytes);
        #[cfg(feature = "redis")]
        let cache = match self.shared_cache {
            Some((url, namespace)) => SourceCache::in_redis(&url, &namespace)?,
            None => cache,
        };
        let sources = SourceContext {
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
            #[cfg(feature = "mcp")]
            servers: Default::default(),
        };
        let loaded = origin.load();
        let core = Arc::new(EngineCore {
            reloader: Reloader::new(origin, self.reloading, loaded.program?),
            sources: Arc::new(sources),
            functions: self.functions,
            models: self.models,
            counters: TokenCounters::new(root, self.counter),
            ledger: Ledger::open(&self.ledger)?,
            summaries: Default::default(),
            signing_keys,
        });
        #[cfg(feature = "watch")]
        super::watch::start(&core, loaded.consulted)?;
        Ok(Engine { core })
    }
}
