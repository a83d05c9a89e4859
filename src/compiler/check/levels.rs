//! Trust levels and escaping rules, built in and declared.

use std::rc::Rc;

use super::Checker;
use super::names::Namespace;
use super::taint::Protection;
use super::walk::cycle;
use crate::compiler::diagnostic::{Code, Span};
use crate::compiler::limits::NESTING;
use crate::compiler::syntax::settings::{BELOW, ESCAPE, FRAMED, REASON, TRUST};
use crate::compiler::syntax::{Element, Kind, Text};
use crate::plan::{Allowance, BUILT_IN_LEVELS, Checks, Level, Step};
use crate::runtime::suggest::{self, quoted};

const WAIVER: &str = "none";
const BUILT_IN_RULES: [(&str, Step); 5] = [
    ("line", Step::Line),
    ("quote", Step::Quote),
    ("xml", Step::Xml),
    ("lt", Step::Lt),
    ("datamark", Step::Datamark),
];

#[derive(Default)]
pub(super) struct LevelRules {
    pub framed: bool,
    pub escaping: Protection,
}

impl<'a> Checker<'a> {
    pub(super) fn declare_rules(&mut self) {
        self.rules.extend(BUILT_IN_RULES.map(|(name, step)| (name.to_owned(), Rc::from([step]))));
        for rule in self.names.all(Namespace::Rule) {
            let name = rule.name();
            if name.as_str() == WAIVER || BUILT_IN_RULES.iter().any(|(known, _)| *known == name.as_str()) {
                self.error(
                    Code::DuplicateName,
                    name.span(),
                    format!("`{}` is a built-in rule", name.as_str()),
                );
            }
            self.rule(name, &mut Vec::new());
        }
    }

    /// The steps of a rule. `open` holds the rules that are being written out.
    fn rule(&mut self, name: &Text, open: &mut Vec<&'a str>) -> Option<Rc<[Step]>> {
        self.mention_of(Namespace::Rule, name.as_str(), name.inner());
        if let Some(steps) = self.rules.get(name.as_str()) {
            return Some(steps.clone());
        }
        let Some(element) = self.names.get(Namespace::Rule, name.as_str()) else {
            let built_in: Vec<_> = BUILT_IN_RULES.iter().map(|(name, _)| *name).chain([WAIVER]).collect();
            match name.as_str() {
                WAIVER => self.error(Code::Conflict, name.span(), "a rule cannot use `none`"),
                other => self.unknown(Namespace::Rule, other, name.span(), &built_in),
            }
            return None;
        };
        if let Some(start) = open.iter().position(|open| *open == name.as_str()) {
            self.report(cycle(open.iter().skip(start).copied(), name.span()));
            return None;
        }
        if !self.may_expand(name.span(), open.len(), 0) {
            return None;
        }
        open.push(element.name().as_str());
        let steps: Rc<[Step]> = self.steps(element, open).into();
        open.pop();
        self.rules.insert(name.as_str().to_owned(), steps.clone());
        Some(steps)
    }

    fn steps(&mut self, rule: &'a Element, open: &mut Vec<&'a str>) -> Vec<Step> {
        let mut steps = Vec::new();
        for step in &rule.children {
            match (step.kind, step.word(0), step.word(1)) {
                (Kind::Replace, Some(from), _) if from.as_str().is_empty() => {
                    self.error(Code::InvalidValue, from.span(), "the text to replace is empty");
                }
                (Kind::Replace, Some(from), Some(to)) => {
                    steps.push(Step::Replace { from: from.as_str().to_owned(), to: to.as_str().to_owned() });
                }
                (Kind::UseRule, ..) => {
                    for name in step.words() {
                        add_once(&mut steps, &self.rule(name, open).unwrap_or_default());
                    }
                }
                _ => {}
            }
        }
        if rule.children.is_empty() && !rule.damaged {
            let help = "give it `replace OLD NEW` or `use RULE`";
            self.error_with_help(Code::Missing, rule.name().span(), "this rule has no steps", help);
        }
        steps
    }

    pub(super) fn declare_levels(&mut self) {
        self.plan.levels.push("author".to_owned());
        self.levels.push(LevelRules::default());
        let declared = self.names.all(Namespace::Level);
        for name in BUILT_IN_LEVELS.into_iter().skip(1) {
            self.add_level(name, name == "untrusted", &declared, 0);
        }
        for level in &declared {
            self.check_placed(level);
        }
        // Misplaced ones still get a level, so that their uses are not reported too.
        for level in declared {
            if self.level_named(level.name().as_str()).is_none() {
                self.expect_error(level.name().span());
                self.plan.levels.push(level.name().as_str().to_owned());
                self.levels.push(LevelRules::default());
            }
        }
    }

    pub(super) fn record_checks(&mut self) {
        let levels = self.plan.levels.iter().zip(&self.levels);
        let framed_levels = levels.filter(|(_, rules)| rules.framed).map(|(name, _)| name.clone()).collect();
        let allowances = self.declarations.walk().flat_map(|(place, element)| {
            element.all(Kind::Allow).map(move |allow| Allowance {
                place: place.clone(),
                code: allow.name().as_str().to_owned(),
                reason: allow.str(&REASON).unwrap_or_default().to_owned(),
            })
        });
        self.plan.checks = Some(Checks { framed_levels, allowances: allowances.collect() });
    }

