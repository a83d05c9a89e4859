//! Finds lost protection that belongs to no single print: keys, `min-trust`, required frames and warnings.

use std::collections::{BTreeMap, BTreeSet};

use super::FindingKind::{NewWaiver, ProtectionLost};
use super::tools::contains_word;
use super::trust::is_higher;
use super::{FindingSet, PlanVersion};
use crate::plan::{Allowance, Level, Node, ProtectedKey};
use crate::tooling::report::outline::MinTrust;

/// The stand-in for an absent `min-trust`, which is weaker than any level.
const NO_MINIMUM: Level = Level(usize::MAX);

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    keys(old, new, findings);
    min_trust(old, new, findings);
    let Some((before, after)) = old.plan.checks.as_ref().zip(new.plan.checks.as_ref()) else { return };
    for level in before.framed_levels.difference(&after.framed_levels) {
        if new.plan.levels.contains(level) {
            findings.add(ProtectionLost, None, format!("`{level}` text no longer needs a frame"));
        }
    }
    let known: BTreeSet<_> = before.allowances.iter().map(|old| (&old.place, &old.code)).collect();
    for Allowance { code, place, reason } in &after.allowances {
        if !known.contains(&(place, code)) {
            findings.add(NewWaiver, None, format!("{place} allows the warning `{code}`: {reason}"));
        }
    }
}

fn keys<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let before = &old.plan.delimiters;
    let after = &new.plan.delimiters;
    for key in after.unprotected.difference(&before.unprotected) {
        findings.add(ProtectionLost, None, format!("`unprotect` lets data write `{key}`"));
    }
    let [old_prose, new_prose] =
        [old, new].map(|version| version.parts().flat_map(|part| part.prose()).collect::<BTreeSet<_>>());
    for key in before.keys.difference(&after.keys) {
        let (ProtectedKey::Tag(text) | ProtectedKey::Label(text) | ProtectedKey::Literal(text)) = key;
        let is_in = |prose: &String| match key {
            ProtectedKey::Tag(name) => {
                prose.split('<').skip(1).any(|tag| tag.starts_with(name) && contains_word(tag, name))
            }
            _ => prose.contains(text),
        };
        // A key that went away with its frame protected nothing else.
        if new_prose.iter().any(is_in)
            || (matches!(key, ProtectedKey::Literal(_)) && !old_prose.iter().any(is_in))
        {
            let opening = if matches!(key, ProtectedKey::Tag(_)) { "<" } else { "" };
            findings.add(ProtectionLost, None, format!("`{opening}{text}` is no longer protected"));
        }
    }
}

fn min_trust<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let has_text = |node: &Node| matches!(node, Node::Section(_) | Node::History(_) | Node::Tool(_));
    let mut strictest = BTreeMap::new();
    for context in new.parts().filter(|part| has_text(part.node)).map(|part| &part.context) {
        let level = strictest.entry((context.prompt, &context.name)).or_insert(NO_MINIMUM);
        *level = context.min_trust.as_ref().map_or(*level, |minimum| minimum.level.min(*level));
    }
    let mut weakened = BTreeMap::<_, Vec<_>>::new();
    for context in old.parts().filter(|part| has_text(part.node)).map(|part| &part.context) {
        if let Some(minimum) = &context.min_trust
            && let Some(&level) = strictest.get(&(context.prompt, &context.name))
            && (level == NO_MINIMUM || is_higher((new.plan, level), (old.plan, minimum.level)))
        {
            weakened.entry((context.prompt, minimum, level)).or_default().push(context.name.as_str());
        }
    }
    for ((prompt, MinTrust { level, set_by, is_prompt_wide }, new_level), parts) in weakened {
        let before = old.plan.level_name(*level);
        let is_edited = *is_prompt_wide || parts.contains(&set_by.as_str());
        let message = match new.plan.levels.get(new_level.0) {
            Some(after) if is_edited => {
                format!("the `min-trust` of {set_by} was `{before}` and is now `{after}`")
            }
            None if is_edited => format!("{set_by} no longer has `min-trust={before}`"),
            _ => format!("the `min-trust={before}` of {set_by} no longer covers {}", parts.join(", ")),
        };
        findings.add(ProtectionLost, Some(prompt), message);
    }
}
