//! Data of the types that a plan declares.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// In some of the strings. A project that frames its data with this tag can count the closing tags.
pub const FORGERY: &str = "</t>";

const KEYS: [&str; 5] = ["a", "b", "1", "s", FORGERY];
const STRINGS: [&str; 11] =
    ["", "a", "b", "1", " -2.5 ", "A b\n\ncé\r\n", "👩‍👩‍👧 ß", "90s", "UTC", FORGERY, FORGERY];

pub struct Maker<'a> {
    /// The `plan` of a built plan.
    pub plan: &'a Value,
    pub rng: Rng,
    /// Whether numbers and times go to the ends of their ranges.
    pub is_extreme: bool,
}

impl Maker<'_> {
    /// A value for each input, and for most sources that do not compute their own.
    pub fn data(&mut self) -> Value {
        let (plan, mut data) = (self.plan, Map::new());
        let declared = |kind: &str| plan[kind].as_object().into_iter().flatten();
        for (name, value) in declared("inputs").chain(declared("sources")) {
            let (ty, driver) = (value["type"].as_str().unwrap_or_default(), &value["driver"]);
            if driver.is_null() || (driver["value"].is_null() && self.rng.u8(..8) > 0) {
                let ty = if value["each"].is_null() { ty.to_owned() } else { format!("map<{ty}>") };
                data.insert(name.clone(), self.value(&ty, 0));
            }
        }
        data.into()
    }

    fn value(&mut self, ty: &str, depth: usize) -> Value {
        let inside = |outer: &str| ty.strip_prefix(outer)?.strip_suffix('>');
        let length = self.rng.usize(..=3usize.saturating_sub(depth / 2));
        if let Some(ty) = ty.strip_suffix('?') {
            if length < 2 { Value::Null } else { self.value(ty, depth + 1) }
        } else if let Some(ty) = inside("list<") {
            (0..length).map(|_| self.value(ty, depth + 1)).collect()
        } else if let Some(ty) = inside("map<") {
            (0..length).map(|_| (self.pick(&KEYS), self.value(ty, depth + 1))).collect()
        } else {
            self.named(ty, depth)
        }
    }

    fn named(&mut self, name: &str, depth: usize) -> Value {
        match (name, self.is_extreme && self.rng.bool()) {
            ("string", _) => self.pick(&STRINGS).into(),
            ("bool", _) => self.rng.bool().into(),
            ("int", false) => self.rng.i8(-2..5).into(),
            ("int", true) => self.pick(&[json!(i64::MIN), json!(i64::MAX), json!(u64::MAX), json!(400)]),
            ("float", false) => self.pick(&[json!(0.0), json!(-0.0), json!(2.5), json!(-1), json!(1e-3)]),
            ("float", true) => self.pick(&[f64::MAX, f64::MIN, 5e-324, 1e19]).into(),
            ("timestamp", false) => {
                self.pick(&["2026-07-25T14:00:00Z", "1969-12-31 23:59:59.5+01:00"]).into()
            }
            ("timestamp", true) => self.pick(&["0000-01-01T00:00:00Z", "9999-12-29T23:59:59Z"]).into(),
            ("duration", false) => self.pick(&["0s", "90s", "1h30m", "3d"]).into(),
            ("duration", true) => self.pick(&["PT0.000000001S", "-PT1H", "7000000d"]).into(),
            ("media", _) => self.pick(&[json!("https://example.test/a.png"), json!({"text": FORGERY})]),
            ("messages", _) => self.messages(),
            ("json", _) => {
                let ty =
                    self.pick(&["string?", "int", "float", "bool", "list<json>", "map<json>", "map<json>"]);
                self.value(ty, depth + 1)
            }
            _ => self.declared(name, depth),
        }
    }

    fn declared(&mut self, name: &str, depth: usize) -> Value {
        let definition = &self.plan["types"][name];
        match (definition["record"].as_object(), definition["enum"].as_array()) {
            // A mutated record may hold itself.
            (Some(fields), _) if depth < 9 => {
                let field = |(name, ty): (&String, &Value)| {
                    (name.clone(), self.value(ty.as_str().unwrap_or_default(), depth + 2))
                };
                fields.iter().map(field).collect()
            }
            (_, variants) => {
                variants.and_then(|variants| self.rng.choice(variants)).cloned().unwrap_or_default()
            }
        }
    }

    fn messages(&mut self) -> Value {
        let messages = [
            json!({"role": "user", "content": self.pick(&STRINGS)}),
            json!({"role": "assistant", "content": [{"type": "call", "id": "c", "name": "f", "arguments": {}}]}),
            json!({"role": "tool", "tool_call_id": "c", "content": self.pick(&STRINGS)}),
            json!({"role": "assistant", "content": "Done."}),
            json!({"role": "user", "content": self.pick(&STRINGS)}),
        ];
        messages.into_iter().take(self.pick(&[0, 1, 3, 4, 5])).collect()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }
}
