//! Slow clients, slow work and stopping.

use std::io::{ErrorKind, Read, Write};

use serde_json::json;

use super::harness::{ASSEMBLE, Answer, Server, Upstream, rest, serve};
use crate::reload::saying;
use crate::support::{DEADLINE, Project};

fn fetching(flags: &[&str]) -> (Server, Upstream) {
    let upstream = Upstream::new();
    (Server::new(&(upstream.source("") + &saying("{{ n }}")), flags), upstream)
}

#[test]
fn a_client_that_keeps_the_server_waiting_is_dropped_and_one_that_waits_for_it_is_not() {
    let (server, upstream) = fetching(&["--client-timeout=700ms"]);
    let (patient, fetch) = (server.begin(json!({})), upstream.fetch());
    let (mute, half_head) = (server.open(""), server.open("GET /healthz HTTP/1.1\r\nHo"));
    let half_body =
        server.open(format!("POST {ASSEMBLE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{"));
    let idle = server.send("GET /healthz", &[], "");

    assert_eq!([rest(&mute), rest(&half_head)], ["", ""]);
    assert_eq!(Answer::read(&half_body).error(), "408 timeout: the body did not arrive in time");
    assert!(rest(&idle).ends_with(r#"{"status":"ok"}"#));
    fetch.answer(200, "7");
    assert_eq!(Answer::read(&patient).text(), "7");
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let server = Server::new(&saying("hi"), &["--client-timeout=300ms"]);
    let mut deaf = server.open("");
    deaf.set_write_timeout(Some(DEADLINE)).unwrap();
    let requests = "GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1_000);
    let end = (0..10_000).find_map(|_| deaf.write_all(requests.as_bytes()).err()).unwrap();
    assert!(matches!(end.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{end}");
}

#[test]
fn a_caller_that_hangs_up_cancels_its_fetch() {
    let (server, upstream) = fetching(&[]);
    let (request, fetch) = (server.begin(json!({})), upstream.fetch());
    drop(request);
    assert_eq!(rest(&fetch.0), "");
}

#[test]
fn health_is_answered_while_every_worker_is_busy() {
    let upstream = Upstream::new();
    let loops =
        "{{ n }}{% for a in xs %}{% for b in xs %}{% for c in xs %}{% endfor %}{% endfor %}{% endfor %}";
    let project = Project::new(&format!("input xs list<int>\n{}{}", upstream.source(""), saying(loops)));
    let server = Server::start(serve(&project, &[]).env("TOKIO_WORKER_THREADS", "1"), project);
    let mut heavy = server.begin(json!({"data": {"xs": vec![0; 1_000]}}));
    upstream.fetch().answer(200, "7");
    assert_eq!([(); 10].map(|()| server.get("/healthz").status), [200; 10]);
    heavy.set_nonblocking(true).unwrap();
    assert_eq!(heavy.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[cfg(unix)]
mod stopping {
    use rustix::process::Signal;

    use super::*;

    #[test]
    fn requests_under_way_finish_and_idle_connections_do_not_hold_it_up() {
        for signal in [Signal::TERM, Signal::INT] {
            let (mut server, upstream) = fetching(&["--stop-timeout=1h"]);
            let (mute, idle) = (server.open(""), server.send("GET /healthz", &[], ""));
            assert_eq!(Answer::read(&idle).status, 200);
            let (request, fetch) = (server.begin(json!({})), upstream.fetch());
            server.signal(signal);
            server.process.stderr.until("stopping");
            assert_eq!([rest(&mute), rest(&idle)], ["", ""]);
            fetch.answer(200, "7");
            assert_eq!(Answer::read(&request).text(), "7");
            assert_eq!(server.process.finish(), (0, String::new()));
        }
    }

    #[test]
    fn a_request_that_does_not_finish_in_time_is_cut_off() {
        let (mut server, upstream) = fetching(&["--stop-timeout=50ms"]);
        let (request, _unanswered) = (server.begin(json!({})), upstream.fetch());
        server.signal(Signal::TERM);
        let (status, log) = server.process.finish();
        assert!(status == 0 && log.contains("are cut off connections=1"), "{status}: {log}");
        assert_eq!(rest(&request), "");
    }

    #[test]
    fn a_signal_straight_after_the_address_is_graceful() {
        let mut server = Server::new(&saying("hi"), &[]);
        server.signal(Signal::TERM);
        assert_eq!(server.process.finish().0, 0);
    }
}
