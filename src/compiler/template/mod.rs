//! Text to our syntax tree, by way of minijinja's parser.

pub(crate) mod ast;
mod expression;
mod recovery;
mod statement;

use std::borrow::Cow;
use std::ops::Range;

use minijinja::machinery::{self, Token};
use minijinja::syntax::SyntaxConfig;

use crate::compiler::diagnostic::Code;
use crate::compiler::limits::{BRANCHES, NESTING, TAG_TOKENS};
use ast::{Expr, ExprKind, Stmt};

/// Syntax errors that are looked for in one template. Each costs another parse.
const SYNTAX_ERRORS: usize = 10;

/// A mistake, at a range of the template's text.
pub(crate) struct TemplateError {
    pub code: Code,
    pub at: Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

/// After a syntax error, the tag is patched and the text is parsed again, so that its other mistakes show too.
pub(crate) fn template(text: &str) -> (Vec<Stmt>, Vec<TemplateError>) {
    let mut text = Cow::Borrowed(text);
    let mut mistakes = Vec::new();
    for _ in 0..SYNTAX_ERRORS {
        let mut reader = Reader { text: &text, depth: 0, mistakes };
        let Some(unclosed) = reader.measure(false) else { return (Vec::new(), reader.mistakes) };
        let error = match machinery::parse(&text, "", syntax()) {
            Ok(tree) => return (reader.statements(&[tree]), reader.mistakes),
            Err(error) => error,
        };
        reader.syntax_error(&error, unclosed);
        mistakes = reader.mistakes;
        match mistakes.last().and_then(|mistake| recovery::patched(&text, mistake)) {
            Some(patched) => text = Cow::Owned(patched),
            None => break,
        }
    }
    (Vec::new(), mistakes)
}

pub(crate) fn expression(text: &str) -> (Expr, Vec<TemplateError>) {
    let mut reader = Reader { text, depth: 0, mistakes: Vec::new() };
    let mut parsed = Expr { kind: ExprKind::Invalid, at: 0..text.len() };
    if text.trim_start().starts_with("{{") {
        let help = "this setting is an expression already: leave out `{{` and `}}`";
        reader.report(
            Code::Template,
            0..text.len(),
            "an expression cannot be written in `{{ }}`",
            Some(help),
        );
    } else if reader.measure(true).is_some() {
        match machinery::parse_expr(text) {
            Ok(tree) => parsed = reader.expression(&tree),
            Err(error) => reader.syntax_error(&error, None),
        }
    }
    (parsed, reader.mistakes)
}

fn syntax() -> SyntaxConfig {
    let mut builder = SyntaxConfig::builder();
    builder.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build().unwrap_or_default()
}

fn range(span: machinery::Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

struct Reader<'a> {
    text: &'a str,
    depth: usize,
    mistakes: Vec<TemplateError>,
}

/// A statement or a tag that the text leaves open: where it starts, and what would close it.
type Unclosed = Option<(Range<usize>, String)>;

impl Reader<'_> {
    fn report(&mut self, code: Code, at: Range<usize>, message: impl Into<String>, help: Option<&str>) {
        self.mistakes.push(TemplateError {
            code,
            at,
            message: message.into(),
            help: help.map(str::to_owned),
        });
    }

    fn too_deep(&mut self, at: Range<usize>) {
        if !self.mistakes.iter().any(|mistake| mistake.code == Code::Limit) {
            self.report(Code::Limit, at, format!("this nests deeper than the limit of {NESTING}"), None);
        }
    }

    /// Bounds the chains that minijinja's parser follows by recursion. Gives nothing if one is too long.
    fn measure(&mut self, is_expression: bool) -> Option<Unclosed> {
        let mut open: Vec<(Range<usize>, &str, usize)> = Vec::new();
        let (mut tag, mut tokens, mut branches): (Unclosed, _, _) = (None, 0, 0);
        for (token, span) in machinery::tokenize(self.text, is_expression, syntax()).map_while(Result::ok) {
            tokens += 1;
            let starts_statement = tokens == 1 && tag.as_ref().is_some_and(|(_, end)| end == "%}");
            match token {
                Token::VariableStart => (tag, tokens) = (Some((range(span), "}}".to_owned())), 0),
                Token::BlockStart => (tag, tokens) = (Some((range(span), "%}".to_owned())), 0),
                Token::VariableEnd | Token::BlockEnd | Token::TemplateData(_) => (tag, tokens) = (None, 0),
                Token::Ident(word @ ("if" | "for" | "with")) if starts_statement => {
                    open.push((range(span), word, branches));
                }
                Token::Ident("elif") if starts_statement => branches += 1,
                Token::Ident("endif" | "endfor" | "endwith") if starts_statement => {
                    branches = open.pop().map_or(0, |(_, _, before)| before);
                }
                _ => {}
            }
            let excess = match () {
                () if tokens > TAG_TOKENS => format!("{TAG_TOKENS} tokens in one expression"),
                () if branches > BRANCHES => format!("{BRANCHES} `elif` branches"),
                () => continue,
            };
            self.report(Code::Limit, range(span), format!("this is past the limit of {excess}"), None);
            return None;
        }
        Some(tag.or_else(|| open.pop().map(|(at, word, _)| (at, format!("{{% end{word} %}}")))))
    }

    fn syntax_error(&mut self, error: &minijinja::Error, unclosed: Unclosed) {
        let at = error.range().unwrap_or(0..self.text.len());
        let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        let here = self.text.get(at.start..).unwrap_or_default();
        let literal =
            "to write `{{`, `{%` or `{#` as text, put it in `{% raw %}…{% endraw %}` or use `file=`";
        match unclosed {
            _ if detail.contains("recursion") => self.too_deep(at),
            Some((start, end)) if detail.contains("end of input") => {
                let opener = self.text.get(start.clone()).unwrap_or_default().trim();
                self.report(
                    Code::Template,
                    start,
                    format!("`{opener}` is never closed"),
                    Some(&format!("add `{end}`")),
                );
            }
            _ => {
                let help = match here.as_bytes() {
                    [b'&', ..] | [b'|', b'|', ..] | [b'!', ..] => Some("write `and`, `or` and `not`"),
                    [b'=', ..] => Some("compare with `==`"),
                    [b'?', ..] => Some("write `a if condition else b`"),
                    _ if here.starts_with("elseif") || here.starts_with("elsif") => Some("write `elif`"),
                    _ if detail.contains("comment") || detail.contains("unexpected `:`") => Some(literal),
                    _ => None,
                };
                self.report(Code::Template, at, format!("bad template syntax: {detail}"), help);
            }
        }
    }
}
