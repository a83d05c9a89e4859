//! A declarative prompt compiler.

mod diagnostic;
mod guard;
mod limits;
mod message;
mod plan;
mod syntax;
mod target;
