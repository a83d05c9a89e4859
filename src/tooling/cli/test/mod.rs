//! The `test` command.

mod expect;
mod offline;
mod runner;
mod snapshots;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;

use super::{CliError, output};
use crate::compiler::{Compilation, FixturePolicy, compile_with};
use crate::disk;
use crate::engine::PlanOrigin;
use crate::runtime::error::Error;
use crate::runtime::wording::{one_line, quoted};
use crate::tooling::report::count;
use offline::OfflineEngine;
use runner::{TestOutcome, TestRunner};

#[derive(Args)]
pub(super) struct TestCommand {
    /// A `.kdl` file or a folder of them. Each is a project of its own.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the tests whose names contain this.
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Write the snapshots that are new or differ, and remove those that no test has.
    #[arg(long)]
    update: bool,
    /// Fail too if there is a block that no test shows.
    #[arg(long, conflicts_with = "filter")]
    deny_unshown: bool,
}

#[derive(Default)]
struct TestTotals {
    passed: usize,
    failed: usize,
    /// Set by a failure outside any test: a compile error, a stale snapshot or an unshown block.
    has_error: bool,
}

impl TestCommand {
    pub fn run(self) -> Result<(), CliError> {
        if let Some(plan) = self.paths.iter().find(|path| path.exists() && !PlanOrigin::is_project(path)) {
            let name = disk::display_path(plan);
            let message = format!("`{name}` is no `.kdl` file or folder, and a built plan has no tests");
            return Err(CliError::Usage(message));
        }
        let mut totals = TestTotals::default();
        for path in &self.paths {
            self.run_project(path, &mut totals)?;
        }
        match (totals.passed + totals.failed, &self.filter) {
            (0, _) if totals.has_error => {}
            (0, Some(filter)) => output::note(&format!("error: no test has {} in its name", quoted(filter))),
            (0, None) => {
                output::note("error: there is no test; declare one with `test \"NAME\" prompt=PROMPT`")
            }
            _ => print_line(&format!("{} passed, {} failed", totals.passed, totals.failed))?,
        }
        if totals.has_error || totals.failed > 0 || totals.passed == 0 {
            Err(CliError::Reported)
        } else {
            Ok(())
        }
    }

    fn run_project(&self, path: &Path, totals: &mut TestTotals) -> Result<(), Error> {
        let mut compiled = compile_with(path, FixturePolicy::Required);
        output::diagnostics(&compiled.diagnostics);
        let Some(plan) = compiled.plan.take() else {
            totals.has_error = true;
            return Ok(());
        };
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let offline = OfflineEngine::new(plan, &Path::new(".").join(folder))?;
        let runner = TestRunner { offline, folder, update: self.update };
        let filter = self.filter.as_deref().unwrap_or_default();
        let mut unshown = compiled.suite.blocks.clone();
        print_line(&disk::display_path(path))?;
        for test in compiled.suite.tests.iter().filter(|test| test.name.contains(filter)) {
            let outcome = runner.run(test);
            match outcome.failures.is_empty() {
                true => totals.passed += 1,
                false => totals.failed += 1,
            }
            unshown.retain(|block| !outcome.shown_blocks.contains(block));
            print_line(&describe(&test.name, &outcome, &compiled))?;
            for warning in &outcome.warnings {
                output::warn(&format!("test {}: {warning}", quoted(&test.name)));
            }
        }
        if self.filter.is_none() {
            totals.has_error |= !self.sweep_snapshots(&compiled, folder)?;
            totals.has_error |= self.deny_unshown && !unshown.is_empty();
            list_unshown(&unshown)?;
        }
        Ok(())
    }

    /// Reports the stale snapshots, or removes them under `--update`. Returns whether none is left.
    fn sweep_snapshots(&self, compiled: &Compilation, folder: &Path) -> Result<bool, Error> {
        let claimed = compiled.suite.tests.iter().filter_map(|test| Some(folder.join(test.snapshot()?)));
        let mut is_clean = true;
        for file in snapshots::stale(&compiled.consulted, &claimed.collect::<Vec<_>>()) {
            let name = disk::display_path(&file);
            let removed = match self.update {
                true => snapshots::remove(&file),
                false => Err(format!("no test has `{name}`; run with `--update` to remove it")),
            };
            is_clean &= removed.is_ok();
            let line =
                removed.map_or_else(|why| format!("  STALE    {why}"), |()| format!("  removed  {name}"));
            print_line(&line)?;
        }
        Ok(is_clean)
    }
}

fn describe(name: &str, outcome: &TestOutcome, compiled: &Compilation) -> String {
    let status = match outcome {
        TestOutcome { failures, .. } if !failures.is_empty() => "FAILED",
        TestOutcome { wrote_snapshot: true, .. } => "updated",
        _ => "ok",
    };
    let mut text = format!("  {status:<7}  {}", one_line(name));
    for (at, failure) in &outcome.failures {
        let location = compiled.debug_info.locate(*at).map(|at| format!("{at:?}: ")).unwrap_or_default();
        text += &format!("\n    {location}{}", failure.trim_end_matches('\n').replace('\n', "\n      "));
    }
    text
}

fn list_unshown(blocks: &BTreeSet<String>) -> Result<(), Error> {
    if blocks.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = blocks.iter().map(|name| quoted(name)).collect();
    print_line(&format!("  no test shows {}: {}", count(blocks.len(), "block"), names.join(", ")))
}

/// Prints a line with control characters escaped: names and errors may quote data, and a CI log interprets escape
/// sequences as a terminal does.
fn print_line(line: &str) -> Result<(), Error> {
    output::print(&(output::escape_controls(line) + "\n"))
}
