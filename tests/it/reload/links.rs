//! Symbolic links, and the deployments that are made of them.

use std::fs;
use std::os::unix::fs::symlink;

use super::{Watched, saying, says};
use crate::support::Project;

/// Makes or repoints a link in one step.
fn point(project: &Project, link: &str, target: &str) {
    let draft = project.join(link).with_file_name("..draft");
    fs::create_dir_all(draft.parent().unwrap()).unwrap();
    symlink(target, &draft).unwrap();
    fs::rename(draft, project.join(link)).unwrap();
}

#[test]
fn a_linked_file_follows_its_target_and_the_link() {
    let project = Project::new("").with("store/a.kdl", saying("one")).with("other/b.kdl", saying("four"));
    point(&project, "app/main.kdl", "../store/a.kdl");
    let watched = Watched::at(&project, "app");
    project.write("store/a.kdl", saying("two"));
    watched.comes_to_say("two");
    project.write("store/draft", saying("three"));
    fs::rename(project.join("store/draft"), project.join("store/a.kdl")).unwrap();
    watched.comes_to_say("three");
    point(&project, "app/main.kdl", "../other/b.kdl");
    watched.comes_to_say("four");
    project.write("other/b.kdl", saying("five"));
    watched.comes_to_say("five");
}

#[test]
fn a_root_link_may_be_repointed_left_dangling_or_looped() {
    let project = Project::new("").with("v1/main.kdl", saying("one")).with("v2/main.kdl", saying("two"));
    point(&project, "release", "v1");
    point(&project, "current", "release");
    let watched = Watched::at(&project, "current");
    point(&project, "release", "v2");
    watched.comes_to_say("two");
    project.write("v2/main.kdl", saying("edited"));
    watched.comes_to_say("edited");
    point(&project, "current", "current");
    watched.comes_to_refuse("symbolic links");
    point(&project, "current", "v3");
    watched.comes_to_refuse("no such file");
    assert_eq!(says(&watched.engine), "edited");
    project.write("v3/main.kdl", saying("three"));
    watched.comes_to_say("three");
}

/// As the kubelet does it: a new hidden folder, a swap of `..data`, and the old folder removed.
#[test]
fn each_swap_of_a_config_map_is_one_reload() {
    for path in ["map", "map/main.kdl"] {
        let project = Project::new("");
        let publish = |version: u64| {
            let kdl = format!(
                "block b file=\"b.md\"\nprompt p {{ user text=\"{version} {{% include 'b.md' %}}\" }}"
            );
            project.write(&format!("map/..{version}/main.kdl"), kdl);
            project.write(&format!("map/..{version}/b.md"), version.to_string());
            point(&project, "map/..data", &format!("..{version}"));
        };
        publish(1);
        for key in ["main.kdl", "b.md"] {
            point(&project, &format!("map/{key}"), &format!("..data/{key}"));
        }
        let watched = Watched::at(&project, path);
        for version in 2..5 {
            publish(version);
            fs::remove_dir_all(project.join(&format!("map/..{}", version - 1))).unwrap();
            let status = watched.until(|_| true);
            assert_eq!((status.generation, says(&watched.engine)), (version, format!("{version} {version}")));
        }
    }
}

#[test]
fn a_named_file_may_link_within_the_project_and_not_out_of_it() {
    let project = Project::new("").with("app/main.kdl", "block b file=\"b.md\"\nprompt p { user { use b } }");
    let project = project.with("app/texts/b.md", "one").with("outside.md", "private");
    point(&project, "app/b.md", "texts/b.md");
    let watched = Watched::at(&project, "app");
    project.write("app/texts/b.md", "two");
    watched.comes_to_say("two");
    point(&project, "app/b.md", "../outside.md");
    watched.comes_to_refuse("`b.md` is a link to a file outside the project");
    assert_eq!(says(&watched.engine), "two");
}
