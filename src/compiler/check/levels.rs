//! Trust levels and escaping rules, built in and declared.

use std::rc::Rc;

use super::Checker;
use super::names::Namespace;
use super::pass::cycle_error;
use super::taint::TrustSettings;
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;
use crate::compiler::syntax::settings::{BELOW, ESCAPE, FRAMED, PRIVATE, REASON, TRUST};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{AUTHOR_LEVEL, Allowance, BUILT_IN_LEVELS, Checks, EscapeStep, Level};
use crate::runtime::suggest::{self, Help};
use crate::runtime::wording::quoted;

const WAIVER: &str = "none";
const BUILT_IN_RULES: [(&str, EscapeStep); 7] = [
    ("line", EscapeStep::Line),
    ("quote", EscapeStep::Quote),
    ("xml", EscapeStep::Xml),
    ("lt", EscapeStep::Lt),
    ("datamark", EscapeStep::Datamark),
    ("verbatim", EscapeStep::Verbatim),
    ("keys", EscapeStep::Keys),
];

#[derive(Default)]
pub(super) struct LevelRules {
    pub framed: bool,
    pub escaping: TrustSettings,
}

impl<'a> Checker<'a> {
    pub(super) fn declare_rules(&mut self) {
        self.rules.extend(BUILT_IN_RULES.map(|(name, step)| (name.to_owned(), Rc::from([step]))));
        for rule in self.names.all(Namespace::Rule) {
            let name = rule.name();
            if name.as_str() == WAIVER || BUILT_IN_RULES.iter().any(|(known, _)| *known == name.as_str()) {
                let message = format!("`{}` is a built-in rule", name.as_str());
                self.error(Code::DuplicateName, name.span(), message);
            }
            self.resolve_rule(name, &mut Vec::new());
        }
    }

    /// The steps of a rule. `open` is the stack of rules being expanded, for cycle detection.
    fn resolve_rule(&mut self, name: &Text, open: &mut Vec<&'a str>) -> Option<Rc<[EscapeStep]>> {
        self.mention_of(Namespace::Rule, name.as_str(), name.inner());
        if let Some(steps) = self.rules.get(name.as_str()) {
            return Some(steps.clone());
        }
        let Some(element) = self.names.get(Namespace::Rule, name.as_str()) else {
            let built_in: Vec<_> = BUILT_IN_RULES.iter().map(|(name, _)| *name).chain([WAIVER]).collect();
            match name.as_str() {
                WAIVER => self.error(Code::Conflict, name.span(), "a rule cannot use `none`"),
                other => self.report_unknown(Namespace::Rule, other, name.span(), &built_in),
            }
            return None;
        };
        if let Some(start) = open.iter().position(|open| *open == name.as_str()) {
            self.report(cycle_error(open.iter().skip(start).copied(), name.span()));
            return None;
        }
        if !self.try_expand(name.span(), open.len(), 0) {
            return None;
        }
        open.push(element.name().as_str());
        let steps: Rc<[EscapeStep]> = self.rule_steps(element, open).into();
        open.pop();
        self.rules.insert(name.as_str().to_owned(), steps.clone());
        Some(steps)
    }

    fn rule_steps(&mut self, rule: &'a Element, open: &mut Vec<&'a str>) -> Vec<EscapeStep> {
        let mut steps = Vec::new();
        for step in &rule.children {
            match (step.kind, step.word(0), step.word(1)) {
                (ElementKind::Replace, Some(from), _) if from.as_str().is_empty() => {
                    self.error(Code::InvalidValue, from.span(), "the text to replace is empty");
                }
                (ElementKind::Replace, Some(from), Some(to)) => {
                    steps.push(EscapeStep::Replace {
                        from: from.as_str().to_owned(),
                        to: to.as_str().to_owned(),
                    });
                }
                (ElementKind::UseRule, ..) => {
                    for name in step.words() {
                        add_once(&mut steps, &self.resolve_rule(name, open).unwrap_or_default());
                    }
                }
                _ => {}
            }
        }
        if rule.children.is_empty() && !rule.has_errors {
            let help = "give it `replace OLD NEW` or `use RULE`";
            self.error_with_help(Code::Missing, rule.name().span(), "this rule has no steps", help);
        }
        steps
    }

    pub(super) fn declare_levels(&mut self) {
        self.plan.levels.push(AUTHOR_LEVEL.to_owned());
        self.levels.push(LevelRules::default());
        let declared = self.names.all(Namespace::Level);
        for name in BUILT_IN_LEVELS {
            self.add_level(name, name == "untrusted", &declared, 0);
        }
        for level in &declared {
            self.check_level_position(level);
        }
        // A misplaced level is still added, so that its uses are not reported too.
        for level in declared {
            if self.level_named(level.name().as_str()).is_none() {
                self.mark_unchecked(level.name().span());
                self.plan.levels.push(level.name().as_str().to_owned());
                self.levels.push(LevelRules::default());
            }
        }
    }

    pub(super) fn record_checks(&mut self) {
        let levels = self.plan.levels.iter().zip(&self.levels);
        let framed_levels = levels.filter(|(_, rules)| rules.framed).map(|(name, _)| name.clone()).collect();
        let allowances = self.declarations.walk().flat_map(|(place, element)| {
            element.all(ElementKind::Allow).map(move |allow| Allowance {
                place: place.clone(),
                code: allow.name().as_str().to_owned(),
                reason: allow.str(&REASON).unwrap_or_default().to_owned(),
            })
        });
        self.plan.checks = Some(Checks { framed_levels, allowances: allowances.collect() });
    }

