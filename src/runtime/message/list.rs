//! Compact storage for a history. Most messages are plain (a role and a string), and a budget drops most of a long
//! history, so a plain message becomes a [`Message`] only on demand.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use super::{ContentForm, Message, NativeDetails, Part, Role};

#[derive(Debug, Default)]
pub(crate) struct MessageList {
    entries: Vec<ListedMessage>,
    plain_text: String,
    /// The messages that are not plain, in order.
    pub rich: Vec<Message>,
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

    pub fn push(&mut self, message: Message) {
        self.entries.push(ListedMessage::Rich(self.rich.len()));
        self.rich.push(message);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> Option<Cow<'_, Message>> {
        match self.entries.get(index)? {
            ListedMessage::Rich(position) => self.rich.get(*position).map(Cow::Borrowed),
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

    /// A message, left empty if it is plain: enough to find turns, calls and stored blocks without allocating.
    pub fn skeleton(&self, index: usize) -> Option<&Message> {
        static EMPTY_MESSAGES: LazyLock<[Message; 2]> =
            LazyLock::new(|| [Role::User, Role::Assistant].map(|role| Message::new(role, Vec::new())));
        let [user, assistant] = &*EMPTY_MESSAGES;
        match self.entries.get(index)? {
            ListedMessage::Plain(Role::User, _) => Some(user),
            ListedMessage::Plain(..) => Some(assistant),
            ListedMessage::Rich(position) => self.rich.get(*position),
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
