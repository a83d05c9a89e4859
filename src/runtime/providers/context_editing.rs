//! Anthropic's context editing, by which the provider clears old results and the signed thinking stays valid.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// A request to clear the results of all but the newest calls.
pub(crate) struct ContextEdit<'a> {
    /// The number of newest calls that stay whole.
    pub keep: usize,
    /// The tools that are never cleared.
    pub spared_tools: BTreeSet<&'a str>,
    /// The tools that lose their arguments too.
    pub tools_losing_arguments: BTreeSet<&'a str>,
}

impl ContextEdit<'_> {
    /// The request's `context_management`. The trigger is met whenever there is a call to clear, so that `keep` alone
    /// decides, and the cleared part moves only when we move it.
    pub fn to_json(&self) -> Value {
        json!({"edits": [{
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "tool_uses", "value": self.keep.max(1)},
            "keep": {"type": "tool_uses", "value": self.keep},
            "exclude_tools": self.spared_tools,
            "clear_tool_inputs": self.tools_losing_arguments,
        }]})
    }
}
