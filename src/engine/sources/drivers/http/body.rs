//! Escapes the data in a request's body by its media type, so that each value stays one value.

use serde_json::Value as Json;

use crate::engine::http::parse_media_type;
use crate::engine::sources::drivers::concatenate;
use crate::engine::sources::failure;
use crate::plan::EscapeStep;
use crate::runtime::assemble::DriverSegment;
use crate::runtime::error::Error;
use crate::runtime::guard;
use crate::runtime::percent;
use crate::runtime::wording::quoted;

fn authored(segments: &[DriverSegment]) -> impl Iterator<Item = &str> {
    segments.iter().filter(|segment| !segment.is_data).map(|segment| segment.text.as_str())
}

fn has_data(segments: &[DriverSegment]) -> bool {
    segments.iter().any(|segment| segment.is_data)
}

fn data(segments: &mut [DriverSegment]) -> impl Iterator<Item = &mut DriverSegment> {
    segments.iter_mut().filter(|segment| segment.is_data)
}

/// Guesses a body's media type from the author's text alone, so that data cannot choose its own escaping.
pub(super) fn guess_media_type(body: &[DriverSegment]) -> &'static str {
    let own: String = authored(body).collect();
    let own = own.trim_start();
    if body.first().is_some_and(|first| first.is_json) || own.starts_with(['{', '[']) {
        "application/json"
    } else if own.contains('=') && !own.contains(char::is_whitespace) {
        "application/x-www-form-urlencoded"
    } else {
        "text/plain; charset=utf-8"
    }
}

pub(super) fn stated_media_type(header: &[DriverSegment], body: &[DriverSegment]) -> Result<String, Error> {
    if has_data(header) && has_data(body) && !is_one_value(body) {
        return Err(failure(
            "a value below `operator` cannot choose the `Content-Type` by which the body is escaped",
        ));
    }
    Ok(concatenate(header))
}

/// Whether the body is one value with no text around it, so that there is nothing to break out of.
fn is_one_value(body: &[DriverSegment]) -> bool {
    body.iter().filter(|segment| !segment.text.trim().is_empty()).count() <= 1
}

pub(super) fn encode(mut body: Vec<DriverSegment>, media_type: &str) -> Result<String, Error> {
    if !has_data(&body) {
        return Ok(concatenate(&body));
    }
    let parsed = parse_media_type(media_type);
    let parsed = parsed
        .ok_or_else(|| failure(format!("the `Content-Type` {} is not a media type", quoted(media_type))))?;
    // A suffix names the syntax, as in `application/ld+json`.
    match (parsed.type_().as_str(), parsed.suffix().unwrap_or(parsed.subtype()).as_str()) {
        (_, syntax) if syntax.contains("json") => quote_for_json(&mut body),
        (_, "x-www-form-urlencoded") => percent_encode(&mut body),
        ("text", "plain" | "markdown") => {}
        _ if is_one_value(&body) => {}
        // GraphQL writes its strings as JSON does.
        (_, "graphql") => quote_for_json(&mut body),
        (_, "xml" | "html") => {
            for segment in data(&mut body) {
                segment.text = guard::apply_rules(&[EscapeStep::Xml], &segment.text)?.into_owned();
            }
        }
        ("multipart", _) => {
            let boundary = parsed
                .get_param(mime::BOUNDARY)
                .ok_or_else(|| failure("a multipart `Content-Type` needs a `boundary`"))?;
            escape_part_headers(&mut body, boundary.as_str());
            let count = |text: &str| text.matches(boundary.as_str()).count();
            if count(&concatenate(&body)) > authored(&body).map(count).sum() {
                return Err(failure("a value below `operator` holds the body's multipart boundary"));
            }
        }
        _ => {
            return Err(failure(format!(
                "a value below `operator` cannot be escaped inside a body of type {}; send JSON, a form, XML or plain text",
                quoted(parsed.essence_str())
            )));
        }
    }
    Ok(concatenate(&body))
}

/// Escapes data between a boundary and the next blank line, as a browser does a file's name.
fn escape_part_headers(body: &mut [DriverSegment], boundary: &str) {
    let mut in_headers = false;
    for DriverSegment { text, is_data, .. } in body {
        if !*is_data {
            let after_boundary = text.rsplit_once(boundary).map(|(_, after)| after);
            let has_blank_line = |text: &str| text.contains("\n\n") || text.contains("\n\r\n");
            in_headers =
                (in_headers || after_boundary.is_some()) && !has_blank_line(after_boundary.unwrap_or(text));
        } else if in_headers {
            *text = text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        }
    }
}

pub(super) fn percent_encode(segments: &mut [DriverSegment]) {
    for segment in data(segments) {
        segment.text = percent::encode(&segment.text);
    }
}

/// Escapes data inside the author's quotes. Outside quotes, data becomes a string, unless it is JSON already.
fn quote_for_json(segments: &mut [DriverSegment]) {
    let mut in_string = false;
    let mut escaped = false;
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
