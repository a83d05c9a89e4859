//! A plan's templates as text.

use std::collections::BTreeMap;

use super::scope::{Scope, Stretch};
use super::tokens::variables;
use super::{readable, rule_name};
use crate::plan::{Form, Print, TemplateId};

/// The compiler cuts the text of an expression at this many characters, which may end in a space.
const CUT_AT: usize = 119;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::report) enum Spelling {
    /// Printed expressions as the author wrote them.
    Plain,
    /// One way to write each expression, with each param as what it was given.
    Normal,
    /// The same, with each print's escaping.
    Detailed,
    /// The generated code and its escaping, to compare. Layout and local names do not show in it, and all else does.
    Exact,
}

/// Spells the stretches of one template.
struct Speller<'s, 'a> {
    scope: &'s Scope<'a>,
    spelling: Spelling,
    /// The author's name for each generated one, where a print gives it away.
    written: BTreeMap<String, &'a str>,
}

impl<'a> Scope<'a> {
    pub fn text(&self, id: TemplateId, spelling: Spelling) -> String {
        let stretches = self.stretches(id);
        let written = if spelling == Spelling::Exact { BTreeMap::new() } else { written_names(&stretches) };
        let speller = Speller { scope: self, spelling, written };
        let spell = |stretch| match stretch {
            Stretch::Text(text) => text.to_owned(),
            Stretch::Print(print, code) => format!("{{{{ {} }}}}", speller.print(print, code)),
            Stretch::Statement(code) => speller.statement(code),
        };
        stretches.into_iter().map(spell).collect()
    }

    pub fn expression(&self, id: TemplateId, spelling: Spelling) -> String {
        let speller = Speller { scope: self, spelling, written: BTreeMap::new() };
        match self.stretches(id).pop() {
            Some(Stretch::Print(print, code)) => speller.print(print, code),
            _ => String::new(),
        }
    }
}

impl Speller<'_, '_> {
    fn name(&self, generated: &str) -> Option<String> {
        let written = self.written.get(generated).map(|name| (*name).to_owned());
        match self.scope.meaning(generated) {
            Some(meaning) => Some(written.filter(|_| self.spelling == Spelling::Plain).unwrap_or(meaning)),
            None => written.or_else(|| Some(format!("value{}", local_number(generated)?))),
        }
    }

    fn print(&self, print: &Print, code: &str) -> String {
        let readable = || readable::expression(code, print.form, &|word| self.name(word));
        let expression = match self.spelling {
            Spelling::Plain if print.source.chars().count() < CUT_AT => return print.source.clone(),
            Spelling::Plain | Spelling::Normal => return readable(),
            Spelling::Detailed => readable(),
            Spelling::Exact => {
                let form = match print.form {
                    Form::Plain => "",
                    Form::Join | Form::JoinWithData => " → join",
                    Form::Json => " → tojson",
                };
                self.scope.exact(code) + form
            }
        };
        let rules = print.treatment.rules.iter().chain(&print.placement).map(rule_name);
        let steps = rules.chain(print.treatment.is_guarded().then(|| "guard".to_owned()));
        steps.fold(expression, |all, step| format!("{all} → {step}"))
    }

    fn statement(&self, code: &str) -> String {
        let text = match self.spelling {
            Spelling::Exact => self.scope.exact(code),
            _ => readable::statement(code, &|word| self.name(word)),
        };
        // The checker adds these, to carry a name out of a branch.
        let is_idle = assignment(&text).is_some_and(|(target, value)| target == value);
        if is_idle { String::new() } else { format!("{{% {text} %}}") }
    }
}

/// The checker numbers the names that a template sets.
fn local_number(generated: &str) -> Option<usize> {
    generated.strip_prefix("_t")?.parse().ok()
}

fn assignment(statement: &str) -> Option<(&str, &str)> {
    statement.strip_prefix("set ")?.split_once(" = ")
}

/// A plan has no local names, but it has each print both as code and as written, and those can be laid side by side.
fn written_names<'a>(stretches: &[Stretch<'a>]) -> BTreeMap<String, &'a str> {
    let mut names = BTreeMap::new();
    for stretch in stretches {
        let Stretch::Print(print, code) = *stretch else { continue };
        let readable = readable::expression(code, print.form, &|_| None);
        let (generated, written) = (variables(&readable), variables(&print.source));
        let pairs = generated.iter().zip(&written).filter(|(generated, written)| generated != written);
        if generated.len() == written.len() && pairs.clone().all(|(generated, _)| generated.starts_with('_'))
        {
            names.extend(pairs.map(|(generated, written)| ((*generated).to_owned(), *written)));
        }
    }
    // What is only copied to a name was set under that name too.
    for stretch in stretches.iter().rev() {
        if let Stretch::Statement(code) = stretch
            && let Some((target, value)) = assignment(code).filter(|(_, value)| local_number(value).is_some())
            && let Some(&name) = names.get(target)
        {
            names.entry(value.to_owned()).or_insert(name);
        }
    }
    names
}
