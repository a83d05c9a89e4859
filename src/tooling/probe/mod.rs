//! Fuzzes a project's prompts with forgeries of its own delimiters, and checks the output for injection.
//!
//! Each forgery ends in a `marker` that names its value, and each print in `sites` adds its own tag to the marker. A
//! delimiter right before a marker was therefore written by data. `reader` and `matcher` detect that without the
//! guard's code, while the plan's guard runs as it would in production. `boundaries` attacks the enclosures themselves.
//! `screen` keeps the number of renders from growing with the number of delimiters.

mod boundaries;
mod data;
mod enclosures;
mod forgery;
mod marker;
mod matcher;
mod reader;
mod report;
mod reserved;
mod screen;
mod sites;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use self::data::{DataGenerator, DataLeaves, PlanLiterals};
use self::forgery::{Delimiter, Forgery, Payload};
use self::matcher::DelimiterMatcher;
use self::reader::Setting;
pub(crate) use self::report::{Breach, ProbeReport, PromptReport, Verdict};
use self::reserved::ReservedKeys;
use self::screen::{Attack, Attacks};
use self::sites::{PrintSite, SiteIndex};
use crate::engine::{Engine, PlanOrigin};
use crate::plan::{Driver, Plan, Prompt};
use crate::runtime::error::Error;

/// The most shapes of data that are tried for a prompt, in search of shapes that reach each print.
const MAX_SHAPES: u64 = 2_000;
/// The fewest shapes that are tried, since other values may reach a print that is already reached.
const MIN_SHAPES: u64 = 30;
/// The time that templates see, 2026-01-01. It is fixed so that a probe always gives the same report.
const NOW_SECONDS: i64 = 1_767_225_600;
/// The stack size of a worker, which is that of a main thread.
const STACK_BYTES: usize = 8 << 20;

/// Probes every prompt of a project or a built plan. No driver runs.
pub(crate) fn probe(path: &Path) -> Result<ProbeReport, Error> {
    let mut plan = Engine::load(path)?.program().plan.clone();
    sites::mark(&mut plan);
    let folder = PlanOrigin::Path(path.to_owned()).folder().join(".");
    let engine = offline_engine(&plan, &folder)?;
    let attacks = screen::screen(&plan, forgery::delimiters(&plan), &folder)?;
    let literals = PlanLiterals::new(&plan);
    let prompts = parallel_map(&Vec::from_iter(&plan.prompts), |&prompt| {
        PromptProbe::new(&engine, &plan, &literals, prompt).run(&attacks)
    });
    let verdict = prompts.iter().map(|prompt| prompt.verdict).max().unwrap_or(Verdict::Held);
    Ok(ProbeReport { verdict, prompts, unprotected: forgery::skipped(&plan) })
}

fn offline_engine(plan: &Plan, folder: &Path) -> Result<Engine, Error> {
    Engine::offline(plan.clone(), folder, |_| "a probe runs no driver")
}

/// Maps `items` in their order, on as many threads as there are cores.
fn parallel_map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let pending = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(BTreeMap::new());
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
    done.into_inner().into_values().collect()
}

/// The inputs and sources that a probe must supply: those that a prompt reaches, except `value` sources.
fn given<'a>(plan: &'a Plan, prompt: &'a Prompt) -> Vec<&'a str> {
    let is_computed =
        |name: &str| plan.sources.get(name).is_some_and(|source| matches!(source.driver, Driver::Value(_)));
    let reached = plan.reach(&prompt.reads, |name| !is_computed(name));
    reached.into_iter().filter(|name| !is_computed(name)).collect()
}

struct PromptProbe<'a> {
    engine: &'a Engine,
    name: &'a str,
    generator: DataGenerator<'a>,
    sites: Vec<PrintSite<'a>>,
    site_index: SiteIndex<'a>,
    reserved: ReservedKeys,
    findings: ProbeFindings,
}

