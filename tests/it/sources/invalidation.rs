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

#[tokio::test]
async fn it_reaches_the_readers_of_a_value_even_if_their_arguments_stay() {
    for reader in [
        r#"version="1" { args tenant n="a > 0" }"#,
        r#"version="a > 0" { args tenant }"#,
        r#"ttl=forever { args tenant n="b > 0" }"#,
    ] {
        let declarations = format!(
            r#"input tenant string; source a int ttl=forever {{ args tenant; invalidate-on changed }}
            source b int ttl=forever {{ args a }}; source c int {reader}"#
        );
        let rig = Rig::new(&declarations, "{{ c }}");
        let read =
            async |tenant| rig.with(json!({"tenant": tenant})).await.split(' ').next().unwrap().to_owned();
        assert_eq!([read("x").await, read("y").await, read("x").await], ["1", "2", "1"]);
        rig.invalidate(json!({"tenant": "x"})).await;
        assert_eq!([read("x").await, read("y").await, read("x").await], ["3", "2", "3"], "{reader}");
    }
}

#[tokio::test]
async fn it_reaches_a_reader_whose_entry_another_tenant_fetched() {
    let declarations = r#"input tenant string; source a int { args tenant; invalidate-on changed }
        source b int ttl=forever { args known="a > 0" }"#;
    let (rig, [x, y]) =
        (Rig::new(declarations, "{{ b }}"), ["x", "y"].map(|tenant| json!({"tenant": tenant})));
    assert_eq!([rig.with(x).await, rig.with(y.clone()).await], ["1 [fetched fetched]", "1 [fetched cached]"]);
    rig.invalidate(y.clone()).await;
    assert_eq!([rig.with(y.clone()).await, rig.with(y).await], ["2 [fetched fetched]", "2 [fetched cached]"]);
}

#[tokio::test]
async fn it_does_not_reach_a_source_that_reads_the_value_only_in_its_condition() {
    let declarations =
        r#"source a int ttl=forever { invalidate-on changed }; source b int ttl=forever when="a""#;
    let rig = Rig::new(declarations, "{{ b | default(0) }}");
    rig.get().await;
    rig.invalidate(json!({})).await;
    assert_eq!(rig.get().await, "1 [fetched cached]");
}

/// Whether each invalidation makes `source`, with this driver, fetch again for Ada.
async fn drops_ada(driver: &str, invalidations: &[serde_json::Value]) -> Vec<bool> {
    let declarations = format!(
        "type Org {{ id int; name string }}; type User {{ id int; name string?; org Org }}
        input user User trust=operator; source a int ttl=forever {{ {driver}; invalidate-on changed }}"
    );
    let rig = Rig::new(&declarations, "{{ a }}");
    rig.project.write("1/7", "5");
    let ada = json!({"user": {"id": 1, "name": "Ada", "org": {"id": 7, "name": "Acme"}}});
    rig.with(ada.clone()).await;
    let mut dropped = Vec::new();
    for user in invalidations {
        rig.invalidate(json!({"user": user})).await;
        dropped.push(rig.with(ada.clone()).await.ends_with("[fetched]"));
    }
    dropped
}

#[tokio::test]
async fn a_record_matches_by_the_fields_that_are_both_given_and_read() {
    let given = [
        json!({"id": 1}),
        json!({"id": 1, "name": null, "org": {"id": 7}}),
        json!({"id": 1, "name": "Renamed", "org": {"id": 7, "name": "Renamed"}}),
        json!({"id": 2, "name": "Ada"}),
        json!({"id": 1, "org": {"id": 8}}),
    ];
    for driver in [
        r#"file "{{ user.id }}/{{ user.org.id }}""#,
        r#"file "{% set org = user.org %}{{ [user] | map(attribute='id') | join }}/{{ org.id }}""#,
    ] {
        assert_eq!(drops_ada(driver, &given).await, [true, true, true, false, false], "{driver}");
    }
    assert_eq!(drops_ada("args user", &given).await, [true, true, false, false, false]);
}

#[tokio::test]
async fn an_id_matches_whether_a_source_takes_it_as_a_number_or_as_a_string() {
    let declarations = r#"input n int; source a int ttl=forever { args id="n"; invalidate-on changed }
        source b int ttl=forever { args id="n | string"; invalidate-on changed }"#;
    let rig = Rig::new(declarations, "{{ a }} {{ b }}");
    rig.with(json!({"n": 7})).await;
    rig.invalidate(json!({"id": 7})).await;
    assert_eq!(rig.with(json!({"n": 7})).await, "2 2 [fetched fetched]");
}
