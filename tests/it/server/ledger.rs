//! Usage, the report and a conversation's state, over HTTP.

use serde_json::{Value, json};

use super::harness::{ASSEMBLE, Server};

const PROJECT: &str = r#"
    model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=9
    input mood string trust=operator default=calm
    input h messages trust=user default="[{\"role\": \"user\", \"content\": \"Hi.\"}]"
    block mood text="You are {{ mood }}."
    prompt p model=m { system { use mood; cache "5m" }; history h }"#;
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn usage(request: &str) -> Value {
    json!({"request": request, "usage": {"input_tokens": 5, "cache_creation_input_tokens": 1000}})
}

#[test]
fn usage_comes_back_by_id_and_the_report_has_runs_links_and_blocks() {
    let server = Server::new(PROJECT, &["--trace-url", "https://t.example/{trace_id}"]);
    let (parent, body) =
        (format!("traceparent: 00-{TRACE}-00f067aa0ba902b7-01"), json!({"request": "a", "run": "r 1"}));
    server.call(&format!("POST {ASSEMBLE}"), &[&parent], body.to_string());
    assert_eq!(server.post("/v1/usage", usage("a")).json()["cost"], 0.00251);
    server.assemble(
        json!({"request": "b", "format": "anthropic", "data": {"mood": "glum"}, "trace_id": "own"}),
    );
    assert_eq!(server.post("/v1/usage", usage("b")).json()["miss"]["block"], "mood");

    let report = server.get("/v1/cache").json();
    assert_eq!(report["total"]["cost"], 0.00502);
    let block = json!({"block": "mood", "prompts": ["p"], "values": ["mood"], "misses": 1, "tokens": 1000, "cost": 0.0024});
    assert_eq!(report["blocks"], json!([block]));
    assert_eq!(report["runs"][0]["trace_url"], "https://t.example/own");
    assert_eq!(report["runs"][1]["trace_url"], format!("https://t.example/{TRACE}"));
    assert_eq!(server.get("/v1/cache?run=r+%31&since=1h").json()["total"]["requests"], 1);
    let short = server.get("/v1/cache?runs=1").json();
    assert_eq!((short["runs"].as_array().unwrap().len(), &short["run_count"]), (1, &json!(2)));
}

#[test]
fn a_traceparent_that_is_not_valid_is_ignored() {
    let server = Server::new(PROJECT, &[]);
    for (parent, is_kept) in [
        (format!("01-{TRACE}-00f067aa0ba902b7-01-more"), true),
        (format!("00-{TRACE}-00f067aa0ba902b7-01-more"), false),
        (format!("ff-{TRACE}-00f067aa0ba902b7-01"), false),
        (format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32)), false),
        (format!("00-{}-00f067aa0ba902b7-01", TRACE.to_uppercase()), false),
        (TRACE.to_owned(), false),
    ] {
        server.call(&format!("POST {ASSEMBLE}"), &[&format!("traceparent: {parent}")], r#"{"request": "a"}"#);
        assert_eq!(
            server.post("/v1/usage", usage("a")).json()["trace_id"],
            json!(is_kept.then_some(TRACE)),
            "{parent}"
        );
    }
}

#[test]
fn mistakes_are_refused_and_usage_counts_once() {
    let server = Server::new(PROJECT, &[]);
    server.assemble(json!({"request": "a"}));
    assert!(
        server
            .post("/v1/usage", json!({"request": "a", "usage": {}}))
            .error()
            .starts_with("422 data: cannot read the usage")
    );
    assert_eq!(server.post("/v1/usage", usage("a")).status, 200);
    assert_eq!(
        server.post("/v1/usage", usage("a")).error(),
        "404 not-found: no request `a` is waiting for its usage"
    );
    assert_eq!(
        server.assemble(json!({"request": ""})).error(),
        "400 bad-request: `request` must be from 1 to 256 bytes long"
    );
    assert_eq!(
        server.get("/v1/cache?sinse=1h").error(),
        "400 bad-request: unknown parameter `sinse`; did you mean `since`?"
    );
    assert_eq!(
        server.get("/v1/cache?runs=-1").error(),
        "400 bad-request: `runs` cannot be `-1`; write a whole number"
    );
}

#[cfg(feature = "sqlite")]
#[test]
fn usage_may_come_to_another_process_and_a_ledger_that_fails_does_not_fail_an_assembly() {
    let server = Server::new(PROJECT, &["--ledger", "l.db"]);
    server.assemble(json!({"request": "a"}));
    server.project.write("u.json", usage("a").to_string());
    assert_eq!(server.project.run(&["record", "l.db", "--request", "a", "--usage", "u.json"]).status, 0);
    assert_eq!(server.get("/v1/cache").json()["total"]["requests"], 1);

    server.project.write("l.db", [b'x'; 9000]);
    let warnings = server.assemble(json!({"request": "b"})).json()["warnings"].to_string();
    assert!(warnings.contains("the request cannot be recorded"), "{warnings}");
    assert!(
        server
            .get("/v1/cache")
            .error()
            .starts_with("503 ledger: cannot use the ledger `l.db`: it is damaged")
    );
}

#[test]
fn a_state_goes_in_and_out_in_every_format() {
    let server = Server::new(&PROJECT.replace("api=anthropic", ""), &[]);
    let turns = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Hi."}));
    for format in ["json", "anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"] {
        let first = server.assemble(json!({"format": format, "state": {}})).json();
        let data = json!({"mood": "glum", "h": turns});
        let second = server.assemble(json!({"format": format, "state": first["state"], "data": data})).json();
        assert_eq!(
            [&first["prefix"]["status"], &second["prefix"]["status"]],
            ["started", "extended"],
            "{format}"
        );
        let sent = second[if format == "json" { "messages" } else { "body" }].to_string();
        assert!(sent.contains("You are calm.") && sent.contains("You are glum."), "{sent}");
    }
    let wrapped = server.assemble(json!({"format": "anthropic", "state": {}})).json();
    assert!(wrapped["headers"]["anthropic-version"].is_string());
    let newer = server.assemble(json!({"state": {"format": 99}})).error();
    assert!(
        newer.starts_with("422 data: cannot use `state`: the conversation state has format 99"),
        "{newer}"
    );
}

#[cfg(feature = "sqlite")]
#[test]
fn a_reader_of_the_file_delays_no_request() {
    let server = Server::new(PROJECT, &["--ledger=l.db"]);
    let request = |id: &str| {
        assert_eq!(server.assemble(json!({"request": id})).json()["warnings"], json!([]));
        assert_eq!(server.post("/v1/usage", usage(id)).status, 200);
    };
    request("a");
    request("b");
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
    let reader = rusqlite::Connection::open_with_flags(server.project.join("l.db"), flags).unwrap();
    let mut select = reader.prepare("SELECT entry FROM entries").unwrap();
    let mut unfinished = select.query([]).unwrap();
    unfinished.next().unwrap();
    request("c");
    assert_eq!(server.get("/v1/cache").json()["total"]["requests"], 3);
}
