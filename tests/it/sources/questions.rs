//! What a built-in driver prints is in its cache key.

use serde_json::json;

use super::host::{Rig, kdl};
use super::http::Server;
use crate::support::Project;

#[tokio::test]
async fn under_a_version_the_printed_fields_of_a_fetched_record_count_and_no_others() {
    let server =
        Server::start(|seen| ("200 OK".to_owned(), format!("{:?} {}", seen.headers, seen.line) + &seen.body));
    for driver in [
        r#"http "URL/{{ session.account }}""#,
        r#"http "URL/" { header X-Account "{{ session.account }}" }"#,
        r#"http "URL/" { body "{{ session.account }}" }"#,
        r#"file "{{ session.account }}""#,
        r#"exec echo "{{ session.account }}""#,
    ] {
        let declarations = format!(
            r#"type Session {{ account string; revision int; seen int }}
            source session Session trust=operator {{ file "session.json" }}
            source notes string trust=operator version="session.revision" {{ {} }}"#,
            driver.replace("URL", &server.url)
        );
        let rig = Rig::of(&kdl(&declarations, "{{ notes }}"), |builder| builder.allow_exec(true));
        for (seen, account, status) in
            [(1, "acme", "fetched"), (2, "acme", "cached"), (3, "globex", "fetched")]
        {
            rig.project.write(account, account);
            rig.project
                .write("session.json", json!({"account": account, "revision": 1, "seen": seen}).to_string());
            let notes = rig.get().await;
            assert!(
                notes.contains(account) && notes.ends_with(&format!("[{status} fetched]")),
                "{driver}: {notes}"
            );
        }
    }
}

#[tokio::test]
async fn the_date_counts() {
    let server = Server::start(|seen| ("200 OK".to_owned(), seen.line.clone()));
    let source = format!(
        r#"source agenda string trust=operator ttl="12h" {{ http "{}/{{{{ today }}}}" }}"#,
        server.url
    );
    let rig = Rig::new(&source, "{{ agenda }}");
    assert_eq!(
        [rig.get().await, rig.after(9 * 3_600).await],
        ["GET /2026-07-25 [fetched]", "GET /2026-07-25 [cached]"]
    );
    assert_eq!(rig.after(3_600).await, "GET /2026-07-26 [fetched]");
}

#[test]
fn a_cached_fetch_that_prints_the_time_is_warned_of() {
    let asked = "model m; prompt q model=m { user text=\"{{ now }}\" }\n";
    for (driver, warnings) in [(r#"file "{{ now }}""#, 1), ("ask q", 1), (r#"file "{{ today }}""#, 0)] {
        let source = format!(r#"{asked}source s int ttl="1h" {{ {driver} }}"#);
        let found = promptplan::check(Project::new(&kdl(&source, "{{ s }}")).path());
        assert_eq!(found.iter().filter(|found| found.message.contains("prints `now`")).count(), warnings);
    }
}
