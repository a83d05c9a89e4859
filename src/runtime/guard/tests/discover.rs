use super::*;
use crate::runtime::guard::{built_in_samples, keys_in};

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
        assert_eq!(
            keys_in(&Vec::from_iter(text.split('$'))),
            Vec::from_iter(delimiters(keys).keys),
            "{text}"
        );
    }
}

#[test]
fn every_sample_is_caught() {
    let guard = guard(&[]);
    for sample in built_in_samples() {
        assert_eq!(
            guard.neutralise(&mut marked(&format!("«a {sample} b»")), End::Line).unwrap(),
            1,
            "{sample}"
        );
    }
}
