//! The declarations that differ, each with its text before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::PlanVersion;
use super::render::{self, RenderStyle};
use crate::plan::{Definition, Plan, ProtectedKey};
use crate::tooling::report::outline::Notation;

/// The kinds of declaration, in the order of the report.
const KINDS: [&str; 11] =
    ["prompt", "group", "block", "tool", "const", "input", "source", "type", "model", "secret", "project"];

#[derive(Serialize)]
pub(crate) struct DeclarationChange<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub status: &'static str,
    /// The prompts that hold a block, a group or a tool.
    pub prompts: BTreeSet<&'a str>,
    pub old: Option<String>,
    pub new: Option<String>,
}

type RenderFn<'s> = Box<dyn Fn(RenderStyle<'_>) -> Vec<String> + 's>;

/// One compiled use of a block, a group or a tool. Any other declaration has a single use, with no prompt.
struct DeclarationUse<'s, 'a> {
    prompt: Option<&'a str>,
    exact: Vec<String>,
    render: RenderFn<'s>,
}

type DeclarationUses<'s, 'a> = BTreeMap<(&'static str, &'a str), Vec<DeclarationUse<'s, 'a>>>;

pub(super) fn between<'a>(old: &PlanVersion<'a>, new: &PlanVersion<'a>) -> Vec<DeclarationChange<'a>> {
    let [before, after] = [old, new].map(declaration_uses);
    let are_projects = !old.subject.is_built() && !new.subject.is_built();
    let style = |subject| {
        if are_projects { RenderStyle::Written(subject) } else { RenderStyle::Plan(Notation::AsWritten) }
    };
    let [old_style, new_style] = [old.subject, new.subject].map(style);
    let mut changes = Vec::new();
    for &(kind, name) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old_uses, new_uses] =
            [&before, &after].map(|uses| uses.get(&(kind, name)).map_or(&[][..], Vec::as_slice));
        let (status, old, new) = match (old_uses.first(), new_uses.first()) {
            (Some(old), None) => ("removed", Some((old.render)(old_style)), None),
            (None, Some(new)) => ("added", None, Some((new.render)(new_style))),
            _ => {
                let Some((old, new)) = first_difference(old_uses, new_uses) else { continue };
                // The first style that shows the change is the easiest to read.
                let of_plans = [Notation::AsWritten, Notation::WithEscaping]
                    .map(|notation| [RenderStyle::Plan(notation); 2]);
                let styles = [[old_style, new_style]].into_iter().chain(of_plans);
                let mut texts = styles.map(|[left, right]| ((old.render)(left), (new.render)(right)));
                let (old, new) =
                    texts.find(|(old, new)| old != new).unwrap_or((old.exact.clone(), new.exact.clone()));
                ("changed", Some(old), Some(new))
            }
        };
        let uses = if new_uses.is_empty() { old_uses } else { new_uses };
        let prompts = uses.iter().filter_map(|usage| usage.prompt).collect();
        let [old, new] = [old, new].map(|lines| lines.map(|lines| lines.join("\n")));
        changes.push(DeclarationChange { kind, name, status, prompts, old, new });
    }
    changes.sort_by_key(|change| KINDS.iter().position(|kind| *kind == change.kind));
    changes
}

