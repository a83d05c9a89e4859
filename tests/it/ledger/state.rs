//! `--state FILE`.

use super::*;
use crate::support::Ran;

const CHAT: &str = r#"
    input mood string trust=operator; input h messages trust=user
    block mood text="You are {{ mood }}."
    prompt p model=m { system { use mood }; history h }"#;

fn project(model: &str) -> Project {
    let turns = ["user", "assistant", "user"].map(|role| json!({"role": role, "content": "Hi."}));
    Project::new(&format!("{model}{CHAT}"))
        .with("1.json", json!({"mood": "calm", "h": turns[..1]}).to_string())
        .with("2.json", json!({"mood": "glum", "h": turns}).to_string())
}

#[test]
fn the_file_is_made_private_and_the_next_body_extends_the_last() {
    let project = project(SONNET);
    let render = |data| {
        let ran = project.run(&[
            "render",
            ".",
            "p",
            "--data",
            data,
            "--state",
            "s/c.json",
            "--format",
            "anthropic",
        ]);
        serde_json::from_str::<Value>(&ran.stdout).expect(&ran.stderr)
    };
    let (first, second) = (render("1.json"), render("2.json"));
    assert_eq!([&first["system"], &first["messages"][0]], [&second["system"], &second["messages"][0]]);
    assert!(second["messages"][3].to_string().contains("You are glum."));
    assert_eq!(std::fs::read_dir(project.join("s")).unwrap().count(), 1);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&project.join("s/c.json").metadata().unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn a_damaged_or_newer_file_is_refused_and_left_as_it_is() {
    let project = project(SONNET);
    let render = || project.run(&["render", ".", "p", "--data", "1.json", "--state", "c.json"]);
    render();
    let good = std::fs::read_to_string(project.join("c.json")).unwrap();
    for (text, cause) in [
        (good[..good.len() / 2].to_owned(), "is damaged"),
        (good.replace("calm", "clam"), "is damaged"),
        (good.replace("\"format\":2", "\"format\":3"), "newer than"),
        (r#"{"mood": "calm"}"#.to_owned(), "not a conversation state"),
    ] {
        project.write("c.json", &text);
        let ran = render();
        assert!(
            ran.stderr.starts_with("error: cannot use `c.json`: ") && ran.stderr.contains(cause),
            "{ran:?}"
        );
        assert_eq!((ran.status, &*ran.stdout), (1, ""));
        assert_eq!(std::fs::read_to_string(project.join("c.json")).unwrap(), text);
    }
}

#[test]
fn a_render_that_fails_writes_nothing() {
    // The assembly succeeds, but a body needs the model's id.
    let project = project("model m");
    let ran =
        project.run(&["render", ".", "p", "--data", "1.json", "--state", "c.json", "--format", "gemini"]);
    assert!(ran.status == 1 && !project.join("c.json").exists(), "{ran:?}");
}

#[test]
fn the_state_moves_on_only_with_a_result_that_was_written() {
    let project = project(SONNET);
    let render = |state| project.command(&["render", ".", "p", "--data", "1.json", "--state", state]);
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::of(render("s/c.json").stdout(closed));
    assert_eq!(
        (ran.status, &*ran.stderr),
        (1, "error: nothing read the result, so `s/c.json` is left as it was\n")
    );
    #[cfg(target_os = "linux")]
    {
        let ran = Ran::of(render("s/c.json").stdout(std::fs::File::create("/dev/full").unwrap()));
        assert_eq!(
            (ran.status, &*ran.stderr),
            (1, "error: cannot write the result: no space left on device\n")
        );
    }
    assert_eq!(project.join("s").read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn no_request_is_printed_whose_state_cannot_be_written() {
    let project = project(SONNET);
    std::os::unix::fs::symlink("gone/s", project.join("s")).unwrap();
    let ran = project.run(&["render", ".", "p", "--data", "1.json", "--state", "s/c.json"]);
    assert!(ran.stderr.starts_with("error: cannot write `s/c.json`: ") && ran.stdout.is_empty(), "{ran:?}");
}

#[cfg(feature = "http")]
#[test]
fn send_moves_the_state_on_only_once_it_has_an_answer() {
    let answer = (200, "", json!({"content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn"}));
    let provider =
        crate::requests::provider::Provider::replying(vec![answer.clone(), (400, "", json!({})), answer]);
    let project = project(&format!("{SONNET} base-url=\"{}\"", provider.url));
    let send = |data| {
        let ran = project.run(&["send", ".", "p", "--data", data, "--state", "c.json"]);
        (ran.status, std::fs::read_to_string(project.join("c.json")).unwrap())
    };
    let (first, refused, second) = (send("1.json"), send("2.json"), send("2.json"));
    assert_eq!([first.0, refused.0, second.0], [0, 1, 0]);
    assert!(first.1 == refused.1 && first.1 != second.1);
    let bodies = provider.received();
    assert_eq!(bodies[0].body["system"], bodies[2].body["system"]);
}
