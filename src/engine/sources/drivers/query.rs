//! Renders a driver's templates into its query.

use std::ffi::OsString;
use std::sync::Arc;

use serde::Serialize;

use super::exec::CommandLine;
use super::file::FileRead;
use super::files::FileSearch;
use crate::engine::sources::{Hash, ModelCall, SharedValue, SourceContext, failure};
use crate::plan::{Driver, TemplateId};
use crate::runtime::assemble::{DriverSegment, Program};
use crate::runtime::error::Error;
use crate::runtime::template::Value;

/// The rendered input of a driver. A driver acts on this alone, so the cache key covers all that decides the result.
pub(in crate::engine::sources) enum DriverQuery {
    /// The host's function is given the arguments and nothing else.
    Host,
    Value(TemplateId),
    Env {
        variable: String,
        value: Option<OsString>,
    },
    File(FileRead),
    Files(FileSearch),
    Exec(CommandLine),
    #[cfg(feature = "http")]
    Http(super::http::HttpRequest),
    #[cfg(feature = "mcp")]
    Mcp(super::mcp::McpQuery),
    Model(ModelCall),
}

pub(super) fn hash_of(query: &impl Serialize) -> Result<Hash, Error> {
    let json = serde_json::to_vec(query).map_err(|error| failure(error.to_string()))?;
    Ok(blake3::hash(&json))
}

impl DriverQuery {
    /// The query's part of the cache key. None if the source's arguments are the whole query.
    pub fn hash(&self) -> Result<Option<Hash>, Error> {
        Ok(Some(match self {
            DriverQuery::Host | DriverQuery::Value(_) => return Ok(None),
            DriverQuery::Env { value, .. } => hash_of(value)?,
            DriverQuery::File(read) => hash_of(read)?,
            DriverQuery::Files(search) => hash_of(search)?,
            DriverQuery::Exec(command) => hash_of(command)?,
            #[cfg(feature = "http")]
            DriverQuery::Http(request) => hash_of(request)?,
            #[cfg(feature = "mcp")]
            DriverQuery::Mcp(query) => hash_of(query)?,
            DriverQuery::Model(call) => call.hash,
        }))
    }

    /// The version that a cached result must have: the source's `stated` one, and the revision of an MCP server.
    #[cfg_attr(not(feature = "mcp"), expect(unused_variables, reason = "only a server has a revision"))]
    pub fn version(&self, stated: Option<Hash>, sources: &SourceContext) -> Result<Option<Hash>, Error> {
        match self {
            #[cfg(feature = "mcp")]
            DriverQuery::Mcp(query) => hash_of(&(stated, query.revision(sources))).map(Some),
            _ => Ok(stated),
        }
    }

    pub fn asks_model(&self) -> bool {
        matches!(self, DriverQuery::Model(_))
    }
}

/// The values that a driver's templates can read.
pub(in crate::engine::sources) struct DriverScope<'a> {
    pub sources: &'a SourceContext,
    pub program: &'a Program,
    pub now: &'a Value,
    pub slots: &'a [(&'a str, Arc<SharedValue>)],
}

impl DriverScope<'_> {
    /// Renders the query. None for an `ask`, whose query needs an assembly.
    pub fn query(&self, driver: &Driver) -> Result<Option<DriverQuery>, Error> {
        Ok(Some(match driver {
            Driver::Host => DriverQuery::Host,
            Driver::Value(expression) => DriverQuery::Value(*expression),
            Driver::Env(variable) => {
                // The compiler refuses this too, but a plan may have been built before it did.
                if self.program.plan.secret_variables().any(|secret| secret == variable) {
                    return Err(failure(format!("`{variable}` holds a secret, so no source can read it")));
                }
                DriverQuery::Env { variable: variable.clone(), value: self.sources.environment.get(variable) }
            }
            Driver::File { folder, path } => DriverQuery::File(self.file_read(folder, *path)?),
            Driver::Files { folder, pattern, toward } => {
                DriverQuery::Files(self.file_search(folder, *pattern, *toward)?)
            }
            Driver::Exec { folder, command } => DriverQuery::Exec(self.command_line(folder, command)?),
            #[cfg(feature = "http")]
            Driver::Http(http) => DriverQuery::Http(self.http_request(http)?),
            #[cfg(not(feature = "http"))]
            Driver::Http(_) => return Err(failure("this build of promptplan lacks the `http` feature")),
            #[cfg(feature = "mcp")]
            Driver::Mcp(mcp) => DriverQuery::Mcp(self.mcp_query(mcp)?),
            #[cfg(not(feature = "mcp"))]
            Driver::Mcp(_) => return Err(failure("this build of promptplan lacks the `mcp` feature")),
            Driver::Ask(_) => return Ok(None),
        }))
    }

    /// The values that a template reads. A name that is not an argument, a const or `now` is a secret.
    pub(super) fn reads(&self, id: TemplateId) -> Result<Vec<Value>, Error> {
        let secret = |name: &str| self.sources.environment.secret(&self.program.plan, name).map_err(failure);
        let read = |name: &String| {
            let slot = self.slots.iter().rfind(|(slot, _)| slot == name).map(|(_, shared)| &shared.value);
            match slot.or(self.program.constant(name)).or(self
                .program
                .plan
                .is_clock(name)
                .then_some(self.now))
            {
                Some(value) => Ok(value.clone()),
                None => secret(name).map(Value::from),
            }
        };
        self.program.template(id)?.reads.iter().map(read).collect()
    }

    pub(super) fn segments(&self, id: TemplateId) -> Result<Vec<DriverSegment>, Error> {
        let names = &self.program.template(id)?.reads;
        match self.program.segments(id, &self.reads(id)?) {
            // A filter's error may quote its operand.
            Err(_) if names.iter().any(|name| self.program.plan.secrets.contains_key(name)) => {
                Err(failure("a header that reads a secret cannot be rendered"))
            }
            rendered => rendered,
        }
    }
}
