"""Tools as MCP servers and schema generators write them, which some API rejects as they are.

An object counts as open, and its examples add keys, if it names no property or says
that it takes others. Strict mode may close one that names some and says no more.
"""

from collections.abc import Iterator
from typing import Any

from validator import APIS

from .cases import Case
from .offers import BYSTANDER, Offer, cases_for, offer

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
WHOLE: Schema = {"type": "integer"}
DRAFT_7: Schema = {"$schema": "http://json-schema.org/draft-07/schema#"}
CLAUDE = ("anthropic", "bedrock")


def record(**properties: Any) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def closed(**properties: Any) -> Schema:
    return record(**properties) | {"additionalProperties": False}


def array(items: Any) -> Schema:
    return {"type": "array", "items": items}


def objects() -> Iterator[Offer]:
    yield offer("no_properties", {"type": "object"}, {}, {"floor": 2})
    yield offer("no_parameters", closed(), {})
    yield offer("empty_schema", {}, {}, {"floor": 2})
    yield offer("untyped_root", {"properties": {"city": TEXT}}, {}, {"city": "Oslo"})
    yield offer("text_root", TEXT, unusable=APIS)
    payloads: list[Schema] = [{"payload": {}}, {"payload": {"x_size": 1}}]
    for name, payload in {
        "bare_object": {"type": "object"},
        "empty_properties": {"type": "object", "properties": {}},
        "typed_map": {"type": "object", "additionalProperties": WHOLE},
        "named_map": {"type": "object", "propertyNames": {"pattern": "^x_"}},
        "pattern_properties": closed() | {"patternProperties": {"^x_": WHOLE}},
        "nullable_object": {"type": ["object", "null"]},
        "any_value": {},
        "true_value": True,
    }.items():
        yield offer(name, record(payload=payload), *payloads)
    keys = record(id=TEXT) | {"additionalProperties": True}
    yield offer("further_keys", keys, {"id": "a"}, {"id": "a", "tag": 1})
    unnamed = record(id=TEXT) | {"required": ["id", "token"]}
    yield offer("required_but_unnamed", unnamed, {"id": "a", "token": "t"})


def optionals() -> Iterator[Offer]:
    examples: list[Schema] = [{"query": "a"}, {"query": "a", "limit": 5}]
    for name, limit in {
        "optional": WHOLE,
        "default_value": WHOLE | {"default": 10},
        "optional_nullable": {"type": ["integer", "null"]},
        "default_null": {"type": ["integer", "null"], "default": None},
        "default_null_not_nullable": WHOLE | {"default": None},
        "nullable_default_value": {"anyOf": [WHOLE, {"type": "null"}], "default": 10},
    }.items():
        schema = closed(query=TEXT, limit=limit) | {"required": ["query"]}
        yield offer(name, schema, *examples)
    yield offer("required_default", closed(limit=WHOLE | {"default": 10}), {"limit": 1})


def arrays() -> Iterator[Offer]:
    mixed: list[Schema] = [{"values": []}, {"values": ["a", 1, {"b": None}]}]
    yield offer("no_items", record(values={"type": "array"}), *mixed)
    yield offer("nullable_no_items", record(values={"type": ["array", "null"]}), *mixed)
    yield offer("empty_items", record(values=array({})), *mixed)
    yield offer("true_items", record(values=array(True)), *mixed)
    yield offer(
        "rows_without_items",
        record(rows=array({"type": "array"})),
        {"rows": [[1, "a"]]},
    )
    two = {"minItems": 2, "maxItems": 2}
    pair = {"values": ["a", 1]}
    prefix = {"type": "array", "prefixItems": [TEXT, WHOLE]}
    longer = {"values": ["a", 1, True]}
    yield offer("tuple", record(values=prefix | two), pair)
    yield offer("open_tuple", record(values=prefix), pair, longer)
    yield offer("closed_tuple", record(values=prefix | {"items": False}), pair)
    yield offer(
        "tuple_with_rest",
        record(values=prefix | {"items": {"type": "boolean"}}),
        pair,
        longer,
    )
    old = array([TEXT, WHOLE])
    yield offer("draft_7_tuple", closed(values=old | two) | DRAFT_7, pair)
    rest = old | {"additionalItems": {"type": "boolean"}}
    yield offer("draft_7_tuple_with_rest", closed(values=rest) | DRAFT_7, pair, longer)


def alternatives() -> Iterator[Offer]:
    path, link = {"path": "a.txt"}, {"link": "b"}
    either = [{"required": ["path"]}, {"required": ["link"]}]
    both: Schema = record(path=TEXT, link=TEXT) | {"required": []}
    yield offer("root_any_of", both | {"anyOf": either}, path, link, path | link)
    yield offer("root_not", both | {"not": {"required": ["path", "link"]}}, path, {})
    yield offer("root_enum", both | {"enum": [path, link]}, path, link)
    yield offer(
        "root_all_of", {"allOf": [record(path=TEXT), record(link=TEXT)]}, path | link
    )
    variants = [
        closed(kind={"const": "name"}, value=TEXT),
        closed(kind={"const": "id"}, value=WHOLE, exact={"type": "boolean"}),
    ]
    by_name: Schema = {"kind": "name", "value": "a"}
    by_id: Schema = {"kind": "id", "value": 1, "exact": True}
    yield offer("root_one_of", {"oneOf": variants}, by_name, by_id)
    yield offer(
        "inner_one_of", closed(by={"oneOf": variants}), {"by": by_name}, {"by": by_id}
    )
    yield offer(
        "inner_all_of",
        closed(to={"allOf": [record(path=TEXT), record(link=TEXT)]}),
        {"to": path | link},
    )
    condition = {"if": {"required": ["path"]}, "then": {"required": ["link"]}}
    yield offer("condition", both | condition, {}, link, path | link)


