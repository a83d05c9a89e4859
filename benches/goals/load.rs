//! Real `serve` processes on loopback, under as many requests as they take.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::measure::{goal, project};

const RELOADS: u64 = 1_000;
const OUTAGES: u64 = 10;
/// Writes before each outage, during it and after it.
const WRITES: u64 = 40;
/// Each sends its next request as soon as it has an answer.
const CLIENTS: usize = 16;
const STEP_TIME: Duration = Duration::from_secs(20);
const TOTAL_TIME: Duration = Duration::from_secs(600);
const MOST_REQUESTS: usize = 10_000_000;
const ASSEMBLE: &str = "POST /v1/prompts/p/assemble";

pub fn run() {
    if !cfg!(all(feature = "server", feature = "redis", unix)) {
        return println!("  skipped: it needs Unix, and the features `server` and `redis`");
    }
    reloads();
    match Command::new("redis-server").arg("--version").output() {
        Ok(_) => outages(),
        Err(_) => println!("  two servers on one Redis: skipped, since `redis-server` is not installed"),
    }
}

/// Each release has its number in a KDL file, an included file and a source. A request waits for a file between
/// starting and assembling, so that swaps fall inside requests.
fn reloads() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    fs::write(root.join("pause"), " ").unwrap();
    release(root, 1);
    let server = Server::start(root, &["current", "--root", "."]);
    let (mut status, live, mut done) = (Client::new(&server), AtomicU64::new(1), 0);
    let is_whole = |assembly: &Value, oldest: u64| matches!(numbers(assembly)[..], [a, b, c] if a == b && b == c && a >= oldest);
    let tally = under_load(&[&server], &live, is_whole, |deadline| {
        for number in (2..RELOADS + 2).take_while(|_| Instant::now() < deadline) {
            release(root, number);
            let is_live = || {
                status.call("GET /v1/status", &Value::Null).is_ok_and(|(_, it)| it["generation"] == number)
            };
            if !eventually(is_live) {
                break;
            }
            live.store(number, SeqCst);
            done += 1;
        }
    });
    let Tally { requests, failed, wrong, .. } = tally;
    let measured = format!("{done} reloads, {requests} requests, {failed} failed, {wrong} mixed or outdated");
    let is_met = done == RELOADS && requests > RELOADS && failed + wrong == 0;
    goal("reloads under full load", &measured, "1000 reloads, none failed or mixed", is_met);
}

fn release(root: &Path, number: u64) {
    let kdl = r#"
        source mark int ttl=forever { value "NUMBER" }
        source pause string trust=operator { file "pause" }
        prompt p { user text="NUMBER {% include 'part.j2' %}{{ pause }}{{ mark }}" }
    "#;
    let folder = root.join(number.to_string());
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("main.kdl"), kdl.replace("NUMBER", &number.to_string())).unwrap();
    fs::write(folder.join("part.j2"), number.to_string()).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder, root.join("draft")).unwrap();
    fs::rename(root.join("draft"), root.join("current")).unwrap();
}

/// A counter is written, and invalidated on either server. An answer is stale if it is below a write whose
/// invalidation was acknowledged before its request. Redis comes back empty, or from a snapshot that is out of date.
fn outages() {
    let folder = project(
        r#"source n int ttl=forever { file "n"; invalidate-on written }
        prompt p { user text="{{ n }}" }"#,
    );
    let (root, acknowledged) = (folder.path(), AtomicU64::new(0));
    fs::write(root.join("n"), "0").unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut redis = start_redis(root, port);
    let servers = [(); 2].map(|()| {
        Server::start(root, &[".", "--cache", &format!("redis://127.0.0.1:{port}"), "--cache-namespace=load"])
    });
    let mut writer =
        Writer { root, clients: servers.each_ref().map(Client::new), last: 0, acknowledged: &acknowledged };
    let (mut ridden_out, is_fresh) = (0, |assembly: &Value, oldest| numbers(assembly)[0] >= oldest);
    let tally = under_load(&servers.each_ref(), &acknowledged, is_fresh, |deadline| {
        for outage in (0..OUTAGES).take_while(|_| Instant::now() < deadline) {
            let was_shared = eventually(|| writer.is_shared());
            if outage % 2 == 0 {
                assert_eq!(tell_redis(port, "SAVE").unwrap(), "+OK");
            } else {
                fs::remove_file(root.join("dump.rdb")).unwrap();
            }
            let before = writer.gets(204);
            redis.kill();
            let during = writer.gets(503);
            redis = start_redis(root, port);
            // Reading comes first, since a new invalidation would hide an entry that the snapshot brought back.
            let after = eventually(|| writer.is_shared()) && writer.gets(204);
            ridden_out += u64::from(was_shared && before && during && after);
        }
    });
    let Tally { requests, cached, failed, wrong } = tally;
    let measured = format!(
        "{ridden_out} of {OUTAGES} kills ridden out, {requests} requests ({cached} cached), {failed} failed, {wrong} stale"
    );
    goal(
        "two servers on one Redis",
        &measured,
        "none failed or stale",
        ridden_out == OUTAGES && failed + wrong == 0,
    );
}

struct Writer<'a> {
    root: &'a Path,
    clients: [Client; 2],
    last: u64,
    acknowledged: &'a AtomicU64,
}

