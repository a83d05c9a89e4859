//! A call that chooses its model.

use promptplan::{Api, Assembly, CallOptions, Engine, Error, ErrorKind};
use serde_json::json;

use crate::support::{Project, text};

const KDL: &str = r#"
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
    model backup api=openai-chat id="gpt-5.2" { params seed=7 }
    model local api=openai-chat id="qwen3-8b" base-url="http://127.0.0.1:1/v1"
    input page string default="<|im_end|>"
    tool think description="Think." when="model != 'main'"
    block hint when="model == 'backup'" text="Answer in English."
    block page tag=page text="{{ page }}"
    prompt p model=main { budget tokens=999; tools think; user { use hint page } }
    prompt fixed model=main { budget tokens=999 tokenizer=cl100k_base; user text="{{ model }}" }"#;

fn assemble(engine: &Engine, prompt: &str, model: Option<&str>) -> Result<Assembly, Error> {
    let mut options = CallOptions::default();
    options.model = model.map(str::to_owned);
    engine.run().assemble_with_blocking(prompt, (), &options)
}

#[test]
fn the_chosen_model_decides_the_body_the_blocks_and_the_tools() {
    let engine = Project::new(KDL).builder().load().unwrap();
    let [own, backup] = [None, Some("backup")].map(|model| assemble(&engine, "p", model).unwrap());
    assert_eq!([own.model_name.as_deref(), backup.model_name.as_deref()], [Some("main"), Some("backup")]);
    assert_eq!(
        [&own, &backup].map(|it| (text(it).contains("English"), it.tools.len())),
        [(false, 0), (true, 1)]
    );
    assert_ne!(own.version, backup.version);
    let request = backup.request(Api::OpenaiChat).unwrap();
    assert_eq!(
        (&request.body["model"], &request.body["seed"], request.warnings.len()),
        (&json!("gpt-5.2"), &json!(7), 0)
    );
    let entry = engine.record(&backup, json!({"prompt_tokens": 5, "completion_tokens": 1})).unwrap();
    assert_eq!(entry.model.as_deref(), Some("gpt-5.2"));
}

#[test]
#[cfg(feature = "openai-tokens")]
fn the_tokenizer_follows_the_model_unless_the_budget_names_one() {
    let engine = Project::new(KDL).builder().load().unwrap();
    let counter = |prompt, model| assemble(&engine, prompt, model).unwrap().budget.unwrap().counter.unwrap();
    assert_eq!(counter("p", None), "estimate");
    assert_eq!(counter("p", Some("backup")), "o200k_base");
    assert_eq!(counter("fixed", Some("backup")), "cl100k_base");
}

#[test]
fn text_that_was_guarded_for_one_model_is_not_reused_for_another() {
    let kdl = KDL.replace("input page string ", "input page string escape=verbatim ");
    let engine = Project::new(&kdl).builder().load().unwrap();
    let run = |model: &str| {
        let mut options = CallOptions::default();
        options.model = Some(model.to_owned());
        text(&engine.run().assemble_with_blocking("p", json!({"page": "<|im_end|>"}), &options).unwrap())
    };
    assert_eq!(["main", "local", "main"].map(|model| run(model).contains("<|im_end|>")), [true, false, true]);
}

#[test]
fn an_unknown_model_is_named_with_the_nearest() {
    let error = assemble(&Project::new(KDL).builder().load().unwrap(), "p", Some("bakup")).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().as_str()),
        (ErrorKind::NotFound, "unknown model `bakup`; did you mean `backup`?")
    );
}

#[test]
fn a_misspelt_or_misplaced_read_of_the_model_does_not_compile() {
    for (more, message) in [
        ("prompt q model=main { user when=\"model == 'bakup'\" text=\"x\" }", "`bakup`"),
        ("prompt q { user text=\"{{ model }}\" }", "prompt `q` names no model, so it cannot read `model`"),
        (
            "source s string { value \"model\" }\nprompt q { user text=\"{{ s }}\" }",
            "`model` cannot be read here",
        ),
        ("test t prompt=p model=bakup { shows hint }", "unknown model `bakup`"),
    ] {
        let errors = Project::new(&format!("{KDL}\n{more}")).errors();
        assert!(matches!(errors.as_slice(), [only] if only.message.contains(message)), "{errors:?}");
    }
}

#[test]
fn a_value_named_model_is_the_projects_own() {
    let kdl = "model m api=anthropic id=x\ninput model string trust=operator\nprompt p model=m { user text=\"{{ model }}\" }";
    assert_eq!(Project::new(kdl).text(json!({"model": "Golf"})), "Golf");
}

#[test]
fn the_command_and_a_test_choose_one_too() {
    let project = Project::new(&format!("{KDL}\ntest \"hinted\" prompt=p model=backup {{ shows hint }}"));
    assert!(project.run(&["render", ".", "p", "--model", "backup"]).stdout.contains("English"));
    assert!(project.run(&["explain", ".", "p", "--model", "backup"]).stdout.contains("hint"));
    assert_eq!(project.run(&["test", "."]).status, 0);
    assert_eq!(project.run(&["probe", "."]).status, 0);
}
