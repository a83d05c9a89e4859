//! Processes that are killed in the middle of a write.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use promptplan::ConversationState;

use super::*;

/// How many kills must leave a write unfinished.
const KILLS: usize = 3;
const TRIES: usize = 300;

/// Kills it as soon as `is_writing`, and returns whether it died before it was done.
fn kill_when(mut command: Command, is_writing: impl Fn() -> bool) -> bool {
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && !is_writing() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal().is_some());
    !status.success()
}

/// Runs `attempt` until enough of its kills have hit.
fn until_killed(attempt: impl FnMut(&usize) -> bool) {
    assert_eq!((0..TRIES).filter(attempt).take(KILLS).count(), KILLS, "too few kills came during a write");
}

/// Large, so that writes take a while.
fn big_data(project: &Project, attempt: usize) {
    project.write("data.json", json!({"mood": format!("{attempt} ").repeat(100_000)}).to_string());
}

#[test]
fn a_state_file_is_the_old_one_or_the_new() {
    let project = moody(SONNET);
    let render = || project.command(&["render", ".", "p", "--data", "data.json", "--state", "s/c.json"]);
    big_data(&project, TRIES);
    assert!(render().output().unwrap().status.success());
    let (file, old) = (project.join("s/c.json"), std::fs::read(project.join("s/c.json")).unwrap());
    let files = || std::fs::read_dir(project.join("s")).unwrap().count();
    until_killed(|attempt| {
        big_data(&project, *attempt);
        project.write("s/c.json", &old);
        let before = files();
        // A write in place would show as a change of size.
        let is_killed = kill_when(render(), || files() > before || size(&file) != old.len() as u64);
        ConversationState::from_json(&std::fs::read_to_string(&file).unwrap()).unwrap();
        is_killed && files() > before && std::fs::read(&file).unwrap() == old
    });
    assert!(render().output().unwrap().status.success());
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

#[test]
fn a_ledger_has_a_request_whole_or_not_at_all() {
    let project = moody(SONNET).with("u.json", usage(5, 0, 1000).to_string());
    let (file, journal) = (project.join("l.db"), project.join("l.db-wal"));
    let record = || project.command(&["record", "l.db", "--usage", "u.json"]);
    let recorded = || project.builder().ledger(&file).load().unwrap().cache_report().unwrap().total.requests;
    until_killed(|attempt| {
        big_data(&project, *attempt);
        assert_eq!(
            project
                .run(&["render", ".", "p", "--data", "data.json", "--ledger", "l.db", "--ledger-text"])
                .status,
            0
        );
        // The write-ahead log has part of a transaction.
        let is_torn = kill_when(record(), || size(&journal) > 0) && size(&journal) > 0;
        let is_lost = recorded() == *attempt as u64;
        // The usage can be handed back again exactly if it was lost.
        assert_eq!(record().output().unwrap().status.success(), is_lost);
        assert_eq!(recorded(), *attempt as u64 + 1);
        is_torn && is_lost
    });
}

#[test]
fn a_ledger_that_was_being_made_can_be_used() {
    let project = moody(SONNET);
    until_killed(|attempt| {
        let name = format!("{attempt}.db");
        let (file, journal) = (project.join(&name), project.join(&format!("{name}-journal")));
        let is_killed =
            kill_when(project.command(&["render", ".", "p", "--ledger", &name]), || size(&file) > 0);
        let is_torn = is_killed && journal.exists();
        record(&project.builder().ledger(&file).load().unwrap(), json!({}), usage(5, 0, 1000));
        is_torn
    });
}
