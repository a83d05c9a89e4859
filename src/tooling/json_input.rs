//! Parses user-supplied JSON: from a file, a pipe, a test's fixture or the inspector's editor.

use std::io;

use serde_json::{Map, Value as Json};

use crate::compiler::suite::{Fixture, Test};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::json_text;
use crate::runtime::template::tape::{JsonView, Tape};
use crate::runtime::wording::quoted;
use crate::tooling::limits::{NESTING, check_json_items};

const NOT_AN_OBJECT: &str = "it must be a JSON object of inputs";

/// The error is a clause ("it is empty") that follows the name of the input in a message.
fn parse(bytes: io::Result<Vec<u8>>) -> Result<Tape, String> {
    let text = disk::text(bytes)?;
    check_json_items(text.as_bytes())?;
    json_text::parse(&text).map_err(|error| match text.trim() {
        "" => "it is empty".to_owned(),
        _ => format!("it {}", describe_error(&text, &error)),
    })
}

/// Parses any JSON value.
pub(crate) fn value(bytes: io::Result<Vec<u8>>) -> Result<Json, String> {
    parse(bytes)?.root().to_bounded_json().map_err(|cause| format!("it {cause}"))
}

/// Describes a parse error as a predicate ("is not JSON: …"), for the caller to put a subject before.
pub(crate) fn describe_error(json: &str, error: &serde_json::Error) -> String {
    match error.to_string() {
        cause if cause.starts_with("recursion limit") => format!("nests deeper than the limit of {NESTING}"),
        _ => format!("is not JSON: {}", json_text::explain(json, error)),
    }
}

fn unreadable(origin: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Data, format!("cannot read the data in {origin}: {cause}"))
}

/// Parses a request's data, which must be an object. `origin` names the input in errors.
pub(crate) fn request_data(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Tape, Error> {
    let is_blank = bytes.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty());
    match parse(bytes) {
        Ok(tape) if matches!(tape.root().view(), JsonView::Object(_)) => Ok(tape),
        Ok(_) => Err(unreadable(origin, NOT_AN_OBJECT)),
        Err(cause) if is_blank => Err(unreadable(origin, &format!("{cause}; write `{{}}` for no inputs"))),
        Err(cause) => Err(unreadable(origin, &cause)),
    }
}

/// Like [`request_data`], but returns an editable map.
pub(crate) fn request_map(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Map<String, Json>, Error> {
    match request_data(origin, bytes)?.root().to_bounded_json() {
        Ok(Json::Object(data)) => Ok(data),
        Ok(_) => Err(unreadable(origin, NOT_AN_OBJECT)),
        Err(cause) => Err(unreadable(origin, &format!("it {cause}"))),
    }
}

impl Test {
    /// The test's request data: the fixture, overridden by `set`, without the `unavailable` sources.
    pub fn data(&self) -> Result<Map<String, Json>, Error> {
        let parse = |Fixture { path, text }: &Fixture| match text {
            Ok(text) => request_map(&quoted(path), Ok(text.as_bytes().to_vec())),
            Err(problem) => Err(Error::new(ErrorKind::Data, problem.message.clone())),
        };
        let mut data = self.fixture.as_ref().map(parse).transpose()?.unwrap_or_default();
        data.extend(self.set.clone());
        data.retain(|name, _| !self.unavailable.contains(name));
        Ok(data)
    }
}
