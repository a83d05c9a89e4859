//! The implementations of filters, tests and the operators that are not arithmetic.
//!
//! A new filter or test goes in three places:
//!
//! 1. `plan/builtin.rs`: a variant of [`Builtin`], which is the name that plans store.
//! 2. `compiler/check/signatures`: its signature, with its name in templates, its types and its defaults.
//! 3. Here: a function in `text`, `lists` or `scalars`, and an arm in [`dispatch`].
//!
//! The function gets its subject and then every parameter, by position, since the compiler has filled in the
//! defaults. The accessors of [`BuiltinCall`] charge steps for the arguments that they read.

mod jinja2;
mod lists;
mod methods;
mod operators;
mod scalars;
mod text;

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use minijinja::value::{Object, ValueKind};
use minijinja::{Error, ErrorKind, Value};

pub(crate) use {
    scalars::{check_date_format, check_zone},
    text::format_conversions,
};

use super::python;
use super::steps::StepCounter;
use super::value::{TimeValue, ValueExt};
use crate::plan::{Builtin, Dialect};
use crate::runtime::limits::{LIST_ITEMS, VALUE_BYTES, mebibytes};

pub(super) type ValueResult = Result<Value, Error>;

/// The filter or test that `map` or `select` is given, as a value.
#[derive(Debug)]
pub(super) struct FunctionValue(pub Builtin);

impl Object for FunctionValue {}

pub(super) fn call(builtin: Builtin, args: &[Value], steps: &StepCounter, dialect: Dialect) -> ValueResult {
    let call = BuiltinCall { steps, args, dialect };
    let result = match dialect {
        Dialect::Promptplan => dispatch(builtin, &call)?,
        Dialect::Jinja2 => jinja2::dispatch(builtin, &call)?,
    };
    check_string_size(result.as_str().map_or(0, str::len))?;
    steps.charge_for(&result)?;
    Ok(result)
}

