//! Puts the reason for a block's status into words.

use super::node_tree::NodeTree;
use crate::plan::{Limit, Node, NodeId, Section};
use crate::runtime::assemble::origins::StatusReason;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::wording::{list, one_line};
use crate::tooling::report::outline::describe_limit;

/// Whether a reason explains a status. A block has one status for all its uses and items, so some reasons do not.
fn accounts_for(reason: StatusReason, status: BlockStatus) -> bool {
    match reason {
        StatusReason::When(_) | StatusReason::Fallback => status == BlockStatus::Off,
        StatusReason::NoItems => status == BlockStatus::Empty,
        StatusReason::Omitted => status == BlockStatus::Failed,
        StatusReason::Size | StatusReason::Budget => status.is_cut(),
        StatusReason::Inside => status != BlockStatus::Shown,
        StatusReason::Frozen => true,
    }
}

impl<'a> NodeTree<'a> {
    /// The reason for the status of a block whose uses are `nodes`. A shown block with no condition needs none.
    pub fn why(&self, nodes: &[NodeId], status: BlockStatus) -> Option<String> {
        let mut reasons = nodes.iter().filter_map(|id| Some((*id, *self.reasons.get(id)?)));
        let found = reasons.clone().find(|(_, reason)| accounts_for(*reason, status));
        let words = found.and_then(|(id, reason)| self.describe(id, reason, status));
        let first = self.trace.section(*nodes.first()?)?;
        words.or_else(|| match status {
            BlockStatus::Shown => match reasons.next() {
                Some((id, reason)) => {
                    Some(format!("it is left out in places: {}", self.describe(id, reason, status)?))
                }
                None => self.why_shown(*nodes.first()?, first),
            },
            BlockStatus::Empty if first.body.is_some() => Some("its text is empty".to_owned()),
            BlockStatus::Empty => Some("nothing in it is shown".to_owned()),
            _ if status.is_cut() => Some("what it holds was cut to fit".to_owned()),
            _ => None,
        })
    }

    fn why_shown(&self, id: NodeId, section: &Section) -> Option<String> {
        let when = section.when.or(section.each.as_ref().and_then(|each| each.when));
        let parent = self.ancestors(id).next().and_then(|parent| self.node(parent));
        match (when, parent) {
            (Some(when), _) => Some(format!("`{}` holds", one_line(self.expression(when)))),
            (None, Some(Node::Otherwise(_))) => {
                Some("it is a fallback, and nothing before it is shown".to_owned())
            }
            _ => None,
        }
    }

    fn describe(&self, id: NodeId, reason: StatusReason, status: BlockStatus) -> Option<String> {
        let section = self.trace.section(id)?;
        let expression = |template| one_line(self.expression(template));
        Some(match reason {
            StatusReason::When(when) => format!("`{}` does not hold", expression(when)),
            StatusReason::NoItems => format!("`{}` has no item", expression(section.each.as_ref()?.items)),
            StatusReason::Fallback => "it is a fallback that was not needed".to_owned(),
            StatusReason::Omitted => {
                format!("it reads {}, which failed", list(&self.omitted(self.node(id)?)))
            }
            StatusReason::Size => {
                let setting = |limit: &Limit| format!("`max-{}={}`", limit.unit.name(), limit.most);
                format!("it is over {}", section.limits.iter().map(setting).collect::<Vec<_>>().join(" or "))
            }
            StatusReason::Budget => {
                let budget = describe_limit(self.prompt.budget?);
                let priority = section.priority?;
                format!("the prompt was over its budget of {budget}, and it has `priority={priority}`")
            }
            StatusReason::Inside => {
                let reasons =
                    self.ancestors(id).filter_map(|outer| Some((outer, *self.reasons.get(&outer)?)));
                let own: Vec<_> = reasons.filter(|(_, reason)| *reason != StatusReason::Inside).collect();
                let (outer, reason) =
                    *own.iter().find(|(_, reason)| accounts_for(*reason, status)).or(own.first())?;
                format!("as with {}: {}", self.owner(outer)?, self.describe(outer, reason, status)?)
            }
            StatusReason::Frozen => "its `update` setting keeps the text of an earlier request".to_owned(),
        })
    }

    /// The omitted sources that a section names. If it names none it may read one through a param, so all are listed.
    fn omitted(&self, node: &Node) -> Vec<&'a str> {
        let trace = self.trace;
        let mut names: Vec<_> = trace.values.omitted().collect();
        let templates = node.templates().into_iter().filter_map(|id| trace.program.template(id).ok());
        let reads: Vec<_> = templates.flat_map(|own| &own.reads).collect();
        let is_read = |name: &&str| reads.iter().any(|read| read == name);
        if names.iter().any(is_read) {
            names.retain(is_read);
        }
        names
    }
}
