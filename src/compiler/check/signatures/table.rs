//! One row for each filter and test. `docs/reference.md` is generated from it.

use super::Typing::{Forms, Rule as Ruled};
use super::{Gives, Param, Rule, Signature, Takes, Typing};
use crate::plan::Builtin;

const fn row(
    builtin: Builtin,
    names: &'static [&'static str],
    typing: Typing,
    params: &'static [Param],
    about: &'static str,
) -> Signature {
    Signature { builtin, names, typing, params, about }
}

const fn needed(name: &'static str, takes: Takes) -> Param {
    Param { name, takes, default: None }
}

const fn optional(name: &'static str, takes: Takes, default: &'static str) -> Param {
    Param { name, takes, default: Some(default) }
}

const LIST: Takes = Takes::List(&Takes::Any);
const ORDERED: Takes = Takes::List(&Takes::Ordered);
const ROUNDING: Takes = Takes::Word(&["common", "ceil", "floor"]);
const ATTRIBUTE: Param = optional("attribute", Takes::Field, "none");
const CASE: Param = optional("case_sensitive", Takes::Bool, "true");
const TEXT: Typing = Forms(&[(Takes::String, Gives::String)]);
const PIECES: Typing = Forms(&[(Takes::String, Gives::Strings)]);
const END: Typing = Forms(&[(LIST, Gives::Item), (Takes::String, Gives::String)]);

