use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn a_clock_is_updated_at_most_so_often() {
    let kdl = r#"
        block clock update="3m" text="{{ now | date('%H:%M') }}"
        prompt p model=m { system { use clock; cache "1h" }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    assert_eq!(promptplan::check(host.project.path()).len(), 0);
    host.request(json!({}));
    let last = (0..7).map(|_| host.turn(json!({}))).last().unwrap();
    let system: Vec<_> =
        lines(&last).into_iter().filter_map(|line| Some(line.strip_prefix("system: ")?.to_owned())).collect();
    assert_eq!(system, ["14:00".to_owned(), replaced("clock", "14:03"), replaced("clock", "14:06")]);
}

#[test]
fn a_change_after_a_quiet_spell_goes_at_once_and_going_off_is_a_change() {
    let kdl = r#"
        input status string? trust=operator
        block status header="STATUS" update="2m" when="status" text="{{ status }}"
        prompt p model=m { system { use status }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    host.request(json!({}));
    let given = [Some("a"), Some("a"), Some("a"), Some("b"), None, None, Some("c"), Some("c")];
    let changes =
        given.map(|status| prefix(&host.turn(json!({"status": status})))["updates"][0]["change"].clone());
    assert_eq!(json!(changes), json!(["added", null, null, "replaced", null, "withdrawn", null, "added"]));
}

#[test]
fn a_frozen_group_keeps_its_text_and_receipts_through_a_break_and_fetches_nothing() {
    let kdl = r#"
        input conversation messages trust=user
        source notes list<string> trust=operator
        block note text="{{ n }}" receipt="[n]" { each n in="notes" }
        block never when="false" text="x"
        group notes header="NOTES" update=never { use note never }
        prompt p { system { use notes }; history conversation }
    "#;
    let (project, calls) = (Project::new(kdl), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let notes = move |_: Value| {
        let call = counter.fetch_add(1, Ordering::SeqCst);
        async move { Ok::<_, Error>([format!("first {call}"), "second".to_owned()]) }
    };
    let engine = project.builder().source("notes", notes).load().unwrap();
    let next = |text, state: &_| {
        engine.run().assemble_next_blocking("p", json!({"conversation": [user(text)]}), state).unwrap()
    };
    let first = next("hello", &ConversationState::default());
    let broken = next("edited", first.state.as_ref().unwrap());
    assert_eq!(prefix(&broken)["status"], "broken");
    assert_eq!(lines(&broken), ["system: [NOTES]\nfirst 0\n\nsecond", "user: edited"]);
    assert_eq!((&broken.blocks, &broken.receipts), (&first.blocks, &first.receipts));
    assert_eq!(json!(broken.receipts), json!({"note": ["first 0", "second"]}));
    assert_eq!(calls.load(Ordering::SeqCst), 1);
}

#[test]
fn inside_a_repeated_group_each_item_is_frozen_apart() {
    let kdl = r#"
        input people list<string> trust=operator
        block met update=never text="Met {{ who }} at {{ now | date('%H:%M') }}." { param who string trust=operator }
        group all { each who in="people"; use met }
        prompt p model=m { system { use all }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let (first, next) = (host.request(json!({"people": ["a"]})), host.turn(json!({"people": ["b", "a"]})));
    let update = replaced("all", "Met b at 14:01.\n\nMet a at 14:00.");
    assert_eq!(appended(&first, &next)[2..], [format!("system: {update}")]);
}

#[test]
fn only_text_can_be_kept() {
    for (inside, words) in [("cache \"1h\"", "keeps only text"), ("use inner", "an `update` of its own")] {
        let kdl = format!(
            "block b text=\"b\"; block inner text=\"i\" update=\"1m\"\n\
             group g update=never {{ use b; {inside} }}; prompt p {{ user {{ use g }} }}"
        );
        let errors = Project::new(&kdl).errors();
        assert!(errors.len() == 1 && errors[0].message.contains(words), "{errors:?}");
    }
}

#[test]
fn uses_of_a_frozen_block_are_told_apart_by_the_params_of_their_groups() {
    let kdl = r#"
        input on bool
        block about update=never text="About {{ who }}" { param who string trust=operator }
        group person { param who string trust=operator; use about }
        group guest when="on" { use person who="'Ann'" }
        prompt p model=m { system { use guest; use person who="'Bob'" }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let first = host.request(json!({"on": false}));
    let next = host.turn(json!({"on": true}));
    assert_eq!(appended(&first, &next)[2..], [format!("system: {}", new("about", "About Ann"))]);
}

#[test]
fn a_block_that_is_frozen_again_does_not_go_back_to_its_old_text() {
    let kdl = r#"
        input x int
        block count update=never text="Count {{ x }}"
        prompt p model=m { system { use count }; history conversation }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    host.request(json!({"x": 1}));
    host.project.write("main.kdl", kdl.replace("update=never", ""));
    let thawed = host.turn(json!({"x": 2}));
    host.project.write("main.kdl", kdl);
    assert_eq!(appended(&thawed, &host.turn(json!({"x": 2}))), ["assistant: a2", "user: u3"]);
}

#[test]
fn a_durable_message_with_a_held_group_can_be_replayed() {
    let kdl = r#"
        block clock text="{{ now }}"
        block place text="Oslo"
        group setting update="1h" { use clock place }
        prompt p model=m { history conversation { accept clock place }; user durable=#true { use setting } }
    "#;
    let mut host = Host::new(CLAUDE, kdl);
    let mut last = host.request(json!({}));
    let event = lines(&last).pop().unwrap();
    for _ in 0..2 {
        host.history.push(json!(last.durable[0]));
        let next = host.turn(json!({}));
        assert_eq!(appended(&last, &next)[2..], *std::slice::from_ref(&event));
        last = next;
    }
}

#[test]
fn text_that_rests_on_a_failed_source_is_not_frozen() {
    let source = |on_error| {
        format!("source profile string trust=operator on-error={on_error} {{ file \"profile.txt\" }}")
    };
    let shown = r#"source shown string { value "profile | default('Nothing.')" }"#;
    for (on_error, frozen) in [
        ("none", r#"block b update=never text="{{ profile | default('Nothing.') }}""#.to_owned()),
        ("none", r#"block b update="1h" text="{{ profile | default('Nothing.') }}""#.to_owned()),
        ("none", format!(r#"{shown}; block b update=never text="{{{{ shown }}}}""#)),
        (
            "omit",
            r#"block x text="About:"; block y text="{{ profile }}"; group b update=never { use x y }"#
                .to_owned(),
        ),
        (
            "none",
            r#"block x text="{{ text }}" { param text string trust=operator }
            block y update=never text="Frozen: {{ text }}" { param text string trust=operator }
            group g { param text string trust=operator; use x y }
            group b { use g text="profile | default('Nothing.')" }"#
                .to_owned(),
        ),
    ] {
        let kdl = format!(
            "{}\n{frozen}\nprompt p model=m {{ system {{ use b }}; history conversation }}",
            source(on_error)
        );
        let mut host = Host::new(CLAUDE, &kdl);
        assert_eq!(host.request(json!({})).warnings.len(), 1);
        host.project.write("profile.txt", "peanuts");
        host.turn(json!({}));
        host.project.write("profile.txt", "shellfish");
        host.history[0] = user("edited, so that each block is back in its place");
        let system = lines(&host.turn(json!({}))).remove(0);
        assert!(system.ends_with("peanuts"), "{frozen}: {system}");
    }
}

#[tokio::test]
async fn text_that_rests_on_a_stale_value_is_not_frozen() {
    let kdl = r#"source a int stale-for=forever; block b update=never text="{{ a }}"; prompt p { system { use b } }"#;
    let rig = crate::sources::host::Rig::of(kdl, |builder| builder);
    rig.get().await;
    rig.host.fail("a");
    let stale = rig.engine.run().assemble_next("p", (), &ConversationState::default()).await.unwrap();
    rig.host.mend();
    let next = rig.engine.run().assemble_next("p", (), stale.state.as_ref().unwrap()).await.unwrap();
    assert_eq!(lines(&stale), ["system: 1"]);
    assert!(appended(&stale, &next)[0].ends_with(&replaced("b", "3")));
}
