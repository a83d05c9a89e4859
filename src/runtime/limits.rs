//! The limits on data and on an assembly. The plan's limits are re-exported here.

pub(crate) use crate::plan::limits::*;

pub(crate) const MIB: usize = 1024 * 1024;

/// Bytes in one value: an input, a source's result or a string that a template computes.
pub(crate) const VALUE_BYTES: usize = 16 * MIB;
/// Bytes in one value that holds messages, most of which a budget may cut.
pub(crate) const HISTORY_BYTES: usize = 256 * MIB;
/// The messages of histories that a plan keeps between assemblies: as decoded, and as ready to send.
pub(crate) const DECODED_MESSAGE_BYTES: usize = 32 * MIB;
pub(crate) const PREPARED_MESSAGE_BYTES: usize = 32 * MIB;
/// Bytes of text in a history that is sent whole for the provider to clear. Anthropic takes 32 MB in a request.
pub(crate) const DELEGATED_BYTES: usize = 16 * MIB;
/// Bytes of text in one assembled prompt.
pub(crate) const PROMPT_BYTES: usize = 64 * MIB;
/// Values and keys in one JSON text. Each takes time and memory of its own, so bytes alone bound too little.
const JSON_ITEMS: usize = 4_000_000;
/// The greatest ratio of memory to JSON size, for the data of one request or a source's result.
pub(crate) const DATA_MEMORY_RATIO: usize = 18;
/// Bytes of memory that such data may take, however small its JSON is.
pub(crate) const DATA_MEMORY_FLOOR: usize = 16 * MIB;
/// Extra bytes of memory for the JSON in a history's tool calls and results: enough for a million tokens of rows.
pub(crate) const HISTORY_TREE_FLOOR: usize = 80 * MIB;
/// Items in a list that a template makes.
pub(crate) const LIST_ITEMS: usize = 1_000_000;
/// Bytes of JSON in a conversation state.
pub(crate) const STATE_BYTES: usize = 128 * MIB;
/// Steps that one template may take. A step is an instruction, a list item or 16 bytes of text.
pub(crate) const TEMPLATE_STEPS: u64 = 20_000_000;
/// Steps that all the templates of one assembly may take together.
pub(crate) const ASSEMBLY_STEPS: u64 = 50_000_000;
/// Blocks in one assembled prompt, each repetition counted.
pub(crate) const RENDERED_BLOCKS: usize = 50_000;
/// Texts and values that one template emits, each repetition counted.
pub(crate) const TEMPLATE_PIECES: usize = 1_000_000;
/// Messages of histories in one request, and their parts, once the budget has cut.
pub(crate) const HISTORY_ITEMS: usize = 50_000;
/// Cache marks in one request, the most that any provider takes.
pub(crate) const CACHE_MARKS: usize = 4;
/// Changes of tools that a conversation appends before it starts afresh.
pub(crate) const TOOL_CHANGES: usize = 256;
/// Tool calls in one turn of a history, which are matched to their results one by one.
pub(crate) const OPEN_CALLS: usize = 1024;
/// The `chosen-by` values of one call that a review looks for. Each takes a search of the conversation.
pub(crate) const CHOSEN_VALUES: usize = 256;
/// The pairs of a schema and a value that a review compares. A stranger's `anyOf`s can multiply them.
pub(crate) const SCHEMA_STEPS: usize = 1_000_000;

/// Refuses JSON that would take gigabytes once parsed. The error is a clause for the caller's message.
pub(crate) fn check_json_items(json: &[u8]) -> Result<(), String> {
    if json.len() <= JSON_ITEMS {
        return Ok(());
    }
    let items = json_punctuation(json).filter(|byte| !matches!(byte, b']' | b'}')).count();
    if items > JSON_ITEMS {
        return Err(format!("it has more than the limit of {JSON_ITEMS} values and keys"));
    }
    Ok(())
}

/// The end of the message for data that exceeds [`DATA_MEMORY_RATIO`].
pub(crate) fn too_dense() -> String {
    format!(
        "holds so many small values that it would take more than the limit of {DATA_MEMORY_RATIO} times its size in memory"
    )
}

pub(crate) fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
