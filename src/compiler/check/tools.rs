//! Tools: their contracts, which ones a prompt offers, and names that are retired.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Checker;
use super::lowering::Checked;
use super::names::Namespace;
use super::scope::{Fact, Is, Scope};
use super::sections::Place;
use super::taint::Taint;
use super::trust::TrustContext;
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::settings::{DESCRIPTION, FROM, ONE_OF, SCHEMA, WHEN};
use crate::compiler::syntax::{Element, Kind, Scalar, Text};
use crate::plan::{Node, NodeId, TemplateId, Tool, ToolParam, Type, is_tool_name};
use crate::runtime::suggest::quoted;

/// What a prompt offers.
#[derive(Default)]
pub(super) struct Offers {
    named: BTreeMap<String, Offer>,
    pub has_some_from_data: bool,
    pub names_from_data: Taint,
    /// The groups that hold tools.
    pub groups: BTreeSet<String>,
    /// The stretches of the walk's reads that belong to tools.
    pub reads: Vec<Range<usize>>,
    is_any: bool,
}

#[derive(Clone, Copy)]
struct Offer {
    at: Span,
    /// Whether a condition of some group around it may leave it out.
    is_conditional: bool,
    has_own_condition: bool,
}

impl Offers {
    /// For text that no prompt uses, which may then name any declared tool.
    pub fn of_any_prompt() -> Offers {
        Offers { is_any: true, ..Offers::default() }
    }

    pub fn always_has(&self, name: &str) -> bool {
        self.is_any
            || self.named.get(name).is_some_and(|offer| !offer.is_conditional && !offer.has_own_condition)
    }

