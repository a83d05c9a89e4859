//! A prompt's version, and the rollouts that split it.

use serde_json::{Value, json};

use crate::support::{Project, text};

const KDL: &str = r#"
    model main api=anthropic id="claude-sonnet-5-5" max-output-tokens=64
    const product string "Desk"
    enum Mood calm brisk
    input user string trust=operator
    input note string?
    source shout string { value "user ~ '!'" }
    tool find description="Finds." { param mood Mood }
    block greet text="{{ word }}, from {{ product }}." { param word string trust=operator default="Hello" }
    block note tag=note when="note" text="{{ note }}"
    prompt p model=main { tools find; system { use greet note }; cache "5m"; user text="{{ shout }}" }"#;

fn version(kdl: &str, data: Value) -> String {
    Project::new(kdl).assemble(data).unwrap().version
}

#[test]
fn data_leaves_it_alone_even_when_it_turns_a_block_on() {
    let first = version(KDL, json!({"user": "a"}));
    assert_eq!(first.len(), 12);
    assert_eq!(version(KDL, json!({"user": "b", "note": "Hi."})), first);
}

#[test]
fn edits_elsewhere_leave_it_alone() {
    let elsewhere = r#"
        trust partner below=operator
        model other api=gemini id="gemini-3-pro"
        input a string
        source b string { value "a" }
        block first tag=first text="{{ x }} {{ b }}" { param x string default="x" }
        prompt a { user { use first } }"#;
    let expected = version(KDL, json!({"user": "a"}));
    for kdl in [
        format!("{elsewhere}\n{KDL}"),
        format!("{KDL}\n// A comment.\n{elsewhere}"),
        KDL.replace("block greet ", "block greet about=\"Opens.\" "),
        KDL.replace("{{ product }}", "{{product}}"),
        KDL.replace("max-output-tokens=64", "max-output-tokens=64 timeout=\"9s\" { price input=1 }"),
    ] {
        assert_eq!(version(&kdl, json!({"user": "a"})), expected, "{kdl}");
    }
}

#[test]
fn each_edit_of_its_text_or_settings_changes_it() {
    let edits = [
        ("from", "by"),
        ("\"Desk\"", "\"Table\""),
        ("\"Hello\"", "\"Hi\""),
        ("calm brisk", "calm"),
        ("Finds.", "Searches."),
        ("tag=note", "tag=memo"),
        ("when=\"note\"", "when=\"note and user\""),
        ("use greet note", "use note greet"),
        ("'!'", "'?'"),
        ("\"5m\"", "\"1h\""),
        ("tokens=64", "tokens=65"),
        ("sonnet", "opus"),
        ("input note string?", "input note string? escape=line"),
    ];
    let edited = edits.iter().map(|(old, new)| KDL.replace(old, new)).chain([KDL.to_owned()]);
    let versions: std::collections::BTreeSet<_> =
        edited.map(|kdl| version(&kdl, json!({"user": "a"}))).collect();
    assert_eq!(versions.len(), edits.len() + 1);
}

#[test]
fn the_prompt_that_summarizes_its_history_counts() {
    let kdl = r#"model m api=anthropic id="claude-sonnet-5-5"
        input conversation messages trust=user
        prompt p model=m { budget tokens=999; history conversation { summarize handover } }
        prompt handover { user text="Sum it up." }"#;
    let data = json!({"conversation": [{"role": "user", "content": "Hi."}]});
    assert_ne!(version(kdl, data.clone()), version(&kdl.replace("Sum it up", "List the files"), data));
}

const ROLLOUT: &str = r#"
    input user string trust=operator
    block base text="Help."
    block trial when="user | bucket('brevity') < 50" text="Be brief."
    prompt p { user { use base trial } }"#;

