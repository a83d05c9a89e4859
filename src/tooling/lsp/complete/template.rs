//! Completion of names, fields and filters in a template or an expression.
//!
//! The text typed so far is reduced to a stub: a valid template that binds the same names and then reads [`CURSOR`].
//! The checker reports what could stand there.

use gen_lsp_types::CompletionItemKind as ItemKind;

use super::{Candidate, Completions, EditContext, declared};
use crate::compiler::check::CURSOR;
use crate::compiler::check::signatures::{ArgKind, FILTERS, Signature, TESTS};
use crate::compiler::syntax::ElementKind;
use crate::compiler::template;
use crate::tooling::lsp::checked::CheckedProject;
use crate::tooling::lsp::hover::{self, BUILT_IN};
use crate::tooling::lsp::lexer::{self, NameUsage, TagKind, TagWord, TemplateTag, WordKind};

const STATEMENTS: [&str; 14] = [
    "if", "elif", "else", "endif", "for", "endfor", "break", "continue", "set", "with", "endwith", "include",
    "raw", "endraw",
];
const OPERATORS: [&str; 7] = ["and", "or", "not", "in", "is", "if", "else"];

/// The kind of item that can stand at the cursor.
enum Expected {
    /// A name. This variant and the next two carry an expression with [`CURSOR`] in it, for the checker.
    Name(String),
    Field(String),
    Variant(String),
    Table(&'static [Signature]),
    Words(&'static [&'static str]),
    Tool,
    Path,
}

/// Completes the end of `typed`. `check` checks the projects with a stub in place of `typed`, and returns `None` if
/// the file is not a template.
pub(super) fn complete<'w>(
    context: &mut EditContext<'w>,
    typed: &str,
    is_expression: bool,
    check: impl FnOnce(&mut EditContext<'w>, String) -> Option<Vec<CheckedProject>>,
) -> Option<Completions> {
    let mut tags = if is_expression { vec![lexer::expression(typed)] } else { lexer::tags(typed) };
    let mut tag = tags.pop().filter(|tag| tag.closer.is_none() && tag.kind != TagKind::Comment)?;
    let is_partial = |word: &mut TagWord<'_>| {
        word.range().end == typed.len() && matches!(word.kind, WordKind::Name | WordKind::UnclosedString)
    };
    let partial = tag.words.pop_if(is_partial);
    let quoted = partial.filter(|word| word.kind == WordKind::UnclosedString);
    let mut start = partial.map_or(typed.len(), |word| word.start + usize::from(quoted.is_some()));
    let expected = if quoted.is_some() { in_string(typed, &tag, &mut start)? } else { in_code(typed, &tag)? };

    let expression = match &expected {
        Expected::Name(code) | Expected::Field(code) | Expected::Variant(code) => code,
        _ => "none",
    };
    let stub = if is_expression { expression.to_owned() } else { stub(typed, &tags, &tag, expression) };
    let projects = check(context, stub)?;
    let candidates = match expected {
        Expected::Name(_) => names(&projects, arguments(&tag)),
        Expected::Field(_) => checker_candidates(&projects, ItemKind::Field),
        Expected::Variant(_) => Candidate::words(
            projects.iter().flat_map(|checked| &checked.index.variants),
            ItemKind::EnumMember,
        ),
        Expected::Table(table) => table.iter().flat_map(filter_names).collect(),
        Expected::Words(words) => Candidate::words(words.iter().copied(), ItemKind::Keyword),
        Expected::Tool => declared(&projects, |element| element.kind == ElementKind::Tool),
        Expected::Path => {
            let (len, paths) = context.paths(typed.get(start..)?);
            start = typed.len() - len;
            paths
        }
    };
    Some((start..typed.len(), candidates))
}

fn in_code(typed: &str, tag: &TemplateTag<'_>) -> Option<Expected> {
    let last = tag.words.last();
    let follows_value = last.is_some_and(|word| match word.kind {
        WordKind::Name => tag.usage(tag.words.len() - 1) != NameUsage::Keyword,
        WordKind::Punctuation => matches!(word.text, ")" | "]" | "}"),
        _ => true,
    });
    Some(match tag.usage(tag.words.len()) {
        NameUsage::Keyword => Expected::Words(&STATEMENTS),
        NameUsage::Field => {
            Expected::Field(format!("{}.{CURSOR}", operand(typed, tag.words.split_last()?.1, false)?))
        }
        NameUsage::Filter => Expected::Table(FILTERS),
        NameUsage::Test => Expected::Table(TESTS),
        NameUsage::Target if follows_value && tag.keyword() == Some("for") => Expected::Words(&["in"]),
        NameUsage::Target => return None,
        _ if follows_value => Expected::Words(&OPERATORS),
        _ => Expected::Name(CURSOR.to_owned()),
    })
}

/// The kind of item expected in a string literal whose text begins at `start`. For a dotted path of fields, `start` is
/// moved to the last field.
fn in_string(typed: &str, tag: &TemplateTag<'_>, start: &mut usize) -> Option<Expected> {
    let texts: Vec<_> = tag.words.iter().map(|word| word.text).collect();
    let compared = |signs: usize| operand(typed, tag.words.get(..texts.len() - signs)?, false);
    match texts.as_slice() {
        ["include"] => return Some(Expected::Path),
        [.., "tool", "("] => return Some(Expected::Tool),
        [.., "==" | "!="] => return Some(Expected::Variant(format!("{}.{CURSOR}", compared(1)?))),
        _ => {}
    }
    let (open, name) = open_call(&tag.words)?;
    let filter = FILTERS.iter().find(|filter| filter.names.contains(&name))?;
    let takes_field_first =
        name.ends_with("attr") || filter.params.first().is_some_and(|first| first.kind == ArgKind::Field);
    match texts.get(open + 1..)? {
        [] if takes_field_first => {}
        [.., "attribute" | "field", "="] => {}
        [] if name == "map" => return Some(Expected::Table(FILTERS)),
        [] if matches!(name, "select" | "reject") => return Some(Expected::Table(TESTS)),
        [_, ","] if name.ends_with("attr") => return Some(Expected::Table(TESTS)),
        _ => return None,
    }
    let list = operand(typed, tag.words.get(..open.checked_sub(2)?)?, true)?;
    let path = typed.get(*start..)?.rsplit_once('.').map_or(String::new(), |(path, _)| format!("{path}."));
    *start += path.len();
    Some(Expected::Field(format!("({list} | first).{path}{CURSOR}")))
}

