//! A declarative prompt compiler. KDL files declare a prompt's blocks, their sources and how far each is
//! trusted. A compiler checks them and emits a plan, which an [`Engine`] evaluates against live data.
//!
//! ```
//! # #[cfg(all(feature = "compiler", feature = "engine"))]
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
//! # #[cfg(not(all(feature = "compiler", feature = "engine")))]
//! # fn main() {}
//! ```

#[cfg(feature = "compiler")]
mod compiler;
#[cfg(any(feature = "compiler", feature = "engine"))]
mod disk;
#[cfg(feature = "engine")]
mod engine;
#[cfg(all(fuzzing, feature = "compiler", feature = "engine"))]
pub mod fuzzing;
mod plan;
mod runtime;
#[cfg(feature = "cli")]
mod tooling;

/// The manual's Rust example is compiled with the tests.
#[cfg(all(doctest, feature = "watch"))]
#[doc = include_str!("../docs/library.md")]
struct Manual;

#[cfg(feature = "compiler")]
pub use compiler::{
    build, check,
    diagnostic::{Diagnostic, Location, Note, Severity},
};
#[cfg(feature = "engine")]
pub use engine::{Answer, Builder, Engine, Run, SpanAttributes, Status, TimeField, ledger};
pub use plan::{Api, ToolChoice};
pub use runtime::assembly::{Assembly, BlockReport, BudgetReport, Request, SourceReport, SourceStatus};
pub use runtime::block_status::BlockStatus;
pub use runtime::call::CallOptions;
pub use runtime::conversation::{
    BlockUpdate, BreakCause, Change, ConversationState, PrefixReport, PrefixStatus, ToolChange,
};
#[cfg(feature = "engine")]
pub use runtime::data::Data;
pub use runtime::edits::{Edit, EditKind};
pub use runtime::error::{BoxError, Error, ErrorKind};
pub use runtime::framework::{FrameworkFit, FrameworkRequest, FrameworkStep};
pub use runtime::history::RecalledCall;
pub use runtime::message::{
    Json, Media, Message, Part, PartKind, ProviderPart, Role, Tool, ToolCall, ToolResult, Usage,
};
pub use runtime::review::{Review, Verdict};
pub use runtime::{Assembler, Outcome};
#[cfg(feature = "cli")]
pub use tooling::cli::run_command;
