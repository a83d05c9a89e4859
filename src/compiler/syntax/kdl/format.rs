//! The formatter. It changes only spacing, indentation and redundant semicolons, and keeps the author's lines.

use super::chars::{after, slice};
use super::string_body::StringBody;
use super::tokens::{RawToken, TokenKind as Kind, tokens};
use super::{Literal, Node, Scalar, Text, parse};
use crate::compiler::diagnostic::{Code, FileId, RawDiagnostic, Span};

const INDENT: &str = "    ";

/// Formats a file whose BOM is dropped, keeping the kind of line end that it starts with.
///
/// A file that is not valid KDL is refused. The diagnostics' spans refer to its text with LF for CRLF.
pub(crate) fn format(written: &str) -> Result<String, Vec<RawDiagnostic>> {
    let text = written.replace("\r\n", "\n");
    let original = parse(FileId(0), &text);
    let has_syntax_error = original.diagnostics.iter().any(|found| found.code != Code::InvalidValue);
    if has_syntax_error || !original.unparsed.is_empty() {
        return Err(original.diagnostics);
    }
    let mut formatted = lay_out(&text);
    if written.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        formatted = formatted.replace('\n', "\r\n");
    }
    let result = parse(FileId(0), &formatted.replace("\r\n", "\n"));
    if result.diagnostics.len() != original.diagnostics.len() || !same_nodes(&original.nodes, &result.nodes) {
        let message = "formatting would change what this file says, which is a bug in promptplan";
        return Err(vec![RawDiagnostic::new(Code::Syntax, Span::new(FileId(0), 0..0), message)]);
    }
    Ok(formatted)
}

fn same_nodes(a: &[Node], b: &[Node]) -> bool {
    fn all<T>(a: &[T], b: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
    }
    let text = |a: &Text, b: &Text| a.as_str() == b.as_str();
    let scalar = |a: &Scalar, b: &Scalar| match (&a.value, &b.value) {
        (Literal::String(a), Literal::String(b)) => text(a, b),
        (a, b) => format!("{a:?}") == format!("{b:?}"),
    };
    all(a, b, |a, b| {
        text(&a.name, &b.name)
            && all(&a.args, &b.args, scalar)
            && all(&a.props, &b.props, |a, b| text(&a.0, &b.0) && scalar(&a.1, &b.1))
            && same_nodes(&a.children, &b.children)
    })
}

/// A token with the context that decides its layout.
struct LayoutToken<'a> {
    token: RawToken<'a>,
    after_space: bool,
    /// For a brace, whether its block spans several lines. For a line break, whether it ends the node.
    is_break: bool,
}

fn layout_tokens(text: &str) -> Vec<LayoutToken<'_>> {
    let mut items: Vec<LayoutToken<'_>> = Vec::new();
    let mut open_braces = Vec::new();
    let mut after_space = false;
    let mut continued = false;
    let mut last_break = None;
    for token in tokens(text) {
        let mut is_break = false;
        match token.kind {
            Kind::Space => {
                after_space = true;
                continue;
            }
            Kind::Backslash => continued = true,
            Kind::Newline => {
                is_break = !std::mem::take(&mut continued);
                last_break = is_break.then_some(items.len()).or(last_break);
            }
            Kind::OpenBrace => open_braces.push(items.len()),
            Kind::CloseBrace => {
                let start = open_braces.pop();
                is_break = last_break > start;
                if let Some(open) = start.and_then(|start| items.get_mut(start)) {
                    open.is_break = is_break;
                }
            }
            _ => {}
        }
        items.push(LayoutToken { token, after_space: std::mem::take(&mut after_space), is_break });
    }
    items
}

fn lay_out(text: &str) -> String {
    let items = layout_tokens(text);
    let mut writer = LayoutWriter::default();
    for (index, item) in items.iter().enumerate() {
        let mut following = items.iter().skip(index + 1).map(|next| next.token.kind);
        let mut is_last_on_line = || {
            following
                .find(|kind| *kind != Kind::Comment)
                .is_none_or(|kind| matches!(kind, Kind::Newline | Kind::CloseBrace))
        };
        match item.token.kind {
            Kind::Newline => writer.end_line(item.is_break),
            Kind::Semicolon if is_last_on_line() => {}
            Kind::OpenBrace if item.is_break => {
                writer.write(item);
                writer.depth += 1;
                if !is_last_on_line() {
                    writer.end_line(true);
                }
            }
            Kind::CloseBrace if item.is_break => {
                writer.depth = writer.depth.saturating_sub(1);
                if writer.last.is_some() {
                    writer.end_line(true);
                }
                writer.blank_line = false;
                writer.continued = false;
                writer.write(item);
            }
            _ => writer.write(item),
        }
    }
    if writer.last.is_some() {
        writer.end_line(true);
    }
    writer.out
}

#[derive(Default)]
struct LayoutWriter {
    out: String,
    depth: usize,
    /// The indent of the line being written.
    level: usize,
    /// The last token on that line.
    last: Option<Kind>,
    /// Whether the current block has content yet, which a blank line could follow.
    has_content: bool,
    blank_line: bool,
    continued: bool,
}

impl LayoutWriter {
    fn end_line(&mut self, ends_node: bool) {
        match self.last.take() {
            Some(_) => self.out.push('\n'),
            None => self.blank_line = self.has_content,
        }
        self.continued = !ends_node;
    }

    fn write(&mut self, item: &LayoutToken<'_>) {
        let RawToken { kind, written, .. } = item.token;
        match self.last {
            None => {
                if std::mem::take(&mut self.blank_line) {
                    self.out.push('\n');
                }
                self.level = self.depth + usize::from(self.continued);
                self.out.push_str(&INDENT.repeat(self.level));
            }
            Some(last) if is_spaced(last, item) => self.out.push(' '),
            Some(_) => {}
        }
        let is_comment_on_brace = kind == Kind::Comment && self.last.is_some() && !self.has_content;
        self.has_content = kind != Kind::OpenBrace && !is_comment_on_brace;
        self.last = Some(kind);
        match kind {
            Kind::String => {
                self.out.push_str(&reindented(written, self.level + 1).unwrap_or(written.to_owned()))
            }
            Kind::Comment => self.out.push_str(written.trim_end()),
            _ => self.out.push_str(written),
        }
    }
}

fn is_spaced(last: Kind, next: &LayoutToken<'_>) -> bool {
    match (last, next.token.kind) {
        (Kind::Slashdash, _) => next.after_space,
        (_, Kind::Comment | Kind::Backslash) => true,
        (Kind::Equals | Kind::OpenParen | Kind::CloseParen, _)
        | (_, Kind::Equals | Kind::Semicolon | Kind::CloseParen)
        | (Kind::OpenBrace, Kind::CloseBrace) => false,
        _ => true,
    }
}

/// A multi-line string with its margin changed to `level`. The margin is no part of the string's value.
fn reindented(literal: &str, level: usize) -> Option<String> {
    let body = StringBody::of_literal(literal, &(0..literal.len())).filter(|body| body.quotes.multi_line)?;
    let margin = body.margin().filter(|margin| margin.end == body.range.end)?;
    let indent = INDENT.repeat(level);
    let mut out = slice(literal, &(0..body.range.start)).to_owned();
    for (line, _) in body.lines() {
        if !line.is_blank() {
            out.extend([&indent, after(line.written(), margin.len())]);
        }
        out.push('\n');
    }
    Some(out + &indent + after(literal, body.range.end))
}
