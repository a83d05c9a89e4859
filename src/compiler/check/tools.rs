//! Tool definitions, the tools that a prompt offers, and retired tool names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Checker;
use super::kdl_values::KdlValue;
use super::names::Namespace;
use super::scope::{FactKind, NarrowingFact, Scope};
use super::sections::UseSite;
use super::taint::Taint;
use super::tool_policies::{ToolUse, has_foreign_schema};
use super::trust::TrustContext;
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{DEFER, DESCRIPTION, FROM, ONE_OF, SCHEMA, STRICT, WHEN};
use crate::compiler::syntax::{Element, ElementKind, Scalar, Text};
use crate::plan::{
    Driver, Expression, Node, NodeId, ProviderFields, Source, TOOLS, TemplateId, Tool, ToolChoice,
    ToolOptions, ToolParam, ToolsFrom, Type, from_serde_name, is_tool_name,
};
use crate::runtime::message::SCHEMA_KEYS;
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

#[derive(Default)]
pub(super) struct OfferedTools {
    named: BTreeMap<String, ToolOffer>,
    /// The tools in the lock files of servers whose whole list is always offered.
    locked: BTreeSet<String>,
    pub has_some_from_data: bool,
    pub names_from_data: Taint,
    /// The groups that hold tools.
    pub groups: BTreeSet<String>,
    /// The ranges of the pass's reads that belong to tools.
    pub reads: Vec<Range<usize>>,
    /// Each tool that may be on offer. `UNKNOWN_TOOLS` stands for those that only a request's data names.
    pub uses: BTreeMap<String, ToolUse>,
    is_any: bool,
}

#[derive(Clone, Copy)]
struct ToolOffer {
    at: Span,
    /// Whether the condition of an enclosing group may leave the tool out.
    is_conditional: bool,
    has_own_condition: bool,
}

impl OfferedTools {
    /// The offers for text that no prompt uses, which may name any declared tool.
    pub fn of_any_prompt() -> OfferedTools {
        OfferedTools { is_any: true, ..OfferedTools::default() }
    }

    pub fn always_has(&self, name: &str) -> bool {
        self.is_any
            || self.locked.contains(name)
            || self.named.get(name).is_some_and(|offer| !offer.is_conditional && !offer.has_own_condition)
    }

