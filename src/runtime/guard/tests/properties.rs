use fastrand::Rng;
use icu_normalizer::ComposingNormalizerBorrowed;

use super::*;

const PIECES: &str = "<,<,＜,ᐸ,/,／,doc,d,oc,ｏc,>,[,],NOW,A,|,user,User,Vec, ,\n,\u{2028},\u{200B},\u{338},\
    \u{E0041},\\,\",n,END,:,=,😀,<|,|>,[INST],&,;";

fn noise(rng: &mut Rng) -> String {
    let pieces: Vec<_> = PIECES.split(',').collect();
    (0..rng.usize(..10)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn project() -> Guard {
    Guard::new(&Delimiters { any_label: true, ..delimiters(&["<doc", "[NOW]", "END:", "nn"]) })
}

#[test]
fn any_keys_are_neutralised_in_one_pass() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..300 {
        let guard = guard(&[&noise(&mut rng), &noise(&mut rng), "<doc"]);
        for end in [TextEnd::Line, TextEnd::Open].repeat(10) {
            let [a, b, c, d] = [(); 4].map(|()| noise(&mut rng));
            let mut text = tainted(&format!("{a}«{b}»{c}⟦{}⟧", serde_json::json!([d])));
            guard.neutralise(&mut text, end).unwrap();
            assert_eq!(guard.neutralise(&mut text, end).unwrap(), 0, "{text:?}");
        }
    }
}

#[test]
fn no_key_survives_or_comes_back_after_normalisation() {
    let guard = project();
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let mut text = tainted(&format!("«{}»«{}»", noise(&mut rng), noise(&mut rng)));
        guard.neutralise(&mut text, TextEnd::Line).unwrap();
        let visible = text.as_str().replace('\u{200B}', "");
        let normal = ComposingNormalizerBorrowed::new_nfkc().normalize(&visible);
        for key in ["<doc>", "</doc>", "<user>", "[NOW]", "END:", "[INST]", "<|A|>", "\n[A]\n"] {
            assert!(!normal.contains(key), "{key:?} in {text:?}");
        }
    }
}

#[test]
fn json_parses_back_to_the_same_value() {
    let guard = project();
    let mut rng = Rng::with_seed(3);
    for _ in 0..5_000 {
        let value = serde_json::json!([{ noise(&mut rng): [noise(&mut rng)] }, noise(&mut rng)]);
        for (json, end) in [(format!("{value}"), TextEnd::Open), (format!("{value:#}"), TextEnd::Line)] {
            let mut text = tainted(&format!("⟦{json}⟧"));
            guard.neutralise(&mut text, end).unwrap();
            assert_eq!(serde_json::from_str::<serde_json::Value>(text.as_str()).unwrap(), value);
        }
    }
}

#[test]
fn ordinary_keys_lose_no_text() {
    let guard = project();
    let mut rng = Rng::with_seed(4);
    for end in [TextEnd::Line, TextEnd::Open].repeat(5_000) {
        let [a, b, c, d] = [(); 4].map(|()| noise(&mut rng));
        let mut text = tainted(&format!("{a}«{b}»{c}«{d}»"));
        let original = text.clone();
        guard.neutralise(&mut text, end).unwrap();
        assert_eq!(decode_entities(text.as_str()), original.as_str());
    }
}

fn decode_entities(text: &str) -> String {
    let Some((before, rest)) = text.split_once("&#") else { return text.replace("&lt;", "<") };
    let (number, after) = rest.split_once(';').unwrap();
    let c = char::from_u32(number.parse().unwrap()).unwrap();
    format!("{}{c}{}", decode_entities(before), decode_entities(after))
}
