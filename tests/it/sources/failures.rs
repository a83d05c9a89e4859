//! Stale values, remembered failures, `on-error`, timeouts and cancellation.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};

use super::host::{Rig, kdl, quiet};

const DOWN: &str = "Source: source `a` failed: down";

#[tokio::test]
async fn a_failure_fails_the_assembly_and_is_not_remembered() {
    let rig = Rig::new("source a int ttl=forever", "{{ a }}");
    rig.host.fail("a");
    assert_eq!(rig.get().await, DOWN);
    rig.host.mend();
    assert_eq!(rig.get().await, "2 [fetched]");
}

#[tokio::test]
async fn on_error_none_gives_none_and_reports_it() {
    let rig = Rig::new("source a int on-error=none", "{{ a | default(0) }}");
    rig.host.fail("a");
    assert_eq!(rig.get().await, "0 [failed]");
    let assembly = rig.assemble(json!({})).await.unwrap();
    assert_eq!(assembly.warnings, ["source `a` failed: down"]);
    assert_eq!(assembly.sources[0].error.as_deref(), Some("down"));
}

#[tokio::test]
async fn on_error_omit_takes_out_whatever_reads_it() {
    let project = r#"source a int on-error=omit; source b int { args a }; source c int
        block x text="{{ a }}"; block y text="{{ b }}"; block z text="{{ c }}"; prompt p { user { use x y z } }"#;
    let rig = Rig::of(project, |builder| builder);
    rig.host.fail("a");
    assert_eq!(rig.get().await, "1 [failed failed fetched]");
    let assembly = rig.assemble(json!({})).await.unwrap();
    assert_eq!(assembly.warnings, ["source `a` failed: down"]);
    assert_eq!(assembly.sources[1].error.as_deref(), Some("it reads `a`, which failed"));
    assert_eq!(rig.host.calls("b"), 0);
}

