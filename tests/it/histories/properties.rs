//! Whatever the history, the rules and the budget. `HISTORY_SEEDS` makes a long run.

use std::collections::BTreeMap;

use super::generate::{HistoryWriter, prompt_body};
use super::*;

const MODELS: [&str; 6] = [
    CLAUDE,
    r#"api=openai-chat id="gpt-5.5" tokenizer=estimate"#,
    r#"api=openai-responses id="gpt-5.5" tokenizer=estimate"#,
    r#"api=gemini id="gemini-3.5-flash""#,
    r#"api=bedrock id="us.anthropic.claude-sonnet-4-5""#,
    r#"api=anthropic id="claude-opus-5-5""#,
];

fn strings(json: &Value, found: &mut String) {
    match json {
        Value::String(text) => *found += text,
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, found)),
        _ => {}
    }
}

/// Checks one request, whatever came before it.
fn assert_sound(assembly: &Assembly, written: &HistoryWriter, goal: &str) {
    let budget = assembly.budget.as_ref().unwrap();
    assert!(budget.used <= budget.limit);
    body(assembly);
    for api in APIS {
        let mut sent = String::new();
        strings(&assembly.request(api).unwrap().body, &mut sent);
        // Gemini's results are JSON, which the other APIs get as its text.
        let has =
            |text: &str| sent.contains(text) || sent.contains(json!(text).to_string().trim_matches('"'));
        let required =
            ["PERSONA", &written.last_words].into_iter().chain(written.skills.iter().map(String::as_str));
        required.for_each(|text| assert!(has(text), "{api:?} lacks {text:?}"));
        assert!(sent.rsplit_once("GOAL: ").unwrap().1.starts_with(goal));
    }
    for part in assembly.messages.iter().flat_map(|message| &message.content).map(|part| json!(part)) {
        assert!(part["value"]["type"] != "thinking" || part["value"]["thinking"] == "Hm.");
    }
    for id in assembly.edits.iter().filter_map(|edit| edit.call.as_ref()) {
        assert!(assembly.recall(id).is_some(), "{id} cannot be recalled");
    }
}

fn play(seed: u64, seen: &mut BTreeMap<String, usize>) {
    let model = seed as usize % MODELS.len();
    let mut written = HistoryWriter::new(seed, APIS[model % APIS.len()]);
    let mut agent = Agent::new(MODELS[model], &prompt_body(&mut written.rng));
    let mut last = Vec::new();
    for _ in 0..30 {
        agent.history.clone_from(&written.messages);
        agent.clock.advance(Duration::from_secs([5, 5, 5, 5, 5, 900][written.rng.usize(..6)]));
        if written.rng.u8(..6) == 0 {
            agent.goal = ["One.", "Two.", "Three."][written.rng.usize(..3)];
        }
        let before = agent.state.clone();
        let assembly = agent.request();
        let stateless = agent.stateless();
        [&assembly, &stateless].iter().for_each(|assembly| assert_sound(assembly, &written, agent.goal));
        assert!(prefix(&assembly) != "extended" || unmarked(&assembly).starts_with(&last));
        agent.asked.lock().unwrap().last().map(body);

        let with_new_state = agent.request();
        assert_eq!(json!(with_new_state.messages), json!(assembly.messages), "a retry with the new state");
        assert_eq!(with_new_state.warnings, [""; 0]);
        agent.state = before;
        assert_eq!(json!(agent.request()), json!(assembly), "a retry with the old state");

        let kinds = assembly.edits.iter().map(|edit| edit.kind.name().to_owned());
        kinds.chain([prefix(&assembly)]).for_each(|what| *seen.entry(what).or_default() += 1);
        last = unmarked(&assembly);
        written.advance();
    }
}

#[test]
fn every_body_is_valid_keeps_what_must_stay_and_is_the_same_when_retried() {
    let seeds = std::env::var("HISTORY_SEEDS").map_or(MODELS.len() as u64, |count| count.parse().unwrap());
    let mut seen = BTreeMap::new();
    for seed in 0..seeds {
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| play(seed, &mut seen)));
        assert!(played.is_ok(), "seed {seed}");
    }
    for what in
        "budget cleared clearing clipped dropped enclosed extended repaired summarized summary".split(' ')
    {
        assert!(seen.get(what).is_some_and(|times| *times >= 5), "{what} is too rare: {seen:?}");
    }
}
