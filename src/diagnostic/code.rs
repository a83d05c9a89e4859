//! The stable codes. `docs/diagnostics.md` is generated from this table.

use super::Severity;

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name),* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Code::$variant => Severity::$severity),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Code::$variant => $meaning),* }
            }
        }
    };
}

codes! {
    Syntax "syntax" Error "The text is not KDL 2.",
    CurlyQuote "curly-quote" Error "A bare string starts with a curly quote, which KDL does not read as a quote.",
    Limit "limit" Error "The project is past one of the stated limits.",
    InvalidValue "invalid-value" Error "An argument or a setting has a value that it cannot take.",
}
