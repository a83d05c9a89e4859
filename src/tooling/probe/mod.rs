//! Renders a project's prompts with forgeries of its own delimiters, and reads what comes out.
//!
//! Each forgery ends in a `marker` that names its value, and each print in `sites` adds its own name to the
//! marker. If a delimiter stands right before a marker, data wrote it. `reader` decides that, and nothing
//! here uses the guard's scanner. The plan's guard runs as it would in production.

mod data;
mod forgery;
mod marker;
mod reader;
mod report;
mod sites;

use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use self::data::{Generator, Hints, Leaves};
use self::forgery::{Delimiter, Forgery};
use self::reader::Reader;
pub(crate) use self::report::{Passage, PromptReport, Report, Verdict};
use self::sites::Site;
use crate::engine::{Engine, Origin};
use crate::plan::{Driver, Plan, Prompt};
use crate::runtime::error::Error;

/// Shapes of data tried for each prompt, in search of ones that turn each print on.
const SHAPES: u64 = 2_000;
/// Shapes tried even once every print is reached, in search of more values that reach them.
const LEAST_SHAPES: u64 = 30;
/// The time that templates see, 2026-01-01. It is fixed so that a probe always gives the same report.
const NOW_SECONDS: i64 = 1_767_225_600;
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Probes every prompt of a project or a built plan. No driver runs.
pub(crate) fn probe(path: &Path) -> Result<Report, Error> {
    let plan = Engine::load(path)?.program().plan.clone();
    let (marked, tags) = sites::mark(plan.clone());
    let folder = Origin::Path(path.to_owned()).folder().join(".");
    let engine = Engine::offline(marked, &folder, |_| "a probe runs no driver")?;
    let (delimiters, unprotected) = forgery::delimiters(&plan);
    let hints = Hints::new(&plan);
    let prompts = side_by_side(&Vec::from_iter(&plan.prompts), |(name, prompt)| {
        let (sites, histories) = sites::of(&plan, prompt, &tags);
        let generator = Generator { plan: &plan, hints: &hints, given: given(&plan, prompt), histories };
        let (leaves, findings) = Default::default();
        Probe { engine: &engine, name, generator, sites, leaves, findings }.run(&delimiters)
    });
    Ok(Report::new(prompts, unprotected))
}

/// Maps `items` in their order, on as many threads as there are cores.
fn side_by_side<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (pending, done) = (Mutex::new(items.iter().enumerate()), Mutex::new(BTreeMap::new()));
    let next = || pending.lock().next();
    let worker = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            done.lock().insert(index, result);
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(items.len()) {
            // The share of a thread that cannot start is left to the others.
            let _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
        }
        worker();
    });
    std::mem::take(&mut *done.lock()).into_values().collect()
}

/// The inputs and sources that a prompt reaches, but for those that are only computed from others.
fn given<'a>(plan: &'a Plan, prompt: &'a Prompt) -> Vec<&'a str> {
    let is_computed =
        |name: &str| plan.sources.get(name).is_some_and(|source| matches!(source.driver, Driver::Value(_)));
    plan.reach(&prompt.reads, |name| !is_computed(name))
        .into_iter()
        .filter(|name| !is_computed(name))
        .collect()
}

struct Probe<'a> {
    engine: &'a Engine,
    name: &'a str,
    generator: Generator<'a>,
    sites: Vec<Site>,
    leaves: Leaves,
    findings: Findings,
}

/// A leaf of the data, and the place in `sites` of the print that it came out of, if that is known.
type Route = (usize, Option<usize>);

#[derive(Default)]
struct Findings {
    reached: BTreeSet<Route>,
    /// The delimiters that came through, each with the first forgery that did it.
    forged: BTreeMap<Route, BTreeMap<String, String>>,
    renders: usize,
    /// Why shapes were given up. Generated data may well break an assumption, such as that a list has items.
    rejections: BTreeSet<String>,
    /// Why a forgery could not be judged, in a shape that otherwise renders.
    failures: BTreeSet<String>,
}

