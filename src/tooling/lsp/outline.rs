//! An error-tolerant parse of a KDL file, which matches each node to its entry in the language's table of nodes.

use std::ops::Range;

use crate::compiler::syntax::nodes::{CustomNames, DECLARATIONS};
use crate::compiler::syntax::settings::{Arity, REASON, Setting, Shape};
use crate::compiler::syntax::tokens::{RawToken, TokenKind, to_kdl_string, tokens};
use crate::compiler::syntax::{ElementKind, Text, find_kind};
use crate::tooling::limits::NESTING;

#[derive(Default)]
pub(super) struct KdlOutline<'a> {
    /// In the order of the file.
    pub nodes: Vec<OutlineNode<'a>>,
    /// The comments, including whatever `/-` comments out.
    pub comments: Vec<Range<usize>>,
}

pub(super) struct OutlineNode<'a> {
    pub parent: Option<usize>,
    pub role: NodeRole,
    pub name: RawToken<'a>,
    pub entries: Vec<NodeEntry<'a>>,
    pub end: usize,
}

#[derive(Clone, Copy)]
pub(super) enum NodeRole {
    Node(ElementKind),
    Setting(&'static Setting),
    /// A part of a const's value, or an unknown node.
    Other,
}

pub(super) struct NodeEntry<'a> {
    pub key: Option<RawToken<'a>>,
    pub value: Option<RawToken<'a>>,
}

/// The expected shape of one value of a node, and the setting or argument that the value fills.
#[derive(Clone, Copy)]
pub(super) struct ValueSlot {
    pub shape: Shape,
    pub setting: Option<&'static Setting>,
    /// The index of the argument. `None` for a `key=value` pair.
    pub position: Option<usize>,
}

impl NodeRole {
    /// The role of a node called `name`, given its parent's role. A top-level node has no parent.
    pub fn of(name: &str, parent: Option<NodeRole>) -> NodeRole {
        let find_in = |kinds| find_kind(kinds, name).map(NodeRole::Node);
        let found = match parent {
            None => find_in(DECLARATIONS),
            Some(NodeRole::Node(kind)) => match kind.spec().custom_names {
                CustomNames::Fields => Some(NodeRole::Node(ElementKind::Field)),
                CustomNames::Data => None,
                _ => find_in(kind.spec().children)
                    .or(NodeRole::Node(kind).setting(name).map(NodeRole::Setting)),
            },
            Some(_) => None,
        };
        found.unwrap_or(NodeRole::Other)
    }

    /// The setting that `key=` gives here.
    pub fn setting(self, key: &str) -> Option<&'static Setting> {
        match self {
            NodeRole::Node(kind) => kind.spec().settings().find(|setting| setting.name == key),
            NodeRole::Setting(setting) => (setting.name == "escape" && key == REASON.name).then_some(&REASON),
            NodeRole::Other => None,
        }
    }

    pub fn argument(self, position: usize) -> Option<ValueSlot> {
        let (shape, setting) = match self {
            NodeRole::Node(kind) => (kind.spec().args.get(position).copied().or(kind.spec().rest)?.1, None),
            NodeRole::Setting(setting) => match (setting.arity, position) {
                (Arity::Named, 0) => (Shape::Text, Some(setting)),
                (Arity::One | Arity::Attributes, 1..) => return None,
                _ => (setting.shape, Some(setting)),
            },
            NodeRole::Other => (Shape::Any, None),
        };
        Some(ValueSlot { shape, setting, position: Some(position) })
    }

    pub fn pair(self, key: &str) -> ValueSlot {
        let setting = self.setting(key);
        let shape = match (setting, self) {
            (Some(setting), _) => setting.shape,
            (_, NodeRole::Node(kind)) if kind.spec().custom_names == CustomNames::Bindings => {
                Shape::Expression
            }
            (_, NodeRole::Setting(own)) if own.shape == Shape::Template || own.arity == Arity::Attributes => {
                Shape::Template
            }
            _ => Shape::Any,
        };
        ValueSlot { shape, setting, position: None }
    }
}

impl<'a> OutlineNode<'a> {
    pub fn kind(&self) -> Option<ElementKind> {
        if let NodeRole::Node(kind) = self.role { Some(kind) } else { None }
    }

    pub fn arguments(&self) -> impl Iterator<Item = RawToken<'a>> {
        self.entries.iter().filter(|entry| entry.key.is_none()).filter_map(|entry| entry.value)
    }

    pub fn argument(&self, position: usize) -> Option<Text> {
        self.arguments().nth(position).map(|token| token.text())
    }

    /// Each entry, with the slot that its value fills.
    pub fn slots(&self) -> impl Iterator<Item = (&NodeEntry<'a>, Option<ValueSlot>)> {
        let mut positions = 0..;
        self.entries.iter().map(move |entry| match entry.key {
            Some(key) => (entry, Some(self.role.pair(key.text().as_str()))),
            None => (entry, positions.next().and_then(|position| self.role.argument(position))),
        })
    }
}

