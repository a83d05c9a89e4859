//! The render: blocks in two messages, each a header, a sentence and a loop over records of three fields.

use std::convert::Infallible;
use std::fmt::Write;
use std::ops::Range;

use promptplan::Engine;
use serde_json::{Map, Value, json};

use super::prose::Prose;
use super::{Change, Messages, Workload};
use crate::measure::project;

const SENTENCE: &str = "These are the latest posts, with the newest last.";

#[derive(Clone, Copy)]
pub struct Feed {
    pub blocks: usize,
    pub records: usize,
    /// How many blocks, the last ones, have new values at each call.
    pub changed: usize,
    /// Whether each source is keyed by a tenant.
    pub has_argument: bool,
    pub logic: Logic,
}

/// What a block's template does besides looping and printing. None of it changes the text.
#[derive(Clone, Copy)]
pub enum Logic {
    None,
    Filter,
    /// A condition with operators, and a `set`, for each record.
    Conditions,
    /// A `set` before the loop.
    UnusedSet,
}

impl Feed {
    pub const ONE_CHANGED: Feed =
        Feed { blocks: 25, records: 8, changed: 1, has_argument: false, logic: Logic::None };
    pub const ALL_NEW: Feed = Feed { changed: 25, ..Feed::ONE_CHANGED };

    fn layout(&self) -> [(&'static str, Range<usize>); 2] {
        [("system", 0..self.blocks / 2), ("user", self.blocks / 2..self.blocks)]
    }

    fn steady(&self) -> usize {
        self.blocks - self.changed
    }

    /// What a peer writes its templates from.
    pub fn setup(&self) -> Value {
        let block = |n| json!({"header": format!("FEED {n}"), "sentence": SENTENCE, "input": input(n)});
        let message = |(role, blocks): (_, Range<_>)| json!({"role": role, "blocks": blocks.map(block).collect::<Value>()});
        json!({"messages": self.layout().map(message)})
    }

    /// Each message's role and Jinja template.
    pub fn templates(&self) -> [(&'static str, String); 2] {
        self.layout().map(|(role, blocks)| {
            (role, blocks.map(|n| format!("[FEED {n}]\n{}", self.body(n))).collect::<Vec<_>>().join("\n"))
        })
    }

    fn body(&self, block: usize) -> String {
        let line = match self.logic {
            Logic::None | Logic::UnusedSet => "- @{{ p.author }} on {{ p.topic }}: {{ p.text }}",
            Logic::Filter => "- @{{ p.author }} on {{ p.topic }}: {{ p.text | trim }}",
            Logic::Conditions => {
                "{% if loop.index * 2 > 1 and p.author != '' %}- @{{ p.author }}{% endif %} on \
                 {% set topic = p.topic %}{{ topic }}: {{ p.text }}"
            }
        };
        let before = if matches!(self.logic, Logic::UnusedSet) { "{% set unused = 1 %}" } else { "" };
        format!("{SENTENCE}\n{before}{{% for p in {} %}}{line}\n{{% endfor %}}", input(block))
    }

    fn values(&self, blocks: Range<usize>) -> Map<String, Value> {
        let mut prose = Prose::fresh();
        let mut post = |_| json!({"author": prose.handle(), "topic": prose.word(), "text": prose.text(66)});
        blocks.map(|n| (input(n), (0..self.records).map(&mut post).collect())).collect()
    }

    /// New values for the blocks that change.
    pub fn news(&self) -> Map<String, Value> {
        self.values(self.steady()..self.blocks)
    }

    /// The part of `data` that changes.
    pub fn changing(&self, data: &Value) -> Value {
        let tenant = self.has_argument.then(|| ("tenant".to_owned(), json!("t-1042")));
        (self.steady()..self.blocks).map(|n| (input(n), data[input(n)].clone())).chain(tenant).collect()
    }

    /// An engine whose other blocks read cached sources, which have their values in `data`.
    pub fn engine_with_sources(&self, data: &Value) -> Engine {
        let folder = project(&self.declare(self.steady()));
        let builder = (0..self.steady()).fold(Engine::builder(folder.path()), |builder, n| {
            let posts = data[input(n)].clone();
            builder.source(&input(n), move |_: Value| std::future::ready(Ok::<_, Infallible>(posts.clone())))
        });
        let engine = builder.load().unwrap();
        engine.assemble_blocking("p", self.changing(data)).unwrap();
        let sources = engine.assemble_blocking("p", self.changing(data)).unwrap().sources;
        assert_eq!(sources.iter().filter(|source| source.status.name() == "cached").count(), self.steady());
        engine
    }

    /// Every value is typed and untrusted, so it is checked and goes through the guard.
    fn declare(&self, sources: usize) -> String {
        let mut kdl = "type Post { author string; topic string; text string }\n".to_owned();
        let mut settings = r#" ttl="1h""#.to_owned();
        if self.has_argument {
            kdl += "input tenant string trust=operator\n";
            settings += " { args tenant }";
        }
        for n in 0..self.blocks {
            let (node, settings) = if n < sources { ("source", settings.as_str()) } else { ("input", "") };
            writeln!(kdl, "{node} {} list<Post> trust=untrusted{settings}", input(n)).unwrap();
            writeln!(kdl, r#"block feed{n} header="FEED {n}" text={:?}"#, self.body(n)).unwrap();
        }
        let messages = self.layout().map(|(role, blocks)| {
            format!("{role} {{ use{} }}", blocks.map(|n| format!(" feed{n}")).collect::<String>())
        });
        format!("{kdl}prompt p {{ {} }}", messages.join("; "))
    }
}

impl Workload for Feed {
    fn kdl(&self) -> String {
        self.declare(0)
    }

    fn start(&self) -> Change {
        Change::Inputs { set: self.values(0..self.blocks) }
    }

    fn change(&self, _: usize) -> Change {
        Change::Inputs { set: self.news() }
    }

    fn by_hand(&self, data: &Value) -> Messages {
        let message = |(role, blocks): (&str, Range<usize>)| {
            let mut text = String::new();
            for n in blocks {
                writeln!(text, "[FEED {n}]\n{SENTENCE}").unwrap();
                for post in data[input(n)].as_array().unwrap() {
                    let field = |name| post[name].as_str().unwrap();
                    text.extend(["- @", field("author"), " on ", field("topic"), ": ", field("text"), "\n"]);
                }
                text.push('\n');
            }
            (role.to_owned(), text)
        };
        self.layout().map(message).into()
    }
}

fn input(block: usize) -> String {
    format!("posts{block}")
}
