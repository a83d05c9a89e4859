//! A declarative prompt compiler.

mod diagnostic;
mod guard;
mod limits;
mod plan;
mod syntax;
