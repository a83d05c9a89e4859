//! A prompt with its conditions decided and its blocks rendered, before they are joined.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value as Json;

use super::history::Replay;
use super::print::Rendered;
use crate::plan::{Level, NodeId, Section};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::FrozenBlock;
use crate::runtime::guard::{TaintedText, most_backticks};
use crate::runtime::message::{Media, Tool};

pub(super) enum Item<'a> {
    Section(Instance<'a>),
    Mark(u64),
    Media(Box<Media>, Level),
    Tool(Box<Tool>, Level),
    History(Box<Replay<'a>>),
}

/// One repetition of a block, a group or a message.
pub(super) struct Instance<'a> {
    pub node: NodeId,
    pub section: &'a Section,
    /// Its number in the prompt, by which the budget cuts it.
    pub id: usize,
    /// None until it is rendered.
    pub texts: Option<Arc<Texts>>,
    pub items: Vec<Item<'a>>,
    /// The frame for its items. A body's is in its forms.
    pub edges: Option<Box<Edges<'a>>>,
    pub separator: &'a str,
    /// Whether its own size leaves nothing of its items. Known only where an `otherwise` depends on it.
    pub is_oversized: bool,
    /// The text of an earlier request, which is then its only form.
    pub held: Option<&'a FrozenBlock>,
}

/// What an instance's own templates render to.
#[derive(Default)]
pub(super) struct Texts {
    /// Framed and guarded, from the fullest that fits its size to the shortest. Without a body, these stand in
    /// for its items.
    pub forms: Vec<Form>,
    pub receipts: Vec<Json>,
    /// Whether a `shorter` form is empty, and so fits any size.
    pub may_vanish: bool,
    /// Whether it had nothing to say, rather than no room to say it in.
    pub is_empty: bool,
}

impl Texts {
    pub fn bytes(&self) -> usize {
        self.forms.iter().map(|form| form.rendered.text.len()).sum()
    }
}

pub(super) struct Form {
    pub rendered: Rendered,
    pub status: BlockStatus,
}

/// A frame with its values in.
pub(super) enum Edges<'a> {
    None,
    Around(Rendered, Rendered),
    Fence(&'a str),
}

impl Edges<'_> {
    /// What goes before and after a body that is made of these texts.
    pub fn around<'t>(&self, body: impl IntoIterator<Item = &'t str>) -> Option<[Cow<'_, Rendered>; 2]> {
        let fixed = |text: &str| {
            let mut marked = TaintedText::default();
            marked.push_trusted(text);
            Cow::Owned(Rendered { text: marked, level: Level::AUTHOR })
        };
        match self {
            Edges::None => None,
            Edges::Around(open, close) => Some([open, close].map(Cow::Borrowed)),
            Edges::Fence(language) => {
                let fence = "`".repeat(most_backticks(body).max(2) + 1);
                Some([fixed(&format!("{fence}{language}\n")), fixed(&format!("\n{fence}"))])
            }
        }
    }
}

impl Item<'_> {
    /// Whether it adds anything to the request.
    pub fn leaves_trace(&self) -> bool {
        match self {
            Item::Section(instance) if instance.is_oversized => false,
            Item::Section(instance) if instance.has_body() && !instance.is_empty() => {
                !instance.forms().is_empty()
            }
            Item::Section(instance) => instance.items.iter().any(Item::leaves_trace),
            Item::Mark(_) => false,
            Item::Media(..) | Item::Tool(..) => true,
            Item::History(replay) => !replay.is_empty(),
        }
    }
}

impl<'a> Instance<'a> {
    /// One that has nothing to say yet.
    pub fn new((node, section): (NodeId, &'a Section), id: usize, separator: &'a str) -> Self {
        Instance {
            node,
            section,
            id,
            items: Vec::new(),
            edges: None,
            separator,
            is_oversized: false,
            texts: None,
            held: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.as_ref().is_none_or(|texts| texts.is_empty)
    }

    pub fn forms(&self) -> &[Form] {
        self.texts.as_ref().map_or(&[], |texts| &texts.forms)
    }

    pub fn receipts(&self) -> &[Json] {
        self.texts.as_ref().map_or(&[], |texts| &texts.receipts)
    }

    pub fn may_vanish(&self) -> bool {
        self.texts.as_ref().is_some_and(|texts| texts.may_vanish)
    }

    pub fn has_body(&self) -> bool {
        self.section.body.is_some() || self.held.is_some()
    }

    /// How many times the budget can cut it, the last time to nothing.
    pub fn cuts(&self) -> usize {
        self.forms().len() + usize::from(!self.has_body())
    }
}

/// Visits every item, in the order of the prompt.
pub(super) fn visit<'t, 'a>(items: &'t [Item<'a>], each: &mut impl FnMut(&'t Item<'a>)) {
    for item in items {
        each(item);
        if let Item::Section(instance) = item {
            visit(&instance.items, each);
        }
    }
}
