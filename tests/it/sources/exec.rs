use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::host::{Rig, kdl, summary, wait_until};
use crate::support::{Project, Ran};

fn run(ty: &str, words: &str, data: Value) -> String {
    let project = Project::new(
        &kdl(&format!("input x string?; source s {ty} {{ exec {words} }}"), "{{ s | tojson }}")
            .replace("user text", "user tag=t text"),
    );
    let seen = summary(project.builder().allow_exec(true).load().unwrap().assemble_blocking("p", data));
    seen.replace("<t>\n", "").replace("\n</t> [fetched]", "")
}

#[test]
fn a_program_runs_only_if_the_host_allows_it() {
    let error =
        summary(Project::new(&kdl(r#"source s int { exec echo "1" }"#, "{{ s }}")).assemble(json!({})));
    assert!(error.contains("it would run `echo`; allow that with `--allow-exec`"), "{error}");
}

#[test]
fn output_is_text_or_json_and_no_shell_reads_the_arguments() {
    assert_eq!(run("list<int>", r#"echo "[1, 2]""#, json!({})), "[1,2]");
    assert_eq!(
        run("string", r#"echo "{{ x | default('') }}""#, json!({"x": "$HOME; `id` *"})),
        r#""$HOME; `id` *\n""#
    );
}

#[test]
fn data_cannot_start_an_option_unless_options_are_over() {
    let refused = "cannot start an argument with `-`, unless `--` comes before";
    for (words, x) in [(r#""X""#, "-n"), (r#""X-n""#, ""), (r#""X" "X""#, "--")] {
        let seen =
            run("string", &format!("echo {}", words.replace('X', "{{ x | default('') }}")), json!({"x": x}));
        assert!(seen.contains(refused), "{words}: {seen}");
    }
    assert_eq!(run("string", r#"echo "--" "{{ x | default('') }}""#, json!({"x": "-n"})), r#""-- -n\n""#);
}

#[test]
fn a_failure_says_why() {
    for (words, expected) in [
        (r#"sh "-c" "echo 1; echo oh no >&2; exit 3""#, "`sh` ended with exit status: 3: oh no"),
        ("\"./absent\"", "cannot run `./absent`: no such file or directory"),
        ("yes", "cannot run `yes`: its output is larger than the limit of 16 MiB"),
    ] {
        assert_eq!(run("string", words, json!({})), format!("Source: source `s` failed: {expected}"));
    }
}

#[test]
fn a_path_starts_from_the_file_that_names_it() {
    let project = Project::new(&kdl("", "{{ s }}")).with("sub/s.kdl", r#"source s int { exec "./say" "7" }"#);
    std::os::unix::fs::symlink("/bin/echo", project.join("sub/say")).unwrap();
    let engine = project.builder().allow_exec(true).load().unwrap();
    assert_eq!(summary(engine.assemble_blocking("p", ())), "7 [fetched]");
}

#[test]
fn secrets_are_not_in_a_programs_environment() {
    let project =
        Project::new(&kdl("secret token env=TOKEN; source s string trust=operator { exec env }", "{{ s }}"));
    let variables = [("TOKEN", "hunter2"), ("PROMPTPLAN_TOKEN", "hunter2"), ("PLAIN", "seen")];
    let ran = Ran::of(project.command(&["render", ".", "p", "--allow-exec"]).envs(variables));
    assert!(ran.stdout.contains("PLAIN=seen") && !ran.stdout.contains("hunter2"), "{}", ran.stderr);
}

/// A zombie that we did not start is for its new parent to reap.
fn has_ended(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    test_kill_process(pid).is_err() || status.contains(") Z ")
}

#[tokio::test]
async fn a_program_that_times_out_is_killed_and_reaped_with_its_children() {
    let source = r#"input out string trust=operator
        source s int timeout="1h" { exec sh "-c" "sleep 600 & echo $$ $! > $0; wait" "{{ out }}" }"#;
    let rig = Rig::of(&kdl(source, "{{ s }}"), |builder| builder.allow_exec(true));
    let out = rig.project.join("pids");
    let request = rig.start(json!({"out": out}));
    let pids = tokio::task::spawn_blocking(move || {
        let read = || std::fs::read_to_string(&out).unwrap_or_default();
        wait_until("the program has started", || read().ends_with('\n'));
        read().split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect::<Vec<_>>()
    });
    let [program, child] = pids.await.unwrap()[..] else { panic!("expected two process ids") };
    assert!(!has_ended(program) && !has_ended(child));

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3_600)).await;
    assert_eq!(request.await.unwrap(), "Source: source `s` failed: it timed out after 1h");
    let gone = move || test_kill_process(program).is_err() && has_ended(child);
    tokio::task::spawn_blocking(move || wait_until("both are gone", gone)).await.unwrap();
}