fn dispatch(builtin: Builtin, call: &BuiltinCall<'_>) -> ValueResult {
    match builtin {
        Builtin::Abs => scalars::abs(call),
        Builtin::Age => scalars::age(call),
        Builtin::Batch => lists::batch(call),
        Builtin::Capitalize => text::capitalize(call),
        Builtin::Clip => text::clip(call),
        Builtin::Date => scalars::date(call),
        Builtin::Default => scalars::default(call, is_absent(call.value(0)?)),
        Builtin::Dictsort => lists::dictsort(call),
        Builtin::Escape => jinja2::escape(call),
        Builtin::First => lists::first(call),
        Builtin::Flatten => lists::flatten(call),
        Builtin::Float => scalars::float(call),
        Builtin::Format => text::format(call),
        Builtin::FromEpoch => scalars::from_epoch(call),
        Builtin::GroupBy => lists::group_by(call),
        Builtin::Indent => text::indent(call),
        Builtin::Int => scalars::int(call),
        Builtin::Items => lists::items(call),
        Builtin::Join => text::join(call),
        Builtin::Keys | Builtin::List => lists::collect(call, call.value(0)?.try_iter()?),
        Builtin::Last => lists::last(call),
        Builtin::Length => lists::length(call),
        Builtin::Lines => lists::collect(call, call.str(0)?.lines()),
        Builtin::Lower => Ok(call.str(0)?.to_lowercase().into()),
        Builtin::Map => lists::map(call),
        Builtin::Max => lists::least_by(call, |a, b| b.cmp(a)),
        Builtin::Min => lists::least_by(call, Value::cmp),
        Builtin::ParseTime => scalars::parse_time(call),
        Builtin::Reject | Builtin::Rejectattr => lists::select(call, false),
        Builtin::Replace => text::replace(call),
        Builtin::Reverse => lists::reverse(call),
        Builtin::Round => scalars::round(call),
        Builtin::Select | Builtin::Selectattr => lists::select(call, true),
        Builtin::Sort => lists::sort(call),
        Builtin::Split => text::split(call),
        Builtin::String => Ok(call.text(call.value(0)?)?.into()),
        Builtin::Sum => lists::sum(call),
        Builtin::Title => Ok(minijinja::filters::title(call.str(0)?.into()).into()),
        Builtin::Tojson => text::tojson(call),
        Builtin::Trim => text::trim(call),
        Builtin::Truncate => text::truncate(call),
        Builtin::Unique => lists::unique(call),
        Builtin::Upper => Ok(call.str(0)?.to_uppercase().into()),
        Builtin::Values => lists::values(call),
        Builtin::Wordcount => text::wordcount(call),
        Builtin::Bucket => scalars::bucket(call),
        Builtin::Count => Ok(call.str(0)?.matches(call.str(1)?).count().into()),
        Builtin::Find => methods::find(call),
        Builtin::Get => methods::get(call),
        Builtin::Lstrip => Ok(call.str(0)?.trim_start_matches(methods::is_stripped(call)?).into()),
        Builtin::Removeprefix => Ok(call.str(0)?.strip_prefix(call.str(1)?).unwrap_or(call.str(0)?).into()),
        Builtin::Removesuffix => Ok(call.str(0)?.strip_suffix(call.str(1)?).unwrap_or(call.str(0)?).into()),
        Builtin::Rstrip => Ok(call.str(0)?.trim_end_matches(methods::is_stripped(call)?).into()),
        Builtin::Splitlines => lists::collect(call, python::lines(call.str(0)?)),
        Builtin::TitleCase => Ok(python::title(call.str(0)?).into()),
        Builtin::IsNone => Ok(call.value(0)?.is_none().into()),
        Builtin::IsDefined => Ok((!is_absent(call.value(0)?)).into()),
        Builtin::IsString => Ok((call.value(0)?.kind() == ValueKind::String).into()),
        Builtin::IsNumber => Ok((call.value(0)?.kind() == ValueKind::Number).into()),
        Builtin::IsInteger => Ok(call.value(0)?.is_integer().into()),
        Builtin::IsFloat => Ok(minijinja::tests::is_float(call.value(0)?).into()),
        Builtin::IsBoolean => Ok((call.value(0)?.kind() == ValueKind::Bool).into()),
        Builtin::IsSequence => Ok((call.value(0)?.kind() == ValueKind::Seq).into()),
        Builtin::IsMapping => Ok((call.value(0)?.kind() == ValueKind::Map).into()),
        Builtin::IsTrue => Ok(minijinja::tests::is_true(call.value(0)?).into()),
        Builtin::IsFalse => Ok(minijinja::tests::is_false(call.value(0)?).into()),
        Builtin::IsOdd => Ok((call.int(0)? % 2 != 0).into()),
        Builtin::IsEven => Ok((call.int(0)? % 2 == 0).into()),
        Builtin::IsDivisibleby => Ok((call.int(0)?.checked_rem(call.int(1)?) == Some(0)).into()),
        Builtin::IsStartingwith => Ok(call.str(0)?.starts_with(call.str(1)?).into()),
        Builtin::IsEndingwith => Ok(call.str(0)?.ends_with(call.str(1)?).into()),
        Builtin::IsEq => Ok(operators::equal(call.steps, call.value(0)?, call.value(1)?)?.into()),
        Builtin::IsNe => Ok((!operators::equal(call.steps, call.value(0)?, call.value(1)?)?).into()),
        Builtin::IsLt => operators::compare(call, Value::lt),
        Builtin::IsLe => operators::compare(call, Value::le),
        Builtin::IsGt => operators::compare(call, Value::gt),
        Builtin::IsGe => operators::compare(call, Value::ge),
        Builtin::IsIn => operators::is_in(call),
        Builtin::Concat => operators::concat(call),
        Builtin::Repeat => operators::repeat(call),
        Builtin::IsBound => Ok((!call.value(0)?.is_undefined()).into()),
        Builtin::DefaultIfUnbound => scalars::default(call, call.value(0)?.is_undefined()),
        Builtin::Extend => lists::extend(call),
        Builtin::Lookup => operators::lookup(call),
        Builtin::Index => operators::index(call),
        Builtin::Slice => operators::slice(call),
        Builtin::Present => operators::present(call),
        Builtin::Floats => operators::floats(call.steps, call.value(0)?, call.value(1)?),
        Builtin::Range => operators::range(call),
        Builtin::Duration => operators::to_duration(call),
        Builtin::TimeAdd => operators::time_add(call),
        Builtin::TimeScale => operators::time_scale(call),
        Builtin::TimeRatio => operators::time_ratio(call),
    }
}

