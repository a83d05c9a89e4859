//! `promptplan sign`.

use std::path::PathBuf;

use clap::Args;

use super::options::signing_keys;
use super::{CliError, files, output};
use crate::runtime::error::Error;
use crate::runtime::long_integers::Exact;
use crate::runtime::signing::SigningKeys;
use crate::tooling::json_input;
use crate::tooling::limits::DATA_BYTES;

#[derive(Args)]
pub(super) struct SignCommand {
    /// A conversation's state or a list of messages, as JSON; `-` for standard input.
    file: PathBuf,
}

impl SignCommand {
    pub fn run(self) -> Result<(), CliError> {
        let keys = SigningKeys::new(signing_keys())?;
        let stored = json_input::value(files::read(&self.file, DATA_BYTES)).map_err(|cause| {
            Error::data(format!("cannot read {}: {cause}", files::input_name(&self.file)))
        })?;
        output::try_print(&output::json(&Exact(&keys.sign_stored(stored)?)))?;
        Ok(())
    }
}
