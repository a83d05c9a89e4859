//! What the editor can show, and what the server offers it in return.
//!
//! Snippets, location links, versioned edits and multiline tokens are never sent, so they need no capability.

use gen_lsp_types::{MarkupContent, MarkupKind, TextDocumentSyncKind};
use serde_json::{Value, json};
use strum::VariantNames;

use super::highlight::TokenClass;

#[derive(Clone, Copy, Default)]
pub(super) enum Markup {
    #[default]
    PlainText,
    Markdown,
}

impl Markup {
    pub fn content(self, value: String) -> MarkupContent {
        let kind = match self {
            Markup::PlainText => MarkupKind::PlainText,
            Markup::Markdown => MarkupKind::Markdown,
        };
        MarkupContent { kind, value }
    }
}

/// The default is an editor that declares nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct ClientCapabilities {
    pub prefers_utf8: bool,
    pub hover_markup: Markup,
    pub completion_markup: Markup,
    /// Whether the editor takes the kinds of completion that came after the protocol's first version.
    pub newer_completion_kinds: bool,
    /// The same for the kinds of symbol.
    pub newer_symbol_kinds: bool,
    pub nested_symbols: bool,
    pub related_information: bool,
    /// Whether a code action may hold an edit. Otherwise it must be a command, and the server has none.
    pub action_literals: bool,
    pub preferred_actions: bool,
    pub prepare_rename: bool,
    pub file_watching: bool,
}

impl ClientCapabilities {
    /// Reads each capability by itself, so that an odd one cannot keep the server from starting.
    pub fn of(initialize_params: &Value) -> Self {
        let get = |path: &str| initialize_params.get("capabilities")?.pointer(path);
        let is_on = |path| get(path) == Some(&json!(true));
        let list = |path| get(path).and_then(Value::as_array);
        // A list is in the editor's order of preference.
        let prefers = |path, wanted, usual| {
            let mut names = list(path).into_iter().flatten().filter_map(Value::as_str);
            names.find(|name| [wanted, usual].contains(name)) == Some(wanted)
        };
        let markup =
            |path| if prefers(path, "markdown", "plaintext") { Markup::Markdown } else { Markup::PlainText };
        Self {
            prefers_utf8: prefers("/general/positionEncodings", "utf-8", "utf-16"),
            hover_markup: markup("/textDocument/hover/contentFormat"),
            completion_markup: markup("/textDocument/completion/completionItem/documentationFormat"),
            // An editor that lists its kinds also promises to cope with any other.
            newer_completion_kinds: list("/textDocument/completion/completionItemKind/valueSet").is_some(),
            newer_symbol_kinds: list("/textDocument/documentSymbol/symbolKind/valueSet").is_some(),
            nested_symbols: is_on("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"),
            related_information: is_on("/textDocument/publishDiagnostics/relatedInformation"),
            action_literals: get("/textDocument/codeAction/codeActionLiteralSupport")
                .is_some_and(Value::is_object),
            preferred_actions: is_on("/textDocument/codeAction/isPreferredSupport"),
            prepare_rename: is_on("/textDocument/rename/prepareSupport"),
            file_watching: is_on("/workspace/didChangeWatchedFiles/dynamicRegistration"),
        }
    }

    /// The server's capabilities for this editor.
    pub fn offer(self) -> Value {
        let rename = if self.prepare_rename { json!({"prepareProvider": true}) } else { json!(true) };
        let actions =
            if self.action_literals { json!({"codeActionKinds": ["quickfix"]}) } else { json!(false) };
        json!({
            "positionEncoding": if self.prefers_utf8 { "utf-8" } else { "utf-16" },
            "textDocumentSync": {"openClose": true, "change": TextDocumentSyncKind::Incremental, "save": true},
            "completionProvider": {"triggerCharacters": [".", "|", "=", "'", "<", "/"]},
            "hoverProvider": true,
            "definitionProvider": true,
            "referencesProvider": true,
            "renameProvider": rename,
            "codeActionProvider": actions,
            "documentFormattingProvider": true,
            "documentSymbolProvider": true,
            "semanticTokensProvider": {"legend": {"tokenTypes": TokenClass::VARIANTS, "tokenModifiers": []}, "full": true},
            "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
        })
    }
}
