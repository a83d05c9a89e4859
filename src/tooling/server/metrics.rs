//! Metrics in Prometheus's text format. A label's value comes from our routes or the plan, never from a caller.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use axum::http::StatusCode;
use parking_lot::Mutex;

use crate::engine::Status;
use crate::runtime::assembly::SourceReport;

/// The limit on the series in one family, since reloads can bring new names without end.
const MAX_SERIES: usize = 2_000;
/// The label value shared by all names past that limit.
const OTHER: &str = "(other)";
const BUCKET_SECONDS: [f64; 11] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 10.0, f64::INFINITY];

#[derive(Default)]
pub(super) struct Metrics(Mutex<MetricFamilies>);

/// A metric's series, keyed by their formatted labels.
type MetricFamily<T> = BTreeMap<String, T>;

#[derive(Default)]
struct MetricFamilies {
    requests: MetricFamily<u64>,
    assemblies: MetricFamily<u64>,
    durations: MetricFamily<Histogram>,
    sources: MetricFamily<u64>,
}

#[derive(Default)]
struct Histogram {
    /// Cumulative counts, one for each bound in `BUCKET_SECONDS`.
    buckets: [u64; BUCKET_SECONDS.len()],
    seconds: f64,
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Finds or adds the series labelled `key=name`. The `more` labels must have only a few possible values.
fn series<'a, T: Default>(
    family: &'a mut MetricFamily<T>,
    key: &str,
    name: &str,
    more: &[(&str, &str)],
) -> &'a mut T {
    let labels =
        |name| more.iter().fold(label(key, name), |labels, (key, value)| labels + "," + &label(key, value));
    let exact = Some(labels(name)).filter(|exact| family.len() < MAX_SERIES || family.contains_key(exact));
    family.entry(exact.unwrap_or_else(|| labels(OTHER))).or_default()
}

impl Metrics {
    pub fn count_request(&self, route: &str, status: StatusCode) {
        *series(&mut self.0.lock().requests, "route", route, &[("status", status.as_str())]) += 1;
    }

    pub fn count_assembly(&self, prompt: &str, outcome: &str, took: Duration, sources: &[SourceReport]) {
        let mut families = self.0.lock();
        let seconds = took.as_secs_f64();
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
        let families = self.0.lock();
        let mut page = MetricsPage::default();
        page.counters("http_requests_total", "Requests answered.", &families.requests);
        page.counters("assemblies_total", "Assemblies, by `ok` or their error's code.", &families.assemblies);
        page.histograms("assembly_seconds", "Time to fetch and assemble.", &families.durations);
        page.counters("sources_total", "Sources in the assemblies that succeeded.", &families.sources);
        page.gauge("runs", "Live runs.", "", live_runs);
        page.gauge("run_bytes", "The memory that live runs hold.", "", run_bytes);
        page.gauge("plan_info", "The hash of the plan in use.", &label("plan", &status.plan), 1);
        let generation_help = "1 for the first plan, and one more for each since.";
        page.gauge("plan_generation", generation_help, "", status.generation);
        let reload_failed = u8::from(status.error.is_some());
        page.gauge("reload_failed", "1 while the files on disk are refused.", "", reload_failed);
        page.0
    }
}

#[derive(Default)]
struct MetricsPage(String);

impl MetricsPage {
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

    fn counters(&mut self, name: &str, help: &str, family: &MetricFamily<u64>) {
        self.heading(name, "counter", help);
        family.iter().for_each(|(labels, count)| self.sample(name, labels, count));
    }

    fn histograms(&mut self, name: &str, help: &str, family: &MetricFamily<Histogram>) {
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
        let mut family = MetricFamily::<u64>::new();
        for number in (0..MAX_SERIES + 50).chain([0]) {
            *series(&mut family, "prompt", &number.to_string(), &[]) += 1;
        }
        assert_eq!(family.len(), MAX_SERIES + 1);
        assert_eq!((family[r#"prompt="0""#], family[r#"prompt="(other)""#]), (2, 50));
    }
}
