use super::{parse, underlined};
use crate::compiler::diagnostic::Code;

/// The text with `⟦` and `⟧` around the underlined part, the message and the help.
type Row = (&'static str, &'static str, &'static str);

const SYNTAX: &[Row] = &[
    ("a trim=⟦false⟧", "`false` needs a `#` in KDL 2", r#"write `#false`, or `"false"` for the text"#),
    ("a ttl=⟦5m⟧", "`5m` starts like a number but is not one", r#"write `"5m"`"#),
    ("ttl ⟦5m⟧", "`5m` starts like a number but is not one", r#"write `"5m"`"#),
    ("a ⟦.5⟧", "`.5` starts like a number but is not one", "write `0.5`"),
    ("file ⟦./x.md⟧", "`./x.md` needs quotes, as it contains `/`", r#"write `"./x.md"`"#),
    (r"a ⟦C:\x⟧", r"`C:\x` needs quotes, as it contains `\`", r#"write `"C:\\x"`"#),
    (
        "a type=⟦[string]⟧",
        "KDL has no lists in brackets",
        r#"for a list type write `list<string>`; for text write `"[string]"`"#,
    ),
    (
        r#"a ⟦["x", "y"]⟧"#,
        "KDL has no lists in brackets",
        "write the items as arguments, separated by spaces",
    ),
    ("a ⟦f(x, y)⟧", "`f(x, y)` needs quotes, as it contains `(`", r#"write `"f(x, y)"`"#),
    ("a ⟦#True⟧", "unknown keyword `#True`", "write `#true`"),
    (
        "a color=⟦#fff⟧",
        "unknown keyword `#fff`",
        r##"write `"#fff"` for text; the usual keywords are `#true`, `#false` and `#null`"##,
    ),
    ("a text=⟦'Hi {{ x }}'⟧", "single quotes do not make a string", r#"write `"Hi {{ x }}"`"#),
    (r#"a ⟦'{"k": 1}'⟧"#, "single quotes do not make a string", r#"write `"{\"k\": 1}"`"#),
    (
        r#"a ⟦r"⟧x\d""#,
        r#"`r"` starts a raw string in KDL 1, not in KDL 2"#,
        r##"drop the `r` and write `#"…"#`, or `#"""` for several lines"##,
    ),
    (
        r##"a ⟦r#"⟧say "x""#"##,
        r#"`r#"` starts a raw string in KDL 1, not in KDL 2"#,
        r##"drop the `r` and write `#"…"#`, or `#"""` for several lines"##,
    ),
    (
        "text Hi ⟦{{ x }} and {{ y }}⟧",
        "`{{ x }} and {{ y }}` is outside a string",
        "put the whole template in double quotes",
    ),
    (
        "a ⟦\"⟧x\n  y\"",
        "line break in a one-line string",
        r#"write `\n`, or put the text on lines of its own between `"""` and `"""`"#,
    ),
    ("a ⟦\"⟧x\nb k=\"y\"", r#"this `"` is never closed"#, r#"close it with `"` on the same line"#),
    (r#"a ⟦#"⟧x"#, r#"this `#"` is never closed"#, r##"close it with `"#` on the same line"##),
    ("a ⟦\"\"\"⟧\n  x\n", r#"this `"""` is never closed"#, r#"close it with `"""` on a line of its own"#),
    (
        "a ⟦\"\"\"⟧\n  x\nb \"\"\"\n  y\n  \"\"\"",
        r#"this `"""` is never closed"#,
        r#"close it with `"""` on a line of its own"#,
    ),
    (
        r#"a "⟦\d⟧+\w""#,
        r"unknown escape `\d`",
        r##"write `\\` for a backslash, or use a raw string: `#"…"#`"##,
    ),
    (
        r#"a "⟦\u00e9⟧""#,
        r"invalid Unicode escape `\u00e9`",
        r"write up to six hex digits in braces, as in `\u{e9}`, and no surrogate",
    ),
    (
        r#"a "say ⟦"⟧hi" now""#,
        r#"this `"` ends the string early"#,
        r##"write `\"`, or use a raw string: `#"…"#`"##,
    ),
    (
        r#"a "{⟦"⟧k": "v"}" b="c""#,
        r#"this `"` ends the string early"#,
        r##"write `\"`, or use a raw string: `#"…"#`"##,
    ),
    (
        r#"a """⟦x⟧""""#,
        r#"text on the line of the opening `"""`"#,
        r#"start the text on the next line, and give the closing `"""` a line of its own"#,
    ),
    (
        "a \"\"\"⟦ ⟧\n  x\n  \"\"\"",
        r#"whitespace after the opening `"""`"#,
        "end the line right after the quotes",
    ),
    (
        "a \"\"\"\n  x⟦\"\"\"⟧",
        r#"the closing `"""` shares its line with text"#,
        "move the quotes to a line of their own",
    ),
    (
        "a \"\"\"\n    x\n⟦  y⟧ z\n    \"\"\"",
        r#"this line does not start with the indentation of the closing `"""`"#,
        "indent it at least as far as the closing quotes, with the same spaces or tabs",
    ),
    (
        "a #\"\"\"\n⟦\tx⟧\n  \"\"\"#",
        r#"this line does not start with the indentation of the closing `"""`"#,
        "indent it at least as far as the closing quotes, with the same spaces or tabs",
    ),
    (
        "a \"x⟦\u{202e}⟧y\u{202c}\"",
        r"the text direction control `\u{202e}` is not allowed in KDL",
        r"remove this invisible character, or write `\u{202e}` in a quoted string",
    ),
    (
        "a b⟦\u{1b}⟧c",
        r"the control character `\u{1b}` is not allowed in KDL",
        r"remove this invisible character, or write `\u{1b}` in a quoted string",
    ),
    (
        "// ⟦\u{7f}⟧",
        r"the control character `\u{7f}` is not allowed in KDL",
        r"remove this invisible character, or write `\u{7f}` in a quoted string",
    ),
    ("⟦#⟧ note {", "`#` does not start a comment", "start a comment with `//`"),
    (
        "a ⟦/*⟧ b",
        "this `/*` is never closed",
        "close it with `*/`; comments nest, and a path with `/*` in it needs quotes",
    ),
    (r"a ⟦\⟧ b", r"text after a `\` that continues the line", r"end the line here, or remove the `\`"),
    ("a {\n  b ⟦{⟧\n    c\n}\nd {\n}", "this `{` is never closed", "add `}` after its last child"),
    ("a ⟦}⟧}", "this `}` closes nothing", "remove it, or add the missing `{`"),
    ("a\n⟦{⟧ b }", "this `{` belongs to no node", "put it on the same line as its node"),
    ("a {} ⟦{⟧}", "a node can have only one block of children", "merge the two blocks"),
    ("a { b {} ⟦c⟧ {} }", "missing `;` between `}` and `c`", "end the node with `;` or a line break"),
    ("a {} ⟦k⟧=1", "the setting `k` comes after the node's children", "move it before the `{`"),
    ("a k⟦=⟧", "missing value after `=`", r#"write the value on the same line; an empty string is `""`"#),
    ("a k⟦=⟧ j=1", "missing value after `=`", r#"write the value on the same line; an empty string is `""`"#),
    ("a k=⟦=⟧1", "unexpected `=`", "remove it, or put the whole value in double quotes"),
    ("a k=x⟦=⟧y", "unexpected `=`", "remove it, or put the whole value in double quotes"),
    (
        r#"a { ⟦ttl=⟧"5m" }"#,
        "`ttl=` has no node to belong to",
        r"replace the `=` with a space, or end the line above with `\` to continue it",
    ),
    (r#"a "x"⟦,⟧ "y""#, "unexpected `,`", "separate values with spaces, and write a setting as `name=value`"),
    (
        r#"a k="x"⟦j⟧=1"#,
        "missing space before `j`",
        "separate values with spaces, and write a setting as `name=value`",
    ),
    ("a;⟦;⟧", "this `;` ends no node", "remove it"),
    ("a ⟦/-⟧", "this `/-` has nothing to comment out", "remove it, or start a comment with `//`"),
    ("⟦1⟧ a", "`1` cannot be a name without quotes", r#"write `"1"`"#),
    ("a when=⟦(⟧x > 1)", "parentheses outside a string", "put the whole value in double quotes"),
    ("a ⟦(t)k⟧=1", "type annotation on the name of a setting", "remove the annotation"),
];

const CURLY_QUOTE: &[Row] = &[
    (
        "a x=⟦“hello world”⟧",
        "`“hello world”` starts with a curly quote, which KDL does not read as a quote",
        r#"write `"hello world"`"#,
    ),
    (
        "a x=⟦‘don’t go’⟧",
        "`‘don’t go’` starts with a curly quote, which KDL does not read as a quote",
        r#"write `"don’t go"`"#,
    ),
];

const INVALID_VALUE: &[Row] = &[
    ("a ⟦(t)⟧x", "promptplan has no use for the type annotation `(t)`", "remove it"),
    (
        "a ⟦1e999⟧",
        "the number `1e999` is out of range",
        "an integer must fit in 128 bits and a float in 64; quote it to keep it as text",
    ),
];

#[test]
fn each_error_is_one_diagnostic_with_help() {
    for (code, rows) in
        [(Code::Syntax, SYNTAX), (Code::CurlyQuote, CURLY_QUOTE), (Code::InvalidValue, INVALID_VALUE)]
    {
        for &(marked, message, help) in rows {
            let mut text = marked.replace(['⟦', '⟧'], "");
            let diagnostics = parse(&text).diagnostics;
            let [diagnostic] = diagnostics.as_slice() else { panic!("{marked}: {diagnostics:#?}") };
            text.insert(diagnostic.span.end, '⟧');
            text.insert(diagnostic.span.start, '⟦');
            assert_eq!(
                (
                    diagnostic.code,
                    text.as_str(),
                    diagnostic.message.as_str(),
                    diagnostic.help.as_ref().map(|help| &*help.text)
                ),
                (code, marked, message, Some(help))
            );
        }
    }
}

#[test]
fn an_outdented_line_points_at_the_quotes_that_set_the_margin() {
    let text = "a \"\"\"\nx\n  \"\"\"";
    let (span, note) = &parse(text).diagnostics[0].notes[0];
    assert_eq!((underlined(text, *span), note.as_str()), ("  \"\"\"", "the string ends here"));
}
