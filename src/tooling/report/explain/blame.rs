//! Names the block behind a difference. The earlier result says how large each block was, but not where.
//!
//! The byte that differs is often not the culprit's own: when a block shrinks or goes, it is that of what follows.

use super::blocks::Block;
use super::difference::{EarlierBlock, How};
use super::{Explanation, Kind, Owner};
use crate::runtime::block_status::BlockStatus;

/// A passage by its place, and a byte of it.
type At = (usize, usize);

/// A stretch that has an owner.
#[derive(Clone, Copy)]
struct Owned<'a> {
    start: At,
    end: At,
    owner: &'a Owner,
    is_frame: bool,
}

impl Owned<'_> {
    fn is_block(&self) -> bool {
        matches!(self.owner.kind, Kind::Block | Kind::Group) && !self.is_frame
    }
}

/// What lies around a difference.
struct Scene<'a> {
    explanation: &'a Explanation,
    earlier: &'a [EarlierBlock],
    here: At,
    before: &'a [Owned<'a>],
    /// What holds the byte, unless it is in a separator or past the end of a text.
    holder: Option<Owned<'a>>,
    /// From the holder on.
    after: &'a [Owned<'a>],
}

impl Explanation {
    /// `at` is absent past the end of this request. `went_on` is whether the earlier text had more there.
    pub(super) fn blame(
        &self,
        at: Option<At>,
        went_on: bool,
        earlier: &[EarlierBlock],
        how: How,
    ) -> (Option<Owner>, How) {
        let (owned, here) = (self.owned(), at.unwrap_or((usize::MAX, 0)));
        let (before, after) =
            owned.split_at(owned.partition_point(|owned| owned.end <= here && owned.start < here));
        let holder = after.first().copied().filter(|next| next.start <= here);
        let scene = Scene { explanation: self, earlier, here, before, holder, after };
        if let Some(owner) = scene.resized().filter(|_| how == How::Changed) {
            return (Some(owner.clone()), how);
        }
        if let Some(owner) = scene.gone().filter(|_| went_on && how != How::Envelope) {
            return (Some(owner), How::Removed);
        }
        let ended_early = before.last().copied().filter(|_| went_on && at.is_some());
        let found = holder.filter(|holder| !holder.is_frame).or(scene.come()).or(holder).or(ended_early);
        (found.or(after.first().copied()).map(|owned| owned.owner.clone()), how)
    }

    fn owned(&self) -> Vec<Owned<'_>> {
        let all = self.text.passages.iter().enumerate().flat_map(|(index, (_, stretches))| {
            stretches.iter().filter_map(move |stretch| {
                let origin = self.text.origins.get_index(stretch.origin)?;
                let (start, end) = ((index, stretch.range.start), (index, stretch.range.end));
                Some(Owned { start, end, owner: origin.owner.as_ref()?, is_frame: origin.is_frame })
            })
        });
        all.collect()
    }
}

impl<'a> Scene<'a> {
    fn place(&self, name: &str) -> Option<usize> {
        self.earlier.iter().position(|block| block.name == name)
    }

    fn bytes_before(&self, name: &str) -> usize {
        self.place(name).and_then(|place| self.earlier.get(place)).map_or(0, |block| block.bytes)
    }

    fn block(&self, name: &str) -> Option<&'a Block> {
        self.explanation.report.blocks.iter().find(|block| block.size.owner.name == name)
    }

    fn is_resized(&self, owned: &Owned<'_>) -> bool {
        let now = self.block(&owned.owner.name).map(|block| block.size.amount.bytes);
        now != Some(self.bytes_before(&owned.owner.name))
    }

    /// The block that has just ended, if its size is another. A size is a sum over all its uses, so this
    /// counts for less than a holder that has been resized itself.
    fn resized(&self) -> Option<&'a Owner> {
        let holder = self.holder.filter(|holder| !holder.is_frame);
        let is_other =
            |owned: &&Owned<'_>| !owned.is_frame && holder.is_none_or(|holder| holder.owner != owned.owner);
        let last =
            self.before.iter().rfind(is_other).filter(|last| last.is_block() && self.is_resized(last))?;
        let is_innocent =
            |holder: Owned<'_>| holder.start == self.here || (holder.is_block() && !self.is_resized(&holder));
        holder.is_none_or(is_innocent).then_some(last.owner)
    }

    /// The block that used to come next, if it is no longer shown.
    fn gone(&self) -> Option<Owner> {
        let holder = self.holder.filter(|holder| !holder.is_frame);
        let is_other =
            |owned: &&Owned<'_>| owned.is_block() && holder.is_none_or(|holder| holder.owner != owned.owner);
        let start = self.before.iter().rev().filter(is_other).find_map(|owned| self.place(&owned.owner.name));
        // A group is the cause only if it went by itself, and not for lack of anything to hold.
        let is_mere_group = |name: &str| {
            self.block(name).is_some_and(|block| {
                block.size.owner.kind == Kind::Group
                    && (block.size.amount.bytes > 0 || block.status == BlockStatus::Empty)
            })
        };
        let mut following = self.earlier.iter().enumerate().skip(start.map_or(0, |place| place + 1));
        let (place, next) = following.find(|(_, block)| block.bytes > 0 && !is_mere_group(&block.name))?;
        let stood_here = holder.is_none_or(|holder| match holder.owner.kind {
            Kind::Block | Kind::Group => self.place(&holder.owner.name).is_none_or(|own| place < own),
            Kind::Tool => false,
            _ => holder.start == self.here,
        });
        match self.block(&next.name) {
            Some(block) => (stood_here && block.size.amount.bytes == 0).then(|| block.size.owner.clone()),
            None => stood_here.then(|| Owner::new(Kind::Block, &next.name)),
        }
    }

    /// The block that comes next, if it was not shown before.
    fn come(&self) -> Option<Owned<'a>> {
        let next = self.after.iter().find(|owned| !owned.is_frame)?;
        (next.is_block() && self.bytes_before(&next.owner.name) == 0).then_some(*next)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value as Json, json};

    use crate::engine::{Engine, Options};
    use crate::tooling::report::explain::{Earlier, Explanation};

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
            let (engine, options) =
                (project(&mut random), Options { is_detailed: true, ..Options::default() });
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
                let earlier = json!(
                    engine
                        .run()
                        .assemble_with(
                            "p",
                            crate::runtime::template::tape::Tape::of(&before).unwrap(),
                            options
                        )
                        .await
                        .unwrap()
                );
                let now = engine
                    .run()
                    .assemble_with("p", crate::runtime::template::tape::Tape::of(&after).unwrap(), options)
                    .await
                    .unwrap();
                let explanation = Explanation::new(&now, engine.counters(), None).unwrap();
                let difference = json!(explanation.difference(&Earlier::read(&earlier).unwrap()));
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
