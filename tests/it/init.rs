//! `init` and `completions`.

use crate::support::{Project, Ran};

#[test]
fn a_new_project_passes_every_check_and_the_commands_in_its_comment() {
    let outer = Project::new("");
    assert_eq!(outer.run(&["init", "new/my bot"]).status, 0);
    let main = std::fs::read_to_string(outer.join("new/my bot/main.kdl")).unwrap();
    let advised: Vec<_> = main.lines().filter_map(|line| line.strip_prefix("//     promptplan ")).collect();
    assert_eq!(advised.len(), 3);
    for command in advised.into_iter().chain([
        "check . --deny-warnings",
        "fmt --check",
        "test . --deny-unshown",
        "probe .",
    ]) {
        let args: Vec<_> = command.split(' ').collect();
        let ran = Ran::of(outer.command(&args).current_dir(outer.join("new/my bot")));
        assert_eq!(ran.status, 0, "{command}: {ran:?}");
    }
}

#[test]
fn nothing_is_replaced_and_no_half_project_is_left() {
    let outer =
        Project::new("").with("a/persona.md", "mine").with("b/other.kdl", "").with("c/fixtures", "a file");
    outer.write("e/inner/other.kdl", "");
    for folder in ["a", "b", "c", "e"] {
        let ran = outer.run(&["init", folder]);
        assert_eq!(ran.status, 1, "{ran:?}");
        assert_eq!(outer.join(folder).read_dir().unwrap().count(), 1, "{folder}");
    }
    assert_eq!(std::fs::read_to_string(outer.join("a/persona.md")).unwrap(), "mine");
    outer.write("d/README.md", "mine");
    assert_eq!(outer.run(&["init", "d"]).status, 0);
}

#[test]
fn each_shell_is_given_the_commands_and_their_flags() {
    let project = Project::new("");
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let ran = project.run(&["completions", shell]);
        assert!(
            ran.status == 0 && ran.stdout.contains("render") && ran.stdout.contains("deny-warnings"),
            "{shell}"
        );
    }
    assert_eq!(project.run(&["completions", "dos"]).status, 2);
}
