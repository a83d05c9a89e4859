//! Times and durations as text.

use std::fmt::Write;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

const UNITS: [(&str, u128); 7] = [
    ("d", 86_400_000_000_000),
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads `5m`, `1h30m`, `3d` or ISO 8601. A day is 24 hours; months and years have no fixed length.
pub(crate) fn parse_duration(text: &str) -> Option<SignedDuration> {
    let with_days = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    text.parse().ok().or_else(with_days)
}

/// Reads RFC 3339, with `T` or a space.
pub(crate) fn parse_timestamp(text: &str) -> Option<Timestamp> {
    text.parse().ok()
}

/// Whether `text` is a date or a time that would be a timestamp if it had an offset.
pub(crate) fn lacks_offset(text: &str) -> bool {
    jiff::fmt::temporal::Pieces::parse(text).is_ok_and(|pieces| pieces.offset().is_none())
}

/// Writes a duration exactly, as in `1d12h`.
pub(crate) fn format_duration(duration: SignedDuration) -> String {
    let mut out = String::from(if duration.is_negative() { "-" } else { "" });
    let mut rest = duration.as_nanos().unsigned_abs();
    for (unit, nanos) in UNITS {
        if rest >= nanos {
            let _ = write!(out, "{}{unit}", rest / nanos);
            rest %= nanos;
        }
    }
    if out.is_empty() { "0s".to_owned() } else { out }
}

/// Writes a duration in its largest unit, rounded down. A negative one, from skewed clocks, is `0s`.
pub(crate) fn format_age(duration: SignedDuration) -> String {
    let nanos = u128::try_from(duration.as_nanos()).unwrap_or(0);
    let (unit, size) = UNITS.into_iter().take(3).find(|(_, size)| nanos >= *size).unwrap_or(UNITS[3]);
    format!("{}{unit}", nanos / size)
}

pub(crate) fn format_millis(millis: u64) -> String {
    format_duration(SignedDuration::from_millis(i64::try_from(millis).unwrap_or(i64::MAX)))
}

/// Writes a cache mark's lifetime, as one number of hours, minutes or seconds.
pub(crate) fn format_lifetime(seconds: u64) -> String {
    let (unit, size) = [("h", 3600), ("m", 60)]
        .into_iter()
        .find(|(_, size)| seconds.is_multiple_of(*size))
        .unwrap_or(("s", 1));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_back_as_written() {
        for text in ["0s", "200ms", "5m", "1h30m", "3d", "-1d2s", "1s5ms7us"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
        assert_eq!(parse_duration("P1DT12H"), parse_duration("36h"));
        assert_eq!([parse_duration("soon"), parse_duration("5"), parse_duration("1mo")], [None; 3]);
    }

    #[test]
    fn ages_round_down() {
        let ages = [-5, 59, 60, 3599, 86_399, 172_801].map(|s| format_age(SignedDuration::from_secs(s)));
        assert_eq!(ages, ["0s", "59s", "1m", "59m", "23h", "2d"]);
    }
}
