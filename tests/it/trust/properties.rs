//! The two halves of the promise, over generated projects. `TRUST_CASES` and `TRUST_SEED` make a long run.

use std::path::Path;

use fastrand::Rng;
use promptplan::{Assembly, Engine};
use serde_json::{Value, json};

use super::enclosures;
use super::forgeries::{Forger, ordinary};
use super::histories::{self, History};
use super::projects::Generated;
use super::reader::{Mark, Reader};
use super::sabotage::Sabotage::Intact;
use super::sabotage::{self, Sabotage};
use crate::support::{Project, text};

/// Runs `project` on one seed after another, each for its share of the cases. A case is one assembly.
fn run(project: impl Fn(&mut Rng, u64) -> Result<(), String>) -> Result<(), String> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (cases, seed) = (setting("TRUST_CASES", 4_000), setting("TRUST_SEED", 1));
    let each = (cases / 100).clamp(1, 2_000);
    let failure = |index| {
        let failure = project(&mut Rng::with_seed((seed << 32) + index), each).err()?;
        Some(format!("seed {seed}, project {index}: {failure}"))
    };
    // A long run tells of more than its first failure.
    let most = 1 + cases as usize / 20_000;
    let failures: Vec<_> = (0..cases.div_ceil(each)).filter_map(failure).take(most).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n\n")) }
}

/// Each message's role, and the texts to read in it. A history's parts are also read one by one.
fn readings(assembly: &Assembly, has_history: bool) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let own = assembly.messages.len() - if has_history { histories::ROLES.len() } else { 0 };
    assembly.messages.iter().enumerate().map(move |(index, message)| {
        let parts = if index < own { Vec::new() } else { histories::readings(&message.content) };
        (message.role.name(), [vec![message.text()], parts].concat())
    })
}

fn only_the_authors_frames(sabotage: Sabotage) -> Result<(), String> {
    run(|rng, cases| {
        let generated = Generated::new(rng);
        let engine = sabotage.engine(&generated.project(""));
        let mut forger = Forger::new(&generated.reader);
        for _ in 0..cases {
            let data = generated.data(&mut forger, rng);
            let assembly = engine.assemble_blocking("p", &data).unwrap();
            let mut found = Vec::new();
            for (role, texts) in readings(&assembly, data.contains_key("chat")) {
                found.push(Mark::Message(role));
                for sent in texts.into_iter().map(|text| sabotage.sent(text)) {
                    generated.reader.read(&sent, &mut found);
                    forger.learn(&sent);
                }
            }
            let written = generated.structure(&assembly, &data);
            if found != written {
                let (kdl, data, text) = (&generated.kdl, Value::from(data), json!(assembly.messages));
                return Err(format!("forged\n{kdl}{data}\n{text}\nfound   {found:?}\nwritten {written:?}"));
            }
        }
        Ok(())
    })
}

#[test]
fn a_reader_finds_only_the_authors_frames() {
    only_the_authors_frames(Intact).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_reader_finds_forgeries_when_the_guard_is_broken() {
    for sabotage in [sabotage::NO_KEYS, sabotage::NO_ROLES, sabotage::NO_RESERVED_KEYS] {
        assert!(only_the_authors_frames(sabotage).unwrap_err().contains("forged"));
    }
}

#[test]
fn the_reader_finds_forgeries_when_a_boundary_can_be_forged() {
    for sabotage in [sabotage::ONE_BOUNDARY, sabotage::NO_OPENING_TAG, sabotage::NO_CLOSING_LINE] {
        assert!(only_the_authors_frames(sabotage).unwrap_err().contains("forged"));
    }
}

const EXACT: &str = r#"
input files list<string> escape=verbatim
input past messages trust=user
prompt exact model=m { history past; user tag=doc text="{% for file in files %}{{ file }}{% endfor %}" }
"#;

/// Whether `sent` is `given`, or else its enclosure, in which only a reserved key may be spelled otherwise.
fn is_exact(reader: &Reader, given: &str, sent: &str) -> bool {
    let is_faithful =
        |enclosure: enclosures::Enclosure<'_>| enclosure.text == given || reader.may_hold_reserved_key(given);
    sent == given
        || enclosures::replace(sent, |enclosure| enclosure.restored()) == given
            && enclosures::find(sent).all(is_faithful)
}

/// Whether `sent` is the `values` one after another. An enclosure may have a line break on either side.
fn are_exact(reader: &Reader, values: &[String], sent: &str) -> bool {
    let [value, later @ ..] = values else { return sent.is_empty() };
    let unbroken = sent.strip_prefix('\n').unwrap_or(sent);
    let is_enclosed = |enclosure: enclosures::Enclosure<'_>| {
        let Some(rest) = unbroken.strip_prefix(&enclosure.written()) else { return false };
        is_exact(reader, value, &enclosure.written())
            && [Some(rest), rest.strip_prefix('\n')]
                .into_iter()
                .flatten()
                .any(|rest| are_exact(reader, later, rest))
    };
    sent.strip_prefix(value).is_some_and(|rest| are_exact(reader, later, rest))
        || enclosures::find(unbroken).next().is_some_and(is_enclosed)
}

