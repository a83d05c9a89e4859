//! The time for ten times the blocks, the data and the history.

use crate::measure::{at_most, heading, micros, row};
use crate::race::{Entrant, race};
use crate::workload::{Chat, Workload, is_installed, tenfold};

const ROUNDS: usize = 31;

pub fn run() {
    if !is_installed() {
        return;
    }
    heading("time for ten times as much; ratio to the usual size");
    for (what, small, large) in tenfold() {
        // Nothing may be reused. A feed is new at each call, but most of a history is not.
        let entrant = |name, workload| match what {
            "history" => Entrant::cold(name, workload, Chat { messages: 2, ..Chat::USUAL }.data()),
            _ => Entrant::warm(name, workload),
        };
        let results = race(ROUNDS, vec![entrant("small", small), entrant("large", large)]);
        let ([small, large], ratio) =
            (["small", "large"].map(|name| micros(results.time(name))), results.ratio("large", "small"));
        row(&format!("{what}, from {small}"), &large, ratio);
        at_most(&format!("time for ten times the {what}"), ratio, 12.0);
    }
}
