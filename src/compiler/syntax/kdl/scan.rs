//! Checks one declaration against KDL's grammar, and writes a sanitized copy for the `kdl` crate.

use std::iter;
use std::ops::Range;

use super::chars::{after, indent_at, is_space, slice};
use super::error::{SyntaxError, SyntaxErrorKind};
use super::lexer::{LexMode, Lexer, Token, TokenKind};
use super::string_body::StringBody;
use crate::compiler::limits::NESTING;

/// One top-level node, or a line without one.
pub(super) struct ScannedDeclaration {
    /// From the first token to just past the terminator.
    pub range: Range<usize>,
    /// The text of `range` with only names, values and punctuation left, each at its own offset.
    /// Comments, slashdashed parts and type annotations are spaces, and every number is `0`.
    pub sanitized: String,
    pub errors: Vec<SyntaxError>,
    /// Whether the rest of the file cannot be parsed reliably.
    pub halted: bool,
    pub has_tokens: bool,
}

impl ScannedDeclaration {
    pub fn is_broken(&self) -> bool {
        self.halted || self.errors.iter().any(|error| error.kind.breaks_declaration())
    }
}

pub(super) fn declaration(text: &str, start: usize) -> ScannedDeclaration {
    let verified = Scanner::new(text, start, LexMode::Verify).declaration();
    if verified.is_broken() { Scanner::new(text, start, LexMode::Recover).declaration() } else { verified }
}

