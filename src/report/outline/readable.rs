//! Generated code, turned back into the language of templates.
//!
//! The checker puts every operation in brackets, writes most operators as filters and fills in each default. This
//! undoes that. It is for people: two codes may read the same.

use super::tokens::tokens;
use crate::plan::Form;
use crate::template::filters::{FILTERS, Filter, TESTS, Takes};

/// What to write for a generated name, if it is one.
pub(super) type Names<'n> = &'n dyn Fn(&str) -> Option<String>;

/// How tightly a term holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Operator,
    Filter,
    Atom,
}

#[derive(Clone)]
struct Term {
    text: String,
    binding: Binding,
}

impl Term {
    fn new(text: impl Into<String>, binding: Binding) -> Term {
        Term { text: text.into(), binding }
    }

    /// In brackets, unless it holds together as tightly as its place needs.
    fn within(&self, needed: Binding) -> String {
        if self.binding < needed { format!("({})", self.text) } else { self.text.clone() }
    }
}

/// The expression of a print of this form.
pub(super) fn expression(code: &str, form: Form, names: Names<'_>) -> String {
    let last_filter = match form {
        Form::Plain => None,
        Form::Join | Form::JoinWithData => Some("join"),
        Form::Json => Some("tojson"),
    };
    let operands = code.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let with_filter = last_filter.zip(operands).and_then(|(name, operands)| {
        let operands = separated(&terms(operands, names));
        operands.split_first().map(|(subject, args)| call(subject, name, args))
    });
    with_filter.unwrap_or_else(|| sequence(&terms(code, names))).text
}

/// A statement, without its brackets.
pub(super) fn statement(code: &str, names: Names<'_>) -> String {
    let read = |code| expression(code, Form::Plain, names);
    match code.split_once(' ') {
        Some((keyword @ ("if" | "elif"), condition)) => format!("{keyword} {}", read(condition)),
        Some(("set", rest)) if let Some((targets, value)) = rest.split_once(" = ") => {
            format!("set {} = {}", read(targets), read(value))
        }
        _ => read(code),
    }
}

/// The tokens outside all brackets, and one term for each pair of those.
fn terms(code: &str, names: Names<'_>) -> Vec<Term> {
    let (mut current, mut outer) = (Vec::new(), Vec::new());
    for token in tokens(code) {
        match token {
            "(" | "[" | "{" => outer.push(std::mem::take(&mut current)),
            ")" | "]" | "}" if let Some(before) = outer.pop() => current = close(before, &current, token),
            _ => current.push(Term::new(names(token).unwrap_or_else(|| token.to_owned()), Binding::Atom)),
        }
    }
    current
}

/// Adds what was `inside` some brackets to the terms `before` them.
fn close(mut before: Vec<Term>, inside: &[Term], bracket: &str) -> Vec<Term> {
    let term = match (bracket, before.as_slice()) {
        (")", [subject @ .., bar, name]) if bar.text == "|" => {
            return vec![call(&sequence(subject), &name.text, &separated(inside))];
        }
        (")", _) => sequence(inside),
        ("]", _) => Term::new(format!("[{}]", list(&separated(inside))), Binding::Atom),
        _ => Term::new(format!("{{{}}}", list(&separated(inside))), Binding::Atom),
    };
    before.push(term);
    before
}

fn separated(terms: &[Term]) -> Vec<Term> {
    terms.split(|term| term.text == ",").map(sequence).filter(|term| !term.text.is_empty()).collect()
}

fn list(terms: &[Term]) -> String {
    terms.iter().map(|term| term.text.as_str()).collect::<Vec<_>>().join(", ")
}

/// Terms in a row, as one.
fn sequence(terms: &[Term]) -> Term {
    let is_space = |term: &Term| term.text == " ";
    let start = terms.iter().position(|term| !is_space(term)).unwrap_or(0);
    let end = terms.iter().rposition(|term| !is_space(term)).map_or(0, |last| last + 1);
    let terms = terms.get(start..end).unwrap_or_default();
    if let [only] = terms {
        return only.clone();
    }
    let is_negated = terms.first().is_some_and(|first| first.text == "-");
    let nexts = terms.iter().skip(1).map(|next| next.text.as_str()).chain([""]);
    let parts = terms.iter().zip(nexts).map(|(term, next)| {
        term.within(if is_negated || next.starts_with(['.', '[']) { Binding::Atom } else { Binding::Filter })
    });
    let binding = if is_negated || terms.iter().any(is_space) { Binding::Operator } else { Binding::Atom };
    Term::new(parts.collect::<String>(), binding)
}

