//! A day in the life of the workspace agent, from 14:00.

use promptplan::{Api, Assembly, ConversationState, Engine, ErrorKind, PrefixStatus};
use serde_json::{Value, json};

use super::world::{World, copy_of, edit, fixture, pick};
use crate::support::{Project, text};

const GUIDE: &str = "embedded:doc://docs.example/agent/guide";

struct Server {
    project: Project,
    engine: Engine,
    world: World,
}

impl Server {
    fn start() -> Server {
        let (project, world) =
            (copy_of("workspace-agent"), World::holding(fixture("workspace-agent", "busy")));
        let builder =
            world.serve(Engine::builder(project.path()), "embedded:embed space authored:name expanded");
        Server { engine: builder.load().unwrap(), project, world }
    }

    fn session(&self, prompt: &'static str, inputs: Value) -> Session<'_> {
        Session {
            engine: &self.engine,
            prompt,
            inputs,
            history: Vec::new(),
            state: None,
            sent: String::new(),
        }
    }

    /// A turn of the librarian's, with these inputs over its own.
    fn turn(&self, inputs: Value) -> Result<Assembly, promptplan::Error> {
        let mut all = librarian();
        all.as_object_mut().unwrap().extend(inputs.as_object().unwrap().clone());
        self.engine.assemble_blocking("turn", all)
    }

    fn raise(&self, event: &str, args: Value) {
        self.engine.invalidate_blocking(event, args).unwrap();
    }
}

fn librarian() -> Value {
    pick(&fixture("workspace-agent", "busy"), "account agent run pieces runtimes enabled promoted")
}

/// A host's side of one session: it stores the history, the durable messages and the state.
struct Session<'a> {
    engine: &'a Engine,
    prompt: &'static str,
    inputs: Value,
    history: Vec<Value>,
    state: Option<ConversationState>,
    sent: String,
}

impl Session<'_> {
    fn add(&mut self, role: &str, content: impl Into<Value>) -> &mut Self {
        self.history.push(json!({"role": role, "content": content.into()}));
        self
    }

    fn request(&mut self) -> Assembly {
        self.inputs["conversation"] = self.history.clone().into();
        let state = self.state.take().unwrap_or_default();
        let assembly = self.engine.run().assemble_next_blocking(self.prompt, &self.inputs, &state).unwrap();
        assembly.request(Api::Anthropic).unwrap();
        self.history.extend(assembly.durable.iter().map(|message| json!(message)));
        (self.state, self.sent) = (assembly.state.clone(), text(&assembly));
        assembly
    }

    /// The text that the next request adds to the last one, which it must extend.
    #[track_caller]
    fn added(&mut self) -> String {
        let before = self.sent.clone();
        let prefix = self.request().prefix.unwrap();
        assert_eq!(prefix.status, PrefixStatus::Extended, "{prefix:?}");
        self.sent.strip_prefix(&before).unwrap().trim_start_matches("\n---\n").to_owned()
    }
}

#[test]
fn a_day_fetches_each_source_when_it_is_due() {
    let server = Server::start();
    keys(&server);
    writes(&server);
    an_outage(&server);
    a_reload(&server);
}

fn keys(server: &Server) {
    let world = &server.world;
    server.turn(json!({})).unwrap();
    let callable = ["count_words", "execute", "web_search"];
    assert_eq!(world.args("space"), json!({"account": "acct-1", "agent": "librarian", "callable": callable}));
    world.assert_fetched(&[GUIDE, "space authored:count_words"]);

    // The order of the callable tools is not in the key, but the set, the agent and the account are.
    world.at(0, 4, 59);
    server.turn(json!({"enabled": ["count_words", "web_search", "execute"]})).unwrap();
    world.assert_fetched(&[]);
    server.turn(json!({"runtimes": []})).unwrap();
    assert_eq!(world.args("space")["callable"], json!(["count_words", "web_search"]));
    world.assert_fetched(&["space"]);
    server.turn(json!({"agent": "archivist"})).unwrap();
    world.assert_fetched(&["space authored:count_words"]);
    server.turn(json!({"account": "acct-2"})).unwrap();
    world.assert_fetched(&[GUIDE, "space authored:count_words"]);

    // Neither a child with a persona of its own nor a title needs any of it.
    let child = json!({"account": "acct-3", "agent": "worker", "brief": "Count.", "persona": "You count."});
    server.engine.assemble_blocking("child", child).unwrap();
    server.engine.assemble_blocking("title", ()).unwrap();
    world.assert_fetched(&[]);

    world.at(3, 0, 0);
    server.turn(json!({})).unwrap();
    world.assert_fetched(&[GUIDE]);
}

fn writes(server: &Server) {
    let world = &server.world;
    let librarian = json!({"account": "acct-1", "agent": "librarian"});
    world.change("space", |space| space["memory"] = json!(["frost.md"]));
    server.raise("memory-written", librarian.clone());
    assert!(text(&server.turn(json!({})).unwrap()).contains("Memory: frost.md"));
    world.assert_fetched(&["space"]);
    server.turn(json!({"agent": "archivist"})).unwrap();
    world.assert_fetched(&[]);

    world.change("authored", |tools| tools["count_words"]["description"] = json!("Count all words."));
    server.raise("tool-written", librarian);
    let tools = server.turn(json!({})).unwrap().tools;
    assert_eq!(tools.last().unwrap().description.as_deref(), Some("Count all words."));
    world.assert_fetched(&["space authored:count_words"]);

    server.raise("document-published", json!({"address": "doc://docs.example/other"}));
    server.turn(json!({})).unwrap();
    world.assert_fetched(&[]);
    server.raise("document-published", json!({"address": "doc://docs.example/agent/guide"}));
    server.turn(json!({})).unwrap();
    world.assert_fetched(&[GUIDE]);
}

