use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::host::{Rig, quiet};

/// Each of our spans and events, as its name and its fields on one line.
#[derive(Clone, Default)]
pub struct Log(pub Arc<Mutex<Vec<String>>>);

fn fields(line: &mut String) -> impl FnMut(&Field, &dyn Debug) {
    move |field, value| write!(line, " {field}={value:?}").unwrap()
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("promptplan")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (mut lines, mut line) = (self.0.lock().unwrap(), span.metadata().name().to_owned());
        span.record(&mut fields(&mut line));
        lines.push(line);
        Id::from_u64(lines.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        values.record(&mut fields(&mut self.0.lock().unwrap()[span.into_u64() as usize - 1]));
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = "event".to_owned();
        event.record(&mut fields(&mut line));
        self.0.lock().unwrap().push(line);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test(start_paused = true)]
async fn spans_name_the_prompt_and_its_sources_and_hold_no_data() {
    let declarations = r#"input xs list<string>
        source a int stale-for=forever refresh=background { each x in="xs" }"#;
    let (rig, log) = (Rig::new(declarations, "{{ a | length }}"), Log::default());
    // With a single subscriber, `tracing` lets a test on another thread switch a span off for all.
    let _second = tracing::Dispatch::new(Log::default());
    let _listening = tracing::subscriber::set_default(log.clone());
    rig.with(json!({"xs": ["private"]})).await;
    rig.host.fail("a");
    rig.with(json!({"xs": ["private"]})).await;
    quiet().await;
    assert!(rig.with(json!({"xs": ["intimate"]})).await.contains("intimate"));

    let lines = log.0.lock().unwrap().join("\n").replace(&rig.engine.status().plan, "HASH");
    let expected = r#"assemble prompt="p" plan="HASH" outcome="ok" version="VERSION"
source name="a" status="fetched"
assemble prompt="p" plan="HASH" outcome="ok" version="VERSION"
source name="a" status="stale"
event message=a refresh in the background failed
assemble prompt="p" plan="HASH" outcome=Source
source name="a" status="failed""#;
    let version = lines.split("version=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!((version.len(), &lines), (12, &expected.replace("VERSION", version)));
}
