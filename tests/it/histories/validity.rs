//! The rules of order and pairing that each API has for a body, read from its JSON alone.

use std::collections::BTreeSet;

use promptplan::Api;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
enum Item {
    Text(String),
    /// By its id, or for Gemini by its name.
    Call(String),
    Result(String),
    Other,
}

struct Turn {
    is_model: bool,
    items: Vec<Item>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn call(key: &Value, arguments: &Value, is_text: bool) -> Result<Item, String> {
    let parsed = if is_text {
        arguments.as_str().and_then(|text| serde_json::from_str(text).ok())
    } else {
        Some(arguments.clone())
    };
    match (key.as_str(), parsed) {
        (Some(key), Some(Value::Object(_))) => Ok(Item::Call(key.to_owned())),
        _ => Err(format!("the call {key} has the arguments {arguments}")),
    }
}

fn result(key: &Value) -> Item {
    Item::Result(key.as_str().unwrap().to_owned())
}

fn part(part: &Value) -> Result<Item, String> {
    Ok(match part["type"].as_str() {
        Some("tool_use") => call(&part["id"], &part["input"], false)?,
        Some("tool_result") => result(&part["tool_use_id"]),
        _ if let Some(given) = part.get("toolUse") => call(&given["toolUseId"], &given["input"], false)?,
        _ if let Some(given) = part.get("toolResult") => result(&given["toolUseId"]),
        _ if let Some(given) = part.get("functionCall") => call(&given["name"], &given["args"], false)?,
        _ if let Some(given) = part.get("functionResponse") => result(&given["name"]),
        _ => part["text"].as_str().map_or(Item::Other, |text| Item::Text(text.to_owned())),
    })
}

fn turn(message: &Value) -> Result<Turn, String> {
    let mut items = match (message["type"].as_str(), &message["content"]) {
        (Some("function_call"), _) => vec![call(&message["call_id"], &message["arguments"], true)?],
        (Some("function_call_output"), _) => vec![result(&message["call_id"])],
        (Some("reasoning" | "compaction"), _) => vec![Item::Other],
        _ if message["role"] == "tool" => vec![result(&message["tool_call_id"])],
        (_, Value::String(text)) => vec![Item::Text(text.clone())],
        (_, content) => {
            list(content).iter().chain(list(&message["parts"])).map(part).collect::<Result<_, _>>()?
        }
    };
    for given in list(&message["tool_calls"]) {
        items.push(call(&given["id"], &given["function"]["arguments"], true)?);
    }
    let is_model = matches!(message["role"].as_str(), Some("assistant" | "model"))
        || matches!(message["type"].as_str(), Some("function_call" | "reasoning" | "compaction"));
    Ok(Turn { is_model, items })
}

/// The lifetime of each cache mark, in the order in which Claude reads them.
fn marks(json: &Value, found: &mut Vec<String>) {
    match json {
        Value::Array(items) => items.iter().for_each(|item| marks(item, found)),
        Value::Object(fields) => {
            fields.values().for_each(|inner| marks(inner, found));
            let marker = fields.get("cache_control").or(fields.get("cachePoint"));
            found.extend(marker.map(|marker| marker["ttl"].as_str().unwrap_or("5m").to_owned()));
        }
        _ => {}
    }
}

pub fn check(api: Api, body: &Value) -> Result<(), String> {
    let messages = ["messages", "input", "contents"].iter().flat_map(|key| list(&body[key]));
    let mut turns = Vec::<Turn>::new();
    for message in messages.skip_while(|message| message["role"] == "system") {
        let next = turn(message)?;
        let is_blank = |item: &Item| matches!(item, Item::Text(text) if text.trim().is_empty());
        if next.items.is_empty() || next.items.iter().any(is_blank) {
            return Err(format!("{message} is empty"));
        }
        match turns.last_mut().filter(|last| last.is_model == next.is_model) {
            Some(_) if api == Api::Bedrock && message["role"] != "system" => {
                return Err("the roles do not alternate".to_owned());
            }
            // Gemini wants a call straight after the user, and all of a turn's results in one turn.
            Some(_)
                if api == Api::Gemini
                    && next.items.iter().any(|item| matches!(item, Item::Call(_) | Item::Result(_))) =>
            {
                return Err(format!("{message} follows a turn of its own role"));
            }
            Some(last)
                if api == Api::OpenaiChat && last.items.iter().any(|item| matches!(item, Item::Call(_))) =>
            {
                return Err(format!("{message} comes between a call and its result"));
            }
            Some(last) => last.items.extend(next.items),
            None => turns.push(next),
        }
    }
    if turns.first().is_none_or(|first| first.is_model) || turns.last().is_some_and(|last| last.is_model) {
        return Err("it does not start and end with the user".to_owned());
    }
    let mut ids = BTreeSet::new();
    let mut open = Vec::new();
    for item in turns.iter().flat_map(|turn| turn.items.iter().map(|item| (turn.is_model, item))) {
        match item {
            (true, Item::Call(id)) if api == Api::Gemini || ids.insert(id) => open.push(id),
            (false, Item::Result(id)) if let Some(place) = open.iter().position(|open| *open == id) => {
                open.remove(place);
            }
            (true, Item::Text(_) | Item::Other) => {}
            (false, Item::Text(_) | Item::Other) if open.is_empty() => {}
            (_, item) => return Err(format!("{item:?} is out of place, with {open:?} open")),
        }
    }
    let count = |turn: &Turn, is: fn(&Item) -> bool| turn.items.iter().filter(|item| is(item)).count();
    for [reply, next] in turns.array_windows().filter(|[reply, _]| reply.is_model) {
        if count(reply, |item| matches!(item, Item::Call(_)))
            != count(next, |item| matches!(item, Item::Result(_)))
        {
            return Err(format!("{:?} are not answered in the next turn", reply.items));
        }
    }
    let mut lifetimes = Vec::new();
    ["tools", "toolConfig", "system", "messages"].iter().for_each(|key| marks(&body[key], &mut lifetimes));
    if lifetimes.len() > 4 || !lifetimes.is_sorted_by_key(|lifetime| lifetime != "1h") {
        return Err(format!("the cache marks are {lifetimes:?}"));
    }
    Ok(())
}

#[test]
fn broken_bodies_are_found() {
    use super::{assistant, calls, results, user};
    let (call, result) = (calls(&[("a", "read")]), results(&[("a", "r")]));
    let check = |messages: Value| check(Api::Anthropic, &serde_json::json!({"messages": messages}));
    assert_eq!(check(Value::from([user("q"), call.clone(), result.clone()])), Ok(()));
    for messages in [
        vec![user("q"), call.clone(), user("stop")],
        vec![user("q"), result.clone()],
        vec![call.clone(), result.clone()],
        vec![user("q"), assistant(""), user("q")],
        vec![user("q"), call.clone(), result.clone(), call, result],
    ] {
        assert!(check(messages.into()).is_err());
    }
}
