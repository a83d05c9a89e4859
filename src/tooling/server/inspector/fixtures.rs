//! The fixtures that the page offers: each test's data, and the JSON files and transcripts in `fixtures/`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value as Json, json};

use crate::compiler::suite::Test;
use crate::disk;
use crate::engine::{Engine, PlanOrigin};

const FOLDER: &str = "fixtures";
const MAX_DEPTH: usize = 4;
const MAX_FILES: usize = 1_000;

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
        for entry in disk::entries(path) {
            if let Some(inner) =
                entry.file_name().and_then(OsStr::to_str).filter(|inner| !inner.starts_with('.'))
            {
                collect(&entry, &format!("{name}/{inner}"), depth + 1, files);
            }
        }
    }
}

/// The page's list of fixtures. A file has no prompt, since it suits any.
pub(super) fn list(tests: &[Test], files: &BTreeMap<String, FixtureFile>) -> Json {
    let tests =
        tests.iter().map(|test| json!({"id": test_id(test), "name": test.name, "prompt": test.prompt}));
    tests.chain(files.keys().map(|name| json!({"id": name, "name": name, "prompt": null}))).collect()
}
