//! What the targets in `tests/fuzz` need of our insides. It exists only under `--cfg fuzzing`, and is no part of
//! the API. Nothing here reads a file or runs a driver.

#![allow(missing_docs)]

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use kdl::KdlValue;

use crate::compiler::check::signatures::{FILTERS, TESTS};
use crate::compiler::diagnostic::{Code, FileId, RawDiagnostic, Span};
use crate::compiler::load::FileLoader;
use crate::compiler::syntax::{self, Declarations, Literal, Node, Scalar, Text};
use crate::plan::{Delimiters, Plan, TemplateId};
use crate::runtime::guard::{self, ProvenanceNote, TaintedText, TextEnd, ValueEncoding};
use crate::{Engine, Error, ErrorKind};

/// A diagnostic.
#[derive(Debug)]
pub struct Finding {
    pub code: &'static str,
    pub message: String,
    /// What it and its notes underline, each with the index of its file.
    pub spans: Vec<(usize, Range<usize>)>,
}

fn findings(diagnostics: Vec<RawDiagnostic>) -> Vec<Finding> {
    let finding = |diagnostic: RawDiagnostic| {
        let spans = diagnostic.notes.iter().map(|(span, _)| *span).chain([diagnostic.span]);
        let spans = spans.map(|span| (span.file.0, span.start..span.end)).collect();
        Finding { code: diagnostic.code.name(), message: diagnostic.message, spans }
    };
    diagnostics.into_iter().map(finding).collect()
}

/// What a word is to its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Name { depth: usize },
    Argument,
    Key,
    Value,
}

/// A name or a value in a KDL file.
#[derive(Debug)]
pub struct Word {
    pub place: Place,
    pub value: KdlValue,
    pub span: Range<usize>,
    /// Where each character of a string was written.
    pub characters: Vec<Range<usize>>,
}

impl Word {
    fn of_text(place: Place, text: &Text) -> Word {
        let range = |span: Span| span.start..span.end;
        let characters =
            text.as_str().char_indices().map(|(at, c)| range(text.span_of(at..at + c.len_utf8())));
        Word {
            place,
            value: text.as_str().into(),
            span: range(text.span()),
            characters: characters.collect(),
        }
    }

    fn of_scalar(place: Place, scalar: &Scalar) -> Word {
        let value = match scalar.value {
            Literal::String(ref text) => return Word::of_text(place, text),
            Literal::Int(number) => number.into(),
            Literal::Float(number) => number.into(),
            Literal::Bool(flag) => flag.into(),
            Literal::Null => KdlValue::Null,
        };
        Word { place, value, span: scalar.span.start..scalar.span.end, characters: Vec::new() }
    }
}

/// The words of each node (its name, arguments, properties and children), and the mistakes in the text.
pub fn parse_kdl(text: &str) -> (Vec<Word>, Vec<Finding>) {
    fn add(nodes: &[Node], depth: usize, words: &mut Vec<Word>) {
        for node in nodes {
            words.push(Word::of_text(Place::Name { depth }, &node.name));
            words.extend(node.args.iter().map(|arg| Word::of_scalar(Place::Argument, arg)));
            for (key, value) in &node.props {
                words.extend([Word::of_text(Place::Key, key), Word::of_scalar(Place::Value, value)]);
            }
            add(&node.children, depth + 1, words);
        }
    }
    let (document, mut words) = (syntax::parse(FileId(0), text), Vec::new());
    add(&document.nodes, 0, &mut words);
    (words, findings(document.diagnostics))
}

/// What `promptplan fmt` writes.
pub fn format_kdl(text: &str) -> Result<String, Vec<Finding>> {
    syntax::format(text).map_err(findings)
}

/// Files that are named by their index.
struct Numbered<'a>(&'a [String]);

