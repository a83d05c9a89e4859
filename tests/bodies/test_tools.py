"""Tool names, and the schemas of tools and answers."""

import pytest
from test_support import (
    CLAUDE,
    OPENAI,
    TEXT,
    answering,
    body,
    closed,
    offering,
    rules,
    tool,
)
from validator import APIS

ARRAY = {"type": "array"}
NULLABLE = {"anyOf": [TEXT, {"type": "null"}]}
PLACES = {"$defs": {"Place": closed(city=TEXT)}}
PLACE = {"$ref": "#/$defs/Place"}


def nested(depth):
    return closed(inner=nested(depth - 1)) if depth else TEXT


def wide(count, schema=TEXT):
    return closed(**{f"k{index}": schema for index in range(count)})


def enum(count):
    return {"enum": list(range(count))}


def optional(schema):
    return schema | {"required": []}


@pytest.mark.parametrize(
    ("api", "good", "bad"),
    [
        ("anthropic", "a" * 128, "a" * 129),
        ("anthropic", "1_a-b", "a.b"),
        ("openai-chat", "a" * 64, "a" * 65),
        ("openai-responses", "_a", "größe"),
        ("gemini", "a.b:c", "1a"),
        ("bedrock", "a-b", "a.b"),
    ],
)
def test_tool_names(api, good, bad):
    assert rules(api, offering(api, tool(api, name=good))) == set()
    assert rules(api, offering(api, tool(api, name=bad))) - {"shape"} == {"tool-name"}


@pytest.mark.parametrize("api", APIS)
def test_tool_names_are_distinct(api):
    assert rules(api, offering(api, tool(api), tool(api, name="other"))) == set()
    assert rules(api, offering(api, tool(api), tool(api))) == {"tool-name-twice"}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("rule", "apis", "good", "bad"),
    [
        (
            "schema-invalid",
            APIS,
            closed(a=ARRAY | {"items": TEXT}),
            closed(a=ARRAY | {"items": [TEXT]}),
        ),
        ("schema-invalid", APIS, closed(a=TEXT), closed(a={"type": "text"})),
        ("schema-ref", APIS, closed(a=PLACE) | PLACES, closed(a=PLACE)),
        (
            "schema-ref",
            APIS,
            closed(a=NULLABLE, b={"$ref": "#/properties/a/anyOf/1"}),
            closed(a=NULLABLE, b={"$ref": "#/properties/a/anyOf/2"}),
        ),
        (
            "schema-ref",
            APIS,
            closed(a={"const": PLACE}),
            closed(a={"$ref": "other.json"}),
        ),
        ("root-type", APIS, closed(), {"properties": {}}),
        *[
            ("root-keyword", APIS, closed(**{it: TEXT}), closed() | {it: [{}]})
            for it in ("anyOf", "oneOf", "allOf")
        ],
        ("root-keyword", OPENAI, closed(a=enum(1)), closed() | {"enum": [{}]}),
        ("root-keyword", OPENAI, closed(a={"not": TEXT}), closed() | {"not": TEXT}),
        ("root-properties", OPENAI, closed(a={"type": "object"}), {"type": "object"}),
        (
            "array-items",
            OPENAI,
            closed(a=ARRAY | {"items": {}}),
            closed(a={"anyOf": [ARRAY]}),
        ),
        ("property-name", CLAUDE, closed(**{"a.b-c": TEXT}), closed(**{"ids[]": TEXT})),
    ],
)
def test_rules_for_every_tool(api, rule, apis, good, bad):
    assert rules(api, offering(api, tool(api, good))) == set()
    assert rules(api, offering(api, tool(api, bad))) == (
        {rule} if api in apis else set()
    )


