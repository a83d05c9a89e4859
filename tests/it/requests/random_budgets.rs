//! Whatever the history and the budget: the prompt fits, calls keep their results, and required text stays.

use std::collections::BTreeSet;

use fastrand::Rng;
use promptplan::{Part, PartKind};

use super::*;

fn words(random: &mut Rng) -> String {
    const WORDS: [&str; 6] = ["the", "harbour", "日本語", "</note>", "1234", "🙂"];
    (0..random.usize(1..8)).map(|_| WORDS[random.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

/// Parallel calls and their results, in Anthropic's shape or Chat's.
fn calls(random: &mut Rng, round: usize) -> Vec<Value> {
    let ids: Vec<_> = (0..random.usize(1..4)).map(|n| format!("c{round}_{n}")).collect();
    if random.bool() {
        let pairs: Vec<_> = ids.iter().map(|id| exchange(id, &words(random))).collect();
        let side = |at: usize| pairs.iter().map(|pair| pair[at]["content"][0].clone()).collect::<Value>();
        return vec![
            json!({"role": "assistant", "content": side(0)}),
            json!({"role": "user", "content": side(1)}),
        ];
    }
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let first = json!({"role": "assistant", "tool_calls": ids.iter().map(call).collect::<Value>()});
    let results = ids.iter().map(|id| json!({"role": "tool", "tool_call_id": id, "content": words(random)}));
    [first].into_iter().chain(results).collect()
}

/// Also gives where each turn starts.
fn history(random: &mut Rng) -> (Vec<Value>, Vec<usize>) {
    let (mut messages, mut starts) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(1..10) {
        starts.push(messages.len());
        messages.push(user(&words(random)));
        for _ in 0..random.usize(..3) {
            messages.extend(calls(random, messages.len()));
        }
        messages.push(assistant(&words(random)));
    }
    (messages, starts)
}

fn size(parts: &[Part], count: fn(&str) -> usize) -> usize {
    let of_part = |part: &Part| match &part.kind {
        PartKind::Text { text } => count(text),
        PartKind::ToolCall(call) => count(&call.name) + count("{}"),
        PartKind::ToolResult(result) => size(&result.content, count),
        other => panic!("{other:?}"),
    };
    parts.iter().map(of_part).sum()
}

fn assert_paired(assembly: &Assembly) {
    let mut open = BTreeSet::new();
    for part in assembly.messages.iter().flat_map(|message| &message.content) {
        match &part.kind {
            PartKind::ToolCall(call) => assert!(open.insert(&call.id)),
            PartKind::ToolResult(result) => assert!(open.remove(&result.id)),
            _ => assert!(open.is_empty()),
        }
    }
    assert!(open.is_empty());
}

fn project(random: &mut Rng, budget: &str) -> Project {
    let [note, more, history, step] = [(); 4].map(|()| random.u8(1..4));
    Project::new(&format!(
        r#"{MODEL}input h messages trust=user; input notes list<string>
           block rules text="RULES"
           block note tag=note text="{{{{ n }}}}" shorter="-" priority={note} {{ each n in="notes" }}
           block more text="Some more advice." priority={more}
           prompt p model=m {{
               budget {budget}; system {{ use rules more; cache "1h"; use note }}
               history h priority={history} step={step}; user text="TASK"
           }}"#
    ))
}

#[test]
fn every_budget_is_kept() {
    let (mut random, mut outcomes) = (Rng::with_seed(5), [0; 3]);
    for round in 0..40 {
        let most = random.usize(20..900);
        let (budget, count): (_, fn(&str) -> usize) = match round % 2 {
            0 => (format!("bytes={most}"), str::len),
            _ => (format!("tokens={most} tokenizer=host"), |text| text.chars().count() + 1),
        };
        let engine = project(&mut random, &budget).builder().token_counter(count).load().unwrap();
        for _ in 0..15 {
            let (messages, starts) = history(&mut random);
            let notes: Vec<_> = (0..random.usize(..4)).map(|_| words(&mut random)).collect();
            let Ok(assembly) = engine.assemble_blocking("p", json!({"h": messages, "notes": notes})) else {
                let least = json!({"h": messages[*starts.last().unwrap()..], "notes": []});
                assert_fails(engine.assemble_blocking("p", least), ErrorKind::Budget, "cannot be cut");
                outcomes[0] += 1;
                continue;
            };
            let (report, texts) = (assembly.budget.as_ref().unwrap(), texts(&assembly));
            let used: usize = assembly.messages.iter().map(|message| size(&message.content, count)).sum();
            assert!(used <= most && used == report.used, "{used} against {report:?}");
            assert!(texts[0].starts_with("RULES") && texts.last().unwrap() == "TASK");
            let notes = texts.iter().filter(|text| text.starts_with("[Left out")).count();
            assert!(notes == 1 || starts.contains(&report.dropped_messages));
            assert_eq!(texts.len() - 2 - notes, messages.len() - report.dropped_messages);
            assert_paired(&assembly);
            assembly.request(APIS[round % 4]).unwrap();
            outcomes[1 + usize::from(report.dropped_messages > 0)] += 1;
        }
    }
    assert!(outcomes.iter().all(|times| *times > 20), "failed, whole and trimmed: {outcomes:?}");
}
