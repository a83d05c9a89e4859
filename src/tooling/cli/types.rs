//! `types`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::generated::Destination;
use super::{Failure, output};
use crate::tooling::report::{Subject, types};

#[derive(Args)]
pub(super) struct Types {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[arg(long, value_enum)]
    lang: Language,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    /// A module for Python 3.11 or later.
    Python,
    /// A module of types alone.
    Typescript,
    /// JSON Schema 2020-12.
    JsonSchema,
}

impl Types {
    pub fn run(self) -> Result<(), Failure> {
        let subject = Subject::load(&self.path)?;
        let text = match self.lang {
            Language::Python => types::python(&subject),
            Language::Typescript => types::typescript(&subject),
            Language::JsonSchema => output::json(&types::json_schema(&subject)),
        };
        self.destination.deliver(&subject, &text)
    }
}
