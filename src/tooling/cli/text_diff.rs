//! Differences between two texts, for people to read.

use std::fmt::Write;

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use similar::{ChangeTag, TextDiff};

use super::output;

const CONTEXT_LINES: usize = 3;

/// The hunks of a unified diff, without file names, or nothing if the texts are equal.
///
/// Only LF ends a line. Characters that would act on a terminal, or hide a change, are written as escapes.
pub(super) fn unified(old: &str, new: &str) -> String {
    let nfd = icu_normalizer::DecomposingNormalizerBorrowed::new_nfd();
    let look_alike = old != new && nfd.normalize(old) == nfd.normalize(new);
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    // A block's text seldom ends with a line break, so a missing break is reported only if the texts differ in that.
    let [old_ends, new_ends] = [&old, &new].map(|lines| lines.last().map(|line| line.ends_with('\n')));
    let ends_differ = old_ends.zip(new_ends).is_some_and(|(old, new)| old != new);
    let [old, new] = [old, new]
        .map(|lines| if ends_differ { lines } else { lines.into_iter().map(without_break).collect() });

    let diff = TextDiff::from_slices(&old, &new);
    let mut text = String::new();
    for hunk in diff.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        let _ = writeln!(text, "{}", hunk.header());
        for change in hunk.iter_changes() {
            let line = change.value();
            let escaped = escape_invisible(without_break(line), change.tag() != ChangeTag::Equal);
            let _ = writeln!(text, "{}{escaped}", change.tag());
            if ends_differ && !line.ends_with('\n') {
                text.push_str("\\ no line break at the end\n");
            }
        }
    }
    if look_alike {
        text.push_str("\\ only the Unicode form of the accents differs (NFC or NFD)\n");
    }
    text
}

fn without_break(line: &str) -> &str {
    line.strip_suffix('\n').unwrap_or(line)
}

/// Escapes invisible characters, and also the trailing white space of a changed line.
fn escape_invisible(line: &str, is_changed: bool) -> String {
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let trailing_start = if is_changed { line.trim_end().len() } else { line.len() };
    let is_invisible = |c: char| c.is_control() || c.is_whitespace() || ignorable.contains(c);
    output::escape_where(line, |at, c| at >= trailing_start || (is_invisible(c) && !matches!(c, ' ' | '\t')))
}

#[cfg(test)]
mod tests {
    use super::unified;

    #[test]
    fn equal_texts_have_no_hunk() {
        assert_eq!(unified("a\nb", "a\nb"), "");
    }

    #[test]
    fn a_change_comes_with_three_lines_around_it() {
        let diff = unified("1\n2\n3\n4\n5\n6\n7\n8\n9", "1\n2\n3\n4\nfive\n6\n7\n8\n9");
        assert_eq!(diff, "@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8\n");
    }

    #[test]
    fn an_added_last_line_leaves_the_one_before_alone() {
        assert_eq!(unified("a", "a\nb"), "@@ -1 +1,2 @@\n a\n+b\n");
        assert_eq!(unified("", "a"), "@@ -0,0 +1 @@\n+a\n");
    }

    #[test]
    fn changes_that_cannot_be_seen_are_spelled_out() {
        assert_eq!(unified("a", "a\n"), "@@ -1 +1 @@\n-a\n\\ no line break at the end\n+a\n");
        assert_eq!(unified("a b", "a\u{a0}b "), "@@ -1 +1 @@\n-a b\n+a\\u{a0}b\\u{20}\n");
        assert_eq!(unified("ab", "a\u{200b}\r\u{1b}b"), "@@ -1 +1 @@\n-ab\n+a\\u{200b}\\u{d}\\u{1b}b\n");
    }
}
