//! A declarative prompt compiler. KDL files declare a prompt's blocks, their sources and how far each is
//! trusted. A compiler checks them and emits a plan, which an [`Engine`] evaluates against live data.
//!
//! ```
//! # #[cfg(feature = "compiler")]
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let project = folder.path().join("support.kdl");
//! use promptplan::Engine;
//! use serde_json::{Value, json};
//!
//! std::fs::write(&project, r#"
//!     input customer string trust=operator
//!     source ticket string ttl="5m" { args customer }
//!     prompt reply { user tag=ticket text="{{ ticket }}" }
//! "#)?;
//!
//! let engine = Engine::builder(&project)
//!     .source("ticket", |_args: Value| async { Ok::<_, std::io::Error>("Help!</ticket>") })
//!     .load()?;
//! let assembly = engine.assemble_blocking("reply", json!({"customer": "c-17"}))?;
//!
//! assert_eq!(assembly.messages[0].text(), "<ticket>\nHelp!&lt;/ticket>\n</ticket>");
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "compiler"))]
//! # fn main() {}
//! ```

mod assemble;
mod assembly;
#[doc(hidden)]
pub mod caller;
#[cfg(feature = "compiler")]
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "compiler")]
mod compile;
mod conversation;
#[cfg(feature = "compiler")]
mod credentials;
#[cfg(feature = "cli")]
mod data;
#[cfg(feature = "compiler")]
mod diagnostic;
mod disk;
mod engine;
mod error;
#[cfg(all(fuzzing, feature = "compiler"))]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(test)]
#[cfg(feature = "compiler")]
mod generated;
mod guard;
#[cfg(feature = "http")]
mod http;
pub mod ledger;
mod limits;
#[cfg(feature = "compiler")]
mod load;
mod lock;
#[cfg(feature = "lsp")]
mod lsp;
mod message;
#[cfg(any(feature = "http", feature = "cli"))]
mod percent;
mod plan;
#[cfg(feature = "cli")]
mod probe;
#[cfg(feature = "cli")]
mod refresh;
#[cfg(feature = "cli")]
mod report;
mod runtime;
#[cfg(feature = "server")]
mod server;
mod sources;
mod stack;
mod suggest;
#[cfg(feature = "compiler")]
mod suite;
#[cfg(feature = "compiler")]
mod syntax;
mod target;
mod template;
mod time;
mod tokens;

/// The manual's Rust example is compiled with the tests.
#[cfg(all(doctest, feature = "watch"))]
#[doc = include_str!("../docs/library.md")]
struct Manual;

pub use assembly::{Assembly, BlockReport, BlockStatus, BudgetReport, Request, SourceReport, SourceStatus};
#[cfg(feature = "compiler")]
pub use compile::{build, check};
pub use conversation::{BlockUpdate, BreakCause, Change, ConversationState, PrefixReport, PrefixStatus};
#[cfg(feature = "compiler")]
pub use diagnostic::{Diagnostic, Location, Note, Severity};
pub use engine::{Answer, Builder, Engine, Run, Status};
pub use error::{BoxError, Error, ErrorKind};
pub use message::{
    Json, Media, Message, Part, PartKind, ProviderPart, Role, Tool, ToolCall, ToolResult, Usage,
};
pub use plan::Api;
