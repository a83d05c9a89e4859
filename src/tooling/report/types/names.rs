//! Gives each generated type a name that is legal in the language and taken by nothing else.

use std::collections::{BTreeMap, BTreeSet};

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointSetData;
use icu_properties::props::{XidContinue, XidStart};

use super::Contract;

/// What a generated type stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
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
    /// A record as an object with attributes, and in any of its forms.
    Object,
    Like,
}

pub(super) struct Names<'a> {
    given: BTreeMap<(Role, &'a str), String>,
    taken: BTreeSet<String>,
}

impl<'a> Names<'a> {
    /// `reserved` holds the language's words and the file's fixed names. A name that is taken gets a `_`,
    /// and declared types choose first.
    pub fn new(contract: &Contract<'a>, reserved: &[&str], roles: &[Role]) -> Self {
        let taken = reserved.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned).collect();
        let mut names = Names { given: BTreeMap::new(), taken };
        let records = || contract.records.iter().map(|record| record.name);
        let mut declared: Vec<_> = contract.enums.iter().map(|it| it.name).chain(records()).collect();
        declared.sort_by_key(|name| !is_identifier(name));
        declared.into_iter().for_each(|name| names.add(Role::Declared, name));
        for &role in roles {
            let owners: Vec<_> = match role {
                Role::Data => contract.prompts.iter().map(|prompt| prompt.name).collect(),
                Role::Source | Role::Args | Role::Result => {
                    contract.functions.iter().map(|it| it.name).collect()
                }
                Role::Received => {
                    contract.records.iter().filter(|it| it.is_received).map(|it| it.name).collect()
                }
                Role::Declared | Role::Object | Role::Like => records().collect(),
            };
            owners.into_iter().for_each(|name| names.add(role, name));
        }
        names
    }

    fn add(&mut self, role: Role, name: &'a str) {
        let wanted = match role {
            Role::Declared if is_identifier(name) && !name.starts_with('_') => name.to_owned(),
            Role::Declared => capitalised(name),
            Role::Data => capitalised(name) + "Data",
            Role::Source => capitalised(name) + "Source",
            Role::Args => capitalised(name) + "Args",
            Role::Result => capitalised(name) + "Result",
            Role::Received => format!("Received{}", capitalised(name)),
            Role::Object => capitalised(name) + "Object",
            Role::Like => capitalised(name) + "Like",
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

    pub fn get(&self, role: Role, name: &str) -> Option<String> {
        self.given.get(&(role, name)).cloned()
    }

    /// The name for this role, or else the declared type's own, as an enum has no other.
    pub fn of(&self, role: Role, name: &str) -> String {
        self.get(role, name).or_else(|| self.get(Role::Declared, name)).unwrap_or_default()
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }
}

fn continues_identifier(c: char) -> bool {
    CodePointSetData::new::<XidContinue>().contains(c) && c.is_alphanumeric()
}

/// Whether both languages read `name` as that very identifier. Python normalises them first.
pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c| c == '_' || CodePointSetData::new::<XidStart>().contains(c))
        && name.chars().all(|c| c == '_' || continues_identifier(c))
        && ComposingNormalizerBorrowed::new_nfkc().is_normalized(name)
}

/// `daily-reflection` as `DailyReflection`.
fn capitalised(name: &str) -> String {
    let normal = ComposingNormalizerBorrowed::new_nfkc().normalize(name);
    let words = normal.split(|c| !continues_identifier(c)).flat_map(|word| {
        let mut chars = word.chars();
        chars
            .next()
            .map(|first| if first.is_ascii() { first.to_ascii_uppercase() } else { first })
            .into_iter()
            .chain(chars)
    });
    let joined: String = words.collect();
    [joined.clone(), format!("T{joined}")]
        .into_iter()
        .find(|name| is_identifier(name))
        .unwrap_or("T".to_owned())
}
