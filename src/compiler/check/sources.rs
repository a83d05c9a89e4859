//! Sources: their arguments, their taint and their cache policy.

use std::rc::Rc;

use super::Checker;
use super::expr::TypedExpr;
use super::lowering::SettingExpr;
use super::names::Namespace;
use super::pass::chain_too_long_error;
use super::scope::Scope;
use super::taint::{PrivatePath, Taint, TaintStage, TrustSettings};
use super::ty::Ty;
use super::values::GlobalValue;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::limits::NESTING;
use crate::compiler::syntax::settings as s;
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{
    Argument, Driver, EscapePolicy, FanOut, FetchPolicy, Level, Lifetime, OnError, Source, Ttl, Type,
    from_serde_name,
};
use crate::runtime::wording::quoted;

const DEFAULT_TIMEOUT_MILLIS: u64 = 10_000;
const DEFAULT_CONCURRENCY: usize = 16;

/// The state gathered while a source's arguments and driver are checked.
#[derive(Default)]
pub(super) struct FetchDraft {
    pub scope: Scope,
    pub args: Vec<(Argument, SettingExpr)>,
    /// The taint of each text that goes into the fetch, with its description for messages.
    pub texts: Vec<(String, Taint)>,
    /// The provider level of the item's slot and of each argument's slot.
    pub provider_levels: Vec<(String, Level)>,
    /// The most trusted level that the driver allows.
    pub ceiling: Level,
    /// The type of a `value` driver's expression.
    pub derived: Option<Ty>,
    /// The longest chain of sources behind an `ask`.
    pub chain_length: usize,
    /// The span of the driver's `refuse-private`.
    pub refuses_private: Option<Span>,
}

impl<'a> Checker<'a> {
    pub(super) fn check_source(&mut self, element: &'a Element) -> Option<GlobalValue> {
        let name = element.name();
        let settings = self.trust_settings(element);
        let declared = self.declared_type(element);
        let policy = self.fetch_policy(element);
        let mut fetch = FetchDraft::default();
        let repetition = self.when_and_each(element, &mut fetch.scope);
        let item = repetition.item.map(|item| (item.name.clone(), item.value.ty.clone()));
        if let Some((name, ty)) = &item {
            self.check_item(element, ty);
            fetch.texts.push((format!("its item `{name}`"), ty.scalar_taint()));
        }
        self.add_arguments(element, &mut fetch);
        let slots = repetition.each.iter().map(|each| (&each.slot, each.items));
        for (slot, value) in slots.chain(fetch.args.iter().map(|(arg, _)| (&arg.slot, arg.value))) {
            let reads = self.plan.templates.get(value.0).into_iter().flat_map(|template| &template.reads);
            fetch.provider_levels.push((slot.clone(), self.provider_level(reads, &fetch.provider_levels)));
        }
        let version = element.value(&s::VERSION).map(|version| {
            let mut checked = self.check_expr(version, &fetch.scope);
            checked.value.expr = checked.value.lenient();
            self.add_expression(&checked, EscapePolicy::default())
        });
        let driver = self.driver(element, declared.as_ref(), &mut fetch);
        self.check_private_fetch(element, &fetch);
        let ty = declared?;
        self.digest_type(&ty);

        let fetched = match fetch.derived.take() {
            Some(derived) => self.derived_type(element, &derived, &settings),
            None => self.fetched_type(element, &ty, &fetch, &settings),
        };
        let mut visible = if policy.on_error == OnError::None { fetched.optional() } else { fetched };
        if let Some((_, item)) = &item {
            visible = Ty::Map(item.scalar_taint(), Rc::new(visible));
        }
        if repetition.when.is_some() {
            visible = visible.optional();
        }
        let concurrency = element.child(ElementKind::Each).and_then(|each| each.number(&s::CONCURRENCY));
        let each = repetition.each.zip(item).map(|(each, (name, ty))| FanOut {
            name,
            ty: ty.to_plan_type(),
            each,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        });
        let source = Source {
            ty,
            level: self.taint_of(&visible).level(),
            fingerprint: self.pass.digest.finalize().to_hex().to_string(),
            driver,
            args: fetch.args.into_iter().map(|(argument, _)| argument).collect(),
            reads: self.values_read(0),
            when: repetition.when,
            each,
            version,
            policy,
        };
        self.check_clock_in_key(element, &source);
        let unstated = match source.driver {
            Driver::Value(_) => self.provider_level(&source.reads, &[]),
            _ => self.untrusted(),
        };
        let global = GlobalValue {
            provider_level: settings.level.unwrap_or(unstated).max(fetch.ceiling),
            volatile: self.volatility(element, &source),
            chain_length: self.chain_length(element, &source, fetch.chain_length),
            ..GlobalValue::new(visible)
        };
        self.plan.sources.insert(name.as_str().to_owned(), source);
        Some(global)
    }

