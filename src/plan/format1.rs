//! The migration from plan format 1, in which a template's body was a string of generated minijinja code.
//!
//! The code is `{{ value|_put(piece) }}` and statements, with nothing between them. Every operation is parenthesised,
//! strings are JSON, locals are `_t1`, `_t2` and so on, and built-ins with no syntax of their own are filters.

use serde::Deserialize;
use serde_json::Value as Json;

use super::limits::TEMPLATE_DEPTH;
use super::{
    Branch, Builtin, Constant, EscapeStep, Expression, ForLoop, LocalId, Piece, Statement, from_serde_name,
};

/// Rewrites the JSON of a format-1 plan as format 2.
pub(super) fn migrate(plan: &mut Json) -> Result<(), &'static str> {
    let templates = plan.get_mut("templates").and_then(Json::as_array_mut).ok_or("it has no templates")?;
    let migrated = templates.iter_mut().try_for_each(migrate_template);
    migrated.ok_or("a template's code is not as the compiler wrote it")?;
    let nodes = plan.get_mut("nodes").and_then(Json::as_array_mut).ok_or("it has no nodes")?;
    nodes.iter_mut().filter_map(|node| node.get_mut("history")).for_each(migrate_history);
    for tools in nodes.iter_mut().filter_map(|node| node.get_mut("tools-from")) {
        *tools = serde_json::json!({"list": tools.take()});
    }
    Ok(())
}

/// A history with no rule had its keys escaped, which now takes the rule `keys`.
fn migrate_history(history: &mut Json) {
    for text in ["user_text", "tool_results"] {
        if let Some(Json::Object(policy)) = history.get_mut(text) {
            policy.entry("rules").or_insert_with(|| serde_json::json!([EscapeStep::Keys]));
        }
    }
}

fn migrate_template(template: &mut Json) -> Option<()> {
    let template = template.as_object_mut()?;
    let pieces = Vec::<Piece>::deserialize(template.get("pieces")?).ok()?;
    let (body, locals) = match template.remove("code") {
        None => ((0..pieces.len()).map(Statement::Text).collect(), 0),
        Some(code) => {
            let code = code.as_str()?;
            let mut parser = CodeParser { rest: code, pieces: &pieces, locals: 0, depth: 0 };
            let body = parser.statements().filter(|_| parser.rest.is_empty())?;
            // Each local is bound by some code, so a greater number is damage.
            (parser.locals <= code.len()).then_some((body, parser.locals))?
        }
    };
    template.insert("body".to_owned(), serde_json::to_value(body).ok()?);
    // The author's names were not stored.
    template.insert("locals".to_owned(), (1..=locals).map(|number| format!("value{number}")).collect());
    Some(())
}

/// A recursive-descent parser. Each method consumes a prefix of `rest`, and returns `None` for code that the
/// compiler cannot have written.
struct CodeParser<'a> {
    rest: &'a str,
    pieces: &'a [Piece],
    /// The highest number of a local so far.
    locals: usize,
    depth: usize,
}

