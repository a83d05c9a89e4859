//! From text to declarations with spans. It knows the shape of each node, and nothing of types or disks.

mod decode;
mod element;
mod kdl;
pub(crate) mod nodes;
pub(crate) mod settings;

use std::collections::HashSet;
use std::sync::Arc;

pub(crate) use element::Element;
#[cfg(any(feature = "cli", fuzzing))]
pub(crate) use kdl::format;
#[cfg(fuzzing)]
pub(crate) use kdl::parse;
pub(crate) use kdl::tokens;
pub(crate) use kdl::{Literal, Node, Scalar, Text};
pub(crate) use nodes::Kind;

use crate::compiler::diagnostic::{FileId, Problem};

/// What a project's files declare.
#[derive(Default)]
pub(crate) struct Declarations {
    pub elements: Vec<Arc<Element>>,
    pub problems: Vec<Problem>,
    /// The paths that they import.
    pub imports: Vec<Text>,
    /// The words in text that could not be read as a declaration.
    lost_words: HashSet<String>,
    pub files_are_missing: bool,
}

impl Declarations {
    /// Every declaration and every node inside one, each with the words to name it by.
    pub fn walk(&self) -> impl Iterator<Item = (String, &Element)> {
        let name = |element: &Element| match element.kind {
            Kind::Field => format!("field `{}`", element.keyword.as_str()),
            _ if element.args.is_empty() => format!("`{}`", element.keyword.as_str()),
            _ => format!("{} `{}`", element.keyword.as_str(), element.name().as_str()),
        };
        let mut pending: Vec<_> =
            self.elements.iter().map(|element| (name(element), &**element)).rev().collect();
        std::iter::from_fn(move || {
            let (outer, element) = pending.pop()?;
            pending.extend(
                element.children.iter().rev().map(|child| (format!("{} of {outer}", name(child)), child)),
            );
            Some((outer, element))
        })
    }

    pub fn of_file(file: FileId, text: &str) -> Declarations {
        let document = kdl::parse(file, text);
        let mut found = Declarations { problems: document.problems, ..Declarations::default() };
        for lost in document.unparsed.into_iter().filter_map(|range| text.get(range)) {
            found.files_are_missing |= lost.trim_start().starts_with("import");
            // A declaration's name is the second word of its line.
            let words = lost.lines().flat_map(|line| line.split(';')).filter_map(|line| {
                line.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
                    .filter(|w| !w.is_empty())
                    .nth(1)
            });
            found.lost_words.extend(words.map(str::to_owned));
        }
        for node in document.nodes {
            let name = node.args.first().and_then(Scalar::text).map(|name| name.as_str().to_owned());
            match decode::declaration(node, &mut found.problems) {
                Some(import) if import.kind == Kind::Import => found.imports.extend(import.words().cloned()),
                Some(element) => found.elements.push(Arc::new(element)),
                None => found.lost_words.extend(name),
            }
        }
        found
    }

    pub fn add(&mut self, file: &Declarations) {
        self.elements.extend_from_slice(&file.elements);
        self.problems.extend_from_slice(&file.problems);
        self.imports.extend_from_slice(&file.imports);
        self.lost_words.extend(file.lost_words.iter().cloned());
        self.files_are_missing |= file.files_are_missing;
    }

    pub fn is_whole(&self) -> bool {
        self.problems.is_empty() && !self.files_are_missing
    }

    /// Whether `name` may be declared somewhere that an earlier error kept us from reading.
    pub fn may_be_lost(&self, name: &str) -> bool {
        self.files_are_missing || self.lost_words.contains(name)
    }
}
