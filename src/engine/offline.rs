//! An engine that can run no driver, for tests and previews.

use std::path::Path;

use serde_json::Value as Json;

use super::Engine;
use crate::plan::{Counter, Driver, Plan};
use crate::runtime::error::Error;

impl Engine {
    /// Replaces each driver except `value` with a failure. Each fetch calls `refuse` with its source's name for a
    /// message.
    pub(crate) fn offline(
        mut plan: Plan,
        root: &Path,
        refuse: impl Fn(&str) -> &'static str + Clone + Send + Sync + 'static,
    ) -> Result<Engine, Error> {
        for source in plan.sources.values_mut().filter(|source| !matches!(source.driver, Driver::Value(_))) {
            source.driver = Driver::Host;
        }
        for prompt in plan.prompts.values_mut().filter(|prompt| prompt.counter == Counter::Host) {
            prompt.counter = Counter::Estimate;
        }
        for model in plan.models.values_mut().filter(|model| model.tokenizer == Some(Counter::Host)) {
            model.tokenizer = Some(Counter::Estimate);
        }
        let mut builder = Engine::builder_from_plan(plan.to_json()).root(root);
        for name in plan.sources.keys() {
            let refuse = refuse.clone();
            let source = name.clone();
            builder =
                builder.source(name, move |_: Json| std::future::ready(Err::<Json, _>(refuse(&source))));
        }
        builder.load()
    }
}
