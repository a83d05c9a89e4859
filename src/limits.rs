//! Every bound on what a project or its data may ask of us. `docs/limits.md` lists them for users.

const MIB: usize = 1024 * 1024;

/// Bytes in one file of a project.
#[cfg(feature = "compiler")]
pub(crate) const FILE_BYTES: usize = 8 * MIB;
/// Levels of nesting: KDL children, types, template statements, expressions, includes, groups and data.
pub(crate) const NESTING: usize = 64;
/// Bytes in one value: an input, a source's result or a string that a template computes.
pub(crate) const VALUE_BYTES: usize = 16 * MIB;
/// Bytes of text in one assembled prompt.
pub(crate) const PROMPT_BYTES: usize = 64 * MIB;
