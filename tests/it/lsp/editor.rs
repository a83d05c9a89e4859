//! An editor that runs the command and talks to it over standard input and output.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Write};
use std::ops::Range;
use std::process::{Child, Stdio};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::Project;

/// Marks the cursor in a text.
pub const CURSOR: char = '‸';

fn full_capabilities() -> Value {
    let (formats, kinds) = (["markdown", "plaintext"], json!({"valueSet": Vec::from_iter(1..=25)}));
    json!({"textDocument": {
        "hover": {"contentFormat": formats},
        "completion": {"completionItem": {"documentationFormat": formats}, "completionItemKind": kinds},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": true, "symbolKind": kinds},
        "publishDiagnostics": {"relatedInformation": true},
        "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}, "isPreferredSupport": true},
        "rename": {"prepareSupport": true},
    }})
}

pub struct Editor {
    pub project: Project,
    server: Child,
    output: BufReader<std::process::ChildStdout>,
    is_utf8: bool,
    buffers: HashMap<String, String>,
    shown: BTreeMap<String, Vec<Value>>,
    /// What the server has sent, apart from responses and diagnostics.
    pub messages: Vec<Value>,
    pub capabilities: Value,
}

impl Editor {
    pub fn spawn(project: Project) -> Editor {
        let mut server =
            project.command(&["lsp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        let (buffers, shown, messages, capabilities) = Default::default();
        Editor { project, server, output, is_utf8: false, buffers, shown, messages, capabilities }
    }

    /// `params` add to those of a full-featured editor whose workspace is the project's folder.
    pub fn start_with(project: Project, params: Value) -> Editor {
        let mut editor = Editor::spawn(project);
        let mut all = json!({"capabilities": full_capabilities(), "rootUri": editor.uri("")});
        all.as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
        editor.capabilities = editor.request("initialize", all).unwrap()["capabilities"].take();
        editor.is_utf8 = editor.capabilities["positionEncoding"] == "utf-8";
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn start(project: Project) -> Editor {
        Editor::start_with(project, json!({}))
    }

    /// An editor in which `main.kdl` is saved and open.
    pub fn on(kdl: &str) -> Editor {
        let mut editor = Editor::start(Project::new(kdl));
        editor.set("main.kdl", kdl);
        editor
    }

    pub fn uri(&self, file: &str) -> String {
        const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
        let path = self.project.join(file).to_str().unwrap().replace('\\', "/");
        format!("file:///{}", utf8_percent_encode(path.trim_start_matches('/'), ENCODED))
    }

    pub fn file(&self, uri: &str) -> String {
        let [uri, root] =
            [uri, &self.uri("")].map(|uri| percent_decode_str(uri).decode_utf8().unwrap().into_owned());
        uri.strip_prefix(&root).unwrap_or(&uri).to_owned()
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.server.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, body: impl AsRef<[u8]>) {
        let body = body.as_ref();
        self.write(&[format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn receive(&mut self) -> Value {
        use std::io::{BufRead, Read};
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            assert!(self.output.read_line(&mut header).unwrap() > 0, "the server has ended");
        }
        let mut body = vec![0; header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap()];
        self.output.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }

    /// The result, or else the error.
    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.send(json!({"jsonrpc": "2.0", "id": "asked", "method": method, "params": params}).to_string());
        loop {
            let mut message = self.receive();
            if message["id"] == "asked" {
                return message.get("result").cloned().ok_or(message["error"].take());
            } else if message["method"] == "textDocument/publishDiagnostics" {
                let file = self.file(message["params"]["uri"].as_str().unwrap());
                self.shown.insert(file, message["params"]["diagnostics"].as_array().unwrap().clone());
            } else {
                self.messages.push(message);
            }
        }
    }

    pub fn exit_status(mut self) -> i32 {
        self.server.wait().unwrap().code().unwrap()
    }

    /// Opens a file with this text or replaces what is open, and saves nothing.
    pub fn set(&mut self, file: &str, text: &str) {
        let document = json!({"uri": self.uri(file), "version": 1, "languageId": "kdl", "text": text});
        match self.buffers.insert(file.to_owned(), text.to_owned()) {
            None => self.notify("textDocument/didOpen", json!({"textDocument": document})),
            Some(_) => self.notify(
                "textDocument/didChange",
                json!({"textDocument": document, "contentChanges": [{"text": text}]}),
            ),
        }
    }

    pub fn open(&mut self, file: &str) {
        self.set(file, &std::fs::read_to_string(self.project.join(file)).unwrap());
    }

    pub fn close(&mut self, file: &str) {
        self.buffers.remove(file);
        self.notify("textDocument/didClose", json!({"textDocument": {"uri": self.uri(file)}}));
    }

    /// Replaces the first `old` in an open file, and sends only that change.
    pub fn replace(&mut self, file: &str, old: &str, new: &str) {
        let start = self.text(file).find(old).unwrap();
        let range =
            json!({"start": self.position(file, start), "end": self.position(file, start + old.len())});
        self.buffers.get_mut(file).unwrap().replace_range(start..start + old.len(), new);
        let document = json!({"uri": self.uri(file), "version": 2});
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": [{"range": range, "text": new}]}),
        );
    }

    /// A file as the editor holds it or would, which is without the BOM of one that it has not been given.
    pub fn text(&self, file: &str) -> String {
        let saved = || std::fs::read_to_string(self.project.join(file)).unwrap().replace('\u{feff}', "");
        self.buffers.get(file).cloned().unwrap_or_else(saved)
    }

    fn width(&self, text: &str) -> usize {
        if self.is_utf8 { text.len() } else { text.encode_utf16().count() }
    }

    pub fn position(&self, file: &str, offset: usize) -> Value {
        let before = &self.text(file)[..offset];
        json!({"line": before.matches('\n').count(), "character": self.width(before.rsplit('\n').next().unwrap())})
    }

    pub fn offsets(&self, file: &str, range: &Value) -> Range<usize> {
        let text = self.text(file);
        let [start, end] = [&range["start"], &range["end"]].map(|at| {
            let line: usize =
                text.split_inclusive('\n').take(at["line"].as_u64().unwrap() as usize).map(str::len).sum();
            let mut ends = (line..=text.len()).filter(|end| text.is_char_boundary(*end));
            ends.find(|end| at["character"] == self.width(&text[line..*end])).unwrap()
        });
        start..end
    }

    /// Such as ``main.kdl:2 `name` ``.
    pub fn describe(&self, file: &str, range: &Value) -> String {
        let line = range["start"]["line"].as_u64().unwrap() + 1;
        format!("{file}:{line} `{}`", &self.text(file)[self.offsets(file, range)])
    }

    /// All that is shown now, each as its place and its code.
    pub fn problems(&mut self) -> Vec<String> {
        // The server catches up before it answers anything.
        self.request("wait", Value::Null).unwrap_err();
        let all = self.shown.iter().flat_map(|(file, found)| found.iter().map(move |found| (file, found)));
        all.map(|(file, found)| {
            format!("{} {}", self.describe(file, &found["range"]), found["code"].as_str().unwrap())
        })
        .collect()
    }

    pub fn diagnostics(&mut self, file: &str) -> Vec<Value> {
        self.problems();
        self.shown[file].clone()
    }

    pub fn ask(&mut self, method: &str, file: &str, mut params: Value) -> Result<Value, Value> {
        params["textDocument"] = json!({"uri": self.uri(file)});
        self.request(&format!("textDocument/{method}"), params)
    }

    /// Asks at the cursor in `near`, which is a part of the file.
    pub fn ask_at(
        &mut self,
        method: &str,
        file: &str,
        near: &str,
        mut params: Value,
    ) -> Result<Value, Value> {
        let start = self
            .text(file)
            .find(&near.replace(CURSOR, ""))
            .unwrap_or_else(|| panic!("no `{near}` in {file}"));
        params["position"] = self.position(file, start + near.find(CURSOR).unwrap());
        self.ask(method, file, params)
    }

    pub fn edited(&self, file: &str, edits: &Value) -> String {
        let mut edits: Vec<_> =
            edits.as_array().unwrap().iter().map(|edit| (self.offsets(file, &edit["range"]), edit)).collect();
        edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        let mut text = self.text(file);
        edits
            .into_iter()
            .for_each(|(range, edit)| text.replace_range(range, edit["newText"].as_str().unwrap()));
        text
    }

    /// Makes a workspace edit, and saves the files.
    pub fn apply(&mut self, edit: &Value) {
        for (uri, edits) in edit["changes"].as_object().unwrap() {
            let file = self.file(uri);
            let text = self.edited(&file, edits);
            self.project.write(&file, &text);
            self.set(&file, &text);
        }
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
