//! Words rmcp's errors as the `http` driver words its own: with no URL and no body, which may hold credentials.

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::engine::sources::Secrets;
use crate::runtime::wording::one_line;

const SHOWN_CHARS: usize = 1_000;
const CLOSED: &str = "it closed the connection";

pub(super) enum RequestError {
    /// The server answered, so the connection still works.
    Answered(String),
    Disconnected(String),
}

impl From<ServiceError> for RequestError {
    fn from(error: ServiceError) -> RequestError {
        match error {
            ServiceError::TransportSend(error) => RequestError::Disconnected(describe_transport(&error)),
            ServiceError::TransportClosed => RequestError::Disconnected(CLOSED.to_owned()),
            ServiceError::McpError(error) => {
                RequestError::Answered(format!("it answered: {}", error.message))
            }
            other => RequestError::Answered(other.to_string()),
        }
    }
}

pub(super) fn describe_handshake(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => describe_handshake(fallback),
        ClientInitializeError::TransportError { error, .. } => describe_transport(error),
        ClientInitializeError::ConnectionClosed(_) => CLOSED.to_owned(),
        ClientInitializeError::JsonRpcError(error) => format!("it answered: {}", error.message),
        ClientInitializeError::ExpectedInitResponse(_) | ClientInitializeError::ExpectedInitResult(_) => {
            "its first answer is not MCP".to_owned()
        }
        other => other.to_string(),
    }
}

fn describe_transport(error: &DynamicTransportError) -> String {
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => {
            let causes = std::iter::successors(std::error::Error::source(error), |error| error.source());
            let status = error.status().map(|status| format!("it answered {status}"));
            status.or(causes.last().map(ToString::to_string)).unwrap_or("the request failed".to_owned())
        }
        // The body follows the status.
        Some(StreamableHttpError::UnexpectedServerResponse(response)) => {
            format!("it answered {}", response.split(':').next().unwrap_or_default())
        }
        Some(other) => other.to_string(),
        None => CLOSED.to_owned(),
    }
}

/// A cause that may quote the server, fit for a message. It is redacted first, so that the cut cannot split a secret.
pub(super) fn shown(cause: &str, secrets: &Secrets) -> String {
    one_line(&secrets.redact_message(cause)).chars().take(SHOWN_CHARS).collect()
}
