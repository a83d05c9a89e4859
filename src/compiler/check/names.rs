//! Name resolution: the symbol table, and errors for duplicate, invalid and unknown names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Checker;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::compiler::template;
use crate::compiler::template::ast::ExprKind;
use crate::plan::{NOW, TOOLS};
use crate::runtime::suggest::{self, Help};
use crate::runtime::wording::quoted;

/// The built-in values, which an input or a param may hide.
pub(crate) const BUILT_IN_VALUES: [&str; 3] = [NOW, TOOLS, "today"];
const RESERVED: &[&str] = &["loop", "self", "and", "or", "not", "in", "is", "if", "else", "recursive"];
/// The most unknown names that get help. Each is compared with every declared name, which is quadratic without a bound.
const HELPED_NAMES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Namespace {
    Value,
    Section,
    Type,
    Prompt,
    Tool,
    Model,
    Server,
    Level,
    Rule,
}

impl Namespace {
    pub fn of(kind: ElementKind) -> Option<Namespace> {
        Some(match kind {
            ElementKind::Const | ElementKind::Input | ElementKind::Secret | ElementKind::Source => {
                Namespace::Value
            }
            ElementKind::Block | ElementKind::Group => Namespace::Section,
            ElementKind::Type | ElementKind::Enum => Namespace::Type,
            ElementKind::Prompt => Namespace::Prompt,
            ElementKind::Tool => Namespace::Tool,
            ElementKind::Model => Namespace::Model,
            ElementKind::Server => Namespace::Server,
            ElementKind::Trust => Namespace::Level,
            ElementKind::Escape => Namespace::Rule,
            _ => return None,
        })
    }

    /// The singular and the plural that messages use for a member.
    fn nouns(self) -> (&'static str, &'static str) {
        match self {
            Namespace::Value => ("name", "values"),
            Namespace::Section => ("block or group", "blocks and groups"),
            Namespace::Type => ("type", "types"),
            Namespace::Prompt => ("prompt", "prompts"),
            Namespace::Tool => ("tool", "tools"),
            Namespace::Model => ("model", "models"),
            Namespace::Server => ("server", "servers"),
            Namespace::Level => ("trust level", "levels"),
            Namespace::Rule => ("escaping rule", "rules"),
        }
    }
}

#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    declared: BTreeMap<Namespace, BTreeMap<&'a str, &'a Element>>,
    /// The prompts that some source asks.
    pub asked: BTreeSet<&'a str>,
    pub has_group_of_tools: bool,
    pub retired: BTreeMap<&'a str, Span>,
    /// The help for each unknown name so far, by its namespace, itself, and the undeclared names that were valid there.
    helped: HashMap<(Namespace, String, Vec<String>), Help>,
}

