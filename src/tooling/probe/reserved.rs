//! The keys that are structure even inside an enclosure: the tag of updates, and the tokens of the prompt's model.
//!
//! The table is the probe's own, so that a token which the guard gives to the wrong family shows as a breach.

use super::forgery::{Delimiter, stem};

/// The words that name a family in a model's id, and the stems of its tokens that have no bars.
#[rustfmt::skip]
const FAMILIES: [(&[&str], &[&str]); 8] = [
    (&["deepseek"], &["<think", "｜DSML｜"]),
    (&["gemini", "gemma"], &["<bos", "<eos", "<start_of_turn", "<end_of_turn"]),
    (&["glm"], &["[gMASK", "<sop", "<think", "<tool_call", "<tool_response", "<arg_key", "<arg_value"]),
    (&["gpt-"], &[]),
    (&["hermes", "qwen", "qwq"], &["<think", "<tool_call", "<tool_response", "<function", "<parameter"]),
    (&["llama"], &["[INST", "<<sys"]),
    (&["minimax"], &["]~b", "]~!b[", "[e~[", "<think", "<minimax:tool_call"]),
    (&["mixtral", "pixtral", "stral"], &["[INST", "[SYSTEM_PROMPT", "[THINK", "[AVAILABLE_TOOLS", "[TOOL_CALLS",
        "[ARGS", "[CALL_ID", "[TOOL_RESULTS", "[TOOL_CONTENT"]),
];

pub(super) struct ReservedKeys {
    stems: Vec<&'static str>,
    has_barred_tokens: bool,
}

impl ReservedKeys {
    /// Claude has no tokens, and a model of no known family has them all.
    pub fn of(model_id: Option<&str>) -> ReservedKeys {
        let id = model_id.unwrap_or_default().to_lowercase();
        let is_named = |words: &[&str]| words.iter().any(|word| id.contains(word));
        let is_known = id.contains("claude") || FAMILIES.iter().any(|(words, _)| is_named(words));
        let own: Vec<_> = FAMILIES.iter().filter(|(words, _)| !is_known || is_named(words)).collect();
        let tokens = own.iter().flat_map(|(_, stems)| stems.iter().copied());
        ReservedKeys {
            stems: tokens.chain(["<context_update"]).collect(),
            has_barred_tokens: !own.is_empty(),
        }
    }

    pub fn contains(&self, delimiter: &Delimiter) -> bool {
        let Delimiter::BuiltIn(text) = delimiter else { return false };
        let is_barred = text.starts_with('<') && text.contains(['|', '｜']);
        if is_barred { self.has_barred_tokens } else { self.stems.contains(&stem(text).as_str()) }
    }
}
