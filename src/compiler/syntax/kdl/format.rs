//! Lays a file out. It changes only space, indents and spare semicolons, so the author's lines stay theirs.

use super::body::Body;
use super::chars::{after, slice};
use super::tokens::{Token, TokenKind as Kind, tokens};
use super::{Literal, Node, Scalar, Text, parse};
use crate::compiler::diagnostic::{Code, FileId, Problem, Span};

const INDENT: &str = "    ";

/// Formats a file whose BOM is dropped, keeping the kind of line end that it starts with.
///
/// A file that is not valid KDL is refused. The problems' spans are in its text with LF for CRLF.
pub(crate) fn format(written: &str) -> Result<String, Vec<Problem>> {
    let text = written.replace("\r\n", "\n");
    let mut original = parse(FileId(0), &text);
    if !original.unparsed.is_empty() || original.problems.iter().any(|found| found.code != Code::InvalidValue)
    {
        return Err(std::mem::take(&mut original.problems));
    }
    let mut formatted = lay_out(&text);
    if written.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        formatted = formatted.replace('\n', "\r\n");
    }
    let result = parse(FileId(0), &formatted.replace("\r\n", "\n"));
    if result.problems.len() != original.problems.len() || !same_nodes(&original.nodes, &result.nodes) {
        let message = "formatting would change what this file says, which is a bug in promptplan";
        return Err(vec![Problem::new(Code::Syntax, Span::new(FileId(0), 0..0), message)]);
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

/// A token, with what its surroundings say about it.
struct Placed<'a> {
    token: Token<'a>,
    after_space: bool,
    /// For a brace, whether its block takes several lines. For a line break, whether it ends the node.
    breaks: bool,
}

fn place(text: &str) -> Vec<Placed<'_>> {
    let (mut placed, mut open) = (Vec::<Placed<'_>>::new(), Vec::new());
    let (mut after_space, mut continued, mut last_break) = (false, false, None);
    for token in tokens(text) {
        let mut breaks = false;
        match token.kind {
            Kind::Space => {
                after_space = true;
                continue;
            }
            Kind::Backslash => continued = true,
            Kind::Newline => {
                breaks = !std::mem::take(&mut continued);
                last_break = breaks.then_some(placed.len()).or(last_break);
            }
            Kind::OpenBrace => open.push(placed.len()),
            Kind::CloseBrace => {
                let start = open.pop();
                breaks = last_break > start;
                start
                    .and_then(|start| placed.get_mut(start))
                    .into_iter()
                    .for_each(|open| open.breaks = breaks);
            }
            _ => {}
        }
        placed.push(Placed { token, after_space: std::mem::take(&mut after_space), breaks });
    }
    placed
}

fn lay_out(text: &str) -> String {
    let placed = place(text);
    let mut writer = Writer::default();
    for (index, item) in placed.iter().enumerate() {
        let mut following = placed.iter().skip(index + 1).map(|next| next.token.kind);
        let mut is_last_on_line = || {
            following
                .find(|kind| *kind != Kind::Comment)
                .is_none_or(|kind| matches!(kind, Kind::Newline | Kind::CloseBrace))
        };
        match item.token.kind {
            Kind::Newline => writer.end_line(item.breaks),
            Kind::Semicolon if is_last_on_line() => {}
            Kind::OpenBrace if item.breaks => {
                writer.write(item);
                writer.depth += 1;
                if !is_last_on_line() {
                    writer.end_line(true);
                }
            }
            Kind::CloseBrace if item.breaks => {
                writer.depth = writer.depth.saturating_sub(1);
                if writer.last.is_some() {
                    writer.end_line(true);
                }
                (writer.blank_line, writer.continued) = (false, false);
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
struct Writer {
    out: String,
    depth: usize,
    /// The indent of the line being written.
    level: usize,
    /// The last token on that line.
    last: Option<Kind>,
    /// Whether something has been written in this block, which a blank line could follow.
    has_content: bool,
    blank_line: bool,
    continued: bool,
}

impl Writer {
    fn end_line(&mut self, ends_node: bool) {
        match self.last.take() {
            Some(_) => self.out.push('\n'),
            None => self.blank_line = self.has_content,
        }
        self.continued = !ends_node;
    }

    fn write(&mut self, item: &Placed<'_>) {
        let Token { kind, written, .. } = item.token;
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
        let is_remark_on_brace = kind == Kind::Comment && self.last.is_some() && !self.has_content;
        self.has_content = kind != Kind::OpenBrace && !is_remark_on_brace;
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

fn is_spaced(last: Kind, next: &Placed<'_>) -> bool {
    match (last, next.token.kind) {
        (Kind::Slashdash, _) => next.after_space,
        (_, Kind::Comment | Kind::Backslash) => true,
        (Kind::Equals | Kind::OpenParen | Kind::CloseParen, _)
        | (_, Kind::Equals | Kind::Semicolon | Kind::CloseParen)
        | (Kind::OpenBrace, Kind::CloseBrace) => false,
        _ => true,
    }
}

/// A multi-line string with its margin moved, which is no part of its value.
fn reindented(literal: &str, level: usize) -> Option<String> {
    let body = Body::of(literal, &(0..literal.len())).filter(|body| body.quotes.multi_line)?;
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
