//! The protocol: what we can do, and which part answers each message.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;

use gen_lsp_types::{self as lsp, TextDocumentIdentifier, TextDocumentPositionParams, TextEdit, Uri};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::diagnostics::Diagnostics;
use super::outline::Outline;
use super::source::{Encoding, Source};
use super::transport::{self, Malformed};
use super::workspace::Workspace;
use super::{complete, highlight, hover, navigate, rename, symbols, uri};
use crate::compiler::load::real_path;
use crate::compiler::syntax;
use crate::disk;
use crate::runtime::suggest::quoted;

type Refusal = (ErrorCode, String);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    New,
    Running,
    ShutDown,
}

#[derive(Default)]
pub(super) struct Server {
    stage: Stage,
    workspace: Workspace,
    diagnostics: Diagnostics,
    can_watch_files: bool,
    /// For the user, once the editor is ready for them.
    warnings: Vec<String>,
}

/// The params of any request about one file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    text_document: TextDocumentIdentifier,
    range: Option<lsp::Range>,
}

impl Server {
    pub fn was_shut_down(&self) -> bool {
        self.stage == Stage::ShutDown
    }

    /// Returns whether to go on.
    pub fn handle(&mut self, message: Result<Message, Malformed>) -> bool {
        match message {
            Err(malformed) => malformed.refuse(),
            Ok(Message::Response(_)) => {}
            Ok(Message::Request(Request { id, method, params })) => {
                self.publish();
                transport::send(match surviving(|| self.answer(&method, params)) {
                    Ok(result) => Response::new_ok(id, result),
                    Err((code, message)) => Response::new_err(id, code as i32, message),
                });
            }
            Ok(Message::Notification(Notification { method, .. })) if method == "exit" => return false,
            Ok(Message::Notification(_)) if self.stage != Stage::Running => {}
            Ok(Message::Notification(Notification { method, params })) => {
                log_failure(&method, surviving(|| self.take_note(&method, params)));
            }
        }
        true
    }

    pub fn publish(&mut self) {
        let publish = || {
            self.diagnostics.publish(&mut self.workspace);
            Ok(())
        };
        log_failure("textDocument/publishDiagnostics", surviving(publish));
    }

    fn answer(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        match (self.stage, method) {
            (Stage::New, "initialize") => Ok(self.initialize(&params)),
            (Stage::New, _) => Err((ErrorCode::ServerNotInitialized, "send `initialize` first".to_owned())),
            (Stage::ShutDown, _) | (_, "initialize") => {
                Err((ErrorCode::InvalidRequest, format!("it is too late for {}", quoted(method))))
            }
            (_, "shutdown") => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (_, "textDocument/codeAction") => {
                let About { text_document, range } = read(params)?;
                result(
                    self.diagnostics.fixes(&self.source(&text_document.uri)?.path, range.unwrap_or_default()),
                )
            }
            (_, "textDocument/formatting") => result(self.format(&read::<About>(params)?.text_document.uri)?),
            (_, "textDocument/semanticTokens/full") => {
                result(self.highlight(&read::<About>(params)?.text_document.uri)?)
            }
            (_, "textDocument/documentSymbol") => {
                let source = self.source(&read::<About>(params)?.text_document.uri)?;
                result(disk::is_kdl(&source.path).then(|| symbols::of(&source)))
            }
            _ => self.answer_at_cursor(method, params),
        }
    }

