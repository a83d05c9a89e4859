//! Paths from the project's folder: `/` between parts, no `.`, and `..` only at the start.

use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::runtime::suggest::quoted;

/// Follows `path` from `folder`. An absolute path gives nothing, whichever system it is written for.
pub(super) fn join(folder: &str, path: &str) -> Option<String> {
    if matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', ..]) {
        return None;
    }
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub(super) fn is_within(path: &str, root: &str) -> bool {
    let mut parts = path.split('/');
    root.split_terminator('/').all(|part| parts.next() == Some(part)) && parts.next() != Some("..")
}

pub(super) fn absolute(path: &str, at: Span) -> Problem {
    Problem::new(
        Code::OutsideProject,
        at,
        format!("{} is an absolute path, outside the project", quoted(path)),
    )
    .help("write it relative to this file")
}
