//! The structure of a history, and the changes that can be made to one call of it.
//!
//! `assemble/history` decides which of these changes a request gets.

mod clearing;
mod outline;
mod recall;
pub(crate) mod repairs;
pub(crate) mod stand_ins;

pub(crate) use outline::{HistoryOutline, OutlinedCall};
pub(crate) use recall::GivenHistories;
pub use recall::RecalledCall;
