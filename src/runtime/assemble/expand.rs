//! Walks a prompt's nodes: decides what is on, repeats what has an `each`, and gathers the instances.

use std::sync::Arc;

use super::AssemblyJob;
use super::block_reports::{BlockReports, describe};
use super::context::{Binding, EvalContext, EvalStop};
use super::freeze::{FreezeTracker, RerenderedBlock};
use super::history::{HistoryReplay, counted_bytes};
use super::layout::Layout;
use super::loose_text::LooseText;
use super::origins::StatusReason;
use super::print::{RenderedText, too_large};
use super::render_cache::RenderShard;
use super::tree::{RenderedSection, SectionForm, SectionInstance, TreeItem};
use crate::plan::{History, Node, NodeId, Section, SectionKind, TemplateId};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::FrozenBlock;
use crate::runtime::error::Error;
use crate::runtime::guard::{TextEnd, is_line_break};
use crate::runtime::limits::{PROMPT_BYTES, RENDERED_BLOCKS};
use crate::runtime::message::MessageList;
use crate::runtime::review::VouchingText;
use crate::runtime::template::ValueExt;

pub(super) const BLANK_LINE: &str = "\n\n";
/// The steps charged per node. A node that is off makes no instance, but an `each` can repeat it endlessly.
const NODE_STEPS: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExpandMode {
    Render,
    /// Finds the missing values, and renders only what an `otherwise` depends on.
    FindMissing,
    /// Finds which tools are on offer.
    ToolNames,
}

type SectionNode<'a> = (NodeId, &'a Section);
/// The status of a section that has no instance, and the reason.
type Absence = (BlockStatus, StatusReason);

/// The settings that a node inherits from its ancestors.
#[derive(Clone, Copy)]
pub(super) struct Inherited<'a> {
    separator: &'a str,
    /// The kind of text that follows the node, which the guard must know.
    end: TextEnd,
    must_render: bool,
    /// Whether an `otherwise` depends on the node's outcome.
    has_fallback: bool,
}

pub(super) struct Expander<'a> {
    pub context: EvalContext<'a>,
    pub mode: ExpandMode,
    pub block_reports: BlockReports<'a>,
    pub freezes: FreezeTracker,
    pub renders: RenderShard,
    /// A hash of the indexes of the enclosing `each` loops, which tells the repetitions of a node apart.
    pub repetition: usize,
    pub instances: usize,
    /// The number of nodes that have stopped at a missing value.
    missing_reads: usize,
    bytes: usize,
    pub histories: usize,
    pub has_tools_from_data: bool,
    /// The values of each `one-of`, if the project has a `chosen-by` that needs them.
    pub choices: VouchingText,
    /// The rollouts that are on.
    pub rollouts: Vec<NodeId>,
}

impl Inherited<'_> {
    /// The settings for a node that the separator follows, unless the node `is_last`.
    fn before_separator(self, is_last: bool) -> Self {
        let end = if self.separator.starts_with(is_line_break) { TextEnd::Line } else { TextEnd::Open };
        if is_last { self } else { Inherited { end, ..self } }
    }
}

impl<'a> Expander<'a> {
    pub fn new(job: AssemblyJob<'a>, mode: ExpandMode) -> Self {
        Expander {
            context: EvalContext::new(job, mode),
            mode,
            block_reports: BlockReports::default(),
            freezes: FreezeTracker::default(),
            renders: RenderShard::default(),
            repetition: 0,
            instances: 0,
            missing_reads: 0,
            bytes: 0,
            histories: 0,
            has_tools_from_data: false,
            choices: VouchingText::default(),
            rollouts: Vec::new(),
        }
    }

