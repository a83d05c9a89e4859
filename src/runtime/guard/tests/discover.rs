use super::*;
use crate::runtime::guard::{built_in_samples, discover_keys};

#[test]
fn keys_in_author_text() {
    let cases: [(&str, &[&str]); 6] = [
        ("<item id=\"$\">$</item><b$>x</b >", &["<b", "<item"]),
        ("memory/<path> <br/> <hr /></hr> </end> <$></$>", &[]),
        ("[RULES] a\n  [ABOUT @$]\nsee [THIS]", &["[ABOUT @", "[RULES]"]),
        ("[README](url)\n[PR $](url)\n[MIT]: https://a.example\n[X] done", &[]),
        ("[Note]\n[1]\n[$]\n[\"A\"]\n[OPEN", &[]),
        ("$[LATE]", &[]),
    ];
    for (text, keys) in cases {
        let found = discover_keys(&Vec::from_iter(text.split('$')));
        assert_eq!(found, Vec::from_iter(delimiters(keys).keys), "{text}");
    }
}

#[test]
fn every_sample_is_caught() {
    let guard = guard(&[]);
    for sample in built_in_samples() {
        let mut text = tainted(&format!("«a {sample} b»"));
        assert_eq!(guard.neutralise(&mut text, TextEnd::Line), Ok(1), "{sample}");
    }
}