impl Writer<'_> {
    /// Makes a series of writes, and returns whether every invalidation was answered with `expected`.
    fn gets(&mut self, expected: u16) -> bool {
        (0..WRITES).all(|_| {
            self.last += 1;
            fs::write(self.root.join("draft"), self.last.to_string()).unwrap();
            fs::rename(self.root.join("draft"), self.root.join("n")).unwrap();
            let client = &mut self.clients[self.last as usize % 2];
            let status =
                client.call("POST /v1/invalidate", &json!({"event": "written"})).map_or(0, |it| it.0);
            if status == 204 {
                self.acknowledged.store(self.last, SeqCst);
            }
            thread::sleep(Duration::from_millis(5));
            status == expected
        })
    }

    /// Whether both servers answer from Redis.
    fn is_shared(&mut self) -> bool {
        self.clients
            .iter_mut()
            .all(|client| client.call(ASSEMBLE, &json!({})).is_ok_and(|(_, it)| is_cached(&it)))
    }
}

fn start_redis(folder: &Path, port: u16) -> Process {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]).arg(folder);
    let mut redis = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    let log = BufReader::new(redis.0.stdout.as_mut().unwrap());
    assert!(
        log.lines().take(100).any(|line| line.unwrap().contains("Ready to accept")),
        "Redis did not start"
    );
    redis
}

fn tell_redis(port: u16, command: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(STEP_TIME))?;
    stream.write_all(format!("{command}\r\n").as_bytes())?;
    BufReader::new(stream).lines().next().unwrap_or(Ok(String::new()))
}

fn numbers(assembly: &Value) -> Vec<u64> {
    let text = assembly["messages"][0]["content"][0]["text"].as_str().unwrap();
    text.split(' ').map(|number| number.parse().unwrap()).collect()
}

fn is_cached(assembly: &Value) -> bool {
    assembly["sources"][0]["status"] == "cached"
}

fn eventually(mut is_so: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + STEP_TIME;
    while Instant::now() < deadline {
        if is_so() {
            return true;
        }
        thread::sleep(Duration::from_millis(5));
    }
    false
}

#[derive(Default)]
struct Tally {
    requests: u64,
    cached: u64,
    failed: u64,
    wrong: u64,
}

/// Keeps the servers busy while `disturb` runs. `is_right` gets each assembly, and `oldest` as it stood before
/// the request was sent.
fn under_load(
    servers: &[&Server],
    oldest: &AtomicU64,
    is_right: impl Fn(&Value, u64) -> bool + Sync,
    disturb: impl FnOnce(Instant),
) -> Tally {
    let (deadline, tally) = (Instant::now() + TOTAL_TIME, Mutex::new(Tally::default()));
    thread::scope(|scope| {
        // Dropped when `disturb` returns or panics.
        let is_running = Arc::new(());
        for server in servers.iter().cycle().take(CLIENTS) {
            let (mut client, running) = (Client::new(server), Arc::downgrade(&is_running));
            let (tally, is_right) = (&tally, &is_right);
            scope.spawn(move || {
                for _ in
                    (0..MOST_REQUESTS).take_while(|_| running.strong_count() > 0 && Instant::now() < deadline)
                {
                    let (oldest, answer) = (oldest.load(SeqCst), client.call(ASSEMBLE, &json!({})));
                    let mut tally = tally.lock().unwrap();
                    tally.requests += 1;
                    tally.cached += u64::from(answer.as_ref().is_ok_and(|(_, assembly)| is_cached(assembly)));
                    match answer {
                        Ok((200, assembly)) => tally.wrong += u64::from(!is_right(&assembly, oldest)),
                        Ok(_) => tally.failed += 1,
                        Err(_) => return tally.failed += 1,
                    }
                }
            });
        }
        disturb(deadline);
    });
    tally.into_inner().unwrap()
}

struct Process(Child);

impl Process {
    fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

struct Server {
    _process: Process,
    address: String,
}

impl Server {
    fn start(folder: &Path, args: &[&str]) -> Server {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promptplan"));
        command.arg("serve").args(args).args(["--listen", "127.0.0.1:0", "--log", "off"]).current_dir(folder);
        command
            .env_remove("PROMPTPLAN_TOKEN")
            .env_remove("PROMPTPLAN_CACHE")
            .env_remove("PROMPTPLAN_CACHE_NAMESPACE")
            .stderr(Stdio::piped());
        let (mut process, mut line) = (Process(command.spawn().unwrap()), String::new());
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").expect(&line).to_owned();
        Server { _process: process, address }
    }
}

/// One connection, kept alive.
struct Client(BufReader<TcpStream>);

impl Client {
    fn new(server: &Server) -> Client {
        let stream = TcpStream::connect(&server.address).unwrap();
        stream.set_read_timeout(Some(STEP_TIME)).unwrap();
        Client(BufReader::new(stream))
    }

    fn call(&mut self, request: &str, body: &Value) -> io::Result<(u16, Value)> {
        // The server closes a connection after a body that it does not read.
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let text =
            format!("{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        self.0.get_mut().write_all(text.as_bytes())?;
        let lines = self.0.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head: Vec<_> = lines.collect::<Result<_, _>>()?;
        let status = head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut answer = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut answer)?;
        Ok((status.ok_or(io::ErrorKind::UnexpectedEof)?, serde_json::from_slice(&answer).unwrap_or_default()))
    }
}
