//! `send`.

use clap::{Args, ValueEnum};

use super::ledger::usage_text;
use super::options::{EngineOptions, Recording};
use super::request::RequestOptions;
use super::state::StateFile;
use super::{Failure, output, run_async};
use crate::engine::Answer;

#[derive(Args)]
pub(super) struct Send {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// The answer alone, with its usage on standard error; or all of it as JSON.
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    state: StateFile,
    #[command(flatten)]
    recording: Recording,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Send {
    pub fn run(self) -> Result<(), Failure> {
        let engine = self.recording.options.apply(self.engine.builder()?).load()?;
        let data = self.request.data(&engine.program().plan)?;
        run_async(async {
            let run = self.recording.label(self.request.run(&engine));
            let assembly = self.state.assemble(&run, &self.request.prompt, data).await?;
            let state = assembly.state.clone();
            let answer = run.send_assembled(assembly).await?;
            // The answer has been paid for, so it is printed even if the state cannot be saved.
            let is_read = output::print_if_read(&self.show(&answer))?;
            answer.warnings.iter().for_each(|warning| output::warn(warning));
            if answer.cut_short {
                output::warn("the answer was cut off at the model's `max-output-tokens`");
            }
            answer.usage.into_iter().for_each(|usage| output::tell(&usage_text(usage)));
            Ok(self.state.save_after(state.as_ref(), || Ok(is_read))?)
        })
    }

    fn show(&self, answer: &Answer) -> String {
        match (self.format, &answer.value) {
            (Format::Json, _) => output::json(answer),
            (Format::Text, Some(value)) => output::json(value),
            // An answer with no text is a tool call.
            (Format::Text, None) if answer.text.is_empty() => output::json(&answer.messages),
            (Format::Text, None) => output::for_terminal(format!("{}\n", answer.text)),
        }
    }
}
