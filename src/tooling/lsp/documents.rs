//! The files that the editor has open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gen_lsp_types::{Position, TextDocumentContentChangeEvent as Change, TextDocumentItem, Uri};

use super::source::{Encoding, Source};
use super::uri;
use crate::compiler::load::{Buffers, real_path};
use crate::disk;
use crate::tooling::limits::FILE_BYTES;

pub(super) struct Document {
    pub uri: Uri,
    pub version: i32,
    /// Exactly what the editor holds.
    pub written: Arc<str>,
    pub source: Rc<Source>,
}

#[derive(Default)]
pub(super) struct Documents {
    pub encoding: Encoding,
    open: BTreeMap<PathBuf, Document>,
}

impl Documents {
    /// Returns its path. Text that is in no file gets a hidden name, and so is a project of its own.
    pub fn open(&mut self, item: TextDocumentItem) -> PathBuf {
        let unnamed = || PathBuf::from(format!("/.{}.kdl", blake3::hash(item.uri.0.as_bytes()).to_hex()));
        let path = real_path(&uri::to_path(&item.uri).unwrap_or_else(unnamed));
        self.store(path.clone(), item.uri, item.version, item.text);
        path
    }

    /// Returns its text before and after.
    pub fn change(&mut self, uri: &Uri, version: i32, changes: Vec<Change>) -> Option<[Rc<Source>; 2]> {
        let document = self.find(uri)?;
        let (before, mut text) = (document.source.clone(), document.written.to_string());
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

    fn store(&mut self, path: PathBuf, uri: Uri, version: i32, written: String) -> Rc<Source> {
        let body = written.strip_prefix('\u{feff}');
        let text = body.unwrap_or(&written).replace("\r\n", "\n").into();
        let source = Rc::new(Source::new(path.clone(), text, self.encoding, body.is_some()));
        self.open.insert(path, Document { uri, version, written: written.into(), source: source.clone() });
        source
    }

    /// An offset in text as the editor holds it, where CRLF is one line end.
    fn offset(&self, text: &str, position: Position) -> usize {
        let ends = text.match_indices(['\n', '\r']).map(|(at, _)| at);
        let ends = ends.filter(|at| !text.get(*at..).is_some_and(|rest| rest.starts_with("\r\n")));
        let start = [0].into_iter().chain(ends.map(|end| end + 1)).nth(position.line as usize);
        start.map_or(text.len(), |start| {
            start
                + self
                    .encoding
                    .offset_in_line(text.get(start..).unwrap_or_default(), position.character as usize)
        })
    }

    /// Editors differ in what they percent-encode, so a URI that is spelt otherwise is found by its path.
    pub fn find(&self, uri: &Uri) -> Option<&Document> {
        self.open.values().find(|open| open.uri == *uri).or_else(|| self.get(&real_path(&uri::to_path(uri)?)))
    }

    pub fn find_or_read(&self, uri: &Uri) -> Option<Rc<Source>> {
        self.find(uri).map(|open| open.source.clone()).or_else(|| {
            let path = real_path(&uri::to_path(uri)?);
            let text = disk::decode(disk::read(&path, FILE_BYTES).ok()?).ok()?;
            Some(self.source(path, text.replace("\r\n", "\n").into()))
        })
    }

    pub fn get(&self, path: &Path) -> Option<&Document> {
        self.open.get(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.open.keys()
    }

    pub fn buffers(&self) -> Buffers {
        self.open.iter().map(|(path, open)| (path.clone(), open.written.clone())).collect()
    }

    /// Text that the compiler has read from `path`.
    pub fn source(&self, path: PathBuf, text: Arc<str>) -> Rc<Source> {
        match self.get(&path).filter(|open| open.source.text == text) {
            Some(open) => open.source.clone(),
            None => Rc::new(Source::new(path, text, self.encoding, false)),
        }
    }
}
