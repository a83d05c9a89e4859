//! One row for each filter and test. `docs/reference.md` is generated from it.

use super::CallTyping::{Overloads, Special};
use super::{ArgKind, CallParam, CallTyping, ResultKind, Signature, SpecialRule};
use crate::plan::Builtin;

const fn row(
    builtin: Builtin,
    names: &'static [&'static str],
    typing: CallTyping,
    params: &'static [CallParam],
    about: &'static str,
) -> Signature {
    Signature { builtin, names, typing, params, about }
}

const fn required(name: &'static str, kind: ArgKind) -> CallParam {
    CallParam { name, kind, default: None }
}

const fn optional(name: &'static str, kind: ArgKind, default: &'static str) -> CallParam {
    CallParam { name, kind, default: Some(default) }
}

const LIST: ArgKind = ArgKind::LIST;
const ORDERED: ArgKind = ArgKind::List(&ArgKind::Ordered);
const ROUNDING: ArgKind = ArgKind::Word(&["common", "ceil", "floor"]);
const ATTRIBUTE: CallParam = optional("attribute", ArgKind::Field, "none");
const CASE: CallParam = optional("case_sensitive", ArgKind::Bool, "true");
const TEXT: CallTyping = Overloads(&[(ArgKind::String, ResultKind::String)]);
const SPLITS: CallTyping = Overloads(&[(ArgKind::String, ResultKind::Strings)]);
const FIRST_OR_LAST: CallTyping =
    Overloads(&[(LIST, ResultKind::Item), (ArgKind::String, ResultKind::String)]);

