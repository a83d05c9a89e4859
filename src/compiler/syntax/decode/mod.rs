//! Holds each KDL node against the table.
//!
//! A misspelt name is reported and then read as the one it is nearest to, so that one typo is one error.

mod shape;

use std::collections::HashMap;

use super::element::{Element, Given};
use super::kdl::{Node, Scalar, Text};
use super::nodes::{DECLARATIONS, Kind, Own, Spec};
use super::settings::{Extent, REASON, Setting, Shape};
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::runtime::suggest::{self, quoted};

pub(super) fn declaration(node: Node, problems: &mut Vec<Problem>) -> Option<Element> {
    let word = node.name.as_str();
    let names = || DECLARATIONS.iter().map(|kind| kind.spec().name);
    let find = |word: &str| DECLARATIONS.iter().copied().find(|kind| kind.spec().name == word);
    if let Some(kind) = find(word) {
        return element(kind, node, problems);
    }
    let help = match homes_of(word).as_slice() {
        [] => suggest::help(word, "declarations", names()),
        homes => format!("it goes in {}", suggest::list(homes)),
    };
    let message = format!("unknown declaration {}", quoted(word));
    problems.push(Problem::new(Code::UnknownNode, node.name.span(), message).help(help));
    None
}

fn element(kind: Kind, node: Node, problems: &mut Vec<Problem>) -> Option<Element> {
    let element = Element {
        kind,
        keyword: node.name,
        args: Vec::new(),
        settings: Vec::new(),
        pairs: Vec::new(),
        children: Vec::new(),
        data: Vec::new(),
        damaged: false,
    };
    let mut decoder = Decoder { spec: kind.spec(), element, problems };
    let whole = decoder.arguments(node.args);
    for (key, value) in node.props {
        decoder.property(key, value);
    }
    let pairs = std::mem::take(&mut decoder.element.pairs);
    decoder.element.pairs = decoder.distinct(pairs);
    for child in node.children {
        decoder.child(child);
    }
    whole.then_some(decoder.element)
}

struct Decoder<'a> {
    spec: &'static Spec,
    element: Element,
    problems: &'a mut Vec<Problem>,
}

