//! Replays the history in a preview's data, so that the page can chart its requests and preview any of them.

use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value as Json};

use super::project::CompiledProject;
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use crate::tooling::replay::{DEFAULT_INTERVAL, Recording, Replay, ReplayReport, history_inputs};
use crate::tooling::server::HttpServer;

/// A replay cannot be cancelled, and its time grows with the square of its length.
const MAX_REQUESTS: usize = 2_000;
/// The state is kept at one request in so many, and the requests between are assembled again when they are wanted.
const CHECKPOINT_STRIDE: usize = 8;

/// All that a preview is made from.
pub(super) struct PreviewData {
    pub values: Map<String, Json>,
    pub now: SystemTime,
    pub transcript: Option<TranscriptFixture>,
}

/// A `.jsonl` fixture, which gives a history and its times.
pub(super) struct TranscriptFixture {
    pub input: String,
    pub recording: Recording,
    pub hash: blake3::Hash,
}

pub(super) struct PlayedConversation {
    replay: Replay,
    pub report: ReplayReport,
    checkpoints: Vec<ConversationState>,
}

/// The latest replay, with a hash of all that it was made from. Its lock lets only one replay run at a time.
#[derive(Default)]
pub(super) struct LastConversation(Mutex<Option<(blake3::Hash, Arc<PlayedConversation>)>>);

impl PreviewData {
    /// The values, with all of the transcript as their history.
    pub fn into_values(mut self) -> Map<String, Json> {
        if let Some(TranscriptFixture { input, recording, .. }) = self.transcript {
            self.values.insert(input, recording.into_messages().into());
        }
        self.values
    }

    fn hash(&self, plan: &str, prompt: &str) -> Result<blake3::Hash, Error> {
        let transcript = self.transcript.as_ref().map(|transcript| transcript.hash);
        let json = serde_json::to_vec(&(plan, prompt, &self.values, self.now, transcript));
        Ok(blake3::hash(&json.map_err(|error| Error::data(error.to_string()))?))
    }

    /// Replays the transcript, or else the longest of the prompt's histories. `None` if that has under two requests.
    fn into_replay(mut self, project: &CompiledProject, prompt: &str) -> Result<Option<Replay>, Error> {
        let (input, recording) = match self.transcript {
            Some(TranscriptFixture { input, recording, .. }) => (input, recording),
            None => {
                let program = project.offline.program();
                let histories = history_inputs(&program, prompt)?.into_iter();
                let length = |name: &&str| self.values.get(*name).and_then(Json::as_array).map(Vec::len);
                let Some(input) = histories.max_by_key(length) else { return Ok(None) };
                let Some(Json::Array(messages)) = self.values.shift_remove(input) else { return Ok(None) };
                (input.to_owned(), Recording::of_messages(messages).map_err(Error::data)?)
            }
        };
        let mut replies = recording.replies();
        replies.extend(recording.awaited_reply());
        if replies.len() > MAX_REQUESTS {
            return Err(Error::data(format!(
                "the history has more than the inspector's limit of {MAX_REQUESTS} requests; use `promptplan replay`"
            )));
        }
        let start = Timestamp::try_from(self.now).map_err(|error| Error::data(error.to_string()))?;
        let replay = Replay {
            engine: project.offline.clone(),
            prompt: prompt.to_owned(),
            data: Tape::of(&self.values).map_err(|error| Error::data(error.to_string()))?,
            input,
            exchanges: recording.exchanges(replies, start, DEFAULT_INTERVAL),
            recording,
            keeps_state: true,
            summary_tokens: None,
        };
        Ok((replay.exchanges.len() > 1).then_some(replay))
    }
}

impl LastConversation {
    /// The replay of `data`, which is played unless it was the latest.
    pub fn of(
        &self,
        server: &HttpServer,
        project: &CompiledProject,
        prompt: &str,
        data: PreviewData,
    ) -> Result<Option<Arc<PlayedConversation>>, Error> {
        let hash = data.hash(&project.hash, prompt)?;
        let mut last = self.0.lock();
        if let Some((_, played)) = last.as_ref().filter(|(known, _)| *known == hash) {
            return Ok(Some(played.clone()));
        }
        let Some(replay) = data.into_replay(project, prompt)? else { return Ok(None) };
        let mut checkpoints = Vec::new();
        let report = server.workers.block_on(replay.play(|index, state| {
            checkpoints.extend(index.is_multiple_of(CHECKPOINT_STRIDE).then(|| state.clone()));
        }))?;
        let played = Arc::new(PlayedConversation { replay, report, checkpoints });
        *last = Some((hash, played.clone()));
        Ok(Some(played))
    }
}

impl PlayedConversation {
    /// The assembly of a request, by its number from 1, and its time. `None` if there is no such request.
    pub fn request(
        &self,
        server: &HttpServer,
        number: usize,
    ) -> Option<(Result<Assembly, Error>, Timestamp)> {
        let checkpoint = number.checked_sub(1)? / CHECKPOINT_STRIDE;
        let exchanges = self.replay.exchanges.get(checkpoint * CHECKPOINT_STRIDE..number)?;
        let state = self.checkpoints.get(checkpoint)?.clone();
        Some((server.workers.block_on(self.replay.revisit(exchanges, state)), exchanges.last()?.at))
    }
}
