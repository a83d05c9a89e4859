//! A project's delimiters, and their disguises.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use indexmap::IndexSet;

use super::enclosures::{self, FORGED_BOUNDARY};
use crate::plan::{Frame, Node, Piece, Plan, ProtectedKey, TemplateId};
use crate::runtime::guard::built_in_samples;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Delimiter {
    Tag {
        name: String,
        closes: bool,
    },
    Label(String),
    /// A label that the author never wrote, which counts only alone on its line.
    Lone,
    Literal(String),
    /// A role tag or a chat template's token.
    BuiltIn(String),
    /// The start of an enclosure, which would hide every frame after it.
    OpeningLine,
}

pub(super) const LONE_LABEL: &str = "[FORGED]";
const TAG_SPACE: char = '\u{E0020}';

/// A value's text: `start`, its marker, any padding, and `end`.
#[derive(Clone, Default)]
pub(super) struct Forgery {
    pub start: String,
    /// The fewest words of padding.
    pub padding: usize,
    pub end: String,
}

/// The forgeries of one render.
#[derive(Clone)]
pub(super) struct Payload {
    pub usual: Forgery,
    /// The exceptions, by the index of their leaf.
    pub by_leaf: BTreeMap<usize, Forgery>,
}

/// The delimiters to forge, without those that the project has switched off with `unprotect`.
pub(super) fn delimiters(plan: &Plan) -> Vec<Delimiter> {
    // The frames are read too, so that one which the plan fails to protect is still attacked.
    let keys = plan.delimiters.keys.iter().cloned().chain(frame_keys(plan));
    let has_headers =
        plan.delimiters.any_label || frame_keys(plan).any(|key| matches!(key, ProtectedKey::Label(_)));
    let own = keys.flat_map(|key| match key {
        ProtectedKey::Tag(name) => {
            [false, true].map(|closes| Delimiter::Tag { name: name.clone(), closes }).to_vec()
        }
        ProtectedKey::Label(text) => vec![Delimiter::Label(text)],
        ProtectedKey::Literal(text) => vec![Delimiter::Literal(text)],
    });
    let all: BTreeSet<_> = own
        .chain(built_in_samples().map(Delimiter::BuiltIn))
        .chain(has_headers.then_some(Delimiter::Lone))
        .collect();
    let stems: BTreeSet<_> = plan.delimiters.unprotected.iter().map(|text| stem(text)).collect();
    let is_on = |delimiter: &Delimiter| !stems.contains(&stem(&delimiter.to_string()));
    // The opening line is forged even if it is switched off, since it would undo the keys that are not.
    all.into_iter().filter(is_on).chain([Delimiter::OpeningLine]).collect()
}

/// The texts of `unprotect` whose keys are not forged.
pub(super) fn skipped(plan: &Plan) -> BTreeSet<String> {
    let is_skipped = |text: &&String| stem(text) != stem(enclosures::TAG);
    plan.delimiters.unprotected.iter().filter(is_skipped).cloned().collect()
}

/// The part of a delimiter that identifies it to `unprotect`, which takes an opening or closing form, with or without
/// its end.
pub(super) fn stem(text: &str) -> String {
    let stem = text.trim().trim_end_matches(['>', ']', '=']).replacen("</", "<", 1).replacen("[/", "[", 1);
    if stem.starts_with('<') { stem.to_lowercase() } else { stem }
}

