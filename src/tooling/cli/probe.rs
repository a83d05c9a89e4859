//! The `probe` command.

use std::path::PathBuf;

use clap::Args;

use super::output::ReportFormat;
use super::{CliError, output};
use crate::plan::serde_name;
use crate::tooling::probe::{Breach, ProbeReport, PromptReport, Verdict, probe};
use crate::tooling::report::count;

#[derive(Args)]
pub(super) struct ProbeCommand {
    /// A `.kdl` file, a folder of them or a built plan.
    path: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Fail too if something could not be reached or rendered.
    #[arg(long)]
    deny_incomplete: bool,
}

impl ProbeCommand {
    pub fn run(self) -> Result<(), CliError> {
        let report = probe(&self.path)?;
        self.format.print(&report, |report| output::escape_controls(&report_text(report)))?;
        let worst_allowed = if self.deny_incomplete { Verdict::Held } else { Verdict::Incomplete };
        if report.verdict > worst_allowed { Err(CliError::Reported) } else { Ok(()) }
    }
}

fn report_text(report: &ProbeReport) -> String {
    let mut lines: Vec<_> = report.prompts.iter().flat_map(prompt_lines).collect();
    lines.extend(
        report.unprotected.iter().map(|key| format!("not probed: `{key}` is switched off by `unprotect`")),
    );
    let has_waivers = report.prompts.iter().any(|prompt| !prompt.waived.is_empty());
    let outcome = match report.verdict {
        Verdict::Held if report.prompts.is_empty() => "the project has no prompt to probe",
        Verdict::Held if has_waivers => "the structure held, except where it is waived",
        Verdict::Held => "the structure held",
        Verdict::Incomplete => "no break was found, but not everything could be probed",
        Verdict::Broken => "the structure broke",
    };
    lines.push(outcome.to_owned());
    lines.join("\n") + "\n"
}

fn prompt_lines(prompt: &PromptReport) -> Vec<String> {
    let verdict = serde_name(&prompt.verdict);
    let values = count(prompt.values.len(), "value");
    let renders = count(prompt.renders, "render");
    let mut lines = vec![format!("prompt `{}`: {verdict} ({values}, {renders})", prompt.name)];
    for passage in &prompt.breaks {
        lines.push(format!("  broken: {}", describe(passage)));
        lines.push(format!("    with the data {:?}", passage.example));
    }
    for passage in &prompt.waived {
        lines.push(format!("  waived: {}", describe(passage)));
        lines.extend(passage.print.waiver.iter().map(|reason| format!("    reason: {reason}")));
    }
    for print in &prompt.unreached {
        let waiver = print.waiver.as_ref().map(|reason| format!(", which is waived: {reason}"));
        let waiver = waiver.unwrap_or_default();
        lines.push(format!("  not reached: `{}` in {}{waiver}", print.expression, print.place));
    }
    lines.extend(prompt.errors.iter().map(|error| format!("  not rendered: {}", error.replace('\n', "; "))));
    lines
}

fn describe(Breach { value, print, delimiters, .. }: &Breach) -> String {
    let first = delimiters.first().map_or("", String::as_str);
    let more =
        if delimiters.len() > 1 { format!(" and {} more", delimiters.len() - 1) } else { String::new() };
    format!("`{value}` can write `{first}`{more} through `{}` in {}", print.expression, print.place)
}
