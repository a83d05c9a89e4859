//! The `http` driver: sends a request, and reads the response.

mod body;
mod request;

use std::num::NonZeroUsize;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use lru::LruCache;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, RANGE};
use reqwest::{Method, StatusCode};

pub(super) use request::HttpRequest;

use super::query::hash_of;
use super::{DriverCall, parse_json, to_tape, unreadable};
use crate::engine::http::{self, HttpResponse};
use crate::engine::sources::{Hash, failure};
use crate::plan::Type;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use crate::runtime::time::format_millis;
use crate::runtime::wording::quoted;

/// The cap on a server's `Retry-After`.
const LONGEST_SOURCE_PAUSE: Duration = Duration::from_secs(3_600);
const PAUSED_REQUESTS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

/// The requests that a server has paused with `Retry-After`, each with the pause's end and the response's status.
///
/// A pause covers one request, not its host, so that one tenant's quota cannot fail another's fetches.
pub(crate) struct RateLimitPauses(Mutex<LruCache<Hash, (u64, StatusCode)>>);

impl Default for RateLimitPauses {
    fn default() -> RateLimitPauses {
        RateLimitPauses(Mutex::new(LruCache::sparse(PAUSED_REQUESTS)))
    }
}

impl DriverCall {
    pub(super) async fn http(&self, rendered: &HttpRequest) -> Result<Tape, Error> {
        let url = http::parse_url(&rendered.url).map_err(failure)?;
        let origin = quoted(&self.secrets().redact_message(&http::redacted_url(&url)));
        let method =
            Method::from_bytes(rendered.method.as_bytes()).map_err(|error| failure(error.to_string()))?;
        let headers = rendered.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let request = http::request(method, url, headers, rendered.body.clone()).map_err(failure)?;
        let asks_for_part = request.headers().contains_key(RANGE);

        let response = self.send_unless_paused(hash_of(rendered)?, request, &origin).await?;
        // The body is left out: a server may echo the request's secrets in it.
        match response.status {
            StatusCode::PARTIAL_CONTENT if !asks_for_part => {
                Err(failure(format!("{origin} answered {}, which is not the whole value", response.status)))
            }
            StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT => match self.ty()? {
                Type::Optional(_) => Ok(Tape::default()),
                Type::String if rendered.select.is_none() => to_tape(&"".into()),
                ty => Err(failure(format!(
                    "{origin} answered {}; declare the source as `{ty}?` to read that as none",
                    response.status
                ))),
            },
            status if status.is_success() => {
                self.read_response(response, rendered.select.as_deref(), &format!("the answer of {origin}"))
            }
            status => Err(failure(format!("{origin} answered {status}"))),
        }
    }

    async fn send_unless_paused(
        &self,
        key: Hash,
        request: reqwest::Request,
        origin: &str,
    ) -> Result<HttpResponse, Error> {
        let sources = &self.sources;
        let paused = |status, millis| {
            let pause = format_millis(millis);
            failure(format!("{origin} answered {status}, and is not asked again for {pause}"))
        };
        let now = sources.millis()?;
        if let Some(&(until, status)) = sources.pauses.0.lock().get(&key).filter(|(until, _)| now < *until) {
            return Err(paused(status, (until - now).next_multiple_of(1_000)));
        }
        let sent = sources.http.send(request).await;
        let response = sent.map_err(|error| failure(format!("{origin}: {}", error.cause)))?;
        if matches!(response.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
            && let Some(pause) =
                http::retry_after(&response.headers, sources.now()?).filter(|pause| !pause.is_zero())
        {
            let millis = pause.min(LONGEST_SOURCE_PAUSE).as_millis() as u64;
            let until = sources.millis()?.saturating_add(millis);
            sources.pauses.0.lock().put(key, (until, response.status));
            return Err(paused(response.status, millis));
        }
        Ok(response)
    }

    fn read_response(
        &self,
        response: HttpResponse,
        select: Option<&str>,
        origin: &str,
    ) -> Result<Tape, Error> {
        let text = decode_body(response).map_err(|cause| unreadable(origin, cause))?;
        let Some(pointer) = select else { return self.reader()?.text(text, origin) };
        match parse_json(&text, origin)?.root().pointer(pointer) {
            Some(selected) => Ok(selected.to_tape()),
            None if self.ty()?.is_optional() => Ok(Tape::default()),
            None => Err(failure(format!("{origin} has nothing at {}", quoted(pointer)))),
        }
    }
}

/// Decodes a body as a browser does: by its BOM, or else its `charset`, or else as UTF-8.
///
/// reqwest's `text` makes the same call, but hides bytes that do not decode.
fn decode_body(response: HttpResponse) -> Result<String, String> {
    let header = |name| response.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let is_utf8 = str::from_utf8(&response.body).is_ok();
    // reqwest removes that header once it has undone a compression.
    if let Some(coding) = header(CONTENT_ENCODING).filter(|coding| !is_utf8 && coding != "identity") {
        let coding = quoted(&coding);
        return Err(format!("its `Content-Encoding` is {coding}, and not `gzip`, `deflate` or `br`"));
    }
    let media_type = header(CONTENT_TYPE).and_then(|stated| http::parse_media_type(&stated));
    let charset = media_type.as_ref().and_then(|stated| stated.get_param(mime::CHARSET));
    let stated = charset.and_then(|charset| Encoding::for_label(charset.as_str().as_bytes()));
    // JSON is UTF-8 by definition, and servers often label it with their default for text.
    let is_json = media_type.as_ref().is_some_and(|stated| stated.essence_str().ends_with("json"));
    let encoding = stated.filter(|stated| !(is_json && is_utf8 && stated.is_single_byte()));
    match encoding.unwrap_or(UTF_8).decode(&response.body) {
        (_, used, true) => {
            Err(format!("it is not valid {}; its `Content-Type` must name its true charset", used.name()))
        }
        (text, ..) => Ok(text.into_owned()),
    }
}
