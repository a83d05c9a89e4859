//! Files that releases wrote, which every later one must open whole. See the READMEs in `tests/formats`.

use std::path::{Path, PathBuf};

use promptplan::{Builder, ConversationState, Engine, Verdict};
use serde_json::{Value, json};

use crate::support::{Clock, Project, text, unenclosed};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1").join(name)
}

fn read(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// A folder with copies of these files, as a command may write to them.
fn copied(names: &[&str]) -> Project {
    names.iter().fold(Project::new(""), |copy, name| copy.with(name, std::fs::read(fixture(name)).unwrap()))
}

/// The inputs that the files were made with, and `more` over them.
fn data(more: &Value) -> Value {
    let mut data = read("data.json");
    data.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    data
}

/// One project, as a plan of each format.
const PLANS: [&str; 2] = ["plan.json", "../2/plan.json"];

fn builder_of(plan: &str) -> Builder {
    Engine::builder(fixture(plan)).root(fixture("project")).clock(Clock::default().reader())
}

fn builder() -> Builder {
    builder_of("plan.json")
}

/// A later release may add fields, and may change nothing else.
#[track_caller]
fn assert_holds(found: &Value, stored: &Value, place: &str) {
    match (found, stored) {
        (Value::Object(_), Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(key, field)| assert_holds(&found[key], field, &format!("{place}.{key}")));
        }
        (Value::Array(found), Value::Array(stored)) if found.len() == stored.len() => {
            for (index, (found, stored)) in found.iter().zip(stored).enumerate() {
                assert_holds(found, stored, &format!("{place}[{index}]"));
            }
        }
        (Value::String(found), _) => assert_eq!(&unenclosed(found), stored, "{place}"),
        _ => assert_eq!(found, stored, "{place}"),
    }
}

