//! Holds `docs/limits.md` to the code.
//!
//! A comment in each row names its constant, as `NAME` or `part-of-path/NAME`, or else a flag of `serve`. The
//! constants are read from the source, since they are private, and in three crates and two languages.

use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The sources, by their path from the root.
struct Code(Vec<(String, String)>);

impl Code {
    fn read() -> Code {
        let mut pending: Vec<PathBuf> =
            ["src", "bindings/python/src", "bindings/node/src"].map(Into::into).into();
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            let full = Path::new(ROOT).join(&path);
            match full.read_dir() {
                Ok(entries) => pending.extend(entries.map(|entry| path.join(entry.unwrap().file_name()))),
                Err(_) => {
                    files.extend(std::fs::read_to_string(full).map(|text| (path.display().to_string(), text)))
                }
            }
        }
        Code(files)
    }

    /// A product of numbers and constants. A duration is in seconds.
    fn value(&self, expression: &str) -> u64 {
        let product =
            expression.split_once("from_secs(").map_or(expression, |(_, rest)| rest.trim_end_matches(')'));
        let factor =
            |factor: &str| match factor.trim().trim_end_matches(" as u64").trim_start_matches("super::") {
                "u32::MAX" => u32::MAX.into(),
                "MIB" => 1 << 20,
                word => word.replace('_', "").parse().unwrap_or_else(|_| self.value(self.definition(word))),
            };
        product.split('*').map(factor).product()
    }

    fn definition(&self, constant: &str) -> &str {
        let (place, name) = constant.split_once('/').unwrap_or(("", constant));
        let files = self.0.iter().filter(|(path, _)| path.contains(place));
        let found: Vec<_> =
            files.flat_map(|(_, text)| constants(text)).filter(|(own, _)| *own == name).collect();
        assert_eq!(found.len(), 1, "docs/limits.md names `{constant}`, which must have one definition");
        found[0].1
    }
}

/// Each constant's name and its expression.
fn constants(source: &str) -> impl Iterator<Item = (&str, &str)> {
    source.lines().filter_map(|line| {
        let (name, expression) = line.split_once("const ")?.1.strip_suffix(';')?.split_once(" = ")?;
        Some((name.split(':').next()?, expression))
    })
}

/// As in `8 MiB`, `10,000` or `10m`.
fn quantity(text: &str) -> u64 {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    let scale = match unit.trim() {
        "" | "s" | "ms" => 1,
        "m" | "min" => 60,
        "days" => 86_400,
        "MiB" => 1 << 20,
        other => panic!("unknown unit `{other}`"),
    };
    text.strip_suffix(unit).unwrap().replace(',', "").parse::<u64>().unwrap() * scale
}

/// Each row's figure, and what its comment names.
fn rows() -> Vec<(u64, String)> {
    let page = std::fs::read_to_string(Path::new(ROOT).join("docs/limits.md")).unwrap();
    let cells = page.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").nth(1));
    let row = |cell: &str| {
        let (figure, name) = cell.split_once(" <!-- ").unwrap_or((cell, ""));
        (quantity(figure), name.trim_end_matches(" -->").to_owned())
    };
    cells.filter(|cell| *cell != "limit").map(row).collect()
}

#[test]
fn each_figure_is_that_of_its_constant() {
    let (code, mut unnamed) = (Code::read(), Vec::new());
    for (figure, name) in rows().into_iter().filter(|(_, name)| !name.starts_with("--")) {
        match name.as_str() {
            "" => unnamed.push(figure),
            name => assert_eq!(figure, code.value(name), "{name}"),
        }
    }
    assert_eq!(unnamed, [64, 3], "only a tool's name and a width, which `projects` tries, have no constant");
}

#[cfg(feature = "server")]
#[test]
fn each_default_is_that_of_its_flag() {
    let help = crate::support::Project::new("").run(&["serve", "--help"]).stdout;
    for (figure, flag) in rows().into_iter().filter(|(_, name)| name.starts_with("--")) {
        let (_, rest) = help.split_once(&format!("{flag} <")).unwrap();
        let default = rest.split_once("[default: ").unwrap().1.split(']').next().unwrap();
        assert_eq!(figure, quantity(default), "{flag}");
    }
}

#[test]
fn each_constant_of_a_limits_module_has_a_row() {
    let (rows, code) = (rows(), Code::read());
    let modules = code.0.iter().filter(|(path, _)| path.ends_with("/limits.rs"));
    for (name, _) in modules.flat_map(|(_, source)| constants(source)).filter(|(name, _)| *name != "MIB") {
        assert!(
            rows.iter().any(|(_, named)| named.trim_start_matches("limits/") == name),
            "`{name}` has no row"
        );
    }
}
