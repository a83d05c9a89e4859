//! The groups that count the heap: `cargo bench -- memory` for ten times the blocks, the data and the history,
//! `cargo bench -- long-task` and `cargo bench -- skills`.

// It shares the modules of `main.rs`, and needs only part of them.
#![allow(dead_code, clippy::unwrap_used, clippy::indexing_slicing, clippy::print_stdout)]

mod long_task;
mod measure;
mod skills;
mod workload;

use peak_alloc::PeakAlloc;

use measure::{at_most, heading, is_wanted, row};
use workload::{US, Workload, assemble, check, is_installed, messages, tenfold};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

fn main() {
    if is_wanted("long-task") {
        println!("\nlong-task");
        long_task::run();
    }
    if is_wanted("skills") {
        println!("\nskills");
        skills::run();
    }
    if !is_wanted("memory") {
        return;
    }
    println!("\nmemory");
    if !is_installed() {
        return;
    }
    heading("peak heap for ten times as much; ratio to the usual size");
    for (what, small, large) in tenfold() {
        // What a process sets up once, such as the tokenizer, would flatter the ratio.
        first_call(small);
        if what == "blocks" {
            report("blocks, loading", [small, large].map(|workload| peak(|| workload.engine()).0));
        }
        report(what, [small, large].map(first_call));
    }
}

/// How far the heap rose during `work`, in bytes.
fn peak<T>(work: impl FnOnce() -> T) -> (usize, T) {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    let result = work();
    (HEAP.peak_usage() - before, result)
}

/// Counts the result and what the engine keeps, but not the caller's data.
fn first_call(workload: &dyn Workload) -> usize {
    let (engine, data) = (workload.engine(), workload.data());
    let (bytes, assembly) = peak(|| assemble(&engine, &data));
    check(US, &messages(&assembly), &workload.by_hand(&data));
    bytes
}

fn report(name: &str, bytes: [usize; 2]) {
    let [small, large] = bytes.map(|bytes| bytes as f64 / 1024.0);
    row(&format!("{name}, from {small:.0} KiB"), &format!("{large:.0} KiB"), large / small);
    at_most(&format!("memory for ten times the {name}"), large / small, 12.0);
}
