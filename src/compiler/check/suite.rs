//! `test` declarations.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use serde_json::{Map, Value as Json};

use super::Checker;
use super::kdl_values::KdlValue;
use super::names::Namespace;
use crate::compiler::diagnostic::{Code, RawDiagnostic, Span};
use crate::compiler::suite::{
    Expectation, ExpectationTarget, Fixture, SNAPSHOT_EXTENSION, SNAPSHOTS_EXTENSION, Test, TestSuite,
};
use crate::compiler::syntax::settings::{self as s, Setting};
use crate::compiler::syntax::{Element, ElementKind, Text};
use crate::plan::{Driver, Node, Source, Type, from_serde_name};
use crate::runtime::time::parse_timestamp;
use crate::runtime::wording::quoted;

/// For each subject, the setting that expects it in the request and the setting that expects it absent.
static PRESENCE: [(ExpectationTarget, &Setting, &Setting); 3] = [
    (ExpectationTarget::Block, &s::SHOWS, &s::HIDES),
    (ExpectationTarget::Text, &s::CONTAINS, &s::LACKS),
    (ExpectationTarget::Tool, &s::OFFERS, &s::WITHHOLDS),
];

impl Checker<'_> {
    /// Checks the tests. This must run last, as it reads the plan.
    pub(super) fn check_tests(&mut self) -> TestSuite {
        let declared = self.declarations.elements.iter().filter(|element| element.kind == ElementKind::Test);
        let declared = self.dedup_names(declared, |element| element.name());
        let tests: Vec<_> = declared.into_iter().map(|element| self.check_test(element)).collect();
        self.check_snapshots_are_apart(&tests);
        let sections = self.names.all(Namespace::Section).into_iter();
        let blocks = sections.filter(|section| section.kind == ElementKind::Block);
        TestSuite { tests, blocks: blocks.map(|block| block.name().as_str().to_owned()).collect() }
    }

    fn check_test(&mut self, element: &Element) -> Test {
        let name = element.name();
        match element.text(&s::TEST_PROMPT) {
            Some(prompt) => {
                self.resolve_name(Namespace::Prompt, prompt);
            }
            None if element.has_errors => {}
            None => {
                let message = format!("test {} names no prompt", quoted(name.as_str()));
                self.error_with_help(Code::Missing, name.span(), message, "add `prompt=NAME`");
            }
        }
        Test {
            name: name.as_str().to_owned(),
            at: name.span(),
            prompt: element.str(&s::TEST_PROMPT).unwrap_or_default().to_owned(),
            model: element.text(&s::TEST_MODEL).map(|model| {
                self.resolve_name(Namespace::Model, model);
                model.as_str().to_owned()
            }),
            fixture: element.text(&s::TEST_DATA).map(|path| self.fixture(path)),
            set: self.set_values(element),
            unavailable: self.unavailable_sources(element),
            now: self.test_time(element).unwrap_or_else(Test::default_now),
            expectations: self.expectations(element),
        }
    }

    fn fixture(&mut self, path: &Text) -> Fixture {
        let text = self.files.load(path.as_str(), path.span()).map(|(file, text)| {
            self.mention_fixture(path.span(), file, &text);
            text
        });
        Fixture { path: path.as_str().to_owned(), text }
    }

    fn test_time(&mut self, test: &Element) -> Option<SystemTime> {
        let text = test.text(&s::TEST_NOW)?;
        let time = parse_timestamp(text.as_str()).and_then(|time| time.try_into().ok());
        if time.is_none() {
            let message = format!("`now` must be a time, not {}", quoted(text.as_str()));
            let help = "write it with its offset, such as `\"2026-07-25T14:00:00Z\"`";
            self.error_with_help(Code::InvalidValue, text.span(), message, help);
        }
        time
    }

    fn set_values(&mut self, test: &Element) -> Map<String, Json> {
        let sets = self.dedup_names(test.all(ElementKind::Set), |set| set.name());
        let entry = |set: &Element| Some((set.name().as_str().to_owned(), self.set_value(set)?));
        sets.into_iter().filter_map(entry).collect()
    }

    fn set_value(&mut self, set: &Element) -> Option<Json> {
        let name = set.name();
        let declared = self.resolve_name(Namespace::Value, name)?;
        let ty = match declared.kind {
            ElementKind::Input => self.plan.inputs.get(name.as_str()).map(|input| input.ty.clone())?,
            ElementKind::Source => self.plan.sources.get(name.as_str()).map(Source::visible_type)?,
            _ => {
                let message =
                    format!("`{}` is a {}, so it cannot be set", name.as_str(), declared.keyword.as_str());
                self.error_with_help(Code::Conflict, name.span(), message, "a test sets inputs and sources");
                return None;
            }
        };
        let args = set.args.get(1..).unwrap_or_default();
        let value = KdlValue { name, args, pairs: &[], children: &set.data };
        if set.has_errors { None } else { self.decode_const(value, &ty) }
    }

    fn unavailable_sources(&mut self, test: &Element) -> BTreeSet<String> {
        for name in test.texts(&s::UNAVAILABLE) {
            let Some(declared) = self.resolve_name(Namespace::Value, name) else { continue };
            let driver = self.plan.sources.get(name.as_str()).map(|source| &source.driver);
            let (fault, help) = match driver {
                _ if declared.kind != ElementKind::Source => {
                    ("is not a source", "only a source's fetch can fail")
                }
                Some(Driver::Value(_)) => ("is computed, not fetched", "name a source that it reads"),
                _ if test.all(ElementKind::Set).any(|set| set.name().as_str() == name.as_str()) => {
                    ("is set in this test", "take away one of the two")
                }
                _ => continue,
            };
            let message = format!("`{}` {fault}, so it cannot be unavailable", name.as_str());
            self.error_with_help(Code::Conflict, name.span(), message, help);
        }
        test.texts(&s::UNAVAILABLE).map(|name| name.as_str().to_owned()).collect()
    }

    fn expectations(&mut self, test: &Element) -> Vec<(Expectation, Span)> {
        let mut all = Vec::new();
        for (subject, present, absent) in PRESENCE {
            let wanted: HashMap<_, _> =
                test.texts(present).map(|text| (text.as_str(), text.span())).collect();
            for (setting, is_present) in [(present, true), (absent, false)] {
                for text in test.texts(setting) {
                    self.check_subject(subject, text);
                    if let Some(first) = wanted.get(text.as_str()).filter(|_| !is_present) {
                        let message = format!("{} cannot be both present and absent", quoted(text.as_str()));
                        let diagnostic = RawDiagnostic::new(Code::Conflict, text.span(), message);
                        self.report(diagnostic.note(*first, format!("`{}` names it here", present.name)));
                    }
                    all.push((Expectation::Has(subject, text.as_str().to_owned(), is_present), text.span()));
                }
            }
        }
        for review in test.all(ElementKind::Review) {
            all.extend(self.expected_verdict(review).map(|expected| (expected, review.keyword.span())));
        }
        if let Some(snapshot) = test.child(ElementKind::Snapshot) {
            let path = snapshot_path(self.files.path(test.keyword.span().file), test.name().as_str());
            all.push((Expectation::Snapshot(path), snapshot.keyword.span()));
        }
        all.sort_by_key(|(_, at)| *at);
        if let Some(text) = test.text(&s::FAILS) {
            self.check_subject(ExpectationTarget::Text, text);
            if let Some((_, other)) = all.first() {
                let help = "put what you expect of a request in another test";
                let message = "a test that `fails` has no request to check";
                self.error_with_help(Code::Conflict, *other, message, help);
            }
            all.push((Expectation::Fails(text.as_str().to_owned()), text.span()));
        }
        all
    }

    fn expected_verdict(&mut self, review: &Element) -> Option<Expectation> {
        let tool = review.name();
        self.check_subject(ExpectationTarget::Tool, tool);
        let args = review.args.get(2..).unwrap_or_default();
        let written = KdlValue { name: tool, args, pairs: &review.pairs, children: &review.data };
        let arguments = self.decode_value(written, &Type::Map(Box::new(Type::Json)))?;
        Some(Expectation::Review(
            tool.as_str().to_owned(),
            arguments,
            from_serde_name(review.word(1)?.as_str())?,
        ))
    }

    fn check_subject(&mut self, subject: ExpectationTarget, text: &Text) {
        match subject {
            ExpectationTarget::Block => {
                self.resolve_name(Namespace::Section, text);
            }
            ExpectationTarget::Text if text.as_str().is_empty() => {
                let message = "an empty text is in every other, so it checks nothing";
                self.error(Code::InvalidValue, text.span(), message);
            }
            // A tool that comes from data has no declaration.
            ExpectationTarget::Tool
                if !self.plan.nodes.iter().any(|node| matches!(node, Node::ToolsFrom(_))) =>
            {
                self.resolve_name(Namespace::Tool, text);
            }
            ExpectationTarget::Tool => self.mention_of(Namespace::Tool, text.as_str(), text.inner()),
            ExpectationTarget::Text => {}
        }
    }

    fn check_snapshots_are_apart(&mut self, tests: &[Test]) {
        let mut owners = HashMap::new();
        for (test, path) in tests.iter().filter_map(|test| Some((test, test.snapshot()?))) {
            if let Some(first) = owners.insert(path, test.at) {
                let message = format!("two tests would share the snapshot {}", quoted(path));
                let diagnostic = RawDiagnostic::new(Code::DuplicateName, test.at, message);
                self.report(diagnostic.note(first, "this is the other").help("change a word of its name"));
            }
        }
    }
}

/// The path of a test's snapshot. Only the name's words are kept, so that any file system can hold it.
fn snapshot_path(declared_in: &str, test: &str) -> String {
    const LONGEST_NAME: usize = 120;
    let stem = declared_in.rsplit_once('.').map_or(declared_in, |(stem, _)| stem);
    let name = test.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut name = if words.is_empty() { "test".to_owned() } else { words.join("-") };
    name.truncate(name.floor_char_boundary(LONGEST_NAME));
    if is_windows_device(&name) {
        name += "-test";
    }
    format!("{stem}.{SNAPSHOTS_EXTENSION}/{name}.{SNAPSHOT_EXTENSION}")
}

/// Whether Windows reserves this file name, with any extension. Git could not check such a file out.
fn is_windows_device(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    )
}
