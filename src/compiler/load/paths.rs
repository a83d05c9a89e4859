//! Paths relative to the project's folder: `/` between components, no `.`, and `..` only at the start.

/// Joins `path` to `folder` and normalises it. `None` if `path` is absolute on Unix or on Windows.
pub(crate) fn join(folder: &str, path: &str) -> Option<String> {
    if matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', ..]) {
        return None;
    }
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(path.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub(super) fn is_within(path: &str, root: &str) -> bool {
    let mut parts = path.split('/');
    root.split_terminator('/').all(|part| parts.next() == Some(part)) && parts.next() != Some("..")
}

/// The path that leads from the folder `from` to `to`.
pub(crate) fn relative(from: &str, to: &str) -> String {
    let shared = from.split_terminator('/').zip(to.split('/')).take_while(|(a, b)| a == b).count();
    let up = from.split_terminator('/').skip(shared).map(|_| "..");
    up.chain(to.split('/').skip(shared)).collect::<Vec<_>>().join("/")
}
