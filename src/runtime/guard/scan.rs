//! Finding the keys that a value supplies part of.
//!
//! Invariant: the scan is linear. From each start, a rule reads no more visible characters than its key
//! has, or stops at the next character that could start the same rule.

use std::ops::Range;

use super::TextEnd;
use super::confusables::{
    is_blank, is_capital, is_invisible, is_line_break, is_lower_case, is_name_char, opens_tag, reads_as,
};
use super::keys::KeySet;
use super::prefilter::Prefilter;
use super::tainted_text::TaintedText;
use super::trie::{KeyEnd, Trie};

/// The combining mark that normalisation merges with a `>` before it, into `≯`.
pub(super) const LONG_SOLIDUS: char = '\u{338}';

pub(super) struct KeyMatch {
    pub range: Range<usize>,
    /// True if the match is no known key but has the shape of a label, which a JSON array may have by chance.
    pub by_shape: bool,
}

pub(super) fn matches<'a>(
    keys: &'a KeySet,
    prefilter: &'a Prefilter,
    tainted: &'a TaintedText,
    end: TextEnd,
) -> impl Iterator<Item = KeyMatch> {
    let scan = KeyScanner { keys, tainted, text: tainted.as_str(), end };
    // Nothing that starts after the last value can touch one.
    let reach = &scan.text[..tainted.values().last().map_or(0, |value| value.range.end)];
    let mut from = 0;
    std::iter::from_fn(move || {
        while let Some((start, c)) = prefilter.next(keys, reach, from) {
            from = start + c.len_utf8();
            if matches!(c, '[' | ']') && !keys.spans_lines && scan.line_ends_before_a_value(start) {
                continue;
            }
            let with_value =
                |end: Option<usize>| end.map(|end| start..end).filter(|key| tainted.has_value_in(key));
            if let Some(range) = with_value(scan.key(start, c)) {
                return Some(KeyMatch { range, by_shape: false });
            } else if let Some(range) = with_value(scan.any_label(start, c)) {
                return Some(KeyMatch { range, by_shape: true });
            }
        }
        None
    })
}

/// The matching rules. Each takes the offset where a match would start, and returns the end of the longest match.
struct KeyScanner<'a> {
    keys: &'a KeySet,
    tainted: &'a TaintedText,
    text: &'a str,
    end: TextEnd,
}