#[rustfmt::skip]
pub(crate) static FILTERS: &[Signature] = &[
    row(Builtin::Abs, &["abs"], Overloads(&[(ArgKind::Number, ResultKind::Same), (ArgKind::Duration, ResultKind::Same)]), &[],
        "Drops the sign."),
    row(Builtin::Age, &["age"], Overloads(&[(ArgKind::Timestamp, ResultKind::String), (ArgKind::Duration, ResultKind::String)]),
        &[required("now", ArgKind::Clock)],
        "The time since, rounded down: `45s`, `3m`, `5h`, `2d`. A time to come gives `0s`."),
    row(Builtin::Batch, &["batch"], Overloads(&[(LIST, ResultKind::Batches)]), &[required("count", ArgKind::Int)],
        "Lists of `count` items; the last may be shorter."),
    row(Builtin::Bucket, &["bucket"], Overloads(&[(ArgKind::Key, ResultKind::Int)]),
        &[required("rollout", ArgKind::String), optional("count", ArgKind::Int, "100")],
        "A number from 0 to `count - 1` that is always the same for this id and rollout, and unrelated between rollouts."),
    row(Builtin::Capitalize, &["capitalize"], TEXT, &[], "The first letter in upper case and the rest in lower."),
    row(Builtin::Clip, &["clip"], TEXT, &[required("length", ArgKind::Int)],
        "At most `length` chars, the last of them `…` if it was cut. Never splits a grapheme."),
    row(Builtin::Date, &["date"], Overloads(&[(ArgKind::Timestamp, ResultKind::String)]),
        &[optional("format", ArgKind::DateFormat, "\"%Y-%m-%d\""), optional("tz", ArgKind::Zone, "\"UTC\"")],
        "Formats with strftime, in an IANA zone."),
    row(Builtin::Default, &["default", "d"], Special(SpecialRule::Default, "T? → T"),
        &[optional("value", ArgKind::Any, "\"\""), optional("boolean", ArgKind::Bool, "false")],
        "Replaces none; with `boolean`, anything false or empty."),
    row(Builtin::Dictsort, &["dictsort"], Overloads(&[(ArgKind::Map, ResultKind::Pairs)]), &[], "As `items`, sorted by key."),
    row(Builtin::First, &["first"], FIRST_OR_LAST, &[], "The first item or char."),
    row(Builtin::Flatten, &["flatten"], Overloads(&[(ArgKind::List(&LIST), ResultKind::InnerItems)]), &[],
        "The items of each list, in order. It takes away one level."),
    row(Builtin::Float, &["float"], Overloads(&[(ArgKind::Number, ResultKind::Float), (ArgKind::String, ResultKind::Float)]),
        &[optional("default", ArgKind::Number, "none")],
        "Converts. Text that is no number fails the render, unless there is a `default`."),
    row(Builtin::Format, &["format"], Special(SpecialRule::Format, "string literal → string"), &[],
        "Fills `%s`, `%d`, `%x`, `%f`, `%e` and `%g` from its arguments, as printf does."),
    row(Builtin::FromEpoch, &["from_epoch"], Overloads(&[(ArgKind::Number, ResultKind::Timestamp)]),
        &[optional("unit", ArgKind::Word(&["s", "ms"]), "\"s\"")], "Reads seconds, or with `'ms'` milliseconds, since 1970."),
    row(Builtin::GroupBy, &["group_by"], Overloads(&[(ArgKind::List(&ArgKind::Key), ResultKind::Groups)]), &[required("attribute", ArgKind::Field)],
        "Groups by a field, in the order first seen."),
    row(Builtin::Indent, &["indent"], TEXT,
        &[optional("width", ArgKind::Int, "4"), optional("first", ArgKind::Bool, "false"),
          optional("blank", ArgKind::Bool, "false")],
        "Indents each line but the first and the empty ones."),
    row(Builtin::Int, &["int"], Overloads(&[(ArgKind::Number, ResultKind::Int), (ArgKind::String, ResultKind::Int), (ArgKind::Bool, ResultKind::Int)]),
        &[optional("default", ArgKind::Int, "none")],
        "Converts, towards zero. Text that is no number fails the render, unless there is a `default`."),
    row(Builtin::Items, &["items"], Overloads(&[(ArgKind::Map, ResultKind::Pairs)]), &[],
        "Pairs, for `{% for key, value in map | items %}`."),
    row(Builtin::Join, &["join"], Overloads(&[(ArgKind::List(&ArgKind::Scalar), ResultKind::String)]),
        &[optional("separator", ArgKind::String, "\"\""), ATTRIBUTE], "Joins the items."),
    row(Builtin::Keys, &["keys"], Overloads(&[(ArgKind::Map, ResultKind::Keys)]), &[], "The keys, in order."),
    row(Builtin::Last, &["last"], FIRST_OR_LAST, &[], "The last item or char."),
    row(Builtin::Length, &["length", "count"], Overloads(&[(LIST, ResultKind::Int), (ArgKind::Map, ResultKind::Int), (ArgKind::String, ResultKind::Int)]),
        &[], "The number of items or chars."),
    row(Builtin::Lines, &["lines"], SPLITS, &[], "Splits at LF and CRLF."),
    row(Builtin::List, &["list"], Overloads(&[(LIST, ResultKind::Items), (ArgKind::Map, ResultKind::Keys), (ArgKind::String, ResultKind::Strings)]), &[],
        "The items, keys or chars."),
    row(Builtin::Lower, &["lower"], TEXT, &[], "In lower case."),
    row(Builtin::Map, &["map"], Special(SpecialRule::Map, "list<T> → list<U>"), &[],
        "`map(attribute='a.b', default=…)` picks a field of each item; `map('filter', …)` filters each."),
    row(Builtin::Max, &["max"], Overloads(&[(ORDERED, ResultKind::Item)]), &[CASE, ATTRIBUTE], "The greatest item."),
    row(Builtin::Min, &["min"], Overloads(&[(ORDERED, ResultKind::Item)]), &[CASE, ATTRIBUTE], "The least item."),
    row(Builtin::ParseTime, &["parse_time"], Overloads(&[(ArgKind::String, ResultKind::Timestamp)]),
        &[required("format", ArgKind::DateFormat), optional("tz", ArgKind::Zone, "\"UTC\"")],
        "Reads a date or a time with strptime. One with no offset is in the zone `tz`. Other text fails the render."),
    row(Builtin::Reject, &["reject"], Special(SpecialRule::Select, "list<T> → list<T>"), &[], "The items that `select` leaves out."),
    row(Builtin::Rejectattr, &["rejectattr"], Special(SpecialRule::Select, "list<T> → list<T>"), &[],
        "The items that `selectattr` leaves out."),
    row(Builtin::Replace, &["replace"], TEXT, &[required("old", ArgKind::String), required("new", ArgKind::String)],
        "Replaces each `old`."),
    row(Builtin::Reverse, &["reverse"], Overloads(&[(LIST, ResultKind::Items), (ArgKind::String, ResultKind::String)]), &[],
        "The items or chars, last first."),
    row(Builtin::Round, &["round"], Overloads(&[(ArgKind::Number, ResultKind::Same)]),
        &[optional("precision", ArgKind::Int, "0"), optional("method", ROUNDING, "\"common\"")],
        "Rounds; `method` is `common` (halves go to even, as in Jinja), `ceil` or `floor`."),
    row(Builtin::Select, &["select"], Special(SpecialRule::Select, "list<T> → list<T>"), &[],
        "`select('test', …)` keeps the items that pass; `select` alone, those that are true."),
    row(Builtin::Selectattr, &["selectattr"], Special(SpecialRule::Select, "list<T> → list<T>"), &[],
        "`selectattr('field', 'test', …)` keeps the items whose field passes, or is true."),
    row(Builtin::Sort, &["sort"], Overloads(&[(ORDERED, ResultKind::Items), (ArgKind::Map, ResultKind::Keys)]),
        &[optional("reverse", ArgKind::Bool, "false"), CASE, ATTRIBUTE],
        "Sorts stably. Strings compare by code point."),
    row(Builtin::Split, &["split"], SPLITS,
        &[optional("separator", ArgKind::String, "none"), optional("most", ArgKind::Int, "none")],
        "Splits at `separator` or at white space, `most` times at most."),
    row(Builtin::String, &["string"], Overloads(&[(ArgKind::Scalar, ResultKind::String)]), &[], "As it would print."),
    row(Builtin::Sum, &["sum"], Overloads(&[(ArgKind::List(&ArgKind::Number), ResultKind::Total)]), &[ATTRIBUTE], "Adds up."),
    row(Builtin::Title, &["title"], TEXT, &[], "Each word capitalised."),
    row(Builtin::Tojson, &["tojson"], Overloads(&[(ArgKind::Data, ResultKind::String)]), &[optional("indent", ArgKind::Int, "0")],
        "The bytes of JavaScript's `JSON.stringify`, with keys in their order."),
    row(Builtin::Trim, &["trim"], TEXT, &[optional("chars", ArgKind::String, "none")],
        "Drops white space, or `chars`, at both ends."),
    row(Builtin::Truncate, &["truncate"], TEXT,
        &[optional("length", ArgKind::Int, "255"), optional("killwords", ArgKind::Bool, "false"),
          optional("end", ArgKind::String, "\"...\""), optional("leeway", ArgKind::Int, "5")],
        "Cuts text that is over `length` by more than `leeway`, at a word unless `killwords`. See `clip`."),
    row(Builtin::Unique, &["unique"], Overloads(&[(ArgKind::List(&ArgKind::Data), ResultKind::Items)]), &[CASE, ATTRIBUTE],
        "The first of each set of equal items."),
    row(Builtin::Upper, &["upper"], TEXT, &[], "In upper case."),
    row(Builtin::Values, &["values"], Overloads(&[(ArgKind::Map, ResultKind::Values)]), &[], "The values, in order."),
    row(Builtin::Wordcount, &["wordcount"], Overloads(&[(ArgKind::String, ResultKind::Int)]), &[], "The number of words."),
];

