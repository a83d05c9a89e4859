//! Writes a project for existing Jinja2 templates.
//!
//! `uses` finds what the templates do with each value, `types` makes types of that, and `kdl` writes them. The compiler
//! then judges the draft: where it objects, a type is loosened or an input is marked for review, and it judges again.

mod kdl;
mod types;
mod uses;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use self::uses::Uses;
use crate::compiler::diagnostic::Code;
use crate::compiler::load::Project;
use crate::compiler::template::Syntax;
use crate::compiler::{FixturePolicy, ParsedFiles, analyse};
use crate::disk;

/// The trust level of an input that a template prints with no frame.
pub(crate) const UNREVIEWED: &str = "unreviewed";

pub(crate) struct ImportedProject {
    pub kdl: String,
    /// The inputs on whose trust the author must decide.
    pub unreviewed: BTreeSet<String>,
    /// The required inputs that the sample lacks.
    pub unsampled: Vec<String>,
}

/// A template's path and the folder that its includes start from, relative to the project's.
struct ImportedTemplate {
    path: String,
    include_root: Option<String>,
}

/// The project to write at `path`. All paths have their links resolved.
pub(crate) fn import(
    path: &Path,
    templates: &[PathBuf],
    syntax: Syntax,
    sample: Option<&Json>,
) -> Result<ImportedProject, String> {
    let folder = path.parent().unwrap_or(path);
    let mut uses = Uses::new(syntax);
    let add = |template: &PathBuf| {
        let relative = |path: &Path| Some(disk::display_path(path.strip_prefix(folder).ok()?));
        let outside = || {
            format!(
                "`{}` is outside the project's folder; name a file above it with `-o`",
                template.display()
            )
        };
        let path = relative(template).ok_or_else(outside)?;
        let root = uses.add_template(template, folder)?;
        let include_root = root.filter(|root| Some(*root) != template.parent()).and_then(relative);
        Ok(ImportedTemplate { path, include_root })
    };
    let templates = templates.iter().map(add).collect::<Result<Vec<_>, String>>()?;

    let mut unreviewed = BTreeSet::new();
    // Each round loosens a type or marks an input, and neither is ever undone.
    loop {
        let types = types::infer(&mut uses, sample);
        let kdl = kdl::write(&templates, syntax, &types, &unreviewed);
        let mut project = Project::open(path, [(path.to_owned(), kdl.as_str().into())].into());
        let found =
            analyse(&mut project, &mut ParsedFiles::default(), None, FixturePolicy::Optional).diagnostics;
        let mut objections = Vec::new();
        let mut has_changed = false;
        for error in found.iter().filter(|diagnostic| diagnostic.is_error()) {
            match (error.code, error.notes.first(), project.files.get(error.span.file.0)) {
                // The first note is at the input's name.
                (Code::Unframed, Some((input, _)), _) => {
                    has_changed |= kdl
                        .get(input.start..input.end)
                        .is_some_and(|name| unreviewed.insert(name.trim_matches('"').to_owned()));
                }
                (
                    Code::Optional
                    | Code::TypeMismatch
                    | Code::Unprintable
                    | Code::UnknownField
                    | Code::Unsupported,
                    _,
                    Some(file),
                ) => {
                    objections.extend(uses.loosening(
                        &file.real,
                        error.span.start..error.span.end,
                        error.code,
                    ));
                }
                _ => {}
            }
        }
        if objections.is_empty() && !has_changed {
            let required = types.inputs.into_iter().filter(|(_, ty)| !ty.is_optional()).map(|(name, _)| name);
            let unsampled =
                required.filter(|name| sample.is_some_and(|sample| sample.get(name).is_none())).collect();
            return Ok(ImportedProject { kdl, unreviewed, unsampled });
        }
        objections.into_iter().for_each(|loosening| uses.loosen(loosening));
    }
}
