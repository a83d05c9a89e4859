//! Answers one request, which JavaScript writes into a buffer that the answer then replaces.

use std::cell::RefCell;
use std::time::{Duration, UNIX_EPOCH};

use promptplan::{Api, Assembler, BoxError, ConversationState, Outcome};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    /// The text of a built plan.
    plan: String,
    prompt: String,
    /// JSON text, since JavaScript would round its large integers.
    data: String,
    seconds: u64,
    state: Option<String>,
}

fn assemble(request: &[u8]) -> Result<Value, BoxError> {
    let Request { plan, prompt, data, seconds, state } = serde_json::from_slice(request)?;
    let state = state.as_deref().map(ConversationState::from_json).transpose()?;
    let data: Value = serde_json::from_str(&data)?;
    let now = UNIX_EPOCH + Duration::from_secs(seconds);
    Ok(match Assembler::from_plan(&plan)?.assemble(&prompt, data, now, state.as_ref())? {
        Outcome::Needs(sources) => json!({"needs": sources}),
        Outcome::Assembled(assembly) => {
            let apis = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock];
            let requests = apis.map(|api| assembly.request(api).map_err(|error| error.to_string()));
            json!({"assembly": assembly, "requests": requests})
        }
    })
}

pub fn answer(request: &[u8]) -> String {
    assemble(request).unwrap_or_else(|error| json!({"error": error.to_string()})).to_string()
}

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Makes the buffer `length` bytes long, and returns its address.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// Returns the length of the answer.
#[unsafe(no_mangle)]
pub extern "C" fn respond() -> usize {
    BUFFER.with_borrow_mut(|buffer| {
        *buffer = answer(buffer).into_bytes();
        buffer.len()
    })
}
