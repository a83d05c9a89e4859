//! MCP servers, their lock files, and the `mcp` driver.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Checker;
use super::drivers::first_guarded;
use super::names::Namespace;
use super::pass::PassMode;
use super::sources::FetchDraft;
use crate::compiler::diagnostic::Code;
use crate::compiler::syntax::settings as s;
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Driver, Mcp, McpRequest, ServerLock, TemplateId, Type, is_tool_name};
use crate::runtime::wording::quoted;

/// The built-in record for a tool that a server lists. A project may declare its own type of this name.
pub(super) const MCP_TOOL: &str = "McpTool";
pub(super) const MCP_TOOL_FIELDS: [(&str, &str); 6] = [
    ("name", "string"),
    ("title", "string?"),
    ("description", "string?"),
    ("inputSchema", "json"),
    ("outputSchema", "json?"),
    ("annotations", "json?"),
];

impl<'a> Checker<'a> {
    /// The server is checked anew for each source, whose arguments and trust then take in all that the server reads.
    pub(super) fn mcp_driver(&mut self, mcp: &Element, ty: Option<&Type>, fetch: &mut FetchDraft) -> Driver {
        let mut written: Vec<_> =
            [&s::RESOURCE, &s::LIST].into_iter().filter_map(|key| mcp.key(key)).collect();
        self.refuse_multiple(&mut written, "`mcp` reads one resource or one list, not both", None);
        let request = match mcp.text(&s::RESOURCE) {
            Some(uri) => McpRequest::Resource(self.check_resource_uri(uri, fetch)),
            None if mcp.str(&s::LIST) == Some("resources") => McpRequest::Resources,
            None => McpRequest::Tools,
        };
        let takes_list = ty.is_none_or(|ty| matches!(ty.required(), Type::List(_) | Type::Json));
        if !takes_list && !mcp.has(&s::RESOURCE) && !mcp.has_errors {
            let help =
                "declare the source as `list<McpTool>`, or add `resource=\"URI\"` to read one resource";
            self.error_with_help(Code::TypeMismatch, mcp.keyword.span(), "this `mcp` gives a list", help);
        }
        let Some(server) = self.resolve_name(Namespace::Server, mcp.name()) else { return Driver::Host };
        self.used.insert(server.name().span());
        let source_scope = std::mem::take(&mut fetch.scope);
        let transport = Box::new(self.check_server(server, fetch));
        fetch.scope = source_scope;
        let locked = if request == McpRequest::Tools { self.locked_tools(server.name()) } else { None };
        self.pass.hash(&locked);
        let folder = self.declaring_folder(server.name().span());
        Driver::Mcp(Mcp { server: server.name().as_str().to_owned(), folder, transport, request, locked })
    }

    pub(super) fn check_unused_servers(&mut self) {
        for server in self.names.all(Namespace::Server) {
            if !self.used.contains(&server.name().span()) {
                self.run_pass(PassMode::ReportOnly, |this| {
                    this.check_server(server, &mut FetchDraft::default())
                });
            }
        }
    }

    /// Returns the server's transport.
    fn check_server(&mut self, server: &Element, fetch: &mut FetchDraft) -> Driver {
        let name = server.name();
        if !is_tool_name(name.as_str()) {
            let message = format!("{} cannot name a server", quoted(name.as_str()));
            let help = "it names the lock file too, so start with a letter, and use ASCII letters, digits, `_` and `-`";
            self.error_with_help(Code::InvalidName, name.span(), message, help);
        }
        let [exec, http] = [ElementKind::Exec, ElementKind::ServerHttp].map(|kind| server.child(kind));
        let mut written: Vec<_> = exec.into_iter().chain(http).map(|node| node.keyword.span()).collect();
        self.refuse_multiple(&mut written, "a server has `exec` or `http`, not both", None);
        self.in_declaration(server, |this| match (exec, http) {
            (Some(exec), _) => this.exec_driver(exec, fetch),
            (None, Some(http)) => Driver::Http(this.http_driver(http, fetch)),
            (None, None) => {
                if !server.has_errors {
                    let help = "give it `exec PROGRAM ARGUMENT…` or `http URL`";
                    this.error_with_help(Code::Missing, name.span(), "the server has no transport", help);
                }
                Driver::Host
            }
        })
    }

    fn check_resource_uri(&mut self, uri: &Text, fetch: &mut FetchDraft) -> TemplateId {
        let draft = self.driver_draft(uri, &fetch.scope);
        self.refuse_empty(&draft, uri, "a resource's URI");
        if first_guarded(&draft).is_some_and(|printed| !draft.sketch(printed.piece, ":").contains(':')) {
            self.refuse_untrusted_target(&draft, "a URI's scheme");
        }
        self.finish_driver(draft, uri.span(), fetch)
    }

    /// The definitions in the server's lock file. None if the server has not been locked.
    fn locked_tools(&mut self, server: &Text) -> Option<BTreeMap<String, Json>> {
        let file = ServerLock::file_name(server.as_str());
        if !is_tool_name(server.as_str()) || !self.files.exists(&file, server.span()) {
            return None;
        }
        let (_, text) = self.files.load(&file, server.span()).map_err(|error| self.report(error)).ok()?;
        let lock = serde_json::from_str::<ServerLock>(&text).map_err(|error| {
            let message = format!("`{file}` is not a lock file: {error}");
            let help = "restore it, or delete it and run `promptplan lock`";
            self.error_with_help(Code::Unreadable, server.span(), message, help);
        });
        Some(lock.ok()?.tools)
    }
}
