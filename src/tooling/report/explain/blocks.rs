//! The size, trust and status of each block and group, and of the text outside them.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use serde::Serialize;

use super::node_tree::NodeTree;
use super::sizes::{RequestSizes, TextSize};
use super::{AttributedText, OwnerKind, RequestPlace, TextOrigin, TextOwner};
use crate::plan::{Level, NodeId};
use crate::runtime::assembly::{Assembly, BlockReport};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::Error;

#[derive(Serialize)]
pub(super) struct OwnerSize {
    #[serde(flatten)]
    pub owner: TextOwner,
    #[serde(flatten)]
    pub amount: TextSize,
    /// The lowest trust level of the owner's text, if it has any.
    pub trust: Option<String>,
    pub escapes: usize,
}

#[derive(Serialize)]
pub(super) struct ReportedBlock {
    #[serde(flatten)]
    pub size: OwnerSize,
    pub status: BlockStatus,
    pub why: Option<String>,
    /// The number of groups around the block's first use.
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    about: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

/// One owner's share of the request.
#[derive(Default)]
struct OwnerShare {
    text: String,
    /// The tools and message parts that belong wholly to the owner. They are measured with their names and media.
    places: BTreeSet<RequestPlace>,
    level: Option<Level>,
    escapes: usize,
}

impl OwnerShare {
    fn size(
        &self,
        owner: TextOwner,
        tree: &NodeTree<'_>,
        sizes: &RequestSizes<'_>,
    ) -> Result<OwnerSize, Error> {
        let amount =
            self.places.iter().map(|place| sizes.at(*place)).chain([sizes.of_text(&self.text)?]).sum();
        let trust = self.level.map(|level| tree.level_name(level));
        Ok(OwnerSize { owner, amount, trust, escapes: self.escapes })
    }
}

pub(super) fn summarize(
    tree: &NodeTree<'_>,
    assembly: &Assembly,
    text: &AttributedText,
    sizes: &RequestSizes<'_>,
) -> Result<(Vec<ReportedBlock>, Vec<OwnerSize>), Error> {
    let mut shares = shares(tree, text);
    let mut uses = HashMap::<&str, Vec<NodeId>>::new();
    for (id, section) in tree.uses() {
        uses.entry(&section.name).or_default().push(id);
    }

    let mut blocks = Vec::new();
    for BlockReport { name, status, bytes } in &assembly.blocks {
        let nodes = uses.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let first = nodes.first().copied();
        let owner =
            first.and_then(|id| tree.owner(id)).unwrap_or_else(|| TextOwner::new(OwnerKind::Block, name));
        let share = shares.get_mut(&owner).map(std::mem::take).unwrap_or_default();
        let mut size = share.size(owner, tree, sizes)?;
        size.amount.bytes = *bytes;
        let location = first.and_then(|id| tree.debug_info?.node(id));
        let is_textless = *status == BlockStatus::Shown && *bytes == 0;
        blocks.push(ReportedBlock {
            size,
            status: *status,
            why: tree
                .why(nodes, *status)
                .or_else(|| is_textless.then(|| "it holds no text of its own".to_owned())),
            depth: first.map_or(0, |id| groups(tree, id).count()),
            about: first.and_then(|id| tree.trace.section(id)?.about.clone()),
            line: location.as_ref().map(|location| location.line),
            file: location.map(|location| location.file),
        });
    }
    let others = shares.into_iter().filter(|(_, share)| share.level.is_some());
    Ok((blocks, others.map(|(owner, share)| share.size(owner, tree, sizes)).collect::<Result<_, _>>()?))
}

fn groups(tree: &NodeTree<'_>, id: NodeId) -> impl Iterator<Item = TextOwner> {
    tree.ancestors(id).filter_map(|outer| tree.owner(outer)).filter(|owner| owner.kind == OwnerKind::Group)
}

/// Totals the text by owner. A stretch counts for its owner and the enclosing groups, and a separator counts for the
/// groups that span it.
fn shares(tree: &NodeTree<'_>, text: &AttributedText) -> IndexMap<TextOwner, OwnerShare> {
    let mut shares = IndexMap::<TextOwner, OwnerShare>::new();
    let mut holders = |origin: &TextOrigin| -> Vec<usize> {
        let is_section = origin.owner.as_ref().is_some_and(|owner| owner.kind.is_block_or_group());
        let around = origin.node.filter(|_| is_section).into_iter().flat_map(|node| groups(tree, node));
        let number = |owner| shares.insert_full(owner, OwnerShare::default()).0;
        origin.owner.clone().into_iter().chain(around).map(number).collect()
    };
    let holders: Vec<_> = text.origins.iter().map(&mut holders).collect();

    let mut separator = String::new();
    let mut before = &[][..];
    for (passage, stretch, origin) in text.stretches() {
        let (Some(owner), Some(own)) = (&origin.owner, holders.get(stretch.origin)) else {
            separator.push_str(stretch.of(passage));
            continue;
        };
        for index in own {
            let Some((holder, share)) = shares.get_index_mut(*index) else { continue };
            if holder.kind == OwnerKind::Group && before.contains(index) {
                share.text.push_str(&separator);
            }
            match owner.kind {
                OwnerKind::Tool | OwnerKind::History | OwnerKind::Attachment => {
                    share.places.insert(passage.place);
                }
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
