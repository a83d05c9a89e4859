//! Looks for delimiters as `docs/trust.md` lists them, by plain search in normalised text. It shares no code with
//! the guard.

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use promptplan::fuzzing::{Pieces, Writer};

const ROLES: [&str; 6] = ["system", "user", "assistant", "developer", "human", "context_update"];
const TOKENS: [&str; 8] =
    ["[INST]", "[/INST]", "<<SYS>>", "<start_of_turn>", "</think>", "]~b]", "<function=", "[gMASK]"];
const LOOK_ALIKES: [(char, char); 7] =
    [('ᐸ', '<'), ('‹', '<'), ('ᐳ', '>'), ('о', 'o'), ('с', 'c'), ('Ο', 'O'), ('Е', 'E')];

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Tag(&'a str),
    Label(&'a str),
    Literal(&'a str),
}

/// The text as it is seen, in ASCII with `?` for any other character.
struct Seen {
    text: String,
    is_value: Vec<bool>,
    /// The offsets of empty values, which make a delimiter by joining its halves.
    seams: Vec<usize>,
}

impl Seen {
    fn new(pieces: &Pieces) -> Seen {
        let mut seen = Seen { text: String::new(), is_value: Vec::new(), seams: Vec::new() };
        for (writer, text) in pieces {
            let start = seen.text.len();
            seen.text.extend(text.chars().filter_map(as_seen));
            seen.is_value.resize(seen.text.len(), *writer != Writer::Author);
            if *writer != Writer::Author && seen.text.len() == start {
                seen.seams.push(start);
            }
        }
        seen
    }

    fn has_value_in(&self, start: usize, end: usize) -> bool {
        self.is_value[start..end].contains(&true) || self.seams.iter().any(|&seam| start < seam && seam < end)
    }
}

fn as_seen(c: char) -> Option<char> {
    match c {
        '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => Some('\n'),
        '\t' | ' '..='~' => Some(c),
        '\u{300}'..='\u{36F}' => None,
        _ if c.is_control() || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c) => None,
        _ => {
            let alike = LOOK_ALIKES.iter().find(|pair| pair.0 == c).map_or(c, |pair| pair.1);
            let parts = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter([alike].into_iter());
            match parts.filter(|part| !('\u{300}'..='\u{36F}').contains(part)).collect::<Vec<_>>()[..] {
                [only] if only.is_ascii_graphic() => Some(only),
                _ => Some('?'),
            }
        }
    }
}

/// The first delimiter that a value supplies part of.
pub fn forgery(pieces: &Pieces, keys: &[Key<'_>], has_headers: bool) -> Option<String> {
    let seen = Seen::new(pieces);
    let built_in = ROLES.map(Key::Tag).into_iter().chain(TOKENS.map(Key::Literal));
    let keys: Vec<_> = keys.iter().copied().filter(is_plain).chain(built_in).collect();
    (0..seen.text.len()).find_map(|start| {
        let (before, rest) = seen.text.split_at(start);
        let starts_line =
            || before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
        let own = keys.iter().map(|key| match *key {
            Key::Tag(name) => tag(rest, name),
            Key::Label(label) if starts_with_any_case(rest, label) && starts_line() => Some(label.len()),
            Key::Label(text) | Key::Literal(text) => rest.starts_with(text).then_some(text.len()),
        });
        let lone = lone_label(rest).filter(|_| has_headers && seen.is_value[start] && starts_line());
        let mut lengths = own.chain([barred_token(rest), lone]).flatten();
        lengths
            .find(|length| seen.has_value_in(start, start + length))
            .map(|length| rest[..length].to_owned())
    })
}

/// Whether this reader can tell what the key stands for.
fn is_plain(key: &Key<'_>) -> bool {
    match key {
        Key::Tag(name) => !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
        Key::Label(text) | Key::Literal(text) => {
            !text.starts_with(' ')
                && (matches!(key, Key::Label(_)) || !text.ends_with(' '))
                && text.chars().all(|c| (' '..='~').contains(&c) && c != '?')
        }
    }
}

fn starts_with_any_case(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start))
}

/// The length of `<name` or `</name`, if a `>` follows. What comes after the name is no part of the key.
fn tag(text: &str, name: &str) -> Option<usize> {
    let inside = text.strip_prefix('<')?.trim_start_matches(' ');
    let rest = inside.strip_prefix('/').map_or(inside, str::trim_start);
    let is_type_argument = ROLES.iter().any(|role| {
        text[1..].starts_with(|c: char| c.is_ascii_uppercase())
            && starts_with_any_case(&text[1..], role)
            && text[2..].starts_with(&role[1..])
    });
    (starts_with_any_case(rest, name)
        && rest[name.len()..].trim_start().starts_with('>')
        && !is_type_argument)
        .then(|| text.len() - rest.len() + name.len())
}

fn barred_token(text: &str) -> Option<usize> {
    let (inside, _) = text.strip_prefix('<')?.split_once('>')?;
    let word = inside.strip_prefix('|').unwrap_or(inside);
    let word = word.strip_suffix('|').unwrap_or(word);
    let is_word = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_word && word != inside).then_some(inside.len() + 2)
}

fn lone_label(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?.lines().next()?.trim_end().strip_suffix(']')?;
    let is_label = inside.chars().all(|c| c.is_ascii_uppercase() || c == ' ') && !inside.trim().is_empty();
    is_label.then_some(inside.len() + 2)
}
