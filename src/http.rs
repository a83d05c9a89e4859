//! One pooled HTTP client, for `http` sources and model providers.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Url, redirect};

use crate::limits::{VALUE_BYTES, mebibytes};
use crate::runtime;

const REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS_PER_HOST: usize = 32;

/// Built at its first use, since loading the system's certificates is slow.
#[derive(Default)]
pub(crate) struct Client(OnceLock<Result<reqwest::Client, String>>);

pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(crate) struct Fault {
    pub cause: String,
    /// Whether the request never left, so that sending it again cannot do anything twice.
    pub is_unsent: bool,
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Fault {
        let (is_unsent, error) = (error.is_connect(), error.without_url());
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Fault { cause: chain.last().map(ToString::to_string).unwrap_or_default(), is_unsent }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Fault {
        Fault { cause, is_unsent: false }
    }
}

impl Client {
    pub async fn send(&self, request: reqwest::Request) -> Result<Response, Fault> {
        let client = self.0.get_or_init(build).clone()?;
        runtime::on_own(exchange(client, request)).await.map_err(|error| error.to_string())?
    }
}

async fn exchange(client: reqwest::Client, request: reqwest::Request) -> Result<Response, Fault> {
    let (mut response, mut body) = (client.execute(request).await?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > VALUE_BYTES {
            return Err(format!("the response is larger than the limit of {}", mebibytes(VALUE_BYTES)).into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Response { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

fn build() -> Result<reqwest::Client, String> {
    // A machine with no certificates can still speak plain HTTP.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(|error| error.to_string())
}

fn builder() -> reqwest::ClientBuilder {
    let same_origin = redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, ..] if first.origin() != attempt.url().origin() => {
            attempt.error("it redirects to another origin")
        }
        previous if previous.len() > REDIRECTS => {
            attempt.error(format!("it redirects more than {REDIRECTS} times"))
        }
        _ => attempt.follow(),
    });
    reqwest::Client::builder()
        .redirect(same_origin)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(IDLE_CONNECTIONS_PER_HOST)
        .user_agent(concat!("promptplan/", env!("CARGO_PKG_VERSION")))
}

pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("the URL is not valid: {error}"))?;
    if matches!(url.scheme(), "http" | "https") {
        Ok(url)
    } else {
        Err("the URL is not `https` or `http`".to_owned())
    }
}

/// A URL for a message, without the user, password and query that may be credentials.
pub(crate) fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

pub(crate) fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let bad = || format!("the header `{name}` holds a line break or another character that a header cannot");
    let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| bad())?;
    value.set_sensitive(true);
    headers
        .try_append(HeaderName::from_bytes(name.as_bytes()).map_err(|_| bad())?, value)
        .map(drop)
        .map_err(|_| bad())
}
