//! A day in the life of the social agent, from 14:00. Its `http` sources read a server on loopback.

use promptplan::{Assembly, ConversationState, Engine, PrefixStatus, Run};
use serde_json::{Value, json};

use super::world::{World, copy_of, edit, fixture, pick};
use crate::sources::http::Server;
use crate::support::{Project, text};

const FUNCTIONS: &str = "operator_profile last_pause goals friend_count own_posts writes:collection
    pending_incidents acquainted ranked_strangers memory:handle episodes feeds library flows mentioned_flows
    conversations services";

// The sources, by when they are due.
const EACH_RUN: &str = "operator_profile last_pause pending_incidents atlas_cid docket_cid feeds";
const EACH_MINUTE: &str = "override stored_residue";
const EACH_FIVE_MINUTES: &str = "relays goals friend_count own_posts liked_authors acquainted library
    writes:app.bsky.feed.post writes:app.bsky.feed.like writes:app.bsky.feed.repost writes:app.bsky.graph.follow
    writes:example.tansy.goal writes:example.library.card writes:example.library.connection
    writes:example.blog.document";
const EACH_BATCH: &str =
    "ranked_strangers memory:alder.example memory:birch.example memory:cedar.example episodes recollection";
const EACH_CYCLE: &str = "flows mentioned_flows conversations";

struct Agent {
    project: Project,
    engine: Engine,
    world: World,
    inputs: Value,
}

/// The source that a request is for, and the path to its value in the response.
fn route(target: &str) -> (&'static str, &'static str) {
    let routes = [
        ("tansy.override", "override", "records/0/value"),
        ("tansy.residue", "stored_residue", "records/0/value/items"),
        ("tansy.atlas", "atlas_cid", "records/0/value/blob/ref/$link"),
        ("tansy.docket", "docket_cid", "records/0/value/blob/ref/$link"),
        ("cid=bafy-atlas", "atlas", "counts"),
        ("cid=bafy-docket", "docket", "candidates"),
        ("/api/relays", "relays", "names"),
        ("/api/discovery-pool", "liked_authors", "authors"),
    ];
    routes
        .into_iter()
        .find(|(part, ..)| target.contains(part))
        .map(|(_, source, path)| (source, path))
        .unwrap()
}

fn network(world: World) -> Server {
    Server::start(move |request| {
        let (source, path) = route(&request.line);
        let wrap = |inner: Value, step: &str| if step == "0" { json!([inner]) } else { json!({step: inner}) };
        match world.fetch(source, None, request.line.as_str().into()) {
            Ok(Value::Null) => ("200 OK".to_owned(), json!({"records": []}).to_string()),
            Ok(value) => ("200 OK".to_owned(), path.rsplit('/').fold(value, wrap).to_string()),
            Err(_) => ("503 Unavailable".to_owned(), String::new()),
        }
    })
}

impl Agent {
    fn start() -> Agent {
        let (project, busy) = (copy_of("social-agent"), fixture("social-agent", "busy"));
        let (mut inputs, world) = (pick(&busy, "me owner batch newcomers region"), World::holding(busy));
        world.change("memory", |memory| memory["cedar.example"] = memory["birch.example"].clone());
        let url = network(world.clone()).url;
        (inputs["me"]["pds"], inputs["owner"]["pds"]) = (json!(url), json!(url));
        (inputs["hub"], inputs["relay_monitor"]) = (json!(url), json!(url));

        let asked = world.clone();
        let small_model = move |request: Assembly| {
            let source = if request.output.is_some() { "inventory" } else { "recollection" };
            let answer = asked.fetch(source, None, text(&request).into());
            std::future::ready(answer.map(|value| value.as_str().map_or(value.to_string(), str::to_owned)))
        };
        let builder = world.serve(Engine::builder(project.path()), FUNCTIONS).model("small", small_model);
        Agent { engine: builder.load().unwrap(), project, world, inputs }
    }

    /// The first request of a new run.
    fn run(&self, prompt: &str) -> Assembly {
        self.engine.assemble_blocking(prompt, &self.inputs).unwrap()
    }

    /// The same, where nothing may have failed.
    #[track_caller]
    fn read(&self, prompt: &str) -> String {
        let assembly = self.run(prompt);
        assert_eq!(assembly.warnings, [""; 0]);
        text(&assembly)
    }

    fn write(&self, source: &str, event: &str, change: impl FnOnce(&mut Value)) {
        self.world.change(source, change);
        self.engine.invalidate_blocking(event, json!({"did": self.inputs["me"]["did"]})).unwrap();
    }

