//! What `diff` tells a reviewer, from projects and from built plans alike.

use serde_json::Value;

use super::diff::{build, json, versions};

const BASE: &str = r#"
    trust partner below=model
    type Post { author string escape=line; text string trust=untrusted }
    const api string "https://api.example"
    secret token env=TOKEN
    protect "<<END>>"
    model m api=anthropic id=one
    input task string trust=user
    input chat messages trust=user
    input note string trust=partner
    source posts list<Post> trust=user { args task }
    source status string { http "{{ api }}/status" { header Authorization "{{ token }}" } }
    tool search description="Searches."
    tool read description="Reads."
    block rules text="Use search, and re-read nothing."
    block event tag=event text="{{ what }}" { param what string }
    block recent tag=posts text="{% for p in posts %}{{ p.author }} {{ p.text }}{% endfor %}"
    block asked tag=task text="{{ task }} {{ note }}"
    block health tag=health text="{{ status }}"
    group base min-trust=operator { use rules }
    prompt turn model=m {
        tools search read
        system { use base; cache "1h"; use recent }
        history chat { accept event }
        cache "5m"
        user { use asked health }
    }
"#;

/// The findings of these kinds, after each replacement has been made in `BASE`.
fn found(kinds: &[&str], edits: &[(&str, &str)]) -> Vec<String> {
    let edited = edits.iter().fold(BASE.to_owned(), |kdl, (from, to)| {
        assert!(kdl.contains(from), "{from}");
        kdl.replace(from, to)
    });
    found_between(kinds, BASE, &edited)
}

