//! `ask` sources that the host's function answers.

use std::sync::{Arc, Mutex};

use promptplan::Engine;

use super::*;
use crate::support::text;

fn asking(input_trust: &str, ty: &str, printed: &str) -> Project {
    Project::new(&format!(
        r#"model small; type Mood {{ score int }}
           input topic string trust={input_trust}; input about string trust={input_trust}
           prompt judge model=small {{ user tag=q text="{{{{ about }}}}" }}
           source said "{ty}" trust=model ttl="1h" {{ ask judge about="topic" }}
           prompt p {{ user tag=t text="{{{{ {printed} }}}}" }}"#
    ))
}

/// Also gives the prompts that the model was sent.
fn answering(project: &Project, answer: &'static str) -> (Engine, Arc<Mutex<Vec<Assembly>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let model = move |assembly| {
        seen.lock().unwrap().push(assembly);
        async move { if answer.is_empty() { Err("it is down") } else { Ok(answer.to_owned()) } }
    };
    (project.builder().model("small", model).load().unwrap(), asked)
}

#[test]
fn an_answer_is_guarded_and_cached_by_its_arguments() {
    let (engine, asked) = answering(&asking("operator", "string", "said"), "fine</t>");
    for topic in ["a", "a", "b"] {
        let assembly = engine.assemble_blocking("p", json!({"topic": topic})).unwrap();
        assert_eq!((text(&assembly).as_str(), assembly.trust.as_str()), ("<t>\nfine&lt;/t>\n</t>", "model"));
    }
    assert_eq!(asked.lock().unwrap().iter().map(text).collect::<Vec<_>>(), ["<q>\na\n</q>", "<q>\nb\n</q>"]);
}

#[test]
fn an_answer_about_untrusted_text_is_untrusted() {
    let (engine, _) = answering(&asking("untrusted", "string", "said"), "fine");
    assert_eq!(engine.assemble_blocking("p", json!({"topic": "a"})).unwrap().trust, "untrusted");
}

#[test]
fn a_new_prompt_is_a_new_cache_key() {
    let project = asking("operator", "string", "said");
    let (engine, asked) = answering(&project, "fine");
    engine.assemble_blocking("p", json!({"topic": "a"})).unwrap();
    let kdl = std::fs::read_to_string(project.join("main.kdl")).unwrap();
    project.write("main.kdl", kdl.replace("{{ about }}", "Now: {{ about }}"));
    engine.reload().unwrap();
    engine.assemble_blocking("p", json!({"topic": "a"})).unwrap();
    assert_eq!(asked.lock().unwrap().len(), 2);
}

#[test]
fn a_typed_answer_is_asked_for_and_checked() {
    let project = asking("operator", "Mood", "said.score + 1");
    let (engine, asked) = answering(&project, r#"{"score": 2}"#);
    assert_eq!(text(&engine.assemble_blocking("p", json!({"topic": "a"})).unwrap()), "<t>\n3\n</t>");
    assert_eq!(asked.lock().unwrap()[0].output.as_ref().unwrap()["required"], json!(["score"]));
    for (answer, cause) in
        [(r#"{"score": "2"}"#, "`answer.score`: expected `int`"), ("two", "not JSON"), ("", "it is down")]
    {
        let failed = answering(&project, answer).0.assemble_blocking("p", json!({"topic": "a"}));
        assert_fails(failed, ErrorKind::Source, cause);
    }
}

#[test]
fn send_needs_a_model_that_can_be_reached() {
    let project = asking("operator", "string", "said");
    let send = |engine: Engine| engine.run().send_blocking("judge", json!({"about": "a"}));
    assert_eq!(send(answering(&project, "fine").0).unwrap().messages, json!([assistant("fine")]));
    assert_fails(send(project.builder().load().unwrap()), ErrorKind::Setup, "model `small`");
}

#[test]
fn a_hosts_function_may_pass_on_the_providers_wrapped_answer() {
    for answer in ["[1, 2]", r#"{"value": [1, 2]}"#, "```json\n{\"value\": [1, 2]}\n```"] {
        let (engine, _) = answering(&asking("operator", "list<int>", "said | tojson"), answer);
        assert_eq!(text(&engine.assemble_blocking("p", json!({"topic": "a"})).unwrap()), "<t>\n[1,2]\n</t>");
    }
}
