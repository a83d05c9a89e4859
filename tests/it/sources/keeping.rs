//! What is fetched, under which key, and for how long it is kept.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::host::{Rig, kdl, quiet, summary};

#[tokio::test]
async fn a_function_gets_its_arguments_and_nothing_else() {
    let declarations = r#"
        input account string; input enabled list<string>; input other int
        source a int { args account callable="enabled | sort" }"#;
    let rig = Rig::new(declarations, "{{ a }} {{ other }}");
    assert_eq!(rig.with(json!({"account": "x", "enabled": ["z", "y"], "other": 7})).await, "1 7 [fetched]");
    assert_eq!(rig.host.args("a"), [json!({"account": "x", "callable": ["y", "z"]})]);
}

#[tokio::test]
async fn without_a_ttl_a_source_is_fetched_once_in_each_run() {
    let rig = Rig::new("source a int; source b int { args a }", "{{ a }} {{ a }} {{ b }}");
    assert_eq!(rig.get().await, "1 1 1 [fetched fetched]");
    assert_eq!(rig.get().await, "2 2 2 [fetched fetched]");
}

#[tokio::test]
async fn only_a_block_that_is_on_fetches() {
    let project = r#"input on bool; source a int; source b int
        block x when="on" text="{{ a }}"; block y text="{{ b }}"; prompt p { user { use x y } }"#;
    let rig = Rig::of(project, |builder| builder);
    assert_eq!(rig.with(json!({"on": false})).await, "1 [skipped fetched]");
    assert_eq!(rig.host.calls("a"), 0);
}

#[tokio::test]
async fn a_source_whose_when_is_false_is_none_and_reads_nothing() {
    let declarations = r#"input on bool; source a int; source b int when="on" { args a }"#;
    let rig = Rig::new(declarations, "{{ b | default(0) }}");
    assert_eq!(rig.with(json!({"on": false})).await, "0 [skipped skipped]");
    assert_eq!(rig.with(json!({"on": true})).await, "1 [fetched fetched]");
}

