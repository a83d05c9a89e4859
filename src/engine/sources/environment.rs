//! The environment variables that sources, secrets and programs see.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::plan::Plan;

/// The host's overrides, layered over the process's environment.
#[derive(Default)]
pub(crate) struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn get(&self, variable: &str) -> Option<OsString> {
        self.0.get(variable).map(OsString::from).or_else(|| std::env::var_os(variable))
    }

    /// A credential, trimmed, since pasting often adds white space.
    pub fn key(&self, variable: &str) -> Option<String> {
        Some(self.get(variable)?.to_str()?.trim().to_owned()).filter(|key| !key.is_empty())
    }

    /// Reads a secret at its moment of use, so that no plan or cache ever holds it.
    pub fn secret(&self, plan: &Plan, name: &str) -> Result<String, String> {
        let variable = plan.secrets.get(name).ok_or_else(|| format!("the plan has no secret `{name}`"))?;
        self.key(variable).ok_or_else(|| {
            format!("the secret `{name}` needs the environment variable `{variable}`, which is not set")
        })
    }
}
