//! A token count that errs high, for models whose tokenizer we lack.

/// Costs are in twelfths of a token.
const WHOLE: usize = 12;

/// The cost of each byte of a character that `script_cost` does not list: a token, and a margin.
const BYTE: usize = 13;

/// For each of `a` to `z`, the letters that commonly follow it in English.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdgilmnprstuy", "eijlruy", "aehilotu", "aeio", "acdeflmnprstvx", "eiortu", "ehinr", "aeiot",
    "abcdefglmnorstv", "", "e", "aeilosuy", "aeiops", "acdegiostuy", "bcdflmnprstuvw", "aeiloprtuy", "u",
    "acdeikmnorstuy", "aehiopstu", "aehiorstwy", "bceilmnrst", "aei", "ahio", "", "o", "",
];

/// Estimates a text's tokens. ASCII letters cost little while they read like an English word, and much more
/// otherwise. Other characters cost what their script does.
pub(super) fn count(text: &str) -> usize {
    let mut twelfths = 0;
    let mut previous = '\n';
    let mut letters = 0_usize;
    let mut spaces = 0_usize;
    for c in text.chars() {
        letters = if c.is_ascii_alphabetic() { letters + 1 } else { 0 };
        spaces = if c == ' ' { spaces + 1 } else { 0 };
        // A space joins the word or sign after it, but not a digit or a character that is spelled in bytes.
        let lone_space = if previous == ' ' { WHOLE } else { 0 };
        twelfths += match c {
            'a'..='z' if is_common_pair(previous, c) => match letters {
                ..=4 => 0,
                5..=12 => 2,
                _ => 8,
            },
            // A Vietnamese vowel does not end its syllable's token.
            'a'..='z' if matches!(previous, '\u{1A0}'..='\u{1B0}' | '\u{1EA0}'..='\u{1EFF}') => 0,
            'a'..='z' | 'A'..='Z' => WHOLE,
            // Indentation is about one token, however deep.
            ' ' => match spaces {
                1 => 0,
                2 => 9,
                _ => 1,
            },
            '\t' if previous == '\t' => 1,
            _ if c.is_ascii_punctuation() && previous.is_ascii_punctuation() => 9,
            _ if c.is_ascii_punctuation() => WHOLE,
            _ if c.is_ascii() => WHOLE + lone_space,
            _ => script_cost(c).unwrap_or(BYTE * c.len_utf8() + lone_space),
        };
        previous = c;
    }
    (twelfths + if previous == ' ' { WHOLE } else { 0 }).div_ceil(WHOLE)
}

fn is_common_pair(first: char, second: char) -> bool {
    let index = (first.to_ascii_lowercase() as usize).wrapping_sub('a' as usize);
    FOLLOWERS.get(index).is_some_and(|followers| followers.chars().any(|follower| follower == second))
}

/// The cost of a character in a script that tokenizers know: about 1.5 times its mean in `o200k_base`.
///
/// Where languages share a script, the letters that only the rarer ones use cost more, to pay for the rest of their
/// word. `tests/tools/estimate_ratios.py` measures the result.
fn script_cost(c: char) -> Option<usize> {
    Some(match u32::from(c) {
        0x00A0..=0x00FF => 17,                                     // Latin-1
        0x0100..=0x017F => 13,                                     // Latin Extended-A
        0x01A0..=0x01B0 | 0x1EA0..=0x1EFF => 4,                    // Vietnamese vowels
        0x0259 => 8,                                               // Azerbaijani schwa
        0x0386..=0x03AB => 14,                                     // Greek capitals
        0x03AC..=0x03CE => 7,                                      // Greek
        0x0400..=0x042F => 14,                                     // Cyrillic capitals
        0x0430..=0x0449 => 5,                                      // Cyrillic, a to shcha
        0x044A => 20,                                              // Cyrillic hard sign
        0x044B..=0x044F => 11,                                     // Cyrillic, yeru to ya
        0x0450..=0x04BF | 0x04D8..=0x04D9 | 0x04E8..=0x04E9 => 14, // Ukrainian, Serbian, Kazakh
        0x04C0..=0x04D7 => 36,                                     // Chuvash, Ossetian, Circassian
        0x0531..=0x0556 => 14,                                     // Armenian capitals
        0x0561..=0x058A => 6,                                      // Armenian
        0x05D0..=0x05F4 => 8,                                      // Hebrew, without points
        0x0600..=0x064A => 7,                                      // Arabic
        0x064B..=0x066F => 18,                                     // Arabic vowel marks and digits
        0x0670..=0x069A | 0x06A9..=0x06FF => 11,                   // Persian, Urdu, Pashto, Uyghur
        0x0900..=0x09FF => 7,                                      // Devanagari, Bengali
        0x0A00..=0x0A7F => 11,                                     // Gurmukhi
        0x0A80..=0x0AFF => 7,                                      // Gujarati
        0x0B00..=0x0B7F => 19,                                     // Odia
        0x0B80..=0x0BFF => 7,                                      // Tamil
        0x0C00..=0x0CFF => 8,                                      // Telugu, Kannada
        0x0D00..=0x0D7F => 7,                                      // Malayalam
        0x0D80..=0x0DFF => 11,                                     // Sinhala
        0x0E00..=0x0E7F => 8,                                      // Thai
        0x0E80..=0x0FFF => 30,                                     // Lao, Tibetan
        0x1000..=0x104F => 10,                                     // Burmese
        0x10D0..=0x10FF => 6,                                      // Georgian
        0x1780..=0x17FF => 11,                                     // Khmer
        0x2000..=0x202F => 14,                                     // Dashes, quotes and joiners
        0x3000..=0x30FF => 13,                                     // CJK punctuation, kana
        0x4E00..=0x9FFF => 15,                                     // Han
        0xAC00..=0xD7AF => 14,                                     // Hangul
        0xFF01..=0xFF1F => 14,                                     // Full-width punctuation and digits
        0x1F300..=0x1FAFF => 39,                                   // Emoji
        _ => return None,
    })
}
