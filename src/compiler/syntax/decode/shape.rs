//! Checks a value against the `Shape` that its argument or setting requires.

use crate::compiler::diagnostic::{Code, RawDiagnostic};
use crate::compiler::syntax::kdl::{Literal, Scalar, Text};
use crate::compiler::syntax::settings::Shape;
use crate::runtime::suggest::{self, Help};
use crate::runtime::wording::{self, quoted};

/// Returns `value` if it is valid. `subject` starts the error message, as in "`ttl`".
pub(super) fn check(subject: &str, shape: Shape, value: Scalar) -> Result<Scalar, RawDiagnostic> {
    let word = value.text().map(Text::as_str);
    let (wanted, help) = match (shape, &value.value) {
        (Shape::Any | Shape::Expression, _) | (Shape::Bool, Literal::Bool(_)) => return Ok(value),
        (Shape::Name, Literal::String(text)) if text.as_str().is_empty() => ("a name", None),
        (Shape::Name | Shape::Type | Shape::Text | Shape::Template | Shape::Path, Literal::String(_)) => {
            return Ok(value);
        }
        (Shape::Int, Literal::Int(number)) if i64::try_from(*number).is_ok() => return Ok(value),
        (Shape::Count, Literal::Int(1..=0xffff_ffff)) => return Ok(value),
        (Shape::Amount, _) if value.amount().is_some() => return Ok(value),
        (Shape::Word(words) | Shape::Duration(words), _)
            if word.is_some_and(|word| words.contains(&word)) =>
        {
            return Ok(value);
        }
        (Shape::Duration(_), _) if value.duration().is_some() => return Ok(value),

        (Shape::Bool, _) => ("`#true` or `#false`", None),
        (Shape::Int, _) => ("a whole number", unquote_help(word)),
        (Shape::Count, _) => ("a whole number from 1 to 4294967295", unquote_help(word)),
        (Shape::Amount, _) => {
            ("a number from 0 to 1000000", word.map(|_| "write it with no quotes and no unit".into()))
        }
        (Shape::Word(words), _) => {
            let help = suggest::help(word.unwrap_or_default(), "words", words.iter().copied());
            ("one of the words that it knows", Some(help))
        }
        (Shape::Duration(words), _) => ("a duration", Some(duration_help(word, words))),
        (_, _) => ("a string", Some("put it in double quotes".into())),
    };
    let found = match &value.value {
        Literal::String(text) => quoted(text.as_str()),
        Literal::Int(number) => format!("`{number}`"),
        Literal::Float(number) => format!("`{number}`"),
        Literal::Bool(flag) => format!("`#{flag}`"),
        Literal::Null => "`#null`".to_owned(),
    };
    let message = format!("{subject} must be {wanted}, not {found}");
    Err(RawDiagnostic { help, ..RawDiagnostic::new(Code::InvalidValue, value.span, message) })
}

fn unquote_help(word: Option<&str>) -> Option<Help> {
    word?.parse::<i64>().ok().map(|number| format!("leave out the quotes: `{number}`").into())
}

fn duration_help(word: Option<&str>, words: &[&str]) -> Help {
    let examples = "write a number with a unit, such as `\"30s\"`, `\"5m\"`, `\"1h30m\"` or `\"3d\"`";
    match word.and_then(|word| suggest::nearest(word, words.iter().copied())) {
        Some(near) => Help::did_you_mean(near),
        None if words.is_empty() => examples.into(),
        None => format!("{examples}; it also takes {}", wording::list(words)).into(),
    }
}
