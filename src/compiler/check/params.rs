//! The params of blocks and groups, and the items of `each`.

use std::rc::Rc;

use serde_json::Value as Json;

use super::Checker;
use super::expr::TypedExpr;
use super::lowering::{SettingExpr, TemplateLowering};
use super::pass::PassMode;
use super::scope::{LocalBinding, Scope};
use super::sections::UseSite;
use super::taint::{TaintOrigin, TaintStage, TrustSettings};
use super::ty::Ty;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::syntax::settings::{DEFAULT, IN, TRUST, WHEN};
use crate::compiler::syntax::{Element, ElementKind, Scalar, Text};
use crate::plan::{Const, Each, EscapePolicy, Expression, StoredParam, TemplateId, Type};
use crate::runtime::suggest::nearest;
use crate::runtime::wording::quoted;

#[derive(Default)]
pub(super) struct WhenAndEach {
    pub when: Option<TemplateId>,
    pub each: Option<Each>,
    pub item: Option<Rc<LocalBinding>>,
}

impl<'a> Checker<'a> {
    pub(super) fn params_of(&mut self, element: &'a Element) -> Vec<&'a Element> {
        let named = element.all(ElementKind::Param).chain(element.child(ElementKind::Each));
        let mut params = self.dedup_names(named, |param| param.name());
        params.retain(|param| param.kind == ElementKind::Param);
        for name in params.iter().map(|param| param.name()) {
            self.check_identifier(name);
            self.mention(name.inner(), name.inner());
        }
        params
    }

    /// Binds the params of `element` in `scope`, for the `use` node `usage` that refers to it as `name`.
    pub(super) fn bind_params(
        &mut self,
        element: &'a Element,
        (usage, name): (&Element, &Text),
        from: &UseSite<'a>,
        scope: &mut Scope,
    ) -> Vec<(String, TemplateId)> {
        let mut bindings = Vec::new();
        for param in self.params_of(element) {
            let word = param.name().as_str();
            let at = param.name().inner();
            let ty = self.declared_type(param);
            let settings = self.trust_settings(param);
            let default = ty.as_ref().and_then(|ty| self.default_value(param, ty));
            let given = self.argument_for(param, (usage, name), from).or_else(|| {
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
            let converted = self.coerce(&given, &ty, &format!("param `{word}`"));
            self.widen_ints(&mut given.value, &ty);
            let ty = self.taint_param(param, &converted, &settings);
            self.index_declaration(at, &ty);
            // A plain path is substituted for the param, so that narrowing outside the block holds inside.
            if given.value.is_path() {
                let value = TypedExpr { is_validated: true, ..TypedExpr::new(given.value.expr, ty) };
                scope.bind(word, at, value, given.reads);
            } else {
                let template = self.add_expression(&given, EscapePolicy::default());
                bindings.push((scope.bind_slot(word, at, ty), template));
            }
        }
        bindings
    }

    /// The argument for `param`: a pair of the `use`, or else the nearest item or param of that name.
    fn argument_for(
        &mut self,
        param: &Element,
        (usage, name): (&Element, &Text),
        from: &UseSite<'a>,
    ) -> Option<SettingExpr> {
        let word = param.name().as_str();
        let at = param.name().inner();
        if let Some((key, value)) = usage.pairs.iter().find(|(key, _)| key.as_str() == word) {
            self.mention(key.inner(), at);
            return Some(self.check_use_argument(value, &from.scope));
        }
        let item = from.inherited.iter().rev().find(|item| item.name == word)?;
        self.link_names(at, item.at);
        let value = item.value.clone().narrowed(&from.scope);
        Some(SettingExpr::named(word, value, name.span(), item.reads.clone()))
    }

    /// Checks an argument. Plain words that fail, and are no typo, are usually text without inner quotes.
    fn check_use_argument(&mut self, written: &Scalar, scope: &Scope) -> SettingExpr {
        let before = self.diagnostics.len();
        let checked = self.check_expr(written, scope);
        let words = written.text().map(Text::as_str);
        let words = words.filter(|words| words.chars().all(|c| c.is_alphanumeric() || c == ' '));
        if let Some((words, diagnostic)) = words.zip(self.diagnostics.get_mut(before))
            && matches!(diagnostic.code, Code::UnknownName | Code::Template)
            && diagnostic.suggestion().is_none()
            // A source that the argument reads is checked on the way, and may have errors of its own.
            && diagnostic.span.file == written.span.file
            && (written.span.start..written.span.end).contains(&diagnostic.span.start)
        {
            diagnostic.help =
                Some(format!("this is an expression; for the text itself, write `\"'{words}'\"`").into());
        }
        checked
    }

    fn report_missing_param(&mut self, param: &Element, (usage, name): (&Element, &Text)) {
        let word = param.name().as_str();
        let misspelt = usage.pairs.iter().any(|(key, _)| nearest(key.as_str(), [word]).is_some());
        if !usage.has_errors && !param.has_errors && !misspelt {
            let message = format!("{} needs its param `{word}`", quoted(name.as_str()));
            let diagnostic = RawDiagnostic::new(Code::Missing, name.span(), message);
            let diagnostic = diagnostic.note(param.name().span(), "it is declared here");
            self.report(diagnostic.help(format!("give it, as in `use {} {word}=\"…\"`", name.as_str())));
        }
    }

    /// Adds a param's default to the plan as a const, under a name that no author can write.
    fn default_argument(&mut self, param: &str, constant: Const, at: Span) -> SettingExpr {
        let hash = blake3::hash(&serde_json::to_vec(&constant).unwrap_or_default()).to_hex();
        let name = format!("_default{:.16}", hash.as_str());
        let value = TypedExpr::validated(&name, self.untainted(&constant.ty));
        self.plan.consts.insert(name.clone(), constant);
        SettingExpr::named(param, value, at, vec![name])
    }

    /// Converts `given` to the declared type `ty` of `what`, or reports a mismatch.
    pub(super) fn coerce(&mut self, given: &SettingExpr, ty: &Type, what: &str) -> Ty {
        let declared = self.untainted(ty);
        if given.value.literal().is_some() && matches!(declared.present(), Ty::Enum(..)) {
            self.check_variants(&declared, &given.value, |_| given.span);
            return declared;
        }
        let actual = &given.value.ty;
        if let Some(converted) = self.convert(actual, ty) {
            return converted;
        }
        let source = quoted(&given.source);
        if self.convert(&actual.present(), ty).is_some() {
            let message = format!("{source} may be none, but {what} has type `{ty}`");
            let help = "check it with `when`, or add `| default(…)`";
            self.error_with_help(Code::Optional, given.span, message, help);
        } else {
            let message = format!("{source} has type `{actual}`, but {what} has type `{ty}`");
            self.error(Code::TypeMismatch, given.span, message);
        }
        Ty::Unknown
    }

    /// The type of a param, which is no more trusted than its declaration says, nor than its argument.
    fn taint_param(&mut self, param: &Element, given: &Ty, settings: &TrustSettings) -> Ty {
        let level = settings.level.unwrap_or(self.untrusted());
        let name = param.name();
        let what = format!("param `{}`", name.as_str());
        if let Some(origin) = self.origin_below(given, settings) {
            self.warn_downgraded(param, &what, "what it is given", &origin);
        }
        given
            .map_taint(&|taint| taint.declared(name, &what, Some(level)).escaped(TaintStage::Param, settings))
    }

    /// The least trusted origin in `given`, if it is below the stated level.
    pub(super) fn origin_below(&self, given: &Ty, stated: &TrustSettings) -> Option<TaintOrigin> {
        let stated = stated.level?;
        given.joined_taint().lowest().filter(|origin| origin.level > stated).cloned()
    }

    pub(super) fn warn_downgraded(&mut self, element: &Element, what: &str, by: &str, origin: &TaintOrigin) {
        let Some(stated) = element.text(&TRUST).filter(|stated| self.level_named(stated.as_str()).is_some())
        else {
            return;
        };
        let level = self.plan.level_name(origin.level);
        let message = format!("{what} is stated to be `{}`, but {by} makes it `{level}`", stated.as_str());
        let mut diagnostic = RawDiagnostic::new(Code::TrustLowered, stated.span(), message);
        if let Some(first) = origin.hops().first() {
            diagnostic = diagnostic.note(first.span, format!("the text enters at {}", first.what));
        }
        self.report(diagnostic.help(format!("it counts as `{level}`; write `trust={level}`")));
    }

    /// Binds each param to a slot of its declared trust, for a block that no `use` gives arguments.
    pub(super) fn bind_own_params(&mut self, element: &'a Element, scope: &mut Scope) -> Vec<StoredParam> {
        let mut stored = Vec::new();
        for param in self.params_of(element) {
            let name = param.name().as_str().to_owned();
            let at = param.name().inner();
            let settings = self.trust_settings(param);
            let Some(ty) = self.declared_type(param) else {
                scope.bind_slot(&name, at, Ty::Unknown);
                continue;
            };
            let tainted = self.taint_param(param, &self.untainted(&ty), &settings);
            self.index_declaration(at, &tainted);
            let slot = scope.bind_slot(&name, at, tainted);
            stored.push(StoredParam { name, slot, default: self.default_value(param, &ty), ty });
        }
        stored
    }

    /// Checks `when` and `each`. A `when` that does not read the item comes first, and may narrow the list.
    pub(super) fn when_and_each(&mut self, element: &Element, scope: &mut Scope) -> WhenAndEach {
        let condition = element.value(&WHEN);
        let each = element.child(ElementKind::Each);
        let per_item =
            condition.zip(each).is_some_and(|(when, each)| self.reads_item(when, each.name(), scope));
        let when = condition.filter(|_| !per_item).map(|when| self.add_condition(when, scope));
        let Some(each) = each else { return WhenAndEach { when, ..WhenAndEach::default() } };

        let name = each.name();
        self.check_identifier(name);
        if each.value(&IN).is_none() && !each.has_errors {
            let help = format!("write `each {} in=\"…\"`", name.as_str());
            self.error_with_help(Code::Missing, each.keyword.span(), "`each` lacks its `in`", help);
        }
        let (list, item) = each.value(&IN).map(|written| self.each_items(written, name, scope)).unzip();
        let items =
            list.as_ref().map_or(TemplateId(0), |list| self.add_expression(list, EscapePolicy::default()));
        let item = item.unwrap_or(Ty::Unknown);
        self.index_declaration(name.inner(), &item);
        let is_validated = list.as_ref().is_some_and(|list| list.value.is_validated);
        let slot = scope.bind_slot_as(name.as_str(), name.inner(), item, is_validated);
        scope.facts.extend(list.and_then(|map| self.own_key_fact(&map.value, Expression::read(&slot))));
        let item = scope.locals.last().cloned();
        let item_when = condition.filter(|_| per_item).map(|when| self.add_condition(when, scope));
        WhenAndEach { when, each: Some(Each { slot, items, when: item_when }), item }
    }

    fn reads_item(&mut self, when: &Scalar, item: &Text, scope: &Scope) -> bool {
        let mut scope = scope.clone();
        let slot = scope.bind_slot(item.as_str(), item.inner(), Ty::Unknown);
        let (checked, _) = self.run_pass(PassMode::DryRun, |this| this.check_expr(when, &scope));
        checked.reads.contains(&slot)
    }

    /// Checks the `in` of an `each`, and returns it with the type of the item `name`.
    fn each_items(&mut self, written: &Scalar, name: &Text, scope: &Scope) -> (SettingExpr, Ty) {
        let checked = self.check_expr(written, scope);
        let item = match written.text() {
            Some(text) => TemplateLowering::new(self, scope, text).loop_item_type(&checked.value),
            None => {
                self.error(Code::TypeMismatch, written.span, "`in` needs a list or a map");
                Ty::Unknown
            }
        };
        let what = format!("item `{}`", name.as_str());
        (checked, item.map_taint(&|taint| taint.through(&what, name.span(), None)))
    }
}
