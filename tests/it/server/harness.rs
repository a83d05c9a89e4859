//! A real `serve` on loopback, a plain HTTP client, and an upstream that answers when a test says so.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use serde_json::Value;

use crate::support::{DEADLINE, Project, Running};

pub const ASSEMBLE: &str = "/v1/prompts/p/assemble";

pub fn serve(project: &Project, flags: &[&str]) -> Command {
    let mut command = project.command(&["serve", ".", "--listen", "127.0.0.1:0"]);
    command.args(flags).env("NO_PROXY", "127.0.0.1");
    command
}

pub struct Server {
    pub process: Running,
    pub address: SocketAddr,
    pub project: Project,
}

impl Server {
    pub fn new(kdl: &str, flags: &[&str]) -> Server {
        let project = Project::new(kdl);
        Server::start(&mut serve(&project, flags), project)
    }

    pub fn start(command: &mut Command, project: Project) -> Server {
        let process = Running::start(command);
        let told = process.stderr.until("listening on http://");
        Server { address: told.rsplit("//").next().unwrap().trim().parse().unwrap(), process, project }
    }

    /// Connects and writes these bytes.
    pub fn open(&self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(bytes.as_ref()).unwrap();
        stream
    }

    /// Sends a request such as `GET /healthz`, and leaves its answer unread.
    pub fn send(&self, request: &str, headers: &[&str], body: impl AsRef<[u8]>) -> TcpStream {
        let own_host = format!("Host: {}", self.address);
        let host = Some(own_host.as_str()).filter(|_| !headers.iter().any(|line| line.starts_with("Host:")));
        let lines: String = headers.iter().copied().chain(host).map(|line| format!("{line}\r\n")).collect();
        let head = format!("{request} HTTP/1.1\r\n{lines}Content-Length: {}\r\n\r\n", body.as_ref().len());
        self.open([head.as_bytes(), body.as_ref()].concat())
    }

    pub fn call(&self, request: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Answer {
        Answer::read(&self.send(request, headers, body))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call(&format!("GET {path}"), &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.call(&format!("POST {path}"), &[], body.to_string())
    }

    pub fn begin(&self, body: Value) -> TcpStream {
        self.send(&format!("POST {ASSEMBLE}"), &[], body.to_string())
    }

    pub fn assemble(&self, body: Value) -> Answer {
        self.post(ASSEMBLE, body)
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process.child), signal).unwrap();
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: String,
}

fn read_head(reader: &mut impl BufRead) -> Vec<String> {
    reader.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}

impl Answer {
    pub fn read(stream: &TcpStream) -> Answer {
        let (mut reader, mut body) = (BufReader::new(stream), String::new());
        let head = read_head(&mut reader);
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> =
            fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut body).unwrap();
        Answer { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.body).unwrap()
    }

    /// The text of an assembly's first message.
    #[track_caller]
    pub fn text(&self) -> String {
        assert_eq!(self.status, 200, "{}", self.body);
        self.json()["messages"][0]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// As in `404 not-found: unknown prompt`.
    #[track_caller]
    pub fn error(&self) -> String {
        let json = self.json();
        let [code, message] = ["code", "message"].map(|key| json["error"][key].as_str().expect(&self.body));
        format!("{} {code}: {message}", self.status)
    }
}

pub struct Upstream {
    pub address: SocketAddr,
    pub connections: Receiver<TcpStream>,
}

impl Upstream {
    pub fn new() -> Upstream {
        let (listener, (sender, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || listener.incoming().try_for_each(|stream| sender.send(stream.ok()?).ok()));
        Upstream { address, connections }
    }

    /// Declares the source `n`, which is fetched from here.
    pub fn source(&self, settings: &str) -> String {
        format!("source n int timeout=\"1m\" {settings} {{ http \"http://{}/\" }}\n", self.address)
    }

    /// Waits for a request.
    pub fn fetch(&self) -> Fetch {
        let stream = self.connections.recv_timeout(DEADLINE).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        read_head(&mut BufReader::new(&stream));
        Fetch(stream)
    }
}

pub struct Fetch(pub TcpStream);

impl Fetch {
    pub fn answer(mut self, status: u16, body: &str) {
        let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}", body.len());
        self.0.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    }
}

/// Waits for the other end to close, and returns what it sent first.
#[track_caller]
pub fn rest(mut stream: &TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}
