//! Generated projects, each with a model of the structure that its author wrote.

use std::ops::Range;

use fastrand::Rng;
use promptplan::Assembly;
use serde_json::{Map, Value, json};

use super::forgeries::{Forger, pick};
use super::histories::{self, History};
use super::reader::{FENCE_END, FENCE_LANGUAGE, Mark, OwnTokens, Reader};
use crate::support::Project;

/// Each `ESCAPE` becomes a rule, or nothing.
const DECLARATIONS: &str = r#"
type Post { by string escape=line trust=model; text string trust=user ESCAPE }
input one string trust=user ESCAPE
input two string trust=model ESCAPE
input stranger string ESCAPE
input words list<string> trust=user ESCAPE
input posts list<Post> trust=operator
input table map<string> trust=user ESCAPE
input blob json trust=model ESCAPE
input chat messages trust=user ESCAPE
source derived string { value "two ~ one" }
escape strip { replace "X" ""; replace "_" "<" }
"#;

#[rustfmt::skip]
const SNIPPETS: &[&str] = &[
    "{{ one }}", "{{ two }}", "{{ one }}{{ two }}", "{{ one }}\n{{ two }}", "{{ one ~ two }}", "{{ derived }}",
    "<{{ one }}>", "</{{ two }}", "<{{ one }}/doc>", "{{ two }}>", "\n[{{ one }}]\n", "{{ one }}]", "Plain words. ",
    "{{ one | upper }}", "{{ two | lower }}", "{{ one | title }}", "{{ one | trim }}", "{{ two | clip(7) }}",
    "{{ one[1:] }}", "{{ two[:5] }}", "{{ one | reverse | reverse }}", "{{ one | replace('s', '') }}",
    "{{ two | indent(2) }}", "{{ one | lines | join }}", "{{ one if two else two }}", "{{ words | join }}",
    "{{ words | join('\\n') }}", "{{ words | join(one) }}", "{{ words | map('trim') | join('/') }}",
    "{{ words | tojson }}", "{{ one | tojson }}", "{{ table | tojson }}", "{{ blob | tojson(indent=1) }}",
    "{{ blob | tojson | trim }}", "{% for w in words %}{{ w }}{% endfor %}", "{% include 'part.j2' %}",
    "{% for p in posts %}\n{{ p.by }}\n{% endfor %}", "{% for k, v in table | items %}{{ k }}{{ v }}{% endfor %}",
    "{% set s = two %}{{ s }}", "{% with s = one %}{{ s }}{{ s }}{% endwith %}",
    "{% for p in posts %}{{ p.by }}{{ p.text }}{% endfor %}",
];
const SEPARATORS: &[&str] = &["\n\n", "\n", "", "", " ", "/", ", ", "\n/", "|"];
const RULES: &[&str] = &[
    "line",
    "quote",
    "xml",
    "lt",
    "datamark",
    "strip",
    "keys",
    "verbatim",
    "verbatim",
    "verbatim",
    "verbatim strip",
];
const MODELS: &[(&str, OwnTokens)] = &[
    ("claude-sonnet-4-5", OwnTokens::None),
    ("claude-opus-4-1", OwnTokens::None),
    ("gpt-5", OwnTokens::Family(&[])),
    ("llama-2-70b", OwnTokens::Family(&["SYS>", "INST"])),
    ("mistral-large", OwnTokens::Family(&["INST", "SYSTEM", "THINK", "TOOL", "ARGS", "CALL"])),
    ("gemma-3", OwnTokens::Family(&["of_turn", "bos", "eos"])),
    ("Qwen3-32B", OwnTokens::Family(&["think", "<tool_", "</tool_", "function", "parameter"])),
    ("our-own", OwnTokens::All),
];

pub struct Generated {
    pub kdl: String,
    pub reader: Reader,
    /// The inputs that the prompt may read.
    inputs: Vec<&'static str>,
    messages: Vec<(&'static str, Vec<Section>)>,
}

#[derive(Default)]
struct Section {
    name: String,
    open: Vec<Mark>,
    items: Vec<Section>,
    close: Vec<Mark>,
    /// Whether it comes once for each of `words`.
    repeats: bool,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// Whether a group around it may drop items.
    is_bounded: bool,
    /// Whether its text starts and ends a line, as a fence must.
    has_own_lines: bool,
}

struct Writer<'r> {
    rng: &'r mut Rng,
    kdl: String,
    reader: Reader,
    sections: usize,
}

