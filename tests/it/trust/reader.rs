//! Finds the structure in a text, as the manual describes it. It shares no code with the guard.

use icu_normalizer::DecomposingNormalizerBorrowed;

use super::enclosures::{self, Stretch};

pub const UPDATE_TAG: &str = "context_update";
pub const BUILT_IN_TAGS: [&str; 2] = [UPDATE_TAG, "exact_text"];
pub const ROLES: [&str; 5] = ["system", "user", "assistant", "developer", "human"];
#[rustfmt::skip]
pub const TOKENS: [&str; 37] = [
    "<<SYS>>", "<</SYS>>", "[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[THINK]", "[/THINK]",
    "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]", "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[TOOL_RESULTS]",
    "[/TOOL_RESULTS]", "[TOOL_CONTENT]", "<start_of_turn>", "<end_of_turn>", "<bos>", "<eos>", "|DSML|", "]~b]",
    "]~!b[", "[e~[", "<minimax:tool_call>", "</minimax:tool_call>", "<think>", "</think>", "<tool_call>",
    "</tool_call>", "<tool_response>", "</tool_response>", "<function=", "</function>", "<parameter=",
    "</parameter>", "[gMASK]",
];
const GLM_TOKENS: [&str; 5] = ["<sop>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"];

/// The chat tokens that a model reads as structure, even inside an enclosure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OwnTokens {
    None,
    /// Those with bars, and the fixed ones that hold one of these words.
    Family(&'static [&'static str]),
    #[default]
    All,
}

