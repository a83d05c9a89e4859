//! Whether a host that was written for one plan still works with another.

use std::collections::{BTreeSet, HashSet};

use crate::plan::{Definition, Driver, Plan, Prompt, Source, Type};

type Has<'a> = &'a dyn Fn(&str) -> bool;

/// The reasons why it may not.
pub(super) fn breaks(old: &Plan, new: &Plan, has_function: Has<'_>, has_model: Has<'_>) -> Vec<String> {
    let mut reasons = Vec::new();
    for (name, before) in &old.prompts {
        let Some(after) = new.prompts.get(name) else {
            reasons.push(format!("prompt `{name}` is gone"));
            continue;
        };
        let (needed, had) =
            (needs(new, after, has_function, has_model), needs(old, before, has_function, has_model));
        reasons.extend(needed.difference(&had).map(|need| format!("prompt `{name}` now needs {need}")));
        // The host reads an answer, so there the old type must take all that the new one holds.
        if !both(&after.output, &before.output, |after, before| accepts(old, before, new, after)) {
            reasons.push(format!("the `output` of prompt `{name}` has changed"));
        }
    }
    for (name, before) in &old.inputs {
        let after = new
            .inputs
            .get(name)
            .map(|input| input.ty.clone())
            .or(new.sources.get(name).map(Source::visible_type));
        if after.is_some_and(|after| !accepts(new, &after, old, &before.ty)) {
            reasons.push(format!("the type of input `{name}` has changed"));
        }
    }
    for (name, before) in old.sources.iter().filter(|(_, source)| source.driver == Driver::Host) {
        let after = new.sources.get(name).filter(|source| source.driver == Driver::Host);
        reasons.extend(after.and_then(|after| changed_function(name, (old, before), (new, after))));
    }
    let events: BTreeSet<_> = new.events().collect();
    reasons.extend(
        old.events()
            .collect::<BTreeSet<_>>()
            .difference(&events)
            .map(|event| format!("event `{event}` is gone")),
    );
    reasons
}

fn both<T>(a: &Option<T>, b: &Option<T>, agree: impl Fn(&T, &T) -> bool) -> bool {
    a.as_ref().zip(b.as_ref()).map_or(a.is_none() && b.is_none(), |(a, b)| agree(a, b))
}

/// What the caller must give for a prompt, and the host has no function for.
fn needs(plan: &Plan, prompt: &Prompt, has_function: Has<'_>, has_model: Has<'_>) -> BTreeSet<String> {
    let reached = plan.reach(&prompt.reads, |_| false);
    let inputs =
        reached.iter().filter(|name| plan.inputs.get(**name).is_some_and(|input| input.is_required()));
    let mut needs: BTreeSet<_> = inputs.map(|name| format!("input `{name}`")).collect();
    let (mut pending, mut seen): (Vec<_>, _) = (reached.into_iter().collect(), HashSet::new());
    while let Some(name) = pending.pop() {
        let Some(source) = plan.sources.get(name).filter(|_| seen.insert(name)) else { continue };
        if source.driver == Driver::Host && !has_function(name) {
            needs.insert(format!("the host's function `{name}`"));
        }
        if let Some(asked) = source.asked(plan) {
            let is_hosts = |model: &&String| plan.models.get(*model).is_some_and(|model| model.api.is_none());
            let missing = asked.model.iter().filter(is_hosts).filter(|model| !has_model(model));
            needs.extend(missing.map(|model| format!("the host's model `{model}`")));
            pending.extend(plan.reach(&asked.reads, |name| source.args.iter().any(|arg| arg.name == name)));
        }
    }
    needs
}

fn changed_function(
    name: &str,
    (old, before): (&Plan, &Source),
    (new, after): (&Plan, &Source),
) -> Option<String> {
    if !accepts(new, &after.ty, old, &before.ty) {
        return Some(format!("the type of source `{name}` has changed"));
    }
    let lost = before.arguments().find(|(arg, wanted)| {
        !after.arguments().any(|(name, given)| name == *arg && accepts(old, wanted, new, given))
    });
    lost.map(|(arg, _)| format!("the argument `{arg}` of source `{name}` is gone or has another type"))
}

/// Whether all data of type `given` is also of type `wanted`. Names do not matter, only shapes.
fn accepts(reader: &Plan, wanted: &Type, writer: &Plan, given: &Type) -> bool {
    let (mut pending, mut seen) = (vec![(wanted, given)], HashSet::new());
    while let Some(pair) = pending.pop() {
        match pair {
            _ if !seen.insert(pair) => {}
            (Type::Json, _) | (Type::Float, Type::Int) => {}
            (Type::Optional(wanted), given) => pending.push((wanted, given.required())),
            (Type::List(wanted), Type::List(given)) | (Type::Map(wanted), Type::Map(given)) => {
                pending.push((wanted, given))
            }
            (Type::String, Type::Named(name))
                if matches!(writer.types.get(name), Some(Definition::Enum(_))) => {}
            (Type::Named(wanted), Type::Named(given)) => {
                match (reader.types.get(wanted), writer.types.get(given)) {
                    (Some(Definition::Enum(all)), Some(Definition::Enum(some)))
                        if some.iter().all(|one| all.contains(one)) => {}
                    (Some(Definition::Record(wanted)), Some(Definition::Record(given)))
                        if wanted.iter().all(|(field, ty)| ty.is_optional() || given.contains_key(field)) =>
                    {
                        pending.extend(wanted.iter().filter_map(|(field, ty)| Some((ty, given.get(field)?))));
                    }
                    _ => return false,
                }
            }
            (wanted, given) if wanted == given => {}
            _ => return false,
        }
    }
    true
}
