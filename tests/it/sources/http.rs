use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::host::{kdl, summary, wait_until};
use crate::support::{Project, Ran};

#[derive(Clone, Debug)]
pub struct Seen {
    /// The method and the target.
    pub line: String,
    pub headers: Vec<String>,
    pub body: String,
    /// The client's port, which tells connections apart.
    port: u16,
}

/// A server on loopback. `answer` gives a status with any header lines, and a body.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<Seen> {
    let mut head = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let (line, headers) = (head.next()?.replace(" HTTP/1.1", ""), head.collect::<Vec<_>>());
    let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some(Seen { line, headers, body, port: reader.get_ref().peer_addr().ok()?.port() })
}

impl Server {
    pub fn start<B: AsRef<[u8]>>(answer: impl Fn(&Seen) -> (String, B) + Clone + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Server { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let seen = server.seen.clone();
        let converse = move |stream: TcpStream| {
            let mut reader = BufReader::new(&stream);
            while let Some(request) = read_request(&mut reader) {
                let (head, body) = answer(&request);
                seen.lock().unwrap().push(request);
                let head = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.as_ref().len());
                let _ = (&stream).write_all(&[head.as_bytes(), body.as_ref()].concat());
            }
        };
        thread::spawn(move || {
            for stream in listener.incoming() {
                let converse = converse.clone();
                thread::spawn(move || converse(stream.unwrap()));
            }
        });
        server
    }