    pub fn has_any(&self) -> bool {
        self.has_some_from_data || !self.named.is_empty()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn check_tools(&mut self, element: &'a Element, site: &UseSite<'a>) -> Vec<NodeId> {
        if element.args.is_empty() && !element.has(&FROM) && !element.has_errors {
            let help = "write `tools NAME…` or `tools from=\"…\"`";
            self.error_with_help(Code::Missing, element.keyword.span(), "`tools` offers nothing", help);
        }
        // Text may depend on the tools on offer, so the tools cannot depend on whether text is cut.
        if let Some(at) = site.cuttable_at.or(site.fallback_at) {
            let diagnostic =
                RawDiagnostic::new(Code::Conflict, element.keyword.span(), "only `when` can leave tools out");
            self.report(diagnostic.note(at, "this would decide whether they are offered"));
        }
        let start = self.pass.reads.len();
        let options = ToolOptions { strict: element.flag(&STRICT), defer: element.flag(&DEFER) };
        let mut nodes = Vec::new();
        for name in element.words() {
            let Some(tool) = self.resolve_name(Namespace::Tool, name) else { continue };
            let has_own_condition = tool.has(&WHEN);
            let offer = ToolOffer { at: name.span(), is_conditional: site.conditional, has_own_condition };
            self.add_offer(name.as_str(), offer);
            self.note_tool_use(name.as_str(), name.span(), None);
            nodes.push(self.check_tool(tool, options, site));
        }
        nodes.extend(element.value(&FROM).map(|from| self.tools_from(from, options, site)));
        self.pass.offers.groups.extend(site.groups.iter().map(|group| (*group).to_owned()));
        self.pass.offers.reads.push(start..self.pass.reads.len());
        self.pass.marks.content += 1;
        nodes
    }

    /// Records an offer. A tool may be offered twice only if both offers are conditional.
    fn add_offer(&mut self, name: &str, offer: ToolOffer) {
        let Some(first) = self.pass.offers.named.get(name).copied() else {
            self.pass.offers.named.insert(name.to_owned(), offer);
            return;
        };
        if !(first.is_conditional && offer.is_conditional) {
            let diagnostic =
                RawDiagnostic::new(Code::DuplicateName, offer.at, format!("`{name}` is offered twice"));
            self.report(diagnostic.note(first.at, "it is first offered here"));
        }
        if !offer.is_conditional {
            self.pass.offers.named.insert(name.to_owned(), offer);
        }
    }

    /// Checks the parts of a tool that do not depend on its use site, and returns its params.
    fn check_tool_header(&mut self, element: &'a Element) -> Vec<&'a Element> {
        let name = element.name().as_str();
        let at = element.name().span();
        if !is_tool_name(name) && !self.is_policy_only(name) {
            let help = "providers take up to 64 ASCII letters, digits, `_` and `-`, starting with a letter";
            self.error_with_help(Code::InvalidName, at, format!("{} cannot name a tool", quoted(name)), help);
        }
        if self.names.retired.contains_key(name) {
            self.error(Code::Conflict, at, format!("`{name}` is both a tool and retired"));
        }
        let params = self.dedup_names(element.all(ElementKind::ToolParam), |param| param.name());
        if has_foreign_schema(element) {
            return Vec::new();
        }
        match (params.is_empty(), element.key(&SCHEMA)) {
            (true, None) => {}
            (false, Some(schema)) => {
                self.error(Code::Conflict, schema, "a tool has `param`s or a `schema`, not both")
            }
            _ if element.has(&DESCRIPTION) || element.has_errors => {}
            _ => self.error(Code::Missing, at, format!("tool `{name}` has parameters but no `description`")),
        }
        params
    }

    /// The `offered_as` options of the `tools` node override the tool's own.
    pub(super) fn check_tool(
        &mut self,
        element: &'a Element,
        offered_as: ToolOptions,
        site: &UseSite<'a>,
    ) -> NodeId {
        let name = element.name();
        let params = self.check_tool_header(element);
        self.used.insert(name.span());
        let is_supplied = !element.has(&DESCRIPTION) && element.child(ElementKind::Provider).is_none();
        if is_supplied
            && !self.is_policy_only(name.as_str())
            && self.names.get(Namespace::Value, TOOLS).is_some()
        {
            let message = "the host cannot supply this tool, since the data's `tools` is an input";
            self.error_with_help(
                Code::Conflict,
                name.span(),
                message,
                "describe the tool, or rename the input",
            );
        }
        let trust = TrustContext { framed: true, used_at: None, ..site.trust.clone() };
        let mut scope = Scope { locals: Vec::new(), offers: None, ..site.scope.clone() };
        let tool = self.in_declaration(element, |this| {
            let when = element.value(&WHEN).map(|when| this.add_condition(when, &mut scope));
            scope.offers = site.scope.offers.clone();
            // The model reads a tool's own text only when the tool is offered.
            let offered = NarrowingFact { expr: Expression::string(name.as_str()), kind: FactKind::Offered };
            scope.facts.push(offered);
            Tool {
                name: name.as_str().to_owned(),
                when,
                description: element
                    .text(&DESCRIPTION)
                    .map(|text| this.add_prompt_text(text, &scope, &trust)),
                params: params.iter().filter_map(|param| this.tool_param(param, &scope, &trust)).collect(),
                schema: element.value(&SCHEMA).map(|schema| this.schema(schema, &scope, &trust)),
                options: ToolOptions {
                    strict: offered_as.strict.or(element.flag(&STRICT)),
                    defer: offered_as.defer.or(element.flag(&DEFER)),
                },
                provider: this.provider_fields(element),
            }
        });
        self.add_node(Node::Tool(Box::new(tool)), name.span())
    }

    fn provider_fields(&mut self, tool: &Element) -> ProviderFields {
        let mut by_api = ProviderFields::new();
        for given in self.dedup_names(tool.all(ElementKind::Provider), |given| given.name()) {
            let args = given.args.get(1..).unwrap_or_default();
            let written = KdlValue { name: given.name(), args, pairs: &given.pairs, children: &given.data };
            let fields = self.decode_value(written, &Type::Map(Box::new(Type::Json)));
            let fields = fields.and_then(|fields| fields.as_object().cloned());
            if fields.as_ref().is_some_and(|fields| fields.is_empty()) {
                let help = "give the fields that the API's documentation shows, such as `type=web_search`";
                self.error_with_help(Code::Missing, given.keyword.span(), "`provider` has no fields", help);
            }
            by_api.extend(from_serde_name(given.name().as_str()).zip(fields));
        }
        by_api
    }

    /// Reads a prompt's `tool-choice`, once its tools have been checked.
    pub(super) fn tool_choice(&mut self, written: &Text) -> ToolChoice {
        let word = written.as_str();
        let choice = from_serde_name(word).unwrap_or_else(|| ToolChoice::Tool(word.to_owned()));
        let offers = &self.pass.offers;
        match &choice {
            ToolChoice::Tool(name) if offers.named.contains_key(name) => {
                self.mention_of(Namespace::Tool, name, written.inner());
            }
            ToolChoice::Tool(name) if !offers.has_some_from_data => {
                let known =
                    ["auto", "none", "required"].into_iter().chain(offers.named.keys().map(String::as_str));
                let help = suggest::help(name, "choices", known);
                let message = format!("the prompt does not offer the tool {}", quoted(name));
                self.error_with_help(Code::InvalidValue, written.span(), message, help);
            }
            ToolChoice::Required if !offers.has_any() => {
                self.error(Code::Conflict, written.span(), "the prompt requires a call, but offers no tool")
            }
            _ => {}
        }
        choice
    }

    fn tool_param(&mut self, param: &Element, scope: &Scope, trust: &TrustContext) -> Option<ToolParam> {
        let mut scope = scope.clone();
        let when = param.value(&WHEN).map(|when| self.add_condition(when, &mut scope));
        let description = param.text(&DESCRIPTION).map(|text| self.add_prompt_text(text, &scope, trust));
        let ty = self.answer_type(param.word(1)?)?;
        let one_of = param.value(&ONE_OF).map(|choices| self.one_of(choices, &ty, &scope, trust));
        Some(ToolParam { name: param.name().as_str().to_owned(), ty, when, description, one_of })
    }

    fn one_of(&mut self, written: &Scalar, param: &Type, scope: &Scope, trust: &TrustContext) -> TemplateId {
        let checked = self.check_expr(written, scope);
        let choice = if let Type::List(item) = param.required() { item } else { param.required() };
        let declared = self.untainted(choice);
        if let Some(text) = written.text() {
            self.check_variants(&declared, &checked.value, |at| text.span_of(at));
        }
        // A list of strings is how an enum's variants are usually given.
        let choice = if matches!(declared, Ty::Enum(..)) { Type::String } else { choice.clone() };
        let choices = self.coerce(&checked, &Type::List(Box::new(choice)), "`one-of`");
        self.add_prompt_data(&checked, self.taint_of(&choices), trust)
    }

    fn schema(&mut self, written: &Scalar, scope: &Scope, trust: &TrustContext) -> TemplateId {
        let checked = self.check_expr(written, scope);
        let ty = &checked.value.ty;
        if !is_schema(ty) {
            let source = quoted(&checked.source);
            let message = format!("{source} has type `{ty}`, but a schema is a JSON object");
            self.error(Code::TypeMismatch, checked.span, message);
        }
        self.add_prompt_data(&checked, self.taint_of(ty), trust)
    }

    fn tools_from(&mut self, from: &Scalar, options: ToolOptions, site: &UseSite<'a>) -> NodeId {
        let checked = self.check_expr(from, &Scope { offers: None, ..site.scope.clone() });
        let ty = &checked.value.ty;
        let item = self.item_type(&ty.present()).unwrap_or(Ty::Mixed);
        let [name, description] = ["name", "description"].map(|name| self.field_type(&item, name));
        let description = description.map(|ty| ty.present());
        let schema = SCHEMA_KEYS.iter().find_map(|key| self.field_type(&item, key));
        let is_text =
            |field: &Option<Ty>| field.as_ref().is_some_and(|ty| ty.is_string() || ty.fits_anywhere());
        if !(item.fits_anywhere()
            || (is_text(&name) && is_text(&description) && schema.as_ref().is_some_and(is_schema)))
        {
            let message =
                format!("{} has type `{ty}`, which is not a list of tools", quoted(&checked.source));
            let help = "each item needs the fields `name string`, `description string?`, and `schema json` or `inputSchema json`";
            self.error_with_help(Code::TypeMismatch, checked.span, message, help);
        }
        let [names, descriptions, schemas] =
            [name, description, schema].map(|ty| self.taint_of(&ty.unwrap_or(Ty::Unknown)));
        if let Expression::Read(name) = &checked.value.expr
            && let Some(Source { driver: Driver::Mcp(mcp), when: None, .. }) = self.plan.sources.get(&**name)
            && !site.conditional
        {
            self.pass.offers.locked.extend(mcp.locked.iter().flat_map(BTreeMap::keys).cloned());
        }
        self.pass.offers.has_some_from_data = true;
        self.pass.offers.names_from_data = self.pass.offers.names_from_data.join(&names);
        let trust = TrustContext { framed: true, ..site.trust.clone() };
        let taint = names.join(&descriptions).join(&schemas);
        let hints = self.note_listed_tools(&taint, from.span);
        let expression = self.add_prompt_data(&checked, taint, &trust);
        self.add_node(Node::ToolsFrom(ToolsFrom { list: expression, options, hints }), from.span)
    }

    pub(super) fn check_retired(&mut self, text: &Text, within: Range<usize>) {
        for diagnostic in self.retired_names(text, within) {
            self.report(diagnostic);
        }
    }

    /// A warning for each retired name that stands as a whole word in a stretch of the author's text.
    pub(super) fn retired_names(&self, text: &Text, within: Range<usize>) -> Vec<RawDiagnostic> {
        let stretch = text.as_str().get(within.clone()).unwrap_or_default();
        let continues = |c: char| c.is_alphanumeric() || c == '_';
        let mut found = Vec::new();
        for (name, retired_at) in &self.names.retired {
            for (start, _) in stretch.match_indices(name) {
                let (before, rest) = stretch.split_at(start);
                let (_, after) = rest.split_at(name.len());
                let before = before.strip_suffix('-').unwrap_or(before);
                let after = after.strip_prefix('-').unwrap_or(after);
                if !before.ends_with(continues) && !after.starts_with(continues) {
                    let span = text.span_of(within.start + start..within.start + start + name.len());
                    let diagnostic =
                        RawDiagnostic::new(Code::RetiredName, span, format!("`{name}` is retired"));
                    let help = "the model can no longer call it";
                    found.push(diagnostic.note(*retired_at, "it is retired here").help(help));
                }
            }
        }
        found
    }
}

fn is_schema(ty: &Ty) -> bool {
    let ty = ty.present();
    ty.fits_anywhere()
        || (ty.is_data() && matches!(ty, Ty::Json(_) | Ty::Map(..) | Ty::Record(..) | Ty::Fields(_)))
}
