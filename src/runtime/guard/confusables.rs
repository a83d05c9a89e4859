//! Look-alike characters. A *reading* of a character is a string that a model may take it for. Readings are
//! used for matching only: the text itself is never normalised.
//!
//! An ASCII character reads only as itself. Any other also has the readings that compatibility decomposition and
//! the confusables skeleton (UTS 39) give it, with combining marks dropped.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory};
use icu_properties::{CodePointMapData, CodePointSetData};

#[derive(Clone, Copy, Debug)]
pub(super) enum Case {
    Sensitive,
    Insensitive,
}

/// CR, LF, VT, FF, NEL and the line and paragraph separators.
pub(crate) fn is_line_break(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether `c` takes no room of its own, and so is skipped inside a key.
pub(super) fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control() && !c.is_whitespace();
    }
    folded(c).is_some_and(|fold| fold.plain.is_empty())
}

/// Whether `c` is a space or invisible. A line break is neither.
pub(super) fn is_blank(c: char) -> bool {
    !is_line_break(c) && (c.is_whitespace() || is_invisible(c) || reads_as(c, ' '))
}

/// Whether `c` may be taken for `ascii`.
pub(super) fn reads_as(c: char, ascii: char) -> bool {
    c == ascii || folded(c).is_some_and(|fold| fold.exact.iter().any(|reading| *reading == [ascii]))
}

/// Whether `c` may be taken for the start of a tag, as `<`, `‹` and `≪` may.
pub(super) fn opens_tag(c: char) -> bool {
    c == '<' || folded(c).is_some_and(|fold| fold.exact.iter().any(|reading| reading.ends_with(&['<'])))
}

/// The length of the longest run of backticks or their look-alikes. A fence must be longer.
pub(crate) fn longest_backtick_run<'t>(texts: impl IntoIterator<Item = &'t str>) -> usize {
    let mut run = 0;
    let mut longest = 0;
    for c in texts.into_iter().flat_map(str::chars).filter(|&c| !is_invisible(c)) {
        run = if reads_as(c, '`') { run + 1 } else { 0 };
        longest = run.max(longest);
    }
    longest
}

/// Whether `c` continues a name. Letters that look like the syntax of a tag, such as `ᐳ`, do not.
pub(super) fn is_name_char(c: char) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let Some(fold) = folded(c) else { return in_name(c) };
    fold.plain.first().copied().is_some_and(in_name)
        && !opens_tag(c)
        && !reads_as(c, '>')
        && !reads_as(c, '/')
}

pub(super) fn is_lower_case(c: char) -> bool {
    folded(c).map_or(c.is_lowercase(), |fold| fold.plain.iter().any(|c| c.is_lowercase()))
}

/// Whether `c` is a capital, or a caseless character that looks like one.
pub(super) fn is_capital(c: char) -> bool {
    folded(c).map_or(c.is_uppercase(), |fold| fold.capital)
}

/// Calls `each` with every string that `c` may be taken for. An invisible character has none.
pub(super) fn for_each_reading(c: char, case: Case, mut each: impl FnMut(&[char])) {
    match (folded(c), case) {
        (Some(fold), Case::Sensitive) => fold.exact.iter().for_each(|reading| each(reading)),
        (Some(fold), Case::Insensitive) => fold.any_case.iter().for_each(|reading| each(reading)),
        (None, _) if is_invisible(c) => {}
        (None, Case::Sensitive) => each(&[c]),
        (None, Case::Insensitive) => each(&[c.to_ascii_lowercase()]),
    }
}

/// The form in which a trie stores `key`. Invariant: the form is among the readings of the key's own characters.
pub(super) fn spelling(key: &str, case: Case) -> Vec<char> {
    let mut spelling = Vec::with_capacity(key.len());
    for c in key.chars().filter(|&c| !is_invisible(c)) {
        spelling.extend(folded(c).map_or(&[c][..], |fold| &fold.spelling));
    }
    match case {
        Case::Sensitive => spelling,
        Case::Insensitive => lower_case(&spelling),
    }
}

/// The ways to read one non-ASCII character.
struct CharFold {
    /// The decomposition, without marks and invisibles.
    plain: Vec<char>,
    spelling: Vec<char>,
    exact: Vec<Vec<char>>,
    any_case: Vec<Vec<char>>,
    capital: bool,
}

