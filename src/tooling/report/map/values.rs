//! Inputs, sources and models: where each value comes from, and when it is fetched again.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use super::parts::setting_text;
use crate::compiler::syntax::ElementKind;
use crate::compiler::syntax::settings::{IN, VALUE, VERSION, WHEN};
use crate::plan::{Api, Driver, FetchPolicy, Lifetime, Mcp, McpRequest, OnError, Plan, Source, Type};
use crate::runtime::time::format_millis;
use crate::runtime::wording::quoted;
use crate::tooling::refresh::{is_always_recomputed, rule};
use crate::tooling::report::ReportSubject;
use crate::tooling::report::outline::{Notation, SlotScope};

#[derive(PartialEq, Serialize)]
pub(super) struct MappedRead<'a> {
    pub name: &'a str,
    /// `const`, `input`, `clock`, or the kind of a source's driver.
    pub from: &'static str,
}

#[derive(PartialEq, Serialize)]
pub(super) struct RefreshGroup<'a> {
    pub values: BTreeSet<&'a str>,
    pub rule: String,
}

#[derive(Serialize)]
pub(super) struct MappedInput<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
    #[serde(rename = "type")]
    pub ty: &'a Type,
    /// None if the value can hold no text.
    pub trust: Option<&'a str>,
    pub default: Option<&'a Json>,
    /// The prompts that read the input, directly or through sources.
    pub prompts: Vec<&'a str>,
}

#[derive(Serialize)]
pub(super) struct MappedSource<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
    #[serde(rename = "type")]
    pub ty: &'a Type,
    /// None if the value can hold no text.
    pub trust: Option<&'a str>,
    pub driver: String,
    /// The arguments that make up the cache key.
    pub args: Vec<&'a str>,
    pub notes: Vec<String>,
    pub refresh: String,
    pub on_error: String,
}

#[derive(Serialize)]
pub(super) struct MappedModel<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
    /// None if the host makes the call.
    pub api: Option<Api>,
    pub id: Option<&'a str>,
    pub max_output_tokens: Option<u32>,
}

pub(super) fn reads<'a>(plan: &Plan, names: &BTreeSet<&'a str>) -> Vec<MappedRead<'a>> {
    let read = |name: &&'a str| {
        let from = match plan.sources.get(*name).map(|source| &source.driver) {
            Some(Driver::Host) => "host",
            Some(Driver::Value(_)) => "value",
            Some(Driver::File { .. }) => "file",
            Some(Driver::Files { .. }) => "files",
            Some(Driver::Env(_)) => "env",
            Some(Driver::Exec { .. }) => "exec",
            Some(Driver::Http(_)) => "http",
            Some(Driver::Mcp(_)) => "mcp",
            Some(Driver::Ask(_)) => "ask",
            None if plan.is_clock(name) => "clock",
            None if plan.inputs.contains_key(*name) => "input",
            // Consts that start with `_` are the compiler's own, such as a param's default.
            None if plan.consts.contains_key(*name) && !name.starts_with('_') => "const",
            None => return None,
        };
        Some(MappedRead { name, from })
    };
    names.iter().filter_map(read).collect()
}

/// Groups `names` by refresh rule. A computed value is replaced by the values that it is computed from.
pub(super) fn refresh<'a>(subject: &'a ReportSubject, names: &BTreeSet<&'a str>) -> Vec<RefreshGroup<'a>> {
    let plan = &subject.plan;
    let mut rules = BTreeMap::<_, BTreeSet<_>>::new();
    let mut pending = Vec::from_iter(names.iter().copied());
    let mut seen = BTreeSet::new();
    while let Some(name) = pending.pop() {
        let rule = match plan.sources.get(name) {
            _ if !seen.insert(name) => continue,
            Some(source @ Source { driver: Driver::Value(value), .. }) if is_always_recomputed(source) => {
                pending.extend(SlotScope::of_source(plan, source).reads(*value));
                pending.extend(source.reads.iter().map(String::as_str));
                continue;
            }
            Some(source) => refresh_rule(subject, name, source),
            None if plan.is_clock(name) => "each run".to_owned(),
            None if plan.inputs.contains_key(name) => "each request".to_owned(),
            None => continue,
        };
        rules.entry(rule).or_default().insert(name);
    }
    rules.into_iter().map(|(rule, values)| RefreshGroup { values, rule }).collect()
}

fn refresh_rule(subject: &ReportSubject, name: &str, source: &Source) -> String {
    let scope = SlotScope::of_source(&subject.plan, source);
    let element = subject.declaration(ElementKind::Source, name);
    rule(source, source.version.map(|id| setting_text(&scope, id, element, &VERSION)).as_deref())
}

fn on_error(policy: &FetchPolicy) -> String {
    let stale = policy.stale_for.map(|lifetime| match lifetime {
        Lifetime::Forever => "the last good value, or else ".to_owned(),
        Lifetime::Millis(millis) => format!("the last good value for {}, then ", format_millis(millis)),
    });
    let outcome = match policy.on_error {
        OnError::Fail => "the request fails",
        OnError::None => "none",
        OnError::Omit => "what reads it is left out",
    };
    let retry = policy.retry_after.map(|millis| format!("; tried again after {}", format_millis(millis)));
    format!("{}{outcome}{}", stale.unwrap_or_default(), retry.unwrap_or_default())
}

