use std::time::{Duration, Instant};

/// The median time of each piece of work. They take turns, so that a busy machine slows them alike.
pub fn medians<const N: usize>(rounds: usize, mut works: [&mut dyn FnMut(); N]) -> [Duration; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (work, times) in works.iter_mut().zip(&mut times) {
            let start = Instant::now();
            work();
            times.push(start.elapsed());
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    })
}

/// Prints one line of the report.
pub fn goal(what: &str, measured: &str, goal: &str, is_met: bool) {
    println!("  {what}: {measured} (goal: {goal}; {})", if is_met { "met" } else { "MISSED" });
}

/// A project in a temporary folder.
pub fn project(kdl: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.kdl"), kdl).unwrap();
    folder
}
