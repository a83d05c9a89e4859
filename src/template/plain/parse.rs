//! Recognises plain templates in generated code. Anything else gives nothing.

use minijinja::Value;

use super::{Expr, Plain, Start, Step};
use crate::limits::NESTING;
use crate::template::code::Tag;
use crate::template::filters::Implementation;

struct Parser<'c, 't> {
    tags: std::slice::Iter<'t, Tag<'c>>,
    reads: &'t [String],
    /// The names of the items of the loops around, from the outermost.
    items: Vec<&'c str>,
}

impl Plain {
    pub fn new(tags: &[Tag<'_>], reads: &[String]) -> Option<Plain> {
        Parser { tags: tags.iter(), reads, items: Vec::new() }.steps_until("", 0).map(Plain)
    }
}

/// Takes a name or a number off the start of `code`.
fn word<'c>(code: &mut &'c str) -> Option<&'c str> {
    let rest = code.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let word = code.get(..code.len() - rest.len()).filter(|word| !word.is_empty())?;
    *code = rest;
    Some(word)
}

fn take(code: &mut &str, mark: &str) -> bool {
    code.strip_prefix(mark).map(|rest| *code = rest).is_some()
}

impl<'c> Parser<'c, '_> {
    /// The steps up to a statement that ends them, and that statement.
    fn steps(&mut self, depth: usize) -> Option<(Vec<Step>, &'c str)> {
        let mut steps = Vec::new();
        while let Some(tag) = self.tags.next().filter(|_| depth <= NESTING) {
            steps.push(match *tag {
                Tag::Put { expression: "0", piece } => Step::Text(piece),
                Tag::Put { expression, piece } => Step::Print(piece, self.whole(expression)?),
                Tag::Statement(end @ ("else" | "endif" | "endfor")) => return Some((steps, end)),
                Tag::Statement(statement) => self.statement(statement, depth + 1)?,
            });
        }
        (depth == 0).then_some((steps, ""))
    }

    fn steps_until(&mut self, end: &str, depth: usize) -> Option<Vec<Step>> {
        self.steps(depth).filter(|(_, found)| *found == end).map(|(steps, _)| steps)
    }

    fn statement(&mut self, mut code: &'c str, depth: usize) -> Option<Step> {
        if take(&mut code, "if ") {
            let (condition, (then, end)) = (self.whole(code)?, self.steps(depth)?);
            let otherwise = if end == "else" { self.steps_until("endif", depth)? } else { Vec::new() };
            return (end != "endfor").then_some(Step::If(condition, then, otherwise));
        }
        let mut code = code.strip_prefix("for ")?;
        let item = word(&mut code)?;
        let items = self.whole(code.strip_prefix(" in ")?)?;
        self.items.push(item);
        let body = self.steps_until("endfor", depth)?;
        self.items.pop();
        Some(Step::For(items, body))
    }

    fn whole(&self, mut code: &str) -> Option<Expr> {
        self.expr(&mut code, 0).filter(|_| code.is_empty())
    }

    fn expr(&self, code: &mut &str, depth: usize) -> Option<Expr> {
        let mut expr = match take(code, "(") {
            true if depth < NESTING / 4 => self.bracketed(code, depth + 1)?,
            true => return None,
            false => Expr { start: self.atom(code)?, fields: Vec::new() },
        };
        while take(code, ".") {
            // After a number, this would be its fraction.
            let field = word(code).filter(|field| !field.starts_with(|c: char| c.is_ascii_digit()))?;
            expr.fields.push(field.to_owned());
        }
        Some(expr)
    }

    /// What follows the first bracket of `(value)` or of `(value|filter(a, b))`.
    fn bracketed(&self, code: &mut &str, depth: usize) -> Option<Expr> {
        let mut expr = self.expr(code, depth)?;
        if take(code, "|") {
            let (filter, mut args) = (Implementation::named(word(code)?)?, vec![expr]);
            *code = code.strip_prefix('(')?;
            while !take(code, ")") {
                *code = code.strip_prefix(if args.len() > 1 { ", " } else { "" })?;
                args.push(self.expr(code, depth)?);
            }
            expr = Expr { start: Start::Filter(filter, args), fields: Vec::new() };
        }
        take(code, ")").then_some(expr)
    }

    fn atom(&self, code: &mut &str) -> Option<Start> {
        if code.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(code).into_iter::<String>();
            let text = strings.next()?.ok()?;
            *code = code.get(strings.byte_offset()..)?;
            return Some(Start::Literal(text.into()));
        }
        Some(match word(code)? {
            "none" => Start::Literal(Value::from(())),
            flag @ ("true" | "false") => Start::Literal(Value::from(flag == "true")),
            number if number.starts_with(|c: char| c.is_ascii_digit()) => {
                Start::Literal(number.parse::<u64>().ok()?.into())
            }
            // Inside a loop, it is minijinja's own.
            "loop" => return None,
            name => match self.items.iter().rev().position(|item| *item == name) {
                Some(between) => Start::Item(between),
                None => Start::Read(self.reads.iter().position(|read| read == name)?),
            },
        })
    }
}