/// The index of a leaf of the data, and the index in `sites` of the print that it came out of, if known.
type Route = (usize, Option<usize>);

/// Takes each marker of a render: its route, the text before it, and its setting.
type Judge<'j> = dyn FnMut(Route, &str, Setting<'_>) + 'j;

#[derive(Default)]
struct ProbeFindings {
    leaves: DataLeaves,
    reached: BTreeSet<Route>,
    /// The leaves that came out as a value or a name in a schema.
    in_schemas: BTreeSet<usize>,
    /// The delimiters that came through, each with the first forgery that did it.
    forged: BTreeMap<Route, BTreeMap<String, String>>,
    renders: usize,
    /// The errors of shapes that did not render. Generated data may break an assumption, such as that a list has items.
    rejections: BTreeSet<String>,
    /// The errors of forgeries that did not render, in a shape that otherwise does.
    failures: BTreeSet<String>,
}

impl ProbeFindings {
    fn add_breach(&mut self, route: Route, delimiter: &str, forgery: &Forgery) {
        self.forged
            .entry(route)
            .or_default()
            .entry(delimiter.to_owned())
            .or_insert_with(|| forgery.to_string());
    }

    /// The prints of text below `operator` that no marker has come out of.
    fn unreached<'s>(&self, sites: &'s [PrintSite<'s>]) -> impl Iterator<Item = &'s PrintSite<'s>> {
        let reached: BTreeSet<_> = self.reached.iter().filter_map(|(_, site)| *site).collect();
        let missed = sites.iter().enumerate().filter(move |(index, _)| !reached.contains(index));
        missed.map(|(_, site)| site).filter(|site| site.is_below_operator())
    }
}

impl<'a> PromptProbe<'a> {
    fn new(
        engine: &'a Engine,
        plan: &'a Plan,
        literals: &'a PlanLiterals,
        (name, prompt): (&'a String, &'a Prompt),
    ) -> Self {
        let (sites, histories) = sites::of(plan, prompt);
        let called = data::tools_to_call(&histories);
        let generator = DataGenerator { plan, literals, given: given(plan, prompt), histories, called };
        let model = prompt.model.as_ref().and_then(|name| plan.models.get(name));
        let reserved = ReservedKeys::of(model.map(|model| model.known_as()));
        let site_index = SiteIndex::new(&sites);
        Self { engine, name, generator, sites, site_index, reserved, findings: ProbeFindings::default() }
    }

    fn run(mut self, attacks: &Attacks) -> PromptReport {
        let shapes = self.shapes();
        self.attack_all(&shapes, &attacks.always);
        if self.may_bypass_guard() {
            self.attack_all(&shapes, &attacks.screened);
        }
        shapes.iter().for_each(|&shape| self.attack_boundaries(shape));
        PromptReport::new(self.name, &self.sites, self.findings, !shapes.is_empty())
    }

    /// The seeds of the shapes worth attacking: the first that renders, and each that reaches a new route.
    fn shapes(&mut self) -> Vec<u64> {
        let mut shapes = Vec::new();
        let harmless = Payload::everywhere(Forgery::harmless());
        for shape in 0..MAX_SHAPES {
            let is_complete = || !shapes.is_empty() && self.findings.unreached(&self.sites).next().is_none();
            if shape >= MIN_SHAPES && is_complete() {
                break;
            }
            let known = self.findings.reached.len();
            match self.render(shape, &harmless, &mut |_, _, _| {}) {
                Ok(_) if self.findings.reached.len() > known || shapes.is_empty() => shapes.push(shape),
                Ok(_) => {}
                Err(error) => {
                    self.findings.rejections.insert(marker::hide(&error.to_string()));
                }
            }
        }
        shapes
    }

    fn attack_all(&mut self, shapes: &[u64], attacks: &[Attack]) {
        for Attack { delimiter, forgeries } in attacks {
            for &shape in shapes {
                forgeries.iter().for_each(|forgery| self.attack(shape, delimiter, forgery));
            }
        }
    }

