//! The agents in `prompts/`.

#[cfg(feature = "http")]
mod social;
mod workspace;
mod world;

use crate::support::{Project, Ran};

fn run_on_all(args: &[&str]) -> Ran {
    let agents = ["prompts/coding-agent", "prompts/social-agent", "prompts/workspace-agent"];
    Ran::of(Project::new("").command(args).args(agents).current_dir(env!("CARGO_MANIFEST_DIR")))
}

#[test]
fn the_agents_compile_without_a_warning() {
    let ran = run_on_all(&["check", "--deny-warnings"]);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}

/// `UPDATE=1 cargo test` rewrites their snapshots.
#[test]
fn the_agents_pass_their_own_tests_and_show_every_block() {
    let update = std::env::var_os("UPDATE").map(|_| "--update");
    let ran = run_on_all(&["test", "--deny-unshown"].into_iter().chain(update).collect::<Vec<_>>());
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "{}", ran.stdout);
}

#[test]
fn the_coding_agent_reads_its_sample_repository() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/coding-agent");
    let fixture = std::fs::read_to_string(format!("{folder}/fixtures/sample.json")).unwrap();
    let data: serde_json::Value = serde_json::from_str(&fixture).unwrap();
    let assembly = promptplan::Engine::load(folder).unwrap().assemble_blocking("turn", data).unwrap();
    let system = assembly.messages[0].text();
    let places =
        ["make test", "checks its caller's session", "- migrate: Changes the database's schema. Use when: a"]
            .map(|text| system.find(text).unwrap());
    assert!(places.is_sorted() && !system.contains("release"), "{system}");
}
