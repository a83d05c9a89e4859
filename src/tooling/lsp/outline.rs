//! The nodes of a file, however much of it is still to be typed, each with its row of the table.

use std::ops::Range;

use crate::compiler::syntax::nodes::{DECLARATIONS, Own};
use crate::compiler::syntax::settings::{Extent, REASON, Setting, Shape};
use crate::compiler::syntax::tokens::{Token, TokenKind, spell, tokens};
use crate::compiler::syntax::{Kind, Text};
use crate::tooling::limits::NESTING;

#[derive(Default)]
pub(super) struct Outline<'a> {
    /// In the order of the file.
    pub nodes: Vec<Node<'a>>,
    /// Slashdashed parts too.
    pub comments: Vec<Range<usize>>,
}

pub(super) struct Node<'a> {
    pub parent: Option<usize>,
    pub role: Role,
    pub name: Token<'a>,
    pub entries: Vec<Entry<'a>>,
    pub end: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Node(Kind),
    Setting(&'static Setting),
    /// Part of a const's value, or nothing that the table knows.
    Other,
}

pub(super) struct Entry<'a> {
    pub key: Option<Token<'a>>,
    pub value: Option<Token<'a>>,
}

/// What one value of a node is for.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub shape: Shape,
    pub setting: Option<&'static Setting>,
    /// Which argument it is.
    pub position: Option<usize>,
}

impl Role {
    /// The role of a node called `name` in one of this role, or at the top.
    pub fn of(name: &str, parent: Option<Role>) -> Role {
        let among =
            |kinds: &[Kind]| kinds.iter().find(|kind| kind.spec().name == name).copied().map(Role::Node);
        let found = match parent {
            None => among(DECLARATIONS),
            Some(Role::Node(kind)) => match kind.spec().own {
                Own::Fields => Some(Role::Node(Kind::Field)),
                Own::Data => None,
                _ => among(kind.spec().children).or(Role::Node(kind).setting(name).map(Role::Setting)),
            },
            Some(_) => None,
        };
        found.unwrap_or(Role::Other)
    }

    /// The setting that `key=` gives here.
    pub fn setting(self, key: &str) -> Option<&'static Setting> {
        match self {
            Role::Node(kind) => kind.spec().settings().find(|setting| setting.name == key),
            Role::Setting(setting) => (setting.name == "escape" && key == REASON.name).then_some(&REASON),
            Role::Other => None,
        }
    }

    pub fn argument(self, position: usize) -> Option<Slot> {
        let (shape, setting) = match self {
            Role::Node(kind) => (kind.spec().args.get(position).copied().or(kind.spec().rest)?.1, None),
            Role::Setting(setting) => match (setting.extent, position) {
                (Extent::Named, 0) => (Shape::Text, Some(setting)),
                (Extent::One | Extent::Attributes, 1..) => return None,
                _ => (setting.shape, Some(setting)),
            },
            Role::Other => (Shape::Any, None),
        };
        Some(Slot { shape, setting, position: Some(position) })
    }

    pub fn pair(self, key: &str) -> Slot {
        let setting = self.setting(key);
        let shape = match (setting, self) {
            (Some(setting), _) => setting.shape,
            (_, Role::Node(kind)) if kind.spec().own == Own::Bindings => Shape::Expression,
            (_, Role::Setting(own)) if own.shape == Shape::Template || own.extent == Extent::Attributes => {
                Shape::Template
            }
            _ => Shape::Any,
        };
        Slot { shape, setting, position: None }
    }
}

impl<'a> Node<'a> {
    pub fn kind(&self) -> Option<Kind> {
        if let Role::Node(kind) = self.role { Some(kind) } else { None }
    }

