//! Assembles a prompt from a fixture or from edited data, and explains it.

use std::io;
use std::time::SystemTime;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::conversation::{PreviewData, TranscriptFixture};
use super::project::CompiledProject;
use super::recent::PREVIEWS_PER_TAB;
use super::sections::sections;
use super::{ApiResult, changes, fixtures, sample};
use crate::compiler::suite::Test;
use crate::disk;
use crate::engine::{AssembleOptions, Engine};
use crate::plan::{Api, Driver};
use crate::runtime::assembly::{Assembly, Request};
use crate::runtime::error::Error;
use crate::runtime::template::tape::Tape;
use crate::runtime::time::parse_timestamp;
use crate::runtime::wording::quoted;
use crate::tooling::json_input;
use crate::tooling::limits::REQUEST_BYTES;
use crate::tooling::replay::{Recording, history_input, history_inputs};
use crate::tooling::report::explain::Explanation;
use crate::tooling::server::HttpServer;
use crate::tooling::server::error::{ApiError, ErrorCode, json, not_found};

/// The fixture id of the sample data, which is generated from the types.
const SAMPLE: &str = "sample";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PreviewRequest {
    prompt: String,
    fixture: String,
    /// JSON text that overrides the fixture.
    data: Option<String>,
    /// A time that overrides the test's.
    now: Option<String>,
    /// The time to use if neither `now` nor a test gives a time.
    clock: String,
    /// Whether to fill in missing values with samples.
    #[serde(default)]
    complete: bool,
    /// Whether to use the server's own engine, whose drivers run.
    #[serde(default)]
    live: bool,
    /// The number of a request in the replay of the data's history, to preview in place of the whole history.
    request: Option<usize>,
    /// The ids of earlier previews, latest first. The diff is against the first preview that differs.
    #[serde(default)]
    since: Vec<u64>,
    /// The browser tab that the preview is kept for.
    #[serde(default)]
    tab: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BodyRequest {
    tab: u32,
    preview: u64,
    format: Api,
}

pub(super) struct Preview {
    pub id: u64,
    pub assembly: Assembly,
    pub explanation: Explanation,
}

fn parse_time(text: &str) -> Result<SystemTime, ApiError> {
    parse_timestamp(text.trim()).and_then(|at| at.try_into().ok()).ok_or_else(|| {
        let message =
            format!("{} is not a time with its offset, such as `2026-07-25T14:00:00Z`", quoted(text));
        ApiError::new(ErrorCode::Data, message)
    })
}

fn format_time(at: SystemTime) -> String {
    Timestamp::try_from(at).unwrap_or_default().to_string()
}

impl PreviewRequest {
    fn test<'p>(&self, project: &'p CompiledProject) -> Option<&'p Test> {
        project.tests.iter().find(|test| fixtures::test_id(test) == self.fixture)
    }

    fn time(&self, project: &CompiledProject) -> Result<SystemTime, ApiError> {
        match (&self.now, self.test(project)) {
            (None, Some(test)) => Ok(test.now),
            (now, _) => parse_time(now.as_ref().unwrap_or(&self.clock)),
        }
    }

    fn values_and_time(
        &self,
        server: &HttpServer,
        project: &CompiledProject,
    ) -> Result<(Map<String, Json>, SystemTime), ApiError> {
        let now = self.time(project)?;
        // A transcript gives only a history, so the other values are samples.
        let is_transcript = self.is_transcript();
        let is_sample = (self.fixture == SAMPLE || is_transcript) && self.data.is_none();
        let mut data = match (&self.data, self.test(project)) {
            (Some(text), _) => json_input::request_map("the editor", Ok(text.clone().into_bytes()))?,
            (None, Some(test)) => test.data()?,
            (None, None) if is_sample => Map::new(),
            (None, None) => json_input::request_map(&quoted(&self.fixture), self.read_fixture(server)?)?,
        };
        let program = project.offline.program();
        if let Some(prompt) = program.plan.prompts.get(&self.prompt).filter(|_| is_sample || self.complete) {
            let history = history_input(&program, &self.prompt, |name| data.contains_key(name));
            sample::fill_missing(&mut data, &program.plan, prompt, &format_time(now), self.live);
            if is_transcript && let Ok(history) = history {
                data.shift_remove(&history);
            }
        }
        Ok((data, now))
    }

    fn preview_data(&self, server: &HttpServer, project: &CompiledProject) -> Result<PreviewData, ApiError> {
        let (values, now) = self.values_and_time(server, project)?;
        if !self.is_transcript() {
            return Ok(PreviewData { values, now, transcript: None });
        }
        let input =
            history_input(&project.offline.program(), &self.prompt, |name| values.contains_key(name))?;
        let bytes = self.read_fixture(server)?;
        let hash = blake3::hash(bytes.as_deref().unwrap_or_default());
        let recording = Recording::parse(&quoted(&self.fixture), bytes)?;
        Ok(PreviewData { values, now, transcript: Some(TranscriptFixture { input, recording, hash }) })
    }

    fn is_transcript(&self) -> bool {
        fixtures::is_transcript(&self.fixture)
    }

    fn read_fixture(&self, server: &HttpServer) -> Result<io::Result<Vec<u8>>, ApiError> {
        let unknown = || not_found(format!("unknown fixture {}", quoted(&self.fixture)));
        let file = fixtures::files(&server.engine).remove(&self.fixture).ok_or_else(unknown)?;
        Ok(disk::read(&file.path, REQUEST_BYTES))
    }

    /// The text of the fixture's file, whether or not it is JSON.
    fn fixture_text(&self, server: &HttpServer, project: &CompiledProject) -> Option<String> {
        match self.test(project) {
            Some(test) => test.fixture.as_ref()?.text.as_ref().ok().map(ToString::to_string),
            None => disk::text(self.read_fixture(server).ok()?).ok(),
        }
    }

    /// The assembly, and the time that it was made for.
    fn assembly(
        &self,
        server: &HttpServer,
        project: &CompiledProject,
        engine: &Engine,
    ) -> Result<(Assembly, String), ApiError> {
        let data = self.preview_data(server, project)?;
        if let Some(number) = self.request {
            let played = server.inspector.conversation.of(server, project, &self.prompt, data)?;
            let assembly = played.and_then(|played| played.request(server, number));
            let (assembly, at) =
                assembly.ok_or_else(|| not_found(format!("the history has no request {number}")))?;
            return Ok((assembly?, at.to_string()));
        }
        let run = engine.run_at(data.now);
        let now = format_time(data.now);
        let options = AssembleOptions { is_detailed: true, ..AssembleOptions::default() };
        let data = Tape::of(&data.into_values())
            .map_err(|error| ApiError::new(ErrorCode::Data, error.to_string()))?;
        Ok((server.workers.block_on(run.assemble_tape(&self.prompt, data, options))?, now))
    }
}

