//! What lasts through a reload, and what ends with the engine.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};

use serde_json::Value;

use super::{DEADLINE, Watched, saying};
use crate::support::{Project, text};

#[test]
fn a_run_keeps_its_plan() {
    let project = Project::new(&saying("one"));
    let watched = Watched::at(&project, "");
    let (run, before) = (watched.engine.run(), watched.engine.status());
    project.write("main.kdl", saying("two"));
    assert_ne!(watched.comes_to_say("two").plan, before.plan);
    let assembly = run.assemble_blocking("p", ()).unwrap();
    assert_eq!((text(&assembly).as_str(), assembly.plan), ("one", before.plan));
}

#[test]
fn only_a_changed_source_loses_its_cache() {
    let kdl = |before: &str, ttl: &str, words: &str| {
        let prompt = saying(&format!("{words} {{{{ kept }}}} {{{{ edited }}}}"));
        format!("{before}\nsource kept int ttl=\"1h\"\nsource edited int ttl=\"{ttl}\"\n{prompt}")
    };
    let counter = || {
        let calls = AtomicU32::new(1);
        move |_: Value| Ok::<_, Infallible>(calls.fetch_add(1, Ordering::SeqCst))
    };
    let project = Project::new(&kdl("", "1h", "one"));
    let watched = Watched::new(
        project.builder().blocking_source("kept", counter()).blocking_source("edited", counter()),
    );
    assert_eq!(super::says(&watched.engine), "one 1 1");
    project.write(
        "main.kdl",
        kdl("source added int { value \"1\" }\nprompt a { user text=\"{{ added }}\" }", "1h", "two"),
    );
    watched.comes_to_say("two 1 1");
    project.write("main.kdl", kdl("prompt a { user text=a }", "2h", "three"));
    watched.comes_to_say("three 1 2");
}

#[test]
fn an_edit_that_changes_no_plan_is_no_new_generation() {
    let project = Project::new(&saying("one"));
    let engine = project.builder().load().unwrap();
    project.write("main.kdl", format!("// A comment.\n{}", saying("one")));
    engine.reload().unwrap();
    assert_eq!(engine.status().generation, 1);
}

#[test]
fn a_listener_that_panics_does_not_end_the_watching() {
    let (project, (sender, generations)) = (Project::new(&saying("one")), channel());
    let builder = project.builder().watch(true).on_reload(move |status| {
        sender.send(status.generation).unwrap();
        panic!("a bug in the host");
    });
    let _engine = builder.load().unwrap();
    for (generation, words) in [(2, "two"), (3, "three")] {
        project.write("main.kdl", saying(words));
        assert_eq!(generations.recv_timeout(DEADLINE), Ok(generation));
    }
}

#[test]
fn the_thread_ends_with_the_engine() {
    thread_local!(static UNTIL_EXIT: RefCell<Option<Sender<()>>> = const { RefCell::new(None) });
    let (project, (sender, signs_of_life)) = (Project::new(&saying("one")), channel());
    let builder = project.builder().watch(true).on_reload(move |_| {
        UNTIL_EXIT.set(Some(sender.clone()));
        sender.send(()).unwrap();
    });
    let engine = builder.load().unwrap();
    project.write("main.kdl", saying("two"));
    assert_eq!(signs_of_life.recv_timeout(DEADLINE), Ok(()));
    drop(engine);
    assert_eq!(signs_of_life.recv_timeout(DEADLINE), Err(RecvTimeoutError::Disconnected));
}
