//! Times entrants in short turns, so that a busy machine slows them alike, and checks what they give.

use std::hint::black_box;
use std::time::{Duration, Instant};

use promptplan::Engine;
use serde_json::Value;

use crate::measure::{median, micros, repeats, row};
use crate::peer::Peer;
use crate::workload::{Change, Messages, Workload, assemble, check, messages};

/// How long the calls of one turn should take together.
const TURN: Duration = Duration::from_millis(10);
/// A turn's first call finds the processor's caches cold, and must not be the median.
const FEWEST_CALLS: usize = 3;
const MOST_CALLS: usize = 200;

type Timed = (Duration, Messages);

enum Player<'a> {
    Here(Box<dyn FnMut(&Value) -> Timed + 'a>),
    Apart(Peer),
}

pub struct Entrant<'a> {
    name: String,
    workload: &'a dyn Workload,
    player: Player<'a>,
    data: Value,
}

impl<'a> Entrant<'a> {
    /// `call` gets the data, and passes the part of its work that counts to [`timed`].
    pub fn new(name: &str, workload: &'a dyn Workload, call: impl FnMut(&Value) -> Timed + 'a) -> Self {
        Entrant { name: name.to_owned(), workload, player: Player::Here(Box::new(call)), data: Value::Null }
    }

    pub fn peer(workload: &'a dyn Workload, peer: Peer) -> Self {
        Entrant { name: peer.name.to_owned(), workload, player: Player::Apart(peer), data: Value::Null }
    }

    pub fn by_hand(workload: &'a dyn Workload) -> Self {
        Entrant::new("a hand-written loop", workload, |data| timed(|| workload.by_hand(data), Clone::clone))
    }

    /// Us, on one engine throughout.
    pub fn warm(name: &str, workload: &'a dyn Workload) -> Self {
        let engine = workload.engine();
        Entrant::new(name, workload, move |data| ours(&engine, data))
    }

    /// Us, on a new engine for each call. It has assembled `primer` and nothing else, so that what an engine sets up
    /// at its first use is no part of the time.
    pub fn cold(name: &str, workload: &'a dyn Workload, primer: Value) -> Self {
        Entrant::new(name, workload, move |data| {
            let engine = workload.engine();
            assemble(&engine, &primer);
            ours(&engine, data)
        })
    }

    /// Times a call after each change, and checks the last result.
    fn play(&mut self, changes: Vec<Change>) -> Vec<Duration> {
        let (mut times, mut last) = match &mut self.player {
            Player::Apart(peer) => peer.play(&changes),
            Player::Here(_) => Default::default(),
        };
        for change in changes {
            change.apply(&mut self.data);
            if let Player::Here(call) = &mut self.player {
                let time;
                (time, last) = call(&self.data);
                times.push(time);
            }
        }
        check(&self.name, &last, &self.workload.by_hand(&self.data));
        times
    }

    fn turn(&mut self, calls: usize) -> Vec<Duration> {
        self.play((0..calls).map(|call| self.workload.change(call)).collect())
    }

    /// Warms up, and returns how many calls fill a turn.
    fn prepare(&mut self) -> usize {
        self.play(vec![self.workload.start()]);
        let mut calls = FEWEST_CALLS;
        // The first calls are the slowest, so the estimate is repeated while it rises.
        loop {
            let fitting = (TURN.div_duration_f64(median(self.turn(calls))) as usize).min(MOST_CALLS);
            if fitting <= calls {
                return calls;
            }
            calls = fitting;
        }
    }
}

/// Times `work` and the freeing of its result, but not the reading of that.
pub fn timed<T>(work: impl FnOnce() -> T, read: impl FnOnce(&T) -> Messages) -> Timed {
    let start = Instant::now();
    let result = black_box(work());
    let working = start.elapsed();
    let messages = read(&result);
    let start = Instant::now();
    drop(result);
    (working + start.elapsed(), messages)
}

pub fn ours(engine: &Engine, data: &Value) -> Timed {
    timed(|| assemble(engine, data), messages)
}

/// Each entrant's median call.
pub struct Results(Vec<(String, Duration)>);

/// Every entrant's output is checked before any time counts, and again in each round.
pub fn race(rounds: usize, mut entrants: Vec<Entrant>) -> Results {
    let calls: Vec<_> = entrants.iter_mut().map(Entrant::prepare).collect();
    let mut times = vec![Vec::new(); entrants.len()];
    for _ in 0..repeats(rounds) {
        for ((entrant, calls), times) in entrants.iter_mut().zip(&calls).zip(&mut times) {
            times.extend(entrant.turn(*calls));
        }
    }
    Results(entrants.into_iter().map(|entrant| entrant.name).zip(times.into_iter().map(median)).collect())
}

impl Results {
    pub fn time(&self, name: &str) -> Duration {
        self.0.iter().find(|(it, _)| it == name).expect(name).1
    }

    pub fn ratio(&self, name: &str, other: &str) -> f64 {
        self.time(name).div_duration_f64(self.time(other))
    }

    pub fn print(&self, unit: &str) {
        for (name, time) in &self.0 {
            row(name, &micros(*time), self.ratio(name, unit));
        }
    }
}
