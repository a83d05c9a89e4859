//! Makes one fetch in two steps: renders its [`Question`], which the cache is keyed by, and then asks it.
//!
//! A driver sees its source's arguments, the consts, the secrets and the clock, and nothing else.

mod exec;
mod file;
#[cfg(feature = "http")]
mod http;
mod question;

use std::sync::Arc;

use serde_json::Value as Json;

#[cfg(feature = "http")]
pub(crate) use http::Pauses;
pub(super) use question::{Bindings, Question};

use super::invalidation::{field_hashes, field_name, prompt_reads_field};
use super::keys::keyed_arguments;
use super::single_flight::Task;
use super::{Arguments, Hash, Requester, Secrets, SharedValue, Sources, failure};
use crate::disk;
use crate::plan::{Driver, Type};
use crate::runtime::assemble::{LiveSource, Program, Segment};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::tape::{Tape, View};
use crate::runtime::template::{Validator, Value, to_json, to_json_value, without_field};

#[derive(Clone)]
pub(super) struct Call {
    pub sources: Arc<Sources>,
    pub program: Arc<Program>,
    pub requester: Arc<dyn Requester>,
    pub name: String,
    pub now: Value,
    pub args: Arguments,
    /// The arguments again, by the names that templates read them under.
    pub slots: Vec<(String, Arc<SharedValue>)>,
}

pub(super) struct Produced {
    pub datum: Arc<SharedValue>,
    pub warnings: Vec<String>,
}

fn tape(json: &Json) -> Result<Tape, Error> {
    Tape::of(json).map_err(|cause| failure(cause.to_string()))
}

/// `origin` names the text in an error.
fn parse(text: &str, origin: &str) -> Result<Tape, Error> {
    crate::engine::limits::check_json_items(text.as_bytes())
        .map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
    serde_json::from_str(text).map_err(|error| failure(format!("{origin} is not JSON: {error}")))
}

impl Call {
    pub fn live(&self) -> Result<&LiveSource, Error> {
        self.program.source(&self.name)
    }

    fn ty(&self) -> Result<&Type, Error> {
        Ok(&self.live()?.source.ty)
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::of(&self.program.plan, &self.sources.environment)
    }

