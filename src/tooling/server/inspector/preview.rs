//! Assembles a prompt from a fixture or from edited data, and explains it.

use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::project::Project;
use super::{Answer, changes, fixtures, sample};
use crate::disk;
use crate::engine::Options;
use crate::plan::Api;
use crate::runtime::assembly::{Assembly, Request};
use crate::runtime::error::Error;
use crate::runtime::suggest::quoted;
use crate::runtime::template::tape::Tape;
use crate::runtime::time::parse_timestamp;
use crate::tooling::limits::REQUEST_BYTES;
use crate::tooling::report::explain::{Explanation, Passage, Place, Stretch, Text};
use crate::tooling::server::Server;
use crate::tooling::server::refusal::{Code, Refusal, json};

/// The id of the data that is made up from the types.
const SAMPLE: &str = "sample";
/// Previews kept to compare with and to make bodies of.
const KEPT: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Choice {
    prompt: String,
    fixture: String,
    /// JSON text in place of the fixture's.
    data: Option<String>,
    /// A time in place of the test's.
    now: Option<String>,
    /// The time for data that has none.
    clock: String,
    /// Whether to make up the values that the data lacks.
    #[serde(default)]
    complete: bool,
    /// Whether to use the server's own engine, whose drivers run.
    #[serde(default)]
    live: bool,
    /// Earlier previews, the latest first. The changes are those since the first that differs.
    #[serde(default)]
    since: Vec<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BodyRequest {
    preview: u64,
    format: Api,
}

pub(super) struct Preview {
    pub id: u64,
    pub assembly: Assembly,
    pub explanation: Explanation,
}

/// The previews that were last made or used, the latest first, and the last id given.
#[derive(Default)]
pub(super) struct Recent(Mutex<(VecDeque<Arc<Preview>>, u64)>);

impl Recent {
    fn add(&self, assembly: Assembly, explanation: Explanation) -> Arc<Preview> {
        let (previews, last_id) = &mut *self.0.lock();
        // By the clock, so that a page which outlives a server cannot mistake the next one's previews for its own.
        *last_id = (*last_id + 1).max(Timestamp::now().as_millisecond().unsigned_abs());
        let preview = Arc::new(Preview { id: *last_id, assembly, explanation });
        previews.push_front(preview.clone());
        previews.truncate(KEPT);
        preview
    }

    fn get(&self, id: u64) -> Option<Arc<Preview>> {
        let (previews, _) = &mut *self.0.lock();
        let preview = previews.remove(previews.iter().position(|preview| preview.id == id)?)?;
        previews.push_front(preview.clone());
        Some(preview)
    }
}

fn time(text: &str) -> Result<SystemTime, Refusal> {
    let message =
        || format!("{} is not a time with its offset, such as `2026-07-25T14:00:00Z`", quoted(text));
    parse_timestamp(text.trim())
        .and_then(|at| at.try_into().ok())
        .ok_or_else(|| Refusal::new(Code::Data, message()))
}

fn show_time(at: SystemTime) -> String {
    Timestamp::try_from(at).unwrap_or_default().to_string()
}

impl Choice {
    fn read(&self, server: &Server, project: &Project) -> Result<(Map<String, Json>, SystemTime), Refusal> {
        let test = project.tests.iter().find(|test| fixtures::test_id(test) == self.fixture);
        let now = match (&self.now, test) {
            (None, Some(test)) => test.now,
            (now, _) => time(now.as_ref().unwrap_or(&self.clock))?,
        };
        let mut data = match (&self.data, test) {
            (Some(text), _) => {
                crate::tooling::json_input::object("the editor", Ok(text.clone().into_bytes()))?
            }
            (None, Some(test)) => test.data()?,
            (None, None) if self.fixture == SAMPLE => Map::new(),
            (None, None) => {
                let unknown =
                    || Refusal::new(Code::NotFound, format!("unknown fixture {}", quoted(&self.fixture)));
                let file = fixtures::files(&server.engine).remove(&self.fixture).ok_or_else(unknown)?;
                crate::tooling::json_input::object(
                    &quoted(&self.fixture),
                    disk::read(&file.path, REQUEST_BYTES),
                )?
            }
        };
        let (plan, is_sample) =
            (&project.offline.program().plan, self.fixture == SAMPLE && self.data.is_none());
        if let Some(prompt) = plan.prompts.get(&self.prompt).filter(|_| is_sample || self.complete) {
            sample::complete(&mut data, plan, prompt, &show_time(now), self.live);
        }
        Ok((data, now))
    }
}

/// The data as text to edit.
pub(super) fn data(server: &Server, choice: Choice) -> Answer {
    let (data, now) = choice.read(server, &*server.inspector.project.read(&server.engine).good.clone()?)?;
    Ok(json(&json!({"text": format!("{:#}\n", Json::Object(data)), "now": show_time(now)})))
}

pub(super) fn assemble(server: &Server, choice: Choice) -> Answer {
    let project = server.inspector.project.read(&server.engine).good.clone()?;
    let (data, now) = choice.read(server, &project)?;
    let engine = if choice.live { &server.engine } else { &project.offline };
    let (run, options) = (engine.run_at(now), Options { is_detailed: true, ..Options::default() });
    let data = Tape::of(&data).map_err(|error| Refusal::new(Code::Data, error.to_string()))?;
    let assembly = server.workers.block_on(run.assemble_with(&choice.prompt, data, options))?;
    let debug_info = project.debug_info.as_ref().filter(|_| !choice.live || assembly.plan == project.hash);
    let explanation = Explanation::new(&assembly, engine.counters(), debug_info)?;

    let earlier: Vec<_> =
        choice.since.iter().take(KEPT).filter_map(|id| server.inspector.previews.get(*id)).collect();
    let preview = server.inspector.previews.add(assembly, explanation);
    let Preview { id, assembly, explanation: Explanation { report, text, .. } } = &*preview;
    Ok(json(&json!({
        "id": id,
        "report": report,
        "sections": sections(text),
        "origins": text.origins,
        "changes": earlier.iter().find_map(|earlier| changes::between(earlier, &preview)),
        "api": assembly.model.as_ref().and_then(|(_, model)| model.api),
    })))
}

pub(super) fn body(server: &Server, request: BodyRequest) -> Answer {
    let preview = server.inspector.previews.get(request.preview);
    let preview = preview.ok_or_else(|| Refusal::new(Code::NotFound, "that preview is no longer kept"))?;
    let request = with_stand_ins(&preview.assembly, request.format)?;
    Ok(json(
        &json!({"json": format!("{:#}", request.body), "headers": request.headers, "warnings": request.warnings}),
    ))
}

/// A prompt whose host makes the call names no model, and its author still wants to see a body.
fn with_stand_ins(assembly: &Assembly, api: Api) -> Result<Request, Error> {
    assembly.request(api).or_else(|_| {
        let mut assembly = assembly.clone();
        let (_, model) = assembly.model.get_or_insert_default();
        model.id.get_or_insert_with(|| "MODEL".to_owned());
        model.max_output_tokens.get_or_insert(1024);
        let mut request = assembly.request(api)?;
        let warning =
            "this provider needs a model's `id` or `max-output-tokens`, so what the prompt lacks is made up";
        request.warnings.insert(0, warning.to_owned());
        Ok(request)
    })
}

#[derive(Serialize)]
struct ShownStretch<'a> {
    text: &'a str,
    origin: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    was: Option<&'a str>,
}

/// The tools, and then each message.
fn sections(text: &Text) -> Vec<Json> {
    type Cut = (Passage, Vec<Stretch>);
    let message = |(passage, _): &Cut| match passage.place {
        Place::Part { message, .. } => Some(message),
        Place::Tool { .. } => None,
    };
    let passage = |(passage, stretches): &Cut| {
        let shown = stretches.iter().map(|stretch| ShownStretch {
            text: stretch.of(passage),
            origin: stretch.origin,
            was: stretch.was.as_deref(),
        });
        json!({"label": passage.label, "is_schema": passage.is_schema(), "cache": passage.cache, "stretches": shown.collect::<Vec<_>>()})
    };
    let section = |passages: &[Cut]| {
        let first = passages.first()?;
        let history = message(first).and_then(|message| text.replayed.get(&message));
        Some(
            json!({"role": first.0.role, "history": history, "passages": passages.iter().map(passage).collect::<Vec<_>>()}),
        )
    };
    text.passages.chunk_by(|a, b| message(a) == message(b)).filter_map(section).collect()
}
