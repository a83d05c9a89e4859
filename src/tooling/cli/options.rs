//! The flags that set up an engine and its ledger.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgGroup, Args};

use super::{CliError, files};
use crate::engine::ledger::TraceUrl;
use crate::engine::{Builder, Engine, Run};
use crate::runtime::time::parse_duration;
use crate::tooling::limits::RUN_ID_BYTES;

#[derive(Args)]
pub(super) struct EngineOptions {
    /// A `.kdl` file, a folder of them or a built plan.
    pub path: PathBuf,
    /// Let `exec` sources and servers run programs.
    #[arg(long)]
    allow_exec: bool,
    /// Where `file` sources are found from [default: the project's folder, or the plan's].
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// Keep the cache in Redis or Valkey, as in `redis://host:6379/0`.
    #[arg(
        long,
        value_name = "URL",
        env = "PROMPTPLAN_CACHE",
        hide_env_values = true,
        requires = "cache_namespace"
    )]
    cache: Option<String>,
    /// Needed with `--cache`: a name that only the replicas of this deployment use, such as `shop-production`.
    #[arg(long, value_name = "NAME", env = "PROMPTPLAN_CACHE_NAMESPACE", requires = "cache")]
    cache_namespace: Option<String>,
}

impl EngineOptions {
    pub fn builder(&self) -> Result<Builder, CliError> {
        let mut builder = Engine::builder(&self.path).allow_exec(self.allow_exec);
        if let Some(root) = &self.root {
            builder = builder.root(root);
        }
        builder = signing_keys().into_iter().fold(builder, Builder::signing_key);
        match &self.cache {
            None => Ok(builder),
            #[cfg(feature = "redis")]
            Some(url) => Ok(builder.shared_cache(url, self.cache_namespace.as_deref().unwrap_or_default())),
            #[cfg(not(feature = "redis"))]
            Some(_) => Err(CliError::Usage("`--cache` needs a build with the `redis` feature".to_owned())),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Ledger")]
pub(super) struct LedgerOptions {
    /// Keep the ledger of what requests cost in this SQLite file, which is made if it is absent.
    #[arg(long, value_name = "FILE", value_parser = read_write_path())]
    pub ledger: Option<PathBuf>,
    /// Also keep the text of prompts, so that a miss can quote what changed.
    #[arg(long)]
    ledger_text: bool,
    /// How many requests to keep. A file remembers this [default: 20000].
    #[arg(long, value_name = "NUMBER")]
    ledger_max_requests: Option<NonZeroU64>,
    /// How long to keep a request. A file remembers this [default: 90d].
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    ledger_max_age: Option<Duration>,
}

impl LedgerOptions {
    pub fn apply(&self, mut builder: Builder) -> Builder {
        if let Some(file) = &self.ledger {
            builder = builder.ledger(file);
        }
        if let Some(requests) = self.ledger_max_requests {
            builder = builder.ledger_max_requests(requests.get());
        }
        if let Some(age) = self.ledger_max_age {
            builder = builder.ledger_max_age(age);
        }
        builder.ledger_text(self.ledger_text)
    }
}

/// Where one request is recorded, and under which names.
#[derive(Args)]
#[command(group = ArgGroup::new("recorded").multiple(true).requires("ledger")
    .args(["run", "trace_id", "ledger_text", "ledger_max_requests", "ledger_max_age"]))]
pub(super) struct RecordingOptions {
    #[command(flatten)]
    pub options: LedgerOptions,
    /// The run that the ledger counts it in [default: one of its own].
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    run: Option<String>,
    /// The trace that the ledger keeps beside it.
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    trace_id: Option<String>,
}

impl RecordingOptions {
    pub fn label(&self, mut run: Run) -> Run {
        if let Some(id) = &self.run {
            run = run.with_id(id);
        }
        if let Some(id) = &self.trace_id { run.with_trace_id(id) } else { run }
    }
}

/// The keys in `PROMPTPLAN_SIGNING_KEY`, between commas. There is no flag, since others can read a process's arguments.
pub(super) fn signing_keys() -> Vec<Vec<u8>> {
    let given = std::env::var_os("PROMPTPLAN_SIGNING_KEY");
    given.iter().flat_map(|keys| keys.as_encoded_bytes().split(|byte| *byte == b',')).map(Vec::from).collect()
}

/// Parses the path of a file that is both read and written, so `-` is refused.
pub(super) fn read_write_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match files::is_stdio(&path) {
        true => Err("name a file, as it is both read and written"),
        false => Ok(path),
    })
}

pub(super) fn parse_positive_duration(text: &str) -> Result<Duration, &'static str> {
    let positive = parse_duration(text).filter(|duration| duration.is_positive());
    positive.map(|duration| duration.unsigned_abs()).ok_or("write a duration above zero, such as `30s`")
}

pub(super) fn parse_id(text: &str) -> Result<String, String> {
    let fits = (1..=RUN_ID_BYTES).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or_else(|| format!("an id has from 1 to {RUN_ID_BYTES} bytes"))
}

pub(super) fn parse_trace_url(pattern: &str) -> Result<String, &'static str> {
    TraceUrl::new(pattern).map(|_| pattern.to_owned())
}
