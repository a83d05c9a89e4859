//! The `check` and `build` commands.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{CliError, annotations, files, output};
use crate::compiler::compile;
use crate::compiler::diagnostic::{Code, Diagnostic, DiagnosticList, Location, RawDiagnostic, Severity};
use crate::compiler::load::Project;
use crate::disk;
use crate::engine::PlanOrigin;
use crate::tooling::report::count;

#[derive(Args)]
pub(super) struct CheckCommand {
    /// A `.kdl` file, a folder of them or a built plan. Each is a project of its own.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: DiagnosticFormat,
    /// Fail on warnings too.
    #[arg(long)]
    deny_warnings: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum DiagnosticFormat {
    /// The source, underlined, on standard error.
    #[default]
    Human,
    Json,
    /// Annotations for GitHub Actions.
    Github,
    /// SARIF 2.1.0, for code scanning.
    Sarif,
}

impl CheckCommand {
    pub fn run(self) -> Result<(), CliError> {
        let mut diagnostics = Vec::new();
        for path in &self.paths {
            // Projects that import the same folder would repeat its diagnostics.
            let mut found = diagnose(path);
            found.retain(|diagnostic| !diagnostics.contains(diagnostic));
            diagnostics.extend(found);
        }
        match self.format {
            DiagnosticFormat::Human if diagnostics.is_empty() => {
                output::note(&format!("checked {}: no problems", count(self.paths.len(), "project")))
            }
            DiagnosticFormat::Human => output::diagnostics(&diagnostics),
            DiagnosticFormat::Json => {
                output::print(&output::json(&DiagnosticList { diagnostics: &diagnostics }))?
            }
            DiagnosticFormat::Github => output::print(&annotations::github(&diagnostics))?,
            DiagnosticFormat::Sarif => output::print(&output::json(&annotations::sarif(&diagnostics)))?,
        }
        let fails = diagnostics.iter().any(|found| self.deny_warnings || found.severity == Severity::Error);
        if fails { Err(CliError::Reported) } else { Ok(()) }
    }
}

fn diagnose(path: &Path) -> Vec<Diagnostic> {
    if PlanOrigin::is_project(path) || !path.exists() {
        return crate::compiler::check(path);
    }
    let Err(error) = PlanOrigin::Path(path.to_owned()).load().program else { return Vec::new() };
    let locate = |span| Location::new(disk::display_path(path), "".into(), span);
    vec![Diagnostic::new(RawDiagnostic::new(Code::Unreadable, Project::WHOLE, error.to_string()), locate)]
}

#[derive(Args)]
pub(super) struct BuildCommand {
    /// A `.kdl` file, or a folder of them.
    path: PathBuf,
    /// Where to write the plan, or `-` for standard output. A file is replaced in one step.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl BuildCommand {
    pub fn run(self) -> Result<(), CliError> {
        let compiled = compile(&self.path);
        output::diagnostics(&compiled.diagnostics);
        let json = compiled.plan.ok_or(CliError::Reported)?.to_json();
        files::write_result(&self.output, &json, &compiled.consulted)
    }
}
