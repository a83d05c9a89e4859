//! Built plans: what is in them, and what is refused.

use promptplan::{Engine, ErrorKind};
use serde_json::{Value, json};

use crate::support::{Project, text};

const DECLARATIONS: [&str; 7] = [
    "type Post { text string }",
    "input posts list<Post>",
    "secret token env=PATH",
    "source motto string trust=operator ttl=\"1h\" { file \"data/motto.txt\" }",
    "block persona file=\"persona.md\"",
    "block posts tag=posts text=\"{% for p in posts %}{{ p.text }}{% endfor %}\"",
    "prompt p { system { use persona posts }; user text=\"{{ motto }}\" }",
];

fn project(kdl: &str) -> Project {
    Project::new(kdl).with("persona.md", "Be brief.")
}

fn plan() -> String {
    promptplan::build(project(&DECLARATIONS.join("\n")).path()).unwrap()
}

#[test]
fn the_plan_depends_on_neither_order_nor_layout_nor_place() {
    let [first, rest @ ..] = DECLARATIONS.map(|declaration| format!("// moved\n\n{declaration}\n"));
    let shuffled = project(&rest.into_iter().rev().collect::<String>()).with("a/b.kdl", first);
    assert_eq!(promptplan::build(shuffled.path()).unwrap(), plan());
    assert!(!plan().contains(std::env::temp_dir().to_str().unwrap()));
    assert!(!plan().contains(&std::env::var("PATH").unwrap()));
}

#[test]
fn a_plan_runs_without_the_project_and_finds_files_beside_itself() {
    let deployed = Project::new("not kdl {").with("plan.json", plan()).with("data/motto.txt", "Onward.");
    let data = json!({"posts": [{"text": "</posts>"}]});
    let from_text = Engine::builder_from_plan(plan()).root(deployed.path());
    for engine in [Engine::load(deployed.join("plan.json")), from_text.load()] {
        let assembly = engine.unwrap().assemble_blocking("p", &data).unwrap();
        assert_eq!(text(&assembly), "Be brief.\n\n<posts>\n&lt;/posts>\n</posts>\n---\nOnward.");
    }
}

#[test]
fn a_plan_may_be_reindented_or_gain_a_bom() {
    let compact = serde_json::from_str::<Value>(&plan()).unwrap().to_string();
    for text in [compact, format!("\u{feff}{}", plan().replace('\n', "\r\n"))] {
        assert_eq!(Engine::builder_from_plan(text).load().unwrap().prompts(), ["p"]);
    }
}

#[test]
fn a_newer_or_damaged_plan_is_refused() {
    let plan = plan();
    for (text, cause) in [
        (plan.replace("\"format\": 2", "\"format\": 3"), "has format 3, newer than the format 2"),
        (plan.replace("Be brief.", "Be loud."), "damaged: its content does not match its hash"),
        (plan[..plan.len() / 2].to_owned(), "damaged: EOF while parsing"),
        ("{\"posts\": []}".to_owned(), "not a plan"),
        (format!("{{\"plan\": {}", "[".repeat(100_000)), "damaged"),
    ] {
        let error = Engine::builder_from_plan(text).load().unwrap_err();
        assert!(error.kind() == ErrorKind::Plan && error.to_string().contains(cause), "{error}");
    }
}

fn resealed(mut file: Value) -> String {
    file["hash"] = blake3::hash(file["plan"].to_string().as_bytes()).to_hex().as_str().into();
    file.to_string()
}

#[test]
fn a_source_that_waits_for_itself_is_refused_whatever_its_reads_say() {
    for source in [
        r#"source own string when="flag" { value "'a'" }"#,
        r#"source own string { args flag }"#,
        r#"source own string { each item in="[flag | string]" }"#,
        r#"source own string { ask inner }; model m; prompt inner model=m { user when="flag" text="Hi." }"#,
    ] {
        let kdl =
            format!("input flag bool\n{source}\nprompt p {{ user tag=t text=\"{{{{ own | tojson }}}}\" }}");
        let built = promptplan::build(Project::new(&kdl).path()).unwrap();
        let mut file: Value = serde_json::from_str(&built).unwrap();
        let templates = file["plan"]["templates"].as_array_mut().unwrap();
        for template in templates.iter_mut().filter(|template| template["reads"] == json!(["flag"])) {
            template["reads"] = json!(["own"]);
        }
        let error = Engine::builder_from_plan(resealed(file)).load().unwrap_err();
        assert!(error.to_string().contains("source `own` depends on itself"), "{error}");
    }
}

#[test]
fn a_builtin_that_a_resealed_plan_gives_the_wrong_type_fails() {
    for (expression, from, to) in [
        // `clip` gets a number for its text.
        ("n | round(1)", r#""round""#, r#""clip""#),
        // An index that is out of range has a number for the source that its error quotes.
        ("range(1)[n]", r#"{"string":"range(1)[n]"}"#, r#"{"int":"7"}"#),
    ] {
        let kdl = format!("input n int\nprompt p {{ user text=\"{{{{ {expression} }}}}\" }}");
        let built = promptplan::build(Project::new(&kdl).path()).unwrap();
        let edited = serde_json::from_str::<Value>(&built).unwrap().to_string().replace(from, to);
        let engine = Engine::builder_from_plan(resealed(edited.parse().unwrap())).load().unwrap();
        let error = engine.assemble_blocking("p", json!({"n": 12345})).unwrap_err();
        assert!(error.to_string().contains("expected a string"), "{expression}: {error}");
    }
}

/// The hash catches accidents. Behind a hash that was made to fit, nothing may panic or hang either.
#[test]
fn no_number_in_a_resealed_plan_can_crash_the_runtime() {
    fn numbers<'a>(json: &'a mut Value, found: &mut Vec<&'a mut Value>) {
        match json {
            Value::Number(_) => found.push(json),
            Value::Array(items) => items.iter_mut().for_each(|item| numbers(item, found)),
            Value::Object(entries) => entries.values_mut().for_each(|item| numbers(item, found)),
            _ => {}
        }
    }
    let (original, mut refused): (Value, _) = (serde_json::from_str(&plan()).unwrap(), 0);
    for (index, number) in (0..).flat_map(|index| [0, 2, 999].map(|number| (index, number))) {
        let (mut file, mut found) = (original.clone(), Vec::new());
        numbers(&mut file["plan"], &mut found);
        let Some(place) = found.into_iter().nth(index) else { break };
        *place = number.into();
        let engine = Engine::builder_from_plan(resealed(file)).load();
        let done = engine.and_then(|engine| {
            engine.assemble_blocking("p", json!({"posts": [{"text": "x"}], "motto": "m"}))
        });
        refused += usize::from(done.is_err_and(|error| error.kind() == ErrorKind::Plan));
    }
    assert!(refused > 5, "only {refused} were refused");
}
