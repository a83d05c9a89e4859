//! The `send` command.

use clap::{Args, ValueEnum};

use super::options::{EngineOptions, RecordingOptions};
use super::request::RequestOptions;
use super::state::StateFile;
use super::{CliError, output, run_async};
use crate::engine::Answer;
use crate::runtime::long_integers::Exact;
use crate::tooling::report::bill::usage_text;

#[derive(Args)]
pub(super) struct SendCommand {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// The answer alone, with its usage on standard error; or all of it as JSON.
    #[arg(long, value_enum, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    state: StateFile,
    #[command(flatten)]
    recording: RecordingOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum AnswerFormat {
    #[default]
    Text,
    Json,
}

impl SendCommand {
    pub fn run(self) -> Result<(), CliError> {
        let engine = self.recording.options.apply(self.engine.builder()?).load()?;
        let data = self.request.data(&engine.program().plan)?;
        run_async(async {
            let run = self.recording.label(self.request.run(&engine));
            let assembly = self.state.assemble(&run, &self.request, data).await?;
            let state = assembly.state.clone();
            // A typed answer is printed only once it has been checked.
            let is_streamed = matches!(self.format, AnswerFormat::Text) && assembly.output.is_none();
            let mut has_printed = false;
            let print = |text: &str| {
                if is_streamed {
                    has_printed = true;
                    // A failure to write shows again when the answer's last line is ended.
                    let _ = output::try_print(&output::for_terminal(text.to_owned()));
                }
            };
            let answer = run.send_streaming(assembly, print).await;
            let ending = if has_printed {
                "\n".to_owned()
            } else {
                answer.iter().map(|answer| self.answer_text(answer)).collect()
            };
            // The answer has been paid for, so it is printed even if the state cannot be saved.
            let is_read = output::try_print(&ending)?;
            let answer = answer?;
            output::warn_all(&answer.warnings);
            if answer.cut_short {
                output::warn(&answer.why_cut_short());
            }
            if let Some(usage) = answer.usage {
                output::note(&usage_text(usage));
            }
            Ok(self.state.save_after(state.as_ref(), || Ok(is_read))?)
        })
    }

    fn answer_text(&self, answer: &Answer) -> String {
        match (self.format, &answer.value) {
            (AnswerFormat::Json, _) => output::json(answer),
            (AnswerFormat::Text, Some(value)) => output::json(value),
            // An answer with no text is a tool call.
            (AnswerFormat::Text, None) if answer.text.is_empty() => output::json(&Exact(&answer.messages)),
            (AnswerFormat::Text, None) => output::for_terminal(format!("{}\n", answer.text)),
        }
    }
}
