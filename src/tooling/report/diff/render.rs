//! Each declaration of a plan as lines of text, in one fixed form, so that a change is a difference of lines.
//!
//! The plan's structs are taken apart whole, so that a new field cannot be left out of a review.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;
use serde_json::Value as Json;

use crate::compiler::syntax::settings::DESCRIPTION;
use crate::plan::{
    Driver, Frame, History, Http, Lifetime, Model, Node, Plan, Policy, Prompt, Section, SectionKind, Source,
    TemplateId, Tool, ToolParam, Ttl, is_default,
};
use crate::runtime::time::{format_lifetime, format_millis};
use crate::tooling::report::Subject;
use crate::tooling::report::outline::{Part, Scope, Spelling, describe_limit, has_include, rule_name};

#[derive(Clone, Copy)]
pub(super) enum Style<'a> {
    /// With the bodies as this project has them.
    Written(&'a Subject),
    /// As the plan has them.
    Plan(Spelling),
}

impl Style<'_> {
    fn spelling(self) -> Spelling {
        if let Style::Plan(spelling) = self { spelling } else { Spelling::Plain }
    }
}

struct Lines<'s, 'a> {
    scope: &'s Scope<'a>,
    spelling: Spelling,
    lines: Vec<String>,
}

impl<'s, 'a> Lines<'s, 'a> {
    fn new(scope: &'s Scope<'a>, style: Style<'_>) -> Self {
        Lines { scope, spelling: style.spelling(), lines: Vec::new() }
    }

    /// One line for each value: none for a setting that is absent.
    fn put<T: Display>(&mut self, key: &str, values: impl IntoIterator<Item = T>) {
        self.lines.extend(values.into_iter().map(|value| format!("{key} {value}")));
    }

    /// A setting as the plan spells it, unless it has its default.
    fn word<T: Serialize + Default + PartialEq>(&mut self, key: &str, value: &T) {
        let spelt = serde_json::to_value(value).ok().filter(|_| !is_default(value));
        self.put(key, spelt.map(|json| json.as_str().map_or_else(|| json.to_string(), str::to_owned)));
    }

    fn expression(&mut self, key: &str, ids: impl IntoIterator<Item = TemplateId>) {
        let (scope, spelling) = (self.scope, self.spelling);
        self.put(key, ids.into_iter().map(|id| scope.expression(id, spelling)));
    }

    /// A template that is one line at most, or whose white space matters.
    fn quoted(&mut self, key: &str, ids: impl IntoIterator<Item = TemplateId>) {
        let (scope, spelling) = (self.scope, self.spelling);
        self.put(key, ids.into_iter().map(|id| Json::from(scope.text(id, spelling))));
    }

    /// A template as it is `written`, unless it includes others, which only the plan has in place.
    fn prose(&mut self, key: &str, id: Option<TemplateId>, written: Option<&str>, is_trimmed: bool) {
        let Some(id) = id else { return };
        let written = written.filter(|text| !has_include(text));
        let text = written.map_or_else(|| self.scope.text(id, self.spelling), str::to_owned);
        self.lines.push(key.to_owned());
        self.indent(lines_of(if is_trimmed { text.trim_end().trim_start_matches('\n') } else { &text }));
    }

    fn indent(&mut self, lines: impl IntoIterator<Item = String>) {
        self.lines.extend(lines.into_iter().map(indented));
    }
}

fn indented(line: String) -> String {
    if line.is_empty() { line } else { format!("    {line}") }
}

fn lines_of(text: &str) -> impl Iterator<Item = String> {
    text.split('\n').map(str::to_owned)
}

fn lifetime(lifetime: Lifetime, endless: &str) -> String {
    match lifetime {
        Lifetime::Millis(millis) => format_millis(millis),
        Lifetime::Forever => endless.to_owned(),
    }
}

/// What decides a part's own bytes. It has none of our names, as a rename changes no prompt.
pub(super) fn shape(part: &Part<'_>, style: Style<'_>) -> Vec<String> {
    let mut out = Lines::new(&part.place.scope, style);
    let written = match style {
        Style::Written(subject) => part.element.map(|element| (subject, element)),
        _ => None,
    };
    match part.node {
        Node::Section(section) => {
            out.section(section, written.and_then(|(subject, element)| subject.body(element)))
        }
        Node::History(history) => out.history(history),
        Node::Tool(tool) => out.tool(tool, written.and_then(|(_, element)| element.str(&DESCRIPTION))),
        Node::Otherwise(_) => out.lines.push("otherwise".to_owned()),
        Node::Mark(seconds) => out.put("cache", [format_lifetime(*seconds)]),
        Node::Attach(media) => out.expression("attach", [*media]),
        Node::ToolsFrom(list) => out.expression("tools from", [*list]),
    }
    out.lines
}