    fn bindings<'a>(&'a self, slots: &'a [(&'a str, Arc<SharedValue>)]) -> Bindings<'a> {
        Bindings { sources: &self.sources, program: &self.program, now: &self.now, slots }
    }

    fn slots(&self) -> Vec<(&str, Arc<SharedValue>)> {
        self.slots.iter().map(|(slot, datum)| (slot.as_str(), datum.clone())).collect()
    }

    /// An `ask` assembles its prompt for this, which may fetch other sources for up to `timeout` milliseconds.
    pub async fn question(&self, timeout: u64) -> Result<Question, Error> {
        if let Some(question) = self.bindings(&self.slots()).question(&self.live()?.source.driver)? {
            return Ok(question);
        }
        let assembling = self.requester.prepare_ask(self.name.clone(), self.args.iter().cloned().collect());
        Task::spawn(assembling).within(timeout).await.flatten().map(Question::Model)
    }

    /// The fields of the arguments that an invalidation is matched with.
    ///
    /// Where a built-in driver prints a record, those are the fields without which its question would be another, and
    /// for an `ask` those that its prompt reads. So the host may give a record as it is after a write, or only its id.
    pub fn matched_fields(&self, question: &Question) -> Result<Vec<(String, Hash)>, Error> {
        let (live, asked) = (self.live()?, question.hash()?);
        let is_rendered =
            matches!(live.source.driver, Driver::File { .. } | Driver::Exec { .. } | Driver::Http(_));
        let changes_question = |argument: &str, path: &[String]| {
            let slot = live.source.args.iter().find(|arg| arg.name == argument).map(|arg| arg.slot.as_str());
            let mut slots = self.slots();
            for (_, datum) in slots.iter_mut().filter(|(name, _)| Some(*name) == slot) {
                *datum = SharedValue::derived(without_field(&datum.value, path));
            }
            let without = self.bindings(&slots).question(&live.source.driver);
            without.ok().flatten().and_then(|question| question.hash().ok()) != Some(asked)
        };
        let plan = &self.program.plan;
        let is_read = |argument: &str, path: &[String]| match live.source.asked(plan) {
            Some(prompt) => prompt_reads_field(plan, prompt, argument, path),
            None => !is_rendered || changes_question(argument, path),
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

    pub async fn run(self, question: Arc<Question>) -> Result<Produced, Error> {
        let mut warnings = Vec::new();
        let mut answer = match &*question {
            Question::Host => self.host().await?,
            Question::Value(expression) => {
                let (value, _) =
                    self.program.evaluate(*expression, &self.bindings(&self.slots()).reads(*expression)?)?;
                parse(&to_json(&value).map_err(failure)?, "its value")?
            }
            Question::Env { variable, value } => {
                let origin = format!("the environment variable `{variable}`");
                match value {
                    Some(value) => self.decode(value.as_encoded_bytes().to_vec(), &origin)?,
                    None if self.ty()?.is_optional() => Tape::default(),
                    None => return Err(failure(format!("{origin} is not set"))),
                }
            }
            Question::File(read) => self.file(read).await?,
            Question::Exec(command) => self.exec(command).await?,
            #[cfg(feature = "http")]
            Question::Http(request) => self.http(request).await?,
            Question::Model(call) => {
                let answer = (call.send)().await?;
                warnings = answer.warnings;
                tape(&answer.value)?
            }
        };
        let secrets = self.secrets_in(&question);
        if let Some(variable) =
            secrets.redact_tape(&mut answer).map_err(|cause| failure(cause.to_string()))?
        {
            warnings.push(format!(
                "source `{}`: its result held the secret in `{variable}`, which is redacted",
                self.name
            ));
        }
        let validated = Validator::new(&self.program.plan.types, answer.root()).validate_input(
            &self.name,
            answer.root(),
            self.ty()?,
        );
        Ok(Produced { datum: SharedValue::new(validated.map_err(failure)?), warnings })
    }

    /// The project's secrets, and the credentials in the question's URL.
    fn secrets_in(&self, question: &Question) -> Secrets {
        match question {
            #[cfg(feature = "http")]
            Question::Http(request) => {
                request.credentials().fold(self.secrets(), Secrets::with_url_credential)
            }
            _ => self.secrets(),
        }
    }

    async fn host(&self) -> Result<Tape, Error> {
        let args = self.args.iter().map(|(name, arg)| Ok((name.clone(), to_json_value(&arg.value)?)));
        let args = args.collect::<Result<_, String>>().map_err(failure)?;
        self.requester
            .call_function(&self.name, Json::Object(args))?
            .await
            .map_err(|cause| Error::from_host(ErrorKind::Source, cause))
    }

    /// [`Call::read`], for bytes that should be UTF-8.
    fn decode(&self, bytes: Vec<u8>, origin: &str) -> Result<Tape, Error> {
        let text = disk::decode(bytes).map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
        self.read(text, origin)
    }

    /// Text for a `string`, and otherwise JSON. A time or an enum's variant needs no quotes.
    fn read(&self, text: String, origin: &str) -> Result<Tape, Error> {
        let ty = self.ty()?;
        if *ty.required() == Type::String {
            return tape(&text.into());
        }
        match parse(&text, origin) {
            Ok(json) if matches!(json.root().view(), View::Text(_) | View::Null) => Ok(json),
            _ if ty.is_written_as_text(&self.program.plan.types) => tape(&text.trim().into()),
            parsed => parsed,
        }
    }
}

fn concatenate(segments: &[Segment]) -> String {
    segments.iter().map(|segment| segment.text.as_str()).collect()
}

/// Checks that no data, alone or with its neighbours, makes a part of a path that is empty, `.` or `..`.
/// The data holds no `/`.
fn check_steps(segments: &[Segment]) -> Result<(), Error> {
    let (mut step, mut has_data) = (String::new(), false);
    let check = |step: &str, has_data: bool| match has_data && matches!(step, "" | "." | "..") {
        true => {
            Err(failure("a value below `operator` cannot make a part of a path that is empty, `.` or `..`"))
        }
        false => Ok(()),
    };
    for segment in segments {
        check(&segment.text, segment.is_data && !segment.text.is_empty())?;
        has_data |= segment.is_data;
        for c in segment.text.chars() {
            match c {
                '/' | '\\' => check(&std::mem::take(&mut step), std::mem::take(&mut has_data))?,
                c => step.push(c),
            }
        }
    }
    check(&step, has_data)
}