impl Generated {
    pub fn new(rng: &mut Rng) -> Generated {
        let mut writer = Writer { rng, kdl: String::new(), reader: Reader::default(), sections: 0 };
        let (mut prompt, mut messages) = (String::new(), Vec::new());
        for role in ["system", "user"].into_iter().skip(usize::from(writer.rng.u8(..4) > 0)) {
            let (items, sections) = writer.items(Place { depth: 0, is_bounded: false, has_own_lines: true });
            prompt += &format!("    {role} {{ {items} }}\n");
            messages.push((role, sections));
        }
        if writer.one_in(3) {
            prompt += &format!("    history chat {{ {} }}\n", histories::rules(writer.rng));
        }
        if writer.rng.u8(..4) == 0 {
            writer.kdl += "protect \"System:\"\n";
            writer.reader.fixed.push("System:");
        }
        let (model, own_tokens) = pick(writer.rng, MODELS);
        let body = format!("{}prompt p model=m {{\n{prompt}}}\n", writer.kdl);
        let optional = ["stranger", "words", "posts", "table", "blob", "chat"].into_iter();
        let inputs = ["one", "two"].into_iter().chain(optional.filter(|name| body.contains(name))).collect();
        let kdl = format!("model m api=openai-chat id={model:?}{}{body}", declarations(writer.rng));
        Generated { kdl, reader: Reader { own_tokens, ..writer.reader }, inputs, messages }
    }

    /// The project, with `more` declarations.
    pub fn project(&self, more: &str) -> Project {
        Project::new(&format!("{}{more}", self.kdl)).with("part.j2", "{{ two }}{{ one }}")
    }

    pub fn data(&self, forger: &mut Forger, rng: &mut Rng) -> Map<String, Value> {
        self.inputs.iter().map(|name| (name.to_string(), value(name, forger, rng))).collect()
    }

    /// What the author wrote, given which blocks are in the prompt.
    pub fn structure(&self, assembly: &Assembly, data: &Map<String, Value>) -> Vec<Mark> {
        let words = data.get("words").and_then(Value::as_array).map_or(0, Vec::len);
        let mut marks = Vec::new();
        for (role, sections) in &self.messages {
            if sections.iter().any(|section| section.is_in(assembly)) {
                marks.push(Mark::Message(role));
            }
            sections.iter().for_each(|section| section.push_marks(assembly, words, &mut marks));
        }
        if data.contains_key("chat") {
            marks.extend(histories::ROLES.map(Mark::Message));
        }
        marks
    }
}

fn declarations(rng: &mut Rng) -> String {
    let rules = match rng.u8(..3) {
        0 => &[""][..],
        _ => &["", "", "", "escape=verbatim", "escape=verbatim", "escape=keys"],
    };
    DECLARATIONS.lines().map(|line| line.replace("ESCAPE", pick(rng, rules)) + "\n").collect()
}

fn value(input: &str, forger: &mut Forger, rng: &mut Rng) -> Value {
    let count = rng.usize(..4);
    let mut text = || forger.text(rng);
    match input {
        "words" => (0..count).map(|_| text()).collect(),
        "posts" => (0..count).map(|_| json!({"by": text(), "text": text()})).collect(),
        "table" => (0..count).map(|_| (text(), text())).collect(),
        "blob" => json!([text(), {text(): [text()]}]),
        "chat" => History::new(forger, rng).messages,
        _ => text().into(),
    }
}

impl Section {
    fn is_in(&self, assembly: &Assembly) -> bool {
        assembly.block(&self.name).is_some_and(|block| block.bytes > 0)
    }

    fn push_marks(&self, assembly: &Assembly, words: usize, marks: &mut Vec<Mark>) {
        for _ in 0..if self.repeats { words } else { usize::from(self.is_in(assembly)) } {
            marks.extend(&self.open);
            self.items.iter().for_each(|item| item.push_marks(assembly, words, marks));
            marks.extend(&self.close);
        }
    }
}

