//! Gives each generated type a name that is legal in the language and taken by nothing else.

use std::collections::{BTreeMap, BTreeSet};

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointSetData;
use icu_properties::props::{XidContinue, XidStart};

use super::HostContract;

/// The purpose of a generated type, which decides its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameRole {
    /// A declared record or enum.
    Declared,
    /// A prompt's data.
    Data,
    /// A host's function, its arguments and its result.
    Source,
    Args,
    Result,
    /// A record as a function receives it.
    Received,
    /// A record as an object with attributes.
    Object,
    /// The union of all forms of a record.
    Like,
}

pub(super) struct TypeNames<'a> {
    given: BTreeMap<(NameRole, &'a str), String>,
    taken: BTreeSet<String>,
}

impl<'a> TypeNames<'a> {
    /// Names every type. `reserved` has the language's keywords and the file's fixed names. Declared types choose
    /// first, and a name that is taken gets a trailing `_`.
    pub fn new(contract: &HostContract<'a>, reserved: &[&str], roles: &[NameRole]) -> Self {
        let taken = reserved.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned).collect();
        let mut names = TypeNames { given: BTreeMap::new(), taken };
        let records = || contract.records.iter();
        let enums = contract.enums.iter().map(|declared| declared.name);
        let mut declared: Vec<_> = enums.chain(records().map(|record| record.name)).collect();
        declared.sort_by_key(|name| !is_identifier(name));
        declared.into_iter().for_each(|name| names.add(NameRole::Declared, name));
        for &role in roles {
            let owners: Vec<_> = match role {
                NameRole::Data => contract.prompts.iter().map(|prompt| prompt.name).collect(),
                NameRole::Source | NameRole::Args | NameRole::Result => {
                    contract.functions.iter().map(|function| function.name).collect()
                }
                NameRole::Received => {
                    records().filter(|record| record.is_received).map(|record| record.name).collect()
                }
                NameRole::Declared | NameRole::Object | NameRole::Like => {
                    records().map(|record| record.name).collect()
                }
            };
            owners.into_iter().for_each(|name| names.add(role, name));
        }
        names
    }

    fn add(&mut self, role: NameRole, name: &'a str) {
        let wanted = match role {
            NameRole::Declared if is_identifier(name) && !name.starts_with('_') => name.to_owned(),
            NameRole::Declared => pascal_case(name),
            NameRole::Data => pascal_case(name) + "Data",
            NameRole::Source => pascal_case(name) + "Source",
            NameRole::Args => pascal_case(name) + "Args",
            NameRole::Result => pascal_case(name) + "Result",
            NameRole::Received => format!("Received{}", pascal_case(name)),
            NameRole::Object => pascal_case(name) + "Object",
            NameRole::Like => pascal_case(name) + "Like",
        };
        let free = self.claim(wanted);
        self.given.insert((role, name), free);
    }

    pub fn claim(&mut self, mut wanted: String) -> String {
        while !self.taken.insert(wanted.clone()) {
            wanted.push('_');
        }
        wanted
    }

    pub fn get(&self, role: NameRole, name: &str) -> Option<String> {
        self.given.get(&(role, name)).cloned()
    }

    /// The name for a role, or else the declared type's name, since an enum has no other.
    pub fn of(&self, role: NameRole, name: &str) -> String {
        self.get(role, name).or_else(|| self.get(NameRole::Declared, name)).unwrap_or_default()
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }
}

fn continues_identifier(c: char) -> bool {
    CodePointSetData::new::<XidContinue>().contains(c) && c.is_alphanumeric()
}

/// Whether both languages read `name` as exactly that identifier. Python normalises identifiers first.
pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c| c == '_' || CodePointSetData::new::<XidStart>().contains(c))
        && name.chars().all(|c| c == '_' || continues_identifier(c))
        && ComposingNormalizerBorrowed::new_nfkc().is_normalized(name)
}

/// `daily-reflection` as `DailyReflection`.
fn pascal_case(name: &str) -> String {
    let normal = ComposingNormalizerBorrowed::new_nfkc().normalize(name);
    let words = normal.split(|c| !continues_identifier(c)).flat_map(|word| {
        let mut chars = word.chars();
        chars.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(chars)
    });
    let joined: String = words.collect();
    let prefixed = format!("T{joined}");
    [joined, prefixed].into_iter().find(|name| is_identifier(name)).unwrap_or("T".to_owned())
}
