//! The files that the editor has open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gen_lsp_types::{Position, TextDocumentContentChangeEvent as Change, TextDocumentItem, Uri};

use super::text_file::{PositionEncoding, TextFile};
use super::uri;
use crate::compiler::load::{UnsavedBuffers, real_path};
use crate::disk;
use crate::tooling::limits::FILE_BYTES;

pub(super) struct OpenDocument {
    pub uri: Uri,
    pub version: i32,
    /// The editor's exact text, with any BOM and CRLF.
    pub raw_text: Arc<str>,
    pub source: Rc<TextFile>,
}

#[derive(Default)]
pub(super) struct OpenDocuments {
    pub encoding: PositionEncoding,
    open: BTreeMap<PathBuf, OpenDocument>,
}

impl OpenDocuments {
    /// Returns the document's path. An untitled buffer gets a hidden file name, and so is a project of its own.
    pub fn open(&mut self, item: TextDocumentItem) -> PathBuf {
        let unnamed = || PathBuf::from(format!("/.{}.kdl", blake3::hash(item.uri.0.as_bytes()).to_hex()));
        let path = real_path(&uri::to_path(&item.uri).unwrap_or_else(unnamed));
        self.store(path.clone(), item.uri, item.version, item.text);
        path
    }

    /// Applies edits, and returns the document's text before and after them.
    pub fn change(&mut self, uri: &Uri, version: i32, changes: Vec<Change>) -> Option<[Rc<TextFile>; 2]> {
        let document = self.find(uri)?;
        let before = document.source.clone();
        let mut text = document.raw_text.to_string();
        for change in changes {
            match change {
                Change::TextDocumentContentChangeWholeDocument(whole) => text = whole.text,
                Change::TextDocumentContentChangePartial(part) => {
                    let [start, end] = [part.range.start, part.range.end].map(|at| self.offset(&text, at));
                    text.replace_range(start.min(end)..start.max(end), &part.text);
                }
            }
        }
        let after = self.store(before.path.clone(), document.uri.clone(), version, text);
        Some([before, after])
    }

    pub fn close(&mut self, uri: &Uri) -> Option<PathBuf> {
        let path = self.find(uri)?.source.path.clone();
        self.open.remove(&path);
        Some(path)
    }

    fn store(&mut self, path: PathBuf, uri: Uri, version: i32, raw_text: String) -> Rc<TextFile> {
        let body = raw_text.strip_prefix('\u{feff}');
        let text = body.unwrap_or(&raw_text).replace("\r\n", "\n").into();
        let source = Rc::new(TextFile::new(path.clone(), text, self.encoding, body.is_some()));
        self.open
            .insert(path, OpenDocument { uri, version, raw_text: raw_text.into(), source: source.clone() });
        source
    }

    /// Converts a position to an offset in the editor's exact text, where CRLF is one line end.
    fn offset(&self, text: &str, position: Position) -> usize {
        let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let ends = ends.filter(|at| !text.get(*at..).is_some_and(|rest| rest.starts_with("\r\n")));
        let start = [0].into_iter().chain(ends.map(|end| end + 1)).nth(position.line as usize);
        let Some((before, line)) = start.and_then(|start| text.split_at_checked(start)) else {
            return text.len();
        };
        before.len() + self.encoding.offset_in_line(line, position.character as usize)
    }

    /// Finds an open document by its URI or else by its path, since editors differ in what they percent-encode.
    fn find(&self, uri: &Uri) -> Option<&OpenDocument> {
        self.open.values().find(|open| open.uri == *uri).or_else(|| self.get(&real_path(&uri::to_path(uri)?)))
    }

    pub fn find_or_read(&self, uri: &Uri) -> Option<Rc<TextFile>> {
        self.find(uri).map(|open| open.source.clone()).or_else(|| {
            let path = real_path(&uri::to_path(uri)?);
            let text = disk::text(disk::read(&path, FILE_BYTES)).ok()?;
            Some(self.source(path, text.replace("\r\n", "\n").into()))
        })
    }

    pub fn get(&self, path: &Path) -> Option<&OpenDocument> {
        self.open.get(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.open.keys()
    }

    pub fn buffers(&self) -> UnsavedBuffers {
        self.open.iter().map(|(path, open)| (path.clone(), open.raw_text.clone())).collect()
    }

    /// Wraps text that the compiler has read from `path`, reusing the open document if the text is the same.
    pub fn source(&self, path: PathBuf, text: Arc<str>) -> Rc<TextFile> {
        match self.get(&path).filter(|open| open.source.text == text) {
            Some(open) => open.source.clone(),
            None => Rc::new(TextFile::new(path, text, self.encoding, false)),
        }
    }
}
