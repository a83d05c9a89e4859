//! Parses KDL text into a tree of nodes with spans.
//!
//! The `kdl` crate builds the tree and decodes the strings, but is safe only on simple, valid text: it
//! recurses on comments and on errors, and takes exponential time on nested slashdashes. So each
//! declaration is scanned first. The scan finds every syntax error in linear time, and hands `kdl` a
//! sanitized copy of each valid declaration, with those hazards blanked out.

mod bare;
mod chars;
mod error;
mod format;
mod lexer;
mod messages;
mod number;
mod quoted;
mod scan;
mod string_body;
#[cfg(test)]
mod tests;
mod text;
pub(crate) mod tokens;
mod tree;

use std::ops::Range;

use self::chars::indent_at;
use self::error::{SyntaxError, SyntaxErrorKind};
pub(crate) use self::format::format;
use self::scan::ScannedDeclaration;
pub(crate) use self::text::Text;
use crate::compiler::diagnostic::{FileId, RawDiagnostic, Span};

/// The limit on errors reported for one file. One further error says that the rest are hidden.
const MAX_ERRORS: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub nodes: Vec<Node>,
    /// In the order of the file.
    pub diagnostics: Vec<RawDiagnostic>,
    /// The declarations that were too broken to be in `nodes`, in the order of the file.
    pub unparsed: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: Text,
    pub args: Vec<Scalar>,
    /// As written, duplicates included.
    pub props: Vec<(Text, Scalar)>,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub value: Literal,
    /// The value alone, without `key=`.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Literal {
    String(Text),
    Int(i128),
    Float(f64),
    Bool(bool),
    Null,
}

/// Parses a file whose BOM is dropped and whose CRLFs are LFs.
pub(crate) fn parse(file: FileId, text: &str) -> Document {
    let mut builder =
        DocumentBuilder { file, text, nodes: Vec::new(), errors: Vec::new(), unparsed: Vec::new() };
    let mut position = 0;
    while position < text.len() {
        let mut declaration = scan::declaration(text, position);
        declaration.halted |= builder.errors.len() + declaration.errors.len() > MAX_ERRORS;
        if declaration.halted {
            declaration.range.end = text.len();
        }
        position = declaration.range.end;
        builder.add(declaration);
    }
    builder.finish()
}

struct DocumentBuilder<'a> {
    file: FileId,
    text: &'a str,
    nodes: Vec<Node>,
    errors: Vec<SyntaxError>,
    unparsed: Vec<Range<usize>>,
}

impl DocumentBuilder<'_> {
    fn add(&mut self, mut declaration: ScannedDeclaration) {
        if declaration.is_broken() {
            // A broken comment on a line of its own hides no names.
            if declaration.has_tokens || declaration.halted {
                let start = self.retract_head_of(&declaration).unwrap_or(declaration.range.start);
                self.leave_unparsed(start..declaration.range.end);
            }
        } else if !declaration.sanitized.is_empty() {
            match tree::node(self.file, self.text, &declaration) {
                Some(node) => self.nodes.push(node),
                None => {
                    self.errors.push(SyntaxErrorKind::Unreadable.at(declaration.range.clone()));
                    self.leave_unparsed(declaration.range);
                }
            }
        }
        self.errors.append(&mut declaration.errors);
    }

    /// Retracts the declaration that `tail` continues, with any children mistaken for declarations, and returns
    /// its start. A line that starts with `{`, `}` or `key=` is such a tail, whose head was parsed as complete.
    fn retract_head_of(&mut self, tail: &ScannedDeclaration) -> Option<usize> {
        let error = tail.errors.iter().find(|error| error.range.start == tail.range.start)?;
        let indent = indent_at(self.text, tail.range.start)?;
        let is_child = |start| indent_at(self.text, start).is_none_or(|width| width > indent);
        let start_of = |node: &Node| node.name.span().start;
        let mut first_child = None;
        match error.kind {
            SyntaxErrorKind::BlockWithoutNode => {}
            SyntaxErrorKind::SettingAsNode if indent > 0 => {}
            SyntaxErrorKind::StrayBrace => {
                while let Some(child) = self.nodes.pop_if(|node| is_child(start_of(node))) {
                    first_child = Some(start_of(&child));
                }
                first_child?;
            }
            _ => return None,
        }
        // The head may itself be unparsed, and then the node before it is unrelated and must stay.
        let broken_head = self.unparsed.iter().map(|range| range.start).rfind(|&start| !is_child(start));
        let head = self.nodes.pop_if(|node| broken_head.is_none_or(|broken| broken < start_of(node)));
        head.as_ref().map(start_of).or(first_child)
    }

    fn leave_unparsed(&mut self, range: Range<usize>) {
        while self.unparsed.pop_if(|inner| inner.start >= range.start).is_some() {}
        self.unparsed.push(range);
    }

    fn finish(self) -> Document {
        let Self { file, text, nodes, mut errors, unparsed } = self;
        errors.sort_by_key(|error| error.range.start);
        errors.truncate(MAX_ERRORS + 1);
        if let Some(excess) = errors.get_mut(MAX_ERRORS) {
            *excess = SyntaxErrorKind::TooMany.at(excess.range.clone());
        }
        let diagnostics = errors.into_iter().map(|error| error.into_diagnostic(file, text)).collect();
        Document { nodes, diagnostics, unparsed }
    }
}