#[rustfmt::skip]
pub(crate) static FILTERS: &[Signature] = &[
    row(Builtin::Abs, &["abs"], Forms(&[(Takes::Number, Gives::Same), (Takes::Duration, Gives::Same)]), &[],
        "Drops the sign."),
    row(Builtin::Age, &["age"], Forms(&[(Takes::Timestamp, Gives::String), (Takes::Duration, Gives::String)]),
        &[needed("now", Takes::Clock)],
        "The time since, rounded down: `45s`, `3m`, `5h`, `2d`. A time to come gives `0s`."),
    row(Builtin::Batch, &["batch"], Forms(&[(LIST, Gives::Batches)]), &[needed("count", Takes::Int)],
        "Lists of `count` items; the last may be shorter."),
    row(Builtin::Capitalize, &["capitalize"], TEXT, &[], "The first letter in upper case and the rest in lower."),
    row(Builtin::Clip, &["clip"], TEXT, &[needed("length", Takes::Int)],
        "At most `length` chars, the last of them `…` if it was cut. Never splits a grapheme."),
    row(Builtin::Date, &["date"], Forms(&[(Takes::Timestamp, Gives::String)]),
        &[optional("format", Takes::DateFormat, "\"%Y-%m-%d\""), optional("tz", Takes::Zone, "\"UTC\"")],
        "Formats with strftime, in an IANA zone."),
    row(Builtin::Default, &["default", "d"], Ruled(Rule::Default, "T? → T"),
        &[optional("value", Takes::Any, "\"\""), optional("boolean", Takes::Bool, "false")],
        "Replaces none; with `boolean`, anything false or empty."),
    row(Builtin::Dictsort, &["dictsort"], Forms(&[(Takes::Map, Gives::Pairs)]), &[], "As `items`, sorted by key."),
    row(Builtin::First, &["first"], END, &[], "The first item or char."),
    row(Builtin::Flatten, &["flatten"], Forms(&[(Takes::List(&LIST), Gives::InnerItems)]), &[],
        "The items of each list, in order. It takes away one level."),
    row(Builtin::Float, &["float"], Forms(&[(Takes::Number, Gives::Float), (Takes::String, Gives::Float)]),
        &[optional("default", Takes::Number, "none")],
        "Converts. Text that is no number fails the render, unless there is a `default`."),
    row(Builtin::Format, &["format"], Ruled(Rule::Format, "string literal → string"), &[],
        "Fills `%s`, `%d`, `%x`, `%f`, `%e` and `%g` from its arguments, as printf does."),
    row(Builtin::GroupBy, &["group_by"], Forms(&[(Takes::List(&Takes::Key), Gives::Groups)]), &[needed("attribute", Takes::Field)],
        "Groups by a field, in the order first seen."),
    row(Builtin::Indent, &["indent"], TEXT,
        &[optional("width", Takes::Int, "4"), optional("first", Takes::Bool, "false"),
          optional("blank", Takes::Bool, "false")],
        "Indents each line but the first and the empty ones."),
    row(Builtin::Int, &["int"], Forms(&[(Takes::Number, Gives::Int), (Takes::String, Gives::Int), (Takes::Bool, Gives::Int)]),
        &[optional("default", Takes::Int, "none")],
        "Converts, towards zero. Text that is no number fails the render, unless there is a `default`."),
    row(Builtin::Items, &["items"], Forms(&[(Takes::Map, Gives::Pairs)]), &[],
        "Pairs, for `{% for key, value in map | items %}`."),
    row(Builtin::Join, &["join"], Forms(&[(Takes::List(&Takes::Scalar), Gives::String)]),
        &[optional("separator", Takes::String, "\"\""), ATTRIBUTE], "Joins the items."),
    row(Builtin::Keys, &["keys"], Forms(&[(Takes::Map, Gives::Keys)]), &[], "The keys, in order."),
    row(Builtin::Last, &["last"], END, &[], "The last item or char."),
    row(Builtin::Length, &["length", "count"], Forms(&[(LIST, Gives::Int), (Takes::Map, Gives::Int), (Takes::String, Gives::Int)]),
        &[], "The number of items or chars."),
    row(Builtin::Lines, &["lines"], PIECES, &[], "Splits at LF and CRLF."),
    row(Builtin::List, &["list"], Forms(&[(LIST, Gives::Items), (Takes::Map, Gives::Keys), (Takes::String, Gives::Strings)]), &[],
        "The items, keys or chars."),
    row(Builtin::Lower, &["lower"], TEXT, &[], "In lower case."),
    row(Builtin::Map, &["map"], Ruled(Rule::Map, "list<T> → list<U>"), &[],
        "`map(attribute='a.b', default=…)` picks a field of each item; `map('filter', …)` filters each."),
    row(Builtin::Max, &["max"], Forms(&[(ORDERED, Gives::Item)]), &[CASE, ATTRIBUTE], "The greatest item."),
    row(Builtin::Min, &["min"], Forms(&[(ORDERED, Gives::Item)]), &[CASE, ATTRIBUTE], "The least item."),
    row(Builtin::Reject, &["reject"], Ruled(Rule::Select, "list<T> → list<T>"), &[], "The items that `select` leaves out."),
    row(Builtin::Rejectattr, &["rejectattr"], Ruled(Rule::SelectField, "list<T> → list<T>"), &[],
        "The items that `selectattr` leaves out."),
    row(Builtin::Replace, &["replace"], TEXT, &[needed("old", Takes::String), needed("new", Takes::String)],
        "Replaces each `old`."),
    row(Builtin::Reverse, &["reverse"], Forms(&[(LIST, Gives::Items), (Takes::String, Gives::String)]), &[],
        "The items or chars, last first."),
    row(Builtin::Round, &["round"], Forms(&[(Takes::Number, Gives::Same)]),
        &[optional("precision", Takes::Int, "0"), optional("method", ROUNDING, "\"common\"")],
        "Rounds; `method` is `common` (halves go to even, as in Jinja), `ceil` or `floor`."),
    row(Builtin::Select, &["select"], Ruled(Rule::Select, "list<T> → list<T>"), &[],
        "`select('test', …)` keeps the items that pass; `select` alone, those that are true."),
    row(Builtin::Selectattr, &["selectattr"], Ruled(Rule::SelectField, "list<T> → list<T>"), &[],
        "`selectattr('field', 'test', …)` keeps the items whose field passes, or is true."),
    row(Builtin::Sort, &["sort"], Forms(&[(ORDERED, Gives::Items), (Takes::Map, Gives::Keys)]),
        &[optional("reverse", Takes::Bool, "false"), CASE, ATTRIBUTE],
        "Sorts stably. Strings compare by code point."),
    row(Builtin::Split, &["split"], PIECES,
        &[optional("separator", Takes::String, "none"), optional("most", Takes::Int, "none")],
        "Splits at `separator` or at white space, `most` times at most."),
    row(Builtin::String, &["string"], Forms(&[(Takes::Scalar, Gives::String)]), &[], "As it would print."),
    row(Builtin::Sum, &["sum"], Forms(&[(Takes::List(&Takes::Number), Gives::Total)]), &[ATTRIBUTE], "Adds up."),
    row(Builtin::Title, &["title"], TEXT, &[], "Each word capitalised."),
    row(Builtin::Tojson, &["tojson"], Forms(&[(Takes::Data, Gives::String)]), &[optional("indent", Takes::Int, "0")],
        "The bytes of JavaScript's `JSON.stringify`, with keys in their order."),
    row(Builtin::Trim, &["trim"], TEXT, &[optional("chars", Takes::String, "none")],
        "Drops white space, or `chars`, at both ends."),
    row(Builtin::Truncate, &["truncate"], TEXT,
        &[optional("length", Takes::Int, "255"), optional("killwords", Takes::Bool, "false"),
          optional("end", Takes::String, "\"...\""), optional("leeway", Takes::Int, "5")],
        "Cuts text that is over `length` by more than `leeway`, at a word unless `killwords`. See `clip`."),
    row(Builtin::Unique, &["unique"], Forms(&[(Takes::List(&Takes::Data), Gives::Items)]), &[CASE, ATTRIBUTE],
        "The first of each set of equal items."),
    row(Builtin::Upper, &["upper"], TEXT, &[], "In upper case."),
    row(Builtin::Values, &["values"], Forms(&[(Takes::Map, Gives::Values)]), &[], "The values, in order."),
    row(Builtin::Wordcount, &["wordcount"], Forms(&[(Takes::String, Gives::Int)]), &[], "The number of words."),
];

