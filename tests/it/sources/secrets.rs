//! Credentials reach their header, and nothing else.

use promptplan::Builder;
use serde_json::{Value, json};

use super::host::{Rig, kdl};
use super::http::Server;
use crate::support::{Project, Ran};

const SECRET: &str = "sk/made+up/0123456789";

/// All that the command prints for each way of showing the prompt.
fn shown(project: &Project) -> String {
    let commands = [&["render", ".", "p", "--format=json"][..], &["explain", ".", "p"]];
    let run = |args| {
        Ran::of(
            project.command(args).arg("--allow-exec").env("TOKEN", SECRET).env("ANTHROPIC_API_KEY", SECRET),
        )
    };
    format!("{:?}", commands.map(run))
}

#[test]
fn a_secret_that_an_upstream_echoes_is_redacted() {
    let http = r#""URL/" { header Authorization "{{ token }}" }"#;
    for (ty, echo) in [
        ("Status", format!("invalid token {SECRET}")),
        ("Status", format!("{}{SECRET}", "x".repeat(70))),
        ("string", format!("invalid token {SECRET}")),
        ("string", json!([SECRET]).to_string().replace('/', "\\/")),
        ("string", "/next?token=sk%2Fmade%2Bup%2F0123456789".to_owned()),
        ("string", "sk%2fmade%2bup/0123456789".to_owned()),
        ("string", r"sk/made\u002Bup\\\/0123456789".to_owned()),
        ("string", "sk&#x2F;made&#43;up%252F0123456789".to_owned()),
        ("map<int>", json!({SECRET: 1}).to_string()),
    ] {
        let server = Server::start(move |_| ("200 OK".to_owned(), echo.clone()));
        let shown = shown(&server.project(ty, http).with("status.kdl", "enum Status ok down"));
        assert!(shown.contains("[secret") && !shown.contains("made"), "{shown}");
    }
}

#[tokio::test]
async fn a_secret_in_the_error_of_a_hosts_function_is_redacted() {
    let project = kdl("secret token env=TOKEN; source s int", "{{ s }}");
    let failing =
        |builder: Builder| builder.blocking_source("s", |_: Value| Err::<u8, _>(format!("bad {SECRET}")));
    let rig = Rig::of(&project, |builder| failing(builder).env("TOKEN", SECRET));
    assert_eq!(rig.get().await, "Source: source `s` failed: bad [secret]");
}

#[test]
fn a_program_gets_no_models_key_under_any_name() {
    let declarations = "model m api=anthropic id=x; source s string trust=operator { exec env }";
    let builder = Project::new(&kdl(declarations, "{{ s }}"));
    let engine = builder
        .builder()
        .allow_exec(true)
        .env("ANTHROPIC_API_KEY", SECRET)
        .env("COPY", SECRET)
        .env("OTHER", "kept");
    let variables = crate::support::text(&engine.load().unwrap().assemble_blocking("p", ()).unwrap());
    assert!(
        variables.contains("OTHER=kept")
            && !variables.contains("ANTHROPIC_API_KEY=")
            && !variables.contains("COPY=")
    );
}

#[test]
fn no_source_can_read_a_key_or_our_own_credentials() {
    for variable in ["ANTHROPIC_API_KEY", "PROMPTPLAN_CACHE", "PROMPTPLAN_TOKEN"] {
        let declarations =
            format!("model m api=anthropic id=x; source s string trust=operator {{ env {variable} }}");
        let errors = Project::new(&kdl(&declarations, "{{ s }}")).errors();
        assert!(errors.len() == 1 && errors[0].message.contains("holds a secret"), "{errors:?}");
    }
}

