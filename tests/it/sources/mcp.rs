//! The `mcp` driver and `promptplan lock`, against stand-ins for a server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use promptplan::Engine;
use serde_json::{Value, json};

use super::host::{kdl, summary};
use super::http::{Seen, Server};
use crate::support::{Clock, Project};

fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Does it.", "inputSchema": {"type": "object"}})
}

/// A server of MCP 2026-07-28 over HTTP. It lists one tool a page, and a resource's text is its URI and its reader.
struct StandIn {
    http: Server,
    tools: Arc<Mutex<Vec<Value>>>,
}

impl StandIn {
    fn start() -> StandIn {
        let tools = Arc::new(Mutex::new(vec![tool("find"), tool("close")]));
        let listed = tools.clone();
        StandIn { http: Server::start(move |seen| answer(seen, &listed.lock().unwrap())), tools }
    }

    fn project(&self, declarations: &str, template: &str) -> Project {
        let url = &self.http.url;
        let server = format!(
            r#"input who string default="ada" trust=operator
            server desk {{ http "{url}/mcp" {{ header Authorization "Bearer {{{{ who }}}}" }} }}"#
        );
        Project::new(&kdl(&format!("{server}\n{declarations}"), template))
    }
}

fn answer(seen: &Seen, tools: &[Value]) -> (String, String) {
    let request: Value = serde_json::from_str(&seen.body).unwrap();
    let who = seen.headers.iter().find_map(|header| header.strip_prefix("authorization: Bearer ")).unwrap();
    let params = &request["params"];
    let mut result = match request["method"].as_str().unwrap() {
        _ if who == "down" => return ("500 Internal Server Error".to_owned(), "private detail".to_owned()),
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        "tools/list" if who == "endless" => json!({"tools": [], "nextCursor": ""}),
        "tools/list" => {
            // The first page's cursor is empty, which is a cursor all the same.
            let page = params["cursor"].as_str().map_or(0, |cursor| cursor.len() + 1);
            json!({"tools": [tools[page]], "nextCursor": (page + 1 < tools.len()).then(|| "x".repeat(page))})
        }
        "resources/list" => json!({"resources": [{"uri": "docs://a", "name": "a"}]}),
        _ => json!({"contents": [{"uri": params["uri"], "text": format!("{} for {who}", params["uri"])}]}),
    };
    result["resultType"] = "complete".into();
    result["cacheScope"] = "private".into();
    result["ttlMs"] = if params["cursor"].is_string() { 60_000 } else { 90_000 }.into();
    let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    ("200 OK\r\ncontent-type: application/json".to_owned(), body.to_string())
}

const TOOLS: &str = "source listed list<McpTool> trust=user { mcp desk }";
const NAMES: &str = "{{ listed | map(attribute='name') | join(' ') }}";

fn get(engine: &Engine, data: Value) -> String {
    summary(engine.assemble_blocking("p", data))
}

#[test]
fn every_page_is_listed_and_kept_for_the_shortest_ttl_unless_the_author_states_one() {
    for (ttl, later) in [("", "fetched"), ("ttl=\"5m\"", "cached")] {
        let server = StandIn::start();
        let clock = Clock::default();
        let project = server.project(&TOOLS.replace("trust=user", &format!("trust=user {ttl}")), NAMES);
        let engine = project.builder().clock(clock.reader()).load().unwrap();
        for (seconds, status) in [(0, "fetched"), (59, "cached"), (1, later)] {
            clock.advance(Duration::from_secs(seconds));
            assert_eq!(get(&engine, json!({})), format!("find close [{status}]"));
        }
        assert_eq!(server.http.seen().iter().filter(|seen| seen.body.contains("server/discover")).count(), 1);
    }
}

#[test]
fn no_result_is_shared_across_credentials_and_data_stays_text_in_a_uri() {
    let source = r#"input page string trust=user; source s string trust=user { mcp desk resource="docs://{{ page }}" }"#;
    let project = StandIn::start().project(source, "{{ s }}");
    let engine = project.builder().load().unwrap();
    for (who, status) in [("ada", "fetched"), ("bo", "fetched"), ("ada", "cached")] {
        let seen = get(&engine, json!({"who": who, "page": "a/b?c"}));
        assert_eq!(seen, format!("\"docs://a%2Fb%3Fc\" for {who} [{status}]"));
    }
    assert!(get(&engine, json!({"page": ".."})).ends_with("empty, `.` or `..`"));
}

#[test]
fn resources_can_be_listed() {
    let source = "type R { uri string }; source s list<R> trust=user { mcp desk list=resources }";
    assert_eq!(
        StandIn::start().project(source, "{{ s | tojson }}").text(json!({})),
        r#"[{"uri":"docs://a"}]"#
    );
}

