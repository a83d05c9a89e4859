use super::*;

fn within(bytes: usize) -> Result<Assembly, Error> {
    Project::new(&format!(
        r#"block need text="need"
           block high text="high high" priority=2 receipt="[2]" shorter="hi"
           block low text="low low" priority=1 receipt="[1]" shorter="lo"
           prompt p separator=" " {{ budget bytes={bytes}; user {{ use low need high }} }}"#
    ))
    .assemble(json!({}))
}

#[test]
fn the_lowest_priority_is_shortened_and_dropped_before_the_next_is_touched() {
    for (bytes, shown, receipts) in [
        (22, "low low need high high", 2),
        (21, "lo need high high", 1),
        (16, "need high high", 1),
        (13, "need hi", 0),
        (6, "need", 0),
    ] {
        let assembly = within(bytes).unwrap();
        assert_eq!(texts(&assembly), [shown]);
        assert_eq!((assembly.budget.unwrap().used, assembly.receipts.len()), (shown.len(), receipts));
    }
}

#[test]
fn what_cannot_be_cut_is_named_with_both_numbers() {
    assert_fails(within(3), ErrorKind::Budget, "takes 4 bytes, more than the budget of 3: block `need` (4)");
}

#[test]
fn among_equal_priorities_the_later_goes_first() {
    let kdl = r#"block b text="{{ x }}" priority=1 { each x in="['a', 'b', 'c']" }
        prompt p { budget bytes=5; user { use b } }"#;
    let assembly = assemble(kdl, json!({}));
    assert_eq!((texts(&assembly), status(&assembly, "b")), (vec!["a\n\nb".to_owned()], "clipped"));
}

#[test]
fn bytes_count_calls_results_and_tools_but_no_envelope() {
    let kdl = r#"input h messages trust=user; tool f description="Does."
        prompt p { budget bytes=999; tools f; history h }"#;
    let [call, result] = exchange("id", "result");
    let assembly = assemble(kdl, json!({"h": [user("go"), call, result]}));
    let tool = format!("fDoes.{}", assembly.tools[0].schema.as_ref().unwrap());
    assert_eq!(assembly.budget.unwrap().used, tool.len() + "gof{}result".len());
}

fn chat(bytes: usize, settings: &str) -> Project {
    Project::new(&format!(
        "input h messages trust=operator; prompt p {{ budget bytes={bytes}; history h {settings} }}"
    ))
}

/// Each takes 6 bytes.
fn turns(count: usize) -> Value {
    json!({"h": (0..count).flat_map(|n| [user(&format!("q{n:02}")), assistant("ans")]).collect::<Value>()})
}

#[test]
fn a_history_loses_its_oldest_whole_turns_but_never_the_last() {
    let assembly = chat(17, "priority=1").assemble(turns(4)).unwrap();
    assert_eq!(texts(&assembly), ["q02", "ans", "q03", "ans"]);
    assert_eq!(assembly.budget.unwrap().dropped_messages, 4);
    assert_fails(chat(5, "priority=1").assemble(turns(4)), ErrorKind::Budget, "the history's last turn (6)");
    assert_fails(
        chat(17, "").assemble(turns(4)),
        ErrorKind::Budget,
        "the history, which has no `priority` (24)",
    );
}

#[test]
fn the_system_messages_that_start_a_history_stay() {
    let history =
        json!({"h": [{"role": "system", "content": "s"}, user("old"), assistant("a"), user("new")]});
    assert_eq!(texts(&chat(5, "priority=1").assemble(history).unwrap()), ["s", "new"]);
}

#[test]
fn step_keeps_the_first_message_put_as_the_history_grows() {
    let engine = chat(36, "priority=1 step=4").builder().load().unwrap();
    let first = |count| texts(&engine.assemble_blocking("p", turns(count)).unwrap()).remove(0);
    let firsts: Vec<_> = (5..=15).map(first).collect();
    assert_eq!(firsts.join(" "), "q00 q00 q04 q04 q04 q04 q08 q08 q08 q08 q12");
}

#[test]
fn the_command_reports_the_budget_and_fails_over_it() {
    let args = ["render", ".", "p", "--data", "data.json", "--format", "json"];
    let ran = chat(12, "priority=1").with("data.json", turns(3).to_string()).run(&args);
    let report = json!({"unit": "bytes", "limit": 12, "used": 12, "estimated": false, "dropped_messages": 2});
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["budget"], report);
    let ran = chat(12, "").with("data.json", turns(3).to_string()).run(&args);
    assert!(ran.status == 1 && ran.stdout.is_empty() && ran.stderr.contains("18 bytes"), "{ran:?}");
}
