//! A token count that errs high, for models whose tokenizer we lack.

/// Costs are in twelfths of a token.
const WHOLE: usize = 12;

/// For each of `a` to `z`, the letters that commonly follow it in English.
#[rustfmt::skip]
const FOLLOWERS: [&str; 26] = [
    "bcdgilmnprstuy", "eijlruy", "aehilotu", "aeio", "acdeflmnprstvx", "eiortu", "ehinr", "aeiot",
    "abcdefglmnorstv", "", "e", "aeilosuy", "aeiops", "acdegiostuy", "bcdflmnprstuvw", "aeiloprtuy", "u",
    "acdeikmnorstuy", "aehiopstu", "aehiorstwy", "bceilmnrst", "aei", "ahio", "", "o", "",
];

/// Estimates a text's tokens. Letters cost little while they read like an English word, and much more otherwise.
pub(super) fn count(text: &str) -> usize {
    let mut twelfths = 0;
    let mut previous = '\n';
    let mut letters = 0_usize;
    for c in text.chars() {
        letters = if c.is_ascii_alphabetic() { letters + 1 } else { 0 };
        twelfths += match c {
            'a'..='z' if is_common_pair(previous, c) => match letters {
                ..=4 => 0,
                5..=12 => 2,
                _ => 8,
            },
            ' ' if previous == ' ' => 3,
            ' ' => 0,
            // A space joins the word after it, but not always a digit or a sign.
            _ => WHOLE * (char_tokens(c) + usize::from(previous == ' ' && letters == 0)),
        };
        previous = c;
    }
    (twelfths + if previous == ' ' { WHOLE } else { 0 }).div_ceil(WHOLE)
}

fn is_common_pair(first: char, second: char) -> bool {
    let index = (first.to_ascii_lowercase() as usize).wrapping_sub('a' as usize);
    FOLLOWERS.get(index).is_some_and(|followers| followers.chars().any(|follower| follower == second))
}

/// The tokens of a lone character: one per byte, or fewer in scripts that every tokenizer knows well.
fn char_tokens(c: char) -> usize {
    match c {
        // Cyrillic.
        '\u{400}'..='\u{45F}' => 1,
        // Dashes and quotes, kana, Han and Hangul.
        '\u{2010}'..='\u{202F}'
        | '\u{3000}'..='\u{30FF}'
        | '\u{4E00}'..='\u{9FFF}'
        | '\u{AC00}'..='\u{D7AF}' => 2,
        _ => c.len_utf8(),
    }
}
