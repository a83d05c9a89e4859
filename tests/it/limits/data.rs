//! What a caller gives: data, plans, states, usage, and messages to the servers.

use serde_json::{Value, json};

use super::MIB;
use super::capped::{WITH_DATA, assert_fails, assert_refused, capped, endless, with_sparse};
use crate::support::Project;

const TOO_MANY_ITEMS: &str = "more than the limit of 4000000 values and keys";

const TOO_DENSE: &str = "more than the limit of 18 times its size in memory";

fn taking(ty: &str) -> Project {
    Project::new(&format!("input v {ty}\nprompt p {{ user when=v text=x }}"))
}

fn zeros(count: usize) -> String {
    format!("{{\"v\":[{}0]}}", "0,".repeat(count - 1))
}

#[test]
#[ignore = "slow"]
fn a_large_file() {
    for (args, mebibytes) in [
        (&["render", ".", "p", "--data=large"][..], 128),
        (&["render", ".", "p", "--state=large"], 128),
        (&["record", "ledger.db", "--usage=large"], 128),
        (&["render", "large", "p"], 256),
        (&["explain", ".", "p", "--against=large"], 256),
        (&["map", ".", "--check=large"], 256),
    ] {
        for bytes in [mebibytes * MIB + 1, 64 * 1024 * MIB] {
            let project = with_sparse(taking("int?"), "large", bytes);
            assert_refused(&project, args, &format!("larger than the limit of {mebibytes} MiB"));
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_large_fixture_or_snapshot() {
    for (file, cause) in [("data.json", "limit of 8 MiB"), ("tests.snapshots/t.txt", "limit of 256 MiB")] {
        let project = taking("int?").with("tests.kdl", "test t prompt=p data=data.json { snapshot }");
        assert_refused(
            &with_sparse(project.with("data.json", "{}"), file, 256 * MIB + 1),
            &["test", "."],
            cause,
        );
    }
}

#[test]
fn endless_standard_input() {
    for args in [&["render", ".", "p", "--data=-"][..], &["record", "ledger.db", "--usage=-"]] {
        assert_fails(capped(&taking("int"), args).stdin(endless()), "larger than the limit of 128 MiB");
    }
}

#[test]
fn a_large_or_deep_value() {
    let large = json!({"v": "x".repeat(16 * MIB + 1)}).to_string();
    assert_refused(
        &taking("string").with("data.json", large),
        WITH_DATA,
        "the limit of 16 MiB for one value",
    );
    for depth in [66, 1_000_000] {
        let deep = format!("{{\"v\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
        assert_refused(&taking("json").with("data.json", deep), WITH_DATA, "deeper than the limit of 64");
    }
}

#[test]
fn many_small_values() {
    // The object, its key and the list count too.
    let project = taking("json?").with("data.json", zeros(4_000_000 - 1));
    assert_refused(&project, WITH_DATA, TOO_MANY_ITEMS);
    assert_refused(&project, &["render", ".", "p", "--state=data.json"], TOO_MANY_ITEMS);
    assert_refused(&project, &["record", "ledger.db", "--usage=data.json"], TOO_MANY_ITEMS);
}

#[test]
fn punctuation_in_a_string_is_no_value() {
    let data = json!({"v": format!("\\\"{}", ",".repeat(4_000_001))});
    assert_eq!(taking("string").with("data.json", data.to_string()).run(WITH_DATA).status, 0);
}

#[test]
#[ignore = "slow"]
fn small_values_that_would_fill_the_memory() {
    assert_refused(&taking("json").with("data.json", zeros(60 * MIB)), WITH_DATA, TOO_MANY_ITEMS);
    let fields: String = (0..1_000).map(|n| format!("f{n} int?\n")).collect();
    let wide = taking("list<Wide>").with("wide.kdl", format!("type Wide {{\n{fields}}}"));
    let data = json!({"v": vec![json!({}); 200_000]}).to_string();
    assert_refused(&wide.with("data.json", data), WITH_DATA, TOO_DENSE);
}

#[cfg(all(target_os = "linux", feature = "server"))]
#[test]
#[ignore = "slow"]
fn a_request_takes_at_most_twenty_times_its_size_in_memory() {
    use crate::server::harness::{ASSEMBLE, Server};

    let list = |item: &str| format!("[{}0]", format!("{item},").repeat(6_000_000 / (item.len() + 1)));
    for (template, data, status) in [
        ("{{ v is sequence }}", list(r#"{"a":0}"#), 200),
        ("{{ v | tojson }}", list(r#"{"id":12345,"name":"Ada","tags":["a","b"]}"#), 200),
        ("{{ v is sequence }}", list("[[0]]"), 422),
        ("{{ v | tojson }}", json!("</t>".repeat(1_500_000)).to_string(), 200),
    ] {
        let server =
            Server::new(&format!("input v json\nprompt p {{ user tag=t text=\"{template}\" }}"), &[]);
        let peak_bytes = || {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", server.process.child.id())).unwrap();
            let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
            1024 * kibibytes.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
        };
        server.assemble(json!({"data": {"v": 1}})).text();
        let (before, body) = (peak_bytes(), format!(r#"{{"data":{{"v":{data}}}}}"#));
        assert_eq!(server.call(&format!("POST {ASSEMBLE}"), &[], &body).status, status, "{data:.40}");
        let taken = peak_bytes() - before;
        assert!(taken <= 20 * body.len(), "{data:.40} took {} times its size", taken / body.len());
    }
}

#[test]
fn a_float_that_may_have_been_rounded_is_no_int() {
    let project = taking("int").with("data.json", r#"{"v": 9007199254740993.0}"#);
    assert_refused(&project, WITH_DATA, "a number that is not whole or is too large");
}

#[test]
fn many_open_calls() {
    let call = |n: usize| json!({"type": "call", "id": n.to_string(), "name": "t", "arguments": {}});
    let data = json!({"h": [{"role": "assistant", "content": Value::from_iter((0..1_025).map(call))}]});
    let project =
        Project::new("input h messages\nprompt p { history h }").with("data.json", data.to_string());
    assert_refused(&project, WITH_DATA, "at most 1024 calls");
}

#[test]
fn a_long_id_or_a_vast_count() {
    let project = taking("int?").with("usage.json", json!({"input_tokens": 1u64 << 32}).to_string());
    assert_refused(
        &project,
        &["record", "ledger.db", "--usage=usage.json"],
        "must be a whole number of tokens",
    );
    let run = format!("--run={}", "x".repeat(257));
    let ran =
        crate::support::Ran::of(&mut capped(&project, &["render", ".", "p", "--ledger=ledger.db", &run]));
    assert!(ran.status == 2 && ran.stderr.contains("from 1 to 256 bytes"), "{ran:?}");
}

#[cfg(feature = "server")]
#[test]
fn a_large_request_to_the_server() {
    use crate::server::harness::{ASSEMBLE, Answer, Server};

    let project = taking("json?");
    let server = Server::start(&mut capped(&project, &["serve", ".", "--listen=127.0.0.1:0"]), project);
    let vast = format!("POST {ASSEMBLE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n");
    let error = Answer::read(&server.open(vast)).error();
    assert_eq!(error, "413 too-large: the body is larger than the limit of 32 MiB");
    let error =
        server.call(&format!("POST {ASSEMBLE}"), &[], format!("{{\"data\":{}}}", zeros(4_000_000))).error();
    assert!(error.starts_with("413 too-large") && error.ends_with(TOO_MANY_ITEMS), "{error}");
    assert_eq!(server.assemble(json!({"data": {"v": 1}})).text(), "x");
}

#[cfg(feature = "lsp")]
#[test]
fn a_large_message_to_the_language_server() {
    let project = Project::new("").with("input", format!("Content-Length: {}\r\n\r\n", 64 * MIB + 1));
    let input = std::fs::File::options().read(true).write(true).open(project.join("input")).unwrap();
    input.set_len(65 * MIB as u64).unwrap();
    assert_fails(capped(&project, &["lsp"]).stdin(input), "the message is larger than the limit of 64 MiB");
}

#[test]
fn a_history_may_hold_many_rows_but_not_dense_json_in_a_string() {
    let project = Project::new("input h messages trust=user; prompt p { history h }");
    let call = |arguments: String| {
        let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}});
        json!({"h": [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "Done."},
        ]})
    };
    let rows = json!({"rows": vec![json!({"id": 1, "name": "bob", "ok": true}); 40_000]});
    project.assemble(call(rows.to_string())).unwrap();
    let dense = format!(r#"{{"x":[{}[1]]}}"#, "[1],".repeat(300_000));
    assert!(project.assemble(call(dense)).unwrap_err().to_string().contains("so many small values"));
}
