//! A prompt of 25 blocks beside the peers: with one block changed, and with all data new.

use minijinja::Environment;
use minijinja::value::{Serde, Value};

use crate::measure::{at_most, heading};
use crate::peer::Peer;
use crate::race::{Entrant, ours, race, timed};
use crate::workload::{Feed, Logic, Messages, US, is_installed};

const ROUNDS: usize = 31;
const PEERS: [&str; 6] = ["dotprompt", "jinja2", "prompt-tsx", "prompt-poet", "langchain-core", "baml-py"];
const MINIJINJA: &str = "minijinja";

pub fn run() {
    if is_installed() {
        one_changed(&Feed::ONE_CHANGED);
        all_new("all data new", &Feed::ALL_NEW, &PEERS);
        all_new(
            "all data new and a filter in each loop",
            &Feed { logic: Logic::Filter, ..Feed::ALL_NEW },
            &[],
        );
        all_new(
            "all data new and conditions in each loop",
            &Feed { logic: Logic::Conditions, ..Feed::ALL_NEW },
            &[],
        );
        unused_set();
    }
}

fn unused_set() {
    const WITH_SET: &str = "promptplan, with a `set` before each loop";
    let with_set = Feed { logic: Logic::UnusedSet, ..Feed::ALL_NEW };
    let results = race(ROUNDS, vec![Entrant::warm(US, &Feed::ALL_NEW), Entrant::warm(WITH_SET, &with_set)]);
    heading("render, all data new; ratio to the same with no `set`");
    results.print(US);
    at_most("a loop with a `set` before it, against one without", results.ratio(WITH_SET, US), 1.1);
}

/// No peer reuses anything, so the others' times would be those of the next race.
fn one_changed(feed: &Feed) {
    const CACHED: &str = "promptplan, 24 cached sources";
    let entrants = vec![
        with_sources(CACHED, feed),
        with_sources(
            "promptplan, the same with conditions in each loop",
            &Feed { logic: Logic::Conditions, ..Feed::ONE_CHANGED },
        ),
        with_sources(
            "promptplan, the same with an argument in each key",
            &Feed { has_argument: true, ..Feed::ONE_CHANGED },
        ),
        Entrant::warm("promptplan, 25 inputs", feed),
        Entrant::by_hand(feed),
        peer(feed, "dotprompt"),
    ];
    let results = race(ROUNDS, entrants);
    heading("render, one block changed; ratio to dotprompt");
    results.print("dotprompt");
    at_most("render with one block changed, against dotprompt", results.ratio(CACHED, "dotprompt"), 0.25);
}

fn all_new(case: &str, feed: &Feed, peers: &[&'static str]) {
    let mut entrants = vec![Entrant::warm(US, feed), Entrant::by_hand(feed)];
    entrants.extend(minijinja(feed));
    entrants.extend(peers.iter().map(|name| peer(feed, name)));

    let results = race(ROUNDS, entrants);
    heading(&format!("render, {case}; ratio to minijinja"));
    results.print(MINIJINJA);
    at_most(&format!("render with {case}, against minijinja"), results.ratio(US, MINIJINJA), 0.8);
}

fn peer<'a>(feed: &'a Feed, name: &'static str) -> Entrant<'a> {
    Entrant::peer(feed, Peer::start("render", name, &feed.setup()))
}

fn with_sources<'a>(name: &str, feed: &'a Feed) -> Entrant<'a> {
    let mut engine = None;
    Entrant::new(name, feed, move |data| {
        ours(engine.get_or_insert_with(|| feed.engine_with_sources(data)), &feed.changing(data))
    })
}

/// With its default settings, and so with no escaping and no fuel.
fn minijinja(feed: &Feed) -> [Entrant<'_>; 2] {
    let mut environment = Environment::new();
    for (role, source) in feed.templates() {
        environment.add_template_owned(role, source).unwrap();
    }
    let roles = feed.templates().map(|(role, _)| role);
    let render = move |context: &Value| -> Messages {
        let text = |role| environment.get_template(role).unwrap().render(context.clone()).unwrap();
        roles.map(|role| (role.to_owned(), text(role))).into()
    };
    let render_too = render.clone();
    [
        Entrant::new(MINIJINJA, feed, move |data| timed(|| render(&Serde(data).into()), Clone::clone)),
        Entrant::new("minijinja, values converted beforehand", feed, move |data| {
            let context = Serde(data).into();
            timed(|| render_too(&context), Clone::clone)
        }),
    ]
}
