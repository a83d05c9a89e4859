//! Finds where a quoted string ends or, when it is broken, where its author meant it to end.

use super::chars::{
    after, before, ends_value, first_line, indent_at, is_reserved, leading, lookahead, newline_len,
};
use super::error::SyntaxErrorKind;
use super::lexer::{Lexeme, TokenKind};
use super::string_body::{QuoteStyle, StringAtom, StringBody};

pub(super) fn read(text: &str, start: usize, quotes: QuoteStyle) -> Lexeme {
    let inside = start + quotes.width();
    let rest = StringBody { text, range: inside..text.len(), quotes };
    let closer = rest
        .atoms()
        .find(|(atom, at)| *atom == StringAtom::Plain('"') && quotes.closes_at(after(text, at.start)));
    let closed = closer.and_then(|(_, closer)| {
        let body = StringBody { range: inside..closer.start, ..rest };
        if quotes.multi_line { multi_line(&body) } else { one_line(&body) }
    });
    closed.unwrap_or_else(|| Lexeme::broken(text.len(), SyntaxErrorKind::UnclosedString.at(start..inside)))
}

/// Returns `None` if the quotes after `body` look like the start of another string.
fn one_line(body: &StringBody) -> Option<Lexeme> {
    let end = body.range.end + body.quotes.width();
    let rest = after(body.text, end);
    let mut lexeme = Lexeme::new(TokenKind::String, end);
    if body.atoms().any(|(atom, _)| atom == StringAtom::Newline) {
        let paired = lookahead(rest).matches('"').count().is_multiple_of(2);
        if !paired || !ends_value(rest) || before(body.text, body.range.end).ends_with('=') {
            return None;
        }
        let opener = body.range.start - body.quotes.width()..body.range.start;
        let error = SyntaxErrorKind::LineBreakInString.at(opener);
        lexeme.errors.push(error.with_closing_quotes(body.range.end..end));
    } else if let Some(len) = len_after_unescaped_quote(rest).filter(|_| body.quotes.hashes == 0) {
        lexeme = Lexeme::broken(end + len, SyntaxErrorKind::UnescapedQuote.at(body.range.end..end));
    }
    lexeme.errors.extend(body.invalid_escape());
    Some(lexeme)
}

/// The length of the prefix of `rest` that still belongs to a string cut short by an unescaped quote.
fn len_after_unescaped_quote(rest: &str) -> Option<usize> {
    if ends_value(rest) && !rest.starts_with("{{") {
        return None;
    }
    let word = leading(rest, |c| !c.is_whitespace() && !is_reserved(c));
    if matches!(word, "," | ":") || after(rest, word.len()).starts_with('=') {
        return None;
    }
    let line = lookahead(rest);
    let ends = line.match_indices('"').map(|(at, _)| at + 1);
    let is_last = |end: &usize| ends_value(after(line, *end)) && !after(line, *end).starts_with("{{");
    // Inner quotes mostly come in pairs, so the real closing quote is likely at an even position.
    ends.clone().skip(1).step_by(2).find(is_last).or_else(|| ends.clone().find(is_last))
}

/// Returns `None` if the quotes after `body` look like the start of another string.
fn multi_line(body: &StringBody) -> Option<Lexeme> {
    let StringBody { text, range, quotes } = body;
    let closer = range.end..range.end + quotes.width();
    let mut lexeme = Lexeme::new(TokenKind::String, closer.end);
    let opening_line = first_line(after(before(text, range.end), range.start));
    if !opening_line.is_empty() || range.is_empty() {
        let offender = if range.is_empty() { closer } else { range.start..range.start + opening_line.len() };
        lexeme.errors.push(SyntaxErrorKind::TextAfterOpeningQuotes.at(offender));
    } else if let Some(margin) = body.margin() {
        if let Some(line) = body.outdented_line(&margin) {
            let error = SyntaxErrorKind::Outdented.at(line);
            lexeme.errors.push(error.with_closing_quotes(margin.start..closer.end));
        }
    } else if opens_string(after(text, closer.end), *quotes) {
        return None;
    } else {
        lexeme.errors.push(SyntaxErrorKind::TextBeforeClosingQuotes.at(closer));
    }
    if !lexeme.errors.is_empty() {
        // Text that itself ends in a quote leaves a surplus quote: `"""say "hi""""`.
        lexeme.end += leading(after(text, lexeme.end), |c| c == '"').len();
    }
    lexeme.errors.extend(body.invalid_escape());
    Some(lexeme)
}

/// Whether `rest` reads as the body of a well-formed multi-line string.
fn opens_string(rest: &str, quotes: QuoteStyle) -> bool {
    newline_len(rest).is_some() && rest.find(quotes.marks()).is_some_and(|at| indent_at(rest, at).is_some())
}
