//! Totals the status and the size of each block, over its uses and repetitions.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::Program;
use super::origins::{DetachedText, StatusReason};
use crate::plan::{Node, NodeId, Section, SectionKind};
use crate::runtime::assembly::BlockReport;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::{FrozenBlock, FrozenReport};
use crate::runtime::edits::Edit;
use crate::runtime::guard::GuardCounts;

#[derive(Default)]
pub(super) struct BlockReports<'a> {
    blocks: IndexMap<&'a str, BlockTotal, RandomState>,
    pub reasons: IndexMap<NodeId, StatusReason, RandomState>,
    pub detached: Vec<DetachedText>,
    pub warnings: Vec<String>,
    /// The warnings of cuts, which a conversation gives only once.
    pub cut_warnings: IndexSet<String, RandomState>,
    pub edits: Vec<Edit>,
    guard_counts: IndexMap<&'a str, GuardCounts, RandomState>,
}

#[derive(Default)]
struct BlockTotal {
    status: Option<BlockStatus>,
    bytes: usize,
}

impl BlockTotal {
    fn add(&mut self, status: BlockStatus, bytes: usize) {
        self.status = Some(self.status.map_or(status, |earlier| combine(earlier, status)));
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// The overall status of a block, from the statuses of two of its uses.
fn combine(a: BlockStatus, b: BlockStatus) -> BlockStatus {
    use BlockStatus::{Clipped, Dropped, Empty, Failed, Off, Shortened, Shown};
    let rank =
        |status| [Off, Empty, Failed, Dropped, Shown, Shortened, Clipped].iter().position(|s| *s == status);
    match (a, b) {
        (Dropped, Shown | Shortened) | (Shown | Shortened, Dropped) => Clipped,
        _ if rank(a) >= rank(b) => a,
        _ => b,
    }
}

pub(super) fn describe(section: &Section) -> String {
    match section.kind {
        SectionKind::Block => format!("block `{}`", section.name),
        SectionKind::Group => format!("group `{}`", section.name),
        SectionKind::Message { .. } => format!("a `{}` message", section.name),
    }
}

impl<'a> BlockReports<'a> {
    pub fn reserve(&mut self, blocks: usize) {
        self.blocks.reserve(blocks);
    }

    /// Gives a block its place in the list, before its status is known.
    pub fn register(&mut self, section: &'a Section) {
        if !matches!(section.kind, SectionKind::Message { .. }) {
            self.blocks.entry(&section.name).or_default();
        }
    }

    pub fn add(&mut self, section: &'a Section, status: BlockStatus, bytes: usize) {
        if !matches!(section.kind, SectionKind::Message { .. }) {
            return self.blocks.entry(&section.name).or_default().add(status, bytes);
        }
        // A message has no name to be listed under, and no cut may go unreported.
        if status.is_cut() {
            self.cut_warnings.insert(format!("{} was {} to fit", describe(section), status.name()));
        } else if status == BlockStatus::Failed {
            self.warn(format!("{} is left out, as it reads a source that failed", describe(section)));
        }
    }

    pub fn add_guard_edits(&mut self, block: &'a str, counts: GuardCounts) {
        if counts != GuardCounts::default() {
            *self.guard_counts.entry(block).or_default() += counts;
        }
    }

    /// The edits of tools and blocks.
    pub fn take_edits(&mut self) -> Vec<Edit> {
        let of_blocks = self.guard_counts.iter().flat_map(|(block, counts)| {
            Edit::of_guard(*counts).map(|edit| Edit { block: Some((*block).to_owned()), ..edit })
        });
        self.edits.drain(..).chain(of_blocks).collect()
    }

    /// Adds the reports that were stored with a frozen text, and returns their receipts.
    pub fn add_frozen<'h>(&mut self, frozen: &'h FrozenBlock) -> Vec<(&'h str, Json)> {
        let mut receipts = Vec::new();
        for FrozenReport { name, status, bytes, receipts: texts } in &frozen.blocks {
            if let Some(block) = self.blocks.get_mut(name.as_str()) {
                block.add(*status, *bytes);
            }
            receipts.extend(texts.iter().filter_map(|text| Some((name.as_str(), text.parse().ok()?))));
        }
        receipts
    }

    pub fn set_reason(&mut self, node: NodeId, reason: StatusReason) {
        self.reasons.entry(node).or_insert(reason);
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Gives `status` to every section under `nodes`, which are not evaluated. Returns the number of nodes visited.
    pub fn skip(
        &mut self,
        program: &'a Program,
        nodes: &[NodeId],
        status: BlockStatus,
        reason: StatusReason,
    ) -> u64 {
        let mut count = nodes.len() as u64;
        for (id, node) in nodes.iter().filter_map(|id| Some((*id, program.node(*id).ok()?))) {
            match node {
                Node::Section(section) => {
                    self.add(section, status, 0);
                    self.set_reason(id, reason);
                    count += self.skip(program, &section.items, status, StatusReason::Inside);
                }
                Node::Otherwise(items) => count += self.skip(program, items, status, reason),
                _ => {}
            }
        }
        count
    }

    pub fn reports(&self) -> Vec<BlockReport> {
        let report = |(name, block): (&&str, &BlockTotal)| BlockReport {
            name: (*name).to_owned(),
            status: block.status.unwrap_or(BlockStatus::Empty),
            bytes: block.bytes,
        };
        self.blocks.iter().map(report).collect()
    }
}