def references() -> Iterator[Offer]:
    place, oslo = closed(city=TEXT), {"city": "Oslo"}
    trip = {"origin": oslo, "target": oslo}
    yield offer(
        "ref_to_property",
        closed(origin=place, target={"$ref": "#/properties/origin"}),
        trip,
    )
    into = closed(
        origin={"$ref": "#/$defs/Place"}, city={"$ref": "#/$defs/Place/properties/city"}
    )
    yield offer(
        "ref_into_definition",
        into | {"$defs": {"Place": place}},
        {"origin": oslo} | oslo,
    )
    described = closed(origin={"$ref": "#/definitions/Place", "description": "From."})
    yield offer(
        "ref_with_sibling",
        described | {"definitions": {"Place": record(city=TEXT)}} | DRAFT_7,
        {"origin": oslo},
    )
    yield offer(
        "ref_at_root", {"$ref": "#/$defs/Place", "$defs": {"Place": place}}, oslo
    )
    yield offer(
        "ref_to_root",
        closed(children=array({"$ref": "#"})),
        {"children": [{"children": []}]},
    )
    # These point into what a repair moves.
    pair = closed(ends=array([place, {"$ref": "#/properties/ends/items/0"}]))
    yield offer("ref_into_tuple", pair | DRAFT_7, {"ends": [oslo, oslo]})
    branches = [
        closed(origin=place),
        closed(target={"$ref": "#/anyOf/0/properties/origin"}),
    ]
    yield offer(
        "ref_into_root_branch", {"anyOf": branches}, {"origin": oslo}, {"target": oslo}
    )
    yield offer(
        "ref_to_nothing", closed(origin={"$ref": "#/$defs/Lost"}), unusable=APIS
    )


def keywords() -> Iterator[Offer]:
    for name, schema, value in (
        ("look_ahead", TEXT | {"pattern": "^(?!\\.)[a-z.]+$"}, "a.b"),
        ("uri_format", TEXT | {"format": "uri"}, "urn:a"),
        ("bounds", WHOLE | {"minimum": 1, "exclusiveMaximum": 9}, 8),
        ("lengths", TEXT | {"minLength": 1, "maxLength": 3}, "abc"),
        ("unique_items", array(TEXT) | {"uniqueItems": True}, ["a", "b"]),
    ):
        yield offer(name, closed(value=schema), {"value": value})
    names = closed(items=TEXT, anyOf=TEXT, default=TEXT, properties=TEXT, type=TEXT)
    yield offer("keywords_as_names", names, dict.fromkeys(names["required"], "a"))
    lookalike = {"type": "array", "items": [1]}
    yield offer(
        "schema_as_value", closed(value={"const": lookalike}), {"value": lookalike}
    )
    for name, key in (("brackets", "ids[]"), ("umlaut", "größe"), ("long", "k" * 65)):
        yield offer(
            f"{name}_in_property", closed(**{key: TEXT}), {key: "a"}, unusable=CLAUDE
        )
    inner = closed(query=closed(**{"$filter": TEXT}))
    yield offer("sign_in_inner_property", inner, {"query": {"$filter": "a"}})


def sizes() -> Iterator[Offer]:
    schema = TEXT
    value: Any = "a"
    for _ in range(12):
        schema, value = closed(inner=schema), {"inner": value}
    yield offer("deep", schema, value)
    keys = [f"k{index}" for index in range(5001)]
    yield offer("wide", closed(**dict.fromkeys(keys, TEXT)), dict.fromkeys(keys, "a"))
    yield offer("long_enum", closed(key=TEXT | {"enum": keys[:1200]}), {"key": "k1199"})


def named(*names: str) -> list[Offer]:
    """Each has its own parameter, so that a schema under the wrong name is seen."""
    return [
        offer(name, closed(**{f"p{index}": TEXT}), {f"p{index}": "a"})
        for index, name in enumerate(names)
    ]


def cases() -> Iterator[Case]:
    for group in (
        objects,
        optionals,
        arrays,
        alternatives,
        references,
        keywords,
        sizes,
    ):
        for it in group():
            yield from cases_for(f"tools/{it.name}", [it, BYSTANDER])
    for name, offers in {
        "punctuated_names": named(
            "calendar.list", "files/read", "db:query", "get time"
        ),
        "names_without_a_first_letter": named("1password_get", "_search", "-v"),
        "long_names": named("n" * 65, "n" * 128, "n" * 129 + "a", "n" * 129 + "b"),
        "names_that_collide": named(
            "notes.add", "notes_add", "notes/add", "查找", "删除"
        ),
        "no_description": [Offer("uptime", None, closed(), [{}]), BYSTANDER],
        "empty_description": [Offer("uptime", "", closed(), [{}]), BYSTANDER],
    }.items():
        yield from cases_for(f"tools/{name}", offers)
