//! The ledger in SQLite, and retention in either place.

use std::time::Duration;

use promptplan::{Builder, ErrorKind};
use rusqlite::Connection;

use super::*;
use crate::support::Clock;

fn on_file(project: &Project) -> Builder {
    project.builder().ledger(project.join("books/a ?#%.db"))
}

fn listing(project: &Project) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = std::fs::read_dir(project.join("books")).unwrap().map(|entry| entry.unwrap().path());
    // Even a reader makes an empty log, and writes to its index. Neither holds data.
    let paths = paths.filter(|path| !path.to_string_lossy().ends_with("-shm"));
    let mut files: Vec<_> = paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect();
    files.retain(|(path, bytes)| !(bytes.is_empty() && path.to_string_lossy().ends_with("-wal")));
    files.sort();
    files
}

#[test]
fn a_cause_is_found_across_a_restart_and_text_is_kept_only_on_request() {
    let project = moody(SONNET);
    let has = |word: &str| String::from_utf8_lossy(&listing(&project)[0].1).contains(word);
    record(&on_file(&project).load().unwrap(), json!({"mood": "secretive"}), usage(5, 0, 1000));
    let entry = record(&on_file(&project).load().unwrap(), json!({}), usage(5, 0, 1000));
    assert_eq!(why(&entry), "block: `mood` changed with `mood`");
    assert_eq!(on_file(&project).load().unwrap().cache_report().unwrap().runs[0].requests, [entry]);
    assert!(!has("secretive") && !has("word word"));

    record(
        &on_file(&project).ledger_text(true).load().unwrap(),
        json!({"mood": "secretive"}),
        usage(5, 1000, 0),
    );
    assert!(has("secretive"));
    record(&on_file(&project).ledger_max_requests(1).load().unwrap(), json!({}), usage(5, 1000, 0));
    assert!(!has("secretive"));
}

#[test]
fn retention_is_bounded_by_number_and_by_age() {
    let (project, clock) = (moody(SONNET), Clock::default());
    for builder in [project.builder(), on_file(&project)] {
        let builder =
            builder.clock(clock.reader()).ledger_max_requests(3).ledger_max_age(Duration::from_secs(60));
        let engine = builder.load().unwrap();
        (1..=5).for_each(|input| {
            drop(record(&engine, json!({"mood": input.to_string()}), usage(input, 0, 1000)))
        });
        assert_eq!(engine.cache_report().unwrap().total.usage.input, 3 + 4 + 5);
        clock.advance(Duration::from_secs(61));
        record(&engine, json!({}), usage(6, 0, 1000));
        assert_eq!(engine.cache_report().unwrap().total.usage.input, 6);
    }
}

#[test]
fn a_file_remembers_its_retention_and_stops_growing() {
    let project = moody(SONNET);
    on_file(&project).ledger_max_requests(2).load().unwrap();
    let engine = on_file(&project).load().unwrap();
    let size_after = |moods: std::ops::Range<u32>| {
        moods.for_each(|mood| drop(record(&engine, json!({"mood": mood.to_string()}), usage(5, 0, 1000))));
        listing(&project)[0].1.len()
    };
    assert_eq!(size_after(10..20), size_after(20..50));
    assert_eq!(engine.cache_report().unwrap().total.requests, 2);
}

#[test]
fn a_newer_foreign_or_damaged_file_is_refused_and_left_as_it_is() {
    let project = moody(SONNET);
    record(&on_file(&project).load().unwrap(), json!({}), usage(5, 0, 1000));
    let (path, good) = listing(&project).remove(0);
    let refused = |cause: &str| {
        let (before, error) =
            (listing(&project), on_file(&project).ledger_max_requests(5).load().unwrap_err());
        assert!(error.kind() == ErrorKind::Ledger && error.to_string().contains(cause), "{error}");
        assert!(listing(&project) == before, "{cause}");
    };
    let mut scrambled = good.clone();
    scrambled[4096..].fill(0x55);
    for (bytes, cause) in [
        (&b"x"[..], "it is not a promptplan ledger"),
        (&[b'x'; 5000], "it is not a promptplan ledger"),
        (&good[..good.len() / 2], "it is damaged"),
        (&scrambled, "it is damaged"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        refused(cause);
    }
    for (start, sql, cause) in [
        (&good[..], "PRAGMA user_version = 2", "it has version 2, and this promptplan reads version 1"),
        (&good, "DROP TABLE keys", "it is damaged"),
        (&[], "CREATE TABLE theirs (x)", "it is not a promptplan ledger"),
        (&[], "PRAGMA journal_mode = wal; CREATE TABLE theirs (x)", "it is not a promptplan ledger"),
    ] {
        std::fs::write(&path, start).unwrap();
        let theirs = Connection::open(&path).unwrap();
        theirs.execute_batch(sql).unwrap();
        refused(cause);
    }
}

#[test]
fn a_file_that_a_newer_release_takes_over_is_no_longer_written() {
    let project = moody(SONNET);
    let engine = on_file(&project).load().unwrap();
    Connection::open(&listing(&project)[0].0).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    let before = listing(&project);
    let error = engine.record(&engine.assemble_blocking("p", ()).unwrap(), usage(5, 0, 0)).unwrap_err();
    assert!(error.to_string().contains("it has version 2"), "{error}");
    assert!(listing(&project) == before);
}