    /// Adds a level and then those below it. Several below the same one are ordered by name.
    fn add_level(&mut self, name: &str, framed: bool, declared: &[&'a Element], depth: usize) {
        let element = self.names.get(Namespace::Level, name);
        let framed = element.and_then(|level| level.flag(&FRAMED)).unwrap_or(framed);
        let escaping =
            element.map(|level| self.inside(level, |this| this.protection(level))).unwrap_or_default();
        self.plan.levels.push(name.to_owned());
        self.levels.push(LevelRules { framed, escaping });
        for level in declared.iter().filter(|level| level.str(&BELOW) == Some(name) && depth < NESTING) {
            let below = level.name().as_str();
            if !BUILT_IN_LEVELS.contains(&below) {
                self.add_level(below, framed, declared, depth + 1);
            }
        }
    }

    fn check_placed(&mut self, level: &Element) {
        let (name, span) = (level.name().as_str(), level.name().span());
        level
            .texts(&BELOW)
            .for_each(|above| self.mention_of(Namespace::Level, above.as_str(), above.inner()));
        match level.text(&BELOW) {
            _ if name == "author" => {
                self.error(Code::InvalidName, span, "the author's level cannot be changed")
            }
            Some(above) if BUILT_IN_LEVELS.contains(&name) => {
                self.error(
                    Code::Conflict,
                    above.span(),
                    format!("the built-in level `{name}` cannot be moved"),
                );
            }
            _ if self.level_named(name).is_some() => {}
            None if level.damaged => {}
            None => {
                let message = format!("the new level {} does not say where it stands", quoted(name));
                let near =
                    suggest::nearest(name, BUILT_IN_LEVELS).map(|near| format!("did you mean `{near}`?"));
                self.error_with_help(
                    Code::Missing,
                    span,
                    message,
                    near.unwrap_or("add `below=LEVEL`".to_owned()),
                );
            }
            Some(above) if self.names.get(Namespace::Level, above.as_str()).is_none() => {
                self.unknown(Namespace::Level, above.as_str(), above.span(), &BUILT_IN_LEVELS);
            }
            Some(above) => self.check_level_cycle(name, above),
        }
    }

    /// Reports a circle of `below`s once, at the first of its levels by name.
    fn check_level_cycle(&mut self, name: &str, above: &Text) {
        let next = |name: &&str| self.names.get(Namespace::Level, name)?.str(&BELOW);
        let chain: Vec<_> = std::iter::successors(Some(name), next).take(NESTING + 2).collect();
        match chain.iter().skip(1).position(|level| *level == name) {
            Some(end) if chain.iter().min() == Some(&name) => {
                self.report(cycle(chain.into_iter().take(end + 1), above.span()));
            }
            None if self.level_named(above.as_str()).is_some() => {
                self.may_expand(above.span(), NESTING, 0);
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

    pub(super) fn level(&mut self, name: &Text) -> Option<Level> {
        self.mention_of(Namespace::Level, name.as_str(), name.inner());
        let level = self.level_named(name.as_str());
        if level.is_none() {
            self.unknown(Namespace::Level, name.as_str(), name.span(), &BUILT_IN_LEVELS);
        }
        level
    }

    /// Reads `trust=`, `escape=` and `reason=`. A wrong level counts as the highest, which raises no more errors.
    pub(super) fn protection(&mut self, element: &Element) -> Protection {
        let mut protection = Protection::default();
        if element.has(&TRUST) {
            let level = element.text(&TRUST).and_then(|name| self.level(name));
            protection.level = Some(level.unwrap_or(Level::OPERATOR));
        }
        let mut waived_at: Option<Span> = None;
        for name in element.texts(&ESCAPE) {
            if name.as_str() == WAIVER {
                waived_at = Some(name.span());
                protection.waiver = Some(self.reason(element, name.span(), "`escape=none`").into());
            } else if self.rule(name, &mut Vec::new()).is_some() {
                protection.rules.push(name.as_str().into());
            }
        }
        match (waived_at, element.key(&REASON)) {
            (Some(at), _) if !protection.rules.is_empty() => {
                self.error(Code::Conflict, at, "`none` cancels the rules beside it");
            }
            (None, Some(at)) if !element.has(&ESCAPE) => {
                let help = "it goes with `escape=none`; for a note, use `about`";
                self.error_with_help(Code::NoEffect, at, "this `reason` explains nothing", help);
            }
            _ => {}
        }
        protection
    }
}

/// Appends the steps of a rule that are not there already: rules add up, each applied once.
pub(super) fn add_once(steps: &mut Vec<Step>, rule: &[Step]) {
    let new: Vec<_> = rule.iter().filter(|step| !steps.contains(step)).cloned().collect();
    steps.extend(new);
}
