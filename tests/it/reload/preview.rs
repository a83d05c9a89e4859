//! `render --watch`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::saying;
use crate::support::{Project, Running};

fn preview(project: &Project, flags: &[&str]) -> Running {
    Running::start(project.command(&["render", ".", "p", "--watch"]).args(flags))
}

#[test]
fn an_edit_shows_and_a_broken_one_keeps_the_last_good_plan() {
    let project = Project::new(&(saying("one") + "prompt q { user text=hi }"));
    let preview = preview(&project, &[]);
    assert_eq!(preview.stdout.until("one"), "=== user ===\none\n");
    preview.stderr.until("plan 1; watching for changes");

    // Removing `q` would be refused for a host.
    project.write("main.kdl", saying("two"));
    assert_eq!(preview.stdout.until("two"), "=== user ===\ntwo\n");
    project.write("main.kdl", saying("{{ nobody }}"));
    assert!(preview.stderr.until("the last good plan (2) stays").contains("`nobody`"));
    assert_eq!(preview.stdout.until("two"), "=== user ===\ntwo\n");
    project.write("main.kdl", saying("three"));
    assert_eq!(preview.stdout.until("three"), "=== user ===\nthree\n");
}

#[test]
fn a_change_to_the_data_or_to_a_sources_file_shows() {
    let kdl = "input a int\n".to_owned() + &saying("a={{ a }}");
    let project = Project::new(&kdl).with("data.json", r#"{"a": 1}"#).with("live/b.json", "7");
    let preview = preview(&project, &["--data", "data.json"]);
    preview.stdout.until("a=1");
    project.write("data.json", "{");
    preview.stderr.until("error: cannot read the data in `data.json`");
    project.write("data.json", r#"{"a": 2}"#);
    preview.stdout.until("a=2");

    project.write("main.kdl", kdl.replace("a=", "b={{ b }} a=") + "source b int { file \"live/b.json\" }");
    preview.stdout.until("b=7 a=2");
    project.write("live/b.json", "8");
    assert_eq!(preview.stdout.until("b=8"), "=== user ===\nb=8 a=2\n");
}

#[cfg(unix)]
#[test]
fn data_from_a_pipe_lasts_for_every_round() {
    for name in ["-", "/dev/stdin"] {
        let project = Project::new(&("input a int\n".to_owned() + &saying("one {{ a }}")));
        let mut command = project.command(&["render", ".", "p", "--watch", "--data", name]);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut preview = Running::of(piped.spawn().unwrap());
        std::io::Write::write_all(&mut preview.child.stdin.take().unwrap(), br#"{"a": 7}"#).unwrap();
        preview.stdout.until("one 7");
        project.write("main.kdl", "input a int\n".to_owned() + &saying("two {{ a }}"));
        preview.stdout.until("two 7");
    }
}

#[test]
fn a_closed_pipe_ends_it_at_the_next_change() {
    let (project, (reader, writer)) = (Project::new(&saying("one")), std::io::pipe().unwrap());
    let mut command = project.command(&["render", ".", "p", "--watch"]);
    let mut preview = Running::of(command.stdout(writer).stderr(Stdio::piped()).spawn().unwrap());
    drop(command);
    assert!(BufReader::new(reader).lines().any(|line| line.unwrap() == "one"));
    project.write("main.kdl", saying("two"));
    assert_eq!(preview.finish().0, 0);
}
