//! The time that `probe` and a failing `check` take on ten times the project.

use std::path::Path;
use std::process::Command;

use crate::measure::{at_most, medians, project};

const ROUNDS: usize = 3;

pub fn run() {
    tenfold("`probe` of ten times the tagged blocks", ("probe", 0), 10, tagged_blocks);
    tenfold("`probe` of ten times the prompts", ("probe", 0), 10, tagged_prompts);
    tenfold("`check` of ten times the unknown names", ("check", 1), 500, unknown_names);
}

fn tenfold(what: &str, (verb, status): (&str, i32), size: usize, kdl: fn(usize) -> String) {
    let [small, large] = [size, 10 * size].map(|size| project(&kdl(size)));
    let run = |project: &Path| {
        let output = Command::new(env!("CARGO_BIN_EXE_promptplan")).arg(verb).arg(project).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
    };
    let [small, large] = medians(ROUNDS, [&mut || run(small.path()), &mut || run(large.path())]);
    at_most(&format!("{what}, from {small:.2?} to {large:.2?}"), large.div_duration_f64(small), 12.0);
}

fn tagged_blocks(count: usize) -> String {
    let block = |n| format!("input i{n} string\nblock b{n} tag=t{n} text=\"{{{{ i{n} }}}}\"\n");
    let names: String = (0..count).map(|n| format!(" b{n}")).collect();
    format!("{}prompt p {{ user {{ use{names} }} }}", (0..count).map(block).collect::<String>())
}

fn tagged_prompts(count: usize) -> String {
    let prompt = |n| format!("input i{n} string\nprompt p{n} {{ user tag=t{n} text=\"{{{{ i{n} }}}}\" }}\n");
    (0..count).map(prompt).collect()
}

fn unknown_names(count: usize) -> String {
    (0..count).map(|n| format!("input in{n} int\nblock b{n} text=\"{{{{ nope{n} }}}}\"\n")).collect()
}
