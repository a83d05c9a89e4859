use std::collections::HashMap;

use crate::error::{Error, ErrorKind};
use crate::guard::Guard;
use crate::plan::{Node, NodeId, Plan, Template, TemplateId};
use crate::template::{Machine, Put, Value, conform};

/// A plan that is ready to run.
pub(crate) struct Program {
    pub plan: Plan,
    pub hash: String,
    pub guard: Guard,
    consts: HashMap<String, Value>,
    machine: Machine,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Plan, format!("the plan is damaged: {cause}"))
}

impl Program {
    pub fn new(plan: Plan, hash: String) -> Result<Program, Error> {
        let machine = crate::stack::with_room(|| Machine::new(&plan.templates)).flatten().map_err(damaged)?;
        let mut consts = HashMap::new();
        for (name, constant) in &plan.consts {
            let conformed = conform(name, &constant.value, &constant.ty, &plan.types).map_err(damaged)?;
            consts.insert(name.clone(), conformed.value);
        }
        Ok(Program { guard: Guard::new(&plan.delimiters), plan, hash, consts, machine })
    }

    pub fn constant(&self, name: &str) -> Option<&Value> {
        self.consts.get(name)
    }

    /// Reads a secret at its moment of use, so that it is kept nowhere.
    pub fn secret(&self, name: &str) -> Result<String, String> {
        let variable =
            self.plan.secrets.get(name).ok_or_else(|| format!("the plan has no secret `{name}`"))?;
        let value = std::env::var(variable)
            .ok()
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            format!("the secret `{name}` needs the environment variable `{variable}`, which is not set")
        })
    }

    pub fn node(&self, id: NodeId) -> Result<&Node, Error> {
        self.plan.nodes.get(id.0).ok_or_else(|| damaged("a node is missing"))
    }

    pub fn template(&self, id: TemplateId) -> Result<&Template, Error> {
        self.plan.templates.get(id.0).ok_or_else(|| damaged("a template is missing"))
    }

    /// Runs a template on the values of its `reads`. Also returns the steps that it took.
    pub fn run(&self, id: TemplateId, values: Vec<Value>) -> Result<(Vec<Put>, u64), Error> {
        self.machine.run(id, values).map_err(|cause| Error::new(ErrorKind::Render, cause))
    }

    /// Whether an expression is nothing but the one name that it reads.
    pub fn is_bare_name(&self, id: TemplateId) -> bool {
        self.machine.is_bare_name(id)
    }

    /// The value that an expression's template has put out.
    pub fn result(puts: Vec<Put>) -> Value {
        puts.into_iter().next().map_or(Value::from(()), |(_, value)| value)
    }
}