/// A user in the trial, and one outside it.
fn arms(kdl: &str) -> [Value; 2] {
    let engine = Project::new(kdl).builder().load().unwrap();
    let users = || (0..).map(|number| json!({"user": format!("u{number}")}));
    let is_in = |data: &Value| text(&engine.assemble_blocking("p", data).unwrap()).contains("brief");
    [users().find(is_in).unwrap(), users().find(|data| !is_in(data)).unwrap()]
}

#[test]
fn each_arm_of_a_rollout_has_its_own_and_those_left_out_keep_theirs() {
    let by_source = ROLLOUT.replace("user | bucket('brevity') < 50", "is_in")
        + "\nsource is_in bool { value \"user | bucket('brevity') < 50\" }";
    let before = version("block base text=\"Help.\"\nprompt p { user { use base } }", json!({}));
    for kdl in [ROLLOUT, &by_source] {
        let [inside, outside] = arms(kdl);
        let reworded = kdl.replace("Be brief.", "Be very brief.");
        assert_eq!(version(kdl, outside.clone()), before);
        assert_eq!(version(&reworded, outside), before);
        assert_ne!(version(kdl, inside.clone()), before);
        assert_eq!(version(&kdl.replace("< 50", "< 90"), inside.clone()), version(kdl, inside.clone()));
        assert_ne!(version(&reworded, inside.clone()), version(kdl, inside));
    }
}

#[test]
fn the_ledger_sums_each_version() {
    let project = Project::new(ROLLOUT);
    let engine = project.builder().ledger(project.join("ledger.db")).load().unwrap();
    let [inside, outside] = arms(ROLLOUT);
    let mut expected = Vec::new();
    for (data, requests) in [(inside, 2), (outside, 3)] {
        let assembly = engine.assemble_blocking("p", data).unwrap();
        for _ in 0..requests {
            let entry = engine.record(&assembly, json!({"input_tokens": 5, "output_tokens": 1})).unwrap();
            assert_eq!(entry.version.as_ref(), Some(&assembly.version));
        }
        expected.push((Some(assembly.version), requests));
    }
    let rows = engine.cache_report().unwrap().versions;
    assert_eq!(Vec::from_iter(rows.into_iter().map(|row| (row.version, row.total.requests))), expected);
    let printed = project.run(&["ledger", "ledger.db"]).stdout;
    assert!(expected.iter().all(|(version, _)| printed.contains(version.as_ref().unwrap())), "{printed}");
}

fn buckets(expression: &str) -> Vec<u64> {
    let kdl = format!(
        "prompt p {{ user text=\"{{% for n in range(4000) %}}{{{{ {expression} }}}} {{% endfor %}}\" }}"
    );
    Project::new(&kdl).text(json!({})).split_whitespace().map(|number| number.parse().unwrap()).collect()
}

#[test]
fn buckets_are_even_and_unrelated_between_rollouts() {
    let [first, second] = ["n | bucket('a')", "n | bucket('b')"].map(buckets);
    assert_eq!((first.iter().min(), first.iter().max()), (Some(&0), Some(&99)));
    let in_first = first.iter().filter(|bucket| **bucket < 25).count();
    let in_both = first.iter().zip(&second).filter(|(a, b)| **a < 25 && **b < 25).count();
    assert!((900..1100).contains(&in_first) && (200..300).contains(&in_both), "{in_first} {in_both}");
    assert_eq!(buckets("n | string | bucket('a')"), first);
}

#[test]
fn a_bucket_is_the_hash_that_the_manual_states() {
    let hash = blake3::hash(b"brevity\0ada");
    let expected = u64::from_le_bytes(*hash.as_bytes().first_chunk().unwrap()) % 1000;
    let render = |count| {
        Project::new(&format!("prompt p {{ user text=\"{{{{ 'ada' | bucket('brevity', {count}) }}}}\" }}"))
            .assemble(json!({}))
    };
    assert_eq!(text(&render(1000).unwrap()), expected.to_string());
    assert!(render(0).unwrap_err().to_string().contains("`bucket` needs a `count` of at least 1"));
}
