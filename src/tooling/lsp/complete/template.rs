//! Names, fields and filters in a template or an expression.
//!
//! What is typed so far is cut down to a valid template, a probe, that sets the same names and then reads
//! [`CURSOR`]. The checker says what could stand there.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Choice, Choices, Typing, declared};
use crate::compiler::check::CURSOR;
use crate::compiler::check::signatures::{FILTERS, Signature, TESTS, Takes};
use crate::compiler::syntax::Kind;
use crate::compiler::template;
use crate::tooling::lsp::checked::Checked;
use crate::tooling::lsp::hover::{self, BUILT_IN};
use crate::tooling::lsp::markup::{self, Purpose, Sort, Tag, Usage, Word};

const STATEMENTS: [&str; 14] = [
    "if", "elif", "else", "endif", "for", "endfor", "break", "continue", "set", "with", "endwith", "include",
    "raw", "endraw",
];
const OPERATORS: [&str; 7] = ["and", "or", "not", "in", "is", "if", "else"];

enum Wanted {
    /// What the checker offers for this expression, which holds the cursor.
    Name(String),
    Field(String),
    Variant(String),
    Table(&'static [Signature]),
    Words(&'static [&'static str]),
    Tool,
    Path,
}

/// Completes the end of `typed`. `check` checks the projects with a probe in its place, if it is a template.
pub(super) fn complete<'w>(
    typing: &mut Typing<'w>,
    typed: &str,
    is_expression: bool,
    check: impl FnOnce(&mut Typing<'w>, String) -> Option<Vec<Checked>>,
) -> Option<Choices> {
    let mut tags = if is_expression { vec![markup::expression(typed)] } else { markup::tags(typed) };
    let mut tag = tags.pop().filter(|tag| tag.closer.is_none() && tag.purpose != Purpose::Comment)?;
    let is_partial = |word: &mut Word<'_>| {
        word.range().end == typed.len() && matches!(word.sort, Sort::Name | Sort::UnclosedString)
    };
    let partial = tag.words.pop_if(is_partial);
    let quoted = partial.filter(|word| word.sort == Sort::UnclosedString);
    let mut start = partial.map_or(typed.len(), |word| word.start + usize::from(quoted.is_some()));
    let wanted = if quoted.is_some() { in_string(typed, &tag, &mut start)? } else { in_code(typed, &tag)? };

    let expression = match &wanted {
        Wanted::Name(code) | Wanted::Field(code) | Wanted::Variant(code) => code,
        _ => "none",
    };
    let probe = if is_expression { expression.to_owned() } else { probe(typed, &tags, &tag, expression) };
    let projects = check(typing, probe)?;
    let choices = match wanted {
        Wanted::Name(_) => names(&projects, arguments(&tag)),
        Wanted::Field(_) => offers(&projects, ItemKind::Field),
        Wanted::Variant(_) => {
            Choice::words(projects.iter().flat_map(|checked| &checked.index.variants), ItemKind::EnumMember)
        }
        Wanted::Table(table) => table.iter().flat_map(filter_names).collect(),
        Wanted::Words(words) => Choice::words(words.iter().copied(), ItemKind::Keyword),
        Wanted::Tool => declared(&projects, |element| element.kind == Kind::Tool),
        Wanted::Path => {
            let (len, paths) = typing.paths(typed.get(start..)?);
            start = typed.len() - len;
            paths
        }
    };
    Some((start..typed.len(), choices))
}

fn in_code(typed: &str, tag: &Tag<'_>) -> Option<Wanted> {
    let last = tag.words.last();
    let follows_value = last.is_some_and(|word| match word.sort {
        Sort::Name => tag.usage(tag.words.len() - 1) != Usage::Keyword,
        Sort::Sign => matches!(word.text, ")" | "]" | "}"),
        _ => true,
    });
    Some(match tag.usage(tag.words.len()) {
        Usage::Keyword => Wanted::Words(&STATEMENTS),
        Usage::Field => {
            Wanted::Field(format!("{}.{CURSOR}", operand(typed, tag.words.split_last()?.1, false)?))
        }
        Usage::Filter => Wanted::Table(FILTERS),
        Usage::Test => Wanted::Table(TESTS),
        Usage::Target if follows_value && tag.keyword() == Some("for") => Wanted::Words(&["in"]),
        Usage::Target => return None,
        _ if follows_value => Wanted::Words(&OPERATORS),
        _ => Wanted::Name(CURSOR.to_owned()),
    })
}

