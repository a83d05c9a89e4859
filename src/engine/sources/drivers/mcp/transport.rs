//! Opens a connection, to a program over its standard streams or to a URL over Streamable HTTP.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Method;
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::process::ChildStdout;

use super::connection::Revision;
use super::errors::describe_handshake;
use crate::engine::executor::AbortOnDrop;
use crate::engine::http::{self, HttpClient};
use crate::engine::limits::VALUE_BYTES;
use crate::engine::sources::drivers::exec::{ChildGuard, CommandLine, read_stderr};
use crate::engine::sources::drivers::http::HttpRequest;
use crate::runtime::json_text;

/// The wait for the last words of a program that failed to start.
const STDERR_WAIT: Duration = Duration::from_millis(500);
const PIPE_BYTES: usize = 64 * 1024;

#[derive(Serialize)]
pub(super) enum Endpoint {
    Stdio(CommandLine),
    Http(HttpRequest),
}

type Service = RunningService<RoleClient, Revision>;

/// A server's program, and the tasks that read from it. Dropping this kills the program.
pub(super) struct ServerProcess {
    _child: ChildGuard,
    _stdout: AbortOnDrop<io::Result<()>>,
    stderr: AbortOnDrop<io::Result<String>>,
}

fn lifecycle() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::LATEST], legacy_version: None }
}

impl Endpoint {
    pub async fn open(
        &self,
        http: &HttpClient,
        handler: Revision,
    ) -> Result<(Service, Option<ServerProcess>), String> {
        match self {
            Endpoint::Stdio(line) => {
                start(line, handler).await.map(|(service, process)| (service, Some(process)))
            }
            Endpoint::Http(request) => Ok((connect(request, http, handler).await?, None)),
        }
    }
}

async fn start(line: &CommandLine, handler: Revision) -> Result<(Service, ServerProcess), String> {
    let mut child = line.command().stdin(Stdio::piped()).spawn().map_err(|error| line.cannot_run(&error))?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let child = ChildGuard::new(child);
    let ((stdin, stdout), stderr) =
        pipes.ok_or_else(|| line.cannot_run(&io::ErrorKind::BrokenPipe.into()))?;
    let (repaired, messages) = tokio::io::duplex(PIPE_BYTES);
    let mut process = ServerProcess {
        _child: child,
        _stdout: AbortOnDrop(tokio::spawn(repair_lines(stdout, repaired))),
        stderr: AbortOnDrop(tokio::spawn(read_stderr(stderr))),
    };
    match handler.serve_with_lifecycle((messages, stdin), lifecycle()).await {
        Ok(service) => Ok((service, process)),
        Err(error) => {
            let cause = describe_handshake(&error);
            Err(match tokio::time::timeout(STDERR_WAIT, &mut process.stderr.0).await {
                Ok(Ok(Ok(stderr))) if !stderr.trim().is_empty() => format!("{cause}: {}", stderr.trim()),
                _ => cause,
            })
        }
    }
}

/// Copies messages with U+FFFD for stray bytes and lone surrogates. rmcp would skip such a line, and wait for ever.
///
/// A line past the size limit ends the connection.
async fn repair_lines(from: ChildStdout, mut to: DuplexStream) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut line = Vec::new();
        (&mut from).take(VALUE_BYTES as u64).read_until(b'\n', &mut line).await?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
        to.write_all(json_text::well_formed(&String::from_utf8_lossy(&line)).as_bytes()).await?;
    }
}

async fn connect(rendered: &HttpRequest, http: &HttpClient, handler: Revision) -> Result<Service, String> {
    let headers = rendered.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let request = http::request(Method::POST, http::parse_url(&rendered.url)?, headers, None)?;
    let headers = request.headers().iter().map(|(name, value)| (name.clone(), value.clone()));
    let config = StreamableHttpClientTransportConfig::with_uri(request.url().as_str())
        .custom_headers(headers.collect())
        .max_json_response_size(VALUE_BYTES)
        .max_sse_event_size(VALUE_BYTES)
        // A new session has none of the old one's subscriptions, so it must be a new connection.
        .reinit_on_expired_session(false);
    let transport = StreamableHttpClientTransport::with_client(http.client()?, config);
    handler.serve_with_lifecycle(transport, lifecycle()).await.map_err(|error| describe_handshake(&error))
}
