//! Runs one fetch. A driver sees its source's arguments, the consts and the clock, and nothing else.

mod exec;
mod file;
#[cfg(feature = "http")]
mod http;

use std::sync::Arc;

use serde_json::Value as Json;

use super::cache::weighed;
use super::{Ask, Datum, Lineage, Sources, failure};
use crate::assemble::{Program, Segment};
use crate::error::{Error, ErrorKind};
use crate::plan::{Driver, NOW, TemplateId, Type};
use crate::template::tape::Tape;
use crate::template::{Conformer, Value, to_json_value};
use crate::{disk, suggest};

#[derive(Clone)]
pub(super) struct Call {
    pub sources: Arc<Sources>,
    pub program: Arc<Program>,
    pub ask: Ask,
    pub name: String,
    pub ty: Type,
    pub now: Value,
    /// The arguments, by their own names.
    pub args: Vec<(String, Arc<Datum>)>,
    /// The same, by the names that templates read them under.
    pub slots: Vec<(String, Value)>,
}

pub(super) struct Produced {
    pub datum: Arc<Datum>,
    pub lineage: Lineage,
    pub warnings: Vec<String>,
}

impl Call {
    pub fn asks(&self) -> bool {
        self.program
            .plan
            .sources
            .get(&self.name)
            .is_some_and(|source| matches!(source.driver, Driver::Ask(_)))
    }

    pub async fn run(self) -> Result<Produced, Error> {
        let (mut lineage, mut warnings) = Default::default();
        let source =
            self.program.plan.sources.get(&self.name).ok_or_else(|| failure("it is not in the plan"))?;
        let produced = |tape: Tape, lineage, warnings| {
            let types = &self.program.plan.types;
            let conformed =
                Conformer::new(types).conform(&self.name, tape.root(), &self.ty).map_err(failure)?;
            Ok(Produced { datum: Datum::new(weighed(conformed, &self.ty, types)), lineage, warnings })
        };
        let json = match &source.driver {
            Driver::Host => return produced(self.host().await?, lineage, warnings),
            Driver::Value(expression) => {
                let (value, _) = self.program.evaluate(*expression, &self.reads(*expression)?)?;
                to_json_value(&value).map_err(failure)?
            }
            Driver::Env(variable) => self.environment(variable)?,
            Driver::File { folder, path } => self.file(folder, *path).await?,
            Driver::Exec { folder, command } => self.exec(folder, command).await?,
            #[cfg(feature = "http")]
            Driver::Http(http) => self.http(http).await?,
            #[cfg(not(feature = "http"))]
            Driver::Http(_) => return Err(failure("this build of promptplan lacks the `http` feature")),
            Driver::Ask(_) => {
                let asked = (self.ask)(self.name.clone(), self.args.iter().cloned().collect()).await?;
                (lineage, warnings) = (asked.lineage, asked.warnings);
                asked.answer
            }
        };
        produced(Tape::of(&json).map_err(|cause| failure(cause.to_string()))?, lineage, warnings)
    }

    async fn host(&self) -> Result<Tape, Error> {
        let Some(function) = self.sources.functions.get(&self.name) else {
            let near = suggest::nearest(&self.name, self.sources.functions.keys().map(String::as_str));
            let help = near.map_or("register one, or give its value in the data".to_owned(), |near| {
                format!("it has `{near}`")
            });
            return Err(failure(format!(
                "it has no driver, and the host has no function of this name; {help}"
            )));
        };
        let args = self.args.iter().map(|(name, arg)| Ok((name.clone(), to_json_value(&arg.value)?)));
        let args = args.collect::<Result<_, String>>().map_err(failure)?;
        function(Json::Object(args)).await.map_err(|cause| Error::from_host(ErrorKind::Source, cause))
    }

    fn environment(&self, variable: &str) -> Result<Json, Error> {
        let origin = format!("the environment variable `{variable}`");
        match self.sources.environment.get(variable) {
            Some(value) => self.decode(value.into_encoded_bytes(), &origin),
            None if self.ty.is_optional() => Ok(Json::Null),
            None => Err(failure(format!("{origin} is not set"))),
        }
    }

    /// Text for a `string`, and otherwise JSON. A time or an enum's variant needs no quotes.
    fn decode(&self, bytes: Vec<u8>, origin: &str) -> Result<Json, Error> {
        let text = disk::decode(bytes).map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
        if *self.ty.required() == Type::String {
            return Ok(Json::String(text));
        }
        crate::limits::check_json_items(text.as_bytes())
            .map_err(|cause| failure(format!("cannot read {origin}: {cause}")))?;
        match serde_json::from_str(&text) {
            Ok(json @ (Json::String(_) | Json::Null)) => Ok(json),
            _ if self.ty.is_written_as_text(&self.program.plan.types) => Ok(text.trim().into()),
            parsed => parsed.map_err(|error| failure(format!("{origin} is not JSON: {error}"))),
        }
    }

    /// The values that a template reads. A name that is nothing else is a secret's.
    fn reads(&self, id: TemplateId) -> Result<Vec<Value>, Error> {
        let read = |name: &String| {
            let slot = self.slots.iter().rfind(|(slot, _)| slot == name).map(|(_, value)| value);
            match slot.or(self.program.constant(name)).or((name == NOW).then_some(&self.now)) {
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

    fn segments(&self, id: TemplateId) -> Result<Vec<Segment>, Error> {
        let (names, mut puts) = (&self.program.template(id)?.reads, Vec::new());
        match self.program.run(id, &self.reads(id)?, &mut puts) {
            Ok(_) => self.program.segments(id, &puts),
            // A filter's error may quote its operand.
            Err(_) if names.iter().any(|name| self.program.plan.secrets.contains_key(name)) => {
                Err(failure("a header that reads a secret cannot be rendered"))
            }
            Err(error) => Err(error),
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
