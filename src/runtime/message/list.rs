//! The messages of a history. Most are a role and a string, and a budget drops most of a long one, so those take
//! the form of a [`Message`] only when they are asked for.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use super::{Form, Message, Native, Part, Role};

#[derive(Debug, Default)]
pub(crate) struct MessageList {
    entries: Vec<Entry>,
    /// Of all the plain messages.
    text: String,
    /// The others, in order.
    pub rich: Vec<Message>,
}

#[derive(Debug)]
enum Entry {
    Plain(Role, Range<usize>),
    Rich(usize),
}

impl MessageList {
    pub const EMPTY: &MessageList =
        &MessageList { entries: Vec::new(), text: String::new(), rich: Vec::new() };

    pub fn with_capacity(messages: usize, bytes: usize) -> MessageList {
        MessageList {
            entries: Vec::with_capacity(messages),
            text: String::with_capacity(bytes),
            rich: Vec::new(),
        }
    }

    /// `role` is the user or the assistant.
    pub fn push_plain(&mut self, role: Role, text: &str) {
        let start = self.text.len();
        self.text.push_str(text);
        self.entries.push(Entry::Plain(role, start..self.text.len()));
    }

    pub fn push(&mut self, message: Message) {
        self.entries.push(Entry::Rich(self.rich.len()));
        self.rich.push(message);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> Option<Cow<'_, Message>> {
        match self.entries.get(index)? {
            Entry::Rich(at) => self.rich.get(*at).map(Cow::Borrowed),
            Entry::Plain(role, range) => Some(Cow::Owned(Message {
                role: *role,
                content: vec![Part::text(self.text.get(range.clone())?.to_owned())],
                native: Native { form: Form::String, ..Native::default() },
            })),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Message>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    /// Each message, but a plain one without its text: enough to find turns, calls and stored blocks.
    pub fn outlines(&self) -> impl DoubleEndedIterator<Item = &Message> {
        static BARE: LazyLock<[Message; 2]> =
            LazyLock::new(|| [Role::User, Role::Assistant].map(|role| Message::new(role, Vec::new())));
        let [user, assistant] = &*BARE;
        self.entries.iter().filter_map(move |entry| match entry {
            Entry::Plain(Role::User, _) => Some(user),
            Entry::Plain(..) => Some(assistant),
            Entry::Rich(at) => self.rich.get(*at),
        })
    }
}
