//! One pooled HTTP client, for `http` sources and model providers.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, StatusCode, Url, redirect};

use crate::engine::executor;
use crate::engine::limits::{VALUE_BYTES, mebibytes};

const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS_PER_HOST: usize = 32;

/// A client that is built lazily, since loading the system's certificates is slow.
#[derive(Clone, Default)]
pub(crate) struct HttpClient(Arc<OnceLock<Result<reqwest::Client, String>>>);

pub(crate) struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(crate) struct TransportError {
    pub cause: String,
    /// Whether the connection failed, which another attempt may not.
    pub may_pass: bool,
}

impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> TransportError {
        let may_pass = !(error.is_redirect() || error.is_builder());
        let error = error.without_url();
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        TransportError { cause: chain.last().map(ToString::to_string).unwrap_or_default(), may_pass }
    }
}

impl From<String> for TransportError {
    fn from(cause: String) -> TransportError {
        TransportError { cause, may_pass: false }
    }
}

impl HttpClient {
    /// The client, which must be used on the shared runtime.
    pub fn client(&self) -> Result<reqwest::Client, String> {
        self.0.get_or_init(build_client).clone()
    }

    pub async fn send(&self, request: Request) -> Result<HttpResponse, TransportError> {
        let client = self.client()?;
        executor::on_shared_runtime(exchange(client, request)).await.map_err(|error| error.to_string())?
    }
}

async fn exchange(client: reqwest::Client, request: Request) -> Result<HttpResponse, TransportError> {
    let mut response = client.execute(request).await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > VALUE_BYTES {
            return Err(format!("the response is larger than the limit of {}", mebibytes(VALUE_BYTES)).into());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(HttpResponse { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

fn build_client() -> Result<reqwest::Client, String> {
    // A machine with no certificates can still speak plain HTTP.
    builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(|error| error.to_string())
}

fn builder() -> reqwest::ClientBuilder {
    let same_origin = redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, ..] if first.origin() != attempt.url().origin() => {
            attempt.error("it redirects to another origin")
        }
        previous if previous.len() > MAX_REDIRECTS => {
            attempt.error(format!("it redirects more than {MAX_REDIRECTS} times"))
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
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err("the URL is not `https` or `http`".to_owned()),
    }
}

/// A URL for a message, without the user, password and query that may be credentials.
pub(crate) fn redacted_url(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// Builds a request. A user and a password in `url` become Basic authentication.
pub(crate) fn request<'h>(
    method: Method,
    mut url: Url,
    headers: impl IntoIterator<Item = (&'h str, &'h str)>,
    body: Option<String>,
) -> Result<Request, String> {
    let mut header_map = HeaderMap::new();
    for (name, value) in headers {
        add_header(&mut header_map, name, value)?;
    }
    if !url.username().is_empty() || url.password().is_some() {
        if header_map.contains_key(AUTHORIZATION) {
            return Err(
                "the URL has a user or a password, and there is an `Authorization` header too".to_owned()
            );
        }
        let user_info = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let credentials = BASE64_STANDARD.encode(percent_decode_str(&user_info).collect::<Vec<_>>());
        add_header(&mut header_map, AUTHORIZATION.as_str(), &format!("Basic {credentials}"))?;
        // These fail only for a URL with no host, which has no user either.
        let _ = url.set_username("").and(url.set_password(None));
    }
    let mut request = Request::new(method, url);
    *request.headers_mut() = header_map;
    *request.body_mut() = body.map(Into::into);
    Ok(request)
}

/// RFC 9110 allows white space around each `;`, which `mime` does not.
pub(crate) fn parse_media_type(text: &str) -> Option<mime::Mime> {
    let parts: Vec<_> = text.split(';').map(str::trim).filter(|part| !part.is_empty()).collect();
    parts.join(";").parse().ok()
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let bad = || format!("the header `{name}` holds a line break or another character that a header cannot");
    let mut value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| bad())?;
    value.set_sensitive(true);
    let header = HeaderName::from_bytes(name.as_bytes()).map_err(|_| bad())?;
    headers.try_append(header, value).map(drop).map_err(|_| bad())
}

/// The delay in `Retry-After`, as seconds or a date. OpenAI and Anthropic may also send finer milliseconds.
pub(crate) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.trim().parse::<f64>().ok()? / per_second).ok()
    };
    number("retry-after-ms", 1_000.0).or_else(|| number("retry-after", 1.0)).or_else(|| {
        let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok()?;
        Some(SystemTime::try_from(until).ok()?.duration_since(now).unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_in_each_spelling() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_784_988_000);
        for (name, value, millis) in [
            ("retry-after", "7", Some(7_000)),
            ("retry-after-ms", "250", Some(250)),
            ("retry-after", "Sat, 25 Jul 2026 14:00:30 GMT", Some(30_000)),
            ("retry-after", "Sat, 25 Jul 2026 13:00:00 GMT", Some(0)),
            ("retry-after", "-1", None),
            ("retry-after", "soon", None),
        ] {
            let mut headers = HeaderMap::new();
            add_header(&mut headers, name, value).unwrap();
            assert_eq!(retry_after(&headers, now), millis.map(Duration::from_millis), "{value}");
        }
    }
}
