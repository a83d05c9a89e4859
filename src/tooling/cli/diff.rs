//! The `diff` command.

use std::path::PathBuf;

use clap::Args;

use super::output::ReportFormat;
use super::{CliError, output, text_diff};
use crate::compiler::credentials;
use crate::plan::serde_name;
use crate::runtime::wording;
use crate::tooling::report::diff::{self, DeclarationChange, DiffFinding, FindingKind};
use crate::tooling::report::{ReportSubject, count, escape_hidden};

pub(super) const JSON_OUTPUT: &str = "\
JSON output:
  findings  kind, message and prompts
  changes   kind, name, prompts, old, new, and a status of `added`, `removed` or `changed`";

#[derive(Args)]
pub(super) struct DiffCommand {
    /// A `.kdl` file, a folder of them or a built plan.
    old: PathBuf,
    /// The same.
    new: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Fail if there is a finding of one of these kinds.
    #[arg(long, value_enum, value_name = "KIND", value_delimiter = ',')]
    deny: Vec<FindingKind>,
}

impl DiffCommand {
    pub fn run(self) -> Result<(), CliError> {
        let old = ReportSubject::load(&self.old)?;
        let new = ReportSubject::load(&self.new)?;
        let diff = diff::PlanDiff::between(&old, &new);
        output::print(&credentials::masked(&self.format.render(&diff, diff_text)))?;
        let denied = diff.findings.iter().filter(|finding| self.deny.contains(&finding.kind)).count();
        if denied == 0 {
            return Ok(());
        }
        output::note(&format!("error: {} denied by `--deny`", count(denied, "finding")));
        Err(CliError::Reported)
    }
}

fn diff_text(diff: &diff::PlanDiff<'_>) -> String {
    let findings: String = diff.findings.iter().map(finding_text).collect();
    let summary = match (diff.findings.len(), diff.changes.len()) {
        (0, 0) => "no changes\n".to_owned(),
        (findings, changes) => {
            format!("{}, {}\n", count(findings, "finding"), count(changes, "change"))
        }
    };
    let paragraphs = [findings].into_iter().chain(diff.changes.iter().map(change_text)).chain([summary]);
    paragraphs.filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n")
}

fn in_prompts<S: AsRef<str>>(prompts: impl IntoIterator<Item = S>) -> String {
    let prompts = Vec::from_iter(prompts);
    if prompts.is_empty() { String::new() } else { format!(" (in {})", wording::list(&prompts)) }
}

fn finding_text(finding: &DiffFinding) -> String {
    format!("{}: {}{}\n", serde_name(&finding.kind), finding.message, in_prompts(&finding.prompts))
}

fn change_text(change: &DeclarationChange<'_>) -> String {
    let [old, new] = [&change.old, &change.new].map(|text| text.as_deref().unwrap_or_default());
    let title = match change.kind {
        "project" => format!("the project's {}", change.name),
        kind => format!("{kind} `{}`", change.name),
    };
    let title = escape_hidden(&format!("{} {title}{}", change.status, in_prompts(&change.prompts)));
    format!("{title}\n{}", text_diff::unified(old, new))
}
