//! Finds the input that a recorded conversation goes into.

use crate::plan::{Driver, Type};
use crate::runtime::assemble::Program;
use crate::runtime::error::Error;
use crate::runtime::wording::list;

/// The inputs and fetched sources of the type `messages` that a prompt reads, directly or through a computed source.
pub(crate) fn history_inputs<'p>(program: &'p Program, prompt: &str) -> Result<Vec<&'p str>, Error> {
    let plan = &program.plan;
    let fetched =
        |name: &str| plan.sources.get(name).filter(|source| !matches!(source.driver, Driver::Value(_)));
    let is_history = |name: &&str| {
        let input = plan.inputs.get(*name).map(|input| input.ty.clone());
        let ty = input.or_else(|| Some(fetched(name)?.visible_type()));
        ty.is_some_and(|ty| *ty.required() == Type::Messages)
    };
    let reached = plan.reach(&program.prompt(prompt)?.reads, |name| fetched(name).is_some());
    Ok(reached.into_iter().filter(is_history).collect())
}

/// The prompt's only history or, of several, the only one that the data does not give.
pub(crate) fn history_input(
    program: &Program,
    prompt: &str,
    is_given: impl Fn(&str) -> bool,
) -> Result<String, Error> {
    let all = history_inputs(program, prompt)?;
    let open: Vec<_> = all.iter().filter(|name| !is_given(name)).collect();
    match (all.as_slice(), open.as_slice()) {
        ([only], _) | (_, &[only]) => Ok((*only).to_owned()),
        ([], _) => Err(Error::data(format!(
            "prompt `{prompt}` reads no input of the type `messages`, so the transcript has nowhere to go"
        ))),
        _ => Err(Error::data(format!(
            "prompt `{prompt}` reads the histories {}; give all but one in the data, and the transcript goes into that one",
            list(&all)
        ))),
    }
}
