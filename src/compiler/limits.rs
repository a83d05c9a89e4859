//! Limits on a project, and a re-export of the runtime's limits.

pub(crate) use crate::runtime::limits::*;

/// Bytes in one file of a project.
pub(crate) const FILE_BYTES: usize = 8 * MIB;
/// Files and folders under a project and its imports.
pub(crate) const PROJECT_ENTRIES: usize = 100_000;
/// Tokens in one `{{ }}`, one `{% %}` or one expression.
pub(crate) const TAG_TOKENS: usize = 10_000;
/// `elif` branches open at one place in a template.
pub(crate) const BRANCHES: usize = 256;
/// Names that a template has set, or that its checks have narrowed, at one place.
pub(crate) const LOCAL_NAMES: usize = 2_000;
/// Uses of blocks, groups and includes in one project, after inlining.
pub(crate) const EXPANSIONS: usize = 100_000;
/// Parts in the type of one literal.
pub(crate) const TYPE_PARTS: usize = 10_000;