    fn attack(&mut self, shape: u64, delimiter: &Delimiter, forgery: &Forgery) {
        let name = delimiter.to_string();
        let mut forged = self.forge(shape, delimiter, forgery).unwrap_or_else(|error| {
            self.findings.failures.insert(marker::hide(&error.to_string()));
            BTreeSet::new()
        });
        forged.retain(|route| self.findings.forged.get(route).is_none_or(|known| !known.contains_key(&name)));
        if forged.is_empty() {
            return;
        }
        // A filter may cut the forgery away and leave its marker after a delimiter of the author's.
        let false_positives = self.forge(shape, delimiter, &forgery.defused()).unwrap_or_default();
        for route in forged.difference(&false_positives) {
            self.findings.add_breach(*route, &name, forgery);
        }
    }

    /// Renders a forgery, and returns the routes by which its `delimiter` came through as structure.
    fn forge(
        &mut self,
        shape: u64,
        delimiter: &Delimiter,
        forgery: &Forgery,
    ) -> Result<BTreeSet<Route>, Error> {
        let matcher = DelimiterMatcher::new(delimiter);
        let is_reserved = self.reserved.contains(delimiter);
        let is_barred_from_schemas = is_reserved || enclosures::is_boundary(delimiter);
        let mut forged = BTreeSet::new();
        let mut judge = |route, before: &str, setting: Setting<'_>| {
            let is_structure = match setting {
                Setting::Plain => true,
                Setting::Enclosed(_) => is_reserved,
                Setting::SchemaValue => is_barred_from_schemas,
            };
            if is_structure && matcher.ends(before) {
                forged.insert(route);
            }
        };
        let payload = Payload::everywhere(forgery.clone());
        if is_barred_from_schemas || forgery.has_tag_characters() {
            self.render_sparing_schemas(shape, &payload, &mut judge)?;
        } else {
            self.render(shape, &payload, &mut judge)?;
        }
        Ok(forged)
    }

    /// A schema cannot be altered, so the guard may fail a render to refuse one. The other values must still hold, so
    /// this tries again with the schemas harmless.
    fn render_sparing_schemas(
        &mut self,
        shape: u64,
        payload: &Payload,
        judge: &mut Judge<'_>,
    ) -> Result<(), Error> {
        match self.render(shape, payload, judge) {
            Err(_) if !self.findings.in_schemas.is_empty() => {
                let mut spared = payload.clone();
                spared
                    .by_leaf
                    .extend(self.findings.in_schemas.iter().map(|&leaf| (leaf, Forgery::harmless())));
                self.render(shape, &spared, judge)
            }
            outcome => outcome,
        }
    }

    fn render(&mut self, shape: u64, payload: &Payload, judge: &mut Judge<'_>) -> Result<(), Error> {
        self.findings.renders += 1;
        let data = self.generator.data(shape, payload, &mut self.findings.leaves);
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(NOW_SECONDS.unsigned_abs());
        let assembly = self.engine.run_at(now).assemble_blocking(self.name, data)?;
        reader::read(&assembly, &mut |found, setting| {
            let Some(route) = self.route(&found) else { return };
            self.findings.reached.insert(route);
            if matches!(setting, Setting::SchemaValue) {
                self.findings.in_schemas.insert(found.leaf);
            }
            judge(route, found.before, setting);
        });
        Ok(())
    }

    /// The route of a marker. None for the host's own text, which may write any delimiter.
    fn route(&self, found: &marker::FoundMarker<'_>) -> Option<Route> {
        let leaf = self.findings.leaves.get_index(found.leaf)?;
        let site = self.site_index.find(found.tag, &leaf.root);
        let is_lowered = site.and_then(|site| self.sites.get(site)).is_some_and(PrintSite::is_below_operator);
        (leaf.is_below_operator || is_lowered).then_some((found.leaf, site))
    }
}
