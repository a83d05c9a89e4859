use serde_json::json;

use super::host::{Rig, quiet, summary};

const BY_TENANT: &str = r#"input tenant string; input agent int default=0
    source a int ttl=forever { args tenant agent; invalidate-on changed }"#;

#[tokio::test]
async fn only_entries_whose_arguments_match_are_dropped() {
    let rig = Rig::new(
        &format!("{BY_TENANT}\nsource b int ttl=forever {{ invalidate-on other }}"),
        "{{ a }} {{ b }}",
    );
    let refetched = async |args| {
        rig.invalidate(args).await;
        let mut refetched = Vec::new();
        for (tenant, agent) in [("x", 1), ("x", 2), ("y", 1)] {
            refetched.push(rig.with(json!({"tenant": tenant, "agent": agent})).await.contains("fetched"));
        }
        refetched
    };
    assert_eq!(refetched(json!({})).await, [true, true, true]);
    assert_eq!(refetched(json!({"tenant": "x", "agent": 2})).await, [false, true, false]);
    assert_eq!(refetched(json!({"tenant": "x", "lacking": 1})).await, [true, true, false]);
    assert_eq!(refetched(json!({"tenant": "z"})).await, [false, false, false]);
    assert_eq!(refetched(json!(null)).await, [true, true, true]);
    assert_eq!(rig.host.calls("b"), 1);
}

#[tokio::test]
async fn arguments_match_by_value_and_not_by_spelling() {
    let declarations = "input at timestamp; input m map<int>
        source a int ttl=forever { args at m; invalidate-on changed }";
    let (rig, data) =
        (Rig::new(declarations, "{{ a }}"), json!({"at": "2026-01-01T00:00:00Z", "m": {"x": 1, "y": 2}}));
    rig.with(data.clone()).await;
    rig.invalidate(json!({"at": "2026-01-01 01:00:00+01:00", "m": {"y": 2.0, "x": 1}})).await;
    assert_eq!(rig.with(data).await, "2 [fetched]");
}

#[tokio::test]
async fn an_unknown_event_and_an_argument_that_could_never_match_are_errors() {
    let rig = Rig::new(BY_TENANT, "{{ a }}");
    let error = async |event, args| format!("{:?}", rig.engine.invalidate(event, args).await.unwrap_err());
    assert_eq!(
        error("chnaged", json!({})).await,
        "NotFound: unknown event `chnaged`; did you mean `changed`?"
    );
    assert_eq!(
        error("changed", json!({"agent": "1"})).await,
        "Data: `agent`: expected `int`, found a string"
    );
    assert_eq!(error("changed", json!([])).await, "Data: an event's arguments must be a JSON object");
}

#[tokio::test]
async fn stale_values_and_remembered_failures_go_too() {
    let declarations =
        r#"source a int ttl="1s" stale-for=forever retry-after="1h" { invalidate-on changed }"#;
    let rig = Rig::new(declarations, "{{ a }}");
    rig.get().await;
    rig.host.fail("a");
    assert_eq!(rig.after(1).await, "1 [stale]");
    rig.invalidate(json!({})).await;
    assert_eq!(rig.get().await, "Source: source `a` failed: down");
    rig.host.mend();
    rig.invalidate(json!({})).await;
    assert_eq!(rig.get().await, "4 [fetched]");
}

#[tokio::test(start_paused = true)]
async fn a_stale_value_that_is_invalidated_during_a_fetch_does_not_stand_in() {
    let rig = Rig::new(r#"source a int stale-for=forever { invalidate-on changed }"#, "{{ a }}");
    rig.get().await;
    rig.host.fail("a");
    rig.host.hold("a");
    let request = rig.start(json!({}));
    quiet().await;
    rig.invalidate(json!({})).await;
    rig.host.release();
    assert_eq!(request.await.unwrap(), "Source: source `a` failed: down");
}

#[tokio::test(start_paused = true)]
async fn a_fetch_under_way_is_neither_joined_nor_stored() {
    let (rig, x) = (Rig::new(BY_TENANT, "{{ a }}"), json!({"tenant": "x"}));
    rig.host.hold("a");
    let early = rig.start(x.clone());
    quiet().await;
    rig.invalidate(x.clone()).await;
    rig.host.hold_no_more();
    assert_eq!(rig.with(x.clone()).await, "2 [fetched]");
    rig.host.release();
    assert_eq!(early.await.unwrap(), "1 [fetched]");
    assert_eq!(rig.with(x).await, "2 [cached]");
}

#[tokio::test]
async fn a_result_that_read_a_value_from_before_an_invalidation_is_not_stored() {
    let declarations =
        r#"source a int ttl=forever { invalidate-on changed }; source b int version="1" { args a }"#;
    let rig = Rig::new(declarations, "{{ b }}");
    let old = rig.engine.run();
    assert_eq!(old.value::<u32>("a", ()).await.unwrap(), 1);
    rig.invalidate(json!({})).await;
    assert_eq!(summary(old.assemble("p", ()).await), "1 [cached fetched]");
    assert_eq!(rig.get().await, "2 [fetched fetched]");
    assert_eq!(rig.host.args("b"), [json!({"a": 1}), json!({"a": 2})]);
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_read_an_invalidated_stale_value_is_not_joined() {
    let declarations = r#"source a int stale-for=forever on-error=none { invalidate-on changed }
        source b int version="1" { args a }"#;
    let rig = Rig::new(declarations, "{{ b }}");
    rig.engine.run().value::<u32>("a", ()).await.unwrap();
    rig.host.fail("a");
    rig.host.hold("b");
    let _early = rig.start(json!({}));
    quiet().await;
    rig.invalidate(json!({})).await;
    let late = rig.start(json!({}));
    quiet().await;
    rig.host.release();
    assert_eq!(late.await.unwrap(), "2 [failed fetched]");
    assert_eq!(rig.host.args("b"), [json!({"a": 1}), json!({"a": null})]);
}

#[tokio::test]
async fn an_entry_outlasts_the_journal_only_if_it_is_read() {
    let (rig, [read, unread]) =
        (Rig::new(BY_TENANT, "{{ a }}"), ["x", "y"].map(|tenant| json!({"tenant": tenant})));
    rig.with(unread.clone()).await;
    for _ in 0..3 {
        rig.with(read.clone()).await;
        for _ in 0..3_400 {
            rig.invalidate(json!({"tenant": "z"})).await;
        }
    }
    assert_eq!([rig.with(read).await, rig.with(unread).await], ["2 [cached]", "3 [fetched]"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_a_prompt_that_read_an_invalidated_value_is_not_shared() {
    let project = r#"model small; source a int ttl=forever { invalidate-on changed }
        prompt echo model=small { user text="{{ a }}" }
        source answer string trust=model { ask echo }
        prompt p { user text="{{ answer }}" }"#;
    let rig = Rig::of(project, |builder| {
        builder.model("small", |asked| async move {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Ok::<_, &str>(crate::support::text(&asked))
        })
    });
    let early = rig.start(json!({}));
    quiet().await;
    rig.invalidate(json!({})).await;
    assert_eq!(rig.get().await, "2 [fetched]");
    assert_eq!(early.await.unwrap(), "1 [fetched]");
}
