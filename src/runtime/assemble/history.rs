//! Replays a history: checks it, guards it and renders its stored blocks.
//!
//! A message is prepared only when it is first looked at, so trimming never pays for those that it drops.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::AssemblyJob;
use super::block_reports::describe;
use super::context::Slot;
use super::expand::{BLANK_LINE, Expander, Mode};
use super::layout::{self, Layout, text_of};
use super::outline::{DetachedOwner, DetachedText};
use super::print::guard_strings;
use crate::plan::{Accepted, EscapePolicy, History, Level, NodeId, Unit};
use crate::runtime::conversation::{Fingerprint, StoredBlocks};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::{Guard, Note};
use crate::runtime::message::{Form, Message, MessageList, Part, PartKind, Role, TextOrigin, TokenCountable};
use crate::runtime::providers;
use crate::runtime::suggest::quoted;
use crate::runtime::template::{Value, ValueExt, validate_input};

pub(super) struct Replay<'a> {
    job: AssemblyJob<'a>,
    pub node: NodeId,
    pub spec: &'a History,
    pub name: &'a str,
    value: Value,
    /// How many system messages it starts with. They belong to no turn, and are never dropped.
    preamble: usize,
    /// Where each turn starts. Whatever comes before the first user message counts as a turn.
    turns: Vec<usize>,
    prepared: Vec<OnceCell<Box<Prepared>>>,
    /// The steps and the bytes that its stored blocks have taken, which share the limits of one prompt.
    spent: Cell<(u64, usize)>,
}

pub(super) struct Prepared {
    pub index: usize,
    /// None if it held only stored blocks, and they left no trace.
    pub message: Option<Message>,
    pub level: Level,
    pub warnings: Vec<String>,
    /// What its stored blocks rendered to.
    pub blocks: StoredBlocks,
    /// The blocks whose stored parts left a trace.
    pub shown: Vec<String>,
    pub asides: Vec<DetachedText>,
    size: OnceCell<usize>,
}

/// How a message is prepared.
pub(super) struct Rules<'r> {
    pub guard: &'r Guard,
    pub user_text: &'r EscapePolicy,
    pub tool_results: &'r EscapePolicy,
    /// Stored blocks that are not rendered again.
    pub blocks: &'r StoredBlocks,
}

/// The bytes that a message counts as, in the limit on a prompt's text.
pub(super) fn weight(message: &Message) -> usize {
    const PART_BYTES: usize = 64;
    let mut bytes = PART_BYTES * (1 + message.content.len());
    message.for_each_counted(&mut |counted| match counted {
        TokenCountable::Text(text) => bytes += text.len(),
        TokenCountable::Media(media) => bytes += media.bytes(),
    });
    bytes
}

fn guard_message(
    message: &mut Message,
    guard: &Guard,
    user_text: &EscapePolicy,
    tool_results: &EscapePolicy,
) -> Result<(), Error> {
    let strings = message.foreign_text_mut().into_iter().map(|(origin, text)| match origin {
        TextOrigin::User => (user_text, text),
        TextOrigin::ToolResult => (tool_results, text),
    });
    guard_strings(guard, strings.collect())
}

fn bad_data(cause: String) -> Error {
    Error::new(ErrorKind::Data, cause)
}

impl<'a> Replay<'a> {
    pub fn new(job: AssemblyJob<'a>, node: NodeId, spec: &'a History, value: Value) -> Result<Self, Error> {
        let name = job.program.template(spec.messages)?.source().unwrap_or("history");
        let messages = value.messages().unwrap_or(MessageList::EMPTY);
        providers::check_pairs(name, messages.outlines()).map_err(bad_data)?;
        let preamble = messages.outlines().take_while(|message| message.role == Role::System).count();
        let starts_turn = |(index, message): &(usize, &Message)| {
            *index == preamble || (message.role == Role::User && !message.has_tool_result())
        };
        let turns = messages
            .outlines()
            .enumerate()
            .skip(preamble)
            .filter(starts_turn)
            .map(|(index, _)| index)
            .collect();
        let prepared = (0..messages.len()).map(|_| OnceCell::new()).collect();
        let replay = Replay {
            job,
            node,
            spec,
            name,
            value: value.clone(),
            preamble,
            turns,
            prepared,
            spent: Cell::default(),
        };
        messages.outlines().enumerate().try_for_each(|(index, message)| replay.check(index, message))?;
        Ok(replay)
    }

