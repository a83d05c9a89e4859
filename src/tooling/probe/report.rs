//! What a probe found.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Findings;
use super::data::Leaves;
use super::sites::Site;

/// Errors shown for one prompt. They differ mostly in the data that they quote.
const MOST_ERRORS: usize = 3;

#[derive(Serialize)]
pub(crate) struct Report {
    /// The worst of the prompts'.
    pub verdict: Verdict,
    pub prompts: Vec<PromptReport>,
    /// The keys that the project switches off, which were not forged.
    pub unprotected: Vec<String>,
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
    pub breaks: Vec<Passage>,
    pub waived: Vec<Passage>,
    /// The prints of text below `operator` that no forgery came out of.
    pub unreached: Vec<Print>,
    pub errors: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Print {
    pub place: String,
    pub expression: String,
    /// The reason for its `escape=none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiver: Option<String>,
}

/// A value that wrote delimiters.
#[derive(Serialize)]
pub(crate) struct Passage {
    pub value: String,
    #[serde(flatten)]
    pub print: Print,
    pub delimiters: Vec<String>,
    /// Data that writes the first of them.
    pub example: String,
}

impl Report {
    pub(super) fn new(prompts: Vec<PromptReport>, unprotected: Vec<String>) -> Report {
        let verdict = prompts.iter().map(|prompt| prompt.verdict).max().unwrap_or(Verdict::Held);
        Report { verdict, prompts, unprotected }
    }
}

impl Print {
    fn of(site: Option<&Site>) -> Print {
        let unknown = || Print { place: "an unknown place".into(), expression: "?".into(), waiver: None };
        site.map_or_else(unknown, |site| Print {
            place: site.place.clone(),
            expression: site.expression.clone(),
            waiver: site.escape_policy.waiver.clone(),
        })
    }
}

impl PromptReport {
    pub(super) fn new(name: &str, sites: &[Site], leaves: &Leaves, found: Findings, renders: bool) -> Self {
        let path = |leaf| leaves.get(leaf).map(|leaf| leaf.path.clone()).unwrap_or_default();
        let unreached: Vec<_> = found.unreached(sites).map(Some).map(Print::of).collect();
        let passages = found.forged.into_iter().map(|((leaf, site), forged)| Passage {
            value: path(leaf),
            print: Print::of(site.and_then(|site| sites.get(site))),
            example: forged.values().next().cloned().unwrap_or_default(),
            delimiters: forged.into_keys().collect(),
        });
        let (waived, breaks): (Vec<_>, Vec<_>) = passages.partition(|passage| passage.print.waiver.is_some());

        // A shape that would not render matters only if no other made up for it.
        let rejections = found.rejections.into_iter().filter(|_| !renders || !unreached.is_empty());
        let errors: Vec<_> = found.failures.into_iter().chain(rejections).take(MOST_ERRORS).collect();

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
