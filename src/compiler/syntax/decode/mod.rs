//! Decodes KDL nodes into elements, validating them against the table of nodes.
//!
//! A misspelt name is reported and then read as the nearest known name, so that one typo causes one error.

mod shape;

use std::collections::HashMap;

use super::element::{Element, SettingUse};
use super::kdl::{Literal, Node, Scalar, Text};
use super::nodes::{CustomNames, DECLARATIONS, ElementKind, ElementSpec};
use super::settings::{Arity, REASON, Setting, Shape};
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::runtime::suggest::{self, Help};
use crate::runtime::wording::{self, quoted};

pub(super) fn declaration(node: Node, diagnostics: &mut Vec<RawDiagnostic>) -> Option<Element> {
    let word = node.name.as_str();
    if let Some(kind) = find_kind(DECLARATIONS, word) {
        return element(kind, node, diagnostics);
    }
    let help = match valid_parents(word).as_slice() {
        [] => suggest::help(word, "declarations", DECLARATIONS.iter().map(|kind| kind.spec().name)),
        parents => format!("it goes in {}", wording::list(parents)).into(),
    };
    let message = format!("unknown declaration {}", quoted(word));
    diagnostics.push(RawDiagnostic::new(Code::UnknownNode, node.name.span(), message).help(help));
    None
}

fn element(kind: ElementKind, node: Node, diagnostics: &mut Vec<RawDiagnostic>) -> Option<Element> {
    let element = Element {
        kind,
        keyword: node.name,
        args: Vec::new(),
        settings: Vec::new(),
        pairs: Vec::new(),
        children: Vec::new(),
        data: Vec::new(),
        has_errors: false,
    };
    let mut decoder = ElementDecoder { spec: kind.spec(), element, diagnostics };
    let is_usable = decoder.arguments(node.args);
    for (key, value) in node.props {
        decoder.property(key, value);
    }
    let pairs = std::mem::take(&mut decoder.element.pairs);
    decoder.element.pairs = decoder.without_duplicates(pairs);
    for child in node.children {
        decoder.child(child);
    }
    is_usable.then_some(decoder.element)
}

struct ElementDecoder<'a> {
    spec: &'static ElementSpec,
    element: Element,
    diagnostics: &'a mut Vec<RawDiagnostic>,
}

