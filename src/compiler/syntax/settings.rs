//! The built-in settings. Each may be written as `key=value` or as a child node `key value`.

/// The syntactic type of an argument or of a setting's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Name,
    Type,
    Text,
    Template,
    Expression,
    Path,
    Bool,
    Int,
    /// A whole number of at least 1.
    Count,
    /// A number from 0 to a million.
    Amount,
    /// A duration, or one of these words.
    Duration(&'static [&'static str]),
    Word(&'static [&'static str]),
    Any,
}

/// The number of values that a setting takes, and whether the setting may be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arity {
    One,
    /// As a child node, several values.
    Several,
    /// Given any number of times.
    Repeated,
    /// As a child node, `name="template"` pairs after its value.
    Attributes,
    /// Given any number of times, each as a name and a template.
    Named,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub name: &'static str,
    pub shape: Shape,
    pub arity: Arity,
    pub about: &'static str,
}

#[rustfmt::skip]
const ABILITIES: &[&str] = &[
    "later-system", "prefill", "structured-output", "strict-tools", "forced-tools", "deferred-tools", "tool-changes",
    "tools-while-reasoning", "sampling", "max-completion-tokens", "cache-marks", "bound-thinking",
];
pub(crate) const APIS: Shape =
    Shape::Word(&["anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"]);

macro_rules! settings {
    ($($id:ident $name:literal $shape:expr, $arity:ident, $about:literal;)*) => {
        use Shape::*;
        $(pub(crate) static $id: Setting =
            Setting { name: $name, shape: $shape, arity: Arity::$arity, about: $about };)*
    };
}

