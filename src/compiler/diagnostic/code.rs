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

impl Code {
    /// The codes that `allow` can silence.
    pub fn warnings() -> impl Iterator<Item = Code> {
        Code::ALL.iter().copied().filter(|code| code.severity() == Severity::Warning)
    }
}

codes! {
    Syntax "syntax" Error "The text is not KDL 2.",
    CurlyQuote "curly-quote" Error "A bare string starts with a curly quote, which KDL does not read as a quote.",
    Unreadable "unreadable" Error "A file or folder is missing or cannot be read.",
    Encoding "encoding" Error "A file is not UTF-8.",
    OutsideProject "outside-project" Error "A path leaves the project and its imports.",
    EmptyProject "empty-project" Error "The project declares nothing.",
    Limit "limit" Error "The project is past one of the stated limits.",
    UnknownNode "unknown-node" Error "No node has this name, or it does not belong here.",
    UnknownSetting "unknown-setting" Error "The node has no such setting.",
    DuplicateSetting "duplicate-setting" Error "A setting is given twice.",
    DuplicateName "duplicate-name" Error "A name is declared twice.",
    Missing "missing" Error "A required argument, setting or param is not given.",
    InvalidValue "invalid-value" Error "An argument or a setting has a value that it cannot take.",
    InvalidName "invalid-name" Error "A declared name is reserved, or cannot be written where it is needed.",
    Conflict "conflict" Error "Settings or nodes cannot be used together, or in this place.",
    Cycle "cycle" Error "Sources, groups, includes, rules or levels depend on themselves.",
    UnknownName "unknown-name" Error "Nothing is declared under this name.",
    UnknownType "unknown-type" Error "No type has this name.",
    UnknownField "unknown-field" Error "The value has no such field.",
    UnknownFilter "unknown-filter" Error "No filter, test or function has this name.",
    UnknownVariant "unknown-variant" Error "The enum has no such variant.",
    Template "template" Error "A template or an expression does not parse.",
    Unsupported "unsupported" Error "A template uses a part of Jinja that is left out.",
    Arguments "arguments" Error "A call has too many, too few or unknown arguments.",
    TypeMismatch "type-mismatch" Error "A value has the wrong type for its use.",
    Unprintable "unprintable" Error "A list, a map, a record or JSON is printed as it is.",
    Optional "optional" Error "A value that may be none is used without a check.",
    InvalidFrame "invalid-frame" Error "A frame cannot be told apart from data.",
    Unframed "unframed" Error "Text that needs a frame is printed outside one.",
    MinTrust "min-trust" Error "Text is less trusted than its prompt, its message or its input allows.",
    Secret "secret" Error "A secret is read somewhere other than an `http` header or a model's `key`, or a URL is written with credentials.",
    UntrustedTarget "untrusted-target" Error "Text below `operator` would choose a host or a program.",
    PrivateFlow "private-flow" Error "Private text would reach a model or an `http` source that refuses it.",
    CacheMarks "cache-marks" Error "A prompt has too many cache marks, or a longer one after a shorter one.",
    ToolNotOffered "tool-not-offered" Error "Text names a tool that the prompt may not offer.",
    Exfiltration "exfiltration" Warning "A prompt can hold untrusted text and private text, and offers a tool that sends anywhere.",
    TrustLowered "trust-lowered" Warning "An argument is less trusted than the level stated for its source or param.",
    VolatilePrefix "volatile-prefix" Warning "Something that changes with each request comes before a cache mark.",
    RetiredName "retired-name" Warning "The author's text names a retired tool.",
    JoinedLines "joined-lines" Warning "White space control and `trim_blocks` together run two of a template's lines into one.",
    NoEffect "no-effect" Warning "A setting, or a `set` inside a loop, does nothing where it stands.",
}
