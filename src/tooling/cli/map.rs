//! `map`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::generated::Destination;
use super::{Failure, output};
use crate::compiler::credentials;
use crate::tooling::report::{Subject, map};

#[derive(Args)]
pub(super) struct Map {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Markdown,
    Json,
}

impl Map {
    pub fn run(self) -> Result<(), Failure> {
        let subject = Subject::load(&self.path)?;
        let map = map::Map::of(&subject);
        let text = match self.format {
            Format::Markdown => map.markdown(),
            Format::Json => output::json(&map),
        };
        self.destination.deliver(&subject, &credentials::masked(&text))
    }
}
