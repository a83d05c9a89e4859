//! The language server. Every answer comes from the compiler, run on the editor's unsaved text.

mod capabilities;
mod checked;
mod complete;
mod diagnostics;
mod documents;
mod highlight;
mod hover;
mod lexer;
mod navigate;
mod outline;
mod projects;
mod rename;
mod server;
mod symbols;
mod text_file;
mod transport;
mod uri;
mod workspace;

use std::io;
use std::sync::mpsc;

use server::LanguageServer;

/// Serves one editor on standard input and output. Returns whether the editor sent `shutdown` before leaving.
pub(crate) fn serve() -> Result<bool, String> {
    let (sender, incoming) = mpsc::channel();
    let read = move || {
        let mut input = io::stdin().lock();
        while transport::read(&mut input).is_some_and(|message| sender.send(message).is_ok()) {}
    };
    std::thread::Builder::new().spawn(read).map_err(|error| format!("cannot start a thread: {error}"))?;
    crate::compiler::on_large_stack(move || {
        let mut server = LanguageServer::default();
        loop {
            // Diagnostics are published only when the queue is empty, so a burst of edits is checked once.
            let next = incoming.try_recv().or_else(|_| {
                server.publish();
                incoming.recv()
            });
            if !next.is_ok_and(|message| server.handle(message)) {
                return server.was_shut_down();
            }
        }
    })
}
