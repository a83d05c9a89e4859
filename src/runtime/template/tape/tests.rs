use std::collections::BTreeMap;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::Tape;

#[derive(Serialize)]
enum Shape {
    Unit,
    Wrapped(u8),
    Pair(char, Option<i128>),
    Fields { inner: Vec<Shape>, nothing: () },
}

#[derive(Serialize)]
struct Outer {
    twice: u8,
    shape: Shape,
    numbers: (f32, f64, u64),
    by_number: BTreeMap<i8, BTreeMap<bool, &'static str>>,
    #[serde(flatten)]
    rest: serde_json::Value,
}

#[test]
fn a_tape_holds_what_serde_json_would() {
    let inner = vec![Shape::Unit, Shape::Wrapped(1), Shape::Pair('é', Some(-5)), Shape::Pair('\n', None)];
    let value = Outer {
        twice: 1,
        shape: Shape::Fields { inner, nothing: () },
        numbers: (0.1, f64::NAN, u64::MAX),
        by_number: [(-1, [(true, "yes")].into()), (2, BTreeMap::new())].into(),
        rest: json!({"empty": [[], {}], "twice": 2}),
    };
    let json = Tape::of(&value).unwrap().root().to_json();
    assert_eq!(json.to_string(), serde_json::to_value(&value).unwrap().to_string());
}

#[test]
fn json_that_comes_as_text_is_read() {
    struct Raw;
    impl Serialize for Raw {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut raw = serializer.serialize_struct("$serde_json::private::RawValue", 1)?;
            raw.serialize_field("$serde_json::private::RawValue", r#"{"a": [1.5]}"#)?;
            raw.end()
        }
    }
    assert_eq!(Tape::of(&(Raw, 2)).unwrap().root().to_json(), json!([{"a": [1.5]}, 2]));
}

#[test]
fn what_json_cannot_hold_is_refused() {
    struct Endless;
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq([Endless])
        }
    }
    let cause = |tape: Result<Tape, serde_json::Error>| tape.err().unwrap().to_string();
    assert_eq!(cause(Tape::of(&Endless)), "it nests deeper than the limit of 64");
    assert_eq!(cause(Tape::of(&BTreeMap::from([([1], 1)]))), "a key must be a string");
}

#[test]
fn parsing_gives_what_serde_json_would() {
    let text = r#"{"a": [1, -2, 1.5, 18446744073709551615, 1e3, null, true], "\u00e9\n": {"": [[], {}]}, "b": 1, "b": 2}"#;
    let tape: Tape = serde_json::from_str(text).unwrap();
    assert_eq!(tape.root().to_json(), text.parse::<serde_json::Value>().unwrap());
}

#[cfg(feature = "http")]
#[test]
fn a_pointer_finds_what_serde_json_would() {
    let json = json!({"a": [0, {"b/~": 1}], "": 2});
    let tape = Tape::of(&json).unwrap();
    for pointer in ["", "/", "/a", "/a/1/b~1~0", "/a/01", "/a/+1", "/a/2", "/a/0/x", "/z"] {
        assert_eq!(tape.root().pointer(pointer).map(|item| item.to_json()).as_ref(), json.pointer(pointer));
    }
}