impl<'a> SymbolTable<'a> {
    pub fn get(&self, namespace: Namespace, name: &str) -> Option<&'a Element> {
        self.declared.get(&namespace)?.get(name).copied()
    }

    pub fn value_kind(&self, name: &str) -> Option<ElementKind> {
        self.get(Namespace::Value, name).map(|value| value.kind)
    }

    pub fn all(&self, namespace: Namespace) -> Vec<&'a Element> {
        self.declared.get(&namespace).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// Help for an unknown name, unless `HELPED_NAMES` others have had it.
    fn help(&mut self, namespace: Namespace, name: &str, also: &[&str]) -> Option<Help> {
        let key = (namespace, name.to_owned(), also.iter().map(ToString::to_string).collect());
        if self.helped.len() >= HELPED_NAMES || self.helped.contains_key(&key) {
            return self.helped.get(&key).cloned();
        }
        let declared = self.all(namespace).into_iter().map(|element| element.name().as_str());
        let known = declared.filter(|known| !also.contains(known)).chain(also.iter().copied());
        let mut help = suggest::help(name, namespace.nouns().1, known);
        if help.suggestion.is_none()
            && let Some(other) = self.declared.values().find_map(|names| names.get(name))
        {
            let keyword = other.keyword.as_str();
            help = format!("`{name}` is declared with `{keyword}`, so it cannot be used here").into();
        }
        self.helped.insert(key, help.clone());
        Some(help)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn declare_names(&mut self) {
        for element in &self.declarations.elements {
            if element.kind == ElementKind::Retired {
                self.names.retired.extend(element.words().map(|name| (name.as_str(), name.span())));
            }
            self.names.asked.extend(element.child(ElementKind::Ask).map(|ask| ask.name().as_str()));
            self.names.has_group_of_tools |=
                element.kind == ElementKind::Group && element.child(ElementKind::Tools).is_some();
            let Some(namespace) = Namespace::of(element.kind) else { continue };
            let name = element.name();
            self.mention(name.inner(), name.inner());
            match self.names.get(namespace, name.as_str()) {
                Some(first) => self.report_duplicate(name, first.name().span()),
                None => {
                    self.names.declared.entry(namespace).or_default().insert(name.as_str(), element);
                }
            }
            if namespace == Namespace::Value {
                self.check_identifier(name);
                if element.kind != ElementKind::Input && BUILT_IN_VALUES.contains(&name.as_str()) {
                    let message = format!("{} cannot be a name here", quoted(name.as_str()));
                    let help = "only an input or a param can hide a built-in value; choose another";
                    self.error_with_help(Code::InvalidName, name.span(), message, help);
                }
            }
        }
    }

    pub(super) fn report_duplicate(&mut self, name: &Text, first: Span) {
        let message = format!("{} is declared twice", quoted(name.as_str()));
        let diagnostic = RawDiagnostic::new(Code::DuplicateName, name.span(), message);
        self.report(diagnostic.note(first, "it is first declared here"));
    }

    /// Keeps the first item of each name, and reports the others.
    pub(super) fn dedup_names<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        name: impl Fn(&T) -> &Text,
    ) -> Vec<T> {
        let mut seen = BTreeMap::new();
        let mut kept = Vec::new();
        for item in items {
            match seen.get(name(&item).as_str()) {
                Some(first) => self.report_duplicate(name(&item), *first),
                None => {
                    seen.insert(name(&item).as_str().to_owned(), name(&item).span());
                    kept.push(item);
                }
            }
        }
        kept
    }

    /// Checks that templates can spell `name`. Names that start with `_` are reserved for slots and defaults.
    pub(super) fn check_identifier(&mut self, name: &Text) {
        let word = name.as_str();
        let spellable = matches!(template::expression(word).0.kind, ExprKind::Name(read) if read == word);
        let help = match () {
            () if RESERVED.contains(&word) => "templates use this word themselves; choose another".to_owned(),
            () if spellable && !word.starts_with('_') => return,
            () if word.contains('-') => {
                format!("a template reads `-` as minus; write `{}`", word.replace('-', "_"))
            }
            () => "start with a letter, and use only letters, digits and `_`".to_owned(),
        };
        let message = format!("{} cannot name a value", quoted(word));
        self.error_with_help(Code::InvalidName, name.span(), message, help);
    }

    /// Finds a declaration, or reports that there is none.
    pub(super) fn resolve_name(&mut self, namespace: Namespace, name: &Text) -> Option<&'a Element> {
        self.mention_of(namespace, name.as_str(), name.inner());
        let found = self.names.get(namespace, name.as_str());
        if found.is_none() {
            self.report_unknown(namespace, name.as_str(), name.span(), &[]);
        }
        found
    }

    /// Reports an unknown name. `also` lists the valid names that have no top-level declaration.
    pub(super) fn report_unknown(&mut self, namespace: Namespace, name: &str, span: Span, also: &[&str]) {
        if !self.pass.mode.reports() || self.declarations.may_be_unparsed(name) {
            return;
        }
        let (noun, _) = namespace.nouns();
        let code = if namespace == Namespace::Type { Code::UnknownType } else { Code::UnknownName };
        let diagnostic = RawDiagnostic::new(code, span, format!("unknown {noun} {}", quoted(name)));
        let help = self.names.help(namespace, name, also);
        self.report(RawDiagnostic { help, ..diagnostic });
    }
}
