use std::time::Duration;

use super::kdl::{Literal, Node, Scalar, Text};
use super::nodes::ElementKind;
use super::settings::Setting;
use crate::compiler::diagnostic::Span;
use crate::runtime::time::parse_duration;

/// A KDL node, decoded according to its `ElementSpec`. Invalid parts have been reported and left out.
#[derive(Clone, Debug)]
pub(crate) struct Element {
    pub kind: ElementKind,
    pub keyword: Text,
    /// The positional arguments. All required arguments are present.
    pub args: Vec<Scalar>,
    pub settings: Vec<SettingUse>,
    /// The `name=value` pairs whose names the author picked.
    pub pairs: Vec<(Text, Scalar)>,
    pub children: Vec<Element>,
    /// The child nodes that make up a literal value.
    pub data: Vec<Node>,
    /// Whether an invalid part was left out, so that a missing part is not worth reporting.
    pub has_errors: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SettingUse {
    pub setting: &'static Setting,
    pub key: Span,
    /// Empty if the value was wrong.
    pub values: Vec<Scalar>,
    pub pairs: Vec<(Text, Scalar)>,
}

impl Scalar {
    pub fn text(&self) -> Option<&Text> {
        match &self.value {
            Literal::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn amount(&self) -> Option<f64> {
        let amount = match self.value {
            Literal::Int(number) => number as f64,
            Literal::Float(number) => number,
            _ => return None,
        };
        (0.0..=1e6).contains(&amount).then_some(amount)
    }

    pub fn duration(&self) -> Option<Duration> {
        parse_duration(self.text()?.as_str())?.try_into().ok()
    }
}

impl Element {
    /// The declared name, which is the first argument.
    pub fn name(&self) -> &Text {
        self.word(0).unwrap_or(&self.keyword)
    }

    pub fn word(&self, index: usize) -> Option<&Text> {
        self.args.get(index)?.text()
    }

    pub fn words(&self) -> impl Iterator<Item = &Text> {
        self.args.iter().filter_map(Scalar::text)
    }

    pub fn all(&self, kind: ElementKind) -> impl Iterator<Item = &Element> {
        self.children.iter().filter(move |child| child.kind == kind)
    }

    pub fn child(&self, kind: ElementKind) -> Option<&Element> {
        self.all(kind).next()
    }

    pub fn uses(&self, setting: &'static Setting) -> impl Iterator<Item = &SettingUse> {
        self.settings.iter().filter(move |setting_use| std::ptr::eq(setting_use.setting, setting))
    }

    /// The span of the setting's name, even if its value was invalid.
    pub fn key(&self, setting: &'static Setting) -> Option<Span> {
        self.uses(setting).next().map(|setting_use| setting_use.key)
    }

    pub fn has(&self, setting: &'static Setting) -> bool {
        self.key(setting).is_some()
    }

    pub fn values(&self, setting: &'static Setting) -> impl Iterator<Item = &Scalar> {
        self.uses(setting).flat_map(|setting_use| &setting_use.values)
    }

    pub fn value(&self, setting: &'static Setting) -> Option<&Scalar> {
        self.values(setting).next()
    }

    pub fn texts(&self, setting: &'static Setting) -> impl Iterator<Item = &Text> {
        self.values(setting).filter_map(Scalar::text)
    }

    pub fn text(&self, setting: &'static Setting) -> Option<&Text> {
        self.texts(setting).next()
    }

    pub fn str(&self, setting: &'static Setting) -> Option<&str> {
        self.text(setting).map(Text::as_str)
    }

    pub fn flag(&self, setting: &'static Setting) -> Option<bool> {
        match self.value(setting)?.value {
            Literal::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn number<T: TryFrom<i128>>(&self, setting: &'static Setting) -> Option<T> {
        match self.value(setting)?.value {
            Literal::Int(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub fn millis(&self, setting: &'static Setting) -> Option<u64> {
        self.value(setting)?.duration().map(|duration| duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}