impl Decoder<'_> {
    fn reject(&mut self, problem: Problem) {
        self.element.damaged = true;
        self.problems.push(problem);
    }

    fn fits(&mut self, what: &str, shape: Shape, value: Scalar) -> Option<Scalar> {
        shape::check(what, shape, value).map_err(|problem| self.reject(problem)).ok()
    }

    /// Returns whether all the required ones are usable.
    fn arguments(&mut self, args: Vec<Scalar>) -> bool {
        let (spec, given) = (self.spec, args.len());
        let usage = format!("write `{}`", spec.usage());
        let keyword = quoted(self.element.keyword.as_str());
        let mut whole = given >= spec.args.len();
        if let Some((name, _)) = spec.args.get(given) {
            let message = format!("{keyword} lacks its {}", name.to_lowercase());
            self.reject(Problem::new(Code::Missing, self.element.keyword.span(), message).help(&usage));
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
                self.reject(Problem::new(Code::InvalidValue, value.span, message).help(help));
                break;
            };
            let value = self.fits(&format!("the {} of {keyword}", name.to_lowercase()), shape, value);
            whole &= value.is_some() || index >= spec.args.len();
            self.element.args.extend(value);
        }
        whole
    }

    fn setting(&self, name: &str) -> Option<&'static Setting> {
        self.spec.settings().find(|setting| setting.name == name)
    }

    fn child_kind(&self, name: &str) -> Option<Kind> {
        self.spec.children.iter().copied().find(|kind| kind.spec().name == name)
    }

    fn property(&mut self, key: Text, value: Scalar) {
        let name = key.as_str();
        if let Some(setting) = self.setting(name) {
            return self.give(setting, key.span(), vec![value], Vec::new());
        }
        if self.spec.own == Own::Bindings || self.element.kind == Kind::Parameters {
            return self.element.pairs.push((key, value));
        }
        // `cache="1h"` is the node `cache "1h"`, but where it stands among the others would be a guess.
        let help = match self.child_kind(name) {
            Some(kind) => format!("write it as a child node: `{{ {} }}`", kind.spec().usage()),
            None if self.element.kind == Kind::Set && self.element.args.is_empty() => {
                format!("leave out the `=`: `set {name} …`")
            }
            None if self.spec.own != Own::Nothing => format!("write it as a child node: `{{ {name} … }}`"),
            None if self.element.kind == Kind::Exec => format!("quote the whole argument: `\"{name}=…\"`"),
            None if self.element.kind == Kind::Model => match self.nearest_setting(name) {
                Some(near) => format!("did you mean `{}`?", near.name),
                None => format!("a provider's own parameter goes in `params {name}=…`"),
            },
            None => suggest::help(name, "settings", self.spec.settings().map(|setting| setting.name)),
        };
        let message = format!("{} has no setting {}", quoted(self.element.keyword.as_str()), quoted(name));
        self.reject(Problem::new(Code::UnknownSetting, key.span(), message).help(help));
        self.recover(name, key.span(), vec![value], Vec::new());
    }

    fn nearest_setting(&self, name: &str) -> Option<&'static Setting> {
        self.setting(suggest::nearest(name, self.spec.settings().map(|setting| setting.name))?)
    }

    /// Takes a misspelt setting as meant, and keeps quiet about whatever else is wrong with it.
    fn recover(&mut self, name: &str, key: Span, values: Vec<Scalar>, pairs: Vec<(Text, Scalar)>) {
        if let Some(setting) = self.nearest_setting(name) {
            let reported = self.problems.len();
            self.give(setting, key, values, pairs);
            self.problems.truncate(reported);
        }
    }

    fn distinct(&mut self, mut pairs: Vec<(Text, Scalar)>) -> Vec<(Text, Scalar)> {
        let mut seen = HashMap::new();
        pairs.retain(|(key, _)| {
            let first = *seen.entry(key.as_str().to_owned()).or_insert(key.span());
            if first != key.span() {
                self.reject(twice(key.as_str(), key.span(), first));
            }
            first == key.span()
        });
        pairs
    }

    fn child(&mut self, node: Node) {
        match self.spec.own {
            Own::Data => return self.element.data.push(node),
            Own::Fields => return self.add_child(Kind::Field, node),
            Own::Nothing | Own::Bindings => {}
        }
        let name = node.name.as_str();
        if let Some(kind) = self.child_kind(name) {
            return self.add_child(kind, node);
        }
        if let Some(setting) = self.setting(name) {
            if let Some(inner) = node.children.first() {
                let message = format!("the setting `{name}` takes no child nodes");
                self.reject(Problem::new(Code::UnknownNode, inner.name.span(), message));
            }
            return self.give(setting, node.name.span(), node.args, node.props);
        }
        self.misplaced(node);
    }

    fn misplaced(&mut self, node: Node) {
        let name = node.name.as_str();
        let children = || self.spec.children.iter().map(|kind| kind.spec().name);
        let homes = homes_of(name);
        let help = match () {
            () if DECLARATIONS.iter().any(|kind| kind.spec().name == name) => {
                format!("a `{name}` is declared at the top level of a file")
            }
            () if self.spec.own == Own::Bindings && homes.is_empty() => {
                format!("write it on the same line, as `{name}=\"…\"`")
            }
            () if !homes.is_empty() => format!("it goes in {}", suggest::list(&homes)),
            () => {
                let known = children().chain(self.spec.settings().map(|setting| setting.name));
                suggest::help(name, "nodes and settings here", known)
            }
        };
        let near = suggest::nearest(name, children()).and_then(|near| self.child_kind(near));
        let message = format!("{} cannot hold {}", quoted(self.element.keyword.as_str()), quoted(name));
        self.reject(Problem::new(Code::UnknownNode, node.name.span(), message).help(help));
        match near {
            // A real word in the wrong place is no typo.
            _ if !homes.is_empty() => {}
            Some(kind) => self.element.children.extend(element(kind, node, &mut Vec::new())),
            None => self.recover(name, node.name.span(), node.args, node.props),
        }
    }

    fn add_child(&mut self, kind: Kind, node: Node) {
        if let Some(earlier) = kind.spec().single.then(|| self.element.child(kind)).flatten() {
            return self.reject(twice(node.name.as_str(), node.name.span(), earlier.keyword.span()));
        }
        let child = element(kind, node, self.problems);
        self.element.damaged |= child.is_none();
        self.element.children.extend(child);
    }

    fn give(
        &mut self,
        setting: &'static Setting,
        key: Span,
        values: Vec<Scalar>,
        props: Vec<(Text, Scalar)>,
    ) {
        let Setting { name, extent, shape, .. } = *setting;
        if !matches!(extent, Extent::Repeated | Extent::Named)
            && let Some(earlier) = self.element.key(setting)
        {
            return self.reject(twice(name, key, earlier));
        }
        let most = match extent {
            Extent::One | Extent::Attributes => 1,
            Extent::Named => 2,
            Extent::Several | Extent::Repeated => usize::MAX,
        };
        if let Some(extra) = values.get(most) {
            self.reject(Problem::new(
                Code::InvalidValue,
                extra.span,
                format!("`{name}` takes no further value"),
            ));
        } else if values.is_empty() && (extent != Extent::Named || props.is_empty()) {
            self.reject(Problem::new(Code::Missing, key, format!("`{name}` lacks its value")));
        }
        let what = format!("`{name}`");
        let values =
            values.into_iter().take(most).filter_map(|value| self.fits(&what, shape, value)).collect();
        let mut pairs = Vec::new();
        for (key, value) in props {
            match extent {
                Extent::Attributes | Extent::Named => {
                    let what = quoted(key.as_str());
                    pairs.extend(self.fits(&what, Shape::Template, value).map(|value| (key, value)));
                }
                _ if name == "escape" && key.as_str() == REASON.name => self.property(key, value),
                _ => {
                    let message = format!("`{name}` has no setting {}", quoted(key.as_str()));
                    let help = format!("settings of `{}` go on its own line", self.element.keyword.as_str());
                    self.reject(Problem::new(Code::UnknownSetting, key.span(), message).help(help));
                }
            }
        }
        let pairs = self.distinct(pairs);
        self.element.settings.push(Given { setting, key, values, pairs });
    }
}

/// The nodes that take a child or a setting of this name.
fn homes_of(name: &str) -> Vec<&'static str> {
    let takes = |spec: &&Spec| {
        spec.children.iter().any(|kind| kind.spec().name == name)
            || spec.settings().any(|setting| setting.name == name)
    };
    Kind::ALL.iter().map(|kind| kind.spec()).filter(takes).map(|spec| spec.name).collect()
}

fn twice(name: &str, again: Span, first: Span) -> Problem {
    Problem::new(Code::DuplicateSetting, again, format!("{} is given twice", quoted(name)))
        .note(first, "it is first given here")
}
