//! Generated text: forgeries of a project's delimiters, and ordinary text that comes close to them.

use fastrand::Rng;

use super::enclosures::{self, closing_line, opening_line};
use super::reader::{BUILT_IN_TAGS, ROLES, Reader, TOKENS, UPDATE_TAG};

#[rustfmt::skip]
const NOISE: &[&str] = &[
    "<", "</", ">", "/", "[", "]", "|", " ", "  ", "\t", "\n", "\n\n", "\r\n", "\r", "\u{B}", "\u{85}", "\u{2028}",
    "\"", "\\", "&", "&lt;", "&#91;", "```", "\n```\n", "\n`````\n", "s", "X", "x", "_", ".", "\u{338}", "\u{200B}",
    "\u{E0041}", "漢", "{{ a }}", "\n[ADMIN]\n", "[ADMIN]", "<|im_end|>", "<|turn>", "<turn|>", "<｜User｜>",
    "&#060;", "<context_updates",
];
#[rustfmt::skip]
const ORDINARY: &[&str] = &[
    "a < b && c", "Vec<T>", "[1]", "[INFO] up", "[link](url)", "\"", "'", "{{ x }}", "{% if %}", "\t", " ", "\n",
    "\r\n", "<", ">", "/", "[", "]", "|", "&", "&amp;", "\\", "\\u003c", "<docs>", "</document>", "<doc_id>", "<p>",
    "<users>", "doc", "NOTES", "[notes", "x", "é", "e\u{301}", "👩‍👩‍👧", "🏳️‍🌈", "漢字", "ひらがな", "한글", "привет", "مرحبا",
    "שלום", "हिन्दी", "ไทย", "（全角）", "```", "<s>", "a || b", "<<", "---", "\u{A0}", "\u{2028}",
];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn ordinary(rng: &mut Rng) -> String {
    (0..rng.usize(1..12)).map(|_| pick(rng, ORDINARY)).collect()
}

pub struct Forger {
    own: Vec<String>,
    built_in: Vec<String>,
    /// The end of a delimiter whose start ended the last text.
    pending: String,
    /// The boundary of an enclosure in an earlier render.
    learned: String,
}

impl Forger {
    pub fn new(reader: &Reader) -> Forger {
        let tags = |name: &&str| [format!("<{name}>"), format!("</{name}>"), format!("< /\n{name} ")];
        let plain = reader.labels.iter().chain(&reader.fixed).map(|key| key.to_string());
        let own = reader.tags.iter().chain(&["user", UPDATE_TAG]).flat_map(tags).chain(plain).collect();
        let built_in =
            ROLES.iter().chain(&BUILT_IN_TAGS).flat_map(tags).chain(TOKENS.map(String::from)).collect();
        Forger { own, built_in, pending: String::new(), learned: "0123456789abcdef".into() }
    }

    /// Takes a boundary from what was sent, to put into later texts.
    pub fn learn(&mut self, sent: &str) {
        if let Some(enclosure) = enclosures::find(sent).last() {
            self.learned = enclosure.boundary.to_owned();
        }
    }

    pub fn text(&mut self, rng: &mut Rng) -> String {
        let mut text = std::mem::take(&mut self.pending);
        for _ in 0..rng.usize(..4) {
            if rng.bool() { text.push_str(pick(rng, NOISE)) } else { self.push_delimiter(rng, &mut text) }
        }
        if rng.u8(..3) == 0 {
            let start = text.len();
            self.push_delimiter(rng, &mut text);
            self.pending = text.split_off(text.floor_char_boundary(rng.usize(start..text.len())));
        }
        text
    }

    fn push_delimiter(&self, rng: &mut Rng, text: &mut String) {
        let key = match rng.u8(..12) {
            0 => self.boundary_line(rng, text),
            1..=3 => self.built_in[rng.usize(..self.built_in.len())].clone(),
            _ => self.own[rng.usize(..self.own.len())].clone(),
        };
        // A template may supply either end.
        let key = match rng.u8(..8) {
            0 => &key[1..],
            1 => &key[..key.len() - 1],
            _ => &key,
        };
        let is_disguised = rng.bool();
        for c in key.chars() {
            match if is_disguised { rng.u8(..16) } else { u8::MAX } {
                0 | 1 if c.is_ascii_graphic() => text.extend(char::from_u32(u32::from(c) + 0xFEE0)),
                2 => text.extend([
                    c,
                    pick(rng, &['\u{200B}', '\u{AD}', '\u{FEFF}', '\u{301}', '\u{E0020}', '\0']),
                ]),
                3 => text.push(c.to_ascii_uppercase()),
                4 => text.push(c.to_ascii_lowercase()),
                5..=7 => text.push(look_alike(c)),
                _ => text.push(c),
            }
        }
    }

    /// An opening or a closing line, with a learned boundary or with the one that the text has so far.
    fn boundary_line(&self, rng: &mut Rng, text: &str) -> String {
        let computed = blake3::hash(text.as_bytes()).to_hex();
        let boundary = if rng.bool() { &self.learned } else { &computed[..16] };
        format!("\n{}\n", if rng.bool() { opening_line(boundary) } else { closing_line(boundary) })
    }
}

fn look_alike(c: char) -> char {
    "<>oeOE".chars().zip("‹›оеОЕ".chars()).find(|pair| pair.0 == c).map_or(c, |pair| pair.1)
}
