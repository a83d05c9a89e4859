//! The table of the language's nodes. Decoding, `schema/language.json` and `docs/reference.md` all derive from it.

use self::ElementKind::*;
use super::settings::{self as s, Setting, Shape};

/// The author-chosen names that a node may contain, besides its built-in settings and children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CustomNames {
    Nothing,
    /// `name="expression"` pairs.
    Bindings,
    /// Child nodes that are a record's fields.
    Fields,
    /// Pairs and child nodes that make up a literal value.
    Data,
}

/// The grammar of one kind of element.
pub(crate) struct ElementSpec {
    pub name: &'static str,
    pub about: &'static str,
    /// The required arguments, by the names that the reference shows.
    pub args: &'static [(&'static str, Shape)],
    /// Any number of further arguments.
    pub rest: Option<(&'static str, Shape)>,
    pub settings: &'static [&'static [&'static Setting]],
    pub children: &'static [ElementKind],
    pub custom_names: CustomNames,
    /// Whether a parent may hold only one element of this kind.
    pub is_unique: bool,
}

pub(crate) const DECLARATIONS: &[ElementKind] = &[
    Import, Type, Enum, Const, Input, Secret, Server, Source, Block, Group, Prompt, Tool, Retired, Model,
    Trust, Escape, Protect, Unprotect, Test,
];

const NAME: (&str, Shape) = ("NAME", Shape::Name);
const TOOL: (&str, Shape) = ("TOOL", Shape::Name);
const NAMED_AND_TYPED: &[(&str, Shape)] = &[NAME, ("TYPE", Shape::Type)];

static ABOUT: &[&Setting] = &[&s::ABOUT];
static TRUSTED: &[&Setting] = &[&s::TRUST, &s::ESCAPE, &s::REASON];
pub(crate) static BODY: &[&Setting] =
    &[&s::TEXT, &s::TEMPLATE, &s::FILE, &s::DIALECT, &s::WHITESPACE, &s::INCLUDE_ROOT];
#[rustfmt::skip]
pub(crate) static SECTION: &[&Setting] = &[
    &s::WHEN, &s::TAG, &s::HEADER, &s::FENCE, &s::TRIM, &s::SEPARATOR, &s::ESCAPE, &s::REASON, &s::MIN_TRUST,
    &s::SHORTER, &s::MAX_BYTES, &s::MAX_CHARS, &s::MAX_TOKENS, &s::OVERFLOW, &s::PRIORITY, &s::RECEIPT,
];
#[rustfmt::skip]
static FETCHING: &[&Setting] = &[
    &s::VALUE, &s::DATA_FILE, &s::FILES, &s::TOWARD, &s::ENV, &s::WHEN, &s::TTL, &s::VERSION, &s::INVALIDATE_ON,
    &s::TIMEOUT, &s::RETRY_AFTER, &s::STALE_FOR, &s::REFRESH, &s::ON_ERROR,
];
static EXPECTED: &[&Setting] =
    &[&s::SHOWS, &s::HIDES, &s::CONTAINS, &s::LACKS, &s::OFFERS, &s::WITHHOLDS, &s::FAILS];

const EMPTY: ElementSpec = ElementSpec {
    name: "",
    about: "",
    args: &[],
    rest: None,
    settings: &[],
    children: &[],
    custom_names: CustomNames::Nothing,
    is_unique: false,
};
const DECLARATION: ElementSpec = ElementSpec { args: &[NAME], settings: &[ABOUT], ..EMPTY };
const MESSAGE: ElementSpec = ElementSpec {
    settings: &[BODY, SECTION, &[&s::DURABLE], ABOUT],
    children: &[Use, Otherwise, Cache, Each, Frame, Allow],
    ..EMPTY
};

macro_rules! table {
    ($($kind:ident $name:literal $about:literal { $($field:ident: $value:expr,)* ..$base:ident })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum ElementKind { $($kind),* }

        impl ElementKind {
            pub const ALL: &[ElementKind] = &[$(ElementKind::$kind),*];

            pub fn spec(self) -> &'static ElementSpec {
                match self {
                    $($kind => {
                        static SPEC: ElementSpec =
                            ElementSpec { name: $name, about: $about, $($field: $value,)* ..$base };
                        &SPEC
                    })*
                }
            }
        }
    };
}

