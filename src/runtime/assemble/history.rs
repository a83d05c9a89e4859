//! Replays a history: checks it, guards it and renders its stored blocks.
//!
//! Messages are prepared lazily, so those that a budget drops cost nothing.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::AssemblyJob;
use super::block_reports::describe;
use super::context::Binding;
use super::expand::{BLANK_LINE, ExpandMode, Expander};
use super::layout::{Layout, LayoutPiece, text_of};
use super::origins::{DetachedOwner, DetachedText};
use super::print::guard_strings;
use crate::plan::{AcceptedBlock, EscapePolicy, History, Level, NodeId, Unit};
use crate::runtime::conversation::{Fingerprint, StoredBlocks};
use crate::runtime::error::Error;
use crate::runtime::guard::{Guard, ProvenanceNote};
use crate::runtime::message::{
    ContentForm, Message, MessageList, Part, PartKind, Role, TextOrigin, TokenCountable,
};
use crate::runtime::providers;
use crate::runtime::suggest::quoted;
use crate::runtime::template::{Value, ValueExt, validate_input};

pub(super) struct HistoryReplay<'a> {
    pub job: AssemblyJob<'a>,
    pub node: NodeId,
    pub spec: &'a History,
    pub name: &'a str,
    value: Value,
    /// The number of leading system messages, which belong to no turn and are never dropped.
    preamble: usize,
    /// The index at which each turn starts. Any messages before the first user message count as a turn.
    turns: Vec<usize>,
    prepared: Vec<OnceCell<Box<PreparedMessage>>>,
    /// The steps and the bytes that stored blocks have taken so far, which share the limits of one prompt.
    spent: Cell<(u64, usize)>,
}

#[derive(Default)]
pub(super) struct PreparedMessage {
    pub index: usize,
    /// The guarded message, or `None` if it held only stored blocks and all were empty.
    pub message: Option<Message>,
    pub level: Level,
    pub warnings: Vec<String>,
    pub blocks: StoredBlocks,
    /// The names of the stored blocks that were not empty.
    pub shown: Vec<String>,
    pub detached: Vec<DetachedText>,
    size: OnceCell<usize>,
}

/// The guard and the escape policies with which a message is prepared.
pub(super) struct ReplayRules<'r> {
    pub guard: &'r Guard,
    pub user_text: &'r EscapePolicy,
    pub tool_results: &'r EscapePolicy,
    /// Texts of stored blocks from an earlier request, which are not rendered again.
    pub blocks: &'r StoredBlocks,
}

/// The bytes that a message counts as, in the limit on a prompt's text.
pub(super) fn counted_bytes(message: &Message) -> usize {
    const PART_BYTES: usize = 64;
    let mut bytes = PART_BYTES * (1 + message.content.len());
    message.for_each_counted(&mut |counted| match counted {
        TokenCountable::Text(text) => bytes += text.len(),
        TokenCountable::Media(media) => bytes += media.byte_len(),
    });
    bytes
}

fn guard_message(message: &mut Message, rules: &ReplayRules<'_>) -> Result<(), Error> {
    let strings = message.untrusted_text_mut().into_iter().map(|(origin, text)| match origin {
        TextOrigin::User => (rules.user_text, text),
        TextOrigin::ToolResult => (rules.tool_results, text),
    });
    guard_strings(rules.guard, strings.collect())
}

impl<'a> HistoryReplay<'a> {
    pub fn new(job: AssemblyJob<'a>, node: NodeId, spec: &'a History, value: Value) -> Result<Self, Error> {
        let name = job.program.template(spec.messages)?.source().unwrap_or("history");
        let messages = value.messages().unwrap_or(MessageList::EMPTY);
        providers::check_tool_pairs(name, messages.skeletons()).map_err(Error::data)?;
        let preamble = messages.skeletons().take_while(|message| message.role == Role::System).count();
        let starts_turn = |(index, message): (usize, &Message)| {
            (index == preamble || (message.role == Role::User && !message.has_tool_result())).then_some(index)
        };
        let turns = messages.skeletons().enumerate().skip(preamble).filter_map(starts_turn).collect();
        let prepared = (0..messages.len()).map(|_| OnceCell::new()).collect();
        let replay =
            HistoryReplay { job, node, spec, name, value, preamble, turns, prepared, spent: Cell::default() };
        for (index, message) in replay.list().skeletons().enumerate() {
            replay.check(index, message)?;
        }
        Ok(replay)
    }

    fn check(&self, index: usize, message: &Message) -> Result<(), Error> {
        let name = self.name;
        let level = self.spec.user_text.level;
        if message.role == Role::System && level.is_guarded() {
            let level = self.job.program.plan.level_name(level);
            return Err(Error::data(format!(
                "`{name}[{index}]` is a system message, which only an `operator` history may hold; this one is `{level}`"
            )));
        }
        for part in &message.content {
            if let PartKind::Rendered { name: block, .. } | PartKind::Block { name: block, .. } = &part.kind {
                self.accepted(index, block)?;
            }
        }
        match self.spec.floor {
            Some(floor) if message.has_tool_result() && self.spec.tool_results.level > floor => {
                Err(Error::data(format!(
                    "`{name}[{index}]` holds a tool result, which is below the `min-trust` of `{}`",
                    self.job.program.plan.level_name(floor)
                )))
            }
            _ => Ok(()),
        }
    }

