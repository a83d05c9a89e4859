//! Parses templates with minijinja, and converts its syntax tree to ours.

pub(crate) mod ast;
mod expression;
mod joined_lines;
mod recovery;
mod statement;

use std::borrow::Cow;
use std::ops::Range;

use minijinja::machinery::{self, Token};
use minijinja::syntax::SyntaxConfig;

use crate::compiler::diagnostic::Code;
use crate::compiler::limits::{BRANCHES, NESTING, TAG_TOKENS};
use crate::plan::Dialect;
use crate::runtime::suggest::Help;
use ast::{Expr, ExprKind, Stmt};

/// The limit on syntax errors reported for one template. Each costs another parse.
const MAX_SYNTAX_ERRORS: usize = 10;

/// An error or a warning at a byte range of the template's text.
pub(crate) struct TemplateError {
    pub code: Code,
    pub at: Range<usize>,
    pub message: String,
    pub help: Option<Help>,
}

/// Parses a template. After a syntax error, the tag is patched and the text parsed again, to find further errors.
pub(crate) fn template(text: &str, syntax: Syntax) -> (Vec<Stmt>, Vec<TemplateError>) {
    let mut text = match syntax.dialect {
        // Jinja2 takes a lone CR for a line break. Files have had their CRLFs replaced.
        Dialect::Jinja2 => Cow::Owned(text.replace('\r', "\n")),
        Dialect::Promptplan => Cow::Borrowed(text),
    };
    let mut errors = Vec::new();
    for _ in 0..MAX_SYNTAX_ERRORS {
        let mut parser = TemplateParser { text: &text, syntax, depth: 0, errors };
        let Some(unclosed) = parser.check_limits(false) else { return (Vec::new(), parser.errors) };
        let error = match machinery::parse(&text, "", syntax.config()) {
            Ok(tree) => {
                let statements = parser.statements(&[tree]);
                parser.warn_of_joined_lines();
                parser.refuse_separators();
                return (statements, parser.errors);
            }
            Err(error) => error,
        };
        parser.syntax_error(&error, unclosed);
        errors = parser.errors;
        match errors.last().and_then(|error| recovery::patched(&text, error)) {
            Some(patched) => text = Cow::Owned(patched),
            None => break,
        }
    }
    (Vec::new(), errors)
}

pub(crate) fn expression(text: &str) -> (Expr, Vec<TemplateError>) {
    let mut parser = TemplateParser { text, syntax: Syntax::PROMPTPLAN, depth: 0, errors: Vec::new() };
    let mut parsed = Expr { kind: ExprKind::Invalid, at: 0..text.len() };
    if text.trim_start().starts_with("{{") {
        let help = "this setting is an expression already: leave out `{{` and `}}`";
        let message = "an expression cannot be written in `{{ }}`";
        parser.report(Code::Template, 0..text.len(), message, Some(help));
    } else if parser.check_limits(true).is_some() {
        match machinery::parse_expr(text) {
            Ok(tree) => parsed = parser.expression(&tree),
            Err(error) => parser.syntax_error(&error, None),
        }
    }
    (parsed, parser.errors)
}

/// A template's dialect, with the options for white space that Jinja2 has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Syntax {
    pub dialect: Dialect,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
}

impl Syntax {
    pub const PROMPTPLAN: Syntax = Syntax {
        dialect: Dialect::Promptplan,
        trim_blocks: true,
        lstrip_blocks: true,
        keep_trailing_newline: true,
    };

    fn config(self) -> SyntaxConfig {
        let mut builder = SyntaxConfig::builder();
        builder.trim_blocks(self.trim_blocks).lstrip_blocks(self.lstrip_blocks);
        builder.keep_trailing_newline(self.keep_trailing_newline).build().unwrap_or_default()
    }
}

fn range(span: machinery::Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

struct TemplateParser<'a> {
    text: &'a str,
    syntax: Syntax,
    depth: usize,
    errors: Vec<TemplateError>,
}

/// The opener of a statement or tag that is never closed, and the text that would close it.
type UnclosedTag = Option<(Range<usize>, String)>;

impl TemplateParser<'_> {
    fn report(&mut self, code: Code, at: Range<usize>, message: impl Into<String>, help: Option<&str>) {
        self.errors.push(TemplateError { code, at, message: message.into(), help: help.map(Help::from) });
    }

    /// Python takes these for white space, which `-` would remove, and minijinja does not.
    fn refuse_separators(&mut self) {
        if let Some(at) = self
            .text
            .find(|c| ('\x1c'..='\x1f').contains(&c))
            .filter(|_| self.syntax.dialect == Dialect::Jinja2)
        {
            self.report(
                Code::Unsupported,
                at..at + 1,
                "this control character is not supported in Jinja2's dialect",
                None,
            );
        }
    }

    fn report_too_deep(&mut self, at: Range<usize>) {
        if !self.errors.iter().any(|error| error.code == Code::Limit) {
            self.report(Code::Limit, at, format!("this nests deeper than the limit of {NESTING}"), None);
        }
    }

    /// Limits the chains that minijinja's parser follows by recursion. `None` if a limit is exceeded.
    fn check_limits(&mut self, is_expression: bool) -> Option<UnclosedTag> {
        let mut open: Vec<(Range<usize>, &str, usize)> = Vec::new();
        let mut tag: UnclosedTag = None;
        let mut tokens = 0;
        let mut branches = 0;
        for (token, span) in
            machinery::tokenize(self.text, is_expression, self.syntax.config()).map_while(Result::ok)
        {
            tokens += 1;
            let starts_statement = tokens == 1 && tag.as_ref().is_some_and(|(_, end)| end == "%}");
            match token {
                Token::VariableStart => (tag, tokens) = (Some((range(span), "}}".to_owned())), 0),
                Token::BlockStart => (tag, tokens) = (Some((range(span), "%}".to_owned())), 0),
                Token::VariableEnd | Token::BlockEnd | Token::TemplateData(_) => (tag, tokens) = (None, 0),
                Token::Ident(word @ ("if" | "for" | "with" | "block")) if starts_statement => {
                    open.push((range(span), word, branches));
                }
                Token::Ident("elif") if starts_statement => branches += 1,
                Token::Ident("endif" | "endfor" | "endwith" | "endblock") if starts_statement => {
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

    fn syntax_error(&mut self, error: &minijinja::Error, unclosed: UnclosedTag) {
        let at = error.range().unwrap_or(0..self.text.len());
        let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        let here = self.text.get(at.start..).unwrap_or_default();
        let raw_help =
            "to write `{{`, `{%` or `{#` as text, put it in `{% raw %}…{% endraw %}` or use `file=`";
        match unclosed {
            _ if detail.contains("recursion") => self.report_too_deep(at),
            Some((start, end)) if detail.contains("end of input") => {
                let opener = self.text.get(start.clone()).unwrap_or_default().trim();
                let message = format!("`{opener}` is never closed");
                self.report(Code::Template, start, message, Some(&format!("add `{end}`")));
            }
            _ => {
                let help = match here.as_bytes() {
                    [b'&', ..] | [b'|', b'|', ..] | [b'!', ..] => Some("write `and`, `or` and `not`"),
                    [b'=', ..] => Some("compare with `==`"),
                    [b'?', ..] => Some("write `a if condition else b`"),
                    _ if here.starts_with("elseif") || here.starts_with("elsif") => Some("write `elif`"),
                    _ if detail.contains("comment") || detail.contains("unexpected `:`") => Some(raw_help),
                    _ => None,
                };
                self.report(Code::Template, at, format!("bad template syntax: {detail}"), help);
            }
        }
    }
}
