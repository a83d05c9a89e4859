use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn counted_by(tokenizer: &str) -> Project {
    Project::new(&format!(
        r#"input x string trust=operator
           prompt p {{ budget tokens=99999 tokenizer="{tokenizer}"; user text="{{{{ x }}}}" }}"#
    ))
}

#[test]
fn the_host_counts_sizes_and_budgets() {
    let project = Project::new(
        r#"prompt p { budget tokens=9 tokenizer=host; user text="one two three four" max-tokens=2 }"#,
    );
    let engine = project.builder().token_counter(|text| text.split(' ').count()).load().unwrap();
    let assembly = engine.assemble_blocking("p", ()).unwrap();
    assert_eq!(texts(&assembly), ["one two…"]);
    assert_eq!(
        (json!(assembly.budget)["counter"].as_str(), assembly.budget.unwrap().used),
        (Some("host"), 2)
    );
    assert_fails(project.assemble(json!({})), ErrorKind::Setup, "the host gave no counter");
}

#[test]
fn each_text_is_counted_once_and_old_messages_never() {
    let project = Project::new(
        r#"input h messages trust=user
           prompt p { budget tokens=10 tokenizer=host; system text="s"; history h priority=1 }"#,
    );
    let calls = Arc::new(AtomicUsize::new(0));
    let seen = calls.clone();
    let count = move |_: &str| {
        seen.fetch_add(1, Ordering::SeqCst);
        1
    };
    let engine = project.builder().token_counter(count).load().unwrap();
    let assembly = engine.assemble_blocking("p", json!({"h": vec![user("q"); 500]})).unwrap();
    assert_eq!((assembly.messages.len(), calls.load(Ordering::SeqCst)), (10, 11));
}

#[test]
fn an_estimate_is_labelled() {
    let report = counted_by("estimate").assemble(json!({"x": "hello"})).unwrap().budget.unwrap();
    assert_eq!((report.estimated, report.counter.as_deref()), (true, Some("estimate")));
    let over = Project::new(r#"prompt p { budget tokens=1; user text="hello" }"#).assemble(json!({}));
    assert_fails(over, ErrorKind::Budget, "takes an estimated 10 tokens");
}

#[cfg(feature = "openai-tokens")]
#[test]
fn a_model_name_picks_its_encoding() {
    let report = |model: &str| {
        let kdl = format!(
            r#"model m {model}; prompt p model=m {{ budget tokens=99; user text="お誕生日おめでとう" }}"#
        );
        let report = assemble(&kdl, json!({})).budget.unwrap();
        (report.counter.unwrap(), (!report.estimated).then_some(report.used))
    };
    for (ids, counter, used) in [
        ("gpt-4o-mini gpt-4.1 gpt-5.6-sol o3 o4-mini-high ft:gpt-4o:org::1", "o200k_base", Some(8)),
        ("gpt-4 gpt-4-turbo gpt-35-turbo ft:gpt-3.5-turbo:org::1", "cl100k_base", Some(9)),
        ("gpt-4all o1x gpt-6 llama", "estimate", None),
    ] {
        for id in ids.split(' ') {
            assert_eq!(report(&format!("api=openai-chat id=\"{id}\"")), (counter.to_owned(), used), "{id}");
        }
    }
    assert_eq!(report("api=gemini id=x tokenizer=cl100k_base").1, Some(9));
}

#[cfg(feature = "openai-tokens")]
#[test]
fn the_estimate_errs_high_but_not_far_on_prose() {
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    let mut random = fastrand::Rng::with_seed(3);
    let bytes: Vec<_> = (0..1_500).map(|_| random.u8(..)).collect();
    let mut drawn = |from: &str| -> String {
        let chars: Vec<_> = from.chars().collect();
        (0..1_500).map(|_| chars[random.usize(..chars.len())]).collect()
    };
    let licence = include_str!("../../../LICENSE-APACHE").split_whitespace().collect::<Vec<_>>().join(" ");
    let story = "When the rain stopped, she walked down to the harbour and asked whether any boat would sail that night. ";
    let samples = [
        ("formal prose", licence, 1.6),
        ("plain prose", story.repeat(20), 1.6),
        ("code", include_str!("../support.rs").to_owned(), 2.5),
        ("JSON", include_str!("fixture/data.json").repeat(2), 2.5),
        ("base64", BASE64_STANDARD.encode(bytes), 2.0),
        ("letters", drawn("abcdefghijklmnopqrstuvwxyz   "), 2.0),
        ("digits", drawn("0123456789 ,."), 3.0),
        (
            "Finnish",
            "Sateen lakattua hän käveli satamaan ja kysyi, lähtisikö yksikään vene. ".repeat(20),
            2.0,
        ),
        ("Greek", "Όταν σταμάτησε η βροχή, κατέβηκε στο λιμάνι. ".repeat(20), 3.0),
        ("Chinese", "雨停之後，她走到港口，詢問當晚是否還有船隻啟航。".repeat(20), 3.0),
        ("Japanese", "雨がやむと、彼女は港まで歩いて、今夜船が出るか尋ねた。".repeat(20), 3.0),
        ("Korean", "비가 그치자 그녀는 항구로 걸어가 배가 뜨는지 물었다. ".repeat(20), 3.0),
        ("emoji", drawn("🙂🚀🧪🫠☂✈❤\u{fe0f}\u{200d}🇳🇴 "), 3.0),
    ];
    let engines =
        ["estimate", "o200k_base", "cl100k_base"].map(|name| counted_by(name).builder().load().unwrap());
    for (name, text, most) in samples {
        let [estimate, o200k, cl100k] = engines
            .each_ref()
            .map(|engine| engine.assemble_blocking("p", json!({"x": text})).unwrap().budget.unwrap().used);
        let ratio = estimate as f64 / o200k.max(cl100k) as f64;
        assert!((1.05..most).contains(&ratio), "{name}: {estimate} against {o200k} and {cl100k}");
    }
}

/// It asks for each input to be cut to two tokens, which a count must ignore.
fn with_tokenizer_file() -> Project {
    let tokenizer = json!({
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "one": 1}, "unk_token": "?"},
    });
    counted_by("tokenizer.json").with("tokenizer.json", tokenizer.to_string())
}

#[cfg(feature = "tokenizer-json")]
#[test]
fn a_tokenizer_file_counts_exactly() {
    let project = with_tokenizer_file();
    let report = project.assemble(json!({"x": "one two, three"})).unwrap().budget.unwrap();
    assert_eq!((report.used, report.estimated), (4, false));
    project.write("tokenizer.json", "{}");
    assert_fails(
        project.assemble(json!({"x": "a"})),
        ErrorKind::Setup,
        "cannot count tokens with `tokenizer.json`",
    );
}

#[cfg(not(feature = "tokenizer-json"))]
#[test]
fn a_tokenizer_file_needs_its_feature() {
    assert_fails(
        with_tokenizer_file().assemble(json!({"x": "a"})),
        ErrorKind::Setup,
        "`tokenizer-json` feature",
    );
}
