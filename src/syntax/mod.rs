//! From text to declarations with spans. It knows the shape of each node, and nothing of types or disks.

mod decode;
mod element;
mod kdl;
pub(crate) mod nodes;
pub(crate) mod settings;

use std::collections::HashSet;

pub(crate) use element::Element;
pub(crate) use kdl::{Literal, Node, Scalar, Text};
pub(crate) use nodes::Kind;

use crate::diagnostic::{FileId, Problem};

/// What a project's files declare.
#[derive(Default)]
pub(crate) struct Declarations {
    pub elements: Vec<Element>,
    pub problems: Vec<Problem>,
    /// The words in text that could not be read as a declaration.
    lost_words: HashSet<String>,
    pub files_are_missing: bool,
}

impl Declarations {
    /// Adds a file's declarations, and returns the paths that it imports.
    pub fn add_file(&mut self, file: FileId, text: &str) -> Vec<Text> {
        let document = kdl::parse(file, text);
        self.problems.extend(document.problems);
        for lost in document.unparsed.into_iter().filter_map(|range| text.get(range)) {
            self.files_are_missing |= lost.trim_start().starts_with("import");
            // A declaration's name is the second word of its line.
            let words = lost.lines().flat_map(|line| line.split(';')).filter_map(|line| {
                line.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
                    .filter(|w| !w.is_empty())
                    .nth(1)
            });
            self.lost_words.extend(words.map(str::to_owned));
        }
        let mut imports = Vec::new();
        for node in document.nodes {
            let name = node.args.first().and_then(Scalar::text).map(|name| name.as_str().to_owned());
            match decode::declaration(node, &mut self.problems) {
                Some(import) if import.kind == Kind::Import => imports.extend(import.words().cloned()),
                Some(element) => self.elements.push(element),
                None => self.lost_words.extend(name),
            }
        }
        imports
    }

    pub fn is_whole(&self) -> bool {
        self.problems.is_empty() && !self.files_are_missing
    }

    /// Whether `name` may be declared somewhere that an earlier error kept us from reading.
    pub fn may_be_lost(&self, name: &str) -> bool {
        self.files_are_missing || self.lost_words.contains(name)
    }
}
