//! What the new version asks of the world around it.

use super::FindingKind::{BreaksHost, NewAccess};
use super::{Findings, Side};
use crate::engine::{Host, HostCapability};
use crate::plan::{Counter, Driver, Plan};
use crate::tooling::report::outline::accesses;

pub(super) fn compare<'a>(old: &Side<'a>, new: &Side<'a>, findings: &mut Findings) {
    let known = accesses(old.plan);
    for (access, makers) in accesses(new.plan).into_iter().filter(|(access, _)| !known.contains_key(access)) {
        for maker in makers {
            findings.add(NewAccess, None, format!("{maker} {} `{}`", access.kind.verb(), access.target));
        }
    }
    // The rule is the one that a running engine applies to a reload.
    for reason in Host(&|means| uses(old.plan, means)).breaks(old.plan, old.plan, new.plan) {
        findings.add(BreaksHost, None, reason);
    }
    for (name, after) in new.plan.sources.iter().filter(|(_, source)| source.driver == Driver::Host) {
        let Some(before) = old.plan.sources.get(name).filter(|source| source.driver == Driver::Host) else {
            continue;
        };
        for (argument, _) in
            after.arguments().filter(|(new, _)| before.arguments().all(|(old, _)| old != *new))
        {
            let message = format!(
                "source `{name}` has the new argument `{argument}`, which the host's function may ignore"
            );
            findings.add(BreaksHost, None, message);
        }
    }
}

/// A host is taken to have all that the old version needs, and nothing more.
fn uses(plan: &Plan, means: HostCapability<'_>) -> bool {
    let mut sources = plan.sources.values();
    match means {
        HostCapability::Function(name) => {
            plan.sources.get(name).is_some_and(|source| source.driver == Driver::Host)
        }
        HostCapability::Model(name) => plan.models.get(name).is_some_and(|model| model.api.is_none()),
        HostCapability::Exec => sources.any(|source| matches!(source.driver, Driver::Exec { .. })),
        HostCapability::Variable(name) => {
            plan.secrets.values().any(|variable| variable == name)
                || sources.any(|it| {
                    !it.ty.is_optional() && matches!(&it.driver, Driver::Env(variable) if variable == name)
                })
        }
        HostCapability::Counter(counter @ (Counter::Host | Counter::File(_))) => {
            plan.prompts.values().any(|prompt| prompt.counter == *counter)
        }
        HostCapability::Counter(_) => true,
    }
}
