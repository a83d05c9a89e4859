//! `serve`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use super::options::{EngineOptions, LedgerOptions, duration, trace_url};
use super::{Failure, GRACE, files, output, runtime, stop_signal};
use crate::disk;
use crate::engine::Engine;
use crate::runtime::error::{Error, ErrorKind};
use crate::tooling::limits::{CACHE_BYTES, FILE_BYTES, LIVE_RUNS, RUN_BYTES};
use crate::tooling::server::{self, Access, RunLimits, Settings};

/// Not a flag, since anyone on the machine can read a program's arguments.
const TOKEN_VARIABLE: &str = "PROMPTPLAN_TOKEN";

#[derive(Args)]
pub(super) struct Serve {
    #[command(flatten)]
    engine: EngineOptions,
    /// Where to listen; port 0 takes a free one. Any address but loopback needs a token.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7878", value_parser = address)]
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
    #[arg(long, value_name = "DURATION", value_parser = duration, num_args = 0..=1, default_missing_value = "2s")]
    poll: Option<Duration>,
    /// Accept a reload that could break callers, such as one that removes a prompt.
    #[arg(long)]
    allow_breaking_reloads: bool,
    /// The bound of the in-process cache.
    #[arg(long, value_name = "BYTES", default_value_t = CACHE_BYTES, conflicts_with = "cache")]
    cache_bytes: u64,
    /// How long a run lasts without a request.
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    run_idle: Duration,
    /// How many runs may be live at once.
    #[arg(long, value_name = "NUMBER", default_value_t = const { NonZeroUsize::new(LIVE_RUNS).unwrap() })]
    max_runs: NonZeroUsize,
    /// How much memory the live runs may hold together.
    #[arg(long, value_name = "BYTES", default_value_t = RUN_BYTES)]
    run_bytes: usize,
    /// How long a client may stay idle, or take to send a request or to read an answer.
    #[arg(long, value_name = "DURATION", default_value = "75s", value_parser = duration)]
    client_timeout: Duration,
    /// How long requests under way may go on after SIGTERM or Ctrl-C.
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration)]
    stop_timeout: Duration,
    /// `off`, `error`, `warn`, `info`, or `debug` for each request, assembly and source.
    #[arg(long, value_name = "LEVEL", env = "PROMPTPLAN_LOG", default_value = "info")]
    log: LevelFilter,
    #[command(flatten)]
    ledger: LedgerOptions,
    /// Turns trace ids into links, as in `https://traces.example/trace/{trace_id}`.
    #[arg(long, value_name = "PATTERN", env = "PROMPTPLAN_TRACE_URL", value_parser = trace_url)]
    trace_url: Option<String>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "write an IP address and a port, such as `127.0.0.1:7878`")
}

impl Serve {
    pub fn run(self) -> Result<(), Failure> {
        let settings = Settings {
            access: Access::new(self.listen, &self.token()?, &self.allow_host).map_err(Failure::Usage)?,
            client_timeout: self.client_timeout,
            stop_timeout: self.stop_timeout,
            run_limits: RunLimits { idle: self.run_idle, runs: self.max_runs.get(), bytes: self.run_bytes },
            has_inspector: !self.no_inspector,
        };
        start_logging(self.log);
        let (engine, front, workers) = (self.load()?, runtime()?, runtime()?);
        let done = front.block_on(self.serve(engine, workers.handle().clone(), settings));
        // This also stops the programs that sources started.
        workers.shutdown_timeout(GRACE);
        Ok(done?)
    }

    fn token(&self) -> Result<String, Failure> {
        let Some(path) = &self.token_file else {
            return Ok(std::env::var_os(TOKEN_VARIABLE).unwrap_or_default().to_string_lossy().into_owned());
        };
        let token = files::read_text(path, FILE_BYTES).map_err(|error| Failure::Usage(error.to_string()))?;
        if token.trim().is_empty() {
            output::warn(&format!("{} is empty, so there is no token", files::origin(path)));
        }
        Ok(token)
    }

    fn load(&self) -> Result<Engine, Failure> {
        let mut builder = self.engine.builder()?.cache_bytes(self.cache_bytes).watch(!self.no_watch);
        if let Some(interval) = self.poll {
            builder = builder.poll(interval);
        }
        if let Some(pattern) = &self.trace_url {
            builder = builder.trace_url(pattern);
        }
        Ok(self.ledger.apply(builder).allow_breaking_reloads(self.allow_breaking_reloads).load()?)
    }

    async fn serve(&self, engine: Engine, workers: Handle, settings: Settings) -> Result<(), Error> {
        let cannot_listen = |error| {
            Error::new(
                ErrorKind::Setup,
                format!("cannot listen on `{}`: {}", self.listen, disk::cause(&error)),
            )
        };
        let listener = TcpListener::bind(self.listen).await.map_err(cannot_listen)?;
        // The first poll takes over the signals, which must happen before anyone learns that we are up.
        let mut stop = std::pin::pin!(stop_signal());
        if stop.as_mut().now_or_never().is_none() {
            let address = listener.local_addr().map_err(cannot_listen)?;
            // Scripts read the address from the first line.
            output::tell(&format!("listening on http://{address}"));
            if settings.has_inspector {
                output::tell(&format!("the inspector is at {}", inspector_url(address)));
            }
            server::serve(listener, engine, workers, settings, stop).await;
        }
        Ok(())
    }
}

/// A browser cannot open the address that stands for all of them.
fn inspector_url(address: SocketAddr) -> String {
    let host = if address.ip().is_unspecified() {
        format!("localhost:{}", address.port())
    } else {
        address.to_string()
    };
    format!("http://{host}{}", server::INSPECTOR)
}

fn start_logging(level: LevelFilter) {
    let spans = if level >= LevelFilter::DEBUG { FmtSpan::CLOSE } else { FmtSpan::NONE };
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    // Only our own, since a dependency might log a URL or a header.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // This fails only in a host that has a subscriber already, which then gets the events.
    let _ = tracing_subscriber::registry().with(lines.with_span_events(spans)).with(own).try_init();
}