table! {
    Import "import" "Adds a folder to the project."
        { args: &[("PATH", Shape::Path)], ..DECLARATION }
    Type "type" "Declares a record. Each child node is a field."
        { custom_names: CustomNames::Fields, ..DECLARATION }
    Field "FIELD" "One field of a record, named by its node."
        { args: &[("TYPE", Shape::Type)], settings: &[TRUSTED, &[&s::PRIVATE], ABOUT], ..EMPTY }
    Enum "enum" "Declares a type that is one of these words."
        { args: &[NAME, ("VARIANT", Shape::Text)], rest: Some(("VARIANT", Shape::Text)), ..DECLARATION }
    Const "const" "A value written in the project: an argument, a list of them, or child nodes."
        { args: NAMED_AND_TYPED, rest: Some(("VALUE", Shape::Any)), custom_names: CustomNames::Data, ..DECLARATION }
    Input "input" "A value that the caller gives with each request."
        { args: NAMED_AND_TYPED, settings: &[TRUSTED, &[&s::PRIVATE, &s::DEFAULT, &s::VOLATILE], ABOUT],
          children: &[Allow], ..DECLARATION }
    Secret "secret" "A credential, for a header or a model's `key` alone."
        { settings: &[&[&s::ENV], ABOUT], ..DECLARATION }
    Server "server" "Declares an MCP server, which runs as a program or is reached over HTTP."
        { children: &[Exec, ServerHttp], ..DECLARATION }
    ServerHttp "http" "The address of a server that speaks Streamable HTTP."
        { args: &[("URL", Shape::Template)], settings: &[&[&s::HTTP_HEADER, &s::REFUSE_PRIVATE]], is_unique: true, ..EMPTY }
    Source "source" "A value that is fetched. Without a driver, the host's function of this name gives it."
        { args: NAMED_AND_TYPED, settings: &[TRUSTED, &[&s::PRIVATE], FETCHING, ABOUT],
          children: &[Args, Each, Exec, Http, Mcp, Ask, Allow], ..DECLARATION }
    Args "args" "Values that a fetch depends on, by their own name or as `name=\"expression\"`."
        { rest: Some(NAME), custom_names: CustomNames::Bindings, ..EMPTY }
    Each "each" "Repeats a block, a group or a message, or fetches a source once for each item."
        { args: &[NAME], settings: &[&[&s::IN, &s::CONCURRENCY]], is_unique: true, ..EMPTY }
    Exec "exec" "Driver: the standard output of a program. In a `server`, its program. There is no shell, and the host must allow it."
        { args: &[("PROGRAM", Shape::Template)], rest: Some(("ARGUMENT", Shape::Template)), is_unique: true, ..EMPTY }
    Http "http" "Driver: the body of a response."
        { args: &[("URL", Shape::Template)],
          settings: &[&[&s::SELECT, &s::METHOD, &s::HTTP_HEADER, &s::BODY, &s::REFUSE_PRIVATE]], is_unique: true, ..EMPTY }
    Mcp "mcp" "Driver: a server's tools, as a `list<McpTool>`, or its resources."
        { args: &[("SERVER", Shape::Name)], settings: &[&[&s::RESOURCE, &s::LIST]], is_unique: true, ..EMPTY }
    Ask "ask" "Driver: a model's answer to another prompt, whose inputs the pairs give."
        { args: &[("PROMPT", Shape::Name)], custom_names: CustomNames::Bindings, is_unique: true, ..EMPTY }
    Block "block" "A piece of text."
        { settings: &[BODY, SECTION, &[&s::UPDATE], ABOUT], children: &[Param, Each, Frame, Allow], ..DECLARATION }
    Param "param" "A value that each `use` of a block or a group gives."
        { args: NAMED_AND_TYPED, settings: &[TRUSTED, &[&s::DEFAULT], ABOUT], ..EMPTY }
    Frame "frame" "Frames the body in these exact strings."
        { settings: &[&[&s::OPEN, &s::CLOSE]], is_unique: true, ..EMPTY }
    Group "group" "Holds whatever the place that uses it may hold."
        { settings: &[SECTION, &[&s::UPDATE], ABOUT],
          children: &[Use, Otherwise, Cache, Attach, System, User, Assistant, History, Tools, Param, Each, Frame, Allow],
          ..DECLARATION }
    Use "use" "Puts blocks and groups here. The pairs give their params."
        { args: &[NAME], rest: Some(NAME), custom_names: CustomNames::Bindings, ..EMPTY }
    Otherwise "otherwise" "As `use`, but only if all before it left no trace."
        { args: &[NAME], rest: Some(NAME), custom_names: CustomNames::Bindings, ..EMPTY }
    Prompt "prompt" "One request to a model."
        { settings: &[&[&s::MODEL, &s::OUTPUT, &s::TOOL_CHOICE, &s::MIN_TRUST, &s::SEPARATOR], ABOUT],
          children: &[System, User, Assistant, Use, Otherwise, Cache, History, Tools, Budget, Allow], ..DECLARATION }
    System "system" "A system message, with a body or with `use`." { ..MESSAGE }
    User "user" "A user message, with a body or with `use`."
        { children: &[Use, Otherwise, Cache, Attach, Each, Frame, Allow], ..MESSAGE }
    Assistant "assistant" "An assistant message, with a body or with `use`." { ..MESSAGE }
    Cache "cache" "Marks all before it for the provider's cache."
        { args: &[("LIFETIME", Shape::Duration(&[]))], ..EMPTY }
    Attach "attach" "Adds media to a user message: one, none or a list."
        { args: &[("EXPRESSION", Shape::Expression)], ..EMPTY }
    History "history" "Replays a value of type `messages`."
        { args: &[("EXPRESSION", Shape::Expression)],
          settings: &[&[&s::WHEN, &s::PRIORITY, &s::STEP, &s::ACCEPT], ABOUT],
          children: &[ToolResults, Clip, Clear, Pin, Summarize], ..EMPTY }
    ToolResults "tool-results" "How the results of these tools, or of all others, are escaped."
        { rest: Some(TOOL), settings: &[&[&s::ESCAPE, &s::REASON]], ..EMPTY }
    Clip "clip" "Bounds each result of these tools, or of all others. A longer one keeps its start and its end."
        { rest: Some(TOOL), settings: &[&[&s::MAX_BYTES, &s::MAX_CHARS, &s::MAX_TOKENS]], ..EMPTY }
    Clear "clear" "Lets old calls of these tools, or of all others, lose their results."
        { rest: Some(TOOL), settings: &[&[&s::KEEP, &s::ARGUMENTS]], ..EMPTY }
    Pin "pin" "Keeps the calls and results of these tools whole, whatever else is cut."
        { args: &[TOOL], rest: Some(TOOL), ..EMPTY }
    Summarize "summarize" "Replaces old messages with a model's answer to this prompt, when the budget needs room."
        { args: &[("PROMPT", Shape::Name)], is_unique: true, ..EMPTY }
    Budget "budget" "Bounds the whole request, by cutting what has a `priority`."
        { settings: &[&[&s::TOKENS, &s::BYTES, &s::TOKENIZER]], is_unique: true, ..EMPTY }
    Tools "tools" "Offers tools."
        { rest: Some(NAME), settings: &[&[&s::FROM, &s::STRICT, &s::DEFER]], ..EMPTY }
    Tool "tool" "Declares a tool. With no description and no `provider`, the host supplies it."
        { settings: &[&[&s::DESCRIPTION, &s::WHEN, &s::SCHEMA, &s::STRICT, &s::DEFER, &s::EFFECT], ABOUT],
          children: &[ToolParam, ToolResult, Provider, Allow], ..DECLARATION }
    ToolResult "result" "Who could have written a tool's results, and whether they are private."
        { settings: &[&[&s::TRUST, &s::PRIVATE], ABOUT], is_unique: true, ..EMPTY }
    Provider "provider" "Fields of a tool's definition for one API. Without a description, they are a tool of the provider's own."
        { args: &[("API", s::APIS)], rest: Some(("JSON", Shape::Text)), custom_names: CustomNames::Data, ..EMPTY }
    ToolParam "param" "One parameter of a tool. A `T?` is optional."
        { args: NAMED_AND_TYPED, settings: &[&[&s::DESCRIPTION, &s::ONE_OF, &s::CHOSEN_BY, &s::WHEN], ABOUT], ..EMPTY }
    Retired "retired" "Names tools that are gone, so that text which still mentions them is found."
        { rest: Some(NAME), ..DECLARATION }
    Model "model" "Declares a model."
        { settings: &[&[&s::API, &s::ID, &s::LIKE, &s::MAX_OUTPUT_TOKENS, &s::BASE_URL, &s::KEY, &s::MODEL_HEADER],
                      &[&s::MODEL_TIMEOUT, &s::TOKENIZER, &s::CAN, &s::CANNOT, &s::STALE_THINKING, &s::CACHE_MINIMUM],
                      &[&s::REFUSE_PRIVATE], ABOUT],
          children: &[Parameters, Price, Allow], ..DECLARATION }
    Parameters "params" "Provider parameters, merged into the body: pairs, child nodes or JSON text."
        { rest: Some(("JSON", Shape::Text)), custom_names: CustomNames::Data, is_unique: true, ..EMPTY }
    Price "price" "US dollars per million tokens, for the ledger. Each figure replaces the built-in one."
        { settings: &[&[&s::INPUT_PRICE, &s::OUTPUT_PRICE, &s::READ_PRICE, &s::WRITE_PRICE, &s::LONG_WRITE_PRICE]],
          is_unique: true, ..EMPTY }
    Trust "trust" "Declares a trust level, or restates a built-in one."
        { settings: &[&[&s::BELOW, &s::FRAMED, &s::ESCAPE, &s::REASON], ABOUT], children: &[Allow], ..DECLARATION }
    Escape "escape" "Declares an escaping rule, as steps in order."
        { children: &[Replace, UseRule], ..DECLARATION }
    Replace "replace" "A step that replaces each `OLD`."
        { args: &[("OLD", Shape::Text), ("NEW", Shape::Text)], ..EMPTY }
    UseRule "use" "The steps of other rules."
        { args: &[("RULE", Shape::Name)], rest: Some(("RULE", Shape::Name)), ..EMPTY }
    Protect "protect" "Text that data must not be able to write."
        { args: &[("TEXT", Shape::Text)], rest: Some(("TEXT", Shape::Text)), ..DECLARATION }
    Unprotect "unprotect" "Lets data write a key, such as `<item` or `[INFO]`."
        { args: &[("KEY", Shape::Text)], rest: Some(("KEY", Shape::Text)), ..DECLARATION }
    Test "test" "Assembles a prompt from fixed data, for `promptplan test` to check. It is not in the plan."
        { settings: &[&[&s::TEST_PROMPT, &s::TEST_MODEL, &s::TEST_DATA, &s::TEST_NOW, &s::UNAVAILABLE], EXPECTED, ABOUT],
          children: &[Set, Review, Snapshot], ..DECLARATION }
    Set "set" "Gives an input or a source a value over that in `data`, written as a const's is."
        { args: &[NAME], rest: Some(("VALUE", Shape::Any)), custom_names: CustomNames::Data, ..EMPTY }
    Review "review" "Expects this verdict for a call, whose arguments are pairs, child nodes or JSON text."
        { args: &[TOOL, ("VERDICT", Shape::Word(&["allow", "ask", "deny"]))], rest: Some(("JSON", Shape::Text)),
          custom_names: CustomNames::Data, ..EMPTY }
    Snapshot "snapshot" "Expects the whole request to equal a stored one."
        { is_unique: true, ..EMPTY }
    Allow "allow" "Silences a warning in the declaration where it is written."
        { args: &[("CODE", Shape::Name)], settings: &[&[&s::REASON]], ..EMPTY }
}

impl ElementSpec {
    pub fn settings(&self) -> impl Iterator<Item = &'static Setting> + use<> {
        self.settings.iter().flat_map(|group| group.iter().copied())
    }

    /// The usage line, such as `input NAME TYPE`.
    pub fn usage(&self) -> String {
        let args = self.args.iter().map(|(name, _)| format!(" {name}"));
        let rest = self.rest.map(|(name, _)| format!(" [{name}…]"));
        let pairs =
            (self.custom_names == CustomNames::Bindings).then(|| " [name=\"expression\"…]".to_owned());
        [self.name.to_owned()].into_iter().chain(args).chain(rest).chain(pairs).collect()
    }
}
