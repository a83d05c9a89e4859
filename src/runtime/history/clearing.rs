//! Finds the calls that a history's `clear` rules allow to be cleared.

use foldhash::{HashMap, HashSet};

use super::{HistoryOutline, OutlinedCall};
use crate::plan::{ClearRule, HistoryRules};
use crate::runtime::conversation::{Clearing, Clearings};

/// The fewest calls by which the cleared part grows, where no state can time it.
const MIN_STRIDE: usize = 4;

impl OutlinedCall {
    /// The clearing that the rules allow once the call is old.
    pub fn eventual_clearing(&self, rules: &HistoryRules) -> Clearing {
        match rules.clear_rule(&self.name) {
            Some(ClearRule { arguments: true, .. }) => Clearing::ResultAndArguments,
            Some(_) => Clearing::Result,
            None => Clearing::Nothing,
        }
    }
}

impl HistoryOutline {
    /// The clearing that the rules allow now. With `in_strides`, it stays the same over several new calls.
    pub fn clearable(&self, rules: &HistoryRules, in_strides: bool) -> Clearings {
        self.clearable_after(self.calls.len(), rules, in_strides)
    }

    /// The clearing in strides as it was before the newest step.
    pub fn clearable_a_step_ago(&self, rules: &HistoryRules) -> Clearings {
        self.clearable_after(self.steps.last().map_or(0, |newest| newest.calls.start), rules, true)
    }

    fn clearable_after(&self, calls: usize, rules: &HistoryRules, in_strides: bool) -> Clearings {
        let edges: Vec<_> =
            rules.clears.iter().map(|rule| (rule, self.first_kept_call(calls, rule, in_strides))).collect();
        let clearing = |(number, call): (usize, &OutlinedCall)| {
            let own = rules.clear_rule(&call.name);
            let is_old = edges
                .iter()
                .any(|(rule, edge)| number < *edge && own.is_some_and(|own| std::ptr::eq(own, *rule)));
            if is_old { call.eventual_clearing(rules) } else { Clearing::Nothing }
        };
        let end = edges.iter().map(|(_, edge)| *edge).max().unwrap_or(0);
        self.calls.iter().enumerate().take(end).map(clearing).collect()
    }

    /// The number of the oldest call that `rule` keeps. A batch is kept whole, as is one that the model has not read.
    fn first_kept_call(&self, calls: usize, rule: &ClearRule, in_strides: bool) -> usize {
        let is_counted = |call: &OutlinedCall| rule.tools.is_empty() || rule.tools.contains(&call.name);
        let mut counted = self.calls.iter().enumerate().take(calls).filter(|(_, call)| is_counted(call));
        let stride = if in_strides { rule.keep.max(MIN_STRIDE) } else { 1 };
        let old = counted.clone().count().saturating_sub(rule.keep) / stride * stride;
        let kept = counted.nth(old).and_then(|(number, _)| self.step_of_call(number));
        kept.into_iter()
            .chain(self.unread_step())
            .map(|step| step.calls.start)
            .min()
            .unwrap_or(self.calls.len())
    }

    /// The most of `allowed` that a provider can clear. It has one edge for all tools, and spares a tool in every
    /// call or in none, so each edge spares the tools that must keep a call before it.
    pub fn delegable(&self, allowed: &Clearings) -> Clearings {
        let mut counts = HashMap::<&str, Option<usize>>::default();
        let (mut total, mut best) = (0, (0, 0));
        for (number, call) in self.calls.iter().enumerate().take(allowed.end()) {
            let count = counts.entry(&call.name).or_insert(Some(0));
            if allowed.get(number) == Clearing::Nothing {
                total -= count.take().unwrap_or(0);
            } else if let Some(count) = count {
                *count += 1;
                total += 1;
                best = best.max((total, number + 1));
            }
        }
        let before_edge = self.calls.iter().enumerate().take(best.1);
        let kept = before_edge.clone().filter(|(number, _)| allowed.get(*number) == Clearing::Nothing);
        let spared: HashSet<_> = kept.map(|(_, call)| &call.name).collect();
        before_edge
            .map(
                |(number, call)| {
                    if spared.contains(&call.name) { Clearing::Nothing } else { allowed.get(number) }
                },
            )
            .collect()
    }

    /// The number of the first call that is whole under `cleared`, and that the rules will clear some day.
    pub fn next_to_clear(&self, rules: &HistoryRules, cleared: impl Fn(usize) -> Clearing) -> usize {
        let is_due = |(number, call): (usize, &OutlinedCall)| cleared(number) < call.eventual_clearing(rules);
        self.calls.iter().enumerate().position(is_due).unwrap_or(self.calls.len())
    }
}
