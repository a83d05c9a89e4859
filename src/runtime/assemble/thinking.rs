//! Applies a model's `stale-thinking` setting.

use crate::plan::StaleThinking;
use crate::runtime::assembly::Assembly;
use crate::runtime::conversation::{BreakCause, PrefixStatus};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Message;
use crate::runtime::providers::ModelProfile;

/// Fails, or warns once, if signed thinking is stale. Building the request body is what drops the thinking.
pub(super) fn check(assembly: &mut Assembly, profile: &ModelProfile) -> Result<(), Error> {
    let Some((name, model)) = assembly.model.as_ref().filter(|_| profile.bound_thinking) else {
        return Ok(());
    };
    if !assembly.has_stale_thinking() || !assembly.messages.iter().any(Message::has_signed_thinking) {
        return Ok(());
    }
    let prefix = assembly.prefix.as_ref();
    let why = match prefix.map(|prefix| (prefix.status, &prefix.reason)) {
        None => {
            "without a conversation state, nothing shows that what came before it is unchanged".to_owned()
        }
        Some((PrefixStatus::Started, _)) => "it is older than this conversation's state".to_owned(),
        Some((_, Some(reason))) => format!("the prefix broke: {reason}"),
        Some((_, None)) => "the prefix broke in an earlier request".to_owned(),
    };
    if model.stale_thinking == StaleThinking::Fail {
        let message =
            format!("the history holds signed thinking, model `{name}` has `stale-thinking=fail`, and {why}");
        return Err(Error::new(ErrorKind::Target, message));
    }
    if prefix.is_some_and(|prefix| {
        prefix.status != PrefixStatus::Extended && prefix.cause != Some(BreakCause::Unanswered)
    }) {
        let warning =
            "the history's signed thinking is dropped where it no longer matches what comes before it";
        assembly.warnings.push(warning.to_owned());
    }
    Ok(())
}
