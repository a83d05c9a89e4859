use super::*;
use crate::support::text;

/// A block `b` with these settings, whose body is the input.
fn sized(settings: &str) -> Project {
    Project::new(&format!(
        "input x string trust=user
         block b text=\"{{{{ x }}}}\" receipt=\"[1]\" {settings}
         prompt p {{ user {{ use b }} }}"
    ))
}

#[test]
fn a_size_counts_the_frame_and_the_escapes() {
    let project = sized("tag=t max-bytes=16");
    assert_eq!(project.text(json!({"x": "1234567"})), "<t>\n1234567\n</t>");
    assert_eq!(project.text(json!({"x": "12345678"})), "<t>\n1234…\n</t>");
    assert_eq!(project.text(json!({"x": "a</t>"})), "<t>\na</…\n</t>");
}

#[test]
fn a_char_is_a_scalar_value_and_the_tightest_size_holds() {
    assert_eq!(sized("max-chars=3").text(json!({"x": "日本語"})), "日本語");
    assert_eq!(sized("max-chars=3").text(json!({"x": "日本語だ"})), "日本…");
    assert_eq!(sized("max-chars=3 max-bytes=6").text(json!({"x": "日本語"})), "日…");
}

#[test]
fn a_clip_splits_neither_a_grapheme_nor_an_escape() {
    assert_eq!(sized("max-chars=5").text(json!({"x": "a👨‍👩‍👧b"})), "a…");
    assert_eq!(sized("max-chars=3").text(json!({"x": "ae\u{301}b"})), "a…");
    assert_eq!(sized("max-chars=6 escape=xml").text(json!({"x": "a&bcd"})), "a…");
    assert_eq!(sized("max-chars=7 escape=xml").text(json!({"x": "a&bcd"})), "a&amp;…");
    assert_eq!(sized("max-chars=7 escape=lt").text(json!({"x": "a<bcd"})), "a…");
}

#[test]
fn every_clip_is_within_its_size_and_keeps_its_frame() {
    const BITS: [&str; 9] = ["a", " ", "</t>", "&", "👩‍🚀", "\n", "語", "<", "e\u{301}"];
    let mut random = fastrand::Rng::with_seed(1);
    for most in [12, 13, 17, 30] {
        let engine = sized(&format!("tag=t max-bytes={most}")).builder().load().unwrap();
        for _ in 0..100 {
            let x: String = (0..20).map(|_| BITS[random.usize(..BITS.len())]).collect();
            let shown = text(&engine.assemble_blocking("p", json!({"x": x})).unwrap());
            assert!(
                shown.len() <= most && shown.starts_with("<t>\n") && shown.ends_with("\n</t>"),
                "{shown}"
            );
            assert_eq!(shown.matches("</t").count(), 1, "{shown}");
        }
    }
}

#[test]
fn the_first_form_that_fits_is_used_and_only_the_whole_one_has_a_receipt() {
    let project = sized(r#"max-chars=8 { shorter "{{ x | length }} chars"; shorter "far too long" }"#);
    for (length, shown, fate) in
        [(3, "xxx", "shown"), (20, "20 chars", "shortened"), (100, "far too…", "clipped")]
    {
        let assembly = project.assemble(json!({"x": "x".repeat(length)})).unwrap();
        assert_eq!((text(&assembly).as_str(), status(&assembly, "b")), (shown, fate));
        assert_eq!(assembly.block("b").unwrap().bytes, shown.len());
        assert_eq!(assembly.receipts.contains_key("b"), fate == "shown");
    }
}

#[test]
fn overflow_drops_or_fails() {
    let long = || json!({"x": "123456"});
    for settings in ["max-bytes=5 overflow=drop", "max-bytes=5 tag=frame"] {
        let assembly = sized(settings).assemble(long()).unwrap();
        assert_eq!((assembly.messages.len(), status(&assembly, "b")), (0, "dropped"));
    }
    let failed = sized("max-bytes=5 overflow=fail").assemble(long());
    assert_fails(failed, ErrorKind::Budget, "block `b`: it takes 6 bytes, more than its `max-bytes` of 5");
}

fn list(settings: &str) -> Project {
    Project::new(&format!(
        r#"input xs list<string> trust=operator
           block item text="{{{{ x }}}}" receipt="[x]" {{ each x in="xs" }}
           group all header="L" separator="\n" receipt="['all']" {{ use item; {settings} }}
           block instead text="none"
           prompt p {{ user {{ use all; otherwise instead }} }}"#
    ))
}

#[test]
fn a_group_drops_whole_trailing_items_with_their_receipts() {
    let project = list("max-bytes 11");
    let whole = project.assemble(json!({"xs": ["one", "two"]})).unwrap();
    assert_eq!(json!(whole.receipts), json!({"all": ["all"], "item": ["one", "two"]}));
    let cut = project.assemble(json!({"xs": ["one", "three", "x"]})).unwrap();
    assert_eq!((text(&cut).as_str(), status(&cut, "all")), ("[L]\none", "clipped"));
    assert_eq!(json!(cut.receipts), json!({"item": ["one"]}));
}

#[test]
fn a_group_takes_shorter_and_overflow() {
    let data = || json!({"xs": ["one", "two", "three"]});
    let short = list(r#"max-bytes 11; shorter "{{ xs | length }} items""#).assemble(data()).unwrap();
    assert_eq!((text(&short).as_str(), short.receipts.len()), ("[L]\n3 items", 0));
    assert_eq!(list(r#"max-bytes 11; overflow fail; shorter """#).text(data()), "none");
    assert_fails(list("max-bytes 11; overflow fail").assemble(data()), ErrorKind::Budget, "group `all`");
}

#[test]
fn a_group_that_its_size_drops_gives_way_to_otherwise() {
    assert_eq!(list("max-bytes 8; overflow drop").text(json!({"xs": ["one", "two"]})), "none");
    assert_eq!(list("max-bytes 8").text(json!({"xs": ["seventeen"]})), "none");
}

#[test]
fn a_size_holds_for_each_repetition() {
    let kdl =
        r#"block b text="{{ x }}" max-chars=3 { each x in="['ab', 'cdef']" }; prompt p { user { use b } }"#;
    assert_eq!(texts(&assemble(kdl, json!({}))), ["ab\n\ncd…"]);
}

#[test]
fn a_message_that_is_dropped_takes_its_media_along_and_says_so() {
    let kdl = r#"input m media trust=user
        prompt p { user text="too long" max-bytes=3 overflow=drop { attach "m" }; user text="kept" }"#;
    let assembly = assemble(kdl, json!({"m": "https://x.test/a.png"}));
    assert_eq!(texts(&assembly), ["kept"]);
    assert_eq!(assembly.warnings, ["a `user` message was dropped to fit"]);
}

#[test]
fn the_command_tells_of_each_cut() {
    let ran = sized("max-chars=3").run(&["render", ".", "p", "--set", "x=abcdef"]);
    assert_eq!((ran.status, ran.stdout.as_str()), (0, "=== user ===\nab…\n"));
    assert!(ran.stderr.contains("`b` was clipped to fit"), "{ran:?}");
}
