//! JSON that people hand to our tools: in a file, a pipe, a test's fixture or the inspector's editor.

use std::io;

use serde_json::{Map, Value as Json};

use crate::compiler::suite::{Fixture, Test};
use crate::disk;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::suggest::quoted;
use crate::runtime::template::tape::{Tape, View};
use crate::tooling::limits::NESTING;

/// The error completes a sentence about where the bytes came from.
fn parse(bytes: io::Result<Vec<u8>>) -> Result<Tape, String> {
    let text = bytes.map_err(|error| disk::cause(&error)).and_then(disk::decode)?;
    crate::tooling::limits::check_json_items(text.as_bytes())?;
    serde_json::from_str(&text).map_err(|error| match text.trim() {
        "" => "it is empty".to_owned(),
        _ => format!("it {}", fault(&error)),
    })
}

/// [`parse`], as a tree.
pub(crate) fn json(bytes: io::Result<Vec<u8>>) -> Result<Json, String> {
    parse(bytes)?.root().to_bounded_json().map_err(|cause| format!("it {cause}"))
}

/// Why some text could not be parsed, as the predicate of a sentence about it.
pub(crate) fn fault(error: &serde_json::Error) -> String {
    match error.to_string() {
        cause if cause.starts_with("recursion limit") => format!("nests deeper than the limit of {NESTING}"),
        cause => format!("is not JSON: {cause}"),
    }
}

fn unreadable(origin: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Data, format!("cannot read the data in {origin}: {cause}"))
}

/// A request's data, from the bytes in `origin`.
pub(crate) fn tape(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Tape, Error> {
    let is_blank = bytes.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty());
    match parse(bytes) {
        Ok(tape) if matches!(tape.root().view(), View::Object(_)) => Ok(tape),
        Ok(_) => Err(unreadable(origin, "it must be a JSON object of inputs")),
        Err(cause) if is_blank => Err(unreadable(origin, &format!("{cause}; write `{{}}` for no inputs"))),
        Err(cause) => Err(unreadable(origin, &cause)),
    }
}

/// [`tape`], as an object to be edited.
pub(crate) fn object(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Map<String, Json>, Error> {
    let json = tape(origin, bytes)?.root().to_bounded_json();
    let mut json = json.map_err(|cause| unreadable(origin, &format!("it {cause}")))?;
    Ok(json.as_object_mut().map(std::mem::take).unwrap_or_default())
}

impl Test {
    /// What the request is given: the fixture with `set` over it, less the sources that are unavailable.
    pub fn data(&self) -> Result<Map<String, Json>, Error> {
        let parse = |Fixture { path, text }: &Fixture| match text {
            Ok(text) => object(&quoted(path), Ok(text.as_bytes().to_vec())),
            Err(problem) => Err(Error::new(ErrorKind::Data, problem.message.clone())),
        };
        let mut data = self.fixture.as_ref().map(parse).transpose()?.unwrap_or_default();
        data.extend(self.set.clone());
        data.retain(|name, _| !self.unavailable.contains(name));
        Ok(data)
    }
}
