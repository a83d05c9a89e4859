//! Turns a history's stored parts into text: blocks that were rendered earlier, and events that are rendered now.

use super::super::AssemblyJob;
use super::super::block_reports::describe;
use super::super::context::Binding;
use super::super::expand::{BLANK_LINE, ExpandMode, Expander};
use super::super::layout::{Layout, LayoutPiece, text_of};
use super::super::origins::{DetachedOwner, DetachedText};
use super::{HistoryReplay, PreparedMessage};
use crate::runtime::conversation::{Fingerprint, StoredBlocks};
use crate::runtime::error::Error;
use crate::runtime::guard::ProvenanceNote;
use crate::runtime::message::{ContentForm, Part, PartKind};
use crate::runtime::template::validate_input;

impl HistoryReplay<'_> {
    /// Turns stored parts into text. Adjacent rendered parts are merged, since they were one text when first sent.
    pub(super) fn stored_parts(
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
                // An empty part is not sent, but its mark and the edge before it stay.
                last if text.is_empty() => {
                    follows_rendered &= last.is_some();
                    if let Some(before) = out.last_mut().filter(|before| before.cache.is_none()) {
                        before.cache = part.cache;
                    }
                }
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
        expander.context.writer.is_stored = true;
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
            match piece {
                LayoutPiece::Text(rendered, _) => {
                    prepared.counts += rendered.text.counts;
                    self.record_detached(prepared, part, rendered.text.as_str(), rendered.text.notes());
                }
                LayoutPiece::Separator(text) => self.record_detached(prepared, part, text, &[]),
                _ => {}
            }
            if let LayoutPiece::Status(instance, status, _) = piece
                && status.is_cut()
            {
                let what = describe(instance.section);
                let status = status.name();
                prepared.cut_warnings.push(format!("`{}`: the stored {what} was {status} to fit", self.name));
            }
        }
        let text = text_of(&pieces);
        self.spent.set((expander.context.steps, bytes + text.len()));
        Ok(text)
    }
}
