//! Names the block that caused a difference. The earlier result has each block's size, but not its position.
//!
//! The first differing byte often belongs to another block: when a block shrinks or disappears, the byte is in the text
//! that follows.

use super::blocks::ReportedBlock;
use super::difference::{DifferenceKind, EarlierBlock};
use super::{Explanation, OwnerKind, TextOwner};
use crate::runtime::block_status::BlockStatus;

/// The index of a passage, and a byte offset in it.
type PassageOffset = (usize, usize);

#[derive(Clone, Copy)]
struct OwnedStretch<'a> {
    start: PassageOffset,
    end: PassageOffset,
    owner: &'a TextOwner,
    is_frame: bool,
}

impl OwnedStretch<'_> {
    fn is_block(&self) -> bool {
        self.owner.kind.is_block_or_group() && !self.is_frame
    }
}

/// The owned stretches around a difference.
struct BlameScene<'a> {
    explanation: &'a Explanation,
    earlier: &'a [EarlierBlock],
    here: PassageOffset,
    before: &'a [OwnedStretch<'a>],
    /// The stretch that contains the differing byte, unless the byte is in a frame, in a separator or past the end.
    current: Option<OwnedStretch<'a>>,
    /// The stretches from the differing byte on.
    after: &'a [OwnedStretch<'a>],
}

impl Explanation {
    /// Finds the owner to blame. `at` is none past the end of this request, and `old_continues` says whether the
    /// earlier text had more bytes there.
    pub(super) fn blame(
        &self,
        at: Option<PassageOffset>,
        old_continues: bool,
        earlier: &[EarlierBlock],
        how: DifferenceKind,
    ) -> (Option<TextOwner>, DifferenceKind) {
        let owned = self.owned();
        let here = at.unwrap_or((usize::MAX, 0));
        let (before, after) =
            owned.split_at(owned.partition_point(|owned| owned.end <= here && owned.start < here));
        let containing = after.first().copied().filter(|next| next.start <= here);
        let current = containing.filter(|stretch| !stretch.is_frame);
        let scene = BlameScene { explanation: self, earlier, here, before, current, after };
        if let Some(owner) = scene.resized_block().filter(|_| how == DifferenceKind::Changed) {
            return (Some(owner.clone()), how);
        }
        let may_be_removed = old_continues && how != DifferenceKind::Envelope;
        if let Some(owner) = scene.removed_block().filter(|_| may_be_removed) {
            return (Some(owner), DifferenceKind::Removed);
        }
        let ended_early = before.last().copied().filter(|_| old_continues && at.is_some());
        let found = current.or(scene.added_block()).or(containing).or(ended_early);
        (found.or(after.first().copied()).map(|owned| owned.owner.clone()), how)
    }

    fn owned(&self) -> Vec<OwnedStretch<'_>> {
        let all = self.text.passages.iter().enumerate().flat_map(|(index, (_, stretches))| {
            stretches.iter().filter_map(move |stretch| {
                let origin = self.text.origins.get_index(stretch.origin)?;
                let start = (index, stretch.range.start);
                let end = (index, stretch.range.end);
                Some(OwnedStretch { start, end, owner: origin.owner.as_ref()?, is_frame: origin.is_frame })
            })
        });
        all.collect()
    }
}

impl<'a> BlameScene<'a> {
    fn earlier_index(&self, name: &str) -> Option<usize> {
        self.earlier.iter().position(|block| block.name == name)
    }

    fn earlier_size(&self, name: &str) -> usize {
        self.earlier.iter().find(|block| block.name == name).map_or(0, |block| block.bytes)
    }

