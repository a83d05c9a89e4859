//! What has changed between two versions of a project, and what a reviewer must not miss.
//!
//! It compares plans, so the order and layout of declarations never show.

mod changes;
mod host;
mod prefix;
mod protection;
mod render;
mod tools;
mod trust;

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::Serialize;

use super::outline::{self, Outline, Part};
use super::{Subject, visible};
use crate::plan::Plan;

pub(crate) use changes::Change;

#[derive(Serialize)]
pub(crate) struct Diff<'a> {
    pub findings: Vec<Finding>,
    pub changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    pub message: String,
    /// The prompts that it is about, unless it is about the whole project.
    pub prompts: BTreeSet<String>,
}

/// From the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FindingKind {
    /// Text is more trusted than it was.
    TrustRaised,
    /// A new `escape=none` or `allow`.
    NewWaiver,
    /// An `unprotect`, or a dropped rule, frame, key or `min-trust`.
    ProtectionLost,
    /// A new program, host, file or variable, or something local that is sent to a host.
    NewAccess,
    /// Foreign text reaches a prompt, or its system message, for the first time.
    NewExposure,
    /// A host that works with the old version may not with the new.
    BreaksHost,
    /// Prose names a tool that is no longer offered.
    RemovedTool,
    /// The provider's cache will miss.
    PrefixMoved,
}

/// One of the two versions.
struct Side<'a> {
    subject: &'a Subject,
    plan: &'a Plan,
    outlines: Vec<Outline<'a>>,
}

impl<'a> Side<'a> {
    fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.outlines.iter().flat_map(Outline::walk)
    }

    /// The prompts that both have.
    fn shared_with<'s>(&'s self, new: &'s Side<'a>) -> impl Iterator<Item = [&'s Outline<'a>; 2]> {
        self.outlines.iter().filter_map(|old| {
            let found = new.outlines.binary_search_by_key(&old.name, |new| new.name).ok()?;
            Some([old, new.outlines.get(found)?])
        })
    }
}

/// What holds in several prompts is told once.
#[derive(Default)]
struct Findings(BTreeMap<(FindingKind, String), BTreeSet<String>>);

impl Findings {
    fn add(&mut self, kind: FindingKind, prompt: Option<&str>, message: String) {
        self.0.entry((kind, visible(&message))).or_default().extend(prompt.map(visible));
    }
}

impl<'a> Diff<'a> {
    pub fn between(old: &'a Subject, new: &'a Subject) -> Self {
        let [old, new] = [old, new].map(|subject| Side {
            subject,
            plan: &subject.plan,
            outlines: outline::outlines(subject),
        });
        let mut findings = Findings::default();
        for compare in [trust::compare, protection::compare, host::compare, tools::compare, prefix::compare] {
            compare(&old, &new, &mut findings);
        }
        let findings =
            findings.0.into_iter().map(|((kind, message), prompts)| Finding { kind, message, prompts });
        Diff { findings: findings.collect(), changes: changes::between(&old, &new) }
    }
}
