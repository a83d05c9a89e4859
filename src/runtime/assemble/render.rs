//! Renders the templates of one instance: its body, its shorter forms, its frame and its receipt.

use std::sync::Arc;

use super::context::{Halt, Reads};
use super::expand::Expander;
use super::fit::Finisher;
use super::print::Rendered;
use super::reuse::{Place, Render};
use super::tree::{Edges, Instance, Item, Texts};
use crate::plan::{Frame, Section, TemplateId};
use crate::runtime::block_status::BlockStatus;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::End;
use crate::runtime::template::{Value, ValueExt, to_json_value};

impl<'a> Expander<'a> {
    /// A body depends on nothing but the `values` that it reads, so it is rendered again only when they change.
    pub fn texts(
        &mut self,
        instance: &mut Instance<'a>,
        values: Reads,
        end: End,
    ) -> Result<Arc<Texts>, Halt> {
        if instance.section.body.is_none() || self.context.job.is_detailed {
            return self.render(instance, end).map(Arc::new);
        }
        let (place, before) = (Place(instance.node, self.repetition), self.context.steps);
        if let Some(Render { texts, steps }) = self.renders.get(place, &values, end) {
            self.context.charge(steps)?;
            return Ok(texts);
        }
        let texts = Arc::new(self.render(instance, end)?);
        self.renders.put(
            place,
            values,
            end,
            Render { texts: texts.clone(), steps: self.context.steps - before },
        );
        Ok(texts)
    }

    /// Nothing else of an empty section is evaluated, so its header may rely on there being an item.
    fn render(&mut self, instance: &mut Instance<'a>, end: End) -> Result<Texts, Halt> {
        let section = instance.section;
        let body = section.body.map(|body| self.body(section, body)).transpose()?;
        if body.as_ref().map_or(!instance.items.iter().any(Item::leaves_trace), |body| body.text.is_empty()) {
            return Ok(Texts { is_empty: true, ..Texts::default() });
        }
        let edges = match &section.frame {
            Some(Frame::Around { open, close }) => {
                Edges::Around(self.context.render(*open)?, self.context.render(*close)?)
            }
            Some(Frame::Fence(language)) => Edges::Fence(language),
            None => Edges::None,
        };
        let first = if body.is_some() { BlockStatus::Shown } else { BlockStatus::Shortened };
        let mut bodies: Vec<_> = body.into_iter().collect();
        for shorter in &section.shorter {
            bodies.push(self.body(section, *shorter)?);
        }
        let may_vanish = bodies.iter().any(|body| body.text.is_empty());
        let forms = Finisher { job: self.context.job, section, edges: &edges, end }.forms(bodies, first)?;
        if section.body.is_none() && section.frame.is_some() {
            instance.edges = Some(Box::new(edges));
        }
        let listed = section.receipt.map(|receipt| self.context.evaluate(receipt)).transpose()?;
        let receipts = listed.iter().flat_map(|list| list.items().into_owned());
        let receipts = receipts.map(|item| self.receipt(&item)).collect::<Result<_, _>>()?;
        Ok(Texts { forms, receipts, may_vanish, is_empty: false })
    }

    /// Each byte is a step, since a receipt is a copy and is no part of the prompt's text.
    fn receipt(&mut self, item: &Value) -> Result<serde_json::Value, Error> {
        let json = to_json_value(item).map_err(|cause| Error::new(ErrorKind::Render, cause))?;
        self.context.charge(json.to_string().len() as u64)?;
        Ok(json)
    }

    fn body(&mut self, section: &Section, template: TemplateId) -> Result<Rendered, Halt> {
        let mut body = self.context.render(template)?;
        if !section.untrimmed {
            body.text.trim();
        }
        Ok(body)
    }
}
