//! Finds new ways for private text to leave, and weakened declarations of tool flow.

use std::collections::BTreeSet;

use super::FindingKind::{NewFlow, ProtectionLost, TrustRaised};
use super::trust::is_higher;
use super::{FindingSet, PlanVersion};
use crate::plan::{
    Definition, Effect, Node, Plan, PrivateValue, PromptFlow, Refuser, ToolPolicy, is_default, serde_name,
};
use crate::runtime::wording::quoted;

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let (old, new) = (old.plan, new.plan);
    let nothing = PromptFlow::default();
    for (prompt, after) in &new.flow.prompts {
        new_flows(prompt, old.flow.prompts.get(prompt).unwrap_or(&nothing), after, findings);
    }
    for value in old.flow.private.difference(&new.flow.private).filter(|value| declares(new, value)) {
        findings.add(ProtectionLost, None, format!("{value} is no longer private"));
    }
    for refuser in old.flow.refusers.difference(&new.flow.refusers) {
        let remains = match refuser {
            Refuser::Model(name) => new.models.contains_key(name),
            Refuser::Source(name) => new.sources.contains_key(name),
        };
        if remains {
            findings.add(ProtectionLost, None, format!("{refuser} no longer refuses private text"));
        }
    }
    if old.flow.declares_effects() && !new.flow.declares_effects() {
        findings.add(
            ProtectionLost,
            None,
            "no tool states its effect any more, so adapters review no call".to_owned(),
        );
    }
    let unstated = ToolPolicy::default();
    for tool in offered(new) {
        let [before, after] = [old, new].map(|plan| plan.flow.tools.get(tool).unwrap_or(&unstated));
        weakened_effect(tool, [old, new], findings);
        weakened_policy(tool, (old, before), (new, after), findings);
    }
}

fn new_flows(prompt: &str, before: &PromptFlow, after: &PromptFlow, findings: &mut FindingSet) {
    for tool in after.ways_out() {
        let was_open = before.ways_out().any(|earlier| earlier == tool);
        let added = |before: &BTreeSet<String>, after: &BTreeSet<String>| -> Vec<_> {
            after.iter().filter(|origin| !was_open || !before.contains(*origin)).cloned().collect()
        };
        let tool = quoted(tool);
        for private in added(&before.private, &after.private) {
            let message =
                format!("untrusted text could now have {tool} send private text from {private} anywhere");
            findings.add(NewFlow, Some(prompt), message);
        }
        for untrusted in added(&before.untrusted, &after.untrusted).into_iter().filter(|_| was_open) {
            let message =
                format!("untrusted text from {untrusted} could now have {tool} send private text anywhere");
            findings.add(NewFlow, Some(prompt), message);
        }
    }
}

fn declares(plan: &Plan, value: &PrivateValue) -> bool {
    match value {
        PrivateValue::Input(name) | PrivateValue::Source(name) => {
            let is_still = |other: &PrivateValue| matches!(other, PrivateValue::Input(own) | PrivateValue::Source(own) if own == name);
            (plan.inputs.contains_key(name) || plan.sources.contains_key(name))
                && !plan.flow.private.iter().any(is_still)
        }
        PrivateValue::Field(record, name) => {
            matches!(plan.types.get(record), Some(Definition::Record(fields)) if fields.contains_key(name))
        }
    }
}

/// The tools that a plan may offer. One that declares no flow records only those that it names.
fn offered(plan: &Plan) -> BTreeSet<&String> {
    let named = plan.nodes.iter().filter_map(|node| match node {
        Node::Tool(tool) => Some(&tool.name),
        _ => None,
    });
    named.chain(plan.flow.prompts.values().flat_map(|prompt| prompt.effects.keys())).collect()
}

fn weakened_effect(tool: &str, [old, new]: [&Plan; 2], findings: &mut FindingSet) {
    let [before, after] = [old, new]
        .map(|plan| plan.flow.prompts.values().filter_map(|prompt| prompt.effects.get(tool)).max().copied());
    let is_weaker = match (before, after.flatten()) {
        (None, _) => false,
        // A tool with no effect is asked about, but is never a way out.
        (Some(None), after) => after == Some(Effect::Reads) && old.flow.declares_effects(),
        (Some(Some(before)), None) => before == Effect::Sends,
        (Some(Some(before)), Some(after)) => after < before,
    };
    if is_weaker {
        let [before, after] = [before, after].map(|effect| {
            effect.flatten().map_or("not stated".to_owned(), |effect| quoted(&serde_name(&effect)))
        });
        findings.add(
            ProtectionLost,
            None,
            format!("the effect of {} was {before} and is now {after}", quoted(tool)),
        );
    }
}

fn weakened_policy(
    tool: &str,
    (old, before): (&Plan, &ToolPolicy),
    (new, after): (&Plan, &ToolPolicy),
    findings: &mut FindingSet,
) {
    let tool = quoted(tool);
    if before.is_result_private && !after.is_result_private {
        findings.add(ProtectionLost, None, format!("the result of {tool} is no longer private"));
    }
    let [was, is] = [(old, before), (new, after)]
        .map(|(plan, policy)| policy.result_level.unwrap_or(plan.level_named("untrusted")));
    if is_higher((old, was), (new, is)) {
        let [was, is] = [old.level_name(was), new.level_name(is)];
        findings.add(TrustRaised, None, format!("the result of {tool} was `{was}` and is now `{is}`"));
    }
    for (param, was) in &before.chosen_by {
        let now = match after.chosen_by.get(param) {
            Some(is) if is_higher((new, *is), (old, *was)) => format!("is now `{}`", new.level_name(*is)),
            Some(_) => continue,
            None => "is gone".to_owned(),
        };
        let was = old.level_name(*was);
        findings.add(
            ProtectionLost,
            None,
            format!("the `chosen-by` of `{param}` in {tool} was `{was}` and {now}"),
        );
    }
}

/// The declarations of tool flow, as lines to compare. None if there are none.
pub(super) fn lines(plan: &Plan) -> Option<Vec<String>> {
    let flow = Some(&plan.flow).filter(|flow| !is_default(*flow))?;
    let mut lines: Vec<_> = flow.private.iter().map(|value| format!("{value} is private")).collect();
    lines.extend(flow.refusers.iter().map(|refuser| format!("{refuser} refuses private text")));
    for (tool, policy) in &flow.tools {
        let ToolPolicy { effect, result_level, is_result_private, chosen_by, expected, is_defined: _ } =
            policy;
        let tool = quoted(tool);
        lines.extend(effect.map(|effect| format!("tool {tool} {}", serde_name(&effect))));
        lines.extend(
            result_level.map(|level| format!("the result of {tool} is `{}`", plan.level_name(level))),
        );
        lines.extend(is_result_private.then(|| format!("the result of {tool} is private")));
        for (param, level) in chosen_by {
            lines.push(format!("`{param}` in {tool} is chosen by `{}`", plan.level_name(*level)));
        }
        lines.extend(expected.as_ref().map(|schema| format!("tool {tool} expects {schema}")));
    }
    Some(lines)
}
