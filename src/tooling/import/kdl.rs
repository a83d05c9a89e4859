//! Writes the imported project.

use std::collections::{BTreeSet, HashSet};

use super::types::InferredTypes;
use super::{ImportedTemplate, UNREVIEWED};
use crate::compiler::syntax::tokens::to_kdl_string;
use crate::compiler::template::Syntax;

const DECISION: &str = "\
// To decide: the templates print the inputs of this level with no frame around them. They are guarded as a stranger's
// text is. For each one, state who writes it, with `trust=operator`, `user` or `model`; or else remove its `trust`, and
// put a tag around it in the template. Then delete this level.
";

pub(super) fn write(
    templates: &[ImportedTemplate],
    syntax: Syntax,
    types: &InferredTypes,
    unreviewed: &BTreeSet<String>,
) -> String {
    let mut paragraphs = Vec::new();
    for (name, fields) in &types.records {
        let fields: String =
            fields.iter().map(|(field, ty)| format!("    {} {ty}\n", to_kdl_string(field))).collect();
        paragraphs.push(format!("type {name} {{\n{fields}}}\n"));
    }
    let inputs = |is_unreviewed: bool, setting: &str| -> String {
        let inputs = types.inputs.iter().filter(|(name, _)| unreviewed.contains(name) == is_unreviewed);
        inputs.map(|(name, ty)| format!("input {} {ty}{setting}\n", to_kdl_string(name))).collect()
    };
    paragraphs.push(inputs(false, ""));
    if !unreviewed.is_empty() {
        let inputs = inputs(true, &format!(" trust={UNREVIEWED}"));
        paragraphs.push(format!("{DECISION}trust {UNREVIEWED} below=untrusted framed=#false\n{inputs}"));
    }
    let mut names = HashSet::new();
    for template in templates {
        let name = unused_name(&block_name(&template.path), |name| names.contains(name));
        paragraphs.push(block_and_prompt(&to_kdl_string(&name), template, syntax));
        names.insert(name);
    }
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs.join("\n")
}

fn block_and_prompt(name: &str, template: &ImportedTemplate, syntax: Syntax) -> String {
    let quoted = |path: &str| serde_json::Value::from(path).to_string();
    let mut block = format!("block {name} template={} dialect=jinja2", quoted(&template.path));
    if let Some(root) = &template.include_root {
        // The setting is relative to this file.
        block += &format!(" include-root={}", quoted(if root.is_empty() { "." } else { root }));
    }
    let options = [
        (syntax.trim_blocks, " trim-blocks"),
        (syntax.lstrip_blocks, " lstrip-blocks"),
        (syntax.keep_trailing_newline, " keep-trailing-newline"),
    ];
    let options: String = options.iter().filter(|(is_on, _)| *is_on).map(|(_, option)| *option).collect();
    if !options.is_empty() {
        block += &format!(" {{ whitespace{options} }}");
    }
    format!("{block}\nprompt {name} {{ user {{ use {name} }} }}\n")
}

/// The file's name up to its first dot, as a word.
fn block_name(path: &str) -> String {
    let stem = path.rsplit('/').next().and_then(|file| file.split('.').find(|part| !part.is_empty()));
    let word = stem.unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if word.starts_with(char::is_alphabetic) { word } else { format!("template_{word}") }
}

pub(super) fn unused_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{stem}{number}"));
    [stem.to_owned()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}
