//! What the language's parts do, apart from trust, sources and whole requests.

mod blocks;
mod data;
mod differential;
mod existing;
mod files;
mod refusals;
mod reuse;
mod soundness;
mod templates;
mod typed_plan;
