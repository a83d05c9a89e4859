//! The tools that a prompt offers.

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::context::Halt;
use super::expand::{Expander, Mode};
use super::outline::{DetachedOwner, DetachedText};
use super::print::guard_strings;
use super::tree::{Item, visit};
use crate::plan::{
    self, EscapePolicy, Level, Node, SchemaWriter, Section, SectionKind, TemplateId, is_tool_name,
};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::guard::{End, Note};
use crate::runtime::message::Tool;
use crate::runtime::suggest::quoted;
use crate::runtime::template::{Value, ValueExt, to_json_value};

/// The value of `tools`.
pub(super) fn names(items: &[Item<'_>]) -> Value {
    let mut names = Vec::new();
    visit(items, &mut |item| {
        if let Item::Tool(tool, _) = item {
            names.push(Value::from(tool.name.as_str()));
        }
    });
    names.into()
}

fn failure(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Render, cause)
}

/// A text that is all one expression's.
fn printed(template: TemplateId, unescaped: String, text: String) -> (String, Vec<Note>) {
    let note = Note { range: 0..text.len(), template, piece: 0, unescaped: Some(unescaped) };
    (text, vec![note])
}

/// Keeps a parameter, or its items, to those of `choices` that its type allows. Returns whether there are any.
fn narrow(schema: &mut Json, choices: &Json) -> bool {
    let within =
        ["/anyOf/0/items", "/anyOf/0", "/items", ""].into_iter().find(|at| schema.pointer(at).is_some());
    let Some(Json::Object(schema)) = within.and_then(|at| schema.pointer_mut(at)) else { return false };
    let variants = schema.get("enum").and_then(Json::as_array);
    let allowed = |choice: &&Json| variants.is_none_or(|variants| variants.contains(choice));
    let kept: IndexSet<_> = choices.as_array().into_iter().flatten().filter(allowed).collect();
    schema.insert("enum".to_owned(), kept.iter().copied().cloned().collect());
    !kept.is_empty()
}

impl<'a> Expander<'a> {
    pub(super) fn holds_tools(&self, section: &Section) -> bool {
        let holds = |id: &plan::NodeId| match self.context.job.program.node(*id) {
            Ok(Node::Tool(_) | Node::ToolsFrom(_)) => true,
            Ok(Node::Section(inner)) => self.holds_tools(inner),
            _ => false,
        };
        section.kind == SectionKind::Group && section.items.iter().any(holds)
    }

    pub(super) fn tool(&mut self, declared: &'a plan::Tool, out: &mut Vec<Item<'a>>) -> Result<(), Halt> {
        let (mut tool, mut level) = (Tool::named(&declared.name), Level::AUTHOR);
        let described = self.describe(declared, &mut tool, &mut level).map_err(|halt| match halt {
            Halt::Failed(error) => Halt::Failed(error.in_section(|| format!("tool `{}`", declared.name))),
            other => other,
        });
        if described? {
            out.push(Item::Tool(Box::new(tool), level));
        }
        Ok(())
    }

    /// Fills `tool` in, and returns whether it is on offer.
    fn describe(
        &mut self,
        declared: &'a plan::Tool,
        tool: &mut Tool,
        level: &mut Level,
    ) -> Result<bool, Halt> {
        if !self.context.is_on(declared.when)? {
            return Ok(false);
        }
        let mut params = Vec::new();
        for param in &declared.params {
            if self.context.is_on(param.when)? {
                params.push(param);
            }
        }
        let of_params = params.iter().flat_map(|param| [param.description, param.one_of]);
        self.context
            .require_all([declared.description, declared.schema].into_iter().chain(of_params).flatten())?;
        if self.mode != Mode::Render {
            return Ok(true);
        }
        let Some(description) = declared.description else {
            if let Some(supplied) = self.context.job.host_tools.iter().find(|host| host.name == declared.name)
            {
                (*tool, *level) = (supplied.clone(), Level::OPERATOR);
            }
            return Ok(true);
        };
        tool.description = Some(self.description(&declared.name, description, level)?);
        tool.schema = Some(match declared.schema {
            Some(schema) => self.data(&declared.name, schema, level)?,
            None => self.parameters(&declared.name, &params, level)?,
        });
        Ok(true)
    }

    fn description(&mut self, tool: &str, template: TemplateId, level: &mut Level) -> Result<String, Halt> {
        let mut rendered = self.context.render(template)?;
        rendered.text.trim();
        self.context.job.program.guard.neutralise(&mut rendered.text, End::Line).map_err(Error::from)?;
        self.count(rendered.text.len())?;
        *level = rendered.level.max(*level);
        self.note(tool, || (rendered.text.as_str().to_owned(), rendered.text.notes().to_vec()));
        Ok(rendered.text.into_string())
    }

