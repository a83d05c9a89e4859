//! Generated projects under random traffic, each compared with the same project without a cache.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use promptplan::{Assembly, Builder, Engine, SourceStatus};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::http::Server;
use crate::support::{Clock, DEADLINE, Project, text};

const ACCOUNTS: [&str; 3] = ["acme", "globex", "initech"];
const SESSIONS: usize = 3;
const SOURCES: usize = 5;

/// In these, `S` is the source's name, `R` an earlier source's, and `P` its policy.
const ROOTS: [&str; 5] = [
    r#"source S string trust=model P { args account="session.account"; invalidate-on changed }"#,
    r#"source S string trust=model P { args session; invalidate-on changed }"#,
    r#"source S string trust=model P { http "URL/{{ session.account }}"; invalidate-on changed }"#,
    r#"source S string trust=model P { http "URL/{{ today }}" { body "{{ session.account }}" }; invalidate-on changed }"#,
    r#"source S_each string trust=model P { each account in="[session.account]"; invalidate-on changed }
       source S string { value "S_each | values | join" }"#,
];
const READERS: [&str; 5] = [
    r#"source S string trust=model P { args text="R" }"#,
    r#"source S string trust=model P { http "URL/" { body "{{ R }}" } }"#,
    // Its question stays the same after a write, and it has no event of its own.
    r#"source S string trust=model P { args account="session.account" known="R != ''" }"#,
    r#"prompt S_prompt model=small { user text="{{ R }} {{ today }}" }
       source S string trust=model P { ask S_prompt }"#,
    r#"input S_text string trust=model; prompt S_prompt model=small { user text="{{ S_text }}" }
       source S string trust=model P { ask S_prompt S_text="R" }"#,
];
const POLICIES: [&str; 7] = [
    "",
    "ttl=forever",
    r#"version="session.revision""#,
    r#"version="session.revision" stale-for=forever"#,
    r#"ttl="20h" stale-for=forever retry-after="2s""#,
    r#"ttl="5s" stale-for="20h" refresh=background"#,
    r#"stale-for="1h""#,
];

/// The declarations of a project, with the policies left open.
fn shapes(random: &mut Rng) -> Vec<String> {
    let shape = |number: usize| {
        let choices = if number == 0 || random.u8(..3) == 0 { ROOTS } else { READERS };
        let shape = random.choice(choices).unwrap().replace("URL", "$");
        let earlier = format!("s{}", random.usize(..number.max(1)));
        shape.replace('S', &format!("s{number}")).replace('R', &earlier)
    };
    (0..SOURCES).map(shape).collect()
}

fn kdl(shapes: &[String], url: &str, mut policy: impl FnMut() -> &'static str) -> String {
    let sources = shapes
        .iter()
        .map(|shape| shape.replace('P', &format!("timeout=\"1h\" {}", policy())).replace('$', url));
    let prints: String = (0..SOURCES).map(|number| format!("{{{{ s{number} }}}} ")).collect();
    format!(
        r#"model small; input id int; type Session {{ account string; revision int }}
        source session Session trust=operator {{ args id }}
        {}
        prompt p {{ user text="{prints}" }}"#,
        Vec::from_iter(sources).join("\n")
    )
}

#[derive(Default)]
struct Database {
    writes: HashMap<&'static str, u32>,
    /// By session, its account.
    accounts: [usize; SESSIONS],
    is_down: bool,
}

/// What the sources read. The oracle's never fails or keeps anyone waiting.
#[derive(Clone)]
struct Backend {
    database: Arc<Mutex<Database>>,
    is_oracle: bool,
}

impl Backend {
    /// Repeats the question. A lone account's name gains the number of its writes, as in `acme@3;`.
    fn answer(&self, question: &[&str]) -> Result<String, &'static str> {
        let database = self.database.lock().unwrap();
        let stamped = |word: &&str| match ACCOUNTS.contains(word) {
            true => format!("{word}@{};", database.writes.get(word).unwrap_or(&0)),
            false => (*word).to_owned(),
        };
        let answer = format!("({})", question.iter().map(stamped).collect::<String>());
        if database.is_down && !self.is_oracle { Err("down") } else { Ok(answer) }
    }

    /// Lets a varying number of other steps pass between a read and its delivery.
    fn deliver(
        &self,
        question: &[&str],
        random: &Mutex<Rng>,
    ) -> impl Future<Output = Result<String, &'static str>> + use<> {
        let answer = self.answer(question);
        let delay = if self.is_oracle { 0 } else { random.lock().unwrap().u32(..60) };
        async move {
            for _ in 0..delay {
                tokio::task::yield_now().await;
            }
            answer
        }
    }

    fn server(&self) -> Server {
        let backend = self.clone();
        Server::start(move |seen| {
            match backend.answer(&[seen.line.rsplit('/').next().unwrap(), &seen.body]) {
                Ok(answer) => ("200 OK".to_owned(), answer),
                Err(down) => (format!("500 {down}"), String::new()),
            }
        })
    }

    fn serve(&self, mut builder: Builder, seed: u64) -> Builder {
        let random = Arc::new(Mutex::new(Rng::with_seed(seed)));
        for name in (0..SOURCES).flat_map(|number| [format!("s{number}"), format!("s{number}_each")]) {
            let (backend, random) = (self.clone(), random.clone());
            builder = builder.source(&name, move |args: Value| {
                let given = [&args["account"], &args["session"]["account"], &args["text"]];
                backend.deliver(&given.map(|word| word.as_str().unwrap_or_default()), &random)
            });
        }
        let (backend, database) = (self.clone(), self.database.clone());
        let session = move |args: Value| {
            let account = database.lock().unwrap().accounts[args["id"].as_u64().unwrap() as usize];
            std::future::ready(Ok::<_, &str>(json!({"account": ACCOUNTS[account], "revision": 1})))
        };
        builder
            .source("session", session)
            .model("small", move |asked| backend.deliver(&[&text(&asked)], &random))
    }
}

