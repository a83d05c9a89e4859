//! What a caller can choose for one assembly, and the prompt and model that follow from it.

use std::borrow::Cow;

use crate::plan::{Plan, Prompt};
use crate::runtime::assemble::Program;
use crate::runtime::conversation::ConversationState;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::framework::{FrameworkStep, FrameworkTarget};
use crate::runtime::providers::counter_of;
use crate::runtime::suggest;
use crate::runtime::wording::quoted;

/// The options of one assembly. Start from the default, and set the fields that you need.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallOptions {
    /// Makes the request extend the one that this state was returned with.
    pub state: Option<ConversationState>,
    /// One of the project's models, in place of the prompt's own.
    pub model: Option<String>,
    /// What an agent framework is about to send, for an adapter of that framework.
    pub framework: Option<FrameworkStep>,
}

/// A prompt, as one call assembles it.
pub(crate) struct CallTarget<'p> {
    /// The prompt, with the chosen model and that model's tokenizer.
    pub prompt: Cow<'p, Prompt>,
    pub framework: Option<FrameworkTarget<'p>>,
}

impl<'p> CallTarget<'p> {
    pub fn new(
        program: &'p Program,
        name: &str,
        model: Option<&str>,
        step: Option<&'p FrameworkStep>,
    ) -> Result<CallTarget<'p>, Error> {
        let plan = &program.plan;
        let declared = program.prompt(name)?;
        let prompt = match model.or_else(|| step?.declared_model(plan, declared)) {
            Some(model) if declared.model.as_deref() != Some(model) => {
                Cow::Owned(with_model(plan, declared, model)?)
            }
            _ => Cow::Borrowed(declared),
        };
        let framework = step.map(|step| FrameworkTarget::new(plan, prompt.model.as_deref(), step));
        Ok(CallTarget { prompt, framework })
    }
}

fn with_model(plan: &Plan, prompt: &Prompt, name: &str) -> Result<Prompt, Error> {
    let Some(model) = plan.models.get(name) else {
        let help = suggest::help(name, "models", plan.models.keys().map(String::as_str));
        return Err(Error::new(ErrorKind::NotFound, format!("unknown model {}; {help}", quoted(name))));
    };
    let own = prompt.model.as_ref().and_then(|own| plan.models.get(own));
    // A tokenizer that is not the model's was written on the budget, and holds for every model.
    let follows_model = prompt.counter == own.map(counter_of).unwrap_or_default();
    let counter = if follows_model { counter_of(model) } else { prompt.counter.clone() };
    Ok(Prompt { model: Some(name.to_owned()), counter, ..prompt.clone() })
}