/// Our own dialect declares escaping in KDL.
pub(crate) static JINJA2_ESCAPE: Signature = row(
    Builtin::Escape,
    &["escape", "e"],
    Overloads(&[(ArgKind::Scalar, ResultKind::String)]),
    &[],
    "Escapes for HTML.",
);

const ANY_TEST: CallTyping = Overloads(&[(ArgKind::Any, ResultKind::Bool)]);
const INT_TEST: CallTyping = Overloads(&[(ArgKind::Int, ResultKind::Bool)]);
const STRING_TEST: CallTyping = Overloads(&[(ArgKind::String, ResultKind::Bool)]);
const OTHER: &[CallParam] = &[required("other", ArgKind::Any)];

const fn operator(symbol: &'static str) -> CallTyping {
    Special(SpecialRule::Operator(symbol), "T → bool")
}

#[rustfmt::skip]
pub(crate) static TESTS: &[Signature] = &[
    row(Builtin::IsNone, &["none", "undefined"], ANY_TEST, &[], "It is none."),
    row(Builtin::IsDefined, &["defined"], ANY_TEST, &[], "It is not none."),
    row(Builtin::IsString, &["string"], ANY_TEST, &[], "It is a string."),
    row(Builtin::IsNumber, &["number"], ANY_TEST, &[], "It is a number."),
    row(Builtin::IsInteger, &["integer"], ANY_TEST, &[], "It is an int."),
    row(Builtin::IsFloat, &["float"], ANY_TEST, &[], "It is a float."),
    row(Builtin::IsBoolean, &["boolean"], ANY_TEST, &[], "It is a bool."),
    row(Builtin::IsSequence, &["sequence"], ANY_TEST, &[], "It is a list."),
    row(Builtin::IsMapping, &["mapping"], ANY_TEST, &[], "It is a map or a record."),
    row(Builtin::IsTrue, &["true"], ANY_TEST, &[], "It is the bool `true`."),
    row(Builtin::IsFalse, &["false"], ANY_TEST, &[], "It is the bool `false`."),
    row(Builtin::IsOdd, &["odd"], INT_TEST, &[], "It is odd."),
    row(Builtin::IsEven, &["even"], INT_TEST, &[], "It is even."),
    row(Builtin::IsDivisibleby, &["divisibleby"], INT_TEST, &[required("divisor", ArgKind::Int)], "`divisor` leaves no remainder."),
    row(Builtin::IsStartingwith, &["startingwith"], STRING_TEST, &[required("text", ArgKind::String)], "It starts with `text`."),
    row(Builtin::IsEndingwith, &["endingwith"], STRING_TEST, &[required("text", ArgKind::String)], "It ends with `text`."),
    row(Builtin::IsEq, &["eq", "equalto", "=="], operator("=="), OTHER, "As `==`."),
    row(Builtin::IsNe, &["ne", "!="], operator("!="), OTHER, "As `!=`."),
    row(Builtin::IsLt, &["lt", "lessthan", "<"], operator("<"), OTHER, "As `<`."),
    row(Builtin::IsLe, &["le", "<="], operator("<="), OTHER, "As `<=`."),
    row(Builtin::IsGt, &["gt", "greaterthan", ">"], operator(">"), OTHER, "As `>`."),
    row(Builtin::IsGe, &["ge", ">="], operator(">="), OTHER, "As `>=`."),
    row(Builtin::IsIn, &["in"], operator("in"), OTHER, "As `in`."),
];

