//! The command line. Results go to standard output, and all else to standard error.

mod annotations;
mod check;
mod diff;
mod editor;
mod explain;
mod files;
mod fmt;
mod generated;
mod init;
mod ledger;
mod map;
mod options;
mod output;
mod probe;
mod render;
mod request;
mod send;
#[cfg(feature = "server")]
mod serve;
mod state;
mod test;
mod text_diff;
mod transcript;
mod types;

use std::ffi::OsString;
use std::time::Duration;

use clap::{Parser, Subcommand};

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
/// How long work has to wind down once we are told to stop.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
enum Command {
    /// Report every mistake in one or more projects. Runs no source.
    Check(check::Check),
    /// Compile a project to a plan, which runs without the KDL files.
    Build(check::Build),
    /// Assemble a prompt and print it.
    Render(render::Render),
    /// Assemble a prompt and account for each block, source and cache mark.
    Explain(explain::Explain),
    /// Assemble a prompt, send it to its model, and print the answer.
    Send(send::Send),
    /// Hand a response's usage back to a ledger, and print what the request cost.
    Record(ledger::Record),
    /// Print what the requests in a ledger cost, and why the provider's cache was missed.
    Ledger(ledger::Ledger),
    /// Assemble prompts over HTTP, and reload them when their files change.
    #[cfg(feature = "server")]
    Serve(serve::Serve),
    /// Render each prompt with forged delimiters, and report whether its structure held. Runs no source.
    Probe(probe::Probe),
    /// Run the `test` declarations of one or more projects. Runs no source.
    Test(test::Test),
    /// Write a page on each prompt's blocks, their sources and their trust. Runs no source.
    Map(map::Map),
    /// Compare two versions of a project, for review. Runs no source.
    Diff(diff::Diff),
    /// Write each prompt's data and each host function's signature as types. Runs no source.
    Types(types::Types),
    /// Make a small project, with comments and tests, to start from.
    Init(init::Init),
    /// Lay out `.kdl` files. Keeps every comment, and never changes a plan.
    Fmt(fmt::Fmt),
    /// Run the language server for an editor, on standard input and output.
    #[cfg(feature = "lsp")]
    Lsp(editor::Lsp),
    /// Print a script that completes this command in a shell.
    Completions(editor::Completions),
}

/// Why a command did not succeed.
enum Failure {
    Error(Error),
    Usage(String),
    /// It has said why already.
    Reported,
    Interrupted,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Error(error)
    }
}

/// Runs the command that `args` spell, the program's name first, and returns its exit status.
pub fn run_command(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let done = match cli.command {
        Command::Check(command) => command.run(),
        Command::Build(command) => command.run(),
        Command::Render(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Send(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Ledger(command) => command.run(),
        #[cfg(feature = "server")]
        Command::Serve(command) => command.run(),
        Command::Probe(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Map(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Types(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Fmt(command) => command.run(),
        #[cfg(feature = "lsp")]
        Command::Lsp(command) => command.run(),
        Command::Completions(command) => command.run(),
    };
    done.map_or_else(|failure| output::failure(&failure), |()| 0)
}

/// Runs `work` until it ends or we are told to stop, and then stops the programs that its sources started.
fn run_async(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = runtime()?;
    // Work that is blocked on a full pipe never comes back to see the signal.
    runtime.spawn(async {
        stop_signal().await;
        tokio::time::sleep(GRACE).await;
        std::process::exit(INTERRUPTED.into())
    });
    let done = runtime.block_on(async {
        tokio::select! {
            done = work => done,
            () = stop_signal() => Err(Failure::Interrupted),
        }
    });
    runtime.shutdown_timeout(GRACE);
    done
}

fn runtime() -> Result<tokio::runtime::Runtime, Error> {
    tokio::runtime::Runtime::new()
        .map_err(|error| Error::new(ErrorKind::Setup, format!("cannot start a runtime: {error}")))
}

/// Ends at Ctrl-C or SIGTERM.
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
