//! Checks one declaration against KDL's grammar, and writes its outline for the `kdl` crate.

use std::iter;
use std::ops::Range;

use super::body::Body;
use super::chars::{after, indent_at, is_space, slice};
use super::lexer::{Kind, Lexer, Mode, Token};
use super::mistake::{Fault, Mistake};
use crate::compiler::limits::NESTING;

/// One top-level node, or a line without one.
pub(super) struct Declaration {
    /// From its first token to just past whatever ends it.
    pub range: Range<usize>,
    /// The text of `range` with only names, values and punctuation left, each at its own offset.
    /// Comments, slashdashed parts and type annotations are spaces, and every number is `0`.
    pub outline: String,
    pub faults: Vec<Fault>,
    /// Whether the text after it cannot be trusted.
    pub halted: bool,
    pub has_tokens: bool,
}

impl Declaration {
    pub fn is_spoilt(&self) -> bool {
        self.halted || self.faults.iter().any(|fault| fault.mistake.spoils_declaration())
    }
}

pub(super) fn declaration(text: &str, start: usize) -> Declaration {
    let verified = Scanner::new(text, start, Mode::Verify).declaration();
    if verified.is_spoilt() { Scanner::new(text, start, Mode::Recover).declaration() } else { verified }
}

/// How far a node has got. Entries come before any block, and only one block may be live.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Entries,
    SlashdashedBlocks,
    Children,
}