/// Whether an optional value is missing. Only the Jinja2 dialect has undefined values.
fn is_absent(value: &Value) -> bool {
    value.is_none() || value.is_undefined()
}

/// Enforces the limit on a string. Filters that can multiply a size call this before they allocate.
fn check_string_size(bytes: usize) -> Result<(), Error> {
    if bytes > VALUE_BYTES {
        return Err(failure(format!("a string is larger than the limit of {}", mebibytes(VALUE_BYTES))));
    }
    Ok(())
}

pub(super) fn check_list_size(items: usize) -> Result<(), Error> {
    if items > LIST_ITEMS {
        return Err(failure(format!("a list has more than the limit of {LIST_ITEMS} items")));
    }
    Ok(())
}

pub(super) fn failure(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.into())
}

/// The text of a value that the compiler has typed as a string. Charges no steps.
fn expect_str(value: &Value) -> Result<&str, Error> {
    value.as_str().ok_or_else(|| failure("expected a string"))
}

/// The arguments of a call, with typed accessors. Argument 0 is the subject.
struct BuiltinCall<'a> {
    steps: &'a StepCounter,
    args: &'a [Value],
    dialect: Dialect,
}

impl<'a> BuiltinCall<'a> {
    fn value(&self, index: usize) -> Result<&'a Value, Error> {
        self.args.get(index).ok_or_else(|| Error::from(ErrorKind::MissingArgument))
    }

    fn rest(&self, from: usize) -> &'a [Value] {
        self.args.get(from..).unwrap_or_default()
    }

    fn str(&self, index: usize) -> Result<&'a str, Error> {
        let value = self.value(index)?;
        self.steps.charge_for(value)?;
        expect_str(value)
    }

    fn optional_str(&self, index: usize) -> Result<Option<&'a str>, Error> {
        if self.value(index)?.is_none() { Ok(None) } else { self.str(index).map(Some) }
    }

    fn text(&self, value: &'a Value) -> Result<Cow<'a, str>, Error> {
        self.steps.charge_for(value)?;
        if self.dialect == Dialect::Jinja2 {
            return python::str(value).map_err(failure);
        }
        value.text().ok_or_else(|| failure("a number is not finite"))
    }

    fn list(&self, index: usize) -> Result<Cow<'a, [Value]>, Error> {
        let items = self.value(index)?.items();
        self.steps.charge(items.len())?;
        Ok(items)
    }

    fn flag(&self, index: usize) -> Result<bool, Error> {
        Ok(self.value(index)?.is_true())
    }

    fn int(&self, index: usize) -> Result<i64, Error> {
        let value = self.value(index)?;
        value.as_i64().ok_or_else(|| {
            failure(if value.is_number() { "a number is too large" } else { "expected an int" })
        })
    }

    fn optional_int(&self, index: usize) -> Result<Option<i64>, Error> {
        if self.value(index)?.is_none() { Ok(None) } else { self.int(index).map(Some) }
    }

    fn count(&self, index: usize) -> Result<usize, Error> {
        usize::try_from(self.int(index)?).map_err(|_| failure("a count is negative"))
    }

    fn time(&self, index: usize) -> Option<TimeValue> {
        self.args.get(index)?.downcast_object_ref::<TimeValue>().copied()
    }

    fn timestamp(&self, index: usize) -> Result<Timestamp, Error> {
        match self.time(index) {
            Some(TimeValue::Timestamp(at)) => Ok(at),
            _ => Err(failure("expected a timestamp")),
        }
    }

    fn duration(&self, index: usize) -> Option<SignedDuration> {
        match self.time(index) {
            Some(TimeValue::Duration(span)) => Some(span),
            _ => None,
        }
    }
}
