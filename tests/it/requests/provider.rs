//! A stand-in for a model provider, on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::Value;

pub struct Provider {
    pub url: String,
    requests: Receiver<Received>,
}

pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

/// A status, header lines and a body.
pub type Reply = (u16, &'static str, Value);

impl Provider {
    /// Gives each reply in turn, and then stops listening.
    pub fn replying(replies: Vec<Reply>) -> Provider {
        Provider::serving(replies, |(status, headers, body), stream| {
            let body = body.to_string();
            let head = format!("connection: close\r\ncontent-length: {}\r\n{headers}", body.len());
            stream.write_all(format!("HTTP/1.1 {status} X\r\n{head}\r\n{body}").as_bytes()).unwrap();
        })
    }

    /// Answers one request with each event that is sent to it, and hangs up once the sender has gone.
    pub fn streaming() -> (Provider, Sender<Value>) {
        let (sender, events) = channel();
        let provider = Provider::serving(vec![events], |events, stream| {
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n")
                .unwrap();
            events.iter().for_each(|event| write!(stream, "data: {event}\n\n").unwrap());
        });
        (provider, sender)
    }

    fn serving<T: Send + 'static>(replies: Vec<T>, write: fn(T, &mut TcpStream)) -> Provider {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for reply in replies {
                let mut stream = listener.accept().unwrap().0;
                let _ = sender.send(read(&stream));
                write(reply, &mut stream);
            }
        });
        Provider { url, requests }
    }

    pub fn received(&self) -> Vec<Received> {
        self.requests.try_iter().collect()
    }
}

fn read(stream: &TcpStream) -> Received {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let path = lines.next().unwrap().split(' ').nth(1).unwrap().to_owned();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let body = serde_json::from_reader(reader.take(headers["content-length"].parse().unwrap())).unwrap();
    Received { path, headers, body }
}
