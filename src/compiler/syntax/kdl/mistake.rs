//! The mistakes that can be made in KDL, and how much of a file each one spoils.

use std::ops::Range;

use super::chars::slice;
use super::wording::message_and_help;
use crate::compiler::diagnostic::{Code, FileId, Problem, Span};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mistake {
    BannedCharacter(char),
    HashComment,
    TextAfterBackslash,
    UnclosedComment,

    BareKeyword,
    BareTemplate,
    BareUrl,
    Brackets,
    CurlyQuotes,
    NeedsQuotes(char),
    NotANumber,
    NumberOutOfRange,
    OldRawString,
    SingleQuotes,
    UnknownKeyword,

    InvalidUnicodeEscape,
    LineBreakInString,
    Outdented,
    TextAfterOpeningQuotes,
    TextBeforeClosingQuotes,
    UnclosedString,
    UnescapedQuote,
    UnknownEscape,

    AnnotatedKey,
    BlockWithoutNode,
    EmptySlashdash,
    MissingSemicolon,
    MissingSpace,
    MissingValue,
    NameNotString,
    Parentheses,
    SecondBlock,
    SettingAfterBlock,
    SettingAsNode,
    StrayBrace,
    StraySemicolon,
    TypeAnnotation,
    UnclosedBrace,
    Unexpected,

    TooDeep,
    TooMany,
    /// The `kdl` crate refused what the scan let through.
    Unreadable,
}

/// A mistake and the text to underline.
pub(super) struct Fault {
    pub mistake: Mistake,
    pub range: Range<usize>,
    closing_quotes: Option<Range<usize>>,
}

impl Fault {
    pub fn noting(self, closing_quotes: Range<usize>) -> Self {
        Self { closing_quotes: Some(closing_quotes), ..self }
    }

    pub fn into_problem(self, file: FileId, text: &str) -> Problem {
        let (message, help) = message_and_help(self.mistake, slice(text, &self.range));
        let problem = Problem::new(self.mistake.code(), Span::new(file, self.range), message).help(help);
        match self.closing_quotes {
            Some(range) => problem.note(Span::new(file, range), "the string ends here"),
            None => problem,
        }
    }
}

impl Mistake {
    pub fn at(self, range: Range<usize>) -> Fault {
        Fault { mistake: self, range, closing_quotes: None }
    }

    pub fn spoils_declaration(self) -> bool {
        !matches!(self, Self::NumberOutOfRange | Self::TypeAnnotation)
    }

    pub fn spoils_rest_of_file(self) -> bool {
        matches!(self, Self::UnclosedBrace | Self::UnclosedComment | Self::UnclosedString)
    }

    fn code(self) -> Code {
        match self {
            Self::CurlyQuotes => Code::CurlyQuote,
            Self::BareUrl | Self::NumberOutOfRange | Self::TypeAnnotation => Code::InvalidValue,
            Self::TooDeep | Self::TooMany => Code::Limit,
            _ => Code::Syntax,
        }
    }
}
