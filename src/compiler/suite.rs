//! A project's `test` declarations. They are compiled alongside the plan, and never affect it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value as Json};

use crate::compiler::diagnostic::{RawDiagnostic, Span};
use crate::runtime::review::Verdict;

/// The snapshots of `tests.kdl` are in the folder `tests.snapshots` beside it.
pub(crate) const SNAPSHOTS_EXTENSION: &str = "snapshots";
pub(crate) const SNAPSHOT_EXTENSION: &str = "txt";

#[derive(Default)]
pub(crate) struct TestSuite {
    /// In the order of their files and lines.
    pub tests: Vec<Test>,
    /// Every block that the project declares, also those that no prompt uses.
    pub blocks: BTreeSet<String>,
}

pub(crate) struct Test {
    pub name: String,
    pub at: Span,
    pub prompt: String,
    pub model: Option<String>,
    pub fixture: Option<Fixture>,
    /// Values that override the fixture's.
    pub set: Map<String, Json>,
    /// Sources whose fetches fail.
    pub unavailable: BTreeSet<String>,
    pub now: SystemTime,
    pub expectations: Vec<(Expectation, Span)>,
}

pub(crate) struct Fixture {
    /// The path as written in the test.
    pub path: String,
    /// A project is often deployed without its fixtures, so a read error is reported only when the text is needed.
    pub text: Result<Arc<str>, RawDiagnostic>,
}

#[derive(PartialEq)]
pub(crate) enum Expectation {
    /// The named block, text or tool is in the request (`true`) or is not (`false`).
    Has(ExpectationTarget, String, bool),
    /// A call of this tool, with these arguments, gets this verdict.
    Review(String, Json, Verdict),
    /// The assembly fails, and the error contains this text.
    Fails(String),
    /// The request equals the file at this path, relative to the project's folder.
    Snapshot(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ExpectationTarget {
    Block,
    Text,
    Tool,
}

impl TestSuite {
    pub fn unreadable_fixtures(&self) -> impl Iterator<Item = &RawDiagnostic> {
        self.tests.iter().filter_map(|test| test.fixture.as_ref()?.text.as_ref().err())
    }
}

impl Test {
    /// The time of a test that states none: 2000-01-01T00:00:00Z.
    pub fn default_now() -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(946_684_800)
    }

    pub fn snapshot(&self) -> Option<&str> {
        self.expectations.iter().find_map(|(expectation, _)| match expectation {
            Expectation::Snapshot(path) => Some(path.as_str()),
            _ => None,
        })
    }
}
