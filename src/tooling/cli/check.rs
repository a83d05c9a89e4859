//! `check` and `build`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{Failure, annotations, files, output};
use crate::compiler::compile;
use crate::compiler::diagnostic::{Code, Diagnostic, Listing, Location, Problem, Severity};
use crate::compiler::load::Project;
use crate::disk;
use crate::engine::Origin;
use crate::runtime::error::Error;

#[derive(Args)]
pub(super) struct Check {
    /// A `.kdl` file, a folder of them or a built plan. Each is a project of its own.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Fail on warnings too.
    #[arg(long)]
    deny_warnings: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    /// The source, underlined, on standard error.
    #[default]
    Human,
    Json,
    /// Annotations for GitHub Actions.
    Github,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
}

impl Check {
    pub fn run(self) -> Result<(), Failure> {
        let mut diagnostics = Vec::new();
        for path in &self.paths {
            // Projects may import the same folder.
            let new: Vec<_> =
                diagnose(path).into_iter().filter(|found| !diagnostics.contains(found)).collect();
            diagnostics.extend(new);
        }
        match self.format {
            Format::Human if diagnostics.is_empty() => {
                output::tell(&format!("checked {}: no problems", output::count(self.paths.len(), "project")))
            }
            Format::Human => output::diagnostics(&diagnostics),
            Format::Json => output::print(&output::json(&Listing { diagnostics: &diagnostics }))?,
            Format::Github => output::print(&annotations::github(&diagnostics))?,
            Format::Sarif => output::print(&output::json(&annotations::sarif(&diagnostics)))?,
        }
        let fails = diagnostics.iter().any(|found| self.deny_warnings || found.severity == Severity::Error);
        if fails { Err(Failure::Reported) } else { Ok(()) }
    }
}

fn diagnose(path: &Path) -> Vec<Diagnostic> {
    if Origin::is_project(path) || !path.exists() {
        return crate::compiler::check(path);
    }
    let place = |span| Location::new(disk::shown(path), "".into(), span);
    let unreadable = |error: Error| {
        Diagnostic::new(Problem::new(Code::Unreadable, Project::WHOLE, error.to_string()), place)
    };
    Origin::Path(path.to_owned()).load().program.err().map(unreadable).into_iter().collect()
}

#[derive(Args)]
pub(super) struct Build {
    /// A `.kdl` file, or a folder of them.
    path: PathBuf,
    /// Where to write the plan, or `-` for standard output. A file is replaced in one step.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Build {
    pub fn run(self) -> Result<(), Failure> {
        let compiled = compile(&self.path);
        output::diagnostics(&compiled.diagnostics);
        let json = compiled.plan.ok_or(Failure::Reported)?.to_json();
        files::write_result(&self.output, &json, &compiled.consulted)
    }
}