impl ElementDecoder<'_> {
    fn reject(&mut self, diagnostic: RawDiagnostic) {
        self.element.has_errors = true;
        self.diagnostics.push(diagnostic);
    }

    fn check_shape(&mut self, subject: &str, shape: Shape, value: Scalar) -> Option<Scalar> {
        shape::check(subject, shape, value).map_err(|diagnostic| self.reject(diagnostic)).ok()
    }

    /// Returns whether all required arguments are present and valid.
    fn arguments(&mut self, args: Vec<Scalar>) -> bool {
        let spec = self.spec;
        let usage = format!("write `{}`", spec.usage());
        let keyword = quoted(self.element.keyword.as_str());
        let mut is_usable = args.len() >= spec.args.len();
        if let Some((name, _)) = spec.args.get(args.len()) {
            let message = format!("{keyword} lacks its {}", name.to_lowercase());
            self.reject(RawDiagnostic::new(Code::Missing, self.element.keyword.span(), message).help(&usage));
        }
        for (index, value) in args.into_iter().enumerate() {
            let Some((name, shape)) = spec.args.get(index).copied().or(spec.rest) else {
                let help = match value.text().and_then(|word| self.setting(word.as_str())) {
                    Some(setting) => format!("a setting is written `{}=…`", setting.name),
                    None if value.text().is_some_and(|word| word.as_str().ends_with('\'')) => {
                        "single quotes do not make a string; use double quotes".to_owned()
                    }
                    None if self.setting("text").is_some() => "a body is written `text=\"…\"`".to_owned(),
                    None => usage,
                };
                let message = format!("{keyword} takes no such argument");
                self.reject(RawDiagnostic::new(Code::InvalidValue, value.span, message).help(help));
                break;
            };
            let settings = spec.settings.iter().copied().flatten();
            let numeric = settings.filter(|setting| matches!(setting.shape, Shape::Int | Shape::Count));
            if let (Shape::Name, Literal::Int(number), true) = (shape, &value.value, index >= spec.args.len())
                && let written @ [_, ..] = numeric
                    .map(|setting| format!("`{}={number}`", setting.name))
                    .collect::<Vec<_>>()
                    .as_slice()
            {
                let message = format!("{keyword} takes a number only as a setting");
                let help = format!("write {}", written.join(" or "));
                self.reject(RawDiagnostic::new(Code::InvalidValue, value.span, message).help(help));
                continue;
            }
            let value = self.check_shape(&format!("the {} of {keyword}", name.to_lowercase()), shape, value);
            is_usable &= value.is_some() || index >= spec.args.len();
            self.element.args.extend(value);
        }
        is_usable
    }

    fn setting(&self, name: &str) -> Option<&'static Setting> {
        self.spec.settings().find(|setting| setting.name == name)
    }

    fn property(&mut self, key: Text, value: Scalar) {
        let name = key.as_str();
        if let Some(setting) = self.setting(name) {
            return self.add_setting(setting, key.span(), vec![value], Vec::new());
        }
        let holds_fields = matches!(
            self.element.kind,
            ElementKind::Parameters | ElementKind::Provider | ElementKind::Review
        );
        if self.spec.custom_names == CustomNames::Bindings || holds_fields {
            return self.element.pairs.push((key, value));
        }
        // `cache="1h"` means the node `cache "1h"`, but its position among the children would be a guess.
        let help = match find_kind(self.spec.children, name) {
            Some(kind) => format!("write it as a child node: `{{ {} }}`", kind.spec().usage()).into(),
            None if self.element.kind == ElementKind::Set && self.element.args.is_empty() => {
                format!("leave out the `=`: `set {name} …`").into()
            }
            None if self.spec.custom_names != CustomNames::Nothing => {
                format!("write it as a child node: `{{ {name} … }}`").into()
            }
            None if self.element.kind == ElementKind::Exec => {
                format!("quote the whole argument: `\"{name}=…\"`").into()
            }
            None if self.element.kind == ElementKind::Model => match self.nearest_setting(name) {
                Some(near) => Help::did_you_mean(near.name),
                None => format!("a provider's own parameter goes in `params {name}=…`").into(),
            },
            None => suggest::help(name, "settings", self.spec.settings().map(|setting| setting.name)),
        };
        let message = format!("{} has no setting {}", quoted(self.element.keyword.as_str()), quoted(name));
        self.reject(RawDiagnostic::new(Code::UnknownSetting, key.span(), message).help(help));
        self.recover_setting(name, key.span(), vec![value], Vec::new());
    }

    fn nearest_setting(&self, name: &str) -> Option<&'static Setting> {
        self.setting(suggest::nearest(name, self.spec.settings().map(|setting| setting.name))?)
    }

    /// Reads a misspelt setting as the nearest known setting, and suppresses any further errors in it.
    fn recover_setting(&mut self, name: &str, key: Span, values: Vec<Scalar>, pairs: Vec<(Text, Scalar)>) {
        if let Some(setting) = self.nearest_setting(name) {
            let reported = self.diagnostics.len();
            self.add_setting(setting, key, values, pairs);
            self.diagnostics.truncate(reported);
        }
    }

    fn without_duplicates(&mut self, mut pairs: Vec<(Text, Scalar)>) -> Vec<(Text, Scalar)> {
        let mut seen = HashMap::new();
        pairs.retain(|(key, _)| {
            let first = *seen.entry(key.as_str().to_owned()).or_insert(key.span());
            if first != key.span() {
                self.reject(duplicate(key.as_str(), key.span(), first));
            }
            first == key.span()
        });
        pairs
    }

    fn child(&mut self, node: Node) {
        match self.spec.custom_names {
            CustomNames::Data => return self.element.data.push(node),
            CustomNames::Fields => return self.add_child(ElementKind::Field, node),
            CustomNames::Nothing | CustomNames::Bindings => {}
        }
        let name = node.name.as_str();
        if let Some(kind) = find_kind(self.spec.children, name) {
            return self.add_child(kind, node);
        }
        if let Some(setting) = self.setting(name) {
            if let Some(inner) = node.children.first() {
                let message = format!("the setting `{name}` takes no child nodes");
                self.reject(RawDiagnostic::new(Code::UnknownNode, inner.name.span(), message));
            }
            return self.add_setting(setting, node.name.span(), node.args, node.props);
        }
        self.misplaced(node);
    }

    fn misplaced(&mut self, node: Node) {
        let name = node.name.as_str();
        let children = || self.spec.children.iter().map(|kind| kind.spec().name);
        let parents = valid_parents(name);
        let help = if find_kind(DECLARATIONS, name).is_some() {
            format!("a `{name}` is declared at the top level of a file").into()
        } else if !parents.is_empty() {
            format!("it goes in {}", wording::list(&parents)).into()
        } else if self.spec.custom_names == CustomNames::Bindings {
            format!("write it on the same line, as `{name}=\"…\"`").into()
        } else {
            let known = children().chain(self.spec.settings().map(|setting| setting.name));
            suggest::help(name, "nodes and settings here", known)
        };
        let near = suggest::nearest(name, children()).and_then(|near| find_kind(self.spec.children, near));
        let message = format!("{} cannot hold {}", quoted(self.element.keyword.as_str()), quoted(name));
        self.reject(RawDiagnostic::new(Code::UnknownNode, node.name.span(), message).help(help));
        match near {
            // A real word in the wrong place is no typo.
            _ if !parents.is_empty() => {}
            Some(kind) => self.element.children.extend(element(kind, node, &mut Vec::new())),
            None => self.recover_setting(name, node.name.span(), node.args, node.props),
        }
    }

    fn add_child(&mut self, kind: ElementKind, node: Node) {
        if kind.spec().is_unique
            && let Some(earlier) = self.element.child(kind)
        {
            return self.reject(duplicate(node.name.as_str(), node.name.span(), earlier.keyword.span()));
        }
        let child = element(kind, node, self.diagnostics);
        self.element.has_errors |= child.is_none();
        self.element.children.extend(child);
    }

    fn add_setting(
        &mut self,
        setting: &'static Setting,
        key: Span,
        values: Vec<Scalar>,
        props: Vec<(Text, Scalar)>,
    ) {
        let Setting { name, arity, shape, .. } = *setting;
        if !matches!(arity, Arity::Repeated | Arity::Named)
            && let Some(earlier) = self.element.key(setting)
        {
            return self.reject(duplicate(name, key, earlier));
        }
        let max_values = match arity {
            Arity::One | Arity::Attributes => 1,
            Arity::Named => 2,
            Arity::Several | Arity::Repeated => usize::MAX,
        };
        if let Some(extra) = values.get(max_values) {
            let message = format!("`{name}` takes no further value");
            self.reject(RawDiagnostic::new(Code::InvalidValue, extra.span, message));
        } else if values.is_empty() && (arity != Arity::Named || props.is_empty()) {
            self.reject(RawDiagnostic::new(Code::Missing, key, format!("`{name}` lacks its value")));
        }
        let subject = format!("`{name}`");
        let values = values.into_iter().take(max_values);
        let values = values.filter_map(|value| self.check_shape(&subject, shape, value)).collect();
        let mut pairs = Vec::new();
        for (key, value) in props {
            match arity {
                Arity::Attributes | Arity::Named => {
                    let value = self.check_shape(&quoted(key.as_str()), Shape::Template, value);
                    pairs.extend(value.map(|value| (key, value)));
                }
                _ if name == "escape" && key.as_str() == REASON.name => self.property(key, value),
                _ => {
                    let message = format!("`{name}` has no setting {}", quoted(key.as_str()));
                    let help = format!("settings of `{}` go on its own line", self.element.keyword.as_str());
                    self.reject(RawDiagnostic::new(Code::UnknownSetting, key.span(), message).help(help));
                }
            }
        }
        let pairs = self.without_duplicates(pairs);
        self.element.settings.push(SettingUse { setting, key, values, pairs });
    }
}

pub(crate) fn find_kind(kinds: &[ElementKind], name: &str) -> Option<ElementKind> {
    kinds.iter().copied().find(|kind| kind.spec().name == name)
}

/// The nodes that take a child or a setting of this name.
fn valid_parents(name: &str) -> Vec<&'static str> {
    let takes = |spec: &&ElementSpec| {
        find_kind(spec.children, name).is_some() || spec.settings().any(|setting| setting.name == name)
    };
    ElementKind::ALL.iter().map(|kind| kind.spec()).filter(takes).map(|spec| spec.name).collect()
}

fn duplicate(name: &str, again: Span, first: Span) -> RawDiagnostic {
    RawDiagnostic::new(Code::DuplicateSetting, again, format!("{} is given twice", quoted(name)))
        .note(first, "it is first given here")
}
