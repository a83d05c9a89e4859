//! A conversation's state, kept in a file between commands.

use std::io::ErrorKind::NotFound;
use std::path::PathBuf;

use clap::Args;

use super::files;
use super::options::read_write_path;
use super::request::RequestOptions;
use crate::disk::{self, StagedFile};
use crate::engine::Run;
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::tape::Tape;
use crate::tooling::limits::STATE_BYTES;

#[derive(Args)]
pub(super) struct StateFile {
    /// Extend the conversation whose state is in this file. It is made if absent, and replaced once the result is written.
    #[arg(long, value_name = "FILE", value_parser = read_write_path())]
    state: Option<PathBuf>,
}

impl StateFile {
    pub async fn assemble(&self, run: &Run, request: &RequestOptions, data: Tape) -> Result<Assembly, Error> {
        run.assemble_tape(&request.prompt, data, request.options(self.read()?.as_ref())).await
    }

    pub fn read(&self) -> Result<Option<ConversationState>, Error> {
        let Some(path) = &self.state else { return Ok(None) };
        let text = match disk::read(path, STATE_BYTES) {
            Err(error) if error.kind() == NotFound => return Ok(Some(ConversationState::default())),
            read => disk::text(read),
        };
        let context = format!("cannot use `{}`", files::display(path));
        text.map_err(Error::data)
            .and_then(|text| ConversationState::from_json(&text).map(Some))
            .map_err(|error| error.with_context(ErrorKind::Data, context))
    }

    /// Calls `print`, and saves `state` only if `print` returns that its output was read. If the file cannot be
    /// written, `print` is not called.
    pub fn save_after(
        &self,
        state: Option<&ConversationState>,
        print: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let Some((path, state)) = self.state.as_ref().zip(state) else { return print().map(drop) };
        let cannot_write = |error| files::io_error("write", path, &error);
        let draft = StagedFile::private(path, (state.to_json() + "\n").as_bytes()).map_err(cannot_write)?;
        if !print()? {
            let message = format!("nothing read the result, so `{}` is left as it was", files::display(path));
            return Err(Error::new(ErrorKind::Setup, message));
        }
        draft.commit().map_err(cannot_write)
    }
}
