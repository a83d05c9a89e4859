//! Ways to break the guard, which show that the property tests can fail.

use promptplan::Engine;
use serde_json::{Value, json};

use super::altered_plan;
use super::enclosures::{self, Enclosure};
use crate::support::Project;

#[derive(Clone, Copy)]
pub enum Sabotage {
    Intact,
    Plan(fn(&mut Value)),
    /// No plan can break an enclosure, so this writes each one again as a broken guard would have.
    Enclosures(fn(Enclosure<'_>) -> String),
}

pub const NO_KEYS: Sabotage = Sabotage::Plan(|plan| plan["delimiters"]["keys"] = json!([]));
pub const NO_ROLES: Sabotage =
    Sabotage::Plan(|plan| plan["delimiters"]["unprotected"] = json!(["<user", "<system"]));
pub const NO_OPENING_TAG: Sabotage =
    Sabotage::Plan(|plan| plan["delimiters"]["unprotected"] = json!(["<exact_text"]));
pub const OVER_EAGER: Sabotage =
    Sabotage::Plan(|plan| plan["delimiters"]["keys"].as_array_mut().unwrap().push(json!({"literal": "&"})));

/// The forger does not know this boundary, and has to learn it from an earlier render.
pub const ONE_BOUNDARY: Sabotage = Sabotage::Enclosures(|enclosure| {
    const BOUNDARY: &str = "5eed5eed5eed5eed";
    let opening_line = &enclosure.opening_line.replace(enclosure.boundary, BOUNDARY);
    Enclosure { opening_line, boundary: BOUNDARY, ..enclosure }.written()
});
pub const NO_CLOSING_LINE: Sabotage =
    Sabotage::Enclosures(|enclosure| format!("{}\n{}", enclosure.opening_line, enclosure.text));
pub const NO_RESERVED_KEYS: Sabotage =
    Sabotage::Enclosures(|enclosure| Enclosure { text: &enclosure.restored(), ..enclosure }.written());
/// Spells `<` as `&lt;`, even in a text that has that already.
pub const ONE_SPELLING: Sabotage = Sabotage::Enclosures(|enclosure| {
    let written = enclosure.written();
    if enclosure.opening_line.contains("&#060;") { written.replace("&#060;", "&lt;") } else { written }
});

impl Sabotage {
    pub fn engine(self, project: &Project) -> Engine {
        let change = if let Sabotage::Plan(change) = self { change } else { |_: &mut Value| {} };
        Engine::builder_from_plan(altered_plan(project, change)).load().unwrap()
    }

    /// What the broken guard sends in place of `text`.
    pub fn sent(self, text: String) -> String {
        if let Sabotage::Enclosures(rewrite) = self { enclosures::replace(&text, rewrite) } else { text }
    }
}
