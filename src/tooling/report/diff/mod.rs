//! The changes between two versions of a project, and the findings that a reviewer must not miss.
//!
//! Plans are compared, not files, so the order and layout of declarations never show.

mod changes;
mod flows;
mod host;
mod prefix;
mod protection;
mod render;
mod tools;
mod trust;

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::Serialize;

use super::outline::{self, PromptOutline, PromptPart, TaintFlow};
use super::{ReportSubject, escape_hidden};
use crate::plan::Plan;

pub(crate) use changes::DeclarationChange;

#[derive(Serialize)]
pub(crate) struct PlanDiff<'a> {
    pub findings: Vec<DiffFinding>,
    pub changes: Vec<DeclarationChange<'a>>,
}

#[derive(Serialize)]
pub(crate) struct DiffFinding {
    pub kind: FindingKind,
    pub message: String,
    /// The affected prompts. Empty if the finding is about the whole project.
    pub prompts: BTreeSet<String>,
}

/// From the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FindingKind {
    /// Private text, untrusted text and a tool that sends anywhere now meet in a prompt.
    NewFlow,
    /// Text is more trusted than it was.
    TrustRaised,
    /// A new `escape=none` or `allow`.
    NewWaiver,
    /// An `unprotect`, or a dropped rule, frame, key, `min-trust` or `private`, or a weakened effect or `chosen-by`.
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

/// The old or the new version of the project.
struct PlanVersion<'a> {
    subject: &'a ReportSubject,
    plan: &'a Plan,
    outlines: Vec<PromptOutline<'a>>,
}

impl<'a> PlanVersion<'a> {
    fn parts(&self) -> impl Iterator<Item = &PromptPart<'a>> {
        self.outlines.iter().flat_map(PromptOutline::walk)
    }

    fn flows(&self) -> impl Iterator<Item = TaintFlow<'_, 'a>> {
        self.outlines.iter().flat_map(PromptOutline::flows)
    }

    /// The old and new outline of each prompt that both versions have.
    fn shared_with<'s>(&'s self, new: &'s Self) -> impl Iterator<Item = [&'s PromptOutline<'a>; 2]> {
        self.outlines.iter().filter_map(|old| {
            let found = new.outlines.binary_search_by_key(&old.name, |new| new.name).ok()?;
            Some([old, new.outlines.get(found)?])
        })
    }
}

/// The prompts of each finding, so that a finding which several prompts share is reported once.
#[derive(Default)]
struct FindingSet(BTreeMap<(FindingKind, String), BTreeSet<String>>);

impl FindingSet {
    fn add(&mut self, kind: FindingKind, prompt: Option<&str>, message: String) {
        self.0.entry((kind, escape_hidden(&message))).or_default().extend(prompt.map(escape_hidden));
    }
}

impl<'a> PlanDiff<'a> {
    pub fn between(old: &'a ReportSubject, new: &'a ReportSubject) -> Self {
        let [old, new] = [old, new].map(|subject| PlanVersion {
            subject,
            plan: &subject.plan,
            outlines: outline::outlines(subject),
        });
        let mut findings = FindingSet::default();
        for compare in [
            flows::compare,
            trust::compare,
            protection::compare,
            host::compare,
            tools::compare,
            prefix::compare,
        ] {
            compare(&old, &new, &mut findings);
        }
        let findings =
            findings.0.into_iter().map(|((kind, message), prompts)| DiffFinding { kind, message, prompts });
        PlanDiff { findings: findings.collect(), changes: changes::between(&old, &new) }
    }
}
