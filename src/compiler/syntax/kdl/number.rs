//! Parses numbers. The `kdl` crate rejects any number that is too long for an `i128`, even a float.

use super::Literal;

pub(super) enum ParsedNumber {
    Fits(Literal),
    /// Holds a placeholder of the same type, harmless enough to cause no second error.
    OutOfRange(Literal),
}

/// Whether KDL reads `word` as a number, well formed or not, and so never as a string.
pub(super) fn looks_numeric(word: &str) -> bool {
    let word = unsigned(word);
    word.strip_prefix('.').unwrap_or(word).starts_with(|c: char| c.is_ascii_digit())
}

pub(super) fn read(word: &str) -> Option<ParsedNumber> {
    let magnitude = unsigned(word);
    let (digits, radix) = match magnitude.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ => (magnitude, 10),
    };
    if !is_digits(digits, radix) {
        return read_float(word);
    }
    let sign = if word.starts_with('-') { "-" } else { "" };
    Some(match i128::from_str_radix(&format!("{sign}{}", digits.replace('_', "")), radix) {
        Ok(value) => ParsedNumber::Fits(Literal::Int(value)),
        Err(_) => ParsedNumber::OutOfRange(Literal::Int(1)),
    })
}

fn read_float(word: &str) -> Option<ParsedNumber> {
    let (mantissa, exponent) = word.split_once(['e', 'E']).unwrap_or((word, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    if ![unsigned(whole), fraction, unsigned(exponent)].iter().all(|part| is_digits(part, 10)) {
        return None;
    }
    let value: f64 = word.replace('_', "").parse().ok()?;
    let underflows = value == 0.0 && mantissa.contains(|c| matches!(c, '1'..='9'));
    Some(if value.is_infinite() || underflows {
        ParsedNumber::OutOfRange(Literal::Float(1.0))
    } else {
        ParsedNumber::Fits(Literal::Float(value))
    })
}

fn unsigned(word: &str) -> &str {
    word.strip_prefix(['+', '-']).unwrap_or(word)
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.starts_with(|c: char| c.is_digit(radix)) && text.chars().all(|c| c.is_digit(radix) || c == '_')
}
