//! Renders each declaration of a plan as canonical lines, so that a change is a line diff.
//!
//! The plan's structs are destructured without `..`, so that a new field cannot be left out of a review.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;
use serde_json::Value as Json;

use crate::compiler::syntax::settings::DESCRIPTION;
use crate::plan::{
    Driver, FetchPolicy, Frame, History, Http, Lifetime, Mcp, McpRequest, Model, Node, Plan, Prompt,
    SecretHeader, Section, SectionKind, Source, TemplateId, Tool, ToolOptions, ToolParam, Ttl, is_default,
    serde_name,
};
use crate::runtime::time::{format_lifetime, format_millis};
use crate::tooling::report::ReportSubject;
use crate::tooling::report::outline::{
    Notation, PromptOutline, PromptPart, SlotScope, describe_limit, describe_rules, has_include, rule_name,
    with_escaping,
};

#[derive(Clone, Copy)]
pub(super) enum RenderStyle<'a> {
    /// Templates as the project's files have them.
    Written(&'a ReportSubject),
    /// Templates printed from the plan.
    Plan(Notation),
}

impl RenderStyle<'_> {
    fn notation(self) -> Notation {
        if let RenderStyle::Plan(notation) = self { notation } else { Notation::AsWritten }
    }
}

struct LineWriter<'s, 'a> {
    scope: &'s SlotScope<'a>,
    notation: Notation,
    lines: Vec<String>,
}

impl<'s, 'a> LineWriter<'s, 'a> {
    fn new(scope: &'s SlotScope<'a>, style: RenderStyle<'_>) -> Self {
        LineWriter { scope, notation: style.notation(), lines: Vec::new() }
    }

    /// Writes a line for each value, and so nothing for an absent setting.
    fn put<T: Display>(&mut self, key: &str, values: impl IntoIterator<Item = T>) {
        self.lines.extend(values.into_iter().map(|value| format!("{key} {value}")));
    }

    /// Writes a setting in its serialized form, unless it has its default.
    fn setting<T: Serialize + Default + PartialEq>(&mut self, key: &str, value: &T) {
        let spelt = serde_json::to_value(value).ok().filter(|_| !is_default(value));
        self.put(key, spelt.map(|json| json.as_str().map_or_else(|| json.to_string(), str::to_owned)));
    }

    fn expression(&mut self, key: &str, ids: impl IntoIterator<Item = TemplateId>) {
        let Self { scope, notation, .. } = *self;
        self.put(key, ids.into_iter().map(|id| scope.expression(id, notation)));
    }

    /// Writes a template as a JSON string, for a short one or one whose white space matters.
    fn quoted(&mut self, key: &str, ids: impl IntoIterator<Item = TemplateId>) {
        let Self { scope, notation, .. } = *self;
        self.put(key, ids.into_iter().map(|id| Json::from(scope.text(id, notation))));
    }

    /// Writes a template's source text. A template with includes is printed from the plan, which has them inlined.
    fn prose(&mut self, key: &str, id: Option<TemplateId>, written: Option<&str>, is_trimmed: bool) {
        let Some(id) = id else { return };
        let written = written.filter(|text| !has_include(text));
        let text = written.map_or_else(|| self.scope.text(id, self.notation), str::to_owned);
        let text = if is_trimmed { text.trim_end().trim_start_matches('\n') } else { &text };
        self.lines.extend(titled(key, text.split('\n')));
    }

