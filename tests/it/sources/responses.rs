//! What servers really answer to an `http` source.

use serde_json::json;

use super::host::Rig;
use super::http::Server;

const GZIP: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xcb\xc8\x04\0\xac\x2a\x93\xd8\x02\0\0\0";
const DEFLATE: &[u8] = b"\x78\x9c\xcb\xc8\x04\0\x01\x3b\0\xd2";
const BROTLI: &[u8] = b"\x8b\0\x80hi\x03";

fn read(ty: &str, head: &'static str, body: &'static [u8]) -> String {
    Server::start(move |_| (head.to_owned(), body)).get(ty, r#""URL/""#, json!({}))
}

#[test]
fn a_body_is_decompressed() {
    assert_eq!(read("string", "200 OK\r\ncontent-encoding: gzip", GZIP), r#""hi""#);
    assert_eq!(read("string", "200 OK\r\ncontent-encoding: deflate", DEFLATE), r#""hi""#);
    assert_eq!(read("string", "200 OK\r\ncontent-encoding: br", BROTLI), r#""hi""#);
    let unknown = read("string", "200 OK\r\ncontent-encoding: zstd", b"\x28\xb5\x2f\xfd");
    assert!(unknown.contains("its `Content-Encoding` is `zstd`"), "{unknown}");
}

#[test]
fn a_body_is_read_in_its_charset() {
    for (head, body, expected) in [
        ("200 OK\r\ncontent-type: text/plain; charset=ISO-8859-1", &b"caf\xe9"[..], r#""café""#),
        ("200 OK\r\ncontent-type: text/plain ; charset=\"iso-2022-jp\"", b"\x1b$BF|K\\\x1b(B", r#""日本""#),
        ("200 OK\r\ncontent-type: text/plain;charset=utf-16le", b"\x34\x04\x30\x04", r#""да""#),
        ("200 OK", b"\xff\xfeh\0i\0", r#""hi""#),
        ("200 OK", b"\xef\xbb\xbfhi", r#""hi""#),
        ("200 OK", b"caf\xe9", "it is not valid UTF-8; its `Content-Type` must name its true charset"),
        ("200 OK\r\ncontent-type: text/plain; charset=utf8mb4", b"caf\xc3\xa9", r#""café""#),
        ("200 OK\r\ncontent-type: application/json; charset=ISO-8859-1", b"caf\xc3\xa9", r#""café""#),
        ("200 OK\r\ncontent-type: application/json; charset=ISO-8859-1", b"caf\xe9", r#""café""#),
    ] {
        assert_eq!(
            read("string", head, body).trim_start_matches("cannot read the answer of `URL/`: "),
            expected
        );
    }
}

#[test]
fn no_content_is_none_and_partial_content_is_a_failure() {
    for (ty, expected) in [("json?", "null"), ("string?", "null"), ("string", r#""""#)] {
        assert_eq!(read(ty, "204 No Content", b""), expected);
    }
    assert!(
        read("int", "204 No Content", b"").ends_with("declare the source as `int?` to read that as none")
    );
    assert!(read("string", "206 Partial Content", b"first ten").ends_with("which is not the whole value"));
}

#[tokio::test]
async fn a_request_is_not_sent_again_before_its_retry_after() {
    let server = Server::start(|seen| match &*seen.line {
        "GET /busy" => ("429 Too Many Requests\r\nretry-after: 120".to_owned(), ""),
        _ => ("200 OK".to_owned(), "1"),
    });
    let source = format!(r#"input x string; source s int {{ http "{}/{{{{ x }}}}" }}"#, server.url);
    let rig = Rig::new(&source, "{{ s }}");
    for (seconds, rest, requests) in [(0, "2m", 1), (119, "1s", 1), (1, "2m", 2)] {
        rig.clock.advance(std::time::Duration::from_secs(seconds));
        let error = rig.with(json!({"x": "busy"})).await;
        assert!(
            error.ends_with(&format!("429 Too Many Requests, and is not asked again for {rest}")),
            "{error}"
        );
        assert_eq!(server.seen().len(), requests);
    }
    assert_eq!(rig.with(json!({"x": "other"})).await, "1 [fetched]");
}
