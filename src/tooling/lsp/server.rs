//! The protocol: the server's lifecycle, and the dispatch of each message.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;

use gen_lsp_types::{self as lsp, TextDocumentIdentifier, TextDocumentPositionParams, TextEdit, Uri};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::capabilities::ClientCapabilities;
use super::checked::is_template;
use super::diagnostics::DiagnosticPublisher;
use super::outline::KdlOutline;
use super::text_file::{PositionEncoding, TextFile};
use super::transport::{self, MalformedMessage};
use super::workspace::Workspace;
use super::{complete, highlight, hover, navigate, rename, symbols, uri};
use crate::compiler::load::real_path;
use crate::compiler::syntax;
use crate::disk;
use crate::runtime::wording::quoted;

type RequestError = (ErrorCode, String);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Lifecycle {
    #[default]
    New,
    Running,
    ShutDown,
}

#[derive(Default)]
pub(super) struct LanguageServer {
    stage: Lifecycle,
    workspace: Workspace,
    diagnostics: DiagnosticPublisher,
    can_watch_files: bool,
    /// Warnings to show the user once the editor has sent `initialized`.
    warnings: Vec<String>,
}

/// The params of any request about one file. Serde quotes this type's name in the errors that the editor is sent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    text_document: TextDocumentIdentifier,
    range: Option<lsp::Range>,
}

impl LanguageServer {
    pub fn was_shut_down(&self) -> bool {
        self.stage == Lifecycle::ShutDown
    }

    /// Returns `false` once the server should exit.
    pub fn handle(&mut self, message: Result<Message, MalformedMessage>) -> bool {
        match message {
            Err(malformed) => malformed.refuse(),
            Ok(Message::Response(_)) => {}
            Ok(Message::Request(Request { id, method, params })) => {
                self.publish();
                transport::send(match catch_panic(|| self.handle_request(&method, params)) {
                    Ok(value) => Response::new_ok(id, value),
                    Err((code, message)) => Response::new_err(id, code as i32, message),
                });
            }
            Ok(Message::Notification(Notification { method, .. })) if method == "exit" => return false,
            Ok(Message::Notification(_)) if self.stage != Lifecycle::Running => {}
            Ok(Message::Notification(Notification { method, params })) => {
                log_failure(&method, catch_panic(|| self.handle_notification(&method, params)));
            }
        }
        true
    }

    pub fn publish(&mut self) {
        let publish = || {
            self.diagnostics.publish(&mut self.workspace);
            Ok(())
        };
        log_failure("textDocument/publishDiagnostics", catch_panic(publish));
    }

    fn handle_request(&mut self, method: &str, params: Value) -> Result<Value, RequestError> {
        match (self.stage, method) {
            (Lifecycle::New, "initialize") => Ok(self.initialize(&params)),
            (Lifecycle::New, _) => {
                Err((ErrorCode::ServerNotInitialized, "send `initialize` first".to_owned()))
            }
            (Lifecycle::ShutDown, _) | (_, "initialize") => {
                Err((ErrorCode::InvalidRequest, format!("it is too late for {}", quoted(method))))
            }
            (_, "shutdown") => {
                self.stage = Lifecycle::ShutDown;
                Ok(Value::Null)
            }
            _ => self.handle_document_request(method, params),
        }
    }