#[test]
fn a_failure_names_the_server_and_shows_no_body() {
    let project = StandIn::start().project(&TOOLS.replace("trust=user", "trust=user timeout=\"60s\""), NAMES);
    for (who, cause) in [("down", "HTTP 500"), ("endless", "its list has more than the limit of 1000 pages")]
    {
        let expected = format!("Source: source `listed` failed: server `desk`: {cause}");
        assert_eq!(summary(project.assemble(json!({"who": who}))), expected);
    }
}

#[test]
fn mistakes_are_compile_errors() {
    for (declarations, message) in [
        ("source s json { mcp dsk }", "unknown server `dsk`"),
        ("source s string { mcp desk }", "this `mcp` gives a list"),
        ("source s list<McpTol> { mcp desk }", "unknown type `McpTol`"),
        ("server other", "the server has no transport"),
        ("server \"../x\" { exec x }", "cannot name a server"),
        ("server other { exec \"{{ x }}\" }", "cannot choose a program"),
        ("source s string { mcp desk resource=\"{{ x }}\" }", "cannot choose a URI's scheme"),
        (
            "source s string { mcp desk resource=\"a:b\" }; prompt p { user text=\"{{ s }}\" }",
            "`untrusted` text",
        ),
    ] {
        let errors =
            Project::new(&format!("input x string; server desk {{ exec desk }}\n{declarations}")).errors();
        assert!(errors.len() == 1 && errors[0].message.contains(message), "{declarations}: {errors:?}");
    }
}

#[test]
fn a_lock_withholds_what_has_drifted_until_it_is_renewed() {
    let server = StandIn::start();
    let turn = r#"prompt turn { tools from="listed"; user text="Use {{ tool('find') }}." }"#;
    let project = server.project(&format!("{TOOLS}\n{turn}"), NAMES);
    assert_eq!(project.errors()[0].message, "the prompt does not always offer the tool `find`");
    assert_eq!(project.run(&["lock", ".", "--check"]).status, 1);
    assert_eq!(project.run(&["lock", "."]).status, 0);
    assert_eq!(project.run(&["lock", ".", "--check"]).status, 0);
    assert_eq!(project.run(&["build", ".", "-o", "old.json"]).status, 0);
    assert_eq!(project.run(&["map", ".", "-o", "MAP.md"]).status, 0);

    let mut changed = tool("close");
    changed["annotations"] = json!({"readOnlyHint": true});
    *server.tools.lock().unwrap() = vec![tool("find"), changed, tool("send")];
    let engine = project.builder().load().unwrap();
    for status in ["fetched", "cached"] {
        let assembly = engine.assemble_blocking("p", ()).unwrap();
        assert_eq!(
            assembly.warnings,
            [
                "source `listed`: tool `close` is withheld, as it has changed since server `desk` was locked",
                "source `listed`: tool `send` is withheld, as it is new since server `desk` was locked",
            ]
        );
        assert_eq!(summary(Ok(assembly)), format!("find [{status}]"));
    }
    let drift = project.run(&["lock", ".", "--check"]);
    assert!(drift.status == 1 && drift.stdout.contains("\"readOnlyHint\": true"), "{drift:?}");

    assert_eq!(project.run(&["lock", "."]).status, 0);
    engine.reload().unwrap();
    assert_eq!(get(&engine, json!({})), "find close send [fetched]");
    let diff = project.run(&["diff", "old.json", "."]).stdout;
    assert!(diff.contains("+locked tool \"send\"") && diff.contains("\"readOnlyHint\": true"), "{diff}");
    assert_eq!(project.run(&["map", ".", "--check", "MAP.md"]).status, 1);

    project.write("desk.lock.json", "<<<<<<< ours");
    assert!(project.errors()[0].message.starts_with("`desk.lock.json` is not a lock file"));
}

#[cfg(unix)]
mod stdio {
    use super::*;
    use crate::sources::host::wait_until;

