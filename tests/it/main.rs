//! What users see, through the library and the command. One binary, as each takes long to link.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod agents;
mod assembler;
mod command;
mod conversations;
mod diagnostics;
mod docs;
mod explain;
mod fmt;
mod formats;
mod frameworks;
mod histories;
mod import;
mod init;
mod language;
mod layers;
mod ledger;
mod limits;
#[cfg(feature = "lsp")]
mod lsp;
mod plan;
mod reload;
mod replay;
mod reports;
mod requests;
mod routing;
mod saved;
#[cfg(feature = "server")]
mod server;
mod signing;
mod sources;
mod support;
mod test_command;
mod tool_flow;
mod trust;
mod versions;
