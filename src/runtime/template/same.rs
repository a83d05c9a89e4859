//! Tells cheaply whether two values are sure to render alike.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::value::{Attachment, Conversation, Map, Record, Time};

/// Parts compared before giving up. Shared parts can make a value far larger than its memory.
const MOST_PARTS: usize = 100_000;

/// Never true of values that a template could tell apart, such as `1` and `1.0`. May be false of equal ones.
pub(crate) fn are_same(a: &[Value], b: &[Value]) -> bool {
    all(a, b, 0, &mut { MOST_PARTS })
}

fn all(a: &[Value], b: &[Value], depth: usize, left: &mut usize) -> bool {
    std::ptr::eq(a, b) || a.len() == b.len() && a.iter().zip(b).all(|(a, b)| one(a, b, depth + 1, left))
}

fn both<'v, T: 'static>(a: &'v Value, b: &'v Value) -> Option<(&'v T, &'v T)> {
    a.downcast_object_ref().zip(b.downcast_object_ref())
}

fn one(a: &Value, b: &Value, depth: usize, left: &mut usize) -> bool {
    *left = left.saturating_sub(1);
    if *left == 0 || depth > crate::runtime::limits::NESTING {
        false
    } else if let Some((a, b)) = a.as_str().zip(b.as_str()) {
        std::ptr::eq(a, b) || a == b
    } else if let Some((a, b)) = both::<Vec<Value>>(a, b) {
        all(a, b, depth, left)
    } else if let Some((a, b)) = both::<Record>(a, b) {
        a.names == b.names && all(&a.values, &b.values, depth, left)
    } else if let Some((a, b)) = both::<Map>(a, b) {
        (Arc::ptr_eq(&a.keys, &b.keys) || a.keys.iter().eq(b.keys.iter()))
            && all(&a.values, &b.values, depth, left)
    } else if let Some((a, b)) = both::<Time>(a, b) {
        a == b
    } else if a.as_object().is_some() {
        both::<Attachment>(a, b).is_some_and(|(a, b)| std::ptr::eq(a, b))
            || both::<Conversation>(a, b).is_some_and(|(a, b)| std::ptr::eq(a, b))
    } else if a.kind() == ValueKind::Number && !a.is_integer() {
        let bits = |value: &Value| f64::try_from(value.clone()).map(f64::to_bits).ok();
        b.kind() == ValueKind::Number && !b.is_integer() && bits(a) == bits(b)
    } else {
        a.kind() == b.kind() && a.is_integer() == b.is_integer() && a == b
    }
}
