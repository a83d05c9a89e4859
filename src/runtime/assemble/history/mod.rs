//! Replays a history: checks it, repairs it, cuts it and guards it.
//!
//! A [`Trim`] says which messages are sent, and with which cuts. `trim` makes one for a given depth of cutting, and
//! `fit` finds the least depth that fits a budget. `prepare` then makes each message ready to send, with `stored` for
//! its stored blocks. Messages are prepared lazily, so those that are dropped cost nothing, and `cache` keeps them
//! for later assemblies.

mod cache;
mod fit;
mod prepare;
mod sent;
mod stored;
mod trim;

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

pub(super) use cache::PreparedCache;
pub(super) use prepare::{PreparedMessage, ReplayRules};
pub(super) use sent::SentHistory;
pub(super) use trim::{HistoryPiece, Trim, Trimmer};

use self::cache::ReplayScope;
use super::{AssemblyJob, SummarySlot};
use crate::plan::{AcceptedBlock, History, Level, NodeId, Unit};
use crate::runtime::conversation::{CallCut, CallCuts, Fingerprint, HistoryState, StoredBlocks, Summary};
use crate::runtime::error::Error;
use crate::runtime::history::stand_ins::ContentSize;
use crate::runtime::history::{HistoryOutline, OutlinedCall};
use crate::runtime::limits::DELEGATED_BYTES;
use crate::runtime::message::{Message, MessageList, Part, PartKind, Role, TokenCountable};
use crate::runtime::template::{Value, ValueExt};
use crate::runtime::wording::quoted;

/// A message's index, and the cut of each call in it.
type PreparedKey = (usize, SmallVec<[CallCut; 1]>);

pub(super) struct HistoryReplay<'a> {
    pub job: AssemblyJob<'a>,
    pub node: NodeId,
    /// The history's place among those of the request.
    pub number: usize,
    pub spec: &'a History,
    pub name: &'a str,
    pub value: Value,
    pub outline: HistoryOutline,
    /// The summary of the first messages, if they are still as they were.
    summary: OnceCell<Option<&'a Summary>>,
    scope: Arc<ReplayScope>,
    prepared: RefCell<HashMap<PreparedKey, Arc<PreparedMessage>>>,
    /// The bytes that the host gave before each message, and in all.
    byte_offsets: OnceCell<Vec<usize>>,
    /// The steps and the bytes that stored blocks have taken so far, which share the limits of one prompt.
    spent: Cell<(u64, usize)>,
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

