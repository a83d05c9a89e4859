//! A damaged conversation state is refused or continued, and what it leads to is a sound state.
//!
//! An input has the name of a `prompt`, a `state`, whose hash is put right, and the data of some `turns`.

#![no_main]

use std::sync::LazyLock;

use promptplan::{Assembly, ConversationState, Engine, Error};
use promptplan_fuzz::{APIS, Funnel, sealed, time};
use serde_json::{Value, json};

static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| promptplan_fuzz::engine(include_str!("../projects/state.kdl")));
static FUNNEL: Funnel<3> = Funnel::new(["inputs", "loaded", "turns"]);

promptplan_fuzz::mutate_as_json!();

libfuzzer_sys::fuzz_target!(|text: &str| {
    FUNNEL.reach("inputs");
    drop(ConversationState::from_json(text));
    let Ok(input) = serde_json::from_str::<Value>(text) else { return };
    drop(ConversationState::from_json(&input["state"].to_string()));
    let mut content = input["state"]["conversation"].clone();
    content.sort_all_objects();
    // Format 1 is migrated, and so encloses none of the history that it has sent.
    let format = if input["state"]["format"] == 1 { 1 } else { 2 };
    let Ok(mut state) = ConversationState::from_json(&sealed(&format.into(), "conversation", &content))
    else {
        return;
    };
    FUNNEL.reach("loaded");
    let prompt = input["prompt"].as_str().unwrap_or_default();
    for (minutes, data) in (0..).step_by(10).zip(input["turns"].as_array().into_iter().flatten().take(6)) {
        let next = |state: &_| ENGINE.run_at(time(minutes)).assemble_next_blocking(prompt, data, state);
        if let Ok(assembly) = next(&state) {
            FUNNEL.reach("turns");
            state = check_turn(&assembly, next);
        }
    }
});

/// Returns the new state, as it comes back from a store.
fn check_turn(
    assembly: &Assembly,
    next: impl Fn(&ConversationState) -> Result<Assembly, Error>,
) -> ConversationState {
    APIS.into_iter().for_each(|api| drop(assembly.request(api)));
    assert!(assembly.budget.as_ref().is_none_or(|budget| budget.used <= budget.limit), "{assembly:?}");
    let state = assembly.state.as_ref().expect("a conversation has a state");
    let stored = ConversationState::from_json(&state.to_json()).expect("a new state loads");
    assert!(stored == *state, "storing changes {}", state.to_json());
    let retry = next(&stored).expect("a request can be tried again with its own state");
    let [first, second] = [assembly, &retry].map(said);
    assert!(
        first == second,
        "{first} is tried again as {second}, after {:?} and {:?}",
        assembly.prefix,
        retry.prefix
    );
    stored
}

/// The messages without their cache marks, which may move.
fn said(assembly: &Assembly) -> Value {
    let mut messages = assembly.messages.clone();
    messages.iter_mut().flat_map(|message| &mut message.content).for_each(|part| part.cache = None);
    json!(messages)
}