    pub fn has_any(&self) -> bool {
        self.has_some_from_data || !self.named.is_empty()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn tools(&mut self, element: &'a Element, place: &Place<'a>) -> Vec<NodeId> {
        if element.args.is_empty() && !element.has(&FROM) && !element.damaged {
            let help = "write `tools NAME…` or `tools from=\"…\"`";
            self.error_with_help(Code::Missing, element.keyword.span(), "`tools` offers nothing", help);
        }
        // Text may depend on the tools on offer, so they cannot depend on what becomes of text.
        if let Some(at) = place.cuttable.or(place.fallback) {
            let problem =
                Problem::new(Code::Conflict, element.keyword.span(), "only `when` can leave tools out");
            self.report(problem.note(at, "this would decide whether they are offered"));
        }
        let (start, mut nodes) = (self.walk.reads.len(), Vec::new());
        for name in element.words() {
            let Some(tool) = self.find(Namespace::Tool, name) else { continue };
            let offer = Offer {
                at: name.span(),
                is_conditional: place.conditional,
                has_own_condition: tool.has(&WHEN),
            };
            self.add_offer(name.as_str(), offer);
            nodes.push(self.tool(tool, place));
        }
        nodes.extend(element.value(&FROM).map(|from| self.tools_from(from, place)));
        self.walk.offers.groups.extend(place.groups.iter().map(|group| (*group).to_owned()));
        self.walk.offers.reads.push(start..self.walk.reads.len());
        self.walk.marks.content += 1;
        nodes
    }

    /// Two offers of one tool can keep out of each other's way only if each has a condition around it.
    fn add_offer(&mut self, name: &str, offer: Offer) {
        let Some(first) = self.walk.offers.named.get(name).copied() else {
            self.walk.offers.named.insert(name.to_owned(), offer);
            return;
        };
        if !(first.is_conditional && offer.is_conditional) {
            let problem = Problem::new(Code::DuplicateName, offer.at, format!("`{name}` is offered twice"));
            self.report(problem.note(first.at, "it is first offered here"));
        }
        if !offer.is_conditional {
            self.walk.offers.named.insert(name.to_owned(), offer);
        }
    }

    /// Checks what a declaration says wherever it is offered, and returns its params.
    fn tool_outline(&mut self, element: &'a Element) -> Vec<&'a Element> {
        let (name, at) = (element.name().as_str(), element.name().span());
        if !is_tool_name(name) {
            let help = "providers take up to 64 ASCII letters, digits, `_` and `-`, starting with a letter";
            self.error_with_help(Code::InvalidName, at, format!("{} cannot name a tool", quoted(name)), help);
        }
        if self.names.retired.contains_key(name) {
            self.error(Code::Conflict, at, format!("`{name}` is both a tool and retired"));
        }
        let params = self.distinct(element.all(Kind::ToolParam), |param| param.name());
        match (params.is_empty(), element.key(&SCHEMA)) {
            (true, None) => {}
            (false, Some(schema)) => {
                self.error(Code::Conflict, schema, "a tool has `param`s or a `schema`, not both")
            }
            _ if element.has(&DESCRIPTION) || element.damaged => {}
            _ => self.error(Code::Missing, at, format!("tool `{name}` has parameters but no `description`")),
        }
        params
    }

    pub(super) fn tool(&mut self, element: &'a Element, place: &Place<'a>) -> NodeId {
        let (name, params) = (element.name(), self.tool_outline(element));
        self.used.insert(name.span());
        let around = TrustContext { framed: true, used_at: None, ..place.around.clone() };
        let mut scope = Scope { locals: Vec::new(), offers: None, ..place.scope.clone() };
        let tool = self.inside(element, |this| {
            let when = element.value(&WHEN).map(|when| this.condition(when, &mut scope));
            scope.offers = place.scope.offers.clone();
            // Its own text is read only when it is offered.
            scope.facts.push(Fact { expr: crate::plan::Expression::string(name.as_str()), is: Is::Offered });
            Tool {
                name: name.as_str().to_owned(),
                when,
                description: element.text(&DESCRIPTION).map(|text| this.prose(text, &scope, &around)),
                params: params.iter().filter_map(|param| this.tool_param(param, &scope, &around)).collect(),
                schema: element.value(&SCHEMA).map(|schema| this.schema(schema, &scope, &around)),
            }
        });
        self.add_node(Node::Tool(Box::new(tool)), name.span())
    }

    fn tool_param(&mut self, param: &Element, scope: &Scope, around: &TrustContext) -> Option<ToolParam> {
        let mut scope = scope.clone();
        let when = param.value(&WHEN).map(|when| self.condition(when, &mut scope));
        let description = param.text(&DESCRIPTION).map(|text| self.prose(text, &scope, around));
        let ty = self.answer_type(param.word(1)?)?;
        let one_of = param.value(&ONE_OF).map(|choices| self.one_of(choices, &ty, &scope, around));
        Some(ToolParam { name: param.name().as_str().to_owned(), ty, when, description, one_of })
    }

    fn one_of(&mut self, written: &Scalar, param: &Type, scope: &Scope, around: &TrustContext) -> TemplateId {
        let checked = self.expression(written, scope);
        let choice = if let Type::List(item) = param.required() { item } else { param.required() };
        let declared = self.labelled(choice, &Taint::default());
        if let Some(text) = written.text() {
            self.check_variants(&declared, &checked.value, |at| text.span_of(at));
        }
        // A list of strings is how an enum's variants are usually given.
        let choice = if matches!(declared, Ty::Enum(..)) { Type::String } else { choice.clone() };
        let choices = self.assign(&checked, &Type::List(Box::new(choice)), "`one-of`");
        self.contract(&checked, self.label(&choices), around)
    }

    fn schema(&mut self, written: &Scalar, scope: &Scope, around: &TrustContext) -> TemplateId {
        let checked = self.expression(written, scope);
        if !is_schema(&checked.value.ty) {
            let message = format!(
                "{} has type `{}`, but a schema is a JSON object",
                quoted(&checked.source),
                checked.value.ty
            );
            self.error(Code::TypeMismatch, checked.span, message);
        }
        self.contract(&checked, self.label(&checked.value.ty), around)
    }

    /// Adds data that goes into a tool's contract, where the model reads it.
    fn contract(&mut self, checked: &Checked, label: Taint, around: &TrustContext) -> TemplateId {
        let escape_policy = self.treat(&checked.printed(label), around);
        self.add_expression(checked, escape_policy)
    }

    fn tools_from(&mut self, from: &Scalar, place: &Place<'a>) -> NodeId {
        let checked = self.expression(from, &Scope { offers: None, ..place.scope.clone() });
        let item = self.item(&checked.value.ty.present()).unwrap_or(Ty::Mixed);
        let [name, description, schema] =
            ["name", "description", "schema"].map(|name| self.field(&item, name));
        let is_text =
            |field: &Option<Ty>| field.as_ref().is_some_and(|ty| ty.is_string() || ty.fits_anywhere());
        if !(item.fits_anywhere()
            || (is_text(&name) && is_text(&description) && schema.as_ref().is_some_and(is_schema)))
        {
            let message = format!(
                "{} has type `{}`, which is not a list of tools",
                quoted(&checked.source),
                checked.value.ty
            );
            let help = "each item needs the fields `name string`, `description string` and `schema json`";
            self.error_with_help(Code::TypeMismatch, checked.span, message, help);
        }
        let [names, descriptions, schemas] =
            [name, description, schema].map(|ty| self.label(&ty.unwrap_or(Ty::Unknown)));
        let offers = &mut self.walk.offers;
        (offers.has_some_from_data, offers.names_from_data) = (true, offers.names_from_data.join(&names));
        let around = TrustContext { framed: true, ..place.around.clone() };
        let expression = self.contract(&checked, names.join(&descriptions).join(&schemas), &around);
        self.add_node(Node::ToolsFrom(expression), from.span)
    }

    pub(super) fn check_retired(&mut self, text: &Text, within: Range<usize>) {
        self.retired_names(text, within).into_iter().for_each(|problem| self.report(problem));
    }

    /// A warning for each retired name that stands as a whole word in a stretch of the author's text.
    pub(super) fn retired_names(&self, text: &Text, within: Range<usize>) -> Vec<Problem> {
        let stretch = text.as_str().get(within.clone()).unwrap_or_default();
        let continues = |c: char| c.is_alphanumeric() || c == '_';
        let mut found = Vec::new();
        for (name, retired_at) in &self.names.retired {
            for (start, _) in stretch.match_indices(name) {
                let (before, after) =
                    (stretch.get(..start).unwrap_or(""), stretch.get(start + name.len()..).unwrap_or(""));
                let (before, after) =
                    (before.strip_suffix('-').unwrap_or(before), after.strip_prefix('-').unwrap_or(after));
                if !before.ends_with(continues) && !after.starts_with(continues) {
                    let span = text.span_of(within.start + start..within.start + start + name.len());
                    let problem = Problem::new(Code::RetiredName, span, format!("`{name}` is retired"));
                    found.push(
                        problem
                            .note(*retired_at, "it is retired here")
                            .help("the model can no longer call it"),
                    );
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
