//! Each API's rules for the names of tools and the ids of calls.

use std::fmt;

use crate::plan::Api;

/// The name under which a tool is sent to an API that rejects its own. It depends on no other tool, so it stays the
/// same through a conversation, and its hash keeps it apart from theirs.
pub(crate) fn mapped_tool_name(name: &str) -> String {
    let rules = NameRules { starts_with_letter: true, ..NameRules::PORTABLE };
    rules.repair(name, &format!("_{}", short_hash(name, 6)))
}

pub(super) fn short_hash(text: &str, length: usize) -> String {
    blake3::hash(text.as_bytes()).to_hex().chars().take(length).collect()
}

/// A provider's rules for tool names or call ids. ASCII letters and digits are always allowed.
#[derive(Clone, Copy)]
pub(super) struct NameRules {
    punctuation: &'static str,
    max_len: usize,
    starts_with_letter: bool,
}

impl NameRules {
    pub(super) const PORTABLE: NameRules =
        NameRules { punctuation: "_-", max_len: 64, starts_with_letter: false };
    /// Claude's rule for the names of a tool's parameters.
    pub(super) const CLAUDE_PARAMETER: NameRules = NameRules { punctuation: "_-.", ..NameRules::PORTABLE };

    pub(super) fn for_names(api: Api) -> NameRules {
        match api {
            Api::Anthropic => NameRules { max_len: 128, ..NameRules::PORTABLE },
            Api::Gemini => NameRules { punctuation: "_-.:", max_len: 128, starts_with_letter: true },
            Api::OpenaiChat | Api::OpenaiResponses | Api::Bedrock => NameRules::PORTABLE,
        }
    }

    /// `None` if the provider accepts any id, and calls without an id.
    pub(super) fn for_ids(api: Api) -> Option<NameRules> {
        let dotted = NameRules { punctuation: "_-.:", ..NameRules::PORTABLE };
        match api {
            Api::Anthropic => Some(NameRules { max_len: 256, ..NameRules::PORTABLE }),
            Api::OpenaiChat => Some(NameRules { max_len: 40, ..dotted }),
            Api::OpenaiResponses | Api::Bedrock => Some(dotted),
            Api::Gemini => None,
        }
    }

    pub(super) fn allows(self, name: &str) -> bool {
        name.len() <= self.max_len && self.allows_start(name) && name.chars().all(|c| self.allows_char(c))
    }

    /// The nearest allowed name that ends with `suffix`.
    pub(super) fn repair(self, name: &str, suffix: &str) -> String {
        let mut repaired: String = name.chars().map(|c| if self.allows_char(c) { c } else { '_' }).collect();
        if !self.allows_start(&repaired) {
            repaired.insert(0, '_');
        }
        repaired.truncate(self.max_len.saturating_sub(suffix.len()));
        repaired + suffix
    }

    fn allows_start(self, name: &str) -> bool {
        name.starts_with(|c: char| !self.starts_with_letter || c.is_ascii_alphabetic() || c == '_')
    }

    fn allows_char(self, c: char) -> bool {
        c.is_ascii_alphanumeric() || self.punctuation.contains(c)
    }
}

impl fmt::Display for NameRules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1 to {} letters, digits and `{}`", self.max_len, self.punctuation)?;
        if self.starts_with_letter { f.write_str(" that start with a letter or `_`") } else { Ok(()) }
    }
}
