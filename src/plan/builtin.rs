//! The functions that a plan can call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A filter, a test, or an operation that the compiler writes in place of an operator.
///
/// Plans store these names, so a variant is never renamed or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Builtin {
    // Filters.
    Abs,
    Age,
    Batch,
    Bucket,
    Capitalize,
    Clip,
    Date,
    Default,
    Dictsort,
    Escape,
    First,
    Flatten,
    Float,
    Format,
    FromEpoch,
    GroupBy,
    Indent,
    Int,
    Items,
    Join,
    Keys,
    Last,
    Length,
    Lines,
    List,
    Lower,
    Map,
    Max,
    Min,
    ParseTime,
    Reject,
    Rejectattr,
    Replace,
    Reverse,
    Round,
    Select,
    Selectattr,
    Sort,
    Split,
    String,
    Sum,
    Title,
    Tojson,
    Trim,
    Truncate,
    Unique,
    Upper,
    Values,
    Wordcount,

    // Python's methods, where no filter does the same.
    Count,
    Find,
    Get,
    Lstrip,
    Removeprefix,
    Removesuffix,
    Rstrip,
    Splitlines,
    TitleCase,

    // Tests.
    IsNone,
    IsDefined,
    IsString,
    IsNumber,
    IsInteger,
    IsFloat,
    IsBoolean,
    IsSequence,
    IsMapping,
    IsTrue,
    IsFalse,
    IsOdd,
    IsEven,
    IsDivisibleby,
    IsStartingwith,
    IsEndingwith,
    IsEq,
    IsNe,
    IsLt,
    IsLe,
    IsGt,
    IsGe,
    IsIn,

    /// `~`, and `+` on strings.
    Concat,
    /// `*` on a string.
    Repeat,
    /// `is defined` and `default` on JSON in the Jinja2 dialect, where null is defined.
    IsBound,
    DefaultIfUnbound,
    /// `+` on lists.
    Extend,
    /// A key of a map, or a key or an index of JSON; none if it is absent.
    Lookup,
    /// An item of a list or a char of a string, which must exist. Also takes the expression as written.
    Index,
    /// Takes the start, the stop and the step, each none if it is left out.
    Slice,
    /// Fails if its subject is none, as `first` of an empty list is. Also takes the expression as written.
    Present,
    /// Converts ints to floats, located by the argument: `true` for the subject, `[…]` for items, `{…}` for fields.
    Floats,
    Range,
    Duration,
    /// Adds to a time or a duration, or subtracts if its last argument is true.
    TimeAdd,
    /// Multiplies a duration, or divides it if its last argument is true.
    TimeScale,
    /// Divides a duration by another.
    TimeRatio,
}
