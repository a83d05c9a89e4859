"""The driver's checks that a tool is sent, with its meaning."""

import pytest
from driver.offers import check, offer
from test_support import TEXT, closed, offering, tool
from validator import Node, Request

API = "openai-responses"
NULLABLE = {"type": ["string", "null"]}


def rules(offers, tools, errors=""):
    request = Request(API, Node(offering(API, *tools)), "gpt-5.6")
    return {fault.rule for fault in check(offers, request, errors)}


@pytest.mark.parametrize(
    ("field", "strict", "expected"),
    [
        (NULLABLE | {"default": None}, True, set()),
        (NULLABLE | {"default": None}, False, {"meaning"}),
        (NULLABLE | {"default": "a"}, True, {"meaning"}),
        (NULLABLE, True, {"meaning"}),
    ],
)
def test_only_a_null_default_may_become_required(field, strict, expected):
    def rows(row):
        items = {"anyOf": [TEXT, {"$ref": "#/$defs/Row"}]}
        return closed(rows={"type": "array", "items": items}) | {"$defs": {"Row": row}}

    original = offer("look", rows(closed(a=field) | {"required": []}), {"rows": [{}]})
    sent = tool(API, rows(closed(a=NULLABLE)), strict=strict)
    assert rules([original], [sent]) == expected


def test_an_open_object_must_stay_open():
    original = offer("look", closed(a={"type": "object"}), {"a": {"b": 1}})
    assert rules([original], [tool(API, original.schema)]) == set()
    assert rules([original], [tool(API, closed(a=closed()), strict=True)]) == {
        "meaning"
    }


def test_only_an_unusable_tool_is_left_out_and_it_is_named():
    usable, unusable = offer("look", closed(), {}), offer("look", {}, unusable=[API])
    assert rules([usable], [], "look is left out") == {"tool-left-out"}
    assert rules([unusable], [], "look is left out") == set()
    assert rules([unusable], []) == {"tool-left-out-silently"}


def test_a_renamed_tool_is_found_by_its_description():
    original = offer("a.b", closed(), {})
    renamed = tool(API, name="a_b")
    assert rules([original], [renamed | {"description": original.description}]) == set()
    assert rules([original], [renamed]) == {"tool-left-out", "tool-not-offered"}
