//! Every bound on what a project or its data may ask of us. `docs/limits.md` lists them for users.

const MIB: usize = 1024 * 1024;

/// Levels of nesting: KDL children, types, template statements, expressions, includes, groups and data.
pub(crate) const NESTING: usize = 64;
/// Levels of statements and expressions together in a template of the plan, where includes are written out.
pub(crate) const TEMPLATE_DEPTH: usize = 150;
/// Bytes in one value: an input, a source's result or a string that a template computes.
pub(crate) const VALUE_BYTES: usize = 16 * MIB;
/// Bytes of text in one assembled prompt.
pub(crate) const PROMPT_BYTES: usize = 64 * MIB;
/// Bytes of JSON in the data of one request, on the command line.
#[cfg(feature = "cli")]
pub(crate) const DATA_BYTES: usize = 128 * MIB;
/// Values and keys in one JSON text. Each takes time and memory of its own, so bytes alone bound too little.
const JSON_ITEMS: usize = 4_000_000;
/// How many times its size as JSON the data of one request, or a source's result, may take in memory.
pub(crate) const DATA_MEMORY_RATIO: usize = 18;
/// Bytes of memory that such data may take, however small its JSON is.
pub(crate) const DATA_MEMORY_FLOOR: usize = 16 * MIB;
/// Bytes that the JSON in a history's tool calls and results may take on top: a million tokens of rows take this.
pub(crate) const HISTORY_TREE_FLOOR: usize = 80 * MIB;
/// Items in a list that a template makes.
pub(crate) const LIST_ITEMS: usize = 1_000_000;
/// Bytes in the body of one request to the server.
#[cfg(feature = "server")]
pub(crate) const REQUEST_BYTES: usize = 32 * MIB;
/// Bytes in the id of a run, of a trace, or of a request that waits for its usage.
pub(crate) const RUN_ID_BYTES: usize = 256;
/// Bytes of JSON in a conversation state.
pub(crate) const STATE_BYTES: usize = 128 * MIB;
/// Bytes in a built plan.
pub(crate) const PLAN_BYTES: usize = 256 * MIB;
/// Steps that one template may take. A step is an instruction, a list item or 16 bytes of text.
pub(crate) const TEMPLATE_STEPS: u64 = 20_000_000;
/// Steps that all the templates of one assembly may take together.
pub(crate) const ASSEMBLY_STEPS: u64 = 50_000_000;
/// Blocks in one assembled prompt, each repetition counted.
pub(crate) const RENDERED_BLOCKS: usize = 50_000;
/// Texts and values that one template puts out, each repetition counted.
pub(crate) const TEMPLATE_PIECES: usize = 1_000_000;
/// Messages of histories in one request, and their parts, once the budget has cut.
pub(crate) const HISTORY_ITEMS: usize = 50_000;
/// Cache marks in one request, the most that any provider takes.
pub(crate) const CACHE_MARKS: usize = 4;
/// Tool calls in one turn of a history, which are matched to their results one by one.
pub(crate) const OPEN_CALLS: usize = 1024;
/// Items that one source's `each` may fetch.
pub(crate) const FAN_OUT_ITEMS: usize = 10_000;
/// Bytes of memory that the results of one source's `each` may take together.
pub(crate) const FAN_OUT_BYTES: usize = 256 * MIB;
/// Invalidations that a cache remembers. An entry not read during so many is fetched again.
pub(crate) const JOURNAL_ENTRIES: usize = 10_000;
/// The default bound of the in-process cache, in bytes.
pub(crate) const CACHE_BYTES: u64 = 64 * MIB as u64;
/// The default bound on the server's live runs.
#[cfg(feature = "server")]
pub(crate) const LIVE_RUNS: usize = 250_000;
/// The default bound on what the server's live runs hold, in bytes.
#[cfg(feature = "server")]
pub(crate) const RUN_BYTES: usize = 256 * MIB;
/// The requests that a ledger keeps by default.
pub(crate) const LEDGER_REQUESTS: u64 = 20_000;
/// How long a ledger keeps a request by default.
pub(crate) const LEDGER_AGE: std::time::Duration = std::time::Duration::from_secs(90 * 86_400);
/// Bytes that a ledger keeps of requests to compare later ones with, and again of those that wait for their usage.
pub(crate) const LEDGER_SHAPE_BYTES: usize = 64 * MIB;

#[cfg(feature = "compiler")]
pub(crate) use compiler::*;

#[cfg(feature = "compiler")]
mod compiler {
    /// Bytes in one file of a project.
    pub(crate) const FILE_BYTES: usize = 8 * super::MIB;
    /// Files and folders under a project and its imports.
    pub(crate) const PROJECT_ENTRIES: usize = 100_000;
    /// Tokens in one `{{ }}`, one `{% %}` or one expression.
    pub(crate) const TAG_TOKENS: usize = 10_000;
    /// `elif` branches open at one place in a template.
    pub(crate) const BRANCHES: usize = 256;
    /// Names that a template has set, or that its checks have narrowed, at one place.
    pub(crate) const LOCAL_NAMES: usize = 2_000;
    /// Uses of blocks, groups and includes in one project, once all are written out.
    pub(crate) const EXPANSIONS: usize = 100_000;
    /// Parts in the type of one literal.
    pub(crate) const TYPE_PARTS: usize = 10_000;
}

/// Refuses JSON that would take gigabytes once parsed. The error completes a sentence about it.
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

/// How deeply the lists and objects of some JSON nest.
pub(crate) fn json_depth(json: &[u8]) -> usize {
    let depths = json_punctuation(json).scan(0_usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The brackets, commas and colons outside strings.
pub(crate) fn json_punctuation(json: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = json.iter().copied();
    let mut in_string = false;
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                b'"' => in_string = !in_string,
                b'\\' if in_string => _ = bytes.next(),
                byte @ (b'[' | b']' | b'{' | b'}' | b',' | b':') if !in_string => return Some(byte),
                _ => {}
            }
        }
    })
}

/// Completes a sentence about data that is past [`DATA_MEMORY_RATIO`].
pub(crate) fn too_dense() -> String {
    format!(
        "holds so many small values that it would take more than the limit of {DATA_MEMORY_RATIO} times its size in memory"
    )
}

/// A limit in the words that messages use.
pub(crate) fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes / MIB)
}
