//! From text to declarations with spans.

mod kdl;