impl<'a> HistoryReplay<'a> {
    /// Replays the messages of `value`, or only the first `len`.
    pub fn new(
        job: AssemblyJob<'a>,
        (node, spec): (NodeId, &'a History),
        number: usize,
        value: Value,
        len: Option<usize>,
    ) -> Result<Self, Error> {
        let name = job.program.template(spec.messages)?.source().unwrap_or("history");
        let list = value.messages().unwrap_or(MessageList::EMPTY);
        let outline = HistoryOutline::new(name, list, len.unwrap_or(list.len())).map_err(Error::data)?;
        let replay = HistoryReplay {
            job,
            node,
            number,
            spec,
            name,
            value,
            outline,
            summary: OnceCell::new(),
            scope: Arc::new(ReplayScope::new(job, node)),
            prepared: RefCell::default(),
            byte_offsets: OnceCell::new(),
            spent: Cell::default(),
        };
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
                "`{name}[{index}]` is a system message, which only an `operator` history may hold; this one is `{level}`. Move its text to the prompt's `system`, and leave it out of the history"
            )));
        }
        for part in &message.content {
            if let PartKind::Rendered { name: block, .. } | PartKind::Block { name: block, .. } = &part.kind {
                self.accepted(index, block)?;
            }
        }
        if level.is_guarded() && message.content.iter().any(Part::is_stored) {
            self.check_signatures(index, message)?;
        }
        match self.spec.floor {
            Some(floor) if self.results_level(index, message) > Some(floor) => Err(Error::data(format!(
                "`{name}[{index}]` holds a tool result, which is below the `min-trust` of `{}`",
                self.job.program.plan.level_name(floor)
            ))),
            _ => Ok(()),
        }
    }

    /// The lowest trust level of the tool results in the message at `index`, if it has any.
    fn results_level(&self, index: usize, message: &Message) -> Option<Level> {
        let others = self.spec.tool_results.level;
        if self.spec.results_by_tool.is_empty() || message.content.is_empty() {
            return message.has_tool_result().then_some(others);
        }
        let calls = self.outline.calls_in(index).filter_map(|number| self.outline.calls.get(number));
        let level = |place| {
            let call = calls.clone().find(|call| call.result == Some((index, place)));
            call.map_or(others, |call| self.spec.results_of(&call.name).level)
        };
        let parts = message.content.iter().enumerate();
        parts
            .filter(|(_, part)| message.role == Role::Tool || part.is_tool_result())
            .map(|(place, _)| level(place))
            .max()
    }

    /// Stored parts must be signed once the host has a key, and always among a framework's messages, which hosts take
    /// from their clients.
    fn check_signatures(&self, index: usize, message: &Message) -> Result<(), Error> {
        let keys = self.job.signing_keys;
        let is_frameworks = self.job.framework.is_some()
            || message.content.iter().any(|part| part.is_stored() && part.native.origin.is_some());
        if keys.current().is_none() && !is_frameworks {
            return Ok(());
        }
        let refusal = |cause| Error::data(format!("the stored block in `{}[{index}]` {cause}", self.name));
        keys.verify_stored_parts(message).map_err(refusal)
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
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.outline.len
    }

    pub fn list(&self) -> &MessageList {
        self.value.messages().unwrap_or(MessageList::EMPTY)
    }

    /// The history's state after the conversation's last request.
    pub fn state(&self) -> Option<&'a HistoryState> {
        self.job.conversation?.histories.get(self.number)
    }

    pub fn summary(&self) -> Option<&'a Summary> {
        *self.summary.get_or_init(|| match self.job.summary {
            SummarySlot::Given(history, summary) if history == self.number => Some(summary),
            _ => {
                let stored = self.state()?.summary.as_ref()?;
                (stored.end < self.len() && stored.covers == self.fingerprint(stored.end)).then_some(stored)
            }
        })
    }

    /// A hash of the content of the first `end` messages, as the host gave them.
    pub fn fingerprint(&self, end: usize) -> Fingerprint {
        let mut hasher = blake3::Hasher::new();
        let mut add = |text: &str| {
            hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
        };
        for message in self.list().iter().take(end) {
            add(message.role.name());
            message.for_each_counted(&mut |counted| match counted {
                TokenCountable::Text(text) => add(text),
                TokenCountable::Media(media) => add(media.url().unwrap_or(&media.base64_as_given())),
            });
            for part in &message.content {
                if let PartKind::Block { name, args } = &part.kind {
                    add(&Fingerprint::of(&(name, args)).0);
                }
            }
        }
        Fingerprint::of_hash(hasher.finalize())
    }

    /// The bytes of text in some messages, as the host gave them.
    fn given_bytes(&self, messages: Range<usize>) -> usize {
        let offsets = self.byte_offsets.get_or_init(|| {
            let sizes = self.list().iter().map(|message| ContentSize::of(&message.content).bytes);
            let ends = sizes.scan(0, |end, bytes| Some(*end + bytes).inspect(|sum| *end = *sum));
            [0].into_iter().chain(ends).collect()
        });
        offsets.get(messages.end).zip(offsets.get(messages.start)).map_or(0, |(end, start)| end - start)
    }

    fn is_pinned(&self, call: &OutlinedCall) -> bool {
        self.spec.rules.pins.contains(&call.name)
    }

    /// Whether the provider should clear, since our own edits would void signed thinking.
    fn delegates_clearing(&self) -> bool {
        !self.spec.rules.clears.is_empty()
            && self.job.model().is_some_and(|model| model.api.is_some())
            && self.job.profile().bound_thinking
            && self.list().skeletons().any(Message::has_signed_thinking)
            && self.given_bytes(0..self.len()) <= DELEGATED_BYTES
    }

    /// The clearing that the rules allow. `is_required` means that the budget cannot do without it.
    pub fn clearable(&self, is_required: bool) -> CallCuts {
        let rules = &self.spec.rules;
        let allowed = self.outline.clearable(rules, !is_required && self.job.conversation.is_none());
        // A budget in bytes bounds what is sent, which the provider's clearing does not shorten.
        let must_shrink =
            is_required && self.job.prompt.budget.is_some_and(|budget| budget.unit != Unit::Tokens);
        if must_shrink || !self.delegates_clearing() {
            return CallCuts { cleared: allowed, ..CallCuts::default() };
        }
        CallCuts { delegated: self.outline.delegable(&allowed), ..CallCuts::default() }
    }

    /// A message under the plan's own rules, where `cut` gives the cut of each call.
    pub fn prepared(
        &self,
        index: usize,
        cut: &dyn Fn(usize) -> CallCut,
    ) -> Result<Arc<PreparedMessage>, Error> {
        let key = (index, self.outline.calls_in(index).map(cut).collect());
        if let Some(prepared) = self.prepared.borrow().get(&key) {
            return Ok(prepared.clone());
        }
        let History { user_text, tool_results, results_by_tool, rules: clipping, .. } = self.spec;
        let guard = &self.job.program.guard;
        let blocks = &StoredBlocks::new();
        let rules = ReplayRules { guard, user_text, tool_results, results_by_tool, clipping, blocks };
        let prepared = self.cached_or(&key, || self.prepare(index, cut, &rules))?;
        self.prepared.borrow_mut().insert(key, prepared.clone());
        Ok(prepared)
    }

    /// A message's size in the unit of the prompt's budget.
    pub fn message_size(&self, index: usize, cuts: &CallCuts, unit: Unit) -> Result<usize, Error> {
        let cut = |number| if unit == Unit::Tokens { cuts.read(number) } else { cuts.sent(number) };
        let prepared = self.prepared(index, &cut)?;
        if let Some(size) = prepared.size.get() {
            return Ok(*size);
        }
        let size =
            prepared.messages.iter().map(|message| self.job.measure(unit, message)).sum::<Result<_, _>>()?;
        Ok(*prepared.size.get_or_init(|| size))
    }

    /// The size of what `trim` sends. Counts from the newest message, and stops once the total is past `cap`.
    pub fn size(&self, trim: &Trim, unit: Unit, cap: usize) -> Result<usize, Error> {
        let mut total = 0;
        for piece in trim.pieces.iter().rev() {
            match piece {
                HistoryPiece::StandIn(message, _) => total += self.job.measure(unit, message)?,
                HistoryPiece::Messages(range) => {
                    for index in range.clone().rev() {
                        if total > cap {
                            return Ok(total);
                        }
                        total += self.message_size(index, &trim.cuts, unit)?;
                    }
                }
            }
        }
        Ok(total)
    }
}
