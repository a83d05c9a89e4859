//! A budget's cuts inside a history.

use promptplan::ErrorKind;

use super::*;

fn agent(bytes: usize, rules: &str) -> Agent {
    Agent::new(CLAUDE, &format!(r#"budget bytes={bytes}; history h priority=1 {{ {rules} }}; cache "5m""#))
}

/// An old turn, and then a task of four calls.
fn working(bytes: usize) -> Agent {
    let mut agent = agent(bytes, "");
    agent.history.splice(0..0, [user("Old"), assistant(&filler("Answer", 500))]);
    (0..4).for_each(|_| _ = agent.call("read", 1_000));
    agent
}

#[test]
fn old_turns_go_first_then_the_tasks_results_then_its_steps_then_the_middle_of_its_newest_result() {
    for (bytes, expected) in [
        (5_100, "Old Answer TASK +c0 R0 +c1 R1 +c2 R2 +c3 R3"),
        (4_600, "TASK +c0 R0 +c1 R1 +c2 R2 +c3 R3"),
        (3_700, "TASK +c0 - +c1 R1 +c2 R2 +c3 R3"),
        (1_700, "TASK +c0 - +c1 - +c2 - +c3 R3"),
        (1_540, "TASK [Left +c3 R3"),
        (900, "TASK [Left +c3 ~"),
    ] {
        let assembly = working(bytes).stateless();
        assert_eq!(outline(&assembly), expected, "{bytes}");
        assert!(assembly.budget.unwrap().used <= bytes);
        assert_eq!(assembly.warnings.is_empty(), expected.starts_with("Old"));
    }
    let note =
        "[Left out to fit: 6 earlier messages of this conversation, with 3 tool calls and 3069 bytes.]";
    assert_eq!(working(900).stateless().messages[2].text(), note);
}

#[test]
fn a_task_that_is_over_goes_whole_only_if_its_opening_and_its_answer_do_not_fit() {
    for (bytes, expected) in [(1_150, "TASK [Left Half Go"), (900, "Go")] {
        let assembly = working(bytes).say([assistant(&filler("Half", 600)), user("Go on.")]).stateless();
        assert_eq!(outline(&assembly), expected);
    }
}

#[test]
fn a_task_goes_on_through_an_interruption() {
    let mut agent = working(1_600);
    agent.say([calls(&[("a", "read")]), user("Faster.")]).call("read", 1_000).call("read", 1_000);
    assert_eq!(outline(&agent.stateless()), "TASK [Left Faster +c4 - +c5 R5");
}

#[test]
fn a_pinned_step_outlasts_its_turn_and_the_rest_of_its_batch_does_not() {
    let mut agent = agent(1_800, "pin skill");
    let [style, other] = ["STYLE", "Other"].map(|label| filler(label, 500));
    agent.say([calls(&[("s", "skill"), ("o", "read")]), results(&[("s", &style), ("o", &other)])]);
    agent.say([assistant(&filler("Done", 900)), user("Next")]).call("read", 500);
    assert_eq!(outline(&agent.stateless()), "[Left +s +o STYLE - Next +c0 R0");

    agent.call("skill", 2_000);
    let error = agent.engine.assemble_blocking("p", agent.data()).unwrap_err();
    assert!(error.kind() == ErrorKind::Budget && error.to_string().contains("pinned calls"), "{error}");
}

#[test]
fn the_step_that_opens_a_loop_with_thinking_stays() {
    let mut agent = working(1_650);
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    agent.history[3]["content"].as_array_mut().unwrap().insert(0, thinking);
    (0..4).for_each(|_| _ = agent.call("read", 1_000));
    assert_eq!(outline(&agent.stateless()), "TASK [Left thinking +c0 - +c6 - +c7 R7");
}

#[test]
fn a_call_with_huge_arguments_loses_them_before_it_fails() {
    let mut agent = agent(1_500, "");
    agent.call("read", 600).history[1]["content"][0]["input"]["text"] = filler("W", 9_000).into();
    let assembly = agent.stateless();
    assert_eq!((outline(&assembly), count(&assembly, EditKind::Cleared)), ("TASK +c0 R0".into(), 1));
}

#[test]
fn clearing_comes_before_any_priority_and_needs_none() {
    let body = r#"budget bytes=2600; history h { clear keep=2 }; user priority=1 text="REMINDER""#;
    let mut agent = Agent::new(CLAUDE, body);
    assert_eq!(
        outline(&agent.call("read", 1_000).call("read", 1_000).request()),
        "TASK +c0 R0 +c1 R1 REMINDER"
    );
    let assembly = agent.call("read", 1_000).request();
    assert_eq!(
        (outline(&assembly), prefix(&assembly)),
        ("TASK +c0 - +c1 R1 REMINDER +c2 R2".into(), "clearing".into())
    );
    assert_eq!(outline(&agent.stateless()), "TASK +c0 - +c1 R1 +c2 R2 REMINDER");
}

#[test]
fn a_long_task_never_fails_and_seldom_breaks_with_or_without_a_state() {
    let mut agent = agent(12_000, "");
    let mut last = [agent.request(), agent.stateless()];
    let mut breaks = [0; 2];
    for number in 0..250 {
        let next = [agent.call("read", 300).request(), agent.stateless()];
        for (place, assembly) in next.iter().enumerate() {
            let sent = json!(assembly.messages).to_string();
            assert!(sent.contains("TASK") && sent.contains(&format!("R{number}. word")));
            let is_extended = unmarked(assembly).starts_with(&unmarked(&last[place]));
            breaks[place] += usize::from(!is_extended && number < 120);
        }
        assert_eq!(next[0].warnings.is_empty(), prefix(&next[0]) == "extended");
        last = next;
    }
    assert!(breaks.iter().all(|breaks| (1..30).contains(breaks)), "{breaks:?}");
}

#[test]
fn screenshots_past_the_limit_on_one_value_are_cut_like_any_results() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A".repeat(700_000)}});
    let mut agent = Agent::new(CLAUDE, "budget tokens=10000; history h priority=1");
    for number in 0..26 {
        agent.call("read", 0).history[2 * number + 2]["content"][0]["content"] = json!([image]);
    }
    assert!((22..26).contains(&count(&agent.stateless(), EditKind::Cleared)));
}

#[test]
fn a_schema_in_words_is_counted() {
    let kdl = r#"model m api=anthropic id="claude-sonnet-4-20250514" max-output-tokens=9
        type Verdict { reason string; score int }
        prompt p model=m output=Verdict { budget bytes=400; user text="Judge." }"#;
    let assembly = Project::new(kdl).assemble(json!({})).unwrap();
    let words = assembly.request(Api::Anthropic).unwrap().body["system"][0]["text"].as_str().unwrap().len();
    assert_eq!(assembly.budget.unwrap().used, words + "Judge.".len());
    let error = Project::new(&kdl.replace("400", "100")).assemble(json!({})).unwrap_err();
    assert!(error.to_string().contains("the `output` schema"), "{error}");
}

#[test]
fn a_cut_block_is_a_warning_once_in_a_conversation() {
    let mut agent = Agent::new(CLAUDE, "history h");
    agent.edit(r#"text="PERSONA""#, r#"text="PERSONA" max-bytes=5"#);
    assert_eq!(agent.request().warnings, ["`persona` was clipped to fit"]);
    assert!(agent.call("read", 9).request().warnings.is_empty());
    assert_eq!(agent.stateless().warnings, ["`persona` was clipped to fit"]);
}

#[test]
fn a_long_task_outlasts_go_on_and_the_work_after_it() {
    let mut agent = agent(2_500, "");
    (0..12).for_each(|_| _ = agent.call("read", 1_000));
    for _ in 0..3 {
        agent.say([assistant("Half done."), user("Go on.")]).call("read", 1_000);
        assert!(outline(&agent.stateless()).starts_with("TASK "), "{}", outline(&agent.stateless()));
    }
    agent.say([assistant("Done."), user(&filler("Next", 200))]).call("read", 1_000).call("read", 1_000);
    assert!(outline(&agent.stateless()).starts_with("Next "));
}

#[test]
fn a_hosts_notes_beside_results_do_not_crowd_out_the_users_words() {
    let mut agent = agent(1_800, "");
    agent.say([calls(&[("a", "read")]), user("Spare production.")]);
    for _ in 0..20 {
        let result = agent.call("read", 1_000).history.last_mut().unwrap();
        result["content"].as_array_mut().unwrap().push(json!({"type": "text", "text": "Note"}));
    }
    assert!(outline(&agent.stateless()).starts_with("TASK [Left Spare "));
}