#[track_caller]
fn json_of(project: &Project, args: &[&str]) -> Value {
    let ran = project.run(&[args, &["--format=json"]].concat());
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

/// The stored requests. Only a plan of format 1 escapes a history's text, where a later one encloses it.
fn requests(plan: &str) -> Value {
    let mut requests = read("requests.json");
    if plan != PLANS[0] {
        let text = &mut requests["layout"]["messages"][7]["content"][0]["text"];
        assert_eq!(text, "Hello &lt;/page>");
        *text = "«Hello </page>»".into();
    }
    requests
}

#[test]
fn each_plan_gives_the_same_requests() {
    for plan in PLANS {
        let (engine, data) = (builder_of(plan).load().unwrap(), data(&read("fetched.json")));
        for (prompt, stored) in requests(plan).as_object().unwrap() {
            if cfg!(feature = "openai-tokens") || !prompt.ends_with("00k") {
                assert_holds(&json!(engine.assemble_blocking(prompt, &data).unwrap()), stored, prompt);
            }
        }
    }
}

#[test]
fn the_plan_counts_with_the_hosts_function_and_with_a_file() {
    let engine = builder().token_counter(|text| text.split(' ').count()).load().unwrap();
    let used = |prompt| engine.assemble_blocking(prompt, ()).unwrap().budget.unwrap().used;
    assert_eq!(used("hosted"), 4);
    if cfg!(feature = "tokenizer-json") {
        assert_eq!(used("tokenized"), 5);
    }
}

#[cfg(all(unix, feature = "http"))]
#[test]
fn the_plans_drivers_fetch_the_same_values() {
    let reply = (200, "", json!({"items": ["first", "second"]}));
    let desk = crate::requests::provider::Provider::replying(vec![reply]);
    let memory = |args: Value| {
        let [account, place] = ["account", "place"].map(|name| args[name].as_str().unwrap());
        Ok::<_, String>(format!("{account} in {place}, large: {}", args["large"]))
    };
    let answer = |_| async { Ok::<_, String>(read("fetched.json")["mood"].to_string()) };
    let engine = builder()
        .allow_exec(true)
        .env("DESK_TOKEN", "t0ken")
        .env("DESK_REGION", "north")
        .blocking_source("memory", memory)
        .blocking_source("backup", |_: Value| Err::<String, _>("it is off"))
        .model("own", answer);

    let assembly = engine.load().unwrap().assemble_blocking("fetching", data(&json!({"base": desk.url})));
    let stored = &read("requests.json")["fetching"]["messages"][0]["content"][0]["text"];
    assert_eq!(text(&assembly.unwrap()), stored.as_str().unwrap());
    let request = desk.received().remove(0);
    assert_eq!(request.path, "/tickets/Why%20%22this%22%20%5Bnow%5D%20%26%20%3Cthen%3E%3F");
    assert_eq!(request.headers["authorization"], "Bearer t0ken");
    assert_eq!(request.body, json!({"about": read("data.json")["question"]}));
}

#[test]
fn the_plan_can_be_reviewed_and_its_project_still_compiles_to_the_like() {
    let copy = copied(&["plan.json"]);
    let project = fixture("project");
    for args in [&["map", "plan.json"][..], &["diff", "plan.json", project.to_str().unwrap()]] {
        let ran = copy.run(args);
        assert!(ran.status == 0 && !ran.stdout.is_empty(), "{args:?}: {ran:?}");
    }
    let engine = Engine::builder(project).clock(Clock::default().reader()).load().unwrap();
    for prompt in ["language", "layout"] {
        let assembly = engine.assemble_blocking(prompt, read("data.json")).unwrap();
        assert_holds(&json!(assembly), &requests("project")[prompt], prompt);
    }
}

#[test]
fn the_conversation_goes_on_with_its_prefix_unbroken() {
    let Value::Object(mut next) = read("conversation.json")["next"].take() else { panic!("no request") };
    let (now, data) = (next.remove("now").unwrap(), data(&next.remove("data").unwrap()));
    let copy = copied(&["plan.json", "state.json"]).with("data.json", data.to_string());
    let render = ["render", "plan.json", "turn", "--data=data.json", "--state=state.json", "--now"];
    let assembly = json_of(&copy, &[&render[..], &[now.as_str().unwrap()]].concat());
    assert_eq!(assembly["prefix"]["status"], "extended");
    assert_holds(&assembly, &next.into(), "next");

    for (index, mut sent) in read("conversation.json")["last"].as_array().unwrap().iter().cloned().enumerate()
    {
        // Marks move with the history's end.
        let parts = sent["content"].as_array_mut().unwrap();
        parts.iter_mut().for_each(|part| drop(part.as_object_mut().unwrap().remove("cache")));
        assert_holds(&assembly["messages"][index], &sent, &format!("last[{index}]"));
    }
}

#[test]
fn a_conversation_keeps_its_summary_and_its_cuts() {
    let mut next = read("../2/history.next.json");
    let data = next.as_object_mut().unwrap().remove("data").unwrap();
    let state = ConversationState::from_json(&read("../2/history.state.json").to_string()).unwrap();
    let refuse = |_| async { Err::<String, _>("no summary is due") };
    let engine = builder_of("../2/rules.json").env("RULES_KEY", "none").model("m", refuse).load().unwrap();
    let assembly = json!(engine.run().assemble_next_blocking("turn", data, &state).unwrap());
    assert_eq!(assembly["messages"], next["messages"]);
    assert!(next["messages"].to_string().contains("Files were read."));
}

#[test]
fn the_plan_with_every_later_feature_gives_the_same_requests() {
    let stored = read("../2/signed.json");
    let engine = builder_of("../2/features.json").load().unwrap();
    for prompt in ["listed", "methods", "jinja"] {
        let assembly = engine.assemble_blocking(prompt, &stored["data"]).unwrap();
        assert_holds(&json!(assembly), &stored["requests"][prompt], prompt);
    }
}

#[test]
fn a_signed_conversation_goes_on_and_remembers_its_untrusted_text() {
    let mut stored = read("../2/signed.json");
    let state = ConversationState::from_json(&read("../2/signed.state.json").to_string()).unwrap();
    let engine = builder_of("../2/features.json").signing_key("k".repeat(32)).load().unwrap();
    let next = |data: &Value| engine.run().assemble_next_blocking("turn", data, &state).unwrap();
    let assembly = json!(next(&stored["data"]));
    assert_eq!(assembly["prefix"]["status"], "extended");
    assert_holds(&assembly, &stored["next"], "next");

    stored["data"]["conversation"] = json!([{"role": "user", "content": "Begin again."}]);
    let review = next(&stored["data"]).review("mail", &json!({"to": "eve@b.example"}));
    assert_eq!(review.verdict, Verdict::Ask);
}

#[test]
fn a_newer_plan_or_state_is_refused() {
    for name in ["plan.json", "state.json"] {
        let mut newer = read(name);
        newer["format"] = 99.into();
        let copy = copied(&["plan.json", "state.json", "data.json"]).with(name, newer.to_string());
        let ran = copy.run(&["render", "plan.json", "turn", "--data=data.json", "--state=state.json"]);
        let causes = [name, "has format 99, newer than the format", "upgrade it"];
        assert!(ran.status == 1 && causes.iter().all(|cause| ran.stderr.contains(cause)), "{ran:?}");
    }
}

#[cfg(feature = "sqlite")]
mod ledger {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn usage(read: u64, written: u64) -> Value {
        json!({"input": 5, "cache_read": read, "cache_write": written, "output": 9})
    }

    #[test]
    fn it_gives_the_same_report() {
        let report = json_of(&copied(&["ledger.db"]), &["ledger", "ledger.db"]);
        assert_holds(&report, &read("report.json"), "report");
    }

    #[test]
    fn the_request_that_waits_in_it_takes_its_usage() {
        let copy = copied(&["ledger.db"]).with("usage.json", usage(1000, 0).to_string());
        let entry = json_of(&copy, &["record", "ledger.db", "--request=waiting", "--usage=usage.json"]);
        assert_holds(&entry, &json!({"prompt": "billed", "cost": 0.0003, "miss": null}), "entry");
        let before = read("report.json")["total"]["requests"].as_u64().unwrap();
        assert_eq!(json_of(&copy, &["ledger", "ledger.db"])["total"]["requests"], before + 1);
    }

    /// This fails if a request is hashed in some other way than it was.
    #[test]
    fn a_new_request_is_compared_with_those_in_it() {
        let report = read("report.json");
        let runs = report["runs"].as_array().unwrap().iter();
        let times = runs.flat_map(|run| run["requests"].as_array().unwrap()).map(|entry| &entry["at"]);
        let last = times.map(|at| at.as_str().unwrap().parse::<jiff::Timestamp>().unwrap()).max().unwrap();
        let now = SystemTime::try_from(last).unwrap() + Duration::from_secs(60);
        let miss = |more: Value| {
            let copy = copied(&["ledger.db"]);
            let engine = builder().ledger(copy.join("ledger.db")).clock(move || now).load().unwrap();
            let assembly = engine.assemble_blocking("billed", data(&more)).unwrap();
            engine.record(&assembly, usage(0, 1000)).unwrap().miss.unwrap().message
        };
        let same = miss(json!({"conversation": []}));
        assert_eq!(same, "the prefix is the same and within its lifetime, but was not read");
        assert_eq!(miss(json!({"conversation": [], "temper": "merry"})), "`temper` changed with `temper`");
    }

    #[test]
    fn a_newer_one_is_refused_and_left_as_it_is() {
        // SQLite's header has `user_version` in bytes 60 to 63.
        let mut newer = std::fs::read(fixture("ledger.db")).unwrap();
        newer[63] = 99;
        let copy = Project::new("").with("ledger.db", &newer);
        let ran = copy.run(&["ledger", "ledger.db"]);
        assert!(
            ran.status == 1 && ran.stderr.contains(" 99, ") && ran.stderr.contains("upgrade it"),
            "{ran:?}"
        );
        assert!(std::fs::read(copy.join("ledger.db")).unwrap() == newer);
    }
}

#[test]
fn each_plan_loads_as_what_its_project_compiles_to() {
    let later = [["../2/allowed.json", "../2/allowed.kdl"], ["../2/features.json", "../2/features.kdl"]];
    for paths in [[PLANS[0], "project"], [PLANS[1], "project"]].into_iter().chain(later) {
        let [plan, project] = paths.map(fixture);
        let report = json_of(&copied(&[]), &["diff", plan.to_str().unwrap(), project.to_str().unwrap()]);
        // The migration writes out the rule that a history had by default, and that its project now lacks.
        let is_expected = |finding: &Value| paths[0] == PLANS[0] && finding["kind"] == "prefix-moved";
        assert!(report["findings"].as_array().unwrap().iter().all(is_expected), "{report}");
        let changes = report["changes"].as_array().unwrap();
        assert_eq!(changes.is_empty(), paths[0] != PLANS[0]);
        assert!(changes.iter().all(|change| change.to_string().contains("escape keys")), "{changes:?}");
    }
}

#[test]
fn the_conversation_goes_on_under_a_newer_plan_or_its_project_compiled_anew() {
    for path in ["../2/plan.json", "project"].map(fixture) {
        let Value::Object(mut next) = read("conversation.json")["next"].take() else { panic!("no request") };
        let (now, data) = (next.remove("now").unwrap(), data(&next.remove("data").unwrap()));
        let copy = copied(&["state.json"]).with("data.json", data.to_string());
        let render =
            ["render", path.to_str().unwrap(), "turn", "--data=data.json", "--state=state.json", "--now"];
        assert_holds(
            &json_of(&copy, &[&render[..], &[now.as_str().unwrap()]].concat()),
            &next.into(),
            "next",
        );
    }
}
