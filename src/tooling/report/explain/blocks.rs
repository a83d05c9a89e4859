//! What each block and group came to, and what lies outside them all.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use serde::Serialize;

use super::outline::Outline;
use super::reasons::Reasons;
use super::sizes::{Amount, Sizes};
use super::{Kind, Origin, Owner, Place, Text};
use crate::plan::{Level, NodeId};
use crate::runtime::assembly::{Assembly, BlockReport};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::Error;

#[derive(Serialize)]
pub(super) struct Size {
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(flatten)]
    pub amount: Amount,
    /// The lowest level of its text, if it has any.
    pub trust: Option<String>,
    pub escapes: usize,
}

#[derive(Serialize)]
pub(super) struct Block {
    #[serde(flatten)]
    pub size: Size,
    pub status: BlockStatus,
    pub why: Option<String>,
    /// How many groups it is inside, at its first use.
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    about: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

/// All that one owner has in the request.
#[derive(Default)]
struct Share {
    text: String,
    /// The tools and parts that are wholly its own, which are measured with their names and their media.
    places: BTreeSet<Place>,
    level: Option<Level>,
    escapes: usize,
}

impl Share {
    fn size(&self, owner: Owner, outline: &Outline<'_>, sizes: &Sizes<'_>) -> Result<Size, Error> {
        let amount =
            self.places.iter().map(|place| sizes.at(*place)).chain([sizes.of_text(&self.text)?]).sum();
        Ok(Size { owner, amount, trust: self.level.map(|level| outline.level(level)), escapes: self.escapes })
    }
}

pub(super) fn account(
    outline: &Outline<'_>,
    assembly: &Assembly,
    text: &Text,
    sizes: &Sizes<'_>,
) -> Result<(Vec<Block>, Vec<Size>), Error> {
    let (mut shares, reasons) = (shares(outline, text), Reasons::new(outline));
    let mut uses = HashMap::<&str, Vec<NodeId>>::new();
    outline.uses().for_each(|(id, section)| uses.entry(&section.name).or_default().push(id));

    let mut blocks = Vec::new();
    for BlockReport { name, status, bytes } in &assembly.blocks {
        let nodes = uses.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let first = nodes.first().copied();
        let owner = first.and_then(|id| outline.owner(id)).unwrap_or_else(|| Owner::new(Kind::Block, name));
        let share = shares.get_mut(&owner).map(std::mem::take).unwrap_or_default();
        let mut size = share.size(owner, outline, sizes)?;
        size.amount.bytes = *bytes;
        let at = first.and_then(|id| outline.location(id));
        let is_textless = *status == BlockStatus::Shown && *bytes == 0;
        blocks.push(Block {
            size,
            status: *status,
            why: reasons
                .why(nodes, *status)
                .or_else(|| is_textless.then(|| "it holds no text of its own".to_owned())),
            depth: first.map_or(0, |id| groups(outline, id).count()),
            about: first.and_then(|id| outline.trace.section(id)?.about.clone()),
            line: at.as_ref().map(|at| at.line),
            file: at.map(|at| at.file),
        });
    }
    let others = shares.into_iter().filter(|(_, share)| share.level.is_some());
    Ok((blocks, others.map(|(owner, share)| share.size(owner, outline, sizes)).collect::<Result<_, _>>()?))
}

fn groups(outline: &Outline<'_>, id: NodeId) -> impl Iterator<Item = Owner> {
    outline.around(id).filter_map(|outer| outline.owner(outer)).filter(|owner| owner.kind == Kind::Group)
}

/// A stretch counts for its owner and for the groups around that, and a separator for those on both its sides.
fn shares(outline: &Outline<'_>, text: &Text) -> IndexMap<Owner, Share> {
    let mut shares = IndexMap::<Owner, Share>::new();
    let mut holders = |origin: &Origin| -> Vec<usize> {
        let is_section =
            origin.owner.as_ref().is_some_and(|owner| matches!(owner.kind, Kind::Block | Kind::Group));
        let around = origin.node.filter(|_| is_section).into_iter().flat_map(|node| groups(outline, node));
        let number = |owner| shares.insert_full(owner, Share::default()).0;
        origin.owner.clone().into_iter().chain(around).map(number).collect()
    };
    let holders: Vec<_> = text.origins.iter().map(&mut holders).collect();

    let (mut separator, mut before) = (String::new(), &[][..]);
    for (passage, stretch, origin) in text.stretches() {
        let (Some(owner), Some(own)) = (&origin.owner, holders.get(stretch.origin)) else {
            separator.push_str(stretch.of(passage));
            continue;
        };
        for index in own {
            let Some((holder, share)) = shares.get_index_mut(*index) else { continue };
            if holder.kind == Kind::Group && before.contains(index) {
                share.text.push_str(&separator);
            }
            match owner.kind {
                Kind::Tool | Kind::History | Kind::Attachment => drop(share.places.insert(passage.place)),
                _ => share.text.push_str(stretch.of(passage)),
            }
            share.level = share.level.max(Some(origin.level));
            share.escapes += usize::from(stretch.was.is_some());
        }
        separator.clear();
        before = own;
    }
    shares
}
