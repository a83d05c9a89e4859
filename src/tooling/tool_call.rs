//! A tool call, as the command and the server take it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::runtime::assembly::Assembly;
use crate::runtime::json_text;
use crate::runtime::review::Review;

/// A call that the model made. Other keys, such as `id`, are ignored.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CallToReview {
    /// The tool's name.
    name: String,
    /// An object, or the JSON text that the model wrote. It may also be called `input` or `args`, as providers do.
    #[serde(default, alias = "input", alias = "args")]
    #[schemars(with = "Option<Json>")]
    arguments: Option<Box<RawValue>>,
}

impl CallToReview {
    pub fn review(&self, assembly: &Assembly) -> Review {
        // An object goes on as text too, since parsing it here would hide a repeated key.
        let written = self.arguments.as_deref().map_or("{}", RawValue::get);
        let text = json_text::parse::<String>(written).unwrap_or_else(|_| written.to_owned());
        assembly.review(&self.name, &Json::String(text))
    }
}
