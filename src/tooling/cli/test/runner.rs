//! Runs one test.

use std::path::Path;

use super::offline::OfflineEngine;
use super::{expect, snapshots};
use crate::compiler::diagnostic::Span;
use crate::compiler::suite::{Expectation, Test};
use crate::disk;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::review::Review;
use crate::runtime::wording::quoted;
use crate::tooling::cli::text_diff;

pub(super) struct TestRunner<'a> {
    pub offline: OfflineEngine,
    /// The project's folder.
    pub folder: &'a Path,
    pub update: bool,
}

#[derive(Default)]
pub(super) struct TestOutcome {
    /// Each failure's message, with the span of its expectation. Empty if the test passed.
    pub failures: Vec<(Span, String)>,
    pub wrote_snapshot: bool,
    pub shown_blocks: Vec<String>,
    pub warnings: Vec<String>,
}

impl TestRunner<'_> {
    pub fn run(&self, test: &Test) -> TestOutcome {
        let failures = match self.offline.assemble(test) {
            Ok(Ok(assembly)) => return self.check_expectations(test, &assembly),
            Ok(Err(error)) => Vec::from_iter(check_error(test, &error)),
            Err(error) => vec![(test.at, error.to_string())],
        };
        TestOutcome { failures, ..TestOutcome::default() }
    }

    fn check_expectations(&self, test: &Test, assembly: &Assembly) -> TestOutcome {
        let mut failures = Vec::new();
        let mut snapshot = None;
        for (expectation, at) in &test.expectations {
            let failure = match expectation {
                Expectation::Has(subject, name, is_wanted) => {
                    expect::check(assembly, *subject, name, *is_wanted)
                }
                Expectation::Review(tool, arguments, wanted) => {
                    let Review { verdict, reason } = assembly.review(tool, arguments);
                    (verdict != *wanted).then(|| format!("the verdict is `{}`: {reason}", verdict.name()))
                }
                Expectation::Fails(_) => Some("the assembly did not fail".to_owned()),
                Expectation::Snapshot(path) => {
                    snapshot = Some((self.folder.join(path), *at));
                    None
                }
            };
            failures.extend(failure.map(|failure| (*at, failure)));
        }
        // A request that is known to be wrong is not recorded as right.
        let may_write = self.update && failures.is_empty();
        let wrote_snapshot = snapshot.is_some_and(|(file, at)| {
            let wrote = check_snapshot(&file, &snapshots::text(assembly), may_write);
            wrote.map_err(|failure| failures.push((at, failure))).unwrap_or(false)
        });
        // A test that makes a source fail has asked for the warnings that follow.
        let is_quiet = failures.is_empty() && !test.unavailable.is_empty();
        // Cuts and repairs follow from the test's own data, and are often what it is for.
        let warnings =
            assembly.warnings.iter().filter(|warning| !is_quiet && !assembly.edit_warnings.contains(warning));
        TestOutcome {
            failures,
            wrote_snapshot,
            shown_blocks: expect::shown_blocks(assembly).into_iter().map(str::to_owned).collect(),
            warnings: warnings.cloned().collect(),
        }
    }
}

fn check_error(test: &Test, error: &Error) -> Option<(Span, String)> {
    match test.expectations.last() {
        Some((Expectation::Fails(text), _)) if error.to_string().contains(text) => None,
        Some((Expectation::Fails(text), at)) => {
            Some((*at, format!("{} is not in the error: {error}", quoted(text))))
        }
        _ => Some((test.at, format!("the assembly failed: {error}"))),
    }
}

/// Returns whether the file was written.
fn check_snapshot(file: &Path, actual: &str, may_write: bool) -> Result<bool, String> {
    let name = disk::display_path(file);
    match snapshots::read(file) {
        Ok(Some(stored)) if stored == actual => Ok(false),
        _ if may_write => snapshots::write(file, actual).map(|()| true),
        Ok(Some(stored)) => Err(format!(
            "the request (+) differs from `{name}` (-); if it is right, run with `--update`\n{}",
            text_diff::unified(&stored, actual)
        )),
        Ok(None) => Err(format!("there is no snapshot `{name}` yet; run with `--update` to write it")),
        Err(failure) => Err(failure),
    }
}
