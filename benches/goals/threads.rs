//! Two threads on one engine against one. A hand-written loop shares nothing, and so shows what the machine allows.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::measure::{at_least, heading, median, micros, repeats, row};
use crate::workload::{Feed, US, Workload, assemble, check, is_installed, messages};

const ROUNDS: usize = 21;
/// How long a thread should work in each round.
const SPAN: Duration = Duration::from_millis(30);
/// Bounds the data that is made beforehand for one thread.
const MOST_BLOCKS: usize = 12_500;

type Work<'a> = &'a (dyn Fn(&Value) + Sync);

pub fn run() {
    if is_installed() {
        heading("time for each call with two threads; their throughput against one's");
        compare("one block changed", &Feed::ONE_CHANGED);
        compare("all data new", &Feed::ALL_NEW);
    }
}

fn compare(case: &str, feed: &Feed) {
    let data = feed.data();
    let engine = feed.engine_with_sources(&data);
    check(US, &messages(&assemble(&engine, &feed.changing(&data))), &feed.by_hand(&data));
    let ours = |news: &Value| drop(black_box(assemble(&engine, news)));
    let by_hand = |news: &Value| {
        black_box(feed.by_hand(if feed.changed == feed.blocks { news } else { &data }));
    };
    let works: [Work; 2] = [&ours, &by_hand];

    let calls = works.map(|work| {
        let fitting = SPAN.div_duration_f64(per_call(1, 20, feed, work)) as usize;
        fitting.clamp(20, MOST_BLOCKS / feed.changed)
    });
    let mut times = works.map(|_| [Vec::new(), Vec::new()]);
    for _ in 0..repeats(ROUNDS) {
        for ((work, calls), [one, two]) in works.into_iter().zip(calls).zip(&mut times) {
            one.push(per_call(1, calls, feed, work));
            two.push(per_call(2, calls, feed, work));
        }
    }
    let [ours, by_hand] = times.map(|times| times.map(median));
    let report = |name, [one, two]: [Duration; 2]| {
        let gain = one.div_duration_f64(two);
        row(&format!("{case}, {name}, from {}", micros(one)), &micros(two), gain);
        gain
    };
    at_least(&format!("two threads against one, {case}"), report(US, ours), 1.7);
    report("a hand-written loop", by_hand);
}

/// The time from the first thread's start to the last one's end, for each call. Data is made and freed outside it.
fn per_call(threads: usize, calls: usize, feed: &Feed, work: Work) -> Duration {
    let barrier = Barrier::new(threads);
    let span = || {
        let batch: Vec<Value> = (0..calls).map(|_| feed.news().into()).collect();
        barrier.wait();
        let start = Instant::now();
        batch.iter().for_each(work);
        (start, Instant::now(), batch)
    };
    let spans: Vec<_> = thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(span)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (start, end) = (spans.iter().map(|it| it.0).min(), spans.iter().map(|it| it.1).max());
    (end.unwrap() - start.unwrap()) / (threads * calls) as u32
}