/// What a string literal may hold, whose text begins at `start`. That moves past the fields of a path.
fn in_string(typed: &str, tag: &Tag<'_>, start: &mut usize) -> Option<Wanted> {
    let texts: Vec<_> = tag.words.iter().map(|word| word.text).collect();
    let compared = |signs: usize| operand(typed, tag.words.get(..texts.len() - signs)?, false);
    match texts.as_slice() {
        ["include"] => return Some(Wanted::Path),
        [.., "tool", "("] => return Some(Wanted::Tool),
        [.., "==" | "!="] => return Some(Wanted::Variant(format!("{}.{CURSOR}", compared(1)?))),
        _ => {}
    }
    let (open, name) = open_call(&tag.words)?;
    let filter = FILTERS.iter().find(|filter| filter.names.contains(&name))?;
    let takes_field_first =
        name.ends_with("attr") || filter.params.first().is_some_and(|first| first.takes == Takes::Field);
    match texts.get(open + 1..)? {
        [] if takes_field_first => {}
        [.., "attribute" | "field", "="] => {}
        [] if name == "map" => return Some(Wanted::Table(FILTERS)),
        [] if matches!(name, "select" | "reject") => return Some(Wanted::Table(TESTS)),
        [_, ","] if name.ends_with("attr") => return Some(Wanted::Table(TESTS)),
        _ => return None,
    }
    let list = operand(typed, tag.words.get(..open.checked_sub(2)?)?, true)?;
    let path = typed.get(*start..)?.rsplit_once('.').map_or(String::new(), |(path, _)| format!("{path}."));
    *start += path.len();
    Some(Wanted::Field(format!("({list} | first).{path}{CURSOR}")))
}

/// The parenthesis that is still open, and the name before it.
fn open_call<'a>(words: &[Word<'a>]) -> Option<(usize, &'a str)> {
    let mut depth = 0;
    let open = words.iter().rposition(|word| {
        depth += i32::from(word.text == ")") - i32::from(word.text == "(");
        depth < 0
    })?;
    Some((open, words.get(open.checked_sub(1)?)?.text))
}

