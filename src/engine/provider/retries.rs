//! Decides whether a failed attempt is repeated, and when, as Anthropic's and OpenAI's SDKs do.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value as Json;

use super::attempt::AttemptError;
use crate::engine::http::{HttpResponse, retry_after};

pub(super) const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait gets no retry.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The time to wait before the next attempt, or `None` if there is to be none.
pub(super) fn pause(error: &AttemptError, retry: u32, now: SystemTime) -> Option<Duration> {
    let asked = match error {
        AttemptError::Status(HttpResponse { status, headers, body }) => {
            let may_pass = matches!(status.as_u16(), 408 | 409 | 429 | 500..);
            should_retry(headers).unwrap_or(may_pass).then_some(())?;
            retry_after(headers, now).or_else(|| googles_delay(body))
        }
        AttemptError::Connection(error, headers)
            if error.may_pass && should_retry(headers) != Some(false) =>
        {
            None
        }
        AttemptError::Connection(..) | AttemptError::Fatal(_) => return None,
    };
    Some(asked.unwrap_or_else(|| backoff(retry))).filter(|pause| *pause <= LONGEST_PAUSE)
}

/// The provider's own verdict.
fn should_retry(headers: &HeaderMap) -> Option<bool> {
    headers.get("x-should-retry")?.to_str().ok()?.parse().ok()
}

/// Google gives the wait in its error, as in `"retryDelay": "1.5s"`.
fn googles_delay(body: &[u8]) -> Option<Duration> {
    let json: Json = serde_json::from_slice(body).ok()?;
    let details = json.get(0).unwrap_or(&json).pointer("/error/details")?.as_array()?;
    let delay = details.iter().find_map(|detail| detail.get("retryDelay")?.as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

/// Exponential backoff, less up to a quarter of jitter, so that clients which failed together do not retry together.
fn backoff(retry: u32) -> Duration {
    let jitter = fastrand::u8(..);
    (FIRST_PAUSE * (1 << retry)).mul_f64(1.0 - f64::from(jitter) / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double() {
        for (retry, millis) in [(0, 375..=500), (1, 750..=1_000), (2, 1_500..=2_000)] {
            assert!(millis.contains(&backoff(retry).as_millis()));
        }
    }

    #[test]
    fn googles_wait_is_read_from_its_error() {
        let body = br#"{"error": {"details": [{"reason": "x"}, {"retryDelay": "20.5s"}]}}"#;
        assert_eq!(googles_delay(body), Some(Duration::from_millis(20_500)));
    }
}
