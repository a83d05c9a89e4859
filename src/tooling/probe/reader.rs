//! Finds the markers in an assembly, each with the setting that decides which delimiters are structure there.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::enclosures::{self, FoundEnclosure};
use super::marker::{self, FoundMarker};
use crate::runtime::assembly::Assembly;
use crate::tooling::report::walk;

#[derive(Clone, Copy)]
pub(super) enum Setting<'t> {
    Plain,
    Enclosed(&'t FoundEnclosure),
    /// A value or a name in a tool's schema, which the model must send back as it is.
    SchemaValue,
}

type Visitor<'v> = dyn FnMut(FoundMarker<'_>, Setting<'_>) + 'v;

/// Reads every string that a model will see, and the joined parts of each message. Usually the two are the same.
pub(super) fn read(assembly: &Assembly, visit: &mut Visitor<'_>) {
    let json = serde_json::to_value(&assembly.messages).unwrap_or_default();
    let joined: Vec<_> = assembly.messages.iter().map(|message| message.text()).collect();
    let texts: BTreeSet<_> = joined.iter().map(String::as_str).chain(walk::json_strings(&json)).collect();
    texts.into_iter().for_each(|text| read_text(text, visit));
    for tool in &assembly.tools {
        read_text(tool.description.as_deref().unwrap_or_default(), visit);
        if let Some(schema) = &tool.schema {
            read_schema(schema, visit);
        }
    }
}

fn read_text(text: &str, visit: &mut Visitor<'_>) {
    let mut markers = marker::find(text).peekable();
    let enclosures = if markers.peek().is_some() { enclosures::find(text) } else { Vec::new() };
    for found in markers {
        let at = found.before.len();
        let next = enclosures.get(enclosures.partition_point(|enclosure| enclosure.inside.end <= at));
        let around = next.filter(|enclosure| enclosure.inside.contains(&at));
        visit(found, around.map_or(Setting::Plain, Setting::Enclosed));
    }
}

/// Only what is certainly prose is read as text.
fn read_schema(schema: &Json, visit: &mut Visitor<'_>) {
    let Json::Object(keywords) = schema else { return read_values(walk::json_strings(schema), visit) };
    for (keyword, value) in keywords {
        read_values([keyword.as_str()], visit);
        match (keyword.as_str(), value) {
            ("description" | "title", Json::String(prose)) => read_text(prose, visit),
            ("properties", Json::Object(properties)) => {
                read_values(properties.keys().map(String::as_str), visit);
                properties.values().for_each(|property| read_schema(property, visit));
            }
            _ => read_values(walk::json_strings(value), visit),
        }
    }
}

fn read_values<'t>(values: impl IntoIterator<Item = &'t str>, visit: &mut Visitor<'_>) {
    values.into_iter().flat_map(marker::find).for_each(|found| visit(found, Setting::SchemaValue));
}