    pub fn prompt(&mut self) -> Result<Vec<TreeItem<'a>>, Error> {
        let mut items = self.expand(&self.context.job.prompt.items)?;
        if let Some(framework) = self.context.job.framework {
            self.match_framework_tools(framework, &mut items);
        }
        Ok(items)
    }

    pub fn expand(&mut self, nodes: &[NodeId]) -> Result<Vec<TreeItem<'a>>, Error> {
        let separator = self.context.job.prompt.separator.as_deref().unwrap_or(BLANK_LINE);
        let mut items = Vec::new();
        let must_render = self.mode == ExpandMode::Render;
        let inherited = Inherited { separator, end: TextEnd::Line, must_render, has_fallback: false };
        self.nodes(nodes, inherited, &mut items)?;
        if self.has_tools_from_data {
            self.drop_namesakes(&mut items);
        }
        Ok(items)
    }

    fn nodes(
        &mut self,
        nodes: &[NodeId],
        inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), Error> {
        let program = self.context.job.program;
        let only_tools = self.mode == ExpandMode::ToolNames;
        let missing_before = self.missing_reads;
        self.context.charge(NODE_STEPS * nodes.len() as u64)?;
        out.reserve(nodes.len());
        let last = |is: fn(&Node) -> bool| nodes.iter().rposition(|id| program.node(*id).is_ok_and(is));
        let last_fallback = last(|node| matches!(node, Node::Otherwise(_)));
        // A fallback never follows the text that it stands in for.
        let last_text = last(|node| matches!(node, Node::Section(_))).unwrap_or(0);
        for (index, id) in nodes.iter().enumerate() {
            if self.mode == ExpandMode::Render && !self.context.needs.names.is_empty() {
                break;
            }
            let has_fallback =
                inherited.has_fallback || last_fallback.is_some_and(|fallback| index < fallback);
            let must_render = inherited.must_render || has_fallback;
            let inherited =
                Inherited { must_render, has_fallback, ..inherited.before_separator(index >= last_text) };
            let before = (self.context.true_conditions, out.len());
            let done = match program.node(*id)? {
                Node::Section(section) if only_tools && !self.contains_tools(section) => Ok(()),
                Node::Section(section) => {
                    self.section((*id, section), inherited, out).map_err(EvalStop::Failed)
                }
                Node::Tool(tool) => self.tool(tool, out),
                Node::ToolsFrom(from) => self.tools_from(from, out),
                _ if only_tools => Ok(()),
                Node::Otherwise(fallback) => {
                    self.fallback(fallback, self.missing_reads > missing_before, inherited, out)
                }
                Node::Mark(seconds) => {
                    out.push(TreeItem::Mark(*seconds));
                    Ok(())
                }
                Node::Attach(media) => self.attach(*media, out),
                Node::History(history) => self.history(*id, history, out),
            };
            // A frozen block gives its text without evaluating its `when`.
            if program.versions.is_rollout(*id) && before != (self.context.true_conditions, out.len()) {
                self.rollouts.push(*id);
            }
            match done {
                Ok(()) => {}
                Err(EvalStop::Missing) => self.missing_reads += 1,
                Err(EvalStop::Omitted) => self.block_reports.warn(omitted_warning(program.node(*id)?)),
                Err(EvalStop::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn fallback(
        &mut self,
        nodes: &[NodeId],
        undecided: bool,
        inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), EvalStop> {
        if out.iter().any(TreeItem::has_content) {
            return Ok(self.skip(nodes, BlockStatus::Off, StatusReason::Fallback)?);
        }
        if undecided {
            self.context.needs.may_grow = true;
            return Err(EvalStop::Missing);
        }
        Ok(self.nodes(nodes, inherited, out)?)
    }

    fn attach(&mut self, expression: TemplateId, out: &mut Vec<TreeItem<'a>>) -> Result<(), EvalStop> {
        let (value, escape_policy) = self.context.evaluate_data(expression)?;
        for mut media in std::iter::once(&value).chain(&*value.items()).filter_map(ValueExt::media).cloned() {
            let job = self.context.job;
            let (name, text) = media.name_and_text_mut();
            let name = name.map(|text| LooseText { policy: escape_policy, text, enclosed_as: None });
            let counts = job.guard_loose_texts(
                name.into_iter().chain(text.map(|text| job.loose_text(escape_policy, text))).collect(),
            )?;
            self.block_reports.add_guard_edits("attachment", counts);
            self.count_bytes(media.byte_len())?;
            out.push(TreeItem::Media(Box::new(media), escape_policy.level));
        }
        Ok(())
    }

    fn history(
        &mut self,
        id: NodeId,
        history: &'a History,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), EvalStop> {
        if self.context.is_on(history.when)? {
            let messages = self.context.evaluate(history.messages)?;
            let job = self.context.job;
            let list = messages.messages().unwrap_or(MessageList::EMPTY);
            // The first history is not counted: the limit on values bounds it, and a budget may drop it unread.
            match history.cut_priority().and(job.prompt.budget) {
                _ if self.histories == 0 => {}
                Some(_) => self.context.charge(NODE_STEPS * list.len() as u64)?,
                None => self.count_bytes(list.iter().map(|message| counted_bytes(&message)).sum())?,
            }
            let replay = HistoryReplay::new(job, (id, history), self.histories, messages, None)?;
            self.histories += 1;
            out.push(TreeItem::History(Box::new(replay)));
        }
        Ok(())
    }

    fn section(
        &mut self,
        (node, section): SectionNode<'a>,
        inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), Error> {
        self.block_reports.register(section);
        let job = self.context.job;
        let first = self.instances;
        let update = section.update.filter(|_| job.conversation.is_some());
        let freeze = update.map(|update| (self.freezes.key(job, section), update));
        if let Some(frozen) = freeze.as_ref().and_then(|(key, update)| job.frozen(key, *update)) {
            return self.frozen((node, section), frozen, inherited, out);
        }
        let outer = self.context.bindings.len();
        let outer_params = self.freezes.params.len();
        self.freezes.params.extend(section.params.iter().map(|(_, value)| *value));
        let params = section.params.iter().map(|(slot, value)| (slot.as_str(), Binding::Lazy(*value)));
        self.context.bindings.extend(params);
        let degraded_before = self.context.degraded_reads;
        let is_outer_stored = self.context.writer.is_stored;
        self.context.writer.is_stored |=
            section.update.is_some() || matches!(section.kind, SectionKind::Message { durable: true, .. });
        let done = self.repetitions((node, section), inherited, out);
        self.context.writer.is_stored = is_outer_stored;
        self.context.bindings.truncate(outer);
        self.freezes.params.truncate(outer_params);
        if let Some((key, _)) = freeze {
            let is_degraded = self.context.degraded_reads > degraded_before;
            let instances = first..self.instances;
            self.freezes.rerendered.push(RerenderedBlock { key, instances, is_degraded });
        }
        self.record_absence((node, section), done)
    }

    /// Emits a section's frozen text in place of all its repetitions, and evaluates nothing.
    fn frozen(
        &mut self,
        (node, section): SectionNode<'a>,
        frozen: &'a FrozenBlock,
        inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), Error> {
        self.record_absence((node, section), Ok(Some((BlockStatus::Off, StatusReason::Frozen))))?;
        if !frozen.text.is_empty() {
            self.count_bytes(frozen.text.len())?;
            let mut instance =
                SectionInstance::new((node, section), self.count_instance()?, inherited.separator);
            let level = self.context.job.program.plan.level_named(&frozen.trust);
            let rendered = RenderedText { level, ..RenderedText::trusted(&frozen.text) };
            let forms = vec![SectionForm { rendered, status: BlockStatus::Shown }];
            instance.texts = Some(Arc::new(RenderedSection { forms, ..RenderedSection::default() }));
            instance.frozen = Some(frozen);
            out.push(TreeItem::Section(instance));
        }
        Ok(())
    }

    /// Records the status of a section that produced no instance.
    fn record_absence(
        &mut self,
        (node, section): SectionNode<'a>,
        done: Result<Option<Absence>, EvalStop>,
    ) -> Result<(), Error> {
        let (status, reason) = match done {
            Ok(None) => return Ok(()),
            Ok(Some(absence)) => absence,
            Err(EvalStop::Omitted) => (BlockStatus::Failed, StatusReason::Omitted),
            Err(EvalStop::Missing) => {
                self.missing_reads += 1;
                return Ok(());
            }
            Err(EvalStop::Failed(error)) => return Err(error.in_section(|| describe(section))),
        };
        if self.mode == ExpandMode::Render {
            self.block_reports.add(section, status, 0);
            self.block_reports.set_reason(node, reason);
            self.skip(&section.items, status, StatusReason::Inside)?;
        }
        Ok(())
    }

    fn skip(&mut self, nodes: &[NodeId], status: BlockStatus, reason: StatusReason) -> Result<(), Error> {
        let skipped = self.block_reports.skip(self.context.job.program, nodes, status, reason);
        self.context.charge(NODE_STEPS * skipped)
    }

    fn repetitions(
        &mut self,
        (node, section): SectionNode<'a>,
        inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<Option<Absence>, EvalStop> {
        let off = |when: Option<TemplateId>| when.map(|when| (BlockStatus::Off, StatusReason::When(when)));
        if !self.context.is_on(section.when)? {
            return Ok(off(section.when));
        }
        let Some(each) = &section.each else { return self.instance((node, section), inherited, out) };
        let degraded_before = self.context.degraded_reads;
        let list = self.context.decide(each.items)?;
        let is_degraded = self.context.degraded_reads > degraded_before;
        let items = list.items();
        let between =
            Inherited { separator: section.separator.as_deref().unwrap_or(inherited.separator), ..inherited };
        let outer = self.repetition;
        for (index, item) in items.iter().enumerate() {
            self.repetition = outer.wrapping_mul(1_000_003).wrapping_add(index + 1);
            self.context.bindings.push((&each.slot, Binding::Bound { value: item.clone(), is_degraded }));
            self.freezes.items.push(item.clone());
            let inherited = between.before_separator(index + 1 == items.len());
            let done = self.context.is_on(each.when).and_then(|is_on| match is_on {
                true => self.instance((node, section), inherited, out),
                false => Ok(self.count_instance().map(|_| off(each.when))?),
            });
            self.context.bindings.pop();
            self.freezes.items.pop();
            self.record_absence((node, section), done)?;
        }
        self.repetition = outer;
        Ok(items.is_empty().then_some((BlockStatus::Empty, StatusReason::NoItems)))
    }

    fn count_instance(&mut self) -> Result<usize, Error> {
        self.instances += 1;
        if self.instances > RENDERED_BLOCKS {
            return Err(Error::render(format!(
                "the prompt has more than the limit of {RENDERED_BLOCKS} blocks"
            )));
        }
        Ok(self.instances - 1)
    }

    pub fn count_bytes(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > PROMPT_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn instance(
        &mut self,
        (node, section): SectionNode<'a>,
        mut inherited: Inherited<'a>,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<Option<Absence>, EvalStop> {
        if matches!(section.kind, SectionKind::Message { .. }) {
            inherited.end = TextEnd::Line;
        }
        let values = match self.context.require(node) {
            Err(EvalStop::Missing) => None,
            required => Some(required?),
        };
        let separator = section.separator.as_deref().unwrap_or(inherited.separator);
        let mut instance = SectionInstance::new((node, section), self.count_instance()?, separator);
        // A delimiter that a custom frame's `close` completes is found later, when the pieces are joined.
        let end = if section.frame.is_some() { TextEnd::Line } else { inherited.end };
        self.nodes(&section.items, Inherited { separator, end, ..inherited }, &mut instance.items)?;
        let values = values.ok_or(EvalStop::Missing)?;
        if inherited.must_render {
            let texts = self.render_cached(&mut instance, values, inherited.end)?;
            self.count_bytes(texts.bytes())?;
            instance.texts = Some(texts);
        }
        if inherited.has_fallback && section.body.is_none() && !section.limits.is_empty() {
            instance.is_oversized = Layout::uncut(self.context.job).leaves_nothing(&instance);
        }
        out.push(TreeItem::Section(instance));
        Ok(None)
    }
}

fn omitted_warning(node: &Node) -> String {
    let what = match node {
        Node::Tool(tool) => format!("tool `{}`", tool.name),
        Node::ToolsFrom(_) => "a list of tools".to_owned(),
        Node::History(_) => "the history".to_owned(),
        _ => "an attachment".to_owned(),
    };
    format!("{what} is left out, as it reads a source that failed")
}
