//! Inputs that overflow the stack, or take far more than linear time, in a naive parser.

use super::super::MAX_ERRORS;
use super::{Document, codes, one_line};
use crate::compiler::diagnostic::Code;
use crate::compiler::limits::NESTING;

const MANY: usize = 50_000;

/// Parses on a stack that holds `NESTING` levels, but not `MANY` of anything.
fn parse(text: String) -> Document {
    std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(move || super::parse(&text))
        .unwrap()
        .join()
        .unwrap()
}

fn nested(open: &str, close: &str, depth: usize) -> String {
    format!("{}{}\nlast", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_is_allowed_up_to_the_limit() {
    for open in ["a {", "a /-{"] {
        assert_eq!(codes(&parse(nested(open, "}", NESTING))), []);
        for depth in [NESTING + 1, MANY] {
            let document = parse(nested(open, "}", depth));
            assert_eq!(codes(&document), [Code::Limit]);
            assert_eq!(one_line(&document.nodes), "last");
        }
    }
}

#[test]
fn long_runs_of_valid_text_parse() {
    for text in [
        nested("/*", "*/", MANY),
        format!("/* {} */ last", "* / ".repeat(MANY)),
        format!("{}last", "/-a\n".repeat(MANY)),
        format!("last {}", "\\\n".repeat(MANY)),
        format!("{}last{}", " ".repeat(MANY), " /-{\n}".repeat(MANY)),
    ] {
        let document = parse(text);
        assert_eq!(codes(&document), []);
        assert_eq!(one_line(&document.nodes), "last");
    }
}

#[test]
fn long_runs_of_one_error_are_one_diagnostic() {
    for text in [
        "}".repeat(MANY),
        "/*".repeat(MANY),
        "#".repeat(MANY),
        "\0".repeat(MANY),
        format!("a {}", "[".repeat(1000)),
        format!("a \"{}", "{ } ; = (\n".repeat(MANY)),
        format!("a 5m {}", "/-'b".repeat(MANY)),
    ] {
        assert_eq!(codes(&parse(text)), [Code::Syntax]);
    }
}

#[test]
fn the_last_diagnostic_says_that_there_are_more() {
    for error in ["a 5m\n", "a 5m ", "}\n", "a (t)1\n"] {
        let text = error.repeat(MANY);
        let document = parse(text.clone());
        assert_eq!(document.diagnostics.len(), MAX_ERRORS + 1);
        let last = &document.diagnostics[MAX_ERRORS];
        assert_eq!(last.message, "more than 100 problems in this file, so no more are reported");
        assert_eq!(document.unparsed.last().unwrap().end, text.len());
    }
}
