//! Compact storage for a history. Most messages are plain (a role and a string), and a budget drops most of a long
//! history, so a plain message becomes a [`Message`] only on demand.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::{ContentForm, Message, NativeDetails, Part, Role};
use crate::plan::Api;

#[derive(Debug, Default)]
pub(crate) struct MessageList {
    entries: Vec<ListedMessage>,
    plain_text: String,
    /// The messages that are not plain, in order.
    pub rich: Vec<RichMessage>,
}

#[derive(Clone, Debug)]
pub(crate) struct RichMessage {
    pub message: Arc<Message>,
    /// `None` unless a later request may be given the same message from a cache.
    pub identity: Option<MessageIdentity>,
}

/// Messages with one identity are equal, so it can stand for their content in the key of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MessageIdentity {
    /// The number of the decoding that made the message.
    pub serial: u64,
    /// The API that the message has since taken from the rest of its history.
    pub inferred_api: Option<Api>,
    /// An estimate of the message's size in memory.
    pub bytes: usize,
}

#[derive(Debug)]
enum ListedMessage {
    /// A range of `plain_text`.
    Plain(Role, Range<usize>),
    /// An index into `rich`.
    Rich(usize),
}

impl MessageList {
    pub const EMPTY: &MessageList =
        &MessageList { entries: Vec::new(), plain_text: String::new(), rich: Vec::new() };

    pub fn with_capacity(messages: usize, bytes: usize) -> MessageList {
        let entries = Vec::with_capacity(messages);
        MessageList { entries, plain_text: String::with_capacity(bytes), rich: Vec::new() }
    }

    /// `role` is the user or the assistant.
    pub fn push_plain(&mut self, role: Role, text: &str) {
        let start = self.plain_text.len();
        self.plain_text.push_str(text);
        self.entries.push(ListedMessage::Plain(role, start..self.plain_text.len()));
    }

    pub fn push(&mut self, message: RichMessage) {
        self.entries.push(ListedMessage::Rich(self.rich.len()));
        self.rich.push(message);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> Option<Cow<'_, Message>> {
        match self.entries.get(index)? {
            ListedMessage::Rich(position) => {
                self.rich.get(*position).map(|rich| Cow::Borrowed(&*rich.message))
            }
            ListedMessage::Plain(role, range) => Some(Cow::Owned(Message {
                role: *role,
                content: vec![Part::text(self.plain_text.get(range.clone())?.to_owned())],
                native: NativeDetails { form: ContentForm::String, ..NativeDetails::default() },
            })),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Message>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    /// The text of a message that is only a role and a string.
    pub fn plain_text(&self, index: usize) -> Option<&str> {
        match self.entries.get(index)? {
            ListedMessage::Plain(_, range) => self.plain_text.get(range.clone()),
            ListedMessage::Rich(_) => None,
        }
    }

    pub fn identity(&self, index: usize) -> Option<MessageIdentity> {
        match self.entries.get(index)? {
            ListedMessage::Plain(..) => None,
            ListedMessage::Rich(position) => self.rich.get(*position)?.identity,
        }
    }

    /// A message, left empty if it is plain: enough to find turns, calls and stored blocks without allocating.
    pub fn skeleton(&self, index: usize) -> Option<&Message> {
        static EMPTY_MESSAGES: LazyLock<[Message; 2]> =
            LazyLock::new(|| [Role::User, Role::Assistant].map(|role| Message::new(role, Vec::new())));
        let [user, assistant] = &*EMPTY_MESSAGES;
        match self.entries.get(index)? {
            ListedMessage::Plain(Role::User, _) => Some(user),
            ListedMessage::Plain(..) => Some(assistant),
            ListedMessage::Rich(position) => self.rich.get(*position).map(|rich| &*rich.message),
        }
    }

    pub fn skeletons(&self) -> impl DoubleEndedIterator<Item = &Message> {
        (0..self.len()).filter_map(|index| self.skeleton(index))
    }

    /// A part of a message that is not plain.
    pub fn part(&self, (message, part): (usize, usize)) -> Option<&Part> {
        self.skeleton(message)?.content.get(part)
    }
}