pub(super) fn sources(subject: &ReportSubject) -> Vec<MappedSource<'_>> {
    subject.plan.sources.iter().map(|(name, source)| mapped_source(subject, name, source)).collect()
}

/// Each locked tool has a digest of its definition, so that any change to the lock changes the map.
fn describe_lock(driver: &Driver) -> Option<String> {
    let Driver::Mcp(Mcp { request: McpRequest::Tools, locked, .. }) = driver else { return None };
    let Some(locked) = locked else { return Some("not locked, so the server can change them".to_owned()) };
    let tools = locked.iter().map(|(name, definition)| {
        format!("{} ({:.8})", quoted(name), blake3::hash(definition.to_string().as_bytes()).to_hex().as_str())
    });
    let tools: Vec<_> = tools.collect();
    Some(format!("locked to {}", if tools.is_empty() { "none".to_owned() } else { tools.join(", ") }))
}

fn mapped_source<'a>(subject: &'a ReportSubject, name: &'a str, source: &'a Source) -> MappedSource<'a> {
    let scope = SlotScope::of_source(&subject.plan, source);
    let element = subject.declaration(ElementKind::Source, name);
    let text = |id: &_| scope.text(*id, Notation::AsWritten);
    let driver = match &source.driver {
        Driver::Host => "the host".to_owned(),
        Driver::Value(value) => format!("value `{}`", setting_text(&scope, *value, element, &VALUE)),
        Driver::File { path, .. } => format!("file `{}`", text(path)),
        Driver::Files { pattern, toward, .. } => {
            let toward = toward.map(|toward| format!(" toward `{}`", text(&toward)));
            format!("files `{}`{}", text(pattern), toward.unwrap_or_default())
        }
        Driver::Env(variable) => format!("env `{variable}`"),
        Driver::Exec { command, .. } => {
            format!("exec `{}`", command.iter().map(text).collect::<Vec<_>>().join(" "))
        }
        Driver::Http(http) => format!("{} `{}`", http.method, text(&http.url)),
        Driver::Mcp(Mcp { server, request, .. }) => match request {
            McpRequest::Tools => format!("the tools of server `{server}`"),
            McpRequest::Resources => format!("the resources of server `{server}`"),
            McpRequest::Resource(uri) => format!("resource `{}` of server `{server}`", text(uri)),
        },
        Driver::Ask(prompt) => format!("the answer to prompt `{prompt}`"),
    };
    let when = source.when.or(source.each.as_ref().and_then(|fan_out| fan_out.each.when));
    let notes = [
        when.map(|id| format!("when `{}`", setting_text(&scope, id, element, &WHEN))),
        source.each.as_ref().map(|fan_out| {
            let each = element.and_then(|element| element.child(ElementKind::Each));
            let items = setting_text(&scope, fan_out.each.items, each, &IN);
            format!("for each `{}` in `{items}`", fan_out.name)
        }),
        describe_lock(&source.driver),
        source.policy.refresh_in_background.then(|| "refreshed in the background".to_owned()),
    ];
    MappedSource {
        name,
        about: subject.about(ElementKind::Source, name),
        ty: &source.ty,
        trust: subject.plan.trust_of(name).map(|level| subject.plan.level_name(level)),
        driver,
        args: source.arguments().map(|(name, _)| name).collect(),
        notes: notes.into_iter().flatten().collect(),
        refresh: refresh_rule(subject, name, source),
        on_error: on_error(&source.policy),
    }
}

pub(super) fn inputs(subject: &ReportSubject) -> Vec<MappedInput<'_>> {
    let plan = &subject.plan;
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for (name, prompt) in &plan.prompts {
        for read in plan.reach(&prompt.reads, |_| false) {
            readers.entry(read).or_default().push(name.as_str());
        }
    }
    let mapped = plan.inputs.iter().map(|(name, input)| MappedInput {
        name,
        about: subject.about(ElementKind::Input, name),
        ty: &input.ty,
        trust: plan.trust_of(name).map(|level| plan.level_name(level)),
        default: input.default.as_ref(),
        prompts: readers.remove(name.as_str()).unwrap_or_default(),
    });
    mapped.collect()
}

pub(super) fn events(plan: &Plan) -> BTreeMap<&str, Vec<&str>> {
    let mut events = BTreeMap::<_, Vec<_>>::new();
    for (name, source) in &plan.sources {
        for event in &source.policy.invalidate_on {
            events.entry(event.as_str()).or_default().push(name.as_str());
        }
    }
    events
}

pub(super) fn models(subject: &ReportSubject) -> Vec<MappedModel<'_>> {
    let mapped = subject.plan.models.iter().map(|(name, model)| MappedModel {
        name,
        about: subject.about(ElementKind::Model, name),
        api: model.api,
        id: model.id.as_deref(),
        max_output_tokens: model.max_output_tokens,
    });
    mapped.collect()
}
