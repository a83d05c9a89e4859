//! What the compiler says about a project.

mod code;
mod problem;
mod span;

pub(crate) use code::Code;
pub(crate) use problem::Problem;
pub(crate) use span::{FileId, Span};

/// Whether a diagnostic stops the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The project does not compile.
    Error,
    /// The project compiles, but probably does not do what its author meant.
    Warning,
}
