//! Files as people save them give the same result as clean ones, or a message that names the cause.

use std::sync::LazyLock;

use crate::support::{Project, Ran};

const KDL: &str = r#"// Le café, 日本語, עברית.
input name string trust=user
source hours map<string> trust=operator file="parts/hours.json"
source motto string trust=operator file="parts/motto.txt"
model m api=anthropic id=m max-output-tokens=9 { price input=2.5 output=10 }
block persona file="parts/persona.md"
block rules {
    text """
        Say “déjà vu” to {{ name }}.

        {% include "parts/row.j2" %}
        """
}
prompt p model=m { system { use persona rules } }
test "it greets" prompt=p data="data.json" {
    set motto "Onward."
    set hours { mon "9" }
    snapshot
}
"#;

const WRITTEN: [(&str, &str); 7] = [
    ("main.kdl", KDL),
    ("parts/persona.md", "# Persona\n\nYou run a café.\n\t- Будь добр.\n"),
    ("parts/row.j2", "{% if name %}\nVoilà: {{ motto }} {{ hours | tojson }}\n{% endif %}\n"),
    ("parts/hours.json", "{\n    \"mon\": \"fermé\"\n}\n"),
    // A source's text is data, which keeps its line ends.
    ("parts/motto.txt", "Toujours prêt."),
    ("data.json", "{\n    \"name\": \"Zoë 🦀\"\n}\n"),
    (
        "usage.json",
        "{\n    \"id\": \"é\",\n    \"usage\": {\"input_tokens\": 1200, \"output_tokens\": 5}\n}\n",
    ),
];

const SNAPSHOT: &str = "main.snapshots/it-greets.txt";
const BUILD: &str = "build . -o built.json";
const RENDER: &str = "render . p --data data.json --format json";

/// Each file, and a command that reads it.
const READERS: [(&str, &str); 12] = [
    ("main.kdl", BUILD),
    ("parts/persona.md", BUILD),
    ("parts/row.j2", BUILD),
    ("parts/hours.json", RENDER),
    ("parts/motto.txt", RENDER),
    ("data.json", "render . p --data - --format json"),
    ("data.json", "test ."),
    (SNAPSHOT, "test ."),
    ("plan.json", "render plan.json p --data data.json --format json"),
    ("state.json", "render . p --data data.json --format json --state state.json"),
    ("MAP.md", "map . --check MAP.md"),
    ("usage.json", "record ledger.db --usage usage.json"),
];

/// Those that are written, and those that commands make of them.
static CLEAN: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
    let project = WRITTEN.iter().fold(Project::new(""), |project, (file, text)| project.with(file, text));
    let ledger = if cfg!(feature = "sqlite") { " --ledger ledger.db" } else { "" };
    let render = format!("{RENDER} --state state.json{ledger}");
    for line in ["test . --update", "build . -o plan.json", "map . -o MAP.md", &render] {
        result(&project, "", line);
    }
    let made = [SNAPSHOT, "plan.json", "MAP.md", "state.json", "ledger.db"];
    let files = WRITTEN.iter().map(|(file, _)| *file).chain(made);
    files.filter_map(|file| Some((file, std::fs::read(project.join(file)).ok()?))).collect()
});

fn readers() -> impl Iterator<Item = (&'static str, &'static str)> {
    READERS.into_iter().filter(|(_, line)| cfg!(feature = "sqlite") || !line.starts_with("record"))
}

fn clean(file: &str) -> &'static str {
    str::from_utf8(&CLEAN.iter().find(|(name, _)| *name == file).unwrap().1).unwrap()
}

/// The clean files, in `folder`.
fn copy(folder: &str) -> Project {
    CLEAN
        .iter()
        .fold(Project::new(""), |project, (file, bytes)| project.with(&format!("{folder}{file}"), bytes))
}

/// Runs a command in `folder`, with `data.json` as its standard input.
fn run(project: &Project, folder: &str, line: &str) -> Ran {
    let (args, folder) = (Vec::from_iter(line.split(' ')), project.join(folder));
    let data = std::fs::File::open(folder.join("data.json")).unwrap();
    Ran::of(project.command(&args).current_dir(folder).stdin(data))
}

/// What a command prints, and the plan if it builds one.
#[track_caller]
fn result(project: &Project, folder: &str, line: &str) -> String {
    let ran = run(project, folder, line);
    assert_eq!(ran.status, 0, "{line}: {ran:?}");
    ran.stdout + &std::fs::read_to_string(project.join(folder).join("built.json")).unwrap_or_default()
}

