//! Whose text a value may hold.

use std::rc::Rc;

use crate::compiler::diagnostic::Span;
use crate::plan::Level;

/// The origins of some text. The author's own text, and a value that holds no text, have none.
#[derive(Clone, Debug, Default)]
pub(super) struct Taint(Rc<[Origin]>);

#[derive(Clone, Debug)]
pub(super) struct Origin {
    /// The input, source or param where it entered.
    pub root: Rc<str>,
    pub level: Level,
    pub rules: Vec<(TaintStage, Rc<str>)>,
    pub waiver: Option<Rc<str>>,
    /// Its last stop, which leads back to its first.
    pub trail: Rc<Stop>,
}

/// Where a rule is declared, in the order in which rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TaintStage {
    Field,
    Input,
    Source,
    Param,
}

/// A place that text passes, kept to explain a trust error.
#[derive(Debug)]
pub(super) struct Stop {
    /// Such as "input `post`".
    pub what: String,
    pub span: Span,
    /// The level of the text after it.
    pub level: Level,
    pub before: Option<Rc<Stop>>,
}

/// The `trust=` and `escape=` of a declaration.
#[derive(Clone, Debug, Default)]
pub(super) struct Protection {
    pub level: Option<Level>,
    pub rules: Vec<Rc<str>>,
    pub waiver: Option<Rc<str>>,
}

impl Protection {
    pub fn is_empty(&self) -> bool {
        self.level.is_none() && self.rules.is_empty() && self.waiver.is_none()
    }
}

impl Taint {
    /// Text that enters at `span`, coming from `before` if that decided its level.
    pub fn entering(root: &str, what: String, span: Span, level: Level, before: Option<Rc<Stop>>) -> Taint {
        let trail = Rc::new(Stop { what, span, level, before });
        Taint(Rc::new([Origin { root: root.into(), level, rules: Vec::new(), waiver: None, trail }]))
    }

    pub fn origins(&self) -> &[Origin] {
        &self.0
    }

    pub fn lowest(&self) -> Option<&Origin> {
        self.0.iter().rev().max_by_key(|origin| origin.level)
    }

    pub fn level(&self) -> Level {
        self.lowest().map_or(Level::AUTHOR, |origin| origin.level)
    }

    pub fn join(&self, other: &Taint) -> Taint {
        let is_new = |new: &&Origin| {
            !self.0.iter().any(|old| {
                (&old.root, old.level, &old.rules, &old.waiver)
                    == (&new.root, new.level, &new.rules, &new.waiver)
            })
        };
        Taint(self.0.iter().chain(other.0.iter().filter(is_new)).cloned().collect())
    }

    /// The same text after it has passed `what`, which can lower its level but never raise it.
    pub fn through(&self, what: &str, span: Span, level: Option<Level>) -> Taint {
        self.each(|origin| {
            origin.level = origin.level.max(level.unwrap_or_default());
            let before = Some(origin.trail.clone());
            origin.trail = Rc::new(Stop { what: what.to_owned(), span, level: origin.level, before });
        })
    }

    pub fn escaped(&self, stage: TaintStage, protection: &Protection) -> Taint {
        self.each(|origin| {
            for rule in protection.rules.iter().map(|rule| (stage, rule.clone())) {
                if !origin.rules.contains(&rule) {
                    origin.rules.push(rule);
                }
            }
            origin.waiver = origin.waiver.take().or_else(|| protection.waiver.clone());
        })
    }

    fn each(&self, change: impl Fn(&mut Origin)) -> Taint {
        let mut origins = self.0.to_vec();
        origins.iter_mut().for_each(change);
        Taint(origins.into())
    }
}

impl Origin {
    /// Its stops, from the first.
    pub fn stops(&self) -> Vec<&Stop> {
        let mut stops: Vec<_> =
            std::iter::successors(Some(&*self.trail), |stop| stop.before.as_deref()).collect();
        stops.reverse();
        stops
    }
}