fn an_outage(server: &Server) {
    let world = &server.world;
    world.at(8, 0, 0);
    world.take_down(&format!("{GUIDE} space"));
    let limping = server.turn(json!({})).unwrap();
    assert!(text(&limping).contains("# Agent guide") && limping.warnings.len() == 1);
    world.assert_fetched(&[GUIDE]);

    // An index from before a write is never served.
    world.take_down("space");
    server.turn(json!({})).unwrap();
    world.assert_fetched(&[GUIDE]);
    server.raise("trigger-written", json!({"account": "acct-1"}));
    assert_eq!(server.turn(json!({})).unwrap_err().kind(), ErrorKind::Source);
    world.assert_fetched(&["space"]);

    world.take_down("");
    server.turn(json!({})).unwrap();
    world.assert_fetched(&["space"]);
}

fn a_reload(server: &Server) {
    let Server { project, engine, world } = server;
    edit(
        project,
        "system/space.kdl",
        "Active triggers: {{ space.triggers | join",
        "Armed: {{ space.triggers | join",
    );
    engine.reload().unwrap();
    assert!(text(&server.turn(json!({})).unwrap()).contains("Armed: answer-comments"));
    world.assert_fetched(&[]);

    edit(project, "system/memory.md", "tool('write')", "tool('save')");
    assert!(engine.reload().unwrap_err().to_string().contains("`save`"));
    world.at(23, 0, 0);
    assert!(text(&server.turn(json!({})).unwrap()).contains("Armed: answer-comments"));
    world.assert_fetched(&[GUIDE]);
}

#[test]
fn the_guide_is_read_from_this_servers_knowledge_base_under_either_address() {
    let server = Server::start();
    for embed in ["doc://docs.example/agent/guide", "doc://old-docs.example/skill"] {
        server.turn(json!({"knowledge_base": "kb.example", "pieces": [{"embed": embed}]})).unwrap();
        assert_eq!(
            server.world.args(&format!("embedded:{embed}"))["address"],
            "doc://kb.example/agent/guide"
        );
    }
}

#[test]
fn a_session_only_ever_appends() {
    let server = Server::start();
    let mut session = server.session("turn", librarian());
    session.add("user", "Make a calendar.").request();
    assert_eq!(
        session.add("assistant", "For which year?").add("user", "Next.").added(),
        "For which year?\n---\nNext."
    );

    server.world.at(0, 14, 59);
    let step =
        |status| json!({"run": "run-7", "steps": [{"id": "s1", "label": "Publish", "status": status}]});
    session.inputs["plan"] = step("running");
    let added = session.add("assistant", "Starting.").add("user", "Good.").added();
    assert!(added.contains("- s1 (running): Publish") && !added.contains("It is 14:"), "{added}");

    server.world.at(0, 15, 0);
    server.world.change("space", |space| space["memory"] = json!(["calendar.md"]));
    server.raise("memory-written", json!({"agent": "librarian"}));
    let added = session.add("assistant", "Saved.").add("user", "Go on.").added();
    assert!(added.contains("It is 14:15 UTC") && added.contains("Memory: calendar.md"), "{added}");
    assert!(!added.contains("<plan_state>"), "{added}");

    session.inputs["children_finished"] = json!(true);
    for _ in 0..2 {
        let added = session.add("assistant", "I will wait for the child.").added();
        assert_eq!(added.matches("<background_work_update>").count(), 1, "{added}");
    }

    session.inputs["obligations"] = json!([{"kind": "plan_step", "detail": "s1"}]);
    assert_eq!(session.add("assistant", "That is all.").added().matches("<continuation>").count(), 1);
    (session.inputs["obligations"], session.inputs["plan"]) = (json!([]), step("done"));
    edit(&server.project, "system/memory.md", "Look there before", "Look there first, before");
    server.engine.reload().unwrap();
    let added = session.add("assistant", "Published.").add("user", "Thanks.").added();
    assert!(added.contains("- s1 (done): Publish") && added.contains("Look there first"), "{added}");
    assert!(!added.contains("continuation"), "{added}");
}

#[test]
fn the_opening_message_of_a_trigger_or_a_child_is_sent_once() {
    let server = Server::start();
    let trigger = pick(&fixture("workspace-agent", "trigger"), "account agent trigger firing activity");
    let child = pick(&fixture("workspace-agent", "child"), "account agent brief persona result_schema");
    for (prompt, inputs) in [("triggered", trigger), ("child", child)] {
        let mut session = server.session(prompt, inputs);
        let opening = session.request().messages[1].text();
        assert_eq!(session.add("assistant", "Done.").add("user", "Sure?").added(), "Done.\n---\nSure?");

        // The stored history is enough to replay it, should the state be lost.
        session.state = None;
        assert_eq!(session.request().messages[1].text(), opening);
    }
}
