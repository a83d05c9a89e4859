//! What a project touches outside itself: programs, hosts, files and environment variables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Scope, Spelling};
use crate::plan::{Counter, Driver, Http, Model, Plan, Source, TemplateId};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(in crate::tooling::report) struct Access {
    pub kind: AccessKind,
    /// Its template, followed by the consts and defaults that fill it in.
    pub target: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::tooling::report) enum AccessKind {
    Program,
    Host,
    /// A model's API, at its usual address.
    Provider,
    File,
    Variable,
    /// A secret's variable, with the host that gets it.
    Secret,
    /// What a source reads on this machine, with the host that gets it in a request.
    SentVariable,
    SentFile,
    SentOutput,
}

impl AccessKind {
    pub fn verb(self) -> &'static str {
        match self {
            AccessKind::Program => "runs",
            AccessKind::Host => "connects to",
            AccessKind::Provider => "calls the provider",
            AccessKind::File => "reads the file",
            AccessKind::Variable => "reads the variable",
            AccessKind::Secret => "sends the secret",
            AccessKind::SentVariable => "sends the variable",
            AccessKind::SentFile => "sends the file",
            AccessKind::SentOutput => "sends the output of",
        }
    }
}

/// Each access, with the declarations that make it.
pub(in crate::tooling::report) fn accesses(plan: &Plan) -> BTreeMap<Access, BTreeSet<String>> {
    let sources = plan.sources.iter().map(|(name, source)| ("source", name, of_source(plan, source)));
    let models = plan.models.iter().map(|(name, model)| ("model", name, of_model(plan, model)));
    let tokenizers = plan.prompts.iter().filter_map(|(name, prompt)| match &prompt.counter {
        Counter::File(path) => Some(("prompt", name, vec![(AccessKind::File, path.clone())])),
        _ => None,
    });
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for (noun, name, found) in sources.chain(models).chain(tokenizers) {
        for (kind, target) in found {
            all.entry(Access { kind, target }).or_default().insert(format!("{noun} `{name}`"));
        }
    }
    all
}

fn of_source(plan: &Plan, source: &Source) -> Vec<(AccessKind, String)> {
    let driver = Reader { scope: Scope::of_source(plan, source), source };
    let text = |id: &TemplateId| driver.scope.text(*id, Spelling::Normal);
    let within = |folder: &str| if folder.is_empty() { String::new() } else { format!("{folder}/") };
    match &source.driver {
        Driver::Exec { folder, command } => {
            let word =
                |text: String| if text.is_empty() || text.contains(' ') { format!("{text:?}") } else { text };
            let words: Vec<_> = command.iter().map(text).map(word).collect();
            // A program that is named by a path is found from its folder.
            let from = words.first().filter(|program| program.contains('/') && !program.starts_with('/'));
            let line = from.map(|_| within(folder)).unwrap_or_default() + &words.join(" ");
            vec![(AccessKind::Program, driver.filled(line, command))]
        }
        Driver::File { folder, path } => {
            vec![(AccessKind::File, driver.filled(within(folder) + &text(path), &[*path]))]
        }
        Driver::Env(variable) => vec![(AccessKind::Variable, variable.clone())],
        Driver::Http(http) => driver.http(http),
        Driver::Host | Driver::Value(_) | Driver::Ask(_) => Vec::new(),
    }
}

struct Reader<'a> {
    scope: Scope<'a>,
    source: &'a Source,
}

