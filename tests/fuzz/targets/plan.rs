//! A damaged plan is refused, or loads and assembles without a crash.
//!
//! An input is a built plan. It is tried as it is, and again with its hash put right.

#![no_main]

use fastrand::Rng;
use promptplan::{ConversationState, Engine, fuzzing};
use promptplan_fuzz::data::Maker;
use promptplan_fuzz::{APIS, Funnel, sealed, time};
use serde_json::Value;

static FUNNEL: Funnel<3> = Funnel::new(["inputs", "loaded", "assembled"]);

promptplan_fuzz::mutate_as_json!();

libfuzzer_sys::fuzz_target!(|text: &str| {
    FUNNEL.reach("inputs");
    drop(fuzzing::load_offline(text));
    let Ok(file) = serde_json::from_str::<Value>(text) else { return };
    let Ok(engine) = fuzzing::load_offline(&sealed(&file["format"], "plan", &file["plan"])) else { return };
    FUNNEL.reach("loaded");
    // The old hash has no other use here, so the fuzzer can vary the data with it.
    let seed = file["hash"].as_str().unwrap_or_default().bytes().map(u64::from).sum();
    let mut maker = Maker { plan: &file["plan"], rng: Rng::with_seed(seed), is_extreme: false };
    let turns = [maker.data(), maker.data()];
    if engine.prompts().iter().take(3).filter(|prompt| assembles(&engine, prompt, &turns)).count() > 0 {
        FUNNEL.reach("assembled");
    }
});

fn assembles(engine: &Engine, prompt: &str, turns: &[Value]) -> bool {
    let alone = engine.run_at(time(0)).assemble_blocking(prompt, &turns[0]);
    if let Ok(assembly) = &alone {
        APIS.into_iter().for_each(|api| drop(assembly.request(api)));
        assert!(assembly.budget.as_ref().is_none_or(|budget| budget.used <= budget.limit), "{assembly:?}");
    }
    let mut state = ConversationState::default();
    for (minutes, data) in (0..).step_by(20).zip(turns) {
        if let Ok(next) = engine.run_at(time(minutes)).assemble_next_blocking(prompt, data, &state) {
            state = ConversationState::from_json(&next.state.unwrap().to_json()).expect("a new state loads");
        }
    }
    alone.is_ok()
}
