use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};

use super::host::{Rig, kdl, quiet};

fn rig(settings: &str, each: &str) -> Rig {
    let source = format!(r#"source a int {settings} {{ each x in="xs" {each}; invalidate-on changed }}"#);
    Rig::new(&format!("input xs list<string> trust=operator\n{source}"), "{{ a | tojson }}")
}

fn items(count: usize) -> Value {
    json!({"xs": (0..count).map(|n| n.to_string()).collect::<Vec<_>>()})
}

#[tokio::test]
async fn each_distinct_item_has_its_own_entry() {
    let rig = rig("ttl=forever", "");
    assert_eq!(rig.with(json!({"xs": ["y", "x", "y"]})).await, r#"{"y":1,"x":2} [fetched]"#);
    assert_eq!(rig.with(json!({"xs": ["x"]})).await, r#"{"x":2} [cached]"#);
    rig.invalidate(json!({"x": "y"})).await;
    assert_eq!(rig.with(json!({"xs": ["x", "y"]})).await, r#"{"x":2,"y":3} [fetched]"#);
    assert_eq!(rig.with(items(0)).await, "{} [skipped]");
    assert_eq!(rig.host.args("a")[0], json!({"x": "y"}));
}

#[tokio::test]
async fn each_item_has_its_own_failure() {
    for (policy, expected) in [
        ("fail", "Source: source `a` for `y` failed: down"),
        ("none", r#"{"x":1,"y":null} [failed]"#),
        ("omit", r#"{"x":1} [failed]"#),
    ] {
        let rig = rig(&format!("on-error={policy}"), "");
        rig.host.fail("y");
        assert_eq!(rig.with(json!({"xs": ["x", "y"]})).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_items_are_fetched_at_once() {
    for (each, cap) in [("", 16), ("concurrency=3", 3)] {
        let rig = rig("", each);
        rig.host.hold("a");
        let request = rig.start(items(2 * cap + 1));
        for expected in [cap, cap, 1] {
            quiet().await;
            assert_eq!(rig.host.waiting(), expected);
            rig.host.release();
        }
        assert!(request.await.unwrap().ends_with("[fetched]"));
    }
}

#[tokio::test(start_paused = true)]
async fn refreshes_in_the_background_keep_to_the_cap() {
    let rig = rig(r#"ttl="1s" stale-for=forever refresh=background"#, "concurrency=3");
    rig.with(items(7)).await;
    rig.clock.advance(Duration::from_secs(1));
    rig.host.hold("a");
    assert!(rig.with(items(7)).await.ends_with("[stale]"));
    for expected in [3, 3, 1] {
        quiet().await;
        assert_eq!(rig.host.waiting(), expected);
        rig.host.release();
    }
    quiet().await;
    assert!(rig.with(items(7)).await.ends_with("[cached]"));
}

#[tokio::test]
async fn too_many_items_fail_before_any_is_fetched() {
    let (strict, lenient) = (rig("", ""), rig("on-error=none", ""));
    let expected = "Source: source `a` failed: its `each` has more than the limit of 10000 items";
    assert_eq!(strict.with(items(10_001)).await, expected);
    assert_eq!(lenient.with(items(10_001)).await, "{} [failed]");
    assert_eq!(strict.host.calls("a"), 0);
}

#[tokio::test]
async fn the_items_together_have_a_size_limit() {
    let declarations = r#"input xs list<string>; source big string { each x in="xs" concurrency=1 }"#;
    let rig = Rig::of(&kdl(declarations, "{{ big | length }}"), |builder| {
        builder.source("big", |_: Value| async { Ok::<_, Infallible>("x".repeat(15 << 20)) })
    });
    let expected = "Source: source `big` failed: its items together are larger than the limit of 256 MiB";
    assert_eq!(rig.with(items(1_000)).await, expected);
}