/// The readings of `c`, computed on first use and cached. `None` if `c` reads only as itself.
#[inline]
fn folded(c: char) -> Option<&'static CharFold> {
    const PAGE: usize = 256;
    const PAGES: usize = (char::MAX as usize + 1) / PAGE;
    type Page = Box<[OnceLock<Option<Box<CharFold>>>]>;
    // On the heap, since a static array would add 100 KB to every binary.
    static CACHE: LazyLock<Box<[OnceLock<Page>]>> =
        LazyLock::new(|| (0..PAGES).map(|_| OnceLock::new()).collect());

    if c.is_ascii() {
        return None;
    }
    let page = CACHE.get(c as usize / PAGE)?.get_or_init(|| (0..PAGE).map(|_| OnceLock::new()).collect());
    page.get(c as usize % PAGE)?.get_or_init(|| CharFold::new(c).map(Box::new)).as_deref()
}

impl CharFold {
    fn new(c: char) -> Option<Self> {
        let text = c.to_string();
        let plain = decompose(&text);
        let cases = [text.clone(), text.to_lowercase(), text.to_uppercase()];
        let exact = distinct(readings(&text));
        let any_case = distinct(cases.iter().flat_map(|text| readings(text)).map(|text| lower_case(&text)));
        let capital = plain.iter().chain(&skeleton(&text)).any(|c| c.is_uppercase());
        let is_itself = exact == [[c]] && any_case == [[c]];
        (!is_itself).then(|| Self { spelling: prototypes(&plain), plain, exact, any_case, capital })
    }
}

fn readings(text: &str) -> Vec<Vec<char>> {
    let plain = decompose(text);
    if plain.is_empty() || text.is_ascii() {
        return vec![plain];
    }
    let is_letter = text.chars().all(char::is_alphanumeric);
    let mut readings = vec![prototypes(&plain), skeleton(text)];
    // No letter stands in for punctuation here, or Arabic alef would be `|` and hiragana ku would be `<`.
    let twins: Vec<_> = ASCII_TWINS
        .iter()
        .filter(|(ascii, shape)| readings.contains(shape) && (!is_letter || ascii.is_alphanumeric()))
        .map(|&(ascii, _)| vec![ascii])
        .collect();
    readings.extend(twins);
    readings.push(plain);
    readings
}

/// The ASCII characters that a skeleton hides, each with that skeleton: `I` is `l`, and `m` is `rn`.
/// Unicode keeps the angle brackets (`⟨`, `〈`) apart from `<` and `>`. A reader does not.
static ASCII_TWINS: LazyLock<Vec<(char, Vec<char>)>> = LazyLock::new(|| {
    let hidden = ('!'..='~').map(|c| (c, skeleton(&c.to_string()))).filter(|(c, shape)| *shape != [*c]);
    hidden.chain([('<', skeleton("⟨")), ('>', skeleton("⟩"))]).collect()
});

fn decompose(text: &str) -> Vec<char> {
    let nfkd = DecomposingNormalizerBorrowed::new_nfkd();
    nfkd.normalize_iter(text.chars()).filter(|&c| is_visible(c)).collect()
}

fn skeleton(text: &str) -> Vec<char> {
    unicode_security::skeleton(text).filter(|&c| is_visible(c)).collect()
}

/// Replaces each non-ASCII character by its skeleton.
fn prototypes(text: &[char]) -> Vec<char> {
    let prototype = |&c: &char| if c.is_ascii() { vec![c] } else { skeleton(&c.to_string()) };
    text.iter().flat_map(prototype).collect()
}

fn is_visible(c: char) -> bool {
    use GeneralCategory::{Control, EnclosingMark, Format, NonspacingMark};
    match CodePointMapData::<GeneralCategory>::new().get(c) {
        Control => c.is_whitespace(),
        EnclosingMark | Format | NonspacingMark => false,
        _ => !CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c),
    }
}

fn lower_case(text: &[char]) -> Vec<char> {
    text.iter().flat_map(|c| c.to_lowercase()).collect()
}

fn distinct(readings: impl IntoIterator<Item = Vec<char>>) -> Vec<Vec<char>> {
    BTreeSet::from_iter(readings).into_iter().filter(|reading| !reading.is_empty()).collect()
}
