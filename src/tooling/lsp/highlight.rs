//! Semantic tokens. They need only the text, so they work in a file that does not compile.

use std::ops::Range;

use gen_lsp_types::{SemanticToken, SemanticTokens};

use super::lexer::{self, NameUsage, TagKind, TemplateTag, WordKind};
use super::outline::{KdlOutline, NodeRole, OutlineNode, ValueSlot};
use super::text_file::TextFile;
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::Shape;
use crate::compiler::syntax::tokens::{RawToken, TokenKind};

/// A semantic token type. The variants' names, in order, are the legend that the editor is sent.
#[derive(Clone, Copy, PartialEq, Eq, strum::VariantNames)]
#[strum(serialize_all = "camelCase")]
pub(super) enum TokenClass {
    Keyword,
    Variable,
    Parameter,
    Property,
    Function,
    Type,
    EnumMember,
    String,
    Number,
    Operator,
    Macro,
    Comment,
}

pub(super) type Highlights = Vec<(Range<usize>, TokenClass)>;

pub(super) fn of_template(text: &str) -> Highlights {
    lexer::tags(text).iter().flat_map(of_tag).collect()
}

fn of_tag(tag: &TemplateTag<'_>) -> Highlights {
    if tag.kind == TagKind::Comment {
        return vec![(tag.opener.start..tag.end, TokenClass::Comment)];
    }
    let words = tag.words.iter().enumerate().map(|(index, word)| {
        let class = match word.kind {
            WordKind::Number => TokenClass::Number,
            WordKind::String | WordKind::UnclosedString => TokenClass::String,
            WordKind::Punctuation => TokenClass::Operator,
            WordKind::Name => match tag.usage(index) {
                NameUsage::Keyword => TokenClass::Keyword,
                NameUsage::Target | NameUsage::Argument => TokenClass::Parameter,
                NameUsage::Field => TokenClass::Property,
                NameUsage::Filter | NameUsage::Test | NameUsage::Function => TokenClass::Function,
                NameUsage::Value => TokenClass::Variable,
            },
        };
        (word.range(), class)
    });
    let closer = tag.closer.clone().map(|closer| (closer, TokenClass::Macro));
    [(tag.opener.clone(), TokenClass::Macro)].into_iter().chain(words).chain(closer).collect()
}

pub(super) fn of_kdl(outline: &KdlOutline<'_>) -> Highlights {
    let mut highlights: Highlights =
        outline.comments.iter().map(|range| (range.clone(), TokenClass::Comment)).collect();
    for node in &outline.nodes {
        let is_keyword = node.kind().is_some_and(|kind| kind != ElementKind::Field);
        highlights
            .push((node.name.range(), if is_keyword { TokenClass::Keyword } else { TokenClass::Property }));
        for (entry, slot) in node.slots() {
            highlights.extend(entry.key.map(|key| (key.range(), TokenClass::Property)));
            highlights.extend(entry.value.map(|value| of_value(node, value, slot)).unwrap_or_default());
        }
    }
    highlights.retain(|(range, _)| !range.is_empty());
    highlights.sort_by_key(|(range, _)| range.start);
    highlights
}

/// Highlights a value. In a string, whatever is not highlighted as code is highlighted as a string.
fn of_value(node: &OutlineNode<'_>, value: RawToken<'_>, slot: Option<ValueSlot>) -> Highlights {
    if value.is_literal() {
        let class = if value.written.starts_with('#') { TokenClass::Keyword } else { TokenClass::Number };
        return vec![(value.range(), class)];
    }
    let text = value.text();
    let whole = |class| vec![(0..text.as_str().len(), class)];
    let setting = slot.and_then(|slot| slot.setting);
    let inside = match (slot.map_or(Shape::Any, |slot| slot.shape), node.role) {
        (Shape::Template, _) => of_template(text.as_str()),
        (Shape::Expression, _) => of_tag(&lexer::expression(text.as_str())),
        (Shape::Type, _) => {
            let class = |kind| if kind == WordKind::Name { TokenClass::Type } else { TokenClass::Operator };
            let words = lexer::expression(text.as_str()).words;
            words.iter().map(|word| (word.range(), class(word.kind))).collect()
        }
        (Shape::Name, _) if setting.is_some_and(|setting| setting.name == "tag") => Vec::new(),
        (Shape::Name, NodeRole::Node(ElementKind::Type | ElementKind::Enum)) => whole(TokenClass::Type),
        (Shape::Name, NodeRole::Node(ElementKind::Param | ElementKind::ToolParam | ElementKind::Each))
            if setting.is_none() =>
        {
            whole(TokenClass::Parameter)
        }
        (Shape::Name, _) => whole(TokenClass::Variable),
        (Shape::Word(_), _) => whole(TokenClass::EnumMember),
        (_, NodeRole::Node(ElementKind::Enum)) if value.kind == TokenKind::Word => {
            whole(TokenClass::EnumMember)
        }
        _ => Vec::new(),
    };
    let mut highlights = Vec::new();
    let mut covered = value.start;
    for (range, class) in inside.into_iter().filter(|(range, _)| !range.is_empty()) {
        let span = text.span_of(range);
        highlights.extend([(covered..span.start, TokenClass::String), (span.start..span.end, class)]);
        covered = span.end;
    }
    highlights.push((covered..value.end(), TokenClass::String));
    highlights
}

/// Encodes highlights for the protocol. Tokens are split at line ends, as not every editor accepts multiline tokens.
pub(super) fn encode(source: &TextFile, highlights: Highlights) -> SemanticTokens {
    let mut data = Vec::new();
    let mut last = gen_lsp_types::Position::default();
    for (range, class) in highlights {
        let mut offset = range.start;
        for line in source.slice(range).split(['\n', '\r']) {
            let columns = source.range(offset..offset + line.len());
            offset += line.len() + 1;
            if line.trim().is_empty() || columns.start < last {
                continue;
            }
            let from = if columns.start.line == last.line { last.character } else { 0 };
            data.push(SemanticToken {
                delta_line: columns.start.line - last.line,
                delta_start: columns.start.character - from,
                length: columns.end.character - columns.start.character,
                token_type: class as u32,
                token_modifiers_bitset: 0,
            });
            last = columns.start;
        }
    }
    SemanticTokens { result_id: None, data }
}