impl FileLoader for Numbered<'_> {
    fn load(&mut self, path: &str, at: Span) -> Result<(FileId, Arc<str>), RawDiagnostic> {
        let file = path.parse().ok().and_then(|index| Some((FileId(index), self.0.get(index)?[..].into())));
        file.ok_or_else(|| RawDiagnostic::new(Code::Unreadable, at, "there is no such file"))
    }

    fn exists(&mut self, path: &str, at: Span) -> bool {
        self.load(path, at).is_ok()
    }

    fn resolve(&self, path: &str, _: Span) -> Result<String, RawDiagnostic> {
        Ok(path.to_owned())
    }

    fn path(&self, _: FileId) -> &str {
        "main.kdl"
    }
}

/// Compiles the first of `files`, which may name the others by their index. Gives the built plan or the errors.
///
/// # Panics
///
/// If the built plan does not read back as the one that was compiled.
pub fn build(files: &[String]) -> Result<String, Vec<Finding>> {
    let compile = || {
        let declarations = Declarations::of_file(FileId(0), files.first().map_or("", String::as_str));
        let (plan, _, _, mut diagnostics) =
            crate::compiler::check::check(&declarations, &mut Numbered(files), None);
        diagnostics.extend(declarations.diagnostics);
        diagnostics.retain(RawDiagnostic::is_error);
        if diagnostics.is_empty() { Ok(plan) } else { Err(findings(diagnostics)) }
    };
    let plan = crate::compiler::on_large_stack(compile).unwrap_or(Err(Vec::new()))?;
    let built = plan.to_json();
    let read =
        Plan::from_json(&built).map(|(read, _)| (read.to_json(), read)).map_err(|error| error.to_string());
    assert_eq!(read, Ok((built.clone(), plan)));
    Ok(built)
}

/// Loads a built plan, with a failure in place of each driver but `value`.
pub fn load_offline(built: &str) -> Result<Engine, Error> {
    let (plan, _) = Plan::from_json(built).map_err(|error| Error::new(ErrorKind::Plan, error.to_string()))?;
    Engine::offline(plan, Path::new("/"), |_| "no driver runs")
}

/// The name of every filter and test.
pub fn filter_names() -> impl Iterator<Item = &'static str> {
    FILTERS.iter().chain(TESTS).map(|filter| filter.name())
}

/// Who wrote a piece of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    Author,
    Value,
    JsonValue,
}

/// Text with its writers.
pub type Pieces = Vec<(Writer, String)>;

/// The guard of one project.
pub struct Guard(guard::Guard);

impl Guard {
    /// Takes the `delimiters` of a built plan.
    pub fn new(delimiters: serde_json::Value) -> Result<Guard, serde_json::Error> {
        serde_json::from_value::<Delimiters>(delimiters)
            .map(|delimiters| Guard(guard::Guard::new(&delimiters)))
    }

    /// Guards one text, or several that are read as one. More follows a single text on its line if `is_open`.
    /// Returns the number of replacements, or none if the text is refused.
    pub fn neutralise(&self, texts: &mut [Pieces], is_open: bool) -> Option<usize> {
        let mut parts: Vec<_> = texts.iter().map(marked).collect();
        let count = match parts.as_mut_slice() {
            [only] => self.0.neutralise(only, if is_open { TextEnd::Open } else { TextEnd::Line }),
            parts => self.0.neutralise_joined(parts),
        }
        .ok()?;
        for (pieces, part) in texts.iter_mut().zip(&parts) {
            for ((_, text), note) in pieces.iter_mut().zip(part.notes()) {
                part.as_str()[note.range.clone()].clone_into(text);
            }
        }
        Some(count)
    }
}

/// A note on each piece follows it through the guard's edits.
fn marked(pieces: &Pieces) -> TaintedText {
    let mut marked = TaintedText::default();
    for (piece, (writer, text)) in pieces.iter().enumerate() {
        let start = marked.len();
        match writer {
            Writer::Author => marked.push_trusted(text),
            Writer::Value => marked.push_value(text, ValueEncoding::Text),
            Writer::JsonValue => marked.push_value(text, ValueEncoding::Json),
        }
        marked.note(ProvenanceNote {
            range: start..marked.len(),
            template: TemplateId(0),
            piece,
            unescaped: None,
        });
    }
    marked
}
