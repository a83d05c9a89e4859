//! The language server, as an editor sees it.

mod capabilities;
mod completion;
mod diagnostics;
mod editor;
mod features;
mod navigation;
mod projects;
mod protocol;
mod rename;
