//! The `lock` command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::Value as Json;

use super::{CliError, files, output, run_async, text_diff};
use crate::compiler;
use crate::disk;
use crate::engine::Engine;
use crate::plan::{Driver, FetchPolicy, McpRequest, Plan, ServerLock, Type};
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::template::tape::Tape;
use crate::tooling::json_input;
use crate::tooling::limits::DATA_BYTES;

#[derive(Args)]
pub(super) struct LockCommand {
    /// A `.kdl` file, or a folder of them.
    path: PathBuf,
    /// Let servers run programs.
    #[arg(long)]
    allow_exec: bool,
    /// A JSON object of the inputs that the servers read, or `-` for standard input.
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Write nothing, and fail if a server's tools are not those in its lock file.
    #[arg(long)]
    check: bool,
}

/// A server whose tools some source lists.
struct ListedServer {
    source: String,
    file: PathBuf,
    locked: Option<ServerLock>,
}

impl LockCommand {
    pub fn run(self) -> Result<(), CliError> {
        let mut plan = compiler::compile_to_lock(&self.path)?;
        let path =
            std::path::absolute(&self.path).map_err(|error| files::io_error("read", &self.path, &error))?;
        let root = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path);
        let servers = unlock(&mut plan, root);
        if servers.is_empty() {
            return Err(Error::new(
                ErrorKind::Setup,
                "no source lists a server's tools, so there is nothing to lock",
            )
            .into());
        }
        let read = |path| json_input::request_data(&files::input_name(path), files::read(path, DATA_BYTES));
        let data = self.data.as_deref().map_or_else(|| Ok(Tape::empty_object()), read)?;
        let mut data = data.root().to_json();
        // A fixture may give a list of tools, and only the server's own may be locked.
        if let Some(data) = data.as_object_mut() {
            data.retain(|name, _| servers.values().all(|server| server.source != *name));
        }
        let engine =
            Engine::builder_from_plan(plan.to_json()).root(root).allow_exec(self.allow_exec).load()?;
        run_async(async {
            // Every server is asked first, so that a failure leaves every file as it was.
            let mut listed = Vec::new();
            for server in servers.values() {
                listed.push(lock_of(engine.run().value(&server.source, &data).await?));
            }
            let mut has_drifted = false;
            for ((name, server), lock) in servers.iter().zip(listed) {
                has_drifted |= self.update(name, server, &lock)?;
            }
            if has_drifted && self.check {
                let message =
                    "a server has drifted from its lock; review the change, and run this without `--check`";
                return Err(Error::new(ErrorKind::Setup, message).into());
            }
            Ok(())
        })
    }

    /// Prints the difference from the old lock, and writes the new one. Returns whether they differ.
    fn update(&self, name: &str, server: &ListedServer, lock: &ServerLock) -> Result<bool, Error> {
        let file = files::display(&server.file);
        if server.locked.as_ref() == Some(lock) {
            output::note(&format!("server `{name}` matches `{file}`"));
            return Ok(false);
        }
        let text = output::json(lock);
        output::print(&text_diff::unified(
            &server.locked.as_ref().map(output::json).unwrap_or_default(),
            &text,
        ))?;
        if self.check {
            output::note(&format!("server `{name}` does not match `{file}`"));
        } else {
            let written = disk::write_atomically(&server.file, text.as_bytes());
            written.map_err(|error| files::io_error("write", &server.file, &error))?;
            output::note(&format!("server `{name}` is locked in `{file}`"));
        }
        Ok(true)
    }
}

/// Makes each source that lists tools give every definition whole, or fail. Returns one such source for each server.
fn unlock(plan: &mut Plan, root: &Path) -> BTreeMap<String, ListedServer> {
    let mut servers = BTreeMap::new();
    for (name, source) in &mut plan.sources {
        if let Driver::Mcp(mcp) = &mut source.driver
            && mcp.request == McpRequest::Tools
            && source.each.is_none()
        {
            let file = root.join(&mcp.folder).join(ServerLock::file_name(&mcp.server));
            let locked = mcp.locked.take().map(|tools| ServerLock { tools });
            servers.insert(mcp.server.clone(), ListedServer { source: name.clone(), file, locked });
            source.ty = Type::Json;
            source.when = None;
            source.policy = FetchPolicy { timeout: source.policy.timeout, ..FetchPolicy::default() };
        }
    }
    servers
}

/// Of two tools with one name, the first is locked, as it is the one that a prompt offers.
fn lock_of(tools: Vec<Json>) -> ServerLock {
    let named =
        tools.into_iter().rev().filter_map(|tool| Some((tool.get("name")?.as_str()?.to_owned(), tool)));
    ServerLock { tools: named.collect() }
}