    pub fn saying(body: &'static str) -> Server {
        Server::start(move |_| ("200 OK".to_owned(), body.to_owned()))
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// A project whose source has this type and this `http` node, in which `URL` is this server.
    pub fn project(&self, ty: &str, http: &str) -> Project {
        let source = format!("source s {ty} {{ http {} }}", http.replace("URL", &self.url));
        let declarations = format!("input x string default=\"\"; secret token env=TOKEN\n{source}");
        Project::new(&kdl(&declarations, "{{ s | tojson }}").replace("user text", "user tag=t text"))
    }

    pub fn get(&self, ty: &str, http: &str, data: Value) -> String {
        let seen = summary(self.project(ty, http).assemble(data)).replace(&self.url, "URL");
        seen.replace("<t>\n", "").replace("\n</t> [fetched]", "").replace("Source: source `s` failed: ", "")
    }
}

#[test]
fn an_answer_is_text_or_json_and_can_be_selected_from() {
    let server = Server::saying(r#"{"a": [1, {"b/c": "d"}]}"#);
    for (ty, select, expected) in [
        ("string", "", r#""{\"a\": [1, {\"b/c\": \"d\"}]}""#),
        ("json", "", r#"{"a":[1,{"b/c":"d"}]}"#),
        ("string", r#"select="/a/1/b~1c""#, r#""d""#),
        ("int?", r#"select="/z""#, "null"),
        ("int", r#"select="/z""#, "the answer of `URL/` has nothing at `/z`"),
        ("list<int>", r#"select="/a""#, "`s[1]`: expected `int`, found an object"),
    ] {
        assert_eq!(server.get(ty, &format!(r#""URL/" {select}"#), json!({})), expected);
    }
}

#[test]
fn the_method_and_the_headers_are_sent() {
    let (server, http) = (Server::saying("1"), r#""URL/a" method=put { header X-Who "<{{ x }}>" }"#);
    assert_eq!(server.get("int", http, json!({"x": "a b"})), "1");
    assert!(server.get("int", http, json!({"x": "a\r\nX-Admin: 1"})).starts_with("the header `X-Who` holds"));
    let [seen] = &server.seen()[..] else { panic!("expected one request") };
    assert!(seen.line == "PUT /a" && seen.headers.contains(&"x-who: <a b>".to_owned()), "{seen:?}");
}

#[test]
fn data_stays_one_value_in_a_body() {
    let server = Server::saying("1");
    for (body, media_type, expected) in [
        (r#"{"q": "is {{ x }}"}"#, "application/json", r#"{"q": "is a\"&b=\n"}"#),
        (r#"{"q": {{ x }} }"#, "application/json", r#"{"q": "a\"&b=\n" }"#),
        ("{{ [x] | tojson }}", "application/json", r#"["a\"&b=\n"]"#),
        ("q={{ x }}&n=1", "application/x-www-form-urlencoded", "q=a%22%26b%3D%0A&n=1"),
        ("say {{ x }}!", "text/plain; charset=utf-8", "say a\"&b=\n!"),
    ] {
        assert_eq!(server.get("int", &format!("\"URL/\" body=#\"{body}\"#"), json!({"x": "a\"&b=\n"})), "1");
        let seen = server.seen().pop().unwrap();
        assert_eq!((&*seen.line, &*seen.body), ("POST /", expected));
        assert!(seen.headers.contains(&format!("content-type: {media_type}")), "{seen:?}");
    }
}

#[test]
fn a_stated_media_type_decides_the_escaping_however_it_is_spelt() {
    let server = Server::saying("1");
    let send = |media_type: &str, body: &str, x: &str| {
        let http = format!("\"URL/\" {{ header content-TYPE \"{media_type}\"; body #\"{body}\"# }}");
        match server.get("int", &http, json!({"x": x})).as_str() {
            "1" => server.seen().pop().unwrap().body,
            error => error.to_owned(),
        }
    };
    let json = (r#"{"q": "{{ x }}"}"#, r#"{"q": "\"<&b="}"#);
    for (media_type, (body, expected)) in [
        ("application/JSON", json),
        ("Application/Vnd.Api+JSON ; charset=UTF-8", json),
        ("application/x-amz-json-1.1", json),
        ("Application/X-WWW-Form-Urlencoded; note=json", ("q={{ x }}", "q=%22%3C%26b%3D")),
        ("text/plain; note=json", ("q={{ x }}", "q=\"<&b=")),
        ("application/SOAP+xml", ("<q>{{ x }}</q>", "<q>&quot;&lt;&amp;b=</q>")),
        ("application/octet-stream", ("{{ x }}", "\"<&b=")),
        (
            "multipart/form-data; boundary=edge",
            ("--edge{{ '\\n' }}name={{ x }}{{ '\\n\\n' }}{{ x }}", "--edge\nname=%22<&b=\n\n\"<&b="),
        ),
    ] {
        assert_eq!(send(media_type, body, "\"<&b="), expected, "{media_type}");
    }
    for (media_type, x, cause) in [
        ("multipart/form-data; boundary=edge", "--edge", "holds the body's multipart boundary"),
        ("text/csv", "a,b", "cannot be escaped inside a body of type `text/csv`"),
        ("json", "a", "`json` is not a media type"),
        ("{{ x }}", "text/plain", "cannot choose the `Content-Type`"),
    ] {
        let error = send(media_type, "q,{{ x }}", x);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn data_is_percent_encoded_and_cannot_climb_the_path() {
    let server = Server::saying("1");
    for (url, x, expected) in [
        ("/a/{{ x }}/b", "../é?#%2e \\", "GET /a/..%2F%C3%A9%3F%23%252e%20%5C/b"),
        ("/a?q={{ x }}&n=1", "&n=2", "GET /a?q=%26n%3D2&n=1"),
        ("/a?q={{ x }}", "..", "GET /a?q=.."),
    ] {
        server.get("int", &format!("\"URL{url}\""), json!({"x": x}));
        assert_eq!(server.seen().pop().unwrap().line, expected);
    }
    for (url, x) in [
        ("{{ x }}/b", ".."),
        ("{{ x }}?q", "."),
        ("{{ x }}/b", ""),
        ("{{ x }}{{ x }}", "."),
        ("..{{ x }}", ""),
    ] {
        let error = server.get("int", &format!("\"URL/a/{url}\""), json!({"x": x}));
        assert!(error.ends_with("empty, `.` or `..`"), "{url}: {error}");
    }
    assert_eq!(server.seen().len(), 3);
}

#[test]
fn redirects_stay_within_the_origin() {
    let other = Server::saying("2");
    let away = other.url.clone();
    let server = Server::start(move |seen| match &*seen.line {
        "GET /near" => ("302 Found\r\nlocation: /end".to_owned(), String::new()),
        "GET /far" => (format!("302 Found\r\nlocation: {away}/"), String::new()),
        "GET /loop" => ("302 Found\r\nlocation: /loop".to_owned(), String::new()),
        _ => ("200 OK".to_owned(), "1".to_owned()),
    });
    let get = |path| server.get("int", &format!("\"URL/{path}\""), json!({}));
    assert_eq!(get("near"), "1");
    assert_eq!(get("far"), "`URL/far`: it redirects to another origin");
    assert_eq!(get("loop"), "`URL/loop`: it redirects more than 5 times");
    assert!(other.seen().is_empty());
}

#[test]
fn a_response_has_a_size_limit() {
    let server = Server::start(|_| ("200 OK".to_owned(), "x".repeat((16 << 20) + 1)));
    let expected = "`URL/`: the response is larger than the limit of 16 MiB";
    assert_eq!(server.get("string", r#""URL/""#, json!({})), expected);
}

#[test]
fn a_secret_reaches_its_header_and_no_plan_or_error() {
    let server = Server::start(|seen| ("401 Unauthorized".to_owned(), seen.headers.concat()));
    let project =
        server.project("int", r#""URL/a?key=hunter2" { header Authorization "Bearer {{ token }}" }"#);
    let run = |args: &[&str], token| Ran::of(project.command(args).env("TOKEN", token));
    let refused = run(&["render", ".", "p"], "swordfish");
    assert!(server.seen()[0].headers.contains(&"authorization: Bearer swordfish".to_owned()));
    assert!(refused.stderr.contains("/a` answered 401 Unauthorized"), "{refused:?}");
    let unsendable = run(&["render", ".", "p"], "swordfish\nx");
    assert_eq!(unsendable.status, 1);
    let shown = format!("{refused:?}{unsendable:?}");
    assert!(!shown.contains("swordfish") && !shown.contains("hunter2"), "{shown}");
    assert_eq!(run(&["build", ".", "-o", "plan.json"], "swordfish").status, 0);
    assert!(!std::fs::read_to_string(project.join("plan.json")).unwrap().contains("swordfish"));
}

#[tokio::test]
async fn a_pooled_connection_does_not_depend_on_the_runtime_that_first_used_it() {
    let server = Server::saying("1");
    let project = server.project("int", r#""URL/""#);
    let engine = project.builder().load().unwrap();
    engine.assemble("p", ()).await.unwrap();
    let first = server.seen()[0].port;
    wait_until("a blocking call has used the same connection", || {
        engine.assemble_blocking("p", ()).unwrap();
        server.seen().pop().unwrap().port == first
    });
}

#[tokio::test]
async fn a_server_that_never_answers_is_hung_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source =
        format!(r#"source s int timeout="1h" {{ http "http://{}/" }}"#, listener.local_addr().unwrap());
    let rig = super::host::Rig::new(&source, "{{ s }}");
    let request = rig.start(json!({}));
    let (mut stream, _) = tokio::task::spawn_blocking(move || listener.accept()).await.unwrap().unwrap();
    tokio::time::pause();
    assert_eq!(request.await.unwrap(), "Source: source `s` failed: it timed out after 1h");
    stream.set_read_timeout(Some(super::host::DEADLINE)).unwrap();
    tokio::task::spawn_blocking(move || stream.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
}
