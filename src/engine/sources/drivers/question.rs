//! All that decides what a fetch gets.

use std::ffi::OsString;
use std::sync::Arc;

use serde::Serialize;

use super::exec::CommandLine;
use super::file::FileRead;
use crate::engine::sources::{Hash, Lineage, ModelCall, SharedValue, Sources, failure};
use crate::plan::{Driver, NOW, TemplateId};
use crate::runtime::assemble::{Program, Segment};
use crate::runtime::error::Error;
use crate::runtime::template::Value;

/// What a fetch asks. A driver acts on this alone, so nothing that decides its answer can be missing from the key.
pub(in crate::engine::sources) enum Question {
    /// The host's function is given the arguments and nothing else.
    Host,
    Value(TemplateId),
    Env {
        variable: String,
        value: Option<OsString>,
    },
    File(FileRead),
    Exec(CommandLine),
    #[cfg(feature = "http")]
    Http(super::http::HttpRequest),
    Model(ModelCall),
}

pub(super) fn hash_of(question: &impl Serialize) -> Result<Hash, Error> {
    let json = serde_json::to_vec(question).map_err(|error| failure(error.to_string()))?;
    Ok(blake3::hash(&json))
}

impl Question {
    /// None if the source's arguments are the whole question.
    pub fn hash(&self) -> Result<Option<Hash>, Error> {
        Ok(Some(match self {
            Question::Host | Question::Value(_) => return Ok(None),
            Question::Env { value, .. } => hash_of(value)?,
            Question::File(read) => hash_of(read)?,
            Question::Exec(command) => hash_of(command)?,
            #[cfg(feature = "http")]
            Question::Http(request) => hash_of(request)?,
            Question::Model(call) => call.hash,
        }))
    }

    pub fn asks_model(&self) -> bool {
        matches!(self, Question::Model(_))
    }

    /// The lineage and the warnings of an asked prompt's assembly.
    pub fn inherited(&self) -> (Lineage, Vec<String>) {
        match self {
            Question::Model(call) => (call.lineage, call.warnings.clone()),
            _ => Default::default(),
        }
    }
}

/// The values that a driver's templates can read.
pub(in crate::engine::sources) struct Bindings<'a> {
    pub sources: &'a Sources,
    pub program: &'a Program,
    pub now: &'a Value,
    pub slots: &'a [(&'a str, Arc<SharedValue>)],
}

impl Bindings<'_> {
    /// None for an `ask`, whose question takes an assembly.
    pub fn question(&self, driver: &Driver) -> Result<Option<Question>, Error> {
        Ok(Some(match driver {
            Driver::Host => Question::Host,
            Driver::Value(expression) => Question::Value(*expression),
            Driver::Env(variable) => {
                // The compiler refuses this too, but a plan may have been built before it did.
                if self.program.plan.secret_variables().any(|secret| secret == variable) {
                    return Err(failure(format!("`{variable}` holds a secret, so no source can read it")));
                }
                Question::Env { variable: variable.clone(), value: self.sources.environment.get(variable) }
            }
            Driver::File { folder, path } => Question::File(self.file_read(folder, *path)?),
            Driver::Exec { folder, command } => Question::Exec(self.command_line(folder, command)?),
            #[cfg(feature = "http")]
            Driver::Http(http) => Question::Http(self.http_request(http)?),
            #[cfg(not(feature = "http"))]
            Driver::Http(_) => return Err(failure("this build of promptplan lacks the `http` feature")),
            Driver::Ask(_) => return Ok(None),
        }))
    }

    /// The values that a template reads. A name that is nothing else is a secret's.
    pub(super) fn reads(&self, id: TemplateId) -> Result<Vec<Value>, Error> {
        let read = |name: &String| {
            let slot = self.slots.iter().rfind(|(slot, _)| slot == name).map(|(_, datum)| &datum.value);
            match slot.or(self.program.constant(name)).or((name == NOW).then_some(self.now)) {
                Some(value) => Ok(value.clone()),
                None => self
                    .sources
                    .environment
                    .secret(&self.program.plan, name)
                    .map(Value::from)
                    .map_err(failure),
            }
        };
        self.program.template(id)?.reads.iter().map(read).collect()
    }

    pub(super) fn segments(&self, id: TemplateId) -> Result<Vec<Segment>, Error> {
        let (names, mut emitted) = (&self.program.template(id)?.reads, Vec::new());
        match self.program.run(id, &self.reads(id)?, &mut emitted) {
            Ok(_) => self.program.segments(id, &emitted),
            // A filter's error may quote its operand.
            Err(_) if names.iter().any(|name| self.program.plan.secrets.contains_key(name)) => {
                Err(failure("a header that reads a secret cannot be rendered"))
            }
            Err(error) => Err(error),
        }
    }
}
