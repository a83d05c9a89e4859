//! Checked expressions, with each operator resolved for the types of its operands.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Builtin, preorder};

/// A checked expression. Expressions are pure and each name is bound once, so equal trees have equal values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Expression {
    Constant(Constant),
    /// One of the template's `reads`.
    Read(Arc<str>),
    Local(LocalId),
    /// A field of `loop`. The number is the loop's nesting depth, from 0 for the outermost loop.
    Loop(usize, LoopField),
    /// A path of fields that the subject's type is known to have.
    Field(Arc<Expression>, Arc<[Arc<str>]>),
    List(Arc<[Expression]>),
    Map(Arc<[(Arc<str>, Expression)]>),
    Not(Arc<Expression>),
    Negate(Arc<Expression>),
    And(Arc<[Expression; 2]>),
    Or(Arc<[Expression; 2]>),
    /// The condition, the value if it is true, and the value if it is false.
    Conditional(Arc<[Expression; 3]>),
    Binary(Operator, Arc<[Expression; 2]>),
    /// The subject comes first, and then an argument for every parameter, defaults included.
    Call(Builtin, Arc<[Expression]>),
    /// A filter or a test, as the argument that `map` or `select` applies to each item.
    Function(Builtin),
}

/// A name that a template binds, by its index in the template's `locals`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LocalId(pub usize);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Constant {
    None,
    Bool(bool),
    /// Written as a string, since many readers of JSON round large numbers.
    Int(
        #[serde(with = "decimal")]
        #[schemars(with = "String")]
        i128,
    ),
    /// Always finite.
    Float(f64),
    String(Arc<str>),
}

/// Arithmetic on numbers, and the comparison of scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Operator {
    #[serde(rename = "+")]
    Add,
    #[serde(rename = "-")]
    Subtract,
    #[serde(rename = "*")]
    Multiply,
    #[serde(rename = "/")]
    Divide,
    #[serde(rename = "//")]
    FloorDivide,
    #[serde(rename = "%")]
    Remainder,
    #[serde(rename = "**")]
    Power,
    #[serde(rename = "==")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    LessOrEqual,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LoopField {
    Index,
    Index0,
    Revindex,
    Revindex0,
    Length,
    First,
    Last,
    Previtem,
    Nextitem,
}

impl Expression {
    pub const NONE: Expression = Expression::Constant(Constant::None);

    pub fn string(text: &str) -> Expression {
        Expression::Constant(Constant::String(text.into()))
    }

    pub fn read(name: &str) -> Expression {
        Expression::Read(name.into())
    }

    /// The field `name` of this expression. A run of fields is one node, so its length adds no depth.
    pub fn field(&self, name: &str) -> Expression {
        match self {
            Expression::Field(subject, path) => {
                Expression::Field(subject.clone(), path.iter().cloned().chain([name.into()]).collect())
            }
            _ => Expression::Field(self.clone().into(), [name.into()].into()),
        }
    }

    /// A call of `builtin` with this expression as its subject.
    pub fn call(&self, builtin: Builtin, args: impl IntoIterator<Item = Expression>) -> Expression {
        Expression::Call(builtin, [self.clone()].into_iter().chain(args).collect())
    }

    pub fn operands(&self) -> Vec<&Expression> {
        use Expression::*;
        match self {
            Constant(_) | Read(_) | Local(_) | Loop(..) | Function(_) => Vec::new(),
            Field(operand, _) | Not(operand) | Negate(operand) => vec![operand],
            And(pair) | Or(pair) | Binary(_, pair) => pair.iter().collect(),
            Conditional(parts) => parts.iter().collect(),
            List(items) | Call(_, items) => items.iter().collect(),
            Map(entries) => entries.iter().map(|(_, value)| value).collect(),
        }
    }

    /// This expression and its subexpressions in pre-order, each with its depth.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &Expression)> {
        preorder(self, Expression::operands)
    }

    /// The names that this expression takes from its template's `reads`.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.walk().filter_map(|(_, part)| match part {
            Expression::Read(name) => Some(&**name),
            _ => None,
        })
    }
}

impl From<Constant> for Expression {
    fn from(constant: Constant) -> Expression {
        Expression::Constant(constant)
    }
}

/// Sound, since a constant is never NaN.
impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Constant::None => {}
            Constant::Bool(flag) => flag.hash(state),
            Constant::Int(number) => number.hash(state),
            // `0.0` and `-0.0` are equal.
            Constant::Float(number) => number.abs().to_bits().hash(state),
            Constant::String(text) => text.hash(state),
        }
    }
}

mod decimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &i128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(number)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i128, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
