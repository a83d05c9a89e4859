//! Hosts, origins and tokens.

use super::harness::{ASSEMBLE, Answer, Server, serve};
use crate::reload::saying;
use crate::support::Project;

fn post(server: &Server, headers: &[&str]) -> Answer {
    server.call(&format!("POST {ASSEMBLE}"), headers, "")
}

#[test]
fn a_name_that_dns_could_rebind_must_be_allowed() {
    let server = Server::new(&saying("hi"), &["--allow-host", "Prompts.test"]);
    for host in ["localhost", "LOCALHOST.:80", "127.0.0.1", "[::1]:7878", "prompts.TEST:8443"] {
        assert_eq!(post(&server, &[&format!("Host: {host}")]).text(), "hi");
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", "other.test@localhost", ""] {
        let expected =
            format!("403 forbidden: the host `{host}` is not allowed; name it with `--allow-host`");
        assert_eq!(post(&server, &[&format!("Host: {host}")]).error(), expected);
    }
    let expected = "400 bad-request: the request must have one `Host` header";
    assert_eq!(post(&server, &["Host: localhost", "Host: other.test"]).error(), expected);
    assert_eq!(Answer::read(&server.open("GET /v1/status HTTP/1.0\r\n\r\n")).error(), expected);
}

#[test]
fn a_page_of_another_origin_is_turned_away() {
    let server = Server::new(&saying("hi"), &[]);
    for origin in ["https://other.test", "null", "http://localhost:3000", ""] {
        let answer = post(&server, &["Host: localhost:7878", &format!("Origin: {origin}")]);
        assert_eq!(answer.error(), "403 forbidden: a web page of another origin cannot call this server");
    }
    assert_eq!(post(&server, &["Host: localhost:7878", "Origin: http://localhost:7878"]).text(), "hi");
}

fn with_token(variable: &str, flags: &[&str]) -> Server {
    let project = Project::new(&saying("hi")).with("token", "from-file\n");
    Server::start(serve(&project, flags).env("PROMPTPLAN_TOKEN", variable), project)
}

#[test]
fn all_but_health_needs_the_token() {
    let server = with_token("sesame", &[]);
    for path in
        ["/v1/status", "/v1/prompts", "/v1/invalidate", ASSEMBLE, "/metrics", "/openapi.json", "/none"]
    {
        let answer = server.get(path);
        assert_eq!(
            answer.error(),
            "401 unauthorized: the request needs the header `Authorization: Bearer TOKEN`"
        );
        assert_eq!(answer.headers["www-authenticate"], "Bearer");
    }
    assert_eq!(server.get("/healthz").status, 200);
    for wrong in ["Bearer sesam", "Bearer sesame1", "Bearer SESAME", "Bearer ", "Basic sesame", "sesame"] {
        assert_eq!(post(&server, &[&format!("Authorization: {wrong}")]).status, 401);
    }
    assert_eq!(post(&server, &["Authorization: bearer sesame"]).text(), "hi");
}

#[test]
fn a_token_file_overrides_the_variable_and_an_empty_token_is_none() {
    let server = with_token("sesame", &["--token-file", "token"]);
    assert_eq!(post(&server, &["Authorization: Bearer from-file"]).text(), "hi");
    assert_eq!(post(&server, &["Authorization: Bearer sesame"]).status, 401);
    assert_eq!(post(&with_token("", &[]), &[]).text(), "hi");
}

#[test]
fn logs_hold_no_data_and_no_secret() {
    let kdl = "input id string\nsource s string { file \"notes/{{ id }}\" }\nprompt p { user tag=t text=\"{{ s }}\" }";
    let project = Project::new(kdl).with("notes/private-id", "private note");
    let server =
        Server::start(serve(&project, &["--log=trace"]).env("PROMPTPLAN_TOKEN", "private-token"), project);
    let call =
        |request: &str, body| server.call(request, &["Authorization: Bearer private-token"], body).status;
    let assemble = format!("POST {ASSEMBLE}?private");
    assert_eq!(call(&assemble, r#"{"run": "private-run", "data": {"id": "private-id", "private": 1}}"#), 200);
    assert_eq!(call(&assemble, r#"{"data": {"id": "private-and-absent"}}"#), 502);
    assert_eq!(call(&assemble, r#"{"private": 1}"#), 400);
    assert_eq!(call("POST /v1/prompts/private/assemble", ""), 404);
    assert_eq!(call("GET /v1/status", ""), 200);

    let log = server.process.stderr.until("/v1/status");
    for told in
        ["assemble{prompt=\"p\"", "source{name=\"s\"", "WARN a request failed", "status=502 code=\"source\""]
    {
        assert!(log.contains(told), "{told}\n{log}");
    }
    assert!(!log.contains("private"), "{log}");
}
