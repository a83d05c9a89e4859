import collections
import dataclasses
import enum
import json
import random
import types
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import PurePosixPath
from typing import NamedTuple

import anthropic.types
import numpy as np
import openai.types.chat
import promptplan
import pydantic
import pytest
from support import NOW, text


@pytest.fixture
def echo(load):
    """Gives a value as it stands once it has entered."""
    prompts = load(
        'input x json trust=operator; prompt p { user text="{{ x | tojson }}" }'
    )
    return lambda value: json.loads(text(prompts.assemble_blocking("p", {"x": value})))


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Rank(enum.IntEnum):
    FIRST = 1


class Shouting(str):
    def __str__(self):
        return self.upper()


@dataclasses.dataclass(slots=True)
class Box:
    inner: object


class Point(NamedTuple):
    x: int
    y: int


class Profile(pydantic.BaseModel):
    display_name: str = pydantic.Field(alias="displayName")
    site: pydantic.HttpUrl = pydantic.HttpUrl("https://a.example/")
    seen: datetime = NOW
    colour: Colour = Colour.RED


def reordered():
    entries = collections.OrderedDict(a=1, b=2)
    entries.move_to_end("a")
    return entries


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            (None, True, -(2**63), 2**64 - 1, 0.5),
            [None, True, -(2**63), 2**64 - 1, 0.5],
        ),
        ([Colour.RED, Rank.FIRST, Shouting("soft")], ["red", 1, "soft"]),
        ({Colour.RED: 1, 2: 3}, {"red": 1, "2": 3}),
        (Box(Point(1, 2)), {"inner": {"x": 1, "y": 2}}),
        (types.SimpleNamespace(a=types.MappingProxyType({"b": 1})), {"a": {"b": 1}}),
        (reordered(), {"b": 2, "a": 1}),
        ([collections.deque([1]), range(2), {"a": 5}.values()], [[1], [0, 1], [5]]),
        ([{"b", "c", "a"}, frozenset(Colour)], [["a", "b", "c"], ["blue", "red"]]),
        (NOW.astimezone(timezone(timedelta(hours=-5))), "2026-07-25T14:00:00Z"),
        (date(2026, 7, 25), "2026-07-25"),
        (
            [timedelta(), timedelta(minutes=-90), timedelta(2, 1, 1001)],
            ["0s", "-1h30m", "2d1s1ms1us"],
        ),
        ([b"\xff\x00", bytearray(b"a")], ["/wA=", "YQ=="]),
        ([Decimal("2.50"), Decimal(2**60)], [2.5, 2**60]),
        ([uuid.UUID(int=1), PurePosixPath("a/b")], [str(uuid.UUID(int=1)), "a/b"]),
        (
            [np.arange(2), np.float32(0.5), np.int8(3), np.bool_(True)],
            [[0, 1], 0.5, 3, True],
        ),
        (
            Profile(displayName="A"),
            {
                "display_name": "A",
                "site": "https://a.example/",
                "seen": "2026-07-25T14:00:00Z",
                "colour": "red",
            },
        ),
        ("a\ud83db\ud83d\ude00\udc00\0", "a\ufffdb😀\ufffd\0"),
        ({"\ud800": 1}, {"\ufffd": 1}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_python_values_enter_as_documented(echo, value, expected):
    assert json.dumps(echo(value)) == json.dumps(expected)


def test_any_json_enters_unchanged(echo):
    rng = random.Random(8)

    def value(depth):
        word = "".join(rng.choices('a<é😀\n"\\\0', k=rng.randrange(6)))
        scalars = [
            None,
            rng.random() < 0.5,
            rng.randrange(-(2**62), 2**62),
            rng.uniform(-9, 9),
            word,
        ]
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(scalars)
        items = [value(depth - 1) for _ in range(rng.randrange(4))]
        return rng.choice([items, {f"{word}{n}": item for n, item in enumerate(items)}])

    for _ in range(300):
        given = value(4)
        assert echo(given) == given


def nested(depth, wrap):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


def cyclic(make, close):
    value = make()
    close(value)
    return value


class Broken(pydantic.BaseModel):
    @pydantic.computed_field
    def total(self) -> int:
        return 1 // 0


class Endless(date):
    def isoformat(self):
        return self


BAD = {
    "`x.a[1]` is NaN or infinite": lambda: {"a": [0, float("nan")]},
    "`x` is NaN or infinite": lambda: Decimal("-Infinity"),
    "`x[0]` is an integer of more than 1,000 digits": lambda: [10**5000],
    "`x` contains itself": lambda: cyclic(list, lambda it: it.append(it)),
    "`x.a` contains itself": lambda: {
        "a": cyclic(lambda: Box(1), lambda it: setattr(it, "inner", [it]))
    },
    "`x` nests deeper than the limit of 64": lambda: nested(200_000, lambda it: [it]),
    "nests deeper than the limit": lambda: Endless(2026, 1, 1),
    "nested deeper than the limit of 64": lambda: nested(65, lambda it: [it]),
    "the data is larger than the limit of 256 MiB": lambda: nested(
        50, lambda it: ["x" * 100_000, it, it]
    ),
    '`x["a b"]` cannot be read: a datetime needs a time zone': lambda: {
        "a b": NOW.replace(tzinfo=None)
    },
    "`x.inner` cannot be read: an object of type `object` is not data": lambda: Box(
        object()
    ),
    "an object of type `type` is not data": lambda: Box,
    "an object of type `SecretStr` is not data": lambda: pydantic.SecretStr("hush"),
    "is larger than the limit": lambda: range(10**11),
    "a set's items must be sortable": lambda: {1, "a"},
    "`x` has a key that is neither text nor an integer": lambda: {(1, 2): 3},
    "`x` has two keys that are the same as text": lambda: {1: 0, "1": 0},
}


@pytest.mark.parametrize("words", BAD)
def test_bad_data_is_an_error_that_names_its_place(echo, words):
    with pytest.raises(promptplan.DataError) as caught:
        echo(BAD[words]())
    assert words in str(caught.value)


def test_objects_nest_as_deep_as_dicts(echo):
    assert echo(nested(64, Box)) == nested(64, lambda it: {"inner": it})


def test_an_objects_own_exception_is_the_cause(echo):
    with pytest.raises(promptplan.DataError, match="`x` cannot be read") as caught:
        echo(Broken())
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_dict_that_changes_while_it_is_read_is_an_error(echo):
    entries = {}

    class Meddler(collections.UserList):
        def __iter__(self):
            entries["more"] = 1
            return iter(())

    entries.update(a=Meddler(), b=2)
    with pytest.raises(
        promptplan.DataError, match="`x` changed while it was being read"
    ):
        echo(entries)


def test_the_data_itself_may_be_an_object_but_not_a_list(load):
    prompts = load('input inner int; prompt p { user text="{{ inner }}" }')
    assert text(prompts.assemble_blocking("p", Box(4))) == "4"
    with pytest.raises(promptplan.DataError, match="the data must be a JSON object"):
        prompts.assemble_blocking("p", [4])


def test_times_and_bytes_meet_their_types(load):
    prompts = load("""
        input since timestamp; input wait duration; input photo media
        model m id="claude-sonnet-5-5" max-output-tokens=9
        prompt p model=m { user text="{{ since | age }} {{ now + wait }}" { attach "photo" } }
    """)
    photo = {"data": b"\x89PNG", "media_type": "image/png"}
    data = {
        "since": NOW - timedelta(hours=3),
        "wait": timedelta(days=2),
        "photo": photo,
    }
    for now in (NOW, "2026-07-25T16:00:00+02:00"):
        words, image = prompts.assemble_blocking("p", data, now=now).body("anthropic")[
            "messages"
        ][0]["content"]
        assert words["text"] == "3h 2026-07-27T14:00:00Z"
        assert image["source"]["data"] == "iVBORw=="
    for now in (NOW.replace(tzinfo=None), "soon", 5):
        with pytest.raises(promptplan.DataError, match="`now`"):
            prompts.run(now=now)


HISTORY = """
    input h messages trust=user
    model m id="some-model" max-output-tokens=9
    prompt p model=m { history h }
"""
QUESTION = {"role": "user", "content": "Hello."}


def test_an_anthropic_reply_goes_back_as_it_came(load):
    blocks = [
        {"type": "text", "text": "Hm."},
        {"type": "tool_use", "id": "c", "name": "read", "input": {"a": None}},
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    reply = anthropic.types.Message(
        id="m", type="message", role="assistant", model="m", content=blocks, usage=usage
    )
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}],
    }
    for given in (reply, {"role": "assistant", "content": reply.content}):
        turn = load(HISTORY).assemble_blocking("p", {"h": [QUESTION, given, result]})
        assert turn.body("anthropic")["messages"] == [
            QUESTION,
            {"role": "assistant", "content": blocks},
            result,
        ]


def test_an_openai_reply_goes_back_as_it_came(load):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "read", "arguments": '{ "a":1}'},
    }
    fields = {"role": "assistant", "content": None, "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "c", "content": "ok"}
    history = [QUESTION, openai.types.chat.ChatCompletionMessage(**fields), result]
    turn = load(HISTORY).assemble_blocking("p", {"h": history})
    assert turn.body("openai-chat")["messages"] == [QUESTION, fields, result]