    fn handle_document_request(&mut self, method: &str, params: Value) -> Result<Value, RequestError> {
        let failed = |why| (ErrorCode::RequestFailed, why);
        match method {
            "textDocument/codeAction" => {
                let is_wanted = self.workspace.client.action_literals && asks_for_quick_fixes(&params);
                let About { text_document, range } = parse(params)?;
                let source = self.source(&text_document.uri)?;
                let fixes =
                    || self.diagnostics.fixes(&source.path, range.unwrap_or_default(), self.workspace.client);
                to_json(if is_wanted { fixes() } else { Vec::new() })
            }
            "textDocument/formatting" => to_json(self.format(&*self.document(params)?)),
            "textDocument/semanticTokens/full" => to_json(self.highlight(&*self.document(params)?)),
            "textDocument/documentSymbol" => {
                let source = self.document(params)?;
                let client = self.workspace.client;
                match disk::is_kdl(&source.path).then(|| symbols::of(&source, client)) {
                    Some(nested) if !client.nested_symbols => {
                        to_json(symbols::flatten(&nested, &self.workspace.uri(&source.path)))
                    }
                    nested => to_json(nested),
                }
            }
            "textDocument/completion" => {
                let (source, offset) = self.cursor(&params)?;
                to_json(complete::complete(&mut self.workspace, &source, offset))
            }
            "textDocument/hover" => {
                let (source, offset) = self.cursor(&params)?;
                to_json(hover::hover(&mut self.workspace, &source, offset))
            }
            "textDocument/definition" => {
                let (source, offset) = self.cursor(&params)?;
                to_json(navigate::definition(&mut self.workspace, &source.path, offset))
            }
            "textDocument/references" => {
                let (source, offset) = self.cursor(&params)?;
                let with_declaration = params.pointer("/context/includeDeclaration") != Some(&json!(false));
                to_json(navigate::references(&mut self.workspace, &source.path, offset, with_declaration))
            }
            "textDocument/prepareRename" => {
                let (source, offset) = self.cursor(&params)?;
                to_json(rename::prepare(&mut self.workspace, &source.path, offset).map_err(failed)?)
            }
            "textDocument/rename" => {
                let (source, offset) = self.cursor(&params)?;
                let new = parse::<lsp::RenameParams>(params)?.new_name;
                let (edit, notice) =
                    rename::rename(&mut self.workspace, &source.path, offset, &new).map_err(failed)?;
                if let Some(notice) = notice {
                    show_message(lsp::MessageType::Info, notice);
                }
                to_json(edit)
            }
            _ => Err((ErrorCode::MethodNotFound, format!("unknown method {}", quoted(method)))),
        }
    }

    fn document(&self, params: Value) -> Result<Rc<TextFile>, RequestError> {
        self.source(&parse::<About>(params)?.text_document.uri)
    }

    /// The file and the byte offset that a request's position refers to.
    fn cursor(&self, params: &Value) -> Result<(Rc<TextFile>, usize), RequestError> {
        let at: TextDocumentPositionParams = parse(params.clone())?;
        let source = self.source(&at.text_document.uri)?;
        Ok((source.clone(), source.offset(at.position)))
    }

    fn handle_notification(&mut self, method: &str, params: Value) -> Result<(), RequestError> {
        let Workspace { documents, projects, .. } = &mut self.workspace;
        let changed = match method {
            "initialized" => {
                self.on_initialized();
                return Ok(());
            }
            "textDocument/didChange" => return self.change(parse(params)?),
            "textDocument/didOpen" => {
                vec![documents.open(parse::<lsp::DidOpenTextDocumentParams>(params)?.text_document)]
            }
            "textDocument/didClose" => {
                Vec::from_iter(documents.close(&parse::<About>(params)?.text_document.uri))
            }
            // An editor that watches no files may have missed a change, so a save rechecks everything.
            "textDocument/didSave" => documents.paths().cloned().collect(),
            "workspace/didChangeWatchedFiles" => {
                let events = parse::<lsp::DidChangeWatchedFilesParams>(params)?.changes;
                let paths =
                    events.iter().filter_map(|event| uri::to_path(&event.uri)).map(|path| real_path(&path));
                paths.filter(|path| self.diagnostics.depends_on(path)).collect()
            }
            "workspace/didChangeWorkspaceFolders" => {
                let event = parse::<lsp::DidChangeWorkspaceFoldersParams>(params)?.event;
                let path = |folder: &lsp::WorkspaceFolder| uri::to_path(&folder.uri);
                event.removed.iter().filter_map(path).for_each(|folder| projects.remove_folder(&folder));
                event.added.iter().filter_map(path).for_each(|folder| projects.add_folder(folder));
                documents.paths().cloned().collect()
            }
            _ => Vec::new(),
        };
        for path in changed {
            projects.clear_cache();
            self.diagnostics.mark_dirty(path);
        }
        Ok(())
    }

    fn change(&mut self, params: lsp::DidChangeTextDocumentParams) -> Result<(), RequestError> {
        let Workspace { documents, projects, .. } = &mut self.workspace;
        let uri = &params.text_document.text_document_identifier.uri;
        let sources = documents.change(uri, params.text_document.version, params.content_changes);
        let [before, after] = sources.ok_or_else(|| not_open(uri))?;
        if projects.may_move(&after.path, &before.text, &after.text) {
            projects.clear_cache();
        }
        self.diagnostics.mark_dirty(after.path.clone());
        Ok(())
    }

