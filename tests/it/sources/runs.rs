use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use promptplan::Run;
use serde_json::{Value, json};

use super::host::{Rig, kdl, quiet, summary};
use crate::support::{Clock, Project};

async fn ask(run: Run, data: Value) -> String {
    summary(run.assemble("p", data).await)
}

#[tokio::test]
async fn a_run_pins_the_plan_the_clock_and_the_values() {
    let source = r#"source a int ttl="1s" { invalidate-on changed }"#;
    let rig = Rig::new(source, "{{ a }} {{ now }}");
    let run = rig.engine.run();
    assert_eq!(ask(run.clone(), json!({})).await, "1 2026-07-25T14:00:00Z [fetched]");
    rig.clock.advance(Duration::from_secs(60));
    rig.invalidate(json!({})).await;
    rig.project.write("main.kdl", kdl(source, "new {{ a }} {{ now }}"));
    rig.engine.reload().unwrap();
    assert_eq!(rig.get().await, "new 2 2026-07-25T14:01:00Z [fetched]");
    assert_eq!(ask(run, json!({})).await, "1 2026-07-25T14:00:00Z [cached]");
}

#[tokio::test]
async fn inputs_are_given_at_each_request_and_ttl_request_is_not_pinned() {
    let rig =
        Rig::new("input n int; source a int { args n }; source b int ttl=request", "{{ a }} {{ b }} {{ b }}");
    let run = rig.engine.run();
    assert_eq!(ask(run.clone(), json!({"n": 1})).await, "1 1 1 [fetched fetched]");
    assert_eq!(ask(run.clone(), json!({"n": 2})).await, "2 2 2 [fetched fetched]");
    assert_eq!(ask(run, json!({"n": 1})).await, "1 3 3 [cached fetched]");
}

#[tokio::test]
async fn a_failure_is_pinned_too() {
    let rig = Rig::new("source a int on-error=none", "{{ a is none }}");
    let run = rig.engine.run();
    rig.host.fail("a");
    ask(run.clone(), json!({})).await;
    rig.host.mend();
    assert_eq!(ask(run, json!({})).await, "true [failed]");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_leaves_its_fetch_to_the_others_of_its_run() {
    let rig = Rig::new("source a int", "{{ a }}");
    let run = rig.engine.run();
    rig.host.hold("a");
    let [first, second] = [(); 2].map(|()| tokio::spawn(ask(run.clone(), json!({}))));
    quiet().await;
    first.abort();
    quiet().await;
    rig.host.release();
    assert_eq!(second.await.unwrap(), "1 [fetched]");
}

#[tokio::test(start_paused = true)]
async fn a_run_fetches_again_what_was_cancelled() {
    let rig = Rig::new("source a int", "{{ a }}");
    let run = rig.engine.run();
    rig.host.hold("a");
    tokio::time::timeout(Duration::from_secs(1), ask(run.clone(), json!({}))).await.unwrap_err();
    rig.host.hold_no_more();
    assert_eq!(ask(run, json!({})).await, "2 [fetched]");
}

#[tokio::test]
async fn the_host_reads_the_values_that_the_prompt_sees() {
    let rig = Rig::new("input n int; source a int { args n }; source b int on-error=omit", "{{ a }}");
    let (run, data) = (rig.engine.run(), json!({"n": 1}));
    assert_eq!(run.value::<u32>("a", &data).await.unwrap(), 1);
    assert_eq!(ask(run.clone(), data.clone()).await, "1 [cached]");
    rig.host.fail("b");
    assert_eq!(run.value::<Option<u32>>("b", ()).await.unwrap(), None);

    let error = async |name, data| format!("{:?}", run.value::<String>(name, data).await.unwrap_err());
    assert_eq!(error("a", json!({})).await, "Data: input `n` is missing: expected `int`");
    assert!(error("a", data).await.starts_with("Data: cannot read source `a` as that type"));
    assert!(error("n", json!({})).await.starts_with("NotFound: unknown source `n`"));
}

#[tokio::test(start_paused = true)]
async fn nothing_keeps_a_dropped_engine_alive() {
    let held = std::sync::Arc::new(());
    let inside = held.clone();
    let rig = Rig::of(&kdl("source a int ttl=forever; source b int", "{{ a }} {{ b }}"), |builder| {
        builder.token_counter(move |_| std::sync::Arc::strong_count(&inside))
    });
    rig.get().await;
    rig.host.hold("b");
    let cancelled = rig.start(json!({}));
    quiet().await;
    cancelled.abort();
    drop(rig);
    quiet().await;
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
}

#[test]
fn a_value_that_expires_while_a_request_waits_is_fetched_again() {
    let kdl = r#"input waits bool; source slow bool; source n int ttl="2s"
        prompt p { user when="not waits or slow" text="{{ n }}" }"#;
    let (clock, calls) = (Clock::default(), AtomicU64::new(1));
    let (project, waiting) = (Project::new(kdl), clock.clone());
    let slow = move |_: Value| {
        waiting.advance(Duration::from_secs(3));
        Ok::<_, String>(true)
    };
    let next = move |_: Value| Ok::<_, String>(calls.fetch_add(1, Ordering::SeqCst));
    let builder = project.builder().clock(clock.reader()).blocking_source("slow", slow);
    let engine = builder.blocking_source("n", next).load().unwrap();
    let shown = |data| engine.assemble_blocking("p", data).unwrap().messages[0].text();
    let given = json!({"waits": false, "slow": true});
    assert_eq!([shown(given.clone()), shown(given), shown(json!({"waits": true}))], ["1", "1", "2"]);
}

#[test]
fn arguments_are_not_worked_out_again_for_each_block_that_waits() {
    let kdl = r#"input doc string
        source s string trust=operator { args n="doc | lower | length"; file "a.txt" }
        block row text="{{ s }}" separator="" { each r in="range(400)" }
        prompt p { user { use row } }"#;
    let text = Project::new(kdl).with("a.txt", "a").text(json!({"doc": "x".repeat(1_000_000)}));
    assert_eq!(text, "a".repeat(400));
}
