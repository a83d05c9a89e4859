use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, Url};
use serde_json::Value as Json;

use super::{Call, check_steps, concatenate};
use crate::assemble::Segment;
use crate::disk;
use crate::error::Error;
use crate::http::{self, add_header};
use crate::percent;
use crate::plan::{Http, closes_authority};
use crate::sources::failure;
use crate::suggest::quoted;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

impl Call {
    pub(super) async fn http(&self, http: &Http) -> Result<Json, Error> {
        let url = url(self.segments(http.url)?)?;
        let origin = quoted(&http::shown(&url));
        let mut headers = HeaderMap::new();
        for (name, value) in &http.headers {
            add_header(&mut headers, name, &concatenate(&self.segments(*value)?)).map_err(failure)?;
        }
        let method =
            Method::from_bytes(http.method.as_bytes()).map_err(|error| failure(error.to_string()))?;
        let mut request = reqwest::Request::new(method, url);
        if let Some(template) = http.body {
            let stated = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).map(str::to_owned);
            let (text, media_type) = body(self.segments(template)?, stated.as_deref());
            if stated.is_none() {
                add_header(&mut headers, CONTENT_TYPE.as_str(), media_type).map_err(failure)?;
            }
            *request.body_mut() = Some(text.into());
        }
        *request.headers_mut() = headers;

        let response = self
            .sources
            .http
            .send(request)
            .await
            .map_err(|fault| failure(format!("{origin}: {}", fault.cause)))?;
        // The body is left out: a server may echo the request's secrets in it.
        if !response.status.is_success() {
            return Err(failure(format!("{origin} answered {}", response.status)));
        }
        let origin = format!("the answer of {origin}");
        let Some(pointer) = &http.select else { return self.decode(response.body, &origin) };
        let text =
            disk::decode(response.body).map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
        crate::limits::check_json_items(text.as_bytes())
            .map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
        let mut json: Json =
            serde_json::from_str(&text).map_err(|error| failure(format!("{origin} is not JSON: {error}")))?;
        match json.pointer_mut(pointer) {
            Some(selected) => Ok(selected.take()),
            None if self.ty.is_optional() => Ok(Json::Null),
            None => Err(failure(format!("{origin} has nothing at {}", quoted(pointer)))),
        }
    }
}

fn percent_encode(segments: &mut [Segment]) {
    for segment in segments.iter_mut().filter(|segment| segment.is_data) {
        segment.text = percent::encode(&segment.text);
    }
}

fn url(mut segments: Vec<Segment>) -> Result<Url, Error> {
    // The compiler sees only the fixed text, and an operator's value may be anything.
    let fixed = segments.iter().position(|segment| segment.is_data).and_then(|first| segments.get(..first));
    if fixed.is_some_and(|fixed| !closes_authority(&concatenate(fixed))) {
        return Err(failure("a value below `operator` would choose the URL's scheme or host"));
    }
    percent_encode(&mut segments);
    let whole = concatenate(&segments);
    if let Some(last) = segments.iter().position(|segment| segment.text.contains(['?', '#'])) {
        segments.truncate(last + 1);
        segments
            .last_mut()
            .into_iter()
            .for_each(|last| last.text.truncate(last.text.find(['?', '#']).unwrap_or(0)));
    }
    check_steps(&segments)?;
    http::parse_url(&whole).map_err(failure)
}

/// Encodes data so that it stays one value, by what the body is. Also returns its media type.
fn body(mut segments: Vec<Segment>, stated: Option<&str>) -> (String, &'static str) {
    let own: String =
        segments.iter().filter(|segment| !segment.is_data).map(|segment| segment.text.as_str()).collect();
    let (own, starts_as_json) = (own.trim_start(), segments.first().is_some_and(|first| first.is_json));
    let (is_json, is_form) = match stated {
        Some(stated) => (stated.contains("json"), stated.starts_with(FORM)),
        None => (
            starts_as_json || own.starts_with(['{', '[']),
            own.contains('=') && !own.contains(char::is_whitespace),
        ),
    };
    if is_json {
        quote_for_json(&mut segments);
    } else if is_form {
        percent_encode(&mut segments);
    }
    (
        concatenate(&segments),
        if is_json {
            JSON
        } else if is_form {
            FORM
        } else {
            "text/plain; charset=utf-8"
        },
    )
}

/// Inside the author's quotes, data is escaped. Outside them it becomes a string, unless it is JSON already.
fn quote_for_json(segments: &mut [Segment]) {
    let (mut in_string, mut escaped) = (false, false);
    for segment in segments {
        if segment.is_data && (in_string || !segment.is_json) {
            let literal = Json::from(segment.text.as_str()).to_string();
            let inside = literal.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            segment.text = inside.filter(|_| in_string).unwrap_or(&literal).to_owned();
        }
        for c in segment.text.chars() {
            in_string ^= c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
        }
    }
}