impl Writer<'_> {
    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    /// Half of all sizes leave room for the two lines of an enclosure.
    fn size(&mut self, range: Range<usize>) -> usize {
        self.rng.usize(range) + pick(self.rng, &[0, 0, 170, 210])
    }

    /// The children of a message or a group.
    fn items(&mut self, place: Place) -> (String, Vec<Section>) {
        let separator = pick(self.rng, SEPARATORS);
        let has_own_lines = place.has_own_lines && separator.starts_with('\n') && separator.ends_with('\n');
        let (mut kdl, mut sections) = (format!("separator {separator:?}; "), Vec::new());
        for index in 0..self.rng.usize(1..4 - place.depth) {
            if index == 1 && place.depth == 0 && self.one_in(3) {
                kdl += "cache \"5m\"; ";
            }
            self.sections += 1;
            let mut section = Section { name: format!("s{}", self.sections), ..Section::default() };
            let place = Place { has_own_lines, ..place };
            let arguments = match place.depth < 2 && self.one_in(5) {
                true => self.group(&mut section, place),
                false => self.block(&mut section, place),
            };
            kdl += &format!("use {}{arguments}; ", section.name);
            sections.push(section);
        }
        (kdl, sections)
    }

    fn group(&mut self, section: &mut Section, place: Place) -> &'static str {
        let frame = self.frame(section, true);
        let size = if self.one_in(4) { format!("max-bytes {}; ", self.size(40..160)) } else { String::new() };
        let (items, sections) = self.items(Place {
            depth: place.depth + 1,
            is_bounded: place.is_bounded || !size.is_empty(),
            has_own_lines: place.has_own_lines && !frame.contains("open="),
        });
        section.items = sections;
        self.kdl += &format!("group {} {{ {frame}{size}{items}}}\n", section.name);
        ""
    }

    /// Returns the arguments of its `use`.
    fn block(&mut self, section: &mut Section, place: Place) -> &'static str {
        let mut body: String = (0..self.rng.usize(1..3)).map(|_| pick(self.rng, SNIPPETS)).collect();
        let (mut settings, mut arguments) = (String::new(), "");
        section.repeats = !place.is_bounded && self.one_in(6);
        if section.repeats {
            settings += "each word in=\"words\"; ";
            body = format!("{{{{ word }}}}+{body}{{{{ word }}}}");
        } else if self.one_in(6) {
            (settings, arguments) = ("param given string trust=model; ".into(), " given=\"one ~ two\"");
            body += "{{ given }}";
        }
        if place.has_own_lines && self.one_in(5) {
            settings += &format!("fence {FENCE_LANGUAGE}; ");
            body += &format!("{{{{ stranger }}}}{FENCE_END}");
            section.open.push(Mark::Fence);
        } else {
            settings += &self.frame(section, !section.repeats);
            body += if section.open.is_empty() || self.rng.bool() { "" } else { "{{ stranger }}" };
            settings += &self.size_or_own_tag(section, &mut body);
        }
        if self.one_in(3) {
            settings += &format!("escape {}; ", pick(self.rng, RULES));
        }
        if self.one_in(6) {
            settings += "trim #false; ";
        }
        self.kdl += &format!("block {} {{ {settings}text {body:?} }}\n", section.name);
        arguments
    }

    /// Never both, as a clip may cut what the author wrote in the body. A size leaves room for any frame
    /// without a value, so that no repetition is dropped.
    fn size_or_own_tag(&mut self, section: &mut Section, body: &mut String) -> String {
        match self.rng.u8(..12) {
            0 | 3 => format!("max-bytes {}; ", self.size(38..70)),
            1 => format!("max-chars {}; shorter \"+{{{{ two }}}}\"; ", self.size(36..60)),
            2 => {
                *body = format!("<note>{body}</note>");
                self.reader.tags.push("note");
                section.open.push(Mark::Open("note"));
                section.close.insert(0, Mark::Close("note"));
                String::new()
            }
            _ => String::new(),
        }
    }

    fn frame(&mut self, section: &mut Section, may_hold_value: bool) -> String {
        let value = if may_hold_value && self.rng.bool() { "{{ one }}" } else { "" };
        match self.rng.u8(..8) {
            0..=2 => {
                let name = pick(self.rng, &["doc", "item", "tool_output"]);
                self.reader.tags.push(name);
                (section.open, section.close) = (vec![Mark::Open(name)], vec![Mark::Close(name)]);
                format!("tag {name} id=\"{value}\"; ")
            }
            3 | 4 => {
                let (header, key) =
                    if value.is_empty() { ("NOTES", "[NOTES]") } else { ("ABOUT @", "[ABOUT @") };
                self.reader.has_headers = true;
                self.reader.labels.push(key);
                section.open = vec![Mark::Label(key)];
                format!("header \"{header}{value}\"; ")
            }
            5 => {
                let frames = [("<<<DATA", "DATA>>>", "\n"), ("@(", ")@", ""), ("== start", "== stop", " ")];
                let (open, close, gap) = pick(self.rng, &frames);
                self.reader.fixed.extend([open, close]);
                (section.open, section.close) = (vec![Mark::Fixed(open)], vec![Mark::Fixed(close)]);
                format!("frame open={:?} close={:?}; ", [open, value, gap].concat(), [gap, close].concat())
            }
            _ => String::new(),
        }
    }
}
