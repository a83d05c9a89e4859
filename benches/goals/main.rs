//! Measures the project's goals: `cargo bench`, or `cargo bench -- NAME` for one group.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::print_stdout
)]

mod cache;
mod compile;
mod exact;
mod growth;
mod guard;
mod load;
mod measure;
mod peer;
mod race;
mod render;
mod review;
mod sources;
mod threads;
mod tooling;
mod trim;
mod workload;

const GROUPS: &[(&str, fn())] = &[
    ("compile", compile::run),
    ("guard", guard::run),
    ("exact", exact::run),
    ("sources", sources::run),
    ("load", load::run),
    ("render", render::run),
    ("trim", trim::run),
    ("review", review::run),
    ("threads", threads::run),
    ("growth", growth::run),
    ("tooling", tooling::run),
    ("cache", cache::run),
];

fn main() {
    for (name, run) in GROUPS.iter().filter(|(name, _)| measure::is_wanted(name)) {
        println!("\n{name}");
        run();
    }
}