    fn accepted(&self, index: usize, block: &str) -> Result<&'a AcceptedBlock, Error> {
        self.spec.accepts.get(block).ok_or_else(|| {
            let name = self.name;
            let block = quoted(block);
            Error::data(format!(
                "`{name}[{index}]` holds the block {block}, which the history does not `accept`"
            ))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.prepared.is_empty()
    }

    pub fn len(&self) -> usize {
        self.prepared.len()
    }

    fn list(&self) -> &MessageList {
        self.value.messages().unwrap_or(MessageList::EMPTY)
    }

    pub fn message(&self, index: usize) -> Option<Message> {
        self.list().get(index).map(Cow::into_owned)
    }

    pub fn turns(&self) -> usize {
        self.turns.len()
    }

    fn first_kept(&self, dropped_turns: usize) -> usize {
        self.turns.get(dropped_turns).copied().unwrap_or(self.preamble)
    }

    pub fn dropped_messages(&self, dropped_turns: usize) -> usize {
        self.first_kept(dropped_turns) - self.preamble
    }

    /// The messages that are left without the oldest `dropped_turns`.
    pub fn kept(
        &self,
        dropped_turns: usize,
    ) -> impl DoubleEndedIterator<Item = Result<&PreparedMessage, Error>> {
        self.kept_ranges(dropped_turns).into_iter().flatten().map(|index| self.prepared(index))
    }

    /// The number of messages and parts that are left without the oldest `dropped_turns`.
    pub fn kept_items(&self, dropped_turns: usize) -> usize {
        let [preamble, rest] = self.kept_ranges(dropped_turns);
        let messages = self.list().skeletons().enumerate();
        let kept = messages.filter(|(index, _)| preamble.contains(index) || rest.contains(index));
        // The skeleton of a plain message leaves out its one part.
        kept.map(|(_, message)| 1 + message.content.len().max(1)).sum()
    }

    pub fn kept_ranges(&self, dropped_turns: usize) -> [Range<usize>; 2] {
        [0..self.preamble, self.first_kept(dropped_turns)..self.len()]
    }

    /// The size of the kept messages. Counts from the newest, and stops once the total is past `cap`.
    pub fn size(&self, dropped_turns: usize, unit: Unit, cap: usize) -> Result<usize, Error> {
        let mut total = 0;
        for prepared in self.kept(dropped_turns).rev() {
            let PreparedMessage { message: Some(message), size, .. } = prepared? else { continue };
            total += match size.get() {
                Some(size) => *size,
                None => {
                    let measured = self.job.message_size(unit, message, |text| self.job.size(unit, text))?;
                    *size.get_or_init(|| measured)
                }
            };
            if total > cap {
                break;
            }
        }
        Ok(total)
    }

    pub fn prepared(&self, index: usize) -> Result<&PreparedMessage, Error> {
        let missing = || Error::data(format!("`{}[{index}]` is missing", self.name));
        let cell = self.prepared.get(index).ok_or_else(missing)?;
        if let Some(prepared) = cell.get() {
            return Ok(prepared);
        }
        let History { user_text, tool_results, .. } = self.spec;
        let guard = &self.job.program.guard;
        let rules = ReplayRules { guard, user_text, tool_results, blocks: &StoredBlocks::new() };
        let prepared = self.prepare(index, self.message(index).ok_or_else(missing)?, &rules)?;
        Ok(cell.get_or_init(|| Box::new(prepared)))
    }

    /// Whether a message, sent under `earlier` rules, holds a delimiter that the current guard would have escaped.
    pub fn has_unescaped_delimiter(&self, index: usize, earlier: &ReplayRules<'_>) -> Result<bool, Error> {
        let Some(mut sent) = self.message(index) else { return Ok(false) };
        guard_message(&mut sent, earlier)?;
        let [user_text, tool_results] = &[&self.spec.user_text, &self.spec.tool_results]
            .map(|present| EscapePolicy { rules: Vec::new(), ..present.clone() });
        let mut guarded = sent.clone();
        let guard = &self.job.program.guard;
        guard_message(&mut guarded, &ReplayRules { guard, user_text, tool_results, ..*earlier })?;
        Ok(guarded != sent)
    }

    pub fn prepare(
        &self,
        index: usize,
        mut message: Message,
        rules: &ReplayRules<'_>,
    ) -> Result<PreparedMessage, Error> {
        let spec = self.spec;
        let mut level = if message.role == Role::Assistant { spec.assistant } else { spec.user_text.level };
        if message.has_tool_result() {
            level = level.max(spec.tool_results.level);
        }
        let strings = message.untrusted_text_mut().into_iter().map(|(origin, text)| {
            let (present, escape_policy) = match origin {
                TextOrigin::User => (&spec.user_text, rules.user_text),
                TextOrigin::ToolResult => (&spec.tool_results, rules.tool_results),
            };
            level = level.max(present.level);
            (escape_policy, text)
        });
        guard_strings(rules.guard, strings.collect())?;
        let mut prepared = PreparedMessage { index, level, ..PreparedMessage::default() };
        let is_stored = |part: &Part| matches!(part.kind, PartKind::Rendered { .. } | PartKind::Block { .. });
        if message.content.iter().any(is_stored) {
            message.content = self.stored_parts(message.content, rules.blocks, &mut prepared)?;
            // The message takes the form of the prompt's own messages, as when it was first sent.
            message.native.form = ContentForm::Any;
            if message.content.is_empty() {
                return Ok(prepared);
            }
        }
        Ok(PreparedMessage { message: Some(message), ..prepared })
    }

    /// Turns stored parts into text. Adjacent rendered parts are merged, since they were one text when first sent.
    fn stored_parts(
        &self,
        parts: Vec<Part>,
        earlier: &StoredBlocks,
        prepared: &mut PreparedMessage,
    ) -> Result<Vec<Part>, Error> {
        let mut out = Vec::<Part>::new();
        let mut follows_rendered = false;
        for (place, part) in parts.into_iter().enumerate() {
            let is_rendered = matches!(part.kind, PartKind::Rendered { .. });
            let continues = follows_rendered && is_rendered && part.native.form != ContentForm::Apart;
            follows_rendered = is_rendered;
            let (block, text) = match &part.kind {
                PartKind::Rendered { name, text } => (name, text.clone()),
                PartKind::Block { name, args } => {
                    let Fingerprint(key) = Fingerprint::of(&(name, args));
                    let text = match earlier.get(&key) {
                        Some(text) => {
                            self.record_detached(prepared, place, text, &[]);
                            text.clone()
                        }
                        None => self.render_stored(place, name, args, prepared)?,
                    };
                    prepared.blocks.insert(key, text.clone());
                    (name, text)
                }
                _ => {
                    out.push(part);
                    continue;
                }
            };
            prepared.level = self.accepted(prepared.index, block)?.level.max(prepared.level);
            prepared.shown.extend((!text.is_empty()).then(|| block.clone()));
            match out.last_mut().filter(|_| continues) {
                Some(Part { kind: PartKind::Text { text: earlier }, cache: cache @ None, .. }) => {
                    earlier.push_str(&text);
                    *cache = part.cache;
                }
                _ if text.is_empty() => {}
                _ => out.push(Part { cache: part.cache, ..Part::text(text) }),
            }
        }
        Ok(out)
    }

    fn record_detached(
        &self,
        prepared: &mut PreparedMessage,
        part: usize,
        text: &str,
        notes: &[ProvenanceNote],
    ) {
        if self.job.is_detailed {
            let owner = DetachedOwner::Stored { history: self.node, index: prepared.index, part };
            prepared.detached.push(DetachedText { owner, text: text.to_owned(), notes: notes.to_vec() });
        }
    }

    fn render_stored(
        &self,
        part: usize,
        block: &str,
        args: &serde_json::Map<String, serde_json::Value>,
        prepared: &mut PreparedMessage,
    ) -> Result<String, Error> {
        let accepted = self.accepted(prepared.index, block)?;
        let place = format!("{}[{}]", self.name, prepared.index);
        let Some(node) = accepted.node else {
            return Err(Error::data(format!(
                "`{place}`: block `{block}` reads live values, so only its rendered text can be stored"
            )));
        };
        let mut expander = Expander::new(AssemblyJob { conversation: None, ..self.job }, ExpandMode::Render);
        for param in &accepted.params {
            let place = format!("{place}.args.{}", param.name);
            let json = match args.get(&param.name).or(param.default.as_ref()) {
                Some(json) => json,
                None if param.ty.is_optional() => &serde_json::Value::Null,
                None => return Err(Error::data(format!("`{place}` is missing: block `{block}` needs it"))),
            };
            let types = &self.job.program.plan.types;
            let value = validate_input(&place, json, &param.ty, types).map_err(Error::data)?.value;
            expander.context.bindings.push((&param.slot, Binding::Bound { value, is_degraded: false }));
        }
        let (steps, bytes) = self.spent.get();
        expander.context.charge(steps)?;
        expander.count_bytes(bytes)?;
        let items = expander.expand(&[node])?;
        let layout = Layout::uncut(self.job);
        let mut pieces = layout.items(&items, self.job.prompt.separator.as_deref().unwrap_or(BLANK_LINE))?;
        layout.guard_joins(&mut pieces)?;
        for piece in &pieces {
            let notes = if let LayoutPiece::Text(rendered, _) = piece { rendered.text.notes() } else { &[] };
            self.record_detached(prepared, part, piece.text().unwrap_or_default(), notes);
            if let LayoutPiece::Status(instance, status, _) = piece
                && status.is_cut()
            {
                let what = describe(instance.section);
                let status = status.name();
                prepared.warnings.push(format!("`{}`: the stored {what} was {status} to fit", self.name));
            }
        }
        let text = text_of(&pieces);
        self.spent.set((expander.context.steps, bytes + text.len()));
        Ok(text)
    }
}
