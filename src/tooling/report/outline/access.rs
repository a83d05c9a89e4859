//! A project's access to the outside: programs, hosts, files and environment variables.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use super::print_template::TemplatePrinter;
use super::scope::slot_args;
use super::{Notation, SlotScope};
use crate::plan::{
    Counter, Driver, Expression, Http, Model, Piece, Plan, Source, Statement, Template, TemplateId,
};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(in crate::tooling::report) struct OutsideAccess {
    pub kind: AccessKind,
    /// The target's template, followed by the consts and defaults that fill it in.
    pub target: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub(in crate::tooling::report) enum AccessKind {
    #[strum(to_string = "runs")]
    Program,
    #[strum(to_string = "connects to")]
    Host,
    /// A model's API, at its usual address.
    #[strum(to_string = "calls the provider")]
    Provider,
    #[strum(to_string = "reads the file")]
    File,
    #[strum(to_string = "reads the variable")]
    Variable,
    /// The target of this kind, and of those below, also names the host that receives the data.
    #[strum(to_string = "sends the secret")]
    Secret,
    #[strum(to_string = "sends the variable")]
    SentVariable,
    #[strum(to_string = "sends the file")]
    SentFile,
    #[strum(to_string = "sends the output of")]
    SentOutput,
}

/// Each access, with the declarations that make it.
pub(in crate::tooling::report) fn accesses(plan: &Plan) -> BTreeMap<OutsideAccess, BTreeSet<String>> {
    let sources = plan.sources.iter().map(|(name, source)| ("source", name, of_source(plan, source)));
    let models = plan.models.iter().map(|(name, model)| ("model", name, of_model(plan, model)));
    let tokenizers = plan.prompts.iter().filter_map(|(name, prompt)| match &prompt.counter {
        Counter::File(path) => Some(("prompt", name, vec![(AccessKind::File, path.clone())])),
        _ => None,
    });
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for (noun, name, found) in sources.chain(models).chain(tokenizers) {
        for (kind, target) in found {
            all.entry(OutsideAccess { kind, target }).or_default().insert(format!("{noun} `{name}`"));
        }
    }
    all
}

fn of_source(plan: &Plan, source: &Source) -> Vec<(AccessKind, String)> {
    let finder = AccessFinder { scope: SlotScope::of_source(plan, source), source };
    let text = |id: &TemplateId| finder.scope.text(*id, Notation::Normalized);
    let as_prefix = |folder: &str| if folder.is_empty() { String::new() } else { format!("{folder}/") };
    match source.driver.transport() {
        Driver::Exec { folder, command } => {
            let word =
                |text: String| if text.is_empty() || text.contains(' ') { format!("{text:?}") } else { text };
            let words: Vec<_> = command.iter().map(text).map(word).collect();
            // A program that is named by a path is found from its folder.
            let relative = words.first().filter(|program| program.contains('/') && !program.starts_with('/'));
            let line = relative.map(|_| as_prefix(folder)).unwrap_or_default() + &words.join(" ");
            vec![(AccessKind::Program, finder.with_definitions(line, finder.templates(command)))]
        }
        Driver::File { folder, path } | Driver::Files { folder, pattern: path, .. } => {
            let target = as_prefix(folder) + &text(path);
            vec![(AccessKind::File, finder.with_definitions(target, finder.templates(&[*path])))]
        }
        Driver::Env(variable) => vec![(AccessKind::Variable, variable.clone())],
        Driver::Http(http) => finder.http(http),
        Driver::Host | Driver::Value(_) | Driver::Ask(_) | Driver::Mcp(_) => Vec::new(),
    }
}

struct AccessFinder<'a> {
    scope: SlotScope<'a>,
    source: &'a Source,
}

