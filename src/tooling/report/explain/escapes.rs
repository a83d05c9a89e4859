//! Finds the escapes in a text, by reading it beside what it was before.
//!
//! The guard keeps no record of its edits, which would slow every request. A general diff would take quadratic time
//! and split an entity in two, so each difference is matched against what a rule or the guard could have written.

use std::ops::Range;

use crate::plan::EscapeStep;
use crate::runtime::guard::{self, is_line_break};

/// The number of characters that are searched for a resynchronization point after an unexplained difference.
const RESYNC_WINDOW: usize = 48;
/// The number of equal bytes that make a resynchronization point.
const RESYNC_BYTES: usize = 3;

/// One escape: the original text, and the range of its replacement in the text that is sent.
pub(super) struct FoundEscape<'r> {
    pub was: &'r str,
    pub range: Range<usize>,
}

/// The rules that were applied to a text.
#[derive(Default)]
pub(super) struct AppliedRules {
    steps: Vec<EscapeStep>,
    quotes: bool,
    is_json: bool,
}

/// The lengths in bytes of an original text and of its replacement.
type Lengths = (usize, usize);

impl AppliedRules {
    pub fn new<'s>(steps: impl IntoIterator<Item = &'s EscapeStep>, is_json: bool) -> AppliedRules {
        let (quotes, steps): (Vec<_>, _) =
            steps.into_iter().cloned().partition(|step| *step == EscapeStep::Quote);
        AppliedRules { steps, quotes: !quotes.is_empty(), is_json }
    }

    /// Finds up to `most` escapes that turned `raw` into `sent`. Trimmed leading lines and a clipped end are not
    /// escapes.
    pub fn find<'r>(&self, mut raw: &'r str, sent: &str, most: usize) -> Vec<FoundEscape<'r>> {
        let mut escapes = Vec::new();
        let mut rest = sent;
        if raw == sent {
            return escapes;
        }
        while (!raw.is_empty() || !rest.is_empty()) && escapes.len() < most {
            let at = sent.len() - rest.len();
            let (lengths, is_escape) = match self.escape(raw, rest) {
                Some(lengths) => (lengths, true),
                None if rest.is_empty() => break,
                None => match unchanged(raw, rest, at == 0) {
                    Some(lengths) => (lengths, false),
                    None => (self.unexplained(raw, rest), true),
                },
            };
            let (was, after) = raw.split_at(lengths.0);
            escapes.extend(is_escape.then_some(FoundEscape { was, range: at..at + lengths.1 }));
            raw = after;
            rest = rest.split_at(lengths.1).1;
        }
        escapes
    }

    /// The escape that a rule or the guard made at the start of `raw`, if any.
    fn escape(&self, raw: &str, sent: &str) -> Option<Lengths> {
        let hidden = raw.len() - raw.trim_start_matches(is_tag_character).len();
        if hidden > 0 && !sent.starts_with(is_tag_character) && !self.is_json {
            return Some((hidden, 0));
        }
        let (c, length) = self.first(raw)?;
        self.steps.iter().find_map(|step| self.by_rules(step, raw, sent)).or_else(|| {
            let to = match sent.chars().next()? {
                '&' if sent.starts_with("&#0") => {
                    let zeros = sent.bytes().skip(2).take_while(|byte| *byte == b'0').count();
                    format!("&#{}{};", "0".repeat(zeros), u32::from(c))
                }
                '&' if c == '<' => "&lt;".to_owned(),
                '&' => guard::decimal_entity(c),
                '\\' => guard::json_escape(c),
                mask @ char::REPLACEMENT_CHARACTER => mask.to_string(),
                _ => return None,
            };
            (sent.starts_with(&to) && !raw.starts_with(&to)).then_some((length, to.len()))
        })
    }

    /// Takes the text that `step` would replace at once, and checks whether all the rules turn it into the start of
    /// `sent`.
    fn by_rules(&self, step: &EscapeStep, raw: &str, sent: &str) -> Option<Lengths> {
        let mut unit = String::new();
        let mut length = 0;
        while let Some((c, size)) = self.first(raw.get(length..)?) {
            let belongs = match step {
                EscapeStep::Line => is_line_break(c),
                EscapeStep::Datamark => c.is_whitespace(),
                EscapeStep::Replace { from, .. } => from.get(unit.len()..)?.starts_with(c),
                _ => length == 0 && !c.is_ascii_alphanumeric(),
            };
            if !belongs {
                break;
            }
            unit.push(c);
            length += size;
        }
        let to = guard::apply_rules(&self.steps, &unit).ok().filter(|to| *to != unit)?;
        let to = if self.is_json { json_escaped(&to) } else { to.into_owned() };
        sent.starts_with(&to).then_some((length, to.len()))
    }

    /// The first character and its length in `raw`, where JSON may write it as an escape sequence.
    fn first(&self, raw: &str) -> Option<(char, usize)> {
        let c = raw.chars().next()?;
        let decoded = |length: usize| {
            let text: String = serde_json::from_str(&format!("\"{}\"", raw.get(..length)?)).ok()?;
            Some((text.chars().next()?, length))
        };
        let escaped = (self.is_json && c == '\\').then(|| decoded(2).or_else(|| decoded(6))).flatten();
        escaped.or(Some((c, c.len_utf8())))
    }

    /// The `> ` of the `quote` rule, or else the least that must be skipped for the texts to agree again.
    fn unexplained(&self, raw: &str, sent: &str) -> Lengths {
        if self.quotes && sent.starts_with("> ") {
            return (0, 2);
        }
        let agrees = |&(from, to): &Lengths| {
            let [raw, sent] =
                [raw.split_at(from).1, sent.split_at(to).1].map(|rest| rest.bytes().take(RESYNC_BYTES));
            raw.eq(sent)
        };
        let skips = starts(raw).flat_map(|from| starts(sent).map(move |to| (from, to)));
        skips.skip(1).filter(agrees).min_by_key(|(from, to)| from + to).unwrap_or((raw.len(), sent.len()))
    }
}

