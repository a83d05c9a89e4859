//! The flags that choose the prompt to assemble and its data.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use clap::Args;
use serde_json::Value as Json;

use super::files;
use crate::engine::{AssembleOptions, Engine, Run};
use crate::plan::{Plan, Source, TOOLS, Type};
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::Error;
use crate::runtime::json_text;
use crate::runtime::template::tape::Tape;
use crate::runtime::time::parse_timestamp;
use crate::tooling::json_input;
use crate::tooling::limits::DATA_BYTES;

#[derive(Args)]
pub(super) struct RequestOptions {
    /// The prompt's name.
    pub prompt: String,
    /// A JSON object of inputs, or `-` for standard input. It may also give a source's value.
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// One value, over `--data`: as it is for text, times and enums, and otherwise as JSON.
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    set: Vec<(String, String)>,
    /// One of the project's models, in place of the prompt's own.
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The time that templates see, in RFC 3339.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub now: Option<SystemTime>,
    /// The data from a pipe, cached because a pipe can be read only once.
    #[arg(skip)]
    piped: OnceLock<Result<Tape, Error>>,
}

fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write `NAME=VALUE`")
}

fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    parse_timestamp(text)
        .and_then(|at| at.try_into().ok())
        .ok_or("write a time with its offset, such as `2026-07-25T14:00:00Z`")
}

impl RequestOptions {
    pub fn run(&self, engine: &Engine) -> Run {
        self.now.map_or_else(|| engine.run(), |now| engine.run_at(now))
    }

    pub fn options<'a>(&'a self, state: Option<&'a ConversationState>) -> AssembleOptions<'a> {
        AssembleOptions { state, model: self.model.as_deref(), ..AssembleOptions::default() }
    }

    pub fn reads_stdin(&self) -> bool {
        self.data.as_deref().is_some_and(files::is_stdio)
    }

    /// The `--data` path, if it can be read repeatedly. A missing file counts, as it may be created later.
    pub fn data_file(&self) -> Option<&Path> {
        self.data.as_deref().filter(|path| !files::is_stdio(path) && (path.is_file() || !path.exists()))
    }

    /// Reads `--data`. The first call must come before the signal handlers are installed, so that Ctrl-C still
    /// interrupts a wait for a pipe.
    pub fn read(&self) -> Result<Tape, Error> {
        let Some(path) = &self.data else { return Ok(Tape::empty_object()) };
        let read = || json_input::request_data(&files::input_name(path), files::read(path, DATA_BYTES));
        if self.data_file().is_some() { read() } else { self.piped.get_or_init(read).clone() }
    }

    /// Reads `--data`, and applies each `--set`.
    pub fn data(&self, plan: &Plan) -> Result<Tape, Error> {
        let mut data = self.read()?;
        for (name, text) in &self.set {
            let set = data.with_entry(name, &parse_set_value(plan, name, text)?);
            data = set.map_err(|error| Error::data(format!("`--set {name}`: {error}")))?;
        }
        Ok(data)
    }
}

fn parse_set_value(plan: &Plan, name: &str, text: &str) -> Result<Json, Error> {
    let input = plan.inputs.get(name).map(|input| input.ty.clone());
    let host_tools = (name == TOOLS).then(|| Type::List(Box::new(Type::Json)));
    let ty = input.or(plan.sources.get(name).map(Source::visible_type)).or(host_tools);
    let Some(ty) = ty else { return Ok(text.into()) };
    match json_text::parse(text) {
        _ if ty.is_written_as_text(&plan.types) => Ok(text.into()),
        Err(_) if matches!(ty.required(), Type::Json | Type::Media) && !text.starts_with(['{', '[']) => {
            Ok(text.into())
        }
        parsed => {
            parsed.map_err(|_| Error::data(format!("`--set {name}`: expected `{ty}`, written as JSON")))
        }
    }
}
