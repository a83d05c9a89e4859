//! Which of the outer layers may name which.

use std::path::{Path, PathBuf};

/// Each layer, and the only modules that may use it.
const USERS: [(&str, &[&str]); 5] = [
    ("cli", &[]),
    ("lsp", &["cli"]),
    ("server", &["cli"]),
    ("probe", &["cli"]),
    // The inspector is `explain` in a browser.
    ("report", &["cli", "server/inspector"]),
];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned())),
    }
}

#[test]
fn no_layer_reaches_up_or_across() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut uses = 0;
    for file in rust_files(&source) {
        let (code, name) = (std::fs::read_to_string(&file).unwrap(), file.strip_prefix(&source).unwrap());
        for (layer, users) in USERS.iter().filter(|(layer, _)| code.contains(&format!("crate::{layer}::"))) {
            let is_allowed = users.iter().chain([layer]).any(|user| name.starts_with(user));
            assert!(is_allowed, "{} uses `{layer}`", name.display());
            uses += 1;
        }
    }
    assert!(uses > 0, "no source was read");
}
