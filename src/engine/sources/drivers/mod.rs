//! The drivers, which fetch a source's value in two steps: render a [`DriverQuery`], whose hash goes into the cache
//! key, and then run it. A driver sees only its source's arguments, the consts, the secrets and the clock.
//!
//! # Adding a driver
//!
//! 1. `plan/source.rs`: add a variant to [`Driver`], and list its templates. This changes `schema/plan.schema.json`.
//! 2. `compiler/syntax/nodes.rs`: add a node, and list it among the children of `source`. (A driver that is one
//!    property, like `env=`, goes in `settings.rs`.) This changes `schema/language.json`.
//! 3. `compiler/check/drivers.rs`: build the variant, and list it among the drivers that exclude each other.
//! 4. `query.rs`: add a variant to [`DriverQuery`] with all that decides the result, and render and hash it.
//! 5. This file: run the query in [`DriverCall::run`].
//! 6. `engine/compatibility.rs`: name any capability that it needs of the host, so that a reload can be refused.
//! 7. `tooling/report/`: describe it in `map` and `diff`, and list what it accesses in `outline`.

mod exec;
mod file;
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
mod pattern;
mod query;
mod readers;

use std::sync::Arc;

use serde_json::Value as Json;

#[cfg(feature = "http")]
pub(crate) use http::RateLimitPauses;
#[cfg(feature = "mcp")]
pub(crate) use mcp::ServerPool;
pub(super) use query::{DriverQuery, DriverScope};
use readers::{Reader, parse_json};

use super::invalidation::{field_hashes, field_name, prompt_reads_field};
use super::keys::keyed_arguments;
use super::single_flight::FetchTask;
use super::{FetchArgs, Hash, Requester, Secrets, SharedValue, SourceContext, failure};
use crate::disk;
use crate::plan::Type;
use crate::runtime::assemble::{DriverSegment, LiveSource, Program};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::tape::Tape;
use crate::runtime::template::{Value, to_json, to_json_value, without_field};

#[derive(Clone)]
pub(super) struct DriverCall {
    pub sources: Arc<SourceContext>,
    pub program: Arc<Program>,
    pub requester: Arc<dyn Requester>,
    pub name: String,
    pub now: Value,
    pub args: FetchArgs,
    /// The same arguments, under the names by which templates read them.
    pub slots: Vec<(String, Arc<SharedValue>)>,
}

pub(super) struct DriverOutput {
    pub value: Arc<SharedValue>,
    pub warnings: Vec<String>,
    /// Warnings of what the value lacks, which hold for as long as the value is served.
    pub omissions: Vec<String>,
    /// The milliseconds for which an MCP server says that the value holds.
    pub server_ttl: Option<u64>,
}

fn to_tape(json: &Json) -> Result<Tape, Error> {
    Tape::of(json).map_err(|cause| failure(cause.to_string()))
}

/// `origin` says where the text came from, such as a file's name.
fn unreadable(origin: &str, cause: impl std::fmt::Display) -> Error {
    failure(format!("cannot read {origin}: {cause}"))
}

impl DriverCall {
    pub fn live(&self) -> Result<&LiveSource, Error> {
        self.program.source(&self.name)
    }

    fn ty(&self) -> Result<&Type, Error> {
        Ok(&self.live()?.source.ty)
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::of(&self.program.plan, &self.sources.environment)
    }

