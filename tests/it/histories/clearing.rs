//! `clip`, `clear` and `pin`, and when a conversation clears.

use promptplan::ledger::Cause;

use super::*;
use crate::ledger::simulation::cache::Cache;

fn agent(rules: &str) -> Agent {
    Agent::new(CLAUDE, &format!(r#"history h {{ {rules} }}; cache "5m""#))
}

fn result_text(assembly: &Assembly, message: usize) -> String {
    body(assembly)["messages"][message]["content"][0]["content"].as_str().unwrap().to_owned()
}

#[test]
fn a_clipped_result_is_within_its_limit_and_says_what_it_lost() {
    for text in ["line of text\n", "日本語", "<user>\n", "🦀"] {
        let whole = format!("FIRST {} LAST", text.repeat(2_000));
        let assembly =
            agent("clip max-bytes=900").say([calls(&[("a", "read")]), results(&[("a", &whole)])]).request();
        let sent = result_text(&assembly, 2);
        assert!(
            (700..=900).contains(&sent.len()) && sent.contains("FIRST") && sent.contains("LAST"),
            "{sent}"
        );
        let sent = crate::support::unenclosed(&sent).replace(['«', '»'], "");
        let (start, rest) = sent.split_once("\n[Clipped: ").unwrap();
        let (lost, end) = rest.split_once(" bytes from the middle of this result. Call id: a]\n").unwrap();
        assert!(whole.starts_with(start) && whole.ends_with(end));
        assert_eq!(start.len() + lost.parse::<usize>().unwrap() + end.len(), whole.len());
        assert_eq!((assembly.edits[0].bytes, assembly.recall("a").unwrap().text), (Some(whole.len()), whole));
    }
}

#[test]
fn a_rule_that_names_a_tool_replaces_the_general_one_and_a_pin_both() {
    let mut agent = agent("clip max-tokens=100; clip read max-bytes=5000; pin skill");
    let first =
        agent.call("bash", 2_000).call("read", 2_000).call("read", 9_000).call("skill", 9_000).request();
    assert_eq!(outline(&first), "TASK +c0 ~ +c1 R1 +c2 ~ +c3 R3");
    assert_eq!(first.warnings, ["`h[2]`, call `c0` and 1 more: the result is clipped"]);

    agent.edit("max-tokens=100", "max-tokens=9000");
    let next = agent.call("bash", 2_000).request();
    assert_eq!((outline(&next), prefix(&next)), (outline(&first) + " +c4 R4", "extended".into()));
}

#[test]
fn clipping_keeps_images_and_clearing_counts_them() {
    let image =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let mut shot = results(&[("a", "")]);
    shot["content"][0]["content"] = json!([{"type": "text", "text": filler("A", 900)}, image]);
    let mut agent = agent("clip max-bytes=300; clear keep=1");
    let content = |assembly: Assembly| {
        assembly.request(Api::Anthropic).unwrap().body["messages"][2]["content"][0]["content"].take()
    };
    assert_eq!(content(agent.say([calls(&[("a", "read")]), shot]).request())[1], image);
    agent.call("read", 9).state = "{}".into();
    assert_eq!(content(agent.request())[0]["text"], "[Cleared: 905 bytes and 1 file from read. Call id: a]");
}

#[test]
fn clearing_spares_the_newest_calls_whole_batches_and_short_results() {
    let mut agent = agent("clear keep=2; clear read keep=1; pin skill");
    agent.call("bash", 500).call("bash", 5).call("skill", 500).call("read", 500).call("read", 500);
    let long = filler("B", 500);
    agent
        .say([calls(&[("a", "bash"), ("b", "bash")]), results(&[("a", &long), ("b", &long)])])
        .call("bash", 500);
    assert_eq!(outline(&agent.request()), "TASK +c0 - +c1 R1 +c2 R2 +c3 - +c4 R4 +a +b B B +c5 R5");
}

#[test]
fn a_result_is_not_cleared_before_the_model_has_answered_it() {
    let mut agent = agent("clear keep=0");
    assert_eq!(outline(&agent.call("read", 500).call("read", 500).request()), "TASK +c0 - +c1 R1");
}

#[test]
fn long_arguments_go_only_if_the_rule_says_so_and_can_be_recalled() {
    let arguments = json!({"path": "a.rs", "text": filler("W", 400)});
    let chat = json!({"role": "assistant", "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "read", "arguments": arguments.to_string()}}]});
    let mut anthropic = calls(&[("a", "read")]);
    anthropic["content"][0]["input"] = arguments.clone();
    for call in [anthropic, chat] {
        let sent = |rule| agent(rule).say([call.clone(), results(&[("a", "ok")])]).call("read", 9).request();
        let input = |assembly: &Assembly| body(assembly)["messages"][1]["content"][0]["input"].take();
        assert_eq!(input(&sent("clear keep=1")), arguments);
        let cleared = sent("clear keep=1 arguments=#true");
        assert_eq!(
            input(&cleared),
            json!({"path": "a.rs", "text": "[Cleared: 405 bytes of this argument. Call id: a]"})
        );
        assert!(cleared.recall("a").unwrap().arguments.to_string().contains("word END"));
        assert_eq!(cleared.recall("b"), None);
    }
}

#[test]
fn without_a_state_the_edge_moves_in_strides() {
    let mut agent = agent("clear keep=5");
    let cleared: Vec<_> =
        (0..16).map(|_| count(&agent.call("read", 500).stateless(), EditKind::Cleared)).collect();
    assert_eq!(cleared, [0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 5, 5, 5, 5, 10, 10]);
}

/// The numbers of the requests that clear, in a loop of 60 calls.
fn clearings(agent: &mut Agent) -> Vec<usize> {
    let mut last = agent.request();
    let mut cleared_at = Vec::new();
    for number in 1..=60 {
        let next = agent.call("read", 2_000).request();
        if prefix(&next) == "clearing" {
            cleared_at.push(number);
            assert_eq!(outline(&next).matches('R').count(), 3);
            assert_eq!(next.warnings.len(), 2, "{:?}", next.warnings);
        } else {
            assert!(unmarked(&next).starts_with(&unmarked(&last)) && next.warnings.is_empty());
        }
        last = next;
    }
    cleared_at
}

#[test]
fn with_a_state_it_waits_until_the_saving_has_paid_for_the_rewrite() {
    assert_eq!(clearings(&mut agent("clear keep=3")), [10, 17, 24, 31, 38, 45, 52, 59]);
    let cheap_reads =
        format!("{CLAUDE} max-output-tokens=1 {{ price input=3 cache-read=0.03 cache-write=3.75 }} //");
    assert_eq!(
        clearings(&mut Agent::new(&cheap_reads, r#"history h { clear keep=3 }; cache "5m""#)),
        [30, 57]
    );
}

#[test]
fn a_cold_cache_and_another_break_make_clearing_free() {
    let mut agent = agent("clear keep=1");
    agent.call("read", 500).request();
    agent.call("read", 5_000).clock.advance(Duration::from_secs(280));
    assert_eq!(prefix(&agent.request()), "extended");
    agent.clock.advance(Duration::from_secs(3_000));
    assert_eq!(prefix(&agent.request()), "extended", "a retry gives the same bytes");

    agent.call("read", 5_000).clock.advance(Duration::from_secs(301));
    let cold = agent.request();
    assert_eq!((outline(&cold), prefix(&cold)), ("TASK +c0 - +c1 - +c2 R2".into(), "clearing".into()));

    agent.edit("Reads.", "Reads a file.");
    let broken = agent.call("read", 5_000).request();
    assert_eq!((count(&broken, EditKind::Cleared), prefix(&broken)), (3, "tools".into()));
}

#[test]
fn clearing_leaves_updates_where_they_were() {
    let mut agent = agent("clear keep=1");
    agent.call("read", 5_000).request();
    agent.goal = "Test it.";
    agent.call("read", 5_000).request();
    agent.call("read", 5_000).clock.advance(Duration::from_secs(400));
    assert_eq!(outline(&agent.request()), "TASK +c0 - +c1 - <context_update +c2 R2");
}

#[test]
fn the_cleared_part_is_read_from_the_cache_and_the_ledger_names_the_cause() {
    let mut agent = agent("clear keep=3");
    agent.edit("PERSONA", &filler("PERSONA", 9_000));
    let mut cache = Cache::default();
    let mut reads = Vec::new();
    for _ in 0..50 {
        let assembly = agent.call("read", 4_000).request();
        let usage = cache.answer(&body(&assembly), agent.clock.reader()(), 10);
        let entry = agent.engine.record(&assembly, usage).unwrap();
        let cause = entry.miss.map(|miss| miss.cause).filter(|cause| *cause != Cause::First);
        assert_eq!(cause, (prefix(&assembly) == "clearing").then_some(Cause::Clearing));
        reads.extend(cause.map(|_| entry.usage.cache_read));
    }
    assert!(
        reads.len() > 3 && reads.is_sorted_by(|a, b| a < b),
        "each clearing reads the last one's part: {reads:?}"
    );
}

#[test]
fn without_a_state_a_clearing_marks_the_edge_that_the_last_request_cached() {
    let mut agent = Agent::new(CLAUDE, r#"history h { clear keep=4 }; cache "5m""#);
    let mut marked_after = |calls: usize| {
        (0..calls).for_each(|_| _ = agent.call("read", 500));
        let messages = agent.stateless().messages.into_iter().enumerate();
        let marked = messages.filter(|(_, message)| message.content.iter().any(|part| part.cache.is_some()));
        marked.map(|(index, _)| index).collect::<Vec<_>>()
    };
    assert_eq!([11, 1, 1].map(&mut marked_after), [vec![0, 9, 23], vec![0, 9, 17, 25], vec![0, 17, 27]]);
}

#[test]
fn a_conversation_at_its_budget_does_not_clear_for_ever_less_room() {
    let mut agent =
        Agent::new(CLAUDE, r#"budget bytes=20000; history h priority=1 { clear keep=5 }; cache "5m""#);
    let mut breaks = Vec::new();
    for number in 0..80 {
        agent.call("read", 800).history.iter_mut().nth_back(1).unwrap()["content"][0]["input"]["text"] =
            filler("W", 400).into();
        if prefix(&agent.request()) != "extended" {
            breaks.push(number);
        }
    }
    assert!(breaks.len() > 5 && breaks.array_windows().all(|[last, next]| next - last > 2), "{breaks:?}");
}

#[test]
fn a_pin_brings_back_what_was_cleared() {
    let mut agent = agent("clear keep=1");
    while prefix(&agent.call("skill", 2_000).request()) != "clearing" {}
    agent.edit("clear keep=1", "clear keep=1; pin skill");
    assert_eq!(count(&agent.call("read", 10).request(), EditKind::Cleared), 0);
}

#[test]
fn the_calls_of_custom_tools_have_rules_and_repairs_too() {
    let mut agent = Agent::new(r#"api=openai-responses id="gpt-5.6""#, "history h { clear keep=0 }");
    for id in ["a", "b", "c", "d", "e"] {
        agent.say([json!({"type": "custom_tool_call", "call_id": id, "name": "bash", "input": "ls"})]);
        let output = json!({"type": "custom_tool_call_output", "call_id": id, "output": filler("R", 500)});
        agent.say((id != "e").then_some(output));
    }
    let input = agent.stateless().request(Api::OpenaiResponses).unwrap().body["input"].take();
    assert_eq!(input[2], agent.history[1]);
    for (item, text) in [(3, "[Cleared: 505 bytes from bash"), (11, "Error: the call was interrupted")] {
        assert_eq!(input[item]["type"], "custom_tool_call_output");
        assert!(input[item]["output"].to_string().contains(text), "{input:#}");
    }
}
