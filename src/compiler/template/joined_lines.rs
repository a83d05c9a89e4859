//! Warns of a template that was written for Jinja2's default white space, and would lose its line breaks in ours.

use minijinja::machinery::{self, Token};

use super::{TemplateParser, range};
use crate::compiler::diagnostic::Code;
use crate::plan::Dialect;

impl TemplateParser<'_> {
    /// Finds the first statement on a line of its own whose `{%-` takes the line break before it, while `trim_blocks`
    /// takes the one after it.
    pub(super) fn warn_of_joined_lines(&mut self) {
        if self.syntax.dialect != Dialect::Promptplan || !self.text.contains("{%-") {
            return;
        }
        let text = self.text;
        let (mut has_output, mut tag_start, mut suspect) = (false, 0, None);
        for (token, span) in machinery::tokenize(text, false, self.syntax.config()).map_while(Result::ok) {
            match token {
                Token::BlockStart => tag_start = range(span).start,
                Token::BlockEnd => {
                    let (before, after) = (text.get(..tag_start), text.get(range(span).end..));
                    let tag = text.get(tag_start..range(span).end).unwrap_or_default();
                    let starts_line =
                        before.is_some_and(|before| before.trim_end_matches([' ', '\t']).ends_with('\n'));
                    let is_trimmed = !tag.ends_with("-%}") && !tag.ends_with("+%}");
                    let next_line = after
                        .and_then(|after| after.strip_prefix('\n'))
                        .map(|next| next.trim_start_matches([' ', '\t']));
                    // The author has asked for the join, or a line break remains.
                    let is_unaffected =
                        |next: &str| ["{%-", "{{-", "{#-", "\n"].iter().any(|start| next.starts_with(start));
                    if has_output
                        && starts_line
                        && tag.starts_with("{%-")
                        && is_trimmed
                        && next_line.is_some_and(|next| !is_unaffected(next))
                    {
                        suspect = Some(tag_start..range(span).end);
                    }
                }
                Token::TemplateData(data) if data.trim().is_empty() => {}
                Token::TemplateData(_) | Token::VariableStart if let Some(at) = suspect.take() => {
                    let message = "this runs the lines before and after it into one";
                    let help = "a statement on a line of its own leaves no trace, so write it without `-`; or, for a \
                                template that was written for Jinja2, set `dialect=jinja2`";
                    return self.report(Code::JoinedLines, at, message, Some(help));
                }
                Token::TemplateData(_) | Token::VariableStart => has_output = true,
                _ => {}
            }
        }
    }
}
