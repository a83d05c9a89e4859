//! Finds where a quoted string ends or, when it is broken, where its author meant it to end.

use super::body::{Atom, Body, Quotes};
use super::chars::{
    after, before, ends_value, first_line, indent_at, is_reserved, leading, lookahead, newline_len,
};
use super::lexer::{Kind, Lexeme};
use super::mistake::Mistake;

pub(super) fn read(text: &str, start: usize, quotes: Quotes) -> Lexeme {
    let inside = start + quotes.width();
    let rest = Body { text, range: inside..text.len(), quotes };
    let closer =
        rest.atoms().find(|(atom, at)| *atom == Atom::Plain('"') && quotes.close(after(text, at.start)));
    let closed = closer.and_then(|(_, closer)| {
        let body = Body { range: inside..closer.start, ..rest };
        if quotes.multi_line { multi_line(&body) } else { one_line(&body) }
    });
    closed.unwrap_or_else(|| Lexeme::broken(text.len(), Mistake::UnclosedString.at(start..inside)))
}

/// Gives `None` if the quotes after `body` look like the start of another string.
fn one_line(body: &Body) -> Option<Lexeme> {
    let end = body.range.end + body.quotes.width();
    let rest = after(body.text, end);
    let mut lexeme = Lexeme::new(Kind::String, end);
    if body.atoms().any(|(atom, _)| atom == Atom::Newline) {
        let paired = lookahead(rest).matches('"').count().is_multiple_of(2);
        if !paired || !ends_value(rest) || before(body.text, body.range.end).ends_with('=') {
            return None;
        }
        let opener = body.range.start - body.quotes.width()..body.range.start;
        lexeme.faults.push(Mistake::LineBreakInString.at(opener).noting(body.range.end..end));
    } else if let Some(len) = overrun(rest).filter(|_| body.quotes.hashes == 0) {
        lexeme = Lexeme::broken(end + len, Mistake::UnescapedQuote.at(body.range.end..end));
    }
    lexeme.faults.extend(body.invalid_escape());
    Some(lexeme)
}

/// How much of `rest` still belongs to a string that an unescaped quote cut short.
fn overrun(rest: &str) -> Option<usize> {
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
    // Inner quotes mostly come in pairs, which makes the real end an even one.
    ends.clone().skip(1).step_by(2).find(is_last).or_else(|| ends.clone().find(is_last))
}

/// Gives `None` if the quotes after `body` look like the start of another string.
fn multi_line(body: &Body) -> Option<Lexeme> {
    let Body { text, range, quotes } = body;
    let closer = range.end..range.end + quotes.width();
    let mut lexeme = Lexeme::new(Kind::String, closer.end);
    let opening_line = first_line(after(before(text, range.end), range.start));
    if !opening_line.is_empty() || range.is_empty() {
        let offender = if range.is_empty() { closer } else { range.start..range.start + opening_line.len() };
        lexeme.faults.push(Mistake::TextAfterOpeningQuotes.at(offender));
    } else if let Some(margin) = body.margin() {
        let outdented = body.outdented_line(&margin);
        lexeme
            .faults
            .extend(outdented.map(|line| Mistake::Outdented.at(line).noting(margin.start..closer.end)));
    } else if opens_string(after(text, closer.end), *quotes) {
        return None;
    } else {
        lexeme.faults.push(Mistake::TextBeforeClosingQuotes.at(closer));
    }
    if !lexeme.faults.is_empty() {
        // Text that ends in a quote of its own leaves one over: `"""say "hi""""`.
        lexeme.end += leading(after(text, lexeme.end), |c| c == '"').len();
    }
    lexeme.faults.extend(body.invalid_escape());
    Some(lexeme)
}

/// Whether `rest` reads as the body of a well-formed multi-line string.
fn opens_string(rest: &str, quotes: Quotes) -> bool {
    newline_len(rest).is_some() && rest.find(quotes.marks()).is_some_and(|at| indent_at(rest, at).is_some())
}
