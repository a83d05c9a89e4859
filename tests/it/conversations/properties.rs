//! Random conversations, with changing data, clocks, reloads and edits, and a restart before each request.

use std::collections::BTreeMap;

use fastrand::Rng;
use promptplan::Api;

use super::*;

const BLOCKS: [&str; 5] = ["b0", "b1", "b2", "b3", "clock"];
const TAKE_TOOL_CHANGES: [&str; 2] = ["claude-opus-5-5", "gpt-5.6"];
const MODELS: [(Api, &str); 7] = [
    (Api::Anthropic, "claude-opus-5-5"),
    (Api::Anthropic, "claude-sonnet-4-5"),
    (Api::OpenaiChat, "gpt-5.5"),
    (Api::OpenaiChat, "gpt-4o"),
    (Api::OpenaiResponses, "gpt-5.6"),
    (Api::Gemini, "gemini-2.5-flash"),
    (Api::Bedrock, "us.anthropic.claude-opus-5-5-v1:0"),
];

/// Each block is one line, `b0=VERSION:VALUE`, in a frame whose name changes with the version.
fn project(rng: &mut Rng, version: usize) -> String {
    let block = |name: &&str| {
        let frame = if rng.bool() { format!("tag=t{version}") } else { format!("header=\"H{version}\"") };
        format!(
            "input {name} string?\nblock {name} {frame} when={name} text=\"{name}={version}:{{{{ {name} }}}}\"\n"
        )
    };
    let blocks: String = BLOCKS[..4].iter().map(block).collect();
    let [early, late] = ["cache \"1h\"", "cache \"5m\""].map(|mark| if rng.u8(..4) > 0 { mark } else { "" });
    format!(
        r#"{blocks}
        input more bool
        block clock text="clock={{{{ now }}}}"
        block persona text="Persona."
        group g {{ use b1 clock }}
        tool f description="Does it."
        tool g description="Does more." when=more
        prompt p model=m {{
            budget bytes=2000
            tools f g
            system {{ use persona; {early}
                use b0 g }}
            history conversation priority=1
            {late}
            user {{ use b2 b3 }}
        }}"#
    )
}

fn text(rng: &mut Rng) -> String {
    let words =
        ["a", "b", "</t0>", "</t1>", "[H1]", "[H2]", "<context_update>", "</context_update>", "é", "&"];
    (0..rng.usize(1..4)).map(|_| words[rng.usize(..words.len())]).collect()
}

fn exchange(rng: &mut Rng, id: usize) -> Vec<Value> {
    let id = format!("c{id}");
    match rng.u8(..8) {
        0 => vec![],
        1 => vec![user(&text(rng))],
        2..5 => vec![
            json!({"role": "assistant", "content": [{"type": "call", "id": id, "name": "f", "arguments": {}}]}),
            json!({"role": "tool", "content": [{"type": "result", "id": id, "content": text(rng)}]}),
        ],
        _ => vec![assistant(&text(rng)), user(&text(rng))],
    }
}

/// The body in the provider's order, without its marks. Closing brackets are left off, so a longer one extends it.
fn bytes(assembly: &Assembly, api: Api) -> String {
    fn unmark(json: &mut Value) {
        match json {
            Value::Object(fields) => {
                fields.retain(|key, _| key != "cache_control" && key != "prompt_cache_breakpoint");
                fields.values_mut().for_each(unmark);
            }
            Value::Array(items) => {
                items.retain(|item| item.get("cachePoint").is_none());
                items.iter_mut().for_each(unmark);
            }
            _ => {}
        }
    }
    let mut body = assembly.request(api).unwrap().body;
    unmark(&mut body);
    let keys = ["tools", "toolConfig", "system", "systemInstruction", "messages", "input", "contents"];
    let text: String = keys.iter().filter_map(|key| body.get(key)).map(Value::to_string).collect();
    text.trim_end_matches([']', '}']).to_owned()
}

/// What a reader who applies each update in turn takes each block to say.
fn beliefs(assembly: &Assembly) -> BTreeMap<String, String> {
    let (mut beliefs, mut depth) = (BTreeMap::new(), 0);
    let own = assembly.messages.iter().filter(|message| message.role.name() != "assistant");
    for line in own.flat_map(|message| message.text().lines().map(str::to_owned).collect::<Vec<_>>()) {
        depth +=
            line.matches("<context_update").count() as i32 - line.matches("</context_update").count() as i32;
        assert!(depth == 0 || depth == 1, "data has opened or closed an update");
        if let Some((name, _)) = line.split_once('=').filter(|(name, _)| BLOCKS.contains(name)) {
            let earlier = beliefs.insert(name.to_owned(), line.clone());
            assert_ne!(earlier, Some(line), "an unchanged block was sent again");
        } else if line.ends_with("status=\"withdrawn\">") {
            assert!(beliefs.remove(line.split('"').nth(1).unwrap()).is_some());
        }
    }
    assert_eq!(depth, 0);
    beliefs
}

#[test]
fn every_request_extends_the_last_or_reports_a_break_and_holds_the_newest_values() {
    let mut seen = BTreeMap::<String, usize>::new();
    for seed in 0..14 {
        let (rng, (api, id)) = (&mut Rng::with_seed(seed), MODELS[seed as usize % MODELS.len()]);
        let model = format!("model m api={} id=\"{id}\" max-output-tokens=9", api.name());
        let mut host = Host::new(&model, &project(rng, 0));
        let (mut data, mut last) = (json!({"more": false}), String::new());
        for step in 0..24 {
            let mut tools_break = None;
            match rng.u8(..24) {
                0..3 => host.project.write("main.kdl", project(rng, step + 1)),
                3 => {
                    data["more"] = json!(data["more"] == false);
                    tools_break = Some(!TAKE_TOOL_CHANGES.contains(&id));
                }
                4..8 => host.clock.advance(Duration::from_secs(rng.u64(1..4000))),
                8 => host.history[0] = user(&format!("edit {step}")),
                9..20 => data[BLOCKS[rng.usize(..4)]] = json!(rng.bool().then(|| text(rng))),
                _ => {}
            }
            let assembly = host.request(data.clone());
            let (report, now) = (prefix(&assembly), bytes(&assembly, api));
            let outcome = report["cause"].as_str().or(report["status"].as_str()).unwrap();
            let place = format!("seed {seed}, step {step}: {report}");
            assert!(report["status"] == "broken" || now.starts_with(&last), "{place}\n{last}\n{now}");
            assert!(step == 0 || tools_break.is_none_or(|breaks| breaks == (outcome == "tools")), "{place}");

            data["conversation"] = json!(host.history);
            let engine = host.project.builder().clock(host.clock.reader()).load().unwrap();
            assert_eq!(
                beliefs(&assembly),
                beliefs(&engine.assemble_blocking("p", &data).unwrap()),
                "{place}"
            );
            *seen.entry(outcome.to_owned()).or_default() += 1;
            last = now;
            host.history.extend(exchange(rng, step));
        }
    }
    assert_eq!(
        seen.keys().collect::<Vec<_>>(),
        ["budget", "extended", "history", "started", "tools", "unanswered"]
    );
    assert!(seen["extended"] > 220, "{seen:?}");
}
