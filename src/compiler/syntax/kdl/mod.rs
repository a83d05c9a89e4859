//! KDL text to a tree of nodes with spans.
//!
//! The `kdl` crate builds the tree and decodes the strings, but it is safe only on tame, valid text: it
//! recurses on comments and on errors, and takes exponential time on nested slashdashes. So each
//! declaration is scanned first. The scan finds every mistake in linear time, and hands `kdl` an outline
//! of the valid declarations with those hazards blanked out.

mod bare;
mod body;
mod chars;
#[cfg(any(feature = "cli", fuzzing))]
mod format;
mod lexer;
mod mistake;
mod number;
mod quoted;
mod scan;
#[cfg(test)]
mod tests;
mod text;
#[cfg(any(feature = "cli", fuzzing))]
pub(crate) mod tokens;
mod tree;
mod wording;

use std::ops::Range;

use self::chars::indent_at;
#[cfg(any(feature = "cli", fuzzing))]
pub(crate) use self::format::format;
use self::mistake::{Fault, Mistake};
use self::scan::Declaration;
pub(crate) use self::text::Text;
use crate::compiler::diagnostic::{FileId, Problem, Span};

/// Problems reported for one file. One more says that the rest are not.
const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub nodes: Vec<Node>,
    /// In the order of the file.
    pub problems: Vec<Problem>,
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
    let mut reader = Reader { file, text, nodes: Vec::new(), faults: Vec::new(), unparsed: Vec::new() };
    let mut position = 0;
    while position < text.len() {
        let mut declaration = scan::declaration(text, position);
        declaration.halted |= reader.faults.len() + declaration.faults.len() > MAX_PROBLEMS;
        if declaration.halted {
            declaration.range.end = text.len();
        }
        position = declaration.range.end;
        reader.add(declaration);
    }
    reader.finish()
}

struct Reader<'a> {
    file: FileId,
    text: &'a str,
    nodes: Vec<Node>,
    faults: Vec<Fault>,
    unparsed: Vec<Range<usize>>,
}

impl Reader<'_> {
    fn add(&mut self, mut declaration: Declaration) {
        if declaration.is_spoilt() {
            // A faulty comment on a line of its own hides no names.
            if declaration.has_tokens || declaration.halted {
                let start = self.withdraw_head_of(&declaration).unwrap_or(declaration.range.start);
                self.leave_unparsed(start..declaration.range.end);
            }
        } else if !declaration.outline.is_empty() {
            match tree::node(self.file, self.text, &declaration) {
                Some(node) => self.nodes.push(node),
                None => {
                    self.faults.push(Mistake::Unreadable.at(declaration.range.clone()));
                    self.leave_unparsed(declaration.range);
                }
            }
        }
        self.faults.append(&mut declaration.faults);
    }

    /// A line that starts with `{`, `}` or `key=` is the tail of a declaration whose head was read as
    /// whole. Takes that head back, with any children it lost, and says where it starts.
    fn withdraw_head_of(&mut self, tail: &Declaration) -> Option<usize> {
        let fault = tail.faults.iter().find(|fault| fault.range.start == tail.range.start)?;
        let indent = indent_at(self.text, tail.range.start)?;
        let is_child = |start| indent_at(self.text, start).is_none_or(|own| own > indent);
        let start_of = |node: &Node| node.name.span().start;
        let mut first_child = None;
        match fault.mistake {
            Mistake::BlockWithoutNode => {}
            Mistake::SettingAsNode if indent > 0 => {}
            Mistake::StrayBrace => {
                while let Some(child) = self.nodes.pop_if(|node| is_child(start_of(node))) {
                    first_child = Some(start_of(&child));
                }
                first_child?;
            }
            _ => return None,
        }
        // The head may be broken in its own right, and then the node before it is innocent.
        let broken_head = self.unparsed.iter().map(|range| range.start).rfind(|&start| !is_child(start));
        let head = self.nodes.pop_if(|node| broken_head.is_none_or(|broken| broken < start_of(node)));
        head.as_ref().map(start_of).or(first_child)
    }

    fn leave_unparsed(&mut self, range: Range<usize>) {
        while self.unparsed.pop_if(|inner| inner.start >= range.start).is_some() {}
        self.unparsed.push(range);
    }

    fn finish(self) -> Document {
        let Self { file, text, nodes, mut faults, unparsed } = self;
        faults.sort_by_key(|fault| fault.range.start);
        faults.truncate(MAX_PROBLEMS + 1);
        if let Some(excess) = faults.get_mut(MAX_PROBLEMS) {
            *excess = Mistake::TooMany.at(excess.range.clone());
        }
        let problems = faults.into_iter().map(|fault| fault.into_problem(file, text)).collect();
        Document { nodes, problems, unparsed }
    }
}
