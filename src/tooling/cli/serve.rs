//! The `serve` command.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use super::options::{EngineOptions, LedgerOptions, parse_positive_duration, parse_trace_url};
use super::{CliError, GRACE_PERIOD, files, output, start_runtime, stop_signal};
use crate::disk;
use crate::engine::Engine;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::limits::{CACHE_BYTES, FILE_BYTES, LIVE_RUNS, RUN_BYTES};
use crate::tooling::server::{self, AccessPolicy, INSPECTOR_PATH, RunLimits, ServerSettings};

/// The token has no flag, since anyone on the machine can read a program's arguments.
const TOKEN_VARIABLE: &str = "PROMPTPLAN_TOKEN";

#[derive(Args)]
pub(super) struct ServeCommand {
    #[command(flatten)]
    engine: EngineOptions,
    /// Where to listen; port 0 takes a free one. Any address but loopback needs a token.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878", value_parser = parse_address)]
    listen: SocketAddr,
    /// A file with the bearer token that callers must send [default: the variable PROMPTPLAN_TOKEN].
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A name that callers may reach the server by, beside `localhost` and IP addresses. Repeat it for more.
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Do not serve the inspector, which shows the project's fixtures to whoever may call the server.
    #[arg(long)]
    no_inspector: bool,
    /// Do not reload when the files change.
    #[arg(long, conflicts_with_all = ["poll", "allow_breaking_reloads"])]
    no_watch: bool,
    /// Also read the files this often, for file systems that report no changes.
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration, num_args = 0..=1, default_missing_value = "2s")]
    poll: Option<Duration>,
    /// Accept a reload that could break callers, such as one that removes a prompt.
    #[arg(long)]
    allow_breaking_reloads: bool,
    /// The bound of the in-process cache.
    #[arg(long, value_name = "BYTES", default_value_t = CACHE_BYTES, conflicts_with = "cache")]
    cache_bytes: u64,
    /// How long a run lasts without a request.
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_positive_duration)]
    run_idle: Duration,
    /// How many runs may be live at once.
    #[arg(long, value_name = "NUMBER", default_value_t = const { NonZeroUsize::new(LIVE_RUNS).unwrap() })]
    max_runs: NonZeroUsize,
    /// How much memory the live runs may hold together.
    #[arg(long, value_name = "BYTES", default_value_t = RUN_BYTES)]
    run_bytes: usize,
    /// How long a client may stay idle, or take to send a request or to read an answer.
    #[arg(long, value_name = "DURATION", default_value = "75s", value_parser = parse_positive_duration)]
    client_timeout: Duration,
    /// How long requests under way may go on after SIGTERM or Ctrl-C.
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = parse_positive_duration)]
    stop_timeout: Duration,
    /// `off`, `error`, `warn`, `info`, or `debug` for each request, assembly and source.
    #[arg(long, value_name = "LEVEL", env = "PROMPTPLAN_LOG", default_value = "info")]
    log: LevelFilter,
    #[command(flatten)]
    ledger: LedgerOptions,
    /// Turns trace ids into links, as in `https://traces.example/trace/{trace_id}`.
    #[arg(long, value_name = "PATTERN", env = "PROMPTPLAN_TRACE_URL", value_parser = parse_trace_url)]
    trace_url: Option<String>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "write an IP address and a port, such as `127.0.0.1:7878`")
}

impl ServeCommand {
    pub fn run(self) -> Result<(), CliError> {
        let settings = ServerSettings {
            access: AccessPolicy::new(self.listen, &self.token()?, &self.allow_host)
                .map_err(CliError::Usage)?,
            client_timeout: self.client_timeout,
            stop_timeout: self.stop_timeout,
            run_limits: RunLimits { idle: self.run_idle, runs: self.max_runs.get(), bytes: self.run_bytes },
            has_inspector: !self.no_inspector,
        };
        start_logging(self.log);
        let engine = self.load()?;
        let connections = start_runtime(Builder::new_multi_thread())?;
        let workers = start_runtime(Builder::new_multi_thread())?;
        let result = connections.block_on(self.serve(engine, workers.handle().clone(), settings));
        // This also stops the programs that sources started.
        workers.shutdown_timeout(GRACE_PERIOD);
        Ok(result?)
    }

    fn token(&self) -> Result<String, CliError> {
        let Some(path) = &self.token_file else {
            return Ok(std::env::var_os(TOKEN_VARIABLE).unwrap_or_default().to_string_lossy().into_owned());
        };
        let token = files::read_text(path, FILE_BYTES).map_err(|error| CliError::Usage(error.to_string()))?;
        if token.trim().is_empty() {
            output::warn(&format!("{} is empty, so there is no token", files::input_name(path)));
        }
        Ok(token)
    }

    fn load(&self) -> Result<Engine, CliError> {
        let mut builder = self.engine.builder()?.cache_bytes(self.cache_bytes).watch(!self.no_watch);
        if let Some(interval) = self.poll {
            builder = builder.poll(interval);
        }
        if let Some(pattern) = &self.trace_url {
            builder = builder.trace_url(pattern);
        }
        Ok(self.ledger.apply(builder).allow_breaking_reloads(self.allow_breaking_reloads).load()?)
    }

    async fn serve(&self, engine: Engine, workers: Handle, settings: ServerSettings) -> Result<(), Error> {
        let cannot_listen = |error| {
            let message = format!("cannot listen on `{}`: {}", self.listen, disk::describe_error(&error));
            Error::new(ErrorKind::Setup, message)
        };
        let listener = TcpListener::bind(self.listen).await.map_err(cannot_listen)?;
        // The first poll installs the signal handlers, which must happen before the address is announced.
        let mut stop = std::pin::pin!(stop_signal());
        if stop.as_mut().now_or_never().is_none() {
            let address = listener.local_addr().map_err(cannot_listen)?;
            // Scripts read the address from the first line.
            output::note(&format!("listening on http://{address}"));
            if settings.has_inspector {
                output::note(&format!("the inspector is at {}", inspector_url(address)));
            }
            server::serve(listener, engine, workers, settings, stop).await;
        }
        Ok(())
    }
}

/// Uses `localhost` for a wildcard address such as `0.0.0.0`, which a browser cannot open.
fn inspector_url(address: SocketAddr) -> String {
    match address.ip().is_unspecified() {
        true => format!("http://localhost:{}{INSPECTOR_PATH}", address.port()),
        false => format!("http://{address}{INSPECTOR_PATH}"),
    }
}

fn start_logging(level: LevelFilter) {
    let spans = if level >= LevelFilter::DEBUG { FmtSpan::CLOSE } else { FmtSpan::NONE };
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Log only this crate's events, since a dependency might log a URL or a header.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // This fails only in a host that has a subscriber already, which then gets the events.
    let _ = tracing_subscriber::registry().with(layer.with_span_events(spans)).with(filter).try_init();
}
