//! The `types` command.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::destination::OutputDestination;
use super::{CliError, output};
use crate::tooling::report::{ReportSubject, types};

#[derive(Args)]
pub(super) struct TypesCommand {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[arg(long, value_enum)]
    lang: TargetLanguage,
    #[command(flatten)]
    destination: OutputDestination,
}

#[derive(Clone, Copy, ValueEnum)]
enum TargetLanguage {
    /// A module for Python 3.11 or later.
    Python,
    /// A module of types alone.
    Typescript,
    /// JSON Schema 2020-12.
    JsonSchema,
}

impl TypesCommand {
    pub fn run(self) -> Result<(), CliError> {
        let subject = ReportSubject::load(&self.path)?;
        let text = match self.lang {
            TargetLanguage::Python => types::python(&subject),
            TargetLanguage::Typescript => types::typescript(&subject),
            TargetLanguage::JsonSchema => output::json(&types::json_schema(&subject)),
        };
        self.destination.write_or_check(&subject, &text)
    }
}
