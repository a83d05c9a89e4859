//! Protection that is not any one print's: keys, `min-trust`, the need for frames, and warnings.

use std::collections::{BTreeMap, BTreeSet};

use super::FindingKind::{NewWaiver, ProtectionLost};
use super::tools::names_word;
use super::trust::is_higher;
use super::{Findings, Side};
use crate::plan::{Allowance, Key, Level, Node};

pub(super) fn compare<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    keys(old, new, findings);
    floors(old, new, findings);
    let Some((before, after)) = old.plan.checks.as_ref().zip(new.plan.checks.as_ref()) else { return };
    for level in before.framed_levels.difference(&after.framed_levels) {
        if new.plan.levels.contains(level) {
            findings.add(ProtectionLost, None, format!("`{level}` text no longer needs a frame"));
        }
    }
    let known: BTreeSet<_> = before.allowances.iter().map(|it| (&it.place, &it.code)).collect();
    for Allowance { code, place, reason } in &after.allowances {
        if !known.contains(&(place, code)) {
            findings.add(NewWaiver, None, format!("{place} allows the warning `{code}`: {reason}"));
        }
    }
}

fn keys<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    let (before, after) = (&old.plan.delimiters, &new.plan.delimiters);
    for key in after.unprotected.difference(&before.unprotected) {
        findings.add(ProtectionLost, None, format!("`unprotect` lets data write `{key}`"));
    }
    let [was, is] =
        [old, new].map(|side| side.parts().flat_map(|part| part.prose()).collect::<BTreeSet<_>>());
    for key in before.keys.difference(&after.keys) {
        let (Key::Tag(text) | Key::Label(text) | Key::Literal(text)) = key;
        let is_in = |prose: &String| match key {
            Key::Tag(name) => {
                prose.split('<').skip(1).any(|tag| tag.starts_with(name) && names_word(tag, name))
            }
            _ => prose.contains(text),
        };
        // A key that has gone with its frame protected nothing else.
        if is.iter().any(is_in) || (matches!(key, Key::Literal(_)) && !was.iter().any(is_in)) {
            let opening = if matches!(key, Key::Tag(_)) { "<" } else { "" };
            findings.add(ProtectionLost, None, format!("`{opening}{text}` is no longer protected"));
        }
    }
}

fn floors<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    let mut now = BTreeMap::<_, Level>::new();
    let has_text = |node: &Node| matches!(node, Node::Section(_) | Node::History(_) | Node::Tool(_));
    for part in new.parts().filter(|part| has_text(part.node)) {
        let floor = part.place.floor.as_ref().map_or(Level(usize::MAX), |(floor, _)| *floor);
        now.entry((part.place.prompt, &part.place.name))
            .and_modify(|all| *all = floor.min(*all))
            .or_insert(floor);
    }
    let mut lost = BTreeMap::<_, Vec<_>>::new();
    for part in old.parts().filter(|part| has_text(part.node)) {
        let Some((was, owner)) = &part.place.floor else { continue };
        let Some(is) = now.get(&(part.place.prompt, &part.place.name)) else { continue };
        if is.0 == usize::MAX || is_higher((new.plan, *is), (old.plan, *was)) {
            lost.entry((part.place.prompt, owner, *was, *is)).or_default().push(&part.place.name);
        }
    }
    for ((prompt, owner, was, is), places) in lost {
        let was = old.plan.level_name(was);
        let is_own = owner.starts_with("prompt") || places.contains(&owner);
        let message = match new.plan.levels.get(is.0) {
            Some(is) if is_own => format!("the `min-trust` of {owner} was `{was}` and is now `{is}`"),
            None if is_own => format!("{owner} no longer has `min-trust={was}`"),
            _ => {
                let places: Vec<_> = places.into_iter().map(String::as_str).collect();
                format!("the `min-trust={was}` of {owner} no longer covers {}", places.join(", "))
            }
        };
        findings.add(ProtectionLost, Some(prompt), message);
    }
}