impl Lines<'_, '_> {
    fn section(&mut self, section: &Section, written: Option<&str>) {
        #[rustfmt::skip]
        let Section {
            name, kind, params, when, each, frame, body, shorter, untrimmed, separator, limits, overflow, update,
            // These do not decide its bytes, and `part` has them.
            about: _, items: _, priority: _, receipt: _, floor: _,
        } = section;
        self.lines.extend(matches!(kind, SectionKind::Message { .. }).then(|| name.clone()));
        let given: BTreeSet<_> =
            params.iter().map(|(_, id)| self.scope.expression(*id, self.spelling)).collect();
        self.put("given", given);
        self.expression("when", *when);
        self.expression("each in", each.as_ref().map(|each| each.items));
        self.expression("each when", each.as_ref().and_then(|each| each.when));
        match frame {
            Some(Frame::Fence(language)) => self.put("fence", [language]),
            Some(Frame::Around { open, close }) => {
                self.quoted("open", [*open]);
                self.quoted(
                    "close",
                    Some(*close).filter(|id| !self.scope.text(*id, Spelling::Plain).is_empty()),
                );
            }
            None => {}
        }
        self.put("separator", separator.as_deref().map(Json::from));
        self.put("trim", untrimmed.then_some(false));
        self.put("at most", limits.iter().copied().map(describe_limit));
        self.word("overflow", overflow);
        self.put("update", update.map(|update| lifetime(update, "never")));
        self.prose("text", *body, written, !untrimmed);
        shorter.iter().for_each(|id| self.prose("shorter", Some(*id), None, !untrimmed));
    }

    fn history(&mut self, history: &History) {
        let History {
            messages,
            when,
            user_text,
            tool_results,
            step,
            assistant: _,
            floor: _,
            priority: _,
            accepts: _,
        } = history;
        self.expression("history", [*messages]);
        self.expression("when", *when);
        self.put("step", Some(step).filter(|step| **step != 1));
        if self.spelling != Spelling::Plain {
            for (text, escape_policy) in [("user text", user_text), ("tool results", tool_results)] {
                let guard = escape_policy.is_guarded().then(|| "guard".to_owned());
                let steps = escape_policy.rules.iter().map(rule_name).chain(guard);
                self.lines.push(steps.fold(text.to_owned(), |all, step| format!("{all} → {step}")));
            }
        }
    }

    fn tool(&mut self, Tool { name, when, description, params, schema }: &Tool, written: Option<&str>) {
        self.put("tool", [name]);
        self.expression("when", *when);
        self.prose("description", *description, written, true);
        self.expression("schema", *schema);
        for ToolParam { name, ty, when, description, one_of } in params {
            self.put("param", [format!("{name} {ty}")]);
            self.expression("    when", *when);
            self.expression("    one-of", *one_of);
            self.quoted("    description", *description);
        }
    }
}

/// All of a part. The blocks, groups and tools inside it are only named, as each has lines of its own.
pub(super) fn part(part: &Part<'_>, style: Style<'_>) -> Vec<String> {
    let mut out = Lines::new(&part.place.scope, style);
    out.lines = shape(part, style);
    let is_unnamed = declared(part).is_none();
    let title = (is_unnamed && !out.lines.is_empty()).then(|| out.lines.remove(0));
    match part.node {
        Node::Section(section) => {
            out.put(
                "durable",
                matches!(section.kind, SectionKind::Message { durable: true, .. }).then_some(true),
            );
            out.put("priority", section.priority);
            out.put("min-trust", section.floor.map(|floor| part.plan().level_name(floor)));
            out.expression("receipt", section.receipt);
        }
        Node::History(history) => {
            out.put("priority", history.priority);
            for (name, accepted) in &history.accepts {
                let params = accepted.params.iter().map(|param| {
                    let default = param.default.as_ref().map(|default| format!(" = {default}"));
                    format!(", {} {}{}", param.name, param.ty, default.unwrap_or_default())
                });
                out.put(
                    "accept",
                    [format!("{name}{}", params.collect::<BTreeSet<_>>().into_iter().collect::<String>())],
                );
            }
        }
        _ => {}
    }
    out.put("prints", prints(part));
    if !matches!(part.node, Node::History(_)) {
        out.lines.extend(contents(&part.parts, style));
    }
    let Some(title) = title else { return out.lines };
    let inside = std::mem::replace(&mut out.lines, vec![title]);
    out.indent(inside);
    out.lines
}

fn prints(part: &Part<'_>) -> BTreeSet<String> {
    let described = part.flows().into_iter().map(|flow| {
        let waiver = flow.escape_policy.waiver.iter().map(|reason| format!("none: {reason}"));
        let rules: Vec<_> = flow.escape_policy.rules.iter().map(rule_name).chain(waiver).collect();
        let escape = if rules.is_empty() { String::new() } else { format!(", escape {}", rules.join(" ")) };
        format!("{} as {}{escape}", flow.describe().replace('`', ""), flow.trust())
    });
    described.collect()
}

/// The kind and the name of a part that is a declaration.
pub(super) fn declared<'a>(part: &Part<'a>) -> Option<(&'static str, &'a str)> {
    match part.node {
        Node::Section(section) if section.kind == SectionKind::Block => Some(("block", &section.name)),
        Node::Section(section) if section.kind == SectionKind::Group => Some(("group", &section.name)),
        Node::Tool(tool) => Some(("tool", &tool.name)),
        _ => None,
    }
}

