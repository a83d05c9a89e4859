//! The keys that every project protects: role tags and the fixed tokens of chat templates.
//!
//! Tokens with bars, such as `<|im_end|>`, `<|turn>` and `<turn|>`, are a pattern in `scan`.

use crate::plan::Model;

pub(super) const ROLES: [&str; 5] = ["system", "user", "assistant", "developer", "human"];

/// The tag of a conversation's updates. Text that is sent before the first update must not forge the tag either.
pub(crate) const UPDATE_TAG: &str = "context_update";

/// The tag of an enclosure. A forged opening line would hide the author's frames that follow it.
pub(crate) const ENCLOSURE_TAG: &str = "exact_text";

/// The families of chat templates, each as the words in its models' ids and its fixed tokens. `<s>` and `</s>` are
/// left out, because they are also HTML.
#[rustfmt::skip]
const FAMILIES: [(&str, &str); 8] = [
    ("gpt-", ""),
    ("llama", "<<SYS>> <</SYS>> [INST] [/INST]"),
    ("stral mixtral pixtral", "[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [THINK] [/THINK] [AVAILABLE_TOOLS] \
        [/AVAILABLE_TOOLS] [TOOL_CALLS] [ARGS] [CALL_ID] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CONTENT]"),
    ("gemma gemini", "<start_of_turn> <end_of_turn> <bos> <eos>"),
    ("deepseek", "｜DSML｜ <think> </think>"),
    ("minimax", "]~b] ]~!b[ [e~[ <minimax:tool_call> </minimax:tool_call> <think> </think>"),
    ("qwen qwq hermes", "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response> <function= \
        </function> <parameter= </parameter>"),
    ("glm", "[gMASK] <sop> <arg_key> </arg_key> <arg_value> </arg_value> <think> </think> <tool_call> </tool_call> \
        <tool_response> </tool_response>"),
];

/// A set of chat-template families, with a bit for each of [`FAMILIES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TokenFamilies(u8);

impl TokenFamilies {
    pub const ALL: TokenFamilies = TokenFamilies(u8::MAX);

    /// The families whose tokens a model may read as structure. Claude's API makes no token of any text.
    pub fn of(model: Option<&Model>) -> TokenFamilies {
        let id = model.map_or("", Model::known_as).to_ascii_lowercase();
        let is_named = |words: &str| words.split(' ').any(|word| id.contains(word));
        match FAMILIES.iter().rfold(0, |bits, (words, _)| bits << 1 | u8::from(is_named(words))) {
            0 if !id.contains("claude") => TokenFamilies::ALL,
            bits => TokenFamilies(bits),
        }
    }

    /// The fixed tokens, which are matched as written.
    pub(super) fn tokens(self) -> impl Iterator<Item = &'static str> {
        let own = FAMILIES.iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1);
        own.flat_map(|(_, (_, tokens))| tokens.split_whitespace())
    }

    /// Tokens with bars count in every family, since a fine-tune of any may use ChatML.
    pub(super) fn has_barred_tokens(self) -> bool {
        self.0 != 0
    }
}

/// One example of each role tag, each fixed token and each form of the pattern.
#[cfg(any(feature = "cli", all(test, feature = "compiler")))]
pub(crate) fn built_in_samples() -> impl Iterator<Item = String> {
    const WITH_BARS: &str = "<|im_start|> <|im_end|> <|endoftext|> <|start_header_id|> <|eot_id|> <|start|> \
        <|turn> <turn|> <|\"|> <｜User｜> <｜end▁of▁sentence｜>";
    let roles = ROLES
        .iter()
        .chain([&UPDATE_TAG, &ENCLOSURE_TAG])
        .flat_map(|role| [format!("<{role}>"), format!("</{role}>")]);
    roles.chain(TokenFamilies::ALL.tokens().chain(WITH_BARS.split(' ')).map(str::to_owned))
}
