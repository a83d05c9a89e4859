use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{History, Level, Lifetime, TemplateId, Tool, ToolChoice, ToolsFrom, Type, is_default};

/// An index into the plan's `nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub(crate) struct NodeId(pub usize);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prompt {
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: Option<String>,
    pub items: Vec<NodeId>,
    /// The inputs and sources that the prompt's templates refer to.
    pub reads: BTreeSet<String>,
    /// The text between the blocks of a message. The default is a blank line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub separator: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Option<Limit>,
    /// The tokenizer that measures the prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counter: Counter,
    /// The type of the structured output that the prompt requests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<Type>,
    /// The prompt's `min-trust`. The compiler enforces it, so the plan records it only for reports.
    #[serde(default, skip_serializing_if = "is_default")]
    pub floor: Option<Level>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_choice: Option<ToolChoice>,
}

/// One part of a prompt. Each use of a block has its own node, as trust and escaping depend on the context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Node {
    Section(Box<Section>),
    /// Fallback items, used only if all preceding siblings rendered nothing.
    Otherwise(Vec<NodeId>),
    /// A cache mark (a provider's cache breakpoint), with its lifetime in seconds.
    Mark(u64),
    /// An expression that gives media: one, none or a list.
    Attach(TemplateId),
    History(Box<History>),
    Tool(Box<Tool>),
    ToolsFrom(ToolsFrom),
}

impl Node {
    pub fn as_history(&self) -> Option<&History> {
        if let Node::History(history) = self { Some(history) } else { None }
    }

    /// The nodes directly inside this one.
    pub fn children(&self) -> Vec<NodeId> {
        match self {
            Node::Section(section) => section.items.clone(),
            Node::Otherwise(items) => items.clone(),
            Node::History(history) => history.accepts.values().filter_map(|block| block.node).collect(),
            Node::Mark(_) | Node::Attach(_) | Node::Tool(_) | Node::ToolsFrom(_) => Vec::new(),
        }
    }

    /// The node's own templates, without those of its children.
    pub fn templates(&self) -> Vec<TemplateId> {
        match self {
            Node::Section(section) => {
                let params = section.params.iter().map(|(_, value)| *value);
                section.templates().chain(section.conditions()).chain(params).collect()
            }
            Node::History(history) => history.when.into_iter().chain([history.messages]).collect(),
            Node::Tool(tool) => {
                let params =
                    tool.params.iter().flat_map(|param| [param.when, param.description, param.one_of]);
                [tool.when, tool.description, tool.schema].into_iter().chain(params).flatten().collect()
            }
            Node::Attach(id) | Node::ToolsFrom(ToolsFrom { list: id, .. }) => vec![*id],
            Node::Otherwise(_) | Node::Mark(_) => Vec::new(),
        }
    }
}

/// A block, a group or a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Section {
    /// The name of a block or group, or the role of a message.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub about: Option<String>,
    pub kind: SectionKind,
    /// Params, each evaluated when it is first read.
    #[serde(skip_serializing_if = "is_default")]
    pub params: Vec<(String, TemplateId)>,
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
    #[serde(skip_serializing_if = "is_default")]
    pub each: Option<Each>,
    #[serde(skip_serializing_if = "is_default")]
    pub frame: Option<Frame>,
    /// The section's text. A section without a body holds `items`.
    #[serde(skip_serializing_if = "is_default")]
    pub body: Option<TemplateId>,
    #[serde(skip_serializing_if = "is_default")]
    pub items: Vec<NodeId>,
    #[serde(skip_serializing_if = "is_default")]
    pub shorter: Vec<TemplateId>,
    #[serde(skip_serializing_if = "is_default")]
    pub untrimmed: bool,
    /// The text between items and between repetitions. The default is the enclosing separator.
    #[serde(skip_serializing_if = "is_default")]
    pub separator: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    pub overflow: Overflow,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub receipt: Option<TemplateId>,
    /// The time for which a conversation keeps the section's text frozen as it was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub update: Option<Lifetime>,
    /// The section's own `min-trust`. The compiler enforces it, so the plan records it only for reports.
    #[serde(skip_serializing_if = "is_default")]
    pub floor: Option<Level>,
}

impl Section {
    /// The expressions of `each` and `when`, which decide how many times the section renders.
    pub fn conditions(&self) -> impl Iterator<Item = TemplateId> {
        self.each.iter().flat_map(Each::templates).chain(self.when)
    }

    /// The templates that one repetition renders, without those of the section's items.
    pub fn templates(&self) -> impl Iterator<Item = TemplateId> {
        let edges = match self.frame {
            Some(Frame::Around { open, close }) => Some([open, close]),
            _ => None,
        };
        edges.into_iter().flatten().chain(self.body).chain(self.shorter.iter().copied()).chain(self.receipt)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SectionKind {
    #[default]
    Block,
    Group,
    Message {
        role: Speaker,
        durable: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Speaker {
    System,
    User,
    Assistant,
}

/// An iteration that repeats a section or fans a source out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Each {
    /// The name under which templates read the item.
    pub slot: String,
    pub items: TemplateId,
    /// A `when` that reads the item.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
}

impl Each {
    pub fn templates(&self) -> impl Iterator<Item = TemplateId> {
        self.when.into_iter().chain([self.items])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Frame {
    /// A tag, a header or a custom frame, line breaks included.
    Around { open: TemplateId, close: TemplateId },
    /// A code fence, with its language.
    Fence(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limit {
    pub unit: Unit,
    pub most: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Unit {
    Bytes,
    Chars,
    Tokens,
}

impl Unit {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Overflow {
    #[default]
    Clip,
    Drop,
    Fail,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Counter {
    /// A guess that errs high.
    #[default]
    Estimate,
    O200kBase,
    Cl100kBase,
    /// A `tokenizer.json`, by its path from the project's folder.
    File(String),
    /// The host's own function.
    Host,
}

impl Counter {
    pub fn name(&self) -> &str {
        match self {
            Counter::Estimate => "estimate",
            Counter::O200kBase => "o200k_base",
            Counter::Cl100kBase => "cl100k_base",
            Counter::File(path) => path,
            Counter::Host => "host",
        }
    }
}
