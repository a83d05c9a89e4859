//! What the fuzz targets share.

pub mod data;
pub mod mutate;

use std::time::{Duration, SystemTime};

use promptplan::{Api, Engine, fuzzing};
use serde_json::{Value, json};

pub const APIS: [Api; 5] = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock];

/// The engine of a target's own project.
pub fn engine(kdl: &str) -> Engine {
    fuzzing::load_offline(&fuzzing::build(&[kdl.to_owned()]).unwrap()).unwrap()
}

/// A fixed clock, so that an input always does the same.
pub fn time(minutes: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_784_988_000 + 60 * minutes)
}

/// A plan's or a state's file, with the hash that lets any content past the check for damage.
pub fn sealed(format: &Value, field: &str, content: &Value) -> String {
    let hash = blake3::hash(content.to_string().as_bytes()).to_hex();
    json!({"format": format, "hash": hash.as_str(), field: content}).to_string()
}

/// Counts how far the inputs get. A target whose inputs stop at the door tests nothing.
pub struct Funnel<const STAGES: usize> {
    stages: [&'static str; STAGES],
    counts: std::sync::Mutex<[u64; STAGES]>,
}

impl<const STAGES: usize> Funnel<STAGES> {
    pub const fn new(stages: [&'static str; STAGES]) -> Self {
        Funnel { stages, counts: std::sync::Mutex::new([0; STAGES]) }
    }

    /// Prints the counts at each power of two.
    pub fn reach(&self, stage: &str) {
        let mut counts = self.counts.lock().unwrap();
        let index = self.stages.iter().position(|known| *known == stage).unwrap();
        counts[index] += 1;
        if index == 0 && counts[0].is_power_of_two() {
            let told = self.stages.iter().zip(*counts).map(|(stage, count)| format!("{count} {stage}"));
            eprintln!("funnel: {}", told.collect::<Vec<_>>().join(", "));
        }
    }
}
