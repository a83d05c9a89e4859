//! Sources side by side, shared fetches, and the cache's bound.

use std::convert::Infallible;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::future::join_all;
use promptplan::Engine;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::measure::{goal, medians, project};

const LATENCY: Duration = Duration::from_millis(50);
const BOUND: u64 = 64 << 20;
/// Tells a copy of this program to fill one cache, since freed memory would flatter the next in one process.
const FILL: &str = "BENCH_FILL";

struct Shape {
    name: &'static str,
    ty: &'static str,
    keys: usize,
    value: fn() -> Value,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "tiny", ty: "int", keys: 1_000_000, value: || json!(1) },
    Shape {
        name: "nested",
        ty: "json",
        keys: 1_000_000,
        value: || json!({"a": {"b": {"c": [1, [2], {"d": "a string too long to be kept inline"}]}}, "e": []}),
    },
    Shape {
        name: "record",
        ty: "list<Post>",
        keys: 1_000_000,
        value: || vec![json!({"author": "ada", "at": "2026-07-25T14:00:00Z", "tags": ["x"]}); 3].into(),
    },
    // A million of these would be a terabyte of copying. These fill the cache 60 times over.
    Shape { name: "1 MiB", ty: "string", keys: 4_000, value: || "x".repeat(1 << 20).into() },
];

pub fn run() {
    if let Ok(case) = std::env::var(FILL) {
        let (name, setting) = case.split_once(',').unwrap();
        return fill(SHAPES.iter().find(|shape| shape.name == name).unwrap(), setting);
    }
    side_by_side();
    shared_misses();
    memory();
}

/// A server on loopback that takes [`LATENCY`] to answer, and its count of requests.
fn slow_server() -> (String, Arc<AtomicUsize>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counted) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    let answer = move |stream: TcpStream| {
        for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty) {
            counted.fetch_add(1, Ordering::SeqCst);
            thread::sleep(LATENCY);
            (&stream).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n1").unwrap();
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming() {
            let answer = answer.clone();
            thread::spawn(move || answer(stream.unwrap()));
        }
    });
    (url, requests)
}

fn side_by_side() {
    let (url, requests) = slow_server();
    let sources: String = (0..20).map(|n| format!("source s{n} int {{ http \"{url}/{n}\" }}\n")).collect();
    let all: String = (0..20).map(|n| format!("{{{{ s{n} }}}}")).collect();
    let folder = project(&format!(
        "{sources}prompt one {{ user text=\"{{{{ s0 }}}}\" }}\nprompt twenty {{ user text=\"{all}\" }}"
    ));
    let engine = Engine::load(folder.path()).unwrap();
    let assemble = |prompt| drop(engine.assemble_blocking(prompt, ()).unwrap());
    let [one, twenty] = medians(21, [&mut || assemble("one"), &mut || assemble("twenty")]);
    assert_eq!(requests.load(Ordering::SeqCst), 21 * 21);
    let ratio = twenty.as_secs_f64() / one.as_secs_f64();
    let measured = format!("{ratio:.2} times ({twenty:.1?} against {one:.1?})");
    goal("20 http sources of 50 ms against one", &measured, "at most 1.5 times", ratio <= 1.5);
}

fn shared_misses() {
    let (url, requests) = slow_server();
    let folder = project(&format!(
        "source s int ttl=\"1h\" {{ http \"{url}/\" }}\nprompt p {{ user text=\"{{{{ s }}}}\" }}"
    ));
    let (engine, runtime) = (Engine::load(folder.path()).unwrap(), Runtime::new().unwrap());
    let callers = (0..1_000).map(|_| {
        let engine = engine.clone();
        runtime.spawn(async move { engine.assemble("p", ()).await.unwrap().sources[0].status.name() })
    });
    let statuses = runtime.block_on(join_all(callers));
    let missed = statuses.into_iter().map(Result::unwrap).filter(|status| *status == "fetched").count();
    let fetches = requests.load(Ordering::SeqCst);
    let measured = format!("{fetches} fetch for {missed} misses");
    goal("1,000 concurrent requests for one key", &measured, "1 for 1,000", fetches == 1 && missed == 1_000);
}

fn memory() {
    if !cfg!(target_os = "linux") {
        return println!("  resident memory is measured only on Linux");
    }
    for shape in &SHAPES {
        for (setting, with) in [("", ""), ("invalidate-on changed", " with `invalidate-on`")] {
            let mut copy = Command::new(std::env::current_exe().unwrap());
            let output = copy.arg("sources").env(FILL, format!("{},{setting}", shape.name)).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let growth: f64 =
                String::from_utf8_lossy(&output.stdout).lines().last().unwrap().parse().unwrap();
            let (ratio, what) =
                (growth / BOUND as f64, format!("{} keys, {} values{with}", shape.keys, shape.name));
            let measured = format!("peak memory grew by {ratio:.2} times the bound");
            goal(&what, &measured, "at most 1.5 times", ratio <= 1.5);
        }
    }
}

/// Prints how far the peak of resident memory has risen, in bytes.
fn fill(shape: &'static Shape, setting: &str) {
    const CALLERS: usize = 4;
    let folder = project(&format!(
        "type Post {{ author string; at timestamp; tags list<string> }}
        input key int
        source s {} ttl=forever {{ args key; {setting} }}
        prompt p {{ user when=\"s\" text=\"ok\" }}",
        shape.ty
    ));
    let builder = Engine::builder(folder.path()).cache_bytes(BOUND);
    let engine =
        builder.source("s", |_: Value| async { Ok::<_, Infallible>((shape.value)()) }).load().unwrap();
    let (runtime, invalidates, before) = (Runtime::new().unwrap(), !setting.is_empty(), resident("VmRSS:"));
    let callers = (0..CALLERS).map(|first| {
        let engine = engine.clone();
        runtime.spawn(async move {
            for key in (first..shape.keys).step_by(CALLERS) {
                engine.assemble("p", json!({"key": key})).await.unwrap();
                // Enough to fill the journal too.
                if invalidates && key % 50 == 0 {
                    engine.invalidate("changed", json!({"key": key})).await.unwrap();
                }
            }
        })
    });
    runtime.block_on(join_all(callers)).into_iter().for_each(Result::unwrap);
    println!("{}", resident("VmHWM:") - before);
}

fn resident(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    kibibytes.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}