fn found_between(kinds: &[&str], old: &str, new: &str) -> Vec<String> {
    let project = versions(old, new);
    build(&project);
    let findings = json(&project, "old", "new")["findings"].clone();
    assert_eq!(json(&project, "old.json", "new.json")["findings"], findings);
    let is_wanted = |finding: &&Value| kinds.contains(&finding["kind"].as_str().unwrap());
    let wanted = findings.as_array().unwrap().iter().filter(is_wanted);
    wanted.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

const SAFETY: &[&str] = &["trust-raised", "new-waiver", "protection-lost", "new-access", "new-exposure"];

#[track_caller]
fn assert_safety(edits: &[(&str, &str)], expected: &[&str]) {
    assert_eq!(found(SAFETY, edits), expected, "{edits:?}");
}

#[test]
fn raised_trust_is_found_on_a_value_a_field_a_param_and_a_level() {
    assert_safety(
        &[("note string trust=partner", "note string trust=operator")],
        &["input `note` was `partner` and is now `operator`, so it is no longer guarded"],
    );
    assert_safety(
        &[(" trust=untrusted }", " trust=model }")],
        &["source `posts` was `untrusted` and is now `model`"],
    );
    assert_safety(
        &[("what string", "what string trust=user")],
        &["text from the stored param `what` in block `event` was `untrusted` and is now `user`"],
    );
    assert_safety(
        &[("below=model", "below=operator")],
        &["input `note` is `partner`, a level that now stands higher"],
    );
    assert_safety(
        &[
            ("input note string trust=partner", "input memo string trust=operator"),
            ("{{ note }}", "{{ memo }}"),
        ],
        &["the text of input `memo` is new, and as `operator` it is not guarded"],
    );
}

#[test]
fn a_new_waiver_is_found_wherever_it_is_declared() {
    let waived = "escape=none reason=Safe";
    let status = "`untrusted` text from `status` in block `health` has `escape=none`: Safe";
    assert_safety(&[("tag=health", &format!("tag=health {waived}"))], &[status]);
    assert_safety(&[("status string", &format!("status string {waived}"))], &[status]);
    assert_safety(
        &[("accept event", &format!("accept event; tool-results {waived}"))],
        &[
            "`untrusted` text from the tool results in `chat` in the history of prompt `turn` has `escape=none`: Safe",
        ],
    );
    let project =
        versions(BASE, &BASE.replace("{ use rules }", "{ use rules; allow retired-name reason=Old }"));
    let finding = &json(&project, "old", "new")["findings"][0];
    assert_eq!(finding["message"], "group `base` allows the warning `retired-name`: Old");
}

#[test]
fn lost_protection_is_found_even_behind_a_rename() {
    let rule = |block| format!("text from `posts` in block `{block}` no longer takes the rule `line`");
    assert_safety(&[(" escape=line", "")], &[&rule("recent")]);
    assert_safety(&[(" escape=line", ""), ("recent", "latest")], &[&rule("latest")]);
    assert_safety(&[(" escape=line", ""), ("p.author", "p.author | upper")], &[&rule("recent")]);
    assert_safety(
        &[(" tag=task", "")],
        &[
            "text from `note` in block `asked` no longer has a frame",
            "text from `task` in block `asked` no longer has a frame",
        ],
    );
    assert_safety(
        &[("protect \"<<END>>\"", "unprotect \"<posts\"")],
        &["`<<END>>` is no longer protected", "`unprotect` lets data write `<posts`"],
    );
    assert_safety(&[(" min-trust=operator", "")], &["group `base` no longer has `min-trust=operator`"]);
    assert_safety(
        &[("min-trust=operator", "min-trust=user")],
        &["the `min-trust` of group `base` was `operator` and is now `user`"],
    );
    assert_safety(
        &[("use base;", "use rules;")],
        &["the `min-trust=operator` of group `base` no longer covers block `rules`"],
    );
}

#[test]
fn a_level_that_stops_needing_a_frame_is_found() {
    let project = versions(BASE, &format!("{BASE}\ntrust untrusted framed=#false"));
    let finding = &json(&project, "old", "new")["findings"][0];
    assert_eq!(finding["message"], "`untrusted` text no longer needs a frame");
}

#[test]
fn new_access_is_found_through_consts_too() {
    let source = |driver: &str| format!("source extra string? {{ {driver} }}\n    tool search");
    for (driver, expected) in [
        ("exec git log \"-n 1\"", "source `extra` runs `git log \"-n 1\"`"),
        ("file \"data/notes.txt\"", "source `extra` reads the file `data/notes.txt`"),
        ("env HOME", "source `extra` reads the variable `HOME`"),
        ("http \"https://new.example:8080/a?b\"", "source `extra` connects to `https://new.example:8080`"),
    ] {
        assert_safety(&[("tool search", &source(driver))], &[expected]);
    }
    assert_safety(
        &[("api.example", "other.example")],
        &[
            "source `status` connects to `{{ api }} (api = \"https://other.example\")`",
            "source `status` sends the secret `TOKEN to {{ api }} (api = \"https://other.example\")`",
        ],
    );
    assert_safety(
        &[("id=one", "id=one base-url=\"https://proxy.example/v1\"")],
        &["model `m` connects to `https://proxy.example`"],
    );
}

#[test]
fn what_is_read_here_and_newly_sent_to_a_known_host_is_found() {
    let kdl = |http: &str| {
        format!(
            r#"source home string {{ env HOME }}; source notes string {{ file "notes.txt" }}
            source log string {{ exec git log }}; source loud string {{ value "home | upper" }}
            source s string {{ {http} }}
            prompt p {{ user tag=t text="{{{{ s }}}}" }}"#
        )
    };
    let old = kdl(r#"http "https://a.example/x""#);
    for (http, sent) in [
        (r#"http "https://a.example/x?q={{ home }}""#, "the variable `HOME"),
        (r#"http "https://a.example/{{ loud }}""#, "the variable `HOME"),
        (r#"args q="home ~ '!'"; http "https://a.example/x?q={{ q }}""#, "the variable `HOME"),
        (r#"http "https://a.example/x" { header X "{{ notes }}" }"#, "the file `notes.txt"),
        (r#"http "https://a.example/x" method=POST { body "{{ log | tojson }}" }"#, "the output of `git log"),
    ] {
        let expected = format!("source `s` sends {sent} to https://a.example`");
        assert_eq!(found_between(&["new-access"], &old, &kdl(http)), [expected]);
    }
}

#[test]
fn another_spelling_or_name_is_no_finding() {
    let old = r#"const dir string "a"; const all list<int> "[1]"
        source s string { file "{{ dir|upper }}/x" }
        block each_one text="{{ n }}" { each n in="all" }
        prompt p { system { use each_one; cache "1h" }; user tag=t text="{{ s }}" }"#;
    let new = old.replace("dir|upper", "dir | upper").replace("each_one", "every_one");
    assert_eq!(found_between(&["new-access", "prefix-moved"], old, &new), [""; 0]);
}

#[test]
fn foreign_text_that_moves_into_the_system_message_is_found() {
    assert_safety(
        &[("use recent }", "use recent health }")],
        &["`untrusted` text from `status` now reaches a system message, in block `health`"],
    );
}

#[test]
fn harmless_and_stricter_edits_raise_no_alarm() {
    for edits in [
        &[("recent", "latest"), ("base", "ground"), ("tag=health", "header=HEALTH")][..],
        &[("task string trust=user", "task string trust=model"), ("list<Post> trust=user", "list<Post>")],
        &[("trust partner", "trust staff below=operator; trust ally below=model; trust partner")],
        &[("{{ p.text }}", "{{ p.text }} {{ p.text | upper }}"), ("/status", "/health")],
        &[("{{ p.author }} ", "")],
        &[
            ("block rules", "block rules min-trust=operator"),
            ("base min-trust=operator { use rules }", "all { use rules }"),
            ("use base", "use all"),
        ],
        &[("use asked health", "use asked")],
    ] {
        assert_safety(edits, &[]);
    }
}

#[test]
fn a_moved_prefix_is_found_with_its_first_cause() {
    let miss = |place: &str, marks: &str| {
        vec![format!("the prefix changes at {place}, so {marks} cache marks will miss")]
    };
    for (from, to, expected) in [
        ("nothing.", "little.", miss("block `rules`", "all 2")),
        ("\"Reads.\"", "\"Opens.\"", miss("tool `read`", "all 2")),
        ("id=one", "id=two", miss("the model", "all 2")),
        ("tag=posts", "tag=feed", miss("block `recent`", "1 of 2")),
        ("; use recent }", " }", miss("block `recent`", "1 of 2")),
        ("{ args task }", "ttl=request { args task }", miss("block `recent`", "1 of 2")),
        ("\"1h\"", "\"5m\"", vec!["the 1h cache mark after block `rules` now lasts 5m".to_owned()]),
        (
            "cache \"1h\"; use recent",
            "use recent; cache \"1h\"",
            vec!["the 1h cache mark after block `rules` has moved or is gone".to_owned()],
        ),
        ("tag=health", "tag=state", vec![]),
        ("rules", "laws", vec![]),
        ("use base;", "use rules;", vec![]),
        ("accept event", "accept event rules", vec![]),
    ] {
        assert_eq!(found(&["prefix-moved"], &[(from, to)]), expected, "{to}");
    }
}

#[test]
fn what_breaks_the_host_is_found() {
    for (edits, expected) in [
        (&[("prompt turn", "prompt step")][..], "prompt `turn` is gone"),
        (&[(" { accept event }", "")], "prompt `turn` no longer accepts the stored block `event`"),
        (&[("note string", "note int")], "the type of input `note` has changed"),
        (&[("input note", "source note")], "prompt `turn` now needs the host's function `note`"),
        (&[("env=TOKEN", "env=KEY")], "prompt `turn` now needs the environment variable `KEY`"),
        (
            &[("args task", "args task n=\"1\"")],
            "source `posts` has the new argument `n`, which the host's function may ignore",
        ),
    ] {
        assert_eq!(found(&["breaks-host"], edits), [expected]);
    }
}

#[test]
fn a_removed_tool_is_found_only_as_a_whole_word() {
    let named = "tool `search` is no longer offered, but block `rules` still names it";
    assert_eq!(found(&["removed-tool"], &[("tools search read", "")]), [named]);
    let in_const = [
        ("tools search", "tools"),
        ("Use search", "{{ hint }}"),
        ("const api", "const hint string \"Try search.\"; const api"),
    ];
    assert_eq!(found(&["removed-tool"], &in_const), [named]);
    let computed = ("const api", r#"source hint string { value "'Try search.'" }; const api"#);
    assert_eq!(found(&["removed-tool"], &[in_const[0], in_const[1], computed]), [named]);
    assert_eq!(
        found(&["removed-tool"], &[("tools search", "tools"), ("Use search", "Do research")]),
        [""; 0]
    );
}

#[test]
fn a_computed_value_is_followed_through_its_items_and_its_condition() {
    let old = r#"
        const is_near bool #true
        source mirrors string { each url in="['https://a.example']"; value "url" }
        source near string when="is_near" on-error=none { value "'https://near.example'" }
        source first string { http "{{ mirrors | values | join('') }}/x" }
        source second string { http "{{ near | default('https://far.example') }}/x" }
        block urls text="{{ mirrors | tojson }} {{ near | default('') }}"
        prompt p { system { use urls; cache "1h" }; user tag=t text="{{ first }} {{ second }}" }
    "#;
    for (from, to, source) in [("a.example", "b.example", "first"), ("#true", "#false", "second")] {
        let found = found_between(&["new-access", "prefix-moved"], old, &old.replace(from, to));
        let [access, prefix] = &found[..] else { panic!("{found:?}") };
        assert!(access.starts_with(&format!("source `{source}` connects to")), "{access}");
        assert!(prefix.contains("block `urls`"), "{prefix}");
    }
}