    fn answer_at_cursor(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        let cursor = read::<TextDocumentPositionParams>(params.clone()).and_then(|at| {
            let source = self.source(&at.text_document.uri)?;
            Ok((source.offset(at.position), source))
        });
        let (workspace, failed) = (&mut self.workspace, |why| (ErrorCode::RequestFailed, why));
        match (method.strip_prefix("textDocument/").unwrap_or_default(), cursor) {
            ("completion", Ok((offset, source))) => result(complete::complete(workspace, &source, offset)),
            ("hover", Ok((offset, source))) => result(hover::hover(workspace, &source, offset)),
            ("definition", Ok((offset, source))) => {
                result(navigate::definition(workspace, &source.path, offset))
            }
            ("references", Ok((offset, source))) => {
                let with_declaration = params.pointer("/context/includeDeclaration") != Some(&json!(false));
                result(navigate::references(workspace, &source.path, offset, with_declaration))
            }
            ("prepareRename", Ok((offset, source))) => {
                result(rename::prepare(workspace, &source.path, offset).map_err(failed)?)
            }
            ("rename", Ok((offset, source))) => {
                let new = read::<lsp::RenameParams>(params)?.new_name;
                let renamed = rename::rename(workspace, &source.path, offset, &new).map_err(failed)?;
                renamed.notice.into_iter().for_each(|notice| show(lsp::MessageType::Info, notice));
                result(renamed.edit)
            }
            (
                "completion" | "hover" | "definition" | "references" | "prepareRename" | "rename",
                Err(refusal),
            ) => Err(refusal),
            _ => Err((ErrorCode::MethodNotFound, format!("unknown method {}", quoted(method)))),
        }
    }

    fn take_note(&mut self, method: &str, params: Value) -> Result<(), Refusal> {
        let Workspace { documents, projects, .. } = &mut self.workspace;
        let changed = match method {
            "initialized" => {
                self.start();
                return Ok(());
            }
            "textDocument/didChange" => return self.change(read(params)?),
            "textDocument/didOpen" => {
                vec![documents.open(read::<lsp::DidOpenTextDocumentParams>(params)?.text_document)]
            }
            "textDocument/didClose" => {
                Vec::from_iter(documents.close(&read::<About>(params)?.text_document.uri))
            }
            // An editor that watches no files may have missed a change, so a save checks all again.
            "textDocument/didSave" => documents.paths().cloned().collect(),
            "workspace/didChangeWatchedFiles" => {
                let events = read::<lsp::DidChangeWatchedFilesParams>(params)?.changes;
                let paths =
                    events.iter().filter_map(|event| uri::to_path(&event.uri)).map(|path| real_path(&path));
                paths.filter(|path| self.diagnostics.depends_on(path)).collect()
            }
            "workspace/didChangeWorkspaceFolders" => {
                let event = read::<lsp::DidChangeWorkspaceFoldersParams>(params)?.event;
                let path = |folder: &lsp::WorkspaceFolder| uri::to_path(&folder.uri);
                event.removed.iter().filter_map(path).for_each(|folder| projects.remove_folder(&folder));
                event.added.iter().filter_map(path).for_each(|folder| projects.add_folder(folder));
                documents.paths().cloned().collect()
            }
            _ => Vec::new(),
        };
        for path in changed {
            projects.forget();
            self.diagnostics.touch(path);
        }
        Ok(())
    }

    fn change(&mut self, params: lsp::DidChangeTextDocumentParams) -> Result<(), Refusal> {
        let Workspace { documents, projects, .. } = &mut self.workspace;
        let uri = &params.text_document.text_document_identifier.uri;
        let sources = documents.change(uri, params.text_document.version, params.content_changes);
        let [before, after] = sources.ok_or_else(|| not_open(uri))?;
        if projects.may_move(&after.path, &before.text, &after.text) {
            projects.forget();
        }
        self.diagnostics.touch(after.path.clone());
        Ok(())
    }

