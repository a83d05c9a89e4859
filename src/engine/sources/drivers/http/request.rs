//! Renders an `http` source's request.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::Serialize;

use super::body::{self, percent_encode};
use crate::engine::http;
use crate::engine::sources::drivers::{DriverScope, check_path_components, concatenate, text_before_data};
use crate::engine::sources::failure;
use crate::plan::{Http, closes_authority};
use crate::runtime::assemble::DriverSegment;
use crate::runtime::error::Error;

const CONTENT_TYPE: &str = "content-type";

#[derive(Serialize)]
pub(in crate::engine::sources) struct HttpRequest {
    pub(super) method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub(super) body: Option<String>,
    pub(super) select: Option<String>,
}

impl HttpRequest {
    /// The URL's password, both plain and as Basic authentication encodes it. A user with no password is a token.
    pub fn credentials(&self) -> Vec<String> {
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let Ok(url) = Url::parse(&self.url) else { return Vec::new() };
        let user = decode(url.username());
        match url.password().map(decode) {
            Some(password) => vec![BASE64_STANDARD.encode(format!("{user}:{password}")), password],
            None if user.is_empty() => Vec::new(),
            None => vec![BASE64_STANDARD.encode(format!("{user}:")), user],
        }
    }
}

impl DriverScope<'_> {
    pub(in crate::engine::sources::drivers) fn http_request(
        &self,
        http: &Http,
    ) -> Result<HttpRequest, Error> {
        let url = render_url(self.segments(http.url)?)?.into();
        let mut headers = Vec::new();
        let mut media_types = Vec::new();
        for (name, value) in &http.headers {
            let value = self.segments(*value)?;
            headers.push((name.clone(), concatenate(&value)));
            if name.eq_ignore_ascii_case(CONTENT_TYPE) {
                media_types.push(value);
            }
        }
        let body = http.body.map(|template| {
            let segments = self.segments(template)?;
            let media_type = match media_types.as_slice() {
                [] => {
                    let guessed = body::guess_media_type(&segments);
                    headers.push((CONTENT_TYPE.to_owned(), guessed.to_owned()));
                    guessed.to_owned()
                }
                [stated] => body::stated_media_type(stated, &segments)?,
                _ => return Err(failure("a body cannot have two `Content-Type` headers")),
            };
            body::encode(segments, &media_type)
        });
        let body = body.transpose()?;
        Ok(HttpRequest { method: http.method.clone(), url, headers, body, select: http.select.clone() })
    }
}

fn render_url(mut segments: Vec<DriverSegment>) -> Result<Url, Error> {
    // The compiler sees only the fixed text, and an operator's value may be anything.
    if text_before_data(&segments).is_some_and(|fixed| !closes_authority(&fixed)) {
        return Err(failure("a value below `operator` would choose the URL's scheme or host"));
    }
    percent_encode(&mut segments);
    let whole = concatenate(&segments);
    // Only the path is checked, so the query and the fragment are cut off.
    for (index, segment) in segments.iter_mut().enumerate() {
        if let Some(end) = segment.text.find(['?', '#']) {
            segment.text.truncate(end);
            segments.truncate(index + 1);
            break;
        }
    }
    check_path_components(&segments)?;
    http::parse_url(&whole).map_err(failure)
}
