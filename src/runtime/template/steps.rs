//! The count of a template's steps (its fuel), which bounds both its time and its memory.

use std::cell::Cell;

use minijinja::{Error, Value};

use super::ValueExt;
use super::filters::failure;
use crate::runtime::limits::TEMPLATE_STEPS;

/// Bytes of text that count as one step.
pub(super) const BYTES_PER_STEP: usize = 16;

#[derive(Default)]
pub(super) struct StepCounter(Cell<u64>);

impl StepCounter {
    pub fn taken(&self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub fn charge(&self, steps: usize) -> Result<(), Error> {
        self.0.set(self.taken() + steps as u64);
        if self.taken() > TEMPLATE_STEPS { Err(too_many()) } else { Ok(()) }
    }

    #[inline]
    pub fn charge_for(&self, value: &Value) -> Result<(), Error> {
        self.charge(cost(value))
    }
}

#[cold]
fn too_many() -> Error {
    failure(format!("the template takes more than the limit of {TEMPLATE_STEPS} steps"))
}

/// The steps for reading or making `value`.
#[inline]
pub(super) fn cost(value: &Value) -> usize {
    match value.as_str() {
        Some(text) => text.len() / BYTES_PER_STEP,
        None => value.list().map_or(0, <[Value]>::len),
    }
}
