//! Runs one test.

use std::path::Path;

use super::offline::Offline;
use super::{expect, snapshots};
use crate::compiler::diagnostic::Span;
use crate::compiler::suite::{Expectation, Test};
use crate::disk;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::suggest::quoted;
use crate::tooling::cli::text_diff;

pub(super) struct Runner<'a> {
    pub offline: Offline,
    /// The project's folder.
    pub folder: &'a Path,
    pub update: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// Each with the place of what was expected. The test has passed if there is none.
    pub faults: Vec<(Span, String)>,
    pub wrote_snapshot: bool,
    pub shown: Vec<String>,
    pub warnings: Vec<String>,
}

impl Runner<'_> {
    pub fn run(&self, test: &Test) -> Verdict {
        let faults = match self.offline.assemble(test) {
            Ok(Ok(assembly)) => return self.judge(test, &assembly),
            Ok(Err(error)) => Vec::from_iter(unexpected(test, &error)),
            Err(error) => vec![(test.at, error.to_string())],
        };
        Verdict { faults, ..Verdict::default() }
    }

    fn judge(&self, test: &Test, assembly: &Assembly) -> Verdict {
        let (mut faults, mut snapshot) = (Vec::new(), None);
        for (expectation, at) in &test.expectations {
            let fault = match expectation {
                Expectation::Has(subject, name, is_wanted) => {
                    expect::presence(assembly, *subject, name, *is_wanted)
                }
                Expectation::Fails(_) => Some("the assembly did not fail".to_owned()),
                Expectation::Snapshot(path) => {
                    snapshot = Some((self.folder.join(path), *at));
                    None
                }
            };
            faults.extend(fault.map(|fault| (*at, fault)));
        }
        // A request that is known to be wrong is not recorded as right.
        let may_write = self.update && faults.is_empty();
        let wrote_snapshot = snapshot.is_some_and(|(file, at)| {
            let wrote = compare(&file, &snapshots::text(assembly), may_write);
            wrote.map_err(|fault| faults.push((at, fault))).unwrap_or(false)
        });
        // A test that makes a source fail has asked for the warnings that follow.
        let is_quiet = faults.is_empty() && !test.unavailable.is_empty();
        Verdict {
            faults,
            wrote_snapshot,
            shown: expect::shown(assembly).into_iter().map(str::to_owned).collect(),
            warnings: if is_quiet { Vec::new() } else { assembly.warnings.clone() },
        }
    }
}

fn unexpected(test: &Test, error: &Error) -> Option<(Span, String)> {
    match test.expectations.last() {
        Some((Expectation::Fails(text), _)) if error.to_string().contains(text) => None,
        Some((Expectation::Fails(text), at)) => {
            Some((*at, format!("{} is not in the error: {error}", quoted(text))))
        }
        _ => Some((test.at, format!("the assembly failed: {error}"))),
    }
}

/// Returns whether the file was written.
fn compare(file: &Path, actual: &str, may_write: bool) -> Result<bool, String> {
    let name = disk::shown(file);
    match snapshots::read(file) {
        Ok(Some(stored)) if stored == actual => Ok(false),
        _ if may_write => snapshots::write(file, actual).map(|()| true),
        Ok(Some(stored)) => Err(format!(
            "the request (+) differs from `{name}` (-); if it is right, run with `--update`\n{}",
            text_diff::unified(&stored, actual)
        )),
        Ok(None) => Err(format!("there is no snapshot `{name}` yet; run with `--update` to write it")),
        Err(fault) => Err(fault),
    }
}
