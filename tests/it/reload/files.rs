//! The ways in which files get saved and deployed.

use std::fs;
use std::process::Command;

use promptplan::ErrorKind;

use super::{Watched, saying, says};
use crate::support::{Project, Ran};

const FROM_A_FILE: &str = "block b file=\"words.md\"\nprompt p { user { use b } }";

#[test]
fn saves_by_renaming_over_are_seen_again_and_again() {
    for path in ["", "main.kdl"] {
        let project = Project::new(&saying("one"));
        let watched = Watched::at(&project, path);
        for (generation, words) in (2..).zip(["two", "three", "four"]) {
            project.write("main.kdl.tmp", saying(words));
            fs::rename(project.join("main.kdl.tmp"), project.join("main.kdl")).unwrap();
            assert_eq!(watched.comes_to_say(words).generation, generation);
        }
    }
}

#[test]
fn a_change_that_keeps_the_size_and_the_mtime_is_seen() {
    let project = Project::new(&saying("aaa"));
    let (watched, path) = (Watched::at(&project, ""), project.join("main.kdl"));
    let mtime = path.metadata().unwrap().modified().unwrap();
    for words in ["bbb", "ccc"] {
        project.write("main.kdl", saying(words));
        fs::File::options().write(true).open(&path).unwrap().set_modified(mtime).unwrap();
        watched.comes_to_say(words);
    }
}

#[test]
fn a_folder_that_replaces_the_project_is_watched_in_its_turn() {
    let project = Project::new("").with("live/main.kdl", saying("one")).with("next/main.kdl", saying("two"));
    let watched = Watched::at(&project, "live");
    project.write("live/main.kdl", saying("watched"));
    watched.comes_to_say("watched");
    fs::rename(project.join("live"), project.join("old")).unwrap();
    fs::rename(project.join("next"), project.join("live")).unwrap();
    watched.comes_to_say("two");
    project.write("live/main.kdl", saying("three"));
    watched.comes_to_say("three");
}

#[test]
fn a_folder_may_be_deleted_with_its_parent_and_made_again() {
    let project = Project::new("").with("app/prompts/main.kdl", saying("one"));
    let watched = Watched::at(&project, "app/prompts");
    fs::remove_dir_all(project.join("app")).unwrap();
    watched.comes_to_refuse("no such file");
    assert_eq!(says(&watched.engine), "one");
    for words in ["two", "three"] {
        project.write("app/prompts/main.kdl", saying(words));
        watched.comes_to_say(words);
    }
    // At once, so that the new folders may well get the old ones' inodes.
    fs::remove_dir_all(project.join("app")).unwrap();
    for words in ["four", "five"] {
        project.write("app/prompts/main.kdl", saying(words));
        watched.comes_to_say(words);
    }
}

#[test]
fn a_git_checkout_is_seen() {
    let project = Project::new(&saying("one"));
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        // A hook's variables would point it at another repository.
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(project.path());
        let ran = Ran::of(git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args));
        assert_eq!(ran.status, 0, "{ran:?}");
    };
    let commit = |tag| [&["add", "-A"][..], &["commit", "-m", tag], &["tag", tag]].map(git);
    git(&["init"]);
    commit("one");
    fs::remove_file(project.join("main.kdl")).unwrap();
    project.write("parts/prompt.kdl", FROM_A_FILE);
    project.write("parts/words.md", "two");
    commit("two");

    let watched = Watched::at(&project, "");
    for tag in ["one", "two", "one", "two"] {
        git(&["checkout", tag]);
        watched.comes_to_say(tag);
    }
}

#[test]
fn new_files_folders_and_imports_are_watched() {
    let project = Project::new("").with("app/main.kdl", saying("one"));
    let watched = Watched::at(&project, "app");
    for (path, name) in [("app/q.kdl", "q"), ("app/deep/er/r.kdl", "r"), ("app/deep/er/s.kdl", "s")] {
        project.write(path, format!("prompt {name} {{ user text=hi }}"));
        watched.until(|_| watched.engine.prompts().contains(&name.to_owned()));
    }
    project.write("app/main.kdl", "import \"../common\"\nprompt p { user { use b } }");
    watched.comes_to_refuse("common");
    for words in ["two", "three"] {
        project.write("common/b.kdl", format!("block b text={words}"));
        watched.comes_to_say(words);
    }
}