    fn section(&mut self, section: &Section, written: Option<&str>) {
        #[rustfmt::skip]
        let Section {
            name, kind, params, when, each, frame, body, shorter, untrimmed, separator, limits, overflow, update,
            // These fields do not decide the section's bytes. `part` shows those that matter.
            about: _, items: _, priority: _, receipt: _, floor: _,
        } = section;
        self.lines.extend(matches!(kind, SectionKind::Message { .. }).then(|| name.clone()));
        let given: BTreeSet<_> =
            params.iter().map(|(_, id)| self.scope.expression(*id, self.notation)).collect();
        self.put("given", given);
        self.expression("when", *when);
        self.expression("each in", each.as_ref().map(|each| each.items));
        self.expression("each when", each.as_ref().and_then(|each| each.when));
        match frame {
            Some(Frame::Fence(language)) => self.put("fence", [language]),
            Some(Frame::Around { open, close }) => {
                self.quoted("open", [*open]);
                let is_empty = self.scope.text(*close, Notation::AsWritten).is_empty();
                self.quoted("close", (!is_empty).then_some(*close));
            }
            None => {}
        }
        self.put("separator", separator.as_deref().map(Json::from));
        self.put("trim", untrimmed.then_some(false));
        self.put("at most", limits.iter().copied().map(describe_limit));
        self.setting("overflow", overflow);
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
            results_by_tool,
            rules,
            step,
            assistant: _,
            floor: _,
            priority: _,
            accepts: _,
        } = history;
        self.expression("history", [*messages]);
        self.expression("when", *when);
        self.put("step", Some(step).filter(|step| **step != 1));
        self.lines.extend(describe_rules(rules));
        if self.notation != Notation::AsWritten {
            for (text, escape_policy) in [("user text", user_text), ("tool results", tool_results)] {
                self.lines.push(with_escaping(text.to_owned(), escape_policy, &[]));
            }
            for (tool, escape_policy) in results_by_tool {
                self.lines.push(with_escaping(format!("results of {tool}"), escape_policy, &[]));
            }
        }
    }

    fn tool_options(&mut self, ToolOptions { strict, defer }: ToolOptions) {
        self.put("strict", strict);
        self.put("defer", defer);
    }

    fn tool(&mut self, tool: &Tool, written: Option<&str>) {
        let Tool { name, when, description, params, schema, options, provider } = tool;
        self.put("tool", [name]);
        self.expression("when", *when);
        self.prose("description", *description, written, true);
        self.expression("schema", *schema);
        self.tool_options(*options);
        for (api, fields) in provider {
            self.put("provider", [format!("{} {}", api.name(), Json::from(fields.clone()))]);
        }
        for ToolParam { name, ty, when, description, one_of } in params {
            self.put("param", [format!("{name} {ty}")]);
            self.expression("    when", *when);
            self.expression("    one-of", *one_of);
            self.quoted("    description", *description);
        }
    }

    fn driver(&mut self, driver: &Driver) {
        match driver {
            Driver::Host => self.lines.push("from the host".to_owned()),
            Driver::Value(value) => self.expression("value", [*value]),
            Driver::Env(variable) => self.put("env", [variable]),
            Driver::Ask(prompt) => self.put("ask", [prompt]),
            Driver::File { folder, path } => {
                self.quoted("file", [*path]);
                self.setting("folder", folder);
            }
            Driver::Files { folder, pattern, toward } => {
                self.quoted("files", [*pattern]);
                self.quoted("toward", *toward);
                self.setting("folder", folder);
            }
            Driver::Exec { folder, command } => {
                self.quoted("exec", command.iter().copied());
                self.setting("folder", folder);
            }
            Driver::Mcp(Mcp { server, folder: _, transport, request, locked }) => {
                self.put("server", [server]);
                self.driver(transport);
                match request {
                    McpRequest::Tools => {
                        self.put("tools", [if locked.is_some() { "locked" } else { "not locked" }])
                    }
                    McpRequest::Resources => self.put("list", ["resources"]),
                    McpRequest::Resource(uri) => self.quoted("resource", [*uri]),
                }
                for (name, definition) in locked.iter().flatten() {
                    let title = format!("locked tool {}", Json::from(name.as_str()));
                    self.lines.extend(titled(&title, format!("{definition:#}").lines()));
                }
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

    fn policy(&mut self, policy: &FetchPolicy) {
        let FetchPolicy {
            ttl,
            timeout,
            retry_after,
            stale_for,
            refresh_in_background,
            on_error,
            invalidate_on,
        } = policy;
        let ttl = match ttl {
            Ttl::Request => Some("request".to_owned()),
            Ttl::Run => None,
            Ttl::Server => Some("as the server says".to_owned()),
            Ttl::Cached(kept) => Some(lifetime(*kept, "forever")),
        };
        self.put("ttl", ttl);
        self.put("invalidate-on", invalidate_on);
        self.put("timeout", [format_millis(*timeout)]);
        self.put("retry-after", retry_after.map(format_millis));
        self.put("stale-for", stale_for.map(|stale| lifetime(stale, "forever")));
        self.put("refresh", refresh_in_background.then_some("background"));
        self.setting("on-error", on_error);
    }
}

/// `title`, with `lines` indented below it.
fn titled<'l>(title: &str, lines: impl Iterator<Item = &'l str>) -> Vec<String> {
    let indented = lines.map(|line| if line.is_empty() { String::new() } else { format!("    {line}") });
    [title.to_owned()].into_iter().chain(indented).collect()
}

fn lifetime(lifetime: Lifetime, endless: &str) -> String {
    match lifetime {
        Lifetime::Millis(millis) => format_millis(millis),
        Lifetime::Forever => endless.to_owned(),
    }
}

/// The settings and text that decide a part's own bytes. Names are left out, since a rename changes no request.
pub(super) fn content_lines(part: &PromptPart<'_>, style: RenderStyle<'_>) -> Vec<String> {
    let mut out = LineWriter::new(&part.context.scope, style);
    let written = match style {
        RenderStyle::Written(subject) => part.element.map(|element| (subject, element)),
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
        Node::ToolsFrom(from) => {
            out.expression("tools from", [from.list]);
            out.tool_options(from.options);
        }
    }
    out.lines
}

/// The lines of a whole part. Blocks, groups and tools inside are only named, since each is compared by itself.
pub(super) fn part(part: &PromptPart<'_>, style: RenderStyle<'_>) -> Vec<String> {
    let mut out = LineWriter::new(&part.context.scope, style);
    out.lines = content_lines(part, style);
    let is_unnamed = declared(part).is_none();
    let title = (is_unnamed && !out.lines.is_empty()).then(|| out.lines.remove(0));
    match part.node {
        Node::Section(section) => {
            let is_durable = matches!(section.kind, SectionKind::Message { durable: true, .. });
            out.put("durable", is_durable.then_some(true));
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
                let params: String = BTreeSet::from_iter(params).into_iter().collect();
                out.put("accept", [format!("{name}{params}")]);
            }
        }
        _ => {}
    }
    out.put("prints", prints(part));
    if !matches!(part.node, Node::History(_)) {
        out.lines.extend(contents(&part.parts, style));
    }
    let Some(title) = title else { return out.lines };
    titled(&title, out.lines.iter().map(String::as_str))
}

