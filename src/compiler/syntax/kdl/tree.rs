//! Parses a sanitized declaration with the `kdl` crate, and maps the result's spans back to the file.

use std::ops::Range;

use kdl::{KdlDocument, KdlEntry, KdlIdentifier, KdlNode, KdlValue};

use super::chars::{after, is_reserved, leading};
use super::number::{self, ParsedNumber};
use super::scan::ScannedDeclaration;
use super::string_body::StringBody;
use super::text::{SourceMap, Text};
use super::{Literal, Node, Scalar};
use crate::compiler::diagnostic::{FileId, Span};

pub(super) fn node(file: FileId, text: &str, declaration: &ScannedDeclaration) -> Option<Node> {
    let document = KdlDocument::parse_v2(&declaration.sanitized).ok()?;
    TreeBuilder { file, text, offset: declaration.range.start }.node(document.nodes().first()?)
}

struct TreeBuilder<'a> {
    file: FileId,
    text: &'a str,
    /// The offset of the sanitized text in the file.
    offset: usize,
}

impl TreeBuilder<'_> {
    fn node(&self, node: &KdlNode) -> Option<Node> {
        let mut args = Vec::new();
        let mut props = Vec::new();
        for entry in node.entries() {
            let value = self.scalar(entry)?;
            match entry.name() {
                Some(key) => props.push((self.name(key), value)),
                None => args.push(value),
            }
        }
        let children = node.iter_children().map(|child| self.node(child)).collect::<Option<_>>()?;
        Some(Node { name: self.name(node.name()), args, props, children })
    }

    fn name(&self, name: &KdlIdentifier) -> Text {
        let start = self.offset + name.span().offset();
        self.string(name.value(), start..start + name.span().len())
    }

    fn scalar(&self, entry: &KdlEntry) -> Option<Scalar> {
        // An entry's span includes `key=`, so the value is measured back from its end.
        let end = self.offset + entry.span().offset() + entry.span().len();
        let mut range = end.checked_sub(entry.format()?.value_repr.len())?..end;
        let value = match entry.value() {
            KdlValue::String(value) => Literal::String(self.string(value, range.clone())),
            KdlValue::Bool(value) => Literal::Bool(*value),
            KdlValue::Null => Literal::Null,
            KdlValue::Float(value) => Literal::Float(*value),
            // The sanitized text has `0` in place of every number.
            KdlValue::Integer(_) => {
                let word = leading(after(self.text, range.start), |c| !c.is_whitespace() && !is_reserved(c));
                range.end = range.start + word.len();
                let (ParsedNumber::Fits(value) | ParsedNumber::OutOfRange(value)) = number::read(word)?;
                value
            }
        };
        Some(Scalar { value, span: Span::new(self.file, range) })
    }

    fn string(&self, value: &str, literal: Range<usize>) -> Text {
        let source_map = StringBody::of_literal(self.text, &literal)
            .map_or_else(|| SourceMap::verbatim(literal.clone()), |body| body.source_map());
        Text::new(value.into(), Span::new(self.file, literal), source_map)
    }
}
