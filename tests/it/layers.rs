//! Holds `src/` to the layers of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each layer, the others that it may use, and what it must never name.
const LAYERS: [(&str, &[&str], &[&str]); 5] = [
    ("plan", &[], &["minijinja", "tokio", "std::fs", "std::thread"]),
    (
        "runtime",
        &["plan"],
        &["tokio", "kdl::", "std::fs", "std::env", "std::process", "std::thread", "::now()"],
    ),
    ("compiler", &["plan", "runtime", "disk"], &["tokio", "::now()"]),
    ("engine", &["plan", "runtime", "compiler", "disk"], &[]),
    ("tooling", &["plan", "runtime", "compiler", "engine", "disk"], &[]),
];

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.to_owned())),
    }
}

fn layer_folder(layer: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)
}

/// The code of each file in `folder`, without its comments and its tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let is_test = |file: &PathBuf| {
        file.strip_prefix(folder).unwrap().iter().any(|part| part.to_string_lossy().starts_with("test"))
    };
    let read = |file: PathBuf| {
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        (file, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    let sources: Vec<_> = rust_files(folder).into_iter().filter(|file| !is_test(file)).map(read).collect();
    assert!(!sources.is_empty(), "{folder:?} has no source");
    sources
}

/// The identifier after each `prefix`.
fn names_after<'c>(code: &'c str, prefix: &str) -> Vec<&'c str> {
    let name = |rest: &'c str| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    code.split(prefix).skip(1).map(name).collect()
}

#[test]
fn a_layer_uses_only_those_below_it() {
    for (layer, below, forbidden) in LAYERS {
        for (file, code) in sources(&layer_folder(layer)) {
            for used in names_after(&code, "crate::") {
                assert!(used == layer || below.contains(&used), "{file:?} uses `crate::{used}`");
            }
            assert_eq!(forbidden.iter().find(|name| code.contains(**name)), None, "{file:?}");
        }
    }
}

#[test]
fn no_folders_of_a_layer_form_a_circle() {
    for (layer, ..) in LAYERS {
        let folders = layer_folder(layer).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let uses = |folder: PathBuf| {
            let code: String = sources(&folder).into_iter().map(|(_, code)| code).collect();
            let used = names_after(&code, &format!("crate::{layer}::")).into_iter().map(String::from);
            (folder.file_name().unwrap().to_str().unwrap().to_owned(), used.collect())
        };
        let mut left: BTreeMap<String, BTreeSet<String>> =
            folders.filter(|path| path.is_dir()).map(uses).collect();
        while !left.is_empty() {
            let is_lowest =
                |name: &&String| left[*name].iter().all(|used| used == *name || !left.contains_key(used));
            let lowest = left
                .keys()
                .find(is_lowest)
                .unwrap_or_else(|| panic!("a circle in `{layer}`: {left:?}"))
                .clone();
            left.remove(&lowest);
        }
    }
}

#[test]
fn no_two_types_of_a_layer_share_a_name() {
    let mut shared = Vec::new();
    for (layer, ..) in LAYERS {
        let mut seen = BTreeMap::new();
        for (file, code) in sources(&layer_folder(layer)) {
            for line in code.lines().filter(|line| !line.starts_with(' ')) {
                for name in ["struct ", "enum ", "trait ", "type "]
                    .iter()
                    .flat_map(|keyword| names_after(line, keyword))
                {
                    shared.extend(
                        seen.insert(name.to_owned(), file.clone())
                            .map(|other| (name.to_owned(), other, file.clone())),
                    );
                }
            }
        }
    }
    assert_eq!(shared, []);
}
