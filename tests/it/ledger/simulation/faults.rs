//! Faults, each put into one of several tenants' conversations that take turns at random.

use fastrand::Rng;
use promptplan::ConversationState;
use promptplan::ledger::{Cause, Entry};
use serde_json::json;

use super::cache::Cache;
use super::world::{Chat, World, prose};

const PROJECT: &str = r#"
    model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=1024 { cannot tool-changes }
    type Step { label string }
    input h messages trust=user
    input account string trust=operator
    input facts string trust=operator
    input steps list<Step> trust=operator
    input notice string? trust=operator
    input can_post bool default=#false
    input is_timed bool default=#false
    source memory string trust=operator { value "facts" }
    tool read description="Read an address." { param address string }
    tool post description="Publish a post." when="can_post" { param text string }
    block persona text="You are careful. PERSONA"
    block profile tag=profile text="{{ account }}: {{ memory }}"
    block step text="- {{ step.label }}" { param step Step }
    group plan tag=plan { each item in="steps"; use step step="item" }
    block notice when="notice" text="{{ notice }}"
    block clock when="is_timed" text="{{ now }}" { allow volatile-prefix reason="it is a fault" }
    group standing { use persona; cache "1h"; use clock; use profile; use notice; use plan; cache "1h" }
    prompt p model=m { budget bytes=40000; tools read post; system { use standing }; history h priority=1; cache "5m" }
    prompt short model=m { system text="Be brief."; cache "5m"; history h }
    prompt unmarked model=m { system { use persona }; history h }
"#;

pub struct Fault {
    pub name: &'static str,
    /// The cause, the block or tool, and the values.
    pub expected: &'static str,
    is_append_only: bool,
    cause: fn(&mut World, &mut Chat),
}

const fn fault(name: &'static str, expected: &'static str, cause: fn(&mut World, &mut Chat)) -> Fault {
    Fault { name, expected, is_append_only: false, cause }
}

const fn with_state(fault: Fault) -> Fault {
    Fault { is_append_only: true, ..fault }
}

pub const FAULTS: [Fault; 20] = [
    fault("a source's value changes", "block profile memory", |world, chat| {
        chat.data["facts"] = prose(&mut world.rng, 200).into();
    }),
    fault("a block appears", "block notice notice", |_, chat| chat.data["notice"] = "Closed today.".into()),
    fault("a block goes", "block notice notice", |world, chat| {
        chat.data["notice"] = "Closed today.".into();
        turn(world, chat);
        chat.data["notice"] = json!(null);
    }),
    fault("an item of a list changes", "block step steps", |_, chat| {
        chat.data["steps"][1]["label"] = "done".into()
    }),
    fault("a clock comes before a mark", "block clock now", |world, chat| {
        chat.data["is_timed"] = true.into();
        turn(world, chat);
    }),
    fault("a tool is offered", "tools post can_post", |_, chat| chat.data["can_post"] = true.into()),
    fault("a block is edited", "reload persona", |world, _| world.edit("You are careful.", "You are bold.")),
    fault("a tool is edited", "reload read", |world, _| world.edit("Read an address.", "Read a page.")),
    fault("the model changes", "model", |world, _| world.edit("sonnet-5-5", "opus-5-5")),
    fault("ten minutes pass", "expired", |world, _| world.wait(600)),
    fault("a message is edited", "history-edited", edit_a_message),
    fault("the oldest turn is dropped", "history-trimmed", |_, chat| drop(chat.history().drain(..2))),
    fault("the prefix is short", "under-minimum", |_, chat| chat.prompt = "short"),
    fault("there is no mark", "no-mark", |_, chat| chat.prompt = "unmarked"),
    fault("many messages come at once", "look-back", |world, chat| {
        ["user", "assistant"].repeat(12).iter().for_each(|role| chat.say(role, prose(&mut world.rng, 5)));
    }),
    fault("the provider forgets", "unknown", |world, _| world.cache = Cache::default()),
    with_state(fault("a tool is offered, append-only", "tools post can_post", |world, chat| {
        chat.data["facts"] = prose(&mut world.rng, 200).into();
        chat.data["can_post"] = true.into();
    })),
    with_state(fault("a message is edited, append-only", "history-edited", |world, chat| {
        chat.data["facts"] = prose(&mut world.rng, 200).into();
        edit_a_message(world, chat);
    })),
    with_state(fault("the budget is reached, append-only", "budget", |world, chat| {
        while chat.data["h"].to_string().len() < 12_000 {
            turn(world, chat);
        }
        chat.data["facts"] = prose(&mut world.rng, 4_000).into();
    })),
    with_state(fault("two hours pass, append-only", "expired", |world, _| world.wait(7_200))),
];

fn edit_a_message(world: &mut World, chat: &mut Chat) {
    // Not the last, which has not been sent yet.
    let index = world.rng.usize(..chat.history().len() - 1);
    chat.history()[index]["content"] = prose(&mut world.rng, 30).into();
}

/// Tenants often say the same. They open alike only where a state can tell them apart.
fn turn(world: &mut World, chat: &mut Chat) -> Entry {
    let said = match chat.history().is_empty() {
        true if chat.state.is_some() => "Hello.".to_owned(),
        false if world.rng.bool() => "Go on.".to_owned(),
        _ => prose(&mut world.rng, 30),
    };
    chat.say("user", said);
    let pause = world.rng.u64(1..8);
    world.wait(pause);
    let entry = world.send(&world.engine.run(), chat, 50);
    chat.say("assistant", prose(&mut world.rng, 80));
    entry
}

/// As [`Fault::expected`] writes it.
fn diagnosis(entry: &Entry) -> String {
    let Some(miss) = &entry.miss else { return "no miss".to_owned() };
    let names = miss.block.iter().chain(&miss.tool).chain(&miss.values).map(String::as_str);
    [miss.cause.name()].into_iter().chain(names).collect::<Vec<_>>().join(" ")
}

pub struct Outcome {
    pub named: String,
    /// The sound requests before the fault, and what the ledger wrongly said of any.
    pub sound: usize,
    pub false_alarms: Vec<String>,
}

impl Fault {
    pub fn run(&self, seed: u64) -> Outcome {
        let mut world = World::new(seed, &PROJECT.replace("PERSONA", &prose(&mut Rng::with_seed(seed), 700)));
        // Each tenant has two conversations.
        let mut chats = Vec::new();
        for tenant in 0..world.rng.usize(2..4) {
            let steps = ["read", "think", "write"].map(|label| json!({"label": label}));
            let data = json!({"h": [], "account": format!("t{tenant}"), "facts": prose(&mut world.rng, 200), "steps": steps});
            let chat =
                Chat { prompt: "p", data, state: self.is_append_only.then(ConversationState::default) };
            chats.extend([chat.clone(), chat]);
        }
        let mut order = Vec::from_iter(0..chats.len()).repeat(world.rng.usize(3..6));
        world.rng.shuffle(&mut order);
        let mut false_alarms = Vec::new();
        for index in &order {
            let (is_opening, entry) =
                (chats[*index].history().is_empty(), turn(&mut world, &mut chats[*index]));
            let wrong = entry.miss.filter(|miss| !is_opening || miss.cause != Cause::First);
            false_alarms.extend(wrong.map(|miss| miss.message));
        }
        let chat = &mut chats[world.rng.usize(..order.iter().max().unwrap() + 1)];
        (self.cause)(&mut world, chat);
        Outcome { named: diagnosis(&turn(&mut world, chat)), sound: order.len(), false_alarms }
    }
}
