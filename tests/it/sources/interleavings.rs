//! Random interleavings of requests, writes, failures, reloads and cancellations.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use promptplan::{Builder, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::host::{DEADLINE, kdl};
use crate::support::{Clock, Project, text};

const TENANTS: usize = 3;

/// A tenant's row in the host's database, as of its latest write.
#[derive(Serialize, Deserialize)]
struct Row {
    tenant: usize,
    write: u32,
}

#[derive(Deserialize)]
struct Args {
    tenant: usize,
}

#[derive(Default)]
struct Database {
    writes: [u32; TENANTS],
    /// Reads that have been made and not yet delivered. Each waits to hear whether it succeeds.
    pending: Vec<oneshot::Sender<bool>>,
    is_prompt: bool,
}

fn project(variant: usize) -> String {
    let policy = [
        "ttl=forever",
        r#"ttl="5s" stale-for=forever retry-after="2s""#,
        r#"ttl="5s" stale-for="20s" refresh=background"#,
        "",
    ][variant];
    let declarations = format!(
        r#"type Row {{ tenant int; write int }}
        input tenant int; input own list<int>
        source row Row {policy} timeout="1h" {{ args tenant; invalidate-on changed }}
        source rows Row {policy} timeout="1h" {{ each tenant in="own"; invalidate-on changed }}
        source copy Row ttl=forever timeout="1h" {{ args row }}
        source versioned Row version="1" timeout="1h" {{ args row; invalidate-on changed }}"#
    );
    kdl(&declarations, "{{ [row, copy, versioned] | tojson }} {{ rows | tojson }}")
}

async fn deliver(database: Arc<Mutex<Database>>, row: Row) -> Result<Row, &'static str> {
    let (verdict, heard) = oneshot::channel();
    if !database.lock().unwrap().is_prompt {
        database.lock().unwrap().pending.push(verdict);
        heard.await.ok().filter(|succeeds| *succeeds).ok_or("down")?;
    }
    Ok(row)
}

struct World {
    seed: u64,
    random: fastrand::Rng,
    project: Project,
    clock: Clock,
    database: Arc<Mutex<Database>>,
    replicas: Vec<Engine>,
    /// Each gives whether it was answered.
    requests: Vec<JoinHandle<bool>>,
}

impl World {
    fn new(seed: u64, replicas: usize, cache: impl Fn(Builder) -> Builder) -> World {
        #[derive(Deserialize)]
        struct Copied {
            row: Row,
        }
        let (project, clock) = (Project::new(&project(seed as usize % 4)), Clock::default());
        let database = Arc::new(Mutex::new(Database::default()));
        let (for_reads, for_copies) = (database.clone(), database.clone());
        let read = move |Args { tenant }| {
            let write = for_reads.lock().unwrap().writes[tenant];
            deliver(for_reads.clone(), Row { tenant, write })
        };
        let copy = move |Copied { row }| deliver(for_copies.clone(), row);
        let replica = |_| {
            let builder = cache(project.builder().clock(clock.reader()));
            let builder = builder.source("row", read.clone()).source("rows", read.clone());
            builder.source("copy", copy.clone()).source("versioned", copy.clone()).load().unwrap()
        };
        let (replicas, random) = ((0..replicas).map(replica).collect(), fastrand::Rng::with_seed(seed));
        World { seed, random, project, clock, database, replicas, requests: Vec::new() }
    }

    fn request(&mut self, engine: Engine, tenant: usize) {
        let (seed, floor) = (self.seed, self.database.lock().unwrap().writes[tenant]);
        self.requests.push(tokio::spawn(async move {
            let assembly = match engine.assemble("p", json!({"tenant": tenant, "own": [tenant]})).await {
                Ok(assembly) => assembly,
                Err(error) if error.to_string().ends_with("failed: down") => return false,
                Err(error) => panic!("seed {seed}: {error}"),
            };
            let text = text(&assembly);
            let (list, map) = text.split_once(' ').unwrap();
            let mut rows: Vec<Row> = serde_json::from_str(list).unwrap();
            rows.extend(
                serde_json::from_str::<std::collections::HashMap<String, Row>>(map).unwrap().into_values(),
            );
            let is_sound =
                rows.len() == 4 && rows.iter().all(|row| row.tenant == tenant && row.write >= floor);
            assert!(is_sound, "seed {seed}: tenant {tenant} saw {text} after write {floor}");
            true
        }));
    }

    async fn step(&mut self) {
        let (engine, tenant) =
            (self.random.choice(&self.replicas).unwrap().clone(), self.random.usize(..TENANTS));
        match self.random.u32(..100) {
            0..28 => self.request(engine, tenant),
            28..80 => {
                let pending = &mut self.database.lock().unwrap().pending;
                pending.retain(|read| !read.is_closed());
                if !pending.is_empty() {
                    let _ = pending
                        .swap_remove(self.random.usize(..pending.len()))
                        .send(self.random.u32(..8) > 0);
                }
            }
            80..90 => {
                self.database.lock().unwrap().writes[tenant] += 1;
                engine.invalidate("changed", json!({"tenant": tenant})).await.unwrap();
            }
            90..96 => self.clock.advance(Duration::from_secs(self.random.u64(1..8))),
            96..99 => self.requests.last().into_iter().for_each(JoinHandle::abort),
            _ => {
                self.project.write("main.kdl", project(self.random.usize(..4)));
                engine.reload().unwrap();
            }
        }
        for _ in 0..self.random.u32(..12) {
            tokio::task::yield_now().await;
        }
    }

    /// Lets all finish, and counts the requests that were answered.
    async fn finish(self) -> usize {
        {
            let mut database = self.database.lock().unwrap();
            database.is_prompt = true;
            database.pending.drain(..).for_each(|read| read.send(true).unwrap_or(()));
        }
        let mut answered = 0;
        for request in self.requests {
            match tokio::time::timeout(DEADLINE, request).await.expect("a request hangs") {
                Ok(was_answered) => answered += usize::from(was_answered),
                Err(error) => assert!(error.is_cancelled(), "{error}"),
            }
        }
        answered
    }
}

/// Checks that no request sees a value from before an earlier write, or another tenant's.
pub async fn explore(seeds: u64, replicas: usize, cache: impl Fn(Builder, u64) -> Builder) {
    let mut answered = 0;
    for seed in 0..seeds {
        let mut world = World::new(seed, replicas, |builder| cache(builder, seed));
        for _ in 0..300 {
            world.step().await;
        }
        answered += world.finish().await;
    }
    assert!(answered as u64 > 20 * seeds, "only {answered} requests were answered");
}

#[tokio::test]
async fn no_request_sees_an_older_value_or_another_tenants() {
    explore(24, 1, |builder, _| builder).await;
}
