//! The shared cache, with two engines as replicas: `cargo test --test it redis -- --ignored`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use promptplan::ErrorKind;
use serde_json::{Value, json};

use super::host::{Rig, kdl, wait_until};
use super::interleavings::explore;
use crate::support::Project;

const PASSWORD: &str = "swordfish";
const SOURCE: &str = r#"input tenant string default=x
    source a int ttl="60s" { args tenant; invalidate-on changed }"#;

struct Redis {
    process: Child,
    port: u16,
    folder: tempfile::TempDir,
}

/// A port below those that the system hands out, since any connection could take one of those before Redis does.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(100).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Redis {
    /// Three primaries, with a third of the slots each.
    fn cluster() -> [Redis; 3] {
        let buses = [(); 3].map(|()| free_port());
        let nodes = buses.map(|bus| Redis::configured(&format!("cluster-enabled yes\ncluster-port {bus}")));
        for ((node, bus), slots) in nodes.iter().zip(buses).zip(["0 5000", "5001 11000", "11001 16383"]) {
            node.command(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
            nodes[0].command(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port));
        }
        wait_until("the cluster is up", || {
            nodes.iter().all(|node| node.command("CLUSTER INFO").contains("cluster_state:ok"))
        });
        nodes
    }

    fn start() -> Redis {
        Redis::configured("")
    }

    fn configured(settings: &str) -> Redis {
        let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("redis.conf"), settings).unwrap();
        Redis { process: Redis::spawn(port, &folder), port, folder }
    }

    fn spawn(port: u16, folder: &tempfile::TempDir) -> Child {
        let log = folder.path().join("log");
        let mut command = Command::new("redis-server");
        command
            .args(["redis.conf", "--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD, "--port"])
            .arg(port.to_string());
        command.current_dir(folder).stdin(Stdio::null()).stdout(std::fs::File::create(&log).unwrap());
        let process = command.spawn().expect("redis-server is not installed");
        wait_until("Redis is ready", || std::fs::read_to_string(&log).unwrap().contains("Ready to accept"));
        process
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    fn restart(&mut self) {
        self.kill();
        self.process = Redis::spawn(self.port, &self.folder);
    }

    fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    fn command(&self, line: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(&stream, "AUTH {PASSWORD}\r\n{line}\r\nQUIT\r\n").unwrap();
        let mut answers = String::new();
        stream.read_to_string(&mut answers).unwrap();
        assert!(!answers.starts_with("+OK\r\n-"), "{answers}");
        answers
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), signal).unwrap();
    }

    /// Two engines with one host and one clock.
    fn replicas(&self, declarations: &str) -> [Rig; 2] {
        let project = kdl(declarations, "{{ a }}");
        let one = Rig::of(&project, |builder| builder.shared_cache(&self.url(), "test"));
        let two = Rig::of(&project, |builder| {
            one.host.serve(builder).clock(one.clock.reader()).shared_cache(&self.url(), "test")
        });
        [one, two]
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_entries_and_invalidations_within_a_namespace() {
    let redis = Redis::start();
    let [one, two] = redis.replicas(SOURCE);
    assert_eq!([one.get().await, two.get().await], ["1 [fetched]", "1 [cached]"]);
    assert_eq!(two.with(json!({"tenant": "y"})).await, "2 [fetched]");
    two.invalidate(json!({"tenant": "x"})).await;
    assert_eq!([one.get().await, one.with(json!({"tenant": "y"})).await], ["3 [fetched]", "2 [cached]"]);
    assert_eq!([one.after(60).await, two.get().await], ["4 [fetched]", "4 [cached]"]);

    let apart = Rig::of(&kdl(SOURCE, "{{ a }}"), |builder| builder.shared_cache(&redis.url(), "other"));
    assert_eq!(apart.get().await, "1 [fetched]");
    apart.invalidate(json!({})).await;
    assert_eq!(one.get().await, "4 [cached]");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn replicas_share_stale_values_and_remembered_failures() {
    let redis = Redis::start();
    let [one, two] = redis.replicas(r#"source a int ttl="60s" stale-for=forever retry-after="60s""#);
    one.get().await;
    one.host.fail("a");
    assert_eq!([one.after(60).await, two.get().await], ["1 [stale]"; 2]);
    assert_eq!(one.host.calls("a"), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn values_come_back_as_they_were_stored() {
    let (redis, value) = (
        Redis::start(),
        json!({
            "at": "2026-07-25T14:00:00.5Z", "took": "1h30m", "size": 0.1, "big": u64::MAX, "note": null,
            "rest": {"z": [1.5, null, "é\u{0}"], "a": {}},
        }),
    );
    let declarations = "type T { at timestamp; took duration; size float; big int; note string?; rest json }
        source t T trust=operator ttl=forever";
    let given = value.clone();
    let rig = Rig::of(&kdl(declarations, "{{ t | tojson }}"), |builder| {
        builder
            .shared_cache(&redis.url(), "test")
            .blocking_source("t", move |_: Value| Ok::<_, &str>(given.clone()))
    });
    assert_eq!(
        [rig.get().await, rig.get().await],
        [format!("{value} [fetched]"), format!("{value} [cached]")]
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_invalidation_holds_against_a_fetch_under_way_on_another_replica() {
    let redis = Redis::start();
    let [one, two] = redis.replicas(SOURCE);
    one.host.hold("a");
    let early = one.start(json!({}));
    one.host.until_held(1).await;
    one.host.hold_no_more();
    two.invalidate(json!({})).await;
    assert_eq!(one.get().await, "2 [fetched]");
    one.host.release();
    assert_eq!(early.await.unwrap(), "1 [fetched]");
    assert_eq!([one.get().await, two.get().await], ["2 [cached]"; 2]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn while_it_is_down_assembly_goes_on_and_says_so_and_invalidation_fails() {
    let mut redis = Redis::start();
    let [one, two] = redis.replicas(SOURCE);
    let [plain, _] = redis.replicas("source a int ttl=forever");
    one.get().await;
    redis.kill();
    for (rig, expected) in [(&one, "2"), (&two, "3"), (&plain, "1")] {
        let assembly = rig.assemble(json!({})).await.unwrap();
        assert_eq!(assembly.messages[0].text(), expected);
        let [warning] = &assembly.warnings[..] else { panic!("{:?}", assembly.warnings) };
        assert!(warning.starts_with("the shared cache cannot be reached: "), "{warning}");
        assert!(warning.ends_with("; sources are fetched without it") && !warning.contains(PASSWORD));
    }
    assert_eq!(one.engine.invalidate("changed", ()).await.unwrap_err().kind(), ErrorKind::Cache);
    redis.restart();
    assert_eq!([one.get().await, two.get().await], ["4 [fetched]", "4 [cached]"]);
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn once_it_hangs_no_assembly_waits_for_it_or_for_the_invalidations_that_do() {
    use rustix::process::Signal;

    let redis = Redis::start();
    let [one, _] = redis.replicas(SOURCE);
    one.get().await;
    redis.signal(Signal::STOP);
    assert_eq!(one.get().await, "2 [fetched]");
    let invalidate = |_| {
        let engine = one.engine.clone();
        tokio::spawn(async move { engine.invalidate("changed", json!({"tenant": "y"})).await })
    };
    let invalidations: Vec<_> = (0..20).map(invalidate).collect();
    tokio::task::yield_now().await;
    assert_eq!(one.get().await, "3 [fetched]");
    assert!(!invalidations.iter().any(|invalidation| invalidation.is_finished()));
    for invalidation in invalidations {
        assert_eq!(invalidation.await.unwrap().unwrap_err().kind(), ErrorKind::Cache);
    }
    redis.signal(Signal::CONT);
    wait_until("the cache is used again", || {
        super::host::summary(one.engine.assemble_blocking("p", ())) == "1 [cached]"
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_is_skipped_for_as_long_as_its_writes_are_paused() {
    let redis = Redis::start();
    let [one, _] = redis.replicas("source a int ttl=forever");
    one.get().await;
    redis.command("FLUSHALL");
    redis.command("CLIENT PAUSE 60000 WRITE");
    assert_eq!(one.get().await, "2 [fetched]");
    redis.command("CONFIG RESETSTAT");
    for _ in 0..3 {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        one.get().await;
    }
    assert!(!redis.command("INFO commandstats").contains("cmdstat_get"));
    redis.command("CLIENT UNPAUSE");
    wait_until("the cache is used again", || {
        super::host::summary(one.engine.assemble_blocking("p", ())).ends_with("[cached]")
    });
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_restart_from_an_older_snapshot_brings_back_no_invalidated_value() {
    let mut redis = Redis::start();
    let [one, two] = redis.replicas(SOURCE);
    one.get().await;
    two.get().await;
    redis.command("SAVE");
    one.invalidate(json!({})).await;
    redis.restart();
    assert_eq!([two.get().await, one.get().await], ["2 [fetched]", "2 [cached]"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn losing_the_journal_voids_entries_and_fetches_under_way() {
    for loss in ["FLUSHALL", "DEL promptplan:2:test:journal"] {
        let redis = Redis::start();
        let [one, two] = redis.replicas(SOURCE);
        one.with(json!({"tenant": "y"})).await;
        one.host.hold("a");
        let early = one.start(json!({}));
        one.host.until_held(1).await;
        one.host.hold_no_more();
        two.invalidate(json!({})).await;
        redis.command(loss);
        one.host.release();
        assert_eq!(early.await.unwrap(), "2 [fetched]");
        assert_eq!([two.get().await, one.get().await], ["3 [fetched]", "3 [cached]"]);
        assert_eq!(one.with(json!({"tenant": "y"})).await, "4 [fetched]");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_entry_outlasts_the_journal_only_if_it_is_read() {
    let redis = Redis::start();
    let [one, two] = redis.replicas(
        "input tenant string default=x; source a int ttl=forever { args tenant; invalidate-on changed }",
    );
    one.with(json!({"tenant": "unread"})).await;
    for _ in 0..3 {
        one.get().await;
        for _ in 0..3_400 {
            two.invalidate(json!({"tenant": "z"})).await;
        }
    }
    assert_eq!([one.get().await, one.with(json!({"tenant": "unread"})).await], ["2 [cached]", "3 [fetched]"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_does_not_depend_on_the_runtime_that_first_used_it() {
    let redis = Redis::start();
    let [one, _] = redis.replicas(SOURCE);
    one.get().await;
    assert_eq!(super::host::summary(one.engine.assemble_blocking("p", ())), "1 [cached]");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_wrong_password_is_reported_and_not_shown() {
    let redis = Redis::start();
    let url = redis.url().replace(PASSWORD, "hunter2");
    let rig = Rig::of(&kdl(SOURCE, "{{ a }}"), |builder| builder.shared_cache(&url, "test"));
    let (assembly, error) =
        (rig.assemble(json!({})).await, rig.engine.invalidate("changed", ()).await.unwrap_err());
    let shown = format!("{:?} {error:?} {:?}", assembly.unwrap(), rig.engine);
    assert!(shown.contains("the shared cache cannot be reached") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_bad_url_is_not_quoted() {
    let project = Project::new(&kdl(SOURCE, "{{ a }}"));
    let error = project.builder().shared_cache("reddis://:hunter2@127.0.0.1", "test").load().unwrap_err();
    assert_eq!(format!("{error:?}"), "Setup: the cache's URL is not like `redis://host:6379/0`");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_request_on_either_replica_sees_an_older_value_or_another_tenants() {
    let redis = Redis::start();
    explore(24, 2, |builder, seed| builder.shared_cache(&redis.url(), &seed.to_string())).await;
}

#[cfg(feature = "http")]
#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_answer_on_either_replica_is_one_that_the_project_gives_without_a_cache() {
    let redis = Redis::start();
    super::oracle::explore(2, |builder, seed| builder.shared_cache(&redis.url(), &seed.to_string())).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cluster_serves_through_any_of_its_nodes() {
    let nodes = Redis::cluster();
    let [one, _] = nodes[0].replicas(SOURCE);
    let two = Rig::of(&kdl(SOURCE, "{{ a }}"), |builder| {
        one.host.serve(builder).shared_cache(&nodes[2].url(), "test")
    });
    for (number, tenant) in (1..40).step_by(2).map(|number| (number, json!({"tenant": number.to_string()}))) {
        assert_eq!(one.with(tenant.clone()).await, format!("{number} [fetched]"));
        assert_eq!(two.with(tenant.clone()).await, format!("{number} [cached]"));
        two.invalidate(tenant.clone()).await;
        assert_eq!(one.with(tenant).await, format!("{} [fetched]", number + 1));
    }
    assert!(nodes.iter().all(|node| !node.command("DBSIZE").contains(":0")));
}

#[test]
fn a_namespace_is_required() {
    let project = Project::new(&kdl(SOURCE, "{{ a }}"));
    let error = project.builder().shared_cache("redis://127.0.0.1", "").load().unwrap_err();
    assert!(error.kind() == ErrorKind::Setup && error.to_string().contains("needs a cache namespace"));
}

#[cfg(all(unix, feature = "http"))]
#[test]
#[ignore = "needs redis-server"]
fn within_a_namespace_entries_are_apart_by_root_variable_and_secret() {
    let redis = Redis::start();
    let upstream = super::http::Server::start(|seen| {
        let stage = seen.headers.iter().find_map(|header| header.strip_prefix("x-key: key-of-"));
        ("200 OK".to_owned(), stage.unwrap().to_owned())
    });
    let http = format!(r#"http "{}" {{ header X-Key "{{{{ key }}}}" }}"#, upstream.url);
    for driver in [r#"file "stage""#, "env STAGE", "exec printenv STAGE", &http] {
        let source = format!("secret key env=KEY; source s string trust=operator ttl=forever {{ {driver} }}");
        for stage in ["production", "staging"] {
            let project = Project::new(&kdl(&source, "{{ s }}")).with("stage", stage);
            for status in ["fetched", "cached"] {
                let builder = project.builder().env("STAGE", stage).env("KEY", format!("key-of-{stage}"));
                let replica = builder.allow_exec(true).shared_cache(&redis.url(), "test").load().unwrap();
                assert_eq!(
                    super::host::summary(replica.assemble_blocking("p", ())),
                    format!("{stage} [{status}]"),
                    "{driver}"
                );
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_secret_is_stored_with_a_value_or_a_failure() {
    let redis = Redis::start();
    for ty in ["string", "Status"] {
        let source = format!(
            r#"secret key env=KEY; enum Status ok; source s {ty} trust=operator ttl="1h" retry-after="1h""#
        );
        let echo = |_: Value| Ok::<_, &str>("bad key sk-made-up");
        let rig = Rig::of(&kdl(&source, "{{ s }}"), |builder| {
            builder.env("KEY", "sk-made-up").blocking_source("s", echo).shared_cache(&redis.url(), "test")
        });
        rig.get().await;
    }
    let stored = redis.command(r#"EVAL "return redis.call('MGET', unpack(redis.call('KEYS', '*')))" 0"#);
    assert!(stored.matches("bad key [secret]").count() == 2 && !stored.contains("sk-made-up"), "{stored}");
}
