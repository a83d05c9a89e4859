//! Checks an assembly against a test's expectations.

use std::collections::BTreeSet;

use crate::compiler::suite::ExpectationTarget;
use crate::runtime::assembly::Assembly;
use crate::runtime::block_status::BlockStatus;
use crate::runtime::message::TokenCountable;
use crate::runtime::suggest;
use crate::runtime::wording::quoted;
use crate::tooling::report::walk;

/// The names of the blocks and groups that appear in the request, including those stored in a history.
pub(super) fn shown_blocks(assembly: &Assembly) -> BTreeSet<&str> {
    use BlockStatus::{Clipped, Shortened, Shown};
    let own = assembly.blocks.iter().filter(|block| matches!(block.status, Shown | Shortened | Clipped));
    let stored = assembly.trace().into_iter().flat_map(|trace| &trace.origins.stored);
    own.map(|block| &block.name).chain(stored).map(String::as_str).collect()
}

/// Returns a failure message unless `name` is present or absent as `is_wanted` says.
pub(super) fn check(
    assembly: &Assembly,
    subject: ExpectationTarget,
    name: &str,
    is_wanted: bool,
) -> Option<String> {
    let label = quoted(name);
    match subject {
        ExpectationTarget::Block if shown_blocks(assembly).contains(name) == is_wanted => None,
        ExpectationTarget::Block if is_wanted => {
            Some(format!("{label} is not shown: {}", why_hidden(assembly, name)))
        }
        ExpectationTarget::Block => Some(format!("{label} is shown")),

        ExpectationTarget::Tool if assembly.tools.iter().any(|tool| tool.name == name) == is_wanted => None,
        ExpectationTarget::Tool if is_wanted => {
            let offered = assembly.tools.iter().map(|tool| tool.name.as_str());
            Some(format!("the tool {label} is not offered; {}", suggest::help(name, "tools", offered)))
        }
        ExpectationTarget::Tool => Some(format!("the tool {label} is offered")),

        ExpectationTarget::Text => {
            let texts = texts(assembly);
            match (texts.iter().find(|(_, text)| text.contains(name)), is_wanted) {
                (Some(_), true) | (None, false) => None,
                (Some((location, _)), false) => Some(format!("{label} is in {location}")),
                (None, true) => Some(format!("{label} is not in the request{}", near_miss(&texts, name))),
            }
        }
    }
}

fn why_hidden(assembly: &Assembly, name: &str) -> &'static str {
    match assembly.block(name).map(|block| block.status) {
        None => "the prompt does not use it, and no history holds it",
        Some(BlockStatus::Off) => "it is off",
        Some(BlockStatus::Dropped) => "it was dropped to fit",
        Some(BlockStatus::Failed) => "it reads a source that failed",
        Some(_) => "it is empty",
    }
}

/// Every text that the model reads, as `(location, text)`. A cache breakpoint does not split a message's text.
fn texts(assembly: &Assembly) -> Vec<(String, String)> {
    let mut texts = Vec::new();
    for (number, message) in (1..).zip(&assembly.messages) {
        let mut whole = String::new();
        message.for_each_counted(&mut |counted| {
            if let TokenCountable::Text(text) = counted {
                whole.push_str(text);
            }
        });
        texts.push((format!("message {number} (`{}`)", message.role.name()), whole));
    }
    for tool in &assembly.tools {
        let mut strings: Vec<_> = tool.description.iter().map(String::as_str).collect();
        strings.extend(tool.schema.iter().flat_map(walk::json_strings));
        texts.push((format!("the tool {}", quoted(&tool.name)), strings.join("\n")));
    }
    texts
}

/// A hint that quotes the request where the longest prefix of `wanted` occurs. Empty if that prefix is too short.
fn near_miss(texts: &[(String, String)], wanted: &str) -> String {
    const MIN_PREFIX_CHARS: usize = 6;
    const CONTEXT_BYTES: usize = 40;
    let find = |end: usize| {
        let prefix = wanted.get(..end)?;
        texts.iter().find_map(|(_, text)| text.get(text.find(prefix)?..))
    };
    let ends: Vec<_> = wanted.char_indices().map(|(at, _)| at).skip(MIN_PREFIX_CHARS).collect();
    let longest = ends.iter().take(ends.partition_point(|end| find(*end).is_some())).next_back();
    let excerpt = longest.and_then(|end| {
        let found = find(*end)?;
        let from = found.floor_char_boundary(end.saturating_sub(CONTEXT_BYTES));
        let line_end = found.get(*end..)?.find('\n').map_or(found.len(), |at| end + at + 1);
        found.get(from..line_end)
    });
    excerpt.map(|excerpt| format!("; the nearest is {}", quoted(excerpt))).unwrap_or_default()
}
