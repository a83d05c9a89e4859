//! Source locations for a plan. They are kept outside the plan, which must not change when a line moves.

use std::collections::HashMap;
use std::sync::Arc;

use super::Checker;
use crate::compiler::diagnostic::{FileId, Location, Span};
use crate::plan::{NodeId, TemplateId};

/// The span of each piece, for each template of one node.
pub(super) type PieceSpans = Vec<(TemplateId, Vec<Span>)>;

#[derive(Default)]
pub(crate) struct DebugInfo {
    /// The display name and the text of each file, indexed by `FileId`.
    pub files: Vec<(String, Arc<str>)>,
    /// Indexed by `NodeId`. Nodes share templates, so piece spans are stored per node.
    pub(super) nodes: Vec<(Span, PieceSpans)>,
    /// The file behind each `template=` and `include`, by the span of its path.
    pub(super) named_files: HashMap<Span, FileId>,
}

impl DebugInfo {
    /// The name of a block, a group or a tool where it is declared, or the keyword of any other node.
    pub fn node(&self, node: NodeId) -> Option<Location> {
        self.locate(self.node_span(node)?)
    }

    pub fn node_span(&self, node: NodeId) -> Option<Span> {
        Some(self.nodes.get(node.0)?.0)
    }

    /// The text of the file whose path is written at `path`.
    pub fn file_named_at(&self, path: Span) -> Option<&str> {
        Some(&self.files.get(self.named_files.get(&path)?.0)?.1)
    }

    /// The location of one piece of a template of `node`, which may be in an included file.
    /// Text that a frame adds, such as `</tag>`, is located at the frame's setting.
    pub fn piece(&self, node: NodeId, template: TemplateId, piece: usize) -> Option<Location> {
        let (_, pieces) = self.nodes.get(node.0)?.1.iter().find(|(id, _)| *id == template)?;
        self.locate(*pieces.get(piece)?)
    }

    pub fn locate(&self, span: Span) -> Option<Location> {
        let (name, text) = self.files.get(span.file.0)?;
        Some(Location::new(name.clone(), text.clone(), span))
    }
}

impl Checker<'_> {
    /// Runs `check` for child nodes, so that they do not claim the pending piece spans of their parent.
    pub(super) fn with_own_pieces<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.pass.pieces);
        let result = check(self);
        self.pass.pieces = outer;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::{Node, Piece};

    const MAIN: &str = r#"input who string trust=operator
input talk messages
block first text="Same."
block second text="Same."
block mixed tag=note text="é {{ who }}{% include 'part.j2' %}"
block plain file="plain.md"
group all header="ALL" { use first second mixed plain }
prompt p {
    system { use all }
    history talk { accept first }
}"#;

    #[test]
    fn each_piece_is_placed_where_its_own_node_wrote_it() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("main.kdl", MAIN), ("part.j2", "a\n{{ who }}"), ("plain.md", "Plain.")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let compiled = crate::compiler::compile(folder.path());
        let plan = compiled.plan.unwrap();
        let debug_info = compiled.debug_info;
        let show = |at: Option<Location>| {
            format!("{:?}", at.unwrap()).rsplit(['/', '\\']).next().unwrap().to_owned()
        };

        let mut lines = Vec::new();
        for (node, id) in plan.nodes.iter().zip((0..).map(NodeId)) {
            let templates = match node {
                Node::Section(section) => section.templates().collect(),
                Node::History(history) => vec![history.messages],
                _ => Vec::new(),
            };
            let mut line = show(debug_info.node(id));
            for template in templates {
                for (index, piece) in plan.templates[template.0].pieces.iter().enumerate() {
                    let text = match piece {
                        Piece::Text(text) => text.trim(),
                        Piece::Print(print) => &print.source,
                    };
                    line += &format!(" | {text} {}", show(debug_info.piece(id, template, index)));
                }
            }
            lines.push(line.replace("main.kdl:", ""));
        }
        let mixed =
            "5:7 | <note 5:17 | > 5:17 | </note> 5:17 | é 5:28 | who 5:33 | a part.j2:1:1 | who part.j2:2:4";
        let expected = [
            "3:7 | Same. 3:19",
            "4:7 | Same. 4:20",
            mixed,
            "6:7 | Plain. plain.md:1:1",
            "7:7 | [ 7:18 | ALL 7:19 | ] 7:18",
            "9:5",
            "3:7 | Same. 3:19",
            "10:5 | talk 10:13",
        ];
        assert_eq!(lines, expected);
    }
}
