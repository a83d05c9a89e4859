//! A long history cut to its newest tokens, beside langchain-core's `trim_messages`.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_executor::block_on;
use promptplan::{Assembly, Engine, Message};
use serde_json::{Value, json};

use crate::measure::{goal, project};

const PYTHON: &str = "target/peers/venv/bin/python";
const ROUNDS: usize = 31;
/// Our calls in each round. They take about as long together as the peer's one, and so meet the same noise.
const CALLS: u32 = 50;

pub fn run() {
    if !Path::new(PYTHON).exists() {
        return println!("  skipped: `benches/peers/run` installs the peer");
    }
    let ranks = ranks();
    let mut command = Command::new(PYTHON);
    command.arg("benches/peers/trim.py").arg(ranks.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut peer = command.spawn().unwrap();
    let (mut input, mut lines) =
        (peer.stdin.take().unwrap(), BufReader::new(peer.stdout.take().unwrap()).lines());
    let mut read = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    let workload = read();

    let folder = project(&format!(
        "input history messages trust=user
         prompt p {{ budget tokens={} tokenizer=o200k_base; system text={}; history history priority=1 }}",
        workload["budget"], workload["system"]
    ));
    let (engine, data) = (Engine::load(folder.path()).unwrap(), json!({"history": workload["history"]}));
    let borrowed = || block_on(engine.run().assemble_borrowed("p", &data)).unwrap();
    let copied = || engine.assemble_blocking("p", &data).unwrap();
    let kept: Vec<_> = borrowed().messages.iter().map(Message::text).collect();
    assert_eq!(borrowed().messages, copied().messages);

    let rounds = (0..ROUNDS).map(|_| {
        writeln!(input).unwrap();
        let theirs = read();
        assert_eq!(theirs["kept"], json!(kept), "the peer keeps other messages");
        [Duration::from_secs_f64(theirs["seconds"].as_f64().unwrap()), mean(borrowed), mean(copied)]
    });
    report(&workload, kept.len(), &rounds.collect::<Vec<_>>());
    drop(input);
    assert!(peer.wait().unwrap().success());
}

fn mean(call: impl Fn() -> Assembly) -> Duration {
    let start = Instant::now();
    (0..CALLS).for_each(|_| drop(black_box(call())));
    start.elapsed() / CALLS
}

fn report(workload: &Value, kept: usize, rounds: &[[Duration; 3]]) {
    let [peer, borrowed, copied] = [0, 1, 2].map(|column| {
        let mut times: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        times.sort();
        times[times.len() / 2]
    });
    println!(
        "  of {} tokens, both keep the same {kept} messages; the peer takes {peer:.1?}",
        workload["tokens"]
    );
    for (what, ours) in [("`assemble_borrowed`", borrowed), ("`assemble`, which copies its data", copied)] {
        let ratio = peer.div_duration_f64(ours);
        goal(what, &format!("{ours:.1?}, {ratio:.0} times as fast"), "50 times", ratio >= 50.0);
    }
}

/// The o200k vocabulary, so that the peer need not download it.
fn ranks() -> tempfile::NamedTempFile {
    let (bpe, mut file) = (&bpe_openai::o200k_base().bpe, tempfile::NamedTempFile::new().unwrap());
    let lines = (0..bpe.num_tokens() as u32).map(|id| BASE64_STANDARD.encode(bpe.token_bytes(id)) + "\n");
    file.write_all(lines.collect::<String>().as_bytes()).unwrap();
    file
}