    /// Reads only what it needs, so that an odd capability cannot keep the server from starting.
    fn initialize(&mut self, params: &Value) -> Value {
        let list = |pointer| params.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let is_utf8 = list("/capabilities/general/positionEncodings")
            .find(|name| *name == "utf-8" || *name == "utf-16")
            .is_some_and(|name| name == "utf-8");
        self.workspace.documents.encoding = if is_utf8 { Encoding::Utf8 } else { Encoding::Utf16 };
        self.can_watch_files = params
            .pointer("/capabilities/workspace/didChangeWatchedFiles/dynamicRegistration")
            == Some(&json!(true));
        let mut folders: Vec<_> = list("/workspaceFolders").filter_map(|folder| folder.get("uri")).collect();
        folders.extend(params.get("rootUri").filter(|_| folders.is_empty()));
        for folder in folders.into_iter().filter_map(|uri| uri::to_path(&Uri(uri.as_str()?.to_owned()))) {
            self.workspace.projects.add_folder(folder);
        }
        for project in list("/initializationOptions/projects") {
            if !project.as_str().is_some_and(|path| self.workspace.projects.name(Path::new(path))) {
                self.warnings
                    .push(format!("`projects` names {project}, which is not a path in the workspace"));
            }
        }
        self.stage = Stage::Running;
        json!({
            "serverInfo": {"name": "promptplan", "version": env!("CARGO_PKG_VERSION")},
            "capabilities": {
                "positionEncoding": if is_utf8 { "utf-8" } else { "utf-16" },
                "textDocumentSync": {"openClose": true, "change": lsp::TextDocumentSyncKind::Incremental, "save": true},
                "completionProvider": {"triggerCharacters": [".", "|", "=", "'", "<", "/"]},
                "hoverProvider": true,
                "definitionProvider": true,
                "referencesProvider": true,
                "renameProvider": {"prepareProvider": true},
                "codeActionProvider": {"codeActionKinds": ["quickfix"]},
                "documentFormattingProvider": true,
                "documentSymbolProvider": true,
                "semanticTokensProvider": {"legend": {"tokenTypes": highlight::LEGEND, "tokenModifiers": []}, "full": true},
                "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
            },
        })
    }

    fn start(&mut self) {
        self.warnings.drain(..).for_each(|warning| show(lsp::MessageType::Warning, warning));
        if std::mem::take(&mut self.can_watch_files) {
            // A template file may have any name.
            let options = json!({"watchers": [{"globPattern": "**/*"}]});
            let watch = json!({"id": "files", "method": "workspace/didChangeWatchedFiles", "registerOptions": options});
            transport::send(Request::new(
                0.into(),
                "client/registerCapability".to_owned(),
                json!({"registrations": [watch]}),
            ));
        }
    }

    /// An open file, or else what is on the disk.
    fn source(&self, uri: &Uri) -> Result<Rc<Source>, Refusal> {
        self.workspace.documents.find_or_read(uri).ok_or_else(|| not_open(uri))
    }

    /// A file that does not parse is left alone. Its diagnostics say why, and it may be formatted at each save.
    fn format(&self, uri: &Uri) -> Result<Option<Vec<TextEdit>>, Refusal> {
        let source = self.source(uri)?;
        let open = self.workspace.documents.get(&source.path).map(|open| &*open.written);
        let written = open.map_or(&*source.text, |written| crate::plan::without_bom(written));
        let formatted = disk::is_kdl(&source.path).then(|| syntax::format(written).ok()).flatten();
        Ok(formatted.map(|new_text| {
            Vec::from_iter(
                (new_text != written)
                    .then(|| TextEdit { range: source.range(0..source.text.len()), new_text }),
            )
        }))
    }

    fn highlight(&mut self, uri: &Uri) -> Result<lsp::SemanticTokens, Refusal> {
        let source = self.source(uri)?;
        let marks = if disk::is_kdl(&source.path) {
            highlight::of_kdl(&Outline::of(&source.text))
        } else if self
            .workspace
            .index_around(&source.path)
            .iter()
            .any(|checked| checked.is_template(&source.path))
        {
            highlight::of_template(&source.text)
        } else {
            Vec::new()
        };
        Ok(highlight::encode(&source, marks))
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T, Refusal> {
    serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, format!("bad params: {error}")))
}

fn result(value: impl Serialize) -> Result<Value, Refusal> {
    serde_json::to_value(value).map_err(|error| (ErrorCode::InternalError, error.to_string()))
}

fn not_open(uri: &Uri) -> Refusal {
    (ErrorCode::InvalidParams, format!("{} is not open", quoted(&uri.0)))
}

/// A bug in one answer must not cost the user the server.
fn surviving<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let crashed =
        |_| Err((ErrorCode::InternalError, "the server crashed, which is a bug in promptplan".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}

fn log_failure(method: &str, outcome: Result<(), Refusal>) {
    if let Err((_, why)) = outcome {
        let message = format!("{}: {why}", quoted(method));
        transport::notify(
            "window/logMessage",
            lsp::LogMessageParams { kind: lsp::MessageType::Error, message },
        );
    }
}

fn show(kind: lsp::MessageType, message: String) {
    transport::notify("window/showMessage", lsp::ShowMessageParams { kind, message });
}