    fn note(&mut self, tool: &str, written: impl FnOnce() -> (String, Vec<Note>)) {
        if self.context.job.is_detailed {
            let (text, notes) = written();
            self.block_reports.asides.push(DetachedText {
                holder: DetachedOwner::Tool(tool.to_owned()),
                text,
                notes,
            });
        }
    }

    fn parameters(
        &mut self,
        tool: &str,
        params: &[&plan::ToolParam],
        level: &mut Level,
    ) -> Result<Json, Halt> {
        let (mut writer, mut properties) =
            (SchemaWriter::new(&self.context.job.program.plan.types), Vec::new());
        for param in params {
            let mut schema = writer.schema(&param.ty).map_err(failure)?;
            if let Some(choices) = param.one_of
                && !narrow(&mut schema, &self.data(tool, choices, level)?)
            {
                let name = &param.name;
                let cause =
                    format!("the `one-of` of `{name}` leaves no value; add a `when` to it or to the tool");
                return Err(failure(cause).into());
            }
            if let (Some(description), Some(schema)) = (param.description, schema.as_object_mut()) {
                schema.insert("description".to_owned(), self.description(tool, description, level)?.into());
            }
            properties.push((param.name.clone(), schema, !param.ty.is_optional()));
        }
        Ok(writer.finish(SchemaWriter::object(properties)).map_err(failure)?)
    }

    fn data(&mut self, tool: &str, expression: TemplateId, level: &mut Level) -> Result<Json, Halt> {
        let (value, escape_policy) = self.context.evaluate_data(expression)?;
        *level = escape_policy.level.max(*level);
        Ok(self.guarded((tool, expression), &value, escape_policy)?)
    }

    fn guarded(
        &mut self,
        (tool, expression): (&str, TemplateId),
        value: &Value,
        escape_policy: &EscapePolicy,
    ) -> Result<Json, Error> {
        let mut json = to_json_value(value).map_err(failure)?;
        // Rules are for prose, and would turn a schema's own words into ones that no provider knows.
        self.guard_json(
            &mut json,
            &EscapePolicy { rules: Vec::new(), ..escape_policy.clone() },
            escape_policy,
        )?;
        let unescaped = || to_json_value(value).unwrap_or_default().to_string();
        self.note(tool, || printed(expression, unescaped(), json.to_string()));
        Ok(json)
    }

    fn guard_json(&mut self, json: &mut Json, own: &EscapePolicy, prose: &EscapePolicy) -> Result<(), Error> {
        let program = self.context.job.program;
        match json {
            Json::String(text) => {
                self.count(text.len())?;
                guard_strings(&program.guard, vec![(own, text)])?;
            }
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.guard_json(item, own, prose))?,
            Json::Object(entries) => {
                for (mut key, mut item) in std::mem::take(entries) {
                    let is_prose = item.is_string() && ["description", "title"].contains(&key.as_str());
                    self.guard_json(&mut item, if is_prose { prose } else { own }, prose)?;
                    guard_strings(&program.guard, vec![(own, &mut key)])?;
                    entries.insert(key, item);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn tools_from(&mut self, from: TemplateId, out: &mut Vec<Item<'a>>) -> Result<(), Halt> {
        let (list, escape_policy) = self.context.evaluate_data(from)?;
        for record in list.items().iter() {
            let text = |field| record.field(field).as_str().unwrap_or_default().to_owned();
            let (mut tool, mut description) = (Tool::named(&text("name")), text("description"));
            if !is_tool_name(&tool.name) {
                let rule = "use up to 64 ASCII letters, digits, `_` and `-`, starting with a letter";
                return Err(Error::new(
                    ErrorKind::Data,
                    format!("{} cannot name a tool: {rule}", quoted(&tool.name)),
                )
                .into());
            }
            self.count(description.len())?;
            guard_strings(&self.context.job.program.guard, vec![(escape_policy, &mut description)])?;
            self.note(&tool.name, || printed(from, text("description"), description.clone()));
            tool.description = Some(description);
            tool.schema = Some(self.guarded((&tool.name, from), &record.field("schema"), escape_policy)?)
                .filter(|schema| !schema.is_null());
            out.push(Item::Tool(Box::new(tool), escape_policy.level));
        }
        Ok(())
    }
}
