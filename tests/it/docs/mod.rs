//! The manual's examples compile, and its links lead somewhere.

#[cfg(feature = "server")]
mod tutorial;

use std::path::{Path, PathBuf};

use crate::support::Project;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "CHANGELOG.md", "prompts/README.md"].map(|page| root.join(page)))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// A fenced block, which opens with ```` ```LANGUAGE key=value… ````.
#[derive(Clone, Copy)]
struct Example<'a> {
    language: &'a str,
    settings: &'a str,
    text: &'a str,
}

impl<'a> Example<'a> {
    fn setting(self, key: &str) -> Option<&'a str> {
        self.settings.split(' ').find_map(|setting| setting.strip_prefix(key)?.strip_prefix('='))
    }
}

fn examples(page: &str) -> impl Iterator<Item = Example<'_>> {
    page.split("```").skip(1).step_by(2).map(|fenced| {
        let (info, text) = fenced.split_once('\n').unwrap();
        let (language, settings) = info.split_once(' ').unwrap_or((info, ""));
        Example { language, settings, text }
    })
}

/// The names that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let lines = page.split("```").step_by(2).flat_map(str::lines);
    let headings = lines.filter_map(|line| line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

/// An example is a whole project. One that has `error=CODE` must give that alone.
#[test]
fn every_kdl_example_compiles() {
    let mut compiled = 0;
    for (path, page) in pages() {
        for example in examples(&page).filter(|example| example.language == "kdl") {
            let found = promptplan::check(Project::new(example.text).path());
            let codes: Vec<_> = found.iter().map(|found| found.code).collect();
            let expected = Vec::from_iter(example.setting("error"));
            assert_eq!(codes, expected, "{}:\n{}\n{found:#?}", path.display(), example.text);
            compiled += 1;
        }
    }
    assert!(compiled >= 10, "only {compiled} examples were found");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let linked = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = |text: String| anchors(&text).iter().any(|found| found == anchor);
            let is_there = match anchor {
                "" => linked.exists(),
                _ => std::fs::read_to_string(linked).is_ok_and(has_anchor),
            };
            assert!(is_there, "{} links to `{target}`", path.display());
        }
    }
}
