use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Each, Level, Plan, Prompt, TemplateId, Type, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    /// The type of one fetch's result.
    #[serde(rename = "type")]
    pub ty: Type,
    pub level: Level,
    /// A hash of the source's whole definition. Cache keys start with it, so an unchanged source keeps its entries.
    pub fingerprint: String,
    pub driver: Driver,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Argument>,
    /// The inputs and sources that the definition refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<TemplateId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub each: Option<FanOut>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<TemplateId>,
    pub policy: FetchPolicy,
}

impl Source {
    /// The name and type of each argument, including the `each` item.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Type)> {
        let item = self.each.iter().map(|each| (each.name.as_str(), &each.ty));
        self.args.iter().map(|arg| (arg.name.as_str(), &arg.ty)).chain(item)
    }

    /// The expressions of the source's arguments, conditions and version.
    pub fn expressions(&self) -> impl Iterator<Item = TemplateId> {
        let each = self.each.iter().flat_map(|fan_out| fan_out.each.templates());
        self.args.iter().map(|arg| arg.value).chain(each).chain(self.when).chain(self.version)
    }

    /// The prompt of an `ask` driver.
    pub fn asked_prompt<'a>(&self, plan: &'a Plan) -> Option<&'a Prompt> {
        match &self.driver {
            Driver::Ask(prompt) => plan.prompts.get(prompt),
            _ => None,
        }
    }

    /// The type that templates see, and that a caller gives.
    pub fn visible_type(&self) -> Type {
        let ty = self.ty.clone();
        let ty = if self.policy.on_error == OnError::None { ty.optional() } else { ty };
        let ty = if self.each.is_some() { Type::Map(Box::new(ty)) } else { ty };
        if self.when.is_some() { ty.optional() } else { ty }
    }
}

/// A named value that a fetch depends on. Arguments are part of the cache key, and invalidations match on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Argument {
    pub name: String,
    /// The name under which the driver's templates read the argument.
    pub slot: String,
    pub value: TemplateId,
    #[serde(rename = "type")]
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FanOut {
    /// The item's name as an argument.
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    pub each: Each,
    /// The number of items that are fetched at once.
    pub concurrency: usize,
}

/// The caching and failure policy of a source. Times are in milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Policy", default, deny_unknown_fields)]
pub(crate) struct FetchPolicy {
    #[serde(skip_serializing_if = "is_default")]
    pub ttl: Ttl,
    pub timeout: u64,
    /// Negative caching: the time for which a failure is remembered.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_after: Option<u64>,
    /// Stale-if-error, and with `refresh_in_background` also stale-while-revalidate.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_for: Option<Lifetime>,
    #[serde(skip_serializing_if = "is_default")]
    pub refresh_in_background: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub on_error: OnError,
    #[serde(skip_serializing_if = "is_default")]
    pub invalidate_on: BTreeSet<String>,
}

impl FetchPolicy {
    /// Whether a fetch's result or failure is cached beyond its run.
    pub fn is_cached(&self) -> bool {
        matches!(self.ttl, Ttl::Cached(_) | Ttl::Server)
            || self.stale_for.is_some()
            || self.retry_after.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ttl {
    /// Fetched anew at each request of a run.
    Request,
    /// Fetched once per run.
    #[default]
    Run,
    /// Cached across runs.
    #[serde(rename = "kept")]
    Cached(Lifetime),
    /// Cached for as long as an MCP server says of each result.
    Server,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Lifetime {
    Millis(u64),
    Forever,
}

impl Lifetime {
    /// The expiry time of a lifetime that begins at `start`, both in milliseconds.
    pub fn after(self, start: u64) -> u64 {
        match self {
            Lifetime::Millis(millis) => start.saturating_add(millis),
            Lifetime::Forever => u64::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnError {
    #[default]
    Fail,
    None,
    Omit,
}

/// The mechanism that fetches a source. A `folder` is the declaring file's, relative to the project's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Driver {
    /// The host function with the source's name.
    Host,
    Value(TemplateId),
    File {
        folder: String,
        path: TemplateId,
    },
    Files {
        folder: String,
        pattern: TemplateId,
        /// Only the folders on the way to this path are searched.
        #[serde(default, skip_serializing_if = "is_default")]
        toward: Option<TemplateId>,
    },
    Env(String),
    Exec {
        folder: String,
        command: Vec<TemplateId>,
    },
    Http(Http),
    Mcp(Mcp),
    /// A model's answer to this prompt, whose inputs are the source's arguments.
    Ask(String),
}

impl Driver {
    /// The templates that the driver renders into its query.
    pub fn templates(&self) -> Vec<TemplateId> {
        match self {
            Driver::Host | Driver::Value(_) | Driver::Env(_) | Driver::Ask(_) => Vec::new(),
            Driver::File { path, .. } => vec![*path],
            Driver::Files { pattern, toward, .. } => [*pattern].into_iter().chain(*toward).collect(),
            Driver::Exec { command, .. } => command.clone(),
            Driver::Http(http) => {
                http.headers.iter().map(|(_, value)| *value).chain(http.body).chain([http.url]).collect()
            }
            Driver::Mcp(mcp) => {
                let uri = if let McpRequest::Resource(uri) = mcp.request { Some(uri) } else { None };
                mcp.transport.templates().into_iter().chain(uri).collect()
            }
        }
    }

    /// The driver that reaches outside: an MCP server's `exec` or `http`, and otherwise this one.
    pub fn transport(&self) -> &Driver {
        if let Driver::Mcp(mcp) = self { &mcp.transport } else { self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mcp {
    pub server: String,
    /// The folder of the file that declares the server, where its lock file is.
    pub folder: String,
    /// An `exec` or an `http` driver.
    pub transport: Box<Driver>,
    pub request: McpRequest<TemplateId>,
    /// The only definitions that a list of tools may give, by name. None if the server is not locked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub locked: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum McpRequest<Uri> {
    Tools,
    Resources,
    Resource(Uri),
}

/// The content of a server's lock file.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServerLock {
    pub tools: BTreeMap<String, serde_json::Value>,
}

impl ServerLock {
    pub fn file_name(server: &str) -> String {
        format!("{server}.lock.json")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Http {
    pub method: String,
    pub url: TemplateId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: Vec<(String, TemplateId)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<TemplateId>,
    /// A JSON pointer into the response.
    #[serde(default, skip_serializing_if = "is_default")]
    pub select: Option<String>,
}

/// Whether a URL's prefix extends past the authority, so that no suffix can change the host or port.
#[cfg(any(feature = "compiler", feature = "http"))]
pub(crate) fn closes_authority(start: &str) -> bool {
    let after_scheme = start.split_once("://").map(|(_, rest)| rest.trim_start_matches(['/', '\\']));
    after_scheme.is_some_and(|rest| rest.contains(['/', '?', '#']))
}
