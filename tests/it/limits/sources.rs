//! Sources and models that give too much, or never stop.

use super::MIB;
use super::capped::{RENDER, assert_refused, with_sparse};
use crate::support::Project;

const TOO_LARGE: &str = "larger than the limit of 16 MiB";

/// A project that needs the source `s`, of this type and with this body.
fn needing(ty: &str, body: &str) -> Project {
    Project::new(&format!("source s {ty} timeout=\"1h\" {{ {body} }}\nprompt p {{ user when=s text=x }}"))
}

#[test]
fn a_large_file_or_an_endless_program() {
    for bytes in [16 * MIB + 1, 64 * 1024 * MIB] {
        assert_refused(&with_sparse(needing("string", "file large"), "large", bytes), RENDER, TOO_LARGE);
    }
    assert_refused(&needing("string", "exec yes"), RENDER, TOO_LARGE);
    let zeros = needing("json", "file zeros").with("zeros", format!("[{}0]", "0,".repeat(4_000_000)));
    assert_refused(&zeros, RENDER, "more than the limit of 4000000 values and keys");
}

#[test]
fn a_program_that_never_ends() {
    let project = Project::new(
        "source s string timeout=\"50ms\" { exec sleep \"3600\" }\nprompt p { user when=s text=x }",
    );
    assert_refused(&project, RENDER, "it timed out after 50ms");
}

#[test]
fn many_items() {
    for items in [10_001, 200_000] {
        let project = needing("int", &format!("each i in=\"range({items})\"; value i"));
        assert_refused(&project, RENDER, "its `each` has more than the limit of 10000 items");
    }
}

#[test]
fn large_items() {
    let project = with_sparse(needing("string", "each i in=\"range(10000)\"; file large"), "large", 4 * MIB);
    assert_refused(&project, RENDER, "its items together are larger than the limit of 256 MiB");
    let computed = needing("string", "each i in=\"range(10000)\"; value \"part ~ i\"");
    let computed = with_sparse(computed.with("part.kdl", "source part string file=large"), "large", 4 * MIB);
    assert_refused(&computed, RENDER, "the sources' expressions take more than the limit of 50000000 steps");
}

#[cfg(feature = "http")]
mod http {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::super::capped::pour;
    use super::*;
    use crate::requests::provider::Provider;

    /// The address of a server whose one answer never ends.
    fn pouring() -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            pour(&mut stream);
        });
        url
    }

    fn sending_to(url: &str) -> Project {
        Project::new(&format!(
            "model m api=openai-chat id=m base-url=\"{url}\"\nprompt p model=m {{ user text=x }}"
        ))
    }

    #[test]
    fn an_endless_response() {
        assert_refused(&needing("string", &format!("http \"{}\"", pouring())), RENDER, TOO_LARGE);
        assert_refused(&sending_to(&pouring()), &["send", ".", "p"], TOO_LARGE);
    }

    #[test]
    fn endless_redirects() {
        let server =
            crate::sources::http::Server::start(|_| ("302 Found\r\nlocation: /".to_owned(), String::new()));
        assert_refused(
            &needing("string", &format!("http \"{}\"", server.url)),
            RENDER,
            "it redirects more than 5 times",
        );
    }

    #[test]
    fn a_model_that_stays_busy() {
        for (header, attempts) in [("retry-after: 0\r\n", 4), ("retry-after: 61\r\n", 1)] {
            let provider = Provider::replying(vec![(429, header, "busy".into()); 9]);
            assert_refused(&sending_to(&provider.url), &["send", ".", "p"], "the provider answered 429");
            assert_eq!(provider.received().len(), attempts);
        }
    }
}
