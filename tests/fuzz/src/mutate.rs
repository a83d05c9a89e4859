//! Mutates JSON by its structure. Changes to its bytes mostly give text that is not JSON.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

/// Makes [`mutate`] and [`cross`] the target's mutators.
#[macro_export]
macro_rules! mutate_as_json {
    () => {
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate::mutate(data, size, most, seed)
        });
        libfuzzer_sys::fuzz_crossover!(|first: &[u8], second: &[u8], out: &mut [u8], seed: u32| {
            $crate::mutate::cross(first, second, out, seed)
        });
    };
}

/// Changes one node of the input or, one time in five, its bytes.
pub fn mutate(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let rng = &mut Rng::with_seed(seed.into());
    let json = if rng.u8(..5) > 0 { serde_json::from_slice(&data[..size]).ok() } else { None };
    let written = json.and_then(|mut json: Value| {
        let donor = json.clone();
        match rng.u8(..4) {
            0 => graft(&mut json, &donor, rng),
            _ => change(random_node(&mut json, rng).1, rng),
        }
        write(&json, &mut data[..most])
    });
    written.unwrap_or_else(|| fuzzer_mutate(data, size, most))
}

/// Puts a node of the second input into the first.
pub fn cross(first: &[u8], second: &[u8], out: &mut [u8], seed: u32) -> usize {
    let (Ok(mut json), Ok(donor)) = (serde_json::from_slice(first), serde_json::from_slice(second)) else {
        return 0;
    };
    graft(&mut json, &donor, &mut Rng::with_seed(seed.into()));
    write(&json, out).unwrap_or(0)
}

fn write(json: &Value, out: &mut [u8]) -> Option<usize> {
    let text = json.to_string();
    out.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(text.len())
}

/// The nearest key above a node, and how many lists lie between. Nodes with the same address are of a kind.
type Address = (String, usize);

fn nodes<'a>(json: &'a Value, (key, lists): (&'a str, usize), all: &mut Vec<((&'a str, usize), &'a Value)>) {
    all.push(((key, lists), json));
    match json {
        Value::Array(items) => items.iter().for_each(|item| nodes(item, (key, lists + 1), all)),
        Value::Object(entries) => entries.iter().for_each(|(key, item)| nodes(item, (key, 0), all)),
        _ => {}
    }
}

fn random_node<'a>(json: &'a mut Value, rng: &mut Rng) -> (Address, &'a mut Value) {
    fn nth<'a>(json: &'a mut Value, left: &mut usize) -> Option<&'a mut Value> {
        let Some(fewer) = left.checked_sub(1) else { return Some(json) };
        *left = fewer;
        match json {
            Value::Array(items) => items.iter_mut().find_map(|item| nth(item, left)),
            Value::Object(entries) => entries.values_mut().find_map(|item| nth(item, left)),
            _ => None,
        }
    }
    let mut all = Vec::new();
    nodes(json, ("", 0), &mut all);
    let mut index = rng.usize(..all.len());
    let (key, lists) = all[index].0;
    ((key.to_owned(), lists), nth(json, &mut index).unwrap())
}

/// Replaces a node with one of the donor's, or adds to it from there. The two are mostly of a kind.
fn graft(json: &mut Value, donor: &Value, rng: &mut Rng) {
    let (((key, lists), node), mut all) = (random_node(json, rng), Vec::new());
    nodes(donor, ("", 0), &mut all);
    if rng.u8(..8) > 0 {
        all.retain(|(address, _)| *address == (&key, lists));
    }
    let Some((_, scion)) = rng.choice(all) else { return };
    match (node, scion) {
        (Value::Array(items), Value::Array(more)) if rng.bool() => {
            let at = rng.usize(..=items.len());
            items.splice(at..at, more.iter().skip(rng.usize(..=more.len())).take(rng.usize(1..4)).cloned());
        }
        (Value::Object(entries), Value::Object(more)) if rng.bool() => {
            entries.extend(rng.choice(more).map(|(key, item)| (key.clone(), item.clone())));
        }
        (node, _) => *node = scion.clone(),
    }
}

fn change(node: &mut Value, rng: &mut Rng) {
    match node {
        _ if rng.u8(..8) == 0 => *node = odd_value(rng),
        Value::Null => *node = odd_value(rng),
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(_) => *node = number(rng),
        Value::String(text) => *text = mutated(text),
        Value::Array(items) => change_list(items, rng),
        Value::Object(entries) => {
            let key = rng.choice(entries.keys()).cloned().unwrap_or_default();
            match rng.u8(..3) {
                0 => drop(entries.insert(mutated(""), odd_value(rng))),
                1 => drop(entries.shift_remove(&key).and_then(|item| entries.insert(mutated(&key), item))),
                _ => drop(entries.shift_remove(&key)),
            }
        }
    }
}

fn change_list(items: &mut Vec<Value>, rng: &mut Rng) {
    let (Some(one), Some(other)) = (rng.choice(0..items.len()), rng.choice(0..items.len())) else {
        return items.push(odd_value(rng));
    };
    match rng.u8(..4) {
        0 => items.swap(one, other),
        1 => items.insert(one, items[other].clone()),
        2 => items.truncate(one),
        _ => drop(items.remove(one)),
    }
}

/// libFuzzer's own mutations know the dictionary, and the strings that the code has compared.
fn mutated(text: &str) -> String {
    let mut bytes = [text.as_bytes(), &[0; 32]].concat();
    let most = bytes.len();
    let size = fuzzer_mutate(&mut bytes, text.len(), most);
    String::from_utf8_lossy(&bytes[..size]).into_owned()
}

fn number(rng: &mut Rng) -> Value {
    match rng.u8(..4) {
        0 => rng.choice([
            json!(u64::MAX),
            json!(i64::MAX),
            json!(i64::MIN),
            json!(u32::MAX),
            json!(-1),
            json!(0.5),
        ]),
        1 => Some(rng.u8(..).into()),
        _ => Some(rng.u8(..8).into()),
    }
    .unwrap()
}

fn odd_value(rng: &mut Rng) -> Value {
    let (number, text) = (number(rng), mutated("").into());
    rng.choice([json!(null), json!(true), json!(""), json!([]), json!({}), json!([{}]), number, text])
        .unwrap()
}
