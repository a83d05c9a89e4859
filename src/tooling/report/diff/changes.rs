//! Which declarations differ, each with its text before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Side;
use super::render::{self, Style};
use crate::plan::{Definition, Key, Plan};
use crate::tooling::report::outline::{Part, Spelling};

/// In the order in which they are told.
const KINDS: [&str; 11] =
    ["prompt", "group", "block", "tool", "const", "input", "source", "type", "model", "secret", "project"];

#[derive(Serialize)]
pub(crate) struct Change<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub status: &'static str,
    /// The prompts that hold a block, a group or a tool.
    pub prompts: BTreeSet<&'a str>,
    pub old: Option<String>,
    pub new: Option<String>,
}

type Render<'s> = Box<dyn Fn(Style<'_>) -> Vec<String> + 's>;

/// A block, a group or a tool is compiled for each use. Any other declaration has one form, in no prompt.
struct Form<'s, 'a> {
    prompt: Option<&'a str>,
    exact: Vec<String>,
    render: Render<'s>,
}

type Forms<'s, 'a> = BTreeMap<(&'static str, &'a str), Vec<Form<'s, 'a>>>;

pub(super) fn between<'a>(old: &Side<'a>, new: &Side<'a>) -> Vec<Change<'a>> {
    let (before, after) = (forms(old), forms(new));
    let are_projects = !old.subject.is_built() && !new.subject.is_built();
    let [old_style, new_style] = [old, new]
        .map(|side| if are_projects { Style::Written(side.subject) } else { Style::Plan(Spelling::Plain) });
    let mut changes = Vec::new();
    for &(kind, name) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [was, is] =
            [&before, &after].map(|forms| forms.get(&(kind, name)).map_or(&[][..], Vec::as_slice));
        let (status, old, new) = match (was.first(), is.first()) {
            (Some(was), None) => ("removed", Some((was.render)(old_style)), None),
            (None, Some(is)) => ("added", None, Some((is.render)(new_style))),
            _ => {
                let Some((was, is)) = first_difference(was, is) else { continue };
                // The first style that shows the change is the easiest to read.
                let of_plans =
                    [Spelling::Plain, Spelling::Detailed].map(|spelling| [Style::Plan(spelling); 2]);
                let styles = [[old_style, new_style]].into_iter().chain(of_plans);
                let mut texts = styles.map(|[old, new]| ((was.render)(old), (is.render)(new)));
                let (old, new) =
                    texts.find(|(old, new)| old != new).unwrap_or((was.exact.clone(), is.exact.clone()));
                ("changed", Some(old), Some(new))
            }
        };
        let prompts = if is.is_empty() { was } else { is }.iter().filter_map(|form| form.prompt).collect();
        let [old, new] = [old, new].map(|lines| lines.map(|lines| lines.join("\n")));
        changes.push(Change { kind, name, status, prompts, old, new });
    }
    changes.sort_by_key(|change| KINDS.iter().position(|kind| *kind == change.kind));
    changes
}

/// A use that is only added or removed is a change to whatever holds it.
fn first_difference<'f, 's, 'a>(
    was: &'f [Form<'s, 'a>],
    is: &'f [Form<'s, 'a>],
) -> Option<(&'f Form<'s, 'a>, &'f Form<'s, 'a>)> {
    let differ = |was: &'f [Form<'s, 'a>], is: &'f [Form<'s, 'a>]| {
        if was.len() == is.len() {
            return was.iter().zip(is).find(|(was, is)| was.exact != is.exact);
        }
        let lacking = |some: &'f [Form<'s, 'a>], others: &[Form<'_, '_>]| {
            let others: BTreeSet<_> = others.iter().map(|form| &form.exact).collect();
            some.iter().find(|form| !others.contains(&form.exact))
        };
        lacking(was, is).zip(lacking(is, was))
    };
    let by_prompt = |forms: &'f [Form<'s, 'a>]| -> BTreeMap<_, _> {
        forms
            .chunk_by(|a, b| a.prompt == b.prompt)
            .map(|run| (run.first().and_then(|form| form.prompt), run))
            .collect()
    };
    let (before, after) = (by_prompt(was), by_prompt(is));
    let shared: Vec<_> =
        before.iter().filter_map(|(prompt, was)| Some((*was, *after.get(prompt)?))).collect();
    if shared.is_empty() { differ(was, is) } else { shared.into_iter().find_map(|(was, is)| differ(was, is)) }
}

fn forms<'s, 'a>(side: &'s Side<'a>) -> Forms<'s, 'a> {
    let (plan, mut forms) = (side.plan, Forms::new());
    let mut add = |key, prompt, render: Render<'s>| {
        forms.entry(key).or_default().push(Form {
            prompt,
            exact: render(Style::Plan(Spelling::Exact)),
            render,
        });
    };
    for outline in &side.outlines {
        add(
            ("prompt", outline.name),
            None,
            Box::new(move |style| render::prompt(plan, outline.prompt, &outline.parts, style)),
        );
    }
    for (part, key) in side.parts().filter_map(|part: &Part<'a>| Some((part, render::declared(part)?))) {
        add(key, Some(part.place.prompt), Box::new(move |style| render::part(part, style)));
    }
    for (name, source) in &plan.sources {
        add(("source", name.as_str()), None, Box::new(move |style| render::source(plan, source, style)));
    }
    for (key, lines) in plain_declarations(plan) {
        add(key, None, Box::new(move |_| lines.clone()));
    }
    forms
}

/// Those that hold no template.
fn plain_declarations(plan: &Plan) -> Vec<((&'static str, &str), Vec<String>)> {
    let mut all = Vec::new();
    // The default of a param is a const too, which shows where it is read.
    for (name, constant) in plan.consts.iter().filter(|(name, _)| !name.starts_with('_')) {
        all.push((
            ("const", &name[..]),
            [vec![format!("type {}", constant.ty)], render::value("value", &constant.value)].concat(),
        ));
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
        Key::Tag(name) => format!("protect <{name}>"),
        Key::Label(text) | Key::Literal(text) => format!("protect {text:?}"),
    });
    let any_label = plan.delimiters.any_label.then(|| "protect any label in capitals".to_owned());
    let unprotected = plan.delimiters.unprotected.iter().map(|key| format!("unprotect {key:?}"));
    all.push((("project", "keys"), keys.chain(any_label).chain(unprotected).collect()));
    all.push((("project", "levels"), plan.levels.clone()));
    all
}