/// Blank lines that were trimmed, or a character that both start with.
fn unchanged(raw: &str, sent: &str, is_start: bool) -> Option<Lengths> {
    if is_start {
        let blank = raw.strip_suffix(raw.trim_start())?.trim_end_matches(|c| !is_line_break(c));
        if !sent.starts_with(blank) && !sent.starts_with("> ") {
            return Some((blank.len(), 0));
        }
    }
    let c = raw.chars().next().filter(|c| sent.starts_with(*c))?;
    Some((c.len_utf8(), c.len_utf8()))
}

fn starts(text: &str) -> impl Iterator<Item = usize> {
    text.char_indices().map(|(at, _)| at).chain([text.len()]).take(RESYNC_WINDOW)
}

fn is_tag_character(c: char) -> bool {
    matches!(c, '\u{E0000}'..='\u{E007F}')
}

/// Escapes `text` for a JSON string, without the quotes.
pub(super) fn json_escaped(text: &str) -> String {
    let mut quoted = serde_json::Value::from(text).to_string();
    quoted.pop();
    quoted.split_off(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(steps: &[EscapeStep], is_json: bool, raw: &str, sent: &str) -> Vec<String> {
        let escapes = AppliedRules::new(steps, is_json).find(raw, sent, usize::MAX);
        escapes.into_iter().map(|FoundEscape { was, range }| format!("{was}→{}", &sent[range])).collect()
    }

    #[test]
    fn each_escape_is_found_whole() {
        assert_eq!(found(&[], false, "a</doc>&lt;\n[A]", "a&lt;/doc>&lt;\n&#91;A]"), ["<→&lt;", "[→&#91;"]);
        assert_eq!(found(&[EscapeStep::Xml], false, "&amp;<", "&amp;amp;&lt;"), ["&→&amp;", "<→&lt;"]);
        assert_eq!(found(&[EscapeStep::Line], false, "a\r\n\n b", "a  b"), ["\r\n\n→ "]);
        assert_eq!(found(&[EscapeStep::Quote], false, "\na\n", "> \n> a\n> "), ["→> "; 3]);
        assert_eq!(found(&[], false, "a\u{E0041}\u{E0042}", "a"), ["\u{E0041}\u{E0042}→"]);
        let replace = EscapeStep::Replace { from: "http".into(), to: "hxxp".into() };
        assert_eq!(found(&[replace], false, "ht http", "ht hxxp"), ["http→hxxp"]);
    }

    #[test]
    fn rules_reach_into_the_strings_of_json() {
        let raw = r#"{"a":"x\n\ny\"<"}"#;
        let sent = r#"{"a":"x y\"\u003c"}"#;
        assert_eq!(found(&[EscapeStep::Line, EscapeStep::Lt], true, raw, sent), [r"\n\n→ ", r"<→\u003c"]);
    }

    #[test]
    fn trimming_and_clipping_are_not_escapes() {
        assert_eq!(found(&[], false, " \n\n  one two  ", "  one t"), [""; 0]);
    }

    #[test]
    fn undoing_the_escapes_gives_the_text_back() {
        let parts = ["a", "é", " ", "\n", "\r\n", "<", "&", "&lt;", "> ", "[", "\\", "\"", "ab", "^"];
        let replace = EscapeStep::Replace { from: "ab".into(), to: "<b".into() };
        let all = [
            replace,
            EscapeStep::Line,
            EscapeStep::Quote,
            EscapeStep::Xml,
            EscapeStep::Lt,
            EscapeStep::Datamark,
            EscapeStep::Brackets,
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let middle: String =
                (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
            let raw = format!("({middle} and the end)");
            let mut steps: Vec<_> = all.iter().filter(|_| random.u8(..4) == 0).cloned().collect();
            random.shuffle(&mut steps);
            let sent = guard::apply_rules(&steps, &raw).unwrap().into_owned();
            let mut undone = sent.clone();
            for FoundEscape { was, range } in
                AppliedRules::new(&steps, false).find(&raw, &sent, usize::MAX).into_iter().rev()
            {
                undone.replace_range(range, was);
            }
            assert_eq!(undone, raw, "{steps:?}");
        }
    }
}
