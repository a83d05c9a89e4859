//! Matches the tools on offer with those that an agent framework can run.

use foldhash::HashSet;

use super::expand::Expander;
use super::tree::TreeItem;
use crate::plan::{Level, Node};
use crate::runtime::framework::FrameworkTarget;
use crate::runtime::message::{Tool, ToolOrigin};

impl<'a> Expander<'a> {
    /// The prompt governs the tools that the project declares. The framework's other tools are offered after them.
    pub(super) fn match_framework_tools(
        &mut self,
        framework: &FrameworkTarget<'_>,
        items: &mut Vec<TreeItem<'a>>,
    ) {
        let mut offered = HashSet::default();
        self.retain_runnable(&framework.step.tools, items, &mut offered);
        let job = self.context.job;
        let name_of =
            |node: &'a Node| if let Node::Tool(tool) = node { Some(tool.name.as_str()) } else { None };
        let plan = &job.program.plan;
        let declared: HashSet<_> = plan.nodes.iter().filter_map(name_of).collect();
        for tool in framework.step.tools.iter().filter(|tool| !offered.contains(&tool.name)) {
            let name = tool.name.as_str();
            if !declared.contains(name) {
                items.push(TreeItem::Tool(
                    Box::new(Tool { origin: ToolOrigin::Schema, ..tool.clone() }),
                    Level::OPERATOR,
                ));
            } else if !plan.nodes_of(job.prompt).into_iter().any(|node| name_of(node) == Some(name)) {
                self.block_reports.warn(format!("the agent's tool `{name}` is withheld: the project declares it, and this prompt's `tools` lack it"));
            }
        }
    }

    fn retain_runnable(
        &mut self,
        runnable: &[Tool],
        items: &mut Vec<TreeItem<'a>>,
        offered: &mut HashSet<String>,
    ) {
        items.retain_mut(|item| match item {
            TreeItem::Tool(tool, _) => {
                let is_kept = tool.is_providers_own() || runnable.iter().any(|own| own.name == tool.name);
                if !is_kept {
                    self.block_reports
                        .warn(format!("tool `{}` is left out: the agent has none of that name", tool.name));
                }
                offered.insert(tool.name.clone());
                is_kept
            }
            TreeItem::Section(instance) => {
                self.retain_runnable(runnable, &mut instance.items, offered);
                true
            }
            _ => true,
        });
    }
}
