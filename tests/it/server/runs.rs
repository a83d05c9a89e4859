//! Requests that share a run. Its lapse is tested beside the code, on a paused clock.

use serde_json::json;

use super::harness::Server;
use crate::reload::saying;

fn from_file(words: &str) -> String {
    "source n int { file \"n.json\" }\n".to_owned() + &saying(words)
}

#[test]
fn a_run_pins_the_plan_and_the_values() {
    let server = Server::new(&from_file("old {{ n }}"), &[]);
    let ask = |run: &str| {
        let answer = server.assemble(json!({"run": run}));
        format!("{}, {}", answer.text(), answer.headers["promptplan-run"])
    };
    server.project.write("n.json", "1");
    assert_eq!(ask("a"), "old 1, started");
    server.project.write("n.json", "2");
    server.project.write("main.kdl", from_file("new {{ n }}"));
    server.process.stderr.until("generation=2");
    assert_eq!([ask("b"), ask("a")], ["new 2, started", "old 1, continued"]);
}

#[cfg(feature = "http")]
#[test]
fn requests_that_arrive_at_once_share_one_run() {
    let upstream = super::harness::Upstream::new();
    let server = Server::new(&(upstream.source("") + &saying("{{ n }}")), &[]);
    let requests: Vec<_> = (0..20).map(|_| server.begin(json!({"run": "a"}))).collect();
    upstream.fetch().answer(200, "7");
    let answers: Vec<_> = requests.iter().map(super::harness::Answer::read).collect();
    assert!(answers.iter().all(|answer| answer.text() == "7"));
    assert_eq!(answers.iter().filter(|answer| answer.headers["promptplan-run"] == "started").count(), 1);
    assert!(upstream.connections.try_recv().is_err());
}

#[test]
fn a_run_has_one_time() {
    let server = Server::new(&saying("{{ now }}"), &[]);
    let at = |run: &str, now: Option<&str>| server.assemble(json!({"run": run, "now": now}));
    for now in [Some("2026-07-25T14:00:00Z"), Some("2026-07-25T16:00:00+02:00"), None] {
        assert_eq!(at("a", now).text(), "2026-07-25T14:00:00Z");
    }
    assert_eq!(at("b", None).status, 200);
    for run in ["a", "b"] {
        let expected = format!("409 run-conflict: run `{run}` started at another time; leave `now` out");
        assert_eq!(at(run, Some("2026-07-25T14:00:01Z")).error(), expected);
    }
}

#[test]
fn at_the_limit_a_new_run_is_refused_and_the_live_ones_stay() {
    let server = Server::new(&saying("hi"), &["--max-runs=2"]);
    let ask = |run: &str| server.assemble(json!({"run": run}));
    assert_eq!([ask("a").status, ask("b").status], [200; 2]);
    let refused = ask("c");
    assert!(
        refused.error().starts_with("429 too-many-runs: the server has reached `--max-runs 2`; end each run")
    );
    assert_eq!(refused.headers["retry-after"], "1");
    server.process.stderr.until("new runs are refused");
    assert_eq!(["a", "b"].map(|run| ask(run).headers["promptplan-run"].clone()), ["continued"; 2]);
    assert_eq!(server.assemble(json!({})).text(), "hi");
}

#[test]
fn a_run_whose_first_request_failed_starts_afresh() {
    let server = Server::new(&from_file("{{ n }}"), &["--max-runs=1", "--no-watch"]);
    assert_eq!(["a", "b"].map(|run| server.assemble(json!({"run": run})).status), [502; 2]);
    server.project.write("n.json", "1");
    assert_eq!(server.assemble(json!({"run": "a"})).text(), "1");
}

#[test]
fn a_caller_can_end_a_run() {
    let server = Server::new(&saying("hi"), &["--max-runs=1"]);
    let start = |run: &str| server.assemble(json!({"run": run})).headers["promptplan-run"].clone();
    let end = |run: &str| server.call(&format!("DELETE /v1/runs/{run}"), &[], "").status;
    assert_eq!([start("a/b c"), start("a/b c")], ["started", "continued"]);
    assert_eq!([end("a%2Fb%20c"), end("never-started")], [204; 2]);
    assert_eq!(start("next"), "started");
}

#[test]
fn runs_are_bounded_in_bytes_and_hold_an_equal_value_once() {
    let kdl =
        "source doc string trust=operator { file \"doc.txt\" }\n".to_owned() + &saying("{{ doc | length }}");
    let server = Server::new(&kdl, &["--run-bytes=1000000", "--no-watch"]);
    let status = |run: usize| server.assemble(json!({"run": run.to_string()})).status;
    let save = |version: usize| server.project.write("doc.txt", format!("{version:0200}").repeat(1_000));
    save(0);
    assert!((0..50).all(|run| status(run) == 200));

    let statuses = (50..56).inspect(|run| save(*run)).map(status).collect::<Vec<_>>();
    assert_eq!(statuses, [200, 200, 200, 200, 429, 429]);
    for run in 50..54 {
        server.call(&format!("DELETE /v1/runs/{run}"), &[], "");
    }
    assert_eq!([status(0), status(56)], [200; 2]);
}
