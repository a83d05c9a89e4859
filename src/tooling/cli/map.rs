//! The `map` command.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::destination::OutputDestination;
use super::{CliError, output};
use crate::compiler::credentials;
use crate::tooling::report::{ReportSubject, map};

#[derive(Args)]
pub(super) struct MapCommand {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: MapFormat,
    #[command(flatten)]
    destination: OutputDestination,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum MapFormat {
    #[default]
    Markdown,
    Json,
}

impl MapCommand {
    pub fn run(self) -> Result<(), CliError> {
        let subject = ReportSubject::load(&self.path)?;
        let map = map::ProjectMap::of(&subject);
        let text = match self.format {
            MapFormat::Markdown => map.markdown(),
            MapFormat::Json => output::json(&map),
        };
        self.destination.write_or_check(&subject, &credentials::masked(&text))
    }
}
