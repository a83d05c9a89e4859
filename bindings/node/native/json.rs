//! JSON as it crosses to and from JavaScript.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

use crate::failure::Failure;

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(Failure::data)
}

/// The core reads this without a tree, which would take many times the text's size.
pub fn raw(text: String) -> Result<Box<RawValue>, Failure> {
    RawValue::from_string(text).map_err(Failure::data)
}

pub fn write(value: &impl Serialize) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, Exact)).map_err(Failure::data)?;
    String::from_utf8(bytes).map_err(Failure::data)
}

/// Writes an integer that `JSON.parse` would round as a string: a lone surrogate, then its digits. No data can
/// forge that, since a Rust string cannot hold one.
struct Exact;

impl Formatter for Exact {
    fn write_i64<W: Write + ?Sized>(&mut self, out: &mut W, value: i64) -> io::Result<()> {
        integer(out, value.into())
    }

    fn write_u64<W: Write + ?Sized>(&mut self, out: &mut W, value: u64) -> io::Result<()> {
        integer(out, value.into())
    }

    /// The core writes an integer past 64 bits as raw JSON.
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, json: &str) -> io::Result<()> {
        let is_integer = json.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        if is_integer { write!(out, r#""\ud800{json}""#) } else { out.write_all(json.as_bytes()) }
    }
}

fn integer(out: &mut (impl Write + ?Sized), value: i128) -> io::Result<()> {
    if value.unsigned_abs() > MAX_SAFE_INTEGER.into() {
        write!(out, r#""\ud800{value}""#)
    } else {
        write!(out, "{value}")
    }
}
