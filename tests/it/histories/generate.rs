//! Generated histories, with the faults that real ones have, and generated rules.

use fastrand::Rng;

use super::*;

/// Writes one conversation in one API's shape.
pub struct HistoryWriter {
    pub rng: Rng,
    pub shape: Api,
    pub messages: Vec<Value>,
    /// The whole text of each result of the tool `skill`.
    pub skills: Vec<String>,
    /// The label of the user's last message.
    pub last_words: String,
    ids: usize,
    /// A result that is still to come, after the conversation has gone on.
    late: Option<Call>,
}

#[derive(Clone)]
struct Call {
    id: String,
    tool: &'static str,
    arguments: Value,
    result: String,
}

impl HistoryWriter {
    pub fn new(seed: u64, shape: Api) -> HistoryWriter {
        let (messages, skills, last_words) = Default::default();
        let mut writer = HistoryWriter {
            rng: Rng::with_seed(seed),
            shape,
            messages,
            skills,
            last_words,
            ids: 0,
            late: None,
        };
        writer.user();
        writer
    }

    /// Adds what may come between two requests.
    pub fn advance(&mut self) {
        match self.rng.u8(..20) {
            0..3 => {
                let answer = self.text("Answer", 400);
                self.say("assistant", &answer);
                self.user();
            }
            3 => {
                self.say("assistant", "");
                self.user();
            }
            4 => self.user(),
            5 if let Some(call) = self.late.take() => self.results(&[call]),
            _ => self.step(),
        }
    }

    fn text(&mut self, label: &str, most: usize) -> String {
        const WORDS: [&str; 8] =
            ["word ", "word ", "word ", "line\n", "日本語", "<user>", "[DEFAULT]\n", "🙂"];
        let (mut text, bytes, kinds) =
            (format!("{label} "), self.rng.usize(..most), self.rng.usize(1..=WORDS.len()));
        while text.len() < bytes {
            text += WORDS[self.rng.usize(..kinds)];
        }
        text
    }

    fn user(&mut self) {
        self.last_words = format!("U{}.", self.messages.len());
        let text = self.text(&self.last_words.clone(), 150);
        self.say("user", &text);
    }

    fn say(&mut self, role: &str, text: &str) {
        let marker = json!({"type": "ephemeral", "ttl": if self.rng.bool() { "5m" } else { "1h" }});
        self.messages.push(match self.shape {
            Api::Gemini => json!({"role": role.replace("assistant", "model"), "parts": [{"text": text}]}),
            Api::Bedrock => json!({"role": role, "content": [{"text": text}]}),
            Api::Anthropic if self.rng.bool() => {
                json!({"role": role, "content": [{"type": "text", "text": text, "cache_control": marker}]})
            }
            _ => json!({"role": role, "content": text}),
        });
    }

    fn call(&mut self) -> Call {
        self.ids += 1;
        let tool = if self.skills.len() < 2 && self.rng.u8(..8) == 0 {
            "skill"
        } else {
            ["read", "bash"][self.rng.usize(..2)]
        };
        let most = if tool == "skill" { 300 } else { [60, 900, 900, 2_000, 12_000][self.rng.usize(..5)] };
        let id = if self.rng.u8(..10) == 0 { "again".to_owned() } else { format!("c{}", self.ids) };
        let long = if tool == "skill" || self.rng.u8(..4) > 0 { 10 } else { 1_500 };
        let arguments = json!({"path": "a", "text": self.text("W", long)});
        Call { id, tool, arguments, result: self.text(&format!("R{}.", self.ids), most) }
    }

