//! The types of the filters and tests that templates may use.
//!
//! The checker reads these tables to type a call and to fill in its defaults. The runtime has the implementations.

mod display;
mod table;

pub(crate) use table::{FILTERS, TESTS};

use crate::plan::{Builtin, Constant};

pub(crate) struct Signature {
    pub builtin: Builtin,
    /// The first is the name, and the others are aliases.
    pub names: &'static [&'static str],
    pub typing: Typing,
    pub params: &'static [Param],
    pub about: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Typing {
    /// What it gives for each kind of subject that it takes.
    Forms(&'static [(Takes, Gives)]),
    /// A rule of the checker's own, and the signature to show for it.
    Rule(Rule, &'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Default,
    Format,
    Map,
    Select,
    SelectField,
    /// A test that is typed as this operator is.
    Operator(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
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
    /// What a map can be keyed by: a string, an enum or an int.
    Key,
    /// Anything that JSON can hold, none included.
    Data,
    /// Anything at all.
    Any,
    /// A list whose items, or their `attribute` if one is given, are of this kind.
    List(&'static Takes),
    Map,
    /// A field of the subject's items, written as a string literal.
    Field,
    /// A string that must be one of these.
    Word(&'static [&'static str]),
    DateFormat,
    Zone,
    /// The run's clock, which the checker passes itself.
    Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gives {
    /// Text made from the subject and the arguments.
    String,
    Strings,
    Int,
    Float,
    Bool,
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

pub(crate) struct Param {
    pub name: &'static str,
    pub takes: Takes,
    /// A literal, as a template would write it. Without one, the argument is required.
    pub default: Option<&'static str>,
}

impl Takes {
    /// In the words of a message: "a string".
    pub fn describe(self) -> &'static str {
        match self {
            Takes::String | Takes::Word(_) | Takes::DateFormat | Takes::Zone => "a string",
            Takes::Int => "an int",
            Takes::Number => "a number",
            Takes::Bool => "a bool",
            Takes::Timestamp | Takes::Clock => "a timestamp",
            Takes::Duration => "a duration",
            Takes::Scalar => "something printable",
            Takes::Ordered => "a string, a number or a time",
            Takes::Key => "a string, an enum or an int",
            Takes::Data | Takes::Any => "a value of one type",
            Takes::List(_) => "a list",
            Takes::Map => "a map",
            Takes::Field => "a string literal",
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
            Typing::Rule(Rule::Operator(symbol), _) => Some(symbol),
            _ => None,
        }
    }
}

impl Param {
    pub fn default_value(&self) -> Option<Constant> {
        use serde_json::Value as Json;
        self.default.map(|literal| match literal.parse() {
            Ok(Json::Bool(flag)) => Constant::Bool(flag),
            Ok(Json::String(text)) => Constant::String(text.into()),
            _ => literal.parse().map_or(Constant::None, Constant::Int),
        })
    }
}
