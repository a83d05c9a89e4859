//! The routes behind the inspector. `.ci/inspector` drives the page itself.

use serde_json::{Value, json};

use super::harness::{Answer, Server, Upstream, serve};
use crate::replay::{agent, json_lines, task, timed};
use crate::support::Project;

const PROJECT: &str = "/inspector/api/project";
const PREVIEW: &str = "/inspector/api/preview";

fn ask(server: &Server, mut choice: Value) -> Answer {
    for (key, value) in [("prompt", "p"), ("fixture", "sample"), ("clock", "2026-07-25T14:00:00Z")] {
        choice.as_object_mut().unwrap().entry(key).or_insert(value.into());
    }
    server.post(PREVIEW, choice)
}

#[track_caller]
fn preview(server: &Server, choice: Value) -> Value {
    let answer = ask(server, choice);
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.json()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn stretches(section: &Value) -> impl Iterator<Item = &Value> {
    items(&section["passages"]).iter().flat_map(|passage| items(&passage["stretches"]))
}

fn text(section: &Value) -> String {
    stretches(section).map(|stretch| stretch["text"].as_str().unwrap()).collect()
}

#[test]
fn the_page_needs_no_token_and_its_data_does() {
    let project = Project::new("prompt p { user text=hi }");
    let server = Server::start(serve(&project, &[]).env("PROMPTPLAN_TOKEN", "secret"), project);
    assert_eq!(server.get("/").headers["location"], "inspector/");
    let page = server.get("/inspector/");
    assert!(page.body.contains("main.js"));
    assert!(page.headers["content-security-policy"].starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(server.get("/inspector/main.js").headers["content-type"], "text/javascript; charset=utf-8");
    assert_eq!(
        server.get("/inspector/main.kdl").error(),
        "404 not-found: the inspector has no file `main.kdl`"
    );
    assert_eq!(server.call("GET /inspector/", &["Host: other.example"], "").status, 403);
    for route in [
        "GET /inspector/api/project",
        "POST /inspector/api/data",
        "POST /inspector/api/preview",
        "POST /inspector/api/body",
    ] {
        assert_eq!(server.call(route, &[], "").status, 401, "{route}");
    }
    assert_eq!(server.call("GET /inspector/api/project", &["Authorization: Bearer secret"], "").status, 200);
}

#[test]
fn it_can_be_switched_off() {
    let server = Server::new("prompt p { user text=hi }", &["--no-inspector"]);
    assert_eq!(["/", "/inspector/", PROJECT].map(|path| server.get(path).status), [404; 3]);
}

#[test]
fn each_stretch_has_its_block_trust_and_line() {
    let kdl = "input post string\nblock doc tag=doc template=\"doc.j2\"\nprompt p { user { use doc } }";
    let project = Project::new(kdl).with("doc.j2", "One\ntwo\n{{ post }}");
    let server = Server::start(&mut serve(&project, &[]), project);
    let shown = preview(&server, json!({"data": r#"{"post": "a</doc>"}"#}));
    let line = |stretch: &Value| {
        let origin = &shown["origins"][stretch["origin"].as_u64().unwrap() as usize];
        assert_eq!(origin["owner"], json!({"kind": "block", "name": "doc"}));
        let place = stretch.get("place").unwrap_or(&origin["place"]);
        format!("{} {} {} {place}", stretch["text"], stretch["was"], origin["trust"])
    };
    let expected = [
        r#""<doc>\n" null "author" "main.kdl:2""#,
        r#""One\n" null "author" "doc.j2:1""#,
        r#""two\n" null "author" "doc.j2:2""#,
        r#""a" null "untrusted" "doc.j2:3""#,
        r#""&lt;" "<" "untrusted" "doc.j2:3""#,
        r#""/doc>" null "untrusted" "doc.j2:3""#,
        r#""\n</doc>" null "author" "main.kdl:2""#,
    ];
    assert_eq!(stretches(&shown["sections"][0]).map(line).collect::<Vec<_>>(), expected);
}

#[test]
fn a_stretch_is_private_by_its_value_or_its_tool() {
    let server = Server::new(
        r#"input notes string trust=user private=#true
        input conversation messages trust=user
        tool inbox effect=reads description="Read." { result trust=user private=#true }
        prompt p { tools inbox; system text="Notes: {{ notes }}"; history conversation }"#,
        &[],
    );
    let conversation = json!([
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": [{"type": "call", "id": "1", "name": "inbox", "arguments": {}}]},
        {"role": "tool", "content": [{"type": "result", "id": "1", "content": "Mail."}]},
    ]);
    let shown = preview(
        &server,
        json!({"data": json!({"notes": "Mine.", "conversation": conversation}).to_string()}),
    );
    let private = items(&shown["sections"]).iter().flat_map(stretches).filter_map(|stretch| {
        let origin = &shown["origins"][stretch["origin"].as_u64().unwrap() as usize];
        (origin["is_private"] == true).then(|| format!("{} {}", stretch["text"], origin["trust"]))
    });
    assert_eq!(private.collect::<Vec<_>>(), [r#""Mine." "user""#, r#""Mail." "user""#]);
}

#[test]
fn only_a_live_preview_runs_a_driver() {
    let upstream = Upstream::new();
    let server = Server::new(&(upstream.source("ttl=\"1h\"") + r#"prompt p { user text="{{ n }}" }"#), &[]);
    assert_eq!(text(&preview(&server, json!({}))["sections"][0]), "1");
    let refusal = "502 source: source `n` failed: the data does not give it, and a preview runs no driver";
    assert_eq!(ask(&server, json!({"data": "{}"})).error(), refusal);
    assert!(upstream.connections.try_recv().is_err());

    let answering = std::thread::spawn(move || upstream.fetch().answer(200, "7"));
    let [first, second] = [(); 2].map(|()| preview(&server, json!({"live": true})));
    answering.join().unwrap();
    assert_eq!(text(&second["sections"][0]), "7");
    let state = |shown: &Value| {
        let source = &shown["report"]["sources"][0];
        json!([source["status"], source["age_ms"].is_u64(), source["fetch_ms"].is_u64()])
    };
    assert_eq!(
        [state(&first), state(&second)],
        [json!(["fetched", true, true]), json!(["cached", true, false])]
    );
}

#[test]
fn fixtures_are_the_tests_and_the_files_of_one_folder() {
    let kdl = r#"input n int
        prompt p { user text="{{ n }} {{ today }}" }
        test "two" prompt=p now="2001-02-03T00:00:00Z" { set n 2; contains "2" }"#;
    let project =
        Project::new(kdl).with("fixtures/more/one.json", r#"{"n": 1}"#).with("private.json", r#"{"n": 9}"#);
    #[cfg(unix)]
    std::os::unix::fs::symlink("../private.json", project.join("fixtures/link.json")).unwrap();
    let server = Server::start(&mut serve(&project, &[]), project);
    let listed = server.get(PROJECT).json();
    let ids: Vec<_> = items(&listed["fixtures"]).iter().map(|fixture| &fixture["id"]).collect();
    assert_eq!(ids, ["test:two", "fixtures/more/one.json"]);
    let texts = ids.iter().map(|id| text(&preview(&server, json!({"fixture": id}))["sections"][0]));
    assert_eq!(texts.collect::<Vec<_>>(), ["2 2001-02-03", "1 2026-07-25"]);
    for other in ["private.json", "fixtures/../private.json", "fixtures/link.json"] {
        assert_eq!(
            ask(&server, json!({"fixture": other})).error(),
            format!("404 not-found: unknown fixture `{other}`")
        );
    }
    assert_eq!(server.get(PROJECT).json()["revision"], listed["revision"]);
    server.project.write("fixtures/more/one.json", r#"{"n": 11}"#);
    assert_ne!(server.get(PROJECT).json()["revision"], listed["revision"]);
}

#[test]
fn it_follows_the_files_where_the_server_does_not() {
    let server = Server::new(r#"prompt p { user text="one two three" }"#, &["--no-watch"]);
    let first = preview(&server, json!({}));
    server.project.write("main.kdl", r#"prompt p { user text="{{ nope }}" }"#);
    assert!(server.get(PROJECT).json()["errors"][0].as_str().unwrap().contains("main.kdl:1:"));
    let kept = preview(&server, json!({"since": [first["id"]]}));
    assert_eq!((text(&kept["sections"][0]), &kept["changes"]), ("one two three".to_owned(), &Value::Null));

    server.project.write("main.kdl", r#"prompt p { user text="one 2 three" }"#);
    assert_eq!(server.get(PROJECT).json()["held_back"], "it was started with `--no-watch`");
    let changes = preview(&server, json!({"since": [kept["id"]]}))["changes"].take();
    assert_eq!(changes["summary"], "the first difference is at byte 4, in the `user` message");
    assert_eq!(
        changes["items"][0]["edits"],
        json!([["same", "one "], ["removed", "two"], ["added", "2"], ["same", " three"]])
    );
    assert_eq!(server.assemble(json!({})).text(), "one two three");
}

#[test]
fn a_type_that_holds_itself_gets_a_sample_too() {
    let kdl = r#"type Tree { name string; left Tree?; more list<Tree>; by map<Tree> }
        input tree Tree trust=operator
        prompt p { user text="{{ tree.more[0].name }}" }"#;
    assert_eq!(text(&preview(&Server::new(kdl, &[]), json!({}))["sections"][0]), "example_name");
}

#[test]
fn the_agents_previews_are_their_requests_exactly() {
    for agent in ["social-agent", "workspace-agent"] {
        let (project, path) = (Project::new(""), format!("{}/prompts/{agent}", env!("CARGO_MANIFEST_DIR")));
        let mut command = project.command(&["serve", &path, "--listen", "127.0.0.1:0"]);
        let server = Server::start(&mut command, project);
        let data = std::fs::read_to_string(format!("{path}/fixtures/busy.json")).unwrap();
        let prompt = if agent == "social-agent" { "notifications" } else { "turn" };
        let shown = preview(&server, json!({"prompt": prompt, "data": data}));
        let request =
            json!({"data": serde_json::from_str::<Value>(&data).unwrap(), "now": "2026-07-25T14:00:00Z"});
        let assembly = server.post(&format!("/v1/prompts/{prompt}/assemble"), request).json();

        let (tools, sections) = items(&shown["sections"]).split_first().unwrap();
        let of_tool = |tool: &Value| format!("{}{}", tool["description"].as_str().unwrap(), tool["schema"]);
        assert_eq!(text(tools), items(&assembly["tools"]).iter().map(of_tool).collect::<String>());
        assert_eq!(sections.len(), items(&assembly["messages"]).len());
        for (section, message) in sections.iter().zip(items(&assembly["messages"])) {
            let plain = items(&section["passages"]).iter().filter(|passage| passage["label"].is_null());
            let parts = items(&message["content"]).iter().filter(|part| part["type"] == "text");
            let shown: Vec<_> = plain.map(|passage| text(&json!({"passages": [passage]}))).collect();
            assert_eq!(shown, parts.map(|part| part["text"].as_str().unwrap()).collect::<Vec<_>>());
        }
    }
}

#[test]
fn any_request_of_a_replay_can_be_previewed() {
    let project = agent(r#"api=anthropic id="m""#, "budget tokens=6000; history chat { summarize handover }")
        .with("fixtures/chat.jsonl", json_lines(&timed(&task(20), |index| index)));
    let printed = project.run(&["replay", ".", "p", "fixtures/chat.jsonl", "--format", "json"]).stdout;
    let server = Server::start(&mut serve(&project, &[]), project);
    let choice = json!({"prompt": "p", "fixture": "fixtures/chat.jsonl", "clock": "2026-07-25T14:00:00Z"});
    let replay = server.post("/inspector/api/replay", choice).json();
    assert_eq!(replay, serde_json::from_str::<Value>(&printed).unwrap());

    for request in items(&replay["requests"]) {
        let shown =
            preview(&server, json!({"fixture": "fixtures/chat.jsonl", "request": request["request"]}));
        assert_eq!(shown["report"]["tokens"], request["tokens"]);
    }
    for number in [0, 22] {
        let answer = ask(&server, json!({"fixture": "fixtures/chat.jsonl", "request": number}));
        assert_eq!(answer.error(), format!("404 not-found: the history has no request {number}"));
    }
}