settings! {
    ABOUT "about" Text, One, "A note for people. It never reaches a prompt.";
    REASON "reason" Text, One, "Why an `escape=none` or an `allow` is right.";
    TRUST "trust" Name, One, "Who could have written the text. The default is `untrusted`; a field can only lower it.";
    ESCAPE "escape" Name, Several, "Rules for the text when it is printed. `verbatim` encloses it, and `none` waives all protection.";
    PRIVATE "private" Bool, One, "Marks the text as private, and all text that is made from it.";
    REFUSE_PRIVATE "refuse-private" Bool, One, "Makes it an error for private text to be sent there.";
    DEFAULT "default" Any, One, "The value if none is given: a scalar, or JSON text for lists, maps and records.";
    VOLATILE "volatile" Bool, One, "Changes with most requests, so it is warned of before a cache mark.";

    BELOW "below" Name, One, "The level that a new one comes directly below.";
    FRAMED "framed" Bool, One, "Whether its text needs a frame. The default is that of the level above.";

    TTL "ttl" Duration(&["forever", "request"]), One, "How long a value is kept across runs. `request` fetches at each request of a run.";
    VERSION "version" Expression, One, "A cached value holds while this and what the fetch asks are unchanged.";
    INVALIDATE_ON "invalidate-on" Name, Repeated, "Events that drop the entries whose arguments match, and all that rest on them.";
    TIMEOUT "timeout" Duration(&[]), One, "The time limit of one fetch. The default is `10s`.";
    RETRY_AFTER "retry-after" Duration(&[]), One, "How long a failure is remembered before the next try.";
    STALE_FOR "stale-for" Duration(&["forever"]), One, "How long past its expiry the last good value stands in for a failure.";
    REFRESH "refresh" Word(&["background", "wait"]), One, "With `background`, a stale value is also served while the new one is fetched.";
    ON_ERROR "on-error" Word(&["fail", "none", "omit"]), One, "What a failure does: fail the assembly (the default), give none, or leave out all that reads it.";
    VALUE "value" Expression, One, "Driver: computes it from other values.";
    DATA_FILE "file" Template, One, "Driver: reads a file at each fetch, as text for a `string` and otherwise by its extension. If it is absent, a `T?` is none.";
    FILES "files" Template, One, "Driver: reads each file that this pattern matches, into a `map<T>` by path.";
    TOWARD "toward" Template, One, "With `files`, searches only the folders on the way down to this path.";
    ENV "env" Text, One, "The environment variable to read.";
    IN "in" Expression, One, "A list, or a map to go through by key.";
    CONCURRENCY "concurrency" Count, One, "In a source, how many items are fetched at once. The default is 16.";
    SELECT "select" Text, One, "A JSON pointer to the part of the response to use.";
    METHOD "method" Text, One, "The default is `GET`, or `POST` with a `body`.";
    HTTP_HEADER "header" Template, Named, "A request header, as `header NAME \"value\"`. It may read secrets.";
    RESOURCE "resource" Template, One, "The URI of a resource to read. Text below `operator` is percent-encoded.";
    LIST "list" Word(&["tools", "resources"]), One, "What to list. The default is `tools`.";
    BODY "body" Template, One, "The request body. Text below `operator` is escaped for its media type, to stay one value.";

    TEXT "text" Template, One, "The body.";
    TEMPLATE "template" Path, One, "The body, from a template file.";
    DIALECT "dialect" Word(&["promptplan", "jinja2"]), One, "Whose rules the body's template follows. With `jinja2`, it renders as in Jinja2's default environment.";
    WHITESPACE "whitespace" Word(&["trim-blocks", "lstrip-blocks", "keep-trailing-newline"]), Repeated, "With `dialect=jinja2`: the options that the template's environment had on.";
    INCLUDE_ROOT "include-root" Text, One, "With `dialect=jinja2`: the folder that `include` and `extends` start from. The default is the template's own.";
    FILE "file" Path, One, "The body, from a file that is not a template.";
    SHORTER "shorter" Template, Repeated, "Bodies to try, in order, when the one before does not fit.";
    TRIM "trim" Bool, One, "`#false` keeps blank lines before the body and white space after it.";
    TAG "tag" Name, Attributes, "Frames it as `<tag>…</tag>`. As a child node it takes attributes.";
    HEADER "header" Template, One, "Puts `[HEADER]` on the line before it.";
    FENCE "fence" Text, One, "Frames it in a code fence of this language, longer than any in the body.";
    OPEN "open" Template, One, "The exact text before the body.";
    CLOSE "close" Template, One, "The exact text after the body.";
    WHEN "when" Expression, One, "It is off unless this is true.";
    SEPARATOR "separator" Text, One, "What joins its parts and repetitions. The default is that of its place, or a blank line.";
    MAX_BYTES "max-bytes" Count, One, "Bounds the final text, frame and escapes included.";
    MAX_CHARS "max-chars" Count, One, "The same, in Unicode scalar values.";
    MAX_TOKENS "max-tokens" Count, One, "The same, in the prompt's tokens.";
    OVERFLOW "overflow" Word(&["clip", "drop", "fail"]), One, "What happens if nothing fits. `clip`, the default, cuts text or drops a group's last items.";
    PRIORITY "priority" Int, One, "Lets the budget cut it, lowest first.";
    RECEIPT "receipt" Expression, One, "A list that the host gets back if the body went in whole.";
    UPDATE "update" Duration(&["never"]), One, "In a conversation with a state, the least time between its updates. `never` freezes it.";
    MIN_TRUST "min-trust" Name, One, "Any less trusted text that reaches it is a compile error.";
    DURABLE "durable" Bool, One, "Also returns the message for the host to store.";

    MODEL "model" Name, One, "The model that it is for.";
    OUTPUT "output" Type, One, "Asks for an answer of this type.";
    TOKENS "tokens" Count, One, "The most tokens.";
    BYTES "bytes" Count, One, "The most bytes of text, calls, results and tools.";
    STEP "step" Count, One, "Drops turns in multiples of this, so that the prefix moves less often.";
    KEEP "keep" Int, One, "How many of the newest calls stay whole. The default is 3.";
    ARGUMENTS "arguments" Bool, One, "Whether a call's long arguments go with its result.";
    ACCEPT "accept" Name, Repeated, "Blocks that stored parts of the history may name.";
    FROM "from" Expression, One, "A list of `{name, description, schema}` records to offer too.";
    DESCRIPTION "description" Template, One, "What the model is told.";
    SCHEMA "schema" Expression, One, "The JSON Schema of its parameters, from data.";
    STRICT "strict" Bool, One, "Whether the provider holds calls to the schema. By default it does where that changes nothing that the tool accepts.";
    DEFER "defer" Bool, One, "Whether the model sees the tool only once a search has found it.";
    TOOL_CHOICE "tool-choice" Name, One, "`auto`, `none`, `required`, or the tool that the model must call.";
    ONE_OF "one-of" Expression, One, "In a tool, the values that it may take.";
    EFFECT "effect" Word(&["reads", "writes", "sends"]), One, "What a call does. A tool `sends` if an outsider may see its arguments.";
    CHOSEN_BY "chosen-by" Name, One, "A call needs no approval if each such value stands whole in text of this level or above.";

    API "api" APIS, One, "The provider's format. Without one, the host's function makes the call.";
    ID "id" Text, One, "The provider's name for it.";
    LIKE "like" Text, One, "The known model that a deployment or an alias really is, for its abilities, tokenizer and price.";
    CAN "can" Word(ABILITIES), Repeated, "Abilities that it has, whatever is known of it.";
    CANNOT "cannot" Word(ABILITIES), Repeated, "Abilities that it lacks, whatever is known of it.";
    MODEL_TIMEOUT "timeout" Duration(&[]), One, "How long the provider may be silent during a call. The default is `10m`.";
    MAX_OUTPUT_TOKENS "max-output-tokens" Count, One, "The longest answer.";
    BASE_URL "base-url" Text, One, "Replaces the provider's own address.";
    KEY "key" Name, One, "The secret that holds its API key.";
    MODEL_HEADER "header" Text, Named, "A header for each request, as `header NAME \"value\"`. It may print one secret.";
    STALE_THINKING "stale-thinking" Word(&["drop", "fail"]), One, "What happens to signed thinking once the text before it may have changed. The default is `drop`.";
    TOKENIZER "tokenizer" Text, One, "`o200k_base`, `cl100k_base`, `estimate`, `host`, or the path of a `tokenizer.json`.";
    CACHE_MINIMUM "cache-minimum" Count, One, "The tokens in the shortest prefix that the provider caches.";
    INPUT_PRICE "input" Amount, One, "Prompt tokens that are neither read from the cache nor written to it.";
    OUTPUT_PRICE "output" Amount, One, "Generated tokens.";
    READ_PRICE "cache-read" Amount, One, "Tokens read from the cache.";
    WRITE_PRICE "cache-write" Amount, One, "Tokens written to the cache.";
    LONG_WRITE_PRICE "cache-write-long" Amount, One, "Tokens written with the provider's longer lifetime.";

    TEST_PROMPT "prompt" Name, One, "The prompt to assemble.";
    TEST_MODEL "model" Name, One, "The model to assemble it for, in place of the prompt's own.";
    TEST_DATA "data" Path, One, "A JSON file of inputs and source values.";
    TEST_NOW "now" Text, One, "The time that templates see, in RFC 3339. The default is `2000-01-01T00:00:00Z`.";
    UNAVAILABLE "unavailable" Name, Repeated, "Sources whose fetches fail, even if `data` has their values.";
    SHOWS "shows" Name, Repeated, "Blocks and groups that must be in the request, whole or cut.";
    HIDES "hides" Name, Repeated, "Blocks and groups that must leave no trace.";
    CONTAINS "contains" Text, Repeated, "Texts that must be in a message or a tool.";
    LACKS "lacks" Text, Repeated, "Texts that must be in no message and no tool.";
    OFFERS "offers" Name, Repeated, "Tools that must be on offer.";
    WITHHOLDS "withholds" Name, Repeated, "Tools that must not be on offer.";
    FAILS "fails" Text, One, "Expects the assembly to fail, with this text in its error.";
}