struct Scanner<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    peeked: Option<Token>,
    outline: String,
    outline_start: usize,
    depth: usize,
    slashdashed: bool,
    /// Set from a mistake until the next word or line, as complaints in between would only echo it.
    muted: bool,
    /// The first `{` whose `}` is indented too little to be its own.
    suspect_brace: Option<Token>,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str, start: usize, mode: Mode) -> Self {
        Self {
            text,
            lexer: Lexer::new(text, start, mode),
            peeked: None,
            outline: String::new(),
            outline_start: start,
            depth: 0,
            slashdashed: false,
            muted: false,
            suspect_brace: None,
        }
    }

    fn declaration(mut self) -> Declaration {
        let first = self.peek();
        self.outline_start = first.start;
        self.node();
        while let Some(brace) = self.eat(Kind::CloseBrace) {
            self.complain(Mistake::StrayBrace.at(brace.range()));
            self.rest_of_node(brace);
        }
        self.bump();
        let Lexer { position, faults, halted, .. } = self.lexer;
        let has_tokens = !matches!(first.kind, Kind::Newline | Kind::End);
        Declaration { range: first.start..position, outline: self.outline, faults, halted, has_tokens }
    }

    /// Reads up to, but not including, the token that ends the node.
    fn node(&mut self) {
        while let Some(semicolon) = self.eat(Kind::Semicolon) {
            self.complain(Mistake::StraySemicolon.at(semicolon.range()));
        }
        let first = self.peek();
        if !first.kind.ends_node() {
            self.maybe_slashdashed(|scanner, _| {
                scanner.node_name();
                scanner.rest_of_node(first);
            });
        }
    }

    fn node_name(&mut self) {
        let first = self.peek();
        if first.kind == Kind::OpenBrace {
            return self.complain(Mistake::BlockWithoutNode.at(first.range()));
        }
        let Some(name) = self.annotated_value() else { return };
        self.require_string(name);
        if let Some(equals) = self.eat(Kind::Equals) {
            self.complain(Mistake::SettingAsNode.at(name.start..equals.end));
        }
    }

    fn rest_of_node(&mut self, first: Token) {
        let indent = indent_at(self.text, first.start);
        let mut stage = Stage::Entries;
        while !self.peek().kind.ends_node() {
            self.maybe_slashdashed(|scanner, slashdashed| {
                let next = scanner.peek();
                if next.kind != Kind::OpenBrace {
                    scanner.entry(stage, next.spaced || slashdashed);
                    stage = Stage::Entries;
                    return;
                }
                if stage == Stage::Children && !slashdashed {
                    scanner.complain(Mistake::SecondBlock.at(next.range()));
                }
                scanner.block(indent);
                stage = stage.max(if slashdashed { Stage::SlashdashedBlocks } else { Stage::Children });
            });
        }
    }

    fn entry(&mut self, stage: Stage, separated: bool) {
        let first = self.peek();
        let starts_value = first.kind.is_value() || first.kind == Kind::OpenParen;
        if starts_value && stage > Stage::Entries {
            let is_setting = after(self.text, first.end).trim_start_matches(is_space).starts_with('=');
            let mistake = if is_setting { Mistake::SettingAfterBlock } else { Mistake::MissingSemicolon };
            self.complain(mistake.at(first.range()));
        } else if starts_value && !separated {
            self.complain(Mistake::MissingSpace.at(first.range()));
        }
        let Some(key) = self.annotated_value() else { return };
        let Some(equals) = self.eat(Kind::Equals) else { return };
        self.require_string(key);
        if first.kind == Kind::OpenParen {
            // The annotation has just been refused as if it were valid KDL, which here it is not.
            self.lexer
                .faults
                .pop_if(|fault| fault.mistake == Mistake::TypeAnnotation && fault.range.start == first.start);
            self.complain(Mistake::AnnotatedKey.at(first.start..key.end));
        }
        self.setting_value(equals);
    }

    fn setting_value(&mut self, equals: Token) {
        self.keep(equals);
        let next = self.peek();
        if next.kind.ends_node() || matches!(next.kind, Kind::OpenBrace | Kind::Slashdash) {
            return self.complain(Mistake::MissingValue.at(equals.range()));
        }
        self.annotated_value();
        // In `a= b=1`, what looked like the value is the next setting's name.
        if next.spaced && !equals.spaced && self.eat(Kind::Equals).is_some() {
            self.complain(Mistake::MissingValue.at(equals.range()));
        }
    }

    /// Consumes at least one token, unless the next one ends the node or opens a block.
    fn annotated_value(&mut self) -> Option<Token> {
        let annotation = match self.eat(Kind::OpenParen) {
            Some(open) => Some(self.annotation(open)?),
            None => None,
        };
        let token = self.peek();
        if !token.kind.is_value() {
            if let Some(annotation) = annotation {
                self.complain(Mistake::Parentheses.at(annotation));
            } else if !token.kind.ends_node() && token.kind != Kind::OpenBrace {
                self.complain(Mistake::Unexpected.at(token.range()));
                self.bump();
            }
            return None;
        }
        if let Some(annotation) = annotation {
            self.refuse(Mistake::TypeAnnotation.at(annotation));
        }
        if token.kind == (Kind::Number { fits: false }) {
            self.refuse(Mistake::NumberOutOfRange.at(token.range()));
        }
        self.bump();
        self.keep(token);
        Some(token)
    }

    fn annotation(&mut self, open: Token) -> Option<Range<usize>> {
        let named = self.eat(Kind::String).is_some();
        if named && let Some(close) = self.eat(Kind::CloseParen) {
            return Some(open.start..close.end);
        }
        self.complain(Mistake::Parentheses.at(open.range()));
        let mut depth = 1_usize;
        while depth > 0 && !self.peek().kind.ends_node() && self.peek().kind != Kind::OpenBrace {
            match self.bump().kind {
                Kind::OpenParen => depth += 1,
                Kind::CloseParen => depth -= 1,
                _ => {}
            }
        }
        self.muted = true;
        None
    }

    fn block(&mut self, node_indent: Option<usize>) {
        let open = self.bump();
        if self.depth == NESTING {
            self.lexer.report(Mistake::TooDeep.at(open.range()));
            return self.skip_block();
        }
        self.keep(open);
        self.depth += 1;
        let close = loop {
            self.node();
            let terminator = self.bump();
            self.keep(terminator);
            if matches!(terminator.kind, Kind::CloseBrace | Kind::End) {
                break terminator;
            }
        };
        self.depth -= 1;
        if close.kind == Kind::End {
            self.lexer.report(Mistake::UnclosedBrace.at(self.suspect_brace.unwrap_or(open).range()));
        } else if let Some(closing) = indent_at(self.text, close.start)
            && node_indent.is_some_and(|opening| closing < opening)
        {
            self.suspect_brace.get_or_insert(open);
        }
    }

    fn skip_block(&mut self) {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.bump().kind {
                Kind::OpenBrace => depth += 1,
                Kind::CloseBrace => depth -= 1,
                Kind::End => return,
                _ => {}
            }
        }
    }

    /// Reads a node, an entry or a block with `read`, which is told whether a `/-` came first.
    fn maybe_slashdashed(&mut self, read: impl FnOnce(&mut Self, bool)) {
        let Some(slashdash) = self.eat(Kind::Slashdash) else { return read(self, false) };
        while self.eat(Kind::Newline).is_some() {}
        if self.peek().kind.ends_node() {
            return self.lexer.report(Mistake::EmptySlashdash.at(slashdash.range()));
        }
        let outer = std::mem::replace(&mut self.slashdashed, true);
        read(self, true);
        self.slashdashed = outer;
    }

    fn require_string(&mut self, name: Token) {
        if matches!(name.kind, Kind::Number { .. } | Kind::Keyword) {
            self.complain(Mistake::NameNotString.at(name.range()));
        }
    }

    fn complain(&mut self, fault: Fault) {
        let echo =
            self.peeked.is_some_and(|next| next.kind == Kind::Broken && next.start == fault.range.start);
        if !self.muted && !echo {
            self.lexer.report(fault);
        }
        self.muted = true;
    }

    /// Reports valid KDL that promptplan cannot use, unless it is commented out.
    fn refuse(&mut self, fault: Fault) {
        if !self.slashdashed && !self.muted {
            self.lexer.report(fault);
        }
    }

    fn keep(&mut self, token: Token) {
        let written = match token.kind {
            _ if self.slashdashed => return,
            Kind::Number { .. } => "0",
            // `kdl` refuses a raw string that decodes to one `"`, so it gets an escaped one of equal length.
            Kind::String if Body::of(self.text, &token.range()).is_some_and(|body| body.is_lone_quote()) => {
                &format!(r#""\"\{}""#, " ".repeat(token.range().len() - r#""\"\""#.len()))
            }
            // A slashdashed node leaves its `;` behind, and KDL allows no `;` without a node.
            Kind::Semicolon | Kind::Newline => "\n",
            _ => slice(self.text, &token.range()),
        };
        let gap = token.start - self.outline_start - self.outline.len();
        self.outline.extend(iter::repeat_n(' ', gap));
        self.outline.push_str(written);
    }

    fn peek(&mut self) -> Token {
        if let Some(token) = self.peeked {
            return token;
        }
        let token = self.lexer.next_token();
        if token.spaced && (token.kind.is_value() || token.kind == Kind::CloseBrace) {
            self.muted = false;
        }
        *self.peeked.insert(token)
    }

    fn bump(&mut self) -> Token {
        let token = self.peek();
        self.peeked = None;
        self.muted = token.kind == Kind::Broken || (self.muted && token.kind != Kind::Newline);
        token
    }

    fn eat(&mut self, kind: Kind) -> Option<Token> {
        (self.peek().kind == kind).then(|| self.bump())
    }
}
