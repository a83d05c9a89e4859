use fastrand::Rng;

use super::super::{Literal, Text};
use super::{parse, underlined};
use crate::compiler::diagnostic::FileId;

/// Pieces of a string, as written and as decoded.
const PLAIN: &[(&str, &str)] = &[("a", "a"), ("é", "é"), ("👩", "👩"), (" ", " "), ("\t", "\t"), ("#", "#")];
const ESCAPES: &[(&str, &str)] =
    &[("\\n", "\n"), ("\\\"", "\""), ("\\\\", "\\"), ("\\s", " "), ("\\u{e9}", "é"), ("\\u{1F469}", "👩")];

/// A node with one string, and where each character of that string is written.
#[derive(Default)]
struct Sample {
    text: String,
    characters: Vec<(&'static str, std::ops::Range<usize>)>,
}

impl Sample {
    fn random(rng: &mut Rng) -> Self {
        let (hashes, multi_line) = ("#".repeat(rng.usize(..2) * 2), rng.bool());
        let mut sample = Self { text: format!("n {hashes}\""), ..Self::default() };
        if multi_line {
            sample.lines(rng, hashes.is_empty());
        } else {
            sample.line(rng, hashes.is_empty());
        }
        sample.text += &format!("\"{hashes}");
        sample
    }

    fn lines(&mut self, rng: &mut Rng, escapes: bool) {
        let margin = ["", "  ", "\t", "\u{3000}"][rng.usize(..4)];
        self.text += "\"\"\n";
        for remaining in (0..rng.usize(..5)).rev() {
            if rng.usize(..4) == 0 {
                self.text += &" ".repeat(rng.usize(..5));
            } else {
                self.text += margin;
                self.line(rng, escapes);
            }
            self.write((["\n", "\u{2028}"][rng.usize(..2)], "\n"));
            if remaining == 0 {
                self.characters.pop();
            }
        }
        self.text += &format!("{margin}\"\"");
    }

    fn line(&mut self, rng: &mut Rng, escapes: bool) {
        for _ in 0..rng.usize(..6) {
            let pieces = if escapes && rng.bool() { ESCAPES } else { PLAIN };
            self.write(pieces[rng.usize(..pieces.len())]);
        }
        if escapes && rng.bool() {
            self.text += "\\ \n ";
        }
        self.write(("z", "z"));
    }

    fn write(&mut self, (written, decoded): (&str, &'static str)) {
        self.characters.push((decoded, self.text.len()..self.text.len() + written.len()));
        self.text += written;
    }
}

fn only_string(text: &str) -> Text {
    let document = parse(text);
    assert_eq!(document.diagnostics, [], "{text:?}");
    let Literal::String(string) = &document.nodes[0].args[0].value else { panic!("no string in {text:?}") };
    string.clone()
}

#[test]
fn every_character_that_kdl_decodes_maps_to_where_it_was_written() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..2000 {
        let Sample { text, characters } = Sample::random(&mut rng);
        let string = only_string(&text);
        assert_eq!(string.as_str(), characters.iter().map(|(decoded, _)| *decoded).collect::<String>());
        let mut offset = 0;
        for (decoded, written) in characters {
            let span = string.span_of(offset..offset + decoded.len());
            assert_eq!(span.start..span.end, written, "{text:?} at {offset}");
            offset += decoded.len();
        }
    }
}

#[test]
fn odd_ranges_are_clamped() {
    let text = r#"n "a\u{e9}b""#;
    let string = only_string(text);
    for (start, end, expected) in
        [(0, 99, 3..11), (2, 3, 4..10), (1, 1, 4..4), (3, 1, 10..10), (50, 99, 11..11)]
    {
        let span = string.span_of(start..end);
        assert_eq!(span.start..span.end, expected);
    }
    assert_eq!(only_string(r#"n """#).span_of(0..1).start, 3);
}

#[test]
fn bare_strings_and_whole_files_map_byte_for_byte() {
    assert_eq!(underlined("n list<é>", only_string("n list<é>").span_of(5..7)), "é");
    let file = Text::whole_file(FileId(0), "a\\nb".into());
    assert_eq!(underlined("a\\nb", file.span_of(2..9)), "nb");
}
