//! Walks a prompt's nodes: decides what is on, repeats what has an `each`, and gathers the instances.

use std::sync::Arc;

use super::AssemblyJob;
use super::block_reports::{BlockReports, describe};
use super::context::{Context, Halt, Slot};
use super::history::{Replay, weight};
use super::hold::{Holds, Renewed};
use super::layout::Layout;
use super::outline::Reason;
use super::print::{guard_strings, too_large};
use super::reuse::Renders;
use super::tree::{Instance, Item, Texts};
use crate::plan::{History, Node, NodeId, Section, SectionKind, TemplateId};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::FrozenBlock;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::{End, is_line_break};
use crate::runtime::limits::{PROMPT_BYTES, RENDERED_BLOCKS};
use crate::runtime::template::ValueExt;

pub(super) const BLANK_LINE: &str = "\n\n";
/// What it costs to pass a node. One that is off is no instance, but an `each` can repeat it without end.
const NODE_STEPS: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Render,
    /// Finds what is needed, and renders only what an `otherwise` depends on.
    Survey,
    /// Finds which tools are on offer.
    ToolNames,
}

type Placed<'a> = (NodeId, &'a Section);
/// Why a section has no instance.
type Absence = (BlockStatus, Reason);

/// What a node inherits from those around it.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    separator: &'a str,
    /// What follows the node's text.
    end: End,
    renders: bool,
    /// Whether an `otherwise` depends on what becomes of it.
    has_fallback: bool,
}

pub(super) struct Expander<'a> {
    pub context: Context<'a>,
    pub mode: Mode,
    pub block_reports: BlockReports<'a>,
    pub holds: Holds,
    pub renders: Renders,
    /// Tells the repetitions of a node apart.
    pub repetition: usize,
    pub instances: usize,
    /// How many times something has had to wait for a value.
    waits: usize,
    bytes: usize,
    has_history: bool,
}

impl Setting<'_> {
    /// The setting of something that is joined to a next thing, unless it is the last.
    fn followed(self, is_last: bool) -> Self {
        match is_last {
            true => self,
            false => Setting {
                end: if self.separator.starts_with(is_line_break) { End::Line } else { End::Open },
                ..self
            },
        }
    }
}

impl<'a> Expander<'a> {
    pub fn new(job: AssemblyJob<'a>, mode: Mode) -> Self {
        Expander {
            context: Context::new(job, mode),
            mode,
            block_reports: BlockReports::default(),
            holds: Holds::default(),
            renders: Renders::default(),
            repetition: 0,
            instances: 0,
            waits: 0,
            bytes: 0,
            has_history: false,
        }
    }

