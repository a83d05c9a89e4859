//! The `replay` command.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::options::parse_positive_duration;
use super::output::ReportFormat;
use super::progress::Progress;
use super::request::RequestOptions;
use super::{CliError, files, output, start_runtime};
use crate::engine::{Engine, PlanOrigin};
use crate::runtime::data::{self, DATA};
use crate::runtime::error::Error;
use crate::tooling::limits::TRANSCRIPT_BYTES;
use crate::tooling::replay::{DEFAULT_INTERVAL, Exchange, Recording, Replay, ReplayReport, history_input};

const NOW_HELP: &str = "The time of the first request, in RFC 3339, if the transcript has no times";
/// The most warnings to print, and apart, the most failures. The JSON has them all.
const MAX_NOTES: usize = 10;

pub(super) const JSON_OUTPUT: &str = "\
A request is sent before each run of the model's messages. A line with no time has that of the line before it.

JSON output:
  prompt, plan, state, counter, budget, interval_seconds
                    What was played
  total, summaries  The requests, usage, cost, cost_without_cache and unpriced of all calls, and of the summaries
  peak_tokens, failed, summary_tokens
                    The largest request, the number that failed, and the size of a summary
  misses            cause, misses, tokens and cost
  breaks            request, at, cause, reason, tokens_before and tokens_after
  requests          request (from 1), line, at, messages, tokens, budget_used, usage, cost, miss and error
  warnings          Each warning once, apart from those of cuts and breaks";

#[derive(Args)]
#[command(mut_arg("now", |now| now.help(NOW_HELP)))]
pub(super) struct ReplayCommand {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[command(flatten)]
    request: RequestOptions,
    /// JSON Lines of messages, each alone or as `{"at": TIME, "message": MESSAGE}`; `-` for standard input.
    transcript: PathBuf,
    /// Assemble each request afresh, as a host that keeps no conversation state does.
    #[arg(long)]
    no_state: bool,
    /// The time between requests, if the transcript has no times [default: 10s].
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration)]
    interval: Option<Duration>,
    /// The size of each summary [default: a tenth of the history's room, and at most 2000].
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    summary_tokens: Option<u32>,
    /// A short account, or JSON that also lists each request.
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

impl ReplayCommand {
    pub fn run(self) -> Result<(), CliError> {
        if files::is_stdio(&self.transcript) && self.request.reads_stdin() {
            return Err(CliError::Usage(
                "`--data` and the transcript cannot both be standard input".to_owned(),
            ));
        }
        let replay = self.load()?;
        let runtime = start_runtime(tokio::runtime::Builder::new_current_thread())?;
        let mut progress = Progress::new("requests", replay.exchanges.len());
        let report = runtime.block_on(replay.play(move |done, _| progress.show(done)))?;
        self.format.print(&report, ReplayReport::human)?;
        note_some("warning", &report.warnings);
        note_some("error", &report.failures());
        if report.failed > 0 { Err(CliError::Reported) } else { Ok(()) }
    }

    fn load(&self) -> Result<Replay, CliError> {
        let origin = PlanOrigin::Path(self.path.clone());
        let program = origin.load().program?;
        let prompt = self.request.prompt.clone();
        let data = self.request.data(&program.plan)?;
        let given = data::object(DATA, &data)?;
        let input = history_input(&program, &prompt, |name| given.contains_key(name))?;
        let name = files::input_name(&self.transcript);
        let recording = Recording::parse(&name, files::read(&self.transcript, TRANSCRIPT_BYTES))?;
        let no_driver = |_: &str| "the data does not give it, and a replay runs no driver";
        Ok(Replay {
            engine: Engine::offline(program.plan, &origin.folder(), no_driver)?,
            prompt,
            data,
            input,
            exchanges: self.exchanges(&name, &recording)?,
            recording,
            keeps_state: !self.no_state,
            summary_tokens: self.summary_tokens.map(|tokens| tokens as usize),
        })
    }

    fn exchanges(&self, name: &str, recording: &Recording) -> Result<Vec<Exchange>, CliError> {
        if recording.has_times() && (self.request.now.is_some() || self.interval.is_some()) {
            return Err(CliError::Usage(format!(
                "the transcript in {name} has times, so it takes neither `--now` nor `--interval`"
            )));
        }
        let replies = recording.replies();
        if replies.is_empty() {
            let message =
                format!("the transcript in {name} has no reply from the model, so no request was sent");
            return Err(Error::data(message).into());
        }
        let start = match self.request.now {
            Some(now) => Timestamp::try_from(now).ok().filter(|now| *now >= Timestamp::UNIX_EPOCH),
            None => Timestamp::from_second(Timestamp::now().as_second()).ok(),
        };
        let start = start.ok_or_else(|| CliError::Usage("`--now` must be a time since 1970".to_owned()))?;
        Ok(recording.exchanges(replies, start, self.interval.unwrap_or(DEFAULT_INTERVAL)))
    }
}

fn note_some(severity: &str, notes: &[String]) {
    for line in notes.iter().take(MAX_NOTES).flat_map(|note| note.lines()) {
        output::note(&format!("{severity}: {line}"));
    }
    if notes.len() > MAX_NOTES {
        output::note(&format!("{severity}: {} more are in `--format json`", notes.len() - MAX_NOTES));
    }
}