    /// Reads only the params that are needed, so that an odd capability cannot keep the server from starting.
    fn initialize(&mut self, params: &Value) -> Value {
        let list = |pointer| params.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let client = ClientCapabilities::of(params);
        self.workspace.client = client;
        self.workspace.documents.encoding =
            if client.prefers_utf8 { PositionEncoding::Utf8 } else { PositionEncoding::Utf16 };
        self.can_watch_files = client.file_watching;
        let mut folders: Vec<_> = list("/workspaceFolders").filter_map(|folder| folder.get("uri")).collect();
        folders.extend(params.get("rootUri").filter(|_| folders.is_empty()));
        for folder in folders.into_iter().filter_map(|uri| uri::to_path(&Uri(uri.as_str()?.to_owned()))) {
            self.workspace.projects.add_folder(folder);
        }
        for project in list("/initializationOptions/projects") {
            if !project.as_str().is_some_and(|path| self.workspace.projects.add_project(Path::new(path))) {
                self.warnings
                    .push(format!("`projects` names {project}, which is not a path in the workspace"));
            }
        }
        self.stage = Lifecycle::Running;
        json!({
            "serverInfo": {"name": "promptplan", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": client.offer(),
        })
    }

    fn on_initialized(&mut self) {
        self.warnings.drain(..).for_each(|warning| show_message(lsp::MessageType::Warning, warning));
        if std::mem::take(&mut self.can_watch_files) {
            // A template file may have any name.
            let options = json!({"watchers": [{"globPattern": "**/*"}]});
            let watch = json!({"id": "files", "method": "workspace/didChangeWatchedFiles", "registerOptions": options});
            let params = json!({"registrations": [watch]});
            transport::send(Request::new(0.into(), "client/registerCapability".to_owned(), params));
        }
    }

    /// The text of an open file, or else of the file on disk.
    fn source(&self, uri: &Uri) -> Result<Rc<TextFile>, RequestError> {
        self.workspace.documents.find_or_read(uri).ok_or_else(|| not_open(uri))
    }

    /// Formats a file. A syntax error gives no edits and no error: diagnostics already report it, and an editor may
    /// format at each save.
    fn format(&self, source: &TextFile) -> Option<Vec<TextEdit>> {
        let open = self.workspace.documents.get(&source.path).map(|open| &*open.raw_text);
        let old_text = open.map_or(&*source.text, crate::plan::without_bom);
        let new_text = disk::is_kdl(&source.path).then(|| syntax::format(old_text))?.ok()?;
        let range = source.range(0..source.text.len());
        Some(if new_text == old_text { Vec::new() } else { vec![TextEdit { range, new_text }] })
    }

    fn highlight(&mut self, source: &TextFile) -> lsp::SemanticTokens {
        let highlights = if disk::is_kdl(&source.path) {
            highlight::of_kdl(&KdlOutline::of(&source.text))
        } else if is_template(&self.workspace.index_projects_of(&source.path), &source.path) {
            highlight::of_template(&source.text)
        } else {
            Vec::new()
        };
        highlight::encode(source, highlights)
    }
}

/// Whether a request's `only` allows quick fixes. Kinds form a hierarchy, whose root is the empty kind.
fn asks_for_quick_fixes(params: &Value) -> bool {
    let only = params.pointer("/context/only").and_then(Value::as_array);
    only.is_none_or(|kinds| kinds.iter().any(|kind| kind == "quickfix" || kind == ""))
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, RequestError> {
    serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, format!("bad params: {error}")))
}

fn to_json(value: impl Serialize) -> Result<Value, RequestError> {
    serde_json::to_value(value).map_err(|error| (ErrorCode::InternalError, error.to_string()))
}

fn not_open(uri: &Uri) -> RequestError {
    (ErrorCode::InvalidParams, format!("{} is not open", quoted(&uri.0)))
}

/// Turns a panic into an error, so that a bug in one handler does not take the server down.
fn catch_panic<T>(work: impl FnOnce() -> Result<T, RequestError>) -> Result<T, RequestError> {
    let crashed =
        |_| Err((ErrorCode::InternalError, "the server crashed, which is a bug in promptplan".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}

fn log_failure(method: &str, outcome: Result<(), RequestError>) {
    if let Err((_, why)) = outcome {
        let message = format!("{}: {why}", quoted(method));
        let params = lsp::LogMessageParams { kind: lsp::MessageType::Error, message };
        transport::notify("window/logMessage", params);
    }
}

fn show_message(kind: lsp::MessageType, message: String) {
    transport::notify("window/showMessage", lsp::ShowMessageParams { kind, message });
}