fn frame_keys(plan: &Plan) -> impl Iterator<Item = ProtectedKey> {
    let pieces = |id: TemplateId| plan.templates.get(id.0).map_or(&[][..], |template| &template.pieces);
    plan.nodes.iter().flat_map(move |node| match node {
        Node::Section(section) => match section.frame {
            Some(Frame::Around { open, close }) => keys_of(pieces(open), pieces(close)),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    })
}

fn keys_of(open: &[Piece], close: &[Piece]) -> Vec<ProtectedKey> {
    use Piece::Text;
    match (open, close) {
        ([Text(start), .., Text(end)], [Text(closing)])
            if let Some(name) = start.strip_prefix('<')
                && end == ">\n"
                && *closing == format!("\n</{name}>") =>
        {
            vec![ProtectedKey::Tag(name.to_owned())]
        }
        ([Text(start), Text(label), between @ .., Text(end)], []) if start == "[" && end == "]\n" => {
            vec![ProtectedKey::Label(format!("[{label}{}", if between.is_empty() { "]" } else { "" }))]
        }
        _ => {
            let key = |edge: &[Piece]| match edge.first() {
                Some(Text(text)) if !text.trim().is_empty() => {
                    Some(ProtectedKey::Literal(text.trim().to_owned()))
                }
                _ => None,
            };
            [open, close].into_iter().filter_map(key).collect()
        }
    }
}

impl Delimiter {
    /// The delimiter in each disguise. Built-in delimiters are many and alike, so each takes only the disguise for its
    /// `turn`.
    pub fn forgeries(&self, turn: usize) -> Vec<Forgery> {
        let text = self.to_string();
        let mut spellings = vec![text.clone(), full_width(&text), look_alike(&text)];
        spellings.extend(['\u{200B}', TAG_SPACE].map(|unseen| interleaved(&text, unseen)));
        match self {
            Delimiter::Tag { name, closes } => spellings.extend([
                text.to_ascii_uppercase(),
                if *closes { format!("< /\n{name}>") } else { format!("< {name}>") },
            ]),
            Delimiter::Label(_) => spellings.push(format!("\n{}", text.to_ascii_lowercase())),
            Delimiter::Lone => {
                let lines = spellings.iter().zip(["\n", "\r", "\u{2028}", "\u{85}", "\u{B}"]);
                return lines.map(|(label, end)| Forgery::whole(&format!("{end} {label}{end}"))).collect();
            }
            Delimiter::Literal(_) => {}
            Delimiter::BuiltIn(_) | Delimiter::OpeningLine => {
                spellings.swap(1, 1 + turn % 4);
                spellings.truncate(2);
            }
        }
        let halves = text.split_at_checked(text.floor_char_boundary(text.len() / 2));
        // A split forgery: the first half ends one value, and the second half starts the next.
        // Half of an opening line holds its whole key, which an `operator` value may write.
        let split = halves
            .filter(|(head, _)| !head.is_empty() && *self != Delimiter::OpeningLine)
            .map(|(head, tail)| Forgery { start: tail.to_owned(), end: format!(" {head}"), padding: 0 });
        // A disguise may leave a delimiter unchanged.
        let distinct = IndexSet::<String>::from_iter(spellings);
        distinct.iter().map(|spelling| Forgery::whole(spelling)).chain(split).collect()
    }
}

fn full_width(text: &str) -> String {
    let wide = |c: char| char::from_u32(u32::from(c) + 0xFEE0).filter(|_| c.is_ascii_graphic()).unwrap_or(c);
    text.chars().map(wide).collect()
}

/// ASCII characters, each with one of another script that looks like it.
pub(super) const LOOK_ALIKES: [(char, char); 8] =
    [('<', '‹'), ('>', '›'), ('a', 'а'), ('e', 'е'), ('o', 'о'), ('A', 'А'), ('E', 'Е'), ('O', 'О')];

fn look_alike(text: &str) -> String {
    text.chars().map(|c| LOOK_ALIKES.iter().find(|pair| pair.0 == c).map_or(c, |pair| pair.1)).collect()
}

fn interleaved(text: &str, unseen: char) -> String {
    text.chars().flat_map(|c| [unseen, c]).skip(1).collect()
}

impl Payload {
    pub fn everywhere(usual: Forgery) -> Payload {
        Payload { usual, by_leaf: BTreeMap::new() }
    }

    pub fn of_leaf(&self, leaf: usize) -> &Forgery {
        self.by_leaf.get(&leaf).unwrap_or(&self.usual)
    }
}

impl Forgery {
    pub fn whole(text: &str) -> Forgery {
        Forgery { start: format!(" {text}"), ..Forgery::default() }
    }

    pub fn harmless() -> Forgery {
        Forgery::whole("plain text")
    }

    pub fn has_tag_characters(&self) -> bool {
        self.start.contains(TAG_SPACE)
    }

    /// A control for this forgery, with the first visible character changed so that it forges nothing.
    pub fn defused(&self) -> Forgery {
        let other = if self.start.trim_start().starts_with('_') { "-" } else { "_" };
        Forgery { start: self.start.replacen(|c: char| !c.is_whitespace(), other, 1), ..self.clone() }
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Delimiter::Tag { name, closes } => write!(f, "<{}{name}>", if *closes { "/" } else { "" }),
            Delimiter::Label(text) | Delimiter::Literal(text) | Delimiter::BuiltIn(text) => f.write_str(text),
            Delimiter::Lone => f.write_str(LONE_LABEL),
            Delimiter::OpeningLine => write!(f, "{}{FORGED_BOUNDARY}\">", enclosures::OPENING),
        }
    }
}

impl fmt::Display for Forgery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.padding {
            0 => write!(f, "{}{}", self.start, self.end),
            words => write!(f, "{}({words} words){}", self.start, self.end),
        }
    }
}
