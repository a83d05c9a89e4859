//! Sources: their arguments, their trust and how they are kept.

use std::rc::Rc;

use super::Checker;
use super::expr::Typed;
use super::lowering::Checked;
use super::names::Namespace;
use super::scope::Scope;
use super::taint::{Origin, Protection, Taint, TaintStage};
use super::ty::Ty;
use super::values::Global;
use super::walk::too_long_a_chain;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::limits::NESTING;
use crate::compiler::syntax::settings as s;
use crate::compiler::syntax::{Element, Kind};
use crate::plan::{
    Argument, Driver, EscapePolicy, FanOut, Level, Lifetime, OnError, Policy, Source, Ttl, Type,
};
use crate::runtime::suggest::quoted;

const DEFAULT_TIMEOUT_MILLIS: u64 = 10_000;
const DEFAULT_CONCURRENCY: usize = 16;

/// A source in the making.
#[derive(Default)]
pub(super) struct Fetch {
    pub scope: Scope,
    pub args: Vec<(Argument, Checked)>,
    /// The text that goes into a fetch, each with the words to name it by.
    pub texts: Vec<(String, Taint)>,
    /// For the slots of its item and its arguments, the level of whoever gives each.
    pub provider_levels: Vec<(String, Level)>,
    /// The highest level that its driver allows.
    pub ceiling: Level,
    /// The type of a `value` driver's expression.
    pub derived: Option<Ty>,
    /// The longest chain of sources behind an `ask`.
    pub height: usize,
}