    fn scope<'a>(&'a self, slots: &'a [(&'a str, Arc<SharedValue>)]) -> DriverScope<'a> {
        DriverScope { sources: &self.sources, program: &self.program, now: &self.now, slots }
    }

    fn slots(&self) -> Vec<(&str, Arc<SharedValue>)> {
        self.slots.iter().map(|(slot, value)| (slot.as_str(), value.clone())).collect()
    }

    /// Renders the query. An `ask` assembles its prompt here, which may fetch sources for up to `timeout`
    /// milliseconds.
    pub async fn query(&self, timeout: u64) -> Result<DriverQuery, Error> {
        if let Some(query) = self.scope(&self.slots()).query(&self.live()?.source.driver)? {
            return Ok(query);
        }
        let assembling = self.requester.prepare_ask(self.name.clone(), self.args.iter().cloned().collect());
        FetchTask::spawn(assembling).join_within(timeout).await.flatten().map(DriverQuery::Model)
    }

    /// The fields of the arguments that an invalidation is matched with.
    ///
    /// For a driver that prints a record, these are the fields whose removal changes the query. For an `ask`, they
    /// are the fields that its prompt reads. So the host may invalidate with the updated record, or with only its id.
    pub fn matched_fields(&self, query: &DriverQuery) -> Result<Vec<(String, Hash)>, Error> {
        let live = self.live()?;
        let query_hash = query.hash()?;
        let is_rendered = !live.source.driver.templates().is_empty();
        let changes_query = |argument: &str, path: &[String]| {
            let slot = live.source.args.iter().find(|arg| arg.name == argument).map(|arg| arg.slot.as_str());
            let mut slots = self.slots();
            for (_, shared) in slots.iter_mut().filter(|(name, _)| Some(*name) == slot) {
                *shared = SharedValue::derived(without_field(&shared.value, path));
            }
            let without = self.scope(&slots).query(&live.source.driver);
            without.ok().flatten().and_then(|query| query.hash().ok()) != Some(query_hash)
        };
        let plan = &self.program.plan;
        let is_read = |argument: &str, path: &[String]| match live.source.asked_prompt(plan) {
            Some(prompt) => prompt_reads_field(plan, prompt, argument, path),
            None => !is_rendered || changes_query(argument, path),
        };
        let mut matched = Vec::new();
        for (name, argument) in keyed_arguments(&self.program, live, &self.args) {
            for (path, hash) in field_hashes(&argument.value)? {
                if path.is_empty() || is_read(name, &path) {
                    matched.push((field_name(name, &path), hash));
                }
            }
        }
        Ok(matched)
    }

    pub async fn run(self, query: Arc<DriverQuery>) -> Result<DriverOutput, Error> {
        let mut warnings = Vec::new();
        let mut omissions = Vec::new();
        #[cfg_attr(not(feature = "mcp"), expect(unused_mut, reason = "only a server states a TTL"))]
        let mut server_ttl = None;
        let mut output = match &*query {
            DriverQuery::Host => self.host().await?,
            DriverQuery::Value(expression) => {
                let (value, _) =
                    self.program.evaluate(*expression, &self.scope(&self.slots()).reads(*expression)?)?;
                parse_json(&to_json(&value).map_err(failure)?, "its value")?
            }
            DriverQuery::Env { variable, value } => {
                let origin = format!("the environment variable `{variable}`");
                match value {
                    Some(value) => self.decode(value.as_encoded_bytes().to_vec(), &origin)?,
                    None if self.ty()?.is_optional() => Tape::default(),
                    None => return Err(failure(format!("{origin} is not set"))),
                }
            }
            DriverQuery::File(read) => self.file(read).await?,
            DriverQuery::Files(search) => self.files(search, &mut omissions).await?,
            DriverQuery::Exec(command) => self.exec(command).await?,
            #[cfg(feature = "http")]
            DriverQuery::Http(request) => self.http(request).await?,
            #[cfg(feature = "mcp")]
            DriverQuery::Mcp(mcp) => {
                let (result, ttl) = self.mcp(mcp, self.secrets_in(&query), &mut omissions).await?;
                server_ttl = ttl;
                result
            }
            DriverQuery::Model(call) => {
                let answer = (call.send)().await?;
                warnings = answer.warnings;
                to_tape(&answer.value)?
            }
        };
        let secrets = self.secrets_in(&query);
        let name = &self.name;
        let redacted = secrets.redact_tape(&mut output).map_err(|cause| failure(cause.to_string()))?;
        warnings.extend(redacted.map(|variable| {
            format!("source `{name}`: its result held the secret in `{variable}`, which is redacted")
        }));
        let omissions = omissions
            .iter()
            .map(|what| format!("source `{name}`: {}", secrets.redact_message(what)))
            .collect();
        let root = output.root();
        let validated = self.program.validator(root).validate_input(name, root, self.ty()?);
        Ok(DriverOutput {
            value: SharedValue::new(validated.map_err(failure)?),
            warnings,
            omissions,
            server_ttl,
        })
    }

    /// The project's secrets, and the credentials in the query's URL.
    fn secrets_in(&self, query: &DriverQuery) -> Secrets {
        match query {
            #[cfg(feature = "http")]
            DriverQuery::Http(request) => {
                request.credentials().into_iter().fold(self.secrets(), Secrets::with_url_credential)
            }
            #[cfg(feature = "mcp")]
            DriverQuery::Mcp(query) => {
                query.credentials().into_iter().fold(self.secrets(), Secrets::with_url_credential)
            }
            _ => self.secrets(),
        }
    }

    async fn host(&self) -> Result<Tape, Error> {
        let args = self.args.iter().map(|(name, arg)| Ok((name.clone(), to_json_value(&arg.value)?)));
        let args = args.collect::<Result<_, String>>().map_err(failure)?;
        let call = self.requester.call_function(&self.name, Json::Object(args))?;
        call.await.map_err(|cause| Error::from_host(ErrorKind::Source, cause))
    }

    /// [`Reader::text`], for bytes that should be UTF-8.
    fn decode(&self, bytes: Vec<u8>, origin: &str) -> Result<Tape, Error> {
        self.reader()?.text(disk::decode_utf8(bytes).map_err(|cause| unreadable(origin, cause))?, origin)
    }

    fn reader(&self) -> Result<Reader<'_>, Error> {
        Ok(Reader { ty: self.ty()?, types: &self.program.plan.types })
    }
}

fn concatenate(segments: &[DriverSegment]) -> String {
    segments.iter().map(|segment| segment.text.as_str()).collect()
}

/// The text before the first data segment. None if there is no data.
fn text_before_data(segments: &[DriverSegment]) -> Option<String> {
    let first = segments.iter().position(|segment| segment.is_data)?;
    Some(concatenate(segments.split_at(first).0))
}

/// Guards against path traversal: no data, alone or with its neighbours, may form a path component that is empty, `.`
/// or `..`. The caller ensures that the data holds no `/`.
fn check_path_components(segments: &[DriverSegment]) -> Result<(), Error> {
    let mut component = String::new();
    let mut has_data = false;
    let check = |component: &str, has_data: bool| match component {
        "" | "." | ".." if has_data => {
            Err(failure("a value below `operator` cannot make a part of a path that is empty, `.` or `..`"))
        }
        _ => Ok(()),
    };
    for segment in segments {
        check(&segment.text, segment.is_data && !segment.text.is_empty())?;
        has_data |= segment.is_data;
        for c in segment.text.chars() {
            match c {
                '/' | '\\' => check(&std::mem::take(&mut component), std::mem::take(&mut has_data))?,
                c => component.push(c),
            }
        }
    }
    check(&component, has_data)
}
