//! JSON that people hand to our tools: in a file, a pipe, a test's fixture or the inspector's editor.

use std::io;

use serde_json::{Map, Value as Json};

use crate::disk;
use crate::error::{Error, ErrorKind};
use crate::limits::NESTING;

/// The error completes a sentence about where the bytes came from.
pub(crate) fn json(bytes: io::Result<Vec<u8>>) -> Result<Json, String> {
    let text = bytes.map_err(|error| disk::cause(&error)).and_then(disk::decode)?;
    crate::limits::check_json_items(text.as_bytes())?;
    serde_json::from_str(&text).map_err(|error| match text.trim() {
        "" => "it is empty".to_owned(),
        _ => format!("it {}", fault(&error)),
    })
}

/// Why some text could not be parsed, as the predicate of a sentence about it.
pub(crate) fn fault(error: &serde_json::Error) -> String {
    match error.to_string() {
        cause if cause.starts_with("recursion limit") => format!("nests deeper than the limit of {NESTING}"),
        cause => format!("is not JSON: {cause}"),
    }
}

/// A request's data, from the bytes in `origin`.
pub(crate) fn object(origin: &str, bytes: io::Result<Vec<u8>>) -> Result<Map<String, Json>, Error> {
    let is_blank = bytes.as_ref().is_ok_and(|bytes| bytes.trim_ascii().is_empty());
    let cause = match json(bytes) {
        Ok(Json::Object(data)) => return Ok(data),
        Ok(_) => "it must be a JSON object of inputs".to_owned(),
        Err(cause) if is_blank => format!("{cause}; write `{{}}` for no inputs"),
        Err(cause) => cause,
    };
    Err(Error::new(ErrorKind::Data, format!("cannot read the data in {origin}: {cause}")))
}
