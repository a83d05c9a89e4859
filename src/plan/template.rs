use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::TEMPLATE_DEPTH;
use super::{EscapeStep, Expression, Level, LocalId, is_default, preorder};

/// An index into the plan's `templates`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TemplateId(pub usize);

/// A checked template or expression, with its includes inlined.
///
/// The body holds no text of its own. It only chooses which pieces to emit and with what values, so each byte of a
/// prompt has a known author.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Template {
    pub body: Vec<Statement>,
    pub pieces: Vec<Piece>,
    /// The free variables of the body. Params and `each` items appear as slots: generated names such as `_0`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads: Vec<String>,
    /// The author's name for each local. A name that is set twice is two locals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locals: Vec<String>,
    /// The author's name for each slot among the `reads`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub slot_names: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Dialect,
}

/// Whose rules a template's values follow, in printing, filters and tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dialect {
    #[default]
    Promptplan,
    /// Jinja2's default environment, and so Python's. A key that is absent gives an undefined value, and not none.
    Jinja2,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Statement {
    /// Emits the text piece with this index.
    Text(usize),
    /// Emits the print piece with this index, and its value.
    Print(usize, Expression),
    If {
        branches: Vec<Branch>,
        #[serde(default, skip_serializing_if = "is_default")]
        otherwise: Vec<Statement>,
    },
    For(Box<ForLoop>),
    /// Binds one local to a value, or several to its items.
    Set(Vec<LocalId>, Expression),
    Break,
    Continue,
}

/// An `if` or an `elif`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Branch {
    pub condition: Expression,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForLoop {
    pub targets: Vec<LocalId>,
    pub items: Expression,
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Expression>,
    pub body: Vec<Statement>,
    /// The `else` body, which runs if there is no item.
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: Vec<Statement>,
}

impl Statement {
    /// The expressions of this statement, without those of the statements inside it.
    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Statement::Print(_, value) | Statement::Set(_, value) => vec![value],
            Statement::If { branches, .. } => branches.iter().map(|branch| &branch.condition).collect(),
            Statement::For(for_loop) => [&for_loop.items].into_iter().chain(&for_loop.filter).collect(),
            Statement::Text(_) | Statement::Break | Statement::Continue => Vec::new(),
        }
    }

    /// This statement and its nested statements in pre-order, each with its depth.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &Statement)> {
        preorder(self, |statement| match statement {
            Statement::If { branches, otherwise } => {
                branches.iter().flat_map(|branch| &branch.body).chain(otherwise).collect()
            }
            Statement::For(for_loop) => for_loop.body.iter().chain(&for_loop.otherwise).collect(),
            _ => Vec::new(),
        })
    }
}

impl Template {
    /// The template's expression, if the body is a single print.
    pub fn expression(&self) -> Option<&Expression> {
        match self.body.as_slice() {
            [Statement::Print(_, expression)] => Some(expression),
            _ => None,
        }
    }

    /// Every expression and subexpression, each with its combined statement and expression depth.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &Expression)> {
        self.body.iter().flat_map(Statement::walk).flat_map(|(outer, statement)| {
            let parts = statement.expressions().into_iter().flat_map(Expression::walk);
            parts.map(move |(depth, part)| (outer + depth, part))
        })
    }

    /// Each print, with its expression.
    #[cfg(feature = "cli")]
    pub fn prints(&self) -> impl Iterator<Item = (&Print, &Expression)> {
        self.body.iter().flat_map(Statement::walk).filter_map(|(_, statement)| match statement {
            Statement::Print(index, value) if let Some(Piece::Print(print)) = self.pieces.get(*index) => {
                Some((print, value))
            }
            _ => None,
        })
    }

    /// Whether evaluating the template could overflow the stack.
    pub fn is_too_deep(&self) -> bool {
        self.walk().any(|(depth, _)| depth > TEMPLATE_DEPTH)
    }

    /// The source text of a template that is a single expression.
    pub fn source(&self) -> Option<&str> {
        match self.pieces.first()? {
            Piece::Print(print) => Some(&print.source),
            Piece::Text(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Piece {
    /// The author's text.
    Text(String),
    Print(Print),
}

/// One printed expression and its escaping.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Print {
    /// The expression as the author wrote it.
    pub source: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub form: PrintForm,
    #[serde(flatten)]
    pub escape_policy: EscapePolicy,
    /// The steps that the context requires, such as `xml` in an attribute. They apply to the whole text, after `rules`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Vec<EscapeStep>,
    /// The level of whoever supplies a number or a key that the print reads, if that is below the level of its text.
    /// Only a project with `chosen-by` records it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steered_by: Option<Level>,
}

impl Print {
    /// The length in characters at which `source` is truncated.
    #[cfg(feature = "compiler")]
    pub const SOURCE_CHARS: usize = 120;

    /// Whether `source` is certainly not truncated. A truncated text may have lost a trailing space too.
    #[cfg(feature = "cli")]
    pub fn has_whole_source(&self) -> bool {
        self.source.chars().count() + 1 < Self::SOURCE_CHARS
    }

    /// Whether a string is printed with no rule applied.
    pub fn is_unchanged(&self) -> bool {
        self.form == PrintForm::Plain && self.escape_policy.rules.is_empty() && self.placement.is_empty()
    }
}

/// The taint of some text, and the escaping that the text gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EscapePolicy {
    /// The lowest trust level among the values that the text comes from.
    pub level: Level,
    /// The inputs, sources and params that the text comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origins: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<EscapeStep>,
    /// The reason given with `escape=none`, which switches the guard off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiver: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_private: bool,
}

impl EscapePolicy {
    pub fn is_guarded(&self) -> bool {
        self.level.is_guarded() && self.waiver.is_none()
    }

    /// Whether text that holds a key is enclosed, and not escaped.
    pub fn is_verbatim(&self) -> bool {
        self.rules.contains(&EscapeStep::Verbatim) && !self.rules.contains(&EscapeStep::Keys)
    }

    /// The same for a history's text, which is verbatim unless the author asks for a rule.
    pub fn is_verbatim_in_history(&self) -> bool {
        self.rules.is_empty() || self.is_verbatim()
    }

    /// Whether some rule changes text.
    pub fn rewrites(&self) -> bool {
        self.rules.iter().any(EscapeStep::rewrites)
    }
}

/// The last filter of a print, where that filter changes how escaping rules apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Form", rename_all = "kebab-case")]
pub(crate) enum PrintForm {
    /// Rules apply to the whole result.
    #[default]
    Plain,
    /// The value is `[items, separator]`, and rules apply to each item.
    Join,
    /// As `join`, but the separator is data and takes the rules too.
    JoinWithData,
    /// The value is `[value, indent]`, and rules apply to each string inside.
    Json,
}
