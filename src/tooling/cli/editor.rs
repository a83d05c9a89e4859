//! `lsp` and `completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Failure, output};

#[cfg(feature = "lsp")]
#[derive(Args)]
pub(super) struct Lsp {
    /// Some editors pass this to every server.
    #[arg(long, hide = true)]
    stdio: bool,
}

#[cfg(feature = "lsp")]
impl Lsp {
    pub fn run(self) -> Result<(), Failure> {
        use crate::runtime::error::{Error, ErrorKind};

        // The protocol asks for a status of 1 if the editor leaves without a `shutdown`.
        let was_shut_down =
            crate::tooling::lsp::serve().map_err(|cause| Error::new(ErrorKind::Setup, cause))?;
        if was_shut_down { Ok(()) } else { Err(Failure::Reported) }
    }
}

#[derive(Args)]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<(), Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "promptplan", &mut script);
        Ok(output::print(&String::from_utf8_lossy(&script))?)
    }
}
