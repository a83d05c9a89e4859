//! The checker: resolves names, checks types, taint and cache layout, and lowers declarations to a plan.
//!
//! An expression with a reported error has type `Unknown`, which fits everywhere, so errors do not cascade.

mod ask;
mod bodies;
mod cache_marks;
mod debug_info;
mod drivers;
mod exfiltration;
mod expr;
mod frames;
mod held_text;
mod history;
mod history_rules;
mod includes;
mod index;
mod inline_frames;
mod kdl_values;
mod levels;
mod lowering;
mod models;
mod names;
mod no_effect;
mod params;
mod pass;
mod privacy;
mod prompts;
mod scope;
mod sections;
mod servers;
pub(crate) mod signatures;
mod sources;
mod statements;
mod suite;
mod taint;
mod tool_policies;
mod tools;
mod trust;
mod ty;
mod types;
mod values;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::load::FileLoader;
use crate::compiler::suite::TestSuite;
use crate::compiler::syntax::{Declarations, Element};
use crate::compiler::template::Syntax;
use crate::plan::{EscapeStep, Plan, Template, TemplateId};
use crate::runtime::suggest::Help;
pub(crate) use debug_info::DebugInfo;
pub(crate) use drivers::METHODS;
pub(crate) use index::{CURSOR, SymbolIndex, ValueInfo};
pub(crate) use models::COUNTERS;
use names::SymbolTable;
pub(crate) use names::{BUILT_IN_VALUES, Namespace};
use pass::CheckPass;

/// Checks a project. The returned plan is meaningless if any problem is an error.
pub(crate) fn check(
    declarations: &Declarations,
    files: &mut dyn FileLoader,
    index: Option<&mut SymbolIndex>,
) -> (Plan, DebugInfo, TestSuite, Vec<RawDiagnostic>) {
    let mut checker = Checker {
        declarations,
        files,
        names: SymbolTable::default(),
        plan: Plan::default(),
        debug_info: DebugInfo::default(),
        index,
        diagnostics: Vec::new(),
        first_reports: HashMap::new(),
        first_unchecked: None,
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
        unstorable_blocks: Vec::new(),
        held: BTreeMap::new(),
        private_routes: privacy::PrivateRoutes::default(),
        pass: CheckPass::default(),
    };
    checker.declare_names();
    checker.declare_rules();
    checker.declare_levels();
    checker.declare_types();
    checker.declare_protected();
    checker.declare_tool_policies();
    // By name, so that the plan does not depend on the order of declarations.
    for model in checker.names.all(Namespace::Model) {
        checker.in_declaration(model, |checker| checker.declare_model(model));
    }
    for value in checker.names.all(Namespace::Value) {
        checker.check_value(value, value.name().span());
    }
    for prompt in checker.names.all(Namespace::Prompt) {
        checker.check_prompt(prompt, prompt.name().span());
    }
    checker.check_flows();
    checker.check_unused_servers();
    checker.check_unused();
    checker.warn_of_unread_values();
    checker.check_stored_blocks();
    checker.warn_of_idle_unprotects();
    let suite = checker.check_tests();
    checker.record_checks();
    checker.fail_closed();
    checker.finish_index();
    (checker.plan, checker.debug_info, suite, checker.diagnostics)
}

struct Checker<'a> {
    declarations: &'a Declarations,
    files: &'a mut dyn FileLoader,
    names: SymbolTable<'a>,
    plan: Plan,
    debug_info: DebugInfo,
    index: Option<&'a mut SymbolIndex>,
    diagnostics: Vec<RawDiagnostic>,
    /// For each cause that may show at several places, the span and the message of its first diagnostic.
    first_reports: HashMap<(Code, String), (Span, String)>,
    /// The first span that went unchecked because of an error elsewhere.
    first_unchecked: Option<Span>,

    levels: Vec<levels::LevelRules>,
    rules: HashMap<String, Rc<[EscapeStep]>>,
    records: HashMap<String, Rc<[types::RecordField]>>,
    values: HashMap<&'a str, Rc<values::GlobalValue>>,
    prompts: HashMap<&'a str, prompts::PromptSummary>,
    /// The sources and prompts being checked, outermost first, for cycle detection.
    resolving: Vec<&'a Element>,

    parsed: HashMap<(Span, Syntax), Rc<statements::ParsedTemplate>>,
    interned: HashMap<Template, TemplateId>,
    expansions: usize,
    /// The name spans of the checked blocks, groups and tools, and of the consts already warned about.
    used: BTreeSet<Span>,
    /// The blocks that some durable message holds.
    durable: BTreeSet<&'a str>,
    /// Errors for accepted blocks that read more than params and consts. A durable block's error is dropped.
    unstorable_blocks: Vec<(&'a str, RawDiagnostic)>,
    /// By prompt, the untrusted and the private text that it can hold.
    held: BTreeMap<&'a str, held_text::HeldText>,
    private_routes: privacy::PrivateRoutes,
    pass: CheckPass,
}

impl Checker<'_> {
    fn is_reported(&self, code: Code) -> bool {
        self.pass.mode.reports() && !self.pass.allowed.contains(&code)
    }

    fn report(&mut self, diagnostic: RawDiagnostic) {
        if self.is_reported(diagnostic.code) {
            self.diagnostics.push(diagnostic);
        }
    }

    /// Reports a `cause` at the first place where it shows. Each later place adds `note` to that diagnostic.
    fn report_cause(&mut self, cause: &str, mut diagnostic: RawDiagnostic, note: &str) {
        if !self.is_reported(diagnostic.code) {
            return;
        }
        let own = (diagnostic.span, diagnostic.message.clone());
        let first = self.first_reports.entry((diagnostic.code, cause.to_owned())).or_insert(own.clone());
        if *first != own {
            // As a repeat of the first, it is merged into it.
            diagnostic.notes.insert(0, (diagnostic.span, note.to_owned()));
            (diagnostic.span, diagnostic.message) = first.clone();
        }
        self.diagnostics.push(diagnostic);
    }

    /// Reports a conflict if more than one of some mutually exclusive settings is written.
    fn refuse_multiple(&mut self, spans: &mut [Span], message: &str, help: Option<&str>) {
        spans.sort();
        if let [first, second, ..] = spans {
            let diagnostic =
                RawDiagnostic::new(Code::Conflict, *second, message).note(*first, "the other is here");
            self.report(RawDiagnostic { help: help.map(Help::from), ..diagnostic });
        }
    }

    fn has_failed(&self) -> bool {
        !self.declarations.is_complete() || self.diagnostics.iter().any(RawDiagnostic::is_error)
    }

    /// Records that the code at `at` cannot be checked. Some reported error should explain why.
    fn mark_unchecked(&mut self, at: Span) {
        if self.pass.mode.reports() {
            self.first_unchecked.get_or_insert(at);
        }
    }

    /// Invariant: nothing unchecked gets into a plan, where its text would go unguarded.
    fn fail_closed(&mut self) {
        if let Some(at) = self.first_unchecked.filter(|_| !self.has_failed()) {
            self.error(Code::Unsupported, at, "this cannot be checked, so it is refused");
        }
    }

    fn error(&mut self, code: Code, span: Span, message: impl Into<String>) {
        self.report(RawDiagnostic::new(code, span, message));
    }

    fn error_with_help(&mut self, code: Code, at: Span, message: impl Into<String>, help: impl Into<Help>) {
        self.report(RawDiagnostic::new(code, at, message).help(help));
    }
}