    fn block(&self, name: &str) -> Option<&'a ReportedBlock> {
        self.explanation.report.blocks.iter().find(|block| block.size.owner.name == name)
    }

    fn is_resized(&self, owned: &OwnedStretch<'_>) -> bool {
        let now = self.block(&owned.owner.name).map(|block| block.size.amount.bytes);
        now != Some(self.earlier_size(&owned.owner.name))
    }

    /// The stretches before the difference, nearest first, without those of the current owner.
    fn preceding(&self) -> impl Iterator<Item = &OwnedStretch<'a>> {
        let current = self.current.map(|current| current.owner);
        self.before.iter().rev().filter(move |owned| Some(owned.owner) != current)
    }

    /// The block that has just ended, if its size has changed. A size is a sum over all uses of a block, so a current
    /// block that was resized itself takes precedence.
    fn resized_block(&self) -> Option<&'a TextOwner> {
        let last = self.preceding().find(|owned| !owned.is_frame)?;
        let is_innocent = |current: OwnedStretch<'_>| {
            current.start == self.here || (current.is_block() && !self.is_resized(&current))
        };
        (last.is_block() && self.is_resized(last) && self.current.is_none_or(is_innocent))
            .then_some(last.owner)
    }

    /// The block that used to come next, if it is no longer shown.
    fn removed_block(&self) -> Option<TextOwner> {
        let mut blocks = self.preceding().filter(|owned| owned.is_block());
        let start = blocks.find_map(|owned| self.earlier_index(&owned.owner.name));
        // A group is to blame only if it was switched off itself, and not merely left empty.
        let is_mere_group = |name: &str| {
            self.block(name).is_some_and(|block| {
                block.size.owner.kind == OwnerKind::Group
                    && (block.size.amount.bytes > 0 || block.status == BlockStatus::Empty)
            })
        };
        let mut following = self.earlier.iter().enumerate().skip(start.map_or(0, |index| index + 1));
        let (index, next) = following.find(|(_, block)| block.bytes > 0 && !is_mere_group(&block.name))?;
        let stood_here = self.current.is_none_or(|current| match current.owner.kind {
            OwnerKind::Block | OwnerKind::Group => {
                self.earlier_index(&current.owner.name).is_none_or(|own| index < own)
            }
            OwnerKind::Tool => false,
            _ => current.start == self.here,
        });
        match self.block(&next.name) {
            Some(block) => (stood_here && block.size.amount.bytes == 0).then(|| block.size.owner.clone()),
            None => stood_here.then(|| TextOwner::new(OwnerKind::Block, &next.name)),
        }
    }

    /// The block that comes next, if it was not shown before.
    fn added_block(&self) -> Option<OwnedStretch<'a>> {
        let next = self.after.iter().find(|owned| !owned.is_frame)?;
        (next.is_block() && self.earlier_size(&next.owner.name) == 0).then_some(*next)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value as Json, json};

    use crate::engine::{AssembleOptions, Engine};
    use crate::runtime::template::tape::Tape;
    use crate::tooling::report::explain::{EarlierRequest, Explanation};

    const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

    fn project(random: &mut fastrand::Rng) -> Engine {
        let mut pick = |options: &[&'static str]| options[random.usize(..options.len())];
        let mut kdl = String::from(
            "input talk messages default=\"[{\\\"role\\\": \\\"user\\\", \\\"content\\\": \\\"hi\\\"}]\"\n",
        );
        for name in NAMES {
            let frame = pick(&["", "", "tag=note", "fence=text"]);
            kdl += &format!(
                "input {name} string trust=operator\nblock {name} {frame} text=\"{{{{ {name} }}}}\"\n"
            );
        }
        kdl += &format!(
            "group bc {} {{ use b c }}\nprompt p {{ system {} {{ use a; {} use bc; {} use d }}; {} user {{ use e f }}; user {{ use g }} }}",
            pick(&["", "tag=pair"]),
            pick(&["", "separator=\"\"", "tag=all"]),
            pick(&["", "cache \"1h\";"]),
            pick(&["", "cache \"5m\";"]),
            pick(&["", "history talk;"]),
        );
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("main.kdl"), kdl).unwrap();
        Engine::load(folder.path()).unwrap()
    }

    #[tokio::test]
    async fn the_block_that_was_changed_is_the_one_named() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..30 {
            let engine = project(&mut random);
            let options = AssembleOptions { is_detailed: true, ..AssembleOptions::default() };
            for _ in 0..30 {
                let mut text =
                    |name: &str| json!(["", "N", "NN", "N!", "!N"][random.usize(..5)].replace('N', name));
                let before: Map<String, Json> =
                    NAMES.iter().map(|name| (name.to_string(), text(name))).collect();
                let edits = NAMES.map(|name| (name, text(name)));
                let (name, value) = edits[random.usize(..NAMES.len())].clone();
                let mut after = before.clone();
                if after.insert(name.to_owned(), value.clone()) == Some(value) {
                    continue;
                }
                let assemble = async |data: &Map<String, Json>| {
                    engine.run().assemble_tape("p", Tape::of(data).unwrap(), options).await.unwrap()
                };
                let earlier = json!(assemble(&before).await);
                let now = assemble(&after).await;
                let explanation = Explanation::new(&now, engine.counters(), None).unwrap();
                let difference = json!(explanation.difference(&EarlierRequest::read(&earlier).unwrap()));
                assert_eq!(
                    difference["name"],
                    name,
                    "{difference}\n{}\n{}",
                    earlier["messages"],
                    json!(now.messages)
                );
            }
        }
    }
}
