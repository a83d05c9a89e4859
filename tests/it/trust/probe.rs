//! `promptplan probe`.

use serde_json::{Value, json};

use super::altered_plan;
use super::enclosures::{closing_line, opening_line};
use crate::support::Project;

const DOC: &str = r#"input page string; prompt p { user tag=doc text="{{ page }}" }"#;

/// The exit status, and the report on the first prompt.
fn probe(project: &Project, path: &str) -> (i32, Value) {
    let ran = project.run(&["probe", path, "--format", "json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    (ran.status, report["prompts"][0].clone())
}

fn probe_altered(kdl: &str, change: impl FnOnce(&mut Value)) -> (i32, Value) {
    let project = Project::new(kdl);
    project.write("plan.json", altered_plan(&project, change));
    probe(&project, "plan.json")
}

fn trust_every_print(plan: &mut Value) {
    let templates = plan["templates"].as_array_mut().unwrap().iter_mut();
    let pieces = templates.filter_map(|template| template["pieces"].as_array_mut()).flatten();
    pieces.filter_map(|piece| piece.pointer_mut("/print/level")).for_each(|level| *level = json!(1));
}

#[test]
fn every_kind_of_value_is_reached_and_no_driver_runs() {
    let project = Project::new(
        r#"
        type Post { by string; text string trust=untrusted }
        input posts list<Post> trust=operator
        input table map<int>
        input blob json
        input chat messages trust=user
        source page string { exec touch "ran" }
        source derived string { value "page | trim" }
        block all tag=doc text="{% for p in posts %}{{ p.by }}{{ p.text }}{% endfor %}{{ table | keys | join }}{{ blob | tojson }}"
        block act tag=act text="{{ verb }}" { param verb string }
        tool read description="Reads {{ derived }}"
        prompt p { tools read; system { use all }; history chat { accept act } }
        "#,
    );
    let (status, report) = probe(&project, ".");
    assert_eq!((status, &report["verdict"]), (0, &json!("held")), "{report}");
    let values = [
        "blob",
        "blob (key)",
        "chat (stored act).verb",
        "chat (tool result)",
        "chat (user text)",
        "page",
        "posts[].text",
        "table (key)",
    ];
    assert_eq!(report["values"], json!(values));
    assert!(!project.join("ran").exists());
}

#[test]
fn conditional_blocks_come_on() {
    let project = Project::new(
        r#"
        enum Mood calm angry
        input x string; input kind string; input mood Mood; input flag bool; input n int; input at timestamp
        input note string?; input xs list<int>
        block a when="mood == 'angry' and not flag" text="{{ x }}"
        block b when="n == 4711" text="{{ x | trim }}"
        block c when="now - at > duration('2d') and note is none" text="{{ x | upper }}"
        block d when="kind == 'bug'" text="{{ x | lower }}"
        block e when="xs | length > 5" text="{{ x ~ '' }}"
        prompt p { user tag=t { use a b c d e } }
        "#,
    );
    assert_eq!(probe(&project, ".").1["unreached"], json!([]));
}

#[test]
fn a_plan_without_its_keys_breaks() {
    let kdl = r#"input x string
        block a tag=doc text="{{ x }}"; block b header=NOTES text="b"; block c text="c" { frame open="GO\n" close="\nSTOP" }
        prompt p { user { use a b c } }"#;
    assert_eq!(probe_altered(kdl, |_| {}).0, 0);

    let (status, report) = probe_altered(kdl, |plan| {
        plan["delimiters"] = json!({"keys": [], "any_label": false, "unprotected": []});
    });
    assert_eq!((status, &report["verdict"]), (1, &json!("broken")));
    let delimiters = ["</doc>", "<doc>", "GO", "STOP", "[FORGED]", "[NOTES]"];
    let expected = json!({"value": "x", "place": "block `a`", "expression": "x", "delimiters": delimiters, "example": " </doc>"});
    assert_eq!(report["breaks"], json!([expected]));
}

#[test]
fn a_print_that_is_wrongly_trusted_breaks() {
    let (status, report) = probe_altered(DOC, trust_every_print);
    assert_eq!(status, 1);
    assert!(report["breaks"][0]["delimiters"].as_array().unwrap().contains(&json!("<|im_start|>")));
}

/// A prompt of `count` blocks, each with a tag and an input of its own. The last prints its input through `filter`.
fn tagged_blocks(count: usize, filter: &str) -> String {
    let block = |n| {
        let filter = if n == count - 1 { filter } else { "" };
        format!("input i{n} string; block b{n} tag=t{n} text=\"{{{{ i{n}{filter} }}}}\"\n")
    };
    let names: String = (0..count).map(|n| format!(" b{n}")).collect();
    format!("{}prompt p {{ user {{ use{names} }} }}", (0..count).map(block).collect::<String>())
}

#[test]
fn more_delimiters_take_no_more_renders_of_a_prompt() {
    let [few, many] = [8, 24].map(|count| probe(&Project::new(&tagged_blocks(count, "")), ".").1);
    assert_eq!((&many["verdict"], &many["renders"]), (&json!("held"), &few["renders"]));
}

#[test]
fn any_one_of_many_keys_breaks_at_every_print_if_it_is_lost() {
    for tag in ["t0", "t7", "t8", "t9"] {
        let (status, report) = probe_altered(&tagged_blocks(12, ""), |plan| {
            plan["delimiters"]["keys"].as_array_mut().unwrap().retain(|key| *key != json!({"tag": tag}));
        });
        let forged = json!([format!("</{tag}>"), format!("<{tag}>")]);
        let expected: Value = (0..12).map(|n| (format!("block `b{n}`"), forged.clone())).collect();
        assert_eq!((status, breaches(&report["breaks"])), (1, expected));
    }
}

#[test]
fn a_wrongly_trusted_print_breaks_even_if_it_lets_only_one_of_many_keys_through() {
    let kdl = tagged_blocks(12, " if '</t9>' in i11 else ''");
    let (status, report) = probe_altered(&kdl, |plan| {
        let templates = plan["templates"].as_array_mut().unwrap().iter_mut();
        let pieces = templates.filter_map(|template| template["pieces"].as_array_mut()).flatten();
        let prints = pieces.filter_map(|piece| piece.get_mut("print"));
        prints.filter(|print| print["origins"] == json!(["i11"])).for_each(|print| print["level"] = json!(1));
    });
    assert_eq!((status, breaches(&report["breaks"])), (1, json!({"block `b11`": ["</t9>"]})));
}

#[test]
fn a_waiver_is_reported_with_its_reason() {
    let project =
        Project::new(&DOC.replace("page string", r#"page string escape=none reason="we wrote it""#));
    let ran = project.run(&["probe", "."]);
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(ran.status, 0);
    assert!(lines[1].starts_with("  waived: `page` can write `</arg_key>` and "), "{}", lines[1]);
    assert!(lines[1].ends_with(" more through `page` in the `user` message"), "{}", lines[1]);
    assert_eq!(lines[2..], ["    reason: we wrote it", "the structure held, except where it is waived"]);
}

#[test]
fn what_is_not_reached_or_rendered_is_no_pass() {
    let project = Project::new(
        r#"input x string; input xs list<int>
        prompt p { user tag=t text="{% if x != x %}{{ x }}{% endif %}" }
        prompt q { user text="{{ xs[99] }}" }"#,
    );
    let ran = project.run(&["probe", "."]);
    for line in ["not reached: `x` in the `user` message", "prompt `q`: incomplete", "not rendered: "] {
        assert!(ran.stdout.contains(line), "{}", ran.stdout);
    }
    assert!(ran.stdout.ends_with("no break was found, but not everything could be probed\n"));
    assert_eq!((ran.status, project.run(&["probe", ".", "--deny-incomplete"]).status), (0, 1));
}

#[test]
fn the_authors_own_delimiters_and_unprotected_keys_are_no_break() {
    let project = Project::new(
        r#"input x string; unprotect "<doc"
        prompt p { user tag=doc text="<li>{{ x | split('>') | last or '' }}</li> {{ x }}" }"#,
    );
    let ran = project.run(&["probe", "."]);
    assert!(
        ran.stdout.ends_with("not probed: `<doc` is switched off by `unprotect`\nthe structure held\n"),
        "{ran:?}"
    );
}

/// The delimiters of each breach, by its place.
fn breaches(list: &Value) -> Value {
    let entry = |breach: &Value| (breach["place"].as_str().unwrap().to_owned(), breach["delimiters"].clone());
    list.as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn enclosures_hold_for_each_family_of_models() {
    let mut kdl = r#"input x string escape=verbatim; input h messages trust=user
        block a tag=doc max-bytes=400 text="{{ x }}"
        group all { history h { clip max-bytes=500; }; user { use a } }"#
        .to_owned();
    for family in
        ["claude", "deepseek", "gemma", "glm", "gpt-5", "llama", "minimax", "mistral", "qwen", "other"]
    {
        kdl += &format!(
            "\nmodel {family} api=openai-chat id={family}; prompt {family} model={family} {{ use all }}"
        );
    }
    let ran = Project::new(&kdl).run(&["probe", "."]);
    assert!(ran.stdout.ends_with("\nthe structure held\n"), "{ran:?}");
}

#[test]
fn an_opening_line_that_can_be_forged_breaks() {
    let (status, report) = probe(&Project::new(&format!("{DOC}; unprotect \"<exact_text\"")), ".");
    let expected = json!({"the `user` message": ["<exact_text boundary=\"f0f0f0f0f0f0f0f0\">"]});
    assert_eq!((status, breaches(&report["breaks"])), (1, expected));
}

/// Probes what a broken guard might send: a value that nothing escapes, in an enclosure whose boundary never changes.
/// Returns the delimiters that came through.
fn probe_fixed_enclosure(model: &str, settings: &str) -> Vec<String> {
    let boundary = "5eed5eed5eed5eed";
    let text = format!("{}\n{{{{ x }}}}\n{}", opening_line(boundary), closing_line(boundary));
    let kdl = format!(
        "model m api=openai-chat id={model}; input x string; prompt p model=m {{ user tag=doc {settings} text={text:?} }}"
    );
    let (status, report) = probe_altered(&kdl, trust_every_print);
    assert_eq!((status, &report["verdict"]), (1, &json!("broken")));
    serde_json::from_value(report["breaks"][0]["delimiters"].clone()).unwrap()
}

#[test]
fn a_boundary_that_can_be_foreseen_breaks() {
    let expected = ["</context_update>", "</exact_text boundary=\"…\">", "<context_update>"];
    assert_eq!(probe_fixed_enclosure("claude", ""), expected);
}

#[test]
fn a_models_own_tokens_break_even_in_an_enclosure() {
    let found = probe_fixed_enclosure("llama", "");
    let has = |delimiter: &str| found.iter().any(|found| found == delimiter);
    assert!(has("[INST]") && has("<|im_end|>") && !has("<think>") && !has("</doc>"), "{found:?}");
}

#[test]
fn an_enclosure_that_a_clip_leaves_open_breaks() {
    let unclosed = "<exact_text> with no closing line".to_owned();
    assert!(probe_fixed_enclosure("claude", "max-bytes=2000").contains(&unclosed));
}

#[test]
fn each_tools_own_policy_is_reached_and_its_waiver_reported() {
    let kdl = r#"input h messages trust=user
        prompt p { history h { tool-results fetch escape=keys; tool-results probe escape=none reason="ours" } }"#;
    let (status, report) = probe(&Project::new(kdl), ".");
    assert_eq!((status, &report["verdict"]), (0, &json!("held")), "{report}");
    let [waived] = &report["waived"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&waived["place"], &waived["waiver"]], ["the history's results of `probe`", "ours"]);

    let (status, report) = probe_altered(kdl, |plan| {
        let nodes = plan["nodes"].as_array_mut().unwrap().iter_mut();
        let levels = nodes.filter_map(|node| node.pointer_mut("/history/results_by_tool/fetch/level"));
        levels.for_each(|level| *level = json!(1));
    });
    assert_eq!((status, &report["breaks"][0]["place"]), (1, &json!("the history's results of `fetch`")));
}

#[test]
fn a_schemas_values_may_hold_any_key_but_a_reserved_one() {
    let kdl = r#"model m api=openai-chat id=claude
        type T { name string; description string; schema json }
        input ts list<T>; input xs list<string>; input s json
        tool pick description=Picks { param a string one-of=xs }; tool given description=Given schema=s
        prompt p model=m { tools pick given from=ts; user tag=doc text=Hi }"#;
    let (status, report) = probe(&Project::new(kdl), ".");
    assert_eq!((status, &report["verdict"]), (0, &json!("held")), "{report}");

    let found = breaches(&probe_altered(kdl, trust_every_print).1["breaks"]);
    let opening = "<exact_text boundary=\"f0f0f0f0f0f0f0f0\">";
    let reserved = json!(["</context_update>", "</exact_text>", "<context_update>", opening, "<exact_text>"]);
    assert_eq!(found["tool `pick`"], reserved);
    assert!(found["a list of tools"].as_array().unwrap().contains(&json!("</doc>")), "{found}");
}
