//! A project's `test` declarations. They stay beside the plan, which they never change.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value as Json};

use crate::compiler::diagnostic::{Problem, Span};

/// The snapshots of `tests.kdl` are in the folder `tests.snapshots` beside it.
pub(crate) const SNAPSHOTS_EXTENSION: &str = "snapshots";
pub(crate) const SNAPSHOT_EXTENSION: &str = "txt";

#[derive(Default)]
pub(crate) struct Suite {
    /// In the order of their files and lines.
    pub tests: Vec<Test>,
    /// Every block that the project declares, also those that no prompt uses.
    pub blocks: BTreeSet<String>,
}

pub(crate) struct Test {
    pub name: String,
    pub at: Span,
    pub prompt: String,
    pub fixture: Option<Fixture>,
    /// Values over those of the fixture.
    pub set: Map<String, Json>,
    /// Sources whose fetches fail.
    pub unavailable: BTreeSet<String>,
    pub now: SystemTime,
    pub expectations: Vec<(Expectation, Span)>,
}

pub(crate) struct Fixture {
    /// As the test writes it.
    pub path: String,
    /// A project is often deployed without its fixtures, so only what needs this one is told that it is unreadable.
    pub text: Result<Arc<str>, Problem>,
}

#[derive(PartialEq)]
pub(crate) enum Expectation {
    /// Whether this is in the request.
    Has(Subject, String, bool),
    /// The assembly fails, with this in its error.
    Fails(String),
    /// The request equals this file, whose path is from the project's folder.
    Snapshot(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Block,
    Text,
    Tool,
}

impl Suite {
    pub fn unreadable_fixtures(&self) -> impl Iterator<Item = &Problem> {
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
