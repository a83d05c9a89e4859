//! Arithmetic and comparison, with Python's rules for division. minijinja's arithmetic is private.

use minijinja::{Error, Value};

use super::filters::{ValueResult, failure};
use crate::plan::{Operator, serde_name};

/// `None` if the operator is no comparison.
#[inline]
pub(super) fn compare(operator: Operator, left: &Value, right: &Value) -> Option<bool> {
    Some(match operator {
        Operator::Equal => left == right,
        Operator::NotEqual => left != right,
        Operator::Less => left < right,
        Operator::LessOrEqual => left <= right,
        Operator::Greater => left > right,
        Operator::GreaterOrEqual => left >= right,
        _ => return None,
    })
}

pub(super) fn apply(operator: Operator, left: &Value, right: &Value) -> ValueResult {
    if let Some(holds) = compare(operator, left, right) {
        return Ok(holds.into());
    }
    let result = match (Integer::of(left), Integer::of(right)) {
        (Some(a), Some(b)) if gives_integer(operator, b) => {
            on_integers(operator, a, b).and_then(Integer::to_value)
        }
        _ => on_floats(operator, to_float(left)?, to_float(right)?).map(Value::from),
    };
    result.ok_or_else(|| failure(format!("unable to calculate {left} {} {right}", serde_name(&operator))))
}

pub(super) fn negate(value: &Value) -> ValueResult {
    match Integer::of(value) {
        Some(integer) => {
            integer.negated().to_value().ok_or_else(|| failure(format!("unable to calculate -{value}")))
        }
        None => Ok((-to_float(value)?).into()),
    }
}

fn to_float(value: &Value) -> Result<f64, Error> {
    match Integer::of(value) {
        Some(Integer { is_negative: true, magnitude }) => Ok(-(magnitude as f64)),
        Some(Integer { magnitude, .. }) => Ok(magnitude as f64),
        None => f64::try_from(value.clone()),
    }
}

fn gives_integer(operator: Operator, right: Integer) -> bool {
    operator != Operator::Divide && !(operator == Operator::Power && right.is_negative)
}

/// An int, which may be anything from `i128::MIN` to `u128::MAX`. Zero is never negative.
#[derive(Clone, Copy)]
struct Integer {
    is_negative: bool,
    magnitude: u128,
}

impl Integer {
    fn new(is_negative: bool, magnitude: u128) -> Integer {
        Integer { is_negative: is_negative && magnitude > 0, magnitude }
    }

    fn of(value: &Value) -> Option<Integer> {
        if !value.is_integer() {
            return None;
        }
        match i128::try_from(value.clone()) {
            Ok(signed) => Some(Integer::new(signed < 0, signed.unsigned_abs())),
            Err(_) => u128::try_from(value.clone()).ok().map(|magnitude| Integer::new(false, magnitude)),
        }
    }

    fn to_value(self) -> Option<Value> {
        match (self.is_negative, i128::try_from(self.magnitude)) {
            (true, _) => 0_i128.checked_sub_unsigned(self.magnitude).map(int_value),
            (false, Ok(signed)) => Some(int_value(signed)),
            (false, Err(_)) => Some(self.magnitude.into()),
        }
    }

    fn negated(self) -> Integer {
        Integer::new(!self.is_negative, self.magnitude)
    }
}

pub(super) fn int_value(number: i128) -> Value {
    i64::try_from(number).map_or(Value::from(number), Value::from)
}

/// None on an overflow or a division by zero.
fn on_integers(operator: Operator, a: Integer, b: Integer) -> Option<Integer> {
    let signs_differ = a.is_negative != b.is_negative;
    Some(match operator {
        Operator::Add if signs_differ => {
            let larger = if a.magnitude > b.magnitude { a } else { b };
            Integer::new(larger.is_negative, a.magnitude.abs_diff(b.magnitude))
        }
        Operator::Add => Integer::new(a.is_negative, a.magnitude.checked_add(b.magnitude)?),
        Operator::Subtract => on_integers(Operator::Add, a, b.negated())?,
        Operator::Multiply => Integer::new(signs_differ, a.magnitude.checked_mul(b.magnitude)?),
        // A quotient is rounded down, so a remainder has the sign of the divisor.
        Operator::FloorDivide => {
            let is_rounded_away = signs_differ && a.magnitude.checked_rem(b.magnitude)? > 0;
            Integer::new(signs_differ, a.magnitude.checked_div(b.magnitude)? + u128::from(is_rounded_away))
        }
        Operator::Remainder => match a.magnitude.checked_rem(b.magnitude)? {
            rest if signs_differ && rest > 0 => Integer::new(b.is_negative, b.magnitude - rest),
            rest => Integer::new(b.is_negative, rest),
        },
        Operator::Power => {
            let exponent = u32::try_from(b.magnitude).ok()?;
            Integer::new(a.is_negative && exponent % 2 == 1, a.magnitude.checked_pow(exponent)?)
        }
        _ => return None,
    })
}

/// None on a division by zero.
fn on_floats(operator: Operator, a: f64, b: f64) -> Option<f64> {
    // Rust's `%` rounds the quotient towards zero, which for a negative quotient is one too high.
    let is_one_too_high = || a % b != 0.0 && (a % b < 0.0) != (b < 0.0);
    Some(match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Power if a != 0.0 || b >= 0.0 || b.is_nan() => a.powf(b),
        _ if b == 0.0 => return None,
        Operator::Divide => a / b,
        Operator::Remainder if is_one_too_high() => a % b + b,
        Operator::Remainder => (a % b).copysign(b),
        Operator::FloorDivide => {
            // The division is of a multiple, but may still be off by a rounding error.
            let nearly_whole = (a - a % b) / b - f64::from(is_one_too_high());
            let whole = nearly_whole.floor() + f64::from(nearly_whole - nearly_whole.floor() > 0.5);
            if nearly_whole == 0.0 { 0.0_f64.copysign(a / b) } else { whole }
        }
        _ => return None,
    })
}