    fn step(&self, run: &Run, calls: usize, state: &ConversationState) -> Assembly {
        let call = |id| {
            let call = json!({"type": "call", "id": id, "name": "check_relays", "arguments": {}});
            let result = json!({"type": "result", "id": id, "content": "All is well."});
            [json!({"role": "assistant", "content": [call]}), json!({"role": "tool", "content": [result]})]
        };
        let mut inputs = self.inputs.clone();
        inputs["steps"] = (0..calls).map(|number| format!("call-{number}")).flat_map(call).collect();
        run.assemble_next_blocking("notifications", inputs, state).unwrap()
    }
}

#[test]
fn a_day_fetches_each_source_when_it_is_due() {
    let agent = Agent::start();
    waking(&agent);
    writing(&agent);
    an_outage(&agent);
    a_reload(&agent);
    the_next_morning(&agent);
}

fn waking(agent: &Agent) {
    let world = &agent.world;
    let first = agent.run("cycle");
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, EACH_FIVE_MINUTES, EACH_CYCLE, "inventory atlas docket"]);
    assert_eq!(first.receipts["incident"], ["incident-1"]);

    world.at(0, 0, 30);
    assert!(agent.read("notifications").contains("[PAST EXCHANGES WITH @alder.example]"));
    assert_eq!(world.args("ranked_strangers")["pool"].as_array().unwrap().len(), 4, "one of five is known");
    assert!(world.args("recollection").as_str().unwrap().contains("rkey=make-friends"));
    world.assert_fetched(&[EACH_RUN, EACH_BATCH]);

    // Even the same batch is ranked and looked up anew.
    world.at(0, 0, 59);
    agent.read("notifications");
    world.assert_fetched(&[EACH_RUN, EACH_BATCH]);

    world.at(0, 1, 0);
    world.change("override", |record| *record = Value::Null);
    assert!(!agent.read("wake").contains("safe mode"));
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE]);
}

fn writing(agent: &Agent) {
    let world = &agent.world;
    world.at(0, 1, 10);
    agent.write("goals", "goal-changed", |goals| goals[1]["advanced_at"] = json!("2026-07-25T14:01:10Z"));
    assert!(!agent.read("wake").contains("stalled:"));
    world.assert_fetched(&[EACH_RUN, "goals friend_count"]);

    let writes = &EACH_FIVE_MINUTES[EACH_FIVE_MINUTES.find("writes:").unwrap()..];
    // A reply changes no top-level post, but the inventory rests on what was invalidated.
    agent.write("own_posts", "posted", |_| {});
    agent.read("wake");
    world.assert_fetched(&[EACH_RUN, "own_posts inventory", writes]);

    let post =
        json!({"uri": "at://did:web:tansy.example/app.bsky.feed.post/3p1", "text": "The backup has failed."});
    agent.write("own_posts", "posted", |posts| posts.as_array_mut().unwrap().insert(0, post));
    world.change("pending_incidents", |incidents| *incidents = json!([]));
    assert!(!agent.read("wake").contains("[WORKFLOW INCIDENTS]"));
    assert!(world.args("inventory").as_str().unwrap().contains("The backup has failed."));
    world.assert_fetched(&[EACH_RUN, "own_posts inventory", writes]);

    agent.write("stored_residue", "residue-written", |items| items[0]["text"] = json!("The disk is full."));
    assert!(agent.read("wake").contains("- The disk is full. (held 2d"));
    world.assert_fetched(&[EACH_RUN, "stored_residue"]);

    // What was fetched after a write is not due yet.
    world.at(0, 5, 0);
    agent.read("wake");
    let others = EACH_FIVE_MINUTES.replace("goals friend_count own_posts", "").replace(writes, "");
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, &others]);
}

fn an_outage(agent: &Agent) {
    let world = &agent.world;
    world.at(1, 1, 9);
    world.change("override", |record| *record = json!({"active": true, "message": "Hold on."}));
    agent.read("wake");
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, EACH_FIVE_MINUTES]);

    world.at(1, 10, 0);
    world.take_down(
        "override relays atlas_cid library inventory memory:alder.example writes:app.bsky.feed.like",
    );
    let limping = text(&agent.run("notifications"));
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, EACH_FIVE_MINUTES, EACH_BATCH, "inventory"]);
    for kept in
        ["Hold on.", "[KNOWN RELAYS]", "[ATLAS]", "[SELF-AWARENESS]", "card: How wind", "- @alder.example]"]
    {
        assert!(limping.contains(kept), "{kept}");
    }
    for lost in ["[LIBRARY]", "ago, like", "[PAST EXCHANGES"] {
        assert!(!limping.contains(lost), "{lost}");
    }

    // Each is tried again at once, but for the model, which is left alone for five minutes.
    world.at(1, 10, 30);
    world.take_down("");
    agent.run("wake");
    world.assert_fetched(&[EACH_RUN, "override relays library writes:app.bsky.feed.like"]);

    world.at(1, 16, 0);
    agent.read("wake");
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, EACH_FIVE_MINUTES, "inventory"]);
}