#[tokio::test]
async fn a_failure_is_remembered_for_retry_after() {
    let rig = Rig::new(r#"source a int retry-after="30s""#, "{{ a }}");
    rig.host.fail("a");
    rig.get().await;
    rig.host.mend();
    assert_eq!(rig.after(29).await, DOWN);
    assert_eq!(rig.after(1).await, "2 [fetched]");
    assert_eq!(rig.get().await, "3 [fetched]");
}

#[tokio::test]
async fn a_stale_value_stands_in_for_so_long_past_its_expiry() {
    let rig = Rig::new(r#"source a int ttl="10s" stale-for="60s""#, "{{ a }}");
    rig.get().await;
    rig.host.fail("a");
    assert_eq!(rig.after(69).await, "1 [stale]");
    let warnings = rig.assemble(json!({})).await.unwrap().warnings;
    assert_eq!(warnings, ["source `a` failed, so its last value is used: down"]);
    assert_eq!(rig.after(1).await, DOWN);
}

#[tokio::test]
async fn an_entry_of_an_old_version_is_stale_from_when_that_is_noticed() {
    let rig = Rig::new(r#"input v int default=2; source a int version="v" stale-for="60s""#, "{{ a }}");
    rig.with(json!({"v": 1})).await;
    rig.host.fail("a");
    assert_eq!([rig.after(9_999).await, rig.after(59).await], ["1 [stale]"; 2]);
    assert_eq!(rig.after(1).await, DOWN);
}

#[tokio::test]
async fn a_result_that_read_a_stale_or_failed_value_serves_only_for_that_value() {
    for (settings, status) in [("stale-for=forever", "stale"), ("on-error=none", "failed")] {
        let rig =
            Rig::new(&format!("source a int {settings}; source b int ttl=forever {{ args a }}"), "{{ b }}");
        rig.engine.run().value::<u32>("a", ()).await.unwrap();
        rig.host.fail("a");
        rig.get().await;
        assert_eq!(rig.get().await, format!("1 [{status} cached]"));
        rig.host.mend();
        assert_eq!(rig.get().await, "2 [fetched fetched]");
    }
}

const BACKGROUND: &str = r#"source a int ttl="10s" stale-for="60s" refresh=background"#;

#[tokio::test(start_paused = true)]
async fn a_refresh_in_the_background_serves_the_stale_value_meanwhile() {
    let rig = Rig::new(BACKGROUND, "{{ a }}");
    rig.get().await;
    rig.host.hold("a");
    assert_eq!([rig.after(10).await, rig.get().await], ["1 [stale]"; 2]);
    quiet().await;
    rig.host.hold_no_more();
    rig.host.release();
    quiet().await;
    assert_eq!(rig.get().await, "2 [cached]");
    assert_eq!(rig.after(70).await, "3 [fetched]");
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_the_background_is_reported_until_a_refresh_succeeds() {
    let rig = Rig::new(BACKGROUND, "{{ a }}");
    let warnings_after = async |seconds| {
        rig.clock.advance(Duration::from_secs(seconds));
        let warnings = rig.assemble(json!({})).await.unwrap().warnings;
        quiet().await;
        warnings
    };
    rig.get().await;
    rig.host.fail("a");
    assert!(warnings_after(10).await.is_empty());
    rig.host.mend();
    assert_eq!(warnings_after(1).await, ["source `a` failed, so its last value is used: down"]);
    assert_eq!(rig.get().await, "3 [cached]");
    assert!(warnings_after(10).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_function_that_hangs_times_out_alone_and_is_cancelled() {
    for (setting, limit) in [("", "10s"), (r#"timeout="250ms""#, "250ms")] {
        let rig = Rig::new(
            &format!("source a int on-error=none {setting}; source b int"),
            "{{ a is none }} {{ b }}",
        );
        rig.host.hold("a");
        let assembly = rig.assemble(json!({})).await.unwrap();
        assert_eq!(assembly.messages[0].text(), "true 1");
        assert_eq!(assembly.warnings, [format!("source `a` failed: it timed out after {limit}")]);
        quiet().await;
        assert_eq!(rig.host.waiting(), 0);
    }
}

#[tokio::test]
async fn a_function_that_panics_fails_alone() {
    fn boom() -> Result<u32, Infallible> {
        panic!("boom")
    }
    let declarations =
        "source x int on-error=none; source y int on-error=none; source z int on-error=none; source a int";
    let rig =
        Rig::of(&kdl(declarations, "{{ x is none }} {{ y is none }} {{ z is none }} {{ a }}"), |builder| {
            builder
                .source("x", |_: Value| async { boom() })
                .source("y", |_: Value| std::future::ready(boom()))
                .blocking_source("z", |_: Value| boom())
        });
    let assembly = rig.assemble(json!({})).await.unwrap();
    assert_eq!(assembly.messages[0].text(), "true true true 1");
    assert_eq!(
        assembly.warnings[..2],
        ["x", "y"].map(|name| format!("source `{name}` failed: it panicked: boom"))
    );
    assert!(assembly.warnings[2].contains("boom"), "{:?}", assembly.warnings);
}

#[tokio::test]
async fn a_missing_function_and_a_result_of_the_wrong_type_are_failures() {
    assert_eq!(
        Rig::new("source a bool", "{{ a }}").get().await,
        "Source: source `a` failed: `a`: expected `bool`, found a number"
    );
    let missing = Rig::new("source absent int", "{{ absent }}").get().await;
    assert!(missing.starts_with("Source: source `absent` failed: it has no driver"), "{missing}");
}

#[tokio::test(start_paused = true)]
async fn a_fetch_goes_on_until_its_last_caller_is_cancelled() {
    let rig = Rig::new(r#"source a int ttl="1s""#, "{{ a }}");
    rig.host.hold("a");
    let first = rig.start(json!({}));
    quiet().await;
    let second = rig.start(json!({}));
    quiet().await;
    first.abort();
    quiet().await;
    rig.host.release();
    assert_eq!(second.await.unwrap(), "1 [fetched]");

    rig.clock.advance(Duration::from_secs(1));
    let alone = rig.start(json!({}));
    quiet().await;
    assert_eq!(rig.host.waiting(), 1);
    alone.abort();
    quiet().await;
    assert_eq!(rig.host.waiting(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_assembly_cancels_its_other_fetches() {
    let rig = Rig::new(r#"source a int timeout="1s"; source b int timeout="1h""#, "{{ a }} {{ b }}");
    ["a", "b"].into_iter().for_each(|name| rig.host.hold(name));
    assert_eq!(rig.get().await, "Source: source `a` failed: it timed out after 1s");
    quiet().await;
    assert_eq!((rig.host.calls("b"), rig.host.waiting()), (1, 0));
}
