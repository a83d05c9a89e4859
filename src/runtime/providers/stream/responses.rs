//! The events of Responses, the last of which has the whole response.

use serde_json::Value;

use super::{Accumulator, take};
use crate::runtime::providers::{items, text_at};

#[derive(Default)]
pub(super) struct ResponseEvents {
    response: Value,
    /// The finished items, for servers whose last event leaves them out.
    output: Vec<Value>,
    /// Whether the current item is the model's commentary on its work, which is no part of its answer.
    is_commentary: bool,
    has_ended: bool,
}

impl Accumulator for ResponseEvents {
    fn add(&mut self, mut event: Value, text: &mut String) {
        match take(&mut event, "type").as_str().unwrap_or_default() {
            "response.output_item.added" => {
                self.is_commentary = text_at(&event, "/item/phase") == Some("commentary")
            }
            "response.output_text.delta" if !self.is_commentary => text.extend(text_at(&event, "/delta")),
            "response.output_item.done" => self.output.push(take(&mut event, "item")),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.response = take(&mut event, "response");
                self.has_ended = true;
            }
            _ => {}
        }
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn into_response(mut self: Box<Self>) -> Value {
        if let Value::Object(response) = &mut self.response
            && items(response.get("output")).is_empty()
        {
            response.insert("output".into(), self.output.into());
        }
        self.response
    }
}
