//! Diagnostics for a terminal. miette draws the source; the lines around it follow rustc.

use std::fmt::{self, Write};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents,
    SourceCode, SourceSpan, SpanContents, ThemeCharacters, ThemeStyles,
};

use super::{Diagnostic, Location, Severity};
use crate::compiler::credentials;

/// A longer line would bury the message, so only its location is shown.
const MAX_EXCERPT_BYTES: usize = 2_000;

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

impl Diagnostic {
    pub(crate) fn render(&self, colour: bool) -> String {
        let paint = |style: &str, text: &str| {
            if colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
        };
        let title = match self.severity {
            Severity::Error => paint("1;31", &format!("error[{}]", self.code)),
            Severity::Warning => paint("1;33", &format!("warning[{}]", self.code)),
        };
        let mut out = format!("{title}: {}\n{}", paint("1", &self.message), excerpt(&self.location, colour));
        for note in &self.notes {
            let source = excerpt(&note.location, colour);
            let _ = write!(out, "{}: {}\n{source}", paint("1;32", "note"), note.message);
        }
        if let Some(help) = &self.help {
            let _ = writeln!(out, "{}: {help}", paint("1;36", "help"));
        }
        out
    }
}

fn excerpt(at: &Location, colour: bool) -> String {
    let line_start = at.text.split_at(at.bytes.start).0.rfind('\n').map_or(0, |newline| newline + 1);
    let (_, rest) = at.text.split_at(line_start);
    let line = rest.split_once('\n').map_or(rest, |(line, _)| line);
    if line.is_empty() || line.len() > MAX_EXCERPT_BYTES {
        return format!("   at {at:?}\n");
    }
    // A control character would act on the terminal. Its replacement has the same length, to keep offsets.
    let hide = |c: char| if c.is_control() && c != '\t' { "?".repeat(c.len_utf8()) } else { c.to_string() };
    let source = ExcerptLine { text: credentials::masked(line).chars().map(hide).collect(), at: at.clone() };
    let underlined = at.bytes.start - line_start..(at.bytes.end - line_start).min(line.len());
    let label = LabeledSpan::new_primary_with_span(None, underlined);
    let report = miette::Report::new(MietteDiagnostic::new("").with_label(label)).with_source_code(source);

    let styles = if colour { ThemeStyles::ansi() } else { ThemeStyles::none() };
    let characters = ThemeCharacters { underline: '^', ..ThemeCharacters::unicode() };
    let handler =
        GraphicalReportHandler::new_themed(GraphicalTheme { characters, styles }).with_context_lines(0);
    let mut drawn = String::new();
    let _ = handler.render_report(&mut drawn, report.as_ref());
    // The lines before the box are miette's own heading, which is empty.
    drawn.split_inclusive('\n').skip_while(|line| !line.contains('╭')).collect()
}

/// One line of a file, with our line and column numbers: miette's own columns count bytes.
struct ExcerptLine {
    text: String,
    at: Location,
}

impl SourceCode for ExcerptLine {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let Location { file, line, column, .. } = &self.at;
        let whole = (0..self.text.len()).into();
        let bytes = self.text.as_bytes();
        Ok(Box::new(MietteSpanContents::new_named(file.clone(), bytes, whole, line - 1, column - 1, 1)))
    }
}