    fn check(&self, index: usize, message: &Message) -> Result<(), Error> {
        let (name, level) = (self.name, self.spec.user_text.level);
        if message.role == Role::System && level.is_guarded() {
            let level = self.job.program.plan.level_name(level);
            return Err(bad_data(format!(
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
                Err(bad_data(format!(
                    "`{name}[{index}]` holds a tool result, which is below the `min-trust` of `{}`",
                    self.job.program.plan.level_name(floor)
                )))
            }
            _ => Ok(()),
        }
    }

    fn accepted(&self, index: usize, block: &str) -> Result<&'a Accepted, Error> {
        self.spec.accepts.get(block).ok_or_else(|| {
            let (name, block) = (self.name, quoted(block));
            bad_data(format!(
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

    pub fn guard(&self) -> &'a Guard {
        &self.job.program.guard
    }

    pub fn message(&self, index: usize) -> Option<Message> {
        self.value.messages()?.get(index).map(Cow::into_owned)
    }

    pub fn turns(&self) -> usize {
        self.turns.len()
    }

    fn start(&self, dropped_turns: usize) -> usize {
        self.turns.get(dropped_turns).copied().unwrap_or(self.preamble)
    }

    pub fn dropped_messages(&self, dropped_turns: usize) -> usize {
        self.start(dropped_turns) - self.preamble
    }

    /// The messages that are left without the oldest `dropped_turns`.
    pub fn kept(&self, dropped_turns: usize) -> impl DoubleEndedIterator<Item = Result<&Prepared, Error>> {
        self.kept_ranges(dropped_turns).into_iter().flatten().map(|index| self.prepared(index))
    }

    /// How many messages and parts are left without the oldest `dropped_turns`.
    pub fn kept_items(&self, dropped_turns: usize) -> usize {
        let [preamble, rest] = self.kept_ranges(dropped_turns);
        let outlines = self.value.messages().unwrap_or(MessageList::EMPTY).outlines().enumerate();
        let kept = outlines.filter(|(index, _)| preamble.contains(index) || rest.contains(index));
        // The outline of a plain message leaves out its one part.
        kept.map(|(_, message)| 1 + message.content.len().max(1)).sum()
    }

    pub fn kept_ranges(&self, dropped_turns: usize) -> [Range<usize>; 2] {
        [0..self.preamble, self.start(dropped_turns)..self.len()]
    }

    /// Counts from the newest message, and stops once it is past `cap`.
    pub fn size(&self, dropped_turns: usize, unit: Unit, cap: usize) -> Result<usize, Error> {
        let mut total = 0;
        for prepared in self.kept(dropped_turns).rev() {
            let Prepared { message: Some(message), size, .. } = prepared? else { continue };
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

    pub fn prepared(&self, index: usize) -> Result<&Prepared, Error> {
        let missing = || bad_data(format!("`{}[{index}]` is missing", self.name));
        let cell = self.prepared.get(index).ok_or_else(missing)?;
        if let Some(prepared) = cell.get() {
            return Ok(prepared);
        }
        let History { user_text, tool_results, .. } = self.spec;
        let rules = Rules { guard: self.guard(), user_text, tool_results, blocks: &StoredBlocks::new() };
        let prepared = self.prepare(index, self.message(index).ok_or_else(missing)?, &rules)?;
        Ok(cell.get_or_init(|| Box::new(prepared)))
    }

    /// Whether a message, sent under `earlier` rules, holds a key that the present guard would have escaped.
    pub fn holds_unescaped_key(&self, index: usize, earlier: &Rules<'_>) -> Result<bool, Error> {
        let Some(mut sent) = self.message(index) else { return Ok(false) };
        guard_message(&mut sent, earlier.guard, earlier.user_text, earlier.tool_results)?;
        let [user_text, tool_results] = [&self.spec.user_text, &self.spec.tool_results]
            .map(|present| EscapePolicy { rules: Vec::new(), ..present.clone() });
        let mut guarded = sent.clone();
        guard_message(&mut guarded, self.guard(), &user_text, &tool_results)?;
        Ok(guarded != sent)
    }

    pub fn prepare(&self, index: usize, mut message: Message, rules: &Rules<'_>) -> Result<Prepared, Error> {
        let spec = self.spec;
        let mut level = if message.role == Role::Assistant { spec.assistant } else { spec.user_text.level };
        if message.has_tool_result() {
            level = level.max(spec.tool_results.level);
        }
        let strings = message.foreign_text_mut().into_iter().map(|(origin, text)| {
            let (present, escape_policy) = match origin {
                TextOrigin::User => (&spec.user_text, rules.user_text),
                TextOrigin::ToolResult => (&spec.tool_results, rules.tool_results),
            };
            level = level.max(present.level);
            (escape_policy, text)
        });
        guard_strings(rules.guard, strings.collect())?;
        let (warnings, blocks, shown, asides, size) = Default::default();
        let mut prepared = Prepared { index, message: None, level, warnings, blocks, shown, asides, size };
        let is_stored = |part: &Part| matches!(part.kind, PartKind::Rendered { .. } | PartKind::Block { .. });
        if message.content.iter().any(is_stored) {
            message.content = self.stored_parts(message.content, rules.blocks, &mut prepared)?;
            // It is written as the prompt's own messages are, which is how it was first sent.
            message.native.form = Form::Any;
            if message.content.is_empty() {
                return Ok(prepared);
            }
        }
        Ok(Prepared { message: Some(message), ..prepared })
    }

    /// Turns stored parts into text. Rendered ones that follow each other were one text when they were sent.
    fn stored_parts(
        &self,
        parts: Vec<Part>,
        earlier: &StoredBlocks,
        prepared: &mut Prepared,
    ) -> Result<Vec<Part>, Error> {
        let (index, mut out, mut follows_rendered) = (prepared.index, Vec::<Part>::new(), false);
        for (place, part) in parts.into_iter().enumerate() {
            let continues =
                std::mem::replace(&mut follows_rendered, matches!(part.kind, PartKind::Rendered { .. }))
                    && part.native.form != Form::Apart;
            let (block, text) = match &part.kind {
                PartKind::Rendered { name, text } => (name, text.clone()),
                PartKind::Block { name, args } => {
                    let Fingerprint(key) = Fingerprint::of(&(name, args));
                    let text = match earlier.get(&key) {
                        Some(text) => {
                            self.note(prepared, place, text, &[]);
                            text.clone()
                        }
                        None => self.render_stored((index, place), name, args, prepared)?,
                    };
                    prepared.blocks.insert(key, text.clone());
                    (name, text)
                }
                _ => {
                    out.push(part);
                    continue;
                }
            };
            prepared.level = self.accepted(index, block)?.level.max(prepared.level);
            prepared.shown.extend((!text.is_empty()).then(|| block.clone()));
            match out.last_mut().filter(|_| continues && follows_rendered) {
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

    fn note(&self, prepared: &mut Prepared, part: usize, text: &str, notes: &[Note]) {
        if self.job.is_detailed {
            let holder = DetachedOwner::Stored { history: self.node, index: prepared.index, part };
            prepared.asides.push(DetachedText { holder, text: text.to_owned(), notes: notes.to_vec() });
        }
    }

    fn render_stored(
        &self,
        (index, part): (usize, usize),
        block: &str,
        args: &serde_json::Map<String, serde_json::Value>,
        prepared: &mut Prepared,
    ) -> Result<String, Error> {
        let (accepted, place) = (self.accepted(index, block)?, format!("{}[{index}]", self.name));
        let Some(node) = accepted.node else {
            return Err(bad_data(format!(
                "`{place}`: block `{block}` reads live values, so only its rendered text can be stored"
            )));
        };
        let mut expander = Expander::new(AssemblyJob { conversation: None, ..self.job }, Mode::Render);
        for param in &accepted.params {
            let place = format!("{place}.args.{}", param.name);
            let json = match args.get(&param.name).or(param.default.as_ref()) {
                Some(json) => json,
                None if param.ty.is_optional() => &serde_json::Value::Null,
                None => return Err(bad_data(format!("`{place}` is missing: block `{block}` needs it"))),
            };
            let value = validate_input(&place, json, &param.ty, &self.job.program.plan.types)
                .map_err(bad_data)?
                .value;
            expander.context.slots.push((&param.slot, Slot::Filled { value, is_degraded: false }));
        }
        let (steps, bytes) = self.spent.get();
        expander.context.charge(steps)?;
        expander.count(bytes)?;
        let items = expander.top(&[node])?;
        let layout = Layout::uncut(self.job);
        let mut pieces = layout.items(&items, self.job.prompt.separator.as_deref().unwrap_or(BLANK_LINE))?;
        layout.seal(&mut pieces)?;
        for piece in &pieces {
            let notes =
                if let layout::Piece::Text(rendered, _) = piece { rendered.text.notes() } else { &[] };
            self.note(prepared, part, piece.text().unwrap_or_default(), notes);
            if let layout::Piece::Fate(instance, status, _) = piece
                && status.is_cut()
            {
                let (what, fate) = (describe(instance.section), status.name());
                prepared.warnings.push(format!("`{}`: the stored {what} was {fate} to fit", self.name));
            }
        }
        let text = text_of(&pieces);
        self.spent.set((expander.context.steps, bytes + text.len()));
        Ok(text)
    }
}
