//! `file:` URIs.

use std::path::{Path, PathBuf};

use gen_lsp_types::Uri;
use url::Url;

pub(super) fn to_path(uri: &Uri) -> Option<PathBuf> {
    Url::parse(&uri.0).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// The server holds only absolute paths, each of which has a URI.
pub(super) fn from_path(path: &Path) -> Uri {
    Uri(Url::from_file_path(path).map_or_else(|()| path.display().to_string(), String::from))
}
