//! The command line. Results go to standard output, and all else to standard error.

mod annotations;
mod check;
mod destination;
mod diff;
mod editor;
mod explain;
mod files;
mod fmt;
mod import;
mod init;
mod ledger;
#[cfg(feature = "mcp")]
mod lock;
mod map;
mod options;
mod output;
mod probe;
mod progress;
mod render;
mod replay;
mod request;
mod review;
mod send;
#[cfg(feature = "server")]
mod serve;
mod sign;
mod state;
mod test;
mod text_diff;
mod transcript;
mod types;

use std::ffi::OsString;
use std::time::Duration;

use clap::{Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};

use crate::runtime::error::{Error, ErrorKind};

/// A declarative prompt compiler: KDL in, checked prompts out.
#[derive(Parser)]
#[command(name = "promptplan", version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS: &str = "Exit status: 0 fine, 1 the project or its data is at fault, 2 wrong usage.";
/// The shell's convention for the status of an interrupted command.
const INTERRUPTED: u8 = 130;
/// The time that tasks get to wind down after a stop signal.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
enum Command {
    /// Report every mistake in one or more projects. Runs no source.
    Check(check::CheckCommand),
    /// Compile a project to a plan, which runs without the KDL files.
    Build(check::BuildCommand),
    /// Assemble a prompt and print it.
    Render(render::RenderCommand),
    /// Assemble a prompt and account for each block, source and cache mark.
    #[command(after_help = explain::JSON_OUTPUT)]
    Explain(explain::ExplainCommand),
    /// Assemble a prompt, send it to its model, and print the answer.
    Send(send::SendCommand),
    /// Assemble a prompt, and judge a call that the model made in answer to it: allow, ask or deny.
    Review(review::ReviewCommand),
    /// Hand a response's usage back to a ledger, and print what the request cost.
    Record(ledger::RecordCommand),
    /// Print what the requests in a ledger cost, and why the provider's cache was missed.
    Ledger(ledger::LedgerCommand),
    /// Sign a state, or the stored blocks in some messages, with the key in `PROMPTPLAN_SIGNING_KEY`.
    Sign(sign::SignCommand),
    /// Play a recorded conversation through a prompt, and print its simulated bill and its breaks. Runs no source.
    #[command(after_help = replay::JSON_OUTPUT)]
    Replay(replay::ReplayCommand),
    /// Assemble prompts over HTTP, and reload them when their files change.
    #[cfg(feature = "server")]
    Serve(serve::ServeCommand),
    /// Render each prompt with forged delimiters, and report whether its structure held. Runs no source.
    Probe(probe::ProbeCommand),
    /// Run the `test` declarations of one or more projects. Runs no source.
    Test(test::TestCommand),
    /// Write a page on each prompt's blocks, their sources and their trust. Runs no source.
    Map(map::MapCommand),
    /// Compare two versions of a project, for review. Runs no source.
    #[command(after_help = diff::JSON_OUTPUT)]
    Diff(diff::DiffCommand),
    /// Write each MCP server's tool definitions to a lock file. A tool that differs from it is then withheld.
    #[cfg(feature = "mcp")]
    Lock(lock::LockCommand),
    /// Write each prompt's data and each host function's signature as types. Runs no source.
    Types(types::TypesCommand),
    /// Make a small project, with comments and tests, to start from.
    Init(init::InitCommand),
    /// Write a project for Jinja2 templates, with inputs and types inferred from their use.
    Import(import::ImportCommand),
    /// Lay out `.kdl` files. Keeps every comment, and never changes a plan.
    Fmt(fmt::FmtCommand),
    /// Run the language server for an editor, on standard input and output.
    #[cfg(feature = "lsp")]
    Lsp(editor::LspCommand),
    /// Print a script that completes this command in a shell.
    Completions(editor::CompletionsCommand),
}

/// The reason that a command failed, which decides its exit status.
enum CliError {
    Error(Error),
    Usage(String),
    /// The command has already printed the reason.
    Reported,
    Interrupted,
}

impl From<Error> for CliError {
    fn from(error: Error) -> CliError {
        CliError::Error(error)
    }
}

/// Runs the command line `args`, which starts with the program's name, and returns the exit status.
pub fn run_command(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let result = match cli.command {
        Command::Check(command) => command.run(),
        Command::Build(command) => command.run(),
        Command::Render(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Send(command) => command.run(),
        Command::Review(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Ledger(command) => command.run(),
        Command::Sign(command) => command.run(),
        Command::Replay(command) => command.run(),
        #[cfg(feature = "server")]
        Command::Serve(command) => command.run(),
        Command::Probe(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Map(command) => command.run(),
        Command::Diff(command) => command.run(),
        #[cfg(feature = "mcp")]
        Command::Lock(command) => command.run(),
        Command::Types(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Fmt(command) => command.run(),
        #[cfg(feature = "lsp")]
        Command::Lsp(command) => command.run(),
        Command::Completions(command) => command.run(),
    };
    match result {
        Ok(()) => 0,
        Err(CliError::Error(error)) => {
            output::error(&error);
            1
        }
        Err(CliError::Reported) => 1,
        Err(CliError::Usage(cause)) => {
            output::note(&format!("error: {cause}"));
            2
        }
        Err(CliError::Interrupted) => INTERRUPTED,
    }
}

/// Runs `work` until it ends or a stop signal arrives, and then kills the programs that its sources started.
fn run_async(work: impl Future<Output = Result<(), CliError>>) -> Result<(), CliError> {
    let runtime = start_runtime(Builder::new_multi_thread())?;
    // Work that is blocked on a full pipe never sees the signal, so exit after the grace period regardless.
    runtime.spawn(async {
        stop_signal().await;
        tokio::time::sleep(GRACE_PERIOD).await;
        std::process::exit(INTERRUPTED.into())
    });
    let result = runtime.block_on(async {
        tokio::select! {
            result = work => result,
            () = stop_signal() => Err(CliError::Interrupted),
        }
    });
    runtime.shutdown_timeout(GRACE_PERIOD);
    result
}

fn start_runtime(mut builder: Builder) -> Result<Runtime, Error> {
    let runtime = builder.enable_all().build();
    runtime.map_err(|error| Error::new(ErrorKind::Setup, format!("cannot start a runtime: {error}")))
}

/// Completes on Ctrl-C or SIGTERM.
async fn stop_signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => return,
            Ok(()) = tokio::signal::ctrl_c() => return,
        }
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
