//! The `render` command.

use std::io::IsTerminal;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::options::{EngineOptions, RecordingOptions, parse_id};
use super::request::RequestOptions;
use super::state::StateFile;
use super::{CliError, output, run_async, transcript};
use crate::engine::{Engine, Status};
use crate::plan::Api;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::wording::quoted;

#[derive(Args)]
pub(super) struct RenderCommand {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// Text to read, our own JSON, or a provider's request body.
    #[arg(long, default_value = "text", value_parser = format_parser())]
    format: RenderFormat,
    /// Print it again whenever the project or its data changes.
    #[arg(long, conflicts_with_all = ["ledger", "state"])]
    watch: bool,
    #[command(flatten)]
    state: StateFile,
    #[command(flatten)]
    recording: RecordingOptions,
    /// The id under which it waits in the ledger for `promptplan record`.
    #[arg(long = "request", value_name = "ID", requires = "ledger", value_parser = parse_id)]
    request_id: Option<String>,
}

#[derive(Clone, Copy)]
enum RenderFormat {
    Text,
    Json,
    Provider(Api),
}

fn format_parser() -> impl TypedValueParser<Value = RenderFormat> {
    PossibleValuesParser::new(["text", "json"].into_iter().chain(Api::ALL.map(Api::name))).map(|name| {
        let fallback = if name == "json" { RenderFormat::Json } else { RenderFormat::Text };
        Api::ALL.into_iter().find(|api| api.name() == name).map_or(fallback, RenderFormat::Provider)
    })
}

/// The text for standard output, and the warnings for standard error.
#[derive(Clone, PartialEq)]
struct RenderOutput {
    result: String,
    warnings: Vec<String>,
}

impl RenderOutput {
    /// Returns `false` if the pipe is broken.
    fn print(&self) -> Result<bool, Error> {
        let is_read = output::try_print(&self.result)?;
        if is_read {
            output::warn_all(&self.warnings);
        }
        Ok(is_read)
    }
}

impl RenderCommand {
    pub fn run(self) -> Result<(), CliError> {
        if self.watch {
            // Piped data must be read before the signal handlers are installed. Each round reports any error.
            let _ = self.request.read();
            return run_async(self.watch());
        }
        let engine = self.recording.options.apply(self.engine.builder()?).load()?;
        let data = self.request.data(&engine.program().plan)?;
        run_async(async {
            let run = self.recording.label(self.request.run(&engine));
            let assembly = self.state.assemble(&run, &self.request, data).await?;
            let rendered = self.render(&assembly)?;
            if self.recording.options.ledger.is_some() {
                let api = if let RenderFormat::Provider(api) = self.format { Some(api) } else { None };
                engine.store_pending(self.request_id.as_deref().unwrap_or_default(), &assembly, api)?;
            }
            Ok(self.state.save_after(assembly.state.as_ref(), || rendered.print())?)
        })
    }

    fn render(&self, assembly: &Assembly) -> Result<RenderOutput, Error> {
        let mut warnings = assembly.warnings.clone();
        let result = match self.format {
            RenderFormat::Json => return Ok(RenderOutput { result: output::json(assembly), warnings }),
            RenderFormat::Text => output::for_terminal(transcript::text(assembly)),
            RenderFormat::Provider(api) => {
                let request = assembly.request(api)?;
                warnings.extend_from_slice(&request.warnings);
                for (sent, own) in &request.tool_names {
                    warnings.push(format!("a call of `{sent}` is for the tool {}", quoted(own)));
                }
                let beta = request.headers.iter().filter(|(name, _)| name != "anthropic-version");
                for (name, value) in beta {
                    warnings.push(format!("send this body with the header `{name}: {value}`"));
                }
                output::json(&request.exact_body())
            }
        };
        Ok(RenderOutput { result, warnings })
    }

    async fn watch(&self) -> Result<(), CliError> {
        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        let mut builder = self.engine.builder()?.watch(true).allow_breaking_reloads(true);
        let data_file = self.request.data_file().map(Into::into).into_iter().collect();
        builder.reloading.preview = Some((data_file, Box::new(move |_| sender.send(()).unwrap_or(()))));
        let engine = builder.load()?;
        let mut last = None;
        // The watcher's first reload starts the first round.
        while changes.recv().await.is_some() {
            while changes.try_recv().is_ok() {}
            let rendered = self.preview(&engine).await;
            let status = engine.status();
            let reload_error = status.error.as_ref().map(Error::to_string);
            let round = (rendered.clone().map_err(|error| error.to_string()), reload_error);
            if last.replace(round.clone()) != Some(round) && !print_round(&rendered, &status)? {
                break;
            }
        }
        Ok(())
    }

    async fn preview(&self, engine: &Engine) -> Result<RenderOutput, Error> {
        let data = self.request.data(&engine.program().plan)?;
        let run = self.request.run(engine);
        self.render(&run.assemble_tape(&self.request.prompt, data, self.request.options(None)).await?)
    }
}

/// Returns `false` if the pipe is broken.
fn print_round(rendered: &Result<RenderOutput, Error>, status: &Status) -> Result<bool, Error> {
    if std::io::stdout().is_terminal() {
        output::print("\x1b[2J\x1b[H")?;
    }
    match rendered {
        Ok(rendered) if !rendered.print()? => return Ok(false),
        Ok(_) => {}
        Err(error) => output::error(error),
    }
    if let Some(error) = &status.error {
        output::error(error);
        output::note(&format!("the last good plan ({}) stays; watching for changes", status.generation));
    } else {
        output::note(&format!("plan {}; watching for changes", status.generation));
    }
    Ok(true)
}