OPENAI_STRICT = [
    ("strict-open", closed(a=closed()), closed(a={"type": "object"})),
    ("strict-optional", closed(a=NULLABLE), optional(closed(a=NULLABLE))),
    (
        "strict-items",
        closed(a=ARRAY | {"items": TEXT}),
        closed(a=ARRAY | {"items": {}}),
    ),
    (
        "strict-ref",
        closed(a={"$ref": "#"}),
        closed(a=TEXT, b={"$ref": "#/properties/a"}),
    ),
    ("strict-ref", closed(a=PLACE) | PLACES, closed(a=PLACE | {"title": "A"}) | PLACES),
    ("strict-keyword", closed(default=TEXT), closed(a=TEXT | {"default": "a"})),
    ("strict-keyword", closed(a={"anyOf": [TEXT]}), closed(a={"oneOf": [TEXT]})),
    (
        "strict-keyword",
        closed(a=TEXT | {"format": "date"}),
        closed(a=TEXT | {"format": "uri"}),
    ),
    (
        "strict-look-around",
        closed(a=TEXT | {"pattern": r"\(?=a"}),
        closed(a=TEXT | {"pattern": "(?<!b)a"}),
    ),
    ("strict-depth", nested(10), nested(11)),
    ("strict-properties", wide(5000, True), wide(5001, True)),
    ("strict-enum", wide(2, enum(500)), wide(2, enum(501))),
]
CLAUDE_STRICT = [
    ("claude-open", closed(a=closed()), closed(a={"type": "object"})),
    ("claude-keyword", closed(a=TEXT), closed(a=TEXT | {"minLength": 1})),
    (
        "claude-keyword",
        closed(a=ARRAY | {"minItems": 1}),
        closed(a=ARRAY | {"minItems": 2}),
    ),
    (
        "claude-recursion",
        wide(2, PLACE) | PLACES,
        closed(a=PLACE) | {"$defs": {"Place": closed(a=PLACE)}},
    ),
    ("claude-recursion", closed(), closed(a={"$ref": "#"})),
    ("claude-unions", wide(16, NULLABLE), wide(17, NULLABLE)),
    ("claude-optionals", optional(wide(24)), optional(wide(25))),
]


@pytest.mark.parametrize(
    ("api", "rule", "good", "bad"),
    [(api, *it) for api in OPENAI for it in OPENAI_STRICT]
    + [(api, *it) for api in CLAUDE for it in CLAUDE_STRICT],
)
def test_strict_rules(api, rule, good, bad):
    assert rules(api, offering(api, tool(api, good, strict=True))) == set()
    assert rules(api, offering(api, tool(api, bad, strict=True))) == {rule}
    assert rules(api, offering(api, tool(api, bad))) == set()
    assert rules(api, answering(api, good)) == set()
    assert rules(api, answering(api, bad)) == {rule}


@pytest.mark.parametrize("api", APIS)
def test_an_answers_schema_is_well_formed(api):
    assert rules(api, answering(api, closed(a=PLACE) | PLACES)) == set()
    assert rules(api, answering(api, closed(a=PLACE))) == {"schema-ref"}


def test_claudes_limits_span_the_request():
    api, half = "anthropic", wide(9, NULLABLE)
    both = answering(api, half) | {"tools": [tool(api, half, strict=True)]}
    assert rules(api, both) == {"claude-unions"}
    tools = [tool(api, name=f"t{index}", strict=True) for index in range(21)]
    assert rules(api, offering(api, *tools[:20])) == set()
    assert rules(api, offering(api, *tools)) == {"claude-tools"}


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-sonnet-5-6"])
def test_limits_are_raised_only_on_anthropics_api(model):
    large, recursive = optional(wide(25, NULLABLE)), closed(a={"$ref": "#"})
    assert rules("anthropic", answering("anthropic", large), model) == set()
    assert rules("anthropic", answering("anthropic", recursive), model) == {
        "claude-recursion"
    }
    assert rules("bedrock", answering("bedrock", large), f"us.anthropic.{model}") == {
        "claude-unions",
        "claude-optionals",
    }


def adding(api, added):
    definition = {"type": "tool_definition", "definition": added}
    message = {
        "anthropic": {
            "role": "system",
            "content": [{"type": "tool_addition", "tool": definition}],
        },
        "openai-responses": {
            "type": "additional_tools",
            "role": "developer",
            "tools": [added],
        },
    }[api]
    return body(api, message, tools=[tool(api)])


@pytest.mark.parametrize("api", ["anthropic", "openai-responses"])
def test_added_tools_are_checked_and_may_redefine_a_name(api):
    assert rules(api, adding(api, tool(api))) == set()
    assert rules(api, adding(api, tool(api, name="a.b"))) == {"tool-name"}
    assert rules(api, adding(api, tool(api, closed(a=PLACE)))) == {"schema-ref"}
    assert rules(api, adding(api, tool(api) | {"colour": 1})) == {"unknown-key"}
