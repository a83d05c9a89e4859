use promptplan::Engine;
use serde_json::json;

use crate::support::{Project, text};

const PROMPT: &str = "prompt p { user { use shared } }";

fn codes(path: &std::path::Path) -> Vec<&'static str> {
    promptplan::check(path).iter().map(|found| found.code).collect()
}

#[test]
fn imports_may_overlap_and_form_a_circle() {
    let project = Project::new("not read")
        .with("my agent/main.kdl", format!("import \"../common\"\nimport \"../common/parts\"\n{PROMPT}"))
        .with("common/a.kdl", "import \"../my agent\"")
        .with("common/parts/b.kdl", "block shared file=\"../text/shared.md\"")
        .with("common/text/shared.md", "shared text");
    let assembly = Engine::load(project.join("my agent")).unwrap().assemble_blocking("p", ()).unwrap();
    assert_eq!(text(&assembly), "shared text");
}

#[test]
fn a_file_of_another_kind_is_not_read_as_kdl() {
    let project = Project::new("import \"plan.json\"\nprompt p { user text=hi }");
    let project = project.with("plan.json", r#"{"format": 1}"#);
    assert_eq!([project.path(), &project.join("plan.json")].map(codes), [["unreadable"]; 2]);
    let ran = project.run(&["build", "plan.json", "-o", "-"]);
    assert!(ran.status == 1 && ran.stderr.contains("it is not a `.kdl` file or a folder"), "{ran:?}");
}

#[test]
fn a_single_file_is_a_project_without_its_neighbours() {
    let project =
        Project::new("prompt p { user file=\"a.md\" }").with("a.md", "A").with("other.kdl", "broken {");
    assert_eq!(codes(&project.join("main.kdl")), [""; 0]);
    assert_eq!(codes(project.path()), ["syntax"]);
}

#[test]
fn paths_stay_inside_the_project() {
    for path in ["../secret.md", "a/../../secret.md", "/etc/hostname", "..\\\\secret.md"] {
        let project =
            Project::new("").with("secret.md", "x").with("in/main.kdl", format!("block b file=\"{path}\""));
        assert_eq!(codes(&project.join("in")), ["outside-project"], "{path}");
    }
}

#[cfg(unix)]
#[test]
fn links_neither_escape_nor_loop() {
    let project = Project::new("").with("secret.md", "x").with("in/main.kdl", "block b file=\"link.md\"");
    std::os::unix::fs::symlink("../secret.md", project.join("in/link.md")).unwrap();
    std::os::unix::fs::symlink(".", project.join("in/again")).unwrap();
    assert_eq!(codes(&project.join("in")), ["outside-project"]);
}

#[test]
fn an_unreadable_file_is_one_error_that_names_the_cause() {
    let utf16: Vec<u8> =
        "\u{feff}block shared text=\"x\"".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, cause) in
        [(&utf16[..], "it is UTF-16"), (b"\nblock shared text=\"caf\xe9\"", "line 2 is not UTF-8")]
    {
        let errors = Project::new(PROMPT).with("b.kdl", bytes).errors();
        assert!(
            matches!(&errors[..], [only] if only.code == "encoding" && only.message.contains(cause)),
            "{errors:?}"
        );
        assert!(errors[0].location.file.ends_with("b.kdl"));
    }
}

#[test]
fn a_project_with_nothing_in_it_is_an_error() {
    let project = Project::new("// soon\n");
    assert_eq!(codes(project.path()), ["empty-project"]);
    assert_eq!(codes(&project.join("absent")), ["unreadable"]);
}

#[test]
fn a_bom_and_crlf_move_no_column() {
    let project = Project::new("\u{feff}prompt p { user template=\"t.j2\" }\r\n")
        .with("t.j2", "\u{feff}a\r\né {{ nope }}\r\n");
    let at = &project.errors()[0].location;
    assert!(at.file.ends_with("t.j2"));
    assert_eq!((at.line, at.column, at.end_column), (2, 6, 10));
    assert_eq!(Project::new("\u{feff}blok").errors()[0].location.column, 1);
    project.write("t.j2", "\u{feff}a\r\nb\r\n");
    assert_eq!(project.text(json!({})), "a\nb");
}

#[test]
fn a_source_that_moves_to_another_folder_is_another_source() {
    let [here, there] = ["a/source.kdl", "b/source.kdl"].map(|path| {
        let project = Project::new(r#"prompt p { user tag=notes text="{{ notes }}" }"#)
            .with(path, r#"source notes string file="notes.md" ttl=forever"#);
        let built: serde_json::Value =
            serde_json::from_str(&promptplan::build(project.path()).unwrap()).unwrap();
        built["plan"]["sources"]["notes"]["fingerprint"].clone()
    });
    assert_ne!(here, there);
}