impl Findings {
    /// The prints of text below `operator` that no marker has come out of.
    fn unreached<'s>(&self, sites: &'s [Site]) -> impl Iterator<Item = &'s Site> {
        let reached: BTreeSet<_> = self.reached.iter().filter_map(|(_, site)| *site).collect();
        let missed = sites.iter().enumerate().filter(move |(index, _)| !reached.contains(index));
        missed.map(|(_, site)| site).filter(|site| site.is_below_operator())
    }
}

impl Probe<'_> {
    fn run(mut self, delimiters: &[Delimiter]) -> PromptReport {
        let shapes = self.shapes();
        for (turn, delimiter) in delimiters.iter().enumerate() {
            let forgeries = delimiter.forgeries(turn);
            for &shape in &shapes {
                forgeries.iter().for_each(|forgery| self.attack(shape, delimiter, forgery));
            }
        }
        PromptReport::new(self.name, &self.sites, &self.leaves, self.findings, !shapes.is_empty())
    }

    /// The seeds of the shapes worth attacking.
    fn shapes(&mut self) -> Vec<u64> {
        let (mut shapes, scout) = (Vec::new(), Forgery::whole("plain text"));
        for shape in 0..SHAPES {
            if shape >= LEAST_SHAPES
                && !shapes.is_empty()
                && self.findings.unreached(&self.sites).next().is_none()
            {
                break;
            }
            let known = self.findings.reached.len();
            match self.render(shape, &scout, None) {
                Ok(_) if self.findings.reached.len() > known || shapes.is_empty() => shapes.push(shape),
                Ok(_) => {}
                Err(error) => drop(self.findings.rejections.insert(marker::hide(&error.to_string()))),
            }
        }
        shapes
    }

    fn attack(&mut self, shape: u64, delimiter: &Delimiter, forgery: &Forgery) {
        let name = delimiter.to_string();
        let mut forged = self.render(shape, forgery, Some(delimiter)).unwrap_or_else(|error| {
            self.findings.failures.insert(marker::hide(&error.to_string()));
            BTreeSet::new()
        });
        forged.retain(|route| self.findings.forged.get(route).is_none_or(|known| !known.contains_key(&name)));
        if forged.is_empty() {
            return;
        }
        // A filter may cut the forgery away and leave its marker after a delimiter of the author's.
        let authors = self.render(shape, &forgery.defused(), Some(delimiter)).unwrap_or_default();
        for route in forged.difference(&authors) {
            self.findings.forged.entry(*route).or_default().insert(name.clone(), forgery.to_string());
        }
    }

    /// Renders once, and returns the routes by which `delimiter` came through.
    fn render(
        &mut self,
        shape: u64,
        forgery: &Forgery,
        delimiter: Option<&Delimiter>,
    ) -> Result<BTreeSet<Route>, Error> {
        self.findings.renders += 1;
        let data = self.generator.data(shape, forgery, &mut self.leaves);
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(NOW_SECONDS.unsigned_abs());
        let assembly = self.engine.run_at(now).assemble_blocking(self.name, data)?;
        let (mut forged, reader) = (BTreeSet::new(), delimiter.map(Reader::new));
        for text in reader::texts(&assembly) {
            for found in marker::find(&text) {
                let Some(route) = self.route(&found) else { continue };
                self.findings.reached.insert(route);
                if reader.as_ref().is_some_and(|reader| reader.ends(found.before)) {
                    forged.insert(route);
                }
            }
        }
        Ok(forged)
    }

    /// None for the host's own text, which may write what it likes.
    fn route(&self, found: &marker::Found<'_>) -> Option<Route> {
        let leaf = self.leaves.get(found.leaf)?;
        let index = self.sites.iter().position(|site| match found.tag {
            Some(tag) => site.tag == tag,
            None => site.skips_rules && site.escape_policy.origins.contains(&leaf.root),
        });
        let is_lowered = index.and_then(|index| self.sites.get(index)).is_some_and(Site::is_below_operator);
        (leaf.is_below_operator || is_lowered).then_some((found.leaf, index))
    }
}
