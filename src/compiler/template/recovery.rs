//! Error recovery for minijinja's parser, which stops at the first syntax error.

use minijinja::machinery::{self, Token};

use super::{Syntax, TemplateError, range};
use crate::compiler::diagnostic::Code;

/// The variable that replaces an expression that did not parse.
pub(super) const PLACEHOLDER: &str = "_";

/// `text` with the expression around `error` replaced by the placeholder, padded so that no offset changes.
///
/// `None` if the error is in the structure around expressions, where any guess could cause false errors.
pub(super) fn patched(text: &str, error: &TemplateError) -> Option<String> {
    let (start, closer) = expression_start(text, error.at.start).filter(|_| error.code == Code::Template)?;
    let from_start = text.get(start..)?;
    let broken = from_start.get(..from_start.find(closer)?)?.trim_end_matches(['-', '+']);
    if broken.contains("{{") || broken.contains("{%") || start + broken.len() + 1 < error.at.start {
        return None;
    }
    let padding = " ".repeat(broken.len().checked_sub(1 + PLACEHOLDER.len())?);
    let mut patched = text.to_owned();
    patched.replace_range(start..start + broken.len(), &format!(" {PLACEHOLDER}{padding}"));
    (patched != text).then_some(patched)
}

/// The start of the expression in the tag around `position`, and the tag's closing delimiter.
fn expression_start(text: &str, position: usize) -> Option<(usize, &'static str)> {
    let tokens = machinery::tokenize(text, false, Syntax::PROMPTPLAN.config()).map_while(Result::ok);
    let mut tag = Vec::new();
    for (token, span) in tokens.take_while(|(_, span)| range(*span).start < position) {
        if matches!(token, Token::VariableStart | Token::BlockStart | Token::VariableEnd | Token::BlockEnd) {
            tag.clear();
        }
        tag.push((token, range(span).end));
    }
    let after = |is_last: fn(&Token<'_>) -> bool| {
        tag.iter().find(|(token, _)| is_last(token)).map(|(_, end)| (*end, "%}"))
    };
    match tag.as_slice() {
        [(Token::VariableStart, end), ..] => Some((*end, "}}")),
        [(Token::BlockStart, _), (Token::Ident("if" | "elif"), end), ..] => Some((*end, "%}")),
        [(Token::BlockStart, _), (Token::Ident("for"), _), ..] => {
            after(|token| matches!(token, Token::Ident("in")))
        }
        // After a `|`, an `=` belongs to a filter's argument.
        [(Token::BlockStart, _), (Token::Ident("set"), _), _, (next, _), ..]
            if !matches!(next, Token::Pipe) =>
        {
            after(|token| matches!(token, Token::Assign))
        }
        _ => None,
    }
}