#[test]
fn an_included_file_that_was_missing_is_read_once_it_appears() {
    let project = Project::new(&saying("one"));
    let watched = Watched::at(&project, "");
    project.write("main.kdl", saying("{% include 'parts/late.j2' %}"));
    watched.comes_to_refuse("late.j2");
    for words in ["two", "three"] {
        project.write("parts/late.j2", words);
        watched.comes_to_say(words);
    }
}

#[test]
fn a_built_plan_is_reloaded_and_a_damaged_one_is_not() {
    let project = Project::new("");
    let build = |words| {
        project.write("main.kdl", saying(words));
        assert_eq!(project.run(&["build", "main.kdl", "-o", "out/plan.json"]).status, 0);
    };
    build("one");
    let watched = Watched::at(&project, "out/plan.json");
    build("two");
    watched.comes_to_say("two");
    let whole = fs::read(project.join("out/plan.json")).unwrap();
    project.write("out/plan.json", &whole[..whole.len() / 2]);
    assert_eq!(watched.comes_to_refuse("the plan is damaged").kind(), ErrorKind::Plan);
    assert_eq!(says(&watched.engine), "two");
    build("three");
    assert_eq!(watched.comes_to_say("three").generation, 3);
}

#[test]
fn a_broken_or_empty_project_keeps_the_last_good_plan_until_it_is_fixed() {
    let project = Project::new(&saying("one"));
    let watched = Watched::at(&project, "");
    for (kdl, cause) in [("prompt p { user text=\"tw", "main.kdl:1:"), ("", "no declaration")] {
        project.write("main.kdl", kdl);
        assert_eq!(watched.comes_to_refuse(cause).kind(), ErrorKind::Compile);
        assert_eq!((says(&watched.engine).as_str(), watched.engine.status().generation), ("one", 1));
    }
    project.write("main.kdl", saying("one"));
    assert_eq!(watched.comes_to_say("one").generation, 1);
    project.write("main.kdl", saying("two"));
    assert_eq!(watched.comes_to_say("two").generation, 2);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_is_not_read_while_it_is_being_written() {
    use std::io::Write;

    let project = Project::new(FROM_A_FILE).with("words.md", "one");
    let watched = Watched::at(&project, "");
    let mut file = fs::File::create(project.join("words.md")).unwrap();
    file.write_all(b"half").unwrap();
    watched.stays_silent();
    file.write_all(b" and half").unwrap();
    drop(file);
    assert_eq!(watched.comes_to_say("half and half").generation, 2);

    fs::remove_file(project.join("words.md")).unwrap();
    let mut file = fs::File::create(project.join("words.md")).unwrap();
    watched.stays_silent();
    file.write_all(b"anew").unwrap();
    drop(file);
    assert_eq!(watched.comes_to_say("anew").generation, 3);
}

/// Linux reports a write only to the folder that it went through, so one by a hard link elsewhere is unseen.
#[cfg(target_os = "linux")]
mod unreported {
    use std::time::Duration;

    use promptplan::Engine;

    use super::*;

    fn project() -> Project {
        let project = Project::new("").with("app/main.kdl", saying("one")).with("back/.keep", "");
        fs::hard_link(project.join("app/main.kdl"), project.join("back/door")).unwrap();
        project
    }

    #[test]
    fn nothing_is_read_while_the_project_is_left_alone() {
        let project = project();
        let watched = Watched::at(&project, "app");
        project.write("app/main.kdl", saying("two"));
        watched.comes_to_say("two");
        watched.stays_silent();

        // Any reading from now on would find this.
        project.write("back/door", saying("three"));
        assert_eq!(project.run(&["check", "app"]).status, 0);
        for other in ["app/.main.kdl.swp", "app/main.kdl~", "app/notes.txt", "app/.git/index", "beside.kdl"] {
            project.write(other, "noise");
        }
        watched.stays_silent();
        watched.engine.reload().unwrap();
        assert_eq!(says(&watched.engine), "three");
    }

    #[test]
    fn polling_finds_the_change() {
        let project = project();
        let watched = Watched::new(Engine::builder(project.join("app")).poll(Duration::from_millis(30)));
        for words in ["two", "six", "ten"] {
            project.write("back/door", saying(words));
            watched.comes_to_say(words);
        }
        watched.stays_silent();
    }
}