    /// Adds a level and then the levels declared below it, in order of name.
    fn add_level(&mut self, name: &str, framed: bool, declared: &[&'a Element], depth: usize) {
        let element = self.names.get(Namespace::Level, name);
        let framed = element.and_then(|level| level.flag(&FRAMED)).unwrap_or(framed);
        let escaping = element
            .map(|level| self.in_declaration(level, |this| this.trust_settings(level)))
            .unwrap_or_default();
        self.plan.levels.push(name.to_owned());
        self.levels.push(LevelRules { framed, escaping });
        for level in declared.iter().filter(|level| level.str(&BELOW) == Some(name) && depth < NESTING) {
            let below = level.name().as_str();
            if below != AUTHOR_LEVEL && !BUILT_IN_LEVELS.contains(&below) {
                self.add_level(below, framed, declared, depth + 1);
            }
        }
    }

    fn check_level_position(&mut self, level: &Element) {
        let name = level.name().as_str();
        let span = level.name().span();
        for above in level.texts(&BELOW) {
            self.mention_of(Namespace::Level, above.as_str(), above.inner());
        }
        match level.text(&BELOW) {
            _ if name == AUTHOR_LEVEL => {
                self.error(Code::InvalidName, span, "the author's level cannot be changed")
            }
            Some(above) if BUILT_IN_LEVELS.contains(&name) => {
                let message = format!("the built-in level `{name}` cannot be moved");
                self.error(Code::Conflict, above.span(), message);
            }
            _ if self.level_named(name).is_some() => {}
            None if level.has_errors => {}
            None => {
                let message = format!("the new level {} does not say where it stands", quoted(name));
                let near = suggest::nearest(name, BUILT_IN_LEVELS);
                let help = near.map_or_else(|| "add `below=LEVEL`".into(), Help::did_you_mean);
                self.error_with_help(Code::Missing, span, message, help);
            }
            Some(above) if self.names.get(Namespace::Level, above.as_str()).is_none() => {
                self.report_unknown(Namespace::Level, above.as_str(), above.span(), &BUILT_IN_LEVELS);
            }
            Some(above) => self.check_level_cycle(name, above),
        }
    }

    /// Reports a cycle of `below`s once, at the level whose name sorts first.
    fn check_level_cycle(&mut self, name: &str, above: &Text) {
        let next = |name: &&str| self.names.get(Namespace::Level, name)?.str(&BELOW);
        let chain: Vec<_> = std::iter::successors(Some(name), next).take(NESTING + 2).collect();
        match chain.iter().skip(1).position(|level| *level == name) {
            Some(end) if chain.iter().min() == Some(&name) => {
                self.report(cycle_error(chain.into_iter().take(end + 1), above.span()));
            }
            None if self.level_named(above.as_str()).is_some() => {
                self.try_expand(above.span(), NESTING, 0);
            }
            _ => {}
        }
    }

    pub(super) fn level_named(&self, name: &str) -> Option<Level> {
        self.plan.levels.iter().skip(1).position(|level| level == name).map(|index| Level(index + 1))
    }

    pub(super) fn untrusted(&self) -> Level {
        self.level_named("untrusted").unwrap_or(Level(usize::MAX))
    }

    pub(super) fn model_level(&self) -> Level {
        self.level_named("model").unwrap_or(Level(usize::MAX))
    }

    pub(super) fn resolve_level(&mut self, name: &Text) -> Option<Level> {
        self.mention_of(Namespace::Level, name.as_str(), name.inner());
        let level = self.level_named(name.as_str());
        if level.is_none() {
            self.report_unknown(Namespace::Level, name.as_str(), name.span(), &BUILT_IN_LEVELS);
        }
        level
    }

    /// Reads `trust=`, `private=`, `escape=` and `reason=`. A bad level counts as `operator`, to avoid further errors.
    pub(super) fn trust_settings(&mut self, element: &Element) -> TrustSettings {
        let is_private = element.flag(&PRIVATE) == Some(true);
        let mut settings = TrustSettings { is_private, ..TrustSettings::default() };
        if element.has(&TRUST) {
            let level = element.text(&TRUST).and_then(|name| self.resolve_level(name));
            settings.level = Some(level.unwrap_or(Level::OPERATOR));
        }
        let mut waived_at = None;
        for name in element.texts(&ESCAPE) {
            if name.as_str() == WAIVER {
                waived_at = Some(name.span());
                settings.waiver = Some(self.required_reason(element, name.span(), "`escape=none`").into());
            } else if self.resolve_rule(name, &mut Vec::new()).is_some() {
                settings.rules.push(name.as_str().into());
            }
        }
        match (waived_at, element.key(&REASON)) {
            (Some(at), _) if !settings.rules.is_empty() => {
                self.error(Code::Conflict, at, "`none` cancels the rules beside it");
            }
            (None, Some(at)) if !element.has(&ESCAPE) => {
                let help = "it goes with `escape=none`; for a note, use `about`";
                self.error_with_help(Code::NoEffect, at, "this `reason` explains nothing", help);
            }
            _ => {}
        }
        settings
    }
}

/// Appends the steps of `rule` that `steps` lacks: rules accumulate, and each step applies once.
pub(super) fn add_once(steps: &mut Vec<EscapeStep>, rule: &[EscapeStep]) {
    let new: Vec<_> = rule.iter().filter(|step| !steps.contains(step)).cloned().collect();
    steps.extend(new);
}
