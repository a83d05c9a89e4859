//! The fixtures that the page offers: each test's data, and the JSON files and transcripts in `fixtures/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use crate::compiler::suite::Test;
use crate::engine::{Engine, PlanOrigin};

const FOLDER: &str = "fixtures";
const MAX_DEPTH: usize = 4;
const MAX_FILES: usize = 1_000;

#[derive(Serialize)]
pub(super) struct FixtureItem {
    id: String,
    name: String,
    /// The prompt of a test. `None` for a file, which suits any prompt.
    prompt: Option<String>,
}

pub(super) struct FixtureFile {
    pub path: PathBuf,
    /// The page asks often and a fixture may be large, so an edit is noticed by the file's size and time.
    pub version: (u64, Option<SystemTime>),
}

pub(super) fn test_id(test: &Test) -> String {
    format!("test:{}", test.name)
}

pub(super) fn is_transcript(id: &str) -> bool {
    id.starts_with(FOLDER) && id.ends_with(".jsonl")
}

/// The fixture files by id, which is the path from the project's folder. A request can name no other file.
pub(super) fn files(engine: &Engine) -> BTreeMap<String, FixtureFile> {
    let mut files = BTreeMap::new();
    if let Some(path) = engine.path() {
        collect(&PlanOrigin::Path(path.to_owned()).folder().join(FOLDER), FOLDER, 0, &mut files);
    }
    files
}

/// Symbolic links are not followed, as they could lead out of the project.
fn collect(path: &Path, name: &str, depth: usize, files: &mut BTreeMap<String, FixtureFile>) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if metadata.is_file() && (name.ends_with(".json") || is_transcript(name)) && files.len() < MAX_FILES {
        let version = (metadata.len(), metadata.modified().ok());
        files.insert(name.to_owned(), FixtureFile { path: path.to_owned(), version });
    } else if metadata.is_dir() && depth <= MAX_DEPTH {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        for inner in names.iter().filter(|inner| !inner.starts_with('.')) {
            collect(&path.join(inner), &format!("{name}/{inner}"), depth + 1, files);
        }
    }
}

pub(super) fn list(tests: &[Test], files: &BTreeMap<String, FixtureFile>) -> Vec<FixtureItem> {
    let test = |test: &Test| FixtureItem {
        id: test_id(test),
        name: test.name.clone(),
        prompt: Some(test.prompt.clone()),
    };
    let file = |name: &String| FixtureItem { id: name.clone(), name: name.clone(), prompt: None };
    tests.iter().map(test).chain(files.keys().map(file)).collect()
}
