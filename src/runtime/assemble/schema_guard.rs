//! Guards a tool's JSON Schema. Its prose is escaped. Its values and property names are never altered, as the model
//! must send them back.

use std::sync::Arc;

use serde_json::Value as Json;

use super::AssemblyJob;
use super::loose_text::LooseText;
use crate::plan::EscapePolicy;
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, GuardCounts, TokenFamilies};

const PROSE: [&str; 3] = ["description", "title", "$comment"];
/// The keywords that hold instances, in which `description` is a key like any other.
const INSTANCES: [&str; 4] = ["enum", "const", "default", "examples"];
/// The keywords whose keys are names, and not keywords.
const BY_NAME: [&str; 5] = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];

pub(super) struct SchemaGuard<'p, 'a> {
    job: AssemblyJob<'a>,
    policy: &'p EscapePolicy,
    /// The guard of the keys that are structure even inside a JSON string. `None` for trusted text.
    reserved: Option<Arc<Guard>>,
}

impl<'p, 'a> SchemaGuard<'p, 'a> {
    pub fn new(job: AssemblyJob<'a>, policy: &'p EscapePolicy) -> Self {
        let reserved =
            policy.is_guarded().then(|| job.program.guard.reserved(TokenFamilies::of(job.model())));
        SchemaGuard { job, policy, reserved }
    }

    /// Escapes the schema's prose. `None` if the rest holds a key that may be neither sent nor altered.
    pub fn guard(&self, schema: &mut Json) -> Result<Option<GuardCounts>, Error> {
        let mut counts = GuardCounts::default();
        self.guard_prose(schema, &mut counts)?;
        Ok((!self.holds_reserved_key(schema)).then_some(counts))
    }

    pub fn holds_reserved_key(&self, json: &Json) -> bool {
        let Some(reserved) = &self.reserved else { return false };
        match json {
            Json::String(text) => reserved.holds_key(text),
            Json::Array(items) => items.iter().any(|item| self.holds_reserved_key(item)),
            Json::Object(entries) => {
                entries.iter().any(|(key, item)| reserved.holds_key(key) || self.holds_reserved_key(item))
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
