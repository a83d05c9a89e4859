//! Names, types, trust and cache layout: declarations in, a plan and its problems out.
//!
//! Whatever has been reported gets the type `Unknown`, which fits everywhere, so no mistake is reported twice.

mod ask;
mod bodies;
mod data;
mod debug_info;
mod drivers;
mod effects;
mod expr;
mod frames;
mod history;
mod index;
mod levels;
mod lowering;
mod marks;
mod models;
mod names;
mod params;
mod prompts;
mod scope;
mod sections;
pub(crate) mod signatures;
mod sources;
mod statements;
mod suite;
mod taint;
mod tools;
mod trust;
mod ty;
mod types;
mod values;
mod walk;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

pub(crate) use self::{
    drivers::METHODS,
    index::{CURSOR, Holding},
    models::COUNTERS,
};
use crate::compiler::diagnostic::{Code, Problem, Span};
use crate::compiler::load::Files;
use crate::compiler::suite::Suite;
use crate::compiler::syntax::{Declarations, Element};
use crate::plan::{Plan, Step, Template, TemplateId};
pub(crate) use debug_info::DebugInfo;
pub(crate) use index::Index;
use names::Names;
pub(crate) use names::Namespace;
use walk::CheckPass;

/// The plan means nothing if any problem is an error.
pub(crate) fn check(
    declarations: &Declarations,
    files: &mut dyn Files,
    index: Option<&mut Index>,
) -> (Plan, DebugInfo, Suite, Vec<Problem>) {
    let mut checker = Checker {
        declarations,
        files,
        names: Names::default(),
        plan: Plan::default(),
        debug_info: DebugInfo::default(),
        index,
        problems: Vec::new(),
        given_up: None,
        levels: Vec::new(),
        rules: HashMap::new(),
        records: HashMap::new(),
        values: HashMap::new(),
        prompts: HashMap::new(),
        resolving: Vec::new(),
        parsed: HashMap::new(),
        interned: HashMap::new(),
        expansions: 0,
        used: BTreeSet::new(),
        durable: BTreeSet::new(),
        unstorable: Vec::new(),
        walk: CheckPass::default(),
    };
    checker.declare_names();
    checker.declare_rules();
    checker.declare_levels();
    checker.declare_types();
    checker.declare_protected();
    // By name, so that the plan does not depend on the order of declarations.
    for model in checker.names.all(Namespace::Model) {
        checker.inside(model, |checker| checker.declare_model(model));
    }
    for value in checker.names.all(Namespace::Value) {
        checker.value(value, value.name().span());
    }
    for prompt in checker.names.all(Namespace::Prompt) {
        checker.prompt(prompt, prompt.name().span());
    }
    checker.check_unused();
    checker.warn_of_unread_values();
    checker.check_stored_blocks();
    let suite = checker.suite();
    checker.record_checks();
    checker.fail_closed();
    checker.finish_index();
    (checker.plan, checker.debug_info, suite, checker.problems)
}

struct Checker<'a> {
    declarations: &'a Declarations,
    files: &'a mut dyn Files,
    names: Names<'a>,
    plan: Plan,
    debug_info: DebugInfo,
    index: Option<&'a mut Index>,
    problems: Vec<Problem>,
    /// The first place that went unchecked because of a mistake elsewhere.
    given_up: Option<Span>,

    levels: Vec<levels::LevelRules>,
    rules: HashMap<String, Rc<[Step]>>,
    records: HashMap<String, Rc<[types::Field]>>,
    values: HashMap<&'a str, Rc<values::Global>>,
    prompts: HashMap<&'a str, Rc<prompts::Asked>>,
    /// The sources and prompts being checked, outermost first. Meeting one again is a cycle.
    resolving: Vec<&'a Element>,

    parsed: HashMap<Span, Rc<statements::Parsed>>,
    interned: HashMap<Template, TemplateId>,
    expansions: usize,
    /// The blocks, groups and tools that have been checked and the consts that have been warned of, by where they are declared.
    used: BTreeSet<Span>,
    /// The blocks that some durable message holds.
    durable: BTreeSet<&'a str>,
    /// Accepted blocks that read too much to be stored with arguments: a mistake unless they are durable.
    unstorable: Vec<(&'a str, Problem)>,
    walk: CheckPass,
}

impl Checker<'_> {
    fn report(&mut self, problem: Problem) {
        if !self.walk.quiet && !self.walk.allowed.contains(&problem.code) {
            self.problems.push(problem);
        }
    }

    /// Reports the second of `written`, of which there can be only one.
    fn refuse_rivals(&mut self, written: &mut [Span], message: &str, help: Option<&str>) {
        written.sort();
        if let [first, second, ..] = written {
            let problem = Problem::new(Code::Conflict, *second, message).note(*first, "the other is here");
            self.report(Problem { help: help.map(str::to_owned), ..problem });
        }
    }

    fn has_failed(&self) -> bool {
        !self.declarations.is_whole() || self.problems.iter().any(Problem::is_error)
    }

    /// Notes that what is `at` cannot be checked, which some error should explain.
    fn expect_error(&mut self, at: Span) {
        if !self.walk.quiet {
            self.given_up.get_or_insert(at);
        }
    }

    /// Invariant: nothing unchecked gets into a plan, where its text would go unguarded.
    fn fail_closed(&mut self) {
        if let Some(at) = self.given_up.filter(|_| !self.has_failed()) {
            self.error(Code::Unsupported, at, "this cannot be checked, so it is refused");
        }
    }

    fn error(&mut self, code: Code, span: Span, message: impl Into<String>) {
        self.report(Problem::new(code, span, message));
    }

    fn error_with_help(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.report(Problem::new(code, span, message).help(help));
    }
}