fn a_reload(agent: &Agent) {
    let Agent { project, engine, world, .. } = agent;
    edit(project, "base.kdl", "Do not add your voice", "Stay out of it");
    edit(project, "context/self-awareness.kdl", "as a clerk would", "as an archivist would");
    engine.reload().unwrap();
    assert!(agent.read("wake").contains("- pile-on: Stay out of it"));
    world.assert_fetched(&[EACH_RUN, "inventory"]);
    let verdict = engine.assemble_blocking("judge", json!({"draft": {"text": "Hello."}, "invited": false}));
    assert!(text(&verdict.unwrap()).contains("- pile-on: Stay out of it"));

    edit(project, "context/goals.kdl", "goal.title", "goal.titel");
    assert!(engine.reload().unwrap_err().to_string().contains("`titel`"));
    assert!(agent.read("wake").contains("Make a few friends"));
    world.assert_fetched(&[EACH_RUN]);
}

fn the_next_morning(agent: &Agent) {
    let world = &agent.world;
    world.at(18, 59, 59);
    world.change("atlas_cid", |cid| *cid = json!("bafy-atlas-2"));
    world.change("atlas", |atlas| atlas["points"] = json!(430));
    let reflection = agent.read("reflection");
    assert!(reflection.contains("430 points") && reflection.contains("[OPERATIONAL HISTORY]"));
    assert!(world.args("atlas").as_str().unwrap().ends_with("cid=bafy-atlas-2"));
    world.assert_fetched(&[
        EACH_RUN,
        EACH_MINUTE,
        EACH_FIVE_MINUTES,
        "inventory atlas conversations services",
    ]);

    world.at(19, 0, 0);
    assert!(!agent.read("cycle").contains("[OPERATIONAL HISTORY]"));
    world.assert_fetched(&[EACH_RUN, EACH_CYCLE]);
}

#[test]
fn each_step_of_a_run_extends_the_last_and_fetches_nothing() {
    let agent = Agent::start();
    let (world, run) = (&agent.world, agent.engine.run());
    let first = agent.step(&run, 0, &ConversationState::default());
    world.assert_fetched(&[EACH_RUN, EACH_MINUTE, EACH_FIVE_MINUTES, EACH_BATCH, "inventory atlas docket"]);

    world.at(0, 6, 0);
    agent.write("goals", "goal-changed", |goals| goals[0]["next_step"] = json!("Thank alder."));
    let second = agent.step(&run, 1, first.state.as_ref().unwrap());
    world.assert_fetched(&[]);
    assert_eq!(second.prefix.as_ref().unwrap().status, PrefixStatus::Extended);
    assert_eq!(second.messages.len(), first.messages.len() + 2);

    // Another run takes the work over, as after a restart. What has changed is appended, and the clocks wait.
    let third = agent.step(&agent.engine.run(), 2, second.state.as_ref().unwrap());
    assert_eq!(third.prefix.as_ref().unwrap().status, PrefixStatus::Extended);
    let added = text(&third).strip_prefix(&text(&second)).unwrap().to_owned();
    assert!(added.contains("next step: Thank alder.") && !added.contains("[NOW]"), "{added}");
    assert_eq!(third.request(promptplan::Api::Anthropic).unwrap().warnings, [""; 0]);
}

#[test]
fn an_incident_that_does_not_fit_gets_no_receipt() {
    let agent = Agent::start();
    let (error, since) = ("x".repeat(500), "2026-07-25T13:00:00Z");
    let incident =
        |id| json!({"id": format!("i{id}"), "flow": format!("flow-{id}"), "error": error, "since": since});
    agent.world.change("pending_incidents", |incidents| *incidents = (0..20).map(incident).collect());
    let request = agent.run("wake");
    let shown = (0..20).filter(|id| text(&request).contains(&format!("- flow-{id},")));
    assert_eq!(request.receipts["incident"], shown.map(|id| format!("i{id}")).collect::<Vec<_>>());
    assert_eq!(request.receipts["incident"].len(), 8);
}

#[test]
fn a_run_hands_its_residue_to_the_pass_that_rewrites_it() {
    let agent = Agent::start();
    let rewrite = || {
        let held: Value = agent.engine.run().value_blocking("live_residue", &agent.inputs).unwrap();
        agent.engine.assemble_blocking("next_residue", json!({"held": held, "run_summary": "Quiet."}))
    };
    agent.world.take_down("stored_residue");
    assert!(rewrite().unwrap_err().to_string().contains("`held`"));
    agent.world.take_down("");
    assert!(
        text(&rewrite().unwrap()).contains("<held>\n- The cause of the nine-minute gap is unknown.\n</held>")
    );
}
