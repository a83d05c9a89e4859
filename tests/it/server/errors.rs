//! Every error is JSON, with a status that says whose fault it is.

use serde_json::json;

use super::harness::{ASSEMBLE, Answer, Server, serve};
use crate::reload::saying;
use crate::support::{Project, Running};

const MIB: usize = 1024 * 1024;

#[test]
fn a_malformed_body_is_a_bad_request() {
    let server = Server::new(&saying("hi"), &[]);
    let deep = format!(r#"{{"data": {{"a": {}"#, "[".repeat(100_000));
    let long_id = json!({"run": "r".repeat(257)}).to_string();
    for (body, message) in [
        (&b"{"[..], "the body is not JSON: EOF while parsing an object at line 1 column 1"),
        (b"{} {}", "the body is not JSON: trailing characters at line 1 column 4"),
        (b"{\xff}", "the body is not UTF-8"),
        (b"[null, null, null, null]", "the body must be a JSON object"),
        (br#"{"dta": {}}"#, "the body is not a valid request: unknown field `dta`, expected one of `data`"),
        (br#"{"data": []}"#, "`data` must be a JSON object"),
        (br#"{"now": "noon"}"#, "`now` must be a time with its offset, such as `2026-07-25T14:00:00Z`"),
        (br#"{"format": "antropic"}"#, "unknown format `antropic`; did you mean `anthropic`?"),
        (br#"{"run": ""}"#, "`run` must be from 1 to 256 bytes long"),
        (long_id.as_bytes(), "`run` must be from 1 to 256 bytes long"),
        (deep.as_bytes(), "the body nests deeper than the limit of 64"),
    ] {
        let error = server.call(&format!("POST {ASSEMBLE}"), &[], body).error();
        assert!(error.starts_with(&format!("400 bad-request: {message}")), "{error}");
    }
}

#[test]
fn unknown_routes_and_wrong_methods_are_json_too() {
    let server = Server::new(&saying("hi"), &[]);
    assert_eq!(server.get("/v2").error(), "404 not-found: unknown route `/v2`; `/openapi.json` lists them");
    let wrong = server.get(ASSEMBLE);
    assert_eq!(wrong.error(), "405 method-not-allowed: this route does not take `GET`");
    assert_eq!(wrong.headers["allow"], "POST");
    let undecodable = server.post("/v1/prompts/%ff/assemble", json!({}));
    assert_eq!(undecodable.error(), "400 bad-request: the prompt's name is not UTF-8");
}

#[test]
fn the_engines_errors_have_their_statuses() {
    let server = Server::new(
        r#"
        input xs list<int>
        source n int ttl="1h" { args xs; file "absent.json"; invalidate-on saved }
        prompt first { user text="{{ xs[0] }}" }
        prompt tight { budget bytes=4; user text="{{ xs | join(',') }}" }
        prompt fetching { user text="{{ n }}" }
        prompt counted { budget tokens=99 tokenizer=host; user text=hi }
        "#,
        &[],
    );
    let assemble = |name: &str, body| server.post(&format!("/v1/prompts/{name}/assemble"), body).error();
    let invalidate = |body| server.post("/v1/invalidate", body).error();
    for (error, start) in [
        (assemble("frist", json!({})), "404 not-found: unknown prompt `frist`; did you mean `first`?"),
        (assemble("first", json!({})), "422 data: input `xs` is missing: expected `list<int>`"),
        (assemble("first", json!({"data": {"xs": []}})), "422 render: "),
        (assemble("tight", json!({"data": {"xs": [1, 2, 3]}})), "422 budget: "),
        (assemble("first", json!({"data": {"xs": [1]}, "format": "anthropic"})), "422 target: "),
        (assemble("fetching", json!({"data": {"xs": []}})), "502 source: source `n` failed: "),
        (assemble("counted", json!({})), "500 internal: cannot count tokens with `host`"),
        (invalidate(json!({})), "400 bad-request: the body is not a valid request: missing field `event`"),
        (invalidate(json!({"event": "savd"})), "404 not-found: unknown event `savd`; did you mean `saved`?"),
        (invalidate(json!({"event": "saved", "args": {"xs": 1}})), "422 data: "),
    ] {
        assert!(error.starts_with(start), "{error}");
    }
}

#[cfg(feature = "redis")]
#[test]
fn without_its_shared_cache_it_assembles_and_cannot_invalidate() {
    let super::harness::Upstream { address, connections } = super::harness::Upstream::new();
    std::thread::spawn(move || connections.into_iter().for_each(drop));
    let kdl =
        "source n int ttl=forever { value \"1\"; invalidate-on saved }\n".to_owned() + &saying("{{ n }}");
    let server = Server::new(&kdl, &["--cache", &format!("redis://{address}"), "--cache-namespace=test"]);
    let answer = server.assemble(json!({}));
    assert_eq!(answer.text(), "1");
    assert!(answer.json()["warnings"][0].as_str().unwrap().contains("shared cache"));
    let error = server.post("/v1/invalidate", json!({"event": "saved"})).error();
    assert!(error.starts_with("503 cache: "), "{error}");
}

#[test]
fn a_body_over_the_limit_is_refused_whether_or_not_it_says_its_length() {
    let (server, request) = (Server::new(&saying("hi"), &[]), format!("POST {ASSEMBLE}"));
    let (expected, over) =
        ("413 too-large: the body is larger than the limit of 32 MiB", " ".repeat(32 * MIB + 1));
    assert_eq!(server.call(&request, &[], &over[1..]).text(), "hi");
    assert_eq!(server.call(&request, &[], &over).error(), expected);
    let head = format!("{request} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n");
    let chunked = server.open(format!("{head}{:x}\r\n{over}\r\n0\r\n\r\n", over.len()));
    assert_eq!(Answer::read(&chunked).error(), expected);
}

#[test]
fn it_does_not_start_on_a_broken_project_a_taken_port_or_a_wrong_flag() {
    let (status, told) = Running::start(&mut serve(&Project::new(&saying("{{ nobody }}")), &[])).finish();
    assert!(status == 1 && told.contains("`nobody`"), "{told}");

    let server = Server::new(&saying("hi"), &[]);
    let address = server.address.to_string();
    let mut again = server.project.command(&["serve", ".", "--listen", &address]);
    let expected = format!("error: cannot listen on `{address}`: address already in use\n");
    assert_eq!(Running::start(&mut again).finish(), (1, expected));

    let two_caches = ["--cache-bytes=1", "--cache-namespace=test", &format!("--cache=redis://{address}")];
    for flags in [
        &["--poll=0s"][..],
        &["--poll", "--no-watch"],
        &["--max-runs=0"],
        &["--token-file=absent"],
        &two_caches,
    ] {
        assert_eq!(Running::start(&mut serve(&server.project, flags)).finish().0, 2, "{flags:?}");
    }
}

#[test]
fn a_refusal_that_leaves_a_body_unread_says_that_the_connection_closes() {
    let server = Server::new(&saying("hi"), &[]);
    let connection = |request: &str, body: &str| server.call(request, &[], body).headers.remove("connection");
    assert_eq!(connection("POST /v1/nope", "{}").as_deref(), Some("close"));
    assert_eq!(connection("POST /healthz", "{}").as_deref(), Some("close"));
    assert_eq!(
        [connection("GET /v1/nope", ""), connection("POST /v1/prompts/nope/assemble", "{}")],
        [None, None]
    );
}
