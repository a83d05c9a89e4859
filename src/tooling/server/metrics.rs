//! Metrics in Prometheus's text format. A label's value comes from our routes or the plan, never from a caller.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use axum::http::StatusCode;

use crate::engine::Status;
use crate::runtime::assembly::SourceReport;

/// Series in one family. Reloads can bring new names without end.
const MOST_SERIES: usize = 2_000;
/// Stands for the names that came after that.
const OTHER: &str = "(other)";
const BUCKET_SECONDS: [f64; 11] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, f64::INFINITY];

#[derive(Default)]
pub(super) struct Metrics(Mutex<Families>);

/// Series by their labels, as those are written.
type Family<T> = BTreeMap<String, T>;

#[derive(Default)]
struct Families {
    requests: Family<u64>,
    assemblies: Family<u64>,
    durations: Family<Histogram>,
    sources: Family<u64>,
}

#[derive(Default)]
struct Histogram {
    /// How many took at most each of `BUCKET_SECONDS`.
    buckets: [u64; BUCKET_SECONDS.len()],
    seconds: f64,
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// The series of a name, and of further labels that have only a few values.
fn series<'a, T: Default>(
    family: &'a mut Family<T>,
    key: &str,
    name: &str,
    more: &[(&str, &str)],
) -> &'a mut T {
    let labels =
        |name| more.iter().fold(label(key, name), |labels, (key, value)| labels + "," + &label(key, value));
    let own = Some(labels(name)).filter(|own| family.len() < MOST_SERIES || family.contains_key(own));
    family.entry(own.unwrap_or_else(|| labels(OTHER))).or_default()
}

impl Metrics {
    pub fn count_request(&self, route: &str, status: StatusCode) {
        *series(&mut self.0.lock().requests, "route", route, &[("status", status.as_str())]) += 1;
    }

    pub fn count_assembly(&self, prompt: &str, outcome: &str, took: Duration, sources: &[SourceReport]) {
        let (mut families, seconds) = (self.0.lock(), took.as_secs_f64());
        *series(&mut families.assemblies, "prompt", prompt, &[("outcome", outcome)]) += 1;
        let histogram = series(&mut families.durations, "prompt", prompt, &[]);
        histogram.seconds += seconds;
        for (count, bound) in histogram.buckets.iter_mut().zip(BUCKET_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
        for source in sources {
            *series(&mut families.sources, "source", &source.name, &[("status", source.status.name())]) += 1;
        }
    }

    pub fn render(&self, status: &Status, (live_runs, run_bytes): (usize, usize)) -> String {
        let (families, mut page) = (self.0.lock(), Page::default());
        page.counters("http_requests_total", "Requests answered.", &families.requests);
        page.counters("assemblies_total", "Assemblies, by `ok` or their error's code.", &families.assemblies);
        page.histograms("assembly_seconds", "Time to fetch and assemble.", &families.durations);
        page.counters("sources_total", "Sources in the assemblies that succeeded.", &families.sources);
        page.gauge("runs", "Live runs.", "", live_runs);
        page.gauge("run_bytes", "The memory that live runs hold.", "", run_bytes);
        page.gauge("plan_info", "The hash of the plan in use.", &label("plan", &status.plan), 1);
        page.gauge(
            "plan_generation",
            "1 for the first plan, and one more for each since.",
            "",
            status.generation,
        );
        page.gauge(
            "reload_failed",
            "1 while the files on disk are refused.",
            "",
            u8::from(status.error.is_some()),
        );
        page.0
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn heading(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP promptplan_{name} {help}\n# TYPE promptplan_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.0, "promptplan_{name} {value}"),
            _ => writeln!(self.0, "promptplan_{name}{{{labels}}} {value}"),
        };
    }

    fn gauge(&mut self, name: &str, help: &str, labels: &str, value: impl Display) {
        self.heading(name, "gauge", help);
        self.sample(name, labels, value);
    }

    fn counters(&mut self, name: &str, help: &str, family: &Family<u64>) {
        self.heading(name, "counter", help);
        family.iter().for_each(|(labels, count)| self.sample(name, labels, count));
    }

    fn histograms(&mut self, name: &str, help: &str, family: &Family<Histogram>) {
        self.heading(name, "histogram", help);
        for (labels, Histogram { buckets, seconds }) in family {
            for (count, bound) in buckets.iter().zip(BUCKET_SECONDS) {
                let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".to_owned() };
                self.sample(&format!("{name}_bucket"), &format!("{labels},{}", label("le", &bound)), count);
            }
            let [.., count] = buckets;
            self.sample(&format!("{name}_sum"), labels, seconds);
            self.sample(&format!("{name}_count"), labels, count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_value_or_its_line() {
        assert_eq!(label("prompt", "a\"b\\c\nd"), r#"prompt="a\"b\\c\nd""#);
    }

    #[test]
    fn names_past_the_limit_share_a_series() {
        let mut family = Family::<u64>::new();
        for number in (0..MOST_SERIES + 50).chain([0]) {
            *series(&mut family, "prompt", &number.to_string(), &[]) += 1;
        }
        assert_eq!(family.len(), MOST_SERIES + 1);
        assert_eq!((family[r#"prompt="0""#], family[r#"prompt="(other)""#]), (2, 50));
    }
}