const ANY: Typing = Forms(&[(Takes::Any, Gives::Bool)]);
const WHOLE: Typing = Forms(&[(Takes::Int, Gives::Bool)]);
const WORDS: Typing = Forms(&[(Takes::String, Gives::Bool)]);
const OTHER: &[Param] = &[needed("other", Takes::Any)];

const fn operator(symbol: &'static str) -> Typing {
    Ruled(Rule::Operator(symbol), "T → bool")
}

#[rustfmt::skip]
pub(crate) static TESTS: &[Signature] = &[
    row(Builtin::IsNone, &["none", "undefined"], ANY, &[], "It is none."),
    row(Builtin::IsDefined, &["defined"], ANY, &[], "It is not none."),
    row(Builtin::IsString, &["string"], ANY, &[], "It is a string."),
    row(Builtin::IsNumber, &["number"], ANY, &[], "It is a number."),
    row(Builtin::IsInteger, &["integer"], ANY, &[], "It is an int."),
    row(Builtin::IsFloat, &["float"], ANY, &[], "It is a float."),
    row(Builtin::IsBoolean, &["boolean"], ANY, &[], "It is a bool."),
    row(Builtin::IsSequence, &["sequence"], ANY, &[], "It is a list."),
    row(Builtin::IsMapping, &["mapping"], ANY, &[], "It is a map or a record."),
    row(Builtin::IsTrue, &["true"], ANY, &[], "It is the bool `true`."),
    row(Builtin::IsFalse, &["false"], ANY, &[], "It is the bool `false`."),
    row(Builtin::IsOdd, &["odd"], WHOLE, &[], "It is odd."),
    row(Builtin::IsEven, &["even"], WHOLE, &[], "It is even."),
    row(Builtin::IsDivisibleby, &["divisibleby"], WHOLE, &[needed("divisor", Takes::Int)], "`divisor` leaves no remainder."),
    row(Builtin::IsStartingwith, &["startingwith"], WORDS, &[needed("text", Takes::String)], "It starts with `text`."),
    row(Builtin::IsEndingwith, &["endingwith"], WORDS, &[needed("text", Takes::String)], "It ends with `text`."),
    row(Builtin::IsEq, &["eq", "equalto", "=="], operator("=="), OTHER, "As `==`."),
    row(Builtin::IsNe, &["ne", "!="], operator("!="), OTHER, "As `!=`."),
    row(Builtin::IsLt, &["lt", "lessthan", "<"], operator("<"), OTHER, "As `<`."),
    row(Builtin::IsLe, &["le", "<="], operator("<="), OTHER, "As `<=`."),
    row(Builtin::IsGt, &["gt", "greaterthan", ">"], operator(">"), OTHER, "As `>`."),
    row(Builtin::IsGe, &["ge", ">="], operator(">="), OTHER, "As `>=`."),
    row(Builtin::IsIn, &["in"], operator("in"), OTHER, "As `in`."),
];