    /// A server from before MCP 2026-07-28. Its one tool is named by its process id and its count of lists.
    /// Reading a resource makes it announce a change.
    const SCRIPT: &str = r#"
        reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
        lists=0
        while read -r line; do
            id=${line#*\"id\":}; id=${id%%[,\}]*}
            case $line in
            *server/discover*) reply '"error":{"code":-32601,"message":"unknown method"}' ;;
            *'"initialize"'*) reply '"result":{"protocolVersion":"2025-06-18","serverInfo":{"name":"s","version":"1"},"capabilities":{"tools":{"listChanged":true}}}' ;;
            *tools/list*) lists=$((lists + 1)); reply '"result":{"tools":[{"name":"'$$-$lists'","inputSchema":{}}]}' ;;
            *resources/read*)
                echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
                reply '"result":{"contents":[{"uri":"a:b","text":"cut \ud83c"}]}' ;;
            esac
        done
        sleep 60
    "#;

    fn project(script: &str, policy: &str) -> Project {
        let declarations = format!(
            r#"server desk {{ exec sh "-c" "{{{{ script }}}}" }}; const script string {script:?}
            source listed list<McpTool> trust=user {policy} {{ mcp desk }}
            source page string {{ mcp desk resource="a:b" }}"#
        );
        Project::new(&kdl(&declarations, NAMES))
    }

    fn process_of(engine: &Engine) -> String {
        get(engine, json!({})).split('-').next().unwrap().to_owned()
    }

    fn kill(process: &str) -> bool {
        let kill = std::process::Command::new("sh").args(["-c", &format!("kill -KILL {process}")]).output();
        kill.unwrap().status.success()
    }

    #[test]
    fn one_process_serves_many_fetches_is_restarted_and_ends_with_the_engine() {
        let project = project(SCRIPT, "");
        assert!(summary(project.assemble(json!({}))).contains("allow that with `--allow-exec`"));
        let engine = project.builder().allow_exec(true).load().unwrap();
        let first = process_of(&engine);
        assert_eq!(get(&engine, json!({})), format!("{first}-2 [fetched]"));
        assert!(kill(&first));
        let second = process_of(&engine);
        assert_ne!(first, second);
        assert_eq!(get(&engine, json!({})), format!("{second}-2 [fetched]"));
        drop(engine);
        let state =
            || std::process::Command::new("ps").args(["-o", "stat=", "-p", &second]).output().unwrap();
        wait_until("the server has ended", || {
            state().stdout.trim_ascii().first().is_none_or(|state| *state == b'Z')
        });
    }

    #[test]
    fn a_notification_ends_a_cached_list() {
        let project = project(SCRIPT, "ttl=forever");
        let engine = project.builder().allow_exec(true).load().unwrap();
        let process = process_of(&engine);
        assert_eq!(get(&engine, json!({})), format!("{process}-1 [cached]"));
        assert_eq!(engine.run().value_blocking::<String>("page", ()).unwrap(), "cut \u{fffd}");
        wait_until("the list is fetched again", || {
            get(&engine, json!({})) == format!("{process}-2 [fetched]")
        });
    }

    #[test]
    fn the_last_list_stands_in_for_a_server_that_stays_down() {
        let project =
            project(&format!(r#"mkdir "$STARTED" || exit{SCRIPT}"#), "ttl=forever stale-for=forever");
        let started = project.join("started");
        let engine =
            project.builder().allow_exec(true).env("STARTED", started.to_str().unwrap()).load().unwrap();
        let process = process_of(&engine);
        assert!(kill(&process));
        wait_until("the list is stale", || get(&engine, json!({})) == format!("{process}-1 [stale]"));
    }

    #[test]
    fn a_subscription_hears_of_a_change() {
        let script = r#"
            reply() { printf '{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","ttlMs":60000,"cacheScope":"public",%s}}\n' "$id" "$1"; }
            notify() { printf '{"jsonrpc":"2.0","method":"notifications/%s","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":%s}%s}}\n' "$1" "$listener" "$2"; }
            name=old
            while read -r line; do
                id=${line#*\"id\":}; id=${id%%[,\}]*}
                case $line in
                *server/discover*) reply '"supportedVersions":["2026-07-28"],"capabilities":{"tools":{"listChanged":true}}' ;;
                *subscriptions/listen*) listener=$id; notify subscriptions/acknowledged ',"notifications":{"toolsListChanged":true}' ;;
                *tools/list*) reply '"tools":[{"name":"'$name'","inputSchema":{}}]' ;;
                *resources/read*) name=new; notify tools/list_changed; reply '"contents":[]' ;;
                esac
            done
        "#;
        let project = project(script, "");
        let engine = project.builder().allow_exec(true).load().unwrap();
        assert_eq!([(); 2].map(|()| get(&engine, json!({}))), ["old [fetched]", "old [cached]"]);
        engine.run().value_blocking::<String>("page", ()).unwrap();
        wait_until("the list is fetched again", || get(&engine, json!({})) == "new [fetched]");
    }

    #[test]
    fn a_server_that_cannot_start_says_why() {
        let project = project("echo no such database >&2", "");
        let error = get(&project.builder().allow_exec(true).load().unwrap(), json!({}));
        assert!(error.ends_with("server `desk`: it closed the connection: no such database"), "{error}");
    }
}
