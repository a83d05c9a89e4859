//! The pure runtime's entry, and what a host's functions are given.

use std::time::{Duration, UNIX_EPOCH};

use promptplan::{Assembler, ConversationState, ErrorKind, Outcome, PrefixStatus, Run};
use serde_json::{Value, json};

use crate::support::{Project, text};

const KDL: &str = r#"input question string trust=user
    source is_known bool; source profile string trust=user { http "https://a.example/" }
    block profile tag=profile when="is_known" text="{{ profile }}"
    prompt p { system { use profile }; user tag=q text="{{ today }} {{ question }}" }
    prompt counted { budget tokens=9 tokenizer=host; user text="Hello." }"#;

fn assembler() -> Assembler {
    Assembler::from_plan(&promptplan::build(Project::new(KDL).path()).unwrap()).unwrap()
}

#[test]
fn it_names_the_sources_that_it_needs_and_then_gives_what_an_engine_gives() {
    let now = UNIX_EPOCH + Duration::from_secs(1_784_988_000);
    let (assembler, state) = (assembler(), ConversationState::default());
    let mut data = json!({"question": "Why?</q>"});
    for (name, value) in [("is_known", json!(true)), ("profile", json!("Ada"))] {
        let outcome = assembler.assemble("p", &data, now, Some(&state)).unwrap();
        assert!(matches!(&outcome, Outcome::Needs(names) if names == &[name]), "{outcome:?}");
        data[name] = value;
    }
    let Outcome::Assembled(ours) = assembler.assemble("p", &data, now, Some(&state)).unwrap() else {
        panic!()
    };
    assert_eq!(ours.prefix.as_ref().unwrap().status, PrefixStatus::Started);
    let run = Project::new(KDL).builder().load().unwrap().run_at(now);
    assert_eq!(json!(ours), json!(run.assemble_next_blocking("p", &data, &state).unwrap()));
}

#[test]
fn it_counts_with_the_hosts_function() {
    let used = |assembler: Assembler| match assembler.assemble("counted", (), UNIX_EPOCH, None) {
        Ok(Outcome::Assembled(assembly)) => assembly.budget.unwrap().used.to_string(),
        other => other.unwrap_err().to_string(),
    };
    assert_eq!(used(assembler().token_counter(|text| Ok::<_, String>(text.len()))), "6");
    assert_eq!(
        used(assembler().token_counter(|_| Err("no vocabulary"))),
        "no vocabulary (in the host's token counter)"
    );
    assert!(used(assembler()).ends_with("the host gave no counter"));
}

#[test]
fn a_function_gets_its_runs_context() {
    let project = Project::new(r#"source who string trust=operator; prompt p { user text="{{ who }}" }"#);
    let who = |run: Run, _: Value| async move {
        run.context::<&str>().map(|name| format!("{name} in {}", run.id())).ok_or("nobody")
    };
    let engine = project.builder().source_with_run("who", who).load().unwrap();
    let run = engine.run().with_id("r1").with_context("Ada");
    assert_eq!(text(&run.assemble_blocking("p", ()).unwrap()), "Ada in r1");
    assert!(engine.assemble_blocking("p", ()).unwrap_err().to_string().ends_with("nobody"));
}

#[test]
fn a_clock_or_a_counter_that_fails_fails_the_assembly() {
    let project = Project::new(KDL);
    let builders = [
        project.builder().try_clock(|| Err("broken".into())),
        project.builder().try_token_counter(|_, _| Err("broken".into())),
    ];
    for builder in builders {
        let error = builder.load().unwrap().assemble_blocking("counted", ()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Setup && error.to_string().starts_with("broken (in the host's"),
            "{error}"
        );
    }
}
