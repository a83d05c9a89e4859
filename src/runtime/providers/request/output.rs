//! Asks for a typed answer: through the provider's structured output, in words, or both.

use serde_json::Value;

use super::Target;
use crate::plan::Api;
use crate::runtime::message::{Message, Part, Role};
use crate::runtime::providers::models::Vendor;
use crate::runtime::providers::schema::{self, ClaudeAllowance, Reading};

/// The answer's schema as the provider takes it.
pub(super) struct AnswerFormat {
    pub schema: Value,
    pub enforcement: Enforcement,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enforcement {
    Strict,
    /// OpenAI shows the model a schema that it cannot enforce.
    Loose,
    /// The provider holds the answer only to being JSON.
    JsonOnly,
}

impl AnswerFormat {
    /// The schema's name, for providers that require one.
    pub(super) const NAME: &str = "answer";

    pub(super) fn is_strict(&self) -> bool {
        self.enforcement == Enforcement::Strict
    }
}

/// The format to send, or `None` if the schema can be asked for only in words.
pub(super) fn adapt(
    target: &mut Target,
    output: &Value,
    allowance: &mut ClaudeAllowance,
) -> Option<AnswerFormat> {
    const IN_WORDS: &str = "the schema is added to the system prompt instead";
    let location = format!("output `{}`", AnswerFormat::NAME);
    let schema = schema::for_output(output);
    if !target.profile.structured_output || has_own_format(target) {
        let predicate = format!("cannot enforce a schema on {}, so {IN_WORDS}", target.model_name());
        target.warn_always(&location, &predicate);
        return target
            .profile
            .json_mode
            .then_some(AnswerFormat { schema, enforcement: Enforcement::JsonOnly });
    }
    match target.strict_schema(&location, &schema, Reading::Record, |schema| allowance.take(schema, false)) {
        Ok(schema) => Some(AnswerFormat { schema, enforcement: Enforcement::Strict }),
        Err(feature) => {
            let fallback = if target.api.is_openai() { "the schema is not strict" } else { IN_WORDS };
            target.warn_always(&location, &format!("cannot enforce {feature}, so {fallback}"));
            target.api.is_openai().then_some(AnswerFormat { schema, enforcement: Enforcement::Loose })
        }
    }
}

/// Whether the model's parameters ask for a format that has no schema, such as `json_object`.
fn has_own_format(target: &Target) -> bool {
    let format = match target.api {
        Api::OpenaiChat => target.model.parameters.get("response_format"),
        Api::OpenaiResponses => target.model.parameters.get("text").and_then(|text| text.get("format")),
        _ => None,
    };
    format.and_then(|format| format.get("type")).is_some_and(|kind| kind != "json_schema")
}

/// A system message that asks for the schema, unless the provider shows it to the model. Servers of open models only
/// mask the tokens that would break a schema, so the model would not know what the fields are.
pub(super) fn instruction(target: &Target, output: &Value, format: Option<&AnswerFormat>) -> Option<Message> {
    let may_be_open_model =
        !matches!(target.profile.vendor, Vendor::OpenAi | Vendor::Claude | Vendor::Gemini);
    let is_shown = format.is_some_and(|format| format.enforcement != Enforcement::JsonOnly)
        && !(target.api.is_openai() && may_be_open_model);
    (!is_shown).then(|| Message::new(Role::System, vec![Part::text(schema_in_words(output))]))
}

/// The text that asks for an answer of the schema `output`.
pub(crate) fn schema_in_words(output: &Value) -> String {
    format!("Answer with only JSON that matches this JSON Schema:\n{}", schema::for_output(output))
}
