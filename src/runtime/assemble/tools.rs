//! The tools that a prompt offers.

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::context::EvalStop;
use super::expand::{ExpandMode, Expander};
use super::origins::{DetachedOwner, DetachedText};
use super::schema_guard::SchemaGuard;
use super::tree::{TreeItem, visit};
use crate::plan::{self, EscapePolicy, Level, Node, SchemaWriter, Section, SectionKind, TemplateId};
use crate::runtime::edits::{Edit, EditKind};
use crate::runtime::error::Error;
use crate::runtime::guard::{ProvenanceNote, TextEnd};
use crate::runtime::message::{Tool, ToolOrigin};
use crate::runtime::template::{Value, to_json_value};

/// The names of the tools on offer, as the value of the template variable `tools`.
pub(super) fn names(items: &[TreeItem<'_>]) -> Value {
    let mut names = Vec::new();
    visit(items, &mut |item| {
        if let TreeItem::Tool(tool, _) = item {
            names.push(Value::from(tool.name.as_str()));
        }
    });
    names.into()
}

/// Pairs `text` with a note that attributes all of it to one expression.
pub(super) fn with_note(
    template: TemplateId,
    unescaped: String,
    text: String,
) -> (String, Vec<ProvenanceNote>) {
    let note = ProvenanceNote { range: 0..text.len(), template, piece: 0, unescaped: Some(unescaped) };
    (text, vec![note])
}

/// Narrows a parameter, or its items, to the `choices` that its type allows. Returns whether any is left.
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
    pub(super) fn contains_tools(&self, section: &Section) -> bool {
        let holds = |id: &plan::NodeId| match self.context.job.program.node(*id) {
            Ok(Node::Tool(_) | Node::ToolsFrom(_)) => true,
            Ok(Node::Section(inner)) => self.contains_tools(inner),
            _ => false,
        };
        section.kind == SectionKind::Group && section.items.iter().any(holds)
    }

    pub(super) fn tool(
        &mut self,
        declared: &'a plan::Tool,
        out: &mut Vec<TreeItem<'a>>,
    ) -> Result<(), EvalStop> {
        out.extend(self.offered_tool(declared).map_err(|stop| match stop {
            EvalStop::Failed(error) => {
                EvalStop::Failed(error.in_section(|| format!("tool `{}`", declared.name)))
            }
            other => other,
        })?);
        Ok(())
    }

    /// Renders a declared tool, or returns `None` if its `when` is false.
    fn offered_tool(&mut self, declared: &'a plan::Tool) -> Result<Option<TreeItem<'a>>, EvalStop> {
        if !self.context.is_on(declared.when)? {
            return Ok(None);
        }
        let mut params = Vec::new();
        for param in &declared.params {
            if self.context.is_on(param.when)? {
                params.push(param);
            }
        }
        let of_params = params.iter().flat_map(|param| [param.description, param.one_of]);
        let templates = [declared.description, declared.schema].into_iter().chain(of_params);
        self.context.require_all(templates.flatten())?;
        let name = &declared.name;
        let mut tool = Tool::named(name);
        let mut level = Level::AUTHOR;
        let job = self.context.job;
        let host_tools = job.framework.map_or(job.host_tools, |framework| &framework.step.tools);
        let supplied = host_tools.iter().find(|host| host.name == *name);
        if self.mode != ExpandMode::Render {
            // The other modes need only the name.
        } else if let Some(description) = declared.description {
            tool.description = Some(self.description(name, description, &mut level)?);
            tool.schema = Some(match declared.schema {
                Some(schema) => {
                    tool.origin = ToolOrigin::Schema;
                    self.schema(name, schema, &mut level)?
                }
                // Without its own schema, the framework's function would be called with no arguments.
                None if job.framework.is_some()
                    && declared.params.is_empty()
                    && let Some(schema) = supplied.and_then(|own| own.schema.as_ref()) =>
                {
                    (tool.origin, tool.strict) = (ToolOrigin::Schema, supplied.and_then(|own| own.strict));
                    schema.clone()
                }
                None => self.parameters(name, &params, &mut level)?,
            });
        } else if let Some(supplied) = supplied {
            tool = Tool { origin: ToolOrigin::Schema, ..supplied.clone() };
            level = Level::OPERATOR;
        }
        tool.apply(declared.options);
        tool.provider.extend(declared.provider.clone());
        Ok(Some(TreeItem::Tool(Box::new(tool), level)))
    }

    fn description(
        &mut self,
        tool: &str,
        template: TemplateId,
        level: &mut Level,
    ) -> Result<String, EvalStop> {
        let mut rendered = self.context.render_body(template, true)?;
        self.context.job.program.guard.neutralise(&mut rendered.text, TextEnd::Line).map_err(Error::from)?;
        self.count_bytes(rendered.text.len())?;
        *level = rendered.level.max(*level);
        self.report(tool, Edit::of_guard(rendered.text.counts));
        self.record_detached(tool, || (rendered.text.as_str().to_owned(), rendered.text.notes().to_vec()));
        Ok(rendered.text.into_string())
    }

    pub(super) fn record_detached(
        &mut self,
        tool: &str,
        written: impl FnOnce() -> (String, Vec<ProvenanceNote>),
    ) {
        if self.context.job.is_detailed {
            let (text, notes) = written();
            let owner = DetachedOwner::Tool(tool.to_owned());
            self.block_reports.detached.push(DetachedText { owner, text, notes });
        }
    }

    fn parameters(
        &mut self,
        tool: &str,
        params: &[&plan::ToolParam],
        level: &mut Level,
    ) -> Result<Json, EvalStop> {
        let mut writer = SchemaWriter::new(&self.context.job.program.plan.types);
        let mut properties = Vec::new();
        for param in params {
            let mut schema = writer.schema(&param.ty).map_err(Error::render)?;
            if let Some(choices) = param.one_of
                && !narrow(&mut schema, &self.choices(tool, choices, level)?)
            {
                let name = &param.name;
                let cause =
                    format!("the `one-of` of `{name}` leaves no value; add a `when` to it or to the tool");
                return Err(Error::render(cause).into());
            }
            if let (Some(description), Some(schema)) = (param.description, schema.as_object_mut()) {
                schema.insert("description".to_owned(), self.description(tool, description, level)?.into());
            }
            properties.push((param.name.clone(), schema, !param.ty.is_optional()));
        }
        Ok(writer.finish(SchemaWriter::object(properties)).map_err(Error::render)?)
    }

    /// The schema that an expression gives.
    fn schema(&mut self, tool: &str, expression: TemplateId, level: &mut Level) -> Result<Json, EvalStop> {
        let (value, escape_policy) = self.context.evaluate_data(expression)?;
        *level = escape_policy.level.max(*level);
        let schema = self.guarded_schema((tool, expression), &value, escape_policy)?;
        Ok(schema.ok_or_else(|| {
            Error::render("a name or a value in its schema holds a chat token, a reserved tag or hidden text")
        })?)
    }

    /// The values that a `one-of` gives, less those that can be neither sent nor altered.
    fn choices(&mut self, tool: &str, expression: TemplateId, level: &mut Level) -> Result<Json, EvalStop> {
        let (value, escape_policy) = self.context.evaluate_data(expression)?;
        *level = escape_policy.level.max(*level);
        let mut json = to_json_value(&value).map_err(Error::render)?;
        self.count_bytes(json.to_string().len())?;
        if let Json::Array(choices) = &mut json {
            let given = choices.len();
            choices.retain(|choice| !SchemaGuard::new(self.context.job, escape_policy).must_refuse(choice));
            if let count @ 1.. = given - choices.len() {
                const WHY: &str =
                    "a `one-of` value is left out, as it holds a chat token, a reserved tag or hidden text";
                self.report(tool, [Edit { count, ..Edit::new(EditKind::Dropped, Some(WHY)) }]);
            }
        }
        if Some(escape_policy.level) <= self.context.job.program.review_rules.lowest_chooser {
            for choice in json.as_array().into_iter().flatten().filter_map(Json::as_str) {
                self.choices.push(choice, escape_policy.level);
                self.choices.push_gap();
            }
        }
        self.record_detached(tool, || with_note(expression, json.to_string(), json.to_string()));
        Ok(json)
    }

    /// A schema with its prose guarded, or `None` if it cannot be sent.
    pub(super) fn guarded_schema(
        &mut self,
        (tool, expression): (&str, TemplateId),
        value: &Value,
        escape_policy: &EscapePolicy,
    ) -> Result<Option<Json>, Error> {
        let mut json = to_json_value(value).map_err(Error::render)?;
        let unescaped = json.to_string();
        self.count_bytes(unescaped.len())?;
        let Some(counts) = SchemaGuard::new(self.context.job, escape_policy).guard(&mut json)? else {
            return Ok(None);
        };
        self.report(tool, Edit::of_guard(counts));
        self.record_detached(tool, || with_note(expression, unescaped, json.to_string()));
        Ok(Some(json))
    }

    pub(super) fn report(&mut self, tool: &str, edits: impl IntoIterator<Item = Edit>) {
        self.block_reports
            .edits
            .extend(edits.into_iter().map(|edit| Edit { tool: Some(tool.to_owned()), ..edit }));
    }
}