fn contents(parts: &[Part<'_>], style: Style<'_>) -> Vec<String> {
    let lines = parts.iter().flat_map(|inner| match declared(inner) {
        Some(("tool", name)) => vec![format!("tools {name}")],
        Some((_, name)) => vec![format!("use {name}")],
        None => part(inner, style),
    });
    lines.collect()
}

pub(super) fn prompt(plan: &Plan, prompt: &Prompt, parts: &[Part<'_>], style: Style<'_>) -> Vec<String> {
    let Prompt { separator, model, budget, counter, output, floor, about: _, items: _, reads: _ } = prompt;
    let scope = Scope::new(plan);
    let mut out = Lines::new(&scope, style);
    out.put("model", model);
    out.put("output", output);
    out.put("budget", budget.map(describe_limit));
    out.put("tokenizer", (!is_default(counter)).then(|| counter.name()));
    out.put("min-trust", floor.map(|floor| plan.level_name(floor)));
    out.put("separator", separator.as_deref().map(Json::from));
    out.lines.extend(contents(parts, style));
    out.lines
}

pub(super) fn source(plan: &Plan, source: &Source, style: Style<'_>) -> Vec<String> {
    let Source { ty, level, driver, args, when, each, version, policy, fingerprint: _, reads: _ } = source;
    let scope = Scope::of_source(plan, source);
    let mut out = Lines::new(&scope, style);
    out.put("type", [ty]);
    out.put("trust", [plan.level_name(*level)]);
    out.driver(driver);
    let args =
        args.iter().map(|arg| format!("{} = {}", arg.name, scope.expression(arg.value, style.spelling())));
    out.put("argument", args.collect::<BTreeSet<_>>());
    out.expression("when", *when);
    if let Some(fan_out) = each {
        out.expression(&format!("each {} in", fan_out.name), [fan_out.each.items]);
        out.expression("each when", fan_out.each.when);
        out.put("concurrency", [fan_out.concurrency]);
    }
    out.expression("version", *version);
    out.policy(policy);
    out.lines
}

impl Lines<'_, '_> {
    fn driver(&mut self, driver: &Driver) {
        match driver {
            Driver::Host => self.lines.push("from the host".to_owned()),
            Driver::Value(value) => self.expression("value", [*value]),
            Driver::Env(variable) => self.put("env", [variable]),
            Driver::Ask(prompt) => self.put("ask", [prompt]),
            Driver::File { folder, path } => {
                self.quoted("file", [*path]);
                self.word("folder", folder);
            }
            Driver::Exec { folder, command } => {
                self.quoted("exec", command.iter().copied());
                self.word("folder", folder);
            }
            Driver::Http(Http { method, url, headers, body, select }) => {
                self.quoted(method, [*url]);
                let mut headers: Vec<_> = headers.iter().collect();
                headers.sort_by_key(|(name, _)| name);
                headers.iter().for_each(|(name, value)| self.quoted(&format!("header {name}"), [*value]));
                self.prose("body", *body, None, false);
                self.put("select", select);
            }
        }
    }

    fn policy(&mut self, policy: &Policy) {
        let Policy { ttl, timeout, retry_after, stale_for, refresh_in_background, on_error, invalidate_on } =
            policy;
        let ttl = match ttl {
            Ttl::Request => Some("request".to_owned()),
            Ttl::Run => None,
            Ttl::Cached(kept) => Some(lifetime(*kept, "forever")),
        };
        self.put("ttl", ttl);
        self.put("invalidate-on", invalidate_on);
        self.put("timeout", [format_millis(*timeout)]);
        self.put("retry-after", retry_after.map(format_millis));
        self.put("stale-for", stale_for.map(|stale| lifetime(stale, "forever")));
        self.put("refresh", refresh_in_background.then_some("background"));
        self.word("on-error", on_error);
    }
}

pub(super) fn model(plan: &Plan, model: &Model) -> Vec<String> {
    let Model {
        api,
        id,
        max_output_tokens,
        base_url,
        key,
        parameters,
        headers,
        stale_thinking,
        price,
        cache_minimum,
    } = model;
    let scope = Scope::new(plan);
    let mut out = Lines::new(&scope, Style::Plan(Spelling::Exact));
    out.put("api", api.map(|api| api.name()));
    out.put("id", id);
    out.put("max-output-tokens", max_output_tokens);
    out.put("base-url", base_url);
    out.put("key", key);
    out.put(
        "params",
        parameters.iter().map(|(name, value)| format!("{name} = {value}")).collect::<BTreeSet<_>>(),
    );
    out.put("header", headers.iter().map(|(name, value)| format!("{name} {value}")));
    out.word("stale-thinking", stale_thinking);
    out.put("price", (*price != Default::default()).then(|| serde_json::json!(price)));
    out.put("cache-minimum", cache_minimum);
    out.lines
}

/// A string as its own lines, since it is most often prose, and all else as JSON.
pub(super) fn value(key: &str, value: &Json) -> Vec<String> {
    let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    [key.to_owned()].into_iter().chain(lines_of(&text).map(indented)).collect()
}
