//! Warnings for settings that have no effect where they are written.

use super::Checker;
use super::bodies::{BODIES, dialect_of};
use super::sections::{LIMITS, ParentKind};
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind};
use crate::plan::{Dialect, NOW, Piece, Source, Ttl};

impl Checker<'_> {
    /// Warns if `element` has `setting`, unless a lost part of the element may give the setting an effect.
    fn warn_no_effect(&mut self, element: &Element, setting: &'static Setting, why: &str) {
        if let Some(at) = element.key(setting).filter(|_| !element.has_errors) {
            self.error(Code::NoEffect, at, format!("`{}` does nothing {why}", setting.name));
        }
    }

    pub(super) fn check_section_effects(&mut self, section: &Element, parent: ParentKind) {
        let is_sized = LIMITS.iter().any(|(limit, _)| section.has(limit));
        let has_body = BODIES.into_iter().any(|body| section.has(body));
        if !is_sized {
            self.warn_no_effect(section, &s::OVERFLOW, "without `max-bytes`, `max-chars` or `max-tokens`");
        }
        // On a group of messages, `shorter` is an error.
        if !is_sized && !section.has(&s::PRIORITY) && parent != ParentKind::Prompt {
            self.warn_no_effect(section, &s::SHORTER, "without a size or a `priority` beside it");
        }
        if !has_body && !section.has(&s::SHORTER) {
            self.warn_no_effect(section, &s::TRIM, "without a body: each block trims its own");
        }
        if !section.has(&s::TEXT) && !section.has(&s::TEMPLATE) {
            self.warn_no_effect(section, &s::DIALECT, "without `text` or `template`");
        }
        if dialect_of(section) != Dialect::Jinja2 {
            self.warn_no_effect(section, &s::WHITESPACE, "without `dialect=jinja2`");
            self.warn_no_effect(section, &s::INCLUDE_ROOT, "without `dialect=jinja2`");
        }
        match section.child(ElementKind::Each) {
            Some(each) => self.warn_no_effect(each, &s::CONCURRENCY, "outside a source"),
            None if has_body => {
                self.warn_no_effect(section, &s::SEPARATOR, "beside one body, without `each`")
            }
            None => {}
        }
    }

    pub(super) fn check_history_effects(&mut self, history: &Element) {
        if !history.has(&s::PRIORITY) && history.child(ElementKind::Summarize).is_none() {
            self.warn_no_effect(history, &s::STEP, "without a `priority`");
        }
    }

    /// Checks only the prompt's own children: a block or a group may also serve a prompt that has a budget.
    pub(super) fn check_prompt_effects(&mut self, prompt: &Element) {
        if prompt.child(ElementKind::Budget).is_none() && !prompt.has_errors {
            for part in &prompt.children {
                self.warn_no_effect(part, &s::PRIORITY, "in a prompt without a `budget`");
            }
        }
    }

    pub(super) fn check_source_effects(&mut self, source: &Element) {
        match source.str(&s::TTL) {
            Some("request") => self.warn_no_effect(source, &s::VERSION, "beside `ttl=request`"),
            Some("forever") if !source.has(&s::VERSION) && source.child(ElementKind::Mcp).is_none() => {
                let why = "beside `ttl=forever`, as the value never expires";
                self.warn_no_effect(source, &s::STALE_FOR, why);
            }
            _ => {}
        }
        if source.str(&s::REFRESH) == Some("background") && !source.has(&s::STALE_FOR) {
            let why = "without `stale-for`, which says how old a value may be served";
            self.warn_no_effect(source, &s::REFRESH, why);
        }
        if !source.has(&s::FILES) {
            self.warn_no_effect(source, &s::TOWARD, "without `files`");
        }
        if source.has(&s::VALUE) || source.has(&s::ENV) {
            self.warn_no_effect(source, &s::TIMEOUT, "for `value` or `env`, which never wait");
        }
    }

    /// Warns if a cached source prints `now`. Prints are part of the cache key, so every lookup misses.
    pub(super) fn check_clock_in_key(&mut self, element: &Element, source: &Source) {
        if !matches!(source.policy.ttl, Ttl::Cached(_)) {
            return;
        }
        let asked = source.asked_prompt(&self.plan);
        let printed =
            asked.map_or_else(|| source.driver.templates(), |prompt| self.plan.templates_of(prompt));
        let templates = printed.iter().filter_map(|id| self.plan.templates.get(id.0));
        let mut pieces = templates.flat_map(|template| &template.pieces);
        if pieces.any(|piece| matches!(piece, Piece::Print(print) if print.source == NOW)) {
            let setting = if element.has(&s::TTL) { &s::TTL } else { &s::VERSION };
            self.warn_no_effect(element, setting, "for a fetch that prints `now`, as each second asks anew; print `today`, or round with `date`");
        }
    }

    pub(super) fn check_model_effects(&mut self, model: &Element) {
        if !model.has(&s::API) {
            for setting in [&s::BASE_URL, &s::KEY, &s::MODEL_TIMEOUT] {
                let why = "without an `api`, as the host's function makes the call";
                self.warn_no_effect(model, setting, why);
            }
        }
    }
}