    fn volatility(&self, element: &Element, source: &Source) -> Option<String> {
        let own = format!("source `{}` has `ttl=request`, so it is fetched", element.name().as_str());
        let inherited = || self.pass.reads.iter().find_map(|read| read.volatile.clone());
        (source.policy.ttl == Ttl::Request).then_some(own).or_else(inherited)
    }

    fn chain_length(&mut self, element: &Element, source: &Source, asked: usize) -> usize {
        let reads = source.reads.iter().filter_map(|read| self.values.get(read.as_str()));
        let chain_length = reads.map(|read| read.chain_length).fold(asked, usize::max) + 1;
        if chain_length == NESTING + 1 {
            self.report(chain_too_long_error(element.name().span()));
        }
        chain_length
    }

    fn check_item(&mut self, element: &Element, item: &Ty) {
        let items = element.child(ElementKind::Each).and_then(|each| each.value(&s::IN));
        if let Some(items) = items.filter(|_| !item.is_key()) {
            let message =
                format!("a source's items are the keys of its map, which cannot have type `{item}`");
            let help = "go through strings, enums or ints, as in `… | map(attribute='id')`";
            self.error_with_help(Code::TypeMismatch, items.span, message, help);
        }
    }

    /// Checks the `args`, and the pairs of an `ask`.
    fn add_arguments(&mut self, element: &'a Element, fetch: &mut FetchDraft) {
        let outside = fetch.scope.clone();
        let each = element.child(ElementKind::Each).map(Element::name);
        let plain = element.all(ElementKind::Args).flat_map(Element::words);
        let pairs = element
            .all(ElementKind::Args)
            .chain(element.child(ElementKind::Ask))
            .flat_map(|args| &args.pairs);
        let given = plain.map(|name| (name, None)).chain(pairs.map(|(name, value)| (name, Some(value))));
        for (name, value) in self.dedup_names(given, |(name, _)| name) {
            let checked = match value {
                Some(value) => self.check_expr(value, &outside),
                None => self.check_expr_text(name, &outside),
            };
            // `a="a"` passes a value under its own name, as a plain `a` does.
            let is_itself = checked.source == name.as_str();
            match each.filter(|item| item.as_str() == name.as_str()) {
                Some(item) if is_itself => {
                    self.mention(name.inner(), item.inner());
                    continue;
                }
                Some(item) => self.report_duplicate(name, item.span()),
                None if is_itself => self.mention_of(Namespace::Value, name.as_str(), name.inner()),
                None => {}
            }
            if !checked.value.ty.fits_anywhere() || value.is_some() {
                self.check_identifier(name);
            }
            if !checked.value.ty.is_data() {
                let message = format!("{} has no one type", quoted(&checked.source));
                self.error(Code::TypeMismatch, checked.span, message);
            }
            fetch.texts.push((format!("its argument `{}`", name.as_str()), self.taint_of(&checked.value.ty)));
            self.add_argument(name.as_str(), name.inner(), checked, fetch);
        }
    }

    fn add_argument(&mut self, name: &str, at: Span, checked: SettingExpr, fetch: &mut FetchDraft) {
        let ty = checked.value.ty.clone();
        // A value passed under its own name gets no slot, so that narrowing by `when` holds in the driver.
        let slot = if checked.value.expr == crate::plan::Expression::read(name) {
            name.to_owned()
        } else {
            self.index_declaration(at, &ty);
            fetch.scope.bind_slot(name, at, ty.clone())
        };
        let value = self.add_expression(&checked, EscapePolicy::default());
        fetch.args.push((Argument { name: name.to_owned(), slot, value, ty: ty.to_plan_type() }, checked));
    }