impl Reader<'_> {
    fn http(&self, http: &Http) -> Vec<(AccessKind, String)> {
        let plan = self.scope.plan;
        let host = self.filled(origin(&self.scope.text(http.url, Spelling::Normal)).to_owned(), &[http.url]);
        let mut found = vec![(AccessKind::Host, host.clone())];
        for (name, value) in &http.headers {
            if name.eq_ignore_ascii_case("host") {
                found.push((
                    AccessKind::Host,
                    self.filled(self.scope.text(*value, Spelling::Normal), &[*value]),
                ));
            }
            let secrets = self.scope.reads(*value).into_iter().filter_map(|name| plan.secrets.get(name));
            found.extend(secrets.map(|variable| (AccessKind::Secret, format!("{variable} to {host}"))));
        }
        found.extend(self.sent(http).map(|(kind, what)| (kind, format!("{what} to {host}"))));
        found
    }

    /// The variables, files and programs whose text can be in a request, as it is or by way of computed values.
    fn sent(&self, http: &Http) -> impl Iterator<Item = (AccessKind, String)> {
        let plan = self.scope.plan;
        let templates = http.headers.iter().map(|(_, value)| *value).chain(http.body).chain([http.url]);
        let reads = templates.flat_map(|id| self.scope.reads(id));
        let sources = reads.filter_map(|name| plan.sources.get_key_value(name)).map(|(name, _)| name);
        let is_fetched = |name: &str| {
            plan.sources.get(name).is_some_and(|source| !matches!(source.driver, Driver::Value(_)))
        };
        plan.reach(sources, is_fetched).into_iter().filter_map(|name| {
            let source = plan.sources.get(name)?;
            let kind = match source.driver {
                Driver::Env(_) => AccessKind::SentVariable,
                Driver::File { .. } => AccessKind::SentFile,
                Driver::Exec { .. } => AccessKind::SentOutput,
                _ => return None,
            };
            of_source(plan, source).pop().map(|(_, target)| (kind, target))
        })
    }

    /// Adds what the project fixes of the values that `target` names, so that a change to one of those shows.
    fn filled(&self, target: String, templates: &[TemplateId]) -> String {
        let tags = target.split_once('{').map_or("", |(_, tags)| tags);
        let named: BTreeSet<_> = tags.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let (mut reads, mut notes) = (BTreeSet::new(), Vec::new());
        reads.extend(
            templates.iter().flat_map(|id| self.scope.reads(*id)).filter(|name| named.contains(name)),
        );
        let args =
            self.source.args.iter().filter(|arg| arg.slot != arg.name).map(|arg| (&arg.name, arg.value));
        let item = self.source.each.iter().map(|fan_out| (&fan_out.name, fan_out.each.items));
        for (name, value) in args.chain(item).filter(|(name, _)| named.contains(name.as_str())) {
            notes.push(format!("{name} from {}", self.scope.expression(value, Spelling::Normal)));
            reads.extend(self.scope.reads(value));
        }
        notes.extend(
            self.scope
                .fixed(reads, Spelling::Normal)
                .into_iter()
                .map(|(name, value)| format!("{name} = {value}")),
        );
        if notes.is_empty() { target } else { format!("{target} ({})", notes.join(", ")) }
    }
}

fn of_model(plan: &Plan, model: &Model) -> Vec<(AccessKind, String)> {
    let Some(api) = model.api else { return Vec::new() };
    let (kind, host) = match &model.base_url {
        Some(url) => (AccessKind::Host, origin(url)),
        None => (AccessKind::Provider, api.name()),
    };
    let key = model.key.iter().filter_map(|name| plan.secrets.get(name));
    let key = key.map(|variable| (AccessKind::Secret, format!("{variable} to {host}")));
    key.chain([(kind, host.to_owned())]).collect()
}

/// A URL's template up to the end of its host. All of it, if a statement could choose another.
fn origin(url: &str) -> &str {
    let mut in_print = false;
    for (at, c) in url.char_indices() {
        let (before, rest) = url.split_at(at);
        in_print = rest.starts_with("{{") || (in_print && !before.ends_with("}}"));
        let follows_scheme = before.trim_end_matches('/').ends_with(':') || before.ends_with('/');
        if rest.starts_with("{%") {
            break;
        } else if !in_print && matches!(c, '/' | '?' | '#') && !follows_scheme {
            return before;
        }
    }
    url
}