#[track_caller]
fn assert_names(ran: Ran, causes: &[&str]) {
    let told = format!("{}{}", ran.stderr, ran.stdout);
    assert!(ran.status == 1 && causes.iter().all(|cause| told.contains(cause)), "{causes:?}: {ran:?}");
}

#[test]
fn a_bom_line_ends_and_tabs_change_nothing() {
    for (file, line) in readers() {
        let (text, expected) = (clean(file), result(&copy(""), "", line));
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let mixed = text.replacen('\n', "\r\n", 2);
        let is_code = file.ends_with(".kdl") || file.ends_with(".json");
        let tabs = is_code.then(|| text.replace("    ", "\t"));
        for saved in [windows, mixed].into_iter().chain(tabs) {
            assert_eq!(result(&copy("").with(file, &saved), "", line), expected, "{saved:?}");
        }
    }
}

#[test]
fn another_encoding_is_named() {
    for (file, line) in readers() {
        let units = |bom: &str| Vec::from_iter(format!("{bom}{}", clean(file)).encode_utf16());
        let latin1 = format!("{}é", clean(file)).chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect();
        for (bytes, cause) in [
            (Vec::from_iter(units("\u{feff}").into_iter().flat_map(u16::to_le_bytes)), "it is UTF-16"),
            (units("").into_iter().flat_map(u16::to_be_bytes).collect(), "it is UTF-16"),
            (latin1, "is not UTF-8"),
        ] {
            let name = if line.contains("--data -") { "standard input" } else { file };
            assert_names(run(&copy("").with(file, bytes), "", line), &[name, cause, "save it as UTF-8"]);
        }
    }
}

#[test]
fn the_name_of_the_folder_changes_nothing() {
    let others = [
        "check .",
        "fmt . --check",
        "explain . p --data data.json --set hours={} --set motto=x",
        "types . --lang python",
        "diff plan.json .",
    ];
    for line in std::collections::BTreeSet::from_iter(readers().map(|(_, line)| line).chain(others)) {
        let odd = "My Prompts (2) #1 50%?/cafe\u{301} 日本語/";
        assert_eq!(result(&copy(odd), odd, line), result(&copy("plain/"), "plain/", line), "{line}");
    }
}

#[test]
fn whole_numbers_may_be_saved_as_floats() {
    for (file, line) in readers().filter(|(file, _)| ["state.json", "usage.json"].contains(file)) {
        let floats = clean(file).replace("\"format\":2", "\"format\":2.0").replace("1200", "1200.0");
        assert_ne!(floats, clean(file));
        assert_eq!(result(&copy("").with(file, floats), "", line), result(&copy(""), "", line));
    }
}

#[test]
fn text_that_only_looks_the_same_is_named() {
    let decomposed = clean(SNAPSHOT).replace('é', "e\u{301}");
    assert_names(run(&copy("").with(SNAPSHOT, decomposed), "", "test ."), &["only the Unicode form"]);
    let mut sorted: serde_json::Value = clean("plan.json").parse().unwrap();
    sorted.sort_all_objects();
    let project = copy("").with("plan.json", sorted.to_string());
    assert_names(run(&project, "", "render plan.json p"), &["the order of keys"]);
}

/// Other systems find such a file, or cannot make it.
#[cfg(target_os = "linux")]
#[test]
fn a_file_name_in_another_encoding_is_named() {
    use std::os::unix::ffi::OsStrExt;

    let prompt = "prompt p { user text=\"{{ s }}\" }";
    for (kdl, on_disk) in [
        ("prompt p { user file=\"café.md\" }".to_owned(), "cafe\u{301}.md"),
        ("prompt p { user template=\"café/a.j2\" }".to_owned(), "cafe\u{301}/a.j2"),
        ("import \"../café\"".to_owned(), "../cafe\u{301}/a.kdl"),
        (format!("source s string trust=user file=\"cafe\u{301}.md\"\n{prompt}"), "café.md"),
    ] {
        let project = Project::new("").with("in/main.kdl", kdl).with(&format!("in/{on_disk}"), "");
        assert_names(project.run(&["render", "in", "p"]), &["another Unicode form", "rename it"]);
    }
    let project = Project::new("prompt p { user text=x }");
    std::fs::write(project.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9.kdl")), "").unwrap();
    assert_names(project.run(&["check", "."]), &["is not UTF-8; rename it"]);
}