/// The first old and new use that differ. A use that is only added or removed counts as a change to its parent.
fn first_difference<'u, 's, 'a>(
    old: &'u [DeclarationUse<'s, 'a>],
    new: &'u [DeclarationUse<'s, 'a>],
) -> Option<(&'u DeclarationUse<'s, 'a>, &'u DeclarationUse<'s, 'a>)> {
    let unmatched = |uses: &'u [DeclarationUse<'s, 'a>], others: &[DeclarationUse<'_, '_>]| {
        let others: BTreeSet<_> = others.iter().map(|usage| &usage.exact).collect();
        uses.iter().find(|usage| !others.contains(&usage.exact))
    };
    let differ = |(old, new): (&'u [DeclarationUse<'s, 'a>], &'u [DeclarationUse<'s, 'a>])| {
        if old.len() == new.len() {
            return old.iter().zip(new).find(|(old, new)| old.exact != new.exact);
        }
        unmatched(old, new).zip(unmatched(new, old))
    };
    let [before, after] = [old, new].map(|uses| {
        let runs = uses.chunk_by(|a, b| a.prompt == b.prompt);
        runs.filter_map(|run| Some((run.first()?.prompt, run))).collect::<BTreeMap<_, _>>()
    });
    let shared: Vec<_> =
        before.iter().filter_map(|(prompt, run)| Some((*run, *after.get(prompt)?))).collect();
    if shared.is_empty() { differ((old, new)) } else { shared.into_iter().find_map(differ) }
}

fn declaration_uses<'s, 'a>(version: &'s PlanVersion<'a>) -> DeclarationUses<'s, 'a> {
    let plan = version.plan;
    let mut uses = DeclarationUses::new();
    let mut add = |key, prompt, render: RenderFn<'s>| {
        let exact = render(RenderStyle::Plan(Notation::Exact));
        uses.entry(key).or_default().push(DeclarationUse { prompt, exact, render });
    };
    for outline in &version.outlines {
        add(("prompt", outline.name), None, Box::new(move |style| render::prompt(plan, outline, style)));
    }
    for (part, key) in version.parts().filter_map(|part| Some((part, render::declared(part)?))) {
        add(key, Some(part.context.prompt), Box::new(move |style| render::part(part, style)));
    }
    for (name, source) in &plan.sources {
        add(("source", name.as_str()), None, Box::new(move |style| render::source(plan, source, style)));
    }
    for (key, lines) in plain_declarations(plan) {
        add(key, None, Box::new(move |_| lines.clone()));
    }
    uses
}

/// The lines of each declaration that has no template.
fn plain_declarations(plan: &Plan) -> Vec<((&'static str, &str), Vec<String>)> {
    let mut all = Vec::new();
    // A param's default is a const too, and is shown where it is read.
    for (name, constant) in plan.consts.iter().filter(|(name, _)| !name.starts_with('_')) {
        let mut lines = vec![format!("type {}", constant.ty)];
        lines.extend(render::value("value", &constant.value));
        all.push((("const", &name[..]), lines));
    }
    for (name, input) in &plan.inputs {
        let mut lines = vec![format!("type {}", input.ty), format!("trust {}", plan.level_name(input.level))];
        lines.extend(input.default.iter().flat_map(|default| render::value("default", default)));
        all.push((("input", name), lines));
    }
    for (name, definition) in &plan.types {
        let lines = match definition {
            Definition::Record(fields) => fields.iter().map(|(field, ty)| format!("{field} {ty}")).collect(),
            Definition::Enum(variants) => {
                variants.iter().map(|variant| format!("variant {variant}")).collect()
            }
        };
        all.push((("type", name), lines));
    }
    all.extend(plan.models.iter().map(|(name, model)| (("model", &name[..]), render::model(plan, model))));
    all.extend(
        plan.secrets.iter().map(|(name, variable)| (("secret", &name[..]), vec![format!("env {variable}")])),
    );
    let keys = plan.delimiters.keys.iter().map(|key| match key {
        ProtectedKey::Tag(name) => format!("protect <{name}>"),
        ProtectedKey::Label(text) | ProtectedKey::Literal(text) => format!("protect {text:?}"),
    });
    let any_label = plan.delimiters.any_label.then(|| "protect any label in capitals".to_owned());
    let unprotected = plan.delimiters.unprotected.iter().map(|key| format!("unprotect {key:?}"));
    all.push((("project", "keys"), keys.chain(any_label).chain(unprotected).collect()));
    all.extend(super::flows::lines(plan).map(|lines| (("project", "tool flow"), lines)));
    all.push((("project", "levels"), plan.levels.clone()));
    all
}
