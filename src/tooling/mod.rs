//! The command, the server and its inspector, the language server, the reports, `probe` and `replay`.

pub(crate) mod cli;
#[cfg(test)]
mod generated;
mod import;
mod json_input;
mod limits;
#[cfg(feature = "lsp")]
mod lsp;
mod probe;
mod refresh;
mod replay;
mod report;
#[cfg(feature = "server")]
mod server;
mod tool_call;