/// The value that `words` end in: a name with its fields and indexes, and perhaps with its filters.
fn operand<'a>(typed: &'a str, words: &[Word<'_>], with_filters: bool) -> Option<&'a str> {
    let (mut depth, mut first) = (0_usize, None::<&Word<'_>>);
    for word in words.iter().rev() {
        let next = first.map_or(".", |first| first.text);
        let is_called =
            matches!(next, "(" | "[") && !OPERATORS.contains(&word.text) && !STATEMENTS.contains(&word.text);
        let belongs = match word.text {
            _ if depth > 0 => true,
            "." => true,
            "|" => with_filters,
            ")" | "]" | "}" => matches!(next, "." | "|" | "["),
            _ => word.sort != Sort::Sign && (matches!(next, "." | "|") || is_called),
        };
        if !belongs {
            break;
        }
        depth += usize::from(matches!(word.text, ")" | "]" | "}"));
        depth -= usize::from(matches!(word.text, "(" | "[" | "{"));
        first = Some(word);
    }
    typed.get(first?.start..words.last()?.range().end)
}

/// A template that prints `expression` where the names of the `earlier` tags and of the `open` one are set.
fn probe(typed: &str, earlier: &[Tag<'_>], open: &Tag<'_>, expression: &str) -> String {
    let statement = |words: &[Word<'_>]| {
        let code = words
            .first()
            .zip(words.last())
            .and_then(|(first, last)| typed.get(first.start..last.range().end));
        format!("{{% {} %}}", code.unwrap_or_default())
    };
    let mut kept: Vec<(String, &str)> = Vec::new();
    for tag in earlier {
        match tag.keyword() {
            Some("set") => kept.push((statement(&tag.words), "")),
            Some("for") => kept.push((statement(&tag.words), "{% endfor %}")),
            Some("with") => kept.push((statement(&tag.words), "{% endwith %}")),
            Some("endfor" | "endwith") => while kept.pop().is_some_and(|(_, end)| end.is_empty()) {},
            _ => {}
        }
    }
    // The filter of a loop sees its item.
    let filter =
        open.words.iter().position(|word| word.text == "if").filter(|_| open.keyword() == Some("for"));
    kept.extend(filter.and_then(|end| open.words.get(..end)).map(|words| (statement(words), "{% endfor %}")));
    kept.retain(|(start, end)| template::template(&format!("{start}{end}")).1.is_empty());
    let ends: String = kept.iter().rev().map(|(_, end)| *end).collect();
    kept.into_iter().map(|(start, _)| start).chain([format!("{{{{ {expression} }}}}"), ends]).collect()
}

fn offers(projects: &[Checked], kind: ItemKind) -> Vec<Choice> {
    let mut choices = Vec::new();
    for checked in projects {
        let declarations = checked.declarations();
        for (name, (at, holding)) in &checked.index.offers {
            let of_declaration = at.and_then(|at| checked.index.values.get(&at)).into_iter().flatten();
            let held: Vec<_> = holding.as_ref().map_or_else(|| of_declaration.collect(), |held| vec![held]);
            let card = hover::built_in(name).filter(|_| at.is_none() && kind != ItemKind::Field);
            let declared = at.and_then(|at| declarations.get(&at).copied());
            choices.push(
                Choice::new(name, kind)
                    .about(card.unwrap_or_else(|| hover::describe(checked, name, declared, &held))),
            );
        }
    }
    choices
}

fn names(projects: &[Checked], arguments: Vec<Choice>) -> Vec<Choice> {
    let mut choices = offers(projects, ItemKind::Variable);
    // The checker never came here, as in a declaration that has no name yet.
    if choices.is_empty() {
        choices = declared(projects, |value| matches!(value.kind, Kind::Const | Kind::Input | Kind::Source));
    }
    let everywhere = BUILT_IN.iter().filter(|(name, ..)| !matches!(*name, "loop" | "tools"));
    choices.extend(everywhere.map(|(name, heading, about)| {
        let kind = if heading.contains('(') { ItemKind::Function } else { ItemKind::Variable };
        Choice::new(*name, kind).about(hover::Card::new(*heading, about))
    }));
    choices.extend(Choice::words(["true", "false", "none", "not"], ItemKind::Keyword));
    arguments.into_iter().chain(choices).collect()
}

/// The named arguments of the filter whose call the cursor is in.
fn arguments(tag: &Tag<'_>) -> Vec<Choice> {
    let starts_argument = tag.words.last().is_some_and(|word| matches!(word.text, "(" | ","));
    let call =
        open_call(&tag.words).filter(|(open, _)| starts_argument && tag.usage(open - 1) == Usage::Filter);
    let name = call.map_or("", |(_, name)| name);
    let params =
        FILTERS.iter().filter(|filter| filter.names.contains(&name)).flat_map(|filter| filter.params);
    let names = params.filter(|param| param.takes != Takes::Clock).map(|param| param.name);
    let choice =
        |name: &str| Choice { text: Some(format!("{name}=")), ..Choice::new(name, ItemKind::Property) };
    names.chain((name == "map").then_some("attribute")).map(choice).collect()
}

fn filter_names(filter: &Signature) -> impl Iterator<Item = Choice> {
    let names = filter.names.iter().filter(|name| name.starts_with(char::is_alphabetic));
    names.map(|name| Choice::new(*name, ItemKind::Function).about(hover::of_filter(filter)))
}
