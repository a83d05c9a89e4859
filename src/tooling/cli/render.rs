//! `render`.

use std::io::IsTerminal;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::options::{EngineOptions, Recording, id};
use super::request::RequestOptions;
use super::state::StateFile;
use super::{Failure, output, run_async, transcript};
use crate::engine::{Engine, Status};
use crate::plan::Api;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;

#[derive(Args)]
pub(super) struct Render {
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    request: RequestOptions,
    /// Text to read, our own JSON, or a provider's request body.
    #[arg(long, default_value = "text", value_parser = format_parser())]
    format: Format,
    /// Print it again whenever the project or its data changes.
    #[arg(long, conflicts_with_all = ["ledger", "state"])]
    watch: bool,
    #[command(flatten)]
    state: StateFile,
    #[command(flatten)]
    recording: Recording,
    /// The id under which it waits in the ledger for `promptplan record`.
    #[arg(long = "request", value_name = "ID", requires = "ledger", value_parser = id)]
    request_id: Option<String>,
}

#[derive(Clone, Copy)]
enum Format {
    Text,
    Json,
    Provider(Api),
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(["text", "json"].into_iter().chain(Api::ALL.map(Api::name))).map(|name| {
        let own = if name == "json" { Format::Json } else { Format::Text };
        Api::ALL.into_iter().find(|api| api.name() == name).map_or(own, Format::Provider)
    })
}

/// A result, and what to say beside it.
#[derive(Clone, PartialEq)]
struct Shown {
    result: String,
    warnings: Vec<String>,
}

impl Shown {
    /// Returns whether anyone is still reading.
    fn print(&self) -> Result<bool, Error> {
        let is_read = output::print_if_read(&self.result)?;
        self.warnings.iter().filter(|_| is_read).for_each(|warning| output::warn(warning));
        Ok(is_read)
    }
}

impl Render {
    pub fn run(self) -> Result<(), Failure> {
        if self.watch {
            // Each round tells what is wrong with the data.
            let _ = self.request.read();
            return run_async(self.watch());
        }
        let engine = self.recording.options.apply(self.engine.builder()?).load()?;
        let data = self.request.data(&engine.program().plan)?;
        run_async(async {
            let run = self.recording.label(self.request.run(&engine));
            let assembly = self.state.assemble(&run, &self.request.prompt, data).await?;
            let shown = self.show(&assembly)?;
            if self.recording.options.ledger.is_some() {
                let api = if let Format::Provider(api) = self.format { Some(api) } else { None };
                engine.store_pending(self.request_id.as_deref().unwrap_or_default(), &assembly, api)?;
            }
            Ok(self.state.save_after(assembly.state.as_ref(), || shown.print())?)
        })
    }

    fn show(&self, assembly: &Assembly) -> Result<Shown, Error> {
        let mut warnings = assembly.warnings.clone();
        let result = match self.format {
            Format::Json => return Ok(Shown { result: output::json(assembly), warnings }),
            Format::Text => output::for_terminal(transcript::text(assembly)),
            Format::Provider(api) => {
                let request = assembly.request(api)?;
                warnings.extend(request.warnings);
                let beta = request.headers.iter().filter(|(name, _)| name != "anthropic-version");
                warnings.extend(
                    beta.map(|(name, value)| format!("send this body with the header `{name}: {value}`")),
                );
                output::json(&request.body)
            }
        };
        warnings.extend(assembly.cuts());
        Ok(Shown { result, warnings })
    }

    async fn watch(&self) -> Result<(), Failure> {
        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        let mut builder = self.engine.builder()?.watch(true).allow_breaking_reloads(true);
        let data_file = self.request.data_file().map(Into::into).into_iter().collect();
        builder.reloading.preview = Some((data_file, Box::new(move |_| sender.send(()).unwrap_or(()))));
        let engine = builder.load()?;
        let mut last = None;
        // The watcher's first reload starts the first round.
        while changes.recv().await.is_some() {
            while changes.try_recv().is_ok() {}
            let (shown, status) = (self.preview(&engine).await, engine.status());
            let round = (
                shown.clone().map_err(|error| error.to_string()),
                status.error.as_ref().map(Error::to_string),
            );
            if last.replace(round.clone()) != Some(round) && !print_round(&shown, &status)? {
                break;
            }
        }
        Ok(())
    }

    async fn preview(&self, engine: &Engine) -> Result<Shown, Error> {
        let data = self.request.data(&engine.program().plan)?;
        self.show(
            &self.request.run(engine).assemble_with(&self.request.prompt, data, Default::default()).await?,
        )
    }
}

/// Returns whether anyone is still reading.
fn print_round(shown: &Result<Shown, Error>, status: &Status) -> Result<bool, Error> {
    if std::io::stdout().is_terminal() {
        output::print("\x1b[2J\x1b[H")?;
    }
    match shown {
        Ok(shown) if !shown.print()? => return Ok(false),
        Ok(_) => {}
        Err(error) => output::error(error),
    }
    status.error.iter().for_each(output::error);
    let plan = match status.error {
        Some(_) => format!("the last good plan ({}) stays", status.generation),
        None => format!("plan {}", status.generation),
    };
    output::tell(&format!("{plan}; watching for changes"));
    Ok(true)
}