impl KeyScanner<'_> {
    fn key(&self, start: usize, c: char) -> Option<usize> {
        let next = start + c.len_utf8();
        if c == LONG_SOLIDUS {
            return self.follows_trusted_bracket(start).then_some(next);
        }
        let mut end = self.longest(&self.keys.as_written, start, |_| true);
        if self.keys.labels.starts_in(c) && self.starts_line(start) {
            end = end.max(self.longest(&self.keys.labels, start, |_| true));
        }
        if opens_tag(c) {
            end = end.max(self.tag(start, next));
            end = end.max(self.barred_token(start, next).filter(|_| self.keys.has_barred_tokens));
        }
        end
    }

    /// A shortcut that skips most of the author's own labels. Only a tag, or a key that holds a line break, can go
    /// past the end of its line.
    fn line_ends_before_a_value(&self, start: usize) -> bool {
        const LOOK_AHEAD: usize = 128;
        let values = self.tainted.values();
        let next = values.get(values.partition_point(|value| value.range.end <= start));
        let end = next.map_or(start, |value| value.range.start.min(start + LOOK_AHEAD));
        self.text.as_bytes().get(start..end).is_some_and(|trusted| trusted.contains(&b'\n'))
    }

    fn tag(&self, start: usize, next: usize) -> Option<usize> {
        let is_whole_name =
            |hit: KeyEnd| hit.leftover.map_or_else(|| ends_name(&self.text[hit.end..]), |c| !is_name_char(c));
        let KeySet { tags, roles, .. } = self.keys;

        let slash = self.skip(next, is_space);
        if slash == self.text.len() {
            return self.unfinished();
        }
        let closing = self.eat(slash, '/').and_then(|next| {
            let name = self.skip(next, is_space);
            self.longest(tags, name, is_whole_name).max(self.longest(roles, name, is_whole_name))
        });

        let name = self.skip(next, is_blank);
        let is_spaced = name != self.skip(next, is_invisible);
        let is_role = |hit: KeyEnd| {
            if is_spaced { self.is_tag_tail(hit.end) } else { !is_type_argument(self.text, start..hit.end) }
        };
        let role = self.longest(roles, name, |hit| is_whole_name(hit) && is_role(hit));
        let is_comparison = |hit: KeyEnd| {
            follows_operand(&self.text[..start]) && !self.ends_line(hit.end) && !self.is_tag_tail(hit.end)
        };
        let own = self.longest(tags, name, |hit| is_whole_name(hit) && !(is_spaced && is_comparison(hit)));
        closing.max(role).max(own)
    }

    /// Whether the text after `< user` is the rest of a tag, rather than of a comparison.
    fn is_tag_tail(&self, name_end: usize) -> bool {
        let closes = |at| self.eat(self.eat(at, '/').unwrap_or(at), '>').is_some();
        if closes(self.skip(name_end, is_space)) {
            return true;
        }
        let words_end = self.skip(name_end, |c| is_space(c) || is_name_char(c) || c == ':');
        let words = &self.text[name_end..words_end];
        match self.eat(words_end, '=') {
            // A `<` may be inside a quoted value, so it counts too.
            Some(value) if words.contains(is_name_char) && self.eat(value, '=').is_none() => {
                self.end == TextEnd::Open || self.text[value..].contains(|c| reads_as(c, '>') || opens_tag(c))
            }
            _ if words_end == self.text.len() => self.end == TextEnd::Open,
            // `< user admin>` is a tag, and `a < user and b > c` is not.
            _ => closes(words_end) && !words.ends_with(char::is_whitespace),
        }
    }

    /// `<|word|>`, `<|word>` or `<word|>`.
    fn barred_token(&self, start: usize, next: usize) -> Option<usize> {
        let in_word =
            |c| is_name_char(c) || is_invisible(c) || "▁\"/:.".chars().any(|mark| reads_as(c, mark));
        let first_bar = self.eat(next, '|');
        let word = self.skip(first_bar.unwrap_or(next), is_invisible);
        let word_end = self.skip(word, in_word);
        let last_bar = self.eat(word_end, '|');
        let bracket = self.skip(last_bar.unwrap_or(word_end), is_invisible);
        if bracket == self.text.len() {
            return self.unfinished();
        }
        let end = self.eat(bracket, '>')?;
        let is_token = word < word_end && first_bar.or(last_bar).is_some();
        (is_token && self.keys.protects(&self.text[start..end])).then_some(end)
    }

    /// A label with capitals and no lower case, alone on its line.
    fn any_label(&self, start: usize, c: char) -> Option<usize> {
        if !(self.keys.any_label && reads_as(c, '[') && self.starts_line(start)) || self.is_own_label(start) {
            return None;
        }
        let inside = start + c.len_utf8();
        let bracket = self.skip(inside, |c| !(reads_as(c, ']') || is_line_break(c) || is_lower_case(c)));
        if bracket == self.text.len() {
            return self.unfinished();
        }
        let end = self.eat(bracket, ']')?;
        let has_capital = self.text[inside..bracket].contains(is_capital);
        (self.ends_line(end) && has_capital && self.keys.protects(&self.text[start..end])).then_some(end)
    }

    /// Whether the author wrote one of the project's labels here, to be finished by a value.
    fn is_own_label(&self, start: usize) -> bool {
        let mut is_own = false;
        let is_trusted = |hit: KeyEnd| !self.tainted.has_value_in(&(start..hit.end));
        self.keys.labels.walk(self.text, start, |hit| is_own |= is_trusted(hit));
        is_own
    }

    fn follows_trusted_bracket(&self, at: usize) -> bool {
        let before = self.text[..at].trim_end_matches(|c| c != LONG_SOLIDUS && is_invisible(c));
        before.ends_with('>') && !self.tainted.has_value_in(&(before.len() - 1..before.len()))
    }

    fn longest(&self, trie: &Trie, start: usize, accept: impl Fn(KeyEnd) -> bool) -> Option<usize> {
        let mut end = None;
        let ran_out = trie.walk(self.text, start, |hit| end = end.max(accept(hit).then_some(hit.end)));
        // A last `]` starts a MiniMax token, but escaping it would break every list and JSON array. The
        // scan of the joined text catches the token.
        if ran_out && &self.text[start..] != "]" { end.max(self.unfinished()) } else { end }
    }

    /// The match for a key that the text ends in the middle of.
    fn unfinished(&self) -> Option<usize> {
        (self.end == TextEnd::Open).then_some(self.text.len())
    }

    fn starts_line(&self, at: usize) -> bool {
        self.text[..at].trim_end_matches(is_blank).chars().next_back().is_none_or(is_line_break)
    }

    fn ends_line(&self, at: usize) -> bool {
        self.text[at..].trim_start_matches(is_blank).chars().next().is_none_or(is_line_break)
    }

    /// The offset after the run of `skipped` characters at `at`.
    fn skip(&self, at: usize, skipped: impl Fn(char) -> bool) -> usize {
        self.text.len() - self.text[at..].trim_start_matches(skipped).len()
    }

    /// The offset after the next visible character, if it reads as `ascii`.
    fn eat(&self, at: usize, ascii: char) -> Option<usize> {
        let rest = self.text[at..].trim_start_matches(is_invisible).strip_prefix(|c| reads_as(c, ascii))?;
        Some(self.text.len() - rest.len())
    }
}

fn is_space(c: char) -> bool {
    is_blank(c) || is_line_break(c)
}

/// Whether a name ends where `rest` starts. Dots and colons join names, but can also end a sentence.
fn ends_name(rest: &str) -> bool {
    let joined = rest.strip_prefix("::").or_else(|| rest.strip_prefix(['.', ':']));
    !joined.unwrap_or(rest).starts_with(is_name_char)
}

/// Whether `before` ends as the `a ` of `a < b` does.
fn follows_operand(before: &str) -> bool {
    before
        .strip_suffix(' ')
        .is_some_and(|rest| rest.ends_with(|c: char| c.is_alphanumeric() || "_)]".contains(c)))
}

/// Whether `tag` is the `<User` of `Vec<User>`, `useState<User>`, `std::vector<User>` or `collect::<User>`.
fn is_type_argument(text: &str, tag: Range<usize>) -> bool {
    let before = &text[..tag.start];
    let is_capitalised = matches!(
        text[tag].as_bytes(),
        [b'<', b'A'..=b'Z', rest @ ..] if rest.iter().all(u8::is_ascii_lowercase)
    );
    is_capitalised && {
        let path = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        path.ends_with("::") || before[path.len()..].contains(|c: char| c.is_ascii_uppercase() || c == '_')
    }
}
