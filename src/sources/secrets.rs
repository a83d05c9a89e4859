//! Keeps the values of secrets and API keys out of results and errors, where an upstream may have echoed them.

use serde_json::Value as Json;

use super::Environment;
use crate::error::Error;
use crate::plan::Plan;
use crate::template::tape::Tape;

/// A shorter secret cannot be told from ordinary text, so looking for it would corrupt values.
const SHORTEST_IN_DATA: usize = 8;
/// A garbled message does less harm than a garbled value.
const SHORTEST_IN_MESSAGE: usize = 4;

/// Each secret's value in each spelling, longest first, so that one which holds another goes whole.
pub(crate) struct Secrets(Vec<Spelling>);

struct Spelling {
    variable: String,
    text: String,
    stand_in: &'static str,
}

fn spellings(value: String) -> Vec<String> {
    let quoted = Json::from(value.as_str()).to_string();
    let in_json = quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned();
    let mut all = vec![in_json.replace('/', "\\/"), in_json];
    #[cfg(feature = "http")]
    all.push(crate::percent::encode(&value));
    all.push(value);
    all.dedup();
    all
}

impl Secrets {
    pub fn of(plan: &Plan, environment: &Environment) -> Secrets {
        let mut all = Vec::new();
        for variable in plan.secret_variables() {
            let is_key = plan.models.values().any(|model| plan.key_variable(model) == Some(variable));
            let stand_in = if is_key { "[key]" } else { "[secret]" };
            let texts = environment.key(variable).into_iter().flat_map(spellings);
            all.extend(texts.map(|text| Spelling { variable: variable.to_owned(), text, stand_in }));
        }
        all.sort_by_key(|spelling| std::cmp::Reverse(spelling.text.len()));
        Secrets(all)
    }

    fn at_least(&self, bytes: usize) -> impl Iterator<Item = &Spelling> {
        self.0.iter().filter(move |spelling| spelling.text.len() >= bytes)
    }

    /// The variable of a secret that `text` holds.
    pub fn found_in(&self, text: &str) -> Option<&str> {
        let found = self.at_least(SHORTEST_IN_DATA).find(|spelling| text.contains(&spelling.text));
        found.map(|spelling| spelling.variable.as_str())
    }

    fn replace(&self, text: &str, shortest: usize) -> String {
        self.at_least(shortest)
            .fold(text.to_owned(), |text, spelling| text.replace(&spelling.text, spelling.stand_in))
    }

    pub fn redact_message(&self, message: &str) -> String {
        self.replace(message, SHORTEST_IN_MESSAGE)
    }

    pub fn redact_error(&self, error: Error) -> Error {
        let message = self.redact_message(&error.to_string());
        error.reworded(message)
    }

    /// Redacts each string and key. Returns the variable of a secret that was there.
    pub fn redact_json(&self, json: &mut Json) -> Option<&str> {
        let redact =
            |text: &mut String| self.found_in(text).inspect(|_| *text = self.replace(text, SHORTEST_IN_DATA));
        let mut found = None;
        match json {
            Json::String(text) => found = redact(text),
            Json::Array(items) => {
                for item in items {
                    found = self.redact_json(item).or(found);
                }
            }
            Json::Object(entries) => {
                for (mut key, mut value) in std::mem::take(entries) {
                    found = redact(&mut key).or(self.redact_json(&mut value)).or(found);
                    entries.insert(key, value);
                }
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
        found
    }

    /// [`Secrets::redact_json`], for a tape.
    pub fn redact_tape(&self, tape: &mut Tape) -> Result<Option<&str>, serde_json::Error> {
        if self.found_in(tape.text()).is_none() {
            return Ok(None);
        }
        let mut json = tape.root().to_json();
        let found = self.redact_json(&mut json);
        *tape = Tape::of(&json)?;
        Ok(found)
    }
}