fn exact_text_arrives(sabotage: Sabotage) -> Result<(), String> {
    run(|rng, cases| {
        let mut generated = Generated::new(rng);
        generated.reader.tags.push("doc");
        let engine = sabotage.engine(&generated.project(EXACT));
        let (reader, mut forger) = (&generated.reader, Forger::new(&generated.reader));
        let changed =
            |given: &[String], sent: &[String]| Err(format!("changed\n{}{given:?}\n{sent:?}", generated.kdl));
        for _ in 0..cases.div_ceil(4) {
            let History { messages, texts: mut given } = History::new(&mut forger, rng);
            let files = [forger.text(rng), forger.text(rng), ordinary(rng)];
            let assembly =
                engine.assemble_blocking("exact", json!({"past": messages, "files": files})).unwrap();
            let texts = assembly.messages.iter().flat_map(|message| histories::texts(&message.content));
            let mut sent: Vec<_> =
                texts.map(|text| sabotage.sent(text)).filter(|text| !text.is_empty()).collect();
            let block = sent.pop().unwrap();
            if !are_exact(reader, &files, &block["<doc>\n".len()..block.len() - "\n</doc>".len()]) {
                return changed(&files, &[block]);
            }
            given.retain(|text| !text.is_empty());
            if given.len() != sent.len()
                || !given.iter().zip(&sent).all(|(given, sent)| is_exact(reader, given, sent))
            {
                return changed(&given, &sent);
            }
            forger.learn(&block);
        }
        Ok(())
    })
}

#[test]
fn undoing_an_enclosures_spellings_restores_its_text() {
    exact_text_arrives(Intact).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_spelling_that_cannot_be_undone_is_noticed() {
    assert!(exact_text_arrives(sabotage::ONE_SPELLING).unwrap_err().contains("changed"));
}

const SHOW: &str = r#"
input past messages trust=user
prompt show { history past; user tag=doc trim=#false text="{{ stranger }}" }
"#;

/// What a value becomes in a block, and in a history.
fn shown(engine: &Engine, value: &str) -> [String; 2] {
    let past = json!([{"role": "user", "content": format!("Hi.\n{value}")}]);
    let text = text(&engine.assemble_blocking("show", json!({"stranger": value, "past": past})).unwrap());
    let (said, block) =
        text.strip_suffix("\n</doc>").and_then(|text| text.rsplit_once("\n---\n<doc>\n")).unwrap();
    [block.to_owned(), said.replacen("Hi.\n", "", 1)]
}

fn ordinary_text_is_untouched(sabotage: Sabotage) -> Result<(), String> {
    run(|rng, cases| {
        let mut generated = Generated::new(rng);
        generated.reader.tags.push("doc");
        let engine = sabotage.engine(&generated.project(SHOW));
        let texts =
            std::iter::repeat_with(|| ordinary(rng)).filter(|text| !generated.reader.may_hold_key(text));
        texts.take(cases as usize).try_for_each(|value| match shown(&engine, &value) {
            shown if shown == [&*value; 2] => Ok(()),
            shown => Err(format!("changed\n{}{value:?}\n{shown:?}", generated.kdl)),
        })
    })
}

#[test]
fn text_without_a_key_passes_byte_for_byte() {
    ordinary_text_is_untouched(Intact).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_guard_that_does_too_much_is_noticed() {
    assert!(ordinary_text_is_untouched(sabotage::OVER_EAGER).unwrap_err().contains("changed"));
    assert!(own_sources_are_untouched(sabotage::OVER_EAGER).unwrap_err().contains("changed"));
}

fn rust_sources(folder: &Path) -> Vec<String> {
    let read = |path: std::path::PathBuf| match path.extension() {
        _ if path.is_dir() => rust_sources(&path),
        Some(extension) if extension == "rs" => vec![std::fs::read_to_string(path).unwrap()],
        _ => Vec::new(),
    };
    folder.read_dir().unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// Counts the files that hold no key and those that may. In the latter, only lines with a key may change.
fn own_sources_are_untouched(sabotage: Sabotage) -> Result<(usize, usize), String> {
    let project =
        Project::new(&format!("input stranger string\n{SHOW}\nprompt p {{ user header=NOTES text=x }}"));
    let engine = sabotage.engine(&project);
    let reader =
        Reader { tags: vec!["doc"], labels: vec!["[NOTES]"], has_headers: true, ..Reader::default() };
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut clean, mut with_keys) = (0, 0);
    for source in ["src", "tests", "benches"].iter().flat_map(|folder| rust_sources(&root.join(folder))) {
        let [shown, _] = shown(&engine, &source);
        let mut lines = source.split('\n').zip(shown.split('\n'));
        if let Some((line, shown)) = lines.find(|(line, shown)| line != shown && !reader.may_hold_key(line)) {
            return Err(format!("changed\n{line:?}\n{shown:?}"));
        }
        if reader.may_hold_key(&source) {
            let mut marks = Vec::new();
            reader.read(&shown, &mut marks);
            assert_eq!(marks, [], "in {shown}");
            with_keys += 1;
        } else {
            assert_eq!(shown, source);
            clean += 1;
        }
    }
    Ok((clean, with_keys))
}

#[test]
fn this_repositorys_sources_pass_byte_for_byte() {
    let (clean, with_keys) = own_sources_are_untouched(Intact).unwrap_or_else(|failure| panic!("{failure}"));
    assert!(with_keys > 0 && clean > 3 * with_keys, "{clean} files are clean and {with_keys} hold keys");
}
