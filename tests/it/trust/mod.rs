//! Trust, escaping and the promise that data cannot open or close a frame or a message.

mod enclosures;
mod escaping;
mod exact;
mod forgeries;
mod histories;
mod levels;
mod probe;
mod projects;
mod properties;
mod reader;
mod sabotage;

use serde_json::Value;

use crate::support::Project;

/// The project's built plan after `change`, sealed again so that it loads.
fn altered_plan(project: &Project, change: impl FnOnce(&mut Value)) -> String {
    let mut file: Value = serde_json::from_str(&promptplan::build(project.path()).unwrap()).unwrap();
    change(&mut file["plan"]);
    file["hash"] = blake3::hash(file["plan"].to_string().as_bytes()).to_hex().as_str().into();
    file.to_string()
}
