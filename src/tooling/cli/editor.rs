//! The `lsp` and `completions` commands.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, CliError, output};

#[cfg(feature = "lsp")]
#[derive(Args)]
pub(super) struct LspCommand {
    /// Some editors pass this to every server.
    #[arg(long, hide = true)]
    stdio: bool,
}

#[cfg(feature = "lsp")]
impl LspCommand {
    pub fn run(self) -> Result<(), CliError> {
        use crate::runtime::error::{Error, ErrorKind};

        // The protocol asks for a status of 1 if the editor leaves without a `shutdown`.
        let was_shut_down =
            crate::tooling::lsp::serve().map_err(|cause| Error::new(ErrorKind::Setup, cause))?;
        if was_shut_down { Ok(()) } else { Err(CliError::Reported) }
    }
}

#[derive(Args)]
pub(super) struct CompletionsCommand {
    shell: Shell,
}

impl CompletionsCommand {
    pub fn run(self) -> Result<(), CliError> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "promptplan", &mut script);
        Ok(output::print(&String::from_utf8_lossy(&script))?)
    }
}
