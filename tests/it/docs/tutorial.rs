//! Follows the tutorial as a reader does: saves its files, applies its diffs and runs its commands.

use std::process::Command;

use super::{Example, examples};
use crate::server::harness::Server;
use crate::support::{Project, Ran};

const SHOWN_ADDRESS: &str = "127.0.0.1:7878";

struct Reader {
    home: Project,
    folder: String,
    server: Option<Server>,
}

impl Reader {
    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.home.join(&self.folder).join(file)).unwrap()
    }

    fn save(&self, file: &str, text: &str) {
        self.home.write(&format!("{}/{file}", self.folder), text);
    }

    fn apply(&self, file: &str, diff: &str) {
        let [old, new] = ['-', '+'].map(|sign| {
            diff.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', sign])).collect::<String>()
        });
        let text = self.read(file);
        assert_eq!(text.matches(&old).count(), 1, "the diff does not fit `{file}`:\n{diff}");
        self.save(file, &text.replace(&old, &new));
    }

    /// Runs each `$ ` line, and compares what it prints with the lines below it. Returns how many there were.
    fn follow(&mut self, session: &str) -> usize {
        let steps: Vec<_> = session.strip_prefix("$ ").unwrap().split("\n$ ").collect();
        for step in &steps {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            let printed = self.run(line, shown);
            assert!(agrees(shown, &printed), "`{line}` printed\n{printed}\nbut the page shows\n{shown}");
        }
        steps.len()
    }

    fn run(&mut self, line: &str, shown: &str) -> String {
        match line.split_once(' ').unwrap() {
            ("cd", folder) => {
                self.folder = folder.to_owned();
                String::new()
            }
            ("curl", arguments) => self.curl(arguments),
            ("promptplan", arguments) => match arguments.strip_suffix(" &") {
                Some(arguments) => self.serve(arguments),
                None => {
                    let ran = Ran::of(&mut self.command(arguments));
                    assert_eq!(ran.status, i32::from(shown.starts_with("error")), "`{line}`: {ran:?}");
                    ran.stdout + &ran.stderr
                }
            },
            _ => panic!("this test cannot run `{line}`"),
        }
    }

    fn command(&self, arguments: &str) -> Command {
        let words: Vec<_> = arguments.split(' ').map(|word| word.trim_matches('\'')).collect();
        let mut command = self.home.command(&words);
        command.current_dir(self.home.join(&self.folder)).env_remove("PROMPTPLAN_TOKEN");
        command
    }

    /// Takes a free port, since the page's may be in use.
    fn serve(&mut self, arguments: &str) -> String {
        let mut command = self.command(&format!("{arguments} --listen 127.0.0.1:0"));
        let server = self.server.insert(Server::start(&mut command, Project::new("")));
        server.process.stderr.until("inspector").replace(&server.address.to_string(), SHOWN_ADDRESS)
    }

    /// Does what `curl -s URL -d BODY [| jq -c .KEY]` does, so that neither has to be installed.
    fn curl(&self, arguments: &str) -> String {
        let (arguments, key) = arguments.split_once(" | jq -c .").unwrap_or((arguments, ""));
        let (path, body) = arguments.strip_prefix("-s localhost:7878").unwrap().split_once(" -d ").unwrap();
        let body = body.strip_prefix('@').map_or(body.trim_matches('\'').to_owned(), |file| self.read(file));
        let answer = self.server.as_ref().unwrap().call(&format!("POST {path}"), &[], body);
        if key.is_empty() { answer.body } else { answer.json()[key].to_string() }
    }
}

/// Whether the page shows this output, where `...` at the end of a line stands for any text.
fn agrees(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|text| format!("{}\n", text.trim_end()));
    let pieces: Vec<_> = shown.split("...\n").collect();
    let [first, middle @ .., last] = pieces.as_slice() else { return shown == printed };
    let rest = printed.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[test]
fn the_tutorial_does_what_it_shows() {
    let mut reader = Reader { home: Project::new(""), folder: ".".to_owned(), server: None };
    let mut commands = 0;
    for example in examples(include_str!("../../../docs/tutorial.md")) {
        let Example { language, text, .. } = example;
        match (language, example.setting("file")) {
            ("console", None) => commands += reader.follow(text),
            ("diff", Some(file)) => reader.apply(file, text),
            (_, Some(file)) => reader.save(file, text),
            _ => panic!("this example is neither run nor saved:\n{text}"),
        }
    }
    assert!(commands >= 10, "only {commands} commands were found");
}

/// Follows a page that also has examples which are only to be read. Returns how many commands and `test`s it ran.
fn follow_page(page: &str) -> (usize, usize) {
    let mut reader = Reader { home: Project::new(""), folder: ".".to_owned(), server: None };
    let (mut commands, mut tests) = (0, 0);
    for example in examples(page) {
        match (example.language, example.setting("file")) {
            ("console", None) => commands += reader.follow(example.text),
            ("diff", Some(file)) => reader.apply(file, example.text),
            (_, Some(file)) => reader.save(file, example.text),
            _ if example.text.contains("\ntest ") => {
                let ran = Project::new(example.text).run(&["test", "."]);
                assert_eq!(ran.status, 0, "{ran:?}");
                tests += 1;
            }
            _ => {}
        }
    }
    (commands, tests)
}

#[test]
fn the_guides_do_what_they_show() {
    assert_eq!(follow_page(include_str!("../../../docs/conversations.md")), (2, 0));
    assert_eq!(follow_page(include_str!("../../../docs/files.md")), (1, 0));
    assert_eq!(follow_page(include_str!("../../../docs/history.md")), (1, 0));
    assert_eq!(follow_page(include_str!("../../../docs/jinja2.md")), (2, 0));
    assert_eq!(follow_page(include_str!("../../../docs/models.md")), (0, 1));
    assert_eq!(follow_page(include_str!("../../../docs/sources.md")), (1, 0));
    assert_eq!(follow_page(include_str!("../../../docs/tool-flow.md")), (3, 1));
    assert_eq!(follow_page(include_str!("../../../docs/trust.md")), (2, 0));
}

#[test]
fn output_agrees_only_if_all_that_is_shown_is_there_in_order() {
    let printed = "one\ntwo\nthree\n";
    let verdicts = |shown: [&str; 4]| shown.map(|shown| agrees(shown, printed));
    assert_eq!(verdicts([printed, "o...", "...\ntwo\n...", "one\n...\nthree"]), [true; 4]);
    assert_eq!(verdicts(["", "one\ntwo", "two\n...", "...\nthree\n...\ntwo\n..."]), [false; 4]);
}