fn prints(part: &PromptPart<'_>) -> BTreeSet<String> {
    let described = part.flows().into_iter().map(|flow| {
        let waiver = flow.escape_policy.waiver.iter().map(|reason| format!("none: {reason}"));
        let rules: Vec<_> = flow.escape_policy.rules.iter().map(rule_name).chain(waiver).collect();
        let escape = if rules.is_empty() { String::new() } else { format!(", escape {}", rules.join(" ")) };
        format!("{} as {}{escape}", flow.describe().replace('`', ""), flow.trust())
    });
    described.collect()
}

/// The kind and the name of a part that is a declaration.
pub(super) fn declared<'a>(part: &PromptPart<'a>) -> Option<(&'static str, &'a str)> {
    match part.node {
        Node::Section(section) if section.kind == SectionKind::Block => Some(("block", &section.name)),
        Node::Section(section) if section.kind == SectionKind::Group => Some(("group", &section.name)),
        Node::Tool(tool) => Some(("tool", &tool.name)),
        _ => None,
    }
}

fn contents(parts: &[PromptPart<'_>], style: RenderStyle<'_>) -> Vec<String> {
    let lines = parts.iter().flat_map(|inner| match declared(inner) {
        Some(("tool", name)) => vec![format!("tools {name}")],
        Some((_, name)) => vec![format!("use {name}")],
        None => part(inner, style),
    });
    lines.collect()
}

pub(super) fn prompt(plan: &Plan, outline: &PromptOutline<'_>, style: RenderStyle<'_>) -> Vec<String> {
    let Prompt {
        separator,
        model,
        budget,
        counter,
        output,
        floor,
        tool_choice,
        about: _,
        items: _,
        reads: _,
    } = outline.prompt;
    let scope = SlotScope::new(plan);
    let mut out = LineWriter::new(&scope, style);
    out.put("model", model);
    out.put("output", output);
    out.setting("tool-choice", tool_choice);
    out.put("budget", budget.map(describe_limit));
    out.put("tokenizer", (!is_default(counter)).then(|| counter.name()));
    out.put("min-trust", floor.map(|floor| plan.level_name(floor)));
    out.put("separator", separator.as_deref().map(Json::from));
    out.lines.extend(contents(&outline.parts, style));
    out.lines
}

pub(super) fn source(plan: &Plan, source: &Source, style: RenderStyle<'_>) -> Vec<String> {
    let Source { ty, level, driver, args, when, each, version, policy, fingerprint: _, reads: _ } = source;
    let scope = SlotScope::of_source(plan, source);
    let mut out = LineWriter::new(&scope, style);
    out.put("type", [ty]);
    out.put("trust", [plan.level_name(*level)]);
    out.driver(driver);
    let args =
        args.iter().map(|arg| format!("{} = {}", arg.name, scope.expression(arg.value, style.notation())));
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
        like,
        abilities,
        secret_headers,
        timeout,
        tokenizer,
    } = model;
    let scope = SlotScope::new(plan);
    let mut out = LineWriter::new(&scope, RenderStyle::Plan(Notation::Exact));
    out.put("api", api.map(|api| api.name()));
    out.put("id", id);
    out.put("like", like);
    out.put("tokenizer", tokenizer.as_ref().map(|counter| counter.name()));
    for (ability, has) in abilities {
        out.put(if *has { "can" } else { "cannot" }, [serde_name(ability)]);
    }
    out.put("timeout", timeout.map(format_millis));
    out.put("max-output-tokens", max_output_tokens);
    out.put("base-url", base_url);
    out.put("key", key);
    let parameters = parameters.iter().map(|(name, value)| format!("{name} = {value}"));
    out.put("params", BTreeSet::from_iter(parameters));
    out.put("header", headers.iter().map(|(name, value)| format!("{name} {value}")));
    for (name, SecretHeader { before, secret, after }) in secret_headers {
        out.put("header", [format!("{name} {before}{{{{ {secret} }}}}{after}")]);
    }
    out.setting("stale-thinking", stale_thinking);
    out.setting("price", price);
    out.put("cache-minimum", cache_minimum);
    out.lines
}

/// The lines of a const or a default. A string is usually prose and keeps its lines; any other value is JSON.
pub(super) fn value(key: &str, value: &Json) -> Vec<String> {
    let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    titled(key, text.split('\n'))
}