/// An answer without its write counts, and those counts.
fn taken_apart(answer: &str) -> (String, Vec<u32>) {
    let (mut rest, mut counts) = (String::new(), Vec::new());
    for (index, piece) in answer.split(['@', ';']).enumerate() {
        if index % 2 == 0 { rest.push_str(piece) } else { counts.push(piece.parse().unwrap()) }
    }
    (rest, counts)
}

struct World {
    seed: u64,
    random: Rng,
    shapes: Vec<String>,
    url: String,
    project: Project,
    clock: Clock,
    database: Arc<Mutex<Database>>,
    oracle: Engine,
    replicas: Vec<Engine>,
    /// Each with the oracle's answer as of its start.
    requests: Vec<(JoinHandle<Result<Assembly, promptplan::Error>>, String)>,
    /// How many values were served from the cache.
    hits: usize,
}

impl World {
    fn new(seed: u64, replicas: usize, cache: impl Fn(Builder) -> Builder) -> World {
        let (mut random, clock, database) = (Rng::with_seed(seed), Clock::default(), Arc::default());
        let shapes = shapes(&mut random);
        let [real, ideal] =
            [false, true].map(|is_oracle| Backend { database: Arc::clone(&database), is_oracle });
        let url = real.server().url;
        let project = Project::new(&kdl(&shapes, &url, || random.choice(POLICIES).unwrap()));
        let uncached = Project::new(&kdl(&shapes, &ideal.server().url, || ""));
        let oracle = ideal.serve(uncached.builder().clock(clock.reader()), seed).load().unwrap();
        let replica = |_| real.serve(cache(project.builder().clock(clock.reader())), seed).load().unwrap();
        let replicas = (0..replicas).map(replica).collect();
        World {
            seed,
            random,
            shapes,
            url,
            project,
            clock,
            database,
            oracle,
            replicas,
            requests: Vec::new(),
            hits: 0,
        }
    }

    async fn step(&mut self) {
        let engine = self.random.choice(&self.replicas).unwrap().clone();
        let (session, account) = (self.random.usize(..SESSIONS), self.random.usize(..ACCOUNTS.len()));
        match self.random.u32(..100) {
            0..60 => {
                let (run, data) = (engine.run(), json!({"id": session}));
                let expected = text(&self.oracle.assemble("p", &data).await.unwrap());
                self.requests.push((tokio::spawn(async move { run.assemble("p", data).await }), expected));
            }
            60..72 => {
                let account = ACCOUNTS[account];
                *self.database.lock().unwrap().writes.entry(account).or_default() += 1;
                let args = json!({"account": account, "session": {"account": account}});
                engine.invalidate("changed", args).await.unwrap();
            }
            72..80 => {
                // A request that overlapped the move could rightly answer for either account.
                self.check_answers().await;
                self.database.lock().unwrap().accounts[session] = account;
            }
            80..86 => {
                self.clock.advance(Duration::from_secs(self.random.choice([3, 8, 11 * 3_600]).unwrap()))
            }
            86..94 => self.database.lock().unwrap().is_down = self.random.u8(..4) == 0,
            94..97 => self.requests.last().into_iter().for_each(|(request, _)| request.abort()),
            _ => {
                self.project.write(
                    "main.kdl",
                    kdl(&self.shapes, &self.url, || self.random.choice(POLICIES).unwrap()),
                );
                engine.reload().unwrap();
            }
        }
        for _ in 0..self.random.u32(..30) {
            tokio::task::yield_now().await;
        }
    }

    async fn check_answers(&mut self) {
        let seed = self.seed;
        for (request, expected) in self.requests.drain(..) {
            let assembly = match tokio::time::timeout(DEADLINE, request).await.expect("a request hangs") {
                Ok(Ok(assembly)) => assembly,
                Ok(Err(error))
                    if ["down", "Internal Server Error"]
                        .iter()
                        .any(|end| error.to_string().ends_with(end)) =>
                {
                    continue;
                }
                Err(error) if error.is_cancelled() => continue,
                failed => panic!("seed {seed}: {failed:?}"),
            };
            let answer = text(&assembly);
            let [(rest, counts), (expected_rest, least)] = [&answer, &expected].map(|text| taken_apart(text));
            assert_eq!(rest, expected_rest, "seed {seed}: the answer is to another question");
            let is_new_enough = counts.iter().zip(&least).all(|(count, least)| count >= least);
            assert!(is_new_enough, "seed {seed}: {answer} is older than {expected}");
            self.hits +=
                assembly.sources.iter().filter(|source| source.status == SourceStatus::Cached).count();
        }
    }
}

/// Checks that no answer holds another account's value, another day's, or one from before an invalidation.
pub async fn explore(replicas: usize, cache: impl Fn(Builder, u64) -> Builder) {
    let seeds = std::env::var("ORACLE_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut hits = 0;
    for seed in 0..seeds {
        let mut world = World::new(seed, replicas, |builder| cache(builder, seed));
        for _ in 0..150 {
            world.step().await;
        }
        world.check_answers().await;
        hits += world.hits as u64;
    }
    assert!(hits > 30 * seeds, "only {hits} values came from the cache");
}

#[tokio::test]
async fn every_answer_is_one_that_the_project_gives_without_a_cache() {
    explore(1, |builder, _| builder).await;
}
