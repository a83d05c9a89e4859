//! The keys that every project protects: role tags and the fixed tokens of chat templates.
//!
//! Tokens with bars, such as `<|im_end|>`, `<|turn>` and `<turn|>`, are a pattern in `scan`.

pub(super) const ROLES: [&str; 5] = ["system", "user", "assistant", "developer", "human"];

/// The tag of a conversation's updates. Text that is sent before the first update must not forge the tag either.
pub(crate) const UPDATE_TAG: &str = "context_update";

/// The fixed tokens, which are matched as written. `<s>` and `</s>` are left out, because they are also HTML.
pub(super) fn tokens() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().flat_map(|family| family.split(' '))
}

const FAMILIES: &[&str] = &[
    // Llama 2
    "<<SYS>> <</SYS>>",
    // Mistral
    "[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [THINK] [/THINK] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS]",
    "[TOOL_CALLS] [ARGS] [CALL_ID] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CONTENT]",
    // Gemma
    "<start_of_turn> <end_of_turn> <bos> <eos>",
    // DeepSeek
    "｜DSML｜",
    // MiniMax
    "]~b] ]~!b[ [e~[ <minimax:tool_call> </minimax:tool_call>",
    // Qwen
    "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response>",
    "<function= </function> <parameter= </parameter>",
    // GLM
    "[gMASK] <sop> <arg_key> </arg_key> <arg_value> </arg_value>",
];

/// One example of each role tag, each fixed token and each form of the pattern.
#[cfg(any(feature = "cli", all(test, feature = "compiler")))]
pub(crate) fn built_in_samples() -> impl Iterator<Item = String> {
    const WITH_BARS: &str = "<|im_start|> <|im_end|> <|endoftext|> <|start_header_id|> <|eot_id|> <|start|> \
        <|turn> <turn|> <|\"|> <｜User｜> <｜end▁of▁sentence｜>";
    let roles =
        ROLES.iter().chain([&UPDATE_TAG]).flat_map(|role| [format!("<{role}>"), format!("</{role}>")]);
    roles.chain(tokens().chain(WITH_BARS.split(' ')).map(str::to_owned))
}
