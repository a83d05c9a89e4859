//! Python's methods, where no filter does the same.

use std::collections::HashSet;

use minijinja::Error;

use super::{BuiltinCall, ValueResult, jinja2};
use crate::plan::Dialect;
use crate::runtime::template::{ValueExt, python};

pub(super) fn find(call: &BuiltinCall<'_>) -> ValueResult {
    let before = call.str(0)?.split_once(call.str(1)?).map(|(before, _)| before.chars().count());
    Ok(before.map_or((-1).into(), Into::into))
}

pub(super) fn get(call: &BuiltinCall<'_>) -> ValueResult {
    let (map, key) = (call.value(0)?, call.value(1)?);
    call.steps.charge_for(key)?;
    let found = match call.dialect {
        Dialect::Jinja2 => jinja2::item(map, key),
        Dialect::Promptplan => {
            key.text().and_then(|key| map.as_object()?.get_value_by_str(&key)).unwrap_or_default()
        }
    };
    if found.is_undefined() { call.value(2).cloned() } else { Ok(found) }
}

/// Whether a char is among the first argument's, or is white space if there is none.
pub(super) fn is_stripped(call: &BuiltinCall<'_>) -> Result<impl Fn(char) -> bool + use<>, Error> {
    let chars: Option<HashSet<char>> = call.optional_str(1)?.map(|chars| chars.chars().collect());
    Ok(move |c| chars.as_ref().map_or(python::is_space(c), |chars| chars.contains(&c)))
}
