//! The params of blocks and groups, and the items of `each`.

use std::rc::Rc;

use serde_json::Value as Json;

use super::Checker;
use super::expr::Typed;
use super::lowering::{Checked, Lowering};
use super::scope::{Local, Scope};
use super::sections::Place;
use super::taint::{Origin, Protection, Taint, TaintStage};
use super::ty::Ty;
use super::walk::CheckPass;
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::syntax::settings::{DEFAULT, IN, TRUST, WHEN};
use crate::compiler::syntax::{Element, Kind, Scalar, Text};
use crate::plan::{Const, Each, EscapePolicy, Expression, StoredParam, TemplateId, Type};
use crate::runtime::suggest::{nearest, quoted};

/// A `when` and an `each`, checked.
#[derive(Default)]
pub(super) struct Repetition {
    pub when: Option<TemplateId>,
    pub each: Option<Each>,
    pub item: Option<Rc<Local>>,
}

impl<'a> Checker<'a> {
    pub(super) fn params_of(&mut self, element: &'a Element) -> Vec<&'a Element> {
        let named = element.all(Kind::Param).chain(element.child(Kind::Each));
        let mut params = self.distinct(named, |param| param.name());
        params.retain(|param| param.kind == Kind::Param);
        for name in params.iter().map(|param| param.name()) {
            self.check_identifier(name);
            self.mention(name.inner(), name.inner());
        }
        params
    }

    /// Binds the params of `element` in `scope`, for the `usage` that names it at `name`.
    pub(super) fn bind_params(
        &mut self,
        element: &'a Element,
        (usage, name): (&Element, &Text),
        from: &Place<'a>,
        scope: &mut Scope,
    ) -> Vec<(String, TemplateId)> {
        let mut bindings = Vec::new();
        for param in self.params_of(element) {
            let (word, at) = (param.name().as_str(), param.name().inner());
            let (ty, protection) = (self.declared_type(param), self.protection(param));
            let default = ty.as_ref().and_then(|ty| self.default(param, ty));
            let given = self.given_for(param, (usage, name), from).or_else(|| {
                let ty = ty.clone()?;
                if !param.has(&DEFAULT) && !ty.is_optional() {
                    self.report_missing_param(param, (usage, name));
                    return None;
                }
                let value = if param.has(&DEFAULT) { default? } else { Json::Null };
                Some(self.default_argument(word, Const { ty, value }, name.span()))
            });
            let Some((mut given, ty)) = given.zip(ty) else {
                scope.bind_slot(word, at, Ty::Unknown);
                continue;
            };
            let converted = self.assign(&given, &ty, &format!("param `{word}`"));
            self.widen(&mut given.value, &ty);
            let ty = self.enter_param(param, &converted, &protection);
            self.declare(at, &ty);
            // A plain path stands in for itself, so that what is known of it outside holds inside.
            if given.value.is_path() {
                let value = Typed { is_validated: true, ..Typed::new(given.value.expr, ty) };
                scope.locals.push(Rc::new(Local { name: word.to_owned(), at, value, reads: given.reads }));
            } else {
                let template = self.add_expression(&given, EscapePolicy::default());
                bindings.push((scope.bind_slot(word, at, ty), template));
            }
        }
        bindings
    }

    /// The pair of a `use` that gives `param`, or else the nearest item or param of its name.
    fn given_for(
        &mut self,
        param: &Element,
        (usage, name): (&Element, &Text),
        from: &Place<'a>,
    ) -> Option<Checked> {
        let (word, at) = (param.name().as_str(), param.name().inner());
        if let Some((key, value)) = usage.pairs.iter().find(|(key, _)| key.as_str() == word) {
            self.mention(key.inner(), at);
            return Some(self.argument_of_use(value, &from.scope));
        }
        let item = from.items.iter().rev().find(|item| item.name == word)?;
        self.tie(at, item.at);
        let value = item.value.clone().narrowed(&from.scope);
        Some(Checked { value, span: name.span(), source: word.to_owned(), reads: item.reads.clone() })
    }

    /// Plain words here are most often text that lacks its inner quotes.
    fn argument_of_use(&mut self, written: &Scalar, scope: &Scope) -> Checked {
        let (before, checked) = (self.problems.len(), self.expression(written, scope));
        let words = written.text().map(Text::as_str);
        let words = words.filter(|words| words.chars().all(|c| c.is_alphanumeric() || c == ' '));
        if let Some((words, problem)) = words.zip(self.problems.get_mut(before))
            && matches!(problem.code, Code::UnknownName | Code::Template)
            && !problem.help.as_ref().is_some_and(|help| help.starts_with("did you mean"))
        {
            problem.help = Some(format!("this is an expression; for the text itself, write `\"'{words}'\"`"));
        }
        checked
    }

    fn report_missing_param(&mut self, param: &Element, (usage, name): (&Element, &Text)) {
        let word = param.name().as_str();
        let misspelt = usage.pairs.iter().any(|(key, _)| nearest(key.as_str(), [word]).is_some());
        if !usage.damaged && !param.damaged && !misspelt {
            let message = format!("{} needs its param `{word}`", quoted(name.as_str()));
            let problem = Problem::new(Code::Missing, name.span(), message);
            let problem = problem.note(param.name().span(), "it is declared here");
            self.report(problem.help(format!("give it, as in `use {} {word}=\"…\"`", name.as_str())));
        }
    }

    /// A default becomes a const of the plan, under a name that no author can write.
    fn default_argument(&mut self, param: &str, constant: Const, at: Span) -> Checked {
        let hash = blake3::hash(&serde_json::to_vec(&constant).unwrap_or_default()).to_hex();
        let name = format!("_default{}", hash.get(..16).unwrap_or_default());
        let value = Typed::validated(&name, self.labelled(&constant.ty, &Taint::default()));
        self.plan.consts.insert(name.clone(), constant);
        Checked { value, span: at, source: param.to_owned(), reads: vec![name] }
    }

    /// Sees `given` as the declared type `ty` of `what`, or reports that it is not one.
    pub(super) fn assign(&mut self, given: &Checked, ty: &Type, what: &str) -> Ty {
        let declared = self.labelled(ty, &Taint::default());
        if given.value.literal().is_some() && matches!(declared.present(), Ty::Enum(..)) {
            self.check_variants(&declared, &given.value, |_| given.span);
            return declared;
        }
        self.convert(&given.value.ty, ty).unwrap_or_else(|| {
            let (source, actual) = (quoted(&given.source), &given.value.ty);
            match self.convert(&actual.present(), ty) {
                Some(_) => {
                    let message = format!("{source} may be none, but {what} has type `{ty}`");
                    self.error_with_help(
                        Code::Optional,
                        given.span,
                        message,
                        "check it with `when`, or add `| default(…)`",
                    );
                }
                None => {
                    let message = format!("{source} has type `{actual}`, but {what} has type `{ty}`");
                    self.error(Code::TypeMismatch, given.span, message);
                }
            }
            Ty::Unknown
        })
    }

    /// A param is no more trusted than its declaration says, nor than what it is given.
    fn enter_param(&mut self, param: &Element, given: &Ty, protection: &Protection) -> Ty {
        let level = protection.level.unwrap_or(self.untrusted());
        let (name, what) = (param.name(), format!("param `{}`", param.name().as_str()));
        if let Some(origin) = self.lowering_origin(given, protection) {
            self.warn_lowered(param, &what, "what it is given", &origin);
        }
        given.relabel(&|label| {
            let label = match label.origins() {
                [] => Taint::entering(name.as_str(), what.clone(), name.span(), level, None),
                _ => label.through(&what, name.span(), Some(level)),
            };
            label.escaped(TaintStage::Param, protection)
        })
    }

    /// The text in `given` that is below a stated level.
    pub(super) fn lowering_origin(&self, given: &Ty, stated: &Protection) -> Option<Origin> {
        given
            .own_label()
            .lowest()
            .filter(|origin| stated.level.is_some_and(|level| origin.level > level))
            .cloned()
    }

    pub(super) fn warn_lowered(&mut self, element: &Element, what: &str, by: &str, origin: &Origin) {
        let Some(stated) = element.text(&TRUST).filter(|stated| self.level_named(stated.as_str()).is_some())
        else {
            return;
        };
        let level = self.plan.level_name(origin.level);
        let message = format!("{what} is stated to be `{}`, but {by} makes it `{level}`", stated.as_str());
        let mut problem = Problem::new(Code::TrustLowered, stated.span(), message);
        if let Some(first) = origin.stops().first() {
            problem = problem.note(first.span, format!("the text enters at {}", first.what));
        }
        self.report(problem.help(format!("it counts as `{level}`; write `trust={level}`")));
    }

    /// Binds each param to a slot of its declared trust, for a block that no `use` gives arguments.
    pub(super) fn open_params(&mut self, element: &'a Element, scope: &mut Scope) -> Vec<StoredParam> {
        let mut stored = Vec::new();
        for param in self.params_of(element) {
            let (name, protection) = (param.name().as_str().to_owned(), self.protection(param));
            let Some(ty) = self.declared_type(param) else {
                scope.bind_slot(&name, param.name().inner(), Ty::Unknown);
                continue;
            };
            let entered = self.enter_param(param, &self.labelled(&ty, &Taint::default()), &protection);
            self.declare(param.name().inner(), &entered);
            let (slot, default) =
                (scope.bind_slot(&name, param.name().inner(), entered), self.default(param, &ty));
            stored.push(StoredParam { name, slot, ty, default });
        }
        stored
    }

    /// Checks `when` and `each`. A `when` that does not read the item comes first, and may narrow the list.
    pub(super) fn repetition(&mut self, element: &Element, scope: &mut Scope) -> Repetition {
        let (condition, each) = (element.value(&WHEN), element.child(Kind::Each));
        let per_item =
            condition.zip(each).is_some_and(|(when, each)| self.reads_item(when, each.name(), scope));
        let when = condition.filter(|_| !per_item).map(|when| self.condition(when, scope));
        let Some(each) = each else { return Repetition { when, ..Repetition::default() } };

        let name = each.name();
        self.check_identifier(name);
        let (items, item, list) = match each.value(&IN) {
            Some(written) => self.items(written, name, scope),
            None => {
                if !each.damaged {
                    let help = format!("write `each {} in=\"…\"`", name.as_str());
                    self.error_with_help(Code::Missing, each.keyword.span(), "`each` lacks its `in`", help);
                }
                (TemplateId(0), Ty::Unknown, None)
            }
        };
        self.declare(name.inner(), &item);
        let is_validated = list.as_ref().is_some_and(|list| list.is_validated);
        let slot = scope.bind_slot_as(name.as_str(), name.inner(), item, is_validated);
        scope.facts.extend(list.and_then(|map| self.own_key(&map, Expression::read(&slot))));
        let item = scope.locals.last().cloned();
        let item_when = condition.filter(|_| per_item).map(|when| self.condition(when, scope));
        Repetition { when, each: Some(Each { slot, items, when: item_when }), item }
    }

    fn reads_item(&mut self, when: &Scalar, item: &Text, scope: &Scope) -> bool {
        let mut scope = scope.clone();
        let slot = scope.bind_slot(item.as_str(), item.inner(), Ty::Unknown);
        let trial = CheckPass::trial();
        self.walking(trial, |this| this.expression(when, &scope)).0.reads.contains(&slot)
    }

    fn items(&mut self, written: &Scalar, name: &Text, scope: &Scope) -> (TemplateId, Ty, Option<Typed>) {
        let checked = self.expression(written, scope);
        let item = match written.text() {
            Some(text) => Lowering::new(self, scope, text).iterated(&checked.value),
            None => {
                self.error(Code::TypeMismatch, written.span, "`in` needs a list or a map");
                Ty::Unknown
            }
        };
        let what = format!("item `{}`", name.as_str());
        let item = item.relabel(&|label| label.through(&what, name.span(), None));
        (self.add_expression(&checked, EscapePolicy::default()), item, Some(checked.value))
    }
}
