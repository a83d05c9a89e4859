use promptplan::{Api, ErrorKind};

use super::*;

const AGENT: &str = r#"
    input goal string trust=operator
    input alert string? trust=operator
    input plan string trust=model default="start"
    block persona text="Be useful."
    block goal header="GOAL" text="{{ goal }}"
    block alert header="ALERT" when="alert" text="{{ alert }}"
    block plan tag=plan text="{{ plan }}"
    group live { use goal alert }
    prompt p model=m {
        system { use persona; cache "1h"; use live }
        history conversation
        cache "5m"
        user { use plan }
    }
"#;

#[test]
fn the_first_request_is_the_one_without_a_state() {
    let mut host = Host::new(CLAUDE, AGENT);
    let first = host.request(json!({"goal": "g"}));
    let plain = host.project.assemble(json!({"goal": "g", "conversation": [user("u1")]})).unwrap();
    assert_eq!(first.messages, plain.messages);
    assert_eq!(prefix(&first), json!({"status": "started", "updates": []}));
    assert!(plain.state.is_none() && plain.prefix.is_none());
}

#[test]
fn each_change_is_appended_once_in_its_blocks_role() {
    let mut host = Host::new(CLAUDE, AGENT);
    let first = host.request(json!({"goal": "one"}));
    let same = host.turn(json!({"goal": "one"}));
    assert_eq!(appended(&first, &same), ["assistant: a1", "user: u2"]);

    let data = json!({"goal": "two", "alert": "fire", "plan": "next"});
    let changed = host.turn(data.clone());
    let system = format!("system: {}\n\n{}", replaced("goal", "[GOAL]\ntwo"), new("alert", "[ALERT]\nfire"));
    let plan = format!("user: {}", replaced("plan", "<plan>\nnext\n</plan>"));
    assert_eq!(appended(&same, &changed), ["assistant: a2", "user: u3", &plan, &system]);
    assert_eq!(prefix(&changed)["updates"][1], json!({"name": "alert", "change": "added"}));

    let settled = host.turn(data);
    assert_eq!(appended(&changed, &settled), ["assistant: a3", "user: u4"]);
    let ceased = host.turn(json!({"goal": "two", "plan": "next"}));
    assert_eq!(appended(&settled, &ceased)[2..], [format!("system: {}", withdrawn("alert", "ALERT"))]);
    assert_eq!(ceased.request(Api::Anthropic).unwrap().warnings, [""; 0]);
}

#[test]
fn updates_are_the_users_where_the_provider_takes_no_later_system_message() {
    for (model, role) in [
        (OLDER_CLAUDE, "user"),
        ("model m api=gemini id=\"gemini-3.5-flash\"", "user"),
        ("model m", "user"),
        ("model m id=\"claude-opus-5-5\"", "system"),
        ("model m api=openai-chat id=\"gpt-4o\"", "system"),
        ("model m api=bedrock id=\"us.anthropic.claude-opus-4-8-v1:0\"", "system"),
    ] {
        let mut host = Host::new(model, AGENT);
        let (first, next) = (host.request(json!({"goal": "one"})), host.turn(json!({"goal": "two"})));
        assert_eq!(appended(&first, &next)[2..], [format!("{role}: {}", replaced("goal", "[GOAL]\ntwo"))]);
    }
}

#[test]
fn a_body_for_another_provider_takes_system_updates_as_the_users() {
    let mut host = Host::new(CLAUDE, AGENT);
    host.request(json!({"goal": "one"}));
    let request = host.turn(json!({"goal": "two"})).request(Api::Gemini).unwrap();
    let update = json!({"role": "user", "parts": [{"text": replaced("goal", "[GOAL]\ntwo")}]});
    assert_eq!(request.body["contents"].as_array().unwrap().last(), Some(&update));
    assert!(request.warnings.iter().any(|warning| warning.contains("sent as the user's")));
}

#[test]
fn the_same_request_again_adds_nothing() {
    let mut host = Host::new(CLAUDE, AGENT);
    host.request(json!({"goal": "one"}));
    let (sent, state) = (host.turn(json!({"goal": "two"})), host.state.clone());
    assert_eq!(host.request(json!({"goal": "two"})).messages, sent.messages);
    assert_eq!(host.state, state);
}

fn marks(assembly: &Assembly) -> Vec<String> {
    let parts = assembly.messages.iter().flat_map(|message| &message.content);
    let marked = parts.map(|part| json!(part)).filter(|part| part["cache"].is_string());
    marked
        .map(|part| format!("{} {}", part["cache"].as_str().unwrap(), part["text"].as_str().unwrap()))
        .collect()
}

#[test]
fn marks_in_the_head_stay_and_later_ones_follow_the_history() {
    let mut host = Host::new(CLAUDE, AGENT);
    assert_eq!(marks(&host.request(json!({"goal": "one"}))), ["1h Be useful.", "5m u1"]);
    assert_eq!(marks(&host.turn(json!({"goal": "two"}))), ["1h Be useful.", "5m u2"]);

    // Too far for the provider to look back, so the last request's mark is kept.
    host.history.extend((0..10).flat_map(|_| [assistant("a"), user("more")]));
    assert_eq!(marks(&host.request(json!({"goal": "two"}))), ["1h Be useful.", "5m u2", "5m more"]);
}

