use promptplan::ErrorKind;
use serde_json::json;

use crate::support::Project;

fn echo(declarations: &str) -> Project {
    Project::new(&format!("{declarations}\nprompt p {{ user tag=v text=\"{{{{ v | tojson }}}}\" }}"))
}

fn echoed(declarations: &str, data: serde_json::Value) -> String {
    echo(declarations).text(data).replace("<v>\n", "").replace("\n</v>", "")
}

#[test]
fn consts_are_written_in_kdl() {
    for (declaration, json) in [
        ("const v duration \"36h\"", r#""1d12h""#),
        ("const v float 2", "2"),
        ("const v string? #null", "null"),
        ("const v list<int> 1 2", "[1,2]"),
        ("const v list<string> one", r#"["one"]"#),
        ("const v list<string>", "[]"),
        ("const v list<int> \"[1, 2]\"", "[1,2]"),
        ("const v map<list<int>> { z 1 2; about { - 3 } }", r#"{"z":[1,2],"about":[3]}"#),
        ("const v json { a \"1\"; b { - 1; - #true } }", r#"{"a":"1","b":[1,true]}"#),
        ("type P { trust int; file string? }\nconst v P { trust 1 }", r#"{"trust":1,"file":null}"#),
    ] {
        assert_eq!(echoed(declaration, json!({})), json, "{declaration}");
    }
}

#[test]
fn data_is_shaped_by_its_type() {
    let tree = "type Node { id int; kids list<Node>? }\ninput v map<Node>";
    let data =
        json!({"v": {"z": {"id": 1.0, "extra": true, "kids": [{"id": 2}]}, "a": {"id": 3, "kids": null}}});
    assert_eq!(
        echoed(tree, data),
        r#"{"z":{"id":1,"kids":[{"id":2,"kids":null}]},"a":{"id":3,"kids":null}}"#
    );
    assert_eq!(echoed("input v int default=4", json!({"v": null})), "4");
    assert_eq!(echoed("input v int? default=4", json!({"v": null})), "null");
    assert_eq!(echoed("input v string", json!({"v": "a\r\nb"})), r#""a\r\nb""#);
}

#[test]
fn wrong_data_names_its_place() {
    let types = "enum Status todo done\ntype Step { at timestamp; status Status }\n";
    for (ty, value, message) in [
        ("int", json!(1.5), "`v`: expected `int`, found a number that is not whole or is too large"),
        ("bool", json!("true"), "`v`: expected `bool`, found a string"),
        ("string", json!(null), "`v`: expected `string`, found null"),
        ("map<list<float>>", json!({"a b": [1, {}]}), "`v[\"a b\"][1]`: expected `float`, found an object"),
        ("list<Step>", json!([{"status": "todo"}]), "`v[0].at` is missing: expected `timestamp`"),
        ("Status", json!("dome"), "`v`: `dome` is not a `Status`; did you mean `done`?"),
        (
            "timestamp",
            json!("2026-07-25T14:00:00"),
            "`v`: expected `timestamp`, found a time with no offset, which names no one instant; end it with `Z` or the like of `+02:00`",
        ),
        (
            "timestamp",
            json!("25 July"),
            "`v`: expected `timestamp`, found a string that is not like `2026-07-25T14:00:00Z`, or is past 9999-12-30",
        ),
    ] {
        let error = echo(&format!("{types}input v {ty}")).assemble(json!({"v": value})).unwrap_err();
        assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Data, message));
    }
}

#[test]
fn a_prompt_needs_only_the_inputs_that_it_can_reach() {
    let project = Project::new(
        r#"input question string trust=user
           input account string trust=operator
           input unrelated int
           source profile string trust=operator { args account }
           prompt p { user text="{{ question }} {{ profile }}" }"#,
    );
    assert_eq!(
        project.assemble(json!({"qestion": "?"})).unwrap_err().to_string(),
        "input `account` is missing: expected `string`\ninput `question` is missing: expected `string`; the data has `qestion`"
    );
    let assembly = project.assemble(json!({"question": "?", "profile": "given", "acount": 1})).unwrap();
    assert_eq!(assembly.messages[0].text(), "? given");
    assert_eq!(
        assembly.warnings,
        ["`acount` in the data is ignored: it is not declared; did you mean `account`?"]
    );
}