/// Responds with the chosen data as editable text. A fixture that does not parse is given as it is written.
pub(super) fn data(server: &HttpServer, request: PreviewRequest) -> ApiResult {
    let project = server.inspector.project.snapshot(&server.engine).last_good.clone()?;
    let text = match request.values_and_time(server, &project) {
        Ok((data, _)) => format!("{:#}\n", Json::Object(data)),
        Err(error) if request.data.is_some() => return Err(error),
        Err(error) => request.fixture_text(server, &project).ok_or(error)?,
    };
    Ok(json(&json!({"text": text, "now": format_time(request.time(&project)?)})))
}

/// Responds with the report on a replay of the data's history, or with null if that has under two requests.
pub(super) fn replay(server: &HttpServer, request: PreviewRequest) -> ApiResult {
    let project = server.inspector.project.snapshot(&server.engine).last_good.clone()?;
    if history_inputs(&project.offline.program(), &request.prompt)?.is_empty() {
        return Ok(json(&Json::Null));
    }
    let data = request.preview_data(server, &project)?;
    let played = server.inspector.conversation.of(server, &project, &request.prompt, data)?;
    Ok(json(&played.as_ref().map(|played| &played.report)))
}

pub(super) fn assemble(server: &HttpServer, request: PreviewRequest) -> ApiResult {
    if request.live && request.request.is_some() {
        return Err(ApiError::new(ErrorCode::Data, "a replayed request runs no source"));
    }
    let project = server.inspector.project.snapshot(&server.engine).last_good.clone()?;
    let engine = if request.live { &server.engine } else { &project.offline };
    let (assembly, now) = request.assembly(server, &project, engine)?;
    let is_behind = request.live && assembly.plan != project.hash;
    let debug_info = project.debug_info.as_ref().filter(|_| !is_behind);
    let explanation = Explanation::new(&assembly, engine.counters(), debug_info)?;

    let program = engine.program();
    let computed =
        program.plan.sources.iter().filter(|(_, source)| matches!(source.driver, Driver::Value(_)));

    let previews = &server.inspector.previews;
    let since = request.since.iter().take(PREVIEWS_PER_TAB);
    let earlier: Vec<_> = since.map_while(|id| previews.get(request.tab, *id)).collect();
    let preview = previews.add(request.tab, assembly, explanation);
    let changes = earlier.iter().find_map(|earlier| changes::between(earlier, &preview));
    let Preview { id, assembly, explanation: Explanation { report, text, .. } } = &*preview;
    Ok(json(&json!({
        "id": id,
        "report": report,
        "sections": sections(text, debug_info),
        "now": now,
        "is_behind": is_behind,
        "computed": computed.map(|(name, _)| name).collect::<Vec<_>>(),
        "origins": text.origins,
        "is_baseline_lost": changes.is_none() && earlier.len() < request.since.len(),
        "changes": changes,
        "api": assembly.model.as_ref().and_then(|(_, model)| model.api),
    })))
}

pub(super) fn body(server: &HttpServer, request: BodyRequest) -> ApiResult {
    let preview = server.inspector.previews.get(request.tab, request.preview);
    let preview = preview.ok_or_else(|| not_found("that preview is no longer kept"))?;
    let request = request_with_placeholders(&preview.assembly, request.format)?;
    let body = serde_json::to_string_pretty(&request.exact_body()).unwrap_or_default();
    Ok(json(&json!({"json": body, "headers": request.headers, "warnings": request.warnings})))
}

/// Builds the provider's request, with placeholders for missing model settings. A prompt whose host makes the call
/// names no model, but its author still wants to see a body.
fn request_with_placeholders(assembly: &Assembly, api: Api) -> Result<Request, Error> {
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
