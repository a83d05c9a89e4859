//! Semantic tokens. They need only the text, so they hold up in a file that does not compile.

use std::ops::Range;

use gen_lsp_types::{SemanticToken, SemanticTokens};

use super::markup::{self, Purpose, Sort, Tag, Usage};
use super::outline::{Node, Outline, Role, Slot};
use super::source::Source;
use crate::compiler::syntax::Kind;
use crate::compiler::syntax::settings::Shape;
use crate::compiler::syntax::tokens::{Token, TokenKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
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

/// The protocol's name for each class, in order.
pub(super) const LEGEND: [&str; 12] = [
    "keyword",
    "variable",
    "parameter",
    "property",
    "function",
    "type",
    "enumMember",
    "string",
    "number",
    "operator",
    "macro",
    "comment",
];

pub(super) type Marks = Vec<(Range<usize>, Class)>;

pub(super) fn of_template(text: &str) -> Marks {
    markup::tags(text).iter().flat_map(of_tag).collect()
}

fn of_tag(tag: &Tag<'_>) -> Marks {
    if tag.purpose == Purpose::Comment {
        return vec![(tag.opener.start..tag.end, Class::Comment)];
    }
    let words = tag.words.iter().enumerate().map(|(index, word)| {
        let class = match word.sort {
            Sort::Number => Class::Number,
            Sort::String | Sort::UnclosedString => Class::String,
            Sort::Sign => Class::Operator,
            Sort::Name => match tag.usage(index) {
                Usage::Keyword => Class::Keyword,
                Usage::Target | Usage::Argument => Class::Parameter,
                Usage::Field => Class::Property,
                Usage::Filter | Usage::Test | Usage::Function => Class::Function,
                Usage::Value => Class::Variable,
            },
        };
        (word.range(), class)
    });
    let closer = tag.closer.clone().map(|closer| (closer, Class::Macro));
    [(tag.opener.clone(), Class::Macro)].into_iter().chain(words).chain(closer).collect()
}

pub(super) fn of_kdl(outline: &Outline<'_>) -> Marks {
    let mut marks: Marks = outline.comments.iter().map(|range| (range.clone(), Class::Comment)).collect();
    for node in &outline.nodes {
        let is_keyword = node.kind().is_some_and(|kind| kind != Kind::Field);
        marks.push((node.name.range(), if is_keyword { Class::Keyword } else { Class::Property }));
        for (entry, slot) in node.slots() {
            marks.extend(entry.key.map(|key| (key.range(), Class::Property)));
            marks.extend(entry.value.map(|value| of_value(node, value, slot)).unwrap_or_default());
        }
    }
    marks.retain(|(range, _)| !range.is_empty());
    marks.sort_by_key(|(range, _)| range.start);
    marks
}

/// What stands in a string, with the rest of it marked as a string.
fn of_value(node: &Node<'_>, value: Token<'_>, slot: Option<Slot>) -> Marks {
    if value.is_literal() {
        return vec![(
            value.range(),
            if value.written.starts_with('#') { Class::Keyword } else { Class::Number },
        )];
    }
    let text = value.text();
    let whole = |class| vec![(0..text.as_str().len(), class)];
    let inside = match (slot.map_or(Shape::Any, |slot| slot.shape), node.role) {
        (Shape::Template, _) => of_template(text.as_str()),
        (Shape::Expression, _) => of_tag(&markup::expression(text.as_str())),
        (Shape::Type, _) => {
            let names = markup::expression(text.as_str()).words.into_iter();
            names
                .map(|word| {
                    (word.range(), if word.sort == Sort::Name { Class::Type } else { Class::Operator })
                })
                .collect()
        }
        (Shape::Name, _)
            if slot.is_some_and(|slot| slot.setting.is_some_and(|setting| setting.name == "tag")) =>
        {
            Vec::new()
        }
        (Shape::Name, Role::Node(Kind::Type | Kind::Enum)) => whole(Class::Type),
        (Shape::Name, Role::Node(Kind::Param | Kind::ToolParam | Kind::Each))
            if slot.is_some_and(|slot| slot.setting.is_none()) =>
        {
            whole(Class::Parameter)
        }
        (Shape::Name, _) => whole(Class::Variable),
        (Shape::Word(_), _) => whole(Class::EnumMember),
        (_, Role::Node(Kind::Enum)) if value.kind == TokenKind::Word => whole(Class::EnumMember),
        _ => Vec::new(),
    };
    let (mut marks, mut done) = (Vec::new(), value.start);
    for (range, class) in inside.into_iter().filter(|(range, _)| !range.is_empty()) {
        let span = text.span_of(range);
        marks.extend([(done..span.start, Class::String), (span.start..span.end, class)]);
        done = span.end;
    }
    marks.push((done..value.end(), Class::String));
    marks
}

/// Not every editor takes a token that spans lines, so each line gets its own.
pub(super) fn encode(source: &Source, marks: Marks) -> SemanticTokens {
    let (mut data, mut last) = (Vec::new(), gen_lsp_types::Position::default());
    for (range, class) in marks {
        let mut offset = range.start;
        for line in source.slice(range).split(['\n', '\r']) {
            let place = source.range(offset..offset + line.len());
            offset += line.len() + 1;
            if line.trim().is_empty() || place.start < last {
                continue;
            }
            let from = if place.start.line == last.line { last.character } else { 0 };
            data.push(SemanticToken {
                delta_line: place.start.line - last.line,
                delta_start: place.start.character - from,
                length: place.end.character - place.start.character,
                token_type: class as u32,
                token_modifiers_bitset: 0,
            });
            last = place.start;
        }
    }
    SemanticTokens { result_id: None, data }
}
