//! Has the `kdl` crate parse an outline, and ties what it finds back to the file.

use std::ops::Range;

use kdl::{KdlDocument, KdlEntry, KdlIdentifier, KdlNode, KdlValue};

use super::body::Body;
use super::chars::{after, is_reserved, leading};
use super::number::{self, Number};
use super::scan::Declaration;
use super::text::{Origins, Text};
use super::{Literal, Node, Scalar};
use crate::compiler::diagnostic::{FileId, Span};

pub(super) fn node(file: FileId, text: &str, declaration: &Declaration) -> Option<Node> {
    let document = KdlDocument::parse_v2(&declaration.outline).ok()?;
    Builder { file, text, offset: declaration.range.start }.node(document.nodes().first()?)
}

struct Builder<'a> {
    file: FileId,
    text: &'a str,
    /// Where the outline starts in the file.
    offset: usize,
}

impl Builder<'_> {
    fn node(&self, node: &KdlNode) -> Option<Node> {
        let (mut args, mut props) = (Vec::new(), Vec::new());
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
            // The outline has `0` in place of every number.
            KdlValue::Integer(_) => {
                let word = leading(after(self.text, range.start), |c| !c.is_whitespace() && !is_reserved(c));
                range.end = range.start + word.len();
                let (Number::Fits(value) | Number::OutOfRange(value)) = number::read(word)?;
                value
            }
        };
        Some(Scalar { value, span: Span::new(self.file, range) })
    }

    fn string(&self, value: &str, literal: Range<usize>) -> Text {
        let origins = Body::of(self.text, &literal)
            .map_or_else(|| Origins::verbatim(literal.clone()), |body| body.origins());
        Text::new(value.into(), Span::new(self.file, literal), origins)
    }
}