    pub fn arguments(&self) -> impl Iterator<Item = Token<'a>> {
        self.entries.iter().filter(|entry| entry.key.is_none()).filter_map(|entry| entry.value)
    }

    pub fn argument(&self, position: usize) -> Option<Text> {
        self.arguments().nth(position).map(|token| token.text())
    }

    /// Each entry, with what its value is for.
    pub fn slots(&self) -> impl Iterator<Item = (&Entry<'a>, Option<Slot>)> {
        let mut debug_info = 0..;
        self.entries.iter().map(move |entry| match entry.key {
            Some(key) => (entry, Some(self.role.pair(key.text().as_str()))),
            None => (entry, debug_info.next().and_then(|position| self.role.argument(position))),
        })
    }
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Outline<'a> {
        let count = |kind| tokens(text).filter(|token| token.kind == kind).count();
        let lacks_brace = count(TokenKind::OpenBrace) > count(TokenKind::CloseBrace);
        let mut reader = Reader { text, lacks_brace, ..Reader::default() };
        let mut rest = tokens(text).peekable();
        while let Some(token) = rest.next() {
            match token.kind {
                TokenKind::Slashdash => {
                    let end = skip_slashdashed(&mut rest, reader.current.is_none());
                    reader.outline.comments.push(token.start..end.unwrap_or(token.end()));
                }
                _ => reader.read(token),
            }
        }
        reader.close_all(text.len());
        reader.outline
    }

    /// Valid KDL that says as much of the same as it can, with `replacement` for the value at `replaced`.
    pub fn mended(&self, replaced: Option<usize>, replacement: &str) -> String {
        let (mut out, mut open) = (String::new(), Vec::new());
        let spelt = |token: Token<'_>| match () {
            () if Some(token.start) == replaced => spell(replacement),
            () if token.is_literal() => token.written.to_owned(),
            () => spell(token.text().as_str()),
        };
        for (index, node) in self.nodes.iter().enumerate() {
            while open.pop_if(|open| Some(*open) != node.parent).is_some() {
                out += "}\n";
            }
            out += &spell(node.name.text().as_str());
            for Entry { key, value } in &node.entries {
                let key = key.map(|key| spell(key.text().as_str()) + "=").unwrap_or_default();
                out.extend(value.map(|value| format!(" {key}{}", spelt(value))));
            }
            out += " {\n";
            open.push(index);
        }
        out + &"}\n".repeat(open.len())
    }
}

/// Takes the node, the entry or the block after a `/-`, and says where it ends.
fn skip_slashdashed<'a>(
    rest: &mut std::iter::Peekable<impl Iterator<Item = Token<'a>>>,
    is_node: bool,
) -> Option<usize> {
    use TokenKind::*;
    let (mut depth, mut end, mut awaits_value, mut continued) = (0_usize, None, true, false);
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
            (end, awaits_value) = (Some(token.end()), matches!(token.kind, Equals | CloseParen));
        }
        rest.next();
    }
    end
}

#[derive(Default)]
struct Reader<'a> {
    text: &'a str,
    outline: Outline<'a>,
    /// Then a declaration at the start of a line is taken to end whatever is open.
    lacks_brace: bool,
    /// The node of each open brace, if it has one.
    open: Vec<Option<usize>>,
    /// The node whose entries are being read.
    current: Option<usize>,
    continued: bool,
}

impl<'a> Reader<'a> {
    fn current(&mut self) -> Option<&mut Node<'a>> {
        self.outline.nodes.get_mut(self.current?)
    }

    fn read(&mut self, token: Token<'a>) {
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

    fn value(&mut self, token: Token<'a>) {
        let starts_pair = self.text.get(token.end()..).is_some_and(|rest| rest.starts_with('='));
        let Some(node) = self.current() else { return self.start_node(token) };
        node.end = token.end();
        match node.entries.last_mut() {
            Some(Entry { value: value @ None, .. }) if !starts_pair => *value = Some(token),
            _ => node.entries.push(Entry { key: None, value: Some(token) }),
        }
    }

    fn start_node(&mut self, name: Token<'a>) {
        let starts_line = self.text.get(..name.start).is_some_and(|before| before.ends_with('\n'));
        if self.lacks_brace && starts_line && matches!(Role::of(name.written, None), Role::Node(_)) {
            self.close_all(name.start - 1);
        }
        if self.open.len() > NESTING {
            return;
        }
        let parent = self.open.iter().rev().flatten().next().copied();
        let outer = parent.and_then(|parent| self.outline.nodes.get(parent)).map(|parent| parent.role);
        let (role, end) = (Role::of(name.text().as_str(), outer), name.end());
        self.current = Some(self.outline.nodes.len());
        self.outline.nodes.push(Node { parent, role, name, entries: Vec::new(), end });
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