#[test]
fn credentials_that_are_written_in_a_url_are_refused_and_not_shown() {
    for declaration in [
        r#"source s int { http "https://ada:hunter2@a.example/" }"#,
        r#"source s int { http "https://hunter2@a.example/" }"#,
        r#"model m api=anthropic id=x base-url="https://ada:hunter2@a.example""#,
    ] {
        let ran = Project::new(&kdl(declaration, "hi")).run(&["check", "."]);
        let shown = format!("{ran:?}");
        assert!(
            ran.status == 1 && shown.contains("cannot hold credentials") && !shown.contains("hunter2"),
            "{shown}"
        );
    }
    assert!(
        Project::new(&kdl(r#"source s int { http "https://a.example/@ada:1@b" }"#, "hi")).errors().is_empty()
    );
}

#[test]
fn credentials_in_an_operators_url_are_used_and_not_shown() {
    let fetch = |status: &'static str, driver: &str| {
        let server = Server::start(move |_| (status.to_owned(), "hunter2hunter2 YWRhOmh1bnRlcjJodW50ZXIy"));
        let declarations =
            format!("input base string trust=operator; source s string trust=operator {{ {driver} }}");
        let base = server.url.replace("//", "//ada:hunter%32hunter2@");
        let assembled = Project::new(&kdl(&declarations, "{{ s }}")).assemble(json!({"base": base}));
        (assembled.map_or_else(|error| error.to_string(), |assembly| crate::support::text(&assembly)), server)
    };
    let (refused, server) = fetch("401 Unauthorized", r#"http "{{ base }}/""#);
    assert!(refused.contains("401 Unauthorized") && !refused.contains("hunter"), "{refused}");
    assert!(server.seen()[0].headers.contains(&"authorization: Basic YWRhOmh1bnRlcjJodW50ZXIy".to_owned()));
    assert_eq!(fetch("200 OK", r#"http "{{ base }}/""#).0, "[secret] [secret]");
    let (both, _) = fetch("200 OK", r#"http "{{ base }}/" { header Authorization x }"#);
    assert!(both.ends_with("there is an `Authorization` header too"), "{both}");
}

#[test]
fn a_urls_password_that_holds_a_secret_is_redacted_whole() {
    let server = Server::start(|_| ("200 OK".to_owned(), "hunter2hunter2-and-more"));
    let declarations = r#"secret token env=TOKEN; input base string trust=operator
        source s string trust=operator { http "{{ base }}/" { header X-Token "{{ token }}" } }"#;
    let project = Project::new(&kdl(declarations, "{{ s }}"));
    let engine = promptplan::Engine::builder(project.path()).env("TOKEN", "hunter2hunter2").load().unwrap();
    let base = server.url.replace("//", "//ada:hunter2hunter2-and-more@");
    assert_eq!(
        crate::support::text(&engine.assemble_blocking("p", json!({"base": base})).unwrap()),
        "[secret]"
    );
}

#[test]
fn a_token_in_place_of_a_urls_user_is_redacted() {
    let server = Server::start(|_| ("200 OK".to_owned(), "token-12345678 dG9rZW4tMTIzNDU2Nzg6"));
    let declarations =
        r#"input base string trust=operator; source s string trust=operator { http "{{ base }}/" }"#;
    let project = Project::new(&kdl(declarations, "{{ s }}"));
    let base = server.url.replace("//", "//token-12345678@");
    let assembly = project.assemble(json!({"base": base})).unwrap();
    assert_eq!(crate::support::text(&assembly), "[secret] [secret]");
}

#[tokio::test]
async fn a_key_that_is_never_sent_is_not_looked_for() {
    let model = r#"model m api=openai-chat id=x base-url="http://127.0.0.1:1/v1""#;
    let project = kdl(&format!("{model}; source s string trust=operator"), "{{ s }}");
    let words = |_: Value| Ok::<_, String>("Never promise anything.");
    let rig =
        Rig::of(&project, |builder| builder.blocking_source("s", words).env("OPENAI_API_KEY", "anything"));
    assert_eq!(rig.get().await, "Never promise anything. [fetched]");
}

#[test]
fn a_password_is_refused_wherever_the_project_fixes_it() {
    for declaration in [
        r#"const base string "http://bob:hunter2@127.0.0.1:1""#,
        r#"input base string trust=operator default="http://bob:hunter2@127.0.0.1:1""#,
        r#"const base "http://bob:hunter2@127.0.0.1:1""#,
    ] {
        let source = r#"source s int { http "{{ base }}/x" }"#;
        let ran = Project::new(&kdl(&format!("{declaration}\n{source}"), "{{ s }}")).run(&["check", "."]);
        assert!(ran.status == 1 && !format!("{ran:?}").contains("hunter2"), "{ran:?}");
    }
}