#[tokio::test(start_paused = true)]
async fn independent_sources_run_side_by_side() {
    let rig = Rig::new("source a int; source b int; source c int { args b }", "{{ a }} {{ c }}");
    ["a", "c"].into_iter().for_each(|name| rig.host.hold(name));
    let request = rig.start(json!({}));
    quiet().await;
    assert_eq!(rig.host.waiting(), 2);
    rig.host.release();
    assert_eq!(request.await.unwrap(), "1 1 [fetched fetched fetched]");
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_fetch() {
    for settings in [r#"ttl="1h""#, r#"ttl="1h" { invalidate-on changed }"#] {
        let rig = Rig::new(&format!("source a int {settings}"), "{{ a }}");
        rig.host.hold("a");
        let requests: Vec<_> = (0..100).map(|_| rig.start(json!({}))).collect();
        quiet().await;
        rig.host.release();
        assert!(join_all(requests).await.into_iter().all(|seen| seen.unwrap() == "1 [fetched]"));
        assert_eq!(rig.host.calls("a"), 1);
    }
}

#[tokio::test]
async fn a_ttl_runs_by_the_engines_clock_and_not_the_requests() {
    let rig = Rig::new(r#"source a int ttl="60s"; source b int ttl=forever"#, "{{ a }} {{ b }}");
    assert_eq!(rig.get().await, "1 1 [fetched fetched]");
    let in_2096 = rig.engine.run_at(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(4_000_000_000));
    assert_eq!(summary(in_2096.assemble("p", ()).await), "1 1 [cached cached]");
    assert_eq!(rig.after(59).await, "1 1 [cached cached]");
    assert_eq!(rig.after(1).await, "2 1 [fetched cached]");
    assert_eq!(rig.after(1_000_000_000).await, "3 1 [fetched cached]");
}

#[tokio::test]
async fn each_set_of_arguments_has_its_own_entry() {
    let rig = Rig::new("input x string; input y string?; source a int ttl=forever { args x y }", "{{ a }}");
    let sets = [
        json!(["ab", "c"]),
        json!(["a", "bc"]),
        json!(["c", "ab"]),
        json!(["a", null]),
        json!(["a", "null"]),
    ];
    for status in ["fetched", "cached"] {
        for (n, set) in (1..).zip(&sets) {
            assert_eq!(rig.with(json!({"x": set[0], "y": set[1]})).await, format!("{n} [{status}]"));
        }
    }
}

#[tokio::test]
async fn a_cached_value_of_the_clock_stays_and_its_text_is_rendered_anew() {
    let declarations = r#"input n int; source at timestamp ttl=forever when="n > 0" { value "now" }"#;
    let rig = Rig::new(declarations, "{% if at %}{{ at | age }}{% endif %}");
    assert_eq!(rig.with(json!({"n": 1})).await, "0s [fetched]");
    rig.clock.advance(std::time::Duration::from_secs(120));
    assert_eq!(rig.with(json!({"n": 2})).await, "2m [cached]");
}

#[tokio::test]
async fn a_reload_keeps_the_entries_of_unchanged_sources_only() {
    let project =
        |ttl| kdl(&format!(r#"source a int ttl="1h"; source b int ttl="{ttl}""#), "{{ a }} {{ b }}");
    let rig = Rig::of(&project("1h"), |builder| builder);
    rig.get().await;
    rig.project.write("main.kdl", format!("// moved down\n{}", project("2h")));
    rig.engine.reload().unwrap();
    assert_eq!(rig.get().await, "1 2 [cached fetched]");
}

#[tokio::test]
async fn empty_results_are_cached() {
    let project = kdl(
        "source xs list<int> ttl=forever; source x int? ttl=forever",
        "{{ xs | length }} {{ x is none }}",
    );
    let rig = Rig::of(&project, |builder| {
        let builder = builder.source("xs", |_: Value| async { Ok::<_, Infallible>(json!([])) });
        builder.source("x", |_: Value| async { Ok::<_, Infallible>(()) })
    });
    rig.get().await;
    assert_eq!(rig.get().await, "0 true [cached cached]");
}

#[tokio::test]
async fn a_given_value_is_neither_fetched_nor_cached() {
    let rig = Rig::new("source a int ttl=forever", "{{ a }}");
    assert_eq!(rig.with(json!({"a": 9})).await, "9 [given]");
    assert_eq!(rig.get().await, "1 [fetched]");
}

#[tokio::test]
async fn an_entry_holds_while_its_version_does_and_within_its_ttl() {
    let rig = Rig::new(r#"input v int; source a int version="v" ttl="60s""#, "{{ a }}");
    for (v, expected) in [(1, "1 [fetched]"), (1, "1 [cached]"), (2, "2 [fetched]"), (1, "3 [fetched]")] {
        assert_eq!(rig.with(json!({"v": v})).await, expected);
    }
    rig.clock.advance(std::time::Duration::from_secs(60));
    assert_eq!(rig.with(json!({"v": 1})).await, "4 [fetched]");
}

#[tokio::test]
async fn under_a_version_a_function_is_called_for_each_value_that_it_is_given() {
    let declarations = r#"type Session { account string; revision int }
        source session Session
        source a int version="session.revision" { args session }"#;
    let (account, project) = (Arc::new(std::sync::Mutex::new("acme")), kdl(declarations, "{{ a }}"));
    let current = account.clone();
    let session =
        move |_: Value| Ok::<_, Infallible>(json!({"account": *current.lock().unwrap(), "revision": 1}));
    let rig = Rig::of(&project, |builder| builder.blocking_source("session", session));
    assert_eq!([rig.get().await, rig.get().await], ["1 [fetched fetched]", "1 [cached fetched]"]);
    *account.lock().unwrap() = "globex";
    assert_eq!(rig.get().await, "2 [fetched fetched]");
}

#[tokio::test(start_paused = true)]
async fn without_a_ttl_no_run_joins_the_fetch_of_another() {
    for settings in ["", "ttl=request", r#"ttl="0s""#, r#"retry-after="1m""#, r#"stale-for="1m""#] {
        let rig = Rig::new(&format!("source a int {settings}"), "{{ a }}");
        rig.host.hold("a");
        let early = rig.start(json!({}));
        quiet().await;
        let late = rig.start(json!({}));
        quiet().await;
        rig.host.release();
        assert_eq!([early.await.unwrap(), late.await.unwrap()], ["1 [fetched]", "2 [fetched]"], "{settings}");
    }
}

#[tokio::test]
async fn a_stuck_blocking_function_is_not_called_again_for_its_arguments() {
    let (gate, calls) = (Arc::new(std::sync::RwLock::new(())), Arc::new(AtomicUsize::new(0)));
    let (closed, counted) = (gate.clone(), calls.clone());
    let slow = move |args: Value| {
        if args["n"] == 1 {
            counted.fetch_add(1, Ordering::SeqCst);
            drop(closed.read());
        }
        Ok::<_, Infallible>(counted.load(Ordering::SeqCst))
    };
    let project =
        |timeout| kdl(&format!(r#"input n int; source s int timeout="{timeout}" {{ args n }}"#), "{{ s }}");
    let rig = Rig::of(&project("20ms"), |builder| builder.blocking_source("s", slow));
    let (locked, is_locked) = std::sync::mpsc::channel();
    let (open, opened) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || (gate.write(), locked.send(()), opened.recv()).1.unwrap());
    is_locked.recv().unwrap();
    for _ in 0..5 {
        assert!(rig.with(json!({"n": 1})).await.ends_with("it timed out after 20ms"));
    }
    rig.project.write("main.kdl", project("30s"));
    rig.engine.reload().unwrap();
    super::host::wait_until("the first call has begun", || calls.load(Ordering::SeqCst) > 0);
    assert_eq!(rig.with(json!({"n": 2})).await, "1 [fetched]");
    drop(open);
    assert_eq!(rig.with(json!({"n": 1})).await, "2 [fetched]");
}

#[tokio::test]
async fn the_cache_evicts_what_was_used_longest_ago() {
    let (project, calls) = (
        kdl("input n int; source big string ttl=forever { args n }", "{{ big | length }}"),
        Arc::new(AtomicUsize::new(0)),
    );
    let counted = calls.clone();
    let rig = Rig::of(&project, |builder| {
        builder.cache_bytes(350_000).source("big", move |_: Value| {
            counted.fetch_add(1, Ordering::SeqCst);
            async { Ok::<_, Infallible>("x".repeat(100_000)) }
        })
    });
    for n in [1, 2, 3, 1, 4, 1, 3, 4] {
        rig.with(json!({"n": n})).await;
    }
    assert_eq!(calls.load(Ordering::SeqCst), 4);
    assert_eq!(rig.with(json!({"n": 2})).await, "100000 [fetched]");
}
