//! Settings that do nothing where they stand.

use super::Checker;
use super::sections::{LIMITS, Within};
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, Kind};
use crate::plan::{Driver, NOW, Piece, Source, Ttl};

impl Checker<'_> {
    /// Warns if `element` has this setting. One that has lost a part may have lost what gives it an effect.
    fn idle(&mut self, element: &Element, setting: &'static Setting, why: &str) {
        if let Some(at) = element.key(setting).filter(|_| !element.damaged) {
            self.error(Code::NoEffect, at, format!("`{}` does nothing {why}", setting.name));
        }
    }

    pub(super) fn check_section_effects(&mut self, section: &Element, within: Within) {
        let is_sized = LIMITS.iter().any(|(limit, _)| section.has(limit));
        let has_body = [&s::TEXT, &s::TEMPLATE, &s::FILE].into_iter().any(|body| section.has(body));
        if !is_sized {
            self.idle(section, &s::OVERFLOW, "without `max-bytes`, `max-chars` or `max-tokens`");
        }
        // On a group of messages, `shorter` is an error.
        if !is_sized && !section.has(&s::PRIORITY) && within != Within::Prompt {
            self.idle(section, &s::SHORTER, "without a size or a `priority` beside it");
        }
        if !has_body && !section.has(&s::SHORTER) {
            self.idle(section, &s::TRIM, "without a body: each block trims its own");
        }
        match section.child(Kind::Each) {
            Some(each) => self.idle(each, &s::CONCURRENCY, "outside a source"),
            None if has_body => self.idle(section, &s::SEPARATOR, "beside one body, without `each`"),
            None => {}
        }
    }

    pub(super) fn check_history_effects(&mut self, history: &Element) {
        if !history.has(&s::PRIORITY) {
            self.idle(history, &s::STEP, "without a `priority`");
        }
    }

    /// A block or a group may also serve a prompt that has a budget, so only what is written here counts.
    pub(super) fn check_prompt_effects(&mut self, prompt: &Element) {
        if prompt.child(Kind::Budget).is_none() && !prompt.damaged {
            for part in &prompt.children {
                self.idle(part, &s::PRIORITY, "in a prompt without a `budget`");
            }
        }
    }

    pub(super) fn check_source_effects(&mut self, source: &Element) {
        match source.str(&s::TTL) {
            Some("request") => self.idle(source, &s::VERSION, "beside `ttl=request`"),
            Some("forever") if !source.has(&s::VERSION) => {
                self.idle(source, &s::STALE_FOR, "beside `ttl=forever`, as the value never expires");
            }
            _ => {}
        }
        if source.str(&s::REFRESH) == Some("background") && !source.has(&s::STALE_FOR) {
            self.idle(source, &s::REFRESH, "without `stale-for`, which says how old a value may be served");
        }
        if source.has(&s::VALUE) || source.has(&s::ENV) {
            self.idle(source, &s::TIMEOUT, "for `value` or `env`, which never wait");
        }
    }

    /// What a driver prints is in the cache key, so one that prints the time never finds its entry again.
    pub(super) fn check_clock_in_key(&mut self, element: &Element, source: &Source) {
        if !matches!(source.policy.ttl, Ttl::Cached(_)) {
            return;
        }
        let printed = match &source.driver {
            Driver::File { path, .. } => vec![*path],
            Driver::Exec { command, .. } => command.clone(),
            Driver::Http(http) => {
                http.headers.iter().map(|(_, value)| *value).chain(http.body).chain([http.url]).collect()
            }
            _ => source.asked(&self.plan).map_or(Vec::new(), |prompt| self.plan.templates_of(prompt)),
        };
        let mut pieces = printed
            .iter()
            .filter_map(|id| self.plan.templates.get(id.0))
            .flat_map(|template| &template.pieces);
        if pieces.any(|piece| matches!(piece, Piece::Print(print) if print.source == NOW)) {
            let setting = if element.has(&s::TTL) { &s::TTL } else { &s::VERSION };
            self.idle(element, setting, "for a fetch that prints `now`, as each second asks anew; print `today`, or round with `date`");
        }
    }

    pub(super) fn check_model_effects(&mut self, model: &Element) {
        if !model.has(&s::API) {
            for setting in [&s::BASE_URL, &s::KEY] {
                self.idle(model, setting, "without an `api`, as the host's function makes the call");
            }
        }
    }
}