const CHARS: &[CallParam] = &[optional("chars", ArgKind::String, "none")];
const PART: &[CallParam] = &[required("text", ArgKind::String)];
const SEARCHES: CallTyping = Overloads(&[(ArgKind::String, ResultKind::Int)]);

/// Python's methods, but for `get` and `join`, which have typing rules of their own.
#[rustfmt::skip]
pub(crate) static METHODS: &[Signature] = &[
    row(Builtin::Capitalize, &["capitalize"], TEXT, &[], "As the filter."),
    row(Builtin::Count, &["count"], SEARCHES, PART, "How often `text` is in it."),
    row(Builtin::IsEndingwith, &["endswith"], STRING_TEST, PART, "Whether it ends with `text`."),
    row(Builtin::Find, &["find"], SEARCHES, PART, "The index of the first `text`, or -1."),
    row(Builtin::Items, &["items"], Overloads(&[(ArgKind::Map, ResultKind::Pairs)]), &[], "As the filter."),
    row(Builtin::Keys, &["keys"], Overloads(&[(ArgKind::Map, ResultKind::Keys)]), &[], "As the filter."),
    row(Builtin::Lower, &["lower"], TEXT, &[], "As the filter."),
    row(Builtin::Lstrip, &["lstrip"], TEXT, CHARS, "Drops white space, or `chars`, at the start."),
    row(Builtin::Removeprefix, &["removeprefix"], TEXT, PART, "Drops `text` at the start."),
    row(Builtin::Removesuffix, &["removesuffix"], TEXT, PART, "Drops `text` at the end."),
    row(Builtin::Replace, &["replace"], TEXT, &[required("old", ArgKind::String), required("new", ArgKind::String)], "As the filter."),
    row(Builtin::Rstrip, &["rstrip"], TEXT, CHARS, "Drops white space, or `chars`, at the end."),
    row(Builtin::Split, &["split"], SPLITS, &[optional("sep", ArgKind::String, "none"), optional("maxsplit", ArgKind::Int, "none")],
        "As the filter."),
    row(Builtin::Splitlines, &["splitlines"], SPLITS, &[], "Splits at each of Python's line breaks."),
    row(Builtin::IsStartingwith, &["startswith"], STRING_TEST, PART, "Whether it starts with `text`."),
    row(Builtin::Trim, &["strip"], TEXT, CHARS, "As `trim`."),
    row(Builtin::TitleCase, &["title"], TEXT, &[], "Each run of letters capitalised."),
    row(Builtin::Upper, &["upper"], TEXT, &[], "As the filter."),
    row(Builtin::Values, &["values"], Overloads(&[(ArgKind::Map, ResultKind::Values)]), &[], "As the filter."),
];