    fn step(&mut self) {
        let mut calls: Vec<_> = (0..[1, 1, 1, 2, 3][self.rng.usize(..5)]).map(|_| self.call()).collect();
        let is_interrupted = self.rng.u8(..8) == 0;
        let is_cut_off = is_interrupted && self.rng.bool();
        let as_text = |call: &Call| {
            call.arguments
                .to_string()
                .chars()
                .take(if is_cut_off { 12 } else { usize::MAX })
                .collect::<String>()
        };
        let each = |write: &dyn Fn(&Call) -> Value| calls.iter().map(write).collect::<Vec<_>>();
        let thinks = self.rng.bool();
        self.messages.extend(match self.shape {
            Api::Anthropic => {
                let mut parts = each(&|call| json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments}));
                parts.splice(0..0, thinks.then(|| json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"})));
                vec![json!({"role": "assistant", "content": parts})]
            }
            Api::OpenaiChat => {
                let calls = each(&|call| json!({"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": as_text(call)}}));
                vec![json!({"role": "assistant", "content": thinks.then_some("So."), "tool_calls": calls})]
            }
            Api::OpenaiResponses => {
                let mut items = each(&|call| json!({"type": "function_call", "call_id": call.id, "name": call.tool, "arguments": as_text(call)}));
                items.splice(0..0, thinks.then(|| json!({"type": "reasoning", "id": "rs", "summary": []})));
                items
            }
            Api::Gemini => {
                let parts = each(&|call| json!({"functionCall": {"name": call.tool, "args": call.arguments}}));
                vec![json!({"role": "model", "parts": parts})]
            }
            _ => {
                let parts = each(&|call| json!({"toolUse": {"toolUseId": call.id, "name": call.tool, "input": call.arguments}}));
                vec![json!({"role": "assistant", "content": parts})]
            }
        });
        if is_interrupted {
            let unanswered = calls.split_off(self.rng.usize(..calls.len()));
            self.late = unanswered.into_iter().find(|call| call.id != "again" && self.shape != Api::Gemini);
        }
        self.results(&calls);
        if is_interrupted && self.rng.bool() {
            self.user();
        }
    }

    fn results(&mut self, calls: &[Call]) {
        self.skills.extend(calls.iter().filter(|call| call.tool == "skill").map(|call| call.result.clone()));
        let parts = calls.iter().map(|Call { id, tool, result, .. }| match self.shape {
            Api::Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": result}),
            Api::OpenaiChat => json!({"role": "tool", "tool_call_id": id, "content": result}),
            Api::OpenaiResponses => json!({"type": "function_call_output", "call_id": id, "output": result}),
            Api::Gemini => json!({"functionResponse": {"name": tool, "response": {"output": result}}}),
            _ => json!({"toolResult": {"toolUseId": id, "content": [{"text": result}]}}),
        });
        let parts: Vec<_> = parts.collect();
        match self.shape {
            Api::OpenaiChat | Api::OpenaiResponses => self.messages.extend(parts),
            _ if parts.is_empty() => {}
            Api::Gemini => self.messages.push(json!({"role": "user", "parts": parts})),
            _ => self.messages.push(json!({"role": "user", "content": parts})),
        }
    }
}

/// The end of a prompt: a budget, a history with some rules, and maybe a mark and a message of its own.
pub fn prompt_body(rng: &mut Rng) -> String {
    let keep = rng.usize(..5);
    let rules = [
        format!("clip max-bytes={}", rng.usize(300..3_000)),
        format!("clip bash max-tokens={}", rng.usize(50..500)),
        format!("clear keep={keep} arguments=#{}", rng.bool()),
        format!("clear read keep={}", rng.usize(..3)),
        "summarize handover".to_owned(),
    ];
    let rules: String = rules.into_iter().filter(|_| rng.bool()).map(|rule| rule + "; ").collect();
    let budget = match rng.bool() {
        true => format!("bytes={}", rng.usize(4_000..12_000)),
        false => format!("tokens={}", rng.usize(2_500..6_000)),
    };
    let [mark, tail] =
        [r#"cache "5m""#, r#"user text="REMINDER""#].map(|node| if rng.u8(..3) > 0 { node } else { "" });
    format!(
        "budget {budget}; history h priority=1 step={} {{ {rules} pin skill }}\n{mark}\n{tail}\n",
        rng.usize(1..4)
    )
}