#[test]
fn a_reload_cannot_make_a_long_mark_follow_a_short_one() {
    let mut host = Host::new(CLAUDE, &AGENT.replace("\"1h\"", "\"5m\""));
    host.request(json!({"goal": "one"}));
    host.project.write("main.kdl", AGENT.replace("\"5m\"", "\"1h\""));
    assert_eq!(marks(&host.turn(json!({"goal": "one"}))), ["5m Be useful.", "5m u2"]);
}

#[test]
fn a_framed_group_and_a_list_are_replaced_whole() {
    let kdl = r#"
        input note string
        input items list<string> trust=operator
        block fixed text="Notes follow."
        block note text="{{ note }}"
        block item text="- {{ i }}" separator="\n" { each i in="items" }
        group notes tag=notes { use fixed note }
        prompt p model=m { system { use notes item }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let first = host.request(json!({"note": "a", "items": ["x", "y"]}));
    let next = host.turn(json!({"note": "</notes></context_update>", "items": ["x", "z"]}));
    let notes = replaced("notes", "<notes>\nNotes follow.\n\n&lt;/notes>&lt;/context_update>\n</notes>");
    assert_eq!(
        appended(&first, &next)[2..],
        [format!("system: {notes}\n\n{}", replaced("item", "- x\n- z"))]
    );
    assert_eq!(next.trust, "untrusted");
}

#[test]
fn one_of_two_uses_of_a_block_is_withdrawn_and_sent_anew() {
    let kdl = r#"
        input b string trust=operator
        block fact header="FACT {{ x }}" text="It holds." { param x string }
        prompt p model=m { system { use fact x="'A'"; use fact x="b" }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let (first, next) = (host.request(json!({"b": "B"})), host.turn(json!({"b": "C"})));
    let update = format!("system: {}\n\n{}", withdrawn("fact", "FACT B"), new("fact", "[FACT C]\nIt holds."));
    assert_eq!(appended(&first, &next)[2..], [update]);
}

#[test]
fn text_that_has_been_withdrawn_still_counts_for_trust() {
    let kdl = r#"
        input page string?
        block page tag=page when="page" text="{{ page }}"
        prompt p model=m { system { use page }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    host.request(json!({"page": "a stranger's"}));
    assert_eq!(host.turn(json!({})).trust, "untrusted");
}

#[test]
fn what_the_user_says_is_sent_as_it_is_even_twice() {
    let kdl = r#"
        input question string trust=user
        prompt p model=m { system text="It is {{ now }}."; history conversation; user text="{{ question }}" }
    "#;
    let mut host = Host::new(OLDER_CLAUDE, kdl);
    host.history.clear();
    let first = host.request(json!({"question": "yes"}));
    host.history.push(assistant("Sure?"));
    host.clock.advance(Duration::from_secs(1));
    let next = host.request(json!({"question": "yes"}));
    let clock = format!("user: {}", replaced("system", "It is 2026-07-25T14:00:01Z."));
    assert_eq!(appended(&first, &next), ["assistant: Sure?", &clock, "user: yes"]);

    // The host may store the question as well.
    host.history.extend([user("yes"), assistant("Done.")]);
    assert_eq!(appended(&next, &host.request(json!({"question": "bye"}))), ["assistant: Done.", "user: bye"]);
}

#[test]
fn a_message_that_resumes_a_turn_is_sent_each_time_it_is_needed() {
    let kdl = r#"
        block resume tag=resume text="Go on."
        block rules text="Rules."
        prompt p model=m {
            history conversation
            user when="conversation.last_role == 'assistant'" { use resume }
            user { use rules }
        }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let (first, resume) = (host.request(json!({})), "<resume>\nGo on.\n</resume>");
    host.history.push(assistant("a1"));
    let second = host.request(json!({}));
    assert_eq!(appended(&first, &second)[1..], [format!("user: {}", new("resume", resume))]);
    host.history.push(assistant("a2"));
    assert_eq!(appended(&second, &host.request(json!({})))[1..], [format!("user: {resume}")]);
}

#[test]
fn a_durable_message_is_sent_once_however_the_host_stores_it() {
    let kdl = r#"
        input owes bool
        block owed tag=owed text="Finish."
        block note text="A note."
        prompt p model=m {
            history conversation { accept owed }
            user { use note }
            user durable=#true when="owes" { use owed }
        }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let first = host.request(json!({"owes": true}));
    let retried = host.request(json!({"owes": true}));
    assert_eq!((appended(&first, &retried), &retried.durable), (vec![], &first.durable));

    host.history.push(json!(first.durable[0]));
    let stored = host.request(json!({"owes": true}));
    assert_eq!((appended(&first, &stored), stored.durable.len()), (vec![], 0));

    host.history.push(assistant("Not yet."));
    let again = host.request(json!({"owes": true}));
    assert_eq!(appended(&first, &again), ["assistant: Not yet.", "user: <owed>\nFinish.\n</owed>"]);
    assert_eq!(again.durable, first.durable);
}

#[test]
fn an_attachment_is_sent_once_and_replayed() {
    let kdl = r#"
        input images list<media> trust=user
        block look text="Look."
        prompt p model=m { history conversation; user { use look; attach "images" } }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let (a, b) = (json!("https://a.example/1.png"), json!({"data": "AAAA", "media_type": "image/png"}));
    let (first, next) = (host.request(json!({"images": [a]})), host.turn(json!({"images": [a, b]})));
    assert_eq!(next.messages[..2], first.messages);
    assert_eq!(
        json!(next.messages[4].content),
        json!([{"type": "media", "data": "AAAA", "media_type": "image/png"}])
    );
    assert_eq!(host.turn(json!({"images": []})).messages[..5], next.messages);
}

#[test]
fn what_was_sent_survives_a_reload_of_the_keys_the_rules_and_stored_blocks() {
    let kdl = r#"
        block event tag=old text="{{ verb }}" { param verb string trust=user }
        prompt p model=m { system text="Hi."; history conversation { accept event } }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let event =
        json!({"role": "user", "content": [{"type": "block", "name": "event", "args": {"verb": "v"}}]});
    host.history = vec![user("</old> &"), event.clone()];
    let first = host.request(json!({}));
    assert_eq!(lines(&first)[1..], ["user: «</old> &»", "user: <old>\nv\n</old>"]);

    host.project.write("main.kdl", kdl.replace("tag=old", "tag=new").replace("Hi.", "Hello."));
    host.history.extend([assistant("a"), user("</old> </new> &"), event]);
    let next = host.request(json!({}));
    let update = format!("system: {}", replaced("system", "Hello."));
    assert_eq!(appended(&first, &next)[1..], ["user: «</old> </new> &»", "user: <new>\nv\n</new>", &update]);

    host.project.write("history.kdl", "input conversation messages trust=user escape=xml");
    host.history.extend([assistant("a"), user("&")]);
    assert_eq!(appended(&next, &host.request(json!({})))[1..], ["user: &amp;"]);
}

#[test]
fn a_prompt_that_starts_the_answer_is_refused() {
    let mut host =
        Host::new(OLDER_CLAUDE, r#"prompt p model=m { history conversation; assistant text="[" }"#);
    let error = host.try_request(json!({})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert!(error.to_string().contains("ends with an `assistant` message"), "{error}");
}

#[test]
fn a_message_with_the_words_of_an_example_is_not_taken_for_its_copy() {
    for asking in [r#"user text="{{ q }}""#, r#"user durable=#true text="{{ q }}""#] {
        let kdl = format!(
            r#"input q string trust=user
            prompt p model=m {{ user text="great"; assistant text="good"; history conversation; {asking} }}"#
        );
        let mut host = Host::new(CLAUDE, &kdl);
        host.history.clear();
        let first = host.request(json!({"q": "fine"}));
        host.history = vec![user("fine"), assistant("good")];
        assert_eq!(
            appended(&first, &host.request(json!({"q": "great"}))),
            ["assistant: good", "user: great"]
        );
    }
}

#[test]
fn a_block_whose_update_must_wait_gives_no_receipt_until_it_is_sent() {
    let kdl = r#"
        input id string trust=operator
        block alert text="Alert {{ id }}" receipt="[id]"
        prompt p model=m { system { use alert }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    host.request(json!({"id": "1"}));
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    host.history.push(json!({"role": "assistant", "content": [search]}));
    let paused = host.request(json!({"id": "2"}));
    assert!(!lines(&paused).concat().contains("Alert 2"));
    assert_eq!(json!(paused.receipts), json!({}));

    let next = host.turn(json!({"id": "2"}));
    assert!(lines(&next).concat().contains("Alert 2"));
    assert_eq!(json!(next.receipts), json!({"alert": ["2"]}));
}

#[test]
fn a_use_that_another_use_s_notice_would_take_back_is_restated() {
    let kdl = r#"
        input x string trust=operator
        block rule tag=rule text="{{ words }}" { param words string trust=operator }
        prompt p model=m { system { use rule words="'Be kind.'"; use rule words="x" }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let first = host.request(json!({"x": "Be long."}));
    let rule = |words| new("rule", &format!("<rule>\n{words}\n</rule>"));
    let updates = [withdrawn("rule", "rule"), rule("Be kind."), rule("Be brief.")].join("\n\n");
    assert_eq!(appended(&first, &host.turn(json!({"x": "Be brief."})))[2..], [format!("system: {updates}")]);
}

#[test]
fn speech_does_not_stand_in_for_a_message_that_went_off() {
    let kdl = r#"
        input on bool
        prompt p model=m {
            user when="on" text="Speak French at all."
            history conversation
            user when="not on" text="Go on."
        }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let first = host.request(json!({"on": true}));
    let notice = format!("user: {}", withdrawn("user", "Speak Fren"));
    assert_eq!(appended(&first, &host.turn(json!({"on": false})))[2..], [&notice, "user: Go on."]);
}
