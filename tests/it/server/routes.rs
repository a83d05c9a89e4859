//! What each route answers.

use serde_json::{Value, json};

use super::harness::{ASSEMBLE, Server};
use crate::reload::saying;

const GREETING: &str = r#"
    model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=100
    input name string trust=user default=you
    prompt p model=m { user text="Hello {{ name }}, it is {{ today }}." }
"#;

#[test]
fn each_format_is_what_render_prints() {
    let (server, now) = (Server::new(GREETING, &[]), "2026-07-25T14:00:00Z");
    for format in ["json", "anthropic", "openai-chat", "openai-responses", "gemini", "bedrock"] {
        let printed =
            server.project.run(&["render", ".", "p", "--set=name=Zoë", "--now", now, "--format", format]);
        let answer = server.assemble(json!({"data": {"name": "Zoë"}, "now": now, "format": format}));
        assert_eq!(answer.json(), serde_json::from_str::<Value>(&printed.stdout).unwrap());
        assert!(answer.body.contains("Hello Zoë, it is 2026-07-25."));
        assert_eq!(answer.headers["promptplan-plan"], server.get("/v1/status").json()["plan"]);
    }
}

#[test]
fn every_field_and_the_content_type_are_optional() {
    let server = Server::new(&saying("hi"), &[]);
    let nulls = r#"{"data": null, "now": null, "format": null, "run": null}"#;
    for body in ["", " \n", "{}", "\u{feff}", "\u{feff}{}", nulls] {
        for headers in [&[][..], &["Content-Type: application/x-www-form-urlencoded"]] {
            assert_eq!(server.call(&format!("POST {ASSEMBLE}"), headers, body).text(), "hi");
        }
    }
}

#[test]
fn a_providers_warnings_and_headers_come_in_ours() {
    let kdl = r#"
        model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=100
        tool post
        block long max-chars=3 text="much too long"
        prompt p model=m { tools post; user { use long } }
    "#;
    let server = Server::new(kdl, &[]);
    let header = |data: Value, name: &str| {
        let text = server.assemble(json!({"format": "anthropic", "data": data})).headers[name].clone();
        assert!(text.len() < 3_100 && text.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{text}");
        serde_json::from_str::<Value>(&text).unwrap()
    };
    assert_eq!(header(json!({}), "promptplan-headers"), json!({"anthropic-version": "2023-06-01"}));
    let expected = json!([
        "`é🦀\\r\\nSet-Cookie: a` in the data is ignored: it is not declared",
        "`long` was clipped to fit",
        "tool `post` is left out: the host must supply it, in the data's `tools`",
    ]);
    assert_eq!(header(json!({"é🦀\r\nSet-Cookie: a": 1}), "promptplan-warnings"), expected);

    let many = (0..10).map(|number| (format!("{number}{}", "🦀".repeat(99)), 1)).collect();
    assert_eq!(header(many, "promptplan-warnings")[2], "and 10 more; the format `json` has them all");
}

#[test]
fn an_invalidation_has_taken_effect_when_it_is_answered() {
    let source = "input id int\nsource n int ttl=forever { args id; file \"n.json\"; invalidate-on saved }\n";
    let server = Server::new(&(source.to_owned() + &saying("{{ n }}")), &[]);
    let read = || [1, 2].map(|id| server.assemble(json!({"data": {"id": id}})).text());
    server.project.write("n.json", "1");
    assert_eq!(read(), ["1", "1"]);
    server.project.write("n.json", "2");
    assert_eq!(server.post("/v1/invalidate", json!({"event": "saved", "args": {"id": 2}})).status, 204);
    assert_eq!(read(), ["1", "2"]);
    assert_eq!(server.post("/v1/invalidate", json!({"event": "saved"})).status, 204);
    assert_eq!(read(), ["2", "2"]);
}

#[test]
fn status_follows_the_files() {
    let server = Server::new(&saying("one"), &[]);
    let plan = server.assemble(json!({})).json()["plan"].clone();
    assert_eq!(server.get("/v1/status").json(), json!({"plan": plan, "generation": 1, "error": null}));

    server.project.write("main.kdl", "prompt q { user text=hi }");
    server.process.stderr.until("the last good plan stays");
    let error = "the new plan would break the running host: prompt `p` is gone";
    assert_eq!(server.get("/v1/status").json(), json!({"plan": plan, "generation": 1, "error": error}));
    assert!(server.get("/metrics").body.contains("\npromptplan_reload_failed 1\n"));
    assert_eq!(server.get("/healthz").json(), json!({"status": "ok"}));

    server.project.write("main.kdl", saying("two") + "prompt a { user text=hi }");
    server.process.stderr.until("the plan is up to date generation=2");
    assert_eq!(server.get("/v1/status").json()["error"], Value::Null);
    assert_eq!(server.assemble(json!({})).text(), "two");
    assert_eq!(server.get("/v1/prompts").json(), json!({"prompts": ["a", "p"]}));
}

#[test]
fn breaking_reloads_can_be_allowed() {
    let server = Server::new(&saying("one"), &["--allow-breaking-reloads", "--poll"]);
    server.project.write("main.kdl", "prompt q { user text=hi }");
    server.process.stderr.until("generation=2");
    assert_eq!(server.get("/v1/prompts").json(), json!({"prompts": ["q"]}));
}

#[test]
fn metrics_count_by_names_that_no_caller_chooses() {
    let server = Server::new(&("source n int { value \"1\" }\n".to_owned() + &saying("{{ n }}")), &[]);
    server.assemble(json!({"run": "invented"}));
    server.assemble(json!({"data": {"n": "invented"}}));
    server.assemble(json!({"format": "anthropic"}));
    server.post("/v1/prompts/invented/assemble", json!({}));
    server.call("INVENTED /invented", &[], "");
    let page = server.get("/metrics");
    assert_eq!(page.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    for sample in [
        r#"http_requests_total{route="/v1/prompts/{name}/assemble",status="200"} 1"#,
        r#"http_requests_total{route="/v1/prompts/{name}/assemble",status="404"} 1"#,
        r#"http_requests_total{route="(none)",status="404"} 1"#,
        r#"assemblies_total{prompt="p",outcome="ok"} 1"#,
        r#"assemblies_total{prompt="p",outcome="data"} 1"#,
        r#"assemblies_total{prompt="p",outcome="target"} 1"#,
        r#"assembly_seconds_bucket{prompt="p",le="+Inf"} 3"#,
        r#"assembly_seconds_count{prompt="p"} 3"#,
        r#"sources_total{source="n",status="fetched"} 1"#,
        "runs 1",
        "plan_generation 1",
        "reload_failed 0",
    ] {
        assert!(page.body.contains(&format!("\npromptplan_{sample}\n")), "{sample}\n{}", page.body);
    }
    assert!(!page.body.to_lowercase().contains("invented"), "{}", page.body);
}

#[test]
fn the_routes_in_the_openapi_document_exist() {
    let server = Server::new(&saying("hi"), &[]);
    let document = server.get("/openapi.json").json();
    for (route, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let answer =
                server.call(&format!("{} {}", method.to_uppercase(), route.replace("{name}", "p")), &[], "");
            let is_documented = operation["responses"].get(answer.status.to_string()).is_some();
            assert!(is_documented && answer.status != 404, "{route}: {answer:?}");
        }
    }
}