impl<'a> CodeParser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth > TEMPLATE_DEPTH { None } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    /// Items that are separated by commas, and then `end`.
    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            self.expect(if items.is_empty() { "" } else { ", " })?;
            items.push(item(self)?);
        }
        Some(items)
    }

    /// The statements up to the end of the code, or to a tag that ends a block.
    fn statements(&mut self) -> Option<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            let statement = if self.eat("{{ ") {
                self.print()?
            } else if self.eat("{% if ") {
                self.nested(Self::conditional)?
            } else if self.eat("{% for ") {
                let mut for_loop = self.nested(Self::for_loop)?;
                // A loop's `else` was written on a second loop, with no body.
                if !for_loop.otherwise.is_empty() {
                    let Some(Statement::For(first)) = statements.pop() else { return None };
                    for_loop.body = first.body;
                }
                Statement::For(for_loop.into())
            } else if self.eat("{% set ") {
                Statement::Set(self.list(" = ", Self::target)?, self.expression_and_tag_end()?)
            } else if self.eat("{% break %}") {
                Statement::Break
            } else if self.eat("{% continue %}") {
                Statement::Continue
            } else {
                return Some(statements);
            };
            statements.push(statement);
        }
    }

    fn print(&mut self) -> Option<Statement> {
        let value = self.expression()?;
        self.expect("|_put(")?;
        let index: usize = self.word().parse().ok()?;
        self.expect(") }}")?;
        Some(match self.pieces.get(index)? {
            Piece::Text(_) => Statement::Text(index),
            Piece::Print(_) => Statement::Print(index, value),
        })
    }

    fn expression_and_tag_end(&mut self) -> Option<Expression> {
        self.expression().filter(|_| self.eat(" %}"))
    }

    fn else_body(&mut self, end: &str) -> Option<Vec<Statement>> {
        let statements = if self.eat("{% else %}") { self.statements()? } else { Vec::new() };
        self.eat(end).then_some(statements)
    }

    fn conditional(&mut self) -> Option<Statement> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("{% elif ") {
            branches.push(Branch { condition: self.expression_and_tag_end()?, body: self.statements()? });
        }
        Some(Statement::If { branches, otherwise: self.else_body("{% endif %}")? })
    }

    fn for_loop(&mut self) -> Option<ForLoop> {
        let targets = self.list(" in ", Self::target)?;
        let items = self.expression()?;
        let filter = if self.eat(" if ") { Some(self.expression()?) } else { None };
        self.expect(" %}")?;
        let body = self.statements()?;
        Some(ForLoop { targets, items, filter, body, otherwise: self.else_body("{% endfor %}")? })
    }

    fn target(&mut self) -> Option<LocalId> {
        let name = self.word();
        self.local(name)
    }

    fn local(&mut self, name: &str) -> Option<LocalId> {
        let number: usize = name.strip_prefix("_t")?.parse().ok()?;
        self.locals = self.locals.max(number);
        number.checked_sub(1).map(LocalId)
    }

    fn expression(&mut self) -> Option<Expression> {
        let mut expression = self.atom()?;
        loop {
            if self.eat(".") {
                expression = expression.field(self.word());
            } else if self.eat("[") {
                expression = expression.field(&self.string().filter(|_| self.eat("]"))?);
            } else {
                return Some(expression);
            }
        }
    }

    fn atom(&mut self) -> Option<Expression> {
        if self.eat("(") {
            return self.nested(Self::operation).filter(|_| self.eat(")"));
        } else if self.eat("[") {
            return Some(Expression::List(self.nested(|this| this.list("]", Self::expression))?.into()));
        } else if self.eat("{") {
            let entry = |this: &mut Self| {
                Some((this.string().filter(|_| this.eat(": "))?.into(), this.expression()?))
            };
            return Some(Expression::Map(self.nested(|this| this.list(" }", entry))?.into()));
        } else if self.rest.starts_with('"') {
            return Some(Expression::string(&self.string()?));
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            let number = self.take_while(|c| c.is_ascii_digit() || "-.e".contains(c));
            let float = || number.parse().ok().filter(|float: &f64| float.is_finite()).map(Constant::Float);
            return number.parse().ok().map(Constant::Int).or_else(float).map(Expression::Constant);
        }
        Some(match self.word() {
            "" => return None,
            "none" => Expression::NONE,
            flag @ ("true" | "false") => Constant::Bool(flag == "true").into(),
            // The spaces before the dot count the loops around this one.
            "loop" if self.rest.trim_start().starts_with('.') => {
                let depth = self.take_while(|c| c == ' ').len();
                self.expect(".")?;
                Expression::Loop(depth, from_serde_name(self.word())?)
            }
            name => self.local(name).map_or_else(|| Expression::read(name), Expression::Local),
        })
    }

    fn string(&mut self) -> Option<String> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let text = strings.next()?.ok()?;
        self.rest = self.rest.get(strings.byte_offset()..)?;
        Some(text)
    }

    /// The expression inside a pair of parentheses.
    fn operation(&mut self) -> Option<Expression> {
        let is_number = self.rest.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
        if self.eat("not ") {
            return Some(Expression::Not(self.expression()?.into()));
        } else if !is_number && self.eat("-") {
            return Some(Expression::Negate(self.expression()?.into()));
        }
        let first = self.expression()?;
        if self.eat("|") {
            let builtin = builtin_named(self.word())?;
            self.expect("(")?;
            let mut args = self.list(")", Self::expression)?;
            resolve_functions(builtin, &mut args)?;
            return Some(first.call(builtin, args));
        } else if !self.eat(" ") {
            return Some(first);
        }
        let operator = self.take_while(|c| c != ' ');
        self.expect(" ")?;
        let second = self.expression()?;
        Some(match operator {
            "if" => {
                self.expect(" else ")?;
                Expression::Conditional([second, first, self.expression()?].into())
            }
            "and" => Expression::And([first, second].into()),
            "or" => Expression::Or([first, second].into()),
            symbol => Expression::Binary(from_serde_name(symbol)?, [first, second].into()),
        })
    }
}

fn builtin_named(name: &str) -> Option<Builtin> {
    from_serde_name(name.trim_start_matches('_'))
}

/// Turns the filter or test names among the arguments of `map` and `select` into `Expression::Function`.
/// Their arguments are a field or none, that name, and then the named function's own arguments.
fn resolve_functions(mut builtin: Builtin, mut args: &mut [Expression]) -> Option<()> {
    use Builtin::{Map, Reject, Rejectattr, Select, Selectattr};
    while let (Map | Select | Reject | Selectattr | Rejectattr, [field, name, rest @ ..]) = (builtin, args) {
        // With a field, `map` takes a default there.
        if builtin == Map && *field != Expression::NONE {
            break;
        }
        let Expression::Constant(Constant::String(text)) = name else { return None };
        builtin = builtin_named(text)?;
        *name = Expression::Function(builtin);
        args = rest;
    }
    Some(())
}
