//! One row for each filter and test. `docs/reference.md` is generated from it.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Typing::{Forms, Rule as Ruled};
use super::{Apply, Filter, Gives, Param, Rule, Takes, Typing, lists, operators, scalars, text};

const fn row(
    names: &'static [&'static str],
    typing: Typing,
    params: &'static [Param],
    about: &'static str,
    apply: Apply,
) -> Filter {
    Filter { names, typing, params, about, apply }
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
pub(crate) static FILTERS: &[Filter] = &[
    row(&["abs"], Forms(&[(Takes::Number, Gives::Same), (Takes::Duration, Gives::Same)]), &[],
        "Drops the sign.", scalars::abs),
    row(&["age"], Forms(&[(Takes::Timestamp, Gives::String), (Takes::Duration, Gives::String)]),
        &[needed("now", Takes::Clock)],
        "The time since, rounded down: `45s`, `3m`, `5h`, `2d`. A time to come gives `0s`.", scalars::age),
    row(&["batch"], Forms(&[(LIST, Gives::Batches)]), &[needed("count", Takes::Int)],
        "Lists of `count` items; the last may be shorter.", lists::batch),
    row(&["capitalize"], TEXT, &[], "The first letter in upper case and the rest in lower.", text::capitalize),
    row(&["clip"], TEXT, &[needed("length", Takes::Int)],
        "At most `length` chars, the last of them `…` if it was cut. Never splits a grapheme.", text::clip),
    row(&["date"], Forms(&[(Takes::Timestamp, Gives::String)]),
        &[optional("format", Takes::DateFormat, "\"%Y-%m-%d\""), optional("tz", Takes::Zone, "\"UTC\"")],
        "Formats with strftime, in an IANA zone.", scalars::date),
    row(&["default", "d"], Ruled(Rule::Default, "T? → T"),
        &[optional("value", Takes::Any, "\"\""), optional("boolean", Takes::Bool, "false")],
        "Replaces none; with `boolean`, anything false or empty.", scalars::default),
    row(&["dictsort"], Forms(&[(Takes::Map, Gives::Pairs)]), &[], "As `items`, sorted by key.", lists::dictsort),
    row(&["first"], END, &[], "The first item or char.", lists::first),
    row(&["flatten"], Forms(&[(Takes::List(&LIST), Gives::InnerItems)]), &[],
        "The items of each list, in order. It takes away one level.", lists::flatten),
    row(&["float"], Forms(&[(Takes::Number, Gives::Float), (Takes::String, Gives::Float)]),
        &[optional("default", Takes::Number, "none")],
        "Converts. Text that is no number fails the render, unless there is a `default`.", scalars::float),
    row(&["format"], Ruled(Rule::Format, "string literal → string"), &[],
        "Fills `%s`, `%d`, `%x`, `%f`, `%e` and `%g` from its arguments, as printf does.", text::format),
    row(&["group_by"], Forms(&[(Takes::List(&Takes::Key), Gives::Groups)]), &[needed("attribute", Takes::Field)],
        "Groups by a field, in the order first seen.", lists::group_by),
    row(&["indent"], TEXT,
        &[optional("width", Takes::Int, "4"), optional("first", Takes::Bool, "false"),
          optional("blank", Takes::Bool, "false")],
        "Indents each line but the first and the empty ones.", text::indent),
    row(&["int"], Forms(&[(Takes::Number, Gives::Int), (Takes::String, Gives::Int), (Takes::Bool, Gives::Int)]),
        &[optional("default", Takes::Int, "none")],
        "Converts, towards zero. Text that is no number fails the render, unless there is a `default`.",
        scalars::int),
    row(&["items"], Forms(&[(Takes::Map, Gives::Pairs)]), &[],
        "Pairs, for `{% for key, value in map | items %}`.", lists::items),
    row(&["join"], Forms(&[(Takes::List(&Takes::Scalar), Gives::String)]),
        &[optional("separator", Takes::String, "\"\""), ATTRIBUTE], "Joins the items.", text::join),
    row(&["keys"], Forms(&[(Takes::Map, Gives::Keys)]), &[], "The keys, in order.", lists::list),
    row(&["last"], END, &[], "The last item or char.", lists::last),
    row(&["length", "count"], Forms(&[(LIST, Gives::Int), (Takes::Map, Gives::Int), (Takes::String, Gives::Int)]),
        &[], "The number of items or chars.", lists::length),
    row(&["lines"], PIECES, &[], "Splits at LF and CRLF.", text::lines),
    row(&["list"], Forms(&[(LIST, Gives::Items), (Takes::Map, Gives::Keys), (Takes::String, Gives::Strings)]), &[],
        "The items, keys or chars.", lists::list),
    row(&["lower"], TEXT, &[], "In lower case.", |call| Ok(call.str(0)?.to_lowercase().into())),
    row(&["map"], Ruled(Rule::Map, "list<T> → list<U>"), &[],
        "`map(attribute='a.b', default=…)` picks a field of each item; `map('filter', …)` filters each.",
        lists::map),
    row(&["max"], Forms(&[(ORDERED, Gives::Item)]), &[CASE, ATTRIBUTE], "The greatest item.", lists::max),
    row(&["min"], Forms(&[(ORDERED, Gives::Item)]), &[CASE, ATTRIBUTE], "The least item.", lists::min),
    row(&["reject"], Ruled(Rule::Select, "list<T> → list<T>"), &[], "The items that `select` leaves out.",
        |call| lists::select(call, false)),
    row(&["rejectattr"], Ruled(Rule::SelectField, "list<T> → list<T>"), &[],
        "The items that `selectattr` leaves out.", |call| lists::select(call, false)),
    row(&["replace"], TEXT, &[needed("old", Takes::String), needed("new", Takes::String)],
        "Replaces each `old`.", text::replace),
    row(&["reverse"], Forms(&[(LIST, Gives::Items), (Takes::String, Gives::String)]), &[],
        "The items or chars, last first.", lists::reverse),
    row(&["round"], Forms(&[(Takes::Number, Gives::Same)]),
        &[optional("precision", Takes::Int, "0"), optional("method", ROUNDING, "\"common\"")],
        "Rounds; `method` is `common` (halves go to even, as in Jinja), `ceil` or `floor`.", scalars::round),
    row(&["select"], Ruled(Rule::Select, "list<T> → list<T>"), &[],
        "`select('test', …)` keeps the items that pass; `select` alone, those that are true.",
        |call| lists::select(call, true)),
    row(&["selectattr"], Ruled(Rule::SelectField, "list<T> → list<T>"), &[],
        "`selectattr('field', 'test', …)` keeps the items whose field passes, or is true.",
        |call| lists::select(call, true)),
    row(&["sort"], Forms(&[(ORDERED, Gives::Items), (Takes::Map, Gives::Keys)]),
        &[optional("reverse", Takes::Bool, "false"), CASE, ATTRIBUTE],
        "Sorts stably. Strings compare by code point.", lists::sort),
    row(&["split"], PIECES,
        &[optional("separator", Takes::String, "none"), optional("most", Takes::Int, "none")],
        "Splits at `separator` or at white space, `most` times at most.", text::split),
    row(&["string"], Forms(&[(Takes::Scalar, Gives::String)]), &[], "As it would print.",
        |call| Ok(call.text(call.value(0)?)?.into())),
    row(&["sum"], Forms(&[(Takes::List(&Takes::Number), Gives::Total)]), &[ATTRIBUTE], "Adds up.", lists::sum),
    row(&["title"], TEXT, &[], "Each word capitalised.",
        |call| Ok(minijinja::filters::title(call.str(0)?.into()).into())),
    row(&["tojson"], Forms(&[(Takes::Data, Gives::String)]), &[optional("indent", Takes::Int, "0")],
        "The bytes of JavaScript's `JSON.stringify`, with keys in their order.", text::tojson),
    row(&["trim"], TEXT, &[optional("chars", Takes::String, "none")],
        "Drops white space, or `chars`, at both ends.", text::trim),
    row(&["truncate"], TEXT,
        &[optional("length", Takes::Int, "255"), optional("killwords", Takes::Bool, "false"),
          optional("end", Takes::String, "\"...\""), optional("leeway", Takes::Int, "5")],
        "Cuts text that is over `length` by more than `leeway`, at a word unless `killwords`. See `clip`.",
        text::truncate),
    row(&["unique"], Forms(&[(Takes::List(&Takes::Data), Gives::Items)]), &[CASE, ATTRIBUTE],
        "The first of each set of equal items.", lists::unique),
    row(&["upper"], TEXT, &[], "In upper case.", |call| Ok(call.str(0)?.to_uppercase().into())),
    row(&["values"], Forms(&[(Takes::Map, Gives::Values)]), &[], "The values, in order.", lists::values),
    row(&["wordcount"], Forms(&[(Takes::String, Gives::Int)]), &[], "The number of words.", text::wordcount),
];

const ANY: Typing = Forms(&[(Takes::Any, Gives::Bool)]);
const WHOLE: Typing = Forms(&[(Takes::Int, Gives::Bool)]);
const WORDS: Typing = Forms(&[(Takes::String, Gives::Bool)]);
const OTHER: &[Param] = &[needed("other", Takes::Any)];

const fn operator(symbol: &'static str) -> Typing {
    Ruled(Rule::Operator(symbol), "T → bool")
}

#[rustfmt::skip]
pub(crate) static TESTS: &[Filter] = &[
    row(&["none", "undefined"], ANY, &[], "It is none.", |call| Ok(call.value(0)?.is_none().into())),
    row(&["defined"], ANY, &[], "It is not none.", |call| Ok((!call.value(0)?.is_none()).into())),
    row(&["string"], ANY, &[], "It is a string.", |call| scalars::is_kind(call, ValueKind::String)),
    row(&["number"], ANY, &[], "It is a number.", |call| scalars::is_kind(call, ValueKind::Number)),
    row(&["integer"], ANY, &[], "It is an int.", |call| Ok(call.value(0)?.is_integer().into())),
    row(&["float"], ANY, &[], "It is a float.", |call| Ok(minijinja::tests::is_float(call.value(0)?).into())),
    row(&["boolean"], ANY, &[], "It is a bool.", |call| scalars::is_kind(call, ValueKind::Bool)),
    row(&["sequence"], ANY, &[], "It is a list.", |call| scalars::is_kind(call, ValueKind::Seq)),
    row(&["mapping"], ANY, &[], "It is a map or a record.", |call| scalars::is_kind(call, ValueKind::Map)),
    row(&["true"], ANY, &[], "It is the bool `true`.", |call| Ok(minijinja::tests::is_true(call.value(0)?).into())),
    row(&["false"], ANY, &[], "It is the bool `false`.",
        |call| Ok(minijinja::tests::is_false(call.value(0)?).into())),
    row(&["odd"], WHOLE, &[], "It is odd.", |call| Ok((call.int(0)? % 2 != 0).into())),
    row(&["even"], WHOLE, &[], "It is even.", |call| Ok((call.int(0)? % 2 == 0).into())),
    row(&["divisibleby"], WHOLE, &[needed("divisor", Takes::Int)], "`divisor` leaves no remainder.",
        |call| Ok((call.int(0)?.checked_rem(call.int(1)?) == Some(0)).into())),
    row(&["startingwith"], WORDS, &[needed("text", Takes::String)], "It starts with `text`.",
        |call| Ok(call.str(0)?.starts_with(call.str(1)?).into())),
    row(&["endingwith"], WORDS, &[needed("text", Takes::String)], "It ends with `text`.",
        |call| Ok(call.str(0)?.ends_with(call.str(1)?).into())),
    row(&["eq", "equalto", "=="], operator("=="), OTHER, "As `==`.", |call| Ok(operators::equal(call)?.into())),
    row(&["ne", "!="], operator("!="), OTHER, "As `!=`.", |call| Ok((!operators::equal(call)?).into())),
    row(&["lt", "lessthan", "<"], operator("<"), OTHER, "As `<`.",
        |call| operators::compare(call, Value::lt)),
    row(&["le", "<="], operator("<="), OTHER, "As `<=`.", |call| operators::compare(call, Value::le)),
    row(&["gt", "greaterthan", ">"], operator(">"), OTHER, "As `>`.",
        |call| operators::compare(call, Value::gt)),
    row(&["ge", ">="], operator(">="), OTHER, "As `>=`.", |call| operators::compare(call, Value::ge)),
    row(&["in"], operator("in"), OTHER, "As `in`.", operators::contained),
];
