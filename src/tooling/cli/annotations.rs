//! Diagnostics in the formats of CI systems: GitHub annotations and SARIF.

use serde_json::{Value as Json, json};

use crate::compiler::diagnostic::{Code, Diagnostic, Location};
use crate::plan::serde_name;

fn full_message(diagnostic: &Diagnostic) -> String {
    let Diagnostic { message, help, .. } = diagnostic;
    help.as_ref().map_or_else(|| message.clone(), |help| format!("{message}\nhelp: {help}"))
}

/// GitHub workflow commands, escaped so that a diagnostic's text cannot inject a command.
pub(super) fn github(diagnostics: &[Diagnostic]) -> String {
    let escape_data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let escape_property = |text: &str| escape_data(text).replace(':', "%3A").replace(',', "%2C");
    let mut out = String::new();
    for diagnostic in diagnostics {
        let Location { file, line, column, end_line, end_column, .. } = &diagnostic.location;
        // GitHub takes columns only within one line.
        let end = if end_line == line {
            format!(",col={column},endColumn={end_column}")
        } else {
            format!(",endLine={end_line}")
        };
        let properties = format!("file={},line={line}{end},title={}", escape_property(file), diagnostic.code);
        let level = serde_name(&diagnostic.severity);
        out += &format!("::{level} {properties}::{}\n", escape_data(&full_message(diagnostic)));
    }
    out
}

pub(super) fn sarif(diagnostics: &[Diagnostic]) -> Json {
    let is_used = |code: &&Code| diagnostics.iter().any(|diagnostic| diagnostic.code == code.name());
    let rule = |code: &Code| json!({"id": code.name(), "shortDescription": {"text": code.meaning()}});
    let rules: Vec<_> = Code::ALL.iter().filter(is_used).map(rule).collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "promptplan", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": diagnostics.iter().map(sarif_result).collect::<Vec<_>>(),
        }],
    })
}

fn sarif_result(diagnostic: &Diagnostic) -> Json {
    let related = diagnostic.notes.iter().enumerate().map(|(id, note)| {
        json!({"id": id, "message": {"text": note.message}, "physicalLocation": sarif_location(&note.location)})
    });
    json!({
        "ruleId": diagnostic.code,
        "level": diagnostic.severity,
        "message": {"text": full_message(diagnostic)},
        "locations": [{"physicalLocation": sarif_location(&diagnostic.location)}],
        "relatedLocations": related.collect::<Vec<_>>(),
    })
}

fn sarif_location(at: &Location) -> Json {
    let parts: Vec<_> =
        at.file.split(['/', std::path::MAIN_SEPARATOR]).map(crate::runtime::percent::encode).collect();
    let uri = format!("{}{}", if at.file.starts_with('/') { "file://" } else { "" }, parts.join("/"));
    json!({
        "artifactLocation": {"uri": uri},
        "region": {"startLine": at.line, "startColumn": at.column, "endLine": at.end_line, "endColumn": at.end_column},
    })
}
