//! Plays a recorded conversation through a prompt, with no model, for `replay` and the inspector.

mod breaks;
mod history_input;
mod human;
mod recording;
mod report;
mod summary;

use parking_lot::Mutex;
use serde_json::Value as Json;

pub(crate) use history_input::history_input;
#[cfg(feature = "server")]
pub(crate) use history_input::history_inputs;
pub(crate) use recording::{DEFAULT_INTERVAL, Exchange, Recording};
pub(crate) use report::ReplayReport;

use crate::engine::{AssembleOptions, Engine};
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use report::ReportBuilder;

pub(crate) struct Replay {
    /// An engine that runs no driver, so that no `ask` source can call a model.
    pub engine: Engine,
    pub prompt: String,
    pub data: Tape,
    /// The name under which each request's history is added to `data`.
    pub input: String,
    pub recording: Recording,
    /// The requests to send, in order.
    pub exchanges: Vec<Exchange>,
    pub keeps_state: bool,
    /// The size of each summary, if the author has chosen one.
    pub summary_tokens: Option<usize>,
}

/// The outcome of assembling one request.
struct Attempt {
    assembly: Result<Assembly, Error>,
    /// The requests for a summary that came first. They are paid for even if the assembly then fails.
    summary_requests: Vec<Assembly>,
}

impl Replay {
    /// Sends every request to a simulated provider. `on_request` gets the index and the state of each beforehand.
    pub async fn play(
        &self,
        mut on_request: impl FnMut(usize, &ConversationState),
    ) -> Result<ReplayReport, Error> {
        let summary = self.summary_stand_in().await?;
        let mut report = ReportBuilder::new(self, &summary)?;
        let mut state = ConversationState::default();
        for (index, exchange) in self.exchanges.iter().enumerate() {
            on_request(index, &state);
            let attempt = self.attempt(exchange, &mut state, &summary.text, false).await;
            report.add(exchange, attempt)?;
        }
        report.finish()
    }

    /// The detailed assembly of the last of `exchanges`. `state` is the one that the first of them was given.
    #[cfg(feature = "server")]
    pub async fn revisit(
        &self,
        exchanges: &[Exchange],
        mut state: ConversationState,
    ) -> Result<Assembly, Error> {
        let (wanted, earlier) = exchanges.split_last().ok_or_else(|| Error::data("no request is chosen"))?;
        let summary = self.summary_stand_in().await?;
        for exchange in earlier {
            self.attempt(exchange, &mut state, &summary.text, false).await;
        }
        self.attempt(wanted, &mut state, &summary.text, true).await.assembly
    }

    /// Assembles one request, and advances `state` unless that fails.
    async fn attempt(
        &self,
        exchange: &Exchange,
        state: &mut ConversationState,
        summary: &str,
        is_detailed: bool,
    ) -> Attempt {
        let summary_requests = Mutex::new(Vec::new());
        let summarizer = |request: &Assembly| {
            summary_requests.lock().push(request.clone());
            summary.to_owned()
        };
        let options = AssembleOptions {
            state: self.keeps_state.then_some(&*state),
            summarizer: Some(&summarizer),
            is_detailed,
            ..AssembleOptions::default()
        };
        let assembly = self.assemble(exchange, self.recording.history(exchange), options).await;
        if let Ok(Assembly { state: Some(next), .. }) = &assembly {
            state.clone_from(next);
        }
        Attempt { assembly, summary_requests: summary_requests.into_inner() }
    }

    async fn assemble(
        &self,
        exchange: &Exchange,
        history: &[Json],
        options: AssembleOptions<'_>,
    ) -> Result<Assembly, Error> {
        let data = self.data.clone().with_entry(&self.input, &history);
        let data = data.map_err(|error| Error::data(format!("`{}`: {error}", self.input)))?;
        self.engine.run_at(exchange.system_time()?).assemble_tape(&self.prompt, data, options).await
    }
}
