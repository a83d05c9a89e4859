//! Frozen blocks: a block with an `update` setting keeps its text from one request of a conversation to the next.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::AssemblyJob;
use super::budget::FittedPrompt;
use super::layout::{LayoutPiece, TextProducer, text_of};
use crate::plan::{Level, Lifetime, Node, Section, TemplateId};
use crate::runtime::conversation::{Fingerprint, FrozenBlock, FrozenReport, Transcript};
use crate::runtime::template::{Value, ValueExt, to_json_value};
use crate::runtime::time::parse_timestamp;

/// Tracks the blocks with an `update` setting during one expansion.
#[derive(Default)]
pub(super) struct FreezeTracker {
    /// The current items of the enclosing `each` loops.
    pub items: Vec<Value>,
    /// The expressions for the params of the enclosing sections.
    pub params: Vec<TemplateId>,
    uses: HashMap<String, usize>,
    pub rerendered: Vec<RerenderedBlock>,
}

/// One use of a block with an `update` setting that was rendered anew.
pub(super) struct RerenderedBlock {
    pub key: String,
    pub instances: Range<usize>,
    /// Whether the block read a degraded value. Freezing such text would make an outage last.
    pub is_degraded: bool,
}

impl FreezeTracker {
    /// The key for one use of a block, which a reload or a missing neighbour is unlikely to change.
    pub fn key(&mut self, job: AssemblyJob<'_>, section: &Section) -> String {
        let source = |id| job.program.template(id).ok()?.source();
        // A param may be passed down from a group, and only that group's `use` then tells two uses apart.
        let templates =
            section.templates().chain(section.when).filter_map(|id| job.program.template(id).ok());
        let reads_slot = templates.flat_map(|template| &template.reads).any(|name| name.starts_with('_'));
        let may_inherit = reads_slot || !section.items.is_empty();
        let outer = self.params.iter().filter(|_| may_inherit);
        let own = section.params.iter().map(|(_, value)| value);
        let params: Vec<_> = outer.chain(own).map(|value| source(*value)).collect();
        let items: Vec<_> = self.items.iter().map(|item| to_json_value(item).ok()).collect();
        let mut key = section.name.clone();
        if !params.is_empty() || !items.is_empty() {
            key = format!("{key} {}", Fingerprint::of(&(params, items)).0);
        }
        let uses = self.uses.entry(key.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *uses > 1 { format!("{key} {uses}") } else { key }
    }
}

impl<'a> AssemblyJob<'a> {
    /// The frozen text for a block, unless it has expired.
    pub(super) fn frozen(self, key: &str, update: Lifetime) -> Option<&'a FrozenBlock> {
        let frozen = self.conversation?.frozen.get(key)?;
        let is_in_force = match update {
            Lifetime::Forever => true,
            // The absolute age, so that a clock set back cannot prolong the freeze.
            Lifetime::Millis(least) => {
                let age = parse_timestamp(&self.now.text()?)?.duration_since(parse_timestamp(&frozen.since)?);
                age.as_millis().unsigned_abs() < u128::from(least)
            }
        };
        is_in_force.then_some(frozen)
    }

    /// Whether a reload has taken a block's `update` away. Its old text must not return if the setting does.
    fn is_unfrozen(self, key: &str) -> bool {
        let name = key.split(' ').next().unwrap_or(key);
        let uses = self.program.plan.nodes.iter().filter_map(|node| match node {
            Node::Section(section) if section.name == name => Some(section.update.is_none()),
            _ => None,
        });
        uses.min().unwrap_or(false)
    }

    /// The frozen blocks of `last`, updated with `rerendered`. Unchanged text keeps its time.
    pub(super) fn freeze(
        self,
        last: &Transcript,
        rerendered: Vec<RerenderedBlock>,
        fitted: &FittedPrompt<'_, 'a>,
    ) -> BTreeMap<String, FrozenBlock> {
        let mut all = last.frozen.clone();
        let mut rest = fitted.pieces.as_slice();
        all.retain(|key, _| !self.is_unfrozen(key));
        for RerenderedBlock { key, instances: ids, is_degraded } in rerendered {
            let is_inside =
                |piece: &LayoutPiece<'_, '_>| piece.instance().is_some_and(|own| ids.contains(&own.id));
            // Pieces come in the order of their instances, so no later block needs those taken here.
            let later =
                rest.iter().position(|piece| piece.instance().is_some_and(|other| other.id >= ids.end));
            let own;
            (own, rest) = rest.split_at(later.unwrap_or(rest.len()));
            if is_degraded {
                all.remove(&key);
                continue;
            }
            let text = text_of(between_texts(own, is_inside));
            // A block that has never been shown may appear at once.
            if all.get(&key).map_or(text.is_empty(), |earlier| earlier.text == text) {
                continue;
            }
            let mut level = Level::AUTHOR;
            let mut blocks = Vec::new();
            let mut first_block = None;
            for piece in own.iter().filter(|piece| is_inside(piece)) {
                match piece {
                    LayoutPiece::Text(rendered, producer) => {
                        level = level.max(rendered.level);
                        if let TextProducer::Body(instance) = producer {
                            first_block.get_or_insert_with(|| instance.section.name.clone());
                        }
                    }
                    LayoutPiece::Status(instance, status, bytes) => {
                        let receipts = instance.receipts().iter().filter(|_| fitted.is_whole(instance));
                        let receipts = receipts.map(ToString::to_string).collect();
                        let name = instance.section.name.clone();
                        blocks.push(FrozenReport { name, status: *status, bytes: *bytes, receipts });
                    }
                    _ => {}
                }
            }
            let trust = self.program.plan.level_name(level).to_owned();
            all.insert(key, FrozenBlock { text, trust, since: self.now.to_string(), first_block, blocks });
        }
        all
    }
}

/// The pieces from the first text that `belongs` to the last, with the separators between them.
fn between_texts<'p, 't, 'a>(
    pieces: &'p [LayoutPiece<'t, 'a>],
    belongs: impl Fn(&LayoutPiece<'t, 'a>) -> bool,
) -> &'p [LayoutPiece<'t, 'a>] {
    let is_text = |piece: &LayoutPiece<'t, 'a>| matches!(piece, LayoutPiece::Text(..)) && belongs(piece);
    let ends = pieces.iter().position(is_text).zip(pieces.iter().rposition(is_text));
    ends.and_then(|(first, last)| pieces.get(first..=last)).unwrap_or_default()
}