/// The index of the innermost unclosed parenthesis, and the name before it.
fn open_call<'a>(words: &[TagWord<'a>]) -> Option<(usize, &'a str)> {
    let mut depth = 0;
    let open = words.iter().rposition(|word| {
        depth += i32::from(word.text == ")") - i32::from(word.text == "(");
        depth < 0
    })?;
    Some((open, words.get(open.checked_sub(1)?)?.text))
}

/// The operand at the end of `words`: a name with its fields and indexes, and optionally its filters.
fn operand<'a>(typed: &'a str, words: &[TagWord<'_>], with_filters: bool) -> Option<&'a str> {
    let mut depth = 0_usize;
    let mut first = None::<&TagWord<'_>>;
    for word in words.iter().rev() {
        let next = first.map_or(".", |first| first.text);
        let is_called =
            matches!(next, "(" | "[") && !OPERATORS.contains(&word.text) && !STATEMENTS.contains(&word.text);
        let belongs = match word.text {
            _ if depth > 0 => true,
            "." => true,
            "|" => with_filters,
            ")" | "]" | "}" => matches!(next, "." | "|" | "["),
            _ => word.kind != WordKind::Punctuation && (matches!(next, "." | "|") || is_called),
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

/// A template that prints `expression` with the bindings of the `earlier` tags and of the `open` tag in scope.
fn stub(typed: &str, earlier: &[TemplateTag<'_>], open: &TemplateTag<'_>, expression: &str) -> String {
    let statement = |words: &[TagWord<'_>]| {
        let range = words.first().zip(words.last()).map(|(first, last)| first.start..last.range().end);
        let code = range.and_then(|range| typed.get(range));
        debug_assert!(code.is_some(), "a statement has at least its keyword");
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
    kept.retain(|(start, end)| {
        template::template(&format!("{start}{end}"), template::Syntax::PROMPTPLAN).1.is_empty()
    });
    let ends: String = kept.iter().rev().map(|(_, end)| *end).collect();
    kept.into_iter().map(|(start, _)| start).chain([format!("{{{{ {expression} }}}}"), ends]).collect()
}

fn checker_candidates(projects: &[CheckedProject], kind: ItemKind) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for checked in projects {
        let declarations = checked.declarations();
        for (name, (at, holding)) in &checked.index.completions {
            let of_declaration = at.and_then(|at| checked.index.values.get(&at)).into_iter().flatten();
            let inferred: Vec<_> =
                holding.as_ref().map_or_else(|| of_declaration.collect(), |inferred| vec![inferred]);
            let card = hover::built_in(name).filter(|_| at.is_none() && kind != ItemKind::Field);
            let declared = at.and_then(|at| declarations.get(&at).copied());
            let card = card.unwrap_or_else(|| hover::describe(checked, name, declared, &inferred));
            candidates.push(Candidate::new(name, kind).with_card(card));
        }
    }
    candidates
}

fn names(projects: &[CheckedProject], arguments: Vec<Candidate>) -> Vec<Candidate> {
    let mut candidates = checker_candidates(projects, ItemKind::Variable);
    // The checker never reached the cursor, as in a declaration that has no name yet.
    if candidates.is_empty() {
        candidates = declared(projects, |value| {
            matches!(value.kind, ElementKind::Const | ElementKind::Input | ElementKind::Source)
        });
    }
    let everywhere = BUILT_IN.iter().filter(|(name, ..)| !matches!(*name, "loop" | "tools"));
    candidates.extend(everywhere.map(|(name, heading, about)| {
        let kind = if heading.contains('(') { ItemKind::Function } else { ItemKind::Variable };
        Candidate::new(*name, kind).with_card(hover::HoverCard::new(*heading, about))
    }));
    candidates.extend(Candidate::words(["true", "false", "none", "not"], ItemKind::Keyword));
    arguments.into_iter().chain(candidates).collect()
}

/// The named arguments of the filter whose call the cursor is in.
fn arguments(tag: &TemplateTag<'_>) -> Vec<Candidate> {
    let starts_argument = tag.words.last().is_some_and(|word| matches!(word.text, "(" | ","));
    let call =
        open_call(&tag.words).filter(|(open, _)| starts_argument && tag.usage(open - 1) == NameUsage::Filter);
    let name = call.map_or("", |(_, name)| name);
    let params =
        FILTERS.iter().filter(|filter| filter.names.contains(&name)).flat_map(|filter| filter.params);
    let names = params.filter(|param| param.kind != ArgKind::Clock).map(|param| param.name);
    let candidate =
        |name: &str| Candidate { text: Some(format!("{name}=")), ..Candidate::new(name, ItemKind::Property) };
    names.chain((name == "map").then_some("attribute")).map(candidate).collect()
}

fn filter_names(filter: &Signature) -> impl Iterator<Item = Candidate> {
    let names = filter.names.iter().filter(|name| name.starts_with(char::is_alphabetic));
    names.map(|name| Candidate::new(*name, ItemKind::Function).with_card(hover::of_filter(filter)))
}
