//! `test`.

mod expect;
mod offline;
mod snapshots;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, output};
use crate::compiler::diagnostic::Span;
use crate::compiler::{Compiled, Fixtures, compile_with};
use crate::disk;
use crate::engine::Origin;
use crate::runtime::error::Error;
use crate::runtime::suggest::{one_line, quoted};
use offline::Offline;
use verdict::{Runner, Verdict};

#[derive(Args)]
pub(super) struct Test {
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
struct BlockReports {
    passed: usize,
    failed: usize,
    /// Whether something other than a test is at fault.
    has_fault: bool,
}

impl Test {
    pub fn run(self) -> Result<(), Failure> {
        if let Some(plan) = self.paths.iter().find(|path| path.exists() && !Origin::is_project(path)) {
            let name = disk::shown(plan);
            return Err(Failure::Usage(format!(
                "`{name}` is no `.kdl` file or folder, and a built plan has no tests"
            )));
        }
        let mut block_reports = BlockReports::default();
        for path in &self.paths {
            self.run_project(path, &mut block_reports)?;
        }
        match (block_reports.passed + block_reports.failed, &self.filter) {
            (0, _) if block_reports.has_fault => {}
            (0, Some(filter)) => output::tell(&format!("error: no test has {} in its name", quoted(filter))),
            (0, None) => {
                output::tell("error: there is no test; declare one with `test \"NAME\" prompt=PROMPT`")
            }
            _ => say(&format!("{} passed, {} failed", block_reports.passed, block_reports.failed))?,
        }
        if block_reports.has_fault || block_reports.failed > 0 || block_reports.passed == 0 {
            Err(Failure::Reported)
        } else {
            Ok(())
        }
    }

    fn run_project(&self, path: &Path, block_reports: &mut BlockReports) -> Result<(), Error> {
        let mut compiled = compile_with(path, Fixtures::Required);
        output::diagnostics(&compiled.diagnostics);
        let Some(plan) = compiled.plan.take() else {
            block_reports.has_fault = true;
            return Ok(());
        };
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let runner = Runner {
            offline: Offline::new(plan, &Path::new(".").join(folder))?,
            folder,
            update: self.update,
        };
        let (filter, mut unshown) =
            (self.filter.as_deref().unwrap_or_default(), compiled.suite.blocks.clone());
        say(&disk::shown(path))?;
        for test in compiled.suite.tests.iter().filter(|test| test.name.contains(filter)) {
            let verdict = runner.run(test);
            *(if verdict.faults.is_empty() {
                &mut block_reports.passed
            } else {
                &mut block_reports.failed
            }) += 1;
            unshown.retain(|block| !verdict.shown.contains(block));
            say(&describe(&test.name, &verdict, &compiled))?;
            for warning in &verdict.warnings {
                output::warn(&format!("test {}: {warning}", quoted(&test.name)));
            }
        }
        if self.filter.is_none() {
            block_reports.has_fault |= !self.sweep(&compiled, folder)?;
            block_reports.has_fault |= self.deny_unshown && !unshown.is_empty();
            list_unshown(&unshown)?;
        }
        Ok(())
    }

    /// Deals with the stale snapshots, and returns whether none is left.
    fn sweep(&self, compiled: &Compiled, folder: &Path) -> Result<bool, Error> {
        let claimed = compiled.suite.tests.iter().filter_map(|test| Some(folder.join(test.snapshot()?)));
        let mut is_clean = true;
        for file in snapshots::stale(&compiled.consulted, &claimed.collect::<Vec<_>>()) {
            let name = disk::shown(&file);
            let removed = match self.update {
                true => snapshots::remove(&file),
                false => Err(format!("no test has `{name}`; run with `--update` to remove it")),
            };
            is_clean &= removed.is_ok();
            say(&removed.map_or_else(|why| format!("  STALE    {why}"), |()| format!("  removed  {name}")))?;
        }
        Ok(is_clean)
    }
}

fn describe(name: &str, verdict: &Verdict, compiled: &Compiled) -> String {
    let outcome = match verdict {
        Verdict { faults, .. } if !faults.is_empty() => "FAILED",
        Verdict { wrote_snapshot: true, .. } => "updated",
        _ => "ok",
    };
    let place = |at: Span| compiled.debug_info.locate(at).map(|at| format!("{at:?}: ")).unwrap_or_default();
    let mut text = format!("  {outcome:<7}  {}", one_line(name));
    for (at, fault) in &verdict.faults {
        text += &format!("\n    {}{}", place(*at), fault.trim_end_matches('\n').replace('\n', "\n      "));
    }
    text
}

fn list_unshown(blocks: &BTreeSet<String>) -> Result<(), Error> {
    if blocks.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = blocks.iter().map(|name| quoted(name)).collect();
    say(&format!("  no test shows {}: {}", output::count(blocks.len(), "block"), names.join(", ")))
}

/// Names and errors may quote data, and a CI log acts on control characters as a terminal does.
fn say(line: &str) -> Result<(), Error> {
    output::print(&(output::escape_controls(line) + "\n"))
}
