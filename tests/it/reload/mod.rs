//! Hot reload, on real files and the system's own events.

mod breaking;
mod files;
#[cfg(unix)]
mod links;
mod preview;
mod swap;

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use promptplan::{Builder, Engine, Error, Status};

use crate::support::{DEADLINE, Project, text};

/// How long to listen for something that must not happen.
const SILENCE: Duration = Duration::from_millis(400);

/// A project whose prompt `p` is these words.
pub fn saying(words: &str) -> String {
    format!("prompt p {{ user text=\"{words}\" }}\n")
}

fn says(engine: &Engine) -> String {
    text(&engine.assemble_blocking("p", ()).unwrap())
}

struct Watched {
    engine: Engine,
    reloads: Receiver<Status>,
}

impl Watched {
    fn new(builder: Builder) -> Watched {
        let (sender, reloads) = channel();
        let builder = builder.watch(true).on_reload(move |status| drop(sender.send(status.clone())));
        Watched { engine: builder.load().unwrap(), reloads }
    }

    fn at(project: &Project, path: &str) -> Watched {
        Watched::new(Engine::builder(project.join(path)))
    }

    #[track_caller]
    fn until(&self, is_awaited: impl Fn(&Status) -> bool) -> Status {
        loop {
            match self.reloads.recv_timeout(DEADLINE) {
                Ok(status) if is_awaited(&status) => return status,
                Ok(_) => {}
                Err(_) => panic!("the reload did not come: {:?}", self.engine.status()),
            }
        }
    }

    #[track_caller]
    fn comes_to_say(&self, words: &str) -> Status {
        self.until(|status| status.error.is_none() && says(&self.engine) == words)
    }

    #[track_caller]
    fn comes_to_refuse(&self, cause: &str) -> Error {
        let has_cause = |error: &Error| error.to_string().contains(cause);
        self.until(|status| status.error.as_ref().is_some_and(has_cause)).error.unwrap()
    }

    #[track_caller]
    fn stays_silent(&self) {
        assert_eq!(self.reloads.recv_timeout(SILENCE).err(), Some(RecvTimeoutError::Timeout));
    }
}