    pub fn prompt(&mut self) -> Result<Vec<Item<'a>>, Error> {
        self.top(&self.context.job.prompt.items)
    }

    pub fn top(&mut self, nodes: &[NodeId]) -> Result<Vec<Item<'a>>, Error> {
        let separator = self.context.job.prompt.separator.as_deref().unwrap_or(BLANK_LINE);
        let mut items = Vec::new();
        self.nodes(
            nodes,
            Setting { separator, end: End::Line, renders: self.mode == Mode::Render, has_fallback: false },
            &mut items,
        )?;
        Ok(items)
    }

    fn nodes(
        &mut self,
        nodes: &[NodeId],
        setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Error> {
        let (program, waits) = (self.context.job.program, self.waits);
        self.context.charge(NODE_STEPS * nodes.len() as u64)?;
        out.reserve(nodes.len());
        let last = |is: fn(&Node) -> bool| nodes.iter().rposition(|id| program.node(*id).is_ok_and(is));
        let last_fallback = last(|node| matches!(node, Node::Otherwise(_)));
        // A fallback never follows the text that it stands in for.
        let last_text = last(|node| matches!(node, Node::Section(_))).unwrap_or(0);
        for (index, id) in nodes.iter().enumerate() {
            if self.mode == Mode::Render && !self.context.needs.names.is_empty() {
                break;
            }
            let has_fallback = setting.has_fallback || last_fallback.is_some_and(|fallback| index < fallback);
            let renders = setting.renders || has_fallback;
            let setting = Setting { renders, has_fallback, ..setting.followed(index >= last_text) };
            let done = match program.node(*id)? {
                Node::Section(section) if self.mode == Mode::ToolNames && !self.holds_tools(section) => {
                    Ok(())
                }
                Node::Section(section) => self.section((*id, section), setting, out).map_err(Halt::Failed),
                Node::Tool(tool) => self.tool(tool, out),
                Node::ToolsFrom(list) => self.tools_from(*list, out),
                _ if self.mode == Mode::ToolNames => Ok(()),
                Node::Otherwise(fallback) => self.fallback(fallback, self.waits > waits, setting, out),
                Node::Mark(seconds) => {
                    out.push(Item::Mark(*seconds));
                    Ok(())
                }
                Node::Attach(media) => self.attach(*media, out),
                Node::History(history) => self.history(*id, history, out),
            };
            match done {
                Ok(()) => {}
                Err(Halt::Waiting) => self.waits += 1,
                Err(Halt::Omitted) => self.block_reports.warn(omitted(program.node(*id)?)),
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn fallback(
        &mut self,
        nodes: &[NodeId],
        undecided: bool,
        setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Halt> {
        if out.iter().any(Item::leaves_trace) {
            return Ok(self.skip(nodes, BlockStatus::Off, Reason::Fallback)?);
        }
        if undecided {
            self.context.needs.may_grow = true;
            return Err(Halt::Waiting);
        }
        Ok(self.nodes(nodes, setting, out)?)
    }

    fn attach(&mut self, expression: TemplateId, out: &mut Vec<Item<'a>>) -> Result<(), Halt> {
        let (value, escape_policy) = self.context.evaluate_data(expression)?;
        for mut media in
            [value.clone()].iter().chain(value.items().iter()).filter_map(ValueExt::media).cloned()
        {
            guard_strings(
                &self.context.job.program.guard,
                media.text_mut().map(|text| (escape_policy, text)).collect(),
            )?;
            self.count(media.bytes())?;
            out.push(Item::Media(Box::new(media), escape_policy.level));
        }
        Ok(())
    }

    fn history(&mut self, id: NodeId, history: &'a History, out: &mut Vec<Item<'a>>) -> Result<(), Halt> {
        if self.context.is_on(history.when)? {
            let messages = self.context.evaluate(history.messages)?;
            // One is bounded as a value is, and a budget may spare us from ever reading most of it.
            if std::mem::replace(&mut self.has_history, true) {
                let all = messages.messages().into_iter().flat_map(|list| list.iter());
                self.count(all.map(|message| weight(&message)).sum())?;
            }
            out.push(Item::History(Box::new(Replay::new(self.context.job, id, history, messages)?)));
        }
        Ok(())
    }

    fn section(
        &mut self,
        (node, section): Placed<'a>,
        setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Error> {
        self.block_reports.meet(section);
        let (job, first) = (self.context.job, self.instances);
        let hold = section
            .update
            .filter(|_| job.conversation.is_some())
            .map(|update| (self.holds.key(job, section), update));
        if let Some(held) = hold.as_ref().and_then(|(key, update)| job.held(key, *update)) {
            return self.held((node, section), held, setting, out);
        }
        let (outer, outer_params) = (self.context.slots.len(), self.holds.params.len());
        self.holds.params.extend(section.params.iter().map(|(_, value)| *value));
        self.context
            .slots
            .extend(section.params.iter().map(|(slot, value)| (slot.as_str(), Slot::Unread(*value))));
        let degraded_before = self.context.degraded_reads;
        let done = self.repetitions((node, section), setting, out);
        self.context.slots.truncate(outer);
        self.holds.params.truncate(outer_params);
        if let Some((key, _)) = hold {
            let is_degraded = self.context.degraded_reads > degraded_before;
            self.holds.renewed.push(Renewed { key, instances: first..self.instances, is_degraded });
        }
        self.record_absence((node, section), done)
    }

    /// Stands in for all its repetitions, and reads nothing.
    fn held(
        &mut self,
        (node, section): Placed<'a>,
        held: &'a FrozenBlock,
        setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<(), Error> {
        self.record_absence((node, section), Ok(Some((BlockStatus::Off, Reason::Held))))?;
        if !held.text.is_empty() {
            self.count(held.text.len())?;
            let empty = Instance::new((node, section), self.count_instance()?, setting.separator);
            let forms = vec![self.context.job.held_form(held)];
            out.push(Item::Section(Instance {
                texts: Some(Arc::new(Texts { forms, ..Texts::default() })),
                held: Some(held),
                ..empty
            }));
        }
        Ok(())
    }

    /// Accounts for a section that did not get as far as an instance.
    fn record_absence(
        &mut self,
        (node, section): Placed<'a>,
        done: Result<Option<Absence>, Halt>,
    ) -> Result<(), Error> {
        let (status, reason) = match done {
            Ok(None) => return Ok(()),
            Ok(Some(absence)) => absence,
            Err(Halt::Omitted) => (BlockStatus::Failed, Reason::Omitted),
            Err(Halt::Waiting) => {
                self.waits += 1;
                return Ok(());
            }
            Err(Halt::Failed(error)) => return Err(error.in_section(|| describe(section))),
        };
        if self.mode == Mode::Render {
            self.block_reports.add(section, status, 0);
            self.block_reports.blame(node, reason);
            self.skip(&section.items, status, Reason::Inside)?;
        }
        Ok(())
    }

    fn skip(&mut self, nodes: &[NodeId], status: BlockStatus, reason: Reason) -> Result<(), Error> {
        let skipped = self.block_reports.skip(self.context.job.program, nodes, status, reason);
        self.context.charge(NODE_STEPS * skipped)
    }

    fn repetitions(
        &mut self,
        (node, section): Placed<'a>,
        setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<Option<Absence>, Halt> {
        let off = |when: Option<TemplateId>| when.map(|when| (BlockStatus::Off, Reason::When(when)));
        if !self.context.is_on(section.when)? {
            return Ok(off(section.when));
        }
        let Some(each) = &section.each else { return self.instance((node, section), setting, out) };
        let degraded_before = self.context.degraded_reads;
        let list = self.context.decide(each.items)?;
        let is_degraded = self.context.degraded_reads > degraded_before;
        let items = list.items();
        let between =
            Setting { separator: section.separator.as_deref().unwrap_or(setting.separator), ..setting };
        let outer = self.repetition;
        for (index, item) in items.iter().enumerate() {
            self.repetition = outer.wrapping_mul(1_000_003).wrapping_add(index + 1);
            self.context.slots.push((&each.slot, Slot::Filled { value: item.clone(), is_degraded }));
            self.holds.items.push(item.clone());
            let done = self.context.is_on(each.when).and_then(|is_on| match is_on {
                true => self.instance((node, section), between.followed(index + 1 == items.len()), out),
                false => Ok(self.count_instance().map(|_| off(each.when))?),
            });
            self.context.slots.pop();
            self.holds.items.pop();
            self.record_absence((node, section), done)?;
        }
        self.repetition = outer;
        Ok(items.is_empty().then_some((BlockStatus::Empty, Reason::NoItems)))
    }

    fn count_instance(&mut self) -> Result<usize, Error> {
        self.instances += 1;
        if self.instances > RENDERED_BLOCKS {
            return Err(Error::new(
                ErrorKind::Render,
                format!("the prompt has more than the limit of {RENDERED_BLOCKS} blocks"),
            ));
        }
        Ok(self.instances - 1)
    }

    pub fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes > PROMPT_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn instance(
        &mut self,
        (node, section): Placed<'a>,
        mut setting: Setting<'a>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<Option<Absence>, Halt> {
        if matches!(section.kind, SectionKind::Message { .. }) {
            setting.end = End::Line;
        }
        let values = match self.context.require(node) {
            Err(Halt::Waiting) => None,
            required => Some(required?),
        };
        let separator = section.separator.as_deref().unwrap_or(setting.separator);
        let mut instance = Instance::new((node, section), self.count_instance()?, separator);
        // What a custom frame's `close` completes is found when the parts are joined.
        let end = if section.frame.is_some() { End::Line } else { setting.end };
        self.nodes(&section.items, Setting { separator, end, ..setting }, &mut instance.items)?;
        let values = values.ok_or(Halt::Waiting)?;
        if setting.renders {
            let texts = self.texts(&mut instance, values, setting.end)?;
            self.count(texts.bytes())?;
            instance.texts = Some(texts);
        }
        if setting.has_fallback && section.body.is_none() && !section.limits.is_empty() {
            instance.is_oversized = Layout::uncut(self.context.job).leaves_nothing(&instance);
        }
        out.push(Item::Section(instance));
        Ok(None)
    }
}

fn omitted(node: &Node) -> String {
    let what = match node {
        Node::Tool(tool) => format!("tool `{}`", tool.name),
        Node::ToolsFrom(_) => "a list of tools".to_owned(),
        Node::History(_) => "the history".to_owned(),
        _ => "an attachment".to_owned(),
    };
    format!("{what} is left out, as it reads a source that failed")
}