/// The progress through a node. Entries precede any block, and all blocks but one must be slashdashed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NodeStage {
    Entries,
    SlashdashedBlocks,
    Children,
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    peeked: Option<Token>,
    sanitized: String,
    sanitized_start: usize,
    depth: usize,
    slashdashed: bool,
    /// Set from an error until the next word or line, as errors in between would only be its consequences.
    suppress_errors: bool,
    /// The first `{` whose `}` is indented too little to belong to it: the likely culprit if a brace is unclosed.
    suspect_brace: Option<Token>,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str, start: usize, mode: LexMode) -> Self {
        Self { text, lexer: Lexer::new(text, start, mode), ..Self::default() }
    }

    fn declaration(mut self) -> ScannedDeclaration {
        let first = self.peek();
        self.sanitized_start = first.start;
        self.node();
        while let Some(brace) = self.eat(TokenKind::CloseBrace) {
            self.report(SyntaxErrorKind::StrayBrace.at(brace.range()));
            self.rest_of_node(brace);
        }
        self.bump();
        let Lexer { position, errors, halted, .. } = self.lexer;
        let has_tokens = !matches!(first.kind, TokenKind::Newline | TokenKind::End);
        let range = first.start..position;
        ScannedDeclaration { range, sanitized: self.sanitized, errors, halted, has_tokens }
    }

    /// Reads up to, but not including, the token that ends the node.
    fn node(&mut self) {
        while let Some(semicolon) = self.eat(TokenKind::Semicolon) {
            self.report(SyntaxErrorKind::StraySemicolon.at(semicolon.range()));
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
        if first.kind == TokenKind::OpenBrace {
            return self.report(SyntaxErrorKind::BlockWithoutNode.at(first.range()));
        }
        let Some(name) = self.annotated_value() else { return };
        self.require_string(name);
        if let Some(equals) = self.eat(TokenKind::Equals) {
            self.report(SyntaxErrorKind::SettingAsNode.at(name.start..equals.end));
        }
    }

    fn rest_of_node(&mut self, first: Token) {
        let indent = indent_at(self.text, first.start);
        let mut stage = NodeStage::Entries;
        while !self.peek().kind.ends_node() {
            self.maybe_slashdashed(|scanner, slashdashed| {
                let next = scanner.peek();
                if next.kind != TokenKind::OpenBrace {
                    scanner.entry(stage, next.spaced || slashdashed);
                    stage = NodeStage::Entries;
                    return;
                }
                if stage == NodeStage::Children && !slashdashed {
                    scanner.report(SyntaxErrorKind::SecondBlock.at(next.range()));
                }
                scanner.block(indent);
                stage =
                    stage.max(if slashdashed { NodeStage::SlashdashedBlocks } else { NodeStage::Children });
            });
        }
    }

    fn entry(&mut self, stage: NodeStage, separated: bool) {
        let first = self.peek();
        let starts_value = first.kind.is_value() || first.kind == TokenKind::OpenParen;
        if starts_value && stage > NodeStage::Entries {
            let is_setting = after(self.text, first.end).trim_start_matches(is_space).starts_with('=');
            let kind = if is_setting {
                SyntaxErrorKind::SettingAfterBlock
            } else {
                SyntaxErrorKind::MissingSemicolon
            };
            self.report(kind.at(first.range()));
        } else if starts_value && !separated {
            self.report(SyntaxErrorKind::MissingSpace.at(first.range()));
        }
        let Some(key) = self.annotated_value() else { return };
        let Some(equals) = self.eat(TokenKind::Equals) else { return };
        self.require_string(key);
        if first.kind == TokenKind::OpenParen {
            // The annotation was just reported as valid but unsupported KDL. On a key it is a syntax error instead.
            self.lexer.errors.pop_if(|error| {
                error.kind == SyntaxErrorKind::TypeAnnotation && error.range.start == first.start
            });
            self.report(SyntaxErrorKind::AnnotatedKey.at(first.start..key.end));
        }
        self.setting_value(equals);
    }

    fn setting_value(&mut self, equals: Token) {
        self.emit(equals);
        let next = self.peek();
        if next.kind.ends_node() || matches!(next.kind, TokenKind::OpenBrace | TokenKind::Slashdash) {
            return self.report(SyntaxErrorKind::MissingValue.at(equals.range()));
        }
        self.annotated_value();
        // In `a= b=1`, what looked like the value is the next setting's name.
        if next.spaced && !equals.spaced && self.eat(TokenKind::Equals).is_some() {
            self.report(SyntaxErrorKind::MissingValue.at(equals.range()));
        }
    }

    /// Consumes at least one token, unless the next one ends the node or opens a block.
    fn annotated_value(&mut self) -> Option<Token> {
        let annotation = match self.eat(TokenKind::OpenParen) {
            Some(open) => Some(self.annotation(open)?),
            None => None,
        };
        let token = self.peek();
        if !token.kind.is_value() {
            if let Some(annotation) = annotation {
                self.report(SyntaxErrorKind::Parentheses.at(annotation));
            } else if !token.kind.ends_node() && token.kind != TokenKind::OpenBrace {
                self.report(SyntaxErrorKind::Unexpected.at(token.range()));
                self.bump();
            }
            return None;
        }
        if let Some(annotation) = annotation {
            self.report_unsupported(SyntaxErrorKind::TypeAnnotation.at(annotation));
        }
        if token.kind == (TokenKind::Number { fits: false }) {
            self.report_unsupported(SyntaxErrorKind::NumberOutOfRange.at(token.range()));
        }
        self.bump();
        self.emit(token);
        Some(token)
    }

    fn annotation(&mut self, open: Token) -> Option<Range<usize>> {
        let named = self.eat(TokenKind::String).is_some();
        if named && let Some(close) = self.eat(TokenKind::CloseParen) {
            return Some(open.start..close.end);
        }
        self.report(SyntaxErrorKind::Parentheses.at(open.range()));
        let mut depth = 1_usize;
        while depth > 0 && !self.peek().kind.ends_node() && self.peek().kind != TokenKind::OpenBrace {
            match self.bump().kind {
                TokenKind::OpenParen => depth += 1,
                TokenKind::CloseParen => depth -= 1,
                _ => {}
            }
        }
        self.suppress_errors = true;
        None
    }

    fn block(&mut self, node_indent: Option<usize>) {
        let open = self.bump();
        if self.depth == NESTING {
            self.lexer.report(SyntaxErrorKind::TooDeep.at(open.range()));
            return self.skip_block();
        }
        self.emit(open);
        self.depth += 1;
        let close = loop {
            self.node();
            let terminator = self.bump();
            self.emit(terminator);
            if matches!(terminator.kind, TokenKind::CloseBrace | TokenKind::End) {
                break terminator;
            }
        };
        self.depth -= 1;
        if close.kind == TokenKind::End {
            self.lexer.report(SyntaxErrorKind::UnclosedBrace.at(self.suspect_brace.unwrap_or(open).range()));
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
                TokenKind::OpenBrace => depth += 1,
                TokenKind::CloseBrace => depth -= 1,
                TokenKind::End => return,
                _ => {}
            }
        }
    }

    /// Reads a node, an entry or a block with `read`, whose second argument is whether a `/-` came first.
    fn maybe_slashdashed(&mut self, read: impl FnOnce(&mut Self, bool)) {
        let Some(slashdash) = self.eat(TokenKind::Slashdash) else { return read(self, false) };
        while self.eat(TokenKind::Newline).is_some() {}
        if self.peek().kind.ends_node() {
            return self.lexer.report(SyntaxErrorKind::EmptySlashdash.at(slashdash.range()));
        }
        let outer = std::mem::replace(&mut self.slashdashed, true);
        read(self, true);
        self.slashdashed = outer;
    }

    fn require_string(&mut self, name: Token) {
        if matches!(name.kind, TokenKind::Number { .. } | TokenKind::Keyword) {
            self.report(SyntaxErrorKind::NameNotString.at(name.range()));
        }
    }

    fn report(&mut self, error: SyntaxError) {
        let is_follow_on =
            self.peeked.is_some_and(|next| next.kind == TokenKind::Broken && next.start == error.range.start);
        if !self.suppress_errors && !is_follow_on {
            self.lexer.report(error);
        }
        self.suppress_errors = true;
    }

    /// Reports valid KDL that promptplan cannot use, unless it is commented out.
    fn report_unsupported(&mut self, error: SyntaxError) {
        if !self.slashdashed && !self.suppress_errors {
            self.lexer.report(error);
        }
    }

    /// Appends `token` to the sanitized text, at its original offset.
    fn emit(&mut self, token: Token) {
        let body = || StringBody::of_literal(self.text, &token.range());
        let written = match token.kind {
            _ if self.slashdashed => return,
            TokenKind::Number { .. } => "0",
            // `kdl` refuses a raw string that decodes to one `"`, so it gets an escaped one of equal length.
            TokenKind::String if body().is_some_and(|body| body.is_lone_quote()) => {
                &format!(r#""\"\{}""#, " ".repeat(token.range().len() - r#""\"\""#.len()))
            }
            // A slashdashed node leaves its `;` behind, and KDL allows no `;` without a node.
            TokenKind::Semicolon | TokenKind::Newline => "\n",
            _ => slice(self.text, &token.range()),
        };
        let gap = token.start - self.sanitized_start - self.sanitized.len();
        self.sanitized.extend(iter::repeat_n(' ', gap));
        self.sanitized.push_str(written);
    }

    fn peek(&mut self) -> Token {
        if let Some(token) = self.peeked {
            return token;
        }
        let token = self.lexer.next_token();
        if token.spaced && (token.kind.is_value() || token.kind == TokenKind::CloseBrace) {
            self.suppress_errors = false;
        }
        *self.peeked.insert(token)
    }

    fn bump(&mut self) -> Token {
        let token = self.peek();
        self.peeked = None;
        self.suppress_errors =
            token.kind == TokenKind::Broken || (self.suppress_errors && token.kind != TokenKind::Newline);
        token
    }

    fn eat(&mut self, kind: TokenKind) -> Option<Token> {
        (self.peek().kind == kind).then(|| self.bump())
    }
}
