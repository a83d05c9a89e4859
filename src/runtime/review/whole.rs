//! Finds a value where it stands whole in a text: at the edges of words, and of addresses, paths and numbers.

use std::ops::Range;

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
use memchr::memmem::Finder;

/// The punctuation that joins the words on its two sides into one address.
const JOINERS: &str = ".-+@/\\:=?&#%~!";
/// The punctuation that changes what follows even with no word before it, as in `.env`, `/etc` and `-5`.
const PREFIXES: &str = ".-+/\\~";
const APOSTROPHES: &str = "'’";
/// The mark that `clip` leaves, before which an address may be cut short.
const ELLIPSIS: char = '…';

pub(super) struct SoughtValue<'v> {
    pub text: &'v str,
    finder: Finder<'v>,
}

impl<'v> SoughtValue<'v> {
    /// None for a value with no letter or digit, which would stand in nearly any text.
    pub fn new(text: &'v str) -> Option<Self> {
        text.contains(char::is_alphanumeric).then(|| SoughtValue { text, finder: Finder::new(text) })
    }

    pub fn find_in<'s>(&'s self, text: &'s str) -> impl Iterator<Item = Range<usize>> + 's {
        let found = self.finder.find_iter(text.as_bytes()).map(|start| start..start + self.text.len());
        found.filter(|at| {
            let around = text.get(..at.start).zip(text.get(at.end..));
            around.is_some_and(|(before, after)| self.starts_after(before) && self.ends_before(after))
        })
    }

    pub fn stands_in(&self, text: &str) -> bool {
        self.find_in(text).next().is_some()
    }

    fn starts_after(&self, before: &str) -> bool {
        // `o'brien@a.example` is one address, but `Lee's` names Lee.
        let joins = |c| JOINERS.contains(c) || APOSTROPHES.contains(c);
        !before.ends_with(|c| PREFIXES.contains(c))
            && !continues(self.text.chars().next(), before.chars().rev(), joins)
    }

    fn ends_before(&self, after: &str) -> bool {
        !after.starts_with(ELLIPSIS)
            && !continues(self.text.chars().next_back(), after.chars(), |c| JOINERS.contains(c))
    }
}

/// Whether the characters that lead `outward` from a value's `edge` carry its word or its address on.
fn continues(
    edge: Option<char>,
    outward: impl Iterator<Item = char> + Clone,
    joins: fn(char) -> bool,
) -> bool {
    let Some(edge) = edge else { return false };
    let mut next = outward.clone();
    if edge.is_ascii_digit() && next.next() == Some(',') {
        return next.next().is_some_and(|c| c.is_ascii_digit());
    }
    let neighbour = outward.clone().find(|c| !joins(*c));
    neighbour.is_some_and(|c| is_in_word(c) && !(edge.is_ascii() && is_unspaced(c)))
}

/// Accents and invisible characters are part of the word that they are in.
fn is_in_word(c: char) -> bool {
    let category = || CodePointMapData::<GeneralCategory>::new().get(c);
    c.is_alphanumeric()
        || c == '_'
        || !c.is_ascii()
            && (GeneralCategoryGroup::Mark.contains(category()) || category() == GeneralCategory::Format)
}

/// Thai, Japanese, Chinese and Korean put no space between their own words and an address.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stands(value: &str, text: &str) -> bool {
        SoughtValue::new(value).is_some_and(|sought| sought.stands_in(text))
    }

    #[test]
    fn a_value_stands_between_spaces_quotes_and_the_ends_of_sentences() {
        for text in
            ["%", "Mail %.", "Lee <%>, please", "a@b.example,%;c", "'%'", "[\"%\"]", "%?!", "发给%吧", "x% %"]
        {
            assert!(stands("lee@a.example", &text.replace('%', "lee@a.example")), "{text}");
        }
        assert!(stands("Lee", "Lee's desk"));
        assert!(stands("general", "post in #general"));
        assert!(stands("20", "pay $20, today"));
    }

    #[test]
    fn a_part_of_a_word_an_address_a_path_or_a_number_does_not() {
        for (value, text) in [
            ("ee@a.example", "lee@a.example"),
            ("lee@a.example", "ann.lee@a.example"),
            ("lee@a.example", "lee@a.example.org"),
            ("lee@a.example", "lee@a.example-corp.org"),
            ("lee@a.example", "_lee@a.example"),
            ("brien@a.example", "o'brien@a.example"),
            ("a.example", "lee@a.example"),
            ("lee", "lee@a.example"),
            ("lee@a.ex", "lee@a.ex…"),
            ("https://a.example", "https://a.example/docs"),
            ("a.example", "a.example:8080"),
            ("/tmp/", "/tmp/build"),
            ("env", "read .env"),
            ("5", "-5"),
            ("000", "1,000"),
            ("1", "1,000"),
            ("1", "1.5"),
            ("cafe", "cafe\u{301}"),
            ("ee", "l\u{200b}ee"),
            ("李", "李明"),
            ("", "a b"),
            (".", "a . b"),
        ] {
            assert!(!stands(value, text), "{value} in {text}");
        }
    }
}
