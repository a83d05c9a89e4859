use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{ContentForm, Json, Media, NativeDetails, ProviderPart};

/// One piece of a message or of a tool result.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Part {
    /// What it holds.
    #[serde(flatten)]
    pub kind: PartKind,
    /// The lifetime of a cache mark after this part: an integer and one of `s`, `m`, `h` and `d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<String>,
    /// How its provider wrote it. Store this with the rest; its layout is not part of the API.
    #[serde(default, skip_serializing_if = "NativeDetails::is_empty")]
    #[schemars(with = "Map<String, Value>")]
    pub(crate) native: NativeDetails,
}

/// What a part holds.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum PartKind {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// An image or a document.
    Media(Media),
    /// A block that was rendered earlier and is replayed byte for byte.
    Rendered {
        /// The block's name.
        name: String,
        /// What it rendered to, frame included.
        text: String,
    },
    /// A stored event, to be rendered through a block.
    Block {
        /// The block's name.
        name: String,
        /// Its params.
        args: Map<String, Value>,
    },
    /// The model's call of a tool.
    #[serde(rename = "call")]
    ToolCall(ToolCall),
    /// The answer to a call.
    #[serde(rename = "result")]
    ToolResult(ToolResult),
    /// Structured data inside a tool result.
    Json {
        /// The data.
        value: Json,
    },
    /// A part that only its own provider understands, such as thinking.
    Provider(ProviderPart),
}

/// The model's call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the call to its result. Gemini may give none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The tool's name.
    pub name: String,
    /// An object; or the text that the model wrote, for providers that send text; or null for none.
    pub arguments: Value,
}

/// The answer to a call.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id. Without one, this answers the first open call of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The tool's name, if the history gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What the tool returned.
    pub content: Vec<Part>,
    /// Whether the tool failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl Part {
    pub(crate) fn new(kind: PartKind) -> Part {
        Part { kind, cache: None, native: NativeDetails::default() }
    }

    pub(crate) fn text(text: String) -> Part {
        Part::new(PartKind::Text { text })
    }

    pub(crate) fn with_form(mut self, form: ContentForm) -> Part {
        self.native.form = form;
        self
    }

    pub(crate) fn accepts_cache_mark(&self) -> bool {
        self.as_thinking().is_none()
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match &self.kind {
            PartKind::Text { text } | PartKind::Rendered { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_thinking(&self) -> Option<&ProviderPart> {
        match &self.kind {
            PartKind::Provider(part) if part.thinking => Some(part),
            _ => None,
        }
    }

    /// Whether the part is a stored block, whose frame is sent as the author's.
    pub(crate) fn is_stored(&self) -> bool {
        matches!(self.kind, PartKind::Rendered { .. } | PartKind::Block { .. })
    }

    pub(crate) fn is_document(&self) -> bool {
        matches!(&self.kind, PartKind::Media(media) if media.is_document())
    }

    pub(crate) fn is_tool_call(&self) -> bool {
        matches!(self.kind, PartKind::ToolCall(_))
    }

    pub(crate) fn is_tool_result(&self) -> bool {
        matches!(self.kind, PartKind::ToolResult(_))
    }
}
