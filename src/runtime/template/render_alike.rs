//! A cheap, conservative equality of values, by which a cached render may be reused.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::value::{Attachment, HistoryValue, MapValue, RecordValue, TimeValue};

/// The number of parts to compare before giving up. Shared parts can make a value far larger than its memory.
const MAX_PARTS: usize = 100_000;

/// Never true of values that a template could tell apart, such as `1` and `1.0`. May be false of equal values.
pub(crate) fn render_alike(a: &[Value], b: &[Value]) -> bool {
    all_alike(a, b, 0, &mut { MAX_PARTS })
}

fn all_alike(a: &[Value], b: &[Value], depth: usize, budget: &mut usize) -> bool {
    std::ptr::eq(a, b)
        || a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b, depth + 1, budget))
}

fn downcast_both<'v, T: 'static>(a: &'v Value, b: &'v Value) -> Option<(&'v T, &'v T)> {
    a.downcast_object_ref().zip(b.downcast_object_ref())
}

fn is_alike(a: &Value, b: &Value, depth: usize, budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(1);
    if *budget == 0 || depth > crate::runtime::limits::NESTING {
        false
    } else if let Some((a, b)) = a.as_str().zip(b.as_str()) {
        std::ptr::eq(a, b) || a == b
    } else if let Some((a, b)) = downcast_both::<Vec<Value>>(a, b) {
        all_alike(a, b, depth, budget)
    } else if let Some((a, b)) = downcast_both::<RecordValue>(a, b) {
        a.names == b.names && all_alike(&a.values, &b.values, depth, budget)
    } else if let Some((a, b)) = downcast_both::<MapValue>(a, b) {
        (Arc::ptr_eq(&a.keys, &b.keys) || a.keys.iter().eq(b.keys.iter()))
            && all_alike(&a.values, &b.values, depth, budget)
    } else if let Some((a, b)) = downcast_both::<TimeValue>(a, b) {
        a == b
    } else if a.as_object().is_some() {
        downcast_both::<Attachment>(a, b).is_some_and(|(a, b)| std::ptr::eq(a, b))
            || downcast_both::<HistoryValue>(a, b).is_some_and(|(a, b)| std::ptr::eq(a, b))
    } else if a.kind() == ValueKind::Number && !a.is_integer() {
        let bits = |value: &Value| f64::try_from(value.clone()).map(f64::to_bits).ok();
        b.kind() == ValueKind::Number && !b.is_integer() && bits(a) == bits(b)
    } else {
        a.kind() == b.kind() && a.is_integer() == b.is_integer() && a == b
    }
}
