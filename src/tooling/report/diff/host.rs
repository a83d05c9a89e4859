//! Finds new demands on the host program and new access to the outside.

use super::FindingKind::{BreaksHost, NewAccess};
use super::{FindingSet, PlanVersion};
use crate::engine::{HostCapabilities, HostCapability};
use crate::plan::{Counter, Driver, Plan};
use crate::tooling::report::outline::accesses;

pub(super) fn compare<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>, findings: &mut FindingSet) {
    let known = accesses(&with_numbered_locals(old.plan));
    for (access, declarations) in accesses(&with_numbered_locals(new.plan)) {
        for declaration in declarations.iter().filter(|_| !known.contains_key(&access)) {
            findings.add(NewAccess, None, format!("{declaration} {} `{}`", access.kind, access.target));
        }
    }
    // A running engine applies the same check to a reload.
    for reason in HostCapabilities(&|capability| needs(old.plan, capability))
        .breaking_changes(old.plan, old.plan, new.plan)
    {
        findings.add(BreaksHost, None, reason);
    }
    for (name, after) in new.plan.sources.iter().filter(|(_, source)| source.driver == Driver::Host) {
        let Some(before) = old.plan.sources.get(name).filter(|source| source.driver == Driver::Host) else {
            continue;
        };
        let is_new = |name: &&str| before.arguments().all(|(old, _)| old != *name);
        for argument in after.arguments().map(|(name, _)| name).filter(is_new) {
            let message = format!(
                "source `{name}` has the new argument `{argument}`, which the host's function may ignore"
            );
            findings.add(BreaksHost, None, message);
        }
    }
}

/// Whether `plan` needs a capability. The host is assumed to have exactly those that the old version needs.
fn needs(plan: &Plan, capability: HostCapability<'_>) -> bool {
    let mut sources = plan.sources.values();
    match capability {
        HostCapability::Function(name) => {
            plan.sources.get(name).is_some_and(|source| source.driver == Driver::Host)
        }
        HostCapability::Model(name) => plan.models.get(name).is_some_and(|model| model.api.is_none()),
        HostCapability::Exec => {
            sources.any(|source| matches!(source.driver.transport(), Driver::Exec { .. }))
        }
        HostCapability::Variable(name) => {
            let mut required = sources.filter(|source| !source.ty.is_optional());
            plan.secrets.values().any(|variable| variable == name)
                || required.any(|source| matches!(&source.driver, Driver::Env(variable) if variable == name))
        }
        HostCapability::Counter(counter @ (Counter::Host | Counter::File(_))) => {
            plan.prompts.values().any(|prompt| prompt.counter == *counter)
        }
        HostCapability::Counter(_) => true,
    }
}

/// Accesses are compared as text, in which the name of a template's local must make no difference.
fn with_numbered_locals(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    for (index, name) in plan.templates.iter_mut().flat_map(|template| template.locals.iter_mut().enumerate())
    {
        *name = format!("value{}", index + 1);
    }
    plan
}
