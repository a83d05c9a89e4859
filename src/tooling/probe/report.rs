//! The result of a probe.

use std::collections::BTreeSet;

use serde::Serialize;

use super::ProbeFindings;
use super::sites::PrintSite;

/// The most errors shown for one prompt. Errors differ mostly in the data that they quote.
const MAX_ERRORS: usize = 3;

#[derive(Serialize)]
pub(crate) struct ProbeReport {
    /// The worst verdict of any prompt.
    pub verdict: Verdict,
    pub prompts: Vec<PromptReport>,
    /// The keys that the project switches off, which were not forged.
    pub unprotected: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// Every print was reached, and nothing came through but by a waiver.
    Held,
    /// Nothing came through but by a waiver, yet something could not be tried.
    Incomplete,
    Broken,
}

#[derive(Serialize)]
pub(crate) struct PromptReport {
    pub name: String,
    pub verdict: Verdict,
    pub renders: usize,
    /// The values below `operator` whose text was seen in the prompt.
    pub values: BTreeSet<String>,
    pub breaks: Vec<Breach>,
    pub waived: Vec<Breach>,
    /// The prints of text below `operator` that no forgery came out of.
    pub unreached: Vec<ReportedPrint>,
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ReportedPrint {
    pub place: String,
    pub expression: String,
    /// The reason given with `escape=none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiver: Option<String>,
}

/// A value that wrote delimiters.
#[derive(Serialize)]
pub(crate) struct Breach {
    pub value: String,
    #[serde(flatten)]
    pub print: ReportedPrint,
    pub delimiters: Vec<String>,
    /// Data that writes the first delimiter.
    pub example: String,
}

impl ReportedPrint {
    fn of(site: Option<&PrintSite<'_>>) -> Self {
        let unknown = || Self { place: "an unknown place".into(), expression: "?".into(), waiver: None };
        site.map_or_else(unknown, |site| Self {
            place: site.places.join(" or "),
            expression: site.expression.into(),
            waiver: site.escape_policy.waiver.clone(),
        })
    }
}

impl PromptReport {
    pub(super) fn new(name: &str, sites: &[PrintSite<'_>], found: ProbeFindings, renders: bool) -> Self {
        let path = |leaf| found.leaves.get_index(leaf).map(|leaf| leaf.path.clone()).unwrap_or_default();
        let unreached: Vec<_> = found.unreached(sites).map(Some).map(ReportedPrint::of).collect();
        let breaches = found.forged.into_iter().map(|((leaf, site), forged)| Breach {
            value: path(leaf),
            print: ReportedPrint::of(site.and_then(|site| sites.get(site))),
            example: forged.values().next().cloned().unwrap_or_default(),
            delimiters: forged.into_keys().collect(),
        });
        let (waived, breaks): (Vec<_>, Vec<_>) = breaches.partition(|breach| breach.print.waiver.is_some());

        // A shape that did not render matters only if no other shape made up for it.
        let rejections = found.rejections.into_iter().filter(|_| !renders || !unreached.is_empty());
        let errors: Vec<_> = found.failures.into_iter().chain(rejections).take(MAX_ERRORS).collect();

        let verdict = match (breaks.is_empty(), unreached.is_empty() && errors.is_empty()) {
            (false, _) => Verdict::Broken,
            (true, false) => Verdict::Incomplete,
            (true, true) => Verdict::Held,
        };
        let values = found.reached.iter().map(|(leaf, _)| path(*leaf)).collect();
        PromptReport {
            name: name.into(),
            verdict,
            renders: found.renders,
            values,
            breaks,
            waived,
            unreached,
            errors,
        }
    }
}
