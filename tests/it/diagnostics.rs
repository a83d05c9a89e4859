//! Each `tests/diagnostics/NAME.kdl` is checked as a project, and what `check` prints must equal `NAME.txt`.
//! `UPDATE=1 cargo test` rewrites those.

use std::path::{Path, PathBuf};

use crate::support::{Project, Ran};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/diagnostics")
}

#[test]
fn each_mistake_is_shown_once_and_as_expected() {
    let files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let mut all = String::new();
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "kdl")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let shown = Ran::of(Project::new("").command(&["check", name]).current_dir(folder())).stderr;
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(file.with_extension("txt"), &shown).unwrap();
        }
        assert_eq!(shown, std::fs::read_to_string(file.with_extension("txt")).unwrap(), "{name}");
        all += &shown;
    }
    let listed = include_str!("../../docs/diagnostics.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let untested: Vec<_> = listed.filter(|code| !all.contains(&format!("[{code}]"))).collect();
    assert_eq!(
        untested,
        ["encoding", "empty-project", "limit"],
        "these need files of their own, in other tests"
    );
}

#[test]
fn only_the_first_hundred_unknown_names_get_help_but_get_it_at_each_use() {
    let prints: String = (0..101).chain([0]).map(|n| format!("{{{{ name_{n} }}}}")).collect();
    let found = promptplan::check(Project::new(&format!("input name_x int; block b text={prints:?}")).path());
    let unhelped = found.iter().filter(|found| found.help.is_none()).map(|found| &found.message);
    assert_eq!(Vec::from_iter(unhelped), ["unknown name `name_100`"]);
    assert_eq!(found[101].help.as_deref(), Some("did you mean `name_x`?"));
}