impl AccessFinder<'_> {
    fn http(&self, http: &Http) -> Vec<(AccessKind, String)> {
        let plan = self.scope.plan;
        let origin = self
            .templates(&[http.url])
            .pop()
            .map(|url| origin_template(&self.scope, url))
            .unwrap_or_default();
        let printer =
            TemplatePrinter { scope: &self.scope, template: &origin, notation: Notation::Normalized };
        let host = self.with_definitions(printer.block(&origin.body), vec![&origin]);
        let mut found = vec![(AccessKind::Host, host.clone())];
        for (name, value) in &http.headers {
            if name.eq_ignore_ascii_case("host") {
                let header = self.scope.text(*value, Notation::Normalized);
                found.push((AccessKind::Host, self.with_definitions(header, self.templates(&[*value]))));
            }
            let secrets = self.scope.reads(*value).into_iter().filter_map(|name| plan.secrets.get(name));
            found.extend(secrets.map(|variable| (AccessKind::Secret, format!("{variable} to {host}"))));
        }
        found.extend(self.sent_local_data().map(|(kind, what)| (kind, format!("{what} to {host}"))));
        found
    }

    /// The variables, files and program outputs that can reach a request, directly or through `value` sources.
    fn sent_local_data(&self) -> impl Iterator<Item = (AccessKind, String)> {
        let plan = self.scope.plan;
        let templates = self.source.driver.templates().into_iter();
        let reads = templates.flat_map(|id| self.scope.reads(id));
        let sources = reads.filter_map(|name| plan.sources.get_key_value(name)).map(|(name, _)| name);
        let is_fetched = |name: &str| {
            plan.sources.get(name).is_some_and(|source| !matches!(source.driver, Driver::Value(_)))
        };
        plan.reach(sources, is_fetched).into_iter().filter_map(|name| {
            let source = plan.sources.get(name)?;
            let kind = match source.driver.transport() {
                Driver::Env(_) => AccessKind::SentVariable,
                Driver::File { .. } | Driver::Files { .. } => AccessKind::SentFile,
                Driver::Exec { .. } => AccessKind::SentOutput,
                _ => return None,
            };
            of_source(plan, source).pop().map(|(_, target)| (kind, target))
        })
    }

    fn templates(&self, ids: &[TemplateId]) -> Vec<&Template> {
        ids.iter().filter_map(|id| self.scope.plan.templates.get(id.0)).collect()
    }

    /// Appends the definitions of the values that `templates` read, so that a change to any of them changes the target.
    fn with_definitions(&self, target: String, templates: Vec<&Template>) -> String {
        // Not `Template::reads`, which for a URL that is cut to its origin still lists the reads of the path.
        let statements = templates.into_iter().flat_map(|template| &template.body).flat_map(Statement::walk);
        let expressions = statements.flat_map(|(_, statement)| statement.expressions());
        let mut reads: BTreeSet<_> = expressions.flat_map(Expression::reads).collect();
        let mut notes = Vec::new();
        let args = slot_args(self.source).map(|arg| (&arg.name, &arg.slot, arg.value));
        let item =
            self.source.each.iter().map(|fan_out| (&fan_out.name, &fan_out.each.slot, fan_out.each.items));
        for (name, slot, value) in args.chain(item) {
            if reads.remove(slot.as_str()) {
                notes.push(format!("{name} from {}", self.scope.expression(value, Notation::Normalized)));
                reads.extend(self.scope.reads(value));
            }
        }
        for (name, value) in self.scope.definitions(reads, Notation::Normalized) {
            notes.push(format!("{name} = {value}"));
        }
        if notes.is_empty() { target } else { format!("{target} ({})", notes.join(", ")) }
    }
}

fn of_model(plan: &Plan, model: &Model) -> Vec<(AccessKind, String)> {
    let Some(api) = model.api else { return Vec::new() };
    let (kind, host) = match &model.base_url {
        Some(url) => (AccessKind::Host, url.split_at(origin_length(url)).0),
        None => (AccessKind::Provider, api.name()),
    };
    let key = model.key.iter().filter_map(|name| plan.secrets.get(name));
    let key = key.map(|variable| (AccessKind::Secret, format!("{variable} to {host}")));
    key.chain([(kind, host.to_owned())]).collect()
}

/// A URL's template up to the end of its host, or the whole template if a statement could choose the host.
fn origin_template(scope: &SlotScope<'_>, url: &Template) -> Template {
    let mut origin = url.clone();
    // The URL so far, with a letter for each value that the plan does not fix.
    let mut shape = String::new();
    for (position, statement) in url.body.iter().enumerate() {
        let start = shape.len();
        match statement {
            Statement::Print(_, Expression::Read(name))
                if let Some(Json::String(text)) = scope.const_or_default(name) =>
            {
                shape.push_str(text)
            }
            Statement::Print(..) => shape.push('x'),
            Statement::Text(index) if let Some(Piece::Text(text)) = origin.pieces.get_mut(*index) => {
                shape.push_str(text);
                text.truncate(origin_length(&shape).saturating_sub(start));
            }
            _ => break,
        }
        if origin_length(&shape) < shape.len() {
            origin.body.truncate(position + 1);
            break;
        }
    }
    origin
}

/// The length of a URL's scheme and host. A first `//` starts the host, since a value may hold the scheme and its colon.
fn origin_length(url: &str) -> usize {
    let is_before_host = |(before, rest): (&str, &str)| {
        before.ends_with([':', '/']) || (rest.starts_with("//") && !before.contains('/'))
    };
    let mut ends = url.match_indices(['/', '?', '#']).map(|(at, _)| at);
    ends.find(|at| !is_before_host(url.split_at(*at))).unwrap_or(url.len())
}
