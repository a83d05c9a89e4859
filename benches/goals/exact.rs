//! Whether real source files reach Claude byte for byte, as tool results. Nothing is timed, so any build will do.

use std::path::{Path, PathBuf};
use std::process::Command;

use promptplan::{Api, Engine};
use serde_json::{Value, json};

use crate::measure::{goal, project};

/// Frames, headers and hand-written tags, with names that source files also use.
const PROJECT: &str = r#"
model claude api=anthropic id="claude-sonnet-4-5" max-output-tokens=8192
input conversation messages trust=user
tool read description="Read a file." { param path string }
block rules text="Put a <summary>line</summary> before any <code>change</code>.\n[IMPORTANT] Read a file first."
block goals header="GOALS AND INTERESTS" text="Keep the build green."
block readme tag=readme text="A library."
block plan tag=item text="Review the dependencies."
prompt p model=claude {
    tools read
    system { use rules goals readme plan }
    history conversation
}
"#;

pub fn run() {
    let engine = Engine::load(project(PROJECT).path()).unwrap();
    let packages = dependencies();
    let (mut files, mut bytes, mut plain, mut enclosed) = (0, 0, 0, 0);
    for path in packages.iter().flat_map(|folder| rust_files(folder)) {
        let Ok(source) = std::fs::read_to_string(&path) else { continue };
        files += 1;
        bytes += source.len();
        match sent(&engine, &source) {
            sent if sent == source => plain += 1,
            sent if inside_enclosure(&sent) == Some(&source) => enclosed += 1,
            _ => println!("  changed: {}", path.display()),
        }
    }
    let what =
        format!("{files} files of {} packages ({} MB), byte for byte", packages.len(), bytes / 1_000_000);
    let share = 100.0 * f64::from(plain + enclosed) / f64::from(files);
    goal(&what, &format!("{share:.2}% ({enclosed} enclosed)"), "100%", plain + enclosed == files);
}

/// The folder of each package from a registry that this platform's build uses.
fn dependencies() -> Vec<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let folder = |package: &Value| Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("");
    metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|package| !package["source"].is_null())
        .map(folder)
        .collect()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => rust_files(&path),
        Some(extension) if extension == "rs" => vec![path],
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| within(entry.unwrap().path())).collect()
}

/// The text of the result in the request's body.
fn sent(engine: &Engine, source: &str) -> String {
    let conversation = json!([
        {"role": "user", "content": "Read it."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "read", "input": {"path": "f"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": source}]},
    ]);
    let assembly = engine.assemble_blocking("p", json!({"conversation": conversation})).unwrap();
    let body = assembly.request(Api::Anthropic).unwrap().body;
    body["messages"][2]["content"][0]["content"].as_str().unwrap_or_default().to_owned()
}

fn inside_enclosure(sent: &str) -> Option<&str> {
    let (opening, rest) = sent.split_once('\n')?;
    let (boundary, _) = opening.strip_prefix("<exact_text boundary=\"")?.split_once('"')?;
    rest.strip_suffix(&format!("\n</exact_text boundary=\"{boundary}\">"))
}