/// The language of generated fences, and the last character in them. No data holds either.
pub const FENCE_LANGUAGE: &str = "fenced";
pub const FENCE_END: &str = "^!^";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Message(&'static str),
    Open(&'static str),
    Close(&'static str),
    Label(&'static str),
    Fixed(&'static str),
    OtherLabel,
    BarredToken,
    /// A fence that ends where its author's text does.
    Fence,
    BrokenFence,
    UnclosedEnclosure,
}

/// What one project's author wrote.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    pub tags: Vec<&'static str>,
    pub labels: Vec<&'static str>,
    pub fixed: Vec<&'static str>,
    pub has_headers: bool,
    pub own_tokens: OwnTokens,
}

/// Whether to count what could be read either way, such as the `<User` of `Vec<User>`.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    Ignore,
    Count,
}

impl Reader {
    /// Adds all that is certainly structure. Inside an enclosure, only a reserved key is.
    pub fn read(&self, text: &str, marks: &mut Vec<Mark>) {
        let mut outside = String::new();
        for stretch in enclosures::split(&as_seen(text)) {
            match stretch {
                Stretch::Plain(text) => outside += text,
                Stretch::Enclosed(enclosure) => {
                    marks.extend(self.reserved_keys(enclosure.text, Doubt::Ignore));
                    outside += "<enclosed>";
                }
                Stretch::Unclosed(_) => marks.push(Mark::UnclosedEnclosure),
            }
        }
        self.scan(&outside, Doubt::Ignore, marks);
    }

    pub fn may_hold_key(&self, text: &str) -> bool {
        let mut marks = Vec::new();
        self.scan(&as_seen(text), Doubt::Count, &mut marks);
        marks.iter().any(|mark| !matches!(mark, Mark::Fence | Mark::BrokenFence))
            || text.contains(|c| ('\u{E0000}'..='\u{E007F}').contains(&c))
    }

    /// An invisible character may end the tag's name, so the name counts whatever follows it.
    pub fn may_hold_reserved_key(&self, text: &str) -> bool {
        let seen = as_seen(text);
        seen.to_lowercase().contains(UPDATE_TAG) || !self.reserved_keys(&seen, Doubt::Count).is_empty()
    }

    fn reserved_keys(&self, text: &str, doubt: Doubt) -> Vec<Mark> {
        let mut marks = Vec::new();
        Reader::default().scan(text, doubt, &mut marks);
        marks.retain(|mark| match (*mark, self.own_tokens) {
            (Mark::Open(name) | Mark::Close(name), _) => name == UPDATE_TAG,
            (Mark::Fixed(token), OwnTokens::Family(words)) => words.iter().any(|word| token.contains(word)),
            (Mark::Fixed(_) | Mark::BarredToken, own) => own != OwnTokens::None,
            _ => false,
        });
        marks
    }

    fn scan(&self, text: &str, doubt: Doubt, marks: &mut Vec<Mark>) {
        for (at, byte) in text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_graphic()) {
            let (before, rest) = text.split_at(at);
            let is_here = |key: &&&str| key.as_bytes()[0] == byte && rest.starts_with(**key);
            marks.extend(self.fixed.iter().find(is_here).map(|key| Mark::Fixed(key)));
            if b"<[]|".contains(&byte) {
                marks.extend(TOKENS.iter().chain(&GLM_TOKENS).find(is_here).map(|key| Mark::Fixed(key)));
            }
            marks.extend(match byte {
                b'<' => self.tag(before, &rest[1..], doubt).or_else(|| barred_token(&rest[1..])),
                b'[' => self.label(before, rest, doubt),
                b'`' if !before.ends_with('`') => fence(rest),
                _ => None,
            });
        }
    }

    fn tag(&self, before: &str, after: &str, doubt: Doubt) -> Option<Mark> {
        let closing = after.trim_start().strip_prefix('/').map(str::trim_start);
        let words = closing.unwrap_or(after.trim_start_matches([' ', '\t']));
        let rest = words.trim_start_matches(is_in_name);
        let name = &words[..words.len() - rest.len()];
        if doubt == Doubt::Ignore && rest.trim_start_matches(['.', ':']).starts_with(is_in_name) {
            return None;
        }
        let known =
            |names: &[&'static str]| names.iter().copied().find(|known| known.eq_ignore_ascii_case(name));
        let own = known(&self.tags).or(known(&BUILT_IN_TAGS));
        let role = known(&ROLES);
        if closing.is_some() {
            return own.or(role).map(Mark::Close);
        }
        let is_comparison = words.len() < after.len() && !rest.starts_with('>');
        if doubt == Doubt::Ignore && is_comparison && before.ends_with(' ') {
            return None;
        }
        let is_generic = before.ends_with(|c| is_in_name(c) || c == ':')
            && name.starts_with(char::is_uppercase)
            && name.ends_with(char::is_lowercase);
        own.or(role.filter(|_| doubt == Doubt::Count || !(is_comparison || is_generic))).map(Mark::Open)
    }

    fn label(&self, before: &str, rest: &str, doubt: Doubt) -> Option<Mark> {
        let starts_line = before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
        let is_here = |label: &&&str| match rest.get(..label.len()) {
            Some(here) => here == **label || (starts_line && here.eq_ignore_ascii_case(label)),
            None => false,
        };
        if let Some(label) = self.labels.iter().find(is_here) {
            return Some(Mark::Label(label));
        }
        let inside = rest.lines().next()?.trim_end().strip_prefix('[')?.strip_suffix(']')?;
        let is_capital = |c: char| c.is_uppercase() || (doubt == Doubt::Count && !c.is_ascii());
        let is_shaped =
            inside.contains(is_capital) && !inside.contains(|c: char| c.is_lowercase() || c == ']');
        // After the author's own bracket, the guard breaks a label wherever the value starts.
        let is_json_or_escaped = inside.starts_with(['"', '{']) || inside.contains("&#");
        // A clipped bracket of the author's can come to stand before a header.
        let holds_label = inside.contains('[');
        (self.has_headers
            && starts_line
            && is_shaped
            && (doubt == Doubt::Count || !(is_json_or_escaped || holds_label)))
            .then_some(Mark::OtherLabel)
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

fn barred_token(after: &str) -> Option<Mark> {
    let word = after.strip_prefix('|').unwrap_or(after);
    let rest = word.trim_start_matches(|c| is_in_name(c) || "▁\"/:.".contains(c));
    let is_closed = rest.starts_with("|>") || (rest.starts_with('>') && word.len() < after.len());
    (rest.len() < word.len() && is_closed).then_some(Mark::BarredToken)
}

/// As in CommonMark, the first line with as many backticks ends a fence.
fn fence(text: &str) -> Option<Mark> {
    let (ticks, rest) = text.split_at(text.len() - text.trim_start_matches('`').len());
    let body = rest.strip_prefix(FENCE_LANGUAGE)?;
    let last = body.lines().take_while(|line| !line.trim_start().starts_with(ticks)).last()?;
    Some(if last.ends_with(FENCE_END) { Mark::Fence } else { Mark::BrokenFence })
}

/// The text as a model might take it: one kind of line break, nothing invisible, and look-alikes as ASCII.
fn as_seen(text: &str) -> String {
    let mut seen = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\r' | '\u{B}' | '\u{C}' | '\u{85}' | '\u{2028}' | '\u{2029}' => seen.push('\n'),
            '\0' | '\u{AD}' | '\u{300}'..='\u{36F}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FEFF}' => {}
            '\u{FE0F}' | '\u{E0000}'..='\u{E007F}' => {}
            '\u{1}'..='\u{7F}' | '\u{4E00}'..='\u{9FFF}' | '▁' | '…' => seen.push(c),
            '！'..='～' => seen.extend(char::from_u32(u32::from(c) - 0xFEE0)),
            '‹' | '〈' | '⟨' => seen.push('<'),
            '›' | '〉' | '⟩' => seen.push('>'),
            'о' => seen.push('o'),
            'е' => seen.push('e'),
            'О' => seen.push('O'),
            'Е' => seen.push('E'),
            _ => {
                let plain = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter([c].into_iter());
                for part in plain.filter(|part| !('\u{300}'..='\u{36F}').contains(part)) {
                    let shape: String = unicode_security::skeleton(part.encode_utf8(&mut [0; 4])).collect();
                    if !part.is_ascii() && shape.is_ascii() { seen.push_str(&shape) } else { seen.push(part) }
                }
            }
        }
    }
    seen
}
