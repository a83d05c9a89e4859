//! Keeps the text of blocks with an `update` setting from one request of a conversation to the next.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use jiff::Timestamp;

use super::AssemblyJob;
use super::budget::Fitted;
use super::layout::{By, Piece, text_of};
use super::print::Rendered;
use super::tree::Form;
use crate::plan::{Level, Lifetime, Node, Section, TemplateId};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::{Fingerprint, FrozenBlock, HeldBlock, Transcript};
use crate::runtime::guard::TaintedText;
use crate::runtime::template::{Value, ValueExt, to_json_value};
use crate::runtime::time::parse_timestamp;

/// The blocks with an `update` setting that one expansion has met.
#[derive(Default)]
pub(super) struct Holds {
    /// The items of the `each`es around the node being expanded.
    pub items: Vec<Value>,
    /// The expressions for the params of the sections around it.
    pub params: Vec<TemplateId>,
    uses: HashMap<String, usize>,
    pub renewed: Vec<Renewed>,
}

/// One use of a block with an `update` setting that was rendered anew.
pub(super) struct Renewed {
    pub key: String,
    pub instances: Range<usize>,
    /// Whether it read a stale or failed source. Holding such text would make an outage last.
    pub is_degraded: bool,
}

impl Holds {
    /// Names one use of a block, in a way that a reload or a missing neighbour is unlikely to change.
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
    fn time(self) -> Option<Timestamp> {
        parse_timestamp(&self.now.text()?)
    }

    /// The text that the conversation still holds for a block.
    pub(super) fn held(self, key: &str, update: Lifetime) -> Option<&'a FrozenBlock> {
        let held = self.conversation?.held.get(key)?;
        let is_in_force = match update {
            Lifetime::Forever => true,
            // The distance either way, so that a clock set back cannot hold it for longer.
            Lifetime::Millis(least) => {
                let age = self.time()?.duration_since(parse_timestamp(&held.since)?);
                age.as_millis().unsigned_abs() < u128::from(least)
            }
        };
        is_in_force.then_some(held)
    }

    pub(super) fn held_form(self, held: &FrozenBlock) -> Form {
        let mut text = TaintedText::default();
        text.push_trusted(&held.text);
        let level = self.program.plan.level_named(&held.trust);
        Form { rendered: Rendered { text, level }, status: BlockStatus::Shown }
    }

    /// Whether a reload has taken a block's `update` away. Its old text must not return if the setting does.
    fn is_released(self, key: &str) -> bool {
        let name = key.split(' ').next().unwrap_or(key);
        let uses = self.program.plan.nodes.iter().filter_map(|node| match node {
            Node::Section(section) if section.name == name => Some(section.update.is_none()),
            _ => None,
        });
        uses.min().unwrap_or(false)
    }

    /// Adds what was sent for each block that was rendered anew. An unchanged text keeps its time.
    pub(super) fn hold(
        self,
        last: &Transcript,
        renewed: Vec<Renewed>,
        fitted: &Fitted<'_, 'a>,
    ) -> BTreeMap<String, FrozenBlock> {
        let (mut all, mut rest) = (last.held.clone(), fitted.pieces.as_slice());
        all.retain(|key, _| !self.is_released(key));
        for Renewed { key, instances: ids, is_degraded } in renewed {
            let is_inside = |piece: &Piece<'_, '_>| piece.instance().is_some_and(|own| ids.contains(&own.id));
            // Pieces come in the order of their instances, so no later block needs those taken here.
            let later =
                rest.iter().position(|piece| piece.instance().is_some_and(|other| other.id >= ids.end));
            let own = rest.split_off(..later.unwrap_or(rest.len())).unwrap_or_default();
            if is_degraded {
                all.remove(&key);
                continue;
            }
            let text = text_of(between_texts(own, is_inside));
            // A block that has never been shown may appear at once.
            if all.get(&key).map_or(text.is_empty(), |earlier| earlier.text == text) {
                continue;
            }
            let (mut level, mut blocks) = (Level::AUTHOR, Vec::new());
            for piece in own.iter().filter(|piece| is_inside(piece)) {
                match piece {
                    Piece::Text(rendered, _) => level = level.max(rendered.level),
                    Piece::Fate(instance, status, bytes) => {
                        let receipts = instance.receipts().iter().filter(|_| fitted.is_whole(instance));
                        let receipts = receipts.map(ToString::to_string).collect();
                        let name = instance.section.name.clone();
                        blocks.push(HeldBlock { name, status: *status, bytes: *bytes, receipts });
                    }
                    _ => {}
                }
            }
            let first_block = own.iter().filter(|piece| is_inside(piece)).find_map(|piece| match piece {
                Piece::Text(_, By::Body(instance)) => Some(instance.section.name.clone()),
                _ => None,
            });
            let (trust, since) = (self.program.plan.level_name(level).to_owned(), self.now.to_string());
            all.insert(key, FrozenBlock { text, trust, since, first_block, blocks });
        }
        all
    }
}

/// From the first text that `belongs` to the last, with the separators between them.
fn between_texts<'p, 't, 'a>(
    pieces: &'p [Piece<'t, 'a>],
    belongs: impl Fn(&Piece<'t, 'a>) -> bool,
) -> &'p [Piece<'t, 'a>] {
    let is_text = |piece: &Piece<'t, 'a>| matches!(piece, Piece::Text(..)) && belongs(piece);
    let ends = pieces.iter().position(is_text).zip(pieces.iter().rposition(is_text));
    ends.and_then(|(first, last)| pieces.get(first..=last)).unwrap_or_default()
}
