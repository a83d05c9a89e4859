//! The signatures of the filters and tests that templates may use.
//!
//! The checker reads the tables to type a call and fill in its defaults. A new filter needs a `Builtin` in
//! `plan/builtin.rs`, a row in `table.rs` here, and an implementation in `runtime/template/filters`.

mod display;
mod table;

pub(crate) use table::{FILTERS, JINJA2_ESCAPE, METHODS, TESTS};

use crate::plan::{Builtin, Constant};

pub(crate) struct Signature {
    pub builtin: Builtin,
    /// The name, and then any aliases.
    pub names: &'static [&'static str],
    pub typing: CallTyping,
    pub params: &'static [CallParam],
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum CallTyping {
    /// The result for each kind of subject that is accepted.
    Overloads(&'static [(ArgKind, ResultKind)]),
    /// A typing rule that is coded in the checker, and the signature to show for it.
    Special(SpecialRule, &'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SpecialRule {
    Default,
    Format,
    Map,
    Select,
    /// A test that is typed like this operator.
    Operator(&'static str),
}

/// The values that are accepted as a subject or as an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArgKind {
    /// A string or an enum.
    String,
    Int,
    Number,
    Bool,
    Timestamp,
    Duration,
    /// Anything that prints.
    Scalar,
    /// A scalar of one known type.
    Ordered,
    /// A map's key: a string, an enum or an int.
    Key,
    /// Anything that JSON can hold, none included.
    Data,
    Any,
    /// A list whose items, or their `attribute` if one is given, are of this kind.
    List(&'static ArgKind),
    Map,
    /// A field of the subject's items, written as a string literal.
    Field,
    /// One of these strings.
    Word(&'static [&'static str]),
    DateFormat,
    Zone,
    /// The run's clock, which the checker passes itself.
    Clock,
}

/// The type of a call's result, in terms of its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResultKind {
    /// Text made from the subject and the arguments.
    String,
    Strings,
    Int,
    Float,
    Bool,
    Timestamp,
    /// The subject's own type.
    Same,
    /// A list of the subject's items.
    Items,
    /// One item. The render fails if there is none, unless the result is tested or given a default.
    Item,
    /// The type of the items, or of their `attribute`.
    Total,
    Batches,
    /// A list of the items of the subject's items.
    InnerItems,
    Groups,
    Keys,
    Values,
    Pairs,
}

pub(crate) struct CallParam {
    pub name: &'static str,
    pub kind: ArgKind,
    /// The default, as a template would write it. An argument without a default is required.
    pub default: Option<&'static str>,
}

impl ArgKind {
    pub const LIST: ArgKind = ArgKind::List(&ArgKind::Any);

    /// The kind as messages word it, such as "a string".
    pub fn describe(self) -> &'static str {
        match self {
            ArgKind::String | ArgKind::Word(_) | ArgKind::DateFormat | ArgKind::Zone => "a string",
            ArgKind::Int => "an int",
            ArgKind::Number => "a number",
            ArgKind::Bool => "a bool",
            ArgKind::Timestamp | ArgKind::Clock => "a timestamp",
            ArgKind::Duration => "a duration",
            ArgKind::Scalar => "something printable",
            ArgKind::Ordered => "a string, a number or a time",
            ArgKind::Key => "a string, an enum or an int",
            ArgKind::Data | ArgKind::Any => "a value of one type",
            ArgKind::List(_) => "a list",
            ArgKind::Map => "a map",
            ArgKind::Field => "a string literal",
        }
    }
}

impl Signature {
    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    /// The operator that a test stands for, such as `==`.
    pub fn operator(&self) -> Option<&'static str> {
        match self.typing {
            CallTyping::Special(SpecialRule::Operator(symbol), _) => Some(symbol),
            _ => None,
        }
    }
}

impl CallParam {
    pub fn default_value(&self) -> Option<Constant> {
        use serde_json::Value as Json;
        self.default.map(|literal| match literal.parse() {
            Ok(Json::Bool(flag)) => Constant::Bool(flag),
            Ok(Json::String(text)) => Constant::String(text.into()),
            _ => literal.parse().map_or(Constant::None, Constant::Int),
        })
    }
}