    /// Makes an argument of a value that the driver reads by name, unless it is one already.
    pub(super) fn add_implicit_argument(&mut self, name: &str, at: Span, fetch: &mut FetchDraft) {
        let Some(global) = self.values.get(name) else { return };
        if fetch.args.iter().all(|(argument, _)| argument.slot != name) {
            let value = TypedExpr::validated(name, global.ty.clone());
            self.add_argument(name, at, SettingExpr::named(name, value, at, vec![name.to_owned()]), fetch);
        }
    }

    /// The type of a `value` source, which keeps the taint of the text that it is computed from.
    fn derived_type(&mut self, element: &Element, ty: &Ty, settings: &TrustSettings) -> Ty {
        let name = element.name();
        let what = format!("source `{}`", name.as_str());
        if let Some(origin) = self.origin_below(ty, settings) {
            self.warn_downgraded(element, &what, &format!("`{}`", origin.root), &origin);
        }
        ty.map_taint(&|taint| {
            let private = settings.private_path(&what, name.span());
            taint
                .declared(name, &what, settings.level)
                .made_private(private)
                .escaped(TaintStage::Source, settings)
        })
    }

    /// The type of a fetched source, which is as untrusted and as private as the text that goes into its fetch.
    fn fetched_type(
        &mut self,
        element: &Element,
        ty: &Type,
        fetch: &FetchDraft,
        settings: &TrustSettings,
    ) -> Ty {
        let name = element.name();
        let what = format!("source `{}`", name.as_str());
        let own = settings.level.unwrap_or(self.untrusted()).max(fetch.ceiling);
        let texts = fetch.texts.iter().filter_map(|(by, taint)| Some((by, taint.lowest()?)));
        let lowest =
            texts.rev().max_by_key(|(_, origin)| origin.level).filter(|(_, origin)| origin.level > own);
        let (level, before) =
            lowest.map_or((own, None), |(_, origin)| (origin.level, Some(origin.last_hop.clone())));
        let given = fetch.texts.iter().find_map(|(_, taint)| taint.private_paths().next());
        let private = settings.private_path(&what, name.span());
        let private = private.or(given.map(|path| PrivatePath::new(&what, name.span(), Some(path))));
        let taint =
            Taint::entering(name.as_str(), what.clone(), name.span(), level, before).made_private(private);
        let ty = self.with_taint(ty, &taint.escaped(TaintStage::Source, settings));
        if let Some((by, origin)) = lowest.filter(|_| !self.taint_of(&ty).origins().is_empty()) {
            self.warn_downgraded(element, &what, by, origin);
        }
        ty
    }

    fn fetch_policy(&mut self, element: &Element) -> FetchPolicy {
        let lifetime = |setting| match element.str(setting) {
            Some("forever") => Some(Lifetime::Forever),
            _ => element.millis(setting).map(Lifetime::Millis),
        };
        let ttl = match (element.str(&s::TTL), lifetime(&s::TTL)) {
            (Some("request"), _) => Ttl::Request,
            (_, Some(lifetime)) => Ttl::Cached(lifetime),
            _ if element.has(&s::VERSION) => Ttl::Cached(Lifetime::Forever),
            _ if element.child(ElementKind::Mcp).is_some() => Ttl::Server,
            _ => Ttl::Run,
        };
        if let Some(zero) = element.value(&s::TIMEOUT).filter(|_| element.millis(&s::TIMEOUT) == Some(0)) {
            self.error(Code::InvalidValue, zero.span, "a `timeout` must be a millisecond or more");
        }
        self.check_source_effects(element);
        FetchPolicy {
            ttl,
            timeout: element.millis(&s::TIMEOUT).unwrap_or(DEFAULT_TIMEOUT_MILLIS),
            retry_after: element.millis(&s::RETRY_AFTER),
            stale_for: lifetime(&s::STALE_FOR),
            refresh_in_background: element.str(&s::REFRESH) == Some("background"),
            on_error: element.str(&s::ON_ERROR).and_then(from_serde_name).unwrap_or_default(),
            invalidate_on: element.texts(&s::INVALIDATE_ON).map(|event| event.as_str().to_owned()).collect(),
        }
    }
}
