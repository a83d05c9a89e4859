//! `diff`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::output::Format;
use super::{Failure, output, text_diff};
use crate::compiler::credentials;
use crate::runtime::suggest;
use crate::tooling::report::diff::{self, Change, Finding, FindingKind};
use crate::tooling::report::{Subject, visible};

#[derive(Args)]
pub(super) struct Diff {
    /// A `.kdl` file, a folder of them or a built plan.
    old: PathBuf,
    /// The same.
    new: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Fail if there is a finding of one of these kinds.
    #[arg(long, value_enum, value_name = "KIND", value_delimiter = ',')]
    deny: Vec<FindingKind>,
}

impl Diff {
    pub fn run(self) -> Result<(), Failure> {
        let (old, new) = (Subject::load(&self.old)?, Subject::load(&self.new)?);
        let diff = diff::Diff::between(&old, &new);
        output::print(&credentials::masked(&self.format.render(&diff, human)))?;
        let denied = diff.findings.iter().filter(|finding| self.deny.contains(&finding.kind)).count();
        if denied == 0 {
            return Ok(());
        }
        output::tell(&format!("error: {} denied by `--deny`", output::count(denied, "finding")));
        Err(Failure::Reported)
    }
}

fn human(diff: &diff::Diff<'_>) -> String {
    let findings: String = diff.findings.iter().map(finding).collect();
    let summary = match (diff.findings.len(), diff.changes.len()) {
        (0, 0) => "no changes\n".to_owned(),
        (findings, changes) => {
            format!("{}, {}\n", output::count(findings, "finding"), output::count(changes, "change"))
        }
    };
    let paragraphs = [findings].into_iter().chain(diff.changes.iter().map(change)).chain([summary]);
    paragraphs.filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n")
}

fn within<S: AsRef<str>>(prompts: impl IntoIterator<Item = S>) -> String {
    let prompts = Vec::from_iter(prompts);
    if prompts.is_empty() { String::new() } else { format!(" (in {})", suggest::list(&prompts)) }
}

fn finding(finding: &Finding) -> String {
    let kind = finding.kind.to_possible_value().unwrap_or_else(|| "".into());
    format!("{}: {}{}\n", kind.get_name(), finding.message, within(&finding.prompts))
}

fn change(change: &Change<'_>) -> String {
    let [old, new] = [&change.old, &change.new].map(|text| text.as_deref().unwrap_or_default());
    let title = match change.kind {
        "project" => format!("the project's {}", change.name),
        kind => format!("{kind} `{}`", change.name),
    };
    let title = visible(&format!("{} {title}{}", change.status, within(&change.prompts)));
    format!("{title}\n{}", text_diff::unified(old, new))
}
