//! The `explain` command.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use serde_json::Value as Json;

use super::options::EngineOptions;
use super::output::ReportFormat;
use super::request::RequestOptions;
use super::state::StateFile;
use super::{CliError, files, output, run_async};
use crate::compiler::check::DebugInfo;
use crate::compiler::compile;
use crate::engine::{AssembleOptions, PlanOrigin};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::tooling::json_input;
use crate::tooling::limits::PLAN_BYTES;
use crate::tooling::report::explain::{self, EarlierRequest, ExplainReport, Explanation, FirstDifference};

const STATE_HELP: &str =
    "Explain the next request of the conversation whose state is in this file, which is not changed";

pub(super) const JSON_OUTPUT: &str = "\
JSON output:
  prompt, plan, trust, bytes, tokens, counter
              The whole request
  blocks      kind, name, status, why, bytes, tokens, trust, escapes, depth and, if known, about, file and line.
              Each block is counted alone, over all its uses, so the figures do not quite add up to the total
  others      The same sizes for each tool, history, attachment, message and conversation
  escapes     The owner's kind and name, the place, the expression, and the text as `was` and `now`
  sources     name, status, error, age_ms, fetch_ms and refresh. With `each`, the oldest and the slowest item
  marks       lifetime, the place, after, and the bytes and tokens before it
  difference  Null, or byte, the place, offset, the owner's kind and name, how, context, old, new and marks_after
  tools, messages, budget, prefix, warnings
              As in the assembly

A place is a `tool` index, or a `message` and a `part` index, from 0. `how` is `changed`, `removed`, `envelope` (only a
role, name, id or media differs), `extended` (this request starts with all of the earlier one) or `shortened`.";

#[derive(Args)]
#[command(mut_arg("state", |state| state.help(STATE_HELP)))]
pub(super) struct ExplainCommand {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    state: StateFile,
    /// An earlier result of `render --format json` or `explain --format json`, to name the first byte that differs.
    /// `-` is standard input.
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Tables to read, or JSON that also holds the request.
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

#[derive(Serialize)]
struct ExplainOutput<'a> {
    #[serde(flatten)]
    report: &'a ExplainReport,
    /// Absent without an earlier result, and null if nothing differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    difference: Option<Option<FirstDifference>>,
    #[serde(flatten)]
    request: Json,
}

impl ExplainCommand {
    pub fn run(self) -> Result<(), CliError> {
        if self.against.as_deref().is_some_and(files::is_stdio) && self.request.reads_stdin() {
            return Err(CliError::Usage("`--data` and `--against` cannot both be standard input".to_owned()));
        }
        let earlier = self.against.as_deref().map(read_earlier).transpose()?;
        let engine = self.engine.builder()?.load()?;
        let data = self.request.data(&engine.program().plan)?;
        let state = self.state.read()?;
        run_async(async {
            let options = AssembleOptions { is_detailed: true, ..self.request.options(state.as_ref()) };
            let assembly =
                self.request.run(&engine).assemble_tape(&self.request.prompt, data, options).await?;
            let debug_info = self.debug_info(&assembly);
            let explanation = Explanation::new(&assembly, engine.counters(), debug_info.as_ref())?;
            let result = ExplainOutput {
                report: &explanation.report,
                difference: earlier.map(|earlier| explanation.difference(&earlier)),
                request: explain::request(&assembly),
            };
            self.format.print(&result, ExplainOutput::human)?;
            output::warn_all(&assembly.warnings);
            Ok(())
        })
    }

    /// The debug information of the assembly's plan. It is `None` for a built plan, and for a project that was edited
    /// while its sources ran.
    fn debug_info(&self, assembly: &Assembly) -> Option<DebugInfo> {
        let is_wanted = self.format == ReportFormat::Json && PlanOrigin::is_project(&self.engine.path);
        let compiled = is_wanted.then(|| compile(&self.engine.path))?;
        (compiled.plan?.hash() == assembly.plan).then_some(compiled.debug_info)
    }
}

impl ExplainOutput<'_> {
    fn human(&self) -> String {
        match &self.difference {
            None => self.report.human(),
            Some(None) => self.report.human() + "\nno byte differs from the earlier result\n",
            Some(Some(difference)) => self.report.human() + "\n" + &difference.human(),
        }
    }
}

fn read_earlier(path: &Path) -> Result<EarlierRequest, Error> {
    let earlier =
        json_input::value(files::read(path, PLAN_BYTES)).and_then(|result| EarlierRequest::read(&result));
    earlier.map_err(|cause| Error::data(format!("cannot compare with {}: {cause}", files::input_name(path))))
}
