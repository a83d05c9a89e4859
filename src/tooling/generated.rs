//! The files that are generated from the code. `UPDATE=1 cargo test` rewrites them.

use std::fmt::Write;
use std::path::Path;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value as Json, json};

use crate::compiler::check::signatures::{FILTERS, METHODS, Signature, TESTS};
use crate::compiler::diagnostic::{Code, DiagnosticList};
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::nodes::{BODY, DECLARATIONS, SECTION};
use crate::compiler::syntax::settings::{Setting, Shape};
use crate::plan::PlanFile;
use crate::runtime::assembly::Assembly;

/// Fails unless the file at `path`, relative to the crate's root, contains `content`.
pub(super) fn assert_current(path: &str, content: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, content).unwrap();
    }
    let found = std::fs::read_to_string(&file).unwrap_or_default().replace("\r\n", "\n");
    assert!(found == content, "`{path}` is out of date; run `UPDATE=1 cargo test`");
}

fn pretty_json(json: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(json).unwrap() + "\n"
}

fn schema<T: JsonSchema>() -> String {
    pretty_json(&SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>())
}

#[test]
fn schemas_are_current() {
    assert_current("schema/plan.schema.json", &schema::<PlanFile<'_>>());
    assert_current("schema/assembly.schema.json", &schema::<Assembly>());
    assert_current("schema/diagnostics.schema.json", &schema::<DiagnosticList<'_>>());
    assert_current("schema/language.json", &pretty_json(&language()));
}

#[test]
fn the_reference_is_current() {
    assert_current("docs/reference.md", &reference());
    assert_current("docs/diagnostics.md", &diagnostics());
}

fn shape_text(shape: Shape) -> String {
    let words = |words: &[&str]| words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>();
    match shape {
        Shape::Word(choices) => words(choices).join(", "),
        Shape::Duration(choices) => [vec!["duration".to_owned()], words(choices)].concat().join(", "),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// The table of nodes, for editors and other tools.
fn language() -> Json {
    let setting = |setting: &Setting| json!({"name": setting.name, "value": shape_text(setting.shape), "about": setting.about});
    let id = |kind: &ElementKind| format!("{kind:?}");
    let node = |kind: &ElementKind| {
        let spec = kind.spec();
        let settings: Vec<_> = spec.settings().map(setting).collect();
        let children: Vec<_> = spec.children.iter().map(id).collect();
        json!({"name": spec.name, "usage": spec.usage(), "about": spec.about, "settings": settings, "children": children})
    };
    let nodes: serde_json::Map<_, _> = ElementKind::ALL.iter().map(|kind| (id(kind), node(kind))).collect();
    json!({"declarations": DECLARATIONS.iter().map(id).collect::<Vec<_>>(), "nodes": nodes})
}

const NOTICE: &str = "<!-- Generated from the code by `UPDATE=1 cargo test`. -->";

fn escape_cell(text: &str) -> String {
    text.replace('|', "\\|")
}

fn settings_table(settings: &[&Setting]) -> String {
    let row = |setting: &&Setting| {
        format!("| `{}` | {} | {} |\n", setting.name, shape_text(setting.shape), escape_cell(setting.about))
    };
    let rows: String = settings.iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| setting | value | meaning |\n|---|---|---|\n{rows}") }
}

fn reference() -> String {
    let mut out = format!(
        "{NOTICE}\n# Reference\n\nEvery node, setting, filter and test. [The language](language.md) explains how they fit together.\n\n"
    );
    out += "## Nodes\n\nA setting is written `key=value`, or as a child node `key value`. Every declaration also takes `about`, a note for\npeople that never reaches a prompt.\n";
    for kind in ElementKind::ALL {
        let spec = kind.spec();
        let parents = ElementKind::ALL.iter().filter(|parent| parent.spec().children.contains(kind));
        let parents: Vec<_> = parents.map(|parent| format!("`{}`", parent.spec().name)).collect();
        let location = match kind {
            _ if DECLARATIONS.contains(kind) => String::new(),
            ElementKind::Field => " In `type`.".to_owned(),
            _ => format!(" In {}.", parents.join(", ")),
        };
        let shared = match [BODY, SECTION].map(|group| spec.settings.contains(&group)) {
            [true, _] => " It takes the [body](#body-settings) and [section](#section-settings) settings.",
            [false, true] => " It takes the [section settings](#section-settings).",
            [false, false] => "",
        };
        let own_groups = spec.settings.iter().filter(|group| ![BODY, SECTION].contains(group));
        let own: Vec<_> =
            own_groups.flat_map(|group| group.iter().copied()).filter(|s| s.name != "about").collect();
        write!(out, "\n### `{}`\n\n{}{location}{shared}\n{}", spec.usage(), spec.about, settings_table(&own))
            .unwrap();
    }
    write!(out, "\n## Body settings\n\nFor blocks and messages.\n{}", settings_table(BODY)).unwrap();
    write!(out, "\n## Section settings\n\nFor blocks, groups and messages. With `each`, they hold for each repetition.\n{}", settings_table(SECTION)).unwrap();
    for (title, noun, table) in
        [("Filters", "filter", FILTERS), ("Tests", "test", TESTS), ("Methods", "method", METHODS)]
    {
        let rows: String = table.iter().map(filter_row).collect();
        write!(out, "\n## {title}\n\n| {noun} | type | meaning |\n|---|---|---|\n{rows}").unwrap();
    }
    out
}

fn filter_row(filter: &Signature) -> String {
    let aliases: String = filter.names.iter().skip(1).map(|alias| format!(", `{alias}`")).collect();
    format!("| `{}`{aliases} | {} | {} |\n", filter.usage(), filter.signatures(), escape_cell(filter.about))
}

fn diagnostics() -> String {
    let row = |code: &Code| {
        let severity = format!("{:?}", code.severity()).to_lowercase();
        format!("| `{}` | {severity} | {} |\n", code.name(), code.meaning())
    };
    format!(
        "{NOTICE}\n# Diagnostics\n\nCodes are stable; wording may change. A warning is silenced by `allow CODE reason=\"…\"` in the declaration\nthat it is about, or in one that uses it. `check --deny-warnings` fails on the rest.\n\n| code | severity | meaning |\n|---|---|---|\n{}",
        Code::ALL.iter().map(row).collect::<String>()
    )
}
