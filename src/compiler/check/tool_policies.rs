//! Each tool's effect, result and `chosen-by` params, as the project states them or a locked server hints.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value as Json;

use super::Checker;
use super::names::Namespace;
use super::pass::PassMode;
use super::taint::{PrivatePath, Taint};
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::syntax::settings::{CHOSEN_BY, DESCRIPTION, EFFECT, ONE_OF, SCHEMA, WHEN};
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{
    Definition, Driver, Effect, Expression, Level, Piece, SchemaWriter, Statement, Template, ToolPolicy,
    Type, from_serde_name,
};
use crate::runtime::wording::quoted;

/// The name that stands for the tools of a list that is not locked.
pub(super) const UNKNOWN_TOOLS: &str = "";

/// One tool that a prompt may offer.
#[derive(Clone, Copy)]
pub(super) struct ToolUse {
    pub at: Span,
    pub effect: Option<Effect>,
    /// Whether an enclosing declaration has `allow exfiltration`.
    pub is_allowed: bool,
}

/// A tool's `result`.
pub(super) struct StatedResult {
    pub what: String,
    pub at: Span,
    pub level: Level,
    pub private: Option<Rc<PrivatePath>>,
}

/// Whether a tool's params only inform its reviews, since its schema comes from the host, a list or `schema=`.
pub(super) fn has_foreign_schema(tool: &Element) -> bool {
    let params = || tool.all(ElementKind::ToolParam);
    let shapes_schema =
        |param: &Element| [&DESCRIPTION, &ONE_OF, &WHEN].into_iter().any(|key| param.has(key));
    (!tool.has(&DESCRIPTION) || tool.has(&SCHEMA))
        && (tool.has(&EFFECT) || params().any(|param| param.has(&CHOSEN_BY)))
        && params().next().is_some()
        && !params().any(shapes_schema)
}

/// The effect that an MCP tool's annotations claim. A read of the open world carries its arguments there.
fn hinted_effect(definition: &Json) -> Option<Effect> {
    let hint = |name| definition.get("annotations")?.get(name)?.as_bool();
    match (hint("readOnlyHint"), hint("openWorldHint")) {
        (Some(true), None | Some(false)) => Some(Effect::Reads),
        (_, Some(false)) => Some(Effect::Writes),
        (None, None) => hint("destructiveHint").map(|_| Effect::Sends),
        _ => Some(Effect::Sends),
    }
}

