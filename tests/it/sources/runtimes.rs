//! The blocking API, and executors other than the usual one.

use serde_json::json;

use super::host::{Rig, summary};

fn rig() -> Rig {
    Rig::new("source a int ttl=forever { invalidate-on changed }", "{{ a }}")
}

fn use_the_blocking_api() {
    let rig = rig();
    // Enough to use up a Tokio task's budget of operations.
    for call in 1..200 {
        assert_eq!(summary(rig.engine.assemble_blocking("p", ())), format!("{call} [fetched]"));
        assert_eq!(rig.engine.run().value_blocking::<u32>("a", ()).unwrap(), call);
        rig.engine.invalidate_blocking("changed", ()).unwrap();
    }
}

#[test]
fn the_blocking_api_works_outside_a_runtime() {
    use_the_blocking_api();
}

#[tokio::test]
async fn the_blocking_api_works_on_a_runtimes_only_thread() {
    use_the_blocking_api();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_blocking_api_works_on_a_runtimes_only_worker() {
    tokio::spawn(async { use_the_blocking_api() }).await.unwrap();
}

#[test]
fn both_apis_work_on_another_executor() {
    futures_executor::block_on(async {
        assert_eq!(rig().get().await, "1 [fetched]");
        use_the_blocking_api();
    });
}

#[tokio::test]
async fn a_blocking_call_does_not_wait_for_a_fetch_on_the_thread_that_it_blocks() {
    let rig = rig();
    let run = rig.engine.run();
    rig.host.hold("a");
    let same = run.clone();
    let early = tokio::spawn(async move { summary(same.assemble("p", ()).await) });
    rig.host.until_held(1).await;
    rig.host.hold_no_more();
    assert_eq!(summary(run.assemble_blocking("p", ())), "2 [fetched]");
    rig.host.release();
    assert_eq!(early.await.unwrap(), "2 [fetched]", "a run has one value");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn futures_move_between_threads() {
    let rig = rig();
    let (engine, run) = (rig.engine.clone(), rig.engine.run());
    let work = async move {
        engine.assemble("p", json!({})).await?;
        engine.invalidate("changed", json!({})).await?;
        run.assemble("p", json!({})).await?;
        run.value::<u32>("a", json!({})).await
    };
    assert_eq!(tokio::spawn(work).await.unwrap().unwrap(), 2);
}
