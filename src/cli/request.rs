//! The flags that say which prompt to assemble, and from what.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use serde_json::{Map, Value as Json};

use crate::engine::{Engine, Run};
use crate::error::{Error, ErrorKind};
use crate::limits::DATA_BYTES;
use crate::plan::{Plan, Source, Type};
use crate::time::parse_timestamp;
use crate::{data, disk};

#[derive(Args)]
pub(super) struct RequestOptions {
    /// The prompt's name.
    pub prompt: String,
    /// A JSON object of inputs, or `-` for standard input. It may also give a source's value.
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// One value, over `--data`: as it is for text, times and enums, and otherwise as JSON.
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// The time that templates see, in RFC 3339.
    #[arg(long, value_name = "TIME", value_parser = time)]
    now: Option<SystemTime>,
    /// Standard input can be read only once.
    #[arg(skip)]
    piped: std::sync::OnceLock<Result<Map<String, Json>, Error>>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write `NAME=VALUE`")
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    parse_timestamp(text)
        .and_then(|at| at.try_into().ok())
        .ok_or("write a time with its offset, such as `2026-07-25T14:00:00Z`")
}

impl RequestOptions {
    pub fn run(&self, engine: &Engine) -> Run {
        self.now.map_or_else(|| engine.run(), |now| engine.run_at(now))
    }

    pub fn data_file(&self) -> Option<&Path> {
        self.data.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn data(&self, plan: &Plan) -> Result<Map<String, Json>, Error> {
        let from_pipe = || data::object("standard input", disk::read_all(std::io::stdin(), DATA_BYTES));
        let mut data = match (self.data_file(), &self.data) {
            // Not `disk::read`, since a shell's `<(…)` is a pipe.
            (Some(path), _) => {
                let bytes = std::fs::File::open(path).and_then(|file| disk::read_all(file, DATA_BYTES));
                data::object(&format!("`{}`", disk::shown(path)), bytes)?
            }
            (None, Some(_)) => self.piped.get_or_init(from_pipe).clone()?,
            (None, None) => Map::new(),
        };
        for (name, text) in &self.set {
            data.insert(name.clone(), set_value(plan, name, text)?);
        }
        Ok(data)
    }
}

fn set_value(plan: &Plan, name: &str, text: &str) -> Result<Json, Error> {
    let ty = plan
        .inputs
        .get(name)
        .map(|input| input.ty.clone())
        .or(plan.sources.get(name).map(Source::visible_type));
    let Some(ty) = ty else { return Ok(text.into()) };
    match serde_json::from_str(text) {
        _ if ty.is_written_as_text(&plan.types) => Ok(text.into()),
        Err(_) if matches!(ty.required(), Type::Json | Type::Media) && !text.starts_with(['{', '[']) => {
            Ok(text.into())
        }
        parsed => parsed.map_err(|_| {
            Error::new(ErrorKind::Data, format!("`--set {name}`: expected `{ty}`, written as JSON"))
        }),
    }
}