impl<'a> Checker<'a> {
    pub(super) fn source(&mut self, element: &'a Element) -> Option<Global> {
        let (name, protection) = (element.name(), self.protection(element));
        let (declared, policy) = (self.declared_type(element), self.policy(element));
        let mut fetch = Fetch::default();
        let repetition = self.repetition(element, &mut fetch.scope);
        let item = repetition.item.map(|item| (item.name.clone(), item.value.ty.clone()));
        if let Some((name, ty)) = &item {
            self.check_item(element, ty);
            fetch.texts.push((format!("its item `{name}`"), ty.text()));
        }
        self.arguments(element, &mut fetch);
        let slots = repetition.each.iter().map(|each| (&each.slot, each.items));
        for (slot, value) in slots.chain(fetch.args.iter().map(|(arg, _)| (&arg.slot, arg.value))) {
            let reads = self.plan.templates.get(value.0).into_iter().flat_map(|template| &template.reads);
            fetch.provider_levels.push((slot.clone(), self.provider_level(reads, &fetch.provider_levels)));
        }
        let version = element.value(&s::VERSION).map(|version| {
            let mut checked = self.expression(version, &fetch.scope);
            checked.value.expr = checked.value.lenient();
            self.add_expression(&checked, EscapePolicy::default())
        });
        let driver = self.driver(element, declared.as_ref(), &mut fetch);
        let ty = declared?;
        self.digest_type(&ty);

        let fetched = match fetch.derived.take() {
            Some(derived) => self.derived(element, &derived, &protection),
            None => self.fetched(element, &ty, &fetch, &protection),
        };
        let mut visible = if policy.on_error == OnError::None { fetched.optional() } else { fetched };
        if let Some((_, item)) = &item {
            visible = Ty::Map(item.text(), Rc::new(visible));
        }
        if repetition.when.is_some() {
            visible = visible.optional();
        }
        let concurrency = element.child(Kind::Each).and_then(|each| each.number(&s::CONCURRENCY));
        let each = repetition.each.zip(item).map(|(each, (name, ty))| FanOut {
            name,
            ty: ty.written(),
            each,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        });
        let source = Source {
            ty,
            level: self.label(&visible).level(),
            fingerprint: self.walk.digest.finalize().to_hex().to_string(),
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
        let global = Global {
            provider_level: protection.level.unwrap_or(unstated).max(fetch.ceiling),
            volatile: self.volatility(element, &source),
            height: self.height(element, &source, fetch.height),
            ..Global::steady(visible)
        };
        self.plan.sources.insert(name.as_str().to_owned(), source);
        Some(global)
    }

    fn volatility(&self, element: &Element, source: &Source) -> Option<String> {
        let own = format!("source `{}` has `ttl=request`, so it is fetched", element.name().as_str());
        let inherited = || self.walk.reads.iter().find_map(|read| read.volatile.clone());
        (source.policy.ttl == Ttl::Request).then_some(own).or_else(inherited)
    }

    fn height(&mut self, element: &Element, source: &Source, asked: usize) -> usize {
        let below =
            source.reads.iter().filter_map(|read| self.values.get(read.as_str())).map(|read| read.height);
        let height = below.max().unwrap_or(0).max(asked) + 1;
        if height == NESTING + 1 {
            self.report(too_long_a_chain(element.name().span()));
        }
        height
    }

    fn check_item(&mut self, element: &Element, item: &Ty) {
        if let Some(items) =
            element.child(Kind::Each).and_then(|each| each.value(&s::IN)).filter(|_| !item.is_key())
        {
            let message =
                format!("a source's items are the keys of its map, which cannot have type `{item}`");
            let help = "go through strings, enums or ints, as in `… | map(attribute='id')`";
            self.error_with_help(Code::TypeMismatch, items.span, message, help);
        }
    }

    /// The `args`, and the pairs of an `ask`.
    fn arguments(&mut self, element: &'a Element, fetch: &mut Fetch) {
        let outside = fetch.scope.clone();
        let each = element.child(Kind::Each).map(Element::name);
        let plain = element.all(Kind::Args).flat_map(Element::words);
        let pairs = element.all(Kind::Args).chain(element.child(Kind::Ask)).flat_map(|args| &args.pairs);
        let given = plain.map(|name| (name, None)).chain(pairs.map(|(name, value)| (name, Some(value))));
        for (name, value) in self.distinct(given, |(name, _)| name) {
            let checked = match value {
                Some(value) => self.expression(value, &outside),
                None => self.expression_in(name, &outside),
            };
            // `a="a"` passes a value under its own name, as a plain `a` does.
            let is_itself = checked.source == name.as_str();
            match each.filter(|item| item.as_str() == name.as_str()) {
                Some(item) if is_itself => {
                    self.mention(name.inner(), item.inner());
                    continue;
                }
                Some(item) => self.duplicate(name, item.span()),
                None if is_itself => self.mention_of(Namespace::Value, name.as_str(), name.inner()),
                None => {}
            }
            if !checked.value.ty.fits_anywhere() || value.is_some() {
                self.check_identifier(name);
            }
            if !checked.value.ty.is_data() {
                self.error(
                    Code::TypeMismatch,
                    checked.span,
                    format!("{} has no one type", quoted(&checked.source)),
                );
            }
            fetch.texts.push((format!("its argument `{}`", name.as_str()), self.label(&checked.value.ty)));
            self.add_argument(name.as_str(), name.inner(), checked, fetch);
        }
    }

    fn add_argument(&mut self, name: &str, at: Span, checked: Checked, fetch: &mut Fetch) {
        let ty = checked.value.ty.clone();
        // A value under its own name stays itself, so that what `when` shows of it holds in the driver.
        let slot = if checked.value.expr == crate::plan::Expression::read(name) {
            name.to_owned()
        } else {
            self.declare(at, &ty);
            fetch.scope.bind_slot(name, at, ty.clone())
        };
        let value = self.add_expression(&checked, EscapePolicy::default());
        fetch.args.push((Argument { name: name.to_owned(), slot, value, ty: ty.written() }, checked));
    }

    /// Makes an argument of a value that the driver reads by name, unless it is one already.
    pub(super) fn add_implicit_argument(&mut self, name: &str, at: Span, fetch: &mut Fetch) {
        let Some(global) = self.values.get(name) else { return };
        if fetch.args.iter().all(|(argument, _)| argument.slot != name) {
            let value = Typed::validated(name, global.ty.clone());
            self.add_argument(
                name,
                at,
                Checked { value, span: at, source: name.to_owned(), reads: vec![name.to_owned()] },
                fetch,
            );
        }
    }

    /// A `value` source holds the very text that it is computed from.
    fn derived(&mut self, element: &Element, ty: &Ty, protection: &Protection) -> Ty {
        let (name, what) = (element.name(), format!("source `{}`", element.name().as_str()));
        if let Some(origin) = self.lowering_origin(ty, protection) {
            self.warn_lowered(element, &what, &format!("`{}`", origin.root), &origin);
        }
        ty.relabel(&|label| {
            let label = match (label.origins(), protection.level) {
                ([], Some(level)) => Taint::entering(name.as_str(), what.clone(), name.span(), level, None),
                _ => label.through(&what, name.span(), protection.level),
            };
            label.escaped(TaintStage::Source, protection)
        })
    }

    /// Any other is no more trusted than the text that goes into its fetch.
    fn fetched(&mut self, element: &Element, ty: &Type, fetch: &Fetch, protection: &Protection) -> Ty {
        let (name, what) = (element.name(), format!("source `{}`", element.name().as_str()));
        let own = protection.level.unwrap_or(self.untrusted()).max(fetch.ceiling);
        let texts = fetch.texts.iter().filter_map(|(by, label)| Some((by, label.lowest()?)));
        let lowest: Option<(&String, &Origin)> =
            texts.rev().max_by_key(|(_, origin)| origin.level).filter(|(_, origin)| origin.level > own);
        let (level, before) =
            lowest.map_or((own, None), |(_, origin)| (origin.level, Some(origin.trail.clone())));
        let label = Taint::entering(name.as_str(), what.clone(), name.span(), level, before);
        let ty = self.labelled(ty, &label.escaped(TaintStage::Source, protection));
        if let Some((by, origin)) = lowest.filter(|_| !self.label(&ty).origins().is_empty()) {
            self.warn_lowered(element, &what, by, origin);
        }
        ty
    }

    fn policy(&mut self, element: &Element) -> Policy {
        let lifetime = |setting| match element.str(setting) {
            Some("forever") => Some(Lifetime::Forever),
            _ => element.millis(setting).map(Lifetime::Millis),
        };
        let ttl = match (element.str(&s::TTL), lifetime(&s::TTL)) {
            (Some("request"), _) => Ttl::Request,
            (_, Some(lifetime)) => Ttl::Cached(lifetime),
            _ if element.has(&s::VERSION) => Ttl::Cached(Lifetime::Forever),
            _ => Ttl::Run,
        };
        if let Some(zero) = element.value(&s::TIMEOUT).filter(|_| element.millis(&s::TIMEOUT) == Some(0)) {
            self.error(Code::InvalidValue, zero.span, "a `timeout` must be a millisecond or more");
        }
        self.check_source_effects(element);
        Policy {
            ttl,
            timeout: element.millis(&s::TIMEOUT).unwrap_or(DEFAULT_TIMEOUT_MILLIS),
            retry_after: element.millis(&s::RETRY_AFTER),
            stale_for: lifetime(&s::STALE_FOR),
            refresh_in_background: element.str(&s::REFRESH) == Some("background"),
            on_error: match element.str(&s::ON_ERROR) {
                Some("omit") => OnError::Omit,
                Some("none") => OnError::None,
                _ => OnError::Fail,
            },
            invalidate_on: element.texts(&s::INVALIDATE_ON).map(|event| event.as_str().to_owned()).collect(),
        }
    }
}