impl<'a> KdlOutline<'a> {
    pub fn of(text: &'a str) -> KdlOutline<'a> {
        let count = |kind| tokens(text).filter(|token| token.kind == kind).count();
        let lacks_brace = count(TokenKind::OpenBrace) > count(TokenKind::CloseBrace);
        let mut parser = OutlineParser { text, lacks_brace, ..OutlineParser::default() };
        let mut rest = tokens(text).peekable();
        while let Some(token) = rest.next() {
            match token.kind {
                TokenKind::Slashdash => {
                    let end = skip_slashdashed(&mut rest, parser.current.is_none());
                    parser.outline.comments.push(token.start..end.unwrap_or(token.end()));
                }
                _ => parser.read(token),
            }
        }
        parser.close_all(text.len());
        parser.outline
    }

    /// Rewrites the outline as valid KDL, with `replacement` for the value that starts at offset `replaced`.
    pub fn to_valid_kdl(&self, replaced: Option<usize>, replacement: &str) -> String {
        let mut out = String::new();
        let mut open = Vec::new();
        let format_value = |token: RawToken<'_>| match () {
            () if Some(token.start) == replaced => to_kdl_string(replacement),
            () if token.is_literal() => token.written.to_owned(),
            () => to_kdl_string(token.text().as_str()),
        };
        for (index, node) in self.nodes.iter().enumerate() {
            while open.pop_if(|open| Some(*open) != node.parent).is_some() {
                out += "}\n";
            }
            out += &to_kdl_string(node.name.text().as_str());
            for NodeEntry { key, value } in &node.entries {
                let key = key.map(|key| to_kdl_string(key.text().as_str()) + "=").unwrap_or_default();
                out.extend(value.map(|value| format!(" {key}{}", format_value(value))));
            }
            out += " {\n";
            open.push(index);
        }
        out + &"}\n".repeat(open.len())
    }
}

/// Consumes the node, the entry or the block after a `/-`, and returns its end.
fn skip_slashdashed<'a>(
    rest: &mut std::iter::Peekable<impl Iterator<Item = RawToken<'a>>>,
    is_node: bool,
) -> Option<usize> {
    use TokenKind::*;
    let mut depth = 0_usize;
    let mut end = None;
    let mut awaits_value = true;
    let mut continued = false;
    while let Some(token) = rest.peek().copied() {
        let is_over = match token.kind {
            _ if depth > 0 => false,
            CloseBrace | Semicolon => true,
            Newline => !awaits_value && !std::mem::take(&mut continued),
            Space | Comment | Equals | Backslash => false,
            _ => !is_node && !awaits_value,
        };
        if is_over {
            break;
        }
        match token.kind {
            OpenBrace => depth += 1,
            CloseBrace => depth -= 1,
            Backslash => continued = depth == 0 && is_node,
            _ => {}
        }
        if !matches!(token.kind, Space | Comment | Newline | Backslash) {
            end = Some(token.end());
            awaits_value = matches!(token.kind, Equals | CloseParen);
        }
        rest.next();
    }
    end
}

#[derive(Default)]
struct OutlineParser<'a> {
    text: &'a str,
    outline: KdlOutline<'a>,
    /// Whether a closing brace is missing. If so, a declaration at the start of a line closes every open block.
    lacks_brace: bool,
    /// The node of each open brace, if it has one.
    open: Vec<Option<usize>>,
    /// The node whose entries are being read.
    current: Option<usize>,
    continued: bool,
}

impl<'a> OutlineParser<'a> {
    fn current(&mut self) -> Option<&mut OutlineNode<'a>> {
        self.outline.nodes.get_mut(self.current?)
    }

    fn read(&mut self, token: RawToken<'a>) {
        match token.kind {
            TokenKind::Comment => self.outline.comments.push(token.range()),
            TokenKind::Backslash => self.continued = true,
            TokenKind::Newline if self.continued => self.continued = false,
            TokenKind::Newline | TokenKind::Semicolon => self.current = None,
            TokenKind::OpenBrace => self.open.push(self.current.take()),
            TokenKind::CloseBrace => self.close(token.end()),
            TokenKind::Equals => {
                let last = self.current().and_then(|node| node.entries.last_mut());
                if let Some(entry) = last.filter(|entry| entry.key.is_none()) {
                    entry.key = entry.value.take();
                }
            }
            TokenKind::Word | TokenKind::String | TokenKind::UnclosedString => self.value(token),
            _ => {}
        }
    }

    fn value(&mut self, token: RawToken<'a>) {
        let starts_pair = self.text.get(token.end()..).is_some_and(|rest| rest.starts_with('='));
        let Some(node) = self.current() else { return self.start_node(token) };
        node.end = token.end();
        match node.entries.last_mut() {
            Some(NodeEntry { value: value @ None, .. }) if !starts_pair => *value = Some(token),
            _ => node.entries.push(NodeEntry { key: None, value: Some(token) }),
        }
    }

    fn start_node(&mut self, name: RawToken<'a>) {
        let starts_line = self.text.get(..name.start).is_some_and(|before| before.ends_with('\n'));
        if self.lacks_brace && starts_line && matches!(NodeRole::of(name.written, None), NodeRole::Node(_)) {
            self.close_all(name.start - 1);
        }
        if self.open.len() > NESTING {
            return;
        }
        let parent = self.open.iter().rev().flatten().next().copied();
        let parent_role = parent.and_then(|parent| self.outline.nodes.get(parent)).map(|parent| parent.role);
        let role = NodeRole::of(name.text().as_str(), parent_role);
        self.current = Some(self.outline.nodes.len());
        self.outline.nodes.push(OutlineNode { parent, role, name, entries: Vec::new(), end: name.end() });
    }

    fn close(&mut self, end: usize) {
        self.current = None;
        if let Some(node) = self.open.pop().flatten().and_then(|node| self.outline.nodes.get_mut(node)) {
            node.end = end;
        }
    }

    fn close_all(&mut self, at: usize) {
        while !self.open.is_empty() {
            self.close(at);
        }
    }
}
