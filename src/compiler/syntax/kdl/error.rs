//! KDL syntax errors, and how much of a file each kind makes unparsable.

use std::ops::Range;

use super::chars::slice;
use super::messages::message_and_help;
use crate::compiler::diagnostic::{Code, FileId, RawDiagnostic, Span};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SyntaxErrorKind {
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

/// An error and the range to underline.
pub(super) struct SyntaxError {
    pub kind: SyntaxErrorKind,
    pub range: Range<usize>,
    closing_quotes: Option<Range<usize>>,
}

impl SyntaxError {
    pub fn with_closing_quotes(self, closing_quotes: Range<usize>) -> Self {
        Self { closing_quotes: Some(closing_quotes), ..self }
    }

    pub fn into_diagnostic(self, file: FileId, text: &str) -> RawDiagnostic {
        let (message, help) = message_and_help(self.kind, slice(text, &self.range));
        let note = self.closing_quotes.map(|range| (Span::new(file, range), "the string ends here".into()));
        let diagnostic = RawDiagnostic::new(self.kind.code(), Span::new(file, self.range), message);
        RawDiagnostic { notes: Vec::from_iter(note), ..diagnostic.help(help) }
    }
}

impl SyntaxErrorKind {
    pub fn at(self, range: Range<usize>) -> SyntaxError {
        SyntaxError { kind: self, range, closing_quotes: None }
    }

    pub fn breaks_declaration(self) -> bool {
        !matches!(self, Self::NumberOutOfRange | Self::TypeAnnotation)
    }

    pub fn breaks_rest_of_file(self) -> bool {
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
