//! Finds the breaking changes between two plans: those that could break a host written for the older plan.
//!
//! The baseline is the plan that the host started with, so that two harmless reloads cannot add up to a breaking
//! change. For declarations added since then, the baseline is the plan in use.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::EngineCore;
use crate::plan::{
    AcceptedBlock, Counter, Definition, Driver, Input, Plan, Prompt, Source, StoredParam, Type,
};

/// A capability that a plan may require of the process that runs it.
pub(crate) enum HostCapability<'a> {
    Function(&'a str),
    Model(&'a str),
    Exec,
    Variable(&'a str),
    Counter(&'a Counter),
}

/// A host, described by a predicate that says which capabilities it has.
pub(crate) struct HostCapabilities<'a>(pub &'a dyn Fn(HostCapability<'_>) -> bool);

/// The declarations of one kind by name, each taken from the earliest plan that has that name.
fn baseline<'a, T: 'a, I>(
    [initial, current]: [&'a Plan; 2],
    declarations: impl Fn(&'a Plan) -> I,
) -> BTreeMap<&'a String, (&'a Plan, &'a T)>
where
    I: Iterator<Item = (&'a String, &'a T)>,
{
    let declared_in = |plan| declarations(plan).map(move |(name, declaration)| (name, (plan, declaration)));
    declared_in(current).chain(declared_in(initial)).collect()
}

impl EngineCore {
    pub(super) fn breaking_changes(&self, initial: &Plan, current: &Plan, new: &Plan) -> Vec<String> {
        let has = |capability: HostCapability<'_>| match capability {
            HostCapability::Function(name) => self.functions.contains_key(name),
            HostCapability::Model(name) => self.models.contains_key(name),
            HostCapability::Exec => self.sources.allow_exec,
            HostCapability::Variable(name) => self.sources.environment.get(name).is_some(),
            HostCapability::Counter(counter) => self.counters.has(counter),
        };
        HostCapabilities(&has).breaking_changes(initial, current, new)
    }
}

impl HostCapabilities<'_> {
    fn has(&self, capability: HostCapability<'_>) -> bool {
        self.0(capability)
    }

    /// The reasons why this host may not work with `new`.
    pub fn breaking_changes(&self, initial: &Plan, current: &Plan, new: &Plan) -> Vec<String> {
        let plans = [initial, current];
        let mut reasons = Vec::new();
        for (name, before) in baseline(plans, |plan| plan.prompts.iter()) {
            reasons.extend(self.changed_prompt(name, before, new));
        }
        // Stored parts outlive the plan that accepted their block, so both earlier plans count.
        for (name, after) in &new.prompts {
            let changed =
                |old: &Plan| Some(changed_histories(name, (old, old.prompts.get(name)?), (new, after)));
            reasons.extend(plans.into_iter().filter_map(changed).flatten().collect::<BTreeSet<_>>());
        }
        for (name, before) in baseline(plans, |plan| plan.inputs.iter()) {
            reasons.extend(changed_input(name, before, new));
        }
        let is_hosted = |source: &Source| source.driver == Driver::Host;
        for (name, before) in
            baseline(plans, |plan| plan.sources.iter().filter(|(_, source)| is_hosted(source)))
        {
            let after = new.sources.get(name).filter(|source| is_hosted(source));
            reasons.extend(after.and_then(|after| self.changed_source(name, before, (new, after))));
        }
        let old_events: BTreeSet<_> = initial.events().chain(current.events()).collect();
        let new_events = new.events().collect();
        reasons.extend(old_events.difference(&new_events).map(|event| format!("event `{event}` is gone")));
        reasons
    }

    fn changed_prompt(&self, name: &str, (old, before): (&Plan, &Prompt), new: &Plan) -> Vec<String> {
        let Some(after) = new.prompts.get(name) else { return vec![format!("prompt `{name}` is gone")] };
        let new_needs = &self.needs(new, after) - &self.needs(old, before);
        let mut reasons: Vec<_> =
            new_needs.iter().map(|need| format!("prompt `{name}` now needs {need}")).collect();
        let keeps_output = match (&before.output, &after.output) {
            // The host consumes the answer, so the old type must accept every value of the new type.
            (Some(before), Some(after)) => accepts(old, before, new, after),
            (before, after) => before == after,
        };
        reasons.extend((!keeps_output).then(|| format!("the `output` of prompt `{name}` has changed")));
        reasons
    }

    /// A prompt's required inputs, and the capabilities that it needs and this host lacks.
    fn needs(&self, plan: &Plan, prompt: &Prompt) -> BTreeSet<String> {
        let reached = plan.reach(&prompt.reads, |_| false);
        let inputs = reached.iter().filter(|name| plan.inputs.get(**name).is_some_and(Input::is_required));
        let mut needs: BTreeSet<_> = inputs.map(|name| format!("input `{name}`")).collect();
        let missing_counter = |Prompt { counter, .. }: &Prompt| {
            (!self.has(HostCapability::Counter(counter)))
                .then(|| format!("the tokenizer `{}`", counter.name()))
        };
        needs.extend(missing_counter(prompt));
        let mut pending = Vec::from_iter(reached);
        let mut seen = HashSet::new();
        while let Some(name) = pending.pop() {
            let Some(source) = plan.sources.get(name).filter(|_| seen.insert(name)) else { continue };
            needs.extend(self.missing_capability(plan, name, source));
            if let Some(asked) = source.asked_prompt(plan) {
                needs.extend(missing_counter(asked));
                let is_argument = |name: &str| source.args.iter().any(|arg| arg.name == name);
                pending.extend(plan.reach(&asked.reads, is_argument));
            }
        }
        needs
    }

    /// The missing capability, if any, without which a source's driver can never work in this process.
    fn missing_capability(&self, plan: &Plan, name: &str, source: &Source) -> Option<String> {
        let unset = |variable: &String| {
            (!self.has(HostCapability::Variable(variable)))
                .then(|| format!("the environment variable `{variable}`"))
        };
        match source.driver.transport() {
            Driver::Host if !self.has(HostCapability::Function(name)) => {
                Some(format!("the host's function `{name}`"))
            }
            Driver::Exec { .. } if !self.has(HostCapability::Exec) => {
                Some(format!("permission to run the program of source `{name}`"))
            }
            Driver::Env(variable) if !source.ty.is_optional() => unset(variable),
            Driver::Http(http) => {
                let headers = http.headers.iter().filter_map(|(_, value)| plan.templates.get(value.0));
                headers.flat_map(|value| &value.reads).find_map(|name| unset(plan.secrets.get(name)?))
            }
            _ => {
                let model = source.asked_prompt(plan)?.model.as_ref()?;
                let is_missing =
                    plan.models.get(model)?.api.is_none() && !self.has(HostCapability::Model(model));
                is_missing.then(|| format!("the host's model `{model}`"))
            }
        }
    }

    /// A breaking change to a source with no driver, whose value comes from the host's function or from the caller.
    fn changed_source(
        &self,
        name: &str,
        (old, before): (&Plan, &Source),
        (new, after): (&Plan, &Source),
    ) -> Option<String> {
        let has_function = self.has(HostCapability::Function(name));
        let supplied = |source: &Source| if has_function { source.ty.clone() } else { source.visible_type() };
        if !accepts(new, &supplied(after), old, &supplied(before)) {
            return Some(format!("the type of source `{name}` has changed"));
        }
        let lost = before.arguments().filter(|_| has_function).find(|(arg, wanted)| {
            !after.arguments().any(|(name, given)| name == *arg && accepts(old, wanted, new, given))
        });
        lost.map(|(arg, _)| format!("the argument `{arg}` of source `{name}` is gone or has another type"))
    }
}

/// Breaking changes to histories. The host has stored parts that name accepted blocks, and each must still replay.
fn changed_histories(
    name: &str,
    (old, before): (&Plan, &Prompt),
    (new, after): (&Plan, &Prompt),
) -> BTreeSet<String> {
    let earlier = old.histories_of(before);
    let later = new.histories_of(after);
    let mut reasons = BTreeSet::new();
    let is_the_only_one = earlier.len() == 1 && later.len() == 1;
    for history in later {
        let replaced = earlier
            .iter()
            .filter(|other| is_the_only_one || other.user_text.origins == history.user_text.origins);
        for (block, stored) in replaced.flat_map(|other| &other.accepts) {
            let fits = |accepted: &AcceptedBlock| {
                let takes = |param: &StoredParam| {
                    let given = stored.params.iter().find(|given| given.name == param.name);
                    let is_absent = given.is_none_or(|given| given.default.is_some());
                    (!is_absent || param.default.is_some() || param.ty.is_optional())
                        && given.is_none_or(|given| accepts(new, &param.ty, old, &given.ty))
                };
                stored.node.is_none() || (accepted.node.is_some() && accepted.params.iter().all(takes))
            };
            reasons.extend(match history.accepts.get(block) {
                None => Some(format!("prompt `{name}` no longer accepts the stored block `{block}`")),
                Some(accepted) if fits(accepted) => None,
                Some(_) => Some(format!("the stored block `{block}` no longer takes the same `args`")),
            });
        }
    }
    reasons
}

fn changed_input(name: &str, (old, before): (&Plan, &Input), new: &Plan) -> Option<String> {
    let after = match new.inputs.get(name) {
        // A default also stands in for null.
        Some(Input { ty, default: Some(_), .. }) => ty.clone().optional(),
        Some(input) => input.ty.clone(),
        None => new.sources.get(name)?.visible_type(),
    };
    (!accepts(new, &after, old, &before.ty)).then(|| format!("the type of input `{name}` has changed"))
}

/// Whether `given` is a structural subtype of `wanted`: shapes matter, and the names of types do not.
fn accepts(reader: &Plan, wanted: &Type, writer: &Plan, given: &Type) -> bool {
    let mut pending = vec![(wanted, given)];
    let mut seen = HashSet::new();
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
                    (Some(Definition::Enum(wanted)), Some(Definition::Enum(given)))
                        if given.iter().all(|variant| wanted.contains(variant)) => {}
                    (Some(Definition::Record(wanted)), Some(Definition::Record(given)))
                        if wanted.iter().all(|(field, ty)| {
                            ty.is_optional() || given.get(field).is_some_and(|ty| !ty.is_optional())
                        }) =>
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
