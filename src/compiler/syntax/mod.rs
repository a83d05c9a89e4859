//! Parses KDL text into declarations with spans. Checks the shape of each node, but no types, and reads no file.

mod decode;
mod element;
mod kdl;
pub(crate) mod nodes;
pub(crate) mod settings;

use std::collections::HashSet;
use std::sync::Arc;

pub(crate) use decode::find_kind;
pub(crate) use element::Element;
#[cfg(fuzzing)]
pub(crate) use kdl::parse;
pub(crate) use kdl::{Literal, Node, Scalar, Text, format, tokens};
pub(crate) use nodes::ElementKind;

use crate::compiler::diagnostic::{FileId, RawDiagnostic};

/// The top-level elements of one or more files, with their syntax errors.
#[derive(Default)]
pub(crate) struct Declarations {
    pub elements: Vec<Arc<Element>>,
    pub diagnostics: Vec<RawDiagnostic>,
    /// The paths of one file's `import` declarations, which `add` leaves behind.
    pub imports: Vec<Text>,
    /// The likely names of the declarations that failed to parse.
    unparsed_names: HashSet<String>,
    pub files_are_missing: bool,
}

impl Declarations {
    /// Every element in pre-order, each with a description for messages, such as "param `a` of block `b`".
    pub fn walk(&self) -> impl Iterator<Item = (String, &Element)> {
        let name = |element: &Element| match element.kind {
            ElementKind::Field => format!("field `{}`", element.keyword.as_str()),
            _ if element.args.is_empty() => format!("`{}`", element.keyword.as_str()),
            _ => format!("{} `{}`", element.keyword.as_str(), element.name().as_str()),
        };
        let mut pending: Vec<_> =
            self.elements.iter().map(|element| (name(element), &**element)).rev().collect();
        std::iter::from_fn(move || {
            let (outer, element) = pending.pop()?;
            let children = element.children.iter().rev();
            pending.extend(children.map(|child| (format!("{} of {outer}", name(child)), child)));
            Some((outer, element))
        })
    }

    pub fn of_file(file: FileId, text: &str) -> Declarations {
        let document = kdl::parse(file, text);
        let mut found = Declarations { diagnostics: document.diagnostics, ..Declarations::default() };
        for broken in document.unparsed.into_iter().filter_map(|range| text.get(range)) {
            found.files_are_missing |= broken.trim_start().starts_with("import");
            // A declaration's name is the second word of its line.
            let names = broken.lines().flat_map(|line| line.split(';')).filter_map(|line| {
                let words = line.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
                words.filter(|word| !word.is_empty()).nth(1)
            });
            found.unparsed_names.extend(names.map(str::to_owned));
        }
        for node in document.nodes {
            let name = node.args.first().and_then(Scalar::text).map(|name| name.as_str().to_owned());
            match decode::declaration(node, &mut found.diagnostics) {
                Some(import) if import.kind == ElementKind::Import => {
                    found.imports.extend(import.words().cloned())
                }
                Some(element) => found.elements.push(Arc::new(element)),
                None => found.unparsed_names.extend(name),
            }
        }
        found
    }

    pub fn add(&mut self, file: &Declarations) {
        self.elements.extend_from_slice(&file.elements);
        self.diagnostics.extend_from_slice(&file.diagnostics);
        self.unparsed_names.extend(file.unparsed_names.iter().cloned());
        self.files_are_missing |= file.files_are_missing;
    }

    pub fn is_complete(&self) -> bool {
        self.diagnostics.is_empty() && !self.files_are_missing
    }

    /// Whether `name` may be declared in text that an earlier error kept us from parsing.
    pub fn may_be_unparsed(&self, name: &str) -> bool {
        self.files_are_missing || self.unparsed_names.contains(name)
    }
}
