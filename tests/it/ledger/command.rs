//! `render --ledger`, `record` and `ledger`.

use super::*;
use crate::support::Ran;

fn run(project: &Project, line: &str) -> Ran {
    project.run(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn ok(project: &Project, line: &str) -> String {
    let ran = run(project, line);
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    ran.stdout
}

fn project() -> Project {
    moody(SONNET).with(
        "u.json",
        r#"{"usage": {"input_tokens": 5, "cache_creation_input_tokens": 1000, "output_tokens": 9}}"#,
    )
}

#[test]
fn usage_is_handed_back_and_the_report_is_printed() {
    let project = project();
    ok(&project, "render . p --ledger l.db --format anthropic --run job --trace-id t1");
    ok(&project, "record l.db --usage u.json");
    ok(&project, "render . p --ledger l.db --set mood=glum --run job --request second");
    let expected = "\
usage: 5 input tokens, 0 read from the cache, 1000 written to it, 9 output tokens
cost: $0.0026, and $0.0021 with no cache
miss (block): `mood` changed with `mood`
";
    assert_eq!(ok(&project, "record l.db --usage u.json --request second"), expected);

    let json: Value = serde_json::from_str(&ok(&project, "ledger l.db --format json")).unwrap();
    let started = format!("{}Z", &json["runs"][0]["at"].as_str().unwrap()[..19]);
    let expected = "\
2 requests in 1 run
usage: 10 input tokens, 0 read from the cache, 2000 written to it, 18 output tokens
cost: $0.0052, and $0.0042 with no cache

prompt  version       model              requests     cost  last used
p       VERSION  claude-sonnet-5-5         2  $0.0052  LAST

cause  misses  tokens     cost
block       1    1000  $0.0024
first       1       0  $0.0000

block  misses  tokens     cost  values
mood        1    1000  $0.0024  mood

run  requests  input  read  written     cost  no cache  started               trace
job         2     10     0     2000  $0.0052   $0.0042  STARTED  https://t.example/t1

miss in run     cost  prompt  why
job          $0.0024  p       `mood` changed with `mood`
";
    let report =
        ok(&project, "ledger l.db --format human --since 1h --trace-url https://t.example/{trace_id}");
    let [version, last] = ["version", "last_at"].map(|key| json["versions"][0][key].as_str().unwrap());
    let expected = expected.replace("VERSION", version).replace("LAST", &format!("{}Z", &last[..19]));
    assert_eq!(report, expected.replace("STARTED", &started));
    for filter in ["--run other", "--prompt other", "--since 2999-01-01T00:00:00Z"] {
        assert_eq!(ok(&project, &format!("ledger l.db {filter}")), "no recorded requests\n");
    }
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&project.join("l.db").metadata().unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn mistakes_are_told_and_lose_nothing() {
    let project = project().with("bad.json", "{}").with("empty.db", "");
    ok(&project, "render . p --ledger l.db --request a");
    for (line, status, error) in [
        ("ledger typo.db", 1, "error: cannot use the ledger `typo.db`: no such file or directory\n"),
        ("ledger empty.db", 1, "error: cannot use the ledger `empty.db`: it is empty\n"),
        ("record empty.db --usage u.json", 1, "error: cannot use the ledger `empty.db`: it is empty\n"),
        ("ledger main.kdl", 1, "error: cannot use the ledger `main.kdl`: it is not a promptplan ledger\n"),
        ("record l.db --usage u.json", 1, "error: no request without an id is waiting for its usage\n"),
        (
            "record l.db --usage bad.json --request a",
            1,
            "error: cannot read the usage: expected a provider's",
        ),
        (
            "record l.db --usage main.kdl --request a",
            1,
            "error: cannot read the usage in `main.kdl`: it is not JSON",
        ),
        ("render . p --request a", 2, "error: the following required arguments"),
        ("render . p --ledger-text", 2, "error: the following required arguments"),
        ("render . p --ledger l.db --watch", 2, "error: the argument"),
        ("ledger l.db --since lately", 2, "error: invalid value"),
    ] {
        let ran = run(&project, line);
        assert!(ran.status == status && ran.stderr.starts_with(error), "{line}: {ran:?}");
    }
    assert!(!project.join("typo.db").exists());
    assert_eq!(project.join("empty.db").metadata().unwrap().len(), 0);
    ok(&project, "record l.db --usage u.json --request a");
    let again = run(&project, "record l.db --usage u.json --request a");
    assert_eq!(again.stderr, "error: no request `a` is waiting for its usage\n");
}

#[test]
fn several_processes_make_and_share_one_file() {
    let project = &project();
    std::thread::scope(|scope| {
        for process in 0..4 {
            scope.spawn(move || {
                for request in 0..3 {
                    ok(project, &format!("render . p --ledger l.db --request {process}.{request}"));
                    ok(project, &format!("record l.db --usage u.json --request {process}.{request}"));
                }
            });
        }
    });
    assert!(ok(project, "ledger l.db").starts_with("12 requests in 12 runs\n"));
}