/// A filter of the language's, or what one of the checker's own stands for.
fn call(subject: &Term, name: &str, args: &[Term]) -> Term {
    let operator = |symbol: &str, right: &Term| {
        let [left, right] = [subject, right].map(|term| term.within(Binding::Filter));
        Term::new(format!("{left} {symbol} {right}"), Binding::Operator)
    };
    match (name, args) {
        ("_slice", [start, stop, step]) => {
            let [start, stop, step] =
                [start, stop, step].map(|it| if it.text == "none" { "" } else { &it.text });
            let step = if step.is_empty() { String::new() } else { format!(":{step}") };
            Term::new(format!("{}[{start}:{stop}{step}]", subject.within(Binding::Atom)), Binding::Atom)
        }
        ("_present" | "_floats", _) => subject.clone(),
        ("_lookup" | "_index", [key, ..]) => {
            Term::new(format!("{}[{}]", subject.within(Binding::Atom), key.text), Binding::Atom)
        }
        ("_duration", _) => Term::new(format!("duration({})", subject.text), Binding::Atom),
        ("_range", _) => Term::new(format!("range({}, {})", subject.text, list(args)), Binding::Atom),
        ("_concat", [right]) => operator("~", right),
        ("_extend", [right]) => operator("+", right),
        ("_time_add", [right, inverse]) => operator(if inverse.text == "true" { "-" } else { "+" }, right),
        ("_time_scale", [right, inverse]) => operator(if inverse.text == "true" { "/" } else { "*" }, right),
        ("_time_ratio", [right]) => operator("/", right),
        ("_is_eq", [right]) => operator("==", right),
        ("_is_ne", [right]) => operator("!=", right),
        ("_is_lt", [right]) => operator("<", right),
        ("_is_le", [right]) => operator("<=", right),
        ("_is_gt", [right]) => operator(">", right),
        ("_is_ge", [right]) => operator(">=", right),
        ("_is_in", [right]) => operator("in", right),
        _ => match name.strip_prefix("_is_") {
            Some(test) => operator("is", &Term::new(applied(TESTS, test, args), Binding::Atom)),
            None => {
                let text = format!("{} | {}", subject.within(Binding::Filter), applied(FILTERS, name, args));
                Term::new(text, Binding::Filter)
            }
        },
    }
}

/// A filter or a test, with the arguments that an author must have written.
fn applied(table: &[Filter], name: &str, args: &[Term]) -> String {
    let texts = || args.iter().map(|arg| arg.text.clone());
    // The first argument of these is a field, or else none.
    let field = args.first().map(|field| field.text.as_str()).filter(|field| *field != "none");
    let written: Vec<_> = match (name, field) {
        ("map", Some(_)) => {
            let given = ["attribute", "default"].into_iter().zip(texts()).filter(|(_, text)| text != "none");
            given.map(|(key, text)| format!("{key}={text}")).collect()
        }
        ("map" | "select" | "reject" | "selectattr" | "rejectattr", _) => {
            let called = args.get(1).map(|called| called.text.replacen("\"_is_", "\"", 1));
            field.map(str::to_owned).into_iter().chain(called).chain(texts().skip(2)).collect()
        }
        _ => match table.iter().find(|row| row.name() == name) {
            Some(row) => without_defaults(row, texts()),
            None => texts().collect(),
        },
    };
    if written.is_empty() { name.to_owned() } else { format!("{name}({})", written.join(", ")) }
}

/// A flag is given with its name, as is an argument that follows one which is named or left out.
fn without_defaults(row: &Filter, args: impl Iterator<Item = String>) -> Vec<String> {
    let (mut written, mut unnamed) = (Vec::new(), 0);
    let params = row.params.iter().zip(args).filter(|(param, _)| param.takes != Takes::Clock);
    for (position, (param, text)) in
        params.enumerate().filter(|(_, (param, text))| param.default != Some(text))
    {
        if position == unnamed && param.takes != Takes::Bool {
            unnamed += 1;
            written.push(text);
        } else {
            written.push(format!("{}={text}", param.name));
        }
    }
    written
}
