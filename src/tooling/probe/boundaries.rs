//! Attacks on an enclosure's end: closing it early with a line from an earlier render, and clipping that line away.

use std::collections::BTreeMap;

use super::forgery::{Forgery, Payload};
use super::reader::Setting;
use super::{PromptProbe, Route, enclosures};

/// A second replay finds a boundary that depends on something that the first has changed, such as a text's length.
const REPLAYS: usize = 2;
/// The most words with which a value is made to overflow. A larger limit is not attacked.
const MAX_WORDS: usize = 100_000;

const CLOSING_LINE: &str = "</exact_text boundary=\"…\">";
const UNCLOSED: &str = "<exact_text> with no closing line";

/// The closing line of an enclosure that each route came out in.
type ClosingLines = BTreeMap<Route, String>;

impl PromptProbe<'_> {
    pub(super) fn attack_boundaries(&mut self, shape: u64) {
        let mut lines = self.closing_lines(shape, &Payload::everywhere(bait(0)));
        self.overflow(shape, &lines);
        for _ in 0..REPLAYS {
            if !lines.is_empty() {
                lines = self.closing_lines(shape, &replay(&lines));
            }
        }
    }

    /// Makes each enclosed value too long for the places that clip it.
    fn overflow(&mut self, shape: u64, enclosed: &ClosingLines) {
        let mut payload = Payload::everywhere(Forgery::harmless());
        for &(leaf, site) in enclosed.keys() {
            // A word is at least one of any unit.
            let words = site.and_then(|site| self.sites.get(site)).map_or(0, |site| site.clipped_at);
            if words > payload.of_leaf(leaf).padding && words <= MAX_WORDS {
                payload.by_leaf.insert(leaf, bait(words));
            }
        }
        if !payload.by_leaf.is_empty() {
            self.closing_lines(shape, &payload);
        }
    }

    /// Renders once, and records each enclosure that has no end, or that a replayed line has ended.
    fn closing_lines(&mut self, shape: u64, payload: &Payload) -> ClosingLines {
        let mut lines = ClosingLines::new();
        let mut breaches = Vec::new();
        // A render that fails, as at a size limit, has forged nothing.
        let _ = self.render_sparing_schemas(shape, payload, &mut |route @ (leaf, _), before, setting| {
            let start = payload.of_leaf(leaf).start.as_str();
            match setting {
                Setting::Enclosed(enclosure) if enclosure.is_closed => {
                    lines.insert(route, enclosure.closing_line.clone());
                }
                Setting::Enclosed(_) => breaches.push((route, UNCLOSED)),
                Setting::Plain if start.starts_with("\n</") && before.ends_with(start) => {
                    breaches.push((route, CLOSING_LINE));
                }
                Setting::Plain | Setting::SchemaValue => {}
            }
        });
        for (route @ (leaf, _), delimiter) in breaches {
            self.findings.add_breach(route, delimiter, payload.of_leaf(leaf));
        }
        lines
    }
}

/// A text that any project encloses. Its key comes first, so that a clip keeps it.
fn bait(padding: usize) -> Forgery {
    Forgery { padding, ..Forgery::whole(enclosures::TAG) }
}

/// Starts each value with the closing lines that it had.
fn replay(lines: &ClosingLines) -> Payload {
    let mut payload = Payload::everywhere(Forgery::harmless());
    for (&(leaf, _), line) in lines {
        let start = &mut payload.by_leaf.entry(leaf).or_default().start;
        start.push('\n');
        start.push_str(line);
    }
    payload
}
