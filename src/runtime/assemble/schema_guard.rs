//! Guards a tool's JSON Schema. Its prose is escaped. Its values and property names are never altered, as the model
//! must send them back.

use std::sync::Arc;

use serde_json::Value as Json;

use super::AssemblyJob;
use super::loose_text::LooseText;
use crate::plan::EscapePolicy;
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, GuardCounts, TokenFamilies, has_tag_characters};

const PROSE: [&str; 3] = ["description", "title", "$comment"];
/// The keywords that hold instances, in which `description` is a key like any other.
const INSTANCES: [&str; 5] = ["enum", "const", "default", "examples", "example"];
/// The keywords whose keys are names, and not keywords.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

pub(super) struct SchemaGuard<'p, 'a> {
    job: AssemblyJob<'a>,
    policy: &'p EscapePolicy,
    /// The guard of the keys that are structure even inside a JSON string. `None` for trusted text.
    reserved: Option<Arc<Guard>>,
}

impl<'p, 'a> SchemaGuard<'p, 'a> {
    pub fn new(job: AssemblyJob<'a>, policy: &'p EscapePolicy) -> Self {
        let reserved =
            policy.is_guarded().then(|| job.program.guard.in_schemas(TokenFamilies::of(job.model())));
        SchemaGuard { job, policy, reserved }
    }

    /// Escapes the schema's prose. `None` if the rest holds text that may be neither sent nor altered.
    pub fn guard(&self, schema: &mut Json) -> Result<Option<GuardCounts>, Error> {
        let mut counts = GuardCounts::default();
        self.guard_prose(schema, &mut counts)?;
        Ok((!self.must_refuse(schema)).then_some(counts))
    }

    /// Whether some string holds a reserved key, or tag characters, for which a value has no opening line to warn.
    pub fn must_refuse(&self, json: &Json) -> bool {
        let Some(reserved) = &self.reserved else { return false };
        let is_unsafe = |text: &str| reserved.holds_key(text) || has_tag_characters(text);
        match json {
            Json::String(text) => is_unsafe(text),
            Json::Array(items) => items.iter().any(|item| self.must_refuse(item)),
            Json::Object(entries) => {
                entries.iter().any(|(key, item)| is_unsafe(key) || self.must_refuse(item))
            }
            _ => false,
        }
    }

    fn guard_prose(&self, schema: &mut Json, counts: &mut GuardCounts) -> Result<(), Error> {
        let keywords = match schema {
            Json::Array(schemas) => {
                return schemas.iter_mut().try_for_each(|inner| self.guard_prose(inner, counts));
            }
            Json::Object(keywords) => keywords,
            _ => return Ok(()),
        };
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                (keyword, _) if INSTANCES.contains(&keyword) => {}
                (keyword, Json::String(text)) if PROSE.contains(&keyword) => {
                    *counts += self.job.guard_loose_texts(vec![LooseText {
                        policy: self.policy,
                        text,
                        enclosed_as: None,
                    }])?;
                }
                (keyword, Json::Object(named)) if BY_NAME.contains(&keyword) => {
                    named.values_mut().try_for_each(|inner| self.guard_prose(inner, counts))?;
                }
                (_, inner) => self.guard_prose(inner, counts)?,
            }
        }
        Ok(())
    }
}
