//! A prompt with its conditions decided and its blocks rendered, before they are joined.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value as Json;

use super::history::HistoryReplay;
use super::print::RenderedText;
use crate::plan::{Level, NodeId, Section};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::conversation::FrozenBlock;
use crate::runtime::guard::longest_backtick_run;
use crate::runtime::message::{Media, Tool};
use crate::runtime::review::VouchingText;

pub(super) enum TreeItem<'a> {
    Section(SectionInstance<'a>),
    Mark(u64),
    Media(Box<Media>, Level),
    Tool(Box<Tool>, Level),
    History(Box<HistoryReplay<'a>>),
}

/// One repetition of a block, a group or a message.
pub(super) struct SectionInstance<'a> {
    pub node: NodeId,
    pub section: &'a Section,
    /// The instance's number in prompt order, by which the budget cuts it.
    pub id: usize,
    /// The rendered templates, or `None` until they are rendered.
    pub texts: Option<Arc<RenderedSection>>,
    pub items: Vec<TreeItem<'a>>,
    /// The frame around `items`. A body's frame is part of each form instead.
    pub frame: Option<Box<RenderedFrame<'a>>>,
    pub separator: &'a str,
    /// Whether the size limit leaves nothing of the items. Computed only where an `otherwise` depends on it.
    pub is_oversized: bool,
    /// The frozen text from an earlier request, which is then the only form.
    pub frozen: Option<&'a FrozenBlock>,
}

/// The output of an instance's own templates.
#[derive(Default)]
pub(super) struct RenderedSection {
    /// The forms that fit the size limit, fullest first. In a section with no body, they can replace its items.
    pub forms: Vec<SectionForm>,
    pub receipts: Vec<Json>,
    /// Whether a `shorter` form is empty, and so fits any size.
    pub may_vanish: bool,
    /// Whether the section had no content, as opposed to no room for it.
    pub is_empty: bool,
    pub vouching: Option<Arc<VouchingText>>,
}

impl RenderedSection {
    pub fn bytes(&self) -> usize {
        let forms: usize = self.forms.iter().map(|form| form.rendered.text.len()).sum();
        // The vouching text is not clipped, so it may be the larger.
        forms.max(self.vouching.as_ref().map_or(0, |text| text.len()))
    }
}

/// One version of a section's text, framed and guarded: its body, a `shorter` form, or a clipped form.
pub(super) struct SectionForm {
    pub rendered: RenderedText,
    pub status: BlockStatus,
}

/// A section's frame, with its templates rendered.
pub(super) enum RenderedFrame<'a> {
    Around(RenderedText, RenderedText),
    Fence(&'a str),
}

impl RenderedFrame<'_> {
    /// The opening and closing text for a body that is made of the given texts.
    pub fn around<'t>(&self, body: impl IntoIterator<Item = &'t str>) -> [Cow<'_, RenderedText>; 2] {
        let fixed = |text: &str| Cow::Owned(RenderedText::trusted(text));
        match self {
            RenderedFrame::Around(open, close) => [open, close].map(Cow::Borrowed),
            RenderedFrame::Fence(language) => {
                let fence = "`".repeat(longest_backtick_run(body).max(2) + 1);
                [fixed(&format!("{fence}{language}\n")), fixed(&format!("\n{fence}"))]
            }
        }
    }
}

impl<'a> TreeItem<'a> {
    pub fn as_history(&self) -> Option<&HistoryReplay<'a>> {
        if let TreeItem::History(replay) = self { Some(replay) } else { None }
    }

    /// Whether the item adds anything to the request.
    pub fn has_content(&self) -> bool {
        match self {
            TreeItem::Section(instance) if instance.is_oversized => false,
            TreeItem::Section(instance) if instance.has_body() && !instance.is_empty() => {
                !instance.forms().is_empty()
            }
            TreeItem::Section(instance) => instance.items.iter().any(TreeItem::has_content),
            TreeItem::Mark(_) => false,
            TreeItem::Media(..) | TreeItem::Tool(..) => true,
            TreeItem::History(replay) => !replay.is_empty(),
        }
    }
}

impl<'a> SectionInstance<'a> {
    /// An instance with no content yet.
    pub fn new((node, section): (NodeId, &'a Section), id: usize, separator: &'a str) -> Self {
        SectionInstance {
            node,
            section,
            id,
            items: Vec::new(),
            frame: None,
            separator,
            is_oversized: false,
            texts: None,
            frozen: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.as_ref().is_none_or(|texts| texts.is_empty)
    }

    pub fn forms(&self) -> &[SectionForm] {
        self.texts.as_ref().map_or(&[], |texts| &texts.forms)
    }

    pub fn receipts(&self) -> &[Json] {
        self.texts.as_ref().map_or(&[], |texts| &texts.receipts)
    }

    pub fn may_vanish(&self) -> bool {
        self.texts.as_ref().is_some_and(|texts| texts.may_vanish)
    }

    pub fn has_body(&self) -> bool {
        self.section.body.is_some() || self.frozen.is_some()
    }

    /// The number of times that the budget can cut the instance. The last cut drops it.
    pub fn max_cuts(&self) -> usize {
        self.forms().len() + usize::from(!self.has_body())
    }
}

/// Visits every item, in the order of the prompt.
pub(super) fn visit<'t, 'a>(items: &'t [TreeItem<'a>], each: &mut impl FnMut(&'t TreeItem<'a>)) {
    for item in items {
        each(item);
        if let TreeItem::Section(instance) = item {
            visit(&instance.items, each);
        }
    }
}