impl Checker<'_> {
    pub(super) fn declare_tool_policies(&mut self) {
        for tool in self.names.all(Namespace::Tool) {
            let policy = self.in_declaration(tool, |this| this.tool_policy(tool));
            if policy != ToolPolicy::default() {
                let is_defined = tool.has(&DESCRIPTION) || tool.child(ElementKind::Provider).is_some();
                let name = tool.name().as_str().to_owned();
                self.plan.flow.tools.insert(name, ToolPolicy { is_defined, ..policy });
            }
        }
    }

    fn tool_policy(&mut self, tool: &Element) -> ToolPolicy {
        let effect = tool.str(&EFFECT).and_then(from_serde_name);
        let result = tool.child(ElementKind::ToolResult).map(|result| self.trust_settings(result));
        let result = result.unwrap_or_default();
        let chosen_by = tool
            .all(ElementKind::ToolParam)
            .filter_map(|param| Some((param.name().as_str().to_owned(), self.chooser(param, effect)?)));
        ToolPolicy {
            effect,
            result_level: result.level,
            is_result_private: result.is_private,
            chosen_by: chosen_by.collect(),
            is_defined: false,
            expected: has_foreign_schema(tool).then(|| self.expected_arguments(tool)).flatten(),
        }
    }

    /// The level in a param's `chosen-by`.
    fn chooser(&mut self, param: &Element, effect: Option<Effect>) -> Option<Level> {
        let written = param.text(&CHOSEN_BY)?;
        let level = self.resolve_level(written)?;
        if level >= self.untrusted() {
            let message = format!("`chosen-by={}` would let a stranger choose", written.as_str());
            self.error_with_help(Code::InvalidValue, written.span(), message, "write `chosen-by=user`");
        }
        if let Some(ty) = self.declared_type(param).filter(|ty| !self.can_stand_in_text(ty)) {
            let message = format!("`chosen-by` cannot look for a value of type `{ty}` in text");
            let help = "put it on a string, a number, an enum or a list of those";
            self.error_with_help(Code::TypeMismatch, written.span(), message, help);
        }
        let has_effects = self.names.all(Namespace::Tool).iter().any(|tool| tool.has(&EFFECT));
        let why = match effect {
            Some(Effect::Reads) => "in a tool that `reads`, whose calls are always allowed",
            None if !has_effects => "until a tool states its `effect`, as no adapter reviews calls",
            _ => return Some(level),
        };
        self.error(Code::NoEffect, written.span(), format!("`chosen-by` does nothing {why}"));
        Some(level)
    }

    fn can_stand_in_text(&self, ty: &Type) -> bool {
        match ty {
            Type::Optional(inner) | Type::List(inner) => self.can_stand_in_text(inner),
            Type::Named(name) => matches!(self.plan.types.get(name), Some(Definition::Enum(_))),
            other => {
                matches!(other, Type::String | Type::Int | Type::Float | Type::Timestamp | Type::Duration)
            }
        }
    }

    /// A schema of the tool's params, which leaves room for the others that the tool may have.
    fn expected_arguments(&mut self, tool: &Element) -> Option<Json> {
        let typed =
            |param: &Element| Some((param.name().as_str().to_owned(), self.answer_type(param.word(1)?)?));
        let params: Vec<_> = tool.all(ElementKind::ToolParam).filter_map(typed).collect();
        let mut writer = SchemaWriter::new(&self.plan.types);
        let property = |(name, ty): (String, Type)| Some((name, writer.schema(&ty).ok()?, !ty.is_optional()));
        let mut schema = SchemaWriter::object(params.into_iter().filter_map(property).collect());
        schema.as_object_mut()?.shift_remove("additionalProperties");
        writer.finish(schema).ok()
    }

    /// Whether the tool being checked is offered by no `tools NAME`, and states a policy for a list's tool.
    pub(super) fn is_policy_only(&self, tool: &str) -> bool {
        self.pass.mode == PassMode::ReportOnly
            && self.plan.flow.tools.get(tool).is_some_and(|policy| !policy.is_defined)
    }

    pub(super) fn result_of(&self, tool: &str) -> Option<StatedResult> {
        let policy = self.plan.flow.tools.get(tool)?;
        let at = self.names.get(Namespace::Tool, tool)?.child(ElementKind::ToolResult)?.keyword.span();
        let what = format!("the result of {}", quoted(tool));
        let private = policy.is_result_private.then(|| PrivatePath::new(&what, at, None));
        Some(StatedResult { what, at, level: policy.result_level.unwrap_or(self.untrusted()), private })
    }

    /// Records that the prompt may offer a tool. The project's `effect` overrides a `hint`.
    pub(super) fn note_tool_use(&mut self, tool: &str, at: Span, hint: Option<Effect>) {
        let effect = self.plan.flow.tools.get(tool).and_then(|policy| policy.effect).or(hint);
        let is_allowed = self.pass.allowed.contains(&Code::Exfiltration);
        let known =
            self.pass.offers.uses.entry(tool.to_owned()).or_insert(ToolUse { at, effect, is_allowed });
        known.effect = known.effect.max(effect);
        known.is_allowed &= is_allowed;
    }

    /// Records the tools that a list with this `taint` may hold, and returns the effects that locks hint for them.
    pub(super) fn note_listed_tools(&mut self, taint: &Taint, at: Span) -> BTreeMap<String, Effect> {
        let locked = self.locked_hints(taint);
        let open = self.plan.flow.tools.iter().filter(|(_, policy)| !policy.is_defined);
        let guessed =
            open.map(|(name, _)| name.as_str()).chain([UNKNOWN_TOOLS]).map(|name| (name.to_owned(), None));
        let listed = locked.unwrap_or_else(|| guessed.collect());
        listed.iter().for_each(|(name, hint)| self.note_tool_use(name, at, *hint));
        listed.into_iter().filter_map(|(name, hint)| Some((name, hint?))).collect()
    }

    /// The hint of each tool, if all the text of a list comes from locked servers.
    fn locked_hints(&self, taint: &Taint) -> Option<BTreeMap<String, Option<Effect>>> {
        let mut hints = BTreeMap::<_, Option<Effect>>::new();
        taint.lowest()?;
        for origin in taint.origins() {
            let Driver::Mcp(mcp) = &self.plan.sources.get(&*origin.root)?.driver else { return None };
            for (name, definition) in mcp.locked.as_ref()? {
                let hint = hinted_effect(definition);
                // Either of two servers may supply a name that both have.
                let cautious = |other: &mut Option<Effect>| *other = other.zip(hint).map(|(a, b)| a.max(b));
                hints.entry(name.clone()).and_modify(cautious).or_insert(hint);
            }
        }
        Some(hints)
    }

    /// Sets each print's `steered_by`. A stranger's number has no taint, and must still vouch for nothing.
    pub(super) fn mark_steered_prints(&self, template: &mut Template) {
        if self.plan.flow.lowest_chooser().is_none() {
            return;
        }
        let Template { body, pieces, reads, .. } = template;
        for (_, statement) in body.iter().flat_map(Statement::walk) {
            let Statement::Print(index, value) = statement else { continue };
            let Some(Piece::Print(print)) = pieces.get_mut(*index) else { continue };
            // Taint follows text through locals and slots. Without taint, they may hold anything.
            let is_untainted = print.escape_policy.origins.is_empty();
            let has_local =
                value.walk().any(|(_, part)| matches!(part, Expression::Local(_) | Expression::Loop(..)));
            let behind_locals = reads.iter().filter(|_| is_untainted && has_local).map(String::as_str);
            let supplier = |name: &str| match self.values.get(name) {
                Some(global) => global.provider_level,
                None if is_untainted && name.starts_with('_') && !self.plan.consts.contains_key(name) => {
                    self.untrusted()
                }
                None => Level::AUTHOR,
            };
            let lowest = value.reads().chain(behind_locals).map(supplier).max();
            print.steered_by = lowest.filter(|lowest| *lowest > print.escape_policy.level);
        }
    }
}
