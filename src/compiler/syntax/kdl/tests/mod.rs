mod errors;
mod pathological;
mod recovery;
mod spans;
mod trees;

use super::{Document, Literal, Node, Scalar};
use crate::compiler::diagnostic::{Code, FileId, Span};

fn parse(text: &str) -> Document {
    super::parse(FileId(0), text)
}

fn underlined(text: &str, span: Span) -> &str {
    &text[span.start..span.end]
}

fn codes(document: &Document) -> Vec<Code> {
    document.diagnostics.iter().map(|diagnostic| diagnostic.code).collect()
}

/// The nodes on one line, with arguments before properties.
fn one_line(nodes: &[Node]) -> String {
    let value = |scalar: &Scalar| match &scalar.value {
        Literal::String(text) => format!("{:?}", text.as_str()),
        Literal::Int(value) => value.to_string(),
        Literal::Float(value) => format!("{value:?}"),
        Literal::Bool(value) => format!("#{value}"),
        Literal::Null => "#null".into(),
    };
    let node = |node: &Node| {
        let mut words = vec![node.name.as_str().to_owned()];
        words.extend(node.args.iter().map(value));
        words.extend(node.props.iter().map(|(key, scalar)| format!("{}={}", key.as_str(), value(scalar))));
        if !node.children.is_empty() {
            words.push(format!("{{ {} }}", one_line(&node.children)));
        }
        words.join(" ")
    };
    nodes.iter().map(node).collect::<Vec<_>>().join("; ")
}
