//! The `review` command.

use std::path::PathBuf;

use clap::Args;

use super::options::EngineOptions;
use super::output::ReportFormat;
use super::request::RequestOptions;
use super::{CliError, files, output, run_async};
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::review::{Review, Verdict};
use crate::runtime::wording::one_line;
use crate::tooling::limits::STATE_BYTES;
use crate::tooling::tool_call::CallToReview;

#[derive(Args)]
pub(super) struct ReviewCommand {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// The call, as `{"name": …, "arguments": …}`. Its arguments are an object, or the JSON text that the model wrote.
    #[arg(long, value_name = "JSON")]
    call: String,
    /// The conversation's state, as the request left it. The file is only read.
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// A line to read, or JSON. The exit status is 0 whatever the verdict.
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl ReviewCommand {
    pub fn run(self) -> Result<(), CliError> {
        let engine = self.engine.builder()?.load()?;
        let data = self.request.data(&engine.program().plan)?;
        let state = self.read_state()?;
        run_async(async {
            let options = self.request.options(state.as_ref());
            let assembly =
                self.request.run(&engine).assemble_tape(&self.request.prompt, data, options).await?;
            // Cuts and repairs have no say in a verdict, and the call itself often lacks its result.
            let warnings =
                assembly.warnings.iter().filter(|warning| !assembly.edit_warnings.contains(warning));
            warnings.for_each(|warning| output::warn(warning));
            // A model's broken arguments break the call that a script has pasted them into.
            let review = match serde_json::from_str::<CallToReview>(&self.call) {
                Ok(call) => call.review(&assembly),
                Err(error) => {
                    let cause = one_line(&error.to_string());
                    Review { verdict: Verdict::Deny, reason: format!("The call cannot be read: {cause}.") }
                }
            };
            Ok(self
                .format
                .print(&review, |review| format!("{}: {}\n", review.verdict.name(), review.reason))?)
        })
    }

    /// A missing file is an error, since a new state would forget what the conversation has held.
    fn read_state(&self) -> Result<Option<ConversationState>, Error> {
        let Some(path) = &self.state else { return Ok(None) };
        let state = ConversationState::from_json(&files::read_text(path, STATE_BYTES)?);
        state.map(Some).map_err(|error| {
            error.with_context(ErrorKind::Data, format!("cannot use `{}`", files::display(path)))
        })
    }
}
