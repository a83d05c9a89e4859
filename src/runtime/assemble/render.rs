//! Renders the templates of one instance: its body, its shorter forms, its frame and its receipt.

use std::sync::Arc;

use super::context::{EvalStop, ReadValues};
use super::expand::Expander;
use super::fit_body::BodyFitter;
use super::render_cache::RenderKey;
use super::tree::{RenderedFrame, RenderedSection, SectionInstance, TreeItem};
use crate::plan::Frame;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::Error;
use crate::runtime::guard::TextEnd;
use crate::runtime::template::{Value, ValueExt, to_json_value};

impl<'a> Expander<'a> {
    /// Renders an instance, or reuses the cached result. A body depends only on the `values` that it reads.
    pub fn render_cached(
        &mut self,
        instance: &mut SectionInstance<'a>,
        values: ReadValues,
        end: TextEnd,
    ) -> Result<Arc<RenderedSection>, EvalStop> {
        if instance.section.body.is_none() || self.context.job.is_detailed {
            return self.render(instance, end).map(Arc::new);
        }
        let key = RenderKey(instance.node, self.repetition, self.context.writer.is_stored);
        if let Some(cached) = self.renders.get(key, &values, end) {
            self.context.charge(cached.steps)?;
            return Ok(cached.texts.clone());
        }
        let steps_before = self.context.steps;
        let texts = Arc::new(self.render(instance, end)?);
        self.renders.put(key, values, end, texts.clone(), self.context.steps - steps_before);
        Ok(texts)
    }

    /// Renders an instance. An empty section's frame is not evaluated, so a header may rely on a first item.
    fn render(
        &mut self,
        instance: &mut SectionInstance<'a>,
        end: TextEnd,
    ) -> Result<RenderedSection, EvalStop> {
        let section = instance.section;
        self.context.writer.vouching =
            self.context.job.program.review_rules.lowest_chooser.map(|_| Default::default());
        let body = section.body.map(|body| self.context.render_body(body, !section.untrimmed)).transpose()?;
        let has_no_items = !instance.items.iter().any(TreeItem::has_content);
        if body.as_ref().map_or(has_no_items, |body| body.text.is_empty()) {
            return Ok(RenderedSection { is_empty: true, ..RenderedSection::default() });
        }
        let frame = match &section.frame {
            Some(Frame::Around { open, close }) => {
                Some(RenderedFrame::Around(self.context.render(*open)?, self.context.render(*close)?))
            }
            Some(Frame::Fence(language)) => Some(RenderedFrame::Fence(language)),
            None => None,
        };
        let first = if body.is_some() { BlockStatus::Shown } else { BlockStatus::Shortened };
        let mut bodies: Vec<_> = body.into_iter().collect();
        for shorter in &section.shorter {
            bodies.push(self.context.render_body(*shorter, !section.untrimmed)?);
        }
        let may_vanish = bodies.iter().any(|body| body.text.is_empty());
        let fitter = BodyFitter { job: self.context.job, section, frame: frame.as_ref(), end };
        let forms = fitter.forms(bodies, first)?;
        if section.body.is_none() {
            instance.frame = frame.map(Box::new);
        }
        let listed = section.receipt.map(|receipt| self.context.evaluate(receipt)).transpose()?;
        let receipts = listed.iter().flat_map(|list| list.items().into_owned());
        let receipts = receipts.map(|item| self.receipt(&item)).collect::<Result<_, _>>()?;
        let vouching = self.context.writer.vouching.take().map(Arc::new);
        Ok(RenderedSection { forms, receipts, may_vanish, is_empty: false, vouching })
    }

    /// Converts a receipt to JSON, at a step per byte, since the limit on text does not cover receipts.
    fn receipt(&mut self, item: &Value) -> Result<serde_json::Value, Error> {
        let json = to_json_value(item).map_err(Error::render)?;
        self.context.charge(json.to_string().len() as u64)?;
        Ok(json)
    }
}
